"""The travelling salesman problem as a QAP."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.problems.checks import as_distinct_indices, as_matrix, as_names
from qiskit_qap.problems.conversions import graph_matrix
from qiskit_qap.problems.metrics import check_city_count, euclidean, great_circle, pairwise
from qiskit_qap.problems.penalties import Treatment, treat_tour
from qiskit_qap.problems.qap import QAP, check_lawler_size, weigh
from qiskit_qap.support import Floats, Indices


class TSP(QAP):
    """Find the shortest round trip through all cities.

    All rotations of a tour tie, so city 0 stays first, and c cities make a QAP of size c - 1. Item ``i`` is
    city ``i + 1``, and place ``a`` is position ``a + 1`` of the tour.

    Args:
        distances: ``[from, to]``. It need not be symmetric, and its diagonal is ignored. ``inf`` or a
            mask forbids a road.
        names: Names that results use for the cities.
        coordinates: ``[city, axis]``, kept for drawing. They do not affect the distances.
        geographic: Whether those are latitude and longitude in degrees.

    Attributes:
        cities: Their number. The arguments are attributes too.

    Raises:
        ValueError: If there are too few or too many cities, or the arguments do not fit each other.

    Example:
        >>> problem = TSP.from_coordinates([(0, 0), (3, 4), (3, 0), (0, 4)])
        >>> problem.size, problem.tour([1, 0, 2]).tolist(), problem.objective([1, 0, 2])
        (3, [0, 2, 1, 3], 14.0)
    """

    def __init__(
        self,
        distances: ArrayLike,
        *,
        names: Iterable[object] | None = None,
        coordinates: ArrayLike | None = None,
        geographic: bool = False,
    ) -> None:
        self.distances = as_matrix("distances", distances, ignore_diagonal=True, forbidden=np.inf)
        self.cities = len(self.distances)
        check_city_count(self.cities)
        self.names = as_names("city", names, self.cities)
        self.coordinates = (
            None if coordinates is None else as_matrix("coordinates", coordinates, square=False)
        )
        self.geographic = geographic
        if self.coordinates is not None and len(self.coordinates) != self.cities:
            raise ValueError(
                f"Expected coordinates for {self.cities} cities, but got {len(self.coordinates)}."
            )
        self._describe(self.cities - 1, self.cities - 1, "min", self.names and self.names[1:], None)

    @classmethod
    def from_coordinates(cls, xy: ArrayLike, *, names: Iterable[object] | None = None) -> TSP:
        """A tour through points, with unrounded Euclidean distances.

        Args:
            xy: ``[city, axis]``.
            names: Names that results use for the cities.

        Returns:
            The problem.

        Raises:
            ValueError: If a coordinate is not finite, or there are too few or too many cities.
        """
        return cls(
            pairwise(as_matrix("coordinates", xy, square=False), euclidean), names=names, coordinates=xy
        )

    @classmethod
    def from_latitude_longitude(cls, degrees: ArrayLike, *, names: Iterable[object] | None = None) -> TSP:
        """A tour on the globe, with great-circle distances in kilometres.

        Args:
            degrees: Rows of (latitude, longitude).
            names: Names that results use for the cities.

        Returns:
            The problem.

        Raises:
            ValueError: If the rows are no such pairs, or an angle is out of range.
        """
        points = as_matrix("coordinates", degrees, square=False)
        if points.shape[1] != 2:
            raise ValueError(f"Expected rows of (latitude, longitude), but the shape is {points.shape}.")
        for kind, values, limit in zip(("latitude", "longitude"), points.T, (90, 360), strict=True):
            if abs(worst := max(values, key=abs)) > limit:
                raise ValueError(f"A {kind} must lie between -{limit} and {limit} degrees, unlike {worst:g}.")
        return cls(pairwise(points, great_circle), names=names, coordinates=points, geographic=True)

    @classmethod
    def from_graph(cls, graph: Any, *, weight: str | None = "weight") -> TSP:
        """A tour along the edges of a NetworkX graph. A road that the graph lacks is forbidden.

        Args:
            graph: Directed or not. Its nodes become the names. Of parallel edges, the shortest counts.
            weight: The attribute that holds an edge's length. With None, or in a graph whose edges hold no
                numbers at all, each edge has the length 1.

        Returns:
            The tour through all nodes.

        Raises:
            ValueError: ``graph`` is no graph, has too few or too many nodes, or an edge lacks its length.
        """
        roads = graph_matrix(graph, weight, "TSP(distances)", multigraph_weight=min, nonedge=np.inf)
        return cls(roads, names=graph.nodes)

    @property
    def K(self) -> Floats:
        """The Lawler matrix, built anew each time."""
        n = self.size
        check_lawler_size(n)
        K = weigh(np.eye(n, k=1)[:, None, :, None], self.distances[None, 1:, None, 1:]).reshape(n * n, -1)
        first, last = np.arange(n), np.arange(n * n - n, n * n)
        K[first, first] += self.distances[0, 1:]
        K[last, last] += self.distances[1:, 0]
        return K

    def tour(self, assignment: ArrayLike) -> Indices:
        """Read an assignment as a tour.

        Args:
            assignment: The place of each item.

        Returns:
            The cities in the order of their visits, from city 0.

        Raises:
            ValueError: If it is no assignment of this problem.
        """
        return np.concatenate([[0], np.argsort(self.complete(assignment)) + 1])

    def assignment(self, tour: ArrayLike) -> Indices:
        """The inverse of :meth:`tour`.

        Args:
            tour: The cities in the order of their visits, from any start.

        Returns:
            The place of each item.

        Raises:
            ValueError: If the tour does not list each city once.
        """
        cities = as_distinct_indices("tour", tour, length=self.cities, choices=self.cities)
        return np.argsort(np.roll(cities, -cities.argmin())[1:])

    def length(self, tour: ArrayLike) -> float:
        """Measure a tour.

        Args:
            tour: The cities in the order of their visits, from any start.

        Returns:
            Its length, with the way back to its start.

        Raises:
            ValueError: If the tour does not list each city once.
        """
        return self.objective(self.assignment(tour))

    def obstacle(self) -> str | None:
        """Look for a city that no tour can enter and leave. A misspelt name in a list of pairs makes one.

        Returns:
            A sentence that names it. None proves nothing.
        """
        if self.distances.max() < np.inf:
            return None
        roads = self.distances < np.inf
        # The diagonal counts as a road.
        ways_in, ways_out, neighbours = roads.sum(axis=0), roads.sum(axis=1), (roads | roads.T).sum(axis=1)
        for city in np.flatnonzero((ways_in < 2) | (ways_out < 2) | (neighbours < min(3, self.cities)))[:1]:
            name = self.names[city] if self.names else int(city)
            return f"The city {name!r} has too few roads for a tour to pass through it."
        return None

    def __repr__(self) -> str:
        return f"TSP(cities={self.cities})"

    def _treated(self, treatment: Treatment) -> Self:
        distances = treat_tour(self.distances, treatment)
        if distances is None:
            return self
        np.fill_diagonal(distances, 0)
        return self._with(distances=distances)

    def _value(self, permutation: Indices) -> float:
        tour = self.tour(permutation)
        return self.distances[tour, np.roll(tour, -1)].sum()
