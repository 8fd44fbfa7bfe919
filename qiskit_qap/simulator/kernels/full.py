"""Kernels over the full basis. The lowest four qubits number the lanes, and the others number the rows.

Angles and slopes have a value for each lane. So if no gate touches those four, the lanes are 16 instances.
"""

from qiskit_qap.simulator.kernels import ry_layer, rz_layer
from qiskit_qap.simulator.kernels.amplitudes import (
    apply_diagonal,
    diagonal_operands,
    diagonal_phase,
    overlap,
    rotate_x,
    shift_phase,
    undo_diagonal,
    undo_rotate_x,
)
from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    LANES,
    Array,
    Vec,
    add_to,
    cos_sin,
    flip_lanes,
    inline,
    kernel,
    lanes_where,
    load,
    splat,
    store,
)

# A pass is a row of integers: its kind, then the operands named here.
RY_ON_LANES = 0  # four angles
RY_ON_ROWS = 1  # the lowest of three adjacent row bits, three angles
RX = 2  # control mask, control value, angle, target
PHASE = 3  # control mask, control value, angle
FLIP = 4  # control mask, control value, no angle, target
DIAGONAL = 5  # three tables, three angles
RZ_LAYER = 6  # a diagonal of one table without couplings
REPEATED = 7  # the diagonal whose phase factors are at hand, and whose angles are constants


@inline
def _selected_rows(step: Array, start: int, stop: int) -> tuple[int, int]:
    """The chunk's first row that meets the controls, or -1 if none does, and the row bits left free."""
    mask, value = step[1] >> LANE_BITS, step[2] >> LANE_BITS
    if step[0] != PHASE:
        mask |= (1 << step[4]) >> LANE_BITS
    inside = stop - start - 1
    if (start ^ value) & mask & ~inside:
        return -1, 0
    return start | value, inside & ~mask


@inline
def _next_row(row: int, free: int) -> int:
    if row & free == free:
        return -1
    return row & ~free | ((row & free) - free) & free


@inline
def _rotate_x_on_lanes(state: Array, row: int, bit: int, cos: Vec, sin: Vec) -> None:
    real, imaginary = load(state, 2 * row), load(state, 2 * row + 1)
    store(state, 2 * row, cos * real + sin * flip_lanes(imaginary, bit))
    store(state, 2 * row + 1, cos * imaginary - sin * flip_lanes(real, bit))


@kernel
def _apply_controlled(step: Array, angles: Array, state: Array, start: int, stop: int) -> None:
    row, free = _selected_rows(step, start, stop)
    if row < 0:
        return
    kind, target = step[0], step[4]
    on = lanes_where(state, step[1] & (LANES - 1), step[2])
    cos, sin = cos_sin(on * load(angles, step[3]) * (1.0 if kind == PHASE else 0.5))
    while row >= 0:
        if kind == PHASE:
            shift_phase(state, row, cos, sin)
        elif target < LANE_BITS:
            _rotate_x_on_lanes(state, row, target, cos, sin)
        else:
            rotate_x(state, row, row + (1 << (target - LANE_BITS)), cos, sin)
        row = _next_row(row, free)


@kernel
def _undo_controlled(
    step: Array, angles: Array, state: Array, adjoint: Array, slopes: Array, start: int, stop: int
) -> None:
    row, free = _selected_rows(step, start, stop)
    if row < 0:
        return
    kind, target = step[0], step[4]
    on = lanes_where(state, step[1] & (LANES - 1), step[2])
    cos, sin = cos_sin(on * load(angles, step[3]) * (-1.0 if kind == PHASE else -0.5))
    slope = splat(state, 0.0)
    while row >= 0:
        if kind == PHASE:
            slope += 2.0 * overlap(adjoint, row, state, row)
            shift_phase(state, row, cos, sin)
            shift_phase(adjoint, row, cos, sin)
        elif target < LANE_BITS:
            forward = load(adjoint, 2 * row) * flip_lanes(load(state, 2 * row + 1), target)
            slope += forward - load(adjoint, 2 * row + 1) * flip_lanes(load(state, 2 * row), target)
            _rotate_x_on_lanes(state, row, target, cos, sin)
            _rotate_x_on_lanes(adjoint, row, target, cos, sin)
        else:
            slope += undo_rotate_x(state, adjoint, row, row + (1 << (target - LANE_BITS)), cos, sin)
        row = _next_row(row, free)
    add_to(slopes, step[3], slope * on)


@kernel
def _flip(step: Array, state: Array, start: int, stop: int) -> None:
    row, free = _selected_rows(step, start, stop)
    target, on = step[4], lanes_where(state, step[1] & (LANES - 1), step[2])
    distance, off = 2 * ((1 << target) >> LANE_BITS), 1.0 - on
    while row >= 0:
        for k in range(2 * row, 2 * row + 2):
            low, high = load(state, k), load(state, k + distance)
            store(state, k + distance, off * high + on * low)
            store(state, k, off * low + on * flip_lanes(high, target))
        row = _next_row(row, free)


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
def apply(
    passes: Array, sweeps: Array, chunks: Array, angles: Array, tables: Array, factors: Array, state: Array
) -> None:
    """Run the ``sweeps`` (ranges of passes) on the ``chunks`` (ranges of rows)."""
    for sweep in range(len(sweeps)):
        for chunk in range(len(chunks)):
            start, stop = chunks[chunk, 0], chunks[chunk, 1]
            for index in range(sweeps[sweep, 0], sweeps[sweep, 1]):
                step = passes[index]
                if step[0] == RY_ON_LANES:
                    ry_layer.apply_on_lanes(step, angles, state, start, stop)
                elif step[0] == RY_ON_ROWS:
                    ry_layer.apply_on_rows(step, angles, state, start, stop)
                elif step[0] == DIAGONAL:
                    apply_diagonal(step, angles, tables, state, start, stop)
                elif step[0] == REPEATED:
                    _apply_factors(factors, state, start, stop)
                elif step[0] == RZ_LAYER:
                    rz_layer.apply(step, angles, tables, state, start, stop)
                elif step[0] == FLIP:
                    _flip(step, state, start, stop)
                else:
                    _apply_controlled(step, angles, state, start, stop)


@kernel
def undo(
    passes: Array,
    sweeps: Array,
    chunks: Array,
    angles: Array,
    tables: Array,
    factors: Array,
    state: Array,
    adjoint: Array,
    table_slopes: Array,
    slopes: Array,
) -> None:
    for sweep in range(len(sweeps) - 1, -1, -1):
        for chunk in range(len(chunks)):
            start, stop = chunks[chunk, 0], chunks[chunk, 1]
            for index in range(sweeps[sweep, 1] - 1, sweeps[sweep, 0] - 1, -1):
                step = passes[index]
                if step[0] == RY_ON_LANES:
                    ry_layer.undo_on_lanes(step, angles, state, adjoint, slopes, start, stop)
                elif step[0] == RY_ON_ROWS:
                    ry_layer.undo_on_rows(step, angles, state, adjoint, slopes, start, stop)
                elif step[0] == RZ_LAYER and not len(table_slopes):
                    rz_layer.undo(step, angles, tables, state, adjoint, slopes, start, stop)
                elif step[0] == REPEATED and not len(table_slopes):
                    _undo_factors(factors, state, adjoint, start, stop)
                elif step[0] >= DIAGONAL:
                    undo_diagonal(step, angles, tables, state, adjoint, table_slopes, slopes, start, stop)
                elif step[0] == FLIP:
                    _flip(step, state, start, stop)
                    _flip(step, adjoint, start, stop)
                else:
                    _undo_controlled(step, angles, state, adjoint, slopes, start, stop)
