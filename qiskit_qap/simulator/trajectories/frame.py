"""Moves every Clifford gate to the end of a circuit, which undoes routing and much of synthesis.

What is left are rotations about Paulis. An error, moved to the end too, only reverses those that it
anticommutes with. A Pauli is ``i**power * X**x * Z**z``, kept as the three numbers ``x, z, power``. The frame
holds the Paulis that each wire's X and Z become when they are pulled back to the start.
"""

from math import pi
from typing import NamedTuple

import numpy as np

from qiskit_qap.simulator.kernels.vectors import count_ones, inline, kernel, odd
from qiskit_qap.simulator.trajectories.lanes import Masks
from qiskit_qap.simulator.trajectories.timeline import MAX_WIRES, WIDEST, Events
from qiskit_qap.support import Floats, Indices

_Pauli = tuple[int, int, int]
_X, _Y, _Z = 1, 2, 3
_IDENTITY = 2 * MAX_WIRES
_QUARTER = pi / 2
_NEGLIGIBLE = 1e-9
# Synthesis uses multiples of this.
_FINEST = pi / 16


class Steps(NamedTuple):
    """The rotations in time order, and then one measurement for each classical bit.

    Attributes:
        x: With ``z``, the axis: ``X**x * Z**z``, times i if the two overlap in an odd number of bits.
        offset: The angle is this plus ``factor`` times the parameter in ``column``, if that is not -1.
            For a measurement, ``factor`` is the axis's sign.
    """

    x: Masks
    z: Masks
    column: Indices
    offset: Floats
    factor: Floats


class Sites(NamedTuple):
    """The places where an error may strike, in time order.

    Attributes:
        x: With ``z``, ``[site, bit]``: the Pauli that each bit of an error's number stands for.
        before: The first step after the site.
    """

    x: Masks
    z: Masks
    before: Indices
    channel: Indices


@inline
def _times(left: _Pauli, right: _Pauli, power: int) -> _Pauli:
    power += left[2] + right[2] + 2 * count_ones(left[1] & right[0])
    return left[0] ^ right[0], left[1] ^ right[1], power & 3


@inline
def _get(table: Indices, row: int) -> _Pauli:
    return table[row, 0], table[row, 1], table[row, 2]


@inline
def _put(table: Indices, row: int, pauli: _Pauli) -> None:
    table[row, 0], table[row, 1], table[row, 2] = pauli


@kernel
def _image(frame: Indices, wire: int, letter: int) -> _Pauli:
    if letter == _Y:
        return _times(_get(frame, 2 * wire), _get(frame, 2 * wire + 1), 1)
    return _get(frame, 2 * wire + (letter == _Z))


@kernel
def _turn(table: Indices, row: int, axis: _Pauli, quarters: int) -> None:
    """Pull a Pauli back through quarter turns about ``axis``."""
    if odd((axis[0] & table[row, 1]) ^ (axis[1] & table[row, 0])):
        for _ in range(quarters & 3):
            _put(table, row, _times(axis, _get(table, row), 1))


@inline
def _is_multiple(angle: float, unit: float) -> bool:
    return abs(angle - unit * np.rint(angle / unit)) < _NEGLIGIBLE


@inline
def _split(angle: float, last_rest: float, halves: bool) -> tuple[int, float]:
    """The quarter turns that count as a Clifford gate, and the rest. Any choice gives the same state."""
    if _is_multiple(angle, _QUARTER):
        return round(angle / _QUARTER), 0.0
    if _is_multiple(angle + last_rest, _QUARTER):
        quarters = round((angle + last_rest) / _QUARTER)
    elif halves and not _is_multiple(angle, _FINEST):
        quarters = 2 * round(angle / pi)
    else:
        # A tie goes to the even number, so that a gate and its inverse are treated alike.
        quarters = round(round(angle / _QUARTER * 2**30) / 2**30)
    return quarters, angle - quarters * _QUARTER


@kernel
def _add(steps: Steps, count: int, axis: _Pauli, column: int, offset: float, factor: float) -> int:
    sign = 1 - (axis[2] & 2)
    steps.x[count], steps.z[count], steps.column[count] = axis[0], axis[1], column
    steps.offset[count], steps.factor[count] = sign * offset, sign * factor
    return count + 1


@kernel
def _follow_gates(
    events: Events,
    resting: Floats,
    columns: Indices,
    frame: Indices,
    rests: Floats,
    halves: bool,
    steps: Steps,
    sites: Sites,
) -> int:
    """A constant RZ keeps ``waiting`` while it commutes, since synthesis leaves many that then cancel."""
    waiting, last = rests[0], rests[1]
    count = site = 0
    for event in range(len(events.pauli)):
        channel, slot, wires = events.channel[event], events.slot[event], events.wires[event]
        column = columns[slot] if slot >= 0 else -1
        angle = events.offset[event] + (events.factor[event] * resting[slot] if slot >= 0 else 0.0)
        defers = channel < 0 and column < 0 and events.pauli[event] == _Z
        quarters, rest = _split(
            angle, last[wires[0]] if defers and not _is_multiple(angle, _FINEST) else 0.0, halves
        )
        axis = _get(frame, _IDENTITY)
        for position in range(WIDEST):
            wire = wires[position]
            if wire < 0:
                break
            letter = events.pauli[event] >> 2 * position & 3
            if letter:
                axis = _times(axis, _image(frame, wire, letter), 0)
            tilts = 0 < letter < _Z
            if tilts and column < 0 and rest == 0 and quarters & 1 == 0:
                waiting[wire] *= 1 - (quarters & 2)
                last[wire] *= 1 - (quarters & 2)
                tilts = False
            elif tilts:
                last[wire] = 0.0
            if waiting[wire] and (tilts or (channel >= 0 and not events.turns_freely[channel, position])):
                count = _add(steps, count, _get(frame, 2 * wire + 1), np.intp(-1), waiting[wire], 0.0)
                waiting[wire] = 0.0
            for bit in range(2 if channel >= 0 else 0):
                error = _image(frame, wire, _X + bit)
                sites.x[site, 2 * position + bit], sites.z[site, 2 * position + bit] = error[0], error[1]
        if channel >= 0:
            sites.before[site] = count
            site += 1
        elif defers:
            if rest:
                last[wires[0]] = 0.0 if abs(rest + last[wires[0]]) < _NEGLIGIBLE else rest
            rest += waiting[wires[0]]
            waiting[wires[0]] = rest if abs(rest) > _NEGLIGIBLE else 0.0
        elif column >= 0:
            offset = events.offset[event] - quarters * _QUARTER
            count = _add(steps, count, axis, column, offset, events.factor[event])
        elif rest:
            count = _add(steps, count, axis, column, rest, 0.0)
        for position in range(2 * WIDEST if quarters else 0):
            if wires[position >> 1] >= 0:
                _turn(frame, 2 * wires[position >> 1] + (position & 1), axis, quarters)
    return count


@kernel
def _add_measurements(read: Indices, steps: Steps, count: int) -> int:
    none = np.intp(-1)
    for clbit in range(len(read)):
        # A quarter turn makes this measurement diagonal, and commutes with those that are so already.
        x = read[clbit, 0]
        if x:
            axis = _times(_get(read, clbit), (x ^ x, x & -x, x ^ x), 1)
            count = _add(steps, count, axis, none, _QUARTER, 0.0)
            for other in range(len(read)):
                _turn(read, other, axis, none)
    for clbit in range(len(read)):
        count = _add(steps, count, _get(read, clbit), none, 0.0, 1.0)
    return count


def pull_back(events: Events, resting: Floats, columns: Indices) -> tuple[Steps, Sites]:
    """The circuit without its Clifford gates. All of its measurements are diagonal.

    Args:
        events: The circuit.
        resting: Each param's value. For a parameter, that when the logical circuit's angles are 0: the
            compiler may have merged quarter turns into it, which belong to the Clifford gates.
        columns: Each param's parameter, or -1.
    """
    found = [_pull_back(events, resting, columns, halves=False)]
    if (columns < 0).all():
        # In a bound circuit a large angle looks like a Clifford gate and a small one. Taken so, it would
        # scramble all later axes. The other guess is that the compiler has merged only half turns into it.
        found.append(_pull_back(events, resting, columns, halves=True))
    return min(found, key=lambda each: len(np.unique(each[0].x)))


def _pull_back(events: Events, resting: Floats, columns: Indices, *, halves: bool) -> tuple[Steps, Sites]:
    frame = np.zeros((_IDENTITY + 1, 3), np.intp)
    frame[0:_IDENTITY:2, 0] = frame[1:_IDENTITY:2, 1] = 1 << np.arange(MAX_WIRES)
    room, channels = len(events.pauli) + 2 * len(events.measured), events.channel[events.channel >= 0]
    axes, angles = np.empty((2, room), np.uint64), np.empty((2, room))
    steps = Steps(axes[0], axes[1], np.empty(room, np.intp), angles[0], angles[1])
    x, z = np.zeros((2, len(channels), 2 * int((events.wires >= 0).any(axis=0).sum())), np.uint64)
    sites = Sites(x, z, np.empty(len(channels), np.intp), channels)
    count = _follow_gates(events, resting, columns, frame, np.zeros((2, MAX_WIRES)), halves, steps, sites)
    read = frame[np.where(events.measured < 0, _IDENTITY, 2 * events.measured + 1)]
    count = _add_measurements(read, steps, count)
    return Steps._make(array[:count].copy() for array in steps), sites
