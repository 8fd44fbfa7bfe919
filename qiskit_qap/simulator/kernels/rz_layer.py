"""A diagonal without couplings, on the full basis.

Its phase is a sum over the qubits, so eight adjacent rows share one sine and cosine, up to fixed factors.
"""

from qiskit_qap.simulator.kernels.amplitudes import overlap, shift_phase
from qiskit_qap.simulator.kernels.vectors import Array, Vec, add_to, cos_sin, inline, kernel, load, splat

Turn = tuple[Vec, Vec]


@inline
def _times(a: Turn, b: Turn) -> Turn:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


@inline
def _bit_turns(tables: Array, table: int, angle: Vec) -> tuple[Turn, Turn, Turn]:
    origin = load(tables, table)
    return (
        cos_sin(angle * (load(tables, table + 1) - origin)),
        cos_sin(angle * (load(tables, table + 2) - origin)),
        cos_sin(angle * (load(tables, table + 4) - origin)),
    )


@inline
def _eight_turns(phase: Vec, bits: Array) -> Array:
    a = cos_sin(phase)
    b, c, e = _times(a, bits[0]), _times(a, bits[1]), _times(a, bits[2])
    d, f, g = _times(c, bits[0]), _times(e, bits[0]), _times(e, bits[1])
    return a, b, c, d, e, f, g, _times(g, bits[0])


@kernel
def apply(step: Array, angles: Array, tables: Array, state: Array, start: int, stop: int) -> None:
    table, angle = step[1] * (len(state) // 2), load(angles, step[4])
    bits = _bit_turns(tables, table, angle)
    for first in range(start, stop, 8):
        turns = _eight_turns(angle * load(tables, table + first), bits)
        for k in range(8):
            shift_phase(state, first + k, turns[k][0], turns[k][1])


@kernel
def undo(
    step: Array,
    angles: Array,
    tables: Array,
    state: Array,
    adjoint: Array,
    slopes: Array,
    start: int,
    stop: int,
) -> None:
    table, angle = step[1] * (len(state) // 2), 0.0 - load(angles, step[4])
    bits = _bit_turns(tables, table, angle)
    slope = splat(state, 0.0)
    for first in range(start, stop, 8):
        turns = _eight_turns(angle * load(tables, table + first), bits)
        for k in range(8):
            slope += overlap(adjoint, first + k, state, first + k) * load(tables, table + first + k)
            shift_phase(state, first + k, turns[k][0], turns[k][1])
            shift_phase(adjoint, first + k, turns[k][0], turns[k][1])
    add_to(slopes, step[4], 2.0 * slope)
