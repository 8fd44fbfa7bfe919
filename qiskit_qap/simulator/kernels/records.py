"""What the kernels are told about a pass, and the arrays of the adjoint method."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from qiskit_qap.simulator.kernels.vectors import Array

#: The kinds of pass. Only a GPU has RY on a single qubit. REPEATED is a diagonal with stored phase factors.
RY_ON_LANES, RY_ON_ROWS, RY, RZ_LAYER, RX, PHASE, FLIP, DIAGONAL, REPEATED = range(9)
ANGLES_PER_PASS, TABLES_PER_DIAGONAL = 4, 3


class Pass(NamedTuple):
    """One visit to the amplitudes. The kernels get it as a NumPy record with the same fields.

    Attributes:
        kind: One of the kinds above.
        angles: Its angles' rows in the array of all angles. Row 0 always holds the angle 0.
        tables: A diagonal's tables, one for each of its angles.
        target: The highest qubit that it flips, or -1 if it flips none that numbers the rows.
        mask: A bit for each control, or for each qubit of an RZ layer.
        value: The bits that the controls must have.
        listing: On the reachable basis, the number of the list of the rows that it changes.
        reached: On the reachable basis, how many rows the passes before a diagonal can have filled.
        first_turn: On the full basis, where its sines and cosines begin in the array ``turns``.
        stop_turn: Where they end.
        summed: 1 if only the sum of an RY pass's gradients matters, which its first angle then gets.
        rounds: ``PIECES`` if the pieces of a row are different instances, which an RY pass turns one by one.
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
    first_turn: int = 0
    stop_turn: int = 0
    summed: int = 0
    rounds: int = 1
    tile_bit: int = 0


_SHAPES = {"angles": (ANGLES_PER_PASS,), "tables": (TABLES_PER_DIAGONAL,)}
_RECORD = np.dtype([(name, np.int64, _SHAPES.get(name, ())) for name in Pass._fields], align=True)


def as_records(passes: Iterable[Pass]) -> Array:
    """The passes for the kernels. A diagonal of fewer tables repeats them, with the angle 0."""
    numbers: list[int] = []
    for kind, angles, tables, *others in passes:
        numbers += (
            kind,
            *(*angles, 0, 0, 0, 0)[:ANGLES_PER_PASS],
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
