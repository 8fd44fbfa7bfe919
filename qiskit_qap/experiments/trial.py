"""What a method with ``answer(trial)`` gets: one seed's problems, all at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from qiskit_qap.experiments.data import Dataset

T = TypeVar("T")


@dataclass(frozen=True)
class Trial:
    """What a method's ``answer`` gets. It returns ``[problem, answer, item]`` for ``data.test``.

    Several answers to one problem are scored by their mean, and ``Proposals`` by their best.

    Attributes:
        data: The problems.
        seed: For the method's own random numbers.
        memory: What :meth:`once` has computed.
    """

    data: Dataset
    seed: int
    memory: dict[str, Any] = field(default_factory=dict)

    def rng(self, purpose: str) -> np.random.Generator:
        """Make random numbers that depend neither on the data's nor on what ran before.

        Args:
            purpose: Any name. Each gives a stream of its own.

        Returns:
            A new generator.
        """
        return np.random.default_rng([self.seed, *purpose.encode()])

    def once(self, key: str, compute: Callable[[], T]) -> T:
        """Share work between the methods of a trial that run in one process.

        Args:
            key: Names the work.
            compute: Does it, the first time.

        Returns:
            Its result.
        """
        if key not in self.memory:
            self.memory[key] = compute()
        return self.memory[key]
