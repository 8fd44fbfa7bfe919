"""RY on the four qubits that number the lanes, or on three adjacent ones that number the rows, in one pass.

``RY(t) = cos(t/2) [[1, -tan(t/2)], [tan(t/2), 1]]``

The matrix takes one multiply-add for each number, and is real, so it treats all vectors alike. The product
of the cosines is left to the RY or RZ pass before, which multiplies by it along with its own. Where there is
none, or the product is so small that the amplitudes would overflow without it, the pass multiplies by it.
"""

from qiskit_qap.simulator.kernels.amplitudes import add_gradient
from qiskit_qap.simulator.kernels.records import RY_ON_LANES, Backward, Pass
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

#: The amplitudes that differ only in a pass's three qubits. They are called a group.
Eight = tuple[Vec, Vec, Vec, Vec, Vec, Vec, Vec, Vec]

#: How many qubits a pass on rows turns.
GROUP_QUBITS = 3
#: A pass's rows of ``turns`` begin with tan(t/2) for each qubit. ``_COSINES`` is the factor that this pass
#: applies, or 0 for none. ``_GRADIENT_FACTOR`` makes up for the cosines that both states lack at this pass.
_COSINES, _GRADIENT_FACTOR, TURNS = range(LANE_BITS, LANE_BITS + 3)
# Passes join their cosines only while the product stays above this, so that single precision cannot overflow.
_LEAST_COSINES = 2.0**-24


@inline
def _lane_signs(array: Array, bit: int) -> Vec:
    """1 in the lanes whose numbers have this bit, and -1 in the others."""
    return 2.0 * lanes_where(array, 1 << bit, 1 << bit) - 1.0


@inline
def _half_angle(step: Pass, angles: Array, k: int) -> Vec:
    """Half of the k-th angle. On the lanes, it has the sign of each lane's row in the matrix of RY."""
    half = 0.5 * load(angles, step.angles[k])
    return half * _lane_signs(angles, k) if step.kind == RY_ON_LANES else half


@kernel
def fill_turns(step: Pass, angles: Array, turns: Array, followed: bool) -> None:
    """If the pass is ``followed`` by another RY pass, that one's rows come next and are filled already."""
    cosines = splat(turns, 1.0)
    for k in range(LANE_BITS if step.kind == RY_ON_LANES else GROUP_QUBITS):
        cos, tan = cos_tan(_half_angle(step, angles, k))
        store(turns, k, tan)
        cosines = cosines * cos
    store(turns, _COSINES, cosines)
    taken = take_cosines(turns[TURNS:], turns[_COSINES:]) if followed else splat(turns, 1.0)
    store(turns, _COSINES, taken * cosines)
    store(turns, _GRADIENT_FACTOR, taken * taken)


@kernel
def take_cosines(turns: Array, own: Array) -> Vec:
    """Take over an RY pass's cosines. If ``own[0]`` times them is too small, leave them and return 1."""
    for lane in range(LANES):
        if abs(own[0, lane] * turns[_COSINES, lane]) < _LEAST_COSINES:
            return splat(turns, 1.0)
    cosines = load(turns, _COSINES)
    store(turns, _COSINES, 0.0)
    return cosines


@inline
def _stride(step: Pass) -> int:
    """How many vectors lie between the members of a group."""
    return 2 << step.target + 1 - GROUP_QUBITS - LANE_BITS


@inline
def _first_of_group(group: int, stride: int) -> int:
    below = group & (stride - 1)
    return below + 8 * (group - below)


@kernel
def _apply_cosines(turns: Array, state: Array, stride: int, start: int, stop: int) -> None:
    cosines = load(turns, _COSINES)
    for group in range(start // 4, stop // 4 if turns[_COSINES, 0] else 0):
        first = _first_of_group(group, stride)
        for k in range(8):
            store(state, first + k * stride, cosines * load(state, first + k * stride))


@inline
def _lane_tans(turns: Array, sign: float) -> Array:
    return sign * load(turns, 0), sign * load(turns, 1), sign * load(turns, 2), sign * load(turns, 3)


@inline
def _turn_lanes(x: Vec, tans: Array) -> Vec:
    x = x + tans[0] * exchange_lanes(x, 1)
    x = x + tans[1] * exchange_lanes(x, 2)
    x = x + tans[2] * exchange_lanes(x, 4)
    return x + tans[3] * exchange_lanes(x, 8)


@kernel
def _turn_all_lanes(turns: Array, sign: float, state: Array, start: int, stop: int) -> None:
    tans = _lane_tans(turns, sign)
    for k in range(2 * start, 2 * stop):
        store(state, k, _turn_lanes(load(state, k), tans))


@kernel
def run_on_lanes(
    step: Pass, turns: Array, state: Array, back: Backward | None, start: int, stop: int
) -> None:
    if back is None:
        _turn_all_lanes(turns, 1.0, state, start, stop)
    else:
        tans, adjoint = _lane_tans(turns, -1.0), back.adjoint
        first = second = third = fourth = splat(state, 0.0)
        for k in range(2 * start, 2 * stop):
            x, y = load(state, k), load(adjoint, k)
            first += y * exchange_lanes(x, 1)
            second += y * exchange_lanes(x, 2)
            third += y * exchange_lanes(x, 4)
            fourth += y * exchange_lanes(x, 8)
            if PIECES == 1:
                store(state, k, _turn_lanes(x, tans))
                store(adjoint, k, _turn_lanes(y, tans))
        for bit, gradient in enumerate((first, second, third, fourth)):
            add_gradient(
                back, step.angles[bit], gradient * _lane_signs(state, bit) * load(turns, _GRADIENT_FACTOR)
            )
        if PIECES > 1:
            # Without AVX-512 the four sums fill the registers, so the turns get loops of their own.
            _turn_all_lanes(turns, -1.0, state, start, stop)
            _turn_all_lanes(turns, -1.0, adjoint, start, stop)
        _apply_cosines(turns, adjoint, 1, start, stop)
    _apply_cosines(turns, state, 1, start, stop)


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
def _turned(x: Eight, tans: Array, sign: float) -> Eight:
    low, middle, high = tans
    return _turn_lowest(_turn_lowest(_turn_lowest(x, sign * low), sign * middle), sign * high)


@inline
def _gradient(x: Eight, y: Eight, bit: int, a: int, b: int, c: int) -> Vec:
    """``<y|-iY|x>`` for the qubit worth ``bit``, which reads 0 in the group's members 0, a, b and c."""
    up = y[bit] * x[0] + y[a + bit] * x[a] + y[b + bit] * x[b] + y[c + bit] * x[c]
    return up - y[0] * x[bit] - y[a] * x[a + bit] - y[b] * x[b + bit] - y[c] * x[c + bit]


@inline
def _summed_gradient(x: Eight, y: Eight) -> Vec:
    """The sum of :func:`_gradient` over the three qubits, with a third of the multiplications."""
    one, two = x[1] + x[2] + x[4], x[3] + x[5] + x[6]
    into_one, into_two = x[0] - two, one - x[7]
    odd = y[7] * two + y[1] * (into_one + x[6]) + y[2] * (into_one + x[5]) + y[4] * (into_one + x[3])
    return odd - y[0] * one + y[3] * (into_two - x[4]) + y[5] * (into_two - x[2]) + y[6] * (into_two - x[1])


@inline
def _run_groups(
    step: Pass, turns: Array, state: Array, back: Backward | None, start: int, stop: int, summed: bool
) -> None:
    stride, rounds = PIECES * _stride(step), step.rounds
    for part in range(rounds):
        first, tans = _first_of_group(PIECES * start // 4, stride) + part, load_three(turns, part, PIECES)
        low = middle = high = 0.0 * tans[0]
        for _ in range(0, PIECES * (stop - start) // 4, rounds):
            x = load_eight(state, first, stride)
            if back is None:
                store_pieces(state, first, stride, _turned(x, tans, 1.0))
            else:
                y = load_eight(back.adjoint, first, stride)
                if summed:
                    low += _summed_gradient(x, y)
                else:
                    low += _gradient(x, y, 1, 2, 4, 6)
                    middle += _gradient(x, y, 2, 1, 4, 5)
                    high += _gradient(x, y, 4, 1, 2, 3)
                store_pieces(state, first, stride, _turned(x, tans, -1.0))
                if PIECES > 1:
                    # Without AVX-512, loading the adjoint again is cheaper than holding it in registers.
                    y = load_eight(back.adjoint, first, stride)
                store_pieces(back.adjoint, first, stride, _turned(y, tans, -1.0))
            # This counts up while it skips the three bits that number a group's members.
            first = (first | 7 * stride) + rounds & ~(7 * stride)
        factor = lanes_where(state, LANES - LANES // PIECES, part * LANES // PIECES) * load(
            turns, _GRADIENT_FACTOR
        )
        for k, gradient in enumerate((low, middle, high)):
            add_gradient(back, step.angles[k], widen(gradient) * factor)


@kernel
def run_on_rows(step: Pass, turns: Array, state: Array, back: Backward | None, start: int, stop: int) -> None:
    # Testing `summed` inside the loop over the groups would cost a fifth of its speed.
    if back is not None and step.summed:
        _run_groups(step, turns, state, back, start, stop, True)
    else:
        _run_groups(step, turns, state, back, start, stop, False)
    _apply_cosines(turns, state, _stride(step), start, stop)
    if back is not None:
        _apply_cosines(turns, back.adjoint, _stride(step), start, stop)


@kernel
def feed_on_lanes(step: Pass, rates: Array, state: Array, tangent: Array) -> None:
    first, second = _half_angle(step, rates, 0), _half_angle(step, rates, 1)
    third, fourth = _half_angle(step, rates, 2), _half_angle(step, rates, 3)
    for k in range(len(state)):
        x = load(state, k)
        low = first * exchange_lanes(x, 1) + second * exchange_lanes(x, 2)
        add_to(tangent, k, low + third * exchange_lanes(x, 4) + fourth * exchange_lanes(x, 8))


@kernel
def feed_on_rows(step: Pass, rates: Array, state: Array, tangent: Array) -> None:
    stride = _stride(step)
    low, middle, high = _half_angle(step, rates, 0), _half_angle(step, rates, 1), _half_angle(step, rates, 2)
    for group in range(len(state) // 8):
        first = _first_of_group(group, stride)
        for k in range(8):
            change = (2.0 * (k & 1) - 1.0) * low * load(state, first + (k ^ 1) * stride)
            change = change + (1.0 * (k & 2) - 1.0) * middle * load(state, first + (k ^ 2) * stride)
            change = change + (0.5 * (k & 4) - 1.0) * high * load(state, first + (k ^ 4) * stride)
            add_to(tangent, first + k * stride, change)
