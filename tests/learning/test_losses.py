import itertools

import numpy as np
import pytest
import torch

from qiskit_qap.learning import (
    cvar_loss,
    expected_loss,
    label_free_loss,
    miss_loss,
    optimal_labels,
    permutation_scores,
    sinkhorn,
    supervised_loss,
)
from qiskit_qap.problems import brute_force, random_problems, stack


def test_sinkhorn_has_the_closed_form_at_size_two():
    matrix = torch.tensor([[0.2, 0.7], [0.4, 0.1]], dtype=torch.float64)
    diagonal = np.sqrt(0.02) / (np.sqrt(0.02) + np.sqrt(0.28))
    np.testing.assert_allclose(
        sinkhorn(matrix), [[diagonal, 1 - diagonal], [1 - diagonal, diagonal]], atol=1e-7
    )


def test_sinkhorn_gradient_equals_finite_differences():
    matrices = torch.rand(2, 3, 4, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert torch.autograd.gradcheck(sinkhorn, matrices.requires_grad_())


def test_supervised_loss_is_the_summed_cross_entropy():
    # Item 0 at place 1, item 1 at place 2, item 2 at place 0.
    marginals = torch.full((1, 9), 0.1)
    marginals[0, [3, 7, 2]] = 0.8
    assert supervised_loss(marginals, [[1, 2, 0]]).item() == pytest.approx(-3 * np.log(0.8) - 6 * np.log(0.9))


def test_zero_probabilities_give_finite_gradients():
    outputs = torch.zeros(1, 4, requires_grad=True)
    (supervised_loss(outputs, [[0, 1]]) + label_free_loss(outputs[:, :2], [[0.0, 1.0]])).backward()
    assert outputs.grad.isfinite().all()


def test_label_free_loss_does_not_care_which_optimum_it_gets():
    scores = permutation_scores(random_problems("tsp", 3, 1, seed=0))
    first, second = np.flatnonzero(np.isclose(scores[0], scores.max()))
    for share in (0.0, 0.3, 1.0):
        probabilities = torch.zeros(1, 6)
        probabilities[0, first], probabilities[0, second] = share, 1 - share
        assert label_free_loss(probabilities, scores).item() == pytest.approx(0, abs=1e-6)
    assert label_free_loss(torch.full((1, 6), 1 / 6), scores) > 0.5


def test_labels_are_optimal_and_list_one_direction_of_each_tour():
    problems = stack(random_problems("tsp", 4, 200, seed=0))
    labels = optimal_labels(problems)
    np.testing.assert_allclose(problems.objectives(labels[:, None])[:, 0], brute_force(problems)[1])
    assert (labels[:, 0] < 2).all()


@pytest.mark.parametrize("shape", [(3, 4), (2, 5), (4, 3)])
def test_rectangular_sinkhorn_agrees_with_pygmtools(shape):
    pygmtools = pytest.importorskip("pygmtools")
    matrix = np.random.default_rng(0).random(shape)
    found = sinkhorn(torch.tensor(matrix), sweeps=100)
    np.testing.assert_allclose(found.sum(dim=int(shape[0] < shape[1])), 1)
    expected = pygmtools.sinkhorn(np.log(matrix), dummy_row=True, max_iter=200, backend="numpy")
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_mixed_sizes_are_balanced_one_by_one():
    matrices = torch.rand(3, 4, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    n1, n2 = [4, 2, 3], [5, 2, 2]
    for matrix, found, rows, columns in zip(matrices, sinkhorn(matrices, n1, n2), n1, n2, strict=True):
        np.testing.assert_allclose(found[:rows, :columns], sinkhorn(matrix[:rows, :columns]))
        assert found.count_nonzero() == rows * columns
    assert torch.autograd.gradcheck(lambda each: sinkhorn(each, n1, n2), matrices.requires_grad_())
    with pytest.raises(ValueError, match="n1 must hold"):
        sinkhorn(matrices, [5, 2, 3], n2)


@pytest.mark.parametrize("shape", [(3, 3), (3, 4), (4, 3)])
def test_every_form_of_marginals_and_labels_gives_one_loss(shape):
    generator = torch.Generator().manual_seed(0)
    matrices = torch.rand(2, *shape, dtype=torch.float64, generator=generator)
    wanted = torch.eye(*shape, dtype=torch.float64).flip(1).expand(2, -1, -1)
    expected = torch.nn.functional.binary_cross_entropy(sinkhorn(matrices), wanted, reduction="sum") / 2
    pad = torch.nn.functional.pad
    forms = [(matrices, wanted), (matrices.mT.flatten(1), wanted.numpy())]
    forms += [(pad(matrices, (0, 1, 0, 2)), pad(wanted, (0, 1, 0, 2)))]
    forms += [(each, wanted.argmax(dim=2)) for each, _ in forms[:2] if shape[0] <= shape[1]]
    for marginals, labels in forms:
        assert supervised_loss(marginals, labels).item() == pytest.approx(expected.item(), abs=1e-6)


@pytest.mark.parametrize(
    "labels", [[[0, 0]], [[0, 2]], [[0.5, 1]], [[[1, 1], [0, 0]]], [[0, 1]] * 2, [[0, 1, 2]]]
)
def test_wrong_labels_are_refused(labels):
    with pytest.raises(ValueError, match=r"(?i)label"):
        supervised_loss(torch.ones(1, 4), labels)


@pytest.mark.parametrize("alpha", [0.05, 0.3, 0.9, 1.0])
def test_cvar_is_the_mean_shortfall_of_the_best_shots(alpha):
    rng = np.random.default_rng(0)
    scores, counts = rng.normal(size=6), rng.multinomial(1000, [1 / 7] * 7)
    shots = np.sort(scores.max() - np.repeat([*scores, scores.min()], counts))  # The last is no permutation.
    probabilities = torch.tensor(counts[None, :6] / 1000)
    assert cvar_loss(probabilities, scores[None], alpha=alpha) == pytest.approx(
        shots[: int(1000 * alpha)].mean()
    )
    assert expected_loss(probabilities, scores[None]) == pytest.approx(shots.mean())


def test_the_miss_loss_counts_tied_optima_together():
    probabilities = torch.tensor([[0.1, 0.5, 0.15, 0.25], [0.0, 1.0, 0.0, 0.0]], dtype=torch.float64)
    scores = [[2.0, 1.0, 2.0 - 1e-12, 1.9], [0.0, 1.0, 0.0, 0.0]]
    assert miss_loss(probabilities, scores, shots=3).item() == pytest.approx(0.75**3 / 2)


def usable_pairs(allowed):
    """By brute force, the pairs of the matchings of the rows that use only allowed pairs."""
    usable, rows = np.zeros_like(allowed), np.arange(len(allowed))
    for columns in itertools.permutations(range(allowed.shape[1]), len(rows)):
        usable[rows, columns] |= allowed[rows, columns].all()
    return usable


@pytest.mark.parametrize("spread", [1, 10, 40])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (6, 6), (2, 5), (4, 5)])
def test_sinkhorn_keeps_zeros_and_reaches_its_limit(shape, spread):
    rng = np.random.default_rng(spread)
    allowed = rng.random((30, *shape)) < 0.5
    for each in allowed:
        each[range(shape[0]), rng.permutation(shape[1])[: shape[0]]] = True
    matrices = torch.tensor(allowed * np.exp(spread * rng.uniform(-1, 1, allowed.shape)))
    found = sinkhorn(matrices)
    np.testing.assert_array_equal(found > 0, list(map(usable_pairs, allowed)))
    np.testing.assert_allclose(found.sum(dim=2), 1, atol=1e-11)
    assert found.sum(dim=1).max() < 1 + 1e-11
    np.testing.assert_allclose(sinkhorn(matrices.mT).mT, found, atol=1e-9)
    assert not sinkhorn(matrices, sweeps=3)[~allowed].any()
    for sweeps in (None, 3):
        assert torch.autograd.gradcheck(
            lambda logs, sweeps=sweeps: sinkhorn(matrices[:2] * logs.exp(), sweeps=sweeps),
            torch.zeros_like(matrices[:2], requires_grad=True),
        )


@pytest.mark.parametrize("small", [1e-3, 1e-9, 1e-15])
def test_sinkhorn_has_the_closed_form_where_sweeps_are_slow(small):
    matrix = torch.tensor([[1, 1], [small, 1]], dtype=torch.float64, requires_grad=True)
    found, root = sinkhorn(matrix)[0, 1], np.sqrt(small)
    assert found.item() == pytest.approx(root / (1 + root), rel=1e-4)
    found.backward()
    assert matrix.grad[1, 0].item() == pytest.approx(0.5 / root / (1 + root) ** 2, rel=1e-4)


def test_zeros_that_leave_no_matching_are_refused_unless_there_is_a_floor():
    matrices = torch.ones(2, 3, 3)
    matrices[1, :2, 1:] = 0
    with pytest.raises(ValueError, match="zeros of matrix 1 leave no matching"):
        sinkhorn(matrices)
    np.testing.assert_allclose(sinkhorn(matrices, floor=1e-9)[1, 0], [0.5, 0.25, 0.25], atol=1e-6)


def test_the_loss_gives_nothing_to_a_forbidden_pair():
    matrices = torch.tensor([[[1e-12, 0], [0, 1e-12]]], requires_grad=True)
    assert supervised_loss(matrices, [[0, 1]]).item() == pytest.approx(0, abs=1e-8)
    (supervised_loss(matrices, [[1, 0]]) + supervised_loss(0 * matrices, [[0, 1]])).backward()
    assert matrices.grad.isfinite().all()
