"""Mixers that keep a constraint, on the states that they reach: 8 blocks, one instance, one thread.

The control is Aer's statevector, at the largest size that it holds with ease. It takes ten seconds.
"""

import timeit

import numpy as np
from measuring import show_row, show_time
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import XXPlusYYGate
from qiskit_aer import AerSimulator

from qiskit_qap import generate_qap_pass_manager
from qiskit_qap.circuits import CostGate, ExchangeGate
from qiskit_qap.simulator import Simulator
from transpile_passes.layers import compatible_pairs

BLOCKS = 8


def xy_rings(circuit, n, beta):
    for vertex in range(n * n):
        circuit.append(XXPlusYYGate(beta), [vertex, (vertex + n) % (n * n)])


def exchange(circuit, n, beta):
    circuit.append(ExchangeGate(n, beta), circuit.qubits)


def ansatz(mixer, n):
    rng, angles = np.random.default_rng(0), ParameterVector("angle", 2 * BLOCKS)
    problem = {"h": rng.normal(size=n * n), "couplings": rng.normal(size=len(compatible_pairs(n))) / n}
    circuit = QuantumCircuit(n * n)
    circuit.x(range(0, n * n, n + 1))
    for gamma, beta in zip(angles[::2], angles[1::2], strict=True):
        circuit.append(CostGate(n, gamma, gamma, 0.0, **problem), circuit.qubits)
        mixer(circuit, n, beta)
    return circuit


def aer_forward(circuit, values, expected):
    aer = AerSimulator(max_parallel_threads=1, precision="single")
    bound = generate_qap_pass_manager(aer).run(circuit.assign_parameters(values[0]))
    bound.save_probabilities([0])
    np.testing.assert_allclose(aer.run(bound).result().data()["probabilities"][1], expected, atol=1e-3)
    return show_time(min(timeit.repeat(lambda: aer.run(bound).result(), number=1, repeat=2)))


def row(mixer, n):
    circuit, values = ansatz(mixer, n), np.linspace(0.2, 1.2, 2 * BLOCKS)[None]
    start = timeit.default_timer()
    simulator = Simulator(circuit, threads=1)
    finding = timeit.default_timer() - start
    times = timeit.repeat(lambda: simulator.gradient(values, simulator.marginals(values)), number=1, repeat=7)
    control = aer_forward(circuit, values, simulator.marginals(values)[0, 0]) if n == 4 else ""
    show_row(
        mixer.__name__,
        n,
        f"{simulator.amplitudes:,}",
        show_time(finding),
        show_time(np.median(times)),
        control,
    )


def main():
    Simulator(ansatz(exchange, 3))
    show_row(
        "Mixer", "n", "States", "Finding them", "Forward plus gradient", "Aer, forward only", heading=True
    )
    for mixer, sizes in ((xy_rings, (4, 6, 7)), (exchange, (4, 8, 9))):
        for n in sizes:
            row(mixer, n)


if __name__ == "__main__":
    main()
