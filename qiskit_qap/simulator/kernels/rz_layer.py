"""RZ by one angle on many qubits of the full basis: ``a[b] <- exp(-i s t count_ones(b & mask)) a[b]``.

The angle is the product of the pass's two angles s and t. The phase depends only on the count, so the pass's
rows of ``turns`` list it once for each count that a row's number can have.
"""

from qiskit_qap.simulator.kernels.amplitudes import add_gradient, feed, probability, run_phase
from qiskit_qap.simulator.kernels.records import Backward, Pass
from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    Array,
    Vec,
    cos_sin,
    count_ones,
    kernel,
    lanes_where,
    load,
    splat,
    store,
)

#: The rows of ``turns`` for each count in a row's number. ``_COUNT`` adds the count in each lane's number.
_COS, _SIN, _COUNT, TURNS_FOR_A_COUNT = range(4)


@kernel
def fill_turns(step: Pass, angles: Array, cosines: Vec, turns: Array) -> None:
    """The phases are multiplied by the ``cosines`` that the following RY layer leaves out."""
    count, angle = splat(turns, 0.0), load(angles, step.angles[0]) * load(angles, step.angles[1])
    for bit in range(LANE_BITS):
        count += lanes_where(turns, 1 << bit, 1 << bit) * (step.mask >> bit & 1)
    for own in range(0, len(turns), TURNS_FOR_A_COUNT):
        cos, sin = cos_sin(count * angle)
        store(turns, own + _COS, cosines * cos)
        store(turns, own + _SIN, cosines * sin)
        store(turns, own + _COUNT, count)
        count += 1.0


@kernel
def run(
    step: Pass, angles: Array, turns: Array, state: Array, back: Backward | None, start: int, stop: int
) -> None:
    mask, gradient = step.mask >> LANE_BITS, splat(state, 0.0)
    for row in range(start, stop):
        own = TURNS_FOR_A_COUNT * count_ones(row & mask)
        cos, sin = load(turns, own + _COS), load(turns, own + _SIN)
        gradient += run_phase(state, back, row, cos, sin) * load(turns, own + _COUNT)
    # The state and the adjoint both lacked the RY layer's cosines, which are any phase's magnitude.
    gradient = 2.0 * gradient * probability(turns, 0)
    for k in range(2):
        add_gradient(back, step.angles[k], gradient * load(angles, step.angles[1 - k]))


@kernel
def feed_tangent(step: Pass, angles: Array, rates: Array, turns: Array, state: Array, tangent: Array) -> None:
    first, second, mask = step.angles[0], step.angles[1], step.mask >> LANE_BITS
    rate = load(rates, first) * load(angles, second) + load(angles, first) * load(rates, second)
    for row in range(len(state) // 2):
        count = load(turns, TURNS_FOR_A_COUNT * count_ones(row & mask) + _COUNT)
        feed(tangent, row, rate * count, state, row, 0)
