"""The Hungarian method, compiled for the millions of small problems that decoding shots poses.

For the scores s of the vertices, of which ``a*n + i`` is item i at place a, the kernels find

    the permutation p that maximises  sum_i s[p[i] * n + i].

:func:`assign_each` searches all permutations, and :func:`complete_matchings` those that extend a shot.
"""

from typing import NamedTuple

import numpy as np

from qiskit_qap.support import Bits, Floats, Indices
from qiskit_qap.support.borrowing import borrowed
from qiskit_qap.support.jit import jit


class WorkSpace(NamedTuple):
    """The arrays of the Hungarian method. Each has room for one spare column.

    Attributes:
        cost: ``[row, column]``, the problem to solve.
        row_dual: The dual variable of each row.
        column_dual: That of each column.
        slack: The lowest reduced cost by which the present search can reach each column.
        owner: The row that is assigned to each column, or -1.
        previous: The column before each one on its shortest path.
        seen: 1 for each column that the present search has reached.
        free_items: The items that a shot has not placed.
        free_places: The places that it has not taken.
    """

    cost: Floats
    row_dual: Floats
    column_dual: Floats
    slack: Floats
    owner: Indices
    previous: Indices
    seen: Indices
    free_items: Indices
    free_places: Indices


def work_space(n: int) -> WorkSpace:
    """For problems of up to n items."""
    return WorkSpace(np.empty((n, n)), *np.empty((3, n + 1)), *np.empty((5, n + 1), np.intp))


@jit(forceinline=True)
def _assign(size: int, work: WorkSpace) -> None:
    """Fill ``work.owner`` with the row of each column in the cheapest assignment of ``size`` rows.

    Each row in turn joins the assignment along a shortest augmenting path.
    """
    cost, row_dual, column_dual, slack, owner, previous, seen, _, _ = work
    for column in range(size + 1):
        row_dual[column] = column_dual[column] = 0.0
        owner[column] = -1
    for new_row in range(size):
        for column in range(size + 1):
            slack[column] = np.inf
            seen[column] = 0
        # The path starts from a spare column that holds the new row.
        current = size
        owner[current] = new_row
        while owner[current] >= 0:
            seen[current] = 1
            row, nearest = owner[current], -1
            for column in range(size):
                if not seen[column]:
                    reduced = cost[row, column] - row_dual[row] - column_dual[column]
                    if reduced < slack[column]:
                        slack[column], previous[column] = reduced, current
                    if nearest < 0 or slack[column] < slack[nearest]:
                        nearest = column
            distance = slack[nearest]
            for column in range(size + 1):
                if seen[column]:
                    row_dual[owner[column]] += distance
                    column_dual[column] -= distance
                else:
                    slack[column] -= distance
            current = nearest
        while current != size:
            owner[current] = owner[previous[current]]
            current = previous[current]


@jit()
def complete_matchings(
    bits: Bits, scores: Floats, min_placed: int, assignments: Indices, kept: Bits, work: WorkSpace
) -> None:
    """Fill ``assignments``, and clear ``kept`` where a shot has a conflict or places too few items."""
    assignments, work = borrowed((assignments, work))
    rows, shots, n = assignments.shape
    for row in range(rows):
        for shot in range(shots):
            places, ones, missing, unplaced = assignments[row, shot], 0, 0, 0
            places[:] = -1
            for place in range(n):
                before = ones
                for item in range(n):
                    if bits[row, shot, place * n + item]:
                        places[item] = place
                        ones += 1
                if ones == before:
                    work.free_places[missing] = place
                    missing += 1
            for item in range(n):
                if places[item] < 0:
                    work.free_items[unplaced] = item
                    unplaced += 1
            # Two ones that share an item or a place leave more items or places free than a matching would.
            if not (kept[row, shot] and missing == unplaced == n - ones and ones >= min_placed):
                kept[row, shot] = False
                for item in range(n):
                    places[item] = item
            elif missing == 1:
                places[work.free_items[0]] = work.free_places[0]
            elif missing:
                for i in range(missing):
                    for a in range(missing):
                        work.cost[i, a] = -scores[row, work.free_places[a] * n + work.free_items[i]]
                _assign(missing, work)
                for a in range(missing):
                    places[work.free_items[work.owner[a]]] = work.free_places[a]


@jit()
def assign_each(scores: Floats, assignments: Indices, work: WorkSpace) -> None:
    """Fill ``assignments[k, item]`` with the places that maximise the sum of ``scores[k, place, item]``."""
    n, work = assignments.shape[1], borrowed(work)
    for k in range(len(scores)):
        for place in range(n):
            for item in range(n):
                work.cost[item, place] = -scores[k, place, item]
        _assign(n, work)
        for place in range(n):
            assignments[k, work.owner[place]] = place
