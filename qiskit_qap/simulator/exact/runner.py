"""Takes a batch through a basis's workspaces, and keeps its final states for the gradient that follows."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from qiskit_qap.simulator.exact.basis import Basis, Plan, Workspace
from qiskit_qap.simulator.memory import spare_bytes, workspaces_that_fit
from qiskit_qap.simulator.threads import share_out
from qiskit_qap.support import Floats

Precision = Literal["single", "double"]

DTYPES: dict[str, type[np.floating[Any]]] = {"single": np.float32, "double": np.float64}
# Single precision holds a larger angle too coarsely for marginals within 1e-5.
_LARGEST_SINGLE_ANGLE = 64.0
# A call keeps at most this much of its final states. Storing more takes as long as evolving them again.
_KEPT_BYTES = 1 << 27
# Workspaces of up to this size in all are kept, since making them would be much of a small call's time.
_IDLE_BYTES = 1 << 24


class _KeptStates(NamedTuple):
    """The final states of the first groups of a batch."""

    operands: Floats
    states: Any


class Runner:
    """Evolves a batch in groups of instances, which the threads share."""

    def __init__(self, basis: Basis, precision: Precision | None, threads: int) -> None:
        self.basis, self._precision, self._threads = basis, precision, threads
        basis.usually_single = precision != "double"
        # Final states are kept only once a gradient has been asked for, since nothing else needs them.
        self._trains = False
        self._kept: _KeptStates | None = None
        # The workspaces of the last call with a gradient, and of the last call without one.
        self._idle: dict[bool, tuple[Plan, list[Workspace]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts without states or workspaces, whose arrays would no longer be their views' own."""
        return vars(self) | {"_idle": {}, "_kept": None}

    def plan(self, operands: Floats, *, adjoint: bool = False, start: int = 0, copies: int = 0) -> Plan:
        """Raises ``MemoryError`` unless one workspace fits."""
        program = self.basis.program
        large = self._precision is None and program.largest_angle(operands) > _LARGEST_SINGLE_ANGLE
        plan = Plan(
            instances=self.basis.instances_at_once(operands.shape[1]),
            dtype=DTYPES[self._precision or ("double" if large else "single")],
            adjoint=adjoint,
            table_gradients=adjoint and start <= program.last_parameter_in_tables,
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
        plan = Plan(instances, np.float32, adjoint=True, table_gradients=False)
        workers, _ = self.basis.split(self._threads, -(-rows * sums // instances), plan)
        at_once = instances * workers
        # In each round the workers evolve their instances once, and unwind each sum at about twice that cost.
        best = min(
            range(1, min(sums, at_once) + 1),
            key=lambda repeats: -(-rows * repeats // at_once) * (1 + 2 * -(-sums // repeats)),
        )
        return best, -(-rows * best // at_once) * -(-sums // best) / -(-rows // at_once)

    def forward(self, operands: Floats, plan: Plan, read: Callable[[Workspace, slice], Any], out: Any) -> Any:
        """Fill and return ``out``: each group's rows get what ``read`` makes of its final state."""
        self._kept = None
        groups = -(-operands.shape[1] // plan.instances)
        states = self._room_for(groups if self._trains else 0, plan, _KEPT_BYTES)

        def work(workspace: Workspace, group: int, rows: slice) -> None:
            workspace.evolve()
            if group < len(states):
                workspace.save(states[group])
            out[rows] = read(workspace, rows)

        self._share(operands, plan, work)
        self._kept = _KeptStates(operands, states) if len(states) else None
        return out

    def backward(
        self, operands: Floats, plan: Plan, sums: int, unwind: Callable[[Workspace, slice, int], None]
    ) -> None:
        """Give ``unwind`` each group's final state once for each of the ``sums``."""
        kept, self._kept, self._trains = self._kept, None, True
        states = kept.states if kept and np.array_equal(kept.operands, operands) else ()

        def work(workspace: Workspace, group: int, rows: slice) -> None:
            is_kept = group < len(states)
            final = states[group : group + 1] if is_kept else self._room_for(int(sums > 1), plan)
            for k in range(sums):
                if len(final) and (k or is_kept):
                    workspace.restore(final[0])
                else:
                    workspace.evolve()
                    if len(final):
                        workspace.save(final[0])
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
        each, shared = basis.workspace_bytes(plan), basis.shared_bytes
        return workspaces_that_fit(workspaces, each, shared, basis.available_bytes, what)

    def _share(self, operands: Floats, plan: Plan, work: Callable[[Workspace, int, slice], None]) -> None:
        """Call ``work`` for each group of rows, with a workspace that holds the group's angles."""
        groups = range(-(-operands.shape[1] // plan.instances))
        workers, within_state = self.basis.split(self._threads, len(groups), plan)
        if workers > 1:
            workers = self._fit(plan, workers)
        planned, workspaces = self._idle.pop(plan.adjoint, (None, []))
        if planned != plan or len(workspaces) != workers:
            workspaces = [self.basis.workspace(plan, within_state) for _ in range(workers)]

        def run(worker: int, group: int) -> None:
            rows = slice(group * plan.instances, (group + 1) * plan.instances)
            workspaces[worker].prepare(self.basis.program.angles.evaluate(operands[:, rows]))
            work(workspaces[worker], group, rows)

        share_out(groups, run, workers)
        if workers * self.basis.workspace_bytes(replace(plan, copies=0)) <= _IDLE_BYTES:
            self._idle[plan.adjoint] = plan, workspaces
