import json
from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

from qiskit_qap import QAP, TSP, quadratic_assignment, read_problem, solve
from qiskit_qap.problems import random_problems
from qiskit_qap.solvers import UniformShots
from qiskit_qap.support import RunError

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMED = QAP.from_flow_distance(
    [[0, 1, 0], [0, 0, 2], [0, 0, 0]],
    [[0, 1, np.inf], [1, 0, 2], [4, 2, 0]],
    linear=[[0, 0, 0], [0, 0, 0], [0, np.inf, 0]],
    item_names=["saw", "lathe", "drill"],
    place_names=["north", "south", "east"],
)


def with_forbidden(rng, values, share, worst):
    return np.where(rng.random(values.shape) < share, worst, values)


def any_problem(rng):
    """Of any form, shape and sense, often with forbidden entries."""
    items, places = rng.integers(1, 5, 2)
    sense, share = rng.choice(["min", "max"]), rng.choice([0, 0.1, 0.4])
    worst, form = np.inf if sense == "min" else -np.inf, rng.integers(3)
    if form == 0:
        return TSP(with_forbidden(rng, rng.random((items + 2, items + 2)), share / 2, np.inf))
    linear = with_forbidden(rng, rng.normal(size=(items, places)), share, worst)
    if form == 1:
        flow, distance = rng.normal(size=(items, items)), rng.normal(size=(places, places))
        return QAP.from_flow_distance(flow, distance, linear=linear, sense=sense)
    K = with_forbidden(rng, rng.normal(size=(items * places,) * 2), share / 8, worst)
    np.fill_diagonal(K, linear.T.ravel())
    return QAP(K, sense, items=items, partial=items + places < 7 and rng.random() < 0.4)


def best_merit(problem, fixed):
    answers = {tuple(problem.trim(each)) for each in permutations(range(problem.size))}
    kept = (each for each in answers if all(each[item] == place for item, place in fixed.items()))
    return max(problem.sign * problem.objective(each) for each in kept)


@pytest.mark.parametrize("seed", range(4))
def test_the_optimum_with_pins_is_that_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    for _ in range(100):
        problem = any_problem(rng)
        answer = problem.trim(rng.permutation(problem.size))
        fixed = {item: answer[item] for item in range(problem.items) if rng.random() < 0.3}
        if (merit := best_merit(problem, fixed)) == -np.inf:
            with pytest.raises((ValueError, RunError), match=r"[Nn]o allowed answer"):
                solve(problem, fixed=fixed, method="exact")
        else:
            result = solve(problem, fixed=fixed, method="exact")
            assert problem.sign * result.objective == pytest.approx(merit)
            assert all(result.assignment[item] == place for item, place in fixed.items())


@pytest.mark.parametrize("through_forbidden_pairs", [False, True])
def test_five_free_items_of_thirty_take_one_circuit(through_forbidden_pairs):
    rng = np.random.default_rng(0)
    flow, distance, places = rng.random((30, 30)), rng.random((30, 30)), rng.permutation(30)
    linear, fixed = np.zeros((30, 30)), dict(enumerate(places[:25]))
    if through_forbidden_pairs:
        linear[:25] = np.inf
        linear[range(25), places[:25]], fixed = 0, None
    problem = QAP.from_flow_distance(flow, distance, linear=linear)
    result = solve(problem, fixed=fixed, seed=0)
    optimum = min(problem.objective([*places[:25], *rest]) for rest in permutations(places[25:]))
    assert (result.circuits, result.objective) == (1, pytest.approx(optimum))


@pytest.mark.parametrize(
    ("method", "family"),
    [*product(["model", "mean-field", "tabu", "2-opt"], ["tsp", "flow-distance"]), ("faq", "flow-distance")],
)
def test_every_kind_of_method_finds_the_optimum_beside_pins(method, family):
    [problem], fixed, seen = random_problems(family, 6, 1, seed=1), {0: 4, 3: 1}, []
    result = solve(problem, method=method, fixed=fixed, seed=0, callback=seen.append)
    assert problem.sign * result.objective == pytest.approx(best_merit(problem, fixed))
    assert not seen or seen[-1].objective == pytest.approx(result.objective)


@pytest.mark.parametrize("family", ["tsp", "flow-distance", "lawler"])
@pytest.mark.parametrize("options", [{"subproblem_size": 3, "subproblems": 4}, {"shots": 1}])
def test_an_answer_is_never_worse_than_its_start(family, options):
    [problem] = random_problems(family, 7, 1, seed=2)
    best = solve(problem, method="exact")
    fixed = {2: best.assignment[2]}
    result = solve(problem, method="uniform", start=best.assignment, fixed=fixed, seed=0, **options)
    assert (result.objective, result.start_objective) == pytest.approx((best.objective, best.objective))
    assert result.method == "the start, on which uniform shots (no circuit) did not improve"


def test_a_search_goes_on_from_a_start_by_name():
    problem = read_problem(EXAMPLES / "capitals.csv")
    start = solve(problem, method="random-insertion", seed=0)
    seen = []
    result = solve(problem, start=start.names, subproblems=1, seed=0, callback=seen.append)
    assert (result.starts, result.start_objective) == (1, start.objective)
    assert seen[0].objective <= start.objective + 1e-9


def test_less_than_the_model_takes_needs_no_circuit():
    class OnlyFour(UniformShots):
        sizes = range(4, 5)

    [problem] = random_problems("lawler", 4, 1, seed=3)
    result = solve(problem, model=OnlyFour(), fixed={1: 2})
    assert problem.sign * result.objective == pytest.approx(best_merit(problem, {1: 2}))
    assert "brute force" in result.method


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": {"saw": "north", "lathe": 0}}, "items 'saw' and 'lathe' both at place 'north'"),
        ({"fixed": {"saw": "north", 0: "east"}}, "item 'saw' two places"),
        ({"fixed": {"drill": "south"}}, "item 'drill' at place 'south' is forbidden"),
        ({"fixed": {"saw": "north", "lathe": "east"}}, "'north' together with item 'lathe' at place 'east'"),
        ({"fixed": {"saw": None}}, "more items without a place"),
        ({"fixed": {"mill": 0}}, "no item 'mill'"),
        ({"fixed": {0: 3}}, "no place 3"),
        ({"fixed": [(0, 1)]}, "must map items to places"),
        ({"fixed": {0: 1}, "start": ["north", "south", "east"]}, "but fixed has item 'saw' at place 'south'"),
        ({"start": {"saw": "north"}}, "no entry for item 'lathe'"),
        ({"start": [0, 0, 1]}, "more than once"),
    ],
)
def test_contradictions_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        solve(NAMED, **options)


def test_items_that_compete_for_too_few_places_are_named():
    linear = np.where([[1, 1, 0, 0], [1, 1, 1, 1], [1, 1, 0, 0], [1, 1, 0, 0]], 0, np.inf)
    problem = QAP.from_flow_distance(np.ones((4, 4)), np.ones((4, 4)), linear=linear, item_names="abcd")
    with pytest.raises(RunError, match="items 'a', 'c', 'd'"):
        solve(problem)


def test_the_command_takes_pins_and_a_start_from_solution_files(cli, tmp_path):
    workshop = EXAMPLES / "workshop_flows.csv", "--distances", EXAMPLES / "workshop_distances.csv"
    problem = read_problem(workshop[0], distances=workshop[2])
    pins, answer = tmp_path / "pins.csv", tmp_path / "answer.csv"
    pins.write_text(f"item,place\n{problem.item_names[1]},{problem.place_names[3]}\n")
    pinned = json.loads(cli("solve", *workshop, "--fixed", pins, "--out", answer, "--json").out)
    assert -pinned["objective"] == pytest.approx(best_merit(problem, {1: 3}))
    freed = json.loads(cli("solve", *workshop, "--start", answer, "--json").out)
    assert freed["start_objective"] == pinned["objective"] >= freed["objective"]


def test_the_command_pins_cities_to_stops(cli, tmp_path):
    problem, pins = read_problem(EXAMPLES / "capitals.csv"), tmp_path / "pins.csv"
    pins.write_text(f"stop,city\n1,{problem.names[0]}\n5,{problem.names[2]}\n", encoding="utf-8")
    run = cli("solve", EXAMPLES / "capitals.csv", "--fixed", pins, "--subproblems", 50, "--json")
    assert json.loads(run.out)["tour"][4] == 2
    pins.write_text(f"stop,city\n1,{problem.names[2]}\n", encoding="utf-8")
    assert "Stop 1 is always" in cli("solve", EXAMPLES / "capitals.csv", "--fixed", pins).err


@pytest.mark.parametrize("maximize", [False, True])
def test_scipys_call_gives_the_optimum_with_its_fixed_pairs(maximize):
    A, B = np.random.default_rng(4).integers(9, size=(2, 6, 6))
    options = {"maximize": maximize, "partial_match": [[4, 0]], "rng": np.random.default_rng(0)}
    found = quadratic_assignment(A, B, options=options)
    scores = [(A * B[np.ix_(p, p)]).sum() for p in permutations(range(6)) if p[4] == 0]
    assert isinstance(found, scipy.optimize.OptimizeResult)
    assert found.fun == (max if maximize else min)(scores) == (A * B[np.ix_(*[found.col_ind] * 2)]).sum()
    assert (found.col_ind[4], found.nit, found.result.circuits) == (0, 1, 1)


def test_scipys_guesses_become_the_start_and_its_methods_stay_its_own():
    A, B = np.random.default_rng(5).random((2, 7, 7))
    faq = scipy.optimize.quadratic_assignment(A, B)
    assert quadratic_assignment(A, B, "FAQ").fun == faq.fun
    for guess in ({"partial_guess": list(enumerate(faq.col_ind))}, {"P0": np.eye(7)[faq.col_ind]}):
        found = quadratic_assignment(A, B, "uniform", {"shots": 1, **guess})
        assert found.fun <= found.result.start_objective == pytest.approx(faq.fun)
    with pytest.warns(scipy.optimize.OptimizeWarning, match="shot"):
        quadratic_assignment(A, B, "uniform", {"shot": 1})
    with pytest.raises(ValueError, match="square"):
        quadratic_assignment(A[:3], B)
