import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import CRYGate, RXGate, RYGate, RZGate
from qiskit.quantum_info import Operator, Statevector
from qiskit.transpiler import PassManager, TranspilerError
from qiskit_aer import AerSimulator

from qiskit_qap.circuits import ConstraintGate, ExchangeGate, PerceptronGate
from qiskit_qap.simulator import Simulator
from tests.transpile_passes.helpers import (
    BASIS,
    assert_same_distribution,
    assert_same_state,
    distribution,
    matching_circuit,
    measured,
    paper_circuit,
    two_qubit_gates,
)
from transpile_passes.passes import CollectControlledRotations, FoldRzzAngles
from transpile_passes.preset import generate_qap_pass_manager


def compile_all_to_all(circuit, **options):
    return generate_qap_pass_manager(basis_gates=BASIS, **options).run(circuit)


def alone(gate):
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.append(gate, circuit.qubits)
    return circuit


@pytest.mark.parametrize("annotated", [False, True])
@pytest.mark.parametrize("rotation", [RXGate, RYGate, RZGate])
def test_controlled_rotations_get_cheaper_and_stay_equal(rotation, annotated):
    circuit = alone(rotation(0.6).control(4, ctrl_state="0110", annotated=annotated))
    compiled = compile_all_to_all(circuit, qubits_initially_zero=False)
    assert Operator(compiled) == Operator(circuit)
    assert two_qubit_gates(compiled) == 16 < two_qubit_gates(transpile(circuit, basis_gates=BASIS))


@pytest.mark.parametrize(
    ("gate", "is_found"),
    [
        (RYGate(0.6).control(2, ctrl_state=1, annotated=True).control(1, ctrl_state=0), True),
        (CRYGate(0.6, ctrl_state=0).control(2, ctrl_state=2, annotated=True).inverse(annotated=True), True),
        (CRYGate(0.6, ctrl_state=0).control(2, ctrl_state=2, annotated=False), True),
        (RZGate(0.6).control(2, annotated=True).power(3, annotated=True), True),
        (RXGate(9.0).control(2, annotated=True).power(0.5, annotated=True), False),
    ],
)
def test_stacked_modifiers(gate, is_found):
    rewritten = PassManager(CollectControlledRotations()).run(alone(gate))
    assert any(name.startswith("qap_mcrx") for name in rewritten.count_ops()) == is_found
    assert Operator(rewritten) == Operator(gate)


def test_symbolic_controlled_rotation_inside_a_subcircuit():
    theta = Parameter("theta")
    compiled = compile_all_to_all(alone(alone(RYGate(2 * theta).control(4, annotated=True)).to_instruction()))
    assert two_qubit_gates(compiled) == 16
    expected = RYGate(0.6).control(4, annotated=True)
    assert Operator(compiled.assign_parameters({theta: 0.3})) == Operator(expected)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_flags_are_cleared_in_an_unmeasured_circuit(n):
    circuit = matching_circuit(n)
    compiled = compile_all_to_all(circuit)
    assert compiled.num_qubits == (n * n + 2 * n if n > 1 else 1)
    assert_same_state(compiled, circuit)


def test_flags_are_kept_only_if_the_whole_layer_is_measured():
    circuit = matching_circuit(3)
    whole = compile_all_to_all(measured(circuit))
    assert two_qubit_gates(whole) == 34 + 2 * 54 + 2 * 36
    assert whole.cregs == measured(circuit).cregs
    assert_same_distribution(whole, circuit)
    circuit.add_register(ClassicalRegister(1, "one"))
    circuit.measure(0, 0)
    partly = compile_all_to_all(circuit, measure_flags=True)
    assert two_qubit_gates(partly) == two_qubit_gates(whole) + 18
    assert partly.num_clbits == 1


def test_measured_flags_say_which_items_and_places_are_taken():
    circuit = matching_circuit(3)
    compiled = compile_all_to_all(measured(circuit), measure_flags=True)
    assert [(register.name, register.size) for register in compiled.cregs] == [("meas", 9), ("flags", 6)]
    expected = np.zeros(2**15)
    for bits, chance in enumerate(Statevector(circuit).probabilities()):
        taken = {flag for v in range(9) if bits >> v & 1 for flag in (v % 3, 3 + v // 3)}
        expected[bits + sum(1 << 9 + flag for flag in taken)] = chance
    np.testing.assert_allclose(distribution(compiled), expected, atol=1e-9)


def test_flag_register_must_not_clash():
    circuit = matching_circuit(2)
    circuit.add_register(ClassicalRegister(4, "flags"))
    circuit.measure(range(4), range(4))
    with pytest.raises(TranspilerError, match="register named flags"):
        compile_all_to_all(circuit, measure_flags=True)


def around(change, position):
    """Two layers on four of five qubits, with a change before, between or after them."""
    circuit = QuantumCircuit(5)
    circuit.h(4)
    for index in range(3):
        if index == position:
            change(circuit)
        if index < 2:
            circuit.append(ConstraintGate(2, 0.9 + index), range(4))
    return circuit


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize(
    "leave",
    [
        lambda circuit: circuit.x([0, 1]),
        lambda circuit: circuit.ry(0.3, 2),
        lambda circuit: circuit.cx(4, 0),
        lambda circuit: circuit.crx(0.5, 0, 1),
        lambda circuit: circuit.swap(0, 1),
        lambda circuit: circuit.rxx(0.5, 0, 1),
        lambda circuit: circuit.append(PerceptronGate(2, 0.1, 0.2), range(4)),
        lambda circuit: circuit.append(ConstraintGate(2, 0.4), [0, 1, 3, 2]),
        lambda circuit: circuit.append(ConstraintGate(2, 0.4), range(1, 5)),
    ],
)
def test_circuits_that_leave_the_subspace_get_no_flags(leave, position):
    circuit = around(leave, position)
    compiled = compile_all_to_all(circuit)
    assert compiled.num_qubits == 5
    assert_same_state(compiled, circuit)


@pytest.mark.parametrize(
    "stay",
    [
        lambda circuit: circuit.cx(0, 4),
        lambda circuit: circuit.cp(0.4, 4, 1),
        lambda circuit: circuit.rzz(0.4, 0, 4),
        lambda circuit: circuit.append(RZGate(0.3).control(2, ctrl_state=2, annotated=False), [0, 4, 3]),
        lambda circuit: circuit.ccx(0, 3, 4),
        lambda circuit: circuit.barrier(),
    ],
)
def test_gates_that_keep_the_bits_allow_flags(stay):
    circuit = around(stay, 1)
    compiled = compile_all_to_all(circuit)
    assert compiled.num_qubits == 9
    assert_same_state(compiled, circuit)


@pytest.mark.parametrize("options", [{"flags": False}, {"qubits_initially_zero": False}])
def test_options_that_forbid_flags(options):
    circuit = matching_circuit(2)
    assert Operator(compile_all_to_all(circuit, **options)) == Operator(circuit)


def test_layers_inside_an_appended_circuit_get_flags():
    circuit = matching_circuit(2)
    compiled = compile_all_to_all(alone(alone(circuit.to_gate()).to_instruction()))
    assert compiled.num_qubits == 8
    assert_same_state(compiled, circuit)


def test_each_set_of_qubits_gets_its_own_flags():
    circuit = matching_circuit(2, seed=1).tensor(matching_circuit(2, seed=2))
    circuit.cz(0, 7)
    compiled = compile_all_to_all(circuit)
    assert compiled.num_qubits == 16
    assert_same_state(compiled, circuit)


@pytest.mark.parametrize("angle", [-7.0, -np.pi, -2.0, -0.3, 0.3, np.pi / 2, 2.0, 3.5, 5.0, 13.0])
def test_folded_rzz_is_equal_and_in_range(angle):
    circuit = QuantumCircuit(2)
    circuit.rzz(angle, 0, 1)
    folded = PassManager(FoldRzzAngles()).run(circuit)
    assert Operator(folded) == Operator(circuit)
    assert 0 <= folded.get_instructions("rzz")[0].params[0] <= np.pi / 2


def test_inverse_layers_keep_the_flags_and_the_small_basis():
    there, back = matching_circuit(3, blocks=2), matching_circuit(3, blocks=2, seed=1).inverse()
    for circuit in there.compose(back), back.compose(there):
        assert Simulator(circuit).amplitudes == 34
        compiled = compile_all_to_all(circuit)
        assert two_qubit_gates(compiled) <= 286
        assert_same_state(compiled, circuit)


def test_inverse_layers_on_any_state_get_the_same_constructions():
    circuit = paper_circuit(3, blocks=1).inverse()
    for compiled in transpile(circuit, basis_gates=BASIS), compile_all_to_all(circuit):
        assert two_qubit_gates(compiled) <= 144 + 72
        assert_same_state(compiled, circuit)
    assert_same_state(generate_qap_pass_manager(AerSimulator()).run(circuit), circuit)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda circuit: circuit.x([0, 4, 8]),
        lambda circuit: circuit.y(5),
        lambda circuit: (circuit.x([1, 2, 3]), circuit.cz(1, 3), circuit.x(2)),
        lambda circuit: circuit.prepare_state("000010001"),
        lambda circuit: (circuit.x([0, 4]), circuit.append(ExchangeGate(3, 0.7), range(9))),
    ],
)
def test_a_matching_that_x_gates_prepare_gets_flags(prepare):
    circuit = QuantumCircuit(9)
    prepare(circuit)
    circuit.compose(matching_circuit(3, blocks=2), inplace=True)
    compiled = compile_all_to_all(circuit)
    assert compiled.num_qubits == 15
    assert_same_state(compiled, circuit)


def test_vertices_that_do_not_turn_cost_nothing():
    circuit = QuantumCircuit(9)
    for _ in range(2):
        circuit.append(ConstraintGate(3, 0.0, w=1.0, h=[0, 0, 0, 0, 1, 0, 0, 0, 2]), range(9))
    compiled = compile_all_to_all(measured(circuit))
    assert two_qubit_gates(compiled) <= 2 * 2 + 2 * 6
    assert_same_distribution(compiled, circuit)


def test_gates_are_replaced_inside_control_flow():
    circuit = QuantumCircuit(3, 1)
    with circuit.for_loop(range(2)), circuit.if_test((0, 1)):
        circuit.rzz(-2.5, 2, 0)
    before, after = (
        each.data[0].operation.blocks[0].data[0].operation.blocks[0]
        for each in (circuit, FoldRzzAngles()(circuit))
    )
    assert all(0 <= gate.params[0] <= np.pi / 2 for gate in after if gate.name == "rzz")
    assert Operator(after) == Operator(before)
