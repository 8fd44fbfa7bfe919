"""Graph matching: from a QAP of size k to its permutation."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qiskit_qap.problems import QAP, ProblemBatch, Problems, all_objectives, brute_force, normalise, stack
from qiskit_qap.problems.enumeration import permutations
from qiskit_qap.problems.normalisation import as_affinities
from qiskit_qap.quant.arrays import as_finite
from qiskit_qap.quant.encodings import OneHotPermutation, Permutation
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.quant.tasks.base import Examples, Instances, Task
from qiskit_qap.quant.tasks.point_pairs import as_points, check_noise
from qiskit_qap.support import Floats, Seed, check_count

#: A problem of this size has a million couplings.
MAX_NODES = 32
# Nine nodes would take 36 bits in binary, which is beyond exhaustive search.
_MOST_IN_BINARY = 8
# What a padding node gains at its own place. The normal form's terms are about 0.5, and a much larger reward
# would drown them.
_PADDING_REWARD = 2.0


@dataclass(frozen=True)
class GraphMatching(Task):
    """Match two graphs of ``k`` nodes. An instance is a ``QAP``, and an answer gives each node's partner.

    The network reads the problem's normal form, so sense, units and offsets do not matter. The published
    preset reads the whole cost matrix instead.

    Args:
        k: The number of nodes.
        symmetric: Whether the graphs have a symmetry, so that two matchings are right.
        one_hot: Whether there is a bit for each pair of nodes, as there always is beyond k = 8. A small
            network then writes each coupling from one affinity, so one model answers problems of any size.

    Raises:
        ValueError: If k is not between 2 and 32, or symmetric graphs meet the published preset.

    Example:
        >>> examples = GraphMatching(4).generate(100, noise=0, seed=0)
        >>> examples.instances[0].objective(examples.answers[0])
        0.0
    """

    name = "graph-matching"
    k: int = 4
    symmetric: bool = field(default=False, kw_only=True)
    one_hot: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        object.__setattr__(self, "k", check_count("k", self.k, minimum=2))
        if self.k > MAX_NODES:
            raise ValueError(f"k must be at most {MAX_NODES}, not {self.k}. solve() splits larger problems.")
        vars(self).update(
            symmetric=bool(self.symmetric), one_hot=bool(self.one_hot) or self.k > _MOST_IN_BINARY
        )
        if self.symmetric and self.published:
            raise ValueError("The published preset learns one answer. Symmetric graphs need the default.")

    @property
    def encoding(self) -> Permutation | OneHotPermutation:
        return OneHotPermutation(self.k, self.k) if self.one_hot else Permutation(self.k)

    @property
    def input_size(self) -> int:
        return self.k**4 if self.published or self.one_hot else len(_terms(self.k)[0])

    @property
    def recipe(self) -> Recipe:
        if self.published:
            return Recipe(
                mask="chimera", learning_rate=1e-5, batch_size=141, epochs=150, uniqueness_weight=1e-2
            )
        if self.one_hot:
            return Recipe(learning_rate=0.05, batch_size=16, steps=400)
        return Recipe(steps=4000 if self.symmetric else 2000 if self.k <= 4 else 3000)

    @property
    def usual_noise(self) -> float:
        """The default noise of :meth:`generate`: 0.2, or on symmetric graphs 0.05."""
        return 0.05 if self.symmetric else 0.2

    def features(self, instances: Instances) -> Floats:
        batch = self._stack(instances)
        if self.one_hot:
            # The code's bits run item by item, and a problem's vertices place by place.
            return as_affinities(batch).reshape(-1, *[self.k] * 4).transpose(0, 2, 1, 4, 3)
        if self.published:
            costs = -batch.signs[:, None] * batch.K.reshape(len(batch), -1)
            largest = np.abs(costs).max(axis=1, keepdims=True)
            return costs / np.where(largest > 0, largest, 1)
        linear, couplings = normalise(batch)
        first, second, _ = _terms(self.k)
        return np.hstack([linear, couplings[:, first[self.k**2 :], second[self.k**2 :]]])

    def classical(self, instances: Instances) -> NDArray[np.intp] | None:
        """Answer by brute force on the QAP itself, which the authors of QuAnt call *Direct*.

        Args:
            instances: QAPs of size k.

        Returns:
            ``[instance, k]``, or ``None`` if the code is one-hot.
        """
        return None if self.one_hot else brute_force(self._stack(instances))[0]

    def best_matchings(self, instances: Instances, count: int) -> NDArray[np.intp]:
        """Rank the matchings by brute force.

        Args:
            instances: QAPs of size k.
            count: How many of the best to give.

        Returns:
            ``[instance, answer, k]``.
        """
        batch = self._stack(instances)
        return permutations(self.k)[(-batch.signs[:, None] * all_objectives(batch)).argsort()[:, :count]]

    def augment(self, inputs: NDArray, answers: NDArray, rng: np.random.Generator) -> tuple[NDArray, NDArray]:
        """Number the nodes of both graphs anew.

        :meta private:
        """
        if self.one_hot:
            return inputs, answers  # Its network treats all nodes alike.
        count, k = len(inputs), self.k
        items, places = rng.random((2, count, k)).argsort(axis=2)
        old_vertex = (places[:, :, None] * k + items[:, None, :]).reshape(count, k * k).astype(np.int16)
        first, second, position = _terms(k, whole=self.published)
        columns = position.take(old_vertex[:, first] * (k * k) + old_vertex[:, second])
        partners = np.take_along_axis(answers.reshape(count, -1, k).astype(np.intp), items[:, None], axis=2)
        renumbered = np.take_along_axis(places.argsort()[:, None], partners, axis=2)
        return np.take_along_axis(inputs, columns, 1), renumbered.reshape(answers.shape)

    def generate(self, count: int, *, noise: float | None = None, seed: Seed = None) -> Examples:
        """Draw problems of a random weighted graph D and a renumbered, noisy copy D'.

        Matching i with a and j with b costs ``|D[i, j] - D'[a, b]|``. The answer is the renumbering, which
        under noise is not always the cheapest matching. A symmetric D stays the same when some pairs of nodes
        are exchanged, so two renumberings are right.

        Args:
            count: The number of problems.
            noise: The standard deviation of the Gaussian noise on D'. By default :attr:`usual_noise`.
            seed: For all random choices.

        Returns:
            The problems with their answers.

        Raises:
            ValueError: If the count or the noise is out of range.
        """
        rng, k = np.random.default_rng(seed), self.k
        graphs = rng.random((check_count("count", count), k, k))
        answers = rng.random((count, k)).argsort(axis=1)
        origin = answers.argsort(axis=1)
        if self.symmetric:
            exchange = _random_exchanges(count, k, rng)
            # Each entry and its mirror image take the weight of whichever comes first.
            mirrored = exchange[:, :, None] * k + exchange[:, None, :] < np.arange(k * k).reshape(k, k)
            graphs = np.where(mirrored, _renumbered(graphs, exchange), graphs)
            answers = np.stack([answers, np.take_along_axis(answers, exchange, axis=1)], axis=1)
        copies = _renumbered(graphs, origin)
        noise = check_noise(self.usual_noise if noise is None else noise)
        copies += noise * rng.standard_normal(copies.shape)
        costs = graphs[:, None, :, None, :] - copies[:, :, None, :, None]
        costs = np.abs(costs, out=costs).reshape(count, k * k, k * k)
        return Examples(ProblemBatch(costs, np.full(count, -1)), answers, several=self.symmetric)

    def generate_from_keypoints(
        self, count: int, keypoints: Mapping[str, ArrayLike], *, seed: Seed = None
    ) -> Examples:
        """Problems that match ``k`` random keypoints of one image to the same, shuffled, in another.

        Args:
            count: The number of problems.
            keypoints: Each image's keypoints in corresponding order, by file name, as from ``read_shapes``.
                Images show the same object if their names agree but for the number at the end.
            seed: For all random choices.

        Returns:
            The problems with their answers.

        Raises:
            ValueError: If no two images show one object with k or more keypoints.
        """
        rng, objects = np.random.default_rng(seed), defaultdict(list)
        for name, points in keypoints.items():
            kind = re.sub(r"\d+[a-z]?(\.\w+)?$", "", name.lower())
            objects[kind, np.shape(points)].append(as_finite(name, points))
        groups = [images for images in objects.values() if len(images) > 1 and len(images[0]) >= self.k]
        if not groups:
            raise ValueError(
                f"Training and testing each need two images of one object, such as duck_1 and duck_2, with "
                f"the same {self.k} or more keypoints. There are none among these {len(keypoints)}."
            )
        answers = rng.random((check_count("count", count), self.k)).argsort(axis=1)
        problems = []
        for answer in answers:
            images = groups[rng.integers(len(groups))]
            first, second = (images[index] for index in rng.choice(len(images), 2, replace=False))
            chosen = rng.choice(len(first), self.k, replace=False)
            problems.append(keypoint_problem(first[chosen], second[chosen[answer.argsort()]]))
        return Examples(stack(problems), answers)

    def label(self, problems: Problems) -> Examples:
        """Make examples of any problems.

        Args:
            problems: QAPs of size k.

        Returns:
            The problems, with their optima as the answers.

        Raises:
            ValueError: If their size is another.
        """
        batch = self._stack(problems)
        return Examples(batch, brute_force(batch)[0])

    def renumber(self, examples: Examples, count: int, *, seed: Seed = None) -> Examples:
        """Copy examples with their nodes numbered anew, as the published preset needs.

        The default preset does this by itself in every epoch.

        Args:
            examples: They take turns.
            count: The copies in all.
            seed: For the numbers.

        Returns:
            The copies with their answers.
        """
        batch, rows = self._stack(examples.instances), np.arange(check_count("count", count)) % len(examples)
        entries = batch.K.reshape(len(batch), -1)[rows]
        whole = GraphMatching(self.k, published=True)
        K, answers = whole.augment(entries, examples.answers[rows], np.random.default_rng(seed))
        problems = ProblemBatch(K.reshape(count, *batch.K.shape[1:]), batch.signs[rows])
        return Examples(problems, answers, several=examples.several)

    def pad(self, problems: Problems) -> ProblemBatch:
        """Problems of any size up to ``k``, filled up with nodes that are each drawn to their own place.

        :meta private:
        """
        batch = stack(problems)
        n, k = batch.size, self.k
        if n >= k:
            return self._stack(batch)
        linear, couplings = normalise(batch)
        real, idle = (np.arange(n)[:, None] * k + np.arange(n)).ravel(), np.arange(n, k) * (k + 1)
        K = np.zeros((len(batch), k * k, k * k))
        K[:, real[:, None], real] = couplings
        K[:, real, real], K[:, idle, idle] = linear, _PADDING_REWARD
        return ProblemBatch(K, np.ones(len(batch)))

    def _stack(self, problems: Problems) -> ProblemBatch:
        batch = stack(problems)
        if batch.size != self.k:
            raise ValueError(f"This task matches graphs of {self.k} nodes, not {batch.size}.")
        return batch


def keypoint_problem(first: Floats, second: Floats) -> QAP:
    """``QAP.from_points``, after bringing two sets of equally many keypoints to one scale."""
    if len(first) == len(second):
        first = as_points("The source", first, first.shape[-1])
        second = as_points("The target", second, first.shape[-1])
    return QAP.from_points(first, second)


def _renumbered(graphs: Floats, origin: NDArray[np.intp]) -> Floats:
    return graphs[np.arange(len(graphs))[:, None, None], origin[:, :, None], origin[:, None, :]]


def _random_exchanges(count: int, k: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Permutations that exchange one pair of nodes, or up to as many pairs as there are."""
    order, pairs = rng.random((count, k)).argsort(axis=1), rng.integers(1, k // 2 + 1, (count, 1))
    swapped = np.where(np.arange(k) < 2 * pairs, np.arange(k) ^ 1, np.arange(k))
    return np.take_along_axis(np.take_along_axis(order, swapped, axis=1), order.argsort(axis=1), axis=1)


@cache
def _terms(k: int, *, whole: bool = False) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.int16]]:
    """The two vertices behind each input, and for each pair of vertices the position of its input."""
    vertices = np.arange(k * k)
    if whole:
        first, second = np.divmod(np.arange(k**4), k * k)
    else:
        place, item = np.divmod(vertices, k)
        pairs = np.nonzero((place[:, None] < place) & (item[:, None] != item))
        first, second = np.concatenate([vertices, pairs[0]]), np.concatenate([vertices, pairs[1]])
    position = np.zeros((k * k, k * k), dtype=np.int16)
    position[second, first] = np.arange(len(first))
    position[first, second] = np.arange(len(first))
    return first, second, position
