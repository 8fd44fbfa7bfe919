"""Linear and quadratic functions of the bits x, over the full basis.

- A table: ``table[x] = sum over u <= v of angles[form[u, v]] x_u x_v``.
- The marginals: ``p_q = sum over x of Re(conj(left[x]) right[x]) x_q``, where both are the state.
- The start of their adjoint: ``adjoint[x] = state[x] sum over q of weights[q] x_q``.
"""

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

# The marginals add up blocks of this many rows in the state's precision, and the blocks in double precision.
_BLOCK = 32


@inline
def _lanes_with(array: Array, first: int, second: int) -> Vec:
    mask = 1 << first | 1 << second
    return lanes_where(array, mask, mask)


@kernel
def fill_table(form: Array, angles: Array, table: Array) -> None:
    """Fill the table a qubit at a time. Each qubit doubles the rows that are done."""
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
def unfill_table(form: Array, table_gradients: Array, gradients: Array) -> None:
    """The transpose of :func:`fill_table`. It overwrites ``table_gradients``."""
    for v in range(len(form) - 1, LANE_BITS - 1, -1):
        half = 1 << (v - LANE_BITS)
        for row in range(half):
            add_to(table_gradients, row, load(table_gradients, half + row))
        for u in range(v - 1, LANE_BITS - 1, -1):
            done, gradient = 1 << (u - LANE_BITS), splat(table_gradients, 0.0)
            for row in range(half, half + done):
                add_to(table_gradients, row, load(table_gradients, row + done))
                gradient += load(table_gradients, row + done)
            add_to(gradients, form[u, v], gradient)
        for u in range(LANE_BITS):
            add_to(gradients, form[u, v], load(table_gradients, half) * _lanes_with(table_gradients, u, u))
        add_to(gradients, form[v, v], load(table_gradients, half))
    for v in range(LANE_BITS):
        for u in range(v + 1):
            add_to(gradients, form[u, v], load(table_gradients, 0) * _lanes_with(table_gradients, u, v))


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
            # The row's number has lost its trailing 1s and gained the next bit, so its weight follows.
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
