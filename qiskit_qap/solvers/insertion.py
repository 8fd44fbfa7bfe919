"""The insertion heuristics for tours, of Rosenkrantz, Stearns and Lewis."""

from __future__ import annotations

import numpy as np

from qiskit_qap.problems import TSP
from qiskit_qap.solvers.result import Result, SolveCall
from qiskit_qap.support import Floats, Indices


def by_insertion(rule: str, call: SolveCall) -> Result:
    """One tour, grown from city 0 by the rule ``"nearest"``, ``"random"`` or ``"farthest"``."""
    problem, method = call.problem, f"{rule} insertion (no circuit)"
    if not isinstance(problem, TSP):
        raise ValueError(f"{rule.capitalize()} insertion builds tours, and this problem is no TSP.")
    tour = insertion_tour(problem.bounded().distances, rule, call.rng)
    return Result(problem=problem, assignment=problem.assignment(tour), method=method, starts=1)


def insertion_tour(distances: Floats, rule: str, rng: np.random.Generator) -> Indices:
    """Take the city that ``rule`` picks by its distance from the tour, and put it where it adds least.

    >>> line = np.abs(np.subtract.outer([0, 3, 1, 2], [0, 3, 1, 2]))
    >>> insertion_tour(line, "farthest", np.random.default_rng(0)).tolist()
    [0, 2, 3, 1]
    """
    tour, waiting = np.array([0]), np.arange(1, len(distances))
    away = np.full(len(distances), np.inf)
    city = 0
    while len(waiting):
        away = np.minimum(away, np.minimum(distances[city], distances[:, city]))
        if rule == "random":
            city = rng.choice(waiting)
        else:
            city = waiting[away[waiting].argmin() if rule == "nearest" else away[waiting].argmax()]
        following = np.roll(tour, -1)
        detours = distances[tour, city] + distances[city, following] - distances[tour, following]
        tour, waiting = np.insert(tour, detours.argmin() + 1, city), waiting[waiting != city]
    return tour
