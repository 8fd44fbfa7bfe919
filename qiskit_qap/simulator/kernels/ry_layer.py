"""RY on several qubits of the full basis in one pass. It is real, so it treats all vectors alike.

A turn is written as its cosine times a matrix of 1 and its tangent, which takes one multiply-add for each
number. A pass owes the cosines, and leaves them to the pass before it wherever that can take them along.
"""

from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    LANES,
    PIECES,
    Array,
    Vec,
    add_to,
    cos_tan,
    exchange_lanes,
    inline,
    kernel,
    lanes_where,
    load,
    load_eight,
    load_three,
    splat,
    store,
    store_pieces,
    widen,
)

Eight = tuple[Vec, Vec, Vec, Vec, Vec, Vec, Vec, Vec]

# A pass's rows of ``turns``: four tangents, the cosines that it pays or else 0, and a factor on its slopes.
_COSINES, _SLOPES, ROWS = range(4, 7)
# Passes join their cosines only while the amplitudes grow by less than the inverse of this.
_LEAST_COSINES = 2.0**-24
#: This operand of a pass on rows is 1 if only the sum of its slopes matters. Its first angle then gets it.
SUMMED = 5
#: And this one is ``PIECES`` if a row's pieces hold different instances, which then take turns, or else 1.
ROUNDS = 6


@inline
def _lane_signs(array: Array, bit: int) -> Vec:
    return 2.0 * lanes_where(array, 1 << bit, 1 << bit) - 1.0


@inline
def _lane_angle(step: Array, angles: Array, bit: int) -> Vec:
    return 0.5 * _lane_signs(angles, bit) * load(angles, step[1 + bit])


@kernel
def fill_turns(step: Array, on_lanes: bool, angles: Array, turns: Array, followed: bool) -> None:
    """If another RY pass follows, its rows come next and must be filled already."""
    cosines = splat(turns, 1.0)
    for k in range(LANE_BITS if on_lanes else 3):
        cos, tan = cos_tan(_lane_angle(step, angles, k) if on_lanes else 0.5 * load(angles, step[2 + k]))
        store(turns, k, tan)
        cosines = cosines * cos
    store(turns, _COSINES, cosines)
    owed = take_cosines(turns[ROWS:], turns[_COSINES:]) if followed else splat(turns, 1.0)
    store(turns, _COSINES, owed * cosines)
    store(turns, _SLOPES, owed * owed)


@kernel
def take_cosines(turns: Array, own: Array) -> Vec:
    """Relieve a pass of its cosines. It returns 1 if they are too small beside the first row of ``own``."""
    for lane in range(LANES):
        if abs(own[0, lane] * turns[_COSINES, lane]) < _LEAST_COSINES:
            return splat(turns, 1.0)
    owed = load(turns, _COSINES)
    store(turns, _COSINES, 0.0)
    return owed


@inline
def _first_of_group(group: int, stride: int) -> int:
    below = group & (stride - 1)
    return below + 8 * (group - below)


@inline
def _next_group(first: int, stride: int, rounds: int) -> int:
    return (first | 7 * stride) + rounds & ~(7 * stride)


@kernel
def _pay_cosines(turns: Array, state: Array, stride: int, start: int, stop: int) -> None:
    cosines = load(turns, _COSINES)
    for group in range(start // 4, stop // 4 if turns[_COSINES, 0] else 0):
        first = _first_of_group(group, stride)
        for k in range(8):
            store(state, first + k * stride, cosines * load(state, first + k * stride))


@inline
def _lane_tangents(turns: Array, sign: float) -> Array:
    return sign * load(turns, 0), sign * load(turns, 1), sign * load(turns, 2), sign * load(turns, 3)


@inline
def _turn_lanes(x: Vec, tangents: Array) -> Vec:
    x = x + tangents[0] * exchange_lanes(x, 1)
    x = x + tangents[1] * exchange_lanes(x, 2)
    x = x + tangents[2] * exchange_lanes(x, 4)
    return x + tangents[3] * exchange_lanes(x, 8)


@kernel
def apply_on_lanes(turns: Array, sign: float, state: Array, start: int, stop: int) -> None:
    tangents = _lane_tangents(turns, sign)
    for k in range(2 * start, 2 * stop):
        store(state, k, _turn_lanes(load(state, k), tangents))
    _pay_cosines(turns, state, 1, start, stop)


@kernel
def undo_on_lanes(
    step: Array, turns: Array, state: Array, adjoint: Array, slopes: Array, start: int, stop: int
) -> None:
    tangents = _lane_tangents(turns, -1.0)
    first = second = third = fourth = splat(state, 0.0)
    for k in range(2 * start, 2 * stop):
        x, y = load(state, k), load(adjoint, k)
        first += y * exchange_lanes(x, 1)
        second += y * exchange_lanes(x, 2)
        third += y * exchange_lanes(x, 4)
        fourth += y * exchange_lanes(x, 8)
        if PIECES == 1:
            store(state, k, _turn_lanes(x, tangents))
            store(adjoint, k, _turn_lanes(y, tangents))
    for bit, slope in enumerate((first, second, third, fourth)):
        add_to(slopes, step[1 + bit], slope * _lane_signs(state, bit) * load(turns, _SLOPES))
    for array in (state, adjoint):
        if PIECES == 1:
            _pay_cosines(turns, array, 1, start, stop)
        else:
            # The sums above fill the narrower registers.
            apply_on_lanes(turns, -1.0, array, start, stop)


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
def _turned(x: Eight, tangents: Array, sign: float) -> Eight:
    low, middle, high = tangents
    return _turn_lowest(_turn_lowest(_turn_lowest(x, sign * low), sign * middle), sign * high)


@inline
def _slope(x: Eight, y: Eight, bit: int, a: int, b: int, c: int) -> Vec:
    """The slope of the qubit worth ``bit``, which is 0 in the entries 0, a, b and c."""
    up = y[bit] * x[0] + y[a + bit] * x[a] + y[b + bit] * x[b] + y[c + bit] * x[c]
    return up - y[0] * x[bit] - y[a] * x[a + bit] - y[b] * x[b + bit] - y[c] * x[c + bit]


@inline
def _total_slope(x: Eight, y: Eight) -> Vec:
    """The sum of all three slopes, with a third of the multiplications."""
    one, two = x[1] + x[2] + x[4], x[3] + x[5] + x[6]
    into_one, into_two = x[0] - two, one - x[7]
    odd = y[7] * two + y[1] * (into_one + x[6]) + y[2] * (into_one + x[5]) + y[4] * (into_one + x[3])
    return odd - y[0] * one + y[3] * (into_two - x[4]) + y[5] * (into_two - x[2]) + y[6] * (into_two - x[1])


@kernel
def apply_on_rows(step: Array, turns: Array, state: Array, start: int, stop: int) -> None:
    stride, rounds = PIECES * 2 << step[1], step[ROUNDS]
    for part in range(rounds):
        first, tangents = _first_of_group(PIECES * start // 4, stride) + part, load_three(turns, part, PIECES)
        for _ in range(0, PIECES * (stop - start) // 4, rounds):
            store_pieces(state, first, stride, _turned(load_eight(state, first, stride), tangents, 1.0))
            first = _next_group(first, stride, rounds)
    _pay_cosines(turns, state, 2 << step[1], start, stop)


@inline
def _undo_groups(
    step: Array, turns: Array, state: Array, adjoint: Array, start: int, stop: int, part: int, summed: bool
) -> tuple[Vec, Vec, Vec]:
    stride, rounds = PIECES * 2 << step[1], step[ROUNDS]
    first, tangents = _first_of_group(PIECES * start // 4, stride) + part, load_three(turns, part, PIECES)
    low = middle = high = 0.0 * tangents[0]
    for _ in range(0, PIECES * (stop - start) // 4, rounds):
        x, y = load_eight(state, first, stride), load_eight(adjoint, first, stride)
        if summed:
            low += _total_slope(x, y)
        else:
            low += _slope(x, y, 1, 2, 4, 6)
            middle += _slope(x, y, 2, 1, 4, 5)
            high += _slope(x, y, 4, 1, 2, 3)
        store_pieces(state, first, stride, _turned(x, tangents, -1.0))
        if PIECES > 1:
            # Reading it again is cheaper than holding it in so few registers.
            y = load_eight(adjoint, first, stride)
        store_pieces(adjoint, first, stride, _turned(y, tangents, -1.0))
        first = _next_group(first, stride, rounds)
    return low, middle, high


@kernel
def undo_on_rows(
    step: Array, turns: Array, state: Array, adjoint: Array, slopes: Array, start: int, stop: int
) -> None:
    for part in range(step[ROUNDS]):
        # A branch inside the loop would cost a fifth of its speed.
        if step[SUMMED]:
            found = _undo_groups(step, turns, state, adjoint, start, stop, part, True)
        else:
            found = _undo_groups(step, turns, state, adjoint, start, stop, part, False)
        own_lanes = lanes_where(state, LANES - LANES // PIECES, part * LANES // PIECES)
        for k, slope in enumerate(found):
            add_to(slopes, step[2 + k], widen(slope) * own_lanes * load(turns, _SLOPES))
    for array in (state, adjoint):
        _pay_cosines(turns, array, 2 << step[1], start, stop)


@kernel
def feed_on_lanes(step: Array, rates: Array, state: Array, tangent: Array) -> None:
    first, second = _lane_angle(step, rates, 0), _lane_angle(step, rates, 1)
    third, fourth = _lane_angle(step, rates, 2), _lane_angle(step, rates, 3)
    for k in range(len(state)):
        x = load(state, k)
        low = first * exchange_lanes(x, 1) + second * exchange_lanes(x, 2)
        add_to(tangent, k, low + third * exchange_lanes(x, 4) + fourth * exchange_lanes(x, 8))


@kernel
def feed_on_rows(step: Array, rates: Array, state: Array, tangent: Array) -> None:
    stride = 2 << step[1]
    low, middle, high = 0.5 * load(rates, step[2]), 0.5 * load(rates, step[3]), 0.5 * load(rates, step[4])
    for group in range(len(state) // 8):
        first = _first_of_group(group, stride)
        for k in range(8):
            change = (2.0 * (k & 1) - 1.0) * low * load(state, first + (k ^ 1) * stride)
            change = change + (1.0 * (k & 2) - 1.0) * middle * load(state, first + (k ^ 2) * stride)
            change = change + (0.5 * (k & 4) - 1.0) * high * load(state, first + (k ^ 4) * stride)
            add_to(tangent, first + k * stride, change)
