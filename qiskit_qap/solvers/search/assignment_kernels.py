"""Compiled steps of the search over assignments.

For the place p(i) of each item i, the search minimises

    cost(p) = sum_i linear[i, p(i)] + sum_{i < j} pair(i, p(i), j, p(j)).

An assignment is a permutation of the padded problem, in which idle items hold the free places, and an item
that is left out holds a place that stands for none.

Each chain keeps what item i would cost at place a if all other items stayed where they are:

    field[i, a] = linear[i, a] + sum_{j != i} pair(i, a, j, p(j)).

So posing a sub-problem or pricing a shot takes a time that does not grow with the problem. Only an accepted
move does, since it updates the field: in O(n^2), or for a sparse problem along the moved pair's couplings.

The kernels share these arguments. ``allowances[row]`` is how much the move of that row's sub-problem may add
to the cost. Costs that differ by less than ``tolerance`` tie. A step that costs ``ceiling`` or more has met a
penalty. Row r belongs to chain r modulo the number of chains.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from qiskit_qap.solvers.search.acceptance import rank_move
from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.borrowing import borrowed
from qiskit_qap.support.jit import jit

# How many random pairs of items are tried for a sub-problem's first two items.
_FIRST_CANDIDATES = 12
# How many random items are tried for each of its further items. Fewer do if they hold candidate places.
_FURTHER_CANDIDATES, _FURTHER_AMONG_HOLDERS = 24, 8
# How much a candidate's couplings to the chosen items count against the cost of bringing it in.
_COUPLING_WEIGHT = 0.8
# The typical cost of a step is a mean over about so many items at most.
_MEASURED_ITEMS = 64

#: The forms of a problem. The last two list the pairs of an item and a place that the search may use.
LAYOUT, TABLE, POINTS, SPARSE = range(4)


class Costs(NamedTuple):
    """A problem to minimise, in one of the four forms. The arrays that a form does not use are empty.

    Attributes:
        form: Which of them.
        items: The number of items, without the idle ones.
        places: The number of places, without those that stand for none.
        linear: What an item costs by itself at a place, by :func:`pair_index`. A list of pairs ends in two
            more entries: one for all unlisted pairs, and a 0 for idle items and for those that are left out.
        flow: ``[item, item]``, with a zero diagonal. For points, the first set's distances in bandwidths.
        distance: ``[place, place]``, with a zero diagonal. For points, the second set's.
        distance_back: The transpose of ``distance``, since rows are faster to read than columns.
        table: ``[item, place, item, place]``, what two items cost together, the same in either order.
        has_candidates: ``(True,)`` if items exchange only towards their candidates, and ``()`` for a square
            layout or table. A tuple's length is part of its type, so their kernels compile without the rest.
        candidates: The places that each item may take, item after item.
        candidate_starts: Where each item's candidates begin, and where the last item's end.
        positions: ``[item, place]``, the pair's position among the candidates.
        couplings: What two listed pairs cost together, as the data of a symmetric CSR matrix.
        coupled_pairs: Its column indices, sorted within each row.
        coupling_starts: Where each of its rows begins.
    """

    form: int
    items: int
    places: int
    linear: Floats
    flow: Floats = np.empty((0, 0))
    distance: Floats = np.empty((0, 0))
    distance_back: Floats = np.empty((0, 0))
    table: Floats = np.empty((0,) * 4)
    has_candidates: tuple[bool, ...] = ()
    candidates: Indices = np.empty(0, np.intp)
    candidate_starts: Indices = np.empty(0, np.intp)
    positions: np.ndarray = np.empty((0, 0), np.int32)
    couplings: Floats = np.empty(0)
    coupled_pairs: Indices = np.empty(0, np.intp)
    coupling_starts: Indices = np.empty(0, np.intp)


class Chains(NamedTuple):
    """The state of several anneals.

    Attributes:
        places: ``[chain, item]``, the present assignment.
        field: ``[chain, pair]``, by :func:`pair_index`.
        cost: ``[chain]``, that of the present assignment.
        best: ``[chain, item]``, the best assignment so far.
        best_cost: ``[chain]``, its cost.
    """

    places: Indices
    field: Floats
    cost: Floats
    best: Indices
    best_cost: Floats


@jit(forceinline=True)
def pair_index(costs: Costs, i: int, a: int) -> int:
    """Where ``linear`` and a field hold item ``i`` at place ``a``."""
    if not costs.has_candidates:
        return i * costs.items + a
    if costs.form == LAYOUT:
        # All idle items share one row of zeros.
        return min(i, costs.items) * max(costs.items, costs.places) + a
    if i >= costs.items or a >= costs.places:
        return len(costs.linear) - 1
    return costs.positions[np.uintp(i), np.uintp(a)]


@jit(forceinline=True)
def _at(costs: Costs, field: Floats, i: int, a: int) -> float:
    return field[np.uintp(pair_index(costs, i, a))]


@jit(forceinline=True)
def _pair_cost(costs: Costs, i: int, a: int, j: int, b: int) -> float:
    """What item ``i`` at place ``a`` and item ``j`` at place ``b`` cost together."""
    # Numba tests a signed index for being negative at each access, and skips that for an unsigned one.
    first, here, second, there = np.uintp(i), np.uintp(a), np.uintp(j), np.uintp(b)
    if not costs.has_candidates and costs.form == TABLE:
        return costs.table[first, here, second, there]
    if costs.has_candidates and costs.form != LAYOUT:
        if max(i, j) >= costs.items or max(a, b) >= costs.places or i == j or a == b:
            return 0.0
        if costs.form == POINTS:
            return -2 * np.exp(-((costs.flow[first, second] - costs.distance[here, there]) ** 2))
        row, column = costs.positions[first, here], costs.positions[second, there]
        begin, end = costs.coupling_starts[row], costs.coupling_starts[row + 1]
        return _look_up(costs.coupled_pairs, costs.couplings, begin, end, column)
    outward, inward = costs.flow[first, second], costs.flow[second, first]
    return outward * costs.distance[here, there] + inward * costs.distance_back[here, there]


@jit()
def _look_up(columns: Indices, values: Floats, begin: int, end: int, column: int) -> float:
    """An entry in a row of a CSR matrix, by bisection."""
    position, count = begin, end - begin
    while count > 1:
        half = count >> 1
        position += half * (columns[np.uintp(position + half)] <= column)
        count -= half
    return values[position] if count and columns[position] == column else 0.0


@jit(forceinline=True)
def _joint_change(costs: Costs, i: int, a: int, new_a: int, j: int, b: int, new_b: int) -> float:
    """What must be added to the changes of their fields when items ``i`` and ``j`` move at once."""
    together = _pair_cost(costs, i, new_a, j, new_b) + _pair_cost(costs, i, a, j, b)
    return together - _pair_cost(costs, i, new_a, j, b) - _pair_cost(costs, i, a, j, new_b)


@jit(forceinline=True)
def swap_cost(costs: Costs, places: Indices, field: Floats, i: int, j: int) -> float:
    """What it costs to exchange two items."""
    a, b = places[i], places[j]
    together = _pair_cost(costs, i, a, j, b) + _pair_cost(costs, i, b, j, a)
    return _own_change(costs, field, i, a, b) + _at(costs, field, j, a) - _at(costs, field, j, b) + together


@jit(forceinline=True)
def _own_change(costs: Costs, field: Floats, i: int, a: int, new_a: int) -> float:
    """The change of item ``i``'s field as it moves."""
    return _at(costs, field, i, new_a) - _at(costs, field, i, a)


@jit(forceinline=True)
def matters(costs: Costs, i: int, a: int, new_a: int) -> bool:
    """False for a move that only rearranges the padding, or the pairs that are not listed."""
    if not costs.has_candidates:
        return True
    if costs.form == LAYOUT:
        return i < costs.items and min(a, new_a) < costs.places
    return min(pair_index(costs, i, a), pair_index(costs, i, new_a)) < len(costs.candidates)


@jit(forceinline=True)
def partner_count(costs: Costs, i: int) -> int:
    """With how many others the real item ``i`` may exchange its place."""
    if costs.has_candidates:
        return costs.candidate_starts[i + 1] - costs.candidate_starts[i] + 1
    return costs.items


@jit(forceinline=True)
def partner(costs: Costs, holders: Indices, i: int, k: int) -> int:
    """The ``k``-th of them. With candidates, it holds the item's ``k``-th, or at last a spare place."""
    if not costs.has_candidates:
        return k
    if k < partner_count(costs, i) - 1:
        return holders[costs.candidates[costs.candidate_starts[i] + k]]
    return holders[len(holders) - 1 - i]


@jit()
def move(costs: Costs, places: Indices, field: Floats, j: int, new_b: int) -> None:
    """Put item ``j`` at place ``new_b``, and update the field."""
    b, places[j] = places[j], new_b
    if costs.form == SPARSE:
        add_couplings(costs, field, pair_index(costs, j, b), -1.0)
        add_couplings(costs, field, pair_index(costs, j, new_b), 1.0)
        return
    n, forth, back = len(places), costs.distance, costs.distance_back
    for i in range(costs.items):
        row = field[i * n :]
        if costs.form == POINTS:
            for pair in range(costs.candidate_starts[i], costs.candidate_starts[i + 1]):
                a = costs.candidates[pair]
                field[pair] += _pair_cost(costs, j, new_b, i, a) - _pair_cost(costs, j, b, i, a)
        elif costs.form == TABLE:
            for a in range(n):
                row[a] += costs.table[j, new_b, i, a] - costs.table[j, b, i, a]
        elif costs.flow[i, j] or costs.flow[j, i]:
            outward, inward = costs.flow[i, j], costs.flow[j, i]
            for a in range(n):
                row[a] += outward * (back[new_b, a] - back[b, a]) + inward * (forth[new_b, a] - forth[b, a])


@jit(forceinline=True)
def add_couplings(costs: Costs, field: Floats, pair: int, sign: float) -> None:
    """Update a sparse problem's field as a pair joins the assignment, or with the sign -1 leaves it."""
    for k in range(np.uintp(costs.coupling_starts[pair]), np.uintp(costs.coupling_starts[pair + 1])):
        field[np.uintp(costs.coupled_pairs[k])] += sign * costs.couplings[k]


@jit()
def note_cost(costs: Costs, chains: Chains, chain: int) -> None:
    """Note a chain's cost, and also its state if that is a record.

    The cost is summed anew from the field, so that the rounding errors of the moves do not pile up in it.
    """
    places, cost = chains.places[chain], 0.0
    for item in range(costs.items):
        pair = pair_index(costs, item, places[item])
        cost += 0.5 * (chains.field[chain, pair] + costs.linear[pair])
    chains.cost[chain] = cost
    if cost < chains.best_cost[chain]:
        chains.best_cost[chain] = cost
        for item in range(len(places)):
            chains.best[chain, item] = places[item]


@jit()
def typical_step(
    costs: Costs, places: Indices, holders: Indices, field: Floats, tolerance: float, ceiling: float
) -> float:
    """The mean, over the items, of the cheapest exchange whose cost lies between the two bounds."""
    total, count = 0.0, 0
    for i in range(0, costs.items, max(costs.items // _MEASURED_ITEMS, 1)):
        cheapest = ceiling
        for k in range(partner_count(costs, i)):
            cost = swap_cost(costs, places, field, i, partner(costs, holders, i, k))
            if cost > tolerance:
                cheapest = min(cheapest, cost)
        if cheapest < ceiling:
            total, count = total + cheapest, count + 1
    return total / max(count, 1)


@jit()
def choose_items(
    costs: Costs,
    chains: Chains,
    holders: Indices,
    allowances: Floats,
    tolerance: float,
    ceiling: float,
    rng: np.random.Generator,
    items: Indices,
) -> None:
    """Fill each row of ``items`` with the items of one sub-problem.

    ``holders[chain, place]`` is the item at each place. Where items have candidate places, those that hold a
    chosen item's candidates are tried. Otherwise any item is.

    The first two are a pair whose exchange is cheap. Each further one is cheap to bring into the exchanges so
    far, or strongly coupled to their items. The exchanges are only tried, and never made. They lead to
    rearrangements in which one move makes way for the next, which no single exchange would find.
    """
    costs, chains, holders, items = borrowed((costs, chains, holders, items))
    n, size = chains.places.shape[1], items.shape[1]
    trial, has_candidates = np.empty(size, np.intp), bool(costs.has_candidates)
    newcomers = np.empty(_FURTHER_AMONG_HOLDERS if has_candidates else _FURTHER_CANDIDATES, np.intp)
    for row in range(len(items)):
        places, field = chains.places[row % len(chains.places)], chains.field[row % len(chains.places)]
        chosen, lowest, holder = items[row], np.inf, holders[row % len(holders)]
        for attempt in range(_FIRST_CANDIDATES):
            i, draw = int(rng.random() * costs.items), rng.random()
            j = partner(costs, holder, i, int(draw * partner_count(costs, i))) if has_candidates else i
            if j == i:
                j = (i + 1 + int(draw * (n - 1))) % n
            cost = _unless_tied(swap_cost(costs, places, field, i, j), tolerance)
            if attempt == 0 or cost < lowest:
                chosen[0], chosen[1], lowest = i, j, cost
            if cost < allowances[row]:
                break
        # If the chosen items moved to their `trial` places, the cost would change by `total`.
        trial[0], trial[1] = places[chosen[1]], places[chosen[0]]
        total = swap_cost(costs, places, field, chosen[0], chosen[1])
        for count in range(2, size):
            for k in range(len(newcomers)):
                i, draw = chosen[k % count], rng.random()
                if has_candidates and i < costs.items:
                    newcomers[k] = partner(costs, holder, i, int(draw * partner_count(costs, i)))
                else:
                    newcomers[k] = int(draw * costs.items)
            total = _add_item(
                costs, places, field, chosen, trial, count, total, tolerance, ceiling, newcomers
            )


@jit(forceinline=True)
def _add_item(
    costs: Costs,
    places: Indices,
    field: Floats,
    chosen: Indices,
    trial: Indices,
    count: int,
    total: float,
    tolerance: float,
    ceiling: float,
    newcomers: Indices,
) -> float:
    """Choose ``chosen[count]`` from the ``newcomers``, and return the new total.

    The newcomer exchanges its place with the ``trial`` place of one of the items that are chosen so far.
    """
    costs, places, field, chosen, trial = borrowed((costs, places, field, chosen, trial))
    n, total_without = len(places), np.empty(count)
    moves = (costs, places, field, chosen[:count], trial)
    for x in range(count):
        total_without[x] = total - _added_cost(*moves, x, chosen[x], trial[x])
    displaced, newcomer, lowest = 0, -1, np.inf
    for j in newcomers[: 2 * (n - count)]:
        while _is_among(j, chosen, count):
            j = (j + 1) % n
        b, coupling, before = places[j], 0.0, places[chosen[count - 1]]
        for i in chosen[:count]:
            a = places[i]
            strength = abs(_pair_cost(costs, i, a, j, b) - _pair_cost(costs, i, a, j, before))
            coupling, before = coupling + (strength if strength < ceiling else 0.0), a
        # Candidate j would take the trial place of chosen item x, which would go to j's place.
        for x in range(count):
            i = chosen[x]
            cost = total_without[x] + _joint_change(costs, i, places[i], b, j, b, trial[x])
            cost = cost + _added_cost(*moves, x, i, b) + _added_cost(*moves, x, j, trial[x])
            score = _unless_tied(cost, tolerance) - _COUPLING_WEIGHT * coupling
            if newcomer < 0 or score < lowest:
                displaced, newcomer, lowest, total = x, j, score, cost
    chosen[count], trial[count], trial[displaced] = newcomer, trial[displaced], places[newcomer]
    return total


@jit(forceinline=True)
def _added_cost(
    costs: Costs,
    places: Indices,
    field: Floats,
    chosen: Indices,
    trial: Indices,
    skipped: int,
    i: int,
    new_a: int,
) -> float:
    """What moving item ``i`` adds to the trial moves of all ``chosen`` items but ``chosen[skipped]``."""
    change = _own_change(costs, field, i, places[i], new_a)
    for y in range(len(chosen)):
        if y != skipped:
            change += _joint_change(costs, i, places[i], new_a, chosen[y], places[chosen[y]], trial[y])
    return change


@jit(forceinline=True)
def _is_among(item: int, chosen: Indices, count: int) -> bool:
    """``item in chosen[:count]``, which Numba compiles to a much slower loop."""
    while count and chosen[count - 1] != item:
        count -= 1
    return count > 0


@jit(forceinline=True)
def _unless_tied(cost: float, tolerance: float) -> float:
    """Infinity for a move that changes no cost, as among the items that pad a problem: it leads nowhere."""
    return cost if abs(cost) > tolerance else np.inf


@jit()
def extract(
    costs: Costs,
    chains: Chains,
    items: Indices,
    slots: Indices,
    stay_penalty: float,
    allowances: Floats,
    K: Floats,
) -> None:
    """Fill the zeroed ``K`` with the problems of arranging ``items`` on ``slots``, their present places.

    A diagonal entry is an item's cost against all items outside the sub-problem.

    The first item pays ``stay_penalty`` for staying. Otherwise a good proposer would spend its shots on the
    present arrangement, which is usually the best.
    """
    costs, chains, K = borrowed((costs, chains, K))
    k = items.shape[1]
    for row in range(len(items)):
        field = chains.field[row % len(chains.places)]
        for s in range(k):
            for x in range(k):
                i, a, u = items[row, x], slots[row, s], s * k + x
                K[row, u, u] = _at(costs, field, i, a)
                for y in range(k):
                    if y != x:
                        K[row, u, u] -= _pair_cost(costs, i, a, items[row, y], slots[row, y])
                        for t in range(k if y < x else 0):
                            if t != s:
                                K[row, u, t * k + y] = _pair_cost(costs, i, a, items[row, y], slots[row, t])
        K[row, 0, 0] += stay_penalty
        _clip(K[row], k, 2 * stay_penalty + allowances[row])


@jit(forceinline=True)
def _clip(K: Floats, k: int, allowance: float) -> None:
    """Lower the entries that no acceptable move can pay, such as penalties, which would hide the others.

    Every arrangement pays exactly one of the entries of each item, and one of those of each pair of items. So
    each such group can be shifted to start from 0. No entry of an acceptable move then exceeds the cost of
    the present arrangement plus the ``allowance``.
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


@jit(forceinline=True)
def _price(
    costs: Costs, places: Indices, field: Floats, items: Indices, slots: Indices, shot: Indices
) -> float:
    """The change of cost if each ``items[x]`` moves to ``slots[shot[x]]``.

    It is infinite if no move matters, or if an earlier move of this round has displaced a moving item.
    """
    change, moves = 0.0, False
    for x in range(len(items)):
        i, a, new_a = items[x], slots[x], slots[shot[x]]
        if new_a == a:
            continue
        if places[i] != a:
            return np.inf
        change = change + _at(costs, field, i, new_a) - _at(costs, field, i, a)
        moves |= matters(costs, i, a, new_a)
        for y in range(x):
            if shot[y] != y:
                change += _joint_change(costs, i, a, new_a, items[y], slots[y], slots[shot[y]])
    return change if moves else np.inf


@jit()
def apply_shots(
    costs: Costs,
    chains: Chains,
    items: Indices,
    slots: Indices,
    shots: Indices,
    kept: np.ndarray,
    stay_penalty: float,
    allowances: Floats,
) -> int:
    """Make the best move among each row's shots, if the row's allowance covers it. Count the moves."""
    costs, chains, items, slots, shots = borrowed((costs, chains, items, slots, shots))
    moves, size = 0, items.shape[1]
    for row in range(len(items)):
        chain = row % len(chains.places)
        places, field = chains.places[chain], chains.field[chain]
        above_best = chains.cost[chain] - chains.best_cost[chain]
        choice, lowest = -1, np.inf
        for shot in range(shots.shape[1]):
            if kept[row, shot]:
                change = _price(costs, places, field, items[row], slots[row], shots[row, shot])
                score = rank_move(change, above_best, shots[row, shot, 0] == 0, stay_penalty)
                if change <= allowances[row] and score < lowest:
                    choice, lowest = shot, score
        if choice >= 0:
            for x in range(size):
                if shots[row, choice, x] != x:
                    move(costs, places, field, items[row, x], slots[row, shots[row, choice, x]])
            note_cost(costs, chains, chain)
            moves += 1
    return moves
