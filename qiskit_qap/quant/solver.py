"""The one interface behind which QuAnt minimises its QUBOs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.quant.arrays import Mask, States, energies
from qiskit_qap.quant.exhaustive import exhaustive_search
from qiskit_qap.support import Floats, RunError, Seed

DEFAULT_READS = 100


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
        """The lowest distinct states found, ``[batch, count, bits]``, lowest first.

        Args:
            qubos: ``[batch, bits, bits]``, each with the energy ``x^T A x``.
            count: How many states to return. The lowest stands in for any that were not found.
            mask: The couplings that may be non-zero in this batch and in later ones.
            seed: For a sampler that takes one.
        """

    def qpu_calls(self, mask: Mask, batches: Iterable[int]) -> int:
        """How many calls to a QPU, real or mock, batches of these sizes take."""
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
        states = exhaustive_search(qubos, count=count)[0]
        return states if states.shape[1] == count else _padded(states, count)


def lowest_distinct(qubos: Floats, reads: States, count: int) -> States:
    """What :meth:`Solver.solve` returns, from ``reads[batch, read, bits]`` in any order."""
    rows = np.arange(len(reads))[:, None]
    packed = np.ascontiguousarray(np.packbits(reads, axis=2))
    reads = reads[rows, packed.view(f"S{packed.shape[2]}")[..., 0].argsort(axis=1)]
    values = energies(qubos, reads)
    values[:, 1:][(reads[:, 1:] == reads[:, :-1]).all(axis=2)] = np.inf
    order = values.argsort(axis=1, kind="stable")[:, :count]
    return _padded(reads[rows, np.where(np.isinf(values[rows, order]), order[:, :1], order)], count)


def _padded(states: States, count: int) -> States:
    return np.concatenate([states, states[:, :1].repeat(count - states.shape[1], axis=1)], axis=1)
