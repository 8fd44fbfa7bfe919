"""RY on the four qubits that number the lanes, or on three adjacent ones that number the rows, in one pass.

``RY(t) = cos(t/2) [[1, -tan(t/2)], [tan(t/2), 1]]``

The matrix takes one multiply-add for each number, and is real, so it treats all vectors alike. The cosines
are left to ``full_sweeps``. A pass has a slot for each qubit, which holds t/2. On the lanes, that has the
sign of each lane's row in the matrix.
"""

from qiskit_qap.simulator.kernels.amplitudes import add_gradient, next_within
from qiskit_qap.simulator.kernels.records import Backward, Pass
from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    LANES,
    PIECES,
    Array,
    Vec,
    add_to,
    count_ones,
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


@inline
def _four(numbers: Array, step: Pass, sign: float) -> Array:
    k = step.first_slot
    return (
        sign * load(numbers, k),
        sign * load(numbers, k + 1),
        sign * load(numbers, k + 2),
        sign * load(numbers, k + 3),
    )


@inline
def _turn_lane(x: Vec, y: Vec, gradient: Vec, tan: Vec, mask: int) -> tuple[Vec, Vec, Vec]:
    """Turn one qubit of the state's vector x and of the adjoint's y, and add to its gradient."""
    exchanged = exchange_lanes(x, mask)
    return x + tan * exchanged, y + tan * exchange_lanes(y, mask), gradient + y * exchanged


@kernel
def run_on_lanes(step: Pass, tans: Array, state: Array, back: Backward | None, row: int) -> None:
    own, free, k = _four(tans, step, 1.0 if back is None else -1.0), 2 * step.block + step.imaginary, 2 * row
    first = second = third = fourth = splat(state, 0.0)
    for _ in range(1 << count_ones(free)):
        # Forward, the compiler drops all that is done to y.
        x, y = load(state, k), load(state if back is None else back.adjoint, k)
        x, y, first = _turn_lane(x, y, first, own[0], 1)
        x, y, second = _turn_lane(x, y, second, own[1], 2)
        x, y, third = _turn_lane(x, y, third, own[2], 4)
        x, y, fourth = _turn_lane(x, y, fourth, own[3], 8)
        store(state, k, x)
        if back is not None:
            store(back.adjoint, k, y)
        k = next_within(k, free)
    # Each qubit met both vectors without the cosines of those before it.
    lacking = splat(state, 1.0)
    for bit, gradient in enumerate((first, second, third, fourth)):
        add_gradient(back, step.first_slot + bit, gradient * lacking)
        lacking = lacking / (own[bit] * own[bit] + 1.0)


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
def _run_groups(step: Pass, tans: Array, state: Array, back: Backward | None, row: int, summed: bool) -> None:
    pieces = PIECES * state.itemsize // 4
    stride = 2 * pieces << step.target - LANE_BITS
    # Where the lanes are instances, each piece of a vector has its own angles, and so gets its own round.
    rounds = pieces if step.batched else 1
    free = (pieces * (2 * step.block + step.imaginary + 1) - rounds) & ~(7 * stride)
    for part in range(rounds):
        first, own = 2 * pieces * row + part, load_three(tans, pieces * step.first_slot + part, pieces)
        low = middle = high = 0.0 * own[0]
        for _ in range(1 << count_ones(free)):
            x = load_eight(state, first, stride)
            if back is None:
                store_pieces(state, first, stride, _turned(x, own, 1.0))
            else:
                y = load_eight(back.adjoint, first, stride)
                if summed:
                    low += _summed_gradient(x, y)
                else:
                    low += _gradient(x, y, 1, 2, 4, 6)
                    middle += _gradient(x, y, 2, 1, 4, 5)
                    high += _gradient(x, y, 4, 1, 2, 3)
                store_pieces(state, first, stride, _turned(x, own, -1.0))
                if PIECES > 1:
                    # Without AVX-512, loading the adjoint again is cheaper than holding it in registers.
                    y = load_eight(back.adjoint, first, stride)
                store_pieces(back.adjoint, first, stride, _turned(y, own, -1.0))
            first = next_within(first, free)
        lanes = lanes_where(state, LANES - LANES // pieces, part * LANES // pieces)
        for k, gradient in enumerate((low, middle, high)):
            add_gradient(back, step.first_slot + k, widen(gradient) * lanes)


@kernel
def run_on_rows(step: Pass, tans: Array, state: Array, back: Backward | None, row: int) -> None:
    # Testing `summed` inside the loop over the groups would cost a fifth of its speed.
    if back is not None and step.summed:
        _run_groups(step, tans, state, back, row, True)
    else:
        _run_groups(step, tans, state, back, row, False)


@kernel
def feed_on_lanes(step: Pass, rates: Array, state: Array, tangent: Array) -> None:
    own = _four(rates, step, 1.0)
    for k in range(len(state)):
        x = load(state, k)
        low = own[0] * exchange_lanes(x, 1) + own[1] * exchange_lanes(x, 2)
        add_to(tangent, k, low + own[2] * exchange_lanes(x, 4) + own[3] * exchange_lanes(x, 8))


@kernel
def feed_on_rows(step: Pass, rates: Array, state: Array, tangent: Array) -> None:
    first, stride, slot = 0, 2 << step.target - LANE_BITS, step.first_slot
    low, middle, high = load(rates, slot), load(rates, slot + 1), load(rates, slot + 2)
    for _ in range(len(state) // 8):
        for k in range(8):
            change = (2.0 * (k & 1) - 1.0) * low * load(state, first + (k ^ 1) * stride)
            change = change + (1.0 * (k & 2) - 1.0) * middle * load(state, first + (k ^ 2) * stride)
            change = change + (0.5 * (k & 4) - 1.0) * high * load(state, first + (k ^ 4) * stride)
            add_to(tangent, first + k * stride, change)
        first = next_within(first, ~(7 * stride))
