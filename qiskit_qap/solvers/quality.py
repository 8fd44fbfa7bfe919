"""The one scoring: how good answers are, beside the exact optima and the true matchings."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.problems import QAP, ProblemBatch, Problems, Proposals, brute_force, stack
from qiskit_qap.problems.checks import as_array
from qiskit_qap.problems.enumeration import MAX_EXACT_SIZE
from qiskit_qap.support import Bits, Floats, Indices

_TIE = 1e-9


@dataclass(frozen=True)
class Quality:
    """Means over the problems. Of a proposer's shots, a problem's answer is the best kept one.

    Attributes:
        optimal: The share of all shots, discarded ones included, that decode to an optimum. It is NaN where
            the optima are out of reach.
        kept: The share of shots that were not discarded.
        gap: ``|objective / optimum - 1|`` of the answers, over the problems that have one and whose optimum
            is known and not 0. Without any, it is ``None``.
        answered: The share of problems with a kept shot.
        objective: That of the answers, if there are any. For tours, their length.
        accuracy: The share of items at their true place, if a truth was given.
    """

    optimal: float
    kept: float
    gap: float | None
    answered: float
    objective: float | None
    accuracy: float | None


def assess(
    problems: Problems,
    proposals: Proposals | ArrayLike,
    truth: ArrayLike | None = None,
    *,
    exact_up_to: int = MAX_EXACT_SIZE,
) -> Quality:
    """Score the answers to problems of one size.

    Args:
        problems: The problems.
        proposals: A proposer's shots, or permutations ``[problem, answer, item]`` that all count equally.
        truth: ``[problem, item]``, the true matchings, with -1 for an item that has no place.
        exact_up_to: The largest size whose optima brute force finds.

    Returns:
        The means.

    Raises:
        ValueError: If an answer is no permutation of its problem's size.

    >>> from qiskit_qap.problems import random_problems
    >>> from qiskit_qap.solvers import ExactSolutions
    >>> problems = random_problems("tsp", 4, 10, seed=0)
    >>> assess(problems, ExactSolutions().propose(problems, shots=4)).optimal  # a tour and its reverse
    0.5
    """
    listed = [problems] if isinstance(problems, QAP) else problems
    listed = listed if isinstance(listed, Sequence) else list(listed)
    given = (
        proposals
        if isinstance(proposals, Proposals)
        else Proposals.all_kept(as_array("proposals", proposals))
    )
    shots, n = np.asarray(given.assignments), listed[0].size if listed else 0
    counted = kept = np.asarray(given.kept, dtype=bool)
    if shots.ndim != 3 or shots.shape[::2] != (len(listed), n) or np.any(np.sort(shots[kept]) != range(n)):
        raise ValueError("A method must answer with permutations, as an array [problem, answer, item].")
    if n <= exact_up_to:
        best, optimum = brute_force(batch := stack(listed))
        objectives, signs, optima = batch.objectives(shots), batch.signs, optimum[:, None]
        # Ties are judged by the size of the optimum's own terms, since other entries may be huge penalties.
        terms = ProblemBatch(np.abs(batch.K), signs).objectives(best[:, None])
    else:  # The K of a large problem may not fit into memory, so it is not stacked.
        objectives = np.array([[*map(one.objective, rows)] for one, rows in zip(listed, shots, strict=True)])
        signs, optima = np.array([one.sign for one in listed]), np.zeros((len(listed), 1))
    if isinstance(proposals, Proposals):
        counted = kept & (np.arange(kept.shape[1]) == best_shots(signs[:, None] * objectives, kept)[:, None])
    # Without an allowed answer, a problem has no optimum to compare with.
    optima = np.where(np.isfinite(optima), optima, 0)
    misses, sizes = np.abs(objectives - optima), np.abs(optima)
    return Quality(
        optimal=float((kept & (misses <= _TIE * terms)).mean()) if n <= exact_up_to else np.nan,
        kept=float(kept.mean()),
        gap=_mean(misses / np.where(sizes, sizes, 1), counted & (sizes > 0)),
        answered=float(kept.any(axis=1).mean()),
        objective=_mean(objectives, counted),
        accuracy=None if truth is None else _accuracy(listed, shots, as_array("truth", truth), counted),
    )


def best_shots(merits: Floats, kept: Bits) -> Indices:
    """The position of each problem's kept shot of the highest ``merits[problem, shot]``."""
    return np.lexsort((-merits, ~kept))[:, 0]


def _accuracy(problems: Sequence[QAP], shots: Indices, truth: Indices, counted: Bits) -> float | None:
    """The share of items at their true place.

    Items that only pad a problem do not count, and all places that only pad it mean the same: no place.
    """
    n, listed = shots.shape[2], truth.shape[1]
    shapes = [(n, n)] if isinstance(problems, ProblemBatch) else [(p.items, p.places) for p in problems]
    items, nowhere = np.array(shapes).T[..., None, None]
    wanted = np.where(truth < 0, n, truth)[:, None]
    right = np.minimum(shots[..., :listed], nowhere) == np.minimum(wanted, nowhere)
    return _mean(right, counted[..., None] & (np.arange(listed) < items))


def _mean(values: np.ndarray, counted: Bits) -> float | None:
    return float(values[counted].mean()) if counted.any() else None
