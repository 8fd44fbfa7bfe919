"""Kernels over any list of basis states. Rows, lanes and ``members`` are as for the matchings.

A rotation lists its pairs of rows in ``indices``, and a phase its rows.
"""

from qiskit_qap.simulator.kernels.amplitudes import (
    apply_diagonal,
    overlap,
    probability,
    rotate_x,
    shift_phase,
    undo_diagonal,
    undo_rotate_x,
)
from qiskit_qap.simulator.kernels.vectors import Array, add_to, cos_sin, kernel, load, splat

# A pass is a row of integers: its kind, then the operands named here.
RX = 0  # the range of its indices, angle
PHASE = 1  # the range of its indices, angle
DIAGONAL = 2  # three tables, three angles, the number of rows reached so far


@kernel
def apply(passes: Array, indices: Array, angles: Array, tables: Array, state: Array) -> None:
    for index in range(len(passes)):
        step = passes[index]
        if step[0] == DIAGONAL:
            apply_diagonal(step, angles, tables, state, 0, step[7])
            continue
        rows = indices[step[1] : step[2]]
        cos, sin = cos_sin(load(angles, step[3]) * (0.5 if step[0] == RX else 1.0))
        if step[0] == RX:
            for k in range(len(rows) // 2):
                rotate_x(state, rows[2 * k], rows[2 * k + 1], cos, sin)
        else:
            for k in range(len(rows)):
                shift_phase(state, rows[k], cos, sin)


@kernel
def undo(
    passes: Array,
    indices: Array,
    angles: Array,
    tables: Array,
    state: Array,
    adjoint: Array,
    table_slopes: Array,
    slopes: Array,
) -> None:
    for index in range(len(passes) - 1, -1, -1):
        step = passes[index]
        if step[0] == DIAGONAL:
            undo_diagonal(step, angles, tables, state, adjoint, table_slopes, slopes, 0, step[7])
            continue
        rows, slope = indices[step[1] : step[2]], splat(state, 0.0)
        cos, sin = cos_sin(load(angles, step[3]) * (-0.5 if step[0] == RX else -1.0))
        if step[0] == RX:
            for k in range(len(rows) // 2):
                slope += undo_rotate_x(state, adjoint, rows[2 * k], rows[2 * k + 1], cos, sin)
        else:
            for k in range(len(rows)):
                slope += 2.0 * overlap(adjoint, rows[k], state, rows[k])
                shift_phase(state, rows[k], cos, sin)
                shift_phase(adjoint, rows[k], cos, sin)
        add_to(slopes, step[3], slope)


@kernel
def add_marginals(members: Array, state: Array, marginals: Array) -> None:
    for row in range(len(members)):
        own = probability(state, row)
        for k in range(1, members[row, 0] + 1):
            add_to(marginals, members[row, k], own)
