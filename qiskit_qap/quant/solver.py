"""The one interface behind which QuAnt minimises its QUBOs."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.quant.arrays import Mask, States, as_qubos, at_ranks, energies, repeats, without_dropped
from qiskit_qap.quant.exhaustive import exhaustive_search
from qiskit_qap.support import Floats, RunError, Seed

if TYPE_CHECKING:
    import dimod

SamplerLike: TypeAlias = "str | Solver | dimod.Sampler"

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

    def announce(self, mask: Mask, batches: Sequence[int], activity: str) -> None:
        """State on standard error how many QPU calls lie ahead, if any.

        :meta private:
        """
        if batches and (calls := self.qpu_calls(mask, batches)):
            noun = "call" if calls == 1 else "calls"
            print(f"{activity} will make {calls:,} QPU {noun} ({self.name}).", file=sys.stderr)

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
        return at_ranks(exhaustive_search(qubos, count=count)[0], np.arange(count))


def as_solver(sampler: SamplerLike, *, reads: int = DEFAULT_READS, bits: int = 0) -> Solver:
    """Choose what minimises QUBOs.

    Args:
        sampler: ``"auto"``, ``"exact"``, ``"simulated"``, ``"mock-qpu"``, ``"qpu"``, a :class:`Solver` or any
            ``dimod.Sampler``. One with a hardware graph, such as ``DWaveSampler()``, gets many QUBOs tiled
            into each call.
        reads: The samples that a sampler draws for each QUBO.
        bits: The size of the QUBOs. ``"auto"`` is exhaustive search up to 24 bits, and simulated annealing
            beyond.

    Returns:
        The solver.

    Raises:
        ValueError: If the name is unknown, or ``"qpu"`` finds no credentials.
        RunError: If the QPU cannot be reached.
    """
    if isinstance(sampler, Solver):
        return sampler
    if sampler == "auto":
        sampler = "exact" if bits <= EXACT_BITS else "simulated"
    if sampler == "exact":
        return ExhaustiveSearch()
    from qiskit_qap.quant.annealing import wrap_sampler  # Ocean takes a second to import.

    return wrap_sampler(sampler, reads, bits)


def lowest_distinct(qubos: Floats, reads: States, count: int) -> States:
    """What :meth:`Solver.solve` returns, from ``reads[batch, read, bits]`` in any order."""
    ranked = np.take_along_axis(reads, energies(qubos, reads).argsort(kind="stable")[:, :, None], axis=1)
    return at_ranks(without_dropped(ranked, repeats(ranked)), np.arange(count))


def as_sample_set(qubo: Floats, reads: States, **details: Any) -> dimod.SampleSet:
    """``reads[read, bits]`` with their energies. ``details`` are further arguments of ``from_samples``."""
    import dimod  # Ocean takes a second to import.

    values = energies(qubo[None], reads[None])[0]
    return dimod.SampleSet.from_samples(reads.astype(np.int8), dimod.BINARY, values, **details)
