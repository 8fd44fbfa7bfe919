"""Every kind of unitary instruction that Qiskit has, and the ways in which users wrap and misname them."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import (
    AnnotatedOperation,
    CircuitInstruction,
    ControlModifier,
    Gate,
    InverseModifier,
    PowerModifier,
    library,
)
from qiskit.quantum_info import (
    Pauli,
    SparseObservable,
    SparsePauliOp,
    random_clifford,
    random_statevector,
    random_unitary,
)

BORROWED = [
    "x",
    "h",
    "id",
    "p",
    "u1",
    "rz",
    "rx",
    "cz",
    "cx",
    "rzz",
    "swap",
    "diagonal",
    "unitary",
    "mcx",
    "mcrx",
    "permutation",
    "delay",
    "barrier",
    "measure",
    "box",
]


def standard_gates(rng):
    known = library.get_standard_gate_name_mapping().values()
    gates = [gate for gate in known if isinstance(gate, Gate) and gate.num_qubits]
    return [gate.base_class(*rng.normal(size=len(gate.params))) for gate in gates]


def library_gates(rng):
    def unitary(width=1):
        return random_unitary(2**width, seed=rng).data

    angle, angles = rng.normal(), rng.normal(size=4).tolist()
    return [
        library.AndGate(2, [1, -1]),
        library.BitFlipOracleGate("a & ~b"),
        library.BitwiseXorGate(2, 2),
        library.C4XGate(),
        library.DiagonalGate(np.exp(1j * np.array(angles))),
        library.ExactReciprocalGate(2, 0.25),
        library.FullAdderGate(1),
        library.GraphStateGate([[0, 1], [1, 0]]),
        library.HalfAdderGate(1),
        library.HamiltonianGate(SparsePauliOp(["XY", "ZI"]).to_matrix(), angle),
        library.InnerProductGate(2),
        library.IntegerComparatorGate(2, 1),
        library.Isometry(unitary(2), 0, 0),
        library.LinearAmplitudeFunctionGate(2, 1, 0, (0, 3), (0, 3)),
        library.LinearFunction([[1, 1, 0], [0, 1, 0], [0, 1, 1]]),
        library.LinearPauliRotationsGate(2, angle, 0.2),
        library.MCMTGate(library.RXGate(angle), 2, 2),
        library.MCMTGate(library.RYGate(angle), 2, 1, ctrl_state=1),
        library.MCMTGate(library.RZGate(angle), 1, 3),
        library.MCMTGate(library.XGate(), 2, 2),
        library.MCMTGate(library.HGate(), 1, 2),
        library.MCPhaseGate(angle, 3, ctrl_state=2),
        library.MCU1Gate(angle, 2),
        library.MCXGate(4, ctrl_state=5),
        library.ModularAdderGate(2),
        library.MSGate(3, angle),
        library.MultiplierGate(1),
        library.OrGate(2),
        library.PauliEvolutionGate(SparsePauliOp(["XX", "YY", "ZZ"], angles[:3]), angle),
        library.PauliEvolutionGate(SparseObservable("1Z+"), angle),
        library.PauliGate("XZY"),
        library.PauliProductRotationGate(Pauli("XY"), angle),
        library.PermutationGate([2, 0, 1]),
        library.PhaseOracleGate("a | b"),
        library.PiecewiseChebyshevGate(np.sin, 1, 1, [0, 2]),
        library.PiecewiseLinearPauliRotationsGate(2, [0, 2], angles[:2], angles[2:]),
        library.PiecewisePolynomialPauliRotationsGate(2, [0, 2], [angles[:2], angles[2:]]),
        library.PolynomialPauliRotationsGate(2, angles[:3]),
        library.QFTGate(3),
        library.QuadraticFormGate(2, [[0, 1], [0, 0]], [1, 0], 1),
        library.RVGate(*angles[:3]),
        library.StatePreparation(random_statevector(4, seed=rng)),
        library.UCGate([unitary(), unitary()]),
        library.UCRXGate(angles),
        library.UCRYGate(angles),
        library.UCRZGate(angles),
        library.UniformSuperpositionGate(3, 2),
        library.UnitaryGate(unitary(2)),
        random_clifford(2, seed=rng),
    ]


class MatrixOnly(Gate):
    def __init__(self, name, matrix):
        super().__init__(name, 1, [])
        self.matrix = matrix

    def __array__(self, dtype=None, copy=None):
        return self.matrix


def wrapped(operation, name="wrapper"):
    circuit = QuantumCircuit(operation.num_qubits, name=name)
    circuit.append(operation, circuit.qubits)
    return circuit.to_gate() if isinstance(operation, Gate) else circuit.to_instruction()


def impostor(name, rng):
    """A gate with that name, and with the width and params that go with it, which flips its qubits."""
    model = library.get_standard_gate_name_mapping().get(name, Gate(name, 2, []))
    gate = Gate(name, model.num_qubits, rng.random(len(model.params)).tolist())
    gate.definition = QuantumCircuit(model.num_qubits)
    gate.definition.ry(2.5, gate.definition.qubits)
    return gate


def disguised(operation, rng):
    """The operation as it is, or controlled, annotated or wrapped."""
    state, way = int(rng.integers(2)), rng.integers(8)
    modifiers = [ControlModifier(1, state), InverseModifier(), PowerModifier(2)]
    if way < 3 and operation.num_qubits < 4 and isinstance(operation, Gate):
        return AnnotatedOperation(operation, modifiers[way])
    if way == 3 and operation.num_qubits < 3 and CircuitInstruction(operation).is_standard_gate():
        return operation.control(2, ctrl_state=2 + state, annotated=False)
    return wrapped(operation) if way == 4 else operation
