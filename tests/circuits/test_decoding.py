from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from qiskit_qap.circuits.decoding import best_assignments
from qiskit_qap.circuits.readout import Readout
from qiskit_qap.runtime import decode_marginals, decode_matchings, decode_nearest
from tests.runtime.circuits import all_outcomes


def vertices(assignment):
    return np.asarray(assignment) * len(assignment) + np.arange(len(assignment))


def test_every_bit_string_is_kept_or_discarded_as_brute_force_says():
    bits, scores = all_outcomes(3), np.random.default_rng(0).normal(size=9)
    assignments, kept = decode_matchings(bits[None], scores[None])
    for shot, assignment, is_kept in zip(bits, assignments[0], kept[0], strict=True):
        fitting = [p for p in permutations(range(3)) if shot[vertices(p)].sum() == shot.sum()]
        assert is_kept == (bool(fitting) and shot.sum() >= 2)
        assert tuple(assignment) == (fitting[0] if is_kept else (0, 1, 2))


def test_a_partial_matching_gets_its_best_completion():
    rng, n = np.random.default_rng(1), 6
    scores, bits = rng.normal(size=(20, n * n)), np.zeros((20, 5, n * n), dtype=bool)
    for shot in bits.reshape(-1, n * n):
        shot[vertices(rng.permutation(n))] = rng.random(n) < 0.4
    assignments, kept = decode_matchings(bits, scores, min_placed=0)
    everything = np.array([vertices(p) for p in permutations(range(n))])
    assert kept.all()
    for row, shot in np.ndindex(kept.shape):
        totals = (scores[row] + 1000 * bits[row, shot])[everything].sum(axis=1)
        np.testing.assert_array_equal(vertices(assignments[row, shot]), everything[totals.argmax()])


def test_an_empty_shot_or_a_failed_flag_is_no_answer():
    bits = np.array([[[0, 0, 0, 0], [1, 0, 0, 1], [1, 0, 0, 1]]])
    agree = np.array([[True, False, True]])
    assert decode_matchings(bits, np.zeros((1, 4)), flags_agree=agree)[1].tolist() == [[False, False, True]]
    assert agree.tolist() == [[True, False, True]]


def test_a_single_item_always_has_its_place():
    assignments, kept = decode_matchings([[[0], [1]]], [[0.0]])
    assert kept.all() and not assignments.any()


def test_repair_finds_a_nearest_permutation_and_favours_none():
    bits = np.random.default_rng(2).random((3, 40, 16)) < 0.3
    everything = np.array([vertices(p) for p in permutations(range(4))])
    repaired = decode_nearest(bits, seed=0)
    for index in np.ndindex(3, 40):
        assert sorted(repaired[index]) == [0, 1, 2, 3]
        assert bits[index][vertices(repaired[index])].sum() == bits[index][everything].sum(axis=1).max()
    _, counts = np.unique(decode_nearest(np.zeros((1, 6000, 9)), seed=0)[0], axis=0, return_counts=True)
    assert len(counts) == 6 and np.abs(counts - 1000).max() < 130


def test_marginals_are_balanced_before_they_are_matched():
    # Unbalanced, the diagonal would win by 0.91 to 0.35.
    assert decode_marginals([[0.9, 0.05, 0.3, 0.01]]).tolist() == [[1, 0]]
    chances = np.zeros((1, 9))
    chances[0, vertices([1, 2, 0])[:2]] = 1
    assert decode_marginals(chances).tolist() == [[1, 2, 0]]


def test_flags_reveal_any_single_wrong_bit_and_repair_puts_it_right():
    word = np.zeros(15, dtype=bool)
    # Item 0 is at place 2, and item 1 at place 0.
    word[[6, 1, 9 + 0, 9 + 1, 12 + 2, 12 + 0]] = True
    damaged = (word ^ np.eye(15, dtype=bool))[None]
    assert Readout(3).check_flags(word[None, None])[1].all()
    assert not Readout(3).check_flags(damaged)[1].any()
    repaired = Readout(3).check_flags(damaged, repair=True)
    assert repaired[1].all() and (repaired[0] == word[:9]).all()
    word[[0, 4]] = True
    assert not Readout(3).check_flags(word[None, None], repair=True)[1].any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decode_matchings(np.zeros((2, 4)), np.zeros((2, 4))), "shape"),
        (lambda: decode_matchings(np.zeros((1, 1, 5)), np.zeros((1, 5))), "square"),
        (lambda: decode_matchings(np.zeros((1, 1, 4)), np.zeros((2, 4))), "shape"),
        (lambda: decode_matchings(np.zeros((1, 1, 4)), np.full((1, 4), np.nan)), "finite"),
        (lambda: decode_marginals([[0.1, np.nan, 0.2, 0.3]]), "finite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("n", [1, 2, 5, 12, 40])
def test_the_hungarian_kernel_agrees_with_scipy(n):
    scores = np.random.default_rng(n).normal(size=(20, n, n))
    expected = [linear_sum_assignment(matrix.T, maximize=True)[1] for matrix in scores]
    np.testing.assert_array_equal(best_assignments(scores), expected)


def test_masked_entries_are_refused():
    with pytest.raises(ValueError, match="marginals has masked entries"):
        decode_marginals(np.ma.masked_equal([[0.1, 0.6, 0.3, 0.2]], 0.6))
