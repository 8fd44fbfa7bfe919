import copy
import pickle

import numpy as np
import pytest
import torch
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator

from qiskit_qap import QAP, CompactQNN, MatchingQNN, QapLayer, QapQNN, bit_phase_flip
from qiskit_qap.learning import sinkhorn
from qiskit_qap.problems import ProblemBatch
from tests.models.ansatz import custom_model

MODELS = [
    MatchingQNN(blocks=3),
    QapQNN(blocks=2, input_scale=0.4),
    QapQNN(blocks=2, normalise=True),
    CompactQNN.pretrained(),
    custom_model(),
]


def affinities(*shape, seed=0):
    return torch.rand(*shape, shape[-1], dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("n", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
def test_the_encodings_gradient_equals_differences(model, n):
    model, rng = copy.deepcopy(model), np.random.default_rng(n)
    model.sense = "min"
    K, direction, signs = *rng.normal(size=(2, 3, n * n, n * n)), [1, -1, 1]
    ahead, behind = (model.encode(ProblemBatch(K + step * direction, signs)) for step in (1e-7, -1e-7))
    upstream = rng.normal(size=ahead.shape)
    found = (model.encode_gradient(ProblemBatch(K, signs), upstream) * direction).sum(axis=(1, 2))
    np.testing.assert_allclose(found, ((ahead - behind) * upstream).sum(axis=1) / 2e-7, atol=1e-5)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_gradient_check_to_K_and_to_the_weights(model):
    layer = QapLayer(model)

    def run(K, weight):
        return torch.func.functional_call(layer, {"weight": weight}, (K,))

    inputs = affinities(2, 9).requires_grad_(), layer.weight.detach().clone().requires_grad_()
    assert torch.autograd.gradcheck(run, inputs, fast_mode=True)


def test_gradient_check_on_rectangular_problems_of_mixed_sizes():
    layer, K = QapLayer(MatchingQNN(blocks=3)), affinities(3, 12).requires_grad_()
    assert torch.autograd.gradcheck(lambda K: layer(K, [3, 2, 3], [4, 2, 2]), K, fast_mode=True)


def test_outputs_are_the_balanced_marginals_of_the_models_circuit():
    model, K = MatchingQNN(blocks=3), affinities(9)
    state = Statevector(model.bind(QAP(K.numpy())))
    marginals = torch.tensor([state.probabilities([qubit])[1] for qubit in range(9)])
    np.testing.assert_allclose(QapLayer(model)(K).detach(), sinkhorn(marginals.reshape(3, 3).T), atol=1e-8)


def test_it_finds_planted_matchings_in_pygmtools_conventions():
    pygmtools = pytest.importorskip("pygmtools")
    generator, sizes = torch.Generator().manual_seed(0), [(4, 4), (3, 5), (4, 3), (1, 2)]
    n1, n2 = torch.tensor(sizes).T
    first, second = torch.zeros(2, 4, 5, 8)
    truth = torch.zeros(4, 4, 5)
    for k, (rows, columns) in enumerate(sizes):
        first[k, :rows] = torch.eye(8)[
            (ones := torch.randperm(max(rows, columns), generator=generator)[:rows])
        ]
        second[k, :columns] = torch.eye(8)[:columns]
        truth[k, :rows, :columns] = (ones[:, None] == torch.arange(columns)).float()
    edges, lengths = torch.zeros(4, 1, 2, dtype=torch.long), torch.zeros(4, 1, 1)
    K = pygmtools.utils.build_aff_mat(
        first[:, :4], lengths, edges, second, lengths, edges, n1, None, n2, None, backend="pytorch"
    )
    soft = QapLayer(MatchingQNN.pretrained())(K, n1, n2).detach()
    assert (soft.shape, soft.dtype) == (truth.shape, torch.float32)
    np.testing.assert_array_equal(soft > 0.5, truth)
    for matrix, (rows, columns) in zip(soft, sizes, strict=True):
        assert matrix[rows:].sum() == matrix[:, columns:].sum() == 0
        np.testing.assert_allclose(matrix[:rows, :columns].sum(dim=int(rows < columns)), 1, atol=1e-6)


def test_padding_and_the_other_problems_change_nothing():
    layer, K = QapLayer(MatchingQNN(blocks=3)), affinities(2, 20)
    alone = K[1].reshape(5, 4, 5, 4)[:3, :2, :3, :2].reshape(6, 6)
    together = layer(K, [3, 2], [4, 3], n1max=4, n2max=5)
    torch.testing.assert_close(together[1, :2, :3], layer(alone, 2, 3))
    torch.testing.assert_close(layer(alone, n2max=3), layer(alone, 2, 3))


@pytest.mark.parametrize("mark", [-torch.inf, -1e9])
def test_a_forbidden_entry_is_avoided_and_has_no_gradient(mark):
    K, layer = affinities(16), QapLayer(MatchingQNN.pretrained())
    item, place = divmod(layer(K).argmax().item(), 4)
    K[place * 4 + item, place * 4 + item] = mark
    soft = layer(K.requires_grad_())
    soft[item - 1, place].backward()
    assert soft[item, place] < 1e-6
    assert K.grad.isfinite().all() and K.grad.any() and K.grad[place * 4 + item, place * 4 + item] == 0


def test_a_merely_poor_affinity_stays_possible():
    K = affinities(16)
    K[5, 5] = -20 * K.abs().max()
    soft = QapLayer(MatchingQNN.pretrained())(K.requires_grad_())
    soft[1, 1].log().backward()
    assert soft[1, 1] > 0 and K.grad.isfinite().all() and K.grad.any()


def test_a_constant_K_has_a_finite_gradient():
    K = torch.ones(9, 9, requires_grad=True)
    QapLayer(MatchingQNN(blocks=2))(K)[0, 0].backward()
    assert not K.grad.any()


def test_on_noisy_aer_the_gradient_equals_differences_and_the_layer_can_be_stored():
    layer = QapLayer(MatchingQNN(blocks=2), AerSimulator(noise_model=bit_phase_flip(0.05)))
    K = affinities(1, 9)
    assert torch.autograd.gradcheck(layer, K.requires_grad_(), fast_mode=True, eps=1e-3, atol=1e-3)
    assert not torch.allclose(layer(K), QapLayer(layer.model)(K), atol=1e-3)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(twin(K), layer(K))


@pytest.mark.parametrize(
    ("K", "sizes", "message"),
    [
        (torch.ones(1, 12, 12), (), "Pass n1 and n2"),
        (torch.ones(1, 16, 16), ([3], [3]), "n1max and n2max"),
        (torch.ones(2, 4, 4), ([2, 2, 2],), "n1 must hold"),
        (torch.ones(1, 4, 5), (), "must have the shape"),
        (torch.full((1, 4, 4), torch.nan), (), "NaN"),
    ],
)
def test_bad_input_is_named(K, sizes, message):
    with pytest.raises(ValueError, match=message):
        QapLayer(MatchingQNN(blocks=1))(K, *sizes)


@pytest.mark.parametrize("mark", [-np.inf, -1e9])
@pytest.mark.parametrize(("items", "places"), [(3, 3), (4, 4), (5, 5), (2, 4), (5, 3)])
def test_forbidden_pairs_get_exactly_zero_and_the_lines_sum_to_one(items, places, mark):
    rng, shorter = np.random.default_rng(items), min(items, places)
    K, forbidden = rng.random((60, items * places, items * places)), rng.random((60, items, places)) < 0.5
    for matrix, pairs in zip(K, forbidden, strict=True):
        pairs[rng.permutation(items)[:shorter], rng.permutation(places)[:shorter]] = False
        vertices = np.flatnonzero(pairs.T)
        matrix[vertices, vertices] = mark
    K = torch.tensor(K, requires_grad=True)
    soft = QapLayer(MatchingQNN.pretrained())(K, items, places)
    assert not soft[forbidden].any()
    np.testing.assert_allclose(soft.detach().sum(dim=2 if items <= places else 1), 1, atol=1e-11)
    assert max(soft.sum(dim=1).max(), soft.sum(dim=2).max()) < 1 + 1e-11
    soft.square().sum().backward()
    assert K.grad.isfinite().all() and K.grad.any()


def test_a_problem_without_an_allowed_matching_is_named():
    K = affinities(2, 9)
    K[1, [0, 1, 3, 4], [0, 1, 3, 4]] = -torch.inf
    with pytest.raises(ValueError, match="problem 1 leave no matching"):
        QapLayer(MatchingQNN(blocks=1))(K, [2, 3], [2, 3])
