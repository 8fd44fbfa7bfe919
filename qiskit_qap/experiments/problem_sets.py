"""A study's problems: their labels, their optima, and the parts in which they are measured."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.problems import QAP, ProblemBatch, read_problem, read_solution
from qiskit_qap.solvers.quality import TIE, find_optima
from qiskit_qap.support import Floats, Indices

SOLUTION_SUFFIXES = (".sln", ".opt.tour", ".tour")
# For each size beyond 8, how many problems brute force takes on. One of size 10 takes two seconds.
_MOST_BY_BRUTE_FORCE = {9: 200, 10: 20}
# Brute force holds the K of so many problems at once.
_AT_ONCE = 1000


@dataclass(eq=False)
class ProblemPart:
    """Problems of one size, which one task measures.

    Attributes:
        positions: Theirs among all problems.
        optima: As ``find_optima`` gives them.
        first: The first part of this size, on which methods are rehearsed.
        memories: For each seed, what its trials share.
    """

    size: int
    positions: Indices
    labels: list[Any]
    data: Dataset
    optima: Floats
    first: Any = None
    memories: dict[int, dict[str, Any]] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"first": None}

    @cached_property
    def digest(self) -> str:
        """A hash of all on which their rows depend."""
        data, content = self.data, hashlib.sha256()
        # Brute force may round the optima otherwise on another machine.
        values = [self.positions[:1], self.optima.astype(np.float32), data.training_truth, data.test_truth]
        for problems in (data.training, data.test):
            for each in [problems] if isinstance(problems, ProblemBatch) else problems:
                for value in vars(each).values():
                    # A sparse array's repr gives only its shape and the number of its entries.
                    values += sparse.find(value) if isinstance(value, sparse.sparray) else [value]
        for value in values:
            content.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
        return content.hexdigest()


class ProblemSet:
    """The arguments ``problems`` and ``optima`` of a study, read and checked. ``prefix`` starts each label.

    Attributes:
        data: Its ``test`` holds the problems.
        by_size: The positions of the problems of each size.
    """

    def __init__(self, given: Any, optima: Any, prefix: str) -> None:
        items: Any = given.test if isinstance(given, Dataset) else given
        items = items if np.iterable(items) and not isinstance(items, str) else [items]
        labels, files = list(items) if isinstance(items, Mapping) else [], {}
        if isinstance(items, ProblemBatch):
            sizes = np.full(len(items), items.size)
        else:
            items = list(items.values() if labels else items)
            files = {
                k: os.fspath(each) for k, each in enumerate(items) if isinstance(each, str | os.PathLike)
            }
            items = [read_problem(files[k]) if k in files else each for k, each in enumerate(items)]
            if not items or not all(isinstance(each, QAP) for each in items):
                raise ValueError("Expected a non-empty sequence of QAP or TSP problems, or of their files.")
            sizes = np.array([each.size for each in items])
        labels = labels or [files.get(k, k) for k in range(len(items))]
        self.data = given if isinstance(given, Dataset) else Dataset([], items)
        self.by_size = {n: np.flatnonzero(sizes == n) for n in np.unique(sizes).tolist()}
        self._labels = [f"{prefix}{label}" for label in labels] if prefix else labels
        self._parts: dict[tuple[int, int | None], list[ProblemPart]] = {}

        if isinstance(optima, Mapping | pd.Series):
            if unknown := set(optima.keys()) - set(labels):
                raise ValueError(f"optima names {unknown.pop()!r}, which is the label of no problem.")
            optima = map(optima.get, labels)
        known = np.array([None] * len(items) if optima is None else [*optima], dtype=np.float64)
        if known.shape != sizes.shape:
            raise ValueError(f"optima must hold one number, or None, for each of the {len(items)} problems.")
        for k in filter(lambda k: np.isnan(known[k]), files):
            known[k] = optimum_beside(files[k], items[k])
        self._optima = np.column_stack([known, TIE * np.abs(known)])
        for n, positions in self.by_size.items():
            missing = positions[np.isnan(known[positions])]
            if len(missing) and (n <= 8 or len(missing) <= _MOST_BY_BRUTE_FORCE.get(n, 0)):
                for some in np.array_split(missing, 1 + len(missing) // _AT_ONCE):
                    self._optima[some] = find_optima(self._problems(some))

    def parts(self, n: int, most: int | None) -> list[ProblemPart]:
        """The problems of size n, at most so many in a part. Without a limit, the training data come too."""
        if (n, most) not in self._parts:
            positions, truth, parts = self.by_size[n], self.data.test_truth, []
            base = Dataset([], []) if most else self.data
            for some in np.split(positions, range(most, len(positions), most) if most else 1):
                data = replace(
                    base,
                    test=self._problems(some),
                    test_truth=None if truth is None else np.asarray(truth)[some],
                )
                parts.append(ProblemPart(n, some, [self._labels[k] for k in some], data, self._optima[some]))
                parts[-1].first = parts[0]
            self._parts[n, most] = parts
        return self._parts[n, most]

    def _problems(self, positions: Indices) -> Sequence[QAP]:
        test = self.data.test
        return test[positions] if isinstance(test, ProblemBatch) else [test[k] for k in positions]


def optimum_beside(file: str | os.PathLike[str], problem: QAP) -> float | None:
    """The objective of the solution file that has the problem's name, if there is one."""
    stem = Path(os.fspath(file).removesuffix(".gz")).with_suffix("")
    for name in (Path(f"{stem}{suffix}{packed}") for suffix in SOLUTION_SUFFIXES for packed in ("", ".gz")):
        if name.exists():
            return problem.objective(read_solution(name, problem).assignment)
    return None
