"""The paper's synthetic data: distorted point sets to match, and random tours."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import Delaunay, QhullError

from qiskit_qap.problems import QAP, TSP, ProblemBatch, random_problems
from qiskit_qap.problems.conversions import edge_affinities
from qiskit_qap.support import Floats, Indices, Seed, check_count


class TiltedTSP(TSP):
    """A TSP whose K tells early positions from late ones, so that a model can prefer one direction.

    The diagonal gains a ramp from +1/2 at the first position to -1/2 at the last. Every tour uses each
    position once, so no length changes.
    """

    @property
    def K(self) -> Floats:
        """The Lawler matrix, built anew each time."""
        ramp = np.linspace(0.5, -0.5, self.size)
        return super().K + np.diag(np.repeat(ramp - ramp.mean(), self.size))


@dataclass(frozen=True)
class Dataset:
    """Problems of one size.

    Attributes:
        training: What a learning method may see.
        test: What all methods answer.
        training_truth: ``[problem, item]``, the true matchings. Without them, the labels are the optima.
        test_truth: The same for ``test``.
    """

    training: Sequence[QAP]
    test: Sequence[QAP]
    training_truth: Indices | None = None
    test_truth: Indices | None = None

    def with_first_tests(self, count: int | None) -> Dataset:
        """The same data, with at most ``count`` test problems.

        :meta private:
        """
        truth = None if self.test_truth is None else self.test_truth[:count]
        return Dataset(self.training, self.test[:count], self.training_truth, truth)

    def tilted(self) -> Dataset:
        """The same data, with each TSP as a :class:`TiltedTSP`.

        :meta private:
        """
        training, test = (
            [TiltedTSP(each.distances) if isinstance(each, TSP) else each for each in part]
            for part in (self.training, self.test)
        )
        return Dataset(training, test, self.training_truth, self.test_truth)


@dataclass(frozen=True, kw_only=True)
class DistortedPoints:
    """The paper's graph matching: scaled, noisy and shuffled copies of a few point sets in the unit square.

    Attributes:
        nodes: The points in a set.
        noise: The standard deviation of the noise on each coordinate.
        scaling: Each copy is scaled by a factor between ``1 - scaling`` and ``1 + scaling``.
        bandwidth: The gamma of :func:`affinity_matrix`. The paper's 0.01 leaves K almost zero under noise.
        base_sets: How many originals.
        training: The training copies of each original.
        test: Its test copies.

    Raises:
        ValueError: If a count, the noise or the scaling is out of range.

    >>> data = DistortedPoints(nodes=3, noise=0.1).make(seed=0)
    >>> len(data.training), len(data.test), data.test_truth.shape
    (3200, 1000, (1000, 3))
    """

    nodes: int = 4
    noise: float = 0.0
    scaling: float = 0.0
    bandwidth: float = 0.5
    base_sets: int = 10
    training: int = 320
    test: int = 100

    def __post_init__(self) -> None:
        check_count("nodes", self.nodes, minimum=2)
        for name in ("base_sets", "training", "test"):
            check_count(name, getattr(self, name))
        if not 0 <= self.noise < math.inf:
            raise ValueError(f"noise must be 0 or a positive number, not {self.noise!r}.")
        if not 0 <= self.scaling < 1:
            raise ValueError(f"scaling must be at least 0 and below 1, not {self.scaling!r}.")

    def make(self, seed: Seed = None) -> Dataset:
        """Draw the data.

        Args:
            seed: One seed gives the same originals at every level of distortion.

        Returns:
            The problems, with their true matchings.
        """
        base_rng, training_rng, test_rng = np.random.default_rng(seed).spawn(3)
        originals = base_rng.random((self.base_sets, self.nodes, 2))
        training, training_truth = self._copies(originals, self.training, training_rng)
        test, test_truth = self._copies(originals, self.test, test_rng)
        return Dataset(training, test, training_truth, test_truth)

    def _copies(self, originals: Floats, each: int, rng: np.random.Generator) -> tuple[ProblemBatch, Indices]:
        matrices, truth = [], []
        # The originals take turns, so that the first few problems already cover them all.
        for target in np.tile(originals, (each, 1, 1)):
            partners, factor = rng.permutation(self.nodes), 1 + self.scaling * rng.uniform(-1, 1)
            reference = factor * target[partners] + self.noise * rng.standard_normal(target.shape)
            matrices.append(affinity_matrix(reference, target, bandwidth=self.bandwidth))
            truth.append(partners)
        return ProblemBatch(matrices, np.ones(len(matrices))), np.array(truth)


@dataclass(frozen=True, kw_only=True)
class RandomTours:
    """The paper's TSP: cities drawn uniformly from the unit square. Their labels are the exact optima.

    Attributes:
        cities: The cities of a tour.
        training: How many training problems.
        test: How many test problems.

    >>> RandomTours(cities=5, training=8, test=2).make(seed=0).test
    [TSP(cities=5), TSP(cities=5)]
    """

    cities: int = 4
    training: int = 3200
    test: int = 1000

    def make(self, seed: Seed = None) -> Dataset:
        """Draw the data.

        Args:
            seed: The same seed gives the same cities.

        Returns:
            The problems.

        Raises:
            ValueError: If there are fewer than 3 cities.
        """
        size = check_count("cities", self.cities, minimum=3) - 1
        training_rng, test_rng = np.random.default_rng(seed).spawn(2)
        return Dataset(
            random_problems("tsp", size, self.training, seed=training_rng),
            random_problems("tsp", size, self.test, seed=test_rng),
        )


def affinity_matrix(reference: Floats, target: Floats, *, bandwidth: float) -> Floats:
    """K for the Delaunay graph of ``reference``, the items, against the full graph of ``target``.

    Each entry is ``exp(-(difference / bandwidth)^2)``: of two positions on the diagonal, and of two edge
    lengths elsewhere.

    Args:
        reference: ``[item, 2]``.
        target: ``[place, 2]``, as many points.
        bandwidth: The difference at which an entry falls to 1/e.

    Returns:
        The :term:`Lawler matrix`, to be maximised.

    Raises:
        ValueError: If the bandwidth is not positive.
    """
    edges = np.tile(delaunay_edges(reference), (len(target), len(target)))
    K = edges * edge_affinities(reference, target, bandwidth)
    offsets = np.linalg.norm(target[:, None] - reference, axis=2).ravel()
    np.fill_diagonal(K, np.exp(-((offsets / bandwidth) ** 2)))
    return K


def delaunay_edges(points: Floats) -> np.ndarray:
    """``[point, point]``: whether a Delaunay triangle joins them. Without any triangle, all are joined."""
    others = ~np.eye(len(points), dtype=bool)
    try:
        triangles = Delaunay(points).simplices
    except QhullError:
        return others
    joined = np.zeros_like(others)
    joined[triangles[:, :, None], triangles[:, None, :]] = True
    return joined & others
