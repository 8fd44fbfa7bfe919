import itertools

import dimod
import networkx as nx
import numpy as np
import pytest
from scipy.optimize import quadratic_assignment

from qiskit_qap.problems import (
    FAMILIES,
    QAP,
    TSP,
    ProblemBatch,
    all_objectives,
    brute_force,
    permutations,
    random_problems,
    stack,
)


def one_hot(assignment, places):
    X = np.zeros((len(assignment), places))
    X[np.arange(len(assignment)), assignment] = 1
    return X.ravel(order="F")


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("size", [1, 2, 5])
def test_every_way_to_an_objective_gives_the_quadratic_form(family, size):
    problems = random_problems(family, size, 3, seed=size)
    orders = list(itertools.permutations(range(size)))
    expected = np.array([[(x := one_hot(p, size)) @ problem.K @ x for p in orders] for problem in problems])
    assert permutations(size).tolist() == [list(p) for p in orders]
    assert np.allclose([[problem.objective(p) for p in orders] for problem in problems], expected)
    assert np.allclose(all_objectives(problems), expected)
    assert np.allclose(stack(problems).objectives([orders] * 3), expected)
    assignments, objectives = brute_force(problems)
    assert np.allclose(
        objectives, expected.max(axis=1) if problems[0].sense == "max" else expected.min(axis=1)
    )
    assert np.allclose(
        [problem.objective(p) for problem, p in zip(problems, assignments, strict=True)], objectives
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_generators_follow_their_seed(family):
    first, again, other = (stack(random_problems(family, 4, 2, seed=seed)).K for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_flows_and_distances_agree_with_scipy_when_both_are_asymmetric():
    rng = np.random.default_rng(0)
    A, B = rng.random((2, 6, 6))
    answer = quadratic_assignment(A, B, options={"rng": rng})
    assert QAP.from_flow_distance(A, B).objective(answer.col_ind) == pytest.approx(answer.fun)


def test_a_tour_and_its_assignment_convert_both_ways():
    rng = np.random.default_rng(0)
    distances, tour = rng.random((7, 7)), rng.permutation(7)
    problem = TSP(distances)
    assert problem.length(tour) == pytest.approx(sum(distances[tour[k - 1], tour[k]] for k in range(7)))
    assert problem.tour(problem.assignment(tour)).tolist() == np.roll(tour, -tour.argmin()).tolist()


def test_a_tour_ignores_its_diagonal():
    assert TSP([[np.inf, 2], [3, np.nan]]).objective([0]) == 5


def test_great_circles_cross_the_date_line():
    distances = TSP.from_latitude_longitude([(0, 179.5), (0, -179.5), (90, 0)]).distances
    assert distances[0, 1:] == pytest.approx([111.195, 10007.56], rel=1e-5)


def test_a_rectangular_k_from_pygmtools_keeps_its_objective():
    pygm = pytest.importorskip("pygmtools")
    rng = np.random.default_rng(0)
    nodes, edges = zip(
        *[(rng.random((n, 2)), pygm.utils.dense_to_sparse(rng.random((n, n)))) for n in (3, 5)], strict=True
    )
    K = pygm.utils.build_aff_mat(nodes[0], edges[0][1], edges[0][0], nodes[1], edges[1][1], edges[1][0])
    X = np.eye(5)[[4, 0, 2]]
    assert QAP(K, items=3).objective([4, 0, 2]) == pytest.approx(
        pygm.utils.compute_affinity_score(X, K), rel=1e-6
    )


def test_a_rectangular_optimum_is_the_best_injection():
    rng = np.random.default_rng(0)
    F, D, C = rng.random((3, 3)), rng.random((5, 5)), rng.random((3, 5))
    injections = map(list, itertools.permutations(range(5), 3))
    best = min((F * D[np.ix_(p, p)]).sum() + C[range(3), p].sum() for p in injections)
    assert brute_force(QAP.from_flow_distance(F, D, linear=C))[1][0] == pytest.approx(best)


def test_points_match_their_turned_copy_among_outliers():
    rng = np.random.default_rng(0)
    points, order = rng.random((6, 2)), rng.permutation(6)
    turned = (points @ [[0.6, 0.8], [-0.8, 0.6]] + 3)[order]
    assert brute_force(QAP.from_points(points[:4], turned))[0][0, :4].tolist() == order.argsort()[:4].tolist()


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_graphs_match_by_an_isomorphism(kind):
    first = kind([("a", "b"), ("b", "c"), ("c", "a"), ("c", "d"), ("d", "e")])
    second = kind([(4, 5), (1, 2), (3, 4), (2, 3), (3, 1)])
    problem = QAP.from_graphs(first, second)
    places = brute_force(problem)[0][0]
    mapping = {node: int(problem.place_names[a]) for node, a in zip(problem.item_names, places, strict=True)}
    assert all(second.has_edge(mapping[u], mapping[v]) for u, v in first.edges)


@pytest.mark.parametrize(("items", "places", "sense"), [(3, 3, "max"), (3, 3, "min"), (2, 4, "min")])
def test_all_local_minima_of_the_dimod_model_are_assignments(items, places, sense):
    K = np.random.default_rng(0).normal(3, 5, (items * places,) * 2)
    problem = QAP(K, sense, items=items)
    samples = dimod.ExactSolver().sample(problem.to_bqm())
    energies = {frozenset(v for v, bit in row.sample.items() if bit): row.energy for row in samples.data()}
    minima = {
        state
        for state, energy in energies.items()
        if all(energies[state ^ {v}] >= energy for v in samples.variables)
    }
    assert minima == {frozenset(enumerate(p)) for p in itertools.permutations(range(places), items)}
    for state in minima:
        assert energies[state] == pytest.approx(
            -problem.sign * problem.objective([a for _, a in sorted(state)])
        )


def test_a_batch_selects_like_an_array_and_iterates_like_a_list():
    problems = random_problems("tsp", 3, 2, seed=0) + random_problems("lawler", 3, 2, seed=0)
    batch = stack(problems)
    assert stack(batch) is batch
    assert [problem.sense for problem in batch] == ["min", "min", "max", "max"]
    assert np.array_equal(batch[np.array([3, 0])].K, [problems[3].K, problems[0].K])
    assert batch[1:3].signs.tolist() == [-1, 1]


def test_a_problem_keeps_its_own_copy():
    K = np.eye(4)
    problem = QAP(K)
    K[:] = 0
    assert problem.objective([0, 1]) == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: QAP(np.ones((5, 5))), r"\(n\*n, n\*n\), not \(5, 5\)"),
        (lambda: QAP(np.ones((4, 9))), r"square matrix, but its shape is \(4, 9\)"),
        (lambda: QAP(np.diag([1, 2, np.nan, 4])), r"K\[2, 2\] is NaN"),
        (lambda: QAP(np.eye(4) * 1j), "complex"),
        (lambda: QAP(np.eye(4), "best"), "'max' or 'min'"),
        (lambda: QAP(np.eye(6), items=3).objective([0, -1, -1]), "must fill all 2 places"),
        (lambda: TSP([[0, -np.inf], [1, 0]]), r"distances\[0, 1\] is -inf"),
        (lambda: QAP.from_flow_distance([[-1]], [[0, np.inf], [1, 0]]), "finite and not negative"),
        (lambda: QAP(np.eye(4), item_names=["a", "a"]), "'a' appears 2 times"),
        (lambda: QAP(np.eye(4)).objective([1, 1]), "lists 1 more than once"),
        (lambda: QAP(np.eye(4)).objective([1, 2]), "from 0 to 1"),
        (lambda: QAP(np.eye(4)).objective([0]), "must list 2 numbers"),
        (lambda: QAP.from_graphs(np.eye(2), np.eye(2)), "NetworkX graph"),
        (lambda: TSP([[0]]), "2 to 10,000 cities"),
        (lambda: TSP.from_latitude_longitude([(120, 30), (0, 0)]), "latitude must lie between"),
        (lambda: stack([]), "at least one"),
        (lambda: stack(np.eye(4)), "Expected QAP objects"),
        (lambda: stack([QAP(np.eye(4)), QAP(np.eye(9))]), r"sizes \[2, 3\]"),
        (lambda: ProblemBatch(np.zeros((2, 4, 4)), [1]), "shapes"),
        (lambda: random_problems("maze", 3, 1), "Unknown family"),
        (lambda: permutations(11), "up to size 10"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_learned_k_makes_a_problem_and_keeps_its_gradient():
    import torch

    K = torch.eye(4, requires_grad=True)
    assert QAP(3 * K).objective([1, 0]) == 6
    assert QAP(K).objective([1, 0]) == 2
    assert K.requires_grad


def test_a_large_k_is_refused_with_its_size():
    with pytest.raises(MemoryError, match=r"12\.8 GB"):
        stack(random_problems("tsp", 200, 1, seed=0))


def test_a_problem_shares_no_matrix_with_its_caller():
    given = np.ones((3, 3)) - np.eye(3)
    view = given[:]
    given.flags.writeable = False
    tour, layout = TSP(given), QAP.from_flow_distance(given, given)
    view[0, 1] = 5
    assert tour.distances[0, 1] == layout.distance[0, 1] == 1
    distances = TSP.from_coordinates(given).distances
    assert type(distances) is np.ndarray and not distances.flags.writeable
    assert not np.shares_memory(TSP(distances).distances, distances)
