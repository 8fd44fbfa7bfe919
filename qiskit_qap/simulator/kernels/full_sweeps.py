"""Runs passes on the full basis: ``state <- U_last ... U_first state``, or the way back.

The amplitude of the basis state b lies in row ``b // 16`` and lane ``b % 16``. Angles and gradients have a
value for each lane. So if no gate touches the lowest four qubits, the lanes are 16 instances.

A *sweep* is a range of passes, and a *chunk* a range of rows that fits the cache. Each sweep finishes one
chunk before it begins the next.
"""

from typing import NamedTuple

from qiskit_qap.simulator.kernels import controlled, ry_layer, rz_layer
from qiskit_qap.simulator.kernels.amplitudes import (
    diagonal_phase,
    diagonal_terms,
    feed,
    in_order,
    run_diagonal,
    run_phase,
)
from qiskit_qap.simulator.kernels.records import (
    DIAGONAL,
    FLIP,
    PHASE,
    REPEATED,
    RX,
    RY_ON_LANES,
    RY_ON_ROWS,
    RZ_LAYER,
    Backward,
    Pass,
)
from qiskit_qap.simulator.kernels.vectors import Array, cos_sin, kernel, load, splat, store
from qiskit_qap.support.borrowing import borrowed


class Numbers(NamedTuple):
    """What the passes read of the current instances. Each is an array ``[row, lane]``.

    Attributes:
        angles: All angles.
        tables: The diagonals' tables, one after the other.
        factors: The cosine and sine of the repeated diagonal's phase for each row, laid out as a state.
        turns: The sines, cosines and tangents that the other passes need in every chunk.
    """

    angles: Array
    tables: Array
    factors: Array
    turns: Array


@kernel
def fill_turns(passes: Array, numbers: Numbers) -> None:
    """Work out ``turns`` and ``factors`` from the angles and the tables."""
    passes, (angles, tables, factors, turns) = borrowed((passes, numbers))
    # A pass takes over the cosines of the RY pass after it, so the last pass comes first.
    before_ry = factors_filled = False
    for index in range(len(passes) - 1, -1, -1):
        step = passes[index]
        own = turns[step.first_turn :]
        if step.kind <= RY_ON_ROWS:
            ry_layer.fill_turns(step, angles, own, before_ry)
        elif step.kind == RZ_LAYER:
            store(own, 0, 1.0)
            cosines = ry_layer.take_cosines(turns[step.stop_turn :], own) if before_ry else splat(own, 1.0)
            rz_layer.fill_turns(step, angles, cosines, turns[step.first_turn : step.stop_turn])
        elif step.kind in (RX, PHASE):
            controlled.fill_turns(step, angles, own)
        elif step.kind == REPEATED and not factors_filled:
            offsets, weights = diagonal_terms(step, angles, len(factors) // 2)
            for row in range(len(factors) // 2):
                cos, sin = cos_sin(diagonal_phase(tables, offsets, weights, row))
                store(factors, 2 * row, cos)
                store(factors, 2 * row + 1, sin)
            factors_filled = True
        before_ry = step.kind <= RY_ON_ROWS


@kernel
def _run_diagonal(
    step: Pass, numbers: Numbers, state: Array, back: Backward | None, start: int, stop: int
) -> None:
    """The repeated diagonal has constant angles, so its stored factors serve unless its tables vary."""
    if step.kind == DIAGONAL or (back is not None and len(back.table_gradients)):
        run_diagonal(step, numbers.angles, numbers.tables, state, back, start, stop)
        return
    factors = numbers.factors
    for row in range(start, stop):
        run_phase(state, back, row, load(factors, 2 * row), load(factors, 2 * row + 1))


@kernel
def run(
    passes: Array, sweeps: Array, chunks: Array, numbers: Numbers, state: Array, back: Backward | None
) -> None:
    passes, numbers, state, back = borrowed((passes, numbers, state, back))
    for sweep in in_order(0, len(sweeps), back):
        first, after_last = sweeps[sweep]
        for start, stop in chunks:
            for index in in_order(first, after_last, back):
                step = passes[index]
                turns = numbers.turns[step.first_turn :]
                if step.kind == RY_ON_LANES:
                    ry_layer.run_on_lanes(step, turns, state, back, start, stop)
                elif step.kind == RY_ON_ROWS:
                    ry_layer.run_on_rows(step, turns, state, back, start, stop)
                elif step.kind == RZ_LAYER:
                    rz_layer.run(step, numbers.angles, turns, state, back, start, stop)
                elif step.kind == FLIP:
                    controlled.run_flip(step, state, back, start, stop)
                elif step.kind >= DIAGONAL:
                    _run_diagonal(step, numbers, state, back, start, stop)
                else:
                    controlled.run_rotation(step, turns, state, back, start, stop)


@kernel
def feed_tangent(
    passes: Array, sweeps: Array, whole: Array, numbers: Numbers, rates: Array, state: Array, tangent: Array
) -> None:
    """Run ``sweeps`` of one pass each on the state and on its tangent, whose angles change at ``rates``."""
    numbers, rates, state, tangent = borrowed((numbers, rates, state, tangent))
    for sweep in range(len(sweeps)):
        for array in (state, tangent):
            run(passes, sweeps[sweep : sweep + 1], whole, numbers, array, None)
        index, _ = sweeps[sweep]
        step = passes[index]
        if step.kind == RY_ON_LANES:
            ry_layer.feed_on_lanes(step, rates, state, tangent)
        elif step.kind == RY_ON_ROWS:
            ry_layer.feed_on_rows(step, rates, state, tangent)
        elif step.kind == RZ_LAYER:
            rz_layer.feed_tangent(
                step, numbers.angles, rates, numbers.turns[step.first_turn :], state, tangent
            )
        elif step.kind in (RX, PHASE):
            controlled.feed_tangent(step, rates, state, tangent)
        elif step.kind == DIAGONAL:
            offsets, factors = diagonal_terms(step, rates, len(state) // 2)
            for row in range(len(state) // 2):
                feed(tangent, row, diagonal_phase(numbers.tables, offsets, factors, row), state, row, 0)
