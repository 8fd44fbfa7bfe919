"""Forward pass plus gradient beside other simulators, on one thread.

It needs the bench extra, and `pip install --no-deps mindquantum`, whose pin of rich conflicts with ours.
It takes a minute, and three more with --large for 25 qubits.
"""

import argparse

import peers
from measuring import measure, show_row, show_time

from qiskit_qap import MatchingQNN, QapQNN


def row(work, engine, measured, ours):
    ratio = f"{measured.seconds / ours.seconds:,.1f}"
    show_row(work, engine, show_time(measured.seconds), f"{measured.megabytes:,.0f} MB", ratio)


def compare(model, n, batch, engines):
    ours = measure(peers.ours, model, n, batch)
    row(f"{model!r}, n = {n}, batch {batch}", "qiskit-qap", ours, ours)
    measured = {"qiskit-qap": ours}
    for name, prepare in engines.items():
        measured[name] = measure(prepare, model, n, batch, expected=ours)
        row("", name, measured[name], ours)
    return measured


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--connectors", action="store_true", help="only the connectors and lightning.qubit")
    arguments = parser.parse_args()
    show_row("Work", "Simulator", "Time for an instance", "Peak memory", "Times ours", heading=True)
    connectors = {"QapConnector": peers.qap_connector, "TorchConnector": peers.torch_connector}
    lightning = {"lightning.qubit": peers.lightning}
    others = lightning | (
        {} if arguments.connectors else {"MindQuantum": peers.mindquantum, "Qulacs": peers.qulacs}
    )
    paper = compare(QapQNN(blocks=6), 4, 16, connectors | others)
    if not arguments.connectors:
        compare(QapQNN(blocks=6), 3, 16, others)
        compare(MatchingQNN(blocks=16), 4, 16, others)
    if arguments.large:
        compare(QapQNN(blocks=6), 5, 1, lightning)
    for name in connectors:
        lead = paper["lightning.qubit"].seconds / paper[name].seconds
        print(f"At n = 4, {name} is {lead:.1f} times as fast as lightning.qubit.")


if __name__ == "__main__":
    main()
