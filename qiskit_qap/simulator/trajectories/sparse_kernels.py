"""Kernels that apply Pauli rotations to a list of basis states, and differentiate them.

A *group* is a set of commuting rotations ``exp(-i t[k] P[k] / 2)``, whose Paulis share the X part x and have
the Z parts ``z[k]``. With ``h[b] = sum over k of (-1)**parity(b & z[k]) * t[k] / 2``, it gives::

    new[b] = exp(-i h[b]) * old[b]                          if x is 0
    new[b] = cos h[b] * old[b] - sin h[b] * old[b ^ x]      if x and z overlap in an odd number of bits
    new[b] = cos h[b] * old[b] - i sin h[b] * old[b ^ x]    otherwise

The basis state ``b ^ x`` joins the list only where ``sin h[b]`` is not 0, and one leaves it when its
amplitude vanishes. The gradient over ``t[k]`` is ``Im <adjoint| P[k] |state>``, taken just after the group.

An *entry* is a position in the list, and its *key* is its basis state. Amplitudes are an array
``[2 * row + part, lane]`` with one entry in each lane, where the part is 0 for real and 1 for imaginary.
"""

from typing import NamedTuple

import numpy as np

from qiskit_qap.simulator.kernels.amplitudes import overlap, probability, scale, shift_phase
from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    LANES,
    Array,
    Vec,
    cos_sin,
    inline,
    kernel,
    lanes_above,
    lanes_with_key,
    load,
    lowest_bit,
    odd,
    signed_by_key,
    splat,
    store,
    total,
)
from qiskit_qap.simulator.trajectories.common_kernels import (
    Batch,
    BitObservable,
    Singles,
    fill,
    first_above,
    value_of,
)
from qiskit_qap.simulator.trajectories.frame import Masks
from qiskit_qap.simulator.trajectories.ordering import DIAGONAL, ODD
from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.borrowing import borrowed

# An entry with a lower probability leaves the list.
_NEGLIGIBLE_WEIGHT = 1e-12
# Shots with the same errors share one whole state, if it has at most this many entries for each of them.
_ENTRIES_PER_SHOT = 32
_HASH = np.uint64(0x9E3779B97F4A7C15)
# From this many entries on, pairs are found by a hash table. Fewer keys are faster to compare all at once.
_HASH_FROM = 48
# What a kernel returns in place of a size or a count if the list has run out of room.
_OUTGROWN = -1
# A shot measures bits early only in a state of more entries, since a smaller one would get no faster.
_COLLAPSE_FROM = 8
# Row k has 1 in its first k lanes, and 0 in the others.
_FIRST_LANES = np.tri(LANES + 1, LANES, -1, dtype=np.float32)


class SparsePlan(NamedTuple):
    """A circuit as groups of rotations.

    Attributes:
        x: Each group's X part.
        kind: Each group's kind, as in :mod:`ordering`.
        live: For shots, the groups after each one change only the bits below this. For gradients, the groups
            before it do.
        starts: Where each group's rotations begin in ``step`` and ``z``, and then where the last ones end.
        step: Each rotation's step.
        z: Each rotation's Z part.
    """

    x: Masks
    kind: Indices
    live: Indices
    starts: Indices
    step: Indices
    z: Masks


class SparseSpace(NamedTuple):
    """A list of basis states, and the work space of its kernels.

    Attributes:
        keys: Each entry's basis state.
        amplitudes: They are 0 past the last entry, as are those of the ``adjoint``.
        half_angles: Half of each step's angle, flat.
        sines: The cosine and the sine of each entry's h, laid out as amplitudes are.
        active: The entries that the present group turns.
        partners: The entry with which it mixes each of those, or -1.
        table: A hash table of entries.
        running: The cumulative probability of the entries.
    """

    keys: Masks
    amplitudes: Singles
    adjoint: Singles
    half_angles: Singles
    sines: Singles
    active: Indices
    partners: Indices
    table: Indices
    running: Floats


@inline
def _rows(size: int) -> int:
    return (size + LANES - 1) >> LANE_BITS


@inline
def _at(entry: int, part: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(2 * (entry >> LANE_BITS) + part), np.uint64(entry & LANES - 1)


@inline
def _get(array: Array, entry: int) -> tuple[float, float]:
    return array[_at(entry, 0)], array[_at(entry, 1)]


@inline
def _put(array: Array, entry: int, real: float, imaginary: float) -> None:
    array[_at(entry, 0)], array[_at(entry, 1)] = real, imaginary


@inline
def _weight(array: Array, entry: int) -> float:
    real, imaginary = _get(array, entry)
    return real * real + imaginary * imaginary


@inline
def _cos_sin_of_row(plan: SparsePlan, group: int, state: SparseSpace, row: int) -> tuple[Vec, Vec]:
    """The cosine and the sine of h, for the entries of one row."""
    h = splat(state.half_angles, 0.0)
    for member in range(np.uint64(plan.starts[group]), np.uint64(plan.starts[group + 1])):
        angle = splat(state.half_angles, state.half_angles.flat[np.uint64(plan.step[member])])
        h = h + signed_by_key(state.keys, row, plan.z[member], angle)
    return cos_sin(h)


@inline
def _load_angles(batch: Batch, trajectory: int, state: SparseSpace, factor: float) -> None:
    """Fill ``half_angles`` with ``factor`` times the angles as the trajectory's errors leave them."""
    angles, flips = batch.angles[batch.rows[trajectory]], batch.flips[batch.chosen[trajectory]]
    for step in range(np.uint64(len(angles))):
        state.half_angles.flat[step] = angles[step] * np.float32(-factor if flips[step] else factor)


@inline
def _pair_up(state: SparseSpace, size: int, count: int, x: np.uint64) -> None:
    """For each of the first ``count`` active entries, find the one with the key ``key ^ x``, or -1."""
    keys, active, table, slots = state.keys, state.active, state.table, 2
    if size < _HASH_FROM:
        for position in range(np.uint64(count)):
            entry, found = np.uint64(active[position]), 0
            for row in range(_HASH_FROM // LANES):
                found |= lanes_with_key(keys, row, keys[entry] ^ x) << row * LANES
            found &= (1 << size) - 1
            state.partners[entry] = lowest_bit(found) if found else -1
        return
    while slots < 4 * count:
        slots *= 2
    for slot in range(np.uint64(slots)):
        table[slot] = -1
    for position in range(np.uint64(count)):
        entry = active[position]
        key = keys[np.uint64(entry)]
        slot = (min(key, key ^ x) * _HASH >> np.uint64(32)) & np.uint64(slots - 1)
        while table[slot] >= 0 and keys[np.uint64(table[slot])] != key ^ x:
            slot = (slot + np.uint64(1)) & np.uint64(slots - 1)
        partner = state.partners[np.uint64(entry)] = table[slot]
        if partner < 0:
            table[slot] = entry
        else:
            state.partners[np.uint64(partner)] = entry


@inline
def _mix(array: Array, entry: int, partner: int, kind: int, cos: float, sin: float) -> bool:
    """Rotate a pair of entries, and return whether either is left with a negligible amplitude."""
    (a, b), (c, d) = _get(array, entry), _get(array, partner)
    if kind == ODD:
        a, b, c, d = cos * a - sin * c, cos * b - sin * d, cos * c + sin * a, cos * d + sin * b
    else:
        a, b, c, d = cos * a + sin * d, cos * b - sin * c, cos * c + sin * b, cos * d - sin * a
    _put(array, entry, a, b)
    _put(array, partner, c, d)
    return min(a * a + b * b, c * c + d * d) < _NEGLIGIBLE_WEIGHT


@inline
def _rotate(plan: SparsePlan, group: int, state: SparseSpace, size: int, both: bool) -> int:
    """Apply a group to the amplitudes, and to the adjoint if ``both``, and return the new size."""
    kind, x, count = plan.kind[group], plan.x[group], 0
    amplitudes, adjoint, keys = state.amplitudes, state.adjoint, state.keys
    for row in range(_rows(size)):
        cos, sin = _cos_sin_of_row(plan, group, state, row)
        if kind == DIAGONAL:
            shift_phase(amplitudes, row, cos, sin)
            if both:
                shift_phase(adjoint, row, cos, sin)
            continue
        store(state.sines, 2 * row, cos)
        store(state.sines, 2 * row + 1, sin)
        lanes = lanes_above(sin * sin - cos * 1e-12, 0.0) & (1 << min(size - row * LANES, LANES)) - 1
        while lanes:
            state.active[np.uint64(count)] = row * LANES + lowest_bit(lanes)
            count, lanes = count + 1, lanes & lanes - 1
    if not count:
        return size
    _pair_up(state, size, count, x)
    emptied = False
    for position in range(np.uint64(count)):
        entry = state.active[position]
        partner = state.partners[np.uint64(entry)]
        if partner < 0:
            partner, keys[np.uint64(size)] = size, keys[np.uint64(entry)] ^ x
            size += 1
        if partner > entry:
            cosine, sine = _get(state.sines, entry)
            emptied |= _mix(amplitudes, entry, partner, kind, cosine, sine)
            if both:
                _mix(adjoint, entry, partner, kind, cosine, sine)
    if both and plan.live[group] < 64:
        for entry in range(size):
            if keys[entry] >> np.uint64(plan.live[group]):
                _put(amplitudes, entry, 0.0, 0.0)
                _put(adjoint, entry, 0.0, 0.0)
                emptied = True
    return _prune(state, size, both) if emptied else size


@inline
def _prune(state: SparseSpace, size: int, both: bool) -> int:
    """Drop the entries with negligible amplitudes, and return the new size."""
    amplitudes, adjoint, entry = state.amplitudes, state.adjoint, 0
    while entry < size:
        if _weight(amplitudes, entry) + (_weight(adjoint, entry) if both else 0) >= _NEGLIGIBLE_WEIGHT:
            entry += 1
            continue
        size -= 1
        state.keys[entry] = state.keys[size]
        for array in (amplitudes, adjoint):
            _put(array, entry, *_get(array, size))
            _put(array, size, 0.0, 0.0)
    return size


@inline
def _add_up(state: SparseSpace, size: int) -> float:
    """Fill ``running``, and return the whole probability."""
    running = 0.0
    for entry in range(size):
        running += _weight(state.amplitudes, entry)
        state.running[np.uint64(entry)] = running
    return running


@inline
def _collapse(state: SparseSpace, size: int, live: int, draw: float) -> int:
    """Measure the bits from ``live`` up by the uniform number ``draw``, and return the new size."""
    keys, amplitudes, shift = state.keys, state.amplitudes, np.uint64(live)
    seen = keys[first_above(state.running, size, draw * _add_up(state, size))] >> shift
    kept = 0
    for entry in range(size):
        key, (real, imaginary) = keys[np.uint64(entry)], _get(amplitudes, entry)
        keys[np.uint64(kept)] = key
        _put(amplitudes, kept, real, imaginary)
        kept += key >> shift == seen
    weights = splat(amplitudes, 0.0)
    for row in range(_rows(size)):
        # This clears the entries past the kept ones by whole rows, since a row is slow to load just after
        # single numbers were stored in it.
        scale(amplitudes, row, load(_FIRST_LANES, min(max(kept - row * LANES, 0), LANES)), amplitudes)
        weights += probability(amplitudes, row)
    factor = splat(amplitudes, 1 / np.sqrt(total(weights)))
    for row in range(_rows(kept)):
        scale(amplitudes, row, factor, amplitudes)
    return kept


@inline
def _clear(array: Array, size: int) -> None:
    fill(array, 2 * _rows(size), 0.0)


@kernel
def _evolve(plan: SparsePlan, state: SparseSpace, draws: Floats, limit: int) -> tuple[int, int]:
    """Run all groups. Given ``draws``, it measures bits early, so that the state serves one shot only.

    It returns the final size, or ``_OUTGROWN`` past ``limit``, and the sum of the sizes on the way.
    """
    plan, state = borrowed((plan, state))
    state.keys[0], state.amplitudes[0, 0], size, work, live = 0, 1.0, 1, 0, len(draws)
    for group in range(len(plan.x)):
        if size > limit:
            _clear(state.amplitudes, size)
            return _OUTGROWN, work
        size = _rotate(plan, group, state, size, False)
        work += size
        if plan.live[group] < live and size > _COLLAPSE_FROM:
            live = plan.live[group]
            size = _collapse(state, size, live, draws[live])
    return size, work


@kernel
def sample(
    plan: SparsePlan, batch: Batch, starts: Indices, draws: Floats, state: SparseSpace, keys: Masks
) -> int:
    """Draw a basis state into ``keys`` for each shot. Trajectory t has the shots from ``starts[t]`` on.

    It returns the number of entries that all groups have acted on, or ``_OUTGROWN``.
    """
    plan, batch, draws, state = borrowed((plan, batch, draws, state))
    # Once a whole state has outgrown a limit, no group of shots with so low a limit tries to share one.
    room, work, outgrown = len(state.keys) // 2, 0, _ENTRIES_PER_SHOT
    for trajectory in range(len(batch.chosen)):
        _load_angles(batch, trajectory, state, 0.5)
        shot, stop = starts[trajectory], starts[trajectory + 1]
        limit = _ENTRIES_PER_SHOT * (stop - shot)
        shared = limit > outgrown
        while shot < stop:
            own = draws[shot, : 0 if shared else -1]
            size, done = _evolve(plan, state, own, min(limit, room) if shared else room)
            work += done
            if size == _OUTGROWN:
                if not shared or limit > room:
                    return _OUTGROWN
                shared, outgrown = False, limit
                continue
            weight = _add_up(state, size)
            for _ in range(stop - shot if shared else 1):
                keys[shot] = state.keys[first_above(state.running, size, weight * draws[shot, -1])]
                shot += 1
            _clear(state.amplitudes, size)
    return work


@kernel
def _group_gradients(plan: SparsePlan, group: int, state: SparseSpace, size: int, gradients: Singles) -> None:
    """Fill ``gradients[step]`` for a group's rotations, from the state and its adjoint just after it."""
    plan, state = borrowed((plan, state))
    amplitudes, adjoint, terms, kind = state.amplitudes, state.adjoint, state.sines, plan.kind[group]
    for row in range(_rows(size)):
        store(terms, 2 * row, overlap(adjoint, row, amplitudes, row))
    if kind != DIAGONAL:
        for entry in range(size):
            state.active[entry] = entry
        _pair_up(state, size, size, plan.x[group])
        for entry in range(size):
            term, partner = 0.0, state.partners[entry]
            if partner >= 0:
                (a, b), (c, d) = _get(adjoint, entry), _get(amplitudes, partner)
                term = -a * c - b * d if kind == ODD else a * d - b * c
            terms[_at(entry, 0)] = term
    for member in range(plan.starts[group], plan.starts[group + 1]):
        gradient = splat(terms, 0.0)
        for row in range(_rows(size)):
            gradient += signed_by_key(state.keys, row, plan.z[member], load(terms, 2 * row))
        gradients[plan.step[member]] = total(gradient)


@kernel
def find_gradients(
    plan: SparsePlan,
    batch: Batch,
    observable: BitObservable,
    read: Masks,
    inverted: Indices,
    state: SparseSpace,
    gradients: Singles,
) -> bool:
    """Fill ``gradients[trajectory, sum, step]`` by the adjoint method, or return False for want of room."""
    plan, batch, observable, state, gradients = borrowed((plan, batch, observable, state, gradients))
    room = len(state.keys) // 2
    for trajectory in range(len(batch.chosen)):
        for which in range(observable.sums):
            _load_angles(batch, trajectory, state, 0.5)
            size, _ = _evolve(plan, state, state.running[:0], room)
            if size == _OUTGROWN:
                return False
            for entry in range(size):
                word = inverted[trajectory]
                for bit in range(len(read)):
                    word ^= odd(state.keys[entry] & read[bit]) << bit
                value = value_of(observable, batch.rows[trajectory], which, word)
                real, imaginary = _get(state.amplitudes, entry)
                _put(state.adjoint, entry, value * real, value * imaginary)
            _load_angles(batch, trajectory, state, -0.5)
            for group in range(len(plan.x) - 1, -1, -1):
                if size > room:
                    return False
                _group_gradients(plan, group, state, size, gradients[trajectory, which])
                size = _rotate(plan, group, state, size, True)
            _clear(state.amplitudes, size)
            _clear(state.adjoint, size)
    return True
