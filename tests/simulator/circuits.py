"""Parameterised circuits that between them reach every kernel."""

from itertools import combinations, product

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector, library
from qiskit.quantum_info import SparsePauliOp

from qiskit_qap.circuits import ConstraintGate, CostGate, EncodingGate, ExchangeGate, PerceptronGate
from transpile_passes.layers import compatible_pairs, vertex_pairs
from transpile_passes.synthesis.rotations import MCRXGate


def paper_layers(n, width=None, qubits=None):
    circuit = QuantumCircuit(width or n * n)
    qubits = qubits or range(n * n)
    entries, w = ParameterVector("k", n * n + len(vertex_pairs(n))), ParameterVector("w", 8)
    for block in (0, 4):
        circuit.append(EncodingGate(n, entries, scale=w[block]), qubits)
        circuit.append(ConstraintGate(n, w[block + 1]), qubits)
        circuit.append(PerceptronGate(n, w[block + 2], w[block + 3]), qubits)
    return circuit


def matching_layers(n, diagonal_gates=False):
    circuit = QuantumCircuit(n * n)
    h, couplings = ParameterVector("h", n * n), ParameterVector("j", len(compatible_pairs(n)))
    w = ParameterVector("w", 8)
    circuit.append(ConstraintGate(n, w[0], w=w[1], h=h), circuit.qubits)
    circuit.append(CostGate(n, *w[2:5], h=h, couplings=couplings), circuit.qubits)
    if diagonal_gates:
        circuit.rzz(w[0] * w[1], 0, n + 1)
        circuit.crz(w[2], 1, n)
        circuit.cz(2, n)
        circuit.t(0)
        circuit.z(1)
    circuit.append(ConstraintGate(n, w[5], w=w[6], h=h), circuit.qubits)
    circuit.append(ConstraintGate(n, w[7]), circuit.qubits)
    return circuit


def mixed_gates(width=15):
    """Gates on lanes, within a chunk and across chunks, with expressions."""
    rng = np.random.default_rng(5)
    a, b, c = Parameter("a"), Parameter("b[0]"), Parameter("lambda")
    angles = [a, b, a * b, (c + 1).sin() * a, abs(c) - b / 2, c.exp(), 0.3]
    circuit = QuantumCircuit(width)
    circuit.h(range(width))
    for _ in range(3):
        for name in ("rx", "ry", "rz", "crx", "cry", "crz", "rzz", "rxx", "cp"):
            qubits = rng.permutation(width)[: 1 + (len(name) > 2 or name == "cp")].tolist()
            getattr(circuit, name)(angles[rng.integers(len(angles))], *qubits)
        circuit.cx(*rng.permutation(4)[:2].tolist())
        circuit.cx(*rng.permutation(width)[:2].tolist())
        circuit.ccx(1, width - 2, width - 1)
        circuit.append(ConstraintGate(2, a + b), rng.permutation(width)[:4].tolist())
        circuit.append(PerceptronGate(3, b, c), rng.permutation(width)[:9].tolist())
    return circuit


def reuploading(width=14):
    """Blocks that repeat one diagonal of the inputs, which come before the weights."""
    x, w = ParameterVector("a", width), ParameterVector("b", 3)
    circuit = QuantumCircuit(width)
    circuit.x(width - 1)
    for weight in w:
        for qubit in range(width):
            circuit.ry(x[qubit], qubit)
        circuit.append(EncodingGate(2, x[:10]), [width - 1, 0, 5, 2])
        circuit.rx(weight, 5)
    return circuit


def random_mixer(seed, width=10):
    """Gates that keep the number of ones, on a start of two, and rotations of the last qubit."""
    rng, w = np.random.default_rng(seed), ParameterVector("w", 4)

    def angle():
        return [*w, 2 * w[0] - w[1] / 3 + 1, w[2] * w[3], 0.8][rng.integers(7)]

    def heisenberg(a):
        circuit = QuantumCircuit(2)
        for add in (circuit.rxx, circuit.ryy, circuit.rzz):
            add(a, 0, 1)
        return circuit.to_gate()

    def phases_within_flips(a):
        circuit = QuantumCircuit(5)
        circuit.cx(0, [1, 2])
        for u, v in combinations(range(5), 2):
            circuit.rzz(rng.normal() * a, u, v)
        circuit.append(MCRXGate(a, 1), [1, 0])
        circuit.cx(0, [2, 1])
        return circuit.to_gate()

    def evolution(terms):
        return library.PauliEvolutionGate(SparsePauliOp.from_list(terms), angle())

    chain = [("XXI", 1), ("YYI", 1), ("IXX", 0.5), ("IYY", 0.5), ("ZIZ", 0.3), ("III", 1)]
    gates = [
        lambda: library.XXPlusYYGate(angle(), angle()),
        lambda: library.XXPlusYYGate(angle()).control(1, ctrl_state=0, annotated=True),
        lambda: library.SwapGate().power(rng.random()),
        lambda: library.DiagonalGate(np.exp(1j * rng.normal(size=8))),
        lambda: library.MCPhaseGate(angle(), 2, ctrl_state=1),
        lambda: library.CRZGate(angle()),
        library.iSwapGate,
        library.CSwapGate,
        lambda: heisenberg(angle()),
        lambda: evolution([("XZY", 0.7), ("YZX", -0.7), ("IZI", 0.2)]),
        lambda: evolution([("ZZZ", 0.4), ("ZIZ", 1.0)]),
        lambda: evolution(chain),
        lambda: ExchangeGate(2, angle()),
        lambda: ExchangeGate(2, angle()).inverse(),
    ]
    circuit = QuantumCircuit(width)
    circuit.x([0, 2])
    for pair in ([0, 1], [2, 3], [1, 4]):
        circuit.append(library.XXPlusYYGate(angle()), pair)
    for gate in [gates[k]() for k in rng.integers(len(gates), size=16)] + [phases_within_flips(w[1])]:
        circuit.append(gate, rng.permutation(max(gate.num_qubits, width - 3))[: gate.num_qubits].tolist())
    circuit.cry(angle(), 0, width - 1)
    circuit.append(library.RYGate(angle()).control(2, ctrl_state=1, annotated=True), [1, 2, width - 1])
    return circuit


def _alternating(n, blocks, costs, mix):
    circuit, rng = QuantumCircuit(n * n), np.random.default_rng(0)
    h, couplings = rng.normal(size=n * n), rng.normal(size=len(compatible_pairs(n))) / n
    circuit.x([(n + 1) * item for item in range(n)])
    for gamma, beta in zip(ParameterVector("gamma", blocks), ParameterVector("beta", blocks), strict=True):
        if costs:
            circuit.append(CostGate(n, gamma, gamma, 0.0, h=h, couplings=couplings), circuit.qubits)
        mix(circuit, beta)
    return circuit


def xy_ansatz(n, blocks, costs=True):
    """Each item hops along a ring of the places."""

    def mix(circuit, beta):
        for item, place in product(range(n), repeat=2):
            circuit.append(library.XXPlusYYGate(beta), [place * n + item, (place + 1) % n * n + item])

    return _alternating(n, blocks, costs, mix)


def exchange_ansatz(n, blocks, costs=True):
    return _alternating(
        n, blocks, costs, lambda circuit, beta: circuit.append(ExchangeGate(n, beta), circuit.qubits)
    )


def random_values(circuit, rows, seed=0):
    return np.random.default_rng(seed).uniform(-2, 2, (rows, circuit.num_parameters))
