"""What the bases that list their states have in common. A row is one state, and the lanes are instances."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.basis import Basis, CpuWorkspace, Plan, Workspace
from qiskit_qap.simulator.kernels import matchings
from qiskit_qap.simulator.kernels.vectors import LANES
from qiskit_qap.support import Floats, Indices

# Idle lanes cost little in a small state, and a large state is too large to hold for all lanes.
_ALWAYS_WIDE = 1 << 11
_NEVER_WIDE = 1 << 18
_LANES_WORTH_FILLING = 4


class ListedBasis(Basis):
    """A basis whose kernels take lists of rows."""

    @property
    @abstractmethod
    def members(self) -> NDArray[Any]:
        """For each row of the final state, how many qubits read 1, and then those qubits."""

    @property
    @abstractmethod
    def tables(self) -> list[tuple[Indices, NDArray[Any]]]:
        """Each table's form, and the members of the rows at the time when it is used."""

    @abstractmethod
    def apply(self, instances: int, *arrays: NDArray[Any]) -> None:
        """Run the steps on the angles, the tables and the state."""

    @abstractmethod
    def undo(self, instances: int, *arrays: NDArray[Any]) -> None:
        """Run them back. After those three come the adjoint, the tables' slopes and the angles' slopes."""

    @abstractmethod
    def add_marginals(self, state: NDArray[Any], marginals: Floats) -> None:
        """Add to each qubit's row its probability of reading 1."""

    def instances_at_once(self, batch: int) -> int:
        wide = self.size <= _ALWAYS_WIDE or (self.size < _NEVER_WIDE and batch >= _LANES_WORTH_FILLING)
        return LANES if wide else 1

    def workspace(self, plan: Plan, threads: int) -> Workspace:
        return _ListedWorkspace(self, plan)

    @cached_property
    def fillings(self) -> list[tuple[Indices, bool, NDArray[Any]]]:
        """Each table's form, whether that couples qubits, and its members."""
        return [(form, bool((np.triu(form, 1) != ZERO).any()), members) for form, members in self.tables]


class _ListedWorkspace(CpuWorkspace):
    def __init__(self, basis: ListedBasis, plan: Plan) -> None:
        self._lanes = (LANES,) if plan.instances > 1 else ()
        super().__init__(basis.program, plan, basis.size, self._lanes)
        self._basis, self._plan = basis, plan
        self._forms = basis.fillings

    def prepare(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._angles = self._spread(angles, len(angles))
        for filling, table in zip(self._forms, self._split(self.tables), strict=True):
            matchings.fill_table(*filling, self._angles, table)

    def evolve(self) -> None:
        self.state.fill(0)
        self.state[2 * self._basis.start] = 1
        self._basis.apply(self._plan.instances, self._angles, self.tables, self.state)

    def marginals(self) -> Floats:
        marginals = np.zeros((self._basis.program.width, *self._lanes))
        self._basis.add_marginals(self.state, marginals)
        return self._gather(marginals).T

    def observe_marginals(self, weights: Floats) -> None:
        spread = self._spread(weights.T, self._basis.program.width)
        matchings.observe(self._basis.members, spread, self.state, self.adjoint)

    def unwind(self) -> Floats:
        slopes = np.zeros(self._angles.shape)
        self.table_slopes.fill(0)
        arrays = self._angles, self.tables, self.state, self.adjoint, self.table_slopes
        self._basis.undo(self._plan.instances, *arrays, slopes)
        for filling, table in zip(self._forms, self._split(self.table_slopes), strict=False):
            matchings.unfill_table(*filling, table, slopes)
        return self._gather(slopes)

    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(self._basis.size, 1, 2, -1).transpose(3, 0, 1, 2)[: self._count]

    def _split(self, tables: NDArray[Any]) -> NDArray[Any]:
        return tables.reshape(-1, self._basis.size, *self._lanes)

    def _spread(self, columns: Floats, rows: int) -> NDArray[Any]:
        spread = np.zeros((rows, self._plan.instances), dtype=self._plan.dtype)
        spread[: len(columns), : self._count] = columns
        return spread.reshape(rows, *self._lanes)

    def _gather(self, spread: Floats) -> Floats:
        return spread.reshape(len(spread), -1)[:, : self._count]
