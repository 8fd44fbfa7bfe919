"""Kernels over all basis states.

An *operation* sends the amplitude of b to ``A * (that of b) + B * (that of b ^ x)``. Its table holds A and B,
and a row's place in the table is a linear function of the row's bits. A group of rotations is one operation.
So is a *block* of groups that flip the same bits or none, such as a whole multi-controlled gate. A block's
table is laid out as a small state, and evolves under the block's groups by the same kernel.
"""

from typing import NamedTuple

import numpy as np

from qiskit_qap.simulator.kernels.amplitudes import scale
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
from qiskit_qap.simulator.trajectories.lanes import Masks, Singles, first_above
from qiskit_qap.simulator.trajectories.shots import Batch, Observable, value_of
from qiskit_qap.support import Floats, Indices

# An operation is a row of integers. Its parts are groups for a block, and members for a group. A block of
# the kind DIRECT has one group, which acts on the state itself. From STRIDES on it says how the place in the
# table changes when the count of pairs carries into each bit.
ROWS, X_ROW, X_LANE, X_PLACE, PIVOT, PLACES, FIRST, STOP, KIND, STRIDES = range(10)
DIRECT = -1

_Complex = tuple[Vec, Vec]


class DensePlan(NamedTuple):
    """``members`` holds each rotation's step, and its Z part on the table's places and on the lanes.

    If ``narrow``, the lanes are 16 trajectories, and otherwise the lowest bits of one.
    """

    blocks: Indices
    groups: Indices
    members: Indices
    narrow: bool


class DenseSpace(NamedTuple):
    """The state, the tables of a block and of a group, and ``turns[step, lane]``, or their slopes."""

    state: Singles
    block: Singles
    group: Singles
    turns: Singles


@inline
def _get(array: Array, row: int) -> _Complex:
    return load(array, 2 * row), load(array, 2 * row + 1)


@inline
def _put(array: Array, row: int, value: _Complex) -> None:
    store(array, 2 * row, value[0])
    store(array, 2 * row + 1, value[1])


@inline
def _exchange(value: _Complex, lanes: int) -> _Complex:
    return exchange_lanes(value[0], lanes), exchange_lanes(value[1], lanes)


@inline
def _combine(a: _Complex, own: _Complex, b: _Complex, other: _Complex) -> _Complex:
    real = a[0] * own[0] - a[1] * own[1] + b[0] * other[0] - b[1] * other[1]
    return real, a[0] * own[1] + a[1] * own[0] + b[0] * other[1] + b[1] * other[0]


@inline
def _times_conjugate(value: _Complex, factor: _Complex) -> _Complex:
    return value[0] * factor[0] + value[1] * factor[1], value[1] * factor[0] - value[0] * factor[1]


@inline
def _add(array: Array, row: int, value: _Complex) -> None:
    add_to(array, 2 * row, value[0])
    add_to(array, 2 * row + 1, value[1])


@inline
def _fill(array: Array, rows: int, value: float) -> None:
    for row in range(rows):
        store(array, row, splat(array, value))


@kernel
def _apply(operation: Array, table: Array, state: Array) -> None:
    x_row, lanes, x_place, above = operation[X_ROW], operation[X_LANE], operation[X_PLACE], -operation[PIVOT]
    place = 0
    for pair in range(operation[ROWS] >> (x_row > 0)):
        row = pair + (pair & above)
        low, high = _get(state, row), _get(state, row ^ x_row)
        a, b = _get(table, 2 * place), _get(table, 2 * place + 1)
        _put(state, row, _combine(a, low, b, _exchange(high, lanes)))
        if x_row:
            a, b = _get(table, 2 * (place ^ x_place)), _get(table, 2 * (place ^ x_place) + 1)
            _put(state, row ^ x_row, _combine(a, high, b, _exchange(low, lanes)))
        place ^= operation[np.uint64(STRIDES + lowest_bit(~pair))]


@inline
def _undone(a: _Complex, own: _Complex, b: _Complex, other: _Complex, lanes: int) -> _Complex:
    moved = _exchange(_times_conjugate(other, b), lanes)
    return moved[0] + own[0] * a[0] + own[1] * a[1], moved[1] + own[1] * a[0] - own[0] * a[1]


@kernel
def _undo(operation: Array, table: Array, state: Array, adjoint: Array, table_slopes: Array) -> None:
    """Take back the operation on both states, and leave in ``table_slopes`` the adjoint of its table."""
    x_row, lanes, x_place, above = operation[X_ROW], operation[X_LANE], operation[X_PLACE], -operation[PIVOT]
    _fill(table_slopes, 4 * operation[PLACES], 0.0)
    place = 0
    for pair in range(operation[ROWS] >> (x_row > 0)):
        row, other = pair + (pair & above), place ^ x_place
        low, high = _get(state, row), _get(state, row ^ x_row)
        low_adjoint, high_adjoint = _get(adjoint, row), _get(adjoint, row ^ x_row)
        a, b = _get(table, 2 * place), _get(table, 2 * other + 1)
        new_low = new_high = _undone(a, low, b, high, lanes)
        _put(state, row, new_low)
        _put(adjoint, row, _undone(a, low_adjoint, b, high_adjoint, lanes))
        if x_row:
            a, b = _get(table, 2 * other), _get(table, 2 * place + 1)
            new_high = _undone(a, high, b, low, lanes)
            _put(state, row ^ x_row, new_high)
            _put(adjoint, row ^ x_row, _undone(a, high_adjoint, b, low_adjoint, lanes))
            _add(table_slopes, 2 * other, _times_conjugate(high_adjoint, new_high))
            _add(table_slopes, 2 * other + 1, _times_conjugate(high_adjoint, _exchange(new_low, lanes)))
        _add(table_slopes, 2 * place, _times_conjugate(low_adjoint, new_low))
        _add(table_slopes, 2 * place + 1, _times_conjugate(low_adjoint, _exchange(new_high, lanes)))
        place ^= operation[np.uint64(STRIDES + lowest_bit(~pair))]


@inline
def _hadamard(table: Array, places: int) -> None:
    """The Walsh-Hadamard transform of each place's first vector."""
    half = 1
    while half < places:
        for pair in range(places >> 1):
            low = 4 * (pair + (pair & -half))
            left, right = load(table, low), load(table, low + 4 * half)
            store(table, low, left + right)
            store(table, low + 4 * half, left - right)
        half *= 2


@kernel
def _add_up_turns(group: Array, members: Array, turns: Array, table: Array) -> None:
    """Clear a group's table, and put each place's angle into its first vector."""
    _fill(table, 4 * group[PLACES], 0.0)
    for member in range(group[FIRST], group[STOP]):
        add_to(
            table, 4 * members[member, 1], signed_by_lane(load(turns, members[member, 0]), members[member, 2])
        )
    _hadamard(table, group[PLACES])


@kernel
def _tabulate(group: Array, members: Array, turns: Array, table: Array) -> bool:
    """Fill a group's table. False if its rotations cancel."""
    _add_up_turns(group, members, turns, table)
    turning = 0
    for place in range(group[PLACES]):
        turn = load(table, 4 * place)
        turning |= lanes_above(turn * turn, 1e-14)
        cos, sin = cos_sin(turn)
        store(table, 4 * place, cos)
        store(table, 4 * place + group[KIND], 0.0 - sin)
    return turning != 0


@inline
def _start_table(block: Array, table: Array) -> None:
    _fill(table, 4 * block[PLACES], 0.0)
    for place in range(block[PLACES]):
        store(table, 4 * place, splat(table, 1.0))


@kernel
def _apply_groups(plan: DensePlan, block: Array, space: DenseSpace, target: Array) -> None:
    if block[KIND] != DIRECT:
        _start_table(block, target)
    for group in range(block[FIRST], block[STOP]):
        if _tabulate(plan.groups[group], plan.members, space.turns, space.group):
            _apply(plan.groups[group], space.group, target)


@kernel
def _take_turns(plan: DensePlan, batch: Batch, first: int, count: int, space: DenseSpace) -> None:
    """Fill in the angles of ``count`` trajectories from ``first`` on."""
    for lane in range(count):
        angles, flips = batch.angles[batch.rows[first + lane]], batch.flips[batch.chosen[first + lane]]
        for step in range(np.uint64(len(angles))):
            turn = angles[step] * np.float32(0.5 - flips[step])
            if plan.narrow:
                space.turns[step, lane] = turn
            else:
                store(space.turns, step, splat(space.turns, turn))


@inline
def _start(state: Array, count: int) -> None:
    _fill(state, len(state), 0.0)
    state[0, :count] = 1.0


@inline
def _copy(source: Array, target: Array) -> None:
    for row in range(len(source)):
        store(target, row, load(source, row))


@kernel
def _evolve(plan: DensePlan, first: int, stop: int, space: DenseSpace, state: Array) -> None:
    """Apply the blocks from ``first`` to ``stop``."""
    for index in range(first, stop):
        block = plan.blocks[index]
        _apply_groups(plan, block, space, state if block[KIND] == DIRECT else space.block)
        if block[KIND] != DIRECT:
            _apply(block, space.block, state)


@inline
def _cell(plan: DensePlan, key: int, lane: int) -> tuple[np.uint64, np.uint64]:
    """The row and the lane of a basis state."""
    if plan.narrow:
        return np.uint64(key), np.uint64(lane)
    return np.uint64(key >> LANE_BITS), np.uint64(key & LANES - 1)


@kernel
def sample(
    plan: DensePlan,
    batch: Batch,
    visits: Indices,
    starts: Indices,
    draws: Floats,
    space: DenseSpace,
    intact: Singles,
    running: Floats,
    keys: Masks,
) -> None:
    """Each visit is a trajectory and its first block with an error. A row's share the ``intact`` state."""
    state, at_once, two = space.state, LANES if plan.narrow else 1, np.uint64(2)
    intact_row = reached = -1
    for visit in range(len(visits)):
        first, struck = visits[visit, 0], visits[visit, 1]
        count = min(at_once, len(batch.chosen) - first)
        _take_turns(plan, batch, first, count, space)
        if plan.narrow or batch.rows[first] != intact_row:
            _start(intact, count)
            intact_row, reached = batch.rows[first], 0
        _evolve(plan, reached, struck, space, intact)
        reached = struck
        _copy(intact, state)
        _evolve(plan, struck, len(plan.blocks), space, state)
        for row in range(len(state) // 2):
            real, imaginary = _get(state, row)
            store(state, 2 * row, real * real + imaginary * imaginary)
        for own in range(count):
            weight = 0.0
            for key in range(len(running)):
                row, lane = _cell(plan, key, own)
                weight += state[two * row, lane]
                running[key] = weight
            for shot in range(starts[first + own], starts[first + own + 1]):
                keys[shot] = first_above(running, len(running), weight * draws[shot, 0])


@kernel
def _undo_groups(
    plan: DensePlan, block: Array, space: DenseSpace, slopes: DenseSpace, state: Array, adjoint: Array
) -> None:
    members, table, by_place = plan.members, space.group, slopes.group
    for index in range(block[STOP] - 1, block[FIRST] - 1, -1):
        group = plan.groups[index]
        varies = members[group[FIRST], 3]
        if not (_tabulate(group, members, space.turns, table) or varies):
            continue
        _undo(group, table, state, adjoint, by_place)
        if not varies:
            continue
        for cos in range(0, 4 * group[PLACES], 4):
            sin = cos + group[KIND]
            store(
                by_place, cos, load(by_place, cos) * load(table, sin) - load(by_place, sin) * load(table, cos)
            )
        _hadamard(by_place, group[PLACES])
        for member in range(group[FIRST], group[STOP]):
            slope = signed_by_lane(load(by_place, 4 * members[member, 1]), members[member, 2])
            store(slopes.turns, members[member, 0], slope)


@kernel
def _unwind(plan: DensePlan, space: DenseSpace, slopes: DenseSpace) -> None:
    for index in range(len(plan.blocks) - 1, -1, -1):
        block = plan.blocks[index]
        if block[KIND] == DIRECT:
            _undo_groups(plan, block, space, slopes, space.state, slopes.state)
        else:
            _apply_groups(plan, block, space, space.block)
            _undo(block, space.block, space.state, slopes.state, slopes.block)
            _undo_groups(plan, block, space, slopes, space.block, slopes.block)


@kernel
def find_slopes(
    plan: DensePlan,
    batch: Batch,
    observable: Observable,
    words: Indices,
    inverted: Indices,
    space: DenseSpace,
    work: DenseSpace,
    final: Singles,
    slopes: Singles,
) -> None:
    at_once, adjoint, two = LANES if plan.narrow else 1, work.state, np.uint64(2)
    for first in range(0, len(batch.chosen), at_once):
        count = min(at_once, len(batch.chosen) - first)
        _take_turns(plan, batch, first, count, space)
        _start(final, count)
        _evolve(plan, np.intp(0), len(plan.blocks), space, final)
        for which in range(slopes.shape[1]):
            for own in range(count):
                for key in range(len(words)):
                    row, lane = _cell(plan, key, own)
                    word = words[key] ^ inverted[first + own]
                    adjoint[two * row, lane] = value_of(observable, batch.rows[first + own], which, word)
            _copy(final, space.state)
            for row in range(len(adjoint) // 2):
                scale(space.state, row, load(adjoint, 2 * row), adjoint)
            _unwind(plan, space, work)
            for own in range(count):
                for step in range(slopes.shape[2]):
                    slope = work.turns[step, own] if plan.narrow else total(load(work.turns, step))
                    slopes[first + own, which, step] = slope


@kernel
def advance(plan: DensePlan, batch: Batch, first: int, stop: int, space: DenseSpace, state: Singles) -> None:
    """Apply the blocks from ``first`` to ``stop`` of the batch's first trajectory."""
    _take_turns(plan, batch, np.intp(0), np.intp(1), space)
    _evolve(plan, first, stop, space, state)


@kernel
def _apply_with_change(
    operation: Array, table: Array, table_change: Array, state: Array, change: Array, spare: Array
) -> None:
    """An operation is linear in its table and in the state, so the product rule gives the new change."""
    _copy(state[: 2 * operation[ROWS]], spare)
    _apply(operation, table_change, spare)
    _apply(operation, table, change)
    for row in range(2 * operation[ROWS]):
        add_to(change, row, load(spare, row))
    _apply(operation, table, state)


@kernel
def differentiate(
    plan: DensePlan,
    speeds: Batch,
    first: int,
    stop: int,
    space: DenseSpace,
    change: DenseSpace,
    spare: Singles,
) -> None:
    """After :func:`advance`, apply these blocks too. ``change`` gets the derivative along ``speeds``."""
    _take_turns(plan, speeds, np.intp(0), np.intp(1), change)
    _fill(change.state, len(change.state), 0.0)
    for index in range(first, stop):
        block = plan.blocks[index]
        target, target_change = space.state, change.state
        if block[KIND] != DIRECT:
            target, target_change = space.block, change.block
            _start_table(block, target)
            _fill(target_change, len(target_change), 0.0)
        for number in range(block[FIRST], block[STOP]):
            group = plan.groups[number]
            _tabulate(group, plan.members, space.turns, space.group)
            _add_up_turns(group, plan.members, change.turns, change.group)
            for cos in range(0, 4 * group[PLACES], 4):
                speed, sin = load(change.group, cos), cos + group[KIND]
                store(change.group, cos, speed * load(space.group, sin))
                store(change.group, sin, -1.0 * speed * load(space.group, cos))
            _apply_with_change(group, space.group, change.group, target, target_change, spare)
        if block[KIND] != DIRECT:
            _apply_with_change(block, space.block, change.block, space.state, change.state, spare)


@kernel
def list_values(observable: Observable, words: Indices, values: Singles) -> None:
    """``values[sum, word]`` for the observable's first row."""
    for which in range(len(values)):
        for key in range(len(words)):
            values[which, key] = value_of(observable, np.intp(0), which, words[key])
