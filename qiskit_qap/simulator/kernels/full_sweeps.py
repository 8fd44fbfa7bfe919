"""Runs passes on the full basis: ``state <- U_last ... U_first state``, or the way back.

The amplitude of the basis state b lies in row ``b // 16`` and lane ``b % 16``. Angles and gradients have a
value for each lane. So if no gate touches the lowest four qubits, the lanes are 16 instances.

A *sweep* is a range of passes. It finishes one *region* of rows, which fits the second-level cache, before it
begins the next. Within a region, neighbouring passes likewise share *blocks*, which fit the first-level
cache. Each is given by its first row and by the mask of the bits that vary within it, which need not be
adjacent. Regions that the start has not yet reached hold only zeros, and are skipped.

RY passes leave out their cosines. Those of many passes come as one factor, which the start's amplitude
carries. Where that would be so small that the amplitudes overflow, a pass applies those from it on.
"""

from typing import NamedTuple

from qiskit_qap.simulator.kernels import ry_layer, turns
from qiskit_qap.simulator.kernels.amplitudes import (
    diagonal_phase,
    diagonal_terms,
    feed,
    next_within,
    run_diagonal,
    run_phase,
    scale,
)
from qiskit_qap.simulator.kernels.records import (
    DIAGONAL,
    FLIP,
    REPEATED,
    RY_ON_LANES,
    RY_ON_ROWS,
    TURN,
    Backward,
    Pass,
)
from qiskit_qap.simulator.kernels.vectors import (
    Array,
    Vec,
    add_to,
    cos_sin,
    cos_tan,
    count_ones,
    inline,
    kernel,
    lanes_above,
    lanes_where,
    load,
    nearest_whole,
    splat,
    store,
)
from qiskit_qap.support.borrowing import borrowed

#: The start's row, the number of this thread, and how many threads share the state.
Place = tuple[int, int, int]

# Cosines are applied once their product is below this, in single and in double precision.
_LEAST_SINGLE, _LEAST_DOUBLE = 2.0**-12, 2.0**-200


class Numbers(NamedTuple):
    """What the passes read of the current instances. Each is an array ``[row, lane]``.

    Attributes:
        angles: All angles, and after them the passes' slots.
        tables: The diagonals' tables, one after the other.
        factors: The cosine and sine of the repeated diagonal's phase for each row, laid out as a state.
        cosines: The cosine of each slot.
        sines: Its sine, or for RY its tangent. A flip has the squares of both.
        scales: Two rows for each pass: the cosines that it applies, or 0 for none, and the factor that
            makes up for those that the state and the adjoint both lack when they come back to it.
            A last row holds the cosines for the start.
    """

    angles: Array
    tables: Array
    factors: Array
    cosines: Array
    sines: Array
    scales: Array


@inline
def _weights(term: Array, array: Array) -> Vec:
    return lanes_where(array, term.mask, term.value) * term.factor


@kernel
def spread(terms: Array, angles: Array) -> None:
    """Add the angles to their slots."""
    for term in terms:
        add_to(angles, term.slot, _weights(term, angles) * load(angles, term.angle))


@kernel
def collect(terms: Array, scales: Array, gradients: Array) -> None:
    """The transpose of :func:`spread`. A pass leaves half of the gradient by each slot."""
    for term in terms:
        gradient = 2.0 * load(gradients, term.slot) * load(scales, 2 * term.step + 1)
        add_to(gradients, term.angle, gradient * _weights(term, gradients))


@kernel
def fill_turns(passes: Array, numbers: Numbers) -> None:
    """Work out all other numbers from the angles and the tables."""
    passes, (angles, tables, factors, cosines, sines, scales) = borrowed((passes, numbers))
    least = _LEAST_SINGLE if angles.itemsize == 4 else _LEAST_DOUBLE
    lacking, factors_filled = splat(angles, 1.0), False
    for index in range(len(passes) - 1, -1, -1):
        step = passes[index]
        store(scales, 2 * index, 0.0)
        store(scales, 2 * index + 1, lacking * lacking)
        for slot in range(step.first_slot, step.stop_slot):
            if step.kind == TURN:
                cos, sin = cos_sin(load(angles, slot))
                # A real state's imaginary parts may be stale, so not even a rounding error may mix them in.
                sin = sin * step.imaginary
            elif step.kind == FLIP:
                sin = cos_sin(load(angles, slot))[1]
                sin = nearest_whole(sin * sin)
                cos = 1.0 - sin
            else:
                cos, sin = cos_tan(load(angles, slot))
                lacking = lacking * cos
            store(cosines, slot, cos)
            store(sines, slot, sin)
        if lanes_above(least * least - lacking * lacking, 0.0):
            store(scales, 2 * index, lacking)
            lacking = splat(angles, 1.0)
        if step.kind == REPEATED and not factors_filled:
            offsets, weights = diagonal_terms(step, angles, len(factors) // 2)
            for row in range(len(factors) // 2):
                cos, sin = cos_sin(diagonal_phase(tables, offsets, weights, row))
                store(factors, 2 * row, cos)
                store(factors, 2 * row + 1, sin)
            factors_filled = True
    store(scales, 2 * len(passes), lacking)


@kernel
def _run_diagonal(step: Pass, numbers: Numbers, state: Array, back: Backward | None, row: int) -> None:
    """The repeated diagonal has constant angles, so its stored factors serve unless its tables vary."""
    factors, adjacent = numbers.factors, step.block & ~(step.block + 1)
    lacking = load(numbers.scales, 2 * step.listing + 1)
    for _ in range(1 << count_ones(step.block ^ adjacent)):
        if step.kind == DIAGONAL or (back is not None and len(back.table_gradients)):
            run_diagonal(step, numbers.angles, numbers.tables, state, back, row, row + adjacent + 1, lacking)
        else:
            for k in range(row, row + adjacent + 1):
                run_phase(state, back, k, load(factors, 2 * k), load(factors, 2 * k + 1))
        row = next_within(row, step.block ^ adjacent)


@inline
def _run_pass(step: Pass, numbers: Numbers, state: Array, back: Backward | None, row: int) -> None:
    if step.kind in (TURN, FLIP):
        turns.run(step, numbers.cosines, numbers.sines, state, back, row)
    elif step.kind == RY_ON_LANES:
        ry_layer.run_on_lanes(step, numbers.sines, state, back, row)
    elif step.kind == RY_ON_ROWS:
        ry_layer.run_on_rows(step, numbers.sines, state, back, row)
    else:
        _run_diagonal(step, numbers, state, back, row)
    if numbers.scales[2 * step.listing, 0]:
        cosines = load(numbers.scales, 2 * step.listing)
        for _ in range(1 << count_ones(step.block)):
            scale(state, row, cosines, state)
            if back is not None:
                scale(back.adjoint, row, cosines, back.adjoint)
            row = next_within(row, step.block)


@inline
def _run_region(passes: Array, numbers: Numbers, state: Array, back: Backward | None, row: int) -> None:
    first = 0
    for stop in range(1, len(passes) + 1):
        step = passes[first]
        if stop == len(passes) or passes[stop].block != step.block:
            for _ in range(1 << count_ones(step.region ^ step.block)):
                for index in range(first, stop):
                    _run_pass(passes[index], numbers, state, back, row)
                row = next_within(row, step.region ^ step.block)
            first = stop


@kernel
def run(passes: Array, numbers: Numbers, place: Place, state: Array, back: Backward | None) -> None:
    """Run the passes on this thread's share of the regions. For the way back they must come reversed."""
    passes, numbers, state, back = borrowed((passes, numbers, state, back))
    (start, share, shares), first = place, 0
    for stop in range(1, len(passes) + 1):
        step = passes[first]
        if stop == len(passes) or passes[stop].sweep != step.sweep:
            row, outside = start & ~step.live, step.live & ~step.region
            for region in range(1 << count_ones(outside)):
                if region * shares >> count_ones(outside) == share:
                    _run_region(passes[first:stop], numbers, state, back, row)
                row = next_within(row, outside)
            first = stop


@kernel
def feed_tangent(
    passes: Array, numbers: Numbers, place: Place, rates: Array, state: Array, tangent: Array
) -> None:
    """Run the passes on the state and on its tangent, whose angles and slots change at ``rates``."""
    numbers, rates, state, tangent = borrowed((numbers, rates, state, tangent))
    for index in range(len(passes)):
        for array in (state, tangent):
            run(passes[index : index + 1], numbers, place, array, None)
        step = passes[index]
        if step.kind == RY_ON_LANES:
            ry_layer.feed_on_lanes(step, rates, state, tangent)
        elif step.kind == RY_ON_ROWS:
            ry_layer.feed_on_rows(step, rates, state, tangent)
        elif step.kind == TURN:
            turns.feed_tangent(step, rates, state, tangent)
        elif step.kind == DIAGONAL:
            offsets, factors = diagonal_terms(step, rates, len(state) // 2)
            for row in range(len(state) // 2):
                feed(tangent, row, diagonal_phase(numbers.tables, offsets, factors, row), state, row, 0)
