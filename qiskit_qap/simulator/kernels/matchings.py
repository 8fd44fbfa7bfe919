"""Kernels over the partial matchings. A row is one matching, and the lanes are instances.

``members[row]`` holds a matching's vertex count, then its vertices in ascending order. ``pairs[v]`` lists
the rows without v and with it that the constraint gate on v connects. Passes that hold no PHASE take None
for ``members``, so that its code is not compiled.
"""

from qiskit_qap.simulator.kernels.amplitudes import (
    apply_diagonal,
    overlap,
    probability,
    rotate_x,
    scale,
    shift_phase,
    undo_diagonal,
    undo_rotate_x,
)
from qiskit_qap.simulator.kernels.vectors import (
    Array,
    add_to,
    cos_sin,
    inline,
    kernel,
    load,
    splat,
    store,
)

# A pass is a row of integers: its kind, then the operands named here.
RX = 0  # vertex, angle
PHASE = 1  # vertex, second vertex, angle
DIAGONAL = 2  # three tables, three angles
# A marginal's sum moves to double precision after this many terms.
_BLOCK = 512


@inline
def _holds(members: Array, row: int, vertex: int) -> bool:
    found = False
    for k in range(1, members[row, 0] + 1):
        found |= members[row, k] == vertex
    return found


@kernel
def fill_table(form: Array, coupled: bool, members: Array, angles: Array, table: Array) -> None:
    """Evaluate the quadratic form ``sum angles[form[u, v]] x_u x_v`` over u <= v on every matching."""
    for row in range(len(members)):
        value = splat(table, 0.0)
        for j in range(1, members[row, 0] + 1):
            for i in range(1 if coupled else j, j + 1):
                value += load(angles, form[members[row, i], members[row, j]])
        store(table, row, value)


@kernel
def unfill_table(form: Array, coupled: bool, members: Array, table_slopes: Array, slopes: Array) -> None:
    for row in range(len(members)):
        slope = load(table_slopes, row)
        for j in range(1, members[row, 0] + 1):
            for i in range(1 if coupled else j, j + 1):
                add_to(slopes, form[members[row, i], members[row, j]], slope)


@kernel
def _apply_rx(pairs: Array, angle: int, angles: Array, state: Array) -> None:
    cos, sin = cos_sin(0.5 * load(angles, angle))
    for k in range(len(pairs)):
        rotate_x(state, pairs[k, 0], pairs[k, 1], cos, sin)


@kernel
def _undo_rx(pairs: Array, angle: int, angles: Array, state: Array, adjoint: Array, slopes: Array) -> None:
    cos, sin = cos_sin(-0.5 * load(angles, angle))
    slope = splat(state, 0.0)
    for k in range(len(pairs)):
        slope += undo_rotate_x(state, adjoint, pairs[k, 0], pairs[k, 1], cos, sin)
    add_to(slopes, angle, slope)


@kernel
def apply(
    passes: Array,
    sweeps: Array,
    chunks: Array,
    first_pairs: Array,
    pairs: Array,
    members: Array | None,
    angles: Array,
    tables: Array,
    state: Array,
) -> None:
    for sweep in range(len(sweeps)):
        for chunk in range(len(chunks) - 1):
            for index in range(sweeps[sweep, 0], sweeps[sweep, 1]):
                step = passes[index]
                if step[0] == DIAGONAL:
                    apply_diagonal(step, angles, tables, state, chunks[chunk], chunks[chunk + 1])
                    continue
                inside = pairs[step[1]][first_pairs[step[1], chunk] : first_pairs[step[1], chunk + 1]]
                if step[0] == RX:
                    _apply_rx(inside, step[2], angles, state)
                elif members is not None:
                    cos, sin = cos_sin(load(angles, step[3]))
                    for row in inside[:, 1]:
                        if _holds(members, row, step[2]):
                            shift_phase(state, row, cos, sin)


@kernel
def undo(
    passes: Array,
    sweeps: Array,
    chunks: Array,
    first_pairs: Array,
    pairs: Array,
    members: Array | None,
    angles: Array,
    tables: Array,
    state: Array,
    adjoint: Array,
    table_slopes: Array,
    slopes: Array,
) -> None:
    for sweep in range(len(sweeps) - 1, -1, -1):
        for chunk in range(len(chunks) - 1):
            for index in range(sweeps[sweep, 1] - 1, sweeps[sweep, 0] - 1, -1):
                step = passes[index]
                if step[0] == DIAGONAL:
                    start, stop = chunks[chunk], chunks[chunk + 1]
                    undo_diagonal(step, angles, tables, state, adjoint, table_slopes, slopes, start, stop)
                    continue
                inside = pairs[step[1]][first_pairs[step[1], chunk] : first_pairs[step[1], chunk + 1]]
                if step[0] == RX:
                    _undo_rx(inside, step[2], angles, state, adjoint, slopes)
                elif members is not None:
                    cos, sin = cos_sin(0.0 - load(angles, step[3]))
                    for row in inside[:, 1]:
                        if _holds(members, row, step[2]):
                            add_to(slopes, step[3], 2.0 * overlap(adjoint, row, state, row))
                            shift_phase(state, row, cos, sin)
                            shift_phase(adjoint, row, cos, sin)


@kernel
def add_marginals(pairs: Array, state: Array, marginals: Array) -> None:
    for vertex in range(len(pairs)):
        for start in range(0, pairs.shape[1], _BLOCK):
            partial = splat(state, 0.0)
            for row in pairs[vertex, start : start + _BLOCK, 1]:
                partial += probability(state, row)
            add_to(marginals, vertex, partial)


@kernel
def observe(members: Array, weights: Array, state: Array, adjoint: Array) -> None:
    """Set the adjoint to ``sum weights[v] x_v`` times the state."""
    for row in range(len(members)):
        weight = splat(state, 0.0)
        for k in range(1, members[row, 0] + 1):
            weight += load(weights, members[row, k])
        scale(state, row, weight, adjoint)
