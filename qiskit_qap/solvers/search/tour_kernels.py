"""Compiled steps of the search over tours.

A sub-problem cuts the tour at a few edges. Cut ``c`` leaves two loose ends: end ``2c`` before it and end
``2c + 1`` after it. A piece is entered at one end and left at another, and a shot ties the ends together
anew. Told this way, a move stays valid while its cut edges exist, whatever else has happened to the tour.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qiskit_qap.solvers.search.compiled import kernel
from qiskit_qap.support import Floats, Indices
from transpile_passes.jit import jit

# The next cut lies at a neighbour whose rank is exponential with this mean.
_MEAN_RANK = 4.0
# The share of sub-problems in which a run of pieces is turned round, if distances are symmetric.
_TURNING_SHARE = 0.5


class Tours(NamedTuple):
    """The present and the best state of each search, with the chain as the first axis."""

    cities: Indices
    positions: Indices
    best_cities: Indices
    best_cost: Floats


class Pieces(NamedTuple):
    """For each sub-problem: the city at each end, and the ends at which each piece is entered and left."""

    end_cities: Indices
    entries: Indices
    exits: Indices


@jit()
def cut(tours: Tours, near: Indices, symmetric: bool, draws: Floats, pieces: Pieces) -> None:
    """Fill ``pieces``. Each cut lies near the one before. ``draws[row, cut]`` holds 3 uniform numbers."""
    n, count = tours.cities.shape[1], pieces.entries.shape[1]
    cuts = np.empty(count, dtype=np.intp)
    for row in range(len(draws)):
        cities, positions = tours.cities[row % len(tours.cities)], tours.positions[row % len(tours.cities)]
        turning = symmetric and draws[row, 0, 2] < _TURNING_SHARE
        city = int(draws[row, 0, 0] * n)
        for made in range(count):
            if made:
                city = near[city, int(-_MEAN_RANK * np.log(1 - draws[row, made, 0])) % near.shape[1]]
            forwards = turning and draws[row, made, 1] < 0.5
            position = _insert(cuts, made, (positions[city] + n - 1 + forwards) % n, n)
            city = cities[(position + forwards) % n]
        first, last = int(draws[row, 1, 2] * count), int(draws[row, 2, 2] * (count - 1))
        for c in range(count):
            pieces.end_cities[row, 2 * c] = cities[cuts[c]]
            pieces.end_cities[row, 2 * c + 1] = cities[(cuts[c] + 1) % n]
            start, stop = 2 * c + 1, (2 * c + 2) % (2 * count)
            turned = turning and (c + count - first) % count <= last
            pieces.entries[row, c], pieces.exits[row, c] = (stop, start) if turned else (start, stop)


@kernel
def _insert(cuts: Indices, made: int, position: int, n: int) -> int:
    """Add the first free position from ``position`` on to the sorted ``cuts[:made]``, and return it."""
    for _ in range(2):
        for c in range(made):
            if cuts[c] == position:
                position = (position + 1) % n
    while made and cuts[made - 1] > position:
        cuts[made] = cuts[made - 1]
        made -= 1
    cuts[made] = position
    return position


@kernel
def extract(distances: Floats, pieces: Pieces, K: Floats) -> None:
    """Fill the zeroed ``K`` with the problems of ordering the pieces, of which piece 0 stays first."""
    k = pieces.entries.shape[1] - 1
    for row in range(len(K)):
        ends, entries, exits = pieces.end_cities[row], pieces.entries[row], pieces.exits[row]
        for i in range(k):
            K[row, i, i] = distances[ends[exits[0]], ends[entries[i + 1]]]
            K[row, k * k - k + i, k * k - k + i] = distances[ends[exits[i + 1]], ends[entries[0]]]
            for j in range(k):
                if j != i:
                    for a in range(k - 1):
                        K[row, a * k + i, a * k + k + j] = distances[ends[exits[i + 1]], ends[entries[j + 1]]]


@kernel
def _tie(entries: Indices, exits: Indices, shot: Indices, order: Indices, partners: Indices) -> None:
    """Fill ``partners`` with the end to which the shot ties each end."""
    order[0] = order[len(order) - 1] = 0
    for piece in range(len(shot)):
        order[shot[piece] + 1] = piece + 1
    for place in range(len(entries)):
        left, entered = exits[order[place]], entries[order[place + 1]]
        partners[left], partners[entered] = entered, left


@kernel
def _price(distances: Floats, ends: Indices, exits: Indices, partners: Indices, symmetric: bool) -> float:
    """What tying the ends this way adds to the length. It is infinite if all edges stay the same."""
    change, differs = 0.0, False
    for c in range(len(exits)):
        start, stop = ends[exits[c]], ends[partners[exits[c]]]
        change += distances[start, stop] - distances[ends[2 * c], ends[2 * c + 1]]
        if not differs:
            differs = True
            for end in range(0, len(ends), 1 if symmetric else 2):
                differs &= ends[end] != start or ends[end ^ 1] != stop
    return change if differs else np.inf


@kernel
def _locate(
    cities: Indices, positions: Indices, ends: Indices, partners: Indices, symmetric: bool, spots: Indices
) -> bool:
    """Find the ends in the present tour. Return False if a cut edge is gone.

    An end's spot is twice its position, plus 1 if its cut lies ahead of it, or -1 if it keeps its edge.
    """
    n = len(cities)
    for end in range(len(ends)):
        position = positions[ends[end]]
        if partners[end] == end ^ 1:
            spots[end] = -1
        elif cities[(position + 1) % n] == ends[end ^ 1] and (symmetric or end % 2 == 0):
            spots[end] = 2 * position + 1
        elif cities[position - 1] == ends[end ^ 1] and (symmetric or end % 2 == 1):
            spots[end] = 2 * position
        else:
            return False
    return True


@kernel
def _walk(cities: Indices, spots: Indices, partners: Indices, out: Indices) -> bool:
    """Write the new tour, piece by piece. Return False if the ties would split it into several."""
    n, first, written = len(cities), 0, 0
    while spots[first] < 0 or spots[first] % 2:
        first += 1
    entry = first
    while True:
        step, leave, span = 1 - 2 * (spots[entry] % 2), entry, 2 * n
        for end in range(len(spots)):
            if spots[end] >= 0 and end != entry and (step * (spots[end] - spots[entry])) % (2 * n) < span:
                leave, span = end, (step * (spots[end] - spots[entry])) % (2 * n)
        position = spots[entry] // 2
        for _ in range(span // 2 + 1):
            out[written] = cities[position]
            written, position = written + 1, position + step
            position = 0 if position == n else n - 1 if position < 0 else position
        entry = partners[leave]
        if entry == first:
            return written == n


@jit()
def apply_shots(
    distances: Floats,
    tours: Tours,
    symmetric: bool,
    pieces: Pieces,
    shots: Indices,
    kept: np.ndarray,
    allowances: Floats,
) -> int:
    """Make the best move among each row's shots, if the row's allowance covers it. Count the moves."""
    n, count, moves = tours.cities.shape[1], pieces.entries.shape[1], 0
    order, partners = np.empty(count + 1, dtype=np.intp), np.empty(2 * count, dtype=np.intp)
    spots, new_tour = np.empty(2 * count, dtype=np.intp), np.empty(n, dtype=np.intp)
    for row in range(len(shots)):
        chain, choice, cheapest = row % len(tours.cities), -1, np.inf
        ends, entries, exits = pieces.end_cities[row], pieces.entries[row], pieces.exits[row]
        for shot in range(shots.shape[1]):
            if kept[row, shot]:
                _tie(entries, exits, shots[row, shot], order, partners)
                change = _price(distances, ends, exits, partners, symmetric)
                if change < cheapest:
                    choice, cheapest = shot, change
        if cheapest > allowances[row]:
            continue
        _tie(entries, exits, shots[row, choice], order, partners)
        cities, positions = tours.cities[chain], tours.positions[chain]
        if _locate(cities, positions, ends, partners, symmetric, spots) and _walk(
            cities, spots, partners, new_tour
        ):
            # Summed anew, since adding up changes would lose short edges beside a huge one.
            length = 0.0
            for position in range(n):
                cities[position], positions[new_tour[position]] = new_tour[position], position
                length += distances[new_tour[position - 1], new_tour[position]]
            moves += 1
            if length < tours.best_cost[chain]:
                tours.best_cost[chain] = length
                for position in range(n):
                    tours.best_cities[chain, position] = cities[position]
    return moves
