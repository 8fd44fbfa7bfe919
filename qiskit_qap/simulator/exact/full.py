"""The full basis of 2^width states, which runs any program."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.basis import Basis, CpuWorkspace, Plan, Workspace
from qiskit_qap.simulator.exact.labels import Labels
from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Flip,
    LoweredCircuit,
    Phase,
    RYLayer,
    Step,
    bit_mask,
    schedule,
    without_partners,
)
from qiskit_qap.simulator.kernels import full, full_tables
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES
from qiskit_qap.simulator.threads import run_together
from qiskit_qap.support import Bits, Floats, Indices

_RY_GROUP = 3
# A chunk of the state, its adjoint and the tables stays in the second-level cache.
_CHUNK_QUBITS = 13
# Up to this width one state is too little work for a call, so the lanes hold 16 instances.
_NARROW = 10
# Threads share one state from this many amplitudes each, which also saves memory.
_AMPLITUDES_PER_THREAD = 1 << 20


class FullBasis(Basis):
    """The kernels see ``width`` qubits, of which the program's begin at ``offset``. The rest are idle."""

    name = "full"

    def __init__(self, program: LoweredCircuit) -> None:
        self.program = program
        self.offset = LANE_BITS if program.width <= _NARROW else 0
        self.width = self.offset + max(program.width, _RY_GROUP)
        self.size = 2 ** (self.width - self.offset)

    def instances_at_once(self, batch: int) -> int:
        return 2**self.offset

    def split(self, threads: int, groups: int, plan: Plan) -> tuple[int, int]:
        within_state = min(threads, self.size // _AMPLITUDES_PER_THREAD)
        return (1, within_state) if within_state > 1 else super().split(threads, groups, plan)

    def workspace(self, plan: Plan, threads: int) -> Workspace:
        return _FullWorkspace(self, plan, threads)

    def bits(self, indices: Indices) -> Bits:
        return (indices[..., None] >> np.arange(self.program.width) & 1).astype(bool)

    def locate(self, outcomes: Bits) -> Indices:
        read = outcomes.shape[1]
        return (outcomes @ (1 << np.arange(read)))[:, None] + np.arange(0, 2**self.program.width, 2**read)

    @cached_property
    def start(self) -> int:
        return bit_mask(self.program.start)

    @property
    def labels(self) -> Labels:
        return np.arange(self.size, dtype=np.uint64)[:, None]

    @cached_property
    def forms(self) -> Indices:
        padding = (self.offset, self.width - self.offset - self.program.width)
        return np.pad(self.program.forms, ((0, 0), padding, padding), constant_values=ZERO)

    @cached_property
    def chunks(self) -> Indices:
        rows = 2 ** (min(self.width, _CHUNK_QUBITS) - LANE_BITS)
        return np.arange(0, 2**self.width // LANES, rows)[:, None] + [0, rows]

    @cached_property
    def schedule(self) -> tuple[Indices, Indices]:
        passes = (each for step in without_partners(self.program.steps) for each in self._passes(step))
        return schedule((operands, target < _CHUNK_QUBITS) for operands, target in passes)

    def _passes(self, step: Step) -> Iterator[tuple[list[int], int]]:
        """The passes of a step, each with the highest qubit that it flips."""
        if isinstance(step, RYLayer):
            yield from self._ry_passes({self.offset + qubit: angle for qubit, angle in step.angles.items()})
        elif isinstance(step, ControlledRX):
            target = self.offset + step.target
            yield [full.RX, *self._controls(step.ones, step.zeros), step.angle, target], target
        elif isinstance(step, Flip):
            target = self.offset + step.target
            yield [full.FLIP, *self._controls(step.ones, step.zeros), ZERO, target], target
        elif isinstance(step, Phase):
            yield [full.PHASE, *self._controls(step.ones, step.zeros), step.angle], 0
        else:
            (table, _), *others = step.terms
            coupled = others or (np.triu(self.program.forms[table] != ZERO, 1)).any()
            yield [full.DIAGONAL if coupled else full.RZ_LAYER, *step.operands()], 0

    def _controls(self, ones: tuple[int, ...], zeros: tuple[int, ...] = ()) -> tuple[int, int]:
        return bit_mask(ones + zeros) << self.offset, bit_mask(ones) << self.offset

    def _ry_passes(self, angles: dict[int, int]) -> Iterator[tuple[list[int], int]]:
        if min(angles) < LANE_BITS:
            yield [full.RY_ON_LANES, *(angles.pop(qubit, ZERO) for qubit in range(LANE_BITS))], 0
        while angles:
            lowest = min(*angles, self.width - _RY_GROUP)
            group = range(lowest, lowest + _RY_GROUP)
            yield [full.RY_ON_ROWS, lowest - LANE_BITS, *(angles.pop(q, ZERO) for q in group)], group[-1]


class _FullWorkspace(CpuWorkspace):
    def __init__(self, basis: FullBasis, plan: Plan, threads: int) -> None:
        rows = 2**basis.width // LANES
        super().__init__(basis.program, plan, rows, (LANES,))
        self._basis = basis
        self._passes, self._sweeps = basis.schedule
        self._shares = np.array_split(basis.chunks, threads) if threads > 1 else [basis.chunks]
        self._each_table = list(zip(basis.forms, self.tables.reshape(-1, rows, LANES), strict=True))
        self._each_table_slopes = self.table_slopes.reshape(-1, rows, LANES)
        self._angles = np.zeros((basis.program.angles.count, LANES), dtype=plan.dtype)
        self._qubits = slice(basis.offset, basis.offset + basis.program.width)

    def evolve(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._lanes = slice(self._count if self._basis.offset else LANES)
        self._angles[:, self._lanes] = angles
        run_together(self._start, len(self._shares))
        row, lane = divmod(self._basis.start << self._basis.offset, LANES)
        self.state[2 * row, lane : lane + self._count] = 1

        def apply(sweeps: Indices, thread: int) -> None:
            full.apply(self._passes, sweeps, self._shares[thread], self._angles, self.tables, self.state)

        self._sweep(apply, order=1)

    def marginals(self) -> Floats:
        by_lane = np.zeros((self._basis.width, LANES))
        full_tables.add_marginals(self.state, by_lane)
        return self._gather(by_lane[self._qubits]).T

    def observe_marginals(self, weights: Floats) -> None:
        by_lane = np.zeros((self._basis.width, LANES))
        by_lane[self._qubits][: weights.shape[1], self._lanes] = weights.T
        full_tables.observe(by_lane, self.state, self.adjoint)

    def unwind(self) -> Floats:
        slopes = np.zeros((len(self._shares), *self._angles.shape))
        self.table_slopes.fill(0)
        arrays = self._angles, self.tables, self.state, self.adjoint, self.table_slopes

        def undo(sweeps: Indices, thread: int) -> None:
            full.undo(self._passes, sweeps, self._shares[thread], *arrays, slopes[thread])

        self._sweep(undo, order=-1)
        for form, table_slopes in zip(self._basis.forms, self._each_table_slopes, strict=False):
            full_tables.unfill_table(form, table_slopes, slopes[0])
        return self._gather(slopes.sum(axis=0))

    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        instances = 2**self._basis.offset
        return array.reshape(-1, 2, instances, LANES // instances).transpose(2, 0, 3, 1)[: self._count]

    def _gather(self, by_lane: Floats) -> Floats:
        return by_lane[:, self._lanes] if self._basis.offset else by_lane.sum(axis=1, keepdims=True)

    def _start(self, thread: int) -> None:
        share = self._shares[thread]
        self.state[2 * share[0, 0] : 2 * share[-1, 1]] = 0
        for form, table in self._each_table[thread :: len(self._shares)]:
            full_tables.fill_table(form, self._angles, table)

    def _sweep(self, run: Callable[[Indices, int], None], order: int) -> None:
        if len(self._shares) == 1:
            run(self._sweeps, 0)
            return
        # Threads within one state must all finish a sweep before any starts the next.
        for sweep in self._sweeps[::order, None]:
            run_together(partial(run, sweep), len(self._shares))
