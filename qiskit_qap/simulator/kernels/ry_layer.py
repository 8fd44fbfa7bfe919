"""RY on several qubits of the full basis in one pass. It is real, so it treats all vectors alike.

A turn is written as its cosine times a matrix of 1 and its tangent. That takes one multiply-add for each
number, and all cosines of a pass come as one factor at its end.
"""

from qiskit_qap.simulator.kernels.vectors import (
    PIECES,
    Array,
    Vec,
    add_to,
    cos_tan,
    flip_lanes,
    inline,
    kernel,
    lanes_where,
    load,
    load_piece,
    piece,
    splat,
    store,
    store_piece,
    widen,
)

Eight = tuple[Vec, Vec, Vec, Vec, Vec, Vec, Vec, Vec]


@inline
def _lane_signs(state: Array, bit: int) -> Vec:
    return 2.0 * lanes_where(state, 1 << bit, 1 << bit) - 1.0


@inline
def _lane_turn(state: Array, bit: int, angle: Vec) -> tuple[Vec, Vec]:
    return cos_tan(_lane_signs(state, bit) * angle)


@inline
def _lane_turns(state: Array, step: Array, angles: Array, factor: float) -> Array:
    return (
        _lane_turn(state, 0, factor * load(angles, step[1])),
        _lane_turn(state, 1, factor * load(angles, step[2])),
        _lane_turn(state, 2, factor * load(angles, step[3])),
        _lane_turn(state, 3, factor * load(angles, step[4])),
    )


@inline
def _turn_lanes(x: Vec, turns: Array) -> Vec:
    x = x + turns[0][1] * flip_lanes(x, 0)
    x = x + turns[1][1] * flip_lanes(x, 1)
    x = x + turns[2][1] * flip_lanes(x, 2)
    x = x + turns[3][1] * flip_lanes(x, 3)
    return turns[0][0] * turns[1][0] * turns[2][0] * turns[3][0] * x


@kernel
def apply_on_lanes(step: Array, angles: Array, state: Array, start: int, stop: int) -> None:
    turns = _lane_turns(state, step, angles, 0.5)
    for k in range(2 * start, 2 * stop):
        store(state, k, _turn_lanes(load(state, k), turns))


@kernel
def undo_on_lanes(
    step: Array, angles: Array, state: Array, adjoint: Array, slopes: Array, start: int, stop: int
) -> None:
    turns = _lane_turns(state, step, angles, -0.5)
    first = second = third = fourth = splat(state, 0.0)
    for k in range(2 * start, 2 * stop):
        x, y = load(state, k), load(adjoint, k)
        first += y * flip_lanes(x, 0)
        second += y * flip_lanes(x, 1)
        third += y * flip_lanes(x, 2)
        fourth += y * flip_lanes(x, 3)
        store(state, k, _turn_lanes(x, turns))
        store(adjoint, k, _turn_lanes(y, turns))
    for bit, slope in enumerate((first, second, third, fourth)):
        add_to(slopes, step[1 + bit], slope * _lane_signs(state, bit))


@inline
def _row_turns(step: Array, angles: Array, factor: float) -> Array:
    return (
        cos_tan(factor * load(angles, step[2])),
        cos_tan(factor * load(angles, step[3])),
        cos_tan(factor * load(angles, step[4])),
    )


@inline
def _first_of_group(group: int, stride: int) -> int:
    below = group & (stride - 1)
    return below + 8 * (group - below)


@inline
def _load_eight(array: Array, first: int, stride: int, part: int) -> Eight:
    return (
        load_piece(array, first, part),
        load_piece(array, first + stride, part),
        load_piece(array, first + 2 * stride, part),
        load_piece(array, first + 3 * stride, part),
        load_piece(array, first + 4 * stride, part),
        load_piece(array, first + 5 * stride, part),
        load_piece(array, first + 6 * stride, part),
        load_piece(array, first + 7 * stride, part),
    )


@inline
def _turn_lowest(x: Eight, tan: Vec) -> Eight:
    """Rotate the lowest of three qubits and make it the highest, so that three calls restore the order."""
    return (
        x[0] - tan * x[1],
        x[2] - tan * x[3],
        x[4] - tan * x[5],
        x[6] - tan * x[7],
        x[1] + tan * x[0],
        x[3] + tan * x[2],
        x[5] + tan * x[4],
        x[7] + tan * x[6],
    )


@inline
def _store_turned(array: Array, first: int, stride: int, part: int, x: Eight, turns: Array) -> None:
    x = _turn_lowest(x, piece(turns[0][1], part))
    x = _turn_lowest(x, piece(turns[1][1], part))
    x = _turn_lowest(x, piece(turns[2][1], part))
    cosines = piece(turns[0][0] * turns[1][0] * turns[2][0], part)
    for k in range(8):
        store_piece(array, first + k * stride, part, cosines * x[k])


@inline
def _slope(x: Eight, y: Eight, bit: int, a: int, b: int, c: int) -> Vec:
    """The slope of the qubit worth ``bit``, which is 0 in the entries 0, a, b and c."""
    up = y[bit] * x[0] + y[a + bit] * x[a] + y[b + bit] * x[b] + y[c + bit] * x[c]
    return up - y[0] * x[bit] - y[a] * x[a + bit] - y[b] * x[b + bit] - y[c] * x[c + bit]


@kernel
def apply_on_rows(step: Array, angles: Array, state: Array, start: int, stop: int) -> None:
    turns = _row_turns(step, angles, 0.5)
    stride = 2 << step[1]
    for group in range(start // 4, stop // 4):
        first = _first_of_group(group, stride)
        for part in range(PIECES):
            _store_turned(state, first, stride, part, _load_eight(state, first, stride, part), turns)


@kernel
def undo_on_rows(
    step: Array, angles: Array, state: Array, adjoint: Array, slopes: Array, start: int, stop: int
) -> None:
    turns = _row_turns(step, angles, -0.5)
    stride = 2 << step[1]
    low = middle = high = splat(state, 0.0)
    for group in range(start // 4, stop // 4):
        first = _first_of_group(group, stride)
        for part in range(PIECES):
            x, y = _load_eight(state, first, stride, part), _load_eight(adjoint, first, stride, part)
            low += widen(_slope(x, y, 1, 2, 4, 6), part)
            middle += widen(_slope(x, y, 2, 1, 4, 5), part)
            high += widen(_slope(x, y, 4, 1, 2, 3), part)
            _store_turned(state, first, stride, part, x, turns)
            if PIECES > 1:
                # Reading it again is cheaper than holding it in so few registers.
                y = _load_eight(adjoint, first, stride, part)
            _store_turned(adjoint, first, stride, part, y, turns)
    for k, slope in enumerate((low, middle, high)):
        add_to(slopes, step[2 + k], slope)
