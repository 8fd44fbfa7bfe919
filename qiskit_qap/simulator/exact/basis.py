"""What the simulator asks of a basis, and the arrays that a basis works in."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qiskit.quantum_info import SparseObservable

from qiskit_qap.simulator import memory
from qiskit_qap.simulator.exact.evolution import COPIES_FOR_EVOLUTION, evolved
from qiskit_qap.simulator.exact.labels import Labels
from qiskit_qap.simulator.exact.observables import Observable, images
from qiskit_qap.simulator.exact.program import LoweredCircuit
from qiskit_qap.simulator.kernels import amplitudes as kernels
from qiskit_qap.support import Bits, Floats, Indices

# Another thread is worth starting for each time that this many amplitudes are changed.
_UPDATES_PER_THREAD = 1 << 22


@dataclass(frozen=True)
class Plan:
    """How one call runs.

    Attributes:
        instances: How many instances a workspace evolves at once.
        dtype: The type of an amplitude's real part.
        adjoint: Whether a gradient is due.
        table_gradients: Whether that gradient reaches parameters inside the phase tables.
        copies: How many further states the call holds for each instance.
        first_parameter: The gradient is due from this parameter on.
    """

    instances: int
    dtype: type[np.floating[Any]]
    adjoint: bool
    table_gradients: bool
    copies: int = 0
    first_parameter: int = 0


class Basis(ABC):
    """The basis states that a program can reach, and the program's passes over them.

    Attributes:
        start: The position of the basis state from which the steps begin.
        labels: All basis states, packed.
        shared_bytes: The memory that the basis will take beside its workspaces.
        scratch_numbers: How many numbers a workspace holds for each amplitude, beside states and tables.
        usually_single: Whether the passes should be planned for single precision.
    """

    name: str
    size: int
    program: LoweredCircuit
    start: int
    labels: Labels
    shared_bytes = scratch_numbers = 0
    usually_single = True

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
    def forms(self) -> Indices:
        """The quadratic form behind each table of a workspace."""
        return self.program.forms

    def observable(self, operator: SparseObservable) -> Observable:
        return Observable(operator, self.size, None if self.name == "full" else self.labels)

    @cached_property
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

    def workspace_bytes(self, plan: Plan) -> int:
        copies = max(plan.copies, COPIES_FOR_EVOLUTION * bool(self.program.evolutions))
        numbers = 2 * (1 + plan.adjoint + copies) + len(self.forms) * (1 + plan.table_gradients)
        return self.size * plan.instances * (numbers + self.scratch_numbers) * np.dtype(plan.dtype).itemsize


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
        """Copy a saved state back, in place of :meth:`evolve`."""

    @abstractmethod
    def marginals(self) -> Floats:
        """``[instance, qubit]``."""

    @abstractmethod
    def observe_marginals(self, weights: Floats) -> None:
        """Start the adjoint for the sum of the marginals times ``weights[instance, qubit]``."""

    @abstractmethod
    def unwind(self) -> Floats:
        """Run the adjoint sweep, and return the gradients ``[angle, instance]``."""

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
        """The complex state ``[instance, basis state]``, up to a global phase."""
        return _as_complex(self.amplitudes())

    def expectations(self, observables: list[Observable]) -> list[Floats]:
        """``[observable, instance]``."""
        states = self.states()
        return [each.apply(states) for each in observables]

    def observe(self, observables: list[Observable], weights: Floats) -> None:
        """Start the adjoint for the sum of the expectations times ``weights[instance, observable]``."""
        self.observe_images(images(observables, weights, self.states()))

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

    def __init__(self, basis: Basis, plan: Plan, rows: int, row_shape: tuple[int, ...]) -> None:
        def allocate(vectors: int, page_offset: int) -> NDArray[Any]:
            return memory.aligned((vectors, *row_shape), plan.dtype, page_offset)

        # The arrays begin at different offsets in a page, or their rows would compete for one cache set.
        self.state = allocate(2 * rows, 0)
        self.adjoint = allocate(2 * rows * plan.adjoint, memory.PAGE // 2)
        self.tables = allocate(len(basis.forms) * rows, memory.PAGE // 4)
        self.table_gradients = allocate(len(self.tables) * plan.table_gradients, 3 * memory.PAGE // 4)
        self.each_table = self.tables.reshape(-1, rows, *row_shape)
        self.each_table_gradient = self.table_gradients.reshape(-1, rows, *row_shape)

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
        self.adjoint.fill(0)
        _from_complex(images, self.by_instance(self.adjoint))

    def run_evolution(self, hamiltonian: Observable, times: Floats, back: bool) -> Floats:
        """Evolve each instance for its time, or undo that on both states and return the times' gradients."""
        views = [self.by_instance(array) for array in (self.state, self.adjoint)[: 1 + back]]
        states = list(map(_as_complex, views))
        for view, state in zip(views, states, strict=True):
            _from_complex(evolved(hamiltonian, -times if back else times, state), view)
        return (
            2
            * np.vecdot(
                states[-1], images([hamiltonian], np.full((len(times), 1), float(back)), states[0])
            ).imag
        )


def _as_complex(amplitudes: NDArray[Any]) -> NDArray[Any]:
    # Part by part, NumPy's inner loop is a row and not a pair.
    states = np.empty(amplitudes.shape[:-1], np.result_type(amplitudes, np.complex64))
    states.real, states.imag = amplitudes[..., 0], amplitudes[..., 1]
    return states.reshape(len(states), -1)


def _from_complex(states: NDArray[Any], amplitudes: NDArray[Any]) -> None:
    states = states.reshape(amplitudes.shape[:-1])
    amplitudes[..., 0], amplitudes[..., 1] = states.real, states.imag


def overlaps_at(left: NDArray[Any], right: NDArray[Any], located: Indices) -> Floats:
    """``[instance, outcome]``: the real overlap of two :meth:`Workspace.amplitudes` within each outcome."""
    rows, columns = np.divmod(located, left.shape[2])
    products = np.multiply(left[:, rows, columns], right[:, rows, columns], dtype=np.float64).sum(axis=-1)
    return (products * (located >= 0)).sum(axis=-1)
