"""Small ansatzes, and what Qiskit's Statevector says about them."""

from types import SimpleNamespace

import numpy as np
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.quantum_info import Statevector

from qiskit_qap.circuits import ConstraintGate, CostGate, EncodingGate, PerceptronGate
from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.circuits.readout import Readout
from qiskit_qap.runtime import Executor
from transpile_passes.layers import compatible_pairs


class EveryOutcome(Readout):
    """Also has the output "distribution": the probability of every bit string."""

    def outcomes(self, output):
        return all_outcomes(self.size) if output == "distribution" else super().outcomes(output)


class OnRows:
    """An executor for rows that hold the inputs and then the weights, as the oracles below take them."""

    def __init__(self, ansatz, backend=None, **options):
        self.executor = Executor(ansatz, backend, **options)

    def __getattr__(self, name):
        return getattr(self.executor, name)

    def split(self, values):
        return np.split(np.asarray(values), [len(self.ansatz.inputs)], axis=1)

    def outputs(self, values, output="marginals"):
        return self.executor.outputs(*self.split(values), output)

    def gradient(self, values, upstream, output="marginals", **options):
        return self.executor.gradient(*self.split(values), upstream, output, **options)

    def jacobian(self, values, output="marginals", **options):
        width = self.ansatz.readout.width
        identity = np.eye(width if output == "marginals" else 1 << width)
        return self.gradient(values, np.tile(identity, (len(values), 1, 1)), output, **options)

    def sample(self, values, **options):
        bits, agree = self.ansatz.readout.check_flags(self.executor.sample(*self.split(values), **options))
        return SimpleNamespace(bits=bits, flags_agree=agree)


def paper_ansatz(n, blocks=1):
    x, w = ParameterVector("x", n * n * (n * n + 1) // 2), ParameterVector("w", 4 * blocks)
    circuit = QuantumCircuit(n * n)
    for first in range(0, len(w), 4):
        circuit.append(EncodingGate(n, x, scale=w[first]), circuit.qubits)
        circuit.append(ConstraintGate(n, w[first + 1]), circuit.qubits)
        circuit.append(PerceptronGate(n, w[first + 2], w[first + 3]), circuit.qubits)
    return Ansatz(circuit, tuple(x), tuple(w), EveryOutcome(n))


def matching_ansatz(n, blocks=2):
    x, w = ParameterVector("x", n * n + len(compatible_pairs(n))), ParameterVector("w", 5 * blocks - 3)
    h, couplings = x[: n * n], x[n * n :]
    circuit = QuantumCircuit(n * n)
    for first in range(0, len(w), 5):
        if first:
            circuit.append(CostGate(n, *w[first - 3 : first], h=h, couplings=couplings), circuit.qubits)
        circuit.append(ConstraintGate(n, w[first], w=w[first + 1], h=h), circuit.qubits)
    return Ansatz(circuit, tuple(x), tuple(w), EveryOutcome(n))


def custom_ansatz(n, weights, build, *, extra_qubits=0):
    w = ParameterVector("w", weights)
    circuit = QuantumCircuit(n * n + extra_qubits)
    build(circuit, w)
    return Ansatz(circuit, (), tuple(w), EveryOutcome(n))


def random_values(ansatz, rows=2, seed=0):
    return np.random.default_rng(seed).uniform(-1.2, 1.2, (rows, len(ansatz.parameters)))


def distribution(ansatz, row):
    bound = ansatz.circuit.assign_parameters(dict(zip(ansatz.parameters, row, strict=True)), strict=False)
    return Statevector(bound).probabilities(range(ansatz.readout.size**2))


def all_outcomes(n):
    return (np.arange(1 << n * n)[:, None] >> np.arange(n * n) & 1).astype(bool)


def marginals(ansatz, values):
    return np.array([distribution(ansatz, row) @ all_outcomes(ansatz.readout.size) for row in values])


def jacobian(ansatz, values, *, inputs=False):
    moves = 1e-5 * np.eye(values.shape[1])[0 if inputs else len(ansatz.inputs) :]
    return np.array(
        [(marginals(ansatz, row + moves) - marginals(ansatz, row - moves)).T / 2e-5 for row in values]
    )


def within_shot_error(sampled, exact, shots, sigmas=4.5):
    return bool((np.abs(sampled - exact) <= sigmas * np.sqrt(exact * (1 - exact) / shots) + 2 / shots).all())
