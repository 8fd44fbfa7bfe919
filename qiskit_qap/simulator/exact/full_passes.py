"""A program as passes of the full basis's kernels."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.program import (
    Diagonal,
    LoweredCircuit,
    RYLayer,
    between,
    bit_mask,
    join_local,
    masked_pass,
    without_partners,
)
from qiskit_qap.simulator.kernels import controlled, ry_layer, rz_layer
from qiskit_qap.simulator.kernels.records import (
    DIAGONAL,
    PHASE,
    REPEATED,
    RX,
    RY_ON_LANES,
    RY_ON_ROWS,
    RZ_LAYER,
    Pass,
    as_records,
)
from qiskit_qap.simulator.kernels.ry_layer import GROUP_QUBITS
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES, PIECES, Array
from qiskit_qap.support import Floats, Indices

# A chunk of the state that spans this many qubits stays in the second-level cache, with adjoint and tables.
_CHUNK_QUBITS = 13
# A block of chunks that spans this many qubits stays in the third-level cache.
_BLOCK_QUBITS = 19
# Up to this width, reading a diagonal's phase factors back is faster than computing them again.
_MOST_QUBITS_FOR_FACTORS = 20


class Passes:
    """The kernels see ``width`` qubits, of which the program's begin at ``offset``. The rest are idle."""

    def __init__(self, program: LoweredCircuit, offset: int, width: int) -> None:
        self._program, self._offset, self._width = program, offset, width
        self.block_count: int = 2 ** max(width - _BLOCK_QUBITS, 0)
        self._backward: dict[int, tuple[Array, Indices]] = {}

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
    def records(self) -> Array:
        """All passes, each with its rows of the array ``turns``."""
        records, turns = as_records(self._passes()), np.zeros(REPEATED + 1, dtype=np.intp)
        turns[[RY_ON_LANES, RY_ON_ROWS]], turns[[RX, PHASE]] = ry_layer.TURNS, controlled.TURNS
        turns[RZ_LAYER] = rz_layer.TURNS_FOR_A_COUNT * (self._width - LANE_BITS + 1)
        own = turns[records["kind"]]
        records["stop_turn"], records["first_turn"] = own.cumsum(), own.cumsum() - own
        return records

    @cached_property
    def sweeps(self) -> Indices:
        return join_local(self.records["target"] < _CHUNK_QUBITS)

    def runs(self, sweeps: Indices) -> list[Indices]:
        """The sweeps in runs, each of which can finish one block before the next."""
        return [sweeps[a:b] for a, b in join_local(self.records["target"][sweeps[:, 0]] < _BLOCK_QUBITS)]

    @cached_property
    def read_tables(self) -> Indices:
        """The tables that some pass reads. An RZ layer needs none."""
        return np.unique(self.records["tables"][self.records["kind"] >= DIAGONAL])

    @property
    def shares(self) -> Floats:
        """The part of the rows that each pass visits."""
        controls = np.bitwise_count(self.records["mask"] >> LANE_BITS)
        return 0.5 ** (controls * (self.records["kind"] != RZ_LAYER))

    def backward(self, first_parameter: int) -> tuple[Array, Indices]:
        """The passes and sweeps for the gradient from this parameter on. They stop at its first use."""
        if first_parameter not in self._backward:
            passes, angles = self.records.copy(), self._program.angles
            wanted = (k for k, step in enumerate(passes) if self._last_parameter(step) >= first_parameter)
            dependence = angles.dependence(first_parameter)[passes["angles"][:, :GROUP_QUBITS]]
            passes["summed"] = np.ptp(dependence, axis=1) == 0
            sweeps = between(self.sweeps, next(wanted, len(passes)), len(passes))
            self._backward[first_parameter] = passes, sweeps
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

    def _last_parameter(self, step: Array) -> int:
        """The highest position of a parameter on which this pass depends, or -1."""
        tables = step["tables"] if step["kind"] >= DIAGONAL else []
        return self._program.angles.last_parameter(np.append(step["angles"], self.forms[tables]))

    def _passes(self) -> Iterator[Pass]:
        for step in without_partners(self._program.steps):
            if isinstance(step, RYLayer):
                yield from self._ry_passes({self._offset + q: angle for q, angle in step.angles.items()})
            elif not isinstance(step, Diagonal):
                yield masked_pass(step, self._offset)
            elif step == self.repeated:
                yield step.as_pass(REPEATED)
            else:
                yield self._rz_layer(step) or step.as_pass()

    def _rz_layer(self, step: Diagonal) -> Pass | None:
        """The pass, if this diagonal turns single qubits, and all by the same angle."""
        (table, factor), *others = step.terms
        rows, columns = np.nonzero(self.forms[table] != ZERO)
        entries = set(self.forms[table, rows, columns].tolist())
        if others or len(entries) != 1 or (rows != columns).any():
            return None
        return Pass(RZ_LAYER, (factor, *entries), mask=bit_mask(rows.tolist()))

    def _ry_passes(self, angles: dict[int, int]) -> Iterator[Pass]:
        if min(angles) < LANE_BITS:
            yield Pass(RY_ON_LANES, tuple(angles.pop(qubit, ZERO) for qubit in range(LANE_BITS)))
        while angles:
            lowest = min(*angles, self._width - GROUP_QUBITS)
            group = range(lowest, lowest + GROUP_QUBITS)
            turned = tuple(angles.pop(qubit, ZERO) for qubit in group)
            yield Pass(RY_ON_ROWS, turned, target=group[-1], rounds=PIECES if self._offset else 1)
