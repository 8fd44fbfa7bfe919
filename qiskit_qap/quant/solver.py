"""The one interface behind which QuAnt minimises its QUBOs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.quant.arrays import Mask, States, as_qubos, energies, ranks, repeats
from qiskit_qap.quant.exhaustive import exhaustive_search
from qiskit_qap.support import Floats, RunError, Seed

if TYPE_CHECKING:
    import dimod

DEFAULT_READS = 100
#: The largest QUBO that is searched exhaustively by default. It takes about a hundredth of a second.
EXACT_BITS = 24
#: How many low states are looked at for one answer.
LOW_STATES = 16


class SamplerError(RunError):
    """A sampler raised an error, or returned no usable sample."""


class Solver(ABC):
    """Finds the low states of a batch of QUBOs. :func:`as_solver` makes one from any ``dimod.Sampler``.

    Attributes:
        name: What reports call it.
    """

    name: str

    @abstractmethod
    def solve(
        self, qubos: ArrayLike, *, count: int = 1, mask: Mask | None = None, seed: Seed = None
    ) -> States:
        """Find the lowest distinct states.

        Args:
            qubos: ``[batch, bits, bits]``, each with the energy ``x^T A x``.
            count: How many states to return. The lowest stands in for any that were not found.
            mask: The couplings that may be non-zero in this batch and in later ones.
            seed: For a sampler that takes one.

        Returns:
            ``[batch, count, bits]``, lowest first.

        Raises:
            SamplerError: If a sampler fails.
        """

    def sample(
        self, qubos: ArrayLike, *, mask: Mask | None = None, seed: Seed = None
    ) -> list[dimod.SampleSet]:
        """Give all that was read.

        Args:
            qubos: ``[batch, bits, bits]``, each with the energy ``x^T A x``.
            mask: The couplings that may be non-zero.
            seed: For a sampler that takes one.

        Returns:
            For each QUBO a ``SampleSet`` over its bits, with a sampler's reads, or else the 16 lowest states
            once.

        Raises:
            SamplerError: If a sampler fails.
        """
        matrices = as_qubos(qubos)
        states = self.solve(matrices, count=LOW_STATES, mask=mask, seed=seed)
        return list(map(as_sample_set, matrices, (np.unique(each, axis=0) for each in states)))

    def qpu_calls(self, mask: Mask, batches: Iterable[int]) -> int:
        """Count the calls to a QPU, real or mock, that some batches would take.

        Args:
            mask: The couplings that may be non-zero.
            batches: The number of QUBOs in each.

        Returns:
            The calls.
        """
        return 0

    @property
    def usage(self) -> dict[str, Any]:
        """The solver's name and whatever it has counted so far, for a report."""
        return {"sampler": self.name}


class ExhaustiveSearch(Solver):
    """Exact, and for the sizes of the built-in tasks also the fastest solver."""

    name = "exhaustive search"

    def solve(
        self, qubos: ArrayLike, *, count: int = 1, mask: Mask | None = None, seed: Seed = None
    ) -> States:
        return ranks(exhaustive_search(qubos, count=count)[0], np.arange(count))


def lowest_distinct(qubos: Floats, reads: States, count: int) -> States:
    """What :meth:`Solver.solve` returns, from ``reads[batch, read, bits]`` in any order."""
    rows = np.arange(len(reads))[:, None]
    values = np.where(repeats(reads), np.inf, energies(qubos, reads))
    order = ranks(values.argsort(axis=1, kind="stable"), np.arange(count))
    return reads[rows, np.where(np.isinf(values[rows, order]), order[:, :1], order)]


def as_sample_set(qubo: Floats, reads: States, **details: Any) -> dimod.SampleSet:
    """``reads[read, bits]`` with their energies. ``details`` are further arguments of ``from_samples``."""
    import dimod  # Ocean takes a second to import.

    values = energies(qubo[None], reads[None])[0]
    return dimod.SampleSet.from_samples(reads.astype(np.int8), dimod.BINARY, values, **details)
