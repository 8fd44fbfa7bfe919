"""Seeded random problems."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qiskit_qap.problems.metrics import euclidean
from qiskit_qap.problems.qap import QAP, check_lawler_size
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Floats, Seed, check_count


def random_problems(family: str, size: int, count: int, *, seed: Seed = None) -> list[QAP]:
    """Draw problems of one family.

    Args:
        family: ``"tsp"``, ``"asymmetric-tsp"``, ``"flow-distance"``, ``"sparse-flow"``, ``"matching"`` or
            ``"lawler"``. ``FAMILIES`` lists them.
        size: Their size n. A tour has n + 1 cities.
        count: How many.
        seed: The same seed gives the same problems.

    Returns:
        The problems.

    Raises:
        ValueError: If the family is unknown, or a number is not positive.

    Example:
        >>> random_problems("tsp", 4, 2, seed=0)
        [TSP(cities=5), TSP(cities=5)]
    """
    if family not in _GENERATORS:
        raise ValueError(f"Unknown family {family!r}. Choose from {', '.join(FAMILIES)}.")
    size, count, rng = check_count("size", size), check_count("count", count), np.random.default_rng(seed)
    return [_GENERATORS[family](size, rng) for _ in range(count)]


def _distances(points: Floats) -> Floats:
    return euclidean(points[:, None], points[None])


def _symmetric(matrix: Floats) -> Floats:
    upper = np.triu(matrix, 1)
    return upper + upper.T


def _tsp(size: int, rng: np.random.Generator) -> QAP:
    """Cities in the unit square."""
    return TSP.from_coordinates(rng.random((size + 1, 2)))


def _flow_distance(size: int, rng: np.random.Generator) -> QAP:
    """Uniform symmetric flows, and places in the unit square."""
    return QAP.from_flow_distance(_symmetric(rng.random((size, size))), _distances(rng.random((size, 2))))


def _matching(size: int, rng: np.random.Generator) -> QAP:
    """Points in the unit square against a scaled, noisy and shuffled copy, compared by edge lengths."""
    points = rng.random((size, 2))
    copy = rng.permutation(points * rng.uniform(0.9, 1.1) + rng.normal(0, 0.05, points.shape))
    return QAP.from_points(points, copy, bandwidth=0.1)


def _lawler(size: int, rng: np.random.Generator) -> QAP:
    """A Gaussian K without any structure."""
    check_lawler_size(size)
    return QAP(rng.standard_normal((size**2, size**2)))


def _asymmetric_tsp(size: int, rng: np.random.Generator) -> QAP:
    """Independent uniform distances in each direction."""
    return TSP(rng.random((size + 1, size + 1)))


def _sparse_flow(size: int, rng: np.random.Generator) -> QAP:
    """Heavy-tailed flows along a random tree, and city-block distances."""
    flow = np.zeros((size, size))
    children = np.arange(1, size)
    flow[rng.integers(children), children] = rng.lognormal(size=size - 1)
    order, places = rng.permutation(size), rng.random((size, 2))
    return QAP.from_flow_distance(
        _symmetric(flow)[np.ix_(order, order)], np.abs(places[:, None] - places[None]).sum(axis=2)
    )


_GENERATORS: dict[str, Callable[[int, np.random.Generator], QAP]] = {
    "tsp": _tsp,
    "flow-distance": _flow_distance,
    "matching": _matching,
    "lawler": _lawler,
    "asymmetric-tsp": _asymmetric_tsp,
    "sparse-flow": _sparse_flow,
}
FAMILIES = tuple(_GENERATORS)
