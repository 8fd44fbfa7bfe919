"""How many sub-problems a problem needs."""

from __future__ import annotations

from qiskit_qap.problems import QAP, TSP, PointsQAP, SparseQAP

_FEWEST_SUBPROBLEMS, MOST_SUBPROBLEMS = 4_000, 250_000
# The start of a partial matching or of two point sets leaves little to do, so their search is shorter.
_SUBPROBLEMS_FOR_A_CANDIDATE, _MOST_AFTER_A_GOOD_START = 5, 25_000


def candidate_count(problem: QAP) -> int:
    """The pairs of an item and a place among which a search chooses."""
    return max(len(problem.linear), 1) if isinstance(problem, SparseQAP) else problem.items * problem.places


def default_subproblems(problem: QAP) -> int:
    """The default budget of a search."""
    candidates = candidate_count(problem)
    if isinstance(problem, TSP):
        wanted = problem.size**3 // 2
    elif problem.partial or isinstance(problem, PointsQAP):
        wanted = min(_SUBPROBLEMS_FOR_A_CANDIDATE * candidates, _MOST_AFTER_A_GOOD_START)
    else:
        wanted = candidates**2 // 4
    return min(max(wanted, _FEWEST_SUBPROBLEMS), MOST_SUBPROBLEMS)
