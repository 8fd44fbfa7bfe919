"""What ``qiskit-qap train`` trains on, and for how long."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np

from qiskit_qap.learning import released_checkpoints
from qiskit_qap.learning.examples import check_listable
from qiskit_qap.models import CircuitModel
from qiskit_qap.problems import QAP, Traits, random_problems, read_problem
from qiskit_qap.support import Indices

PAPER_MATCHING = "paper-matching"

_MIXED = ("tsp", "flow-distance", "matching")
# The paper tests on 1,000 tours after training on 3,200.
_HELD_OUT = 1000 / 3200
# The paper's model has many poor minima. Up to this width, restarts are cheap enough to take many.
_CHEAP_QUBITS = 9
# A run validates eleven times, so more validation problems would cost as much as a short run's steps.
_FEW_VALIDATION_PROBLEMS = 32


@dataclass(frozen=True)
class TrainingEffort:
    """The defaults of the options. ``validation`` limits the validation problems."""

    steps: int
    restarts: int
    instances: int
    validation: int | None = None


@dataclass(frozen=True)
class ProblemSplit:
    """The training, the validation or the test problems, with their true matchings if they have any."""

    problems: Sequence[QAP]
    truth: Indices | None = None

    def spread(self, count: int | None) -> ProblemSplit:
        """At most ``count`` of them, from all over the list."""
        if count is None or count >= len(self.problems):
            return self
        rows = np.linspace(0, len(self.problems) - 1, count).round().astype(int)
        return ProblemSplit(
            [self.problems[row] for row in rows], None if self.truth is None else self.truth[rows]
        )


def default_effort(
    model: CircuitModel, traits: Traits, gradient: str | None, checkpoint: Path, n: int, *, paper: bool
) -> TrainingEffort:
    """The effort that suits the model and the backend: minutes at most, wherever that is enough to learn."""
    if n < 2:
        raise ValueError("There is nothing to learn below 2 items, or 3 cities.")
    if not traits.fast:
        saved = released_checkpoints.load(checkpoint)
        gradient = gradient or (saved.notes.get("gradient") if saved else None)
        if traits.paid or traits.gate_noise or gradient not in (None, "adjoint"):
            return TrainingEffort(steps=20, restarts=1, instances=128)
    short = TrainingEffort(steps=100, restarts=1, instances=1600, validation=_FEW_VALIDATION_PROBLEMS)
    if paper or not traits.fast:
        return short if paper else replace(short, instances=640)
    if "m" not in model.options:
        return TrainingEffort(steps=1000, restarts=1, instances=1000)
    restarts = 16 if n * n * model.options["m"] <= _CHEAP_QUBITS else 3
    return TrainingEffort(steps=600, restarts=restarts, instances=3200)


def generate(family: str, sizes: list[int], count: int, rng: np.random.Generator) -> list[ProblemSplit]:
    """``count`` training problems of each size, and of each family if ``family`` is mixed or a list."""
    held_out = max(1, round(count * _HELD_OUT))
    if family == PAPER_MATCHING:
        return _paper_matching(sizes, count, held_out, rng)
    families = _MIXED if family == "mixed" else family.split(",")
    check_listable(count * len(families), max(sizes))
    return [
        ProblemSplit(
            [each for n in sizes for name in families for each in random_problems(name, n, part, seed=rng)]
        )
        for part in (count, held_out, held_out)
    ]


def _paper_matching(
    sizes: list[int], count: int, held_out: int, rng: np.random.Generator
) -> list[ProblemSplit]:
    """The data of the paper's Table 5."""
    from qiskit_qap.experiments import DistortedPoints

    if len(set(sizes)) > 1:
        raise ValueError(f"--problem {PAPER_MATCHING} takes one --size.")
    copies = ceil((count + held_out) / DistortedPoints.base_sets)
    data = DistortedPoints(nodes=sizes[0], noise=0.15, training=copies).make(rng)
    truth, parts = np.asarray(data.training_truth), (slice(count), slice(count, None))
    return [
        *(ProblemSplit(data.training[rows], truth[rows]) for rows in parts),
        ProblemSplit(data.test, data.test_truth),
    ]


def read_folder(folder: Path, rng: np.random.Generator, **reading: Any) -> list[ProblemSplit]:
    """The folder's files, with a tenth for validation and a tenth for the test."""
    paths = sorted(
        path for path in folder.iterdir() if path.is_file() and not path.name.startswith((".", "~$"))
    )
    if len(paths) < 3:
        raise ValueError(
            f"{folder} holds {len(paths)} files. Training, validation and testing need one each."
        )
    problems = [read_problem(paths[position], **reading) for position in rng.permutation(len(paths))]
    held_out = max(1, len(paths) // 10)
    parts = problems[2 * held_out :], problems[:held_out], problems[held_out : 2 * held_out]
    return [ProblemSplit(part) for part in parts]
