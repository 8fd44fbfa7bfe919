"""The interface of a task, and labelled examples."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qiskit_qap.problems.checks import as_array
from qiskit_qap.quant.arrays import as_finite
from qiskit_qap.quant.encodings import Bins, Encoding
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.support import Floats, Seed, check_count
from qiskit_qap.support.holding_out import split_indices

Inputs = NDArray[np.float32]
Instances = Sequence[Any] | NDArray
#: From the network's inputs and a count to so many answers of each QUBO, ``[row, count, ...]``, lowest first.
Lowest = Callable[[Inputs, int], NDArray]

# Features are computed for so many instances at a time, or for fewer if they would have more entries.
_CHUNK, _CHUNK_ENTRIES = 256, 2**22
# The network reads single precision if that changes no input by as much as this.
_HARMLESS_ROUNDING = 0.005


@dataclass(frozen=True, eq=False)
class Examples:
    """Instances of a task with their true answers.

    Attributes:
        instances: What the task takes: QAPs, pairs of point sets, or a user's own inputs.
        answers: One for each instance, or with ``several`` a list of its equally right answers.
        several: Whether ``answers`` holds such lists. Shorter ones are filled up with their first answer.

    Raises:
        ValueError: If there is no instance, or not an answer for each.

    Example:
        >>> Examples([[0.1], [0.5]], [[3], [1, 7]], several=True).answers.tolist()
        [[3, 3], [1, 7]]
    """

    instances: Instances
    answers: NDArray
    several: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        answers = _filled_up(self.answers) if self.several else self.answers
        object.__setattr__(self, "answers", np.atleast_1d(as_array("answers", answers)))
        if len(self.instances) != len(self.answers) or not len(self.answers):
            raise ValueError(
                f"Expected at least one instance and an answer for each, "
                f"but got {len(self.instances)} instances and {len(self.answers)} answers."
            )

    def __len__(self) -> int:
        return len(self.answers)

    @property
    def answer_sets(self) -> NDArray:
        """``[instance, answer, ...]``, also where each instance has just one right answer."""
        return self.answers if self.several else self.answers[:, None]

    def split(self, test_share: float, *, seed: Seed = None) -> tuple[Examples, Examples]:
        """Divide the examples at random.

        Args:
            test_share: The share to hold out.
            seed: For the choice.

        Returns:
            The training set and the test set. Neither is empty.

        Raises:
            ValueError: If the share is not between 0 and 1, or there is only one example.
        """
        training, test = (
            Examples(_subset(self.instances, part), self.answers[part], several=self.several)
            for part in split_indices(len(self), test_share, seed)
        )
        return training, test


def _subset(instances: Instances, rows: list[int]) -> Instances:
    if isinstance(instances, Generated):
        return Generated(len(rows), lambda index, rng: instances[rows[index]], 0)
    return [instances[index] for index in rows]


def _filled_up(sets: Any) -> list[list[Any]]:
    if not all(np.ndim(answers) and len(answers) for answers in sets):
        raise ValueError("With several=True, each instance needs a list of at least one right answer.")
    longest = max(map(len, sets), default=0)
    return [[*as_array("answers", answers), *[answers[0]] * (longest - len(answers))] for answers in sets]


class Generated(Sequence[Any]):
    """Instances that are made on demand, since thousands of point clouds would fill the memory.

    They never change, so ``known`` keeps the network inputs that each task has computed from them.
    """

    def __init__(self, count: int, make: Callable[[int, np.random.Generator], Any], seed: Seed) -> None:
        self._indices, self._make = range(count), make
        self._key = int(np.random.default_rng(seed).integers(2**63))
        self.known: list[tuple[Task, str, NDArray]] = []

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[position] for position in self._indices[index]]
        position = self._indices[index]
        return self._make(position, np.random.default_rng([self._key, position]))


@dataclass(frozen=True)
class Task(ABC):
    """A kind of problem. :class:`CustomTask` covers most needs without a subclass.

    Attributes:
        published: Whether the input, the encoding and the recipe are the published ones. ``QuAnt`` sets it.
    """

    name: ClassVar[str] = "custom"
    published: bool = field(default=False, kw_only=True)

    @property
    @abstractmethod
    def encoding(self) -> Encoding:
        """How an answer is written as bits."""

    @property
    @abstractmethod
    def input_size(self) -> int:
        """How many numbers the network reads."""

    @abstractmethod
    def features(self, instances: Instances) -> ArrayLike:
        """Compute what the network reads.

        Args:
            instances: A batch.

        Returns:
            ``[instance, input_size]``.
        """

    @property
    def recipe(self) -> Recipe:
        """The training settings."""
        if self.published:
            return Recipe(learning_rate=1e-4, batch_size=32, epochs=20)
        return Recipe(mask="fields" if isinstance(self.encoding, Bins) else "dense")

    @property
    def metric(self) -> str:
        """What :meth:`score` measures."""
        return "error" if isinstance(self.encoding, Bins) else "accuracy"

    def score(self, predicted: NDArray, answers: NDArray) -> float:
        """Compare answers with the true ones.

        Args:
            predicted: ``[instance, ...]``.
            answers: Of the same shape.

        Returns:
            The mean absolute error for binned numbers, and otherwise the share of wholly right answers.
        """
        predicted = as_array("predicted", predicted)
        if self.metric == "accuracy":
            return float((predicted == answers).reshape(len(answers), -1).all(axis=1).mean())
        return float(np.abs(predicted - answers).mean())

    def distances(self, first: NDArray, second: NDArray) -> Floats:
        """Measure how far answers lie apart.

        Args:
            first: ``[instance, ...]``.
            second: Their partners.

        Returns:
            ``[instance]``.
        """
        return np.abs(np.subtract(first, second, dtype=float)).reshape(len(first), -1).sum(axis=1)

    def rate(self, predicted: NDArray, examples: Examples, *, several: bool = False) -> float:
        """The :meth:`score` where answers may come in sets.

        Args:
            predicted: One answer for each instance. It is compared with the nearest right answer.
            examples: The instances' right answers.
            several: Whether ``predicted`` holds several answers for each instance. Then every right answer
                is compared with the nearest of them, so an accuracy is the share with all answers found.

        Returns:
            The task's metric.

        Raises:
            ValueError: If the shapes of the answers differ.
        """
        found = predicted if several else predicted[:, None]
        right = examples.answer_sets
        if (len(found), *found.shape[2:]) != (len(right), *right.shape[2:]):
            raise ValueError(f"Expected answers of the shape {found[:, 0].shape}, not {right[:, 0].shape}.")
        if not several:
            return self.score(predicted, self._nearest(right, predicted))
        nearest = np.stack([self._nearest(found, each) for each in right.swapaxes(0, 1)], axis=1)
        return self.score(nearest, right) if examples.several else self.score(nearest[:, 0], right[:, 0])

    def _nearest(self, sets: NDArray, answers: NDArray) -> NDArray:
        if sets.shape[1] == 1:
            return sets[:, 0]
        distances = [self.distances(each, answers) for each in sets.swapaxes(0, 1)]
        return sets[np.arange(len(sets)), np.argmin(distances, axis=0)]

    def constant_guess(self, answers: NDArray) -> NDArray:
        """Find the baseline that ignores the instance.

        Args:
            answers: ``[instance, ...]``.

        Returns:
            The one answer that suits them best, which is their median or the most frequent.
        """
        if self.metric != "accuracy":
            return np.median(answers, axis=0)
        distinct, counts = np.unique(answers, axis=0, return_counts=True)
        return distinct[counts.argmax()]

    def classical(self, instances: Instances) -> NDArray | None:
        """Answer by the usual classical method.

        Args:
            instances: A batch.

        Returns:
            ``[instance, ...]``, or ``None`` if the task has no such method.
        """
        return None

    def check_answerable(self, instance: Any) -> None:  # noqa: B027
        """Check an instance before it is answered.

        Args:
            instance: One.

        Raises:
            ValueError: If the encoding cannot express its right answer.
        """

    def check_answer(self, instance: Any, answer: NDArray) -> None:  # noqa: B027
        """Check an answer before it is returned.

        Args:
            instance: One.
            answer: The model's.

        Raises:
            ValueError: If it can be seen to be wrong.
        """

    def augment(self, inputs: NDArray, answers: NDArray, rng: np.random.Generator) -> tuple[Inputs, NDArray]:
        """Draw an equally valid form of the training set, as each epoch of the default preset does.

        Args:
            inputs: The rows of :meth:`prepare`.
            answers: Their true answers.
            rng: For the draw.

        Returns:
            The network's inputs and their answers. By default the same ones.
        """
        return inputs, answers

    def for_preset(self, published: bool) -> Self:
        """The task as a model of that preset has it.

        :meta private:
        """
        return replace(self, published=published)

    def without_strays(self, instances: Instances) -> Instances:
        """The instances as a prediction reads them. A task on points drops those that would mislead it.

        :meta private:
        """
        return instances

    def prepare(self, instances: Instances) -> NDArray:
        """Do the work on instances that all epochs share.

        Args:
            instances: A batch.

        Returns:
            A row for each, as :meth:`augment` takes it. By default :meth:`inputs`.
        """
        return self.inputs(instances)

    def answer(self, prepared: NDArray, lowest: Lowest, count: int) -> NDArray:
        """At least ``count`` answers for each row, the best first. By default those of one QUBO.

        :meta private:
        """
        return lowest(prepared, count)

    def qubo_counts(self, instances: int, answers: int) -> list[int]:
        """The sizes of the batches of QUBOs that :meth:`answer` solves.

        :meta private:
        """
        return [instances]

    def inputs(self, instances: Instances) -> Inputs:
        """Compute and check the :meth:`features`.

        Args:
            instances: Any number of them.

        Returns:
            ``[instance, input_size]``. They are in single precision, unless that would round off their second
            decimal, as it would for map coordinates.

        Raises:
            ValueError: If there is none, or the features have another shape or are not finite.
        """

        def checked(part: Instances) -> NDArray:
            features = as_finite("The network's input", self.features(part))
            if features.shape[:1] != (len(part),) or features[0].size != self.input_size:
                raise ValueError(
                    f"Expected a batch of instances with {self.input_size} inputs each, "
                    f"but got the shape {features.shape}."
                )
            single = features.astype(np.float32)
            kept = single if abs(single - features).max() < _HARMLESS_ROUNDING else features
            return kept.reshape(len(part), -1)

        return self._in_chunks("inputs", instances, checked)

    def _in_chunks(self, name: str, instances: Instances, compute: Callable[[Instances], NDArray]) -> NDArray:
        known = instances.known if isinstance(instances, Generated) else []
        for task, kind, rows in known:
            if (task, kind) == (self, name):
                return rows
        if not isinstance(instances, Sized) or not len(instances):
            raise ValueError("Expected a list of at least one instance. Put a single one in brackets.")
        size = min(_CHUNK, _CHUNK_ENTRIES // self.input_size + 1)
        rows = np.concatenate([compute(instances[at : at + size]) for at in range(0, len(instances), size)])
        known.append((self, name, rows))
        return rows


@dataclass(frozen=True)
class CustomTask(Task):
    """A user's own task.

    Args:
        size: How many numbers the network reads.
        code: How an answer is written as bits.
        to_input: Turns one instance into those numbers. Without it, an instance is the numbers.

    Raises:
        ValueError: If ``size`` is not positive, or ``code`` is no encoding.

    Example:
        >>> from qiskit_qap.quant import Permutation
        >>> sorting = CustomTask(4, Permutation(4))
        >>> sorting.input_size, sorting.encoding.bits
        (4, 8)
    """

    size: int
    code: Encoding
    to_input: Callable[[Any], ArrayLike] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", check_count("size", self.size))
        if not isinstance(self.code, Encoding):
            raise ValueError(f"code must be an Encoding, such as Bins or Permutation, not {self.code!r}.")

    @property
    def encoding(self) -> Encoding:
        return self.code

    @property
    def input_size(self) -> int:
        return self.size

    def features(self, instances: Instances) -> Any:
        return instances if self.to_input is None else [self.to_input(each) for each in instances]
