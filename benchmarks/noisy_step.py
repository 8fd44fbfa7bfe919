"""One training step of the paper's model under noise: n = 4, 6 blocks, batch 16, 1,024 shots, one thread.

``--baseline FOLDER`` also times the checkout of another commit, with central differences. Its step would take
minutes to days, so it runs one problem, and under gate noise a few shots of one circuit, and is scaled up.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

SIZE, BLOCKS, BATCH, SHOTS, STEPS = 4, 6, 16, 1024, 3
ROWS = {
    "readout": "Aer, `bit_phase_flip(0.02)`, `TorchConnector`",
    "layer": "The same with a torch layer in front",
    "gates": '`TrajectoryBackend`, `bit_phase_flip(1e-4, at="gates")`, `QapConnector`',
    "jacobian": "The same with `TorchConnector`",
}


def seconds_for_a_step(row, *, scaled):
    import torch
    from qiskit_aer import AerSimulator
    from qiskit_machine_learning.connectors import TorchConnector

    from qiskit_qap import QapConnector, QapNetwork, QapQNN, bit_phase_flip
    from qiskit_qap.learning import optimal_labels, supervised_loss
    from qiskit_qap.problems import random_problems
    from qiskit_qap.runtime import TrajectoryBackend

    model, problems = QapQNN(blocks=BLOCKS), random_problems("matching", SIZE, 1 if scaled else BATCH, seed=0)
    features, labels = torch.tensor(model.encode(problems)).float(), optimal_labels(problems)
    at_gates = row in ("gates", "jacobian")
    noise = bit_phase_flip(1e-4, at="gates") if at_gates else bit_phase_flip(0.02)
    aer = AerSimulator(noise_model=noise, max_parallel_threads=1)
    if scaled and at_gates:
        network = QapNetwork(model, SIZE, aer, shots=(shots := 8), seed=0)
        circuits = BATCH * network.executor.cost(gradient=True)[0]
        return timed(lambda: network.forward(features.numpy(), model.weights)) * circuits * SHOTS / shots
    backend = TrajectoryBackend(noise) if at_gates else aer
    connect = QapConnector if row == "gates" else TorchConnector
    front = torch.nn.Linear(*[features.shape[1]] * 2) if row == "layer" else torch.nn.Identity()
    network = QapNetwork(model, SIZE, backend, shots=SHOTS, seed=0, threads=1)
    pipeline = torch.nn.Sequential(front, connect(network, model.weights))
    optimiser = torch.optim.Adam(pipeline.parameters(), lr=0.05)

    def step():
        optimiser.zero_grad()
        supervised_loss(pipeline(features), labels).backward()
        optimiser.step()

    supervised_loss(torch.rand(len(problems), SIZE**2, requires_grad=True), labels).backward()
    return BATCH * timed(step) if scaled else statistics.median(timed(step) for _ in range(STEPS))


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_a_process(row, baseline=None):
    environment = os.environ | {"OMP_NUM_THREADS": "1", "NUMBA_NUM_THREADS": "1"}
    environment |= {"PYTHONPATH": baseline} if baseline else {}
    command = [sys.executable, __file__, "--row", row, *(["--baseline", baseline] if baseline else [])]
    return f"{float(subprocess.check_output(command, env=environment)):,.1f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", metavar="FOLDER")
    parser.add_argument("--row", choices=ROWS, help="Time one row in this process.")
    arguments = parser.parse_args()
    if arguments.row:
        sys.exit(print(seconds_for_a_step(arguments.row, scaled=bool(arguments.baseline))))
    for row, label in ROWS.items():
        baseline = in_a_process(row, arguments.baseline) if arguments.baseline else ""
        print(f"| {label} | {in_a_process(row)} | {baseline} |", flush=True)
