import copy
from itertools import permutations

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.primitives import BackendSamplerV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError

from qiskit_qap import QAP, CircuitModel, MatchingQNN, QapQNN, generate_qap_pass_manager
from qiskit_qap.problems import random_problems
from qiskit_qap.solvers import NoisyHungarian
from qiskit_qap.solvers.quality import assess
from tests.models.ansatz import custom_model, encode
from tests.oracles import exact_marginals


@pytest.mark.parametrize(
    ("model", "n"),
    [
        (QapQNN(blocks=6), 3),
        (QapQNN(blocks=2, m=2), 2),
        (QapQNN(blocks=2, m=3), 2),
        (QapQNN(blocks=3, repeat_encoding=False, normalise=True), 2),
        (QapQNN(blocks=2, constraint=False, input_scale=0.3), 3),
        (MatchingQNN(blocks=1), 2),
        (MatchingQNN(blocks=8), 3),
        (MatchingQNN.pretrained(), 3),
        (custom_model(), 3),
    ],
    ids=repr,
)
def test_marginals_equal_statevector_of_the_emitted_circuit(model, n):
    model.weights = np.random.default_rng(n).uniform(-2, 2, len(model.weights))
    problems = random_problems("lawler", n, 2, seed=1)
    expected = exact_marginals(model.bind(problems[1]))[: n * n].reshape(n, n).T
    np.testing.assert_allclose(model.marginals(problems)[1], expected, atol=1e-5, rtol=0)


def test_paper_model_is_the_circuit_of_the_paper():
    rng, model = np.random.default_rng(0), QapQNN(blocks=2)
    model.weights = w = rng.normal(size=7)
    K, circuit = rng.normal(size=(4, 4)), QuantumCircuit(4)
    for beta, phi, theta in w[:6].reshape(2, 3):
        for v in range(4):
            circuit.ry(K[v, v], v)
        for u, v in zip(*np.triu_indices(4, 1), strict=True):
            circuit.rzz((K[u, v] + K[v, u]) / 2, u, v)
        for v, neighbours in enumerate([[1, 2], [0, 3], [0, 3], [1, 2]]):
            circuit.x(neighbours)
            circuit.mcrx(beta, neighbours, v)
            circuit.x(neighbours)
        circuit.rz(phi, range(4))
        circuit.ry(theta, range(4))
    circuit.ry(w[6], range(4))
    np.testing.assert_allclose(model.marginals(QAP(K))[0].T.ravel(), exact_marginals(circuit), atol=1e-6)


def test_ansatz_and_bound_circuit_agree():
    model, problem = MatchingQNN(blocks=3), random_problems("lawler", 2, 1, seed=0)[0]
    ansatz = model.ansatz(2)
    values = dict(zip(ansatz.parameters, [*model.encode([problem])[0], *model.weights], strict=True))
    assigned = model.circuit(2).assign_parameters(values)
    np.testing.assert_allclose(exact_marginals(assigned), exact_marginals(model.bind(problem)), atol=1e-12)


@pytest.mark.parametrize("constraint", [False, True])
def test_only_the_constraint_layer_breaks_equivariance(constraint):
    model, rng = QapQNN(blocks=2, constraint=constraint), np.random.default_rng(0)
    model.weights = rng.uniform(0.5, 2, len(model.weights))
    K, items, places = rng.normal(size=(9, 9)), np.array([2, 0, 1]), np.array([1, 0, 2])
    vertices = (3 * places[:, None] + items).ravel()
    plain, shuffled = model.marginals([QAP(K), QAP(K[np.ix_(vertices, vertices)])])
    assert np.allclose(shuffled, plain[np.ix_(items, places)], atol=1e-5) != constraint


def test_ablations_change_the_layers():
    def layers(**switches):
        return QapQNN(blocks=4, **switches).circuit(2).count_ops()

    assert (layers()["qap_encoding"], layers()["qap_constraint"]) == (4, 4)
    assert layers(repeat_encoding=False)["qap_encoding"] == 1
    assert "qap_constraint" not in layers(constraint=False)


@pytest.mark.parametrize("family", ["tsp", "flow-distance", "matching"])
def test_pretrained_model_meets_its_figures_and_beats_the_control(family):
    model = MatchingQNN.pretrained()
    for n, least in ((4, 0.55), (6, 0.15)):
        problems = random_problems(family, n, 128, seed=123)
        quality = assess(problems, model.propose(problems, shots=16, seed=0))
        assert quality.optimal >= least
        assert quality.gap <= 0.003
        assert (
            quality.optimal > assess(problems, NoisyHungarian().propose(problems, shots=16, seed=0)).optimal
        )


def test_matching_model_ignores_units_offsets_and_sense():
    K, model = random_problems("lawler", 4, 1, seed=0)[0].K, MatchingQNN.pretrained(shallow=True)
    first, *others = model.marginals([QAP(K), QAP(1e-9 * K), QAP(1e7 * K + 1e9), QAP(-K, sense="min")])
    np.testing.assert_allclose(others, [first] * 3, atol=1e-5)


def test_every_shot_of_any_model_decodes_to_a_permutation():
    problems = random_problems("tsp", 3, 2, seed=0)
    proposals = QapQNN().propose(problems, shots=50, seed=0)
    assert (proposals.circuits, proposals.shots, proposals.kept.all()) == (2, 100, True)
    assert set(map(tuple, proposals.assignments.reshape(-1, 3))) <= set(permutations(range(3)))


def test_equal_marginals_are_no_answer():
    model = MatchingQNN(blocks=1)
    model.weights = [0, 0]
    assert not model.decode_marginals(random_problems("tsp", 3, 1, seed=0)).kept.any()


@pytest.mark.parametrize("shots", [None, 4000])
@pytest.mark.parametrize(("correct", "expected"), [(False, [1, 0]), (True, [0, 1])])
def test_decoded_marginals_follow_the_readout_correction(shots, correct, expected):
    def build(n, x, w):
        circuit = QuantumCircuit(4)
        circuit.ry(w[0], [0, 3])
        circuit.ry(w[1], [1, 2])
        return circuit

    model = CircuitModel(build, lambda problems: problems.K[:, 0], 2 * np.arcsin(np.sqrt([0.6, 0.4])))
    noise = NoiseModel()
    for qubit in (0, 3):
        noise.add_readout_error(ReadoutError([[1, 0], [0.6, 0.4]]), [qubit])
    proposer = model.on(AerSimulator(noise_model=noise), correct_readout=correct)
    decoded = proposer.decode_marginals(random_problems("lawler", 2, 1, seed=0), shots=shots, seed=0)
    assert decoded.assignments[0, 0].tolist() == expected


def test_a_copy_has_its_own_weights():
    model, problems = QapQNN(blocks=1), random_problems("lawler", 2, 1, seed=0)
    before = model.marginals(problems)
    twin = copy.deepcopy(model)
    twin.weights = twin.weights + 1
    assert not np.allclose(twin.marginals(problems), before)
    np.testing.assert_array_equal(model.marginals(problems), before)


def test_bad_weights_sizes_and_ansatzes():
    model = QapQNN(blocks=1, size=3)
    with pytest.raises(ValueError, match="has 4 weights"):
        model.weights = np.zeros(5)
    with pytest.raises(ValueError, match="NaN"):
        model.weights = [0, 1, np.nan, 2]
    with pytest.raises(ValueError, match="of size 3, not 4"):
        model.marginals(random_problems("tsp", 4, 1))
    with pytest.raises(ValueError, match="needs 9 qubits"):
        CircuitModel(lambda n, x, w: QuantumCircuit(n), encode, [0.0]).circuit(3)
    with pytest.raises(ValueError, match="encode must return"):
        CircuitModel(lambda n, x, w: QuantumCircuit(n * n), lambda problems: [1, 2], [0.0]).circuit(3)
    with pytest.raises(MemoryError, match="64 qubits on the full basis needs"):
        QapQNN(blocks=1).marginals(random_problems("tsp", 8, 1))


@pytest.mark.parametrize("model", [MatchingQNN(blocks=2), QapQNN(blocks=1, m=2)], ids=repr)
@pytest.mark.parametrize("flags", [False, True])
def test_a_job_of_ones_own_is_decoded_from_counts_or_a_bit_array(model, flags):
    problem, backend = random_problems("lawler", 2, 1, seed=0)[0], AerSimulator(seed_simulator=0)
    circuit = model.bind(problem).measure_all(inplace=False)
    manager = generate_qap_pass_manager(backend, flags=flags, measure_flags=flags and circuit.num_qubits == 4)
    compiled = manager.run(circuit)
    expected = model.propose([problem], shots=4000, seed=0)
    counts = backend.run(compiled, shots=4000).result().get_counts()
    array = BackendSamplerV2(backend=backend).run([compiled], shots=4000).result()[0].join_data()
    for shots in (counts, array):
        found = model.decode(problem, shots, seed=0)
        assert (found.circuits, found.shots) == (1, 4000)
        assert found.kept.mean() == pytest.approx(expected.kept.mean(), abs=0.04)
        swapped = [each.assignments[each.kept][:, 0].mean() for each in (found, expected)]
        assert swapped[0] == pytest.approx(swapped[1], abs=0.05)


def test_decoding_reads_the_lowest_bit_last_and_names_other_widths():
    model, problem = MatchingQNN(blocks=1), random_problems("lawler", 3, 1, seed=0)[0]
    assert model.decode(problem, {"010001100": 2}).assignments.tolist() == [[[1, 2, 0]] * 2]
    with pytest.raises(ValueError, match="9 bits, or 15 with flags, not from 4"):
        model.decode(problem, {"0110": 1})
    with pytest.raises(ValueError, match="strings of 0 and 1"):
        model.decode(problem, {"0x8c": 1})
