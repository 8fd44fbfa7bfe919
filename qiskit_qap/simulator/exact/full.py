"""The full basis of 2^width states, which runs any program."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.exact.basis import Basis, CpuWorkspace, Plan, Workspace, aligned, overlaps_at
from qiskit_qap.simulator.exact.labels import Labels
from qiskit_qap.simulator.exact.passes import RY_GROUP, Passes
from qiskit_qap.simulator.exact.program import LoweredCircuit, bit_mask
from qiskit_qap.simulator.kernels import full, full_tables
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES
from qiskit_qap.simulator.threads import run_together
from qiskit_qap.support import Bits, Floats, Indices

# Up to this width one state is too little work for a call, so the lanes hold 16 instances.
_NARROW = 10
# Threads share one state from this many blocks each, which also saves memory.
_BLOCKS_PER_THREAD = 2
_ALL_LANES = np.ones((LANES, 1))


class FullBasis(Basis):
    """A narrow program leaves the first ``offset`` of the kernels' ``width`` qubits to its instances."""

    name = "full"

    def __init__(self, program: LoweredCircuit) -> None:
        self.program = program
        self.offset = LANE_BITS if program.width <= _NARROW else 0
        self.width = self.offset + max(program.width, RY_GROUP)
        self.size = 2 ** (self.width - self.offset)
        self.passes = Passes(program, self.offset, self.width)

    def instances_at_once(self, batch: int) -> int:
        return 2**self.offset

    def split(self, threads: int, groups: int, plan: Plan) -> tuple[int, int]:
        within_state = min(threads, self.passes.block_count // _BLOCKS_PER_THREAD)
        return (1, within_state) if within_state > 1 else super().split(threads, groups, plan)

    def workspace(self, plan: Plan, threads: int) -> Workspace:
        return FullWorkspace(self, plan, threads)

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

    def workspace_bytes(self, plan: Plan) -> int:
        return super().workspace_bytes(replace(plan, copies=plan.copies + bool(self.passes.repeated)))


class FullWorkspace(CpuWorkspace):
    def __init__(self, basis: FullBasis, plan: Plan, threads: int) -> None:
        rows = 2**basis.width // LANES
        super().__init__(basis.program, plan, rows, (LANES,))
        self._basis, self._passes = basis, basis.passes
        self._steps, self._first_parameter = basis.passes.schedule[0], plan.first_parameter
        self._repeated = self._steps[self._steps[:, 0] == full.REPEATED][:1]
        self._factors = aligned((2 * rows * bool(basis.passes.repeated), LANES), plan.dtype, 0)
        self._shares = np.array_split(self._passes.blocks, threads)
        self._each_table = self.tables.reshape(-1, rows, LANES)
        self._each_table_slopes = self.table_slopes.reshape(-1, rows, LANES)
        self._angles = np.zeros((basis.program.angles.count, LANES), dtype=plan.dtype)
        self._turns = aligned((basis.passes.first_turns[-1], LANES), plan.dtype, 0)
        self._numbers = self._angles, self.tables, self._factors, basis.passes.first_turns, self._turns
        self._start_row, self._start_lane = divmod(basis.start << basis.offset, LANES)
        self._qubits = slice(basis.offset, basis.offset + basis.program.width)

    def prepare(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._lanes = slice(self._count if self._basis.offset else LANES)
        self._angles[:, self._lanes] = angles
        # Angles left in idle lanes would decide where the others pay their cosines, and so their rounding.
        self._angles[:, self._lanes.stop :] = 0
        run_together(self._fill_tables, len(self._shares))
        full.fill_turns(self._steps, self._passes.first_turns, self._angles, self._turns)
        for step in self._repeated:
            full.fill_factors(step, self._angles, self.tables, self._factors)

    def evolve(self) -> None:
        self.restart()
        sweeps = self._passes.schedule[1]
        if len(sweeps) and sweeps[0, 1] > 1:
            # Several passes in one sweep stay within their chunk, and all chunks but one are still 0.
            rows = self._passes.blocks[0, 0, 1]
            chunk = self._passes.blocks[0, :1] + self._start_row // rows * rows
            full.apply(self._steps, sweeps[:1], chunk, self._numbers, self.state)
            sweeps = sweeps[1:]
        self.run(sweeps, self.state)

    def restart(self) -> None:
        self._clear(self.state)
        self.state[2 * self._start_row, self._start_lane : self._start_lane + self._count] = 1

    def run(self, sweeps: Indices, state: NDArray[Any]) -> None:
        def apply(sweeps: Indices, chunks: Indices, thread: int) -> None:
            full.apply(self._steps, sweeps, chunks, self._numbers, state)

        self._sweep(apply, sweeps, order=1)

    def feed_adjoint(self, first: int, stop: int, rates: Floats) -> None:
        """Run these passes, and make the adjoint the state's derivative for angles that move at ``rates``."""
        self._clear(self.adjoint)
        spread = np.zeros_like(self._angles)
        spread[:, self._lanes] = rates
        sweeps, whole = np.arange(first, stop)[:, None] + [0, 1], np.array([[0, len(self.state) // 2]])
        full.feed_tangent(self._steps, sweeps, whole, self._numbers, spread, self.state, self.adjoint)

    def marginals(self) -> Floats:
        return self.overlaps(self.state, self.state, None)

    def overlaps(self, left: NDArray[Any], right: NDArray[Any], located: Indices | None) -> Floats:
        """``Re <left|P|right>`` for the projector P of each outcome, or for ``None`` of each qubit's 1."""
        if located is not None:
            return overlaps_at(self.by_instance(left), self.by_instance(right), located)
        by_lane = np.zeros((self._basis.width, LANES))
        full_tables.fill_marginals(left, right, by_lane)
        return self._gather(by_lane[self._qubits]).T

    def observe_marginals(self, weights: Floats) -> None:
        by_lane = np.zeros((self._basis.width, LANES))
        by_lane[self._qubits][: weights.shape[1], self._lanes] = weights.T
        full_tables.observe(by_lane, self.state, self.adjoint)

    def unwind(self) -> Floats:
        slopes = np.zeros((len(self._shares), *self._angles.shape))
        self.table_slopes.fill(0)
        arrays = self._numbers, self.state, self.adjoint, self.table_slopes
        passes, sweeps = self._passes.backward_schedule(self._first_parameter)

        def undo(sweeps: Indices, chunks: Indices, thread: int) -> None:
            full.undo(passes, sweeps, chunks, *arrays, slopes[thread])

        self._sweep(undo, sweeps, order=-1)
        for table in self._passes.read_tables if len(self.table_slopes) else ():
            full_tables.unfill_table(self._passes.forms[table], self._each_table_slopes[table], slopes[0])
        return self._gather(reduce(np.add, slopes))

    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        instances = 2**self._basis.offset
        return array.reshape(-1, 2, instances, LANES // instances).transpose(2, 0, 3, 1)[: self._count]

    def _gather(self, by_lane: Floats) -> Floats:
        return by_lane[:, self._lanes] if self._basis.offset else by_lane @ _ALL_LANES

    def _clear(self, state: NDArray[Any]) -> None:
        def clear(thread: int) -> None:
            share = self._shares[thread]
            state[2 * share[0, 0, 0] : 2 * share[-1, -1, 1]] = 0

        run_together(clear, len(self._shares))

    def _fill_tables(self, thread: int) -> None:
        for table in self._passes.read_tables[thread :: len(self._shares)]:
            full_tables.fill_table(self._passes.forms[table], self._angles, self._each_table[table])

    def _sweep(self, run: Callable[[Indices, Indices, int], None], sweeps: Indices, order: int) -> None:
        if self._passes.block_count == 1:
            run(sweeps, self._passes.blocks[0], 0)
            return

        def take_share(sweeps: Indices, thread: int) -> None:
            for chunks in self._shares[thread]:
                run(sweeps, chunks, thread)

        # Threads within one state must all finish a run before any starts the next.
        for each in self._passes.runs(sweeps)[::order]:
            run_together(partial(take_share, each), len(self._shares))
