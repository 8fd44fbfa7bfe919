"""Circuits keep their meaning in the compiler and in the simulator. ``Statevector`` says what that is."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import AnnotatedOperation, ControlModifier, Parameter, PowerModifier
from qiskit.circuit.library import MCMTGate, PauliEvolutionGate, PermutationGate, RXGate, RYGate
from qiskit.quantum_info import Operator, SparsePauliOp, Statevector, random_clifford
from qiskit.synthesis import QDrift
from qiskit_aer import AerSimulator

from qiskit_qap.circuits import ConstraintGate, CostGate
from qiskit_qap.simulator import Simulator
from tests.oracles import exact_marginals
from tests.transpile_passes import gates
from tests.transpile_passes.helpers import BASIS, assert_same_state, line, matching_circuit
from transpile_passes.meaning import flatten
from transpile_passes.preset import generate_qap_pass_manager

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")

NON_COMMUTING = PauliEvolutionGate(SparsePauliOp(["XX", "ZI"], [1, 0.7]), 1.0)


def between_layers(operations, rng, width=5):
    circuit = QuantumCircuit(width)
    circuit.ry(1.0, width - 1)
    circuit.append(ConstraintGate(2, 0.9), range(4))
    for operation in operations:
        circuit.append(operation, rng.permutation(width)[: operation.num_qubits].tolist())
        circuit.append(CostGate(2, *rng.normal(size=3), h=rng.normal(size=4), couplings=[1, 2]), range(4))
        circuit.append(ConstraintGate(2, 1 + rng.random()), range(4))
    return circuit


def assert_simulated(circuit):
    outcomes = np.arange(2**circuit.num_qubits)[:, None] >> np.arange(circuit.num_qubits) & 1
    found = Simulator(circuit, precision="double").probabilities([[]], outcomes)[0]
    np.testing.assert_allclose(found, Statevector(circuit).probabilities(), atol=1e-7)


def assert_compiled(compiled, circuit):
    places = compiled.layout.final_index_layout() if compiled.layout else range(circuit.num_qubits)
    found = Statevector(compiled).probabilities(list(places))
    np.testing.assert_allclose(found, Statevector(circuit).probabilities(), atol=1e-5)


@pytest.mark.parametrize("seed", range(2))
def test_any_gate_between_layers_keeps_its_meaning(seed):
    rng = np.random.default_rng(seed)
    honest = [*gates.standard_gates(rng), *gates.library_gates(rng)]
    impostors = [gates.impostor(name, rng) for name in gates.BORROWED]
    impostors.append(gates.MatrixOnly("z", RYGate(2.0).to_matrix()))
    managers = [
        generate_qap_pass_manager(basis_gates=BASIS, optimization_level=1 + seed),
        generate_qap_pass_manager(line(9), optimization_level=seed),
    ]
    # Each gate stands alone, since a second one could be what forbids the flags.
    for index, operation in enumerate([*honest, *impostors]):
        circuit = between_layers([gates.disguised(operation, rng)], rng)
        assert_simulated(circuit)
        assert_compiled(managers[index % 8 == seed].run(circuit), circuit)
    # Qiskit's own passes go by name, with or without our layers.
    for group in np.array_split(rng.permutation(len(honest)), 12):
        circuit = between_layers([gates.disguised(honest[index], rng) for index in group], rng)
        assert_compiled(transpile(circuit, basis_gates=BASIS, optimization_level=seed), circuit)


def test_rotation_with_several_targets():
    circuit = QuantumCircuit(4)
    circuit.x([0, 1])
    circuit.append(MCMTGate(RXGate(np.pi), 2, 2), range(4))
    circuit.measure_all()
    aer = AerSimulator()
    assert aer.run(generate_qap_pass_manager(aer).run(circuit), shots=50).result().get_counts() == {
        "1111": 50
    }


@pytest.mark.parametrize("name", ["u1", "diagonal", "id", "delay", "barrier", "cz", "rzz"])
def test_gate_with_a_borrowed_name(name):
    own = QuantumCircuit(2, name=name)
    own.x([0, 1])
    circuit = QuantumCircuit(4)
    circuit.append(ConstraintGate(2, 0.9), range(4))
    circuit.append(own.to_gate(), [0, 3])
    circuit.append(ConstraintGate(2, 1.7), range(4))
    assert_same_state(generate_qap_pass_manager(line(10)).run(circuit), circuit)
    assert_same_state(generate_qap_pass_manager(AerSimulator()).run(circuit), circuit)
    assert_simulated(circuit)


def test_diagonal_subcircuit_keeps_the_flags():
    phases = QuantumCircuit(3, name="x")
    phases.rzz(0.4, 0, 1)
    phases.t(2)
    circuit = matching_circuit(2, blocks=1)
    circuit.append(gates.wrapped(gates.wrapped(phases.to_gate())), [3, 0, 1])
    circuit.compose(matching_circuit(2, blocks=1), inplace=True)
    compiled = generate_qap_pass_manager(basis_gates=BASIS).run(circuit)
    assert compiled.num_qubits == 8
    assert_same_state(compiled, circuit)


@pytest.mark.parametrize(
    "operation",
    [
        NON_COMMUTING,
        NON_COMMUTING.control(1),
        AnnotatedOperation(NON_COMMUTING, ControlModifier(1)),
        gates.wrapped(NON_COMMUTING),
        PauliEvolutionGate([SparsePauliOp("X"), SparsePauliOp("Z")], 0.6),
        PauliEvolutionGate(SparsePauliOp(["ZZ", "XX", "II"]), 0.6, synthesis=QDrift(seed=0)),
        AnnotatedOperation(RYGate(2.0), [PowerModifier(-2), ControlModifier(2, 1)]),
        AnnotatedOperation(RXGate(9.0), PowerModifier(0.5)),
        AnnotatedOperation(ConstraintGate(2, 0.7), ControlModifier(1)),
        PermutationGate([1, 2, 0]),
        gates.MatrixOnly("mine", RYGate(0.3).to_matrix()),
        random_clifford(2, seed=1),
    ],
    ids=lambda operation: operation.name,
)
def test_flattening_is_exact_where_a_definition_is_missing_or_approximate(operation):
    circuit = QuantumCircuit(operation.num_qubits)
    circuit.ry(0.4, circuit.qubits)
    circuit.append(operation, circuit.qubits)
    flat = QuantumCircuit(circuit.num_qubits)
    for _, gate, qubits in flatten(circuit, {"u", "cx", "global_phase"}):
        flat.append(gate, qubits)
    assert Operator(flat) == Operator(circuit)
    np.testing.assert_allclose(Simulator(circuit).marginals([[]])[0], exact_marginals(circuit), atol=1e-5)


@pytest.mark.parametrize(
    ("operator", "time", "cause"),
    [(["XX", "ZI"], Parameter("t"), "its parameters"), (["X" * 9, "Z" * 9], 1.0, "up to 8 qubits")],
)
def test_evolution_that_has_no_exact_circuit_is_refused_by_name(operator, time, cause):
    circuit = QuantumCircuit(len(operator[0]))
    circuit.append(PauliEvolutionGate(SparsePauliOp(operator), time), circuit.qubits)
    with pytest.raises(ValueError, match=f"'PauliEvolution': its terms do not commute, .*{cause}"):
        list(flatten(circuit, {"u", "cx"}))


@pytest.mark.parametrize(
    "function", ["sign", "abs", "conjugate", "sin", "cos", "tan", "arcsin", "arccos", "arctan", "exp", "log"]
)
def test_every_function_of_a_parameter_has_a_gradient(function):
    a, circuit = Parameter("a"), QuantumCircuit(1)
    circuit.ry(a * getattr((a + 1).log(), function)(), 0)
    ahead, behind = (exact_marginals(circuit.assign_parameters([0.5 + step]))[0] for step in (1e-5, -1e-5))
    found = Simulator(circuit, precision="double").gradient([[0.5]], [[1.0]])
    assert found[0, 0] == pytest.approx((ahead - behind) / 2e-5, abs=1e-6)
