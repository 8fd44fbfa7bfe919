"""What the simulator asks of a basis, and the arrays that a basis works in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator import memory
from qiskit_qap.simulator.exact.labels import Labels, pack, words_for
from qiskit_qap.simulator.exact.program import LoweredCircuit
from qiskit_qap.simulator.kernels import amplitudes as kernels
from qiskit_qap.simulator.kernels.labels import find, index
from qiskit_qap.support import Bits, Floats, Indices

_PAGE = 4096
# Starting a thread pays from this many amplitude updates.
_UPDATES_PER_THREAD = 1 << 22


@dataclass(frozen=True)
class Plan:
    """How one call runs.

    Attributes:
        instances: How many instances a workspace evolves at once.
        dtype: The type of an amplitude's real part.
        adjoint: Whether a gradient is due.
        table_slopes: Whether that gradient reaches parameters inside the phase tables.
        copies: How many further states the call holds for each instance.
        first_parameter: The gradient is due from this parameter on.
    """

    instances: int
    dtype: type[np.floating[Any]]
    adjoint: bool
    table_slopes: bool
    copies: int = 0
    first_parameter: int = 0


class Basis(ABC):
    """The basis states that a program can reach, and the program's passes over them."""

    name: str
    size: int
    program: LoweredCircuit

    @abstractmethod
    def instances_at_once(self, batch: int) -> int:
        """How many instances of a batch should share a workspace."""

    @abstractmethod
    def workspace(self, plan: Plan, threads: int) -> Workspace:
        """Allocate a workspace, which may use ``threads`` within one state."""

    @abstractmethod
    def bits(self, indices: Indices) -> Bits:
        """The basis states at ``indices``, with a new last axis over the qubits."""

    @abstractmethod
    def locate(self, outcomes: Bits) -> Indices:
        """``[outcome, k]``: the basis states whose first qubits read each outcome, or -1 for none."""

    @cached_property
    def start(self) -> int:
        """The basis state from which the steps begin."""
        return int(self.locate(np.isin(np.arange(self.program.width), self.program.start)[None])[0, 0])

    @cached_property
    def labels(self) -> Labels:
        """All basis states, packed."""
        return pack(self.bits(np.arange(self.size)), words_for(self.program.width))

    def find(self, wanted: Labels) -> Indices:
        """The position of each of these packed states, or -1."""
        return find(self._index, self.labels, wanted)

    @cached_property
    def _index(self) -> NDArray[np.int32]:
        return index(self.labels)

    @property
    def updates(self) -> int:
        """Roughly how many amplitudes the steps change for one instance."""
        return self.size * len(self.program.steps)

    def split(self, threads: int, groups: int, plan: Plan) -> tuple[int, int]:
        """How many workspaces should share ``groups`` of instances, and the threads within each."""
        updates = groups * plan.instances * self.updates
        return max(1, min(threads, groups, updates // _UPDATES_PER_THREAD)), 1

    def allocate_states(self, count: int, plan: Plan) -> Any:
        """An array with ``count`` rows for :meth:`Workspace.save`."""
        return np.empty((count, 2 * self.size * plan.instances), dtype=plan.dtype)

    def available_bytes(self) -> int:
        return memory.available_bytes()

    def shared_bytes(self) -> int:
        """The memory that all workspaces share."""
        return 0

    def workspace_bytes(self, plan: Plan) -> int:
        numbers = 2 * (1 + plan.adjoint + plan.copies) + len(self.program.forms) * (1 + plan.table_slopes)
        return self.size * plan.instances * numbers * np.dtype(plan.dtype).itemsize


class Workspace(ABC):
    """A state and its adjoint for a few instances. One thread reuses it through a whole batch."""

    @abstractmethod
    def prepare(self, angles: Floats) -> None:
        """Take up ``angles[angle, instance]``, and fill the tables."""

    @abstractmethod
    def evolve(self) -> None:
        """Run the steps from the start."""

    @abstractmethod
    def save(self, row: Any) -> None:
        """Copy the state to a row of :meth:`Basis.allocate_states`."""

    @abstractmethod
    def restore(self, row: Any) -> None:
        """Copy it back, in place of :meth:`evolve`."""

    @abstractmethod
    def marginals(self) -> Floats:
        """``[instance, qubit]``."""

    @abstractmethod
    def observe_marginals(self, weights: Floats) -> None:
        """Start the adjoint for the sum of the marginals times ``weights[instance, qubit]``."""

    @abstractmethod
    def unwind(self) -> Floats:
        """Run the adjoint sweep, and return the slopes ``[angle, instance]``."""

    @abstractmethod
    def observe_outcomes(self, located: Indices, weights: Floats) -> None:
        """Start the adjoint for the sum of the probabilities times ``weights[instance, outcome]``."""

    @abstractmethod
    def observe_images(self, images: NDArray[Any]) -> None:
        """Start the adjoint from an observable times the :meth:`states`."""

    @abstractmethod
    def amplitudes(self) -> NDArray[Any]:
        """The state as ``[instance, row, column, real or imaginary]``. Rows times columns span the basis."""

    def states(self) -> NDArray[Any]:
        """The complex state ``[instance, basis state]``, up to a global phase. It may be a view."""
        parts = np.ascontiguousarray(self.amplitudes())
        return parts.view(np.result_type(parts, np.complex64)).reshape(len(parts), -1)

    def probabilities(self, located: Indices) -> Floats:
        """``[instance, outcome]``."""
        state = self.amplitudes()
        return overlaps_at(state, state, located)

    def draw(self, thresholds: Floats) -> Indices:
        """One basis state for each of the ascending ``thresholds[instance, shot]`` in [0, 1)."""
        drawn = np.empty(thresholds.shape, dtype=np.intp)
        kernels.draw(self.amplitudes(), thresholds, drawn)
        return drawn


class CpuWorkspace(Workspace):
    """The arrays of vectors that the CPU kernels take."""

    def __init__(self, program: LoweredCircuit, plan: Plan, rows: int, row_shape: tuple[int, ...]) -> None:
        def allocate(vectors: int, page_offset: int) -> NDArray[Any]:
            return aligned((vectors, *row_shape), plan.dtype, page_offset)

        # Different offsets keep rows with equal numbers out of the same cache set.
        self.state = allocate(2 * rows, 0)
        self.adjoint = allocate(2 * rows * plan.adjoint, _PAGE // 2)
        self.tables = allocate(len(program.forms) * rows, _PAGE // 4)
        self.table_slopes = allocate(len(self.tables) * plan.table_slopes, 3 * _PAGE // 4)

    @abstractmethod
    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        """A view of the state or the adjoint, shaped as :meth:`amplitudes` is."""

    def amplitudes(self) -> NDArray[Any]:
        return self.by_instance(self.state)

    def save(self, row: Any) -> None:
        row[:] = self.state.ravel()

    def restore(self, row: Any) -> None:
        self.state.ravel()[:] = row

    def observe_outcomes(self, located: Indices, weights: Floats) -> None:
        state, adjoint = self.by_instance(self.state), self.by_instance(self.adjoint)
        outcomes, _ = np.nonzero(located >= 0)
        rows, columns = np.divmod(located[located >= 0], state.shape[2])
        self.adjoint.fill(0)
        adjoint[:, rows, columns] = weights[:, outcomes, None] * state[:, rows, columns]

    def observe_images(self, images: NDArray[Any]) -> None:
        adjoint = self.by_instance(self.adjoint)
        self.adjoint.fill(0)
        adjoint[:] = images.view(adjoint.dtype).reshape(adjoint.shape)


def overlaps_at(left: NDArray[Any], right: NDArray[Any], located: Indices) -> Floats:
    """``[instance, outcome]``: the real overlap of two :meth:`Workspace.amplitudes` within each outcome."""
    rows, columns = np.divmod(located, left.shape[2])
    products = np.multiply(left[:, rows, columns], right[:, rows, columns], dtype=np.float64).sum(axis=-1)
    return (products * (located >= 0)).sum(axis=-1)


def aligned(shape: tuple[int, ...], dtype: type[np.floating[Any]], page_offset: int) -> NDArray[Any]:
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + _PAGE, dtype=np.uint8)
    start = (page_offset - raw.ctypes.data) % _PAGE
    return raw[start : start + size].view(dtype).reshape(shape)
