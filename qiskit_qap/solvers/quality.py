"""The one scoring: how good answers are, beside the exact optima and the true matchings."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.problems import QAP, ProblemBatch, Problems, Proposals, brute_force, stack
from qiskit_qap.problems.checks import as_array
from qiskit_qap.problems.enumeration import MAX_EXACT_SIZE
from qiskit_qap.support import Floats, Indices

#: Objectives that differ by less than this share of their terms are equal.
TIE = 1e-9


@dataclass(frozen=True)
class Quality:
    """Means over the problems. Of a proposer's shots, a problem's answer is the best kept one.

    Attributes:
        optimal: The share of all shots, discarded ones included, that decode to an optimum. It is NaN where
            the optima are out of reach. A search or a classical method has one shot here: its answer.
        kept: The share of shots that were not discarded.
        gap: ``|objective / optimum - 1|`` of the answers, over the problems that have one and whose optimum
            is known and not 0. Without any, it is ``None``.
        answered: The share of problems with a kept shot.
        objective: That of the answers, if there are any. For tours, their length.
        accuracy: The share of items at their true place, if a truth was given.
        solved: The share of problems whose answer is an optimum, and so the chance that a problem's shots
            hold one. It is NaN where the optima are out of reach.
    """

    optimal: float
    kept: float
    gap: float | None
    answered: float
    objective: float | None
    accuracy: float | None
    solved: float = np.nan

    @classmethod
    def of(cls, figures: Mapping[str, Any]) -> Quality:
        """The means of what ``score`` gives, or of a study's rows.

        :meta private:
        """
        shots = np.where(figures["shots"], figures["shots"], np.nan)
        optimal = figures["optimal_shots"] / shots
        return cls(
            optimal=float(np.where(np.isnan(optimal), figures["solved"], optimal).mean()),
            kept=_mean(np.nan_to_num(figures["kept_shots"] / shots, nan=1)),
            answered=_mean(~np.isnan(figures["objective"])),
            solved=float(figures["solved"].mean()),
            **{name: _mean(figures[name]) for name in ("gap", "objective", "accuracy")},
        )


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
    optima = find_optima(listed) if listed and listed[0].size <= exact_up_to else None
    return Quality.of(score(listed, proposals, truth, optima))


def find_optima(problems: Sequence[QAP]) -> Floats:
    """``[problem, 2]``: the optima by brute force, and the distance from each that counts as a tie."""
    best, optimum = brute_force(batch := stack(problems))
    # Ties are judged by the size of the optimum's own terms, since other entries may be huge penalties.
    terms = ProblemBatch(np.abs(batch.K), batch.signs).objectives(best[:, None])
    # Without an allowed answer, a problem has no optimum to compare with.
    return np.column_stack([np.where(np.isfinite(optimum), optimum, np.nan), TIE * terms])


def score(
    problems: Sequence[QAP], proposals: Proposals | ArrayLike, truth: ArrayLike | None, optima: Floats | None
) -> dict[str, Any]:
    """Each problem's figures, with NaN for what is unknown. The arguments are as in :func:`assess`.

    ``optima`` are as :func:`find_optima` gives them. An answer that beats one has a negative gap.
    """
    given = (
        proposals
        if isinstance(proposals, Proposals)
        else Proposals.all_kept(as_array("proposals", proposals))
    )
    shots, n = np.asarray(given.assignments), problems[0].size if problems else 0
    counted = kept = np.asarray(given.kept, dtype=bool)
    if (fits := shots.ndim == 3 and shots.shape[::2] == (len(problems), n)) and not kept.all():
        shots = np.where(kept[..., None], shots, np.arange(n))
    if not fits or np.any(np.sort(shots) != np.arange(n)):
        raise ValueError("A method must answer with permutations, as an array [problem, answer, item].")
    if n <= MAX_EXACT_SIZE:
        batch = stack(problems)
        objectives, signs = batch.objectives(shots), batch.signs[:, None]
    else:  # The K of a large problem may not fit into memory, so it is not stacked.
        objectives = np.array(
            [[*map(one.objective, rows)] for one, rows in zip(problems, shots, strict=True)]
        )
        signs = np.array([[one.sign] for one in problems])
    if given is proposals:
        # A forbidden shot ranks last, but before a discarded one.
        merits = np.where(kept, np.maximum(signs * objectives, np.finfo(float).min), -np.inf)
        counted = kept & (np.arange(kept.shape[1]) == merits.argmax(axis=1)[:, None])
    optimum, tie = (np.full((len(problems), 2), np.nan) if optima is None else optima).T[..., None]
    misses, answers = signs * (optimum - objectives), counted.sum(axis=1)
    optimal = np.where(np.isnan(optimum), np.nan, kept & (misses <= tie))
    figures = {
        "objective": objectives,
        "gap": np.where(np.abs(misses) <= tie, 0, misses) / np.where(optimum, np.abs(optimum), np.nan),
        "accuracy": np.nan if truth is None else _accuracies(problems, shots, as_array("truth", truth)),
    }
    return {
        **{
            name: np.where(counted, each, 0).sum(axis=1) / np.where(answers, answers, np.nan)
            for name, each in figures.items()
        },
        "solved": (optimal * counted).sum(axis=1) / np.maximum(answers, 1),
        "shots": kept.shape[1],
        "kept_shots": kept.sum(axis=1),
        "optimal_shots": optimal.sum(axis=1),
    }


def _accuracies(problems: Sequence[QAP], shots: Indices, truth: Indices) -> Floats:
    """``[problem, shot]``, the share of items at their true place.

    Items that only pad a problem do not count, and all places that only pad it mean the same: no place.
    """
    n, listed = shots.shape[2], truth.shape[1]
    shapes = [(n, n)] if isinstance(problems, ProblemBatch) else [(p.items, p.places) for p in problems]
    items, nowhere = np.array(shapes).T[..., None, None]
    wanted = np.where(truth < 0, n, truth)[:, None]
    right = np.minimum(shots[..., :listed], nowhere) == np.minimum(wanted, nowhere)
    return right.mean(axis=2, where=np.arange(listed) < items)


def _mean(values: Floats) -> Any:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
