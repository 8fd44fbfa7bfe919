"""Rotations found in stages: apply each QUBO's answer, and solve a finer QUBO for what is left."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sized
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from qiskit_qap.quant.arrays import without_dropped
from qiskit_qap.quant.encodings import Bins, as_answers
from qiskit_qap.quant.tasks.base import Generated, Inputs, Instances, Lowest, Task
from qiskit_qap.support import Floats

#: In degrees: no answer is returned that lies further from a rotation that aligns the points.
TOLERANCE = 5.0

# How many of the first stage's states are followed up for each answer that is asked for.
_STARTS_PER_ANSWER, _MOST_STARTS = 8, 32
# How far a training example is from its answer, in units of the stage's reach. Some are out of reach, as a
# pair is after a poor answer of the stage before.
_SPREADS = (0.3, 1.0, 1.0, 1.0, 3.0)
_FEWEST_HARD_PAIRS, _MOST_HARD_PAIRS = 1000, 6000


@dataclass(frozen=True)
class RotationTask(Task):
    """What the 2D and the 3D task share. One network writes the QUBOs of all stages.

    A pair of point sets is summarised once. A summary can be turned as the target would be, so a stage costs
    no pass over the points, and each epoch of training gets new angles for free.

    Attributes:
        staged: If false, one QUBO gives the answer, on a narrow range. The published preset is never staged.
    """

    #: The axes about which a stage turns, its bits for each axis, and the reaches of the third stage onwards.
    _axes: ClassVar[slice]
    _width: ClassVar[int]
    _finer_reaches: ClassVar[tuple[float, ...]]
    #: The fields that hold the range.
    _range_fields: ClassVar[tuple[str, ...]]

    staged: bool = field(default=True, kw_only=True)

    def __post_init__(self) -> None:
        left_open = {name: None for name in self._range_fields if getattr(self, name) is None}
        vars(self).update(staged=bool(self.staged) and not self.published, _left_open=left_open)

    def for_preset(self, published: bool) -> Self:
        """A range that was left open becomes the authors' narrow one under the published preset."""
        return replace(self, published=published, **vars(self)["_left_open"])

    @property
    def reaches(self) -> tuple[float, ...]:
        """How many degrees each stage can turn about an axis, either way. The second repairs the first."""
        return self._reach, self._reach, *(reach for reach in self._finer_reaches if reach < self._reach)

    @property
    def metric(self) -> str:
        return "error_degrees"

    def score(self, predicted: NDArray, answers: NDArray) -> float:
        """The mean angle of the rotation that leads from prediction to truth."""
        return float(self.distances(predicted, answers).mean())

    def distances(self, first: NDArray, second: NDArray) -> Floats:
        """The angle between the rotations, in degrees."""
        return np.degrees((self._rotations(first).inv() * self._rotations(second)).magnitude())

    def checked(self, answers: NDArray, several: bool) -> Floats:
        """``answers``, if they are finite angles of the right shape."""
        return as_answers(answers.reshape(-1, *answers.shape[2:]) if several else answers, self._answer_shape)

    def features(self, instances: Instances) -> Any:
        """What the first stage reads."""
        summaries = np.array([self._summary(instance) for instance in instances])
        return self._stage_inputs(summaries, self._first_turns(len(summaries)), self._reach)

    def without_strays(self, instances: Instances) -> Instances:
        # Generated pairs have no strays, and would fill the memory if they were all made at once.
        if self.published or isinstance(instances, Generated) or not isinstance(instances, Sized):
            return instances
        return list(map(self._without_strays, instances))

    def prepare(self, instances: Instances) -> NDArray:
        if not self.staged:
            return self.inputs(instances)
        return self._in_chunks("summaries", instances, lambda part: np.array([*map(self._summary, part)]))

    def qubo_counts(self, instances: int, answers: int) -> list[int]:
        later = [instances * self._start_count(answers)] * (len(self.reaches) - 1)
        return [instances, *later] if self.staged else [instances]

    def answer(self, prepared: NDArray, lowest: Lowest, count: int) -> NDArray:
        if not self.staged:
            return lowest(prepared, count)
        turns, starts = self._first_turns(len(prepared)), self._start_count(count)
        for stage, reach in enumerate(self.reaches):
            values = lowest(self._stage_inputs(prepared, turns, reach), 1 if stage else starts)
            if not stage:
                rows = np.arange(len(prepared)).repeat(starts)
                prepared, turns = prepared[rows], turns[rows]
            shares = (values.reshape(len(prepared), -1) - self._middle) / self._reach
            turns = turns * self._about_axes(shares * reach)
        answers = self._answers(turns)
        return self._distinct(answers.reshape(-1, starts, *answers.shape[1:]))

    def augment(self, inputs: NDArray, answers: NDArray, rng: np.random.Generator) -> tuple[Inputs, NDArray]:
        """Put each pair in a random stage. Half of them make way for generated pairs of the hardest kinds."""
        if not self.staged:
            return inputs, answers
        own = rng.permutation(len(inputs))[len(inputs) // 2 :]
        size = min(max(len(inputs), _FEWEST_HARD_PAIRS), _MOST_HARD_PAIRS)
        summaries, truths = _hard_pairs(type(self), size)
        drawn = rng.integers(size, size=len(inputs) // 2)
        parts = [(inputs[own], self._quaternions(answers[own])), (summaries[drawn], truths[drawn])]
        views, labels = zip(
            *(self._stage_examples(*part, rng) for part in parts if len(part[0])), strict=True
        )
        return np.concatenate(views), np.concatenate(labels)

    def _stage_examples(
        self, summaries: NDArray, right: NDArray, rng: np.random.Generator
    ) -> tuple[Inputs, Floats]:
        """Undo each rotation up to a random remainder. The label is the shortest turn that is left."""
        count = len(summaries)
        reach = rng.choice(self.reaches, (count, 1))
        left = rng.uniform(-1, 1, (count, 3))[:, self._axes] * reach * rng.choice(_SPREADS, (count, 1))
        applied = Rotation.from_quat(right[:, 0]) * self._about_axes(left).inv()
        nearest = np.abs(right @ applied.as_quat()[:, :, None]).argmax(axis=1)[:, 0]
        way = applied.inv() * Rotation.from_quat(right[np.arange(count), nearest])
        shortest = way.as_rotvec(degrees=True)[:, self._axes]
        labels = self._middle + self._reach * np.clip(shortest / reach, -0.999, 0.999)
        return self._stage_inputs(summaries, applied, reach), labels.reshape(count, *self._answer_shape)

    def _stage_inputs(self, summaries: NDArray, turns: Rotation, reach: float | Floats) -> Inputs:
        """What the network reads once ``turns`` are undone. ``reach`` is one number, or ``[pair, 1]``."""
        level = np.broadcast_to(np.log(reach), (len(summaries), 1))
        return np.hstack([*self._rest_of_rotation(summaries, turns, reach), level], dtype=np.float32)

    def _quaternions(self, answers: NDArray) -> Floats:
        """``[pair, right answer, 4]``."""
        return self._rotations(answers).as_quat().reshape(len(answers), -1, 4)

    def _distinct(self, answers: NDArray) -> NDArray:
        """Each pair's answers, without those that lie within the tolerance of an earlier one."""
        repeated = np.zeros(answers.shape[:2], dtype=bool)
        for shift in range(1, answers.shape[1]):
            gaps = self.distances(answers[:, shift:], answers[:, :-shift]).reshape(len(answers), -1)
            repeated[:, shift:] |= gaps < TOLERANCE
        return without_dropped(answers, repeated)

    def _start_count(self, answers: int) -> int:
        """How many of the first stage's states are followed through the later stages."""
        return 1 if answers == 1 else min(_STARTS_PER_ANSWER * answers, _MOST_STARTS)

    def _first_turns(self, count: int) -> Rotation:
        return self._about_axes(np.full((count, 1), self._middle))

    def _about_axes(self, degrees: Floats) -> Rotation:
        vectors = np.zeros((len(degrees), 3))
        vectors[:, self._axes] = degrees
        return Rotation.from_rotvec(vectors, degrees=True)

    @property
    def _stage_encoding(self) -> Bins:
        reach = np.full(3, self._reach)[self._axes].squeeze()
        return Bins((self._middle - reach).tolist(), (self._middle + reach).tolist(), self._width)

    @property
    def _answer_shape(self) -> tuple[int, ...]:
        return np.shape(self._stage_encoding.low)

    @property
    def _middle(self) -> float:
        """The angle about each axis from which the first stage starts."""
        return 0.0

    @property
    @abstractmethod
    def _reach(self) -> float:
        """How many degrees the first stage can turn about an axis, either way."""

    @abstractmethod
    def _rotations(self, answers: NDArray) -> Rotation:
        """The rotations of answers with any leading axes, as one flat batch."""

    @abstractmethod
    def _answers(self, rotations: Rotation) -> Floats:
        """The inverse of :meth:`_rotations`."""

    @abstractmethod
    def _without_strays(self, instance: Any) -> Any:
        """One pair without its strays, in a form that the checks do not search again."""

    @abstractmethod
    def _summary(self, instance: Any) -> NDArray:
        """All that the stages need of a pair."""

    @abstractmethod
    def _rest_of_rotation(self, summaries: NDArray, turns: Rotation, reach: float | Floats) -> list[Floats]:
        """Blocks of inputs ``[pair, input]`` that describe the pairs with their targets turned back."""

    @abstractmethod
    def _hard_pair(self, rng: np.random.Generator) -> tuple[Any, NDArray]:
        """A pair that is thin, flat, symmetric or noisy, and its right answers, always equally many."""


@lru_cache(maxsize=4)
def _hard_pairs(kind: type[RotationTask], count: int) -> tuple[NDArray, NDArray]:
    task, rng = kind(), np.random.default_rng(0)
    pairs, answers = zip(*(task._hard_pair(rng) for _ in range(count)), strict=True)
    return task.prepare(pairs), task._quaternions(np.array(answers))
