"""One seed's data, on which methods answer and are scored."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.models import CircuitModel, load_circuit_model
from qiskit_qap.solvers.quality import Quality, assess
from qiskit_qap.support import Indices

T = TypeVar("T")

_LARGEST_WITH_A_GAP = 8


class ModelFolder:
    """Keeps trained models for other cells, tables and runs.

    Attributes:
        reused: The names of those that it took from an earlier run.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reused: set[str] = set()
        self._trained: set[str] = set()

    def get(self, name: str, train: Callable[[], CircuitModel]) -> CircuitModel:
        """The model of this name, which is trained if it is not there."""
        file = self.path / f"{name}.json"
        if not file.exists():
            train().save(file)
            self._trained.add(name)
        self.reused |= {name} - self._trained
        return load_circuit_model(file)


@dataclass(frozen=True)
class Trial:
    """What a method gets.

    Attributes:
        data: The problems.
        seed: For the method's own random numbers.
        origin: Names the data and how training behaves, so that the trained models can be found again.
        models: The folder that keeps trained models, if any.
        memory: What :meth:`once` has computed.
    """

    data: Dataset
    seed: int
    origin: str = ""
    models: ModelFolder | None = None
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
        """Share work between the methods of a trial.

        Args:
            key: Names the work.
            compute: Does it, the first time.

        Returns:
            Its result.
        """
        if key not in self.memory:
            self.memory[key] = compute()
        return self.memory[key]


class Method(Protocol):
    """Answers the test problems. Its ``repr`` names everything on which the answers depend."""

    def answer(self, trial: Trial) -> Indices:
        """``[problem, answer, item]``. Several answers to one problem are scored by their mean."""


def score(method: Method, trial: Trial) -> Quality:
    """How well ``method`` answers the trial's test problems."""
    data = trial.data
    return assess(data.test, method.answer(trial), data.test_truth, exact_up_to=_LARGEST_WITH_A_GAP)
