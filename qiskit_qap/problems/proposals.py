"""All that ``solve`` knows about a model.

A model must be a :class:`Proposer`. Each of the other protocols declares one more thing that it may offer.
A class follows a protocol by having its members, and need not inherit from it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.problems.qap import QAP
from qiskit_qap.support import Seed


@dataclass(frozen=True)
class Proposals:
    """Candidate assignments for a batch of problems, and what they cost.

    Attributes:
        assignments: ``[problem, shot, item]``, each row a permutation that gives the items' places.
        kept: ``[problem, shot]``. False marks a discarded shot, whose row is a placeholder and no answer.
        circuits: The circuits run, 0 for a method without any.
        shots: The shots taken from those circuits.
        bits: ``[problem, shot, bit]``, as measured.
        qpu_seconds: The estimated QPU time, on a real or simulated device.
        flags_agree: ``[problem, shot]``, if :term:`flags <flag>` were measured. False marks a detected error.
        tiles: ``[problem, shot]``, the :term:`tile` that took each shot, on a real or simulated device.
        tile_qubits: For each of those tiles, the device's qubit behind each of ``bits``.
    """

    assignments: NDArray[np.intp]
    kept: NDArray[np.bool_]
    circuits: int = 0
    shots: int = 0
    bits: NDArray[np.bool_] | None = None
    qpu_seconds: float | None = None
    flags_agree: NDArray[np.bool_] | None = None
    tiles: NDArray[np.intp] | None = None
    tile_qubits: tuple[tuple[int, ...], ...] | None = None

    @classmethod
    def all_kept(cls, assignments: NDArray[np.intp]) -> Proposals:
        """Wrap the answers of a method that runs no circuit and discards nothing.

        Args:
            assignments: ``[problem, shot, item]``.

        Returns:
            Their proposals.
        """
        return cls(assignments, np.ones(assignments.shape[:2], dtype=bool))


@dataclass(frozen=True)
class Traits:
    """What a backend is like, whatever model runs on it. The defaults describe the built-in simulator.

    Attributes:
        fast: Whether a small problem takes microseconds, so that a search can pose a great many.
        paid: Whether jobs go to a real device.
        device: Whether the backend is or imitates a device, so that its jobs take QPU time.
        gate_noise: Whether gates err, so that only shallow circuits are of use.
        qubits: The most qubits that are worth running in an arbitrary circuit.
        sparse_qubits: The most qubits in a circuit that reaches few basis states, as one does that stays
            among the partial matchings. It equals ``qubits`` on a simulator that stores every amplitude.
    """

    fast: bool = True
    paid: bool = False
    gate_noise: bool = False
    qubits: int = 25
    sparse_qubits: int = 64
    device: bool = False


@dataclass(frozen=True)
class Workload:
    """What the searches of one call of ``solve`` or ``solve_many`` would like to run on a device.

    Attributes:
        identity: Differs between calls that pose other sub-problems, and is the same for a resumed one.
        size: That of the sub-problems.
        shots: For each, or ``None`` for the backend's default.
        searches: How many there are. Each poses at least one sub-problem in every round.
        subproblems: What they need in all.
        rounds: Over how many rounds those are best spread.
        extra: The size, the number and the shots of the whole problems that share the first round's job.
    """

    identity: str
    size: int
    shots: int | None
    searches: int
    subproblems: int
    rounds: int
    extra: Sequence[tuple[int, int, int | None]]


@runtime_checkable
class Proposer(Protocol):
    """Anything that proposes assignments for small problems: a circuit, a learned QUBO or a control.

    ``solve`` needs nothing more. It also uses what :class:`HasTraits`, :class:`DecodesMarginals`,
    :class:`MovesToBackend`, :class:`RunsOnBackend` and :class:`SharesJobs` declare, if the proposer offers
    it.
    """

    @property
    def name(self) -> str:
        """What a result reports as its method."""

    @property
    def sizes(self) -> range:
        """The problem sizes that it takes."""

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """Draw assignments.

        Args:
            problems: Problems of one size.
            shots: The most to draw for each.
            seed: For all random numbers.

        Returns:
            The assignments, and what they cost.
        """


@runtime_checkable
class HasTraits(Protocol):
    """A proposer that may be slow, paid for or noisy. Any other is taken to be fast, free and exact."""

    @property
    def traits(self) -> Traits:
        """Those of the backend or the sampler that it runs on."""


@runtime_checkable
class DecodesMarginals(Protocol):
    """A proposer that serves ``solve(..., decode="marginals")``."""

    def decode_marginals(self, problems: Sequence[QAP], *, shots: int | None, seed: Seed = None) -> Proposals:
        """Round each problem's :term:`marginals` to an assignment.

        Args:
            problems: Problems of one size.
            shots: From which to estimate the marginals, or ``None`` to leave that to the proposer.
            seed: For all random numbers.

        Returns:
            One assignment for each problem.
        """


@runtime_checkable
class MovesToBackend(Protocol):
    """A proposer that serves ``solve(..., backend=...)``."""

    def on(self, backend: Any, **options: Any) -> Proposer:
        """Put the model on a backend.

        Args:
            backend: A Qiskit backend, or ``None`` for the built-in simulator.
            **options: The keywords that ``solve`` itself does not take.

        Returns:
            The proposer that runs there.
        """


@runtime_checkable
class RunsOnBackend(Protocol):
    """A proposer that may be slow, and beside whose result ``solve`` puts the controls."""

    @property
    def backend(self) -> Any:
        """The Qiskit backend, or ``None`` for the built-in simulator."""

    def simulation_time(self, size: int, problems: int, shots: int) -> tuple[float, str]:
        """Estimate the wait for a simulator.

        Args:
            size: That of the problems.
            problems: How many are proposed for in all.
            shots: For each.

        Returns:
            A rough number of seconds, or 0 if it is unknown, and advice on how to be faster.
        """


@runtime_checkable
class SharesJobs(Protocol):
    """A proposer that pays for each job, if its traits name a ``device``. Problems then share their jobs."""

    def propose_together(
        self, batches: Sequence[tuple[Sequence[QAP], int]], *, seed: Seed = None
    ) -> list[Proposals]:
        """Draw assignments for problems of several sizes, in as few jobs as possible.

        Args:
            batches: Problems of one size each, with the shots for each problem.
            seed: For all random numbers.

        Returns:
            The proposals for each batch, with its share of the QPU time.
        """

    def plan_rounds(self, workload: Workload) -> Iterator[tuple[int, int]]:
        """Fit the searches into the budget of QPU time. Each round is run before the next is asked for.

        Args:
            workload: What they would like to run.

        Returns:
            For each round, the sub-problems of all searches together, and how many rounds are then left,
            itself included.
        """
