"""One turn of the beam search: make the best children into states, and score the children of those.

A child is a state after one move. Lower scores are better:

    score = paid - 1.6 GATE_PRICE * progress + sum over r of weight[r] * hops[r] + tick_price * end
    end = s * log(sum over e of exp(e / s))

Here r ranks the next gates by urgency, hops[r] counts the SWAPs that would bring that gate's qubits together,
and e runs over the times at which each qubit and each of those gates would let the circuit end.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.support.borrowing import borrowed
from transpile_passes.routing import moves
from transpile_passes.routing.agenda import TICKS, Agenda, Integers
from transpile_passes.routing.moves import (
    CLOCK,
    DONE,
    GATE_PRICE,
    HEAD,
    ORDERS,
    PAID,
    PROGRESS,
    SITE,
    SLOT,
    SPENT,
    TAIL,
    TOTALS,
    Patch,
    State,
    inner_kernel,
    unsigned,
)

# Children wait in a ring of so many buckets, one for each count of gates. States are kept for as many turns.
RING = 24
# A child is one integer that holds, from the top, its score, its parent and its move. So the best sort first.
MOVE_BITS, PARENT_BITS = 14, 17
NO_CUTOFF = np.iinfo(np.int64).max

# How many of the next gates a score looks at.
_RANK_COUNT = 28
# A table that finds the position of a single bit: the first 28 powers of 2 all differ modulo this prime.
_PRIME = 29
_EXPONENTS = np.argsort([0, *(2**rank % _PRIME for rank in range(_RANK_COUNT))]) - 1
_RANKS = np.arange(_RANK_COUNT)
# The weight of a hop, by the rank of its gate. The first few gates steer, and a light tail breaks their ties.
# The score's weights were chosen on heavy-hex and square lattices, where small changes matter little.
_WEIGHTS = GATE_PRICE * (0.9 * np.exp(-_RANKS / 4.5) + 0.18 * (1 - _RANKS / len(_RANKS)))
# The factor on the weight of a gate that must still wait for earlier ones.
_WAITING_WEIGHT = 0.85
# A gate that has run is worth more than its price, since it needs no more SWAPs.
_WORK_WEIGHT = 1.6 * GATE_PRICE
# Both ends of a gate can move at once, so a hop takes less than a SWAP's time.
_HOP_TICKS = 52
# A gate whose qubits are busy for this long loses one rank.
_TICKS_PER_RANK = 2 * TICKS
# The expected end is a soft maximum, so that a chain of gates counts before it has become the longest.
_SOFTNESS = 7 * TICKS
_FADING = np.exp(-np.arange(10 * _SOFTNESS) / _SOFTNESS)


class Queue(NamedTuple):
    """The children that wait for their turn."""

    children: Integers  # [bucket, k]
    sizes: Integers  # [bucket]
    cutoffs: Integers  # [bucket]: a new child is dropped unless it sorts before this


class Lookahead(NamedTuple):
    """Scratch space for what lies ahead of one state. A child differs from it in a few steps only."""

    listed: Integers  # The next steps, in the agenda's order
    keys: Integers  # The sort keys of the listed steps, padded to whole vectors
    steps: Integers  # [rank]
    weights: NDArray[np.float64]  # [rank]
    hops: Integers  # [rank]
    ends: Integers  # [rank]: when that step would let the circuit end
    ranks: Integers  # [qubit]: a bit for the rank of each of its steps
    child_ends: Integers  # A child's expected ends: one for each rank, and then one for each qubit
    helps: NDArray[np.bool_]  # [coupler]: whether a SWAP there brings one of the first gates nearer

    @classmethod
    def empty(cls, patch: Patch) -> Lookahead:
        listed, steps, hops, ends = np.zeros((4, _RANK_COUNT), np.int64)
        ranks, child_ends = np.zeros_like(patch.degree), np.zeros(_RANK_COUNT + len(patch.degree), np.int64)
        keys, helps = np.zeros(32, np.int64), np.zeros(len(patch.couplers), bool)
        return cls(listed, keys, steps, np.zeros_like(_WEIGHTS), hops, ends, ranks, child_ends, helps)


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
    log: Integers,
) -> int:
    """Build the best of the sorted ``children`` as states in ``places``, leaving out repeats.

    The children that were built move to the front, and their number is returned.
    """
    agenda, patch, pool, places, children, seen, woken, log = borrowed(
        (agenda, patch, pool, places, children, seen, woken, log)
    )
    count = 0
    for rank in range(len(children)):
        parent, move = unpack(children[rank])
        state = places[count]
        _copy(pool[parent], state)
        moves.make_move(agenda, patch, state, move, zeroed, woken, log)
        # A turn always keeps one state, so that the search cannot die out.
        if _is_new(state, len(patch.degree), seen) or (count == 0 and rank == len(children) - 1):
            children[count] = children[rank]
            count += 1
            if count == len(places):
                break
    return count


@inner_kernel
def _copy(source: State, state: State) -> None:
    for cell in range(state.size):
        state.flat[cell] = source.flat[cell]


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
    tick_price: float,
    lookahead: Lookahead,
    queue: Queue,
    turn: int,
    child: State,
    woken: Integers,
    no_log: Integers,
) -> None:
    """Queue the children of ``count`` states: each vertex that can run, and each SWAP that helps.

    A SWAP helps if it brings one of the next ``reach`` gates nearer. Any other would fill the beam with
    copies of the best state that differ only far from any gate.
    """
    agenda, patch, pool, lookahead, queue, child, woken, no_log = borrowed(
        (agenda, patch, pool, lookahead, queue, child, woken, no_log)
    )
    couplers = len(patch.couplers)
    for parent in range(first, first + count):
        state = pool[parent]
        ahead = _look_ahead(agenda, state, reach > 1, lookahead)
        distances = _measure_next_steps(agenda, patch, state, ahead, lookahead)
        _find_helpful_swaps(agenda, patch, state, min(reach, ahead), lookahead)
        for choice in range(couplers + len(patch.degree)):
            if choice < couplers:
                first_move, ways = choice, 1 if lookahead.helps[choice] else 0
            else:
                first_move = couplers + (choice - couplers) * len(ORDERS)
                ways = len(ORDERS) if _is_lined_up(agenda, patch, state, choice - couplers) else 0
            for move in range(first_move, first_move + ways):
                _copy(state, child)
                moves.make_move(agenda, patch, child, move, zeroed, woken, no_log)
                score = distances + _score(agenda, patch, state, child, lookahead, ahead, tick_price)
                _offer(queue, turn, child[TOTALS, SPENT], score, parent, move)


@inner_kernel
def _look_ahead(agenda: Agenda, state: State, by_clock: bool, lookahead: Lookahead) -> int:
    """Rank the next steps, and return their number."""
    steps, keys, count = lookahead.listed, lookahead.keys, 0
    for step in range(unsigned(state[TOTALS, HEAD]), len(agenda.cost)):
        steps[count] = step
        count += (agenda.cost[step] != 0) & ~moves.is_done(agenda, state, step)
        if count == _RANK_COUNT:
            break
    for k in range(len(keys)):
        keys[k] = NO_CUTOFF
    for k in range(unsigned(count)):
        a, b, c = moves.step_sites(agenda, state[SITE], unsigned(steps[k]))
        keys[k] = (k * _TICKS_PER_RANK + by_clock * _free_at(state, a, b, c)) * _RANK_COUNT + k
    # Ranking by counting beats sorting here, since it has no branch that the processor could mispredict.
    for k in range(unsigned(count)):
        rank = 0
        for other in range(len(keys)):
            rank += keys[other] < keys[k]
        lookahead.steps[rank] = steps[k]
    return unsigned(count)


@inner_kernel
def _measure_next_steps(
    agenda: Agenda, patch: Patch, state: State, ahead: int, lookahead: Lookahead
) -> float:
    """Fill in the lookahead for its steps, and return their weighted distances."""
    for qubit in range(len(lookahead.ranks)):
        lookahead.ranks[qubit] = 0
    distances = 0.0
    for rank in range(ahead):
        step = unsigned(lookahead.steps[rank])
        is_ready = True
        for operand in range(3):
            qubit = agenda.qubits[step, operand]
            if qubit >= 0:
                lookahead.ranks[qubit] |= 1 << rank
                is_ready &= moves.open_slot(agenda, state, qubit) == agenda.slots[step, operand]
        lookahead.weights[rank] = _WEIGHTS[rank] * (1.0 if is_ready else _WAITING_WEIGHT)
        lookahead.hops[rank], lookahead.ends[rank] = _hops_and_end(agenda, patch, state, step)
        distances += lookahead.weights[rank] * lookahead.hops[rank]
    return distances


@inner_kernel
def _hops_and_end(agenda: Agenda, patch: Patch, state: State, step: int) -> tuple[int, int]:
    a, b, c = moves.step_sites(agenda, state[SITE], step)
    hops = moves.excess(patch, a, b, c)
    return hops, _free_at(state, a, b, c) + hops * _HOP_TICKS + agenda.span[step] + agenda.after[step]


@inner_kernel
def _find_helpful_swaps(agenda: Agenda, patch: Patch, state: State, reach: int, lookahead: Lookahead) -> None:
    for coupler in range(len(patch.couplers)):
        lookahead.helps[coupler] = False
    # Rank -1 stands for the oldest gate. It always counts, since it is sure to be ready.
    for rank in range(-1 if reach else 0, reach):
        step = unsigned(lookahead.steps[rank] if rank >= 0 else state[TOTALS, HEAD])
        a, b, c = moves.step_sites(agenda, state[SITE], step)
        now = moves.excess(patch, a, b, c)
        for _ in range(2 if c == b else 3):
            for k in range(patch.degree[a]):
                site = unsigned(patch.neighbours[a, k])
                if site != b and site != c and moves.excess(patch, site, b, c) < now:
                    lookahead.helps[patch.links[a, k]] = True
            a, b, c = (b, a, a) if c == b else (b, c, a)


@inner_kernel
def _score(
    agenda: Agenda,
    patch: Patch,
    parent: State,
    state: State,
    lookahead: Lookahead,
    ahead: int,
    tick_price: float,
) -> float:
    """The score of ``state``, minus its parent's weighted hops.

    Only the steps of qubits that have moved or run a gate since the parent are measured again.
    """
    score = state[TOTALS, PAID] - state[TOTALS, PROGRESS] * _WORK_WEIGHT
    ends, changed, done = lookahead.child_ends, 0, 0
    for rank in range(ahead):
        ends[rank] = lookahead.ends[rank]
    for qubit in range(unsigned(len(patch.degree))):
        site = unsigned(state[SITE, qubit])
        ends[ahead + qubit] = state[CLOCK, site] + state[TAIL, qubit]
        differs = (site != parent[SITE, qubit]) | (state[CLOCK, site] != parent[CLOCK, site])
        changed |= lookahead.ranks[qubit] * differs
    while changed:
        rank = unsigned(_EXPONENTS[unsigned(changed & -changed) % _PRIME])
        changed &= changed - 1
        step = unsigned(lookahead.steps[rank])
        hops, end = _hops_and_end(agenda, patch, state, step)
        is_done = moves.is_done(agenda, state, step)
        score += lookahead.weights[rank] * (hops * (1 - is_done) - lookahead.hops[rank])
        ends[rank] = -len(_FADING) if is_done else end
        done += is_done
    # Each finished step will read the last entry of _FADING below, so take that off in advance.
    latest, total = 0, -done * _FADING[-1]
    for k in range(unsigned(ahead + len(patch.degree))):
        latest = max(latest, ends[k])
    for k in range(unsigned(ahead + len(patch.degree))):
        total += _FADING[unsigned(min(latest - ends[k], len(_FADING) - 1))]
    return score + tick_price * (latest + _SOFTNESS * math.log(total))


@inner_kernel
def _free_at(state: State, a: int, b: int, c: int) -> int:
    return max(state[CLOCK, a], state[CLOCK, b], state[CLOCK, c])


@inner_kernel
def _is_lined_up(agenda: Agenda, patch: Patch, state: State, middle: int) -> bool:
    """Whether a vertex can run now with this qubit in the middle."""
    step = agenda.lone[moves.open_slot(agenda, state, middle)]
    if step < 0 or agenda.cost[step] == 0:
        return False
    left, right = moves.vertex_ends(agenda, step, middle)
    hops = patch.distance[state[SITE, middle]]
    return (
        hops[state[SITE, left]] == 1 and hops[state[SITE, right]] == 1 and moves.is_ready(agenda, state, step)
    )


@inner_kernel
def _offer(queue: Queue, turn: int, spent: int, score: float, parent: int, move: int) -> None:
    bucket = min(max(spent, turn + 1), turn + RING - 1) % RING
    child = (int(score) << PARENT_BITS | parent) << MOVE_BITS | move
    if child < queue.cutoffs[bucket]:
        children = queue.children[bucket]
        children[queue.sizes[bucket]] = child
        queue.sizes[bucket] += 1
        if queue.sizes[bucket] == len(children):
            queue.sizes[bucket] //= 2
            queue.cutoffs[bucket] = _partition(children, queue.sizes[bucket])


@inner_kernel
def _partition(words: Integers, rank: int) -> int:
    """Move the ``rank`` smallest words to the front and return the next, without allocating."""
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
