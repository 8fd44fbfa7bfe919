"""Our primitives beside Qiskit's and Aer's, on one thread. It takes ten seconds.

Each cell is the first call on a new primitive, and then a later call with other angles, as in a SciPy loop.
Aer and Qiskit get the circuit already broken down into their gates, and that is not timed.
"""

import os
import time

os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import numpy as np
from measuring import show_time
from qiskit import transpile
from qiskit.circuit.library import QAOAAnsatz
from qiskit.primitives import StatevectorEstimator, StatevectorSampler
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import EstimatorV2, SamplerV2

from qiskit_qap import MatchingQNN, QapEstimator, QapSampler, generate_qap_pass_manager
from qiskit_qap.problems import random_problems

REPS = 3


def timed(primitive, pubs):
    times = []
    for pub in pubs:
        start = time.perf_counter()
        data = primitive.run([pub]).result()[0].data
        times.append(time.perf_counter() - start)
    return f"{show_time(times[0])}, then {show_time(np.median(times[1:]))}", data


def plain(circuit):
    return transpile(circuit, basis_gates=["h", "rx", "rz", "rzz", "u", "cx"], optimization_level=0)


def qaoa(n, rows, report=print):
    operator, _ = random_problems("flow-distance", n, 1, seed=0)[0].to_ising()
    circuit, rng = QAOAAnsatz(operator, reps=REPS), np.random.default_rng(0)
    scale = np.repeat([1, 1 / np.abs(operator.coeffs).max()], REPS)
    values, gates = rng.random((4, rows, 2 * REPS)) * scale, plain(circuit)
    ours, expected = timed(QapEstimator(threads=1), [(circuit, operator, each) for each in values])
    cells = [ours]
    for estimator in (EstimatorV2(), StatevectorEstimator()):
        cell, data = timed(estimator, [(gates, operator, each) for each in values[-2:]])
        np.testing.assert_allclose(data.evs, expected.evs, rtol=1e-8)
        cells.append(cell)
    report(f"| Estimator: QAOA, {n * n} qubits, {rows} row(s) | {' | '.join(cells)} |")


def pretrained(n, report=print):
    circuit = MatchingQNN.pretrained().bind(random_problems("matching", n, 1, seed=0)[0])
    circuit.measure_all()
    cells = [timed(QapSampler(threads=1), [circuit] * 4)[0]]
    if n <= 3:
        compiled = generate_qap_pass_manager(AerSimulator()).run(circuit)
        cells += [timed(SamplerV2(), [compiled] * 4)[0], timed(StatevectorSampler(), [plain(circuit)] * 2)[0]]
    report(f"| Sampler: the pretrained model, {n * n} qubits | {' | '.join(cells)} |")


def main():
    for warm_up in (
        lambda: qaoa(2, 1, len),
        lambda: qaoa(4, 1, len),
        lambda: pretrained(2, len),
        lambda: pretrained(6, len),
    ):
        warm_up()
    print("| Task | Ours | Aer | Qiskit's reference |\n" + "| --- " * 4 + "|")
    for n, rows in ((3, 1), (3, 32), (4, 1)):
        qaoa(n, rows)
    for n in (3, 7):
        pretrained(n)


if __name__ == "__main__":
    main()
