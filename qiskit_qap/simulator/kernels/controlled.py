"""Controlled gates on the full basis. They visit only the rows that meet their controls.

A pass holds the controls' mask and value, an angle, and the target or -1 for a phase.
"""

from qiskit_qap.simulator.kernels.amplitudes import (
    feed,
    feed_from,
    overlap,
    rotate_x,
    shift_phase,
    undo_rotate_x,
)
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
    lanes_where,
    load,
    splat,
    store,
)

#: A rotation's rows of ``turns`` hold its cosine and sine.
ROWS = 2


@inline
def _selected_lanes(step: Array, array: Array) -> Vec:
    return lanes_where(array, step[1] & (LANES - 1), step[2])


@inline
def _selected_rows(step: Array, start: int, stop: int) -> tuple[int, int]:
    """The chunk's first row that meets the controls, or -1 if none does, and the row bits left free."""
    mask, value = step[1] >> LANE_BITS, step[2] >> LANE_BITS
    if step[4] >= 0:
        mask |= (1 << step[4]) >> LANE_BITS
    inside = stop - start - 1
    if (start ^ value) & mask & ~inside:
        return -1, 0
    return start | value, inside & ~mask


@inline
def _next_row(row: int, free: int) -> int:
    if row & free == free:
        return -1
    return row & ~free | ((row & free) - free) & free


@kernel
def fill_turns(step: Array, angles: Array, turns: Array) -> None:
    cos, sin = cos_sin(_selected_lanes(step, turns) * load(angles, step[3]) * (1.0 if step[4] < 0 else 0.5))
    store(turns, 0, cos)
    store(turns, 1, sin)


@inline
def _rotate_x_on_lanes(state: Array, row: int, bit: int, cos: Vec, sin: Vec) -> tuple[Vec, Vec]:
    """It returns what the row was with that bit flipped."""
    real, imaginary = load(state, 2 * row), load(state, 2 * row + 1)
    flipped = exchange_lanes(real, 1 << bit), exchange_lanes(imaginary, 1 << bit)
    store(state, 2 * row, cos * real + sin * flipped[1])
    store(state, 2 * row + 1, cos * imaginary - sin * flipped[0])
    return flipped


@inline
def _on_lanes(states: Array, row: int, free: int, bit: int, cos: Vec, sin: Vec) -> Vec:
    """Rotate a state, or a state and its adjoint. For the two, it returns the slope."""
    slope = splat(states[0], 0.0)
    while row >= 0:
        real, imaginary = _rotate_x_on_lanes(states[0], row, bit, cos, sin)
        if len(states) > 1:
            slope += load(states[-1], 2 * row) * imaginary - load(states[-1], 2 * row + 1) * real
            _rotate_x_on_lanes(states[-1], row, bit, cos, sin)
        row = _next_row(row, free)
    return slope


@inline
def _on_any_lanes(states: Array, row: int, free: int, bit: int, cos: Vec, sin: Vec) -> Vec:
    """Each bit gets a loop of its own, in which a flip is one instruction."""
    if bit == 0:
        return _on_lanes(states, row, free, 0, cos, sin)
    if bit == 1:
        return _on_lanes(states, row, free, 1, cos, sin)
    if bit == 2:
        return _on_lanes(states, row, free, 2, cos, sin)
    return _on_lanes(states, row, free, 3, cos, sin)


@kernel
def apply(step: Array, turns: Array, state: Array, start: int, stop: int) -> None:
    row, free = _selected_rows(step, start, stop)
    target, cos, sin = step[4], load(turns, 0), load(turns, 1)
    if 0 <= target < LANE_BITS:
        _on_any_lanes((state,), row, free, target, cos, sin)
        return
    while row >= 0:
        if target < 0:
            shift_phase(state, row, cos, sin)
        else:
            rotate_x(state, row, row + (1 << (target - LANE_BITS)), cos, sin)
        row = _next_row(row, free)


@kernel
def undo(
    step: Array, turns: Array, state: Array, adjoint: Array, slopes: Array, start: int, stop: int
) -> None:
    row, free = _selected_rows(step, start, stop)
    if row < 0:
        return
    target, cos, sin, slope = step[4], load(turns, 0), -1.0 * load(turns, 1), splat(state, 0.0)
    if 0 <= target < LANE_BITS:
        slope, row = _on_any_lanes((state, adjoint), row, free, target, cos, sin), -1
    while row >= 0:
        if target < 0:
            slope += 2.0 * overlap(adjoint, row, state, row)
            shift_phase(state, row, cos, sin)
            shift_phase(adjoint, row, cos, sin)
        else:
            slope += undo_rotate_x(state, adjoint, row, row + (1 << (target - LANE_BITS)), cos, sin)
        row = _next_row(row, free)
    add_to(slopes, step[3], slope * _selected_lanes(step, state))


@kernel
def feed_tangent(step: Array, rates: Array, state: Array, tangent: Array) -> None:
    row, free = _selected_rows(step, 0, len(state) // 2)
    target, rate = step[4], _selected_lanes(step, state) * load(rates, step[3])
    while row >= 0:
        if target < 0:
            feed_from(tangent, row, rate, state, row)
        elif target < LANE_BITS:
            real, imaginary = load(state, 2 * row), load(state, 2 * row + 1)
            feed(
                tangent,
                row,
                0.5 * rate,
                exchange_lanes(real, 1 << target),
                exchange_lanes(imaginary, 1 << target),
            )
        else:
            high = row + (1 << (target - LANE_BITS))
            feed_from(tangent, row, 0.5 * rate, state, high)
            feed_from(tangent, high, 0.5 * rate, state, row)
        row = _next_row(row, free)


@kernel
def flip(step: Array, state: Array, start: int, stop: int) -> None:
    row, free = _selected_rows(step, start, stop)
    target, on = step[4], _selected_lanes(step, state)
    distance, off = 2 * ((1 << target) >> LANE_BITS), 1.0 - on
    while row >= 0:
        for k in range(2 * row, 2 * row + 2):
            low, high = load(state, k), load(state, k + distance)
            store(state, k + distance, off * high + on * low)
            store(state, k, off * low + on * exchange_lanes(high, (1 << target) % LANES))
        row = _next_row(row, free)
