"""The basis of the states that a circuit can reach, which serves any mixer that keeps a constraint."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.basis import Basis, CpuWorkspace, Plan, Workspace
from qiskit_qap.simulator.exact.discovery import Discovery
from qiskit_qap.simulator.exact.labels import find, label_of, pack, unpack
from qiskit_qap.simulator.exact.observables import Observable
from qiskit_qap.simulator.exact.program import LoweredCircuit
from qiskit_qap.simulator.kernels import reachable_sweeps
from qiskit_qap.simulator.kernels.reachable_sweeps import Schedule
from qiskit_qap.simulator.kernels.records import EVOLUTION, Backward
from qiskit_qap.simulator.kernels.vectors import LANES
from qiskit_qap.support import Bits, Floats, Indices

# Changing one listed row takes as long as this many amplitudes of the full basis, which lie side by side.
_COST_OF_A_LISTED_ROW = 10
# The lanes hold 16 instances if the state is so small that idle lanes cost little. They also do if the batch
# fills enough of them, unless the state is too large to hold 16 times.
_ALWAYS_WIDE, _LANES_WORTH_FILLING, _NEVER_WIDE = 1 << 11, 4, 1 << 18


class ReachableBasis(Basis):
    """A row is one state. Raises ``TooManyStatesError`` if there are more than ``most``, or they do not fit.

    Attributes:
        members: For each row of the final state, how many qubits read 1, and then those qubits.
        table_members: The same for each table, as the rows stand when the table is used.
    """

    name = "reachable"
    start = 0
    evolutions: Sequence[Observable] = ()

    def __init__(self, program: LoweredCircuit, most: int) -> None:
        found = Discovery(program, most)
        self.program, self.forms = program, program.forms[found.table_forms]
        self.size, self.labels, self._schedule = len(found.labels), found.labels, found.schedule
        self.members, self.table_members = found.members, found.table_members
        self.evolutions = found.evolutions
        self.updates = _COST_OF_A_LISTED_ROW * found.rows_changed

    def schedule(self, instances: int) -> Schedule:
        """The passes, in the best order for so many instances in a workspace."""
        return self._schedule

    def instances_at_once(self, batch: int) -> int:
        wide = self.size <= _ALWAYS_WIDE or (self.size < _NEVER_WIDE and batch >= _LANES_WORTH_FILLING)
        return LANES if wide else 1

    def workspace(self, plan: Plan, threads: int) -> Workspace:
        return _ReachableWorkspace(self, plan)

    def bits(self, indices: Indices) -> Bits:
        return unpack(self.labels.take(indices, axis=0), self.program.width)

    def locate(self, outcomes: Bits) -> Indices:
        words = self.labels.shape[1]
        wanted = pack(outcomes, words)
        if outcomes.shape[1] == self.program.width:
            return find(self.labels, wanted)[:, None]
        owners = find(wanted, self.labels & label_of(range(outcomes.shape[1]), words))
        rows = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        ranks = np.arange(len(rows)) - np.searchsorted(owners[rows], owners[rows])
        located = np.full((len(wanted), ranks.max(initial=0) + 1), -1)
        located[owners[rows], ranks] = rows
        return located[find(wanted, wanted)]

    @cached_property
    def fillings(self) -> list[tuple[Indices, bool, NDArray[Any]]]:
        """For each table: its form, whether that couples qubits, and its members."""
        tables = zip(self.forms, self.table_members, strict=True)
        return [(form, bool((np.triu(form, 1) != ZERO).any()), members) for form, members in tables]


class _ReachableWorkspace(CpuWorkspace):
    def __init__(self, basis: ReachableBasis, plan: Plan) -> None:
        self._lanes = (LANES,) if plan.instances > 1 else ()
        self._basis, self._plan, self._schedule = basis, plan, basis.schedule(plan.instances)
        super().__init__(basis, plan, basis.size, self._lanes)

    def prepare(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._angles = self._spread(angles, len(angles))
        for filling, table in zip(self._basis.fillings, self.each_table, strict=True):
            reachable_sweeps.fill_table(*filling, self._angles, table)

    def evolve(self) -> None:
        self.state.fill(0)
        self.state[2 * self._basis.start] = 1
        self._run(None)

    def marginals(self) -> Floats:
        marginals = np.zeros((self._basis.program.width, *self._lanes))
        reachable_sweeps.add_marginals(self._basis.members, self.state, marginals)
        return self._gather(marginals).T

    def observe_marginals(self, weights: Floats) -> None:
        spread = self._spread(weights.T, self._basis.program.width)
        reachable_sweeps.observe(self._basis.members, spread, self.state, self.adjoint)

    def unwind(self) -> Floats:
        self.table_gradients.fill(0)
        back = Backward(self.adjoint, self.table_gradients, np.zeros(self._angles.shape))
        self._run(back)
        for filling, table in zip(self._basis.fillings, self.each_table_gradient, strict=False):
            reachable_sweeps.unfill_table(*filling, table, back.gradients)
        return self._gather(back.gradients)

    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(self._basis.size, 1, 2, -1).transpose(3, 0, 1, 2)[: self._count]

    def _run(self, back: Backward | None) -> None:
        schedule, evolutions = self._schedule, self._basis.evolutions
        if not evolutions:
            reachable_sweeps.run(schedule, self._angles, self.tables, self.state, back)
            return
        for sweep in schedule.sweeps[:: -1 if back else 1]:
            step = schedule.passes[sweep[0]]
            if step["kind"] != EVOLUTION:
                reachable_sweeps.run(
                    schedule._replace(sweeps=sweep[None]), self._angles, self.tables, self.state, back
                )
                continue
            angle = step["angles"][0]
            gradients = self.run_evolution(
                evolutions[step["listing"]], self._gather(self._angles)[angle], bool(back)
            )
            if back:
                self._gather(back.gradients)[angle] += gradients

    def _spread(self, columns: Floats, rows: int) -> NDArray[Any]:
        """``[row, instance]`` as vectors, filled up with zeros."""
        spread = np.zeros((rows, self._plan.instances), dtype=self._plan.dtype)
        spread[: len(columns), : self._count] = columns
        return spread.reshape(rows, *self._lanes)

    def _gather(self, spread: Floats) -> Floats:
        return spread.reshape(len(spread), -1)[:, : self._count]
