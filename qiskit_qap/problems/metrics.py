"""Distances between points. A metric takes two arrays whose last axis holds coordinates, and broadcasts."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from qiskit_qap.problems.checks import Unshared
from qiskit_qap.support import Floats

Metric = Callable[[Floats, Floats], Floats]

#: The distance matrix of this many cities takes 800 MB.
MAX_CITIES = 10_000

_MEAN_EARTH_RADIUS_KM = 6371.0088
# A strip's temporary arrays stay in the cache, and the allocator does not hand them back to the system.
_DISTANCES_AT_ONCE = 2**13


def check_city_count(cities: int) -> None:
    """Refuse too few cities for a tour, or too many for a distance matrix."""
    if not 2 <= cities <= MAX_CITIES:
        raise ValueError(f"A tour must have 2 to {MAX_CITIES:,} cities, but this one has {cities:,}.")


def pairwise(points: Floats, metric: Metric) -> Floats:
    """The distances between all rows of ``points``, built in strips so that little else is held."""
    check_city_count(len(points))
    distances, points = np.empty((len(points), len(points))), np.asfortranarray(points)
    strip = max(1, _DISTANCES_AT_ONCE // len(points))
    for start in range(0, len(points), strip):
        distances[start : start + strip] = metric(points[start : start + strip, None], points[None])
    return distances.view(Unshared)


def squared_distance(first: Floats, second: Floats) -> Floats:
    """The sum of the squared differences."""
    return np.asarray(sum((first[..., axis] - second[..., axis]) ** 2 for axis in range(first.shape[-1])))


def euclidean(first: Floats, second: Floats) -> Floats:
    """The straight-line distance."""
    return np.sqrt(squared_distance(first, second))


def great_circle(first: Floats, second: Floats) -> Floats:
    """Kilometres between (latitude, longitude) pairs in degrees, by the haversine formula."""
    first, second = np.radians(first), np.radians(second)
    halves = np.sin((first - second) / 2) ** 2
    haversine = halves[..., 0] + np.cos(first[..., 0]) * np.cos(second[..., 0]) * halves[..., 1]
    return 2 * _MEAN_EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.clip(haversine, 0, 1)))
