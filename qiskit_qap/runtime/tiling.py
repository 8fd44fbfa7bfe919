"""How a request's rows and shots are dealt to the tiles, and gathered again."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

import numpy as np

from qiskit_qap.support import Bits, Indices

#: For each tile, the device's qubit behind each of its classical bits.
TileQubits = tuple[tuple[int, ...], ...]

# Two tilings cost about the same if their repetitions differ by no more than this factor.
_AS_CHEAP = 1.02
# Spreading a row over more tiles evens out their quality, and takes more sets of angles. Loading one is
# assumed to be cheap beside so many repetitions.
_AMPLE_REPETITIONS = 16


class Shots(NamedTuple):
    """Measured bits, and where on the chip they were taken.

    Attributes:
        bits: ``[row, shot, bit]``: the readout's qubits, then any flags.
        tiles: ``[row, shot]``, the :term:`tile` of each shot.
        qubits: For each tile, the device's qubit behind each bit.
    """

    bits: Bits
    tiles: Indices
    qubits: TileQubits

    @classmethod
    def join(cls, parts: Sequence[Shots], axis: int) -> Shots:
        """The rows (axis 0) or the shots (axis 1) of several jobs, whose tiles may differ.

        :meta private:
        """
        qubits = tuple(dict.fromkeys(tile for part in parts for tile in part.qubits))
        tiles = [np.array([*map(qubits.index, part.qubits)])[part.tiles] for part in parts]
        return cls(np.concatenate([part.bits for part in parts], axis), np.concatenate(tiles, axis), qubits)


@dataclass(frozen=True)
class Tiling:
    """A request of ``rows`` times ``shots``, as circuits of several tiles that run ``repetitions`` times.

    A slot is one tile in one circuit. Each row takes as many slots as its shots need, and the rows fill the
    slots in order. Nothing here needs the device, so a job can be read after its tiles have moved.
    """

    rows: int
    shots: int
    repetitions: int
    qubits: TileQubits

    def __post_init__(self) -> None:
        object.__setattr__(self, "qubits", tuple(map(tuple, self.qubits)))

    @classmethod
    def plan(
        cls, rows: int, shots: int, qubits: TileQubits, *, even: bool, repetitions: int | None
    ) -> Tiling:
        """The tiling with the fewest repetitions, or if ``even``, with each row on all the tiles it uses."""
        if repetitions is None:
            counts = [len(qubits)] if even else range(1, len(qubits) + 1)
            plans = [cls(rows, shots, ceil(shots / slots), qubits) for slots in counts]
            enough = _AS_CHEAP * min(plan.circuits * plan.repetitions for plan in plans)
            cheap = [plan.repetitions for plan in plans if plan.circuits * plan.repetitions <= enough]
            repetitions = min((each for each in cheap if each >= _AMPLE_REPETITIONS), default=cheap[0])
        slots = ceil(shots / repetitions)
        return cls(rows, shots, repetitions, qubits[: slots if even else rows * slots])

    @property
    def slots(self) -> int:
        """How many slots one row takes."""
        return ceil(self.shots / self.repetitions)

    @property
    def circuits(self) -> int:
        """The sets of angles that the device gets."""
        return ceil(self.rows * self.slots / len(self.qubits))

    @property
    def even(self) -> bool:
        """Whether each row runs on every tile."""
        return self.slots == len(self.qubits)

    @property
    def shots_by_tile(self) -> list[int]:
        """How an even tiling divides each row's shots."""
        return [len(range(tile, self.shots, self.slots)) for tile in range(self.slots)]

    def rows_on(self, tile: int) -> Indices:
        """The row that a tile runs in each circuit. Spare slots at the end repeat the last one."""
        slots = np.arange(self.circuits) * len(self.qubits) + tile
        return np.minimum(slots // self.slots, self.rows - 1)

    def unpack(self, bits: Bits) -> Shots:
        """The shots in ``bits[circuit, repetition, bit]``, which lists one tile's bits after another's."""
        count = len(self.qubits)
        if count == self.slots == 1:
            return Shots(bits[:, : self.shots], np.zeros((self.rows, self.shots), np.intp), self.qubits)
        # A row's shots take turns among its slots, so that its first few already come from all of them.
        repetition, slot = np.divmod(np.arange(self.shots), self.slots)
        circuit, tile = np.divmod(np.arange(self.rows)[:, None] * self.slots + slot, count)
        return Shots(bits.reshape(*bits.shape[:2], count, -1)[circuit, repetition, tile], tile, self.qubits)
