"""The basis of the states that a circuit can reach, which serves any mixer that keeps a constraint."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.exact.discovery import Discovery
from qiskit_qap.simulator.exact.labels import Labels, find, label_of, pack, unpack
from qiskit_qap.simulator.exact.listed import ListedBasis
from qiskit_qap.simulator.exact.program import LoweredCircuit
from qiskit_qap.simulator.kernels import reachable
from qiskit_qap.support import Bits, Floats, Indices

# In amplitudes of the full basis, whose rows lie side by side.
_COST_OF_A_LISTED_ROW = 10


class ReachableBasis(ListedBasis):
    """Raises ``TooManyStatesError`` if there are more than ``most`` states, or they would not fit."""

    name = "reachable"
    start = 0

    def __init__(self, program: LoweredCircuit, most: int) -> None:
        found = Discovery(program, most)
        self.program = replace(program, forms=program.forms[[form for form, _ in found.tables]])
        self.size = len(found.labels)
        self._labels, self._members = found.labels, found.members
        self._passes, self._indices = found.passes, found.indices
        self._tables = [(program.forms[form], members) for form, members in found.tables]

    @property
    def labels(self) -> Labels:
        return self._labels

    @property
    def members(self) -> NDArray[Any]:
        return self._members

    @property
    def tables(self) -> list[tuple[Indices, NDArray[Any]]]:
        return self._tables

    @cached_property
    def updates(self) -> int:
        diagonal = self._passes[:, 0] == reachable.DIAGONAL
        rows = np.where(diagonal, self._passes[:, -1], self._passes[:, 2] - self._passes[:, 1])
        return _COST_OF_A_LISTED_ROW * int(rows.sum())

    def bits(self, indices: Indices) -> Bits:
        return unpack(self._labels[indices], self.program.width)

    def locate(self, outcomes: Bits) -> Indices:
        words = self._labels.shape[1]
        wanted = pack(outcomes, words)
        if outcomes.shape[1] == self.program.width:
            return self.find(wanted)[:, None]
        owners = find(wanted, self._labels & label_of(range(outcomes.shape[1]), words))
        rows = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        ranks = np.arange(len(rows)) - np.searchsorted(owners[rows], owners[rows])
        located = np.full((len(wanted), ranks.max(initial=0) + 1), -1)
        located[owners[rows], ranks] = rows
        return located[find(wanted, wanted)]

    def apply(self, instances: int, *arrays: NDArray[Any]) -> None:
        reachable.apply(self._passes, self._indices, *arrays)

    def undo(self, instances: int, *arrays: NDArray[Any]) -> None:
        reachable.undo(self._passes, self._indices, *arrays)

    def add_marginals(self, state: NDArray[Any], marginals: Floats) -> None:
        reachable.add_marginals(self._members, state, marginals)
