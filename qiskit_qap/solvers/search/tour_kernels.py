"""Compiled steps of the search over tours.

For the city t(k) at each position k of a ring, the search minimises

    length(t) = sum_k distances[t(k), t(k + 1)].

A sub-problem cuts a few edges, which leaves as many pieces, and a shot puts the pieces into a new order. That
changes the length by the sum of the new edges minus the sum of the cut ones.

Cut c leaves two loose *ends*, numbered 2c and 2c + 1, so ``end ^ 1`` is the other end of the same cut. If the
distances depend on the direction, the cut edge leads from end 2c to end 2c + 1. A move is a new pairing of
the ends, which names no positions. So it stays valid while its cut edges exist, even after other moves of the
same round have changed the tour.

``allowances[row]`` is how much the move of that row's sub-problem may add to the length. Row r belongs to
chain r modulo the number of chains.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qiskit_qap.solvers.search.acceptance import rank_move
from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.borrowing import borrowed
from qiskit_qap.support.jit import jit

# How many random trails are tried for a sub-problem's first cuts, and the most cuts that one trail makes.
_TRAILS, _TRAIL_CUTS = 8, 5
# How many random neighbours of a city are tried for each cut.
_CANDIDATES = 5
# A random neighbour's rank by distance has an exponential distribution with this mean.
_MEAN_RANK = 8.0


class Roads(NamedTuple):
    """A tour problem.

    Attributes:
        distances: ``[city, city]``.
        near: ``[city, rank]``, the nearest other cities, closest first.
        near_distances: ``[city, rank]``, the distances to them.
        symmetric: Whether a piece is equally long in both directions, and so may be reversed.
    """

    distances: Floats
    near: Indices
    near_distances: Floats
    symmetric: bool


class Tours(NamedTuple):
    """The state of several anneals.

    Attributes:
        cities: ``[chain, position]``, the present tour.
        positions: ``[chain, city]``, its inverse.
        cost: ``[chain]``, its length.
        best: ``[chain, position]``, the best tour so far.
        best_cost: ``[chain]``, its length.
    """

    cities: Indices
    positions: Indices
    cost: Floats
    best: Indices
    best_cost: Floats


class Pieces(NamedTuple):
    """The sub-problems of one round.

    Attributes:
        end_cities: ``[row, end]``, the city at each loose end.
        entries: ``[row, piece]``, the end at which a piece is entered.
        exits: ``[row, piece]``, the end at which it is left.
    """

    end_cities: Indices
    entries: Indices
    exits: Indices


@jit()
def cut(roads: Roads, tours: Tours, allowances: Floats, rng: np.random.Generator, pieces: Pieces) -> None:
    """Choose the cuts of each sub-problem, and fill ``pieces``.

    The first cuts follow a *trail*, as in the method of Lin and Kernighan: cut an edge, join one of its
    cities to a near neighbour, cut an edge there, and so on. The pieces get the directions in which the best
    trail's own tour is one of their orders. The remaining cuts lie near that trail's end, so that a proposer
    can find a still better order.
    """
    roads, tours, pieces = borrowed((roads, tours, pieces))
    n, count = tours.cities.shape[1], pieces.entries.shape[1]
    trail, spots = np.empty(2 * count, np.intp), np.empty(2 * count, np.intp)
    for row in range(len(allowances)):
        cities, positions = tours.cities[row % len(tours.cities)], tours.positions[row % len(tours.cities)]
        ends, entries, exits = pieces.end_cities[row], pieces.entries[row], pieces.exits[row]
        # The best trail so far has `made` cuts, and closing it would shorten the tour by `highest`.
        made, highest = 1, -np.inf
        for _ in range(_TRAILS):
            trail[1] = int(rng.random() * n)
            trail[0] = _adjacent_city(cities, positions, trail[1], roads.symmetric and rng.random() < 0.5)
            if made == 1:
                ends[0], ends[1] = trail[0], trail[1]
            gain = roads.distances[trail[0], trail[1]]
            for c in range(1, min(_TRAIL_CUTS, count)):
                reach = gain + allowances[row] if made > 1 else np.inf
                gain += _next_cut(roads, cities, positions, trail, c, trail[2 * c - 2], reach, rng)
                if gain == -np.inf:
                    break
                closed = gain - roads.distances[trail[2 * c], trail[1]]
                apart = abs(positions[trail[2 * c]] - positions[trail[1]])
                if (
                    closed > highest
                    and 1 < apart < n - 1
                    and _list_pieces(cities, positions, trail, c + 1, c + 1, spots, entries, exits)
                ):
                    made, highest = c + 1, closed
                    for end in range(2 * made):
                        ends[end] = trail[end]
            if highest > -allowances[row]:
                break
        c, city = made, ends[1] if rng.random() < 0.5 else ends[2 * made - 2]
        while c < count:
            if _next_cut(roads, cities, positions, ends, c, city, np.inf, rng) > -np.inf:
                c, city = c + 1, ends[2 * c]
            else:
                city = int(rng.random() * n)
        _list_pieces(cities, positions, ends, made, count, spots, entries, exits)


@jit(forceinline=True)
def _adjacent_city(cities: Indices, positions: Indices, city: int, ahead: bool) -> int:
    """The next city if ``ahead``, or else the one before. Negative indices wrap around the ring."""
    return cities[positions[city] + (1 - len(cities) if ahead else -1)]


@jit(forceinline=True)
def _next_cut(
    roads: Roads,
    cities: Indices,
    positions: Indices,
    ends: Indices,
    c: int,
    city: int,
    reach: float,
    rng: np.random.Generator,
) -> float:
    """Make cut ``c`` at a neighbour within ``reach`` of ``city``.

    Return what a new edge to there would gain on the cut one, or minus infinity if none was found.
    """
    highest = -np.inf
    for _ in range(_CANDIDATES):
        # One random number serves twice. Its half picks the side of the cut, and the rest the neighbour.
        draw = rng.random()
        ahead = draw < 0.5
        rank = int(-_MEAN_RANK * np.log(1 - (2 * draw - (not ahead)))) % roads.near.shape[1]
        neighbour, length = roads.near[city, rank], roads.near_distances[city, rank]
        if length < reach and 1 < abs(positions[neighbour] - positions[city]) < len(cities) - 1:
            loose = _adjacent_city(cities, positions, neighbour, roads.symmetric and ahead)
            gain = roads.distances[loose, neighbour] - length
            if gain > highest and not _is_cut(ends, c, loose, neighbour, True):
                ends[2 * c], ends[2 * c + 1], highest = loose, neighbour, gain
    return highest


@jit(forceinline=True)
def _is_cut(ends: Indices, count: int, start: int, stop: int, either_way: bool) -> bool:
    """Whether an edge is among the first ``count`` cuts."""
    for end in range(0, 2 * count, 1 if either_way else 2):
        if ends[end] == start and ends[end ^ 1] == stop:
            return True
    return False


@jit(forceinline=True)
def _spot(cities: Indices, positions: Indices, ends: Indices, end: int) -> int:
    """Where an end lies on the ring, in half steps: twice its city's position, plus 1 if its cut lies ahead.

    It is -1 if the cut edge is no longer in the tour.
    """
    if _adjacent_city(cities, positions, ends[end], True) == ends[end ^ 1]:
        return 2 * positions[ends[end]] + 1
    return (
        2 * positions[ends[end]]
        if _adjacent_city(cities, positions, ends[end], False) == ends[end ^ 1]
        else -1
    )


@jit(forceinline=True)
def _piece_from(spots: Indices, count: int, entry: int, n: int) -> tuple[int, int]:
    """The other end of the piece that is entered at ``entry``, and the piece's number of cities.

    That is the nearest end in the direction away from the entry's cut. It skips ends with a spot of -1.
    """
    step, leave, shortest = 1 - 2 * (spots[entry] % 2), entry, 2 * n
    for end in range(2 * count):
        span = step * (spots[end] - spots[entry])
        span += 2 * n if span < 0 else 0
        if spots[end] >= 0 and end != entry and span < shortest:
            leave, shortest = end, span
    return leave, shortest // 2 + 1


@jit(forceinline=True)
def _list_pieces(
    cities: Indices,
    positions: Indices,
    ends: Indices,
    made: int,
    count: int,
    spots: Indices,
    entries: Indices,
    exits: Indices,
) -> bool:
    """Walk along a trail's tour, and fill ``entries`` and ``exits`` with the pieces between ``count`` cuts.

    The first ``made`` cuts are the trail's: end 2c is joined to end 2c + 3, cyclically. Each later cut is
    joined as it was. Return whether the walk meets all pieces, so that it is one tour.
    """
    for end in range(2 * count):
        spots[end] = _spot(cities, positions, ends, end)
    entry = 1
    for piece in range(count):
        leave = _piece_from(spots, count, entry, len(cities))[0]
        entries[piece], exits[piece] = entry, leave
        entry = leave ^ 1 if leave >= 2 * made else (leave + (-3 if leave % 2 else 3)) % (2 * made)
        if entry == 1:
            return piece == count - 1
    return False


@jit()
def extract(distances: Floats, pieces: Pieces, stay_penalty: float, allowances: Floats, K: Floats) -> None:
    """Fill the zeroed ``K`` with the problems of ordering the pieces, of which piece 0 stays first.

    Piece i is item i - 1. The first cut edge pays ``stay_penalty`` for staying, so that a good proposer does
    not spend its shots on the present tour. Roads that no acceptable move can take, such as penalties, are
    shortened, since they would hide the differences among the others.
    """
    k = pieces.entries.shape[1] - 1
    for row in range(len(K)):
        ends, entries, exits = pieces.end_cities[row], pieces.entries[row], pieces.exits[row]
        removed, shortest = 0.0, np.inf
        for i in range(k + 1):
            removed += distances[ends[2 * i], ends[2 * i + 1]]
            shortest = min(shortest, distances[ends[2 * i], ends[2 * i + 1]])
            for j in range(k + 1):
                if j != i:
                    shortest = min(shortest, distances[ends[exits[i]], ends[entries[j]]])
        ceiling = removed + 2 * stay_penalty + allowances[row] - k * shortest
        for i in range(k + 1):
            for j in range(k + 1):
                if j != i:
                    length = min(distances[ends[exits[i]], ends[entries[j]]], ceiling)
                    length += stay_penalty if exits[i] + entries[j] == 1 else 0.0
                    if i == 0:
                        K[row, j - 1, j - 1] = length
                    elif j == 0:
                        K[row, k * k - k + i - 1, k * k - k + i - 1] = length
                    else:
                        for a in range(k - 1):
                            K[row, a * k + i - 1, a * k + k + j - 1] = length


@jit(forceinline=True)
def _pair_ends(entries: Indices, exits: Indices, shot: Indices, order: Indices, partners: Indices) -> None:
    """Fill ``partners`` with the end to which the shot joins each end. ``order`` is work space."""
    order[0] = order[len(order) - 1] = 0
    for piece in range(len(shot)):
        order[shot[piece] + 1] = piece + 1
    for place in range(len(entries)):
        left, entered = exits[order[place]], entries[order[place + 1]]
        partners[left], partners[entered] = entered, left


@jit(forceinline=True)
def _price(roads: Roads, ends: Indices, exits: Indices, partners: Indices) -> float:
    """What joining the ends this way adds to the length. It is infinite if all edges stay the same."""
    change, differs = 0.0, False
    for c in range(len(exits)):
        start, stop = ends[exits[c]], ends[partners[exits[c]]]
        change += roads.distances[start, stop] - roads.distances[ends[2 * c], ends[2 * c + 1]]
        differs = differs or not _is_cut(ends, len(exits), start, stop, roads.symmetric)
    return change if differs else np.inf


@jit(forceinline=True)
def _rejoin(
    cities: Indices,
    positions: Indices,
    ends: Indices,
    partners: Indices,
    symmetric: bool,
    spots: Indices,
    moved: Indices,
) -> bool:
    """Join each end to its partner. The longest piece stays in place, and the others are copied after it.

    Return False, and change nothing, if an earlier move has removed a cut edge, or has changed the tour so
    that this one would split it. ``spots`` and ``moved`` are work space.
    """
    n, count = len(cities), len(ends) // 2
    for end in range(2 * count):
        spots[end] = -1 if partners[end] == end ^ 1 else _spot(cities, positions, ends, end)
        turned_round = not symmetric and spots[end] % 2 == end % 2
        if partners[end] != end ^ 1 and (spots[end] < 0 or turned_round):
            return False
    first = last = staying = 0
    for end in range(2 * count):
        if spots[end] >= 0 and spots[end] % 2 == 0:
            leave, length = _piece_from(spots, count, end, n)
            if length > staying:
                first, last, staying = end, leave, length
    entry, written = partners[last], 0
    while entry != first:
        leave, length = _piece_from(spots, count, entry, n)
        position, step = spots[entry] // 2, 1 - 2 * (spots[entry] % 2)
        for _ in range(length):
            moved[written] = cities[position]
            written, position = written + 1, position + step
            position = 0 if position == n else n - 1 if position < 0 else position
        entry = partners[leave]
    if staying + written < n:
        return False
    position = spots[last] // 2
    for city in moved[:written]:
        position = 0 if position == n - 1 else position + 1
        cities[position], positions[city] = city, position
    return True


@jit()
def apply_shots(
    roads: Roads,
    tours: Tours,
    pieces: Pieces,
    shots: Indices,
    kept: np.ndarray,
    stay_penalty: float,
    allowances: Floats,
) -> int:
    """Make the best move among each row's shots, if the row's allowance covers it. Count the moves."""
    roads, tours, pieces, shots = borrowed((roads, tours, pieces, shots))
    n, cuts, moves = tours.cities.shape[1], pieces.entries.shape[1], 0
    order, moved = np.empty(cuts + 1, np.intp), np.empty(n, np.intp)
    partners, spots = np.empty(2 * cuts, np.intp), np.empty(2 * cuts, np.intp)
    for row in range(len(shots)):
        chain, choice, cheapest, lowest = row % len(tours.cities), -1, np.inf, np.inf
        above_best = tours.cost[chain] - tours.best_cost[chain]
        ends, entries, exits = pieces.end_cities[row], pieces.entries[row], pieces.exits[row]
        for shot in range(shots.shape[1]):
            if kept[row, shot]:
                _pair_ends(entries, exits, shots[row, shot], order, partners)
                change = _price(roads, ends, exits, partners)
                score = rank_move(change, above_best, partners[0] == 1, stay_penalty)
                if change <= allowances[row] and score < lowest:
                    choice, cheapest, lowest = shot, change, score
        if choice < 0:
            continue
        _pair_ends(entries, exits, shots[row, choice], order, partners)
        cities = tours.cities[chain]
        if _rejoin(cities, tours.positions[chain], ends, partners, roads.symmetric, spots, moved):
            moves += 1
            tours.cost[chain] += cheapest
            if -cheapest > abs(tours.cost[chain]):
                # The move removed a penalty. Beside that, the running sum had lost the other edges' last
                # digits, so the length is summed anew.
                tours.cost[chain] = 0.0
                for position in range(n):
                    tours.cost[chain] += roads.distances[cities[position - 1], cities[position]]
            if tours.cost[chain] < tours.best_cost[chain]:
                tours.best_cost[chain] = tours.cost[chain]
                for position in range(n):
                    tours.best[chain, position] = cities[position]
    return moves
