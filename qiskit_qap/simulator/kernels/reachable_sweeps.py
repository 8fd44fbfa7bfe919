"""Runs passes on a list of basis states: ``state <- U_last ... U_first state``, or the way back.

A row is one basis state, and the lanes are instances. An RX lists its pairs of rows, and a phase its rows.
``members[row]`` holds how many of the row's qubits read 1, and then those qubits in ascending order, from
which come the functions of the bits x:

- A table: ``table[row] = sum over u <= v of angles[form[u, v]] x_u x_v``.
- The marginals: ``p_q = sum over the rows of |state[row]|^2 x_q``.
"""

from typing import NamedTuple

import numpy as np

from qiskit_qap.simulator.kernels.amplitudes import (
    add_gradient,
    probability,
    run_diagonal,
    run_phase,
    run_rx,
    scale,
)
from qiskit_qap.simulator.kernels.records import DIAGONAL, RX, Backward, Pass
from qiskit_qap.simulator.kernels.vectors import Array, add_to, cos_sin, inline, kernel, load, splat, store
from qiskit_qap.support.borrowing import borrowed


class Schedule(NamedTuple):
    """The passes, and the order in which they visit the rows.

    Attributes:
        passes: Their records.
        sweeps: Ranges of passes. Each sweep finishes one chunk of rows before it begins the next.
        chunks: The first row of each chunk, and at last the number of rows.
        bounds: ``[list, chunk]``, where a list's part for each chunk begins in ``rows``, and at last its end.
        rows: All lists, one after the other.
    """

    passes: Array
    sweeps: Array
    chunks: Array
    bounds: Array
    rows: Array


@inline
def _in_order(first: int, stop: int, back: Backward | None) -> range:
    """``range(first, stop)``, reversed on the way back."""
    return range(first, stop, 1) if back is None else range(stop - 1, first - 1, -1)


@inline
def _run_listed(step: Pass, rows: Array, angles: Array, state: Array, back: Backward | None) -> None:
    cos, sin = cos_sin(load(angles, step.angles[0]) * (0.5 if step.kind == RX else 1.0))
    gradient = splat(state, 0.0)
    if step.kind == RX:
        for k in range(0, len(rows), 2):
            # An unsigned index spares the test for a negative one.
            gradient += run_rx(state, back, rows[np.uint64(k)], rows[np.uint64(k + 1)], cos, sin, 0)
    else:
        for k in range(len(rows)):
            gradient += 2.0 * run_phase(state, back, rows[k], cos, sin)
    add_gradient(back, step.angles[0], gradient)


@kernel
def run(schedule: Schedule, angles: Array, tables: Array, state: Array, back: Backward | None) -> None:
    schedule, angles, tables, state, back = borrowed((schedule, angles, tables, state, back))
    passes, sweeps, chunks, bounds, rows = schedule
    for sweep in _in_order(0, len(sweeps), back):
        first, after_last = sweeps[sweep]
        for chunk in range(len(chunks) - 1):
            for index in _in_order(first, after_last, back):
                step = passes[index]
                if step.kind == DIAGONAL:
                    stop = min(chunks[chunk + 1], step.reached)
                    run_diagonal(step, angles, tables, state, back, chunks[chunk], stop, 1.0)
                else:
                    own = rows[bounds[step.listing, chunk] : bounds[step.listing, chunk + 1]]
                    _run_listed(step, own, angles, state, back)


@kernel
def fill_table(form: Array, coupled: bool, members: Array, angles: Array, table: Array) -> None:
    """A form that is not ``coupled`` has entries only where u is v."""
    for row in range(len(members)):
        value = splat(table, 0.0)
        for j in range(1, members[row, 0] + 1):
            for i in range(1 if coupled else j, j + 1):
                value += load(angles, form[members[row, i], members[row, j]])
        store(table, row, value)


@kernel
def unfill_table(
    form: Array, coupled: bool, members: Array, table_gradients: Array, gradients: Array
) -> None:
    """The transpose of :func:`fill_table`."""
    for row in range(len(members)):
        gradient = load(table_gradients, row)
        for j in range(1, members[row, 0] + 1):
            for i in range(1 if coupled else j, j + 1):
                add_to(gradients, form[members[row, i], members[row, j]], gradient)


@kernel
def add_marginals(members: Array, state: Array, marginals: Array) -> None:
    for row in range(len(members)):
        own = probability(state, row)
        for k in range(1, members[row, 0] + 1):
            add_to(marginals, members[row, k], own)


@kernel
def observe(members: Array, weights: Array, state: Array, adjoint: Array) -> None:
    """Set the adjoint to ``sum weights[q] x_q`` times the state."""
    for row in range(len(members)):
        weight = splat(state, 0.0)
        for k in range(1, members[row, 0] + 1):
            weight += load(weights, members[row, k])
        scale(state, row, weight, adjoint)
