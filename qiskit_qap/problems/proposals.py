"""All that ``solve`` knows about a model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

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
    """

    assignments: NDArray[np.intp]
    kept: NDArray[np.bool_]
    circuits: int = 0
    shots: int = 0
    bits: NDArray[np.bool_] | None = None
    qpu_seconds: float | None = None


@dataclass(frozen=True)
class Traits:
    """What it is like to run somewhere. The defaults describe the built-in simulator.

    Attributes:
        fast: Whether a small problem takes microseconds, so that a search can pose a great many.
        paid: Whether jobs go to a real device.
        gate_noise: Whether gates err, so that only shallow circuits are of use.
        qubits: The most qubits that are worth running in an arbitrary circuit.
        sparse_qubits: The most qubits in a circuit that reaches few basis states, as one does that stays
            among the partial matchings. It equals ``qubits`` on a simulator that stores every amplitude.
        matching_size: The largest layer that is worth running in one that stays within the partial matchings.
        compact_size: The largest problem that is worth running in CompactQNN's far shallower circuit.
    """

    fast: bool = True
    paid: bool = False
    gate_noise: bool = False
    qubits: int = 25
    sparse_qubits: int = 64
    matching_size: int = 8
    compact_size: int = 8


class Proposer(Protocol):
    """Anything that proposes assignments for small problems: a circuit, a learned QUBO or a control.

    One that is not fast, free and exact says so in an attribute ``traits``, a :class:`Traits`.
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
