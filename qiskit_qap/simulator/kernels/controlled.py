"""Controlled gates on the full basis. They act on the basis states b with ``b & mask == value``.

With b' for b with its target flipped:

- RX: ``a[b] <- cos(t/2) a[b] - i sin(t/2) a[b']``.
- PHASE: ``a[b] <- exp(-i t) a[b]``.
- FLIP: ``a[b] <- a[b']``.

Rows that miss the controls are skipped, and lanes that miss them get the angle 0.
"""

from qiskit_qap.simulator.kernels.amplitudes import add_gradient, feed, run_phase, run_rx
from qiskit_qap.simulator.kernels.records import PHASE, Backward, Pass
from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    LANES,
    Array,
    Vec,
    cos_sin,
    exchange_lanes,
    inline,
    kernel,
    lanes_where,
    load,
    splat,
    store,
)

#: The rows of ``turns`` that a rotation or a phase takes, and their number.
_COS, _SIN, TURNS = range(3)


@inline
def _selected_lanes(step: Pass, array: Array) -> Vec:
    return lanes_where(array, step.mask % LANES, step.value)


@inline
def _target_bits(step: Pass) -> tuple[int, int]:
    """The target's bit in a row's number and in a lane's. One of them is 0, and for a phase both are."""
    return divmod(0 if step.kind == PHASE else 1 << step.target, LANES)


@inline
def _selected_rows(step: Pass, start: int, stop: int) -> tuple[int, int]:
    """The chunk's first row that meets the controls with its target 0, or -1, and the row bits left free."""
    mask, value = step.mask >> LANE_BITS | _target_bits(step)[0], step.value >> LANE_BITS
    inside = stop - start - 1
    if (start ^ value) & mask & ~inside:
        return -1, 0
    return start | value, inside & ~mask


@inline
def _next_row(row: int, free: int) -> int:
    """Count up within the ``free`` bits. After the last row comes -1."""
    if row & free == free:
        return -1
    return row & ~free | ((row & free) - free) & free


@kernel
def fill_turns(step: Pass, angles: Array, turns: Array) -> None:
    angle = _selected_lanes(step, turns) * load(angles, step.angles[0])
    cos, sin = cos_sin(angle * (1.0 if step.kind == PHASE else 0.5))
    store(turns, _COS, cos)
    store(turns, _SIN, sin)


@inline
def _rx_within_row(state: Array, row: int, lanes: int, cos: Vec, sin: Vec) -> tuple[Vec, Vec]:
    """It returns the row's former real and imaginary parts, with their lanes exchanged."""
    real, imaginary = load(state, 2 * row), load(state, 2 * row + 1)
    exchanged = exchange_lanes(real, lanes), exchange_lanes(imaginary, lanes)
    store(state, 2 * row, cos * real + sin * exchanged[1])
    store(state, 2 * row + 1, cos * imaginary - sin * exchanged[0])
    return exchanged


@inline
def _rx_on_lanes(
    state: Array, back: Backward | None, row: int, free: int, lanes: int, cos: Vec, sin: Vec
) -> Vec:
    gradient = splat(state, 0.0)
    while row >= 0:
        if back is None:
            _rx_within_row(state, row, lanes, cos, sin)
        else:
            real, imaginary = _rx_within_row(state, row, lanes, cos, -1.0 * sin)
            gradient += load(back.adjoint, 2 * row) * imaginary - load(back.adjoint, 2 * row + 1) * real
            _rx_within_row(back.adjoint, row, lanes, cos, -1.0 * sin)
        row = _next_row(row, free)
    return gradient


@kernel
def run_rotation(
    step: Pass, turns: Array, state: Array, back: Backward | None, start: int, stop: int
) -> None:
    """An RX or a PHASE."""
    row, free = _selected_rows(step, start, stop)
    if row < 0:
        return
    distance, lanes = _target_bits(step)
    cos, sin, gradient = load(turns, _COS), load(turns, _SIN), splat(state, 0.0)
    # Each target among the lanes has a loop of its own, since only a constant exchange is one instruction.
    if lanes == 1:
        gradient = _rx_on_lanes(state, back, row, free, 1, cos, sin)
    elif lanes == 2:
        gradient = _rx_on_lanes(state, back, row, free, 2, cos, sin)
    elif lanes == 4:
        gradient = _rx_on_lanes(state, back, row, free, 4, cos, sin)
    elif lanes == 8:
        gradient = _rx_on_lanes(state, back, row, free, 8, cos, sin)
    else:
        while row >= 0:
            if distance:
                gradient += run_rx(state, back, row, row + distance, cos, sin)
            else:
                gradient += 2.0 * run_phase(state, back, row, cos, sin)
            row = _next_row(row, free)
    add_gradient(back, step.angles[0], gradient * _selected_lanes(step, state))


@kernel
def feed_tangent(step: Pass, rates: Array, state: Array, tangent: Array) -> None:
    row, free = _selected_rows(step, 0, len(state) // 2)
    distance, lanes = _target_bits(step)
    rate = _selected_lanes(step, state) * load(rates, step.angles[0]) * (1.0 if step.kind == PHASE else 0.5)
    while row >= 0:
        if distance:
            feed(tangent, row, rate, state, row + distance, 0)
            feed(tangent, row + distance, rate, state, row, 0)
        else:
            feed(tangent, row, rate, state, row, lanes)
        row = _next_row(row, free)


@kernel
def run_flip(step: Pass, state: Array, back: Backward | None, start: int, stop: int) -> None:
    row, free = _selected_rows(step, start, stop)
    distance, lanes = _target_bits(step)
    on = _selected_lanes(step, state)
    while row >= 0:
        _flip_row(state, row, distance, lanes, on)
        if back is not None:
            _flip_row(back.adjoint, row, distance, lanes, on)
        row = _next_row(row, free)


@inline
def _flip_row(state: Array, row: int, distance: int, lanes: int, on: Vec) -> None:
    for k in (2 * row, 2 * row + 1):
        low, high = load(state, k), load(state, k + 2 * distance)
        if distance:
            store(state, k + 2 * distance, (1.0 - on) * high + on * low)
        else:
            high = exchange_lanes(low, lanes)
        store(state, k, (1.0 - on) * low + on * high)
