import copy
import io
import pickle
from functools import partial
from itertools import product

import numpy as np
import pytest
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import RYGate, UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import SparsePauliOp, Statevector, random_unitary

from qiskit_qap import QapQNN
from qiskit_qap.circuits import ConstraintGate, EncodingGate, PerceptronGate
from qiskit_qap.simulator import Simulator, count_matchings, memory
from qiskit_qap.simulator.exact import basis, full_basis, full_passes, matchings, runner, tangents
from tests.oracles import central_differences, exact_marginals
from tests.simulator.circuits import matching_layers, mixed_gates, paper_layers, random_values, reuploading

NO_VALUES = np.empty((1, 0))


CIRCUITS = {
    "paper-1": (lambda: paper_layers(1), "full"),
    "paper-2": (lambda: paper_layers(2), "full"),
    "paper-3": (lambda: paper_layers(3), "full"),
    "paper-scattered": (lambda: paper_layers(2, 14, [13, 2, 7, 11]), "reachable"),
    "mixed": (mixed_gates, "full"),
    "mixed-narrow": (lambda: mixed_gates(10), "full"),
    "matching-1": (lambda: matching_layers(1), "matchings"),
    "matching-2": (lambda: matching_layers(2), "matchings"),
    "matching-3": (lambda: matching_layers(3, diagonal_gates=True), "matchings"),
}


def shrink_caches(monkeypatch):
    """A circuit of 14 qubits then has many regions, which threads share."""
    monkeypatch.setattr(full_passes, "_LOWEST_QUBITS", 5)
    monkeypatch.setattr(full_passes, "_BLOCK_QUBITS", 8)
    monkeypatch.setattr(full_passes, "_REGION_QUBITS", 10)
    monkeypatch.setattr(full_basis, "_AMPLITUDES_PER_THREAD", 1 << 12)


@pytest.mark.parametrize("name", CIRCUITS)
def test_marginals_equal_statevector(name):
    build, kind = CIRCUITS[name]
    circuit = build()
    values = random_values(circuit, 19)
    expected = [exact_marginals(circuit.assign_parameters(values[row])) for row in (0, 18)]
    for precision, tolerance in (("single", 1e-5), ("double", 1e-11)):
        simulator = Simulator(circuit, precision=precision)
        assert simulator.basis == kind
        np.testing.assert_allclose(simulator.marginals(values)[[0, 18]], expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("name", CIRCUITS)
@pytest.mark.parametrize("of_outcomes", [False, True])
def test_gradient_equals_finite_differences(name, of_outcomes):
    circuit = CIRCUITS[name][0]()
    width = circuit.num_qubits
    read = min(width, 9)
    outcomes = np.array(list(product([False, True], repeat=read))) if of_outcomes else None
    values = random_values(circuit, 3)
    upstream = np.random.default_rng(1).normal(size=(3, 2**read if of_outcomes else width))
    exact = Simulator(circuit, precision="double")

    def loss(row):
        return (exact.probabilities([row], outcomes) if of_outcomes else exact.marginals([row]))[
            0
        ] @ upstream[2]

    expected = central_differences(loss, values[2])
    np.testing.assert_allclose(exact.gradient(values, upstream, outcomes=outcomes)[2], expected, atol=1e-6)
    start = max(circuit.num_parameters - 8, 1)
    single = Simulator(circuit).gradient(values, upstream, outcomes=outcomes, start=start)
    np.testing.assert_allclose(single[2], expected[start:], atol=1e-4)


@pytest.mark.parametrize("name", ["paper-2", "matching-3"])
def test_probabilities_and_samples_follow_statevector(name):
    circuit = CIRCUITS[name][0]()
    width, shots = circuit.num_qubits, 40_000
    values = random_values(circuit, 2)
    expected = Statevector(circuit.assign_parameters(values[1])).probabilities()
    simulator = Simulator(circuit)
    outcomes = np.arange(2**width)[:, None] >> np.arange(width) & 1
    np.testing.assert_allclose(simulator.probabilities(values, outcomes)[1], expected, atol=1e-6)

    bits = simulator.sample(values, shots=shots, seed=3)
    assert np.array_equal(bits, simulator.sample(values, shots=shots, seed=3))
    # Any part of the shots is a fair sample, so they must not come sorted.
    counts = np.bincount(bits[1, : shots // 2] @ (1 << np.arange(width)), minlength=2**width)
    assert np.all(np.abs(counts - expected * shots / 2) <= 5 * np.sqrt(expected * shots / 2) + 1)


def test_every_standard_gate_runs():
    rng = np.random.default_rng(2)
    circuit = QuantumCircuit(5)
    for gate in get_standard_gate_name_mapping().values():
        if isinstance(gate, Gate) and gate.num_qubits:
            circuit.append(
                gate.base_class(*rng.normal(size=len(gate.params))),
                rng.permutation(5)[: gate.num_qubits].tolist(),
            )
    circuit.append(UnitaryGate(random_unitary(8, seed=1)), [4, 0, 2])
    circuit.append(RYGate(0.7).control(2, ctrl_state=1, annotated=True), [3, 1, 0])
    circuit.cx(0, 1, ctrl_state=0)
    circuit.crx(0.4, 2, 3, ctrl_state=0)
    circuit.barrier()
    impostor = QuantumCircuit(1, name="x")
    impostor.h(0)
    circuit.append(impostor.to_gate(), [1])
    np.testing.assert_allclose(
        Simulator(circuit).marginals(NO_VALUES)[0], exact_marginals(circuit), atol=1e-5
    )


def test_circuit_from_qpy_keeps_the_small_basis():
    circuit, file = matching_layers(3), io.BytesIO()
    qpy.dump(circuit, file)
    file.seek(0)
    values = random_values(circuit, 1)
    loaded = Simulator(qpy.load(file)[0])
    assert loaded.amplitudes == 34
    np.testing.assert_array_equal(loaded.marginals(values), Simulator(circuit).marginals(values))


def test_constraint_layers_that_disagree_on_conflicts_leave_the_matchings():
    circuit = QuantumCircuit(4)
    circuit.append(ConstraintGate(2, 1.1), [0, 1, 2, 3])
    circuit.append(ConstraintGate(2, 0.7), [0, 3, 2, 1])
    simulator = Simulator(circuit)
    assert simulator.basis == "full"
    np.testing.assert_allclose(simulator.marginals(NO_VALUES)[0], exact_marginals(circuit), atol=1e-6)


def test_large_angles_stay_accurate_by_default():
    circuit = paper_layers(2)
    values = random_values(circuit, 1)
    values[0, :10] *= 1e5
    expected = exact_marginals(circuit.assign_parameters(values[0]))
    np.testing.assert_allclose(Simulator(circuit).marginals(values)[0], expected, atol=1e-7)


@pytest.mark.parametrize("width", [3, 11])
@pytest.mark.parametrize(("precision", "tolerance"), [("single", 1e-5), ("double", 1e-11)])
def test_ry_is_exact_where_its_cosine_vanishes(width, precision, tolerance):
    circuit = QuantumCircuit(width)
    circuit.ry(0.7, range(width))
    circuit.cz(0, 1)
    circuit.cz(0, 1)
    circuit.ry(Parameter("a"), range(width))
    spacing = np.spacing(np.float32(np.pi) if precision == "single" else np.pi)
    angles = np.add.outer(np.pi * np.array([-3, -1, 1, 3]), spacing * np.arange(-4, 5)).reshape(-1, 1)
    simulator = Simulator(circuit, precision=precision)
    expected = np.tile(np.sin((angles + 0.7) / 2) ** 2, width)
    np.testing.assert_allclose(simulator.marginals(angles), expected, atol=tolerance, rtol=0)
    gradients = simulator.gradient(angles, np.ones((len(angles), 1)))
    np.testing.assert_allclose(gradients, np.sin(angles + 0.7) / 2, atol=tolerance, rtol=0)


@pytest.mark.parametrize("width", [9, 14])
@pytest.mark.parametrize("seed", range(4))
def test_layers_pass_on_their_cosines_without_loss(width, seed):
    """Near a half turn, the cosines of a whole layer would leave single precision."""
    rng, w = np.random.default_rng(seed), ParameterVector("w", 6)
    circuit = QuantumCircuit(width)
    circuit.h(range(width))
    for phi, theta in zip(w[::2], w[1::2], strict=True):
        circuit.cz(0, width - 1)
        circuit.append(PerceptronGate(3, phi, theta), rng.permutation(width)[:9].tolist())
        for qubit in rng.permutation(width)[: width - seed].tolist():
            circuit.ry(0.001 * qubit, qubit)
    values = np.pi + rng.normal(size=(3, 6)) * [[1], [0.1], [0.001]]
    upstream = rng.normal(size=(3, width))
    simulator, exact = Simulator(circuit), Simulator(circuit, precision="double")
    marginals, gradient = simulator.marginals(values), simulator.gradient(values, upstream)
    for row, own in enumerate(values):
        np.testing.assert_allclose(marginals[row], exact_marginals(circuit.assign_parameters(own)), atol=1e-5)
        expected = central_differences(lambda at, row=row: exact.marginals([at])[0] @ upstream[row], own)
        np.testing.assert_allclose(gradient[row], expected, atol=3e-5)


@pytest.mark.parametrize(
    ("build", "start"),
    [
        (lambda: paper_layers(3), 45),
        (lambda: paper_layers(3, 14, [13, 2, 7, 11, 0, 1, 4, 12, 9]), 45),
        (mixed_gates, 0),
        (lambda: mixed_gates(10), 1),
        (reuploading, 14),
        (reuploading, 15),
    ],
)
@pytest.mark.parametrize("of_outcomes", [False, True])
def test_a_jacobian_by_tangents_equals_finite_differences(monkeypatch, build, start, of_outcomes):
    circuit = build()
    circuit.ry(0.3, circuit.qubits)
    monkeypatch.setattr(runner.Runner, "repeats", lambda *_: (1, np.inf))
    monkeypatch.setattr(full_basis.FullWorkspace, "unwind", None)
    shrink_caches(monkeypatch)
    outcomes = np.array(list(product([False, True], repeat=3))) if of_outcomes else None
    values = random_values(circuit, 18 if circuit.num_qubits <= 10 else 2)
    upstream = np.random.default_rng(1).normal(size=(len(values), 2, 8))
    exact = Simulator(circuit, precision="double", threads=2)

    def loss(wanted, k):
        row = [np.append(values[-1, :start], wanted)]
        return (exact.probabilities(row, outcomes) if of_outcomes else exact.marginals(row))[
            0, :8
        ] @ upstream[-1, k]

    expected = [central_differences(partial(loss, k=k), values[-1, start:]) for k in range(2)]
    for simulator, tolerance in ((exact, 1e-6), (Simulator(circuit, threads=1), 1e-4)):
        found = simulator.gradient(values, upstream, outcomes=outcomes, start=start)
        np.testing.assert_allclose(found[-1], expected, atol=tolerance)


@pytest.mark.parametrize(
    ("blocks", "inputs", "states", "forward"),
    [(2, False, 9, True), (2, True, 9, False), (40, False, 9, False), (2, False, 3.5, False)],
)
def test_tangents_serve_where_they_are_faster_and_fit(monkeypatch, blocks, inputs, states, forward):
    ansatz, calls = QapQNN(blocks).ansatz(4), []
    gradients = tangents.Tangents.gradients
    monkeypatch.setattr(tangents.Tangents, "gradients", lambda *given: calls.append(0) or gradients(*given))
    monkeypatch.setattr(memory, "_ALWAYS_FITS", 0)
    monkeypatch.setattr(memory, "available_bytes", lambda: int(states * 8 * 2**16))
    simulator, values = Simulator(ansatz.circuit, ansatz.parameters), random_values(ansatz.circuit, 1)
    start = 0 if inputs else len(ansatz.inputs)
    jacobian = simulator.gradient(values, np.eye(16)[None], start=start)
    assert bool(calls) == forward
    np.testing.assert_allclose(
        jacobian[:, 5], simulator.gradient(values, np.eye(16)[5:6], start=start), atol=1e-4
    )


@pytest.mark.parametrize("size", [1e-50, 1e9, 1e50])
def test_a_gradient_scales_with_its_weights_even_at_a_half_turn(size):
    circuit = QuantumCircuit(12)
    circuit.ry(0.7, range(12))
    circuit.cz([0, 0], [1, 1])
    circuit.ry(Parameter("a"), range(12))
    simulator, expected = Simulator(circuit), np.sin(np.pi + 0.7) / 2
    assert simulator.gradient([[np.pi]], [[size]]).item() / size == pytest.approx(expected, abs=1e-5)
    of_z = simulator.gradient([[np.pi]], [[1]], observables=[SparsePauliOp("Z".rjust(12, "I"), size)])
    assert of_z.item() / size == pytest.approx(-2 * expected, abs=1e-5)


def test_matchings_agree_with_the_full_basis_at_size_four():
    circuit = matching_layers(4)
    forced = circuit.copy()
    forced.ry(1e-9, range(16))
    values, upstream = random_values(circuit, 2), np.random.default_rng(0).normal(size=(2, 16))
    small, dense = Simulator(circuit), Simulator(forced)
    assert (small.amplitudes, dense.amplitudes) == (209, 65536)
    np.testing.assert_allclose(small.marginals(values), dense.marginals(values), atol=1e-5)
    np.testing.assert_allclose(small.gradient(values, upstream), dense.gradient(values, upstream), atol=1e-4)


def test_one_instance_agrees_with_the_same_in_a_batch():
    circuit = matching_layers(6)
    values, upstream = random_values(circuit, 5), np.random.default_rng(0).normal(size=(5, 36))
    simulator = Simulator(circuit)
    np.testing.assert_allclose(simulator.marginals(values[:1]), simulator.marginals(values)[:1], atol=1e-6)
    alone = simulator.gradient(values[:1], upstream[:1])
    np.testing.assert_allclose(alone, simulator.gradient(values, upstream)[:1], atol=1e-5)


@pytest.mark.parametrize("within_state", [False, True])
def test_threads_and_blocks_do_not_change_the_result(monkeypatch, within_state):
    circuit = mixed_gates()
    values, upstream = random_values(circuit, 4), np.random.default_rng(0).normal(size=(4, 15))
    whole = Simulator(circuit, threads=1).gradient(values, upstream)
    monkeypatch.setattr(basis, "_UPDATES_PER_THREAD", 1 << 13)
    if within_state:
        shrink_caches(monkeypatch)
    one, three = Simulator(circuit, threads=1), Simulator(circuit, threads=3)
    np.testing.assert_array_equal(one.marginals(values), three.marginals(values))
    np.testing.assert_allclose(one.gradient(values, upstream), three.gradient(values, upstream), atol=1e-12)
    np.testing.assert_allclose(three.gradient(values, upstream), whole, atol=1e-5)


def test_chunks_of_matchings_do_not_change_the_result(monkeypatch):
    circuit = matching_layers(4, diagonal_gates=True)
    values, upstream = random_values(circuit, 2), np.random.default_rng(0).normal(size=(2, 16))
    whole = Simulator(circuit).gradient(values, upstream)
    monkeypatch.setattr(matchings, "_CHUNK_AMPLITUDES", 16 * 7)
    np.testing.assert_allclose(Simulator(circuit).gradient(values, upstream), whole, atol=1e-5)


@pytest.mark.parametrize("width", [10, 14])
def test_a_repeated_diagonal_agrees_with_statevector(width):
    circuit = reuploading(width)
    values, upstream = random_values(circuit, 2), np.random.default_rng(0).normal(size=(2, width))
    simulator = Simulator(circuit, precision="double")
    assert simulator._basis.repeated
    expected = exact_marginals(circuit.assign_parameters(values[1]))
    np.testing.assert_allclose(simulator.marginals(values)[1], expected, atol=1e-11)
    gradients = central_differences(lambda row: simulator.marginals([row])[0] @ upstream[1], values[1])
    for start in (0, 9, 10, width, width + 2, width + 3):
        found = simulator.gradient(values, upstream, start=start)[1]
        np.testing.assert_allclose(found, gradients[start:], atol=1e-6)


@pytest.mark.parametrize("name", ["paper-2", "paper-scattered", "mixed", "matching-3"])
@pytest.mark.parametrize(("rows", "kept_states"), [(1, 9), (5, 9), (35, 2), (16, 0)])
def test_kept_states_and_shared_sums_change_no_gradient(monkeypatch, name, rows, kept_states):
    circuit = CIRCUITS[name][0]()
    values = random_values(circuit, rows)
    upstream = np.random.default_rng(0).normal(size=(rows, 5, circuit.num_qubits))
    simulator = Simulator(circuit)
    each = 8 * simulator._basis.size * simulator._basis.instances_at_once(rows)
    monkeypatch.setattr(runner, "spare_bytes", lambda wanted, measure: min(wanted, kept_states * each))
    expected = np.stack([simulator.gradient(values, upstream[:, k]) for k in range(5)], axis=1)
    for before in (values, values[::-1] + 1):
        simulator.marginals(before)
        np.testing.assert_allclose(simulator.gradient(values, upstream), expected, atol=1e-6)
        simulator.sample(before, shots=1)
        np.testing.assert_array_equal(simulator.gradient(values, upstream[:, 2]), expected[:, 2])


@pytest.mark.parametrize("name", ["paper-2", "paper-scattered", "mixed", "matching-3"])
def test_earlier_calls_leave_no_trace_in_a_simulator_or_its_copy(name):
    circuit = CIRCUITS[name][0]()
    values, upstream = random_values(circuit, 20), np.ones((20, circuit.num_qubits))
    used = Simulator(circuit)
    states = used.statevector(values[:1])
    before = states.copy()
    used.marginals(values)
    used.gradient(values, upstream)
    for simulator in (pickle.loads(pickle.dumps(used)), copy.deepcopy(used), copy.copy(used), used):
        fresh = Simulator(circuit)
        np.testing.assert_array_equal(simulator.marginals(values[5:8]), fresh.marginals(values[5:8]))
        np.testing.assert_array_equal(*(s.gradient(values[5:8], upstream[:3]) for s in (simulator, fresh)))
    np.testing.assert_array_equal(states, before)


def test_half_turns_of_an_earlier_batch_do_not_change_the_rounding():
    circuit = QuantumCircuit(9)
    circuit.h(range(9))
    circuit.append(PerceptronGate(3, 0.3, Parameter("a")), range(9))
    used = Simulator(circuit)
    used.marginals(np.full((16, 1), np.pi))
    np.testing.assert_array_equal(used.marginals([[0.7]]), Simulator(circuit).marginals([[0.7]]))


def test_a_training_step_and_a_jacobian_evolve_each_row_once(monkeypatch):
    circuit, evolve, calls = mixed_gates(), full_basis.FullWorkspace.evolve, []
    monkeypatch.setattr(full_basis.FullWorkspace, "evolve", lambda workspace: calls.append(evolve(workspace)))
    simulator, values = Simulator(circuit, threads=1), random_values(circuit, 2)
    simulator.gradient(values, np.ones((2, 4, 15)))
    assert len(calls) == 2
    simulator.marginals(values)
    simulator.gradient(values, np.ones((2, 15)))
    assert len(calls) == 4


@pytest.mark.usefixtures("vector_width")
def test_the_gradient_of_instances_in_the_lanes_equals_finite_differences():
    circuit = paper_layers(3)
    values, simulator = random_values(circuit, 16), Simulator(circuit)
    found = simulator.gradient(values, np.ones((16, 9)), start=45)
    for row in (0, 15):

        def total(weights, row=row):
            return exact_marginals(circuit.assign_parameters([*values[row, :45], *weights])).sum()

        np.testing.assert_allclose(found[row], central_differences(total, values[row, 45:]), atol=1e-4)


def test_matching_counts():
    assert [count_matchings(n) for n in range(3, 9)] == [34, 209, 1546, 13327, 130922, 1441729]


def test_state_too_large_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**30)
    wide = QuantumCircuit(36)
    wide.h(wide.qubits)
    with pytest.raises(MemoryError, match=r"36 qubits on the full basis needs 512 GiB, and 1 GiB is"):
        Simulator(wide).marginals(NO_VALUES)
    wider = QuantumCircuit(80)
    wider.rx(Parameter("a"), wider.qubits)
    wider.crx(0.1, 79, 0)
    with pytest.raises(MemoryError, match="80 qubits on the full basis needs"):
        Simulator(wider).gradient([[0.1]], np.eye(80)[None])
    large = QuantumCircuit(144)
    large.append(ConstraintGate(12, 0.1), large.qubits)
    with pytest.raises(MemoryError, match="144 qubits on the matchings basis needs"):
        Simulator(large).sample(NO_VALUES, shots=1)


def test_results_too_large_are_refused_before_anything_is_listed(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**30)
    large, wide = QuantumCircuit(144), QuantumCircuit(25)
    large.append(ConstraintGate(12, Parameter("a")), large.qubits)
    wide.h(wide.qubits)
    for call in (
        lambda: Simulator(large).gradient([[0.1]], [[1]], outcomes=np.zeros((1, 144))),
        lambda: Simulator(large).gradient([[0.1]], [[1]], observables=["Z" * 144]),
        lambda: Simulator(large).states(),
        lambda: Simulator(wide).probabilities(NO_VALUES, [[0], [1]]),
        lambda: Simulator(QuantumCircuit(1)).sample(NO_VALUES, shots=10**9),
    ):
        with pytest.raises(MemoryError, match="1 GiB is available"):
            call()


def test_large_phases_on_reachable_states_stay_accurate_by_default():
    """A form that is used before and after a flip has two tables, and each keeps its own bound."""
    circuit, rng = QuantumCircuit(8), np.random.default_rng(0)
    small, large = rng.normal(size=(2, 10))
    circuit.rx(1.0, range(4))
    for entries, scale in ((small, 1), (small, 1), (large, 60)):
        circuit.append(EncodingGate(2, (scale / 2 * entries).tolist(), scale=scale), range(4))
        circuit.cx(0, 1)
    circuit.rx(1.0, range(4))
    simulator = Simulator(circuit)
    assert simulator.basis == "reachable"
    np.testing.assert_allclose(simulator.marginals(NO_VALUES)[0], exact_marginals(circuit), atol=1e-7)


def test_outcomes_may_give_only_the_first_qubits_of_a_matching():
    circuit = matching_layers(3)
    values, outcomes = random_values(circuit, 1), np.arange(16)[:, None] >> np.arange(4) & 1
    expected = Statevector(circuit.assign_parameters(values[0])).probabilities(range(4))
    np.testing.assert_allclose(Simulator(circuit).probabilities(values, outcomes)[0], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda circuit: circuit.measure_all(), "'measure': it is not a unitary gate"),
        (lambda circuit: (circuit.h(0), circuit.reset(0)), "'reset'"),
        (lambda circuit: circuit.append(Gate("mystery", 1, []), [0]), "'mystery': it has no definition"),
        (lambda circuit: circuit.append(Gate("qap_cost", 1, [0.1]), [0]), "takes 4 params, not 1"),
        (lambda circuit: circuit.rx(Parameter("stray"), 0), "stray gets no value"),
    ],
)
def test_names_what_it_cannot_run(add, message):
    circuit = QuantumCircuit(1)
    add(circuit)
    with pytest.raises(ValueError, match=message):
        Simulator(circuit, [])


def test_an_expression_that_is_a_negative_number_runs():
    circuit = QuantumCircuit(1)
    circuit.rx(0 * Parameter("a") - 1, 0)
    assert Simulator(circuit).marginals([[5.0]])[0, 0] == pytest.approx(np.sin(0.5) ** 2, abs=1e-6)


def test_an_absolute_value_may_stand_in_a_denominator():
    circuit = QuantumCircuit(1)
    circuit.rx(1 / abs(Parameter("a")), 0)
    simulator = Simulator(circuit, precision="double")
    assert simulator.marginals([[-0.5]]).item() == pytest.approx(np.sin(1) ** 2)
    assert simulator.gradient([[-0.5]], [[1]]).item() == pytest.approx(2 * np.sin(2))


def test_bad_values_are_refused():
    circuit = QuantumCircuit(1)
    circuit.rx(Parameter("a").log(), 0)
    simulator = Simulator(circuit)
    for values, message in (
        ([[np.nan]], "NaN"),
        ([[-1.0]], "NaN"),
        ([1.0], "shape"),
        ([[1.0, 2.0]], "shape"),
    ):
        with pytest.raises(ValueError, match=message):
            simulator.marginals(values)
