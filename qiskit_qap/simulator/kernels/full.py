"""Kernels over the full basis. The lowest four qubits number the lanes, and the others number the rows.

Angles and slopes have a value for each lane. So if no gate touches those four, the lanes are 16 instances.
"""

from qiskit_qap.simulator.kernels import controlled, ry_layer, rz_layer
from qiskit_qap.simulator.kernels.amplitudes import (
    apply_diagonal,
    diagonal_operands,
    diagonal_phase,
    feed_from,
    shift_phase,
    undo_diagonal,
)
from qiskit_qap.simulator.kernels.vectors import Array, cos_sin, kernel, load, splat, store

# A pass is a row of integers: its kind, then the operands named here.
RY_ON_LANES = 0  # four angles
RY_ON_ROWS = 1  # the lowest of three adjacent row bits, three angles
RZ_LAYER = 2  # the qubits' mask, the two factors of their angle
CONTROLLED = 3  # control mask, control value, angle, the target of an RX or -1 for a phase
FLIP = 4  # control mask, control value, no angle, target
DIAGONAL = 5  # three tables, three angles
REPEATED = 6  # the diagonal whose phase factors are at hand, and whose angles are constants
#: Where the angles stand in each kind of pass.
ANGLES = [slice(1, 5), slice(2, 5), slice(2, 4), slice(3, 4), slice(0), slice(4, 7), slice(4, 7)]


@kernel
def fill_factors(step: Array, angles: Array, tables: Array, factors: Array) -> None:
    """The cosines and sines of a diagonal's phases, laid out as a state."""
    offsets, weights = diagonal_operands(step, angles, len(factors) // 2)
    for row in range(len(factors) // 2):
        cos, sin = cos_sin(diagonal_phase(tables, offsets, weights, row))
        store(factors, 2 * row, cos)
        store(factors, 2 * row + 1, sin)


@kernel
def _apply_factors(factors: Array, state: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        shift_phase(state, row, load(factors, 2 * row), load(factors, 2 * row + 1))


@kernel
def _undo_factors(factors: Array, state: Array, adjoint: Array, start: int, stop: int) -> None:
    for row in range(start, stop):
        cos, sin = load(factors, 2 * row), 0.0 - load(factors, 2 * row + 1)
        shift_phase(state, row, cos, sin)
        shift_phase(adjoint, row, cos, sin)


@kernel
def fill_turns(passes: Array, firsts: Array, angles: Array, turns: Array) -> None:
    """The sines and cosines that the passes need in every chunk. Each pass's rows begin at its ``firsts``."""
    for index in range(len(passes) - 1, -1, -1):
        step, own = passes[index], turns[firsts[index] :]
        following = passes[index + 1, 0] if index + 1 < len(passes) else FLIP
        if step[0] <= RY_ON_ROWS:
            ry_layer.fill_turns(step, step[0] == RY_ON_LANES, angles, own, following <= RY_ON_ROWS)
        elif step[0] == RZ_LAYER:
            store(own, 0, 1.0)
            later = turns[firsts[index + 1] :]
            owed = ry_layer.take_cosines(later, own) if following <= RY_ON_ROWS else splat(own, 1.0)
            rz_layer.fill_turns(step, angles, owed, turns[firsts[index] : firsts[index + 1]])
        elif step[0] == CONTROLLED:
            controlled.fill_turns(step, angles, own)


@kernel
def apply(passes: Array, sweeps: Array, chunks: Array, numbers: Array, state: Array) -> None:
    """Run the ``sweeps`` (ranges of passes) on the ``chunks`` (ranges of rows)."""
    angles, tables, factors, firsts, all_turns = numbers
    for sweep in range(len(sweeps)):
        for chunk in range(len(chunks)):
            start, stop = chunks[chunk, 0], chunks[chunk, 1]
            for index in range(sweeps[sweep, 0], sweeps[sweep, 1]):
                step, turns = passes[index], all_turns[firsts[index] :]
                if step[0] == RY_ON_LANES:
                    ry_layer.apply_on_lanes(turns, 1.0, state, start, stop)
                elif step[0] == RY_ON_ROWS:
                    ry_layer.apply_on_rows(step, turns, state, start, stop)
                elif step[0] == RZ_LAYER:
                    rz_layer.apply(step, turns, state, start, stop)
                elif step[0] == CONTROLLED:
                    controlled.apply(step, turns, state, start, stop)
                elif step[0] == FLIP:
                    controlled.flip(step, state, start, stop)
                elif step[0] == REPEATED:
                    _apply_factors(factors, state, start, stop)
                else:
                    apply_diagonal(step, angles, tables, state, start, stop)


@kernel
def undo(
    passes: Array,
    sweeps: Array,
    chunks: Array,
    numbers: Array,
    state: Array,
    adjoint: Array,
    table_slopes: Array,
    slopes: Array,
) -> None:
    angles, tables, factors, firsts, all_turns = numbers
    for sweep in range(len(sweeps) - 1, -1, -1):
        for chunk in range(len(chunks)):
            start, stop = chunks[chunk, 0], chunks[chunk, 1]
            for index in range(sweeps[sweep, 1] - 1, sweeps[sweep, 0] - 1, -1):
                step, turns = passes[index], all_turns[firsts[index] :]
                if step[0] == RY_ON_LANES:
                    ry_layer.undo_on_lanes(step, turns, state, adjoint, slopes, start, stop)
                elif step[0] == RY_ON_ROWS:
                    ry_layer.undo_on_rows(step, turns, state, adjoint, slopes, start, stop)
                elif step[0] == RZ_LAYER:
                    rz_layer.undo(step, angles, turns, state, adjoint, slopes, start, stop)
                elif step[0] == CONTROLLED:
                    controlled.undo(step, turns, state, adjoint, slopes, start, stop)
                elif step[0] == FLIP:
                    controlled.flip(step, state, start, stop)
                    controlled.flip(step, adjoint, start, stop)
                elif step[0] == REPEATED and not len(table_slopes):
                    _undo_factors(factors, state, adjoint, start, stop)
                else:
                    undo_diagonal(step, angles, tables, state, adjoint, table_slopes, slopes, start, stop)


@kernel
def feed_tangent(
    passes: Array, sweeps: Array, whole: Array, numbers: Array, rates: Array, state: Array, tangent: Array
) -> None:
    """Run ``sweeps`` of one pass each, and the derivative of the state for angles that move at ``rates``."""
    angles, tables, _, firsts, all_turns = numbers
    for sweep in range(len(sweeps)):
        for array in (state, tangent):
            apply(passes, sweeps[sweep : sweep + 1], whole, numbers, array)
        step, turns = passes[sweeps[sweep, 0]], all_turns[firsts[sweeps[sweep, 0]] :]
        if step[0] == RY_ON_LANES:
            ry_layer.feed_on_lanes(step, rates, state, tangent)
        elif step[0] == RY_ON_ROWS:
            ry_layer.feed_on_rows(step, rates, state, tangent)
        elif step[0] == RZ_LAYER:
            rz_layer.feed_tangent(step, angles, rates, turns, state, tangent)
        elif step[0] == CONTROLLED:
            controlled.feed_tangent(step, rates, state, tangent)
        elif step[0] == DIAGONAL:
            offsets, factors = diagonal_operands(step, rates, len(state) // 2)
            for row in range(len(state) // 2):
                feed_from(tangent, row, diagonal_phase(tables, offsets, factors, row), state, row)
