"""The full basis of 2^width states, which runs any program."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.exact.basis import Basis, CpuWorkspace, Plan, Workspace, overlaps_at
from qiskit_qap.simulator.exact.full_passes import Passes
from qiskit_qap.simulator.exact.labels import Labels, unpack
from qiskit_qap.simulator.exact.program import LoweredCircuit, bit_mask
from qiskit_qap.simulator.kernels import full_sweeps, full_tables
from qiskit_qap.simulator.kernels.records import Backward
from qiskit_qap.simulator.kernels.ry_layer import GROUP_QUBITS
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES
from qiskit_qap.simulator.memory import aligned, check_fit
from qiskit_qap.simulator.threads import share_out
from qiskit_qap.support import Bits, Floats, Indices

# Up to this width one state is too little work for a call, so the lanes hold 16 instances.
_NARROW = 10
# Threads share one state once each can have this many of its blocks, which also saves memory.
_BLOCKS_PER_THREAD = 2
# A located basis state takes this much for its position and for the arrays that add up its probability.
_BYTES_PER_LOCATED = 48
_ALL_LANES = np.ones((LANES, 1))


class FullBasis(Basis):
    """A narrow program leaves the first ``offset`` of the kernels' ``width`` qubits to its instances."""

    name = "full"

    def __init__(self, program: LoweredCircuit) -> None:
        self.program = program
        self.offset = LANE_BITS if program.width <= _NARROW else 0
        self.width = self.offset + max(program.width, GROUP_QUBITS)
        self.size = 2 ** (self.width - self.offset)
        self.start = bit_mask(program.start)
        self.passes = Passes(program, self.offset, self.width)
        self.scratch_numbers = 2 * bool(self.passes.repeated)

    def instances_at_once(self, batch: int) -> int:
        return 2**self.offset

    def split(self, threads: int, groups: int, plan: Plan) -> tuple[int, int]:
        within_state = min(threads, self.passes.block_count // _BLOCKS_PER_THREAD)
        return (1, within_state) if within_state > 1 else super().split(threads, groups, plan)

    def workspace(self, plan: Plan, threads: int) -> Workspace:
        return FullWorkspace(self, plan, threads)

    def bits(self, indices: Indices) -> Bits:
        return unpack(indices[..., None], self.program.width)

    def locate(self, outcomes: Bits) -> Indices:
        read = outcomes.shape[1]
        check_fit(
            _BYTES_PER_LOCATED * len(outcomes) << self.program.width - read, "the states of these outcomes"
        )
        return (outcomes @ (1 << np.arange(read)))[:, None] + np.arange(0, 2**self.program.width, 2**read)

    @property
    def labels(self) -> Labels:  # type: ignore[override]
        return np.arange(self.size, dtype=np.uint64)[:, None]


class FullWorkspace(CpuWorkspace):
    def __init__(self, basis: FullBasis, plan: Plan, threads: int) -> None:
        rows = 2**basis.width // LANES
        super().__init__(basis, plan, rows, (LANES,))
        self._basis, self._passes = basis, basis.passes
        self._first_parameter = plan.first_parameter
        # Each thread takes one share of the blocks.
        self._shares = np.array_split(self._passes.blocks, threads)
        self._angles = np.zeros((basis.program.angles.count, LANES), dtype=plan.dtype)
        factors = aligned((rows * basis.scratch_numbers, LANES), plan.dtype)
        turns = aligned((self._passes.records["stop_turn"].max(initial=0), LANES), plan.dtype)
        self._numbers = full_sweeps.Numbers(self._angles, self.tables, factors, turns)
        self._start_row, self._start_lane = divmod(basis.start << basis.offset, LANES)
        self._qubits = slice(basis.offset, basis.offset + basis.program.width)

    def prepare(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._lanes = slice(self._count if self._basis.offset else LANES)
        self._angles[:, self._lanes] = angles
        # An earlier batch's angles in idle lanes would decide where RY passes apply their cosines, and so
        # change the rounding of the lanes in use.
        self._angles[:, self._lanes.stop :] = 0
        share_out(self._passes.read_tables, self._fill_table, len(self._shares))
        full_sweeps.fill_turns(self._passes.records, self._numbers)

    def evolve(self) -> None:
        self.restart()
        sweeps = self._passes.sweeps
        if len(sweeps) and sweeps[0, 1] > 1:
            # A first sweep of several passes is local, so only the start's chunk holds anything but zeros.
            chunks = self._passes.blocks.reshape(-1, 1, 2)
            chunk = chunks[self._start_row * len(chunks) // (len(self.state) // 2)]
            full_sweeps.run(self._passes.records, sweeps[:1], chunk, self._numbers, self.state, None)
            sweeps = sweeps[1:]
        self.run(sweeps, self.state)

    def restart(self) -> None:
        self._clear(self.state)
        self.state[2 * self._start_row, self._start_lane : self._start_lane + self._count] = 1

    def run(self, sweeps: Indices, state: NDArray[Any]) -> None:
        self._sweep(self._passes.records, sweeps, state, [None] * len(self._shares))

    def feed_tangent(self, first: int, stop: int, rates: Floats) -> None:
        """Run these passes. The adjoint's array gets the tangent for angles that move at ``rates``."""
        self._clear(self.adjoint)
        spread = np.zeros_like(self._angles)
        spread[:, self._lanes] = rates
        sweeps, whole = np.arange(first, stop)[:, None] + [0, 1], np.array([[0, len(self.state) // 2]])
        full_sweeps.feed_tangent(
            self._passes.records, sweeps, whole, self._numbers, spread, self.state, self.adjoint
        )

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
        gradients = np.zeros((len(self._shares), *self._angles.shape))
        self.table_gradients.fill(0)
        backs = [Backward(self.adjoint, self.table_gradients, own) for own in gradients]
        self._sweep(*self._passes.backward(self._first_parameter), self.state, backs)
        for table in self._passes.read_tables if len(self.table_gradients) else ():
            full_tables.unfill_table(self._passes.forms[table], self.each_table_gradient[table], gradients[0])
        return self._gather(reduce(np.add, gradients))

    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        instances = 2**self._basis.offset
        return array.reshape(-1, 2, instances, LANES // instances).transpose(2, 0, 3, 1)[: self._count]

    def _gather(self, by_lane: Floats) -> Floats:
        return by_lane[:, self._lanes] if self._basis.offset else by_lane @ _ALL_LANES

    def _clear(self, state: NDArray[Any]) -> None:
        if len(self._shares) == 1:
            state.fill(0)
            return
        share_out(
            state.reshape(self._passes.block_count, -1), lambda _, block: block.fill(0), len(self._shares)
        )

    def _fill_table(self, _: int, table: int) -> None:
        full_tables.fill_table(self._passes.forms[table], self._angles, self.each_table[table])

    def _sweep(
        self, passes: Any, sweeps: Indices, state: NDArray[Any], backs: Sequence[Backward | None]
    ) -> None:
        """Each share of the blocks has its own entry of ``backs``, so that sums do not depend on timing."""
        if self._passes.block_count == 1:
            full_sweeps.run(passes, sweeps, self._passes.blocks[0], self._numbers, state, backs[0])
            return

        def run_share(run: Indices, _: int, share: int) -> None:
            for chunks in self._shares[share]:
                full_sweeps.run(passes, run, chunks, self._numbers, state, backs[share])

        # Threads within one state must all finish a run before any starts the next.
        for run in self._passes.runs(sweeps)[:: -1 if backs[0] else 1]:
            share_out(range(len(backs)), partial(run_share, run), len(backs))
