"""The same steps on a GPU, for both bases.

Arrays are ``[..., instance, row]``, with complex amplitudes. ``masks[row]`` holds a basis state's bits, and
is empty for the full basis, where the row number does. The grid's y axis is the instance, and its x axis
strides over the work. A kernel with an ``adjoint`` steps back and adds to ``slopes`` unless that is empty.
"""

# Numba annotates cuda.grid with an argument too many.
# mypy: disable-error-code="call-arg, var-annotated"
import math

from numba import cuda

from qiskit_qap.simulator.kernels.vectors import Array

AXIS_X, AXIS_Y, FLIP = 0, 1, 2


@cuda.jit(device=True)
def _mask(masks: Array, row: int) -> int:
    return masks[row] if masks.shape[0] else row


@cuda.jit(device=True)
def _overlap(left: complex, right: complex) -> float:
    return left.real * right.imag - left.imag * right.real


@cuda.jit(device=True)
def _turn(state: Array, low: int, high: int, cos: float, upward: complex) -> None:
    old_low, old_high = state[low], state[high]
    state[low] = cos * old_low - upward.conjugate() * old_high
    state[high] = cos * old_high + upward * old_low


@cuda.jit(device=True)
def _exchange(state: Array, low: int, high: int) -> None:
    state[low], state[high] = state[high], state[low]


@cuda.jit
def start(filled: int, state: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, state.shape[1], cuda.gridsize(2)[0]):
        state[instance, row] = 1 if row == filled else 0


@cuda.jit
def rotate(
    axis: int,
    target: int,
    controls: int,
    ones: int,
    angle: int,
    pairs: Array,
    angles: Array,
    state: Array,
    adjoint: Array,
    slopes: Array,
) -> None:
    """Act on ``pairs[target]`` or, if there are none, on the rows whose ``controls`` read ``ones``."""
    first, instance = cuda.grid(2)
    back, listed = adjoint.shape[0] > 0, pairs.shape[0] > 0
    half = angles[instance, angle] * (-0.5 if back else 0.5)
    cos, sin = math.cos(half), math.sin(half)
    upward = complex(0.0, -sin) if axis == AXIS_X else complex(sin, 0.0)
    slope = 0.0
    for k in range(first, pairs.shape[1] if listed else state.shape[1] // 2, cuda.gridsize(2)[0]):
        if listed:
            low, high = int(pairs[target, k, 0]), int(pairs[target, k, 1])
        else:
            low = k + (k >> target << target)
            high = low + (1 << target)
            if low & controls != ones:
                continue
        if axis == FLIP:
            _exchange(state[instance], low, high)
            if back:
                _exchange(adjoint[instance], low, high)
            continue
        if back:
            up = adjoint[instance, high].conjugate() * state[instance, low]
            down = adjoint[instance, low].conjugate() * state[instance, high]
            slope += (up + down).imag if axis == AXIS_X else (up - down).real
            _turn(adjoint[instance], low, high, cos, upward)
        _turn(state[instance], low, high, cos, upward)
    if slope != 0:
        cuda.atomic.add(slopes, (instance, angle), slope)


@cuda.jit
def shift_phase(
    table: int,
    controls: int,
    ones: int,
    angle: int,
    masks: Array,
    tables: Array,
    table_slopes: Array,
    angles: Array,
    state: Array,
    adjoint: Array,
    slopes: Array,
) -> None:
    """``exp(-i angle * value)``. The value is a table's or, for -1, whether ``controls`` read ``ones``."""
    first, instance = cuda.grid(2)
    back, factor, slope = adjoint.shape[0] > 0, angles[instance, angle], 0.0
    for row in range(first, state.shape[1], cuda.gridsize(2)[0]):
        if table < 0 and _mask(masks, row) & controls != ones:
            continue
        value = tables[table, instance, row] if table >= 0 else 1.0
        shift = complex(math.cos(factor * value), math.sin(factor * value) * (1 if back else -1))
        if back:
            local = 2 * _overlap(adjoint[instance, row], state[instance, row])
            slope += local * value
            if table >= 0 and table_slopes.shape[0] > 0:
                table_slopes[table, instance, row] += local * factor
            adjoint[instance, row] *= shift
        state[instance, row] *= shift
    if slope != 0:
        cuda.atomic.add(slopes, (instance, angle), slope)


@cuda.jit
def fill_table(terms: Array, masks: Array, angles: Array, table: Array) -> None:
    """Add up the angles ``terms[k, 1]`` in the rows where all bits of ``terms[k, 0]`` read 1."""
    first, instance = cuda.grid(2)
    for row in range(first, table.shape[1], cuda.gridsize(2)[0]):
        mask, value = _mask(masks, row), 0.0
        for k in range(terms.shape[0]):
            if mask & terms[k, 0] == terms[k, 0]:
                value += angles[instance, terms[k, 1]]
        table[instance, row] = value


@cuda.jit
def unfill_table(terms: Array, masks: Array, table: Array, sums: Array) -> None:
    """The transpose of :func:`fill_table`."""
    first, instance = cuda.grid(2)
    for k in range(terms.shape[0]):
        partial = 0.0
        for row in range(first, table.shape[1], cuda.gridsize(2)[0]):
            if _mask(masks, row) & terms[k, 0] == terms[k, 0]:
                partial += table[instance, row]
        if partial != 0:
            cuda.atomic.add(sums, (instance, terms[k, 1]), partial)


@cuda.jit
def square(state: Array, table: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, state.shape[1], cuda.gridsize(2)[0]):
        table[instance, row] = state[instance, row].real ** 2 + state[instance, row].imag ** 2


@cuda.jit
def scale(table: Array, state: Array, adjoint: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, state.shape[1], cuda.gridsize(2)[0]):
        adjoint[instance, row] = table[instance, row] * state[instance, row]


@cuda.jit
def clear(tables: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, tables.shape[2], cuda.gridsize(2)[0]):
        for table in range(tables.shape[0]):
            tables[table, instance, row] = 0
