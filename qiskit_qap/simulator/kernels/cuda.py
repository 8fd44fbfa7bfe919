"""The same steps on a GPU, for the full basis and the matchings.

Arrays are ``[..., instance, row]``, and a state has a last axis for the real and the imaginary part.
``masks[row]`` holds a basis state's bits, and is empty for the full basis, where the row number does. The
grid's y axis is the instance. Arithmetic has the state's precision, and only the totals of blocks of threads
add up in double.
"""

# Numba annotates cuda.grid with an argument too many, and its thread indices as plain properties.
# mypy: disable-error-code="call-arg, call-overload, operator, var-annotated"
import math

import numpy as np
from numba import cuda

from qiskit_qap.simulator.kernels.vectors import Array

# A pass is a row of integers: its kind, control mask, control value, angle, then the operands named here.
RX, RY, FLIP = 0, 1, 2  # target, the target's place among the tile's qubits
PHASE = 3  # a table, or -1 for none

THREADS = 256
# This many threads add up their block's numbers.
_ADDERS = 16
# A plain literal would turn single precision into double.
_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)


@cuda.jit(device=True)
def _mask(masks: Array, row: int) -> int:
    return masks[row] if masks.shape[0] else row


@cuda.jit(device=True)
def _chance(state: Array, row: int) -> float:
    return state[row, 0] * state[row, 0] + state[row, 1] * state[row, 1]


@cuda.jit(device=True)
def _overlap(adjoint: Array, left: int, state: Array, right: int) -> float:
    return adjoint[left, 0] * state[right, 1] - adjoint[left, 1] * state[right, 0]


@cuda.jit(device=True)
def _add_up(number: float, shared: Array, totals: Array, position: int) -> None:
    """Add all threads' numbers to one total. Every thread of the block must get here."""
    thread = cuda.threadIdx.x
    shared[thread] = number
    cuda.syncthreads()
    if thread < _ADDERS:
        for other in range(thread + _ADDERS, cuda.blockDim.x, _ADDERS):
            number += shared[other]
        if number != _ZERO:
            cuda.atomic.add(totals, position, number)
    cuda.syncthreads()


@cuda.jit(device=True)
def _turn(kind: int, state: Array, low: int, high: int, cos: float, sin: float) -> None:
    a, b, c, d = state[low, 0], state[low, 1], state[high, 0], state[high, 1]
    if kind == RX:
        a, b, c, d = cos * a + sin * d, cos * b - sin * c, cos * c + sin * b, cos * d - sin * a
    elif kind == RY:
        a, b, c, d = cos * a - sin * c, cos * b - sin * d, cos * c + sin * a, cos * d + sin * b
    else:
        a, b, c, d = c, d, a, b
    state[low, 0], state[low, 1], state[high, 0], state[high, 1] = a, b, c, d


@cuda.jit(device=True)
def _turn_slope(kind: int, state: Array, adjoint: Array, low: int, high: int) -> float:
    if kind == RX:
        return _overlap(adjoint, high, state, low) + _overlap(adjoint, low, state, high)
    up = adjoint[high, 0] * state[low, 0] + adjoint[high, 1] * state[low, 1]
    return up - adjoint[low, 0] * state[high, 0] - adjoint[low, 1] * state[high, 1]


@cuda.jit(device=True)
def _shift_phase(state: Array, row: int, cos: float, sin: float) -> None:
    real, imaginary = state[row, 0], state[row, 1]
    state[row, 0], state[row, 1] = cos * real + sin * imaginary, cos * imaginary - sin * real


@cuda.jit
def sweep(
    passes: Array,
    starts: Array,
    offsets: Array,
    first_pairs: Array,
    pairs: Array,
    masks: Array,
    angles: Array,
    tables: Array,
    states: Array,
    adjoints: Array,
    table_slopes: Array,
    slopes: Array,
) -> None:
    """Run the passes or, given ``adjoints``, undo them. Each block of threads takes one tile through all.

    On the full basis, a tile's rows are its start plus the ``offsets``. On the matchings they run up to the
    next start, and ``first_pairs[vertex, tile]`` begins its share of ``pairs[vertex]``.
    """
    shared = cuda.shared.array(THREADS, states.dtype)
    thread, threads, tile, instance = cuda.threadIdx.x, cuda.blockDim.x, cuda.blockIdx.x, cuda.blockIdx.y
    back, listed, start = adjoints.shape[0] > 0, pairs.shape[0] > 0, starts[tile]
    rows = starts[tile + 1] - start if listed else offsets.shape[0]
    state = states[instance]
    adjoint = adjoints[instance] if back else state
    for turn in range(passes.shape[0]):
        step = passes[passes.shape[0] - 1 - turn if back else turn]
        kind, controls, ones, operand, slope = step[0], step[1], step[2], step[4], _ZERO
        angle = angles[instance, step[3]] * (-_ONE if back else _ONE)
        if kind == PHASE:
            for k in range(thread, rows, threads):
                row = start + (k if listed else offsets[k])
                if _mask(masks, row) & controls != ones:
                    continue
                value = tables[operand, instance, row] if operand >= 0 else _ONE
                cos, sin = math.cos(angle * value), math.sin(angle * value)
                if back:
                    local = _TWO * _overlap(adjoint, row, state, row)
                    slope += local * value
                    if operand >= 0 and table_slopes.shape[0] > 0:
                        table_slopes[operand, instance, row] -= local * angle
                    _shift_phase(adjoint, row, cos, sin)
                _shift_phase(state, row, cos, sin)
        else:
            cos, sin = math.cos(_HALF * angle), math.sin(_HALF * angle)
            first = first_pairs[operand, tile] if listed else 0
            for k in range(first + thread, first_pairs[operand, tile + 1] if listed else rows // 2, threads):
                if listed:
                    low, high = pairs[operand, k, 0], pairs[operand, k, 1]
                else:
                    low = start + offsets[k + (k >> step[5] << step[5])]
                    high = low + (1 << operand)
                    if low & controls != ones:
                        continue
                if back:
                    slope += _turn_slope(kind, state, adjoint, low, high)
                    _turn(kind, adjoint, low, high, cos, sin)
                _turn(kind, state, low, high, cos, sin)
        if back and kind != FLIP:
            _add_up(slope, shared, slopes[instance], step[3])
        else:
            cuda.syncthreads()


@cuda.jit
def start(filled: int, states: Array) -> None:
    """All amplitudes become 0, but for a 1 in the row ``filled`` if there is one."""
    first, instance = cuda.grid(2)
    for row in range(first, states.shape[1], cuda.gridsize(2)[0]):
        states[instance, row, 0], states[instance, row, 1] = _ONE if row == filled else _ZERO, _ZERO


@cuda.jit
def fill_table(terms: Array, masks: Array, angles: Array, table: Array) -> None:
    """Add up the angles ``terms[k, 1]`` in the rows where all bits of ``terms[k, 0]`` read 1."""
    first, instance = cuda.grid(2)
    for row in range(first, table.shape[1], cuda.gridsize(2)[0]):
        mask, value = _mask(masks, row), _ZERO
        for k in range(terms.shape[0]):
            if mask & terms[k, 0] == terms[k, 0]:
                value += angles[instance, terms[k, 1]]
        table[instance, row] = value


@cuda.jit
def unfill_table(terms: Array, masks: Array, table: Array, sums: Array) -> None:
    """The transpose of :func:`fill_table`."""
    shared = cuda.shared.array(THREADS, table.dtype)
    first, instance = cuda.grid(2)
    for k in range(terms.shape[0]):
        partial = _ZERO
        for row in range(first, table.shape[1], cuda.gridsize(2)[0]):
            if _mask(masks, row) & terms[k, 0] == terms[k, 0]:
                partial += table[instance, row]
        _add_up(partial, shared, sums[instance], terms[k, 1])


@cuda.jit
def square(states: Array, table: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, states.shape[1], cuda.gridsize(2)[0]):
        table[instance, row] = _chance(states[instance], row)


@cuda.jit
def scale(table: Array, states: Array, adjoints: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, states.shape[1], cuda.gridsize(2)[0]):
        for part in range(2):
            adjoints[instance, row, part] = table[instance, row] * states[instance, row, part]


@cuda.jit
def read_outcomes(located: Array, states: Array, sums: Array) -> None:
    """Add the probability of the row ``located[k, 0]`` to that of the outcome ``located[k, 1]``."""
    first, instance = cuda.grid(2)
    for k in range(first, located.shape[0], cuda.gridsize(2)[0]):
        cuda.atomic.add(sums, (instance, located[k, 1]), _chance(states[instance], located[k, 0]))


@cuda.jit
def observe_outcomes(located: Array, weights: Array, states: Array, adjoints: Array) -> None:
    first, instance = cuda.grid(2)
    for k in range(first, located.shape[0], cuda.gridsize(2)[0]):
        row, weight = located[k, 0], weights[instance, located[k, 1]]
        for part in range(2):
            adjoints[instance, row, part] = weight * states[instance, row, part]


@cuda.jit
def clear(tables: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, tables.shape[2], cuda.gridsize(2)[0]):
        for table in range(tables.shape[0]):
            tables[table, instance, row] = _ZERO
