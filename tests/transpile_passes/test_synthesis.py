import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import PermutationGate, RXGate
from qiskit.quantum_info import Operator, Statevector, random_statevector
from qiskit_aer import AerSimulator

from qiskit_qap.circuits import ConstraintGate
from tests.transpile_passes.helpers import BASIS, assert_same_state, paper_circuit, two_qubit_gates
from transpile_passes import layers
from transpile_passes.synthesis import flags
from transpile_passes.synthesis.constraint import synthesise_constraint
from transpile_passes.synthesis.rotations import MCRXGate, append_mcrx


def sparse_run(circuit, state):
    """Amplitudes by basis state, through a circuit of CX, CZ and one-qubit gates too wide for a vector."""
    for gate in circuit.data:
        *control, target = (circuit.find_bit(qubit).index for qubit in gate.qubits)
        if gate.name == "cz":
            state = {
                bits: -value if bits >> control[0] & bits >> target & 1 else value
                for bits, value in state.items()
            }
            continue
        if control:
            state = {bits ^ (bits >> control[0] & 1) << target: value for bits, value in state.items()}
            continue
        matrix, turned = gate.operation.to_matrix(), {}
        for bits, value in state.items():
            for bit in (0, 1):
                output = bits & ~(1 << target) | bit << target
                turned[output] = turned.get(output, 0) + matrix[bit, bits >> target & 1] * value
        state = {bits: value for bits, value in turned.items() if abs(value) > 1e-12}
    return state


def turns(angles):
    return layers.ConstrainedRX(range(len(angles)), 0.0, 1.0, list(angles))


def layer_by_formula(n, angles, state):
    for vertex, angle in enumerate(angles):
        turned = {}
        for bits, value in state.items():
            blocked = any(bits >> other & 1 for other in layers.conflicts(n, vertex))
            half = 0 if blocked else angle / 2
            for output, factor in ((bits, np.cos(half)), (bits ^ 1 << vertex, -1j * np.sin(half))):
                turned[output] = turned.get(output, 0) + factor * value
        state = {bits: value for bits, value in turned.items() if abs(value) > 1e-12}
    return state


def assert_same_amplitudes(found, expected):
    assert max(abs(found.get(bits, 0) - expected.get(bits, 0)) for bits in {*found, *expected}) < 1e-9


@pytest.mark.parametrize("with_ancilla", [False, True])
@pytest.mark.parametrize("controls", range(1, 12))
def test_mcrx_rotates_only_when_all_controls_are_set(controls, with_ancilla):
    circuit = QuantumCircuit(controls + 2)
    append_mcrx(circuit, 0.7, range(controls), controls, controls + 1 if with_ancilla else None)
    start = np.pad(random_statevector(2 ** (controls + 1), seed=controls).data, (0, 2 ** (controls + 1)))
    expected, pair = start.copy(), [2**controls - 1, 2 ** (controls + 1) - 1]
    expected[pair] = RXGate(0.7).to_matrix() @ start[pair]
    np.testing.assert_allclose(Statevector(start).evolve(circuit).data, expected, atol=1e-12)
    if controls >= 6:
        assert circuit.count_ops()["cx"] == (6 * controls - 10 if with_ancilla else 12 * controls - 40)


@pytest.mark.parametrize("state", [None, 0, 5, "011"])
def test_mcrx_gate_equals_qiskits_controlled_gate(state):
    gate = MCRXGate(0.4, 3, ctrl_state=state)
    assert Operator(gate) == Operator(RXGate(0.4).control(3, ctrl_state=state, annotated=True))
    assert Operator(gate.inverse()) == Operator(gate).adjoint()


@pytest.mark.parametrize(("controls", "state"), [(0, None), (2, 4), (2, "1"), (2, -1)])
def test_mcrx_gate_refuses_bad_controls(controls, state):
    with pytest.raises(ValueError, match="control"):
        MCRXGate(0.1, controls, ctrl_state=state)


@pytest.mark.parametrize(("n", "ancillas"), [(1, 0), (2, 3), (3, 0), (3, 1)])
def test_layer_equals_its_definition_on_a_random_state(n, ancillas):
    angles = np.random.default_rng(n).normal(size=n * n)
    circuit = synthesise_constraint(n, turns(angles), ancillas=ancillas)
    start = random_statevector(2 ** (n * n), seed=n)
    padding = (0, 2**circuit.num_qubits - start.dim)
    expected = start.evolve(ConstraintGate(n, 0, w=1, h=angles)).data
    found = Statevector(np.pad(start.data, padding)).evolve(circuit).data
    np.testing.assert_allclose(found, np.pad(expected, padding), atol=1e-10)


@pytest.mark.parametrize(
    ("n", "ancillas"), [(4, 0), (4, 1), (4, 3), (4, 6), (5, 0), (5, 6), (5, 13), (6, 36)]
)
def test_wide_layer_follows_the_formula_and_returns_its_ancillas(n, ancillas):
    rng = np.random.default_rng([n, ancillas])
    angles = rng.normal(size=n * n)
    # Random vertices, which may conflict. Fewer of them would make the result too dense to follow.
    starts = [rng.choice(n * n, rng.integers(n - 1, n + 2), replace=False) for _ in range(60 // n)]
    state = {sum(1 << int(vertex) for vertex in start): complex(*rng.normal(size=2)) for start in starts}
    expected = layer_by_formula(n, angles, state)
    assert len(expected) > len(state)
    assert_same_amplitudes(
        sparse_run(synthesise_constraint(n, turns(angles), ancillas=ancillas), state), expected
    )


@pytest.mark.parametrize(("order", "recipe"), [((0, 1, 2), flags.TRIANGLE), *flags.LINES.items()])
def test_vertex_rotates_between_000_and_111(order, recipe):
    circuit = QuantumCircuit(3)
    flags.append_vertex(circuit, recipe, 0.9, range(3))
    expected = np.eye(8, dtype=complex)
    expected[np.ix_([0, 7], [0, 7])] = RXGate(0.9).to_matrix()
    assert Operator(circuit) == Operator(PermutationGate(order)) @ Operator(expected)
    assert circuit.count_ops()["cz"] == (6 if recipe == flags.TRIANGLE else 7 + (order != (0, 1, 2)))


def test_flagged_layers_follow_the_formula_at_size_four():
    first, second = np.random.default_rng(0).normal(size=(2, 16))
    circuit = flags.layer(4, turns(first), None, ()).compose(flags.layer(4, turns(second), flags.TRIANGLE))
    flags.clear(circuit, 4)
    found = sparse_run(circuit, {0: np.exp(1j * circuit.global_phase)})
    assert_same_amplitudes(found, layer_by_formula(4, second, layer_by_formula(4, first, {0: 1})))


@pytest.mark.parametrize(
    ("n", "bare", "with_idle_qubits", "flagged"),
    [(3, 144, 126, 54), (4, 512, 320, 96), (5, 1400, 590, 150), (8, 8192, 1856, 384)],
)
def test_gate_counts_of_one_layer(n, bare, with_idle_qubits, flagged):
    for idle, expected in ((0, bare), (n * n, with_idle_qubits)):
        circuit = QuantumCircuit(n * n + idle)
        circuit.append(ConstraintGate(n, Parameter("beta")), range(n * n))
        assert two_qubit_gates(transpile(circuit, basis_gates=BASIS, optimization_level=0)) == expected
    assert two_qubit_gates(flags.layer(n, turns([0.1] * n * n), flags.TRIANGLE)) == flagged


def test_plain_transpile_borrows_only_qubits_that_are_zero():
    circuit = QuantumCircuit(11)
    circuit.h(9)
    circuit.compose(paper_circuit(3), range(9), inplace=True)
    circuit.append(MCRXGate(0.8, 5, ctrl_state=0), range(6))
    circuit.cx(0, 10)
    assert_same_state(transpile(circuit, basis_gates=BASIS), circuit)


def test_plain_transpile_keeps_the_unitary_if_qubits_may_start_anywhere():
    circuit = QuantumCircuit(6)
    circuit.append(MCRXGate(0.8, 4), range(5))
    circuit.append(ConstraintGate(2, 0.3), range(4))
    assert Operator(transpile(circuit, basis_gates=BASIS, qubits_initially_zero=False)) == Operator(circuit)


def test_plain_transpile_uses_aers_own_gate():
    circuit = paper_circuit(3)
    compiled = transpile(circuit, AerSimulator())
    assert compiled.count_ops()["mcrx"] == 18
    assert_same_state(compiled, circuit)
