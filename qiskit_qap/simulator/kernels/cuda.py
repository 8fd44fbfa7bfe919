"""Passes on a GPU, for the full basis and the matchings: ``state <- U_last ... U_first state``, or back.

Each U is an RX, an RY or an X under controls, ``exp(-i t)`` under controls, or ``exp(-i t table[row])``.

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

from qiskit_qap.simulator.kernels.records import DIAGONAL, FLIP, RX, RY
from qiskit_qap.simulator.kernels.vectors import Array

THREADS = 256
# The first so many threads of a block add up all its threads' numbers.
_ADDERS = 16
# Arithmetic with a plain literal, such as 0.5, would turn single precision into double.
_ZERO, _HALF, _ONE, _TWO = np.float32(0), np.float32(0.5), np.float32(1), np.float32(2)


@cuda.jit(device=True)
def _mask(masks: Array, row: int) -> int:
    return masks[row] if masks.shape[0] else row


@cuda.jit(device=True)
def _probability(state: Array, row: int) -> float:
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
def _turn_gradient(kind: int, state: Array, adjoint: Array, low: int, high: int) -> float:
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
    bounds: Array,
    pairs: Array,
    masks: Array,
    angles: Array,
    tables: Array,
    states: Array,
    adjoints: Array,
    table_gradients: Array,
    gradients: Array,
) -> None:
    """Run the passes or, given ``adjoints``, undo them. Each block of threads takes one tile through all.

    On the full basis, a tile's rows are its start plus the ``offsets``. On the matchings they run up to the
    next start, and its part of a vertex's flat list of ``pairs`` begins at ``bounds[vertex, tile]``.
    """
    shared = cuda.shared.array(THREADS, states.dtype)
    thread, threads, tile, instance = cuda.threadIdx.x, cuda.blockDim.x, cuda.blockIdx.x, cuda.blockIdx.y
    back, listed, start = adjoints.shape[0] > 0, pairs.shape[0] > 0, starts[tile]
    rows = starts[tile + 1] - start if listed else offsets.shape[0]
    state = states[instance]
    adjoint = adjoints[instance] if back else state
    for turn in range(passes.shape[0]):
        step = passes[passes.shape[0] - 1 - turn if back else turn]
        kind, controls, ones, target, gradient = step.kind, step.mask, step.value, step.target, _ZERO
        number, table = step.angles[0], step.tables[0]
        angle = angles[instance, number] * (-_ONE if back else _ONE)
        if target < 0:
            for k in range(thread, rows, threads):
                row = start + (k if listed else offsets[k])
                if _mask(masks, row) & controls != ones:
                    continue
                value = tables[table, instance, row] if kind == DIAGONAL else _ONE
                cos, sin = math.cos(angle * value), math.sin(angle * value)
                if back:
                    local = _TWO * _overlap(adjoint, row, state, row)
                    gradient += local * value
                    if kind == DIAGONAL and table_gradients.shape[0] > 0:
                        table_gradients[table, instance, row] -= local * angle
                    _shift_phase(adjoint, row, cos, sin)
                _shift_phase(state, row, cos, sin)
        else:
            cos, sin = math.cos(_HALF * angle), math.sin(_HALF * angle)
            first, stop = (bounds[target, tile], bounds[target, tile + 1]) if listed else (0, rows)
            for k in range(first // 2 + thread, stop // 2, threads):
                if listed:
                    low, high = pairs[2 * k], pairs[2 * k + 1]
                else:
                    low = start + offsets[k + (k >> step.tile_bit << step.tile_bit)]
                    high = low + (1 << target)
                    if low & controls != ones:
                        continue
                if back:
                    gradient += _turn_gradient(kind, state, adjoint, low, high)
                    _turn(kind, adjoint, low, high, cos, sin)
                _turn(kind, state, low, high, cos, sin)
        if back and kind != FLIP:
            _add_up(gradient, shared, gradients[instance], number)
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
    """Add up the angles ``terms[k].angle`` in the rows where all bits of ``terms[k].mask`` read 1."""
    first, instance = cuda.grid(2)
    for row in range(first, table.shape[1], cuda.gridsize(2)[0]):
        mask, value = _mask(masks, row), _ZERO
        for k in range(terms.shape[0]):
            if mask & terms[k].mask == terms[k].mask:
                value += angles[instance, terms[k].angle]
        table[instance, row] = value


@cuda.jit
def unfill_table(terms: Array, masks: Array, table: Array, sums: Array) -> None:
    """The transpose of :func:`fill_table`."""
    shared = cuda.shared.array(THREADS, table.dtype)
    first, instance = cuda.grid(2)
    for k in range(terms.shape[0]):
        partial = _ZERO
        for row in range(first, table.shape[1], cuda.gridsize(2)[0]):
            if _mask(masks, row) & terms[k].mask == terms[k].mask:
                partial += table[instance, row]
        _add_up(partial, shared, sums[instance], terms[k].angle)


@cuda.jit
def square(states: Array, table: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, states.shape[1], cuda.gridsize(2)[0]):
        table[instance, row] = _probability(states[instance], row)


@cuda.jit
def scale(table: Array, states: Array, adjoints: Array) -> None:
    first, instance = cuda.grid(2)
    for row in range(first, states.shape[1], cuda.gridsize(2)[0]):
        for part in range(2):
            adjoints[instance, row, part] = table[instance, row] * states[instance, row, part]


@cuda.jit
def read_outcomes(located: Array, states: Array, sums: Array) -> None:
    """Add the probability of the row ``located[k].row`` to that of the outcome ``located[k].outcome``."""
    first, instance = cuda.grid(2)
    for k in range(first, located.shape[0], cuda.gridsize(2)[0]):
        cuda.atomic.add(sums, (instance, located[k].outcome), _probability(states[instance], located[k].row))


@cuda.jit
def observe_outcomes(located: Array, weights: Array, states: Array, adjoints: Array) -> None:
    first, instance = cuda.grid(2)
    for k in range(first, located.shape[0], cuda.gridsize(2)[0]):
        row, weight = located[k].row, weights[instance, located[k].outcome]
        for part in range(2):
            adjoints[instance, row, part] = weight * states[instance, row, part]
