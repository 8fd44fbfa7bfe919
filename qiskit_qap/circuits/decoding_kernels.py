"""Compiled loops that turn measured bits into permutations. Vertex ``a*n + i`` is item i at place a."""

import numpy as np

from qiskit_qap.support import Bits, Floats, Indices
from qiskit_qap.support.jit import jit


def work_space(n: int) -> tuple[Floats, Floats, Indices]:
    """The last three arguments of the kernels, for n items."""
    return np.empty((n, n)), np.empty((3, n + 1)), np.empty((5, n + 1), np.intp)


@jit(_nrt=False)
def _assign(cost: Floats, size: int, reals: Floats, links: Indices) -> None:
    """Fill ``links[0]`` with the row of each column in the cheapest assignment of ``cost[:size, :size]``.

    The Hungarian method by shortest augmenting paths.
    """
    row_dual, column_dual, slack = reals[0], reals[1], reals[2]
    owner, previous, seen = links[0], links[1], links[2]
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


@jit(_nrt=False)
def complete_matchings(
    bits: Bits,
    scores: Floats,
    min_placed: int,
    assignments: Indices,
    kept: Bits,
    cost: Floats,
    reals: Floats,
    links: Indices,
) -> None:
    """Fill ``assignments``, and clear ``kept`` where a shot has a conflict or places too few items."""
    rows, shots, n = assignments.shape
    owner, free_items, free_places = links[0], links[3], links[4]
    for row in range(rows):
        for shot in range(shots):
            ones = missing = 0
            for item in range(n):
                assignments[row, shot, item] = -1
            for place in range(n):
                before = ones
                for item in range(n):
                    if bits[row, shot, place * n + item]:
                        assignments[row, shot, item] = place
                        ones += 1
                if ones == before:
                    free_places[missing] = place
                    missing += 1
            unplaced = 0
            for item in range(n):
                if assignments[row, shot, item] < 0:
                    free_items[unplaced] = item
                    unplaced += 1
            # Two ones in a row or a column leave more of them free than a matching would.
            if not kept[row, shot] or missing != n - ones or unplaced != n - ones or ones < min_placed:
                kept[row, shot] = False
                for item in range(n):
                    assignments[row, shot, item] = item
            elif missing == 1:
                assignments[row, shot, free_items[0]] = free_places[0]
            elif missing > 1:
                for i in range(missing):
                    for a in range(missing):
                        cost[i, a] = -scores[row, free_places[a] * n + free_items[i]]
                _assign(cost, missing, reals, links)
                for a in range(missing):
                    assignments[row, shot, free_items[owner[a]]] = free_places[a]


@jit(_nrt=False)
def assign_each(scores: Floats, assignments: Indices, cost: Floats, reals: Floats, links: Indices) -> None:
    """Fill ``assignments[k, item]`` with the places that maximise the sum of ``scores[k, place, item]``."""
    n, owner = assignments.shape[1], links[0]
    for k in range(len(scores)):
        for place in range(n):
            for item in range(n):
                cost[item, place] = -scores[k, place, item]
        _assign(cost, n, reals, links)
        for place in range(n):
            assignments[k, owner[place]] = place
