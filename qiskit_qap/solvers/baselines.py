"""SciPy's classical heuristics, restarted from random points until the budget is spent."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_qap.problems import QAP, TSP, FlowDistanceQAP
from qiskit_qap.solvers.budget import GRACE_SECONDS, SearchBudget
from qiskit_qap.solvers.result import Result, SolveCall, WorkDone
from qiskit_qap.support import Floats, Indices

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

_DEFAULT_STARTS = 16
# The most iterations of a start of FAQ, as in SciPy, and how many more iterations its set-up is worth.
_FAQ_ITERATIONS, _SETUP_ITERATIONS = 30, 1
# An iteration's time grows with the cube of the size, so timing one on so many rows foretells a larger one's.
_TIMED_CORNER = 400
# SciPy's 2-opt cannot be stopped within a start, whose time grows with the fifth power of the size.
_LARGEST_FOR_TWO_OPT = 64


def faq(call: SolveCall) -> Result:
    """The Fast Approximate QAP algorithm of Vogelstein et al."""
    return _best_of_starts(call, "SciPy's FAQ (no circuit)", _faq_starts(call))


def two_opt(call: SolveCall) -> Result:
    """Exchanges of two items. On a tour, they exchange two cities and reverse nothing."""
    if call.problem.size > _LARGEST_FOR_TWO_OPT:
        raise ValueError(f"SciPy's 2-opt is too slow beyond size {_LARGEST_FOR_TWO_OPT}. Use the method faq.")
    matrices = as_layout(call.problem.bounded(), "SciPy's 2-opt")
    starts = (_run_scipy(call, *matrices, "2opt").col_ind for _ in itertools.count())
    return _best_of_starts(call, "SciPy's 2-opt (no circuit)", starts)


def _faq_starts(call: SolveCall) -> Iterator[Indices]:
    """SciPy cannot be stopped within a start, so each gets only the iterations for which there is time."""
    matrices = as_layout(call.problem.bounded(), "SciPy's FAQ")
    deadline, iterations = (call.time_limit or math.inf) + GRACE_SECONDS, _FAQ_ITERATIONS

    def timed(part: slice, iterations: int) -> tuple[Indices, float]:
        began = call.clock()
        A, B, linear = (matrix[part, part] for matrix in matrices)
        found = _run_scipy(call, A, B, linear, "faq", P0="randomized", maxiter=iterations)
        return found.col_ind, max(call.clock() - began, 1e-9) / (found.nit + _SETUP_ITERATIONS)

    def affordable(pace: float) -> int:
        return int(min((deadline - call.clock()) / pace - _SETUP_ITERATIONS, _FAQ_ITERATIONS))

    if call.time_limit and call.problem.size > _TIMED_CORNER:
        # The first call loads SciPy, so its time is thrown away.
        timed(slice(2), 1)
        pace = timed(slice(_TIMED_CORNER), 1)[1] * (call.problem.size / _TIMED_CORNER) ** 3
        if (needed := pace * (1 + _SETUP_ITERATIONS)) > deadline + 2 * GRACE_SECONDS:
            raise ValueError(f"At this size SciPy's FAQ needs a time limit of about {needed:,.0f} s or more.")
        iterations = max(affordable(pace), 1)
    while iterations > 0:
        places, pace = timed(slice(None), iterations)
        yield places
        iterations = affordable(pace)


def _best_of_starts(call: SolveCall, method: str, starts: Iterator[Indices]) -> Result:
    """The best of SciPy's permutations until the time limit, or of 16 without one."""
    problem, work = call.problem, WorkDone()
    budget = SearchBudget(None if call.time_limit else _DEFAULT_STARTS, call.time_limit, call.clock)

    def attempts() -> Iterator[tuple[Indices, int]]:
        assignments = map(problem.assignment, starts) if isinstance(problem, TSP) else starts
        for best in itertools.accumulate(assignments, partial(max, key=call.merit)):
            work.starts += 1
            yield best, 1

    return call.run_until_spent(budget, attempts(), method, work)


def _run_scipy(
    call: SolveCall, A: Floats, B: Floats, linear: Floats, method: str, **options: Any
) -> OptimizeResult:
    from scipy.optimize import quadratic_assignment

    n = len(A)
    if linear.any():
        # SciPy takes no linear term. So each place gets a twin with a fixed item, whose flows are that term.
        A, B = (np.pad(np.hstack(pair), ((0, n), (0, 0))) for pair in ((A, linear), (B, np.eye(n))))
        options["partial_match"] = np.arange(n, 2 * n).repeat(2).reshape(n, 2)
    found = quadratic_assignment(
        A, B, method, {"maximize": call.problem.sense == "max", "rng": call.rng, **options}
    )
    found.col_ind = found.col_ind[:n]
    return found


def as_layout(problem: QAP, name: str) -> tuple[Floats, Floats, Floats]:
    """Flows, distances and the linear term. For a tour, the items are positions and the places cities."""
    if isinstance(problem, TSP):
        no_term = np.broadcast_to(0.0, problem.distances.shape)
        return np.roll(np.eye(problem.cities), 1, axis=1), problem.distances, no_term
    if not isinstance(problem, FlowDistanceQAP):
        raise ValueError(f"{name} takes tours, and flows with distances, but not K.")
    return problem.flow, problem.distance, problem.linear


def import_baseline(package: str, need: str) -> Any:
    """A package of the extra ``baselines``, or an error that states the ``need`` and how to meet it."""
    try:
        return import_module(package)
    except ModuleNotFoundError as error:
        raise ValueError(f"{need}. In the project's folder, run: pip install '.[baselines]'") from error
