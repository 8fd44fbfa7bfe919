"""Takes a batch through a basis's workspaces, and keeps its final states for the gradient that follows."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from qiskit_qap.simulator.exact.basis import Basis, Plan, Workspace
from qiskit_qap.simulator.memory import spare_bytes, workspaces_that_fit
from qiskit_qap.simulator.threads import share_out
from qiskit_qap.support import Floats

Precision = Literal["single", "double"]
# The number and the rows of each group of instances.
_Groups = Iterator[tuple[int, slice]]

DTYPES: dict[str, type[np.floating[Any]]] = {"single": np.float32, "double": np.float64}
# Single precision holds a larger angle too coarsely for marginals within 1e-5.
_LARGEST_SINGLE_ANGLE = 64.0
# The most that is kept of one call's final states. Filling more fresh memory takes as long as it saves.
_KEPT_BYTES = 1 << 27
# Workspaces up to this size in all wait for the next call, since making one is much of a small step.
_IDLE_BYTES = 1 << 22


class _KeptStates(NamedTuple):
    """The final states of the first groups of a batch."""

    operands: Floats
    states: Any


class Runner:
    """Evolves a batch in groups of instances, which the threads share."""

    def __init__(self, basis: Basis, precision: Precision | None, threads: int) -> None:
        self.basis, self._precision, self._threads = basis, precision, threads
        # Keeping states only pays in training, which shows by its first gradient.
        self._trains = False
        self._kept: _KeptStates | None = None
        # For the last call with a gradient, and the last without.
        self._idle: dict[bool, tuple[Plan, list[Workspace]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a workspace would no longer share its arrays with their views."""
        return vars(self) | {"_idle": {}}

    def plan(self, operands: Floats, *, adjoint: bool = False, start: int = 0, copies: int = 0) -> Plan:
        """Raises ``MemoryError`` unless one workspace fits."""
        program = self.basis.program
        large = self._precision is None and program.largest_angle(operands) > _LARGEST_SINGLE_ANGLE
        plan = Plan(
            instances=self.basis.instances_at_once(operands.shape[1]),
            dtype=DTYPES[self._precision or ("double" if large else "single")],
            adjoint=adjoint,
            table_slopes=adjoint and start <= program.last_parameter_in_tables,
            copies=copies,
            first_parameter=start,
        )
        self._fit(plan, 1)
        return plan

    def check_memory(self, *, gradient: bool) -> None:
        dtype = DTYPES[self._precision or "single"]
        self._fit(Plan(self.basis.instances_at_once(1), dtype, gradient, gradient), 1)

    def repeats(self, rows: int, sums: int) -> tuple[int, float]:
        """Into how many instances each row's sums should be split, so that no lane or thread idles.

        With it comes the time of all their sweeps, in that of one sweep for every row.
        """
        instances = self.basis.instances_at_once(rows * sums)
        plan = Plan(instances, np.float32, adjoint=True, table_slopes=False)
        workers, _ = self.basis.split(self._threads, -(-rows * sums // instances), plan)
        at_once = instances * workers
        # A turn of all workers evolves its instances once, and unwinds each sum at about twice that cost.
        best = min(
            range(1, min(sums, at_once) + 1),
            key=lambda repeats: -(-rows * repeats // at_once) * (1 + 2 * -(-sums // repeats)),
        )
        return best, -(-rows * best // at_once) * -(-sums // best) / -(-rows // at_once)

    def forward(self, operands: Floats, plan: Plan, read: Callable[[Workspace, slice], None]) -> None:
        """Let ``read`` see each group's final state."""
        self._kept = None
        groups = -(-operands.shape[1] // plan.instances)
        states = self._room_for(groups if self._trains else 0, plan, _KEPT_BYTES)

        def work(workspace: Workspace, tasks: _Groups) -> None:
            for group, rows in tasks:
                workspace.evolve()
                if group < len(states):
                    workspace.save(states[group])
                read(workspace, rows)

        self._share(operands, plan, work)
        self._kept = _KeptStates(operands, states) if len(states) else None

    def backward(
        self, operands: Floats, plan: Plan, sums: int, unwind: Callable[[Workspace, slice, int], None]
    ) -> None:
        """Give ``unwind`` each group's final state once for each of the ``sums``."""
        kept, self._kept, self._trains = self._kept, None, True
        states = kept.states if kept and np.array_equal(kept.operands, operands) else ()

        def work(workspace: Workspace, tasks: _Groups) -> None:
            own = self._room_for(int(sums > 1), plan)
            for group, rows in tasks:
                final = states[group] if group < len(states) else None
                for k in range(sums):
                    if final is not None:
                        workspace.restore(final)
                    else:
                        workspace.evolve()
                        if len(own):
                            workspace.save(final := own[0])
                    unwind(workspace, rows, k)

        self._share(operands, plan, work)

    def _room_for(self, states: int, plan: Plan, most_bytes: int = sys.maxsize) -> Any:
        """An array for as many of these states of a workspace as memory can spare."""
        each = 2 * self.basis.size * plan.instances * np.dtype(plan.dtype).itemsize
        room = spare_bytes(min(states * each, most_bytes), self.basis.available_bytes)
        return self.basis.allocate_states(room // each, plan) if room >= each else ()

    def _fit(self, plan: Plan, workspaces: int) -> int:
        basis = self.basis
        what = f"{basis.program.width} qubits on the {basis.name} basis"
        each, shared = basis.workspace_bytes(plan), basis.shared_bytes()
        return workspaces_that_fit(workspaces, each, shared, basis.available_bytes, what)

    def _share(self, operands: Floats, plan: Plan, work: Callable[[Workspace, _Groups], None]) -> None:
        """Each thread works through the groups that it takes, which come prepared in its workspace."""
        firsts = range(0, operands.shape[1], plan.instances)
        groups = list(enumerate(slice(first, first + plan.instances) for first in firsts))
        workers, within_state = self.basis.split(self._threads, len(groups), plan)
        workers = self._fit(plan, workers)
        planned, workspaces = self._idle.pop(plan.adjoint, (None, []))
        if planned != plan or len(workspaces) != workers:
            workspaces = [self.basis.workspace(plan, within_state) for _ in range(workers)]

        def prepared(workspace: Workspace, pending: _Groups) -> _Groups:
            for group, rows in pending:
                workspace.prepare(self.basis.program.angles.evaluate(operands[:, rows]))
                yield group, rows

        def run(worker: int, pending: _Groups) -> None:
            work(workspaces[worker], prepared(workspaces[worker], pending))

        share_out(groups, run, workers)
        if workers * self.basis.workspace_bytes(plan) <= _IDLE_BYTES:
            self._idle[plan.adjoint] = plan, workspaces
