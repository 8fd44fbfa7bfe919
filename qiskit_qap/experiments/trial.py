"""One seed's data, on which methods answer and are scored."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.models import CircuitModel, load_circuit_model
from qiskit_qap.problems import QAP, brute_force, stack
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
        origin: Names the data, so that the models trained on them can be found again.
        models: The folder that keeps trained models, if any.
    """

    data: Dataset
    seed: int
    origin: str = ""
    models: ModelFolder | None = None
    memory: dict[str, Any] = field(default_factory=dict)

    def rng(self, purpose: str) -> np.random.Generator:
        """Random numbers that depend neither on the data's nor on what ran before."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def once(self, key: str, compute: Callable[[], T]) -> T:
        """Work that several methods share."""
        if key not in self.memory:
            self.memory[key] = compute()
        return self.memory[key]


class Method(Protocol):
    """Answers the test problems. Its ``repr`` names everything on which the answers depend."""

    def answer(self, trial: Trial) -> Indices:
        """``[problem, answer, item]``. Several answers to one problem are scored by their mean."""


@dataclass(frozen=True)
class Score:
    """Means over the test problems.

    Attributes:
        objective: For tours, their length.
        gap: ``|objective / optimum - 1|``. It is ``None`` where the optimum is out of reach or is 0.
        accuracy: The share of items at their true place, if the data have a truth.
    """

    objective: float
    gap: float | None
    accuracy: float | None


def score(problems: Sequence[QAP], answers: Indices, truth: Indices | None = None) -> Score:
    """Rate ``answers[problem, answer, item]``."""
    n, answers = problems[0].size, np.asarray(answers)
    fits = answers.ndim == 3 and answers.shape[::2] == (len(problems), n)
    if not fits or (np.sort(answers) != np.arange(n)).any():
        raise ValueError("A method must answer with permutations, as an array [problem, answer, item].")
    if n > _LARGEST_WITH_A_GAP:
        # A large problem has no K.
        pairs = zip(problems, answers, strict=True)
        objectives, gap = np.array([[each.objective(one) for one in rows] for each, rows in pairs]), None
    else:
        batch = stack(problems)
        objectives, optima = batch.objectives(answers).mean(axis=1), brute_force(batch)[1]
        gap = float(np.abs(objectives / optima - 1).mean()) if optima.all() else None
    accuracy = None if truth is None else float((answers == truth[:, None]).mean())
    return Score(float(objectives.mean()), gap, accuracy)
