"""Exact answers for small problems, by trying every permutation."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache
from math import factorial

import numpy as np

from qiskit_qap.problems.batch import ProblemBatch, Problems, stack
from qiskit_qap.problems.conversions import conflicts
from qiskit_qap.problems.qap import QAP
from qiskit_qap.support import Bits, Floats, Indices, check_count

#: The 3.6 million permutations of this size take 290 MB.
MAX_EXACT_SIZE = 10

_ENTRIES_AT_ONCE = 2**20
# These keep a backtracking search within a few seconds.
_LARGEST_FOR_BACKTRACKING, _BACKTRACKING_STEPS, _ANSWERS_COMPARED = 30, 100_000, 2_000


@cache
def permutations(n: int) -> Indices:
    """List all permutations, in lexicographic order.

    Args:
        n: The size.

    Returns:
        ``[n!, n]``. The array is shared and read-only.

    Raises:
        ValueError: If n is not between 1 and 10.
    """
    if check_count("n", n) > MAX_EXACT_SIZE:
        raise ValueError(f"Permutations are listed only up to size {MAX_EXACT_SIZE}, not for size {n}.")
    table = np.fromiter(itertools.permutations(range(n)), dtype=(np.intp, (n,)), count=factorial(n))
    table.flags.writeable = False
    return table


def all_objectives(problems: Problems) -> Floats:
    """Score every permutation.

    Args:
        problems: Problems of one size.

    Returns:
        ``[problem, n!]``, in the order of :func:`permutations`.

    Raises:
        ValueError: If the size is above 10.
    """
    return np.concatenate(list(_objectives_in_groups(stack(problems))))


def brute_force(problems: Problems) -> tuple[Indices, Floats]:
    """Find the optima by trying every permutation. Of tied ones, the first wins.

    Args:
        problems: Problems of one size.

    Returns:
        The permutations ``[problem, n]`` and their objectives ``[problem]``.

    Raises:
        ValueError: If the size is above 10.

    Example:
        >>> from qiskit_qap import QAP
        >>> assignments, objectives = brute_force(QAP(np.diag([1.0, 5.0, 4.0, 2.0])))
        >>> assignments.tolist(), objectives.tolist()
        ([[1, 0]], [9.0])
    """
    batch = stack(problems)
    rows = itertools.chain.from_iterable(_objectives_in_groups(batch))
    best = [row.argmax() if sign > 0 else row.argmin() for row, sign in zip(rows, batch.signs, strict=True)]
    assignments = permutations(batch.size)[best]
    return assignments, batch.objectives(assignments[:, None])[:, 0]


def best_allowed(problem: QAP) -> Indices | None:
    """The best permutation without a forbidden entry that a short backtracking search meets, if there is one.

    It suits a small problem that allows so few answers that sampling misses them all.
    """
    if (n := problem.size) > _LARGEST_FOR_BACKTRACKING:
        return None
    allowed = np.isfinite(problem.K)
    compatible = allowed & allowed.T & ~conflicts(n, n).reshape(allowed.shape)

    def extend(chosen: list[int], usable: Bits, lines: Bits) -> Iterator[list[int]]:
        """Each of the ``lines`` marks the vertices of an item or a place that still needs one of them."""
        yield chosen
        if len(lines):
            choices = lines & usable
            for vertex in np.flatnonzero(choices[choices.sum(axis=1).argmin()]).tolist():
                yield from extend([*chosen, vertex], usable & compatible[vertex], lines[~lines[:, vertex]])

    single = np.eye(n, dtype=bool)
    steps = extend([], allowed.diagonal(), np.vstack([np.tile(single, n), single.repeat(n, axis=1)]))
    complete = (chosen for chosen in itertools.islice(steps, _BACKTRACKING_STEPS) if len(chosen) == n)
    answers = ((np.sort(chosen) % n).argsort() for chosen in itertools.islice(complete, _ANSWERS_COMPARED))
    return max(answers, key=lambda answer: problem.sign * problem.objective(answer), default=None)


def _objectives_in_groups(batch: ProblemBatch) -> Iterator[Floats]:
    n = batch.size
    table = permutations(n)
    group = max(1, _ENTRIES_AT_ONCE // len(table))
    for start in range(0, len(batch), group):
        # With the problems innermost, one look-up serves them all.
        K = np.ascontiguousarray(batch.true_K[start : start + group].transpose(1, 2, 0)).reshape(
            n, n, n, n, -1
        )
        totals = np.zeros((len(table), K.shape[-1]))
        for i in range(n):
            totals += K[:, i, :, i].diagonal().T[table[:, i]]
            for j in range(i):
                both_ways = K[:, i, :, j] + K[:, j, :, i].transpose(1, 0, 2)
                totals += both_ways[table[:, i], table[:, j]]
        yield totals.T
