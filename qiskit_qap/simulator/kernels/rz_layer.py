"""RZ by one angle on many qubits of the full basis.

The phase depends only on how many of them read 1, so the pass's rows of ``turns`` list it for each count.
"""

from qiskit_qap.simulator.kernels.amplitudes import feed_from, overlap, probability, shift_phase
from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    Array,
    Vec,
    add_to,
    cos_sin,
    count_ones,
    kernel,
    lanes_where,
    load,
    splat,
    store,
)

#: For each count on a row's own qubits: the cosine, the sine, and the count with the lanes' qubits.
ROWS_FOR_A_COUNT = 3


@kernel
def fill_turns(step: Array, angles: Array, owed: Vec, turns: Array) -> None:
    """The phases take along the cosines that the RY layer after them ``owed``."""
    count, angle = splat(turns, 0.0), load(angles, step[2]) * load(angles, step[3])
    for bit in range(LANE_BITS):
        count += lanes_where(turns, 1 << bit, 1 << bit) * (step[1] >> bit & 1)
    for own in range(0, len(turns), ROWS_FOR_A_COUNT):
        cos, sin = cos_sin(count * angle)
        store(turns, own, owed * cos)
        store(turns, own + 1, owed * sin)
        store(turns, own + 2, count)
        count += 1.0


@kernel
def apply(step: Array, turns: Array, state: Array, start: int, stop: int) -> None:
    mask = step[1] >> LANE_BITS
    for row in range(start, stop):
        own = ROWS_FOR_A_COUNT * count_ones(row & mask)
        shift_phase(state, row, load(turns, own), load(turns, own + 1))


@kernel
def undo(
    step: Array,
    angles: Array,
    turns: Array,
    state: Array,
    adjoint: Array,
    slopes: Array,
    start: int,
    stop: int,
) -> None:
    mask, slope = step[1] >> LANE_BITS, splat(state, 0.0)
    for row in range(start, stop):
        own = ROWS_FOR_A_COUNT * count_ones(row & mask)
        slope += overlap(adjoint, row, state, row) * load(turns, own + 2)
        cos, sin = load(turns, own), -1.0 * load(turns, own + 1)
        shift_phase(state, row, cos, sin)
        shift_phase(adjoint, row, cos, sin)
    # Both states still lacked what was owed.
    slope = 2.0 * slope * probability(turns, 0)
    add_to(slopes, step[2], slope * load(angles, step[3]))
    add_to(slopes, step[3], slope * load(angles, step[2]))


@kernel
def feed_tangent(
    step: Array, angles: Array, rates: Array, turns: Array, state: Array, tangent: Array
) -> None:
    rate = load(rates, step[2]) * load(angles, step[3]) + load(angles, step[2]) * load(rates, step[3])
    mask = step[1] >> LANE_BITS
    for row in range(len(state) // 2):
        feed_from(tangent, row, rate * load(turns, ROWS_FOR_A_COUNT * count_ones(row & mask) + 2), state, row)
