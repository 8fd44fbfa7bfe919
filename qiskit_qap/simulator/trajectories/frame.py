"""Kernels that move every Clifford gate to the end of a circuit, which undoes routing and much of synthesis.

If C is the product of the Clifford gates so far, a rotation about the Pauli P moves in front of them as::

    exp(-i t P / 2) C = C exp(-i t Q / 2),    where Q = C^dagger P C is a Pauli too

Errors and measurements are pulled back to the start in the same way. What is left are rotations about Paulis,
the *steps*, and an error only reverses the later ones that it anticommutes with. The *frame* holds Q for the
X and the Z of each wire, in the rows ``2 * wire`` and ``2 * wire + 1``.
"""

from math import pi
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.kernels.vectors import Array, count_ones, inline, kernel, odd
from qiskit_qap.simulator.trajectories.timeline import MAX_WIRES, WIDEST, Timeline
from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.borrowing import borrowed

Masks = NDArray[np.uint64]

_X, _Y, _Z = 1, 2, 3
# The frame's last row holds the identity.
_IDENTITY = 2 * MAX_WIRES
_QUARTER = pi / 2
_NEGLIGIBLE = 1e-9
# The constant angles that synthesis brings in are multiples of this one.
_FINEST = pi / 16


class _Pauli(NamedTuple):
    """``i**power * X**x * Z**z``."""

    x: int
    z: int
    power: int


_PAULI_RECORD = np.dtype([(name, np.intp) for name in _Pauli._fields])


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
    """``i**power * left * right``."""
    power += left.power + right.power + 2 * count_ones(left.z & right.x)
    return _Pauli(left.x ^ right.x, left.z ^ right.z, power & 3)


@inline
def _get(table: Array, row: int) -> _Pauli:
    return _Pauli(table[row].x, table[row].z, table[row].power)


@kernel
def _image(frame: Array, wire: int, letter: int) -> _Pauli:
    """The X, Y or Z of a wire, pulled back to the start."""
    if letter == _Y:
        return _times(_get(frame, 2 * wire), _get(frame, 2 * wire + 1), 1)
    return _get(frame, 2 * wire + (letter == _Z))


@kernel
def _turn(table: Array, row: int, axis: _Pauli, quarters: int) -> None:
    """Pull the Pauli in ``table[row]`` back through quarter turns about ``axis``."""
    pauli = table[row]
    if odd((axis.x & pauli.z) ^ (axis.z & pauli.x)):
        for _ in range(quarters & 3):
            pauli.x, pauli.z, pauli.power = _times(axis, _get(table, row), 1)


@inline
def _is_multiple(angle: float, unit: float) -> bool:
    return abs(angle - unit * np.rint(angle / unit)) < _NEGLIGIBLE


@inline
def _split(angle: float, last_rest: float, halves: bool) -> tuple[int, float]:
    """The quarter turns of ``angle`` that count as a Clifford gate, and the rest.

    Any choice gives the same state, and a good one keeps it small. The rest is chosen to cancel ``last_rest``
    if it can. With ``halves``, an angle that is not from synthesis gives up only half turns.
    """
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
    """Append a step to the ``count`` that there are, and return the new count."""
    sign = 1 - (axis.power & 2)
    steps.x[count], steps.z[count], steps.column[count] = axis.x, axis.z, column
    steps.offset[count], steps.factor[count] = sign * offset, sign * factor
    return count + 1


@kernel
def _follow_gates(
    timeline: Timeline,
    resting: Floats,
    columns: Indices,
    frame: Array,
    halves: bool,
    steps: Steps,
    sites: Sites,
) -> int:
    """Fill ``steps`` and ``sites``, leave the final ``frame``, and return the number of steps.

    Synthesis leaves many constant RZ gates that cancel. So each wire's constant RZ angle is kept ``waiting``
    for as long as it commutes with what follows, and ``last`` is the latest angle that was added to it.
    """
    timeline, frame, steps, sites = borrowed((timeline, frame, steps, sites))
    waiting, last = np.zeros(MAX_WIRES), np.zeros(MAX_WIRES)
    count = site = 0
    for event in timeline.events:
        channel, slot, wires = event.channel, event.slot, event.wires
        column = columns[slot] if slot >= 0 else -1
        angle = event.offset + (event.factor * resting[slot] if slot >= 0 else 0.0)
        defers = channel < 0 and column < 0 and event.pauli == _Z
        quarters, rest = _split(
            angle, last[wires[0]] if defers and not _is_multiple(angle, _FINEST) else 0.0, halves
        )
        axis = _get(frame, _IDENTITY)
        for position in range(WIDEST):
            wire = wires[position]
            if wire < 0:
                break
            letter = event.pauli >> 2 * position & 3
            if letter:
                axis = _times(axis, _image(frame, wire, letter), 0)
            tilts = 0 < letter < _Z
            if tilts and column < 0 and rest == 0 and quarters & 1 == 0:
                waiting[wire] *= 1 - (quarters & 2)
                last[wire] *= 1 - (quarters & 2)
                tilts = False
            elif tilts:
                last[wire] = 0.0
            if waiting[wire] and (
                tilts or (channel >= 0 and not timeline.commutes_with_rz[channel, position])
            ):
                count = _add(steps, count, _get(frame, 2 * wire + 1), np.intp(-1), waiting[wire], 0.0)
                waiting[wire] = 0.0
            for bit in range(2 if channel >= 0 else 0):
                error = _image(frame, wire, _X + bit)
                sites.x[site, 2 * position + bit], sites.z[site, 2 * position + bit] = error.x, error.z
        if channel >= 0:
            sites.before[site] = count
            site += 1
        elif defers:
            if rest:
                last[wires[0]] = 0.0 if abs(rest + last[wires[0]]) < _NEGLIGIBLE else rest
            rest += waiting[wires[0]]
            waiting[wires[0]] = rest if abs(rest) > _NEGLIGIBLE else 0.0
        elif column >= 0:
            count = _add(steps, count, axis, column, event.offset - quarters * _QUARTER, event.factor)
        elif rest:
            count = _add(steps, count, axis, column, rest, 0.0)
        for position in range(2 * WIDEST if quarters else 0):
            if wires[position >> 1] >= 0:
                _turn(frame, 2 * wires[position >> 1] + (position & 1), axis, quarters)
    return count


@kernel
def _add_measurements(read: Array, steps: Steps, count: int) -> int:
    """Append the rotations that make the Paulis ``read`` diagonal, and then their measurements."""
    zero, none = np.intp(0), np.intp(-1)
    for clbit in range(len(read)):
        # A quarter turn makes this measurement diagonal, and commutes with those that are so already.
        x = read[clbit].x
        if x:
            axis = _times(_get(read, clbit), _Pauli(zero, x & -x, zero), 1)  # type: ignore[arg-type]
            count = _add(steps, count, axis, none, _QUARTER, 0.0)
            for other in range(len(read)):
                _turn(read, other, axis, none)
    for clbit in range(len(read)):
        count = _add(steps, count, _get(read, clbit), none, 0.0, 1.0)
    return count


def pull_back(timeline: Timeline, resting: Floats, columns: Indices) -> tuple[Steps, Sites]:
    """The circuit without its Clifford gates. All of its measurements are diagonal.

    Args:
        timeline: The circuit.
        resting: Each param's value. For a parameter, that when the logical circuit's angles are 0: the
            compiler may have merged quarter turns into it, which belong to the Clifford gates.
        columns: Each param's parameter, or -1.
    """
    found = [_pull_back(timeline, resting, columns, halves=False)]
    if (columns < 0).all():
        # In a bound circuit a large angle looks like a Clifford gate and a small one. Taken so, it would
        # scramble all later axes. The other guess is that the compiler has merged only half turns into it.
        found.append(_pull_back(timeline, resting, columns, halves=True))
    return min(found, key=lambda each: len(np.unique(each[0].x)))


def loose_steps(steps: Steps) -> int:
    """A mask of the steps whose angles do not come from synthesis."""
    loose = (steps.column >= 0) | (np.abs(np.sin(steps.offset * (pi / _FINEST))) > 1e-6)
    return int.from_bytes(np.packbits(loose, bitorder="little").tobytes(), "little")


def _pull_back(timeline: Timeline, resting: Floats, columns: Indices, *, halves: bool) -> tuple[Steps, Sites]:
    events, measured, frame = timeline.events, timeline.measured, np.zeros(_IDENTITY + 1, _PAULI_RECORD)
    frame["x"][0:_IDENTITY:2] = frame["z"][1:_IDENTITY:2] = 1 << np.arange(MAX_WIRES)
    room, channels = len(events) + 2 * len(measured), events["channel"][events["channel"] >= 0]
    steps = Steps._make(np.empty(room, kind) for kind in (np.uint64, np.uint64, np.intp, float, float))
    x, z = np.zeros((2, len(channels), timeline.channels.shape[1].bit_length() - 1), np.uint64)
    sites = Sites(x, z, np.empty_like(channels), channels)
    count = _follow_gates(timeline, resting, columns, frame, halves, steps, sites)
    count = _add_measurements(frame[np.where(measured < 0, _IDENTITY, 2 * measured + 1)], steps, count)
    return Steps._make(array[:count].copy() for array in steps), sites
