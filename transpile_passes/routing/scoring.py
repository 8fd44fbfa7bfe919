"""One turn of the beam search: make the best children into states, and score the children of those.

A state's score is the work it has done, less what it has paid, less a decaying sum of the distances that its
next gates have to cover.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from transpile_passes.routing import moves
from transpile_passes.routing.moves import (
    DONE,
    HEAD,
    HOLDER,
    ORDERS,
    PAID,
    PROGRESS,
    SITE,
    SLOT,
    SPENT,
    TOTALS,
    UNIT,
    Patch,
    State,
    inner_kernel,
)
from transpile_passes.routing.outline import Agenda, Integers

# Children wait in a ring of buckets, one for each number of gates used. Their parents live as long.
RING = 24
# A child is one word that sorts best first: minus its score, then its parent, then its move.
MOVE_BITS, PARENT_BITS = 14, 17
NO_BAR = np.iinfo(np.int64).max

# The weight of a hop for each of the next gates. Chosen on heavy-hex and square lattices, where the optimum
# is flat: the first few gates steer, and a long light tail breaks their ties.
_RANKS = np.arange(40)
_WEIGHTS = UNIT * (0.45 * np.exp(-_RANKS / 4) + 0.06 * (1 - _RANKS / len(_RANKS)))
_WAITING_WEIGHT = 0.6


class Queue(NamedTuple):
    """The children that wait for their turn."""

    children: Integers  # [bucket, k]
    sizes: Integers  # [bucket]
    bars: Integers  # [bucket]: a new child must sort before this


class Outlook(NamedTuple):
    """Scratch space for what lies ahead of one state."""

    steps: Integers  # [rank]
    weights: NDArray[np.float64]  # [rank]
    pulls: NDArray[np.float64]  # [coupler]: how a SWAP there changes the weighted distance
    helps: NDArray[np.bool_]  # [coupler]: whether it brings one of the first gates nearer

    @classmethod
    def empty(cls, couplers: int) -> Outlook:
        return cls(
            np.zeros_like(_RANKS), np.zeros_like(_WEIGHTS), np.zeros(couplers), np.zeros(couplers, bool)
        )


@inner_kernel
def unpack(child: int) -> tuple[int, int]:
    """A child's parent and move."""
    return (child >> MOVE_BITS) & (2**PARENT_BITS - 1), child & (2**MOVE_BITS - 1)


@inner_kernel
def admit(
    agenda: Agenda,
    patch: Patch,
    pool: Integers,
    places: Integers,
    children: Integers,
    zeroed: bool,
    seen: Integers,
    woken: Integers,
    no_log: Integers,
) -> int:
    """Fill ``places`` with the first of the sorted children that are new, which move to the front."""
    count = 0
    for rank in range(len(children)):
        parent, move = unpack(children[rank])
        state = places[count]
        for row in range(state.shape[0]):
            for column in range(state.shape[1]):
                state[row, column] = pool[parent, row, column]
        moves.make_move(agenda, patch, state, move, zeroed, woken, no_log)
        # A turn always keeps one state, so that the search cannot die out.
        if _is_new(state, len(patch.degree), seen) or (count == 0 and rank == len(children) - 1):
            children[count] = children[rank]
            count += 1
            if count == len(places):
                break
    return count


@inner_kernel
def _is_new(state: State, qubits: int, seen: Integers) -> bool:
    key = 0
    for qubit in range(qubits):
        key = (key ^ state[DONE, qubit]) * 0x5851F42D4C957F2D
        key = (key ^ key >> 29) + (state[SLOT, qubit] << 16 | state[SITE, qubit])
    key = key * 0x5851F42D4C957F2D | 1
    # A clash in the table only lets a repeat through.
    cell = (key >> 24) % len(seen)
    is_new = seen[cell] != key
    seen[cell] = key
    return is_new


@inner_kernel
def expand(
    agenda: Agenda,
    patch: Patch,
    pool: Integers,
    first: int,
    count: int,
    zeroed: bool,
    reach: int,
    outlook: Outlook,
    queue: Queue,
    turn: int,
) -> None:
    """Queue the children of ``count`` states: each vertex that can run, and each SWAP that helps.

    A SWAP helps if it brings one of the next ``reach`` gates nearer. Any other would fill the beam with
    copies of the best state that differ only in far corners.
    """
    for parent in range(first, first + count):
        state = pool[parent]
        ahead = _look_ahead(agenda, patch, state, reach, outlook)
        distance = _weighted_distance(agenda, patch, state, outlook, ahead)
        gain, spent = state[TOTALS, PROGRESS] * UNIT - state[TOTALS, PAID], state[TOTALS, SPENT]
        for coupler in range(len(patch.couplers)):
            if outlook.helps[coupler]:
                gates, change = _try_swap(agenda, patch, state, coupler, zeroed)
                score = gain + change - distance - outlook.pulls[coupler]
                _offer(queue, turn, spent + gates, score, parent, coupler)
        for middle in range(len(patch.degree)):
            step = _lined_up_vertex(agenda, patch, state, middle)
            for order in range(len(ORDERS) if step >= 0 else 0):
                gates, value = _try_vertex(agenda, patch, state, step, middle, order, outlook, ahead)
                move = len(patch.couplers) + middle * len(ORDERS) + order
                _offer(queue, turn, spent + gates, gain + value, parent, move)


@inner_kernel
def _look_ahead(agenda: Agenda, patch: Patch, state: State, reach: int, outlook: Outlook) -> int:
    """Fill in the outlook, and return the number of its steps."""
    for coupler in range(len(patch.couplers)):
        outlook.pulls[coupler], outlook.helps[coupler] = 0.0, False
    rank = 0
    for step in range(state[TOTALS, HEAD], len(agenda.cost)):
        if agenda.cost[step] == 0 or moves.is_done(agenda, state, step):
            continue
        weight = _WEIGHTS[rank] * (1.0 if moves.is_ready(agenda, state, step) else _WAITING_WEIGHT)
        a, b, c = moves.step_sites(agenda, state[SITE], step)
        now = moves.excess(patch, a, b, c)
        for _ in range(2 if c < 0 else 3):
            for k in range(patch.degree[a]):
                site, coupler = patch.neighbours[a, k], patch.links[a, k]
                if site != b and site != c:
                    change = moves.excess(patch, site, b, c) - now
                    outlook.pulls[coupler] += weight * change
                    outlook.helps[coupler] |= change < 0 and rank < reach
            a, b, c = (b, a, c) if c < 0 else (b, c, a)
        outlook.steps[rank], outlook.weights[rank] = step, weight
        rank += 1
        if rank == len(_WEIGHTS):
            break
    return rank


@inner_kernel
def _weighted_distance(agenda: Agenda, patch: Patch, state: State, outlook: Outlook, ahead: int) -> float:
    total = 0.0
    for rank in range(ahead):
        a, b, c = moves.step_sites(agenda, state[SITE], outlook.steps[rank])
        total += outlook.weights[rank] * moves.excess(patch, a, b, c)
    return total


@inner_kernel
def _try_swap(agenda: Agenda, patch: Patch, state: State, coupler: int, zeroed: bool) -> tuple[int, int]:
    """The gates that a SWAP uses with those that it lets run at once, and their work less their price."""
    here, there = patch.couplers[coupler, 0], patch.couplers[coupler, 1]
    gates = moves.swap_kind(agenda, state, state[HOLDER, here], state[HOLDER, there], zeroed)[1]
    change = -gates * patch.price[here, there]
    for _ in range(2):
        for k in range(patch.degree[there]):
            site = patch.neighbours[there, k]
            step = moves.ready_gate(agenda, state, state[HOLDER, here], state[HOLDER, site])
            if step >= 0:
                gates += agenda.cost[step]
                change += agenda.cost[step] * (UNIT - patch.price[there, site])
        here, there = there, here
    return gates, change


@inner_kernel
def _lined_up_vertex(agenda: Agenda, patch: Patch, state: State, middle: int) -> int:
    """The vertex that can run now with this qubit in the middle, or -1."""
    step = agenda.lone[moves.open_slot(agenda, state, middle)]
    if step < 0 or agenda.cost[step] == 0:
        return -1
    left, right = moves.vertex_ends(agenda, step, middle)
    hops = patch.distance[state[SITE, middle]]
    lined_up = hops[state[SITE, left]] == 1 and hops[state[SITE, right]] == 1
    return step if lined_up and moves.is_ready(agenda, state, step) else -1


@inner_kernel
def _try_vertex(
    agenda: Agenda,
    patch: Patch,
    state: State,
    step: int,
    middle: int,
    order: int,
    outlook: Outlook,
    ahead: int,
) -> tuple[int, float]:
    """The gates that a vertex uses, and its work less its price and the weighted distance that it leaves."""
    left, right = moves.vertex_ends(agenda, step, middle)
    line = (left, middle, right)
    sites = (state[SITE, left], state[SITE, middle], state[SITE, right])
    for k in range(3):
        state[SITE, line[ORDERS[order, k]]] = sites[k]
    distance = _weighted_distance(agenda, patch, state, outlook, ahead)
    for k in range(3):
        state[SITE, line[k]] = sites[k]
    gates = agenda.cost[step] + (order > 0)
    return gates, agenda.cost[step] * UNIT - gates * moves.line_price(patch, sites) - distance


@inner_kernel
def _offer(queue: Queue, turn: int, spent: int, score: float, parent: int, move: int) -> None:
    bucket = min(max(spent, turn + 1), turn + RING - 1) % RING
    child = (int(-score) << PARENT_BITS | parent) << MOVE_BITS | move
    if child < queue.bars[bucket]:
        children = queue.children[bucket]
        children[queue.sizes[bucket]] = child
        queue.sizes[bucket] += 1
        if queue.sizes[bucket] == len(children):
            queue.sizes[bucket] //= 2
            queue.bars[bucket] = _partition(children, queue.sizes[bucket])


@inner_kernel
def _partition(words: Integers, rank: int) -> int:
    """Move the ``rank`` smallest words to the front and return the next. NumPy's would allocate."""
    low, high = 0, len(words) - 1
    while low < high:
        pivot, i, j = words[rank], low, high
        while i <= j:
            while words[i] < pivot:
                i += 1
            while words[j] > pivot:
                j -= 1
            if i <= j:
                words[i], words[j] = words[j], words[i]
                i, j = i + 1, j - 1
        if j < rank:
            low = i
        if rank < i:
            high = j
    return words[rank]
