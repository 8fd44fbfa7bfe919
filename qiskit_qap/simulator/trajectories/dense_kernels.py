"""Kernels that apply Pauli rotations to a state vector, and differentiate them.

An *operation* mixes each amplitude with that of one other basis state::

    new[b] = A[b] * old[b] + B[b] * old[b ^ x]

Its *table* holds A and B once for each *place*, and the place of b is a linear function of b's bits.

A *group* of commuting rotations ``exp(-i t[k] P[k] / 2)``, whose Paulis share the X part x and have the Z
parts ``z[k]``, is one operation. With ``h[b] = sum over k of (-1)**parity(b & z[k]) * t[k] / 2``, which a
Walsh-Hadamard transform gives for all places at once, it has::

    A = cos h - i sin h,  B = 0           if x is 0
    A = cos h,            B = -sin h      if x and z overlap in an odd number of bits
    A = cos h,            B = -i sin h    otherwise

A *block* of groups that flip the same bits or none, such as a whole multi-controlled gate, is one operation
too. Its table is laid out as a small state, which evolves under the block's groups by the same kernel. A
controlled gate that no error struck leaves most places as they are, so their rows are skipped.

A state is an array ``[2 * row + part, lane]``, where the part is 0 for real and 1 for imaginary. A table has
four vectors for each place: the real and imaginary parts of A, and then those of B.
"""

from typing import Any, NamedTuple

import numpy as np

from qiskit_qap.simulator.kernels.amplitudes import probability, scale
from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    LANES,
    Array,
    Vec,
    add_to,
    cos_sin,
    exchange_lanes,
    inline,
    kernel,
    lanes_above,
    load,
    lowest_bit,
    signed_by_lane,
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
from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.borrowing import borrowed

#: No state that fits in memory has more bits in the number of a row.
ROW_BITS = 32
#: A block or a group.
OPERATION = np.dtype(
    [
        # How many rows of the state it acts on. The later ones are still 0.
        ("rows", "i4"),
        # The bits that it flips in the number of a row, of a lane, and of a place in its table.
        ("x_row", "i4"),
        ("x_lane", "i4"),
        ("x_place", "i4"),
        # The highest bit of x_row, which is 0 in the first row of each pair that it mixes.
        ("pivot", "i4"),
        # The size of its table.
        ("places", "i4"),
        # The range of a block's groups, or of a group's rotations.
        ("first", "i4"),
        ("stop", "i4"),
        # Of a group: which of a place's four vectors holds -sin h, and whether any angle is a parameter.
        ("kind", "i4"),
        ("varies", "i4"),
        # The bits of the place that change when the count of pairs carries into each of its bits.
        ("place_changes", "i4", ROW_BITS),
    ]
)
#: A rotation's step, and its Z part on the places of its group's table and on the lanes.
ROTATION = np.dtype([("step", "i4"), ("z_place", "i4"), ("z_lane", "i4")])

# The square of what rounding leaves in a table's entry where rotations cancel.
_ROUNDING = 1e-12

# A record of the type OPERATION.
_Operation = Any
_Complex = tuple[Vec, Vec]


class DensePlan(NamedTuple):
    """A circuit as blocks of groups of rotations. A block of one group has no table of its own.

    Attributes:
        batched: Whether the lanes hold as many trajectories. Otherwise they are the lowest bits of one.
    """

    blocks: Array
    groups: Array
    rotations: Array
    batched: bool


class DenseSpace(NamedTuple):
    """A state, the tables of one block and of one group, and half of each step's angle as ``[step, lane]``.

    A second one holds the adjoint of each of these in a sweep back, and the tangent of each in forward mode.
    """

    state: Singles
    block_table: Singles
    group_table: Singles
    half_angles: Singles


@inline
def _get(array: Array, row: int) -> _Complex:
    return load(array, 2 * row), load(array, 2 * row + 1)


@inline
def _exchange(value: _Complex, lanes: int) -> _Complex:
    # Most operations flip no bit of a lane's number, and without AVX-512 an exchange takes many shuffles.
    return (exchange_lanes(value[0], lanes), exchange_lanes(value[1], lanes)) if lanes else value


@inline
def _combine(table: Array, place: int, own: _Complex, other: _Complex, lanes: int, mixes: int) -> _Complex:
    """``A * own + B * other``, where B counts only if the operation ``mixes``."""
    a = _get(table, 2 * place)
    real, imaginary = a[0] * own[0] - a[1] * own[1], a[0] * own[1] + a[1] * own[0]
    if not mixes:
        return real, imaginary
    b, other = _get(table, 2 * place + 1), _exchange(other, lanes)
    return real + b[0] * other[0] - b[1] * other[1], imaginary + b[0] * other[1] + b[1] * other[0]


@inline
def _add(array: Array, row: int, value: _Complex) -> None:
    add_to(array, 2 * row, value[0])
    add_to(array, 2 * row + 1, value[1])


@inline
def _add_outer(table: Array, place: int, adjoint: _Complex, own: _Complex, other: _Complex) -> None:
    """Add ``adjoint * conj(own)`` to a place's A, and ``adjoint * conj(other)`` to its B."""
    _add(table, 2 * place, _times_conjugate(adjoint, own))
    _add(table, 2 * place + 1, _times_conjugate(adjoint, other))


@inline
def _times_conjugate(value: _Complex, factor: _Complex) -> _Complex:
    return value[0] * factor[0] + value[1] * factor[1], value[1] * factor[0] - value[0] * factor[1]


@inline
def _copy(source: Array, target: Array) -> None:
    for row in range(len(source)):
        store(target, row, load(source, row))


@inline
def _survey(operation: _Operation, table: Array, idle: float) -> tuple[int, int]:
    """A mask of the places, modulo 64, at which the operation acts, and whether any B differs from 0.

    It does not act on a pair whose rows both have ``A = idle`` and ``B = 0``.
    """
    acting = mixes = 0
    for place in range(operation.places):
        a, b = _get(table, 2 * place), _get(table, 2 * place + 1)
        moved, change = b[0] * b[0] + b[1] * b[1], a[0] - idle
        mixes |= lanes_above(moved, _ROUNDING)
        if lanes_above(moved + change * change + a[1] * a[1], _ROUNDING):
            acting |= 1 << (place & 63) | 1 << ((place ^ operation.x_place) & 63)
    return acting, mixes


@inline
def _write(state: Array, sums: Array | None, row: int, value: _Complex) -> None:
    if sums is None:
        store(state, 2 * row, value[0])
        store(state, 2 * row + 1, value[1])
    else:
        _add(sums, row, value)


@inline
def _pass(
    operation: _Operation,
    table: Array,
    state: Array,
    sums: Array | None,
    acting: int,
    mixes: bool,
    lanes: int,
    x_row: int,
) -> None:
    place, x_place, above = 0, operation.x_place, -operation.pivot
    for pair in range(operation.rows >> (x_row > 0)):
        if acting >> (place & 63) & 1:
            row = pair + (pair & above)
            low, high = _get(state, row), _get(state, row ^ x_row)
            _write(state, sums, row, _combine(table, place, low, high, lanes, mixes))
            if x_row:
                _write(state, sums, row ^ x_row, _combine(table, place ^ x_place, high, low, lanes, mixes))
        place ^= operation.place_changes[np.uint64(lowest_bit(~pair))]


@kernel
def _apply(operation: _Operation, table: Array, state: Array, sums: Array | None) -> None:
    """Apply the operation to ``state``. With ``sums``, add the result to those and leave the state."""
    acting, mixes = _survey(operation, table, 1.0 if sums is None else 0.0)
    x_row, lanes, shared = operation.x_row, operation.x_lane, (operation, table, state, sums, acting)
    if not acting:
        return
    # Each of the common cases gets a loop of its own, with no branches and with constant shuffles.
    if not mixes:
        _pass(*shared, False, 0, x_row)
    elif x_row and not lanes:
        _pass(*shared, True, 0, x_row)
    elif x_row or lanes & lanes - 1:
        _pass(*shared, True, lanes, x_row)
    elif lanes == 1:
        _pass(*shared, True, 1, 0)
    elif lanes == 2:
        _pass(*shared, True, 2, 0)
    elif lanes == 4:
        _pass(*shared, True, 4, 0)
    else:
        _pass(*shared, True, 8, 0)


@kernel
def _correlate(operation: _Operation, state: Array, adjoint: Array, table: Array) -> None:
    """Fill ``table`` with the gradient over the table of such an operation, if it acted on ``state`` now."""
    x_row, lanes, x_place, above = operation.x_row, operation.x_lane, operation.x_place, -operation.pivot
    fill(table, 4 * operation.places, 0.0)
    place = 0
    for pair in range(operation.rows >> (x_row > 0)):
        row = pair + (pair & above)
        low, high = _get(state, row), _get(state, row ^ x_row)
        _add_outer(table, place, _get(adjoint, row), low, _exchange(high, lanes))
        if x_row:
            _add_outer(table, place ^ x_place, _get(adjoint, row ^ x_row), high, _exchange(low, lanes))
        place ^= operation.place_changes[np.uint64(lowest_bit(~pair))]


@inline
def _hadamard(table: Array, places: int) -> None:
    """The Walsh-Hadamard transform over the places, of each place's first vector."""
    half = 1
    while half < places:
        for pair in range(places >> 1):
            low = 4 * (pair + (pair & -half))
            left, right = load(table, low), load(table, low + 4 * half)
            store(table, low, left + right)
            store(table, low + 4 * half, left - right)
        half *= 2


@kernel
def _add_up_angles(group: _Operation, rotations: Array, half_angles: Array, table: Array) -> None:
    """Clear a group's table, and put each place's angle h into its first vector."""
    fill(table, 4 * group.places, 0.0)
    for rotation in rotations[group.first : group.stop]:
        add_to(table, 4 * rotation.z_place, signed_by_lane(load(half_angles, rotation.step), rotation.z_lane))
    _hadamard(table, group.places)


@kernel
def _tabulate(group: _Operation, rotations: Array, half_angles: Array, table: Array) -> None:
    rotations, half_angles, table = borrowed((rotations, half_angles, table))
    _add_up_angles(group, rotations, half_angles, table)
    for place in range(group.places):
        cos, sin = cos_sin(load(table, 4 * place))
        store(table, 4 * place, cos)
        store(table, 4 * place + group.kind, 0.0 - sin)


@inline
def _has_table(block: _Operation) -> bool:
    return block.stop - block.first > 1


@inline
def _set_identity(block: _Operation, table: Array) -> None:
    fill(table, 4 * block.places, 0.0)
    for place in range(block.places):
        store(table, 4 * place, splat(table, 1.0))


@kernel
def _apply_groups(plan: DensePlan, block: _Operation, space: DenseSpace, target: Array) -> None:
    """Multiply out the block's table in ``target``. A block without one acts on ``target`` as the state."""
    plan, space, target = borrowed((plan, space, target))
    if _has_table(block):
        _set_identity(block, target)
    for group in plan.groups[block.first : block.stop]:
        _tabulate(group, plan.rotations, space.half_angles, space.group_table)
        _apply(group, space.group_table, target, None)


@kernel
def _load_angles(plan: DensePlan, batch: Batch, first: int, count: int, half_angles: Array) -> None:
    """Fill ``half_angles`` for ``count`` trajectories from ``first`` on, as their errors leave them."""
    for lane in range(count):
        angles, flips = batch.angles[batch.rows[first + lane]], batch.flips[batch.chosen[first + lane]]
        for step in range(np.uint64(len(angles))):
            half = angles[step] * np.float32(0.5 - flips[step])
            if plan.batched:
                half_angles[step, lane] = half
            else:
                store(half_angles, step, splat(half_angles, half))


@inline
def _start(state: Array, count: int) -> None:
    """Put ``count`` trajectories into the basis state 0."""
    fill(state, len(state), 0.0)
    state[0, :count] = 1.0


@kernel
def evolve(plan: DensePlan, first: int, stop: int, space: DenseSpace, state: Array) -> None:
    """Apply the blocks from ``first`` to ``stop`` to ``state``, at the angles in ``space``."""
    plan, space, state = borrowed((plan, space, state))
    for block in plan.blocks[first:stop]:
        _apply_groups(plan, block, space, space.block_table if _has_table(block) else state)
        if _has_table(block):
            _apply(block, space.block_table, state, None)


@inline
def _real_part(plan: DensePlan, key: int, lane: int) -> tuple[np.uint64, np.uint64]:
    """The index in a state of the real amplitude of the basis state ``key``, in a batch's ``lane``."""
    if plan.batched:
        return np.uint64(2 * key), np.uint64(lane)
    return np.uint64(2 * (key >> LANE_BITS)), np.uint64(key & LANES - 1)


@kernel
def sample(
    plan: DensePlan,
    batch: Batch,
    order: Indices,
    first_errors: Indices,
    starts: Indices,
    draws: Floats,
    space: DenseSpace,
    intact: Singles,
    running: Floats,
    keys: Masks,
) -> None:
    """Draw a basis state into ``keys`` for each shot. Trajectory t has the shots from ``starts[t]`` on.

    Trajectories run in ``order``: by row, and then by their first block with an error, ``first_errors[t]``.
    Up to that block they all share the ``intact`` state, which therefore runs once for each row.
    """
    plan, batch, space, intact, running = borrowed((plan, batch, space, intact, running))
    state, intact_row, reached = space.state, -1, 0
    for first in order:
        count = min(LANES if plan.batched else 1, len(batch.chosen) - first)
        _load_angles(plan, batch, first, count, space.half_angles)
        if plan.batched or batch.rows[first] != intact_row:
            _start(intact, count)
            intact_row, reached = batch.rows[first], 0
        evolve(plan, reached, first_errors[first], space, intact)
        reached = first_errors[first]
        _copy(intact, state)
        evolve(plan, reached, len(plan.blocks), space, state)
        for row in range(len(state) // 2):
            store(state, 2 * row, probability(state, row))
        for lane in range(count):
            weight = 0.0
            for key in range(len(running)):
                weight += state[_real_part(plan, key, lane)]
                running[key] = weight
            for shot in range(starts[first + lane], starts[first + lane + 1]):
                keys[shot] = first_above(running, len(running), weight * draws[shot, 0])


@kernel
def _undo_groups(
    plan: DensePlan, block: _Operation, space: DenseSpace, adjoints: DenseSpace, state: Array, adjoint: Array
) -> None:
    """Take back a block's groups, and leave the gradients over their angles in ``adjoints.half_angles``."""
    plan, space, adjoints = borrowed((plan, space, adjoints))
    for group in plan.groups[block.first : block.stop][::-1]:
        if group.varies:
            # A little more of h changes only the vector that holds -sin h.
            _correlate(group, state, adjoint, adjoints.group_table)
            by_place = adjoints.group_table[group.kind :]
            _hadamard(by_place, group.places)
            for rotation in plan.rotations[group.first : group.stop]:
                gradient = signed_by_lane(load(by_place, 4 * rotation.z_place), rotation.z_lane)
                store(adjoints.half_angles, rotation.step, 0.0 - gradient)
        _tabulate(group, plan.rotations, space.half_angles, space.group_table)
        _apply(group, space.group_table, state, None)
        _apply(group, space.group_table, adjoint, None)


@kernel
def _sweep_back(plan: DensePlan, space: DenseSpace, adjoints: DenseSpace) -> None:
    """Take back all blocks on the state and its adjoint. The angles in ``space`` must be negated."""
    plan, space, adjoints = borrowed((plan, space, adjoints))
    for block in plan.blocks[::-1]:
        if _has_table(block):
            # The identity stands for the state in the small sweep, and ends as the table of the inverse.
            _correlate(block, space.state, adjoints.state, adjoints.block_table)
            _set_identity(block, space.block_table)
            _undo_groups(plan, block, space, adjoints, space.block_table, adjoints.block_table)
            _apply(block, space.block_table, space.state, None)
            _apply(block, space.block_table, adjoints.state, None)
        else:
            _undo_groups(plan, block, space, adjoints, space.state, adjoints.state)


@kernel
def find_gradients(
    plan: DensePlan,
    batch: Batch,
    observable: BitObservable,
    words: Indices,
    inverted: Indices,
    space: DenseSpace,
    adjoints: DenseSpace,
    final: Singles,
    gradients: Singles,
) -> None:
    """Fill ``gradients[trajectory, sum, step]`` by the adjoint method.

    The basis state b is measured as the bits of ``words[b] ^ inverted[trajectory]``.
    """
    plan, batch, observable, space, adjoints = borrowed((plan, batch, observable, space, adjoints))
    at_once, adjoint, by_step = LANES if plan.batched else 1, adjoints.state, adjoints.half_angles
    for first in range(0, len(batch.chosen), at_once):
        count = min(at_once, len(batch.chosen) - first)
        _load_angles(plan, batch, first, count, space.half_angles)
        _start(final, count)
        evolve(plan, np.intp(0), len(plan.blocks), space, final)
        for step in range(len(by_step)):
            store(space.half_angles, step, 0.0 - load(space.half_angles, step))
        for which in range(observable.sums):
            for lane in range(count):
                row, errors = batch.rows[first + lane], inverted[first + lane]
                for key in range(len(words)):
                    adjoint[_real_part(plan, key, lane)] = value_of(
                        observable, row, which, words[key] ^ errors
                    )
            _copy(final, space.state)
            for row in range(len(adjoint) // 2):
                scale(space.state, row, load(adjoint, 2 * row), adjoint)
            _sweep_back(plan, space, adjoints)
            for lane in range(count):
                for step in range(len(by_step)):
                    gradient = by_step[step, lane] if plan.batched else total(load(by_step, step))
                    gradients[first + lane, which, step] = gradient


@kernel
def _apply_with_tangent(
    operation: _Operation, table: Array, table_tangent: Array, state: Array, tangent: Array
) -> None:
    """An operation is linear in its table and in the state, so the product rule gives the new tangent."""
    _apply(operation, table, tangent, None)
    _apply(operation, table_tangent, state, tangent)
    _apply(operation, table, state, None)


@kernel
def evolve_with_tangent(
    plan: DensePlan, first: int, stop: int, space: DenseSpace, tangents: DenseSpace
) -> None:
    """Apply the blocks from ``first`` to ``stop`` to ``space.state``, and differentiate them in forward mode.

    ``tangents.state`` gets the state's derivative along the direction ``tangents.half_angles``.
    """
    plan, space, tangents = borrowed((plan, space, tangents))
    table, table_tangent = space.group_table, tangents.group_table
    fill(tangents.state, len(tangents.state), 0.0)
    for block in plan.blocks[first:stop]:
        target, tangent = space.state, tangents.state
        if _has_table(block):
            target, tangent = space.block_table, tangents.block_table
            _set_identity(block, target)
            fill(tangent, len(tangent), 0.0)
        for group in plan.groups[block.first : block.stop]:
            _tabulate(group, plan.rotations, space.half_angles, table)
            _add_up_angles(group, plan.rotations, tangents.half_angles, table_tangent)
            for cos in range(0, 4 * group.places, 4):
                rate, sin = load(table_tangent, cos), cos + group.kind
                store(table_tangent, cos, rate * load(table, sin))
                store(table_tangent, sin, -1.0 * rate * load(table, cos))
            _apply_with_tangent(group, table, table_tangent, target, tangent)
        if _has_table(block):
            _apply_with_tangent(block, target, tangent, space.state, tangents.state)


@kernel
def list_values(observable: BitObservable, words: Indices, values: Singles) -> None:
    """Fill ``values[sum, basis state]`` for the observable's first row, given each state's measured bits."""
    observable = borrowed(observable)
    for which in range(observable.sums):
        for key in range(len(words)):
            values[which, key] = value_of(observable, np.intp(0), which, words[key])
