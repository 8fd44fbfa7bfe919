"""A study's problems: their labels, their optima, and the parts in which they are measured."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.problems import QAP, ProblemBatch, read_problem, read_solution
from qiskit_qap.solvers.quality import TIE, find_optima
from qiskit_qap.support import Floats, Indices

SOLUTION_SUFFIXES = (".sln", ".opt.tour", ".tour")
# For each size beyond 8, how many problems brute force takes on. One of size 10 takes two seconds.
_MOST_BY_BRUTE_FORCE = {9: 200, 10: 20}


@dataclass
class Part:
    """Problems of one size, which one task measures.

    Attributes:
        positions: Theirs among all problems.
        optima: As ``find_optima`` gives them.
        memories: For each seed, what its trials share.
    """

    positions: Indices
    data: Dataset
    optima: Floats
    memories: dict[int, dict[str, Any]] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        """A hash of all on which their rows depend."""
        content = hashlib.sha256()
        holders: list[Any] = [{"first": self.positions[:1], "optima": self.optima.astype(np.float32)}]
        for each in vars(self.data).values():
            problems = [each] if isinstance(each, ProblemBatch) else each
            holders += map(vars, problems) if isinstance(each, Sequence) else [{"truth": each}]
        for value in (value for holder in holders for value in holder.values()):
            content.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        return content.hexdigest()


class ProblemSet:
    """The argument ``problems`` of a study, read and checked.

    Attributes:
        data: Its ``test`` holds the problems.
        labels: One for each.
        sizes: Likewise.
    """

    def __init__(self, given: Any, optima: Any) -> None:
        given = [given] if isinstance(given, QAP | str | os.PathLike) else given
        items = given.test if isinstance(given, Dataset) else given
        self.labels: list[Any] = list(items) if isinstance(items, Mapping) else []
        files: dict[int, Any] = {}
        if not isinstance(items, ProblemBatch):
            items = list(items.values() if self.labels else items if isinstance(items, Iterable) else ())
            files = {k: each for k, each in enumerate(items) if isinstance(each, str | os.PathLike)}
            items = [read_problem(each) if k in files else each for k, each in enumerate(items)]
            if not items or not all(isinstance(each, QAP) for each in items):
                raise ValueError("Expected a non-empty sequence of QAP or TSP problems, or of their files.")
        self.labels = self.labels or [os.fspath(files[k]) if k in files else k for k in range(len(items))]
        self.data = given if isinstance(given, Dataset) else Dataset([], items)
        batched = isinstance(items, ProblemBatch)
        self.sizes = np.array([items.size] * len(items) if batched else [each.size for each in items])
        self._parts: dict[tuple[int, int | None], list[Part]] = {}

        if isinstance(optima, Mapping):
            if unknown := optima.keys() - set(self.labels):
                raise ValueError(f"optima names {unknown.pop()!r}, which is the label of no problem.")
            optima = [optima.get(label) for label in self.labels]
        known = np.array([None] * len(items) if optima is None else optima, dtype=np.float64)
        if known.shape != (len(items),):
            raise ValueError(f"optima must hold one number, or None, for each of the {len(items)} problems.")
        self._optima = np.column_stack([known, known])
        for k, file in files.items():
            self._optima[k] = optimum_beside(file, items[k]) if np.isnan(known[k]) else known[k]
        self._optima[:, 1] = TIE * np.abs(self._optima[:, 0])
        for n in np.unique(self.sizes):
            missing = np.flatnonzero((self.sizes == n) & np.isnan(self._optima[:, 0]))
            if len(missing) and (n <= 8 or len(missing) <= _MOST_BY_BRUTE_FORCE.get(n, 0)):
                self._optima[missing] = find_optima(self._take(missing).test)

    def parts(self, n: int, most: int | None) -> list[Part]:
        """The problems of size n, at most so many in a part. Without a limit, the training data come too."""
        if (n, most) not in self._parts:
            positions = np.flatnonzero(self.sizes == n)
            self._parts[n, most] = [
                Part(some, self._take(some, with_training=most is None), self._optima[some])
                for some in np.split(positions, range(most, len(positions), most) if most else 1)
            ]
        return self._parts[n, most]

    def _take(self, positions: Indices, *, with_training: bool = False) -> Dataset:
        test, truth = self.data.test, self.data.test_truth
        training = (self.data.training, self.data.training_truth) if with_training else ([], None)
        some = test[positions] if isinstance(test, ProblemBatch) else [test[k] for k in positions]
        return Dataset(
            training[0], some, training[1], None if truth is None else np.asarray(truth)[positions]
        )


def optimum_beside(file: str | os.PathLike[str], problem: QAP) -> float | None:
    """The objective of the solution file that has the problem's name, if there is one."""
    stem = Path(os.fspath(file).removesuffix(".gz")).with_suffix("")
    for name in (Path(f"{stem}{suffix}{packed}") for suffix in SOLUTION_SUFFIXES for packed in ("", ".gz")):
        if name.exists():
            return problem.objective(read_solution(name, problem).assignment)
    return None
