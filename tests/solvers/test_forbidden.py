import json
import sys
from pathlib import Path

import numpy as np
import pytest

from qiskit_qap import QAP, TSP, read_problem, solve
from qiskit_qap.problems import Proposals, brute_force, random_problems
from qiskit_qap.problems.enumeration import best_allowed
from qiskit_qap.support import RunError

CASES = Path(__file__).parents[1] / "problems" / "cases"
MARKS = [1e5, 1e30, np.inf]


def sparse_roads(cities, share, seed):
    """Distances, and which roads are closed. Those of one tour stay open."""
    rng = np.random.default_rng(seed)
    closed, ring = np.triu(rng.random((cities, cities)) < share, 1), rng.permutation(cities)
    closed |= closed.T
    closed[ring, np.roll(ring, 1)] = closed[np.roll(ring, 1), ring] = False
    return TSP.from_coordinates(100 * rng.random((cities, 2))).distances, closed


@pytest.mark.parametrize("method", ["model", "hungarian", "exact", "tabu", "2-opt", "fast-tsp"])
def test_a_closed_road_does_not_cost_the_optimum(method):
    assert solve(read_problem(CASES / "closed_road.csv"), method=method, seed=0).objective == 199


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize("options", [{}, {"subproblem_size": 5, "subproblems": 300}])
def test_small_tours_with_closed_roads_are_solved(mark, options):
    for seed, share in enumerate([0.1, 0.5, 0.9]):
        distances, closed = sparse_roads(7, share, seed)
        problem = TSP(np.where(closed, mark, distances))
        assert solve(problem, seed=0, **options).objective == pytest.approx(brute_force(problem)[1][0])


@pytest.mark.parametrize("mark", MARKS)
@pytest.mark.parametrize("cities", [30, 120])
def test_the_search_finds_the_only_open_tour(mark, cities):
    distances, closed = sparse_roads(cities, 1, 0)
    result = solve(TSP(np.where(closed, mark, distances)), method="exact", subproblems=2000, seed=0)
    assert result.objective == pytest.approx(distances[~closed].sum() / 2)


@pytest.mark.parametrize(("seed", "best_known"), [(0, 401), (1, 348), (2, 511)])
@pytest.mark.parametrize("big", [1e9, 1e16, sys.maxsize, 1e30, np.inf])
def test_a_huge_distance_loses_no_small_term_and_progress_is_true(seed, best_known, big):
    rng = np.random.default_rng(seed)
    flow = rng.integers(0, 10, (12, 12)) * (rng.random((12, 12)) < 0.25)
    distance, forbidden = rng.integers(1, 10, (12, 12)), np.triu(rng.random((12, 12)) < 0.08, 1)
    problem = QAP.from_flow_distance(flow, np.where(forbidden, float(big), distance))
    for options in ({"method": "exact", "subproblems": 2000}, {"method": "tabu"}):
        seen = []
        result = solve(problem, seed=0, callback=seen.append, **options)
        assert result.objective == seen[-1].objective == best_known


def test_progress_shows_the_users_own_number_while_a_penalty_is_paid():
    distances, closed = sparse_roads(30, 1, 0)
    seen = []
    problem = TSP(np.where(closed, 1e30, distances))
    result = solve(problem, method="uniform", subproblems=5, seed=0, callback=seen.append)
    assert result.start_objective >= seen[-1].objective == result.objective >= 1e30


def test_a_forbidden_start_is_null_in_json(tmp_path):
    distances, closed = sparse_roads(30, 0.9, 0)
    result = solve(TSP(np.where(closed, np.inf, distances)), method="exact", subproblems=2000, seed=0)
    result.save(tmp_path / "tour.json")
    assert result.start_objective == np.inf
    assert json.loads((tmp_path / "tour.json").read_text())["start_objective"] is None


@pytest.mark.parametrize("options", [{}, {"subproblem_size": 4}, {"method": "tabu"}, {"method": "qubo"}])
def test_forbidden_pairs_of_a_maximised_problem_are_avoided(options):
    K = random_problems("lawler", 5, 1, seed=0)[0].K.copy()
    K[np.random.default_rng(0).random(K.shape) < 0.08] = -np.inf
    problem = QAP(K, "max")
    assert solve(problem, seed=0, **options).objective == pytest.approx(brute_force(problem)[1][0])


@pytest.mark.parametrize("method", ["model", "tabu", "faq", "fast-tsp", "qubo", "farthest-insertion", "rrwm"])
@pytest.mark.parametrize("half", [3, 6])
def test_two_islands_have_no_allowed_tour(method, half):
    islands = np.where(np.kron(np.eye(2), np.ones((half, half))), 1.0, np.inf)
    with pytest.raises(RunError, match=r"No allowed answer was found.*forbidden road"):
        solve(TSP(islands), method=method, seed=0)


def test_a_plain_obstacle_is_named_before_any_search():
    distances = np.ones((12, 12))
    distances[3] = np.inf
    with pytest.raises(RunError, match=r"There is no allowed answer\. The city 3"):
        solve(TSP(distances), time_limit=1000)


@pytest.mark.parametrize("seed", range(20))
def test_backtracking_finds_the_optimum_where_few_answers_are_allowed(seed):
    rng = np.random.default_rng(seed)
    K = np.where(rng.random((30, 30)) < 0.2, np.inf, rng.normal(size=(30, 30)))
    problem = QAP(K, "min", items=5)
    answer, optimum = best_allowed(problem), brute_force(problem)[1][0]
    assert (np.inf if answer is None else problem.objective(answer)) == pytest.approx(optimum)


class Stubborn:
    name, sizes = "a stubborn circuit", range(1, 9)

    def propose(self, problems, *, shots, seed=None):
        return Proposals(np.arange(problems.size)[None, None], np.ones((1, 1), dtype=bool), circuits=1)


def test_the_default_solve_backtracks_if_the_circuit_misses_the_only_allowed_answer():
    hidden = np.random.default_rng(0).permutation(8)
    vertices = hidden * 8 + np.arange(8)
    K = np.where(np.eye(64), 0, np.inf)
    K[np.ix_(vertices, vertices)] = 1
    result = solve(QAP(K, "min"), model=Stubborn())
    assert result.assignment.tolist() == hidden.tolist()
    assert result.method.startswith("backtracking (no circuit)")
    with pytest.raises(RunError, match="No allowed answer"):
        solve(QAP(K, "min"), model=Stubborn(), shots=1)
