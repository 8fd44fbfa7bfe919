"""Compiled steps of the search over assignments. Costs are signed so that lower is better.

A chain keeps ``field[item, place]``, the cost of that pair if all other items stay where they are. So the
time to pose a sub-problem or to price a shot does not grow with the problem. That of an accepted move does.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qiskit_qap.solvers.search.compiled import inlined, kernel, pushed, row_kernel
from qiskit_qap.support import Floats, Indices

# The random pairs among which a sub-problem's first two items are sought, and the items for each further one.
_FIRST_CANDIDATES, _FURTHER_CANDIDATES = 12, 24
# How much an item's couplings to the chosen ones count against the cost of bringing it in.
_COUPLING_WEIGHT = 0.8
# A typical step is measured on at most about so many items.
_MEASURED_ITEMS = 64


class Costs(NamedTuple):
    """A problem as flows and distances, or as ``table[item, place, item, place]``. The other is empty.

    ``flow`` and ``distance`` have zero diagonals, and ``table`` holds both orders of each pair. ``linear``
    has the rest. ``distance_back`` is the transpose of ``distance``, since rows are faster to read.
    """

    linear: Floats
    flow: Floats
    distance: Floats
    distance_back: Floats
    table: Floats


class Chains(NamedTuple):
    """The present and the best places of each search, with the chain as the first axis."""

    places: Indices
    field: Floats
    best: Indices
    best_cost: Floats


@inlined
def _pair_cost(costs: Costs, i: int, a: int, j: int, b: int) -> float:
    """What item ``i`` at place ``a`` and item ``j`` at place ``b`` cost together."""
    # Unsigned, so that no index is tested for counting from the end.
    first, here, second, there = np.uintp(i), np.uintp(a), np.uintp(j), np.uintp(b)
    if costs.table.size:
        return costs.table[first, here, second, there]
    outward, inward = costs.flow[first, second], costs.flow[second, first]
    return outward * costs.distance[here, there] + inward * costs.distance_back[here, there]


@inlined
def _joint_change(costs: Costs, i: int, a: int, new_a: int, j: int, b: int, new_b: int) -> float:
    """What the field misses when two items move at once."""
    together = _pair_cost(costs, i, new_a, j, new_b) + _pair_cost(costs, i, a, j, b)
    return together - _pair_cost(costs, i, new_a, j, b) - _pair_cost(costs, i, a, j, new_b)


@inlined
def swap_cost(costs: Costs, places: Indices, field: Floats, i: int, j: int) -> float:
    """What it costs to exchange two items."""
    a, b = places[i], places[j]
    together = _pair_cost(costs, i, a, j, b) + _pair_cost(costs, i, b, j, a)
    return field[i, b] - field[i, a] + field[j, a] - field[j, b] + together


@row_kernel
def move(costs: Costs, places: Indices, field: Floats, j: int, new_b: int) -> None:
    """Put item ``j`` at place ``new_b``."""
    b, places[j] = places[j], new_b
    forth, back = costs.distance, costs.distance_back
    for i in range(len(field)):
        if costs.table.size:
            for a in range(len(field)):
                field[i, a] += costs.table[j, new_b, i, a] - costs.table[j, b, i, a]
        elif costs.flow[i, j] or costs.flow[j, i]:
            outward, inward = costs.flow[i, j], costs.flow[j, i]
            for a in range(len(field)):
                field[i, a] += outward * (back[new_b, a] - back[b, a]) + inward * (
                    forth[new_b, a] - forth[b, a]
                )


@kernel
def note_cost(costs: Costs, chains: Chains, chain: int) -> float:
    """A chain's cost, which is kept if it is its best. It is summed anew, so that no errors pile up."""
    places, cost = chains.places[chain], 0.0
    for item in range(len(places)):
        cost += 0.5 * (chains.field[chain, item, places[item]] + costs.linear[item, places[item]])
    if cost < chains.best_cost[chain]:
        chains.best_cost[chain] = cost
        for item in range(len(places)):
            chains.best[chain, item] = places[item]
    return cost


@kernel
def typical_step(costs: Costs, places: Indices, field: Floats, ties: float, ceiling: float) -> float:
    """The mean, over the items, of the cheapest exchange whose cost lies between the two bounds."""
    total, count = 0.0, 0
    for i in range(0, len(places), max(len(places) // _MEASURED_ITEMS, 1)):
        cheapest = ceiling
        for j in range(len(places)):
            cost = swap_cost(costs, places, field, i, j)
            if cost > ties:
                cheapest = min(cheapest, cost)
        if cheapest < ceiling:
            total, count = total + cheapest, count + 1
    return total / max(count, 1)


def room_to_choose(size: int) -> tuple[Indices, Floats, Floats]:
    """The work space of :func:`choose_items`."""
    return np.empty(size, dtype=np.intp), np.empty(size), np.empty(_FURTHER_CANDIDATES)


@kernel
def choose_items(
    costs: Costs,
    chains: Chains,
    allowances: Floats,
    ties: float,
    ceiling: float,
    rng: np.random.Generator,
    items: Indices,
    room: tuple[Indices, Floats, Floats],
) -> None:
    """Fill each row of ``items`` along a chain of trial exchanges, none of which is made.

    Each further item is cheap to bring into the exchanges so far, or strongly coupled to their items. In the
    rearrangements that result, one move makes way for the next, so no single exchange would find them.
    """
    n, size = chains.places.shape[1], items.shape[1]
    trial, others, draws = room
    for row in range(len(items)):
        places, field = chains.places[row % len(chains.places)], chains.field[row % len(chains.places)]
        chosen, lowest = items[row], np.inf
        for attempt in range(_FIRST_CANDIDATES):
            i = int(rng.random() * n)
            j = (i + 1 + int(rng.random() * (n - 1))) % n
            cost = _unless_tied(swap_cost(costs, places, field, i, j), ties)
            if attempt == 0 or cost < lowest:
                chosen[0], chosen[1], lowest = i, j, cost
            if cost < allowances[row]:
                break
        trial[0], trial[1] = places[chosen[1]], places[chosen[0]]
        total = swap_cost(costs, places, field, chosen[0], chosen[1])
        for count in range(2, size):
            for attempt in range(_FURTHER_CANDIDATES):
                draws[attempt] = rng.random()
            total = _extend(costs, places, field, chosen, trial, count, total, ties, ceiling, draws, others)


@kernel
def _extend(
    costs: Costs,
    places: Indices,
    field: Floats,
    chosen: Indices,
    trial: Indices,
    count: int,
    total: float,
    ties: float,
    ceiling: float,
    draws: Floats,
    others: Floats,
) -> float:
    """Exchange a new item with one of ``chosen[:count]``, whose ``trial`` places cost ``total``.

    Return the new total. ``others`` is room for the total without each item's own move.
    """
    for x in range(count):
        others[x] = total - _trial_move(costs, places, field, chosen, trial, count, x, chosen[x], trial[x])
    partner, newcomer, lowest = 0, -1, np.inf
    for draw in draws[: 2 * (len(places) - count)]:
        j = _unused(chosen, count, int(draw * len(places)), len(places))
        b, coupling, before = places[j], 0.0, places[chosen[count - 1]]
        for x in range(count):
            i, a = chosen[x], places[chosen[x]]
            strength = abs(_pair_cost(costs, i, a, j, b) - _pair_cost(costs, i, a, j, before))
            coupling, before = coupling + (strength if strength < ceiling else 0.0), a
        for x in range(count):
            i = chosen[x]
            cost = others[x] + _joint_change(costs, i, places[i], b, j, b, trial[x])
            cost += _trial_move(costs, places, field, chosen, trial, count, x, i, b)
            cost += _trial_move(costs, places, field, chosen, trial, count, x, j, trial[x])
            score = _unless_tied(cost, ties) - _COUPLING_WEIGHT * coupling
            if newcomer < 0 or score < lowest:
                partner, newcomer, lowest, total = x, j, score, cost
    chosen[count], trial[count], trial[partner] = newcomer, trial[partner], places[newcomer]
    return total


@inlined
def _trial_move(
    costs: Costs,
    places: Indices,
    field: Floats,
    chosen: Indices,
    trial: Indices,
    count: int,
    skipped: int,
    i: int,
    new_a: int,
) -> float:
    """What moving item ``i`` adds to the trial moves of ``chosen[:count]``, but for the ``skipped`` one."""
    change = field[i, new_a] - field[i, places[i]]
    for y in range(count):
        if y != skipped:
            change += _joint_change(costs, i, places[i], new_a, chosen[y], places[chosen[y]], trial[y])
    return change


@kernel
def _unless_tied(cost: float, ties: float) -> float:
    """A cost of zero, as among idle items, promises nothing."""
    return cost if abs(cost) > ties else np.inf


@kernel
def _unused(taken: Indices, count: int, item: int, n: int) -> int:
    """The first item from ``item`` on, cyclically, that is not in ``taken[:count]``."""
    position = 0
    while position < count:
        if taken[position] == item:
            item, position = (item + 1) % n, 0
        else:
            position += 1
    return item


@kernel
def extract(
    costs: Costs, chains: Chains, items: Indices, slots: Indices, push: float, allowances: Floats, K: Floats
) -> None:
    """Fill the zeroed ``K`` with the problems of arranging ``items`` on ``slots``, their present places.

    The first item pays ``push`` for staying. Otherwise a good proposer would spend its shots on the present
    arrangement, which is usually the best.
    """
    k = items.shape[1]
    for row in range(len(items)):
        field = chains.field[row % len(chains.places)]
        for s in range(k):
            for x in range(k):
                i, a, u = items[row, x], slots[row, s], s * k + x
                K[row, u, u] = field[i, a]
                for y in range(k):
                    if y != x:
                        K[row, u, u] -= _pair_cost(costs, i, a, items[row, y], slots[row, y])
                        for t in range(k if y < x else 0):
                            if t != s:
                                K[row, u, t * k + y] = _pair_cost(costs, i, a, items[row, y], slots[row, t])
        K[row, 0, 0] += push
        _clip(K[row], k, 2 * push + allowances[row])


@kernel
def _clip(K: Floats, k: int, allowance: float) -> None:
    """Lower the entries that no acceptable move can pay, such as penalties, which would hide the others.

    Each arrangement pays one entry for each item and each pair of items. So each of those may start from 0.
    """
    ceiling = allowance
    for x in range(k):
        for y in range(x + 1):
            lowest = np.inf
            for s in range(k):
                for t in range(k):
                    if (s == t) == (x == y):
                        lowest = min(lowest, K[s * k + x, t * k + y])
            for s in range(k):
                for t in range(k):
                    if (s == t) == (x == y):
                        K[s * k + x, t * k + y] -= lowest
            ceiling += K[x * k + x, y * k + y]
    for u in range(k * k):
        for v in range(k * k):
            K[u, v] = min(K[u, v], ceiling)


@kernel
def _price(
    costs: Costs, places: Indices, field: Floats, items: Indices, slots: Indices, shot: Indices
) -> float:
    """What a shot costs now. It is infinite if it changes nothing, or if an earlier move took its items."""
    change, moves = 0.0, False
    for x in range(len(items)):
        i, a, new_a = items[x], slots[x], slots[shot[x]]
        if new_a == a:
            continue
        if places[i] != a:
            return np.inf
        change, moves = change + field[i, new_a] - field[i, a], True
        for y in range(x):
            if shot[y] != y:
                change += _joint_change(costs, i, a, new_a, items[y], slots[y], slots[shot[y]])
    return change if moves else np.inf


@row_kernel
def apply_shots(
    costs: Costs,
    chains: Chains,
    items: Indices,
    slots: Indices,
    shots: Indices,
    kept: np.ndarray,
    push: float,
    allowances: Floats,
) -> int:
    """Make the best move among each row's shots, if the row's allowance covers it. Count the moves."""
    moves, size = 0, items.shape[1]
    for row in range(len(items)):
        chain = row % len(chains.places)
        places, field = chains.places[chain], chains.field[chain]
        above_best = note_cost(costs, chains, chain) - chains.best_cost[chain]
        choice, lowest = -1, np.inf
        for shot in range(shots.shape[1]):
            if kept[row, shot]:
                change = _price(costs, places, field, items[row], slots[row], shots[row, shot])
                score = pushed(change, above_best, shots[row, shot, 0] == 0, push)
                if change <= allowances[row] and score < lowest:
                    choice, lowest = shot, score
        if choice >= 0:
            for x in range(size):
                if shots[row, choice, x] != x:
                    move(costs, places, field, items[row, x], slots[row, shots[row, choice, x]])
            note_cost(costs, chains, chain)
            moves += 1
    return moves
