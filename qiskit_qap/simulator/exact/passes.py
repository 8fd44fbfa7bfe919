"""A program as passes of the full basis's kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.program import (
    TABLES_PER_DIAGONAL,
    ControlledRX,
    Diagonal,
    Flip,
    LoweredCircuit,
    Phase,
    RYLayer,
    Step,
    between,
    bit_mask,
    schedule,
    without_partners,
)
from qiskit_qap.simulator.kernels import controlled, full, ry_layer, rz_layer
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES, PIECES
from qiskit_qap.support import Floats, Indices

RY_GROUP = 3
# A chunk of the state, its adjoint and the tables stays in the second-level cache.
_CHUNK_QUBITS = 13
# And a block of chunks stays in the third.
_BLOCK_QUBITS = 19
# Up to this width, reading a diagonal's phase factors back is faster than computing them again.
_MOST_QUBITS_FOR_FACTORS = 20


class Passes:
    """The kernels see ``width`` qubits, of which the program's begin at ``offset``. The rest are idle."""

    def __init__(self, program: LoweredCircuit, offset: int, width: int) -> None:
        self._program, self._offset, self._width = program, offset, width
        self.block_count: int = 2 ** max(width - _BLOCK_QUBITS, 0)
        self._backward: dict[int, tuple[Indices, Indices]] = {}

    @cached_property
    def forms(self) -> Indices:
        padding = (self._offset, self._width - self._offset - self._program.width)
        return np.pad(self._program.forms, ((0, 0), padding, padding), constant_values=ZERO)

    @cached_property
    def blocks(self) -> Indices:
        """``[block, chunk]``: the chunk's first row, and the one after its last."""
        rows = 2 ** (min(self._width, _CHUNK_QUBITS) - LANE_BITS)
        firsts = np.arange(0, 2**self._width // LANES, rows).reshape(self.block_count, -1)
        return np.stack([firsts, firsts + rows], axis=-1)

    @cached_property
    def schedule(self) -> tuple[Indices, Indices]:
        return schedule((operands, target < _CHUNK_QUBITS) for operands, target in self._listed)

    def runs(self, sweeps: Indices) -> list[Indices]:
        """The sweeps in runs, each of which can finish one block before the next."""
        crosses = np.array([self._listed[first][1] >= _BLOCK_QUBITS for first in sweeps[:, 0]], dtype=bool)
        return np.split(sweeps, 1 + np.flatnonzero(crosses[:-1] | crosses[1:]))

    @cached_property
    def first_turns(self) -> Indices:
        """Where each pass's rows of ``full.fill_turns`` begin, and at last their number."""
        rows = {
            full.RY_ON_LANES: ry_layer.ROWS,
            full.RY_ON_ROWS: ry_layer.ROWS,
            full.RZ_LAYER: rz_layer.ROWS_FOR_A_COUNT * (self._width - LANE_BITS + 1),
            full.CONTROLLED: controlled.ROWS,
        }
        return np.cumsum([0, *(rows.get(kind, 0) for kind in self.schedule[0][:, 0].tolist())])

    @cached_property
    def read_tables(self) -> Indices:
        passes = self.schedule[0]
        return np.unique(passes[passes[:, 0] >= full.DIAGONAL, 1 : 1 + TABLES_PER_DIAGONAL])

    @cached_property
    def angles(self) -> Indices:
        """``[pass, k]``, filled up with ``ZERO``."""
        listed = [
            [*step[full.ANGLES[step[0]]], *[ZERO] * LANE_BITS][:LANE_BITS]
            for step in self.schedule[0].tolist()
        ]
        return np.array(listed, dtype=np.intp).reshape(-1, LANE_BITS)

    @cached_property
    def shares(self) -> Floats:
        """The part of the rows that each pass visits."""
        kinds, masks = self.schedule[0].T[:2]
        controls = np.bitwise_count(masks >> LANE_BITS) * np.isin(kinds, (full.CONTROLLED, full.FLIP))
        return 0.5**controls

    def backward_schedule(self, first_parameter: int) -> tuple[Indices, Indices]:
        """The schedule for the slopes from this parameter on, without the leading passes that hold none."""
        if first_parameter not in self._backward:
            passes, sweeps = self.schedule[0].copy(), self.schedule[1]
            wanted = (k for k in range(len(passes)) if self._last_parameter(k) >= first_parameter)
            first = next(wanted, len(passes))
            on_rows = passes[:, 0] == full.RY_ON_ROWS
            dependence = self._program.angles.dependence(first_parameter)[self.angles[on_rows, :RY_GROUP]]
            passes[on_rows, ry_layer.SUMMED] = np.ptp(dependence, axis=1) == 0
            self._backward[first_parameter] = passes, between(sweeps, first, len(passes))
        return self._backward[first_parameter]

    @cached_property
    def repeated(self) -> Diagonal | None:
        """A diagonal that comes again and again, as where each block encodes the same data."""
        counts = Counter(
            step
            for step in self._program.steps
            if isinstance(step, Diagonal)
            and self._program.angles.last_parameter([factor for _, factor in step.terms]) < 0
        )
        step, count = next(iter(counts.most_common(1)), (None, 0))
        return step if count > 2 and self._width <= _MOST_QUBITS_FOR_FACTORS else None

    @cached_property
    def _listed(self) -> list[tuple[list[int], int]]:
        return [each for step in without_partners(self._program.steps) for each in self._passes(step)]

    def _last_parameter(self, index: int) -> int:
        """The highest position of a parameter on which this pass depends, or -1."""
        kind, *operands = self.schedule[0][index]
        tables = operands[:TABLES_PER_DIAGONAL] if kind >= full.DIAGONAL else []
        return self._program.angles.last_parameter(np.append(self.angles[index], self.forms[tables]))

    def _passes(self, step: Step) -> Iterator[tuple[list[int], int]]:
        """The passes of a step, each with the highest qubit that it flips."""
        if isinstance(step, RYLayer):
            yield from self._ry_passes({self._offset + qubit: angle for qubit, angle in step.angles.items()})
        elif isinstance(step, ControlledRX):
            target = self._offset + step.target
            yield [full.CONTROLLED, *self._controls(step.ones, step.zeros), step.angle, target], target
        elif isinstance(step, Flip):
            target = self._offset + step.target
            yield [full.FLIP, *self._controls(step.ones, step.zeros), ZERO, target], target
        elif isinstance(step, Phase):
            yield [full.CONTROLLED, *self._controls(step.ones, step.zeros), step.angle, -1], 0
        elif step == self.repeated:
            yield [full.REPEATED, *step.operands()], 0
        else:
            yield self._rz_layer(step) or [full.DIAGONAL, *step.operands()], 0

    def _rz_layer(self, step: Diagonal) -> list[int] | None:
        """The pass, if this diagonal turns single qubits, and all by the same angle."""
        (table, factor), *others = step.terms
        rows, columns = np.nonzero(self.forms[table] != ZERO)
        entries = set(self.forms[table, rows, columns].tolist())
        if others or len(entries) != 1 or (rows != columns).any():
            return None
        return [full.RZ_LAYER, bit_mask(tuple(rows.tolist())), factor, *entries]

    def _controls(self, ones: tuple[int, ...], zeros: tuple[int, ...] = ()) -> tuple[int, int]:
        return bit_mask(ones + zeros) << self._offset, bit_mask(ones) << self._offset

    def _ry_passes(self, angles: dict[int, int]) -> Iterator[tuple[list[int], int]]:
        if min(angles) < LANE_BITS:
            yield [full.RY_ON_LANES, *(angles.pop(qubit, ZERO) for qubit in range(LANE_BITS))], 0
        while angles:
            lowest = min(*angles, self._width - RY_GROUP)
            group = range(lowest, lowest + RY_GROUP)
            turned, rounds = (angles.pop(qubit, ZERO) for qubit in group), PIECES if self._offset else 1
            yield [full.RY_ON_ROWS, lowest - LANE_BITS, *turned, False, rounds], group[-1]
