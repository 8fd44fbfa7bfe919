"""The classical baseline for tours: the Lin-Kernighan search of the package fast-tsp."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.problems import TSP
from qiskit_qap.solvers.baselines import import_baseline
from qiskit_qap.solvers.result import Result, SolveCall
from qiskit_qap.solvers.search.tours import is_symmetric

_METHOD = "fast-tsp (no circuit)"
_DEFAULT_SECONDS, _SHORTEST_SECONDS = 2.0, 0.01
# The package takes whole numbers up to this as distances.
_LONGEST = 2**16 - 1
# If some roads are penalties, they become so many times as long as the longest ordinary road.
_PENALTY_FACTOR = 8
_ROWS_AT_ONCE = 128


def specialist_tour(call: SolveCall) -> Result:
    """One run of fast-tsp. It takes no seed, and reports no progress."""
    problem = call.problem
    if not isinstance(problem, TSP):
        raise ValueError("fast-tsp builds tours, and this problem is no TSP. Use the method tabu.")
    fast_tsp = import_baseline("fast_tsp", "The method fast-tsp needs that package")
    symmetric = is_symmetric(problem.distances)
    distances = _symmetric_distances(problem) if symmetric else _doubled_distances(problem)
    seconds = max(call.time_limit - call.clock(), _SHORTEST_SECONDS) if call.time_limit else _DEFAULT_SECONDS
    tour = np.array(fast_tsp.find_tour(distances, seconds, stop_when_converged=call.time_limit is None))
    if not symmetric:
        tour = tour[tour < problem.cities]
        tour = min(tour, tour[::-1], key=problem.bounded().length)
    return Result(problem=problem, assignment=problem.assignment(tour), method=_METHOD, starts=1)


def _symmetric_distances(problem: TSP) -> NDArray[np.int32]:
    distances = _whole_numbers(problem, _LONGEST)
    # Rounding must not tell the two directions apart.
    return np.maximum(distances, distances.T)


def _doubled_distances(problem: TSP) -> NDArray[np.int32]:
    """A symmetric tour on two copies of each city that stands for an asymmetric one (Jonker and Volgenant).

    A city is entered at one copy and left from the other. The road between the copies is free. All others
    cost so much more that a good tour takes every free one.
    """
    roads = _whole_numbers(problem, _LONGEST // 2) + np.int32(_LONGEST // 2)
    np.fill_diagonal(roads, 0)
    barred = np.full_like(roads, _LONGEST)
    np.fill_diagonal(barred, 0)
    return np.block([[barred, roads.T], [roads, barred]])


def _whole_numbers(problem: TSP, longest: int) -> NDArray[np.int32]:
    """The distances scaled to whole numbers up to ``longest``, in strips so that no float copy is held."""
    softened = problem.softened()
    low, span = softened.distances.min(), np.ptp(softened.distances)
    scale = (longest if softened is problem else longest // _PENALTY_FACTOR) / (span or 1)
    numbers = np.empty((problem.cities, problem.cities), dtype=np.int32)
    for first in range(0, len(numbers), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        numbers[rows] = np.minimum(np.rint((problem.distances[rows] - low) * scale), longest)
    np.fill_diagonal(numbers, 0)
    return numbers
