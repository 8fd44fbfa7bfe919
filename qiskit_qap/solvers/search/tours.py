"""Annealing over tours: a sub-problem reorders the pieces of a tour that is cut in a few nearby places."""

from __future__ import annotations

import numpy as np

from qiskit_qap.problems import TSP, ProblemBatch, Proposals
from qiskit_qap.solvers.search import tour_kernels as kernels
from qiskit_qap.solvers.search.greedy import LARGEST_RANDOM_START, greedy_tour
from qiskit_qap.support import Floats, Indices

# How many of a city's nearest others a cut may lead to, and how many of them measure the typical step.
_NEIGHBOURS, _NEIGHBOURS_FOR_A_STEP = 40, 9
# In each round, a chain gets one sub-problem for every so many cities. With more, a move would too often
# remove the cut edges of the same round's other sub-problems.
_CITIES_FOR_A_SUBPROBLEM = 6
# Once a chain has had so many sub-problems for each city, a further chain gains more than a longer anneal.
_SUBPROBLEMS_FOR_A_CITY = 100
# What a sub-problem's first cut edge pays for staying, in typical steps.
_STAY_PENALTY = 2.5
_ROWS_AT_ONCE = 128


class TourSearch:
    """The :class:`~qiskit_qap.solvers.search.decomposition.Search` for a TSP."""

    def __init__(self, problem: TSP, size: int, rng: np.random.Generator) -> None:
        self._problem, self._size, self._rng = problem, size, rng
        distances = problem.distances
        near = np.array([_nearest(row, city) for city, row in enumerate(distances)])
        nearest = np.take_along_axis(distances, near, axis=1)
        self._roads = kernels.Roads(distances, near, nearest, is_symmetric(distances))
        ordinary = nearest == np.take_along_axis(problem.softened().distances, near, axis=1)
        self._step = _typical_step(nearest[:, :_NEIGHBOURS_FOR_A_STEP], ordinary[:, :_NEIGHBOURS_FOR_A_STEP])
        self.stay_penalty = _STAY_PENALTY * self._step
        self.greedy = problem.size > LARGEST_RANDOM_START

    def chains_for(self, round_size: int, subproblems: int) -> float:
        cities = max(round_size * _CITIES_FOR_A_SUBPROBLEM, subproblems / _SUBPROBLEMS_FOR_A_CITY)
        return cities / self._problem.cities

    def temperatures(self, subproblems: float) -> tuple[float, float]:
        # A short anneal starts cooler, since it has no time to repair a tour that heat has scrambled.
        hot = min(0.28 * (subproblems / self._problem.cities) ** 0.5, 4.0)
        return hot, min(hot / 6, 0.25)

    def start(self, chains: int, given: Indices | None = None) -> None:
        distances, near, _, symmetric = self._roads
        if given is not None:
            cities = np.tile(self._problem.tour(given), (chains, 1))
        elif self.greedy:
            cities = np.tile(greedy_tour(distances, near, symmetric), (chains, 1))
        else:
            cities = np.array([self._rng.permutation(len(distances)) for _ in range(chains)])
        lengths = distances[cities, np.roll(cities, -1, axis=1)].sum(axis=1)
        self.chains = kernels.Tours(cities, cities.argsort(axis=1), lengths, cities.copy(), lengths.copy())

    def pose(self, allowances: Floats) -> ProblemBatch:
        count, cuts, self._allowances = len(allowances), self._size + 1, self._step * allowances
        self.pieces = kernels.Pieces(
            *(np.empty((count, width), dtype=np.intp) for width in (2 * cuts, cuts, cuts))
        )
        kernels.cut(self._roads, self.chains, self._allowances, self._rng, self.pieces)
        K = np.zeros((count, self._size**2, self._size**2))
        kernels.extract(self._roads.distances, self.pieces, self.stay_penalty, self._allowances, K)
        return ProblemBatch(K, np.full(count, -1.0))

    def apply(self, proposals: Proposals) -> int:
        posed, shots = (self._roads, self.chains, self.pieces), (proposals.assignments, proposals.kept)
        return kernels.apply_shots(*posed, *shots, self.stay_penalty, self._allowances)

    def assignment(self, state: Indices) -> Indices:
        return self._problem.assignment(state)


def is_symmetric(distances: Floats) -> bool:
    """Whether the matrix equals its transpose but for rounding. Strips save a second matrix."""
    strips = (slice(first, first + _ROWS_AT_ONCE) for first in range(0, len(distances), _ROWS_AT_ONCE))
    pairs = ((distances[rows, : rows.stop], distances[: rows.stop, rows].T) for rows in strips)
    return all(np.array_equal(*pair) or np.allclose(*pair, rtol=1e-9, atol=0) for pair in pairs)


def _nearest(distances: Floats, city: int) -> Indices:
    """The other cities that are closest to ``city``, closest first."""
    reach = np.partition(distances, min(_NEIGHBOURS, len(distances) - 1))[: _NEIGHBOURS + 1].max()
    within = np.flatnonzero(distances <= reach)
    # Ties go to the cities that follow this one in number. Otherwise all cities would list the same few.
    within = np.concatenate([within[within > city], within[within < city]])
    return within[np.argsort(distances[within], kind="stable")[:_NEIGHBOURS]]


def _typical_step(nearest: Floats, ordinary: np.ndarray) -> float:
    """What it usually costs to leave a city by another short edge than its shortest, penalties aside."""
    detours = (nearest - nearest[:, :1]).sum(axis=1, where=ordinary) / np.maximum(ordinary.sum(axis=1), 1)
    return float(np.median(detours[detours > 0])) if (detours > 0).any() else 0.0
