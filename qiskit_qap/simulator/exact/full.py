"""The full basis of 2^width states, which runs any program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.basis import Basis, CpuWorkspace, Plan, Workspace, aligned
from qiskit_qap.simulator.exact.labels import Labels
from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Diagonal,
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
# Up to this width, reading a diagonal's phase factors back is faster than computing them again.
_MOST_QUBITS_FOR_FACTORS = 20


class FullBasis(Basis):
    """The kernels see ``width`` qubits, of which the program's begin at ``offset``. The rest are idle."""

    name = "full"

    def __init__(self, program: LoweredCircuit) -> None:
        self.program = program
        self.offset = LANE_BITS if program.width <= _NARROW else 0
        self.width = self.offset + max(program.width, _RY_GROUP)
        self.size = 2 ** (self.width - self.offset)
        self._backward_sweeps: dict[int, Indices] = {}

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

    def backward_sweeps(self, first_parameter: int) -> Indices:
        """The sweeps without the leading passes, which hold no parameter from this one on."""
        if first_parameter not in self._backward_sweeps:
            program, sweeps = self.program, self.schedule[1]
            leading = takewhile(
                lambda step: program.last_parameter(step) < first_parameter, without_partners(program.steps)
            )
            first = sum(1 for step in leading for _ in self._passes(step))
            self._backward_sweeps[first_parameter] = sweeps[sweeps[:, 1] > first].clip(min=first)
        return self._backward_sweeps[first_parameter]

    @cached_property
    def repeated(self) -> Diagonal | None:
        """A diagonal that comes again and again, as where each block encodes the same data."""
        counts = Counter(
            step
            for step in self.program.steps
            if isinstance(step, Diagonal)
            and self.program.angles.last_parameter([factor for _, factor in step.terms]) < 0
        )
        step, count = next(iter(counts.most_common(1)), (None, 0))
        return step if count > 2 and self.width <= _MOST_QUBITS_FOR_FACTORS else None

    def workspace_bytes(self, plan: Plan) -> int:
        return super().workspace_bytes(replace(plan, copies=plan.copies + bool(self.repeated)))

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
        elif step == self.repeated:
            yield [full.REPEATED, *step.operands()], 0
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
        self._passes, self._first_parameter = basis.schedule[0], plan.first_parameter
        self._factors = aligned((2 * rows * bool(basis.repeated), LANES), plan.dtype, 0)
        self._shares = np.array_split(basis.chunks, threads) if threads > 1 else [basis.chunks]
        self._each_table = list(zip(basis.forms, self.tables.reshape(-1, rows, LANES), strict=True))
        self._each_table_slopes = self.table_slopes.reshape(-1, rows, LANES)
        self._angles = np.zeros((basis.program.angles.count, LANES), dtype=plan.dtype)
        self._qubits = slice(basis.offset, basis.offset + basis.program.width)

    def prepare(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._lanes = slice(self._count if self._basis.offset else LANES)
        self._angles[:, self._lanes] = angles
        run_together(self._fill_tables, len(self._shares))
        if repeated := self._basis.repeated:
            full.fill_factors(np.array([0, *repeated.operands()]), self._angles, self.tables, self._factors)

    def evolve(self) -> None:
        run_together(self._clear, len(self._shares))
        row, lane = divmod(self._basis.start << self._basis.offset, LANES)
        self.state[2 * row, lane : lane + self._count] = 1
        arrays, sweeps = (self._angles, self.tables, self._factors, self.state), self._basis.schedule[1]
        if len(sweeps) and sweeps[0, 1] > 1:
            # Several passes in one sweep stay within their chunk, and all chunks but one are still 0.
            chunk = row // self._basis.chunks[0, 1]
            full.apply(self._passes, sweeps[:1], self._basis.chunks[chunk : chunk + 1], *arrays)
            sweeps = sweeps[1:]

        def apply(sweeps: Indices, thread: int) -> None:
            full.apply(self._passes, sweeps, self._shares[thread], *arrays)

        self._sweep(apply, sweeps, order=1)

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
        arrays = self._angles, self.tables, self._factors, self.state, self.adjoint, self.table_slopes

        def undo(sweeps: Indices, thread: int) -> None:
            full.undo(self._passes, sweeps, self._shares[thread], *arrays, slopes[thread])

        self._sweep(undo, self._basis.backward_sweeps(self._first_parameter), order=-1)
        for form, table_slopes in zip(self._basis.forms, self._each_table_slopes, strict=False):
            full_tables.unfill_table(form, table_slopes, slopes[0])
        return self._gather(slopes.sum(axis=0))

    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        instances = 2**self._basis.offset
        return array.reshape(-1, 2, instances, LANES // instances).transpose(2, 0, 3, 1)[: self._count]

    def _gather(self, by_lane: Floats) -> Floats:
        return by_lane[:, self._lanes] if self._basis.offset else by_lane.sum(axis=1, keepdims=True)

    def _clear(self, thread: int) -> None:
        share = self._shares[thread]
        self.state[2 * share[0, 0] : 2 * share[-1, 1]] = 0

    def _fill_tables(self, thread: int) -> None:
        for form, table in self._each_table[thread :: len(self._shares)]:
            full_tables.fill_table(form, self._angles, table)

    def _sweep(self, run: Callable[[Indices, int], None], sweeps: Indices, order: int) -> None:
        if len(self._shares) == 1:
            run(sweeps, 0)
            return
        # Threads within one state must all finish a sweep before any starts the next.
        for sweep in sweeps[::order, None]:
            run_together(partial(run, sweep), len(self._shares))
