"""Compiled steps of the search over tours.

A sub-problem cuts the tour at a few edges. Cut ``c`` leaves the loose ends ``2c`` and ``2c + 1``, in the
tour's direction if distances depend on it. A piece is entered at one end and left at another, and a shot ties
the ends together anew. Told this way, a move stays valid while its cut edges exist, whatever else has
happened to the tour.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qiskit_qap.solvers.search.compiled import kernel, pushed
from qiskit_qap.support import Floats, Indices

# The trails among which a sub-problem's first cuts are sought, and the most cuts that one makes.
_TRAILS, _TRAIL_CUTS = 8, 5
# The next cut is the best of so many, at neighbours whose rank is exponential with this mean.
_CANDIDATES, _MEAN_RANK = 5, 8.0


class Roads(NamedTuple):
    """The distances, and each city's nearest others with the distances to them."""

    distances: Floats
    near: Indices
    near_distances: Floats
    symmetric: bool


class Tours(NamedTuple):
    """The present and the best cities of each search, with the chain as the first axis."""

    cities: Indices
    positions: Indices
    cost: Floats
    best: Indices
    best_cost: Floats


class Pieces(NamedTuple):
    """For each sub-problem: the city at each end, and the ends at which each piece is entered and left."""

    end_cities: Indices
    entries: Indices
    exits: Indices


class Room(NamedTuple):
    """Work space, so that the kernels allocate nothing."""

    ends: Indices
    spots: Indices
    order: Indices
    cities: Indices
    draws: Floats

    @classmethod
    def of(cls, cities: int, cuts: int) -> Room:
        lengths = (2 * cuts, 2 * cuts, cuts + 1, cities)
        ends, spots, order, moved = (np.empty(length, dtype=np.intp) for length in lengths)
        return cls(ends, spots, order, moved, np.empty(_CANDIDATES))


@kernel
def cut(
    roads: Roads, tours: Tours, allowances: Floats, rng: np.random.Generator, pieces: Pieces, room: Room
) -> None:
    """Fill ``pieces``. The first cuts follow a trail of old edges and new, short ones in turn.

    The pieces are turned so that the trail's own tour is one of their orders. The other cuts lie near its
    end, and give a proposer the room to do better.
    """
    n, count = tours.cities.shape[1], pieces.entries.shape[1]
    trail, spots, draws = room.ends, room.spots, room.draws
    for row in range(len(allowances)):
        cities, positions = tours.cities[row % len(tours.cities)], tours.positions[row % len(tours.cities)]
        ends, entries, exits = pieces.end_cities[row], pieces.entries[row], pieces.exits[row]
        made, highest = 1, -np.inf
        for _ in range(_TRAILS):
            trail[1] = int(rng.random() * n)
            trail[0] = _beside(cities, positions, trail[1], roads.symmetric and rng.random() < 0.5)
            if made == 1:
                ends[0], ends[1] = trail[0], trail[1]
            gain = roads.distances[trail[0], trail[1]]
            for c in range(1, min(_TRAIL_CUTS, count)):
                for attempt in range(_CANDIDATES):
                    draws[attempt] = rng.random()
                reach = gain + allowances[row] if made > 1 else np.inf
                gain += _next_cut(roads, cities, positions, trail, c, trail[2 * c - 2], reach, draws)
                if gain == -np.inf:
                    break
                closed = gain - roads.distances[trail[2 * c], trail[1]]
                apart = abs(positions[trail[2 * c]] - positions[trail[1]])
                if (
                    closed > highest
                    and 1 < apart < n - 1
                    and _trace(cities, positions, trail, c + 1, c + 1, spots, entries, exits)
                ):
                    made, highest = c + 1, closed
                    for end in range(2 * made):
                        ends[end] = trail[end]
            if highest > -allowances[row]:
                break
        c, city = made, ends[1] if rng.random() < 0.5 else ends[2 * made - 2]
        while c < count:
            for attempt in range(_CANDIDATES):
                draws[attempt] = rng.random()
            if _next_cut(roads, cities, positions, ends, c, city, np.inf, draws) > -np.inf:
                c, city = c + 1, ends[2 * c]
            else:
                city = int(rng.random() * n)
        _trace(cities, positions, ends, made, count, spots, entries, exits)


@kernel
def _beside(cities: Indices, positions: Indices, city: int, ahead: bool) -> int:
    """The next city, or the one before. A negative index counts from the end."""
    return cities[positions[city] + (1 - len(cities) if ahead else -1)]


@kernel
def _next_cut(
    roads: Roads,
    cities: Indices,
    positions: Indices,
    ends: Indices,
    c: int,
    city: int,
    reach: float,
    draws: Floats,
) -> float:
    """Make cut ``c`` at a neighbour within ``reach`` of ``city``.

    Return what a new edge to there would gain on the cut one, or minus infinity if none was found.
    """
    highest = -np.inf
    for draw in draws:
        # The half in which the draw lies picks the side, and its place in that half the neighbour.
        ahead = draw < 0.5
        rank = int(-_MEAN_RANK * np.log(1 - (2 * draw - (not ahead)))) % roads.near.shape[1]
        neighbour, length = roads.near[city, rank], roads.near_distances[city, rank]
        if length < reach and 1 < abs(positions[neighbour] - positions[city]) < len(cities) - 1:
            loose = _beside(cities, positions, neighbour, roads.symmetric and ahead)
            gain = roads.distances[loose, neighbour] - length
            if gain > highest and not _is_cut(ends, c, loose, neighbour, True):
                ends[2 * c], ends[2 * c + 1], highest = loose, neighbour, gain
    return highest


@kernel
def _is_cut(ends: Indices, count: int, start: int, stop: int, either_way: bool) -> bool:
    """Whether an edge is among the first ``count`` cuts."""
    for end in range(0, 2 * count, 1 if either_way else 2):
        if ends[end] == start and ends[end ^ 1] == stop:
            return True
    return False


@kernel
def _spot(cities: Indices, positions: Indices, ends: Indices, end: int) -> int:
    """Twice an end's position, plus 1 if its cut lies ahead of it. It is -1 if that edge is gone."""
    if _beside(cities, positions, ends[end], True) == ends[end ^ 1]:
        return 2 * positions[ends[end]] + 1
    return 2 * positions[ends[end]] if _beside(cities, positions, ends[end], False) == ends[end ^ 1] else -1


@kernel
def _across(spots: Indices, count: int, entry: int, n: int) -> tuple[int, int]:
    """The other end of a piece, and its number of cities. Ends with a negative spot do not count."""
    step, leave, shortest = 1 - 2 * (spots[entry] % 2), entry, 2 * n
    for end in range(2 * count):
        span = step * (spots[end] - spots[entry])
        span += 2 * n if span < 0 else 0
        if spots[end] >= 0 and end != entry and span < shortest:
            leave, shortest = end, span
    return leave, shortest // 2 + 1


@kernel
def _trace(
    cities: Indices,
    positions: Indices,
    ends: Indices,
    made: int,
    count: int,
    spots: Indices,
    entries: Indices,
    exits: Indices,
) -> bool:
    """List the pieces between ``count`` cuts, as met with the first ``made`` tied along their trail.

    Return whether that is one tour.
    """
    for end in range(2 * count):
        spots[end] = _spot(cities, positions, ends, end)
    entry = 1
    for piece in range(count):
        leave = _across(spots, count, entry, len(cities))[0]
        entries[piece], exits[piece] = entry, leave
        entry = leave ^ 1 if leave >= 2 * made else (leave + (-3 if leave % 2 else 3)) % (2 * made)
        if entry == 1:
            return piece == count - 1
    return False


@kernel
def extract(distances: Floats, pieces: Pieces, push: float, allowances: Floats, K: Floats) -> None:
    """Fill the zeroed ``K`` with the problems of ordering the pieces, of which piece 0 stays first.

    Roads that no acceptable move can take, such as penalties, are shortened. They would hide the others.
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
        ceiling = removed + 2 * push + allowances[row] - k * shortest
        for i in range(k + 1):
            for j in range(k + 1):
                if j != i:
                    length = min(distances[ends[exits[i]], ends[entries[j]]], ceiling)
                    length += push if exits[i] + entries[j] == 1 else 0.0
                    if i == 0:
                        K[row, j - 1, j - 1] = length
                    elif j == 0:
                        K[row, k * k - k + i - 1, k * k - k + i - 1] = length
                    else:
                        for a in range(k - 1):
                            K[row, a * k + i - 1, a * k + k + j - 1] = length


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
def _price(roads: Roads, ends: Indices, exits: Indices, partners: Indices) -> float:
    """What tying the ends this way adds to the length. It is infinite if all edges stay the same."""
    change, differs = 0.0, False
    for c in range(len(exits)):
        start, stop = ends[exits[c]], ends[partners[exits[c]]]
        change += roads.distances[start, stop] - roads.distances[ends[2 * c], ends[2 * c + 1]]
        differs = differs or not _is_cut(ends, len(exits), start, stop, roads.symmetric)
    return change if differs else np.inf


@kernel
def _rejoin(
    cities: Indices,
    positions: Indices,
    ends: Indices,
    partners: Indices,
    symmetric: bool,
    spots: Indices,
    moved: Indices,
) -> bool:
    """Tie the ends anew, around the longest piece, which stays in place.

    Return False, and change nothing, if a cut edge is gone or if the ties would split the tour by now.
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
            leave, length = _across(spots, count, end, n)
            if length > staying:
                first, last, staying = end, leave, length
    entry, written = partners[last], 0
    while entry != first:
        leave, length = _across(spots, count, entry, n)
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


@kernel
def apply_shots(
    roads: Roads,
    tours: Tours,
    pieces: Pieces,
    shots: Indices,
    kept: np.ndarray,
    push: float,
    allowances: Floats,
    room: Room,
) -> int:
    """Make the best move among each row's shots, if the row's allowance covers it. Count the moves."""
    n, moves = tours.cities.shape[1], 0
    order, partners, spots, moved = room.order, room.ends, room.spots, room.cities
    for row in range(len(shots)):
        chain, choice, cheapest, lowest = row % len(tours.cities), -1, np.inf, np.inf
        above_best = tours.cost[chain] - tours.best_cost[chain]
        ends, entries, exits = pieces.end_cities[row], pieces.entries[row], pieces.exits[row]
        for shot in range(shots.shape[1]):
            if kept[row, shot]:
                _tie(entries, exits, shots[row, shot], order, partners)
                change = _price(roads, ends, exits, partners)
                score = pushed(change, above_best, partners[0] == 1, push)
                if change <= allowances[row] and score < lowest:
                    choice, cheapest, lowest = shot, change, score
        if choice < 0:
            continue
        _tie(entries, exits, shots[row, choice], order, partners)
        cities = tours.cities[chain]
        if _rejoin(cities, tours.positions[chain], ends, partners, roads.symmetric, spots, moved):
            moves += 1
            tours.cost[chain] += cheapest
            if -cheapest > abs(tours.cost[chain]):
                # A penalty is gone, beside which the running sum had lost the short edges' last digits.
                tours.cost[chain] = 0.0
                for position in range(n):
                    tours.cost[chain] += roads.distances[cities[position - 1], cities[position]]
            if tours.cost[chain] < tours.best_cost[chain]:
                tours.best_cost[chain] = tours.cost[chain]
                for position in range(n):
                    tours.best[chain, position] = cities[position]
    return moves
