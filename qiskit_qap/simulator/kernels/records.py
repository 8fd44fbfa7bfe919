"""What the kernels are told about a pass, and the arrays of the adjoint method."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qiskit_qap.simulator.kernels.vectors import Array

#: The kinds of pass. The full basis has all but RY, RX and PHASE. REPEATED is a diagonal with stored phase
#: factors, and Python runs an EVOLUTION.
RY_ON_LANES, RY_ON_ROWS, TURN, RY, RX, PHASE, FLIP, DIAGONAL, REPEATED, EVOLUTION = range(10)
TABLES_PER_DIAGONAL = 3
#: ``factor * angles[angle]`` adds to a ``slot`` of the pass ``step``, in the lanes that meet ``mask``
#: and ``value``.
TERM = np.dtype(
    [*((name, np.int64) for name in ("step", "slot", "angle", "mask", "value")), ("factor", float)]
)


class Pass(NamedTuple):
    """One visit to the amplitudes. The kernels get it as a NumPy record with the same fields.

    Attributes:
        kind: One of the kinds above.
        angles: Its angles' rows in the array of all angles. Row 0 always holds the angle 0.
        tables: A diagonal's tables, one for each of its angles.
        target: The qubit that it flips, or -1. For RY on rows it is the lowest of three.
        mask: A bit for each control. On the full basis, this and all later masks are of a row's number.
        value: The bits that the controls must have.
        listing: On the reachable basis, the number of the list of the rows that it changes. On the full
            basis, the number of the pass.
        reached: On the reachable basis, how many rows the passes before a diagonal can have filled.
        flips: The qubits that a turn or a flip changes, with those that number the lanes.
        selectors: The bits on which a turn's angle depends.
        counted: 1 if it depends only on how many of them are 1.
        first_slot: The first of the further rows of angles that belong to this pass alone.
        stop_slot: Where they end.
        summed: 1 if only the sum of an RY pass's gradients matters, which its first slot then gets.
        batched: 1 if the lanes are instances, so that an RY pass has other angles in each.
        imaginary: 0 if the state is still real, so that RY and a flip can skip the imaginary parts.
        sweep: The number of its sweep.
        live: The bits that the passes up to the end of its sweep have flipped.
        region: The bits that vary within a region of its sweep.
        block: Those of them that vary within one of its blocks.
        tile_bit: On a GPU, the target's position among the qubits of a tile.
    """

    kind: int
    angles: tuple[int, ...] = ()
    tables: tuple[int, ...] = (0,)
    target: int = -1
    mask: int = 0
    value: int = 0
    listing: int = 0
    reached: int = 0
    flips: int = 0
    selectors: int = 0
    counted: int = 0
    first_slot: int = 0
    stop_slot: int = 0
    summed: int = 0
    batched: int = 0
    imaginary: int = 1
    sweep: int = 0
    live: int = 0
    region: int = 0
    block: int = 0
    tile_bit: int = 0


_SHAPES = dict.fromkeys(("angles", "tables"), (TABLES_PER_DIAGONAL,))
_RECORD = np.dtype([(name, np.int64, _SHAPES.get(name, ())) for name in Pass._fields], align=True)


def as_records(passes: Iterable[Pass]) -> Array:
    """The passes for the kernels. A diagonal of fewer tables repeats them, with the angle 0."""
    numbers: list[int] = []
    for kind, angles, tables, *others in passes:
        numbers += (
            kind,
            *(*angles, 0, 0, 0)[:TABLES_PER_DIAGONAL],
            *(3 * tables)[:TABLES_PER_DIAGONAL],
            *others,
        )
    return np.array(numbers, dtype=np.int64).view(_RECORD)


class Backward(NamedTuple):
    """What a backward pass changes beside the state.

    Attributes:
        adjoint: The observable times the final state, taken back to this pass.
        table_gradients: The gradient by each entry of the tables. It is empty if that is not wanted.
        gradients: The gradient by each angle.
    """

    adjoint: Array
    table_gradients: Array
    gradients: Array
