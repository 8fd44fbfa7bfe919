"""Training problems, encoded once and grouped by size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import factorial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qiskit_qap.circuits.readout import Output
from qiskit_qap.learning.losses import label_matrices, optimal_labels, permutation_scores
from qiskit_qap.models import CircuitModel
from qiskit_qap.problems import QAP, ProblemBatch, all_objectives, permutations, stack
from qiskit_qap.problems.checks import as_array
from qiskit_qap.simulator.memory import available_bytes
from qiskit_qap.support.holding_out import split_indices

Labels = Sequence[ArrayLike] | np.ndarray

# A permutation's objective takes 8 bytes, and is copied while the problems are scored and split.
_BYTES_FOR_A_PERMUTATION = 32


@dataclass(frozen=True)
class EncodedProblems:
    """Problems of one size.

    Attributes:
        features: The circuit's inputs.
        targets: The labels or the scores that the loss needs.
        placed: Where the targets are labels, ``[problem, item]``: False for padding and for items left out.
        gaps: Where the labels are optima, ``[problem, n!]``: how far each permutation falls short.
    """

    size: int
    features: NDArray[np.float64]
    targets: NDArray[Any]
    placed: NDArray[np.bool_] | None = None
    gaps: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, rows: slice | list[int] | NDArray[np.intp]) -> EncodedProblems:
        placed = None if self.placed is None else self.placed[rows]
        gaps = None if self.gaps is None else self.gaps[rows]
        return EncodedProblems(self.size, self.features[rows], self.targets[rows], placed, gaps)

    @property
    def wanted(self) -> NDArray[Any]:
        """The targets as a loss gets them."""
        return self.targets if self.placed is None else np.where(self.placed, self.targets, -1)

    def errors(self, assignments: NDArray[np.intp]) -> NDArray[np.float64]:
        """Each assignment's gap to the optimum or, against a user's labels, its share of wrong items."""
        if self.gaps is None:
            return (assignments != self.targets).mean(
                axis=1, where=True if self.placed is None else self.placed
            )
        digits = self.size ** np.arange(self.size)[::-1]
        ranks = np.searchsorted(permutations(self.size) @ digits, assignments @ digits)
        return self.gaps[np.arange(len(self)), ranks]


def list_problems(problems: Iterable[QAP]) -> list[QAP]:
    listed = list(problems) if isinstance(problems, Iterable) else []
    if not listed or not all(isinstance(problem, QAP) for problem in listed):
        raise ValueError("Expected a non-empty sequence of QAP or TSP problems.")
    return listed


def make_examples(
    model: CircuitModel, problems: Iterable[QAP], labels: Labels | None, output: Output, *, softened: bool
) -> list[EncodedProblems]:
    """One group for each size. Without labels, marginals are compared with the optima."""
    listed = list_problems(problems)
    if labels is not None and len(labels) != len(listed):
        raise ValueError(f"Got {len(labels)} labels for {len(listed)} problems.")
    groups = []
    for size in sorted({problem.size for problem in listed}):
        rows = [row for row, problem in enumerate(listed) if problem.size == size]
        if labels is None:
            check_listable(len(rows), size)
        batch = stack(chosen := [listed[row] for row in rows])
        batch = batch if softened else ProblemBatch(batch.true_K, batch.signs)
        features = model.encode(batch)
        if labels is None and output == "permutations":
            groups.append(EncodedProblems(size, features, permutation_scores(batch)))
            continue
        if labels is None:
            targets, gaps = optimal_labels(batch), _gaps(batch)
        else:
            targets, gaps = np.array([_complete(listed[row], labels[row]) for row in rows]), None
        items, places = np.array([(each.items, each.places) for each in chosen]).T[..., None]
        groups.append(
            EncodedProblems(size, features, targets, (np.arange(size) < items) & (targets < places), gaps)
        )
    return groups


def _complete(problem: QAP, label: ArrayLike) -> NDArray[np.intp]:
    """A label, which may be a permutation matrix, as a permutation of the padded problem."""
    if np.ndim(label) == 2:
        matrix = label_matrices(as_array("A label", label)[None], problem.size, problem.size)[0]
        label = np.where(matrix.any(axis=1), matrix.argmax(axis=1), -1)[: problem.items]
    return problem.complete(label)


def check_listable(count: int, n: int) -> None:
    """Raise unless all permutations of ``count`` problems of size n can be scored."""
    if _BYTES_FOR_A_PERMUTATION * count * factorial(n) > available_bytes():
        raise MemoryError(
            f"Training without labels lists the {n}! permutations of each of {count:,} problems, and they do "
            f"not fit in memory. Train on smaller problems: MatchingQNN's weights carry over to other sizes."
        )


def _gaps(batch: ProblemBatch) -> NDArray[np.float64]:
    """How far each permutation falls short of the optimum, with finite penalties on forbidden pairs."""
    merits = batch.signs[:, None] * all_objectives(ProblemBatch(batch.K, batch.signs))
    optimum = merits.max(axis=1, keepdims=True)
    # A gap is a share of the optimum's magnitude, or of the objective's range where the optimum is near 0.
    scale = np.maximum(np.abs(optimum), np.ptp(merits, axis=1, keepdims=True))
    return (optimum - merits) / np.where(scale > 0, scale, 1)


def hold_out(
    groups: list[EncodedProblems], share: float, seed: int
) -> tuple[list[EncodedProblems], list[EncodedProblems]]:
    """A random split of each size into training and validation examples. A lone problem is trained on."""
    if not isinstance(share, float) or not 0 < share < 1:
        raise ValueError(
            f"validation must be a share between 0 and 1, 0, or a list of problems, not {share!r}."
        )
    rng, training, validation = np.random.default_rng(seed), [], []
    for group in groups:
        kept, held = split_indices(len(group), share, rng) if len(group) > 1 else ([0], [])
        training.append(group[kept])
        validation += [group[held]] if held else []
    if not validation:
        raise ValueError("Too few problems to hold any out. Give more, or pass validation=0.")
    return training, validation


def batches(groups: list[EncodedProblems], batch_size: int, seed: Sequence[int]) -> Iterator[EncodedProblems]:
    """Shuffled batches without end, each of one size. Every example comes once in each epoch."""
    for epoch in count():
        rng = np.random.default_rng([*seed, epoch])
        parts = [
            (group, rows)
            for group in groups
            for rows in np.split(rng.permutation(len(group)), range(batch_size, len(group), batch_size))
        ]
        for position in rng.permutation(len(parts)):
            group, rows = parts[position]
            yield group[rows]
