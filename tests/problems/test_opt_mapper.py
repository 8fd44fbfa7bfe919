import itertools

import networkx as nx
import numpy as np
import pytest

from qiskit_qap import QAP, TSP, solve
from qiskit_qap.problems import brute_force, from_optimization_problem, to_optimization_problem

mapper = pytest.importorskip("qiskit_addon_opt_mapper")
applications = pytest.importorskip("qiskit_addon_opt_mapper.applications")


def best_by_their_rules(original):
    """The optimum over all bit strings, by that package's own checks."""
    A = np.array([each.linear.to_array() for each in original.linear_constraints])
    states = np.array(list(itertools.product((0, 1), repeat=original.get_num_vars())))
    plausible = states[
        (np.abs(states @ A.T) <= np.abs([c.rhs for c in original.linear_constraints])).all(axis=1)
    ]
    values = [original.objective.evaluate(x) for x in plausible if original.is_feasible(x)]
    return max(values) if original.objective.sense.name == "MAXIMIZE" else min(values)


def assert_same_optimum(original, expected):
    converted = from_optimization_problem(original)
    assignments, objectives = brute_force(converted.problem)
    x = converted.interpret(assignments[0])
    assert original.is_feasible(x)
    assert [objectives[0], original.objective.evaluate(x)] == pytest.approx([expected] * 2)
    return converted.problem


def test_their_tour_of_8_cities_comes_back_optimal_in_their_form():
    tsp = applications.Tsp.create_random_instance(8, seed=1)
    original, converted = tsp.to_optimization_problem(), from_optimization_problem(tsp)
    result = solve(converted.problem, seed=0)
    x = converted.interpret(result.assignment)

    def length(route):
        return sum(tsp.graph.get_edge_data(route[k - 1], route[k]) for k in range(8))

    shortest = min(length((0, *rest)) for rest in itertools.permutations(range(1, 8)))
    assert original.is_feasible(x)
    assert (length(tsp.interpret(x)), original.objective.evaluate(x), result.objective) == (shortest,) * 3
    assert result.circuits == 1


def test_their_missing_roads_are_forbidden():
    graph = nx.Graph()
    graph.add_weighted_edges_from([(0, 1, 2), (1, 2, 3), (2, 3, 4), (3, 0, 5), (0, 2, 1)])
    problem = assert_same_optimum(applications.Tsp(graph).to_optimization_problem(), 14)
    assert problem.distances[1, 3] == np.inf


@pytest.mark.parametrize("sense", ["min", "max"])
@pytest.mark.parametrize(
    ("items", "places", "partial"), [(3, 3, False), (2, 4, False), (4, 2, False), (2, 3, True), (1, 1, False)]
)
def test_the_optimum_survives_the_way_there_and_back(items, places, partial, sense):
    rng = np.random.default_rng(items)
    K = rng.normal(0, 1, (items * places,) * 2)
    K[(rng.random(K.shape) < 0.1) & (items > 1)] = np.inf
    problem = QAP(K, sense, items=items, partial=partial)
    optimum, original = brute_force(problem)[1][0], to_optimization_problem(problem)
    assert best_by_their_rules(original) == pytest.approx(optimum)
    original.objective.constant = 7
    assert_same_optimum(original, optimum + 7)


def test_a_one_way_tour_stays_a_tour():
    distances = np.random.default_rng(0).integers(1, 99, (5, 5)).astype(float)
    distances[0, 2] = np.inf
    problem = TSP(distances)
    back = assert_same_optimum(to_optimization_problem(problem), brute_force(problem)[1][0])
    assert np.array_equal(back.distances, problem.distances)


@pytest.mark.parametrize("seed", range(6))
def test_variables_and_constraints_may_come_in_any_order(seed):
    rng = np.random.default_rng(seed)
    # Two pairs have no variable, and one is fixed.
    pairs = rng.permutation([pair for pair in np.ndindex(3, 4) if pair not in ((0, 3), (2, 0))])
    original = mapper.OptimizationProblem()
    original.binary_var_list(len(pairs))
    sums = [
        (pairs[:, axis] == k, "<=" if axis else "==")
        for axis, count in enumerate((3, 4))
        for k in range(count)
    ]
    sums.append(((pairs == (1, seed % 4)).all(axis=1), "=="))
    for position in rng.permutation(len(sums)):
        original.linear_constraint(2.0 * sums[position][0], sums[position][1], 2)
    original.minimize(1.5, rng.random(len(pairs)), rng.random((len(pairs),) * 2))
    assert_same_optimum(original, best_by_their_rules(original))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda p: p.continuous_var(name="slack"), "'slack' is not binary"),
        (lambda p: p.binary_var("extra"), "'extra' lies in 0 such sums"),
        (lambda p: p.linear_constraint({0: 2, 4: 3}, "<=", 4, "budget"), "'budget' is no sum"),
        (lambda p: p.linear_constraint({0: 1, 4: 1}, ">=", 1, "either"), "'either' is no sum"),
        (lambda p: p.linear_constraint({0: 1, 4: 1}, "==", 1, "one"), "'one' is one equality too many"),
        (lambda p: p.quadratic_constraint({}, {(0, 4): 1}, "<=", 0), "linear constraints"),
        (lambda p: p.remove_linear_constraint("place_1"), "lies in 1 such sums"),
    ],
)
def test_what_is_no_assignment_problem_is_named(spoil, message):
    original = to_optimization_problem(QAP(np.eye(9)))
    spoil(original)
    with pytest.raises(ValueError, match=message):
        from_optimization_problem(original)
