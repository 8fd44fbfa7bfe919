"""A quick classical matching of two point sets, from their distances alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import scipy

from qiskit_qap.support import Floats, Indices

if TYPE_CHECKING:
    from qiskit_qap.problems.point_sets import PointsQAP

# The most points from which misfits are measured, and the most that a trial matches.
_SAMPLE = 100
# The distances in a point's profile.
_QUANTILES = 200
# A constellation is so many points, whose partners are sought among so many partial ones for each place.
_CONSTELLATION, _BEAM_FOR_A_PLACE = 7, 4
# The constellations that are tried: this divided by the number of places squared, within these bounds.
_TRIAL_WORK, _TRIALS = 8e6, (4, 60)
_REFINEMENTS = 8


def match_points(
    problem: PointsQAP, rng: np.random.Generator, in_time: Callable[[], bool], most: int | None = None
) -> Indices:
    """Guess a few pairs in several ways, refine each guess, and extend the best to all points.

    One guess pairs the points whose sorted distances to all others are alike, which bears much noise. The
    others seek a small constellation of the smaller set in the larger, which bears points without a partner.
    With ``most``, only about so many points of the smaller set get a partner.
    """
    order = slice(None, None, 1 if problem.items <= problem.places else -1)
    first, second = problem.lengths[order]

    def refine(rows: Indices, points: Indices, partners: Indices) -> tuple[float, Indices, Indices]:
        """Match the ``rows`` by their distances to the pairs so far, for as long as that gains.

        Returns the objective and the pairs, with those that fit best first.
        """
        best = (-np.inf, points, partners)
        for _ in range(_REFINEMENTS):
            # Only the better half of the pairs is trusted, and the logarithm keeps a stray point from pushing
            # others off their partners.
            trusted = max(len(best[1]) // 2, _CONSTELLATION)
            misfit = misfits(first[rows], second, best[1][:trusted], best[2][:trusted])
            partners = _assign(np.log1p(np.abs(misfit) / (trusted * problem.bandwidth**2)))
            if (score := problem.score(*(rows, partners)[order])) <= best[0]:
                break
            ranking = misfit[np.arange(len(rows)), partners].argsort()
            best = (score, rows[ranking], partners[ranking])
        return best

    shuffled = rng.permutation(len(first))
    everyone, sample = np.sort(shuffled[:most]), shuffled[:_SAMPLE]

    def guess() -> tuple[Indices, Indices]:
        # Pairs that were fixed have left their trace in the linear term, which then makes the best guess.
        unlikeness = (
            -problem.linear.transpose((0, 1)[order])[everyone]
            if problem.linear.any()
            else _profile_misfits(first[everyone], second)
        )
        partners = _assign(unlikeness)
        ranking = unlikeness[np.arange(len(everyone)), partners].argsort()
        best = refine(sample, *refine(everyone, everyone[ranking], partners[ranking])[1:])
        for _ in range(int(np.clip(_TRIAL_WORK / len(second) ** 2, *_TRIALS))):
            if in_time():
                points = rng.permutation(len(first))[:_CONSTELLATION]
                trial = refine(sample, points, _find_constellation(first[np.ix_(points, points)], second))
                best = max(best, trial, key=lambda each: each[0])
        return best[1:]

    pairs = problem.fitting_pairs[order] if problem.fitting_pairs else guess()
    items, places = refine(everyone, *pairs)[1:][order]
    assignment = np.full(problem.items, -1)
    assignment[items] = places
    return assignment


def misfits(first: Floats, second: Floats, points: Indices, partners: Indices) -> Floats:
    """``[row of first, row of second]``: how much their distances to the points and partners differ."""
    return _squared_distances(first[:, points], second[:, partners])


def _profile_misfits(first: Floats, second: Floats) -> Floats:
    profiles = (
        np.sort(each)[:, np.linspace(0, each.shape[1] - 1, _QUANTILES).round().astype(int)]
        for each in (first, second)
    )
    return _squared_distances(*profiles)


def _squared_distances(first: Floats, second: Floats) -> Floats:
    return (first**2).sum(axis=1)[:, None] - 2 * first @ second.T + (second**2).sum(axis=1)


def _find_constellation(lengths: Floats, second: Floats) -> Indices:
    """The points of ``second`` that have most nearly these distances, by a beam search."""
    n = len(second)
    beams, errors = np.arange(n)[:, None], np.zeros(n)
    for count in range(1, len(lengths)):
        totals = np.zeros((len(beams), n))
        for k in range(count):
            # In place, since making these large arrays takes longer than the arithmetic.
            differences = second[beams[:, k]]
            differences -= lengths[count, k]
            totals += np.square(differences, out=differences)
        totals += errors[:, None]
        np.put_along_axis(totals, beams, np.inf, axis=1)
        width = min(_BEAM_FOR_A_PLACE * n, totals.size - 1)
        kept = totals.ravel().argpartition(width)[:width]
        beams, errors = np.column_stack([beams[kept // n], kept % n]), totals.flat[kept]
    return beams[errors.argmin()]


def _assign(costs: Floats) -> Indices:
    return scipy.optimize.linear_sum_assignment(costs)[1]
