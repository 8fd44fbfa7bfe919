import itertools

import dimod
import networkx as nx
import numpy as np
import pytest
from qiskit.quantum_info import Statevector

from qiskit_qap.problems import (
    FAMILIES,
    QAP,
    TSP,
    all_objectives,
    brute_force,
    normalise,
    permutations,
    random_problems,
    read_solution,
    stack,
    write_solution,
)

KINDS = ["tour", "distance", "flow", "linear", "pair", "coupling", "maximised", "closed place"]


def with_marks(kind, mark, seed, n=5):
    """A problem in which ``mark`` forbids some entries, but none that the identity uses."""
    rng = np.random.default_rng(seed)
    apart = ~np.eye(n, dtype=bool)
    if kind == "tour":
        closed = (rng.random((n + 1, n + 1)) < 0.4) & (np.roll(np.eye(n + 1), 1, axis=1) == 0)
        return TSP(np.where(closed, mark, rng.integers(10, 40, closed.shape)))
    flow = rng.integers(1, 5, (n, n)) * (rng.random((n, n)) < 0.3) * apart
    distance, closed = rng.integers(3, 10, (n, n)) * apart, (rng.random((n, n)) < 0.3) & apart
    if kind == "closed place":
        distance = distance.astype(float)
        distance[-1, :-1] = distance[:-1, -1] = mark
        return QAP.from_flow_distance(1 + flow[1:, 1:], distance)
    if kind in ("distance", "flow"):
        matrices = flow, np.where(closed & (flow == 0) & (np.roll(np.eye(n), 1, axis=1) == 0), mark, distance)
        return QAP.from_flow_distance(*(matrices if kind == "distance" else matrices[::-1]))
    if kind == "linear":
        return QAP.from_flow_distance(flow, distance, linear=np.where(closed, mark, 0))
    K, own = rng.random((n * n, n * n)), np.eye(n, dtype=bool).ravel()
    closed = np.diag(closed.ravel()) if kind == "pair" else (rng.random(K.shape) < 0.03) & ~np.outer(own, own)
    return (
        QAP(np.where(closed, -mark, K), "max")
        if kind == "maximised"
        else QAP(np.where(closed, mark, K), "min")
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_stand_ins_keep_allowed_answers_and_rank_them_first(kind, seed):
    problem = with_marks(kind, np.inf, seed)
    truth = -problem.sign * all_objectives(with_marks(kind, 1e9, seed))[0]
    allowed = truth < 1e8
    assert problem.obstacle() is None
    assert 0 < allowed.sum() < len(truth)
    expected = np.where(allowed, truth, np.inf)
    assert np.allclose(-problem.sign * all_objectives(problem)[0], expected)
    assert np.allclose([-problem.sign * problem.objective(p) for p in permutations(5)], expected)
    assert -problem.sign * brute_force(problem)[1][0] == pytest.approx(expected.min())
    for mark in (1e5, 1e30, np.inf):
        marked = with_marks(kind, mark, seed)
        bounded, softened = (
            np.array([-problem.sign * each.objective(p) for p in permutations(5)])
            for each in (marked.bounded(), marked.softened())
        )
        assert np.allclose(bounded[allowed], truth[allowed])
        assert np.allclose(softened[allowed], truth[allowed])
        assert truth[allowed].max() < bounded[~allowed].min() <= bounded.max() < 1e11
        assert np.allclose(normalise(marked)[1], normalise(problem)[1])
        assert np.allclose(normalise(marked)[0], normalise(problem)[0])


@pytest.mark.parametrize("family", FAMILIES)
def test_ordinary_problems_are_left_alone(family):
    for problem in random_problems(family, 5, 30, seed=0):
        assert problem.softened() is problem.bounded() is problem


def test_roads_between_far_clusters_are_no_penalties():
    rng = np.random.default_rng(0)
    problem = TSP.from_coordinates(np.repeat(1e9 * rng.random((4, 2)), 3, axis=0) + rng.random((12, 2)))
    assert problem.softened() is problem.bounded() is problem


def test_a_batch_shows_models_finite_entries_and_scores_the_true_ones():
    problems = [with_marks("tour", mark, 0) for mark in (20, 1e5, np.inf)]
    batch = stack(problems)[1:]
    assert np.abs(batch.K).max() < 100
    assert np.array_equal(all_objectives(batch), [all_objectives(each)[0] for each in problems[1:]])
    assert np.array_equal(batch[1].K, problems[2].K)


@pytest.mark.parametrize("entries", [np.full((4, 4), np.inf), np.where(np.eye(4, k=1), 1, np.inf)])
def test_a_problem_without_an_allowed_answer_has_finite_stand_ins(entries):
    for problem in (TSP(entries), QAP(entries, "min"), QAP.from_flow_distance(np.ones((4, 4)), entries)):
        assert brute_force(problem)[1][0] == np.inf
        assert np.isfinite([problem.bounded().K, problem.softened().K]).all()


def test_a_plain_obstacle_is_named():
    assert "city 'd' has too few roads" in TSP.from_graph(nx.Graph(["ab", "bc", "ca", "cd"])).obstacle()
    linear = [[0, 0], [np.inf, np.inf]]
    assert "item 1." in QAP.from_flow_distance(np.eye(2), np.eye(2), linear=linear).obstacle()
    assert "item 'b'" in QAP(np.diag(np.ravel(linear, order="F")), item_names="ab").obstacle()


def test_a_graph_forbids_the_roads_that_it_lacks():
    roads = nx.MultiGraph(
        [("a", "b", {"km": 4}), ("a", "b", {"km": 9}), ("b", "c", {"km": 3}), ("a", "c", {"km": 1})]
    )
    roads.add_edges_from([("c", "d"), ("d", "a")], km=20)
    problem = TSP.from_graph(roads, weight="km")
    assert (problem.names, brute_force(problem)[1][0], problem.length([0, 2, 1, 3])) == (
        tuple("abcd"),
        47,
        np.inf,
    )


@pytest.mark.parametrize(("items", "places", "partial"), [(4, 2, False), (3, 2, True), (2, 3, True)])
def test_items_may_stay_without_a_place(tmp_path, items, places, partial):
    K = np.random.default_rng(items).normal(0, 1, (items * places,) * 2)
    problem = QAP(K, "min", items=items, partial=partial, place_names="xyz"[:places])
    values = {}
    for answer in itertools.product(range(-1, places), repeat=items):
        pairs = [place * items + item for item, place in enumerate(answer) if place >= 0]
        if len(set(answer) - {-1}) == len(pairs) and (partial or len(pairs) == places):
            values[answer] = K[np.ix_(pairs, pairs)].sum()
            assert problem.objective(answer) == pytest.approx(values[answer])
    best = problem.trim(brute_force(problem)[0][0])
    assert tuple(best) == min(values, key=values.get)
    assert dimod.ExactSolver().sample(problem.to_bqm()).first.energy == pytest.approx(min(values.values()))
    for name in ("a.json", "a.csv", "a.sln"):
        write_solution(tmp_path / name, problem, best)
        assert read_solution(tmp_path / name, problem).assignment.tolist() == best.tolist()


def test_more_items_than_places_is_the_problem_with_its_roles_swapped():
    rng = np.random.default_rng(0)
    F, D, C = rng.random((5, 5)), rng.random((3, 3)), rng.random((5, 3))
    more, fewer = QAP.from_flow_distance(F, D, linear=C), QAP.from_flow_distance(D, F, linear=C.T)
    assert brute_force(more)[1] == pytest.approx(brute_force(fewer)[1])
    points = rng.random((5, 2))
    matching = QAP.from_points(points, points[[3, 0, 4]] + 7)
    assert matching.trim(brute_force(matching)[0][0]).tolist() == [1, -1, -1, 0, 2]


@pytest.mark.parametrize(
    "problem",
    [*(with_marks(kind, np.inf, 1, n=3) for kind in KINDS), QAP(np.arange(36).reshape(6, 6) % 7, items=2)],
)
def test_the_ising_energy_is_the_objective_and_the_ground_state_is_optimal(problem):
    operator, offset = problem.to_ising()
    states = (2 ** (permutations(3) * 3 + np.arange(3))).sum(axis=1)
    costs = -problem.sign * all_objectives(problem)[0]
    energies = operator.to_matrix(sparse=True).diagonal().real + offset
    assert energies.argmin() in states[np.isclose(costs, costs.min())]
    bare, bare_offset = problem.to_ising(penalty=0)
    for state, cost in zip(states, costs, strict=True):
        energy = Statevector.from_int(state, 2**9).expectation_value(bare).real + bare_offset
        assert energy == pytest.approx(energies[state])
        assert energy == pytest.approx(cost) if cost < np.inf else energy > costs[costs < np.inf].max()


@pytest.mark.parametrize("n", [1, 2, 3, 4])
def test_a_batch_softens_just_what_each_problem_would(n):
    rng, problems = np.random.default_rng(n), []
    for _ in range(300):
        K = rng.random((n * n, n * n)) ** rng.choice([1, 4]) - rng.choice([0, 0.5])
        K *= rng.random(K.shape) < rng.choice([0.1, 1])
        np.fill_diagonal(K, K.diagonal() * rng.choice([0, 1, 20]))
        K[rng.random(K.shape) < rng.choice([0, 0.02, 0.2])] = rng.choice([3, 8, 1e5, 1e300, np.inf])
        problems.append(QAP(K, "min") if rng.random() < 0.5 else QAP(-K, "max"))
    alone = np.array([problem.softened().K for problem in problems])
    assert 0 < sum(problem.softened() is not problem for problem in problems) < len(problems)
    np.testing.assert_array_equal(stack(problems).K, alone)


@pytest.mark.parametrize("n", [1, 2, 3, 5])
def test_a_batch_of_layouts_softens_the_same_as_each_alone(n):
    rng, problems = np.random.default_rng(n), []
    for sense in rng.choice(["min", "max"], 400):
        matrices = rng.random((3, n, n)) ** rng.choice([1, 4]) * (
            rng.random((3, n, n)) > rng.random((3, 1, 1))
        )
        mark = rng.choice([3, 30, 1e6, np.inf]) * (1 if sense == "min" else -1)
        matrices[rng.integers(3)][rng.random((n, n)) < rng.choice([0, 0.1, 0.4])] = mark
        problems.append(QAP.from_flow_distance(*matrices[:2], linear=matrices[2], sense=sense))
    alone = [problem.softened() for problem in problems]
    assert 0 < sum(softened is not problem for softened, problem in zip(alone, problems, strict=True)) < 400
    np.testing.assert_array_equal(stack(problems).K, [softened.K for softened in alone])
