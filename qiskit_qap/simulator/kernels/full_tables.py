"""Linear and quadratic functions of the bits, over the full basis: phase tables and marginals."""

from qiskit_qap.simulator.kernels.amplitudes import real_overlap, scale
from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    Array,
    Vec,
    add_to,
    inline,
    kernel,
    lanes_where,
    load,
    splat,
    store,
)

# So many rows add up in the state's own precision.
_BLOCK = 32


@inline
def _lanes_with(array: Array, first: int, second: int) -> Vec:
    mask = 1 << first | 1 << second
    return lanes_where(array, mask, mask)


@kernel
def fill_table(form: Array, angles: Array, table: Array) -> None:
    """Evaluate the quadratic form ``sum angles[form[u, v]] x_u x_v`` over u <= v, a qubit at a time."""
    store(table, 0, 0.0)
    for v in range(LANE_BITS):
        for u in range(v + 1):
            add_to(table, 0, load(angles, form[u, v]) * _lanes_with(table, u, v))
    for v in range(LANE_BITS, len(form)):
        # The rows in which v is the highest 1 first get the field on v, and then the rest of the form.
        half = 1 << (v - LANE_BITS)
        store(table, half, load(angles, form[v, v]))
        for u in range(LANE_BITS):
            add_to(table, half, load(angles, form[u, v]) * _lanes_with(table, u, u))
        for u in range(LANE_BITS, v):
            done, coupling = 1 << (u - LANE_BITS), load(angles, form[u, v])
            for row in range(half, half + done):
                store(table, row + done, load(table, row) + coupling)
        for row in range(half):
            add_to(table, half + row, load(table, row))


@kernel
def unfill_table(form: Array, table_slopes: Array, slopes: Array) -> None:
    """The transpose of :func:`fill_table`. It overwrites ``table_slopes``."""
    for v in range(len(form) - 1, LANE_BITS - 1, -1):
        half = 1 << (v - LANE_BITS)
        for row in range(half):
            add_to(table_slopes, row, load(table_slopes, half + row))
        for u in range(v - 1, LANE_BITS - 1, -1):
            done, slope = 1 << (u - LANE_BITS), splat(table_slopes, 0.0)
            for row in range(half, half + done):
                add_to(table_slopes, row, load(table_slopes, row + done))
                slope += load(table_slopes, row + done)
            add_to(slopes, form[u, v], slope)
        for u in range(LANE_BITS):
            add_to(slopes, form[u, v], load(table_slopes, half) * _lanes_with(table_slopes, u, u))
        add_to(slopes, form[v, v], load(table_slopes, half))
    for v in range(LANE_BITS):
        for u in range(v + 1):
            add_to(slopes, form[u, v], load(table_slopes, 0) * _lanes_with(table_slopes, u, v))


@inline
def _sum_four(left: Array, right: Array, row: int) -> tuple[Vec, Vec, Vec]:
    """Of four rows: all, those with the lowest bit, and those with the next."""
    a, b = real_overlap(left, right, row), real_overlap(left, right, row + 1)
    c, d = real_overlap(left, right, row + 2), real_overlap(left, right, row + 3)
    return (a + b) + (c + d), b + d, c + d


@kernel
def fill_marginals(left: Array, right: Array, by_lane: Array) -> None:
    """Put ``Re <left|x_q|right>`` into each qubit's row of the zeros ``by_lane``, spread over the lanes."""
    block = min(_BLOCK, len(left) // 2)
    for start in range(0, len(left) // 2, block):
        whole = first = second = third = fourth = fifth = splat(left, 0.0)
        for row in range(start, start + block, 4):
            four, with_first, with_second = _sum_four(left, right, row)
            whole, first, second = whole + four, first + with_first, second + with_second
            third, fourth = third + four * (row >> 2 & 1), fourth + four * (row >> 3 & 1)
            fifth += four * (row >> 4 & 1)
        sums = first, second, third, fourth, fifth
        for bit in range(len(by_lane) - LANE_BITS):
            if bit < len(sums):
                add_to(by_lane, LANE_BITS + bit, sums[bit])
            elif start >> bit & 1:
                add_to(by_lane, LANE_BITS + bit, whole)
        add_to(by_lane, 0, whole)
    for qubit in range(LANE_BITS - 1, -1, -1):
        store(by_lane, qubit, load(by_lane, 0) * _lanes_with(by_lane, qubit, qubit))


@kernel
def observe(weights: Array, state: Array, adjoint: Array) -> None:
    """Set the adjoint to ``sum weights[q] x_q`` times the state."""
    on_row = splat(weights, 0.0)
    for qubit in range(LANE_BITS):
        on_row += _lanes_with(weights, qubit, qubit) * load(weights, qubit)
    zero = splat(state, 0.0)
    first, second = zero + load(weights, LANE_BITS), zero + load(weights, LANE_BITS + 1)
    for row in range(0, len(state) // 2, 4):
        if row:
            # Counting up clears the trailing 1s and sets the next bit.
            bit = 2
            while not row >> bit & 1:
                on_row = on_row - load(weights, LANE_BITS + bit)
                bit += 1
            on_row += load(weights, LANE_BITS + bit)
        weight = zero + on_row
        scale(state, row, weight, adjoint)
        scale(state, row + 1, weight + first, adjoint)
        scale(state, row + 2, weight + second, adjoint)
        scale(state, row + 3, weight + first + second, adjoint)
