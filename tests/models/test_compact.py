import copy
import pickle

import numpy as np
import pytest
import torch
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from scipy.optimize import linear_sum_assignment

from qiskit_qap import QAP, CompactQNN, QapConnector, QapNetwork, fit, load_model, solve
from qiskit_qap.circuits.compact_readout import CompactReadout
from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.problems import brute_force, normalise, permutations, random_problems
from qiskit_qap.runtime import TrajectoryBackend, get_backend
from qiskit_qap.solvers import NoisyHungarian, assess
from tests.oracles import central_differences


def scrambled(model, seed=0):
    model.weights = np.random.default_rng(seed).uniform(-2, 2, len(model.weights))
    return model


def numbering(model, problem):
    """The problem's own places and items, by their new numbers."""
    return model.encode([problem])[0, -2 * problem.size :].reshape(2, -1).argsort()


def code_words(model, problem):
    """For each permutation, the block's bits and then the flags, as a faultless device reads them."""
    n, (places, items) = problem.size, numbering(model, problem)
    matrices = permutations(n)[:, None, items[:-1]] == places[:-1, None]
    return np.hstack([matrices.reshape(len(matrices), -1), matrices.any(axis=1), matrices.any(axis=2)])


def frequencies(assignments):
    return (assignments[:, None] == permutations(assignments.shape[1])).all(axis=2).mean(axis=0)


@pytest.mark.parametrize("n", [3, 4, 5])
def test_the_phase_is_the_objective_on_every_permutation(n):
    model, m = CompactQNN(corner=4, largest=5), n - 1
    problem = random_problems("lawler", n, 1, seed=n)[0]
    # The untrained weights give every qubit the field 1.4 - 0.75 f.
    cost = model.bind(problem).data[1].operation.definition
    words = code_words(model, problem)[:, : m * m]
    spins = 1 - 2 * words
    phases = sum(
        gate.params[0] / 2 * spins[:, [cost.find_bit(qubit).index for qubit in gate.qubits]].prod(axis=1)
        for gate in cost.data
    )
    (h,), (W,), x = *normalise(problem), one_hot(permutations(n))
    parts = np.column_stack([x @ h, ((x @ W) * x).sum(axis=1), words.sum(axis=1), np.ones(len(x))])
    factors = np.linalg.lstsq(parts, phases)[0]
    np.testing.assert_allclose(parts @ factors, phases, atol=1e-10)
    assert factors[[0, 2]] == pytest.approx([-0.75, 1.4]) and factors[1] < -0.4


def test_couplings_away_from_the_corner_would_change_nothing():
    narrow, wide = CompactQNN(corner=2, largest=5), CompactQNN(corner=4, largest=5)
    weights = wide.weights.copy()
    weights[-48:].reshape(4, 4, 3)[:2] = weights[-48:].reshape(4, 4, 3)[:, :2] = 0
    wide.weights, problems = weights, random_problems("lawler", 5, 3, seed=0)
    np.testing.assert_allclose(narrow.marginals(problems), wide.marginals(problems), atol=1e-5)


@pytest.mark.parametrize("family", ["lawler", "tsp"])
def test_the_warm_start_is_hungarians_answer_whatever_the_units(family):
    model = CompactQNN()
    for problem in random_problems(family, 6, 20, seed=0):
        h, (places, items) = normalise(problem)[0].reshape(6, 6), numbering(model, problem)
        assert h[places, items].sum() == pytest.approx(h[linear_sum_assignment(-h)].sum(), abs=1e-6)
        other = QAP(-3e7 * problem.sign * problem.K + 1e8, sense="min")
        np.testing.assert_allclose(model.encode([other]), model.encode([problem]), atol=1e-9)


@pytest.mark.parametrize(("n", "blocks", "corner"), [(2, 2, 3), (3, 1, 3), (4, 3, 2), (4, 2, 3)])
def test_outputs_and_shots_follow_the_statevector_and_the_nearest_permutation(n, blocks, corner):
    model, problem = scrambled(CompactQNN(blocks, corner=corner)), random_problems("lawler", n, 1, seed=1)[0]
    chances = Statevector(model.bind(problem)).probabilities()
    states = np.arange(len(chances))[:, None] >> np.arange((n - 1) ** 2) & 1
    distances = (states[:, None] != code_words(model, problem)[:, : states.shape[1]]).sum(axis=2)
    nearest = distances == distances.min(axis=1, keepdims=True)
    expected = chances @ (nearest / nearest.sum(axis=1, keepdims=True))

    outputs = model.on(None).executor(n).outputs(model.encode([problem]), model.weights, "permutations")
    np.testing.assert_allclose(outputs[0], expected, atol=1e-5)
    marginals = np.tensordot(expected, permutations(n)[..., None] == np.arange(n), 1)
    np.testing.assert_allclose(model.marginals([problem])[0], marginals, atol=1e-5)
    np.testing.assert_allclose(model.on(AerSimulator()).marginals([problem])[0], marginals, atol=1e-5)
    shots = model.propose([problem], shots=20_000, seed=0).assignments[0]
    np.testing.assert_allclose(frequencies(shots), expected, atol=0.015)


@pytest.mark.parametrize("n", [3, 4, 6])
def test_any_bits_decode_to_a_nearest_permutation_without_the_objective(n):
    model, problem = CompactQNN(), random_problems("flow-distance", n, 1, seed=0)[0]
    words, features = code_words(model, problem), model.encode([problem])
    bits = np.random.default_rng(n).random((1, 300, n * n - 1)) < 0.3
    features[:, : -2 * n] = np.nan
    assignments, kept = CompactReadout(n).decode(bits, features, 0, repair=False)
    distances = (bits[0, :, None] != words).sum(axis=2)
    chosen = (assignments[0, :, None] == permutations(n)).all(axis=2)
    assert kept.all() and distances[chosen].tolist() == distances.min(axis=1).tolist()


def test_a_job_of_ones_own_is_decoded_despite_any_one_wrong_bit():
    model, problem = CompactQNN(), random_problems("lawler", 4, 1, seed=3)[0]
    for word, assignment in zip(code_words(model, problem), permutations(4), strict=True):
        flipped = ["".join(map(str, bits[::-1])) for bits in word ^ np.eye(16, 15, dtype=int)]
        counts = {f"{key[:6]} {key[6:]}": 1 for key in flipped}
        assert (model.decode(problem, counts).assignments == assignment).all()


@pytest.mark.parametrize("output", ["marginals", "permutations"])
def test_gradients_equal_differences(output):
    model = scrambled(CompactQNN(largest=4))
    features = model.encode(random_problems("lawler", 4, 2, seed=0))
    network = QapNetwork(model, 4, output=output, precision="double")
    upstream = np.random.default_rng(0).normal(size=(2, *network.output_shape))
    connector = QapConnector(network).double()
    connector.weight.data = torch.tensor(model.weights)
    (connector(torch.tensor(features)) * torch.tensor(upstream)).sum().backward()
    expected = central_differences(lambda w: (network.forward(features, w) * upstream).sum(), model.weights)
    np.testing.assert_allclose(connector.weight.grad, expected, atol=1e-6)


def test_differences_spend_no_circuit_on_the_weights_of_other_sizes():
    model = scrambled(CompactQNN())
    features = model.encode(random_problems("lawler", 3, 1, seed=0))
    exact, central = (QapNetwork(model, 3, gradient=way, precision="double") for way in (None, "central"))
    assert central.executor.cost(gradient=True)[0] == 1 + 2 * (3 * 4 + 1 + 6 * 4)
    jacobians = (network.backward(features, model.weights)[1] for network in (central, exact))
    np.testing.assert_allclose(*jacobians, atol=1e-4)


def test_training_one_size_leaves_the_others_and_the_file_keeps_all(tmp_path):
    model, problems = CompactQNN(3, corner=2, largest=4), random_problems("tsp", 4, 100, seed=0)
    small = random_problems("lawler", 3, 2, seed=0)
    before = model.marginals(small)
    result = fit(model, problems, steps=20, seed=0, progress=False)
    assert result.best.loss < result.history[0].loss
    model.save(tmp_path / "model.json")
    for twin in (
        load_model(tmp_path / "model.json"),
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
    ):
        assert (repr(twin), twin.size) == (repr(model), 4)
        np.testing.assert_array_equal(twin.marginals(problems[:2]), model.marginals(problems[:2]))
    model.size = None
    np.testing.assert_array_equal(model.marginals(small), before)


def test_sizes_without_weights_are_refused():
    with pytest.raises(ValueError, match="sizes up to 6, not 7"):
        CompactQNN.pretrained().bind(random_problems("tsp", 7, 1)[0])
    with pytest.raises(ValueError, match="at most 8"):
        CompactQNN(largest=9)


@pytest.fixture(scope="module")
def boston():
    return get_backend("fake_boston")


def test_shipped_weights_beat_the_control_on_a_device_and_fall_to_guessing_under_much_noise(boston):
    problems = random_problems("lawler", 4, 100, seed=5)

    def optimal(proposer, shots):
        return assess(problems, proposer.propose(problems, shots=shots, seed=0))

    model = CompactQNN.pretrained()
    ours, control = (
        optimal(model.on(TrajectoryBackend(boston, idle=True)), 256),
        optimal(NoisyHungarian(0.4), 256),
    )
    # The lead is about 0.035, and its shot noise 0.004.
    assert ours.kept == 1 and ours.optimal > control.optimal + 0.01
    assert optimal(model.on(TrajectoryBackend(boston, scale=200)), 32).optimal == pytest.approx(
        1 / 24, abs=0.015
    )


def test_it_trains_under_a_devices_noise(boston):
    model, problems = CompactQNN(largest=3), random_problems("lawler", 3, 40, seed=0)
    model.weights = model.weights / 4
    before = assess(problems, model.propose(problems, shots=4, seed=0)).gap
    fit(
        model,
        problems,
        validation=0,
        backend=TrajectoryBackend(boston),
        shots=64,
        steps=20,
        seed=0,
        progress=False,
    )
    assert assess(problems, model.propose(problems, shots=4, seed=0)).gap < before / 2


@pytest.mark.parametrize("n", [1, 2, 4])
def test_solve_uses_it_under_gate_noise(boston, n):
    problem = random_problems("lawler", n, 1, seed=0)[0]
    result = solve(problem, backend=TrajectoryBackend(boston), seed=0)
    assert result.method.startswith("CompactQNN") and result.kept == result.shots
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
