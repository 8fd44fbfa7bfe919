import numpy as np
import pytest

from qiskit_qap import solve
from qiskit_qap.problems import QAP, TSP, Proposals, all_objectives, permutations, random_problems
from qiskit_qap.solvers import ExactSolutions, UniformShots
from qiskit_qap.solvers.search.assignments import AssignmentSearch
from qiskit_qap.solvers.search.greedy import greedy_tour
from qiskit_qap.solvers.search.tours import TourSearch


def assignment_problem(kind, rng):
    if kind == "lawler":
        return QAP(rng.normal(size=(64, 64)), "max")
    items = 6 if kind == "rectangular" else 8
    return QAP.from_flow_distance(
        rng.normal(size=(items, items)), rng.random((8, 8)), linear=rng.random((items, 8))
    )


def edges(tour, symmetric):
    return {(frozenset if symmetric else tuple)((tour[k - 1], tour[k])) for k in range(len(tour))}


@pytest.mark.parametrize("kind", ["lawler", "flow-distance", "rectangular"])
@pytest.mark.parametrize("size", [2, 4])
@pytest.mark.parametrize("allowance", [0, 1e6])
def test_a_subproblem_prices_acceptable_moves_as_the_whole_problem_does(kind, size, allowance):
    rng = np.random.default_rng(size)
    problem = assignment_problem(kind, rng)
    search = AssignmentSearch(problem, size, rng)
    search.start(2)
    for _ in range(5):
        batch = search.pose(np.full(4, allowance))
        for row, costs in enumerate(all_objectives(batch)):
            whole = np.tile(search.chains.places[row % 2], (len(costs), 1))
            whole[:, search.items[row]] = search.slots[row][permutations(size)]
            expected = -problem.sign * np.array([problem.objective(p) for p in whole])
            expected += search.stay_penalty * (permutations(size)[:, 0] == 0)
            acceptable = (expected <= expected[0]) | (allowance > 0)
            assert np.allclose((costs - costs[0])[acceptable], (expected - expected[0])[acceptable])
            assert (costs[~acceptable] >= costs[0] - 1e-9).all()
        moves = search.apply(UniformShots().propose(batch, shots=8, seed=rng))
        assert moves or not allowance
        assert search.chains.best_cost[0] == pytest.approx(
            -problem.sign * problem.objective(search.chains.best[0])
        )


def test_subproblems_hold_gains_that_no_exchange_finds():
    problem, rng = random_problems("sparse-flow", 20, 1, seed=0)[0], np.random.default_rng(0)
    search, improved = AssignmentSearch(problem, 5, rng), 0
    for _ in range(5):
        search.start(1)
        exchanges = AssignmentSearch(problem, 2, rng)
        exchanges.start(1)
        exchanges.chains = search.chains
        for _ in range(20):
            exchanges.apply(ExactSolutions().propose(exchanges.pose(np.zeros(64)), shots=2))
        before = search.chains.best_cost[0]
        search.apply(ExactSolutions().propose(search.pose(np.zeros(64)), shots=16))
        improved += search.chains.best_cost[0] < before - 1e-9
    assert improved >= 4


@pytest.mark.parametrize("family", ["tsp", "asymmetric-tsp"])
@pytest.mark.parametrize(("cities", "size"), [(4, 2), (7, 5), (15, 5), (15, 3), (60, 7)])
def test_a_shot_makes_the_tour_that_its_subproblem_priced(family, cities, size):
    rng = np.random.default_rng(cities)
    problem, symmetric = random_problems(family, cities - 1, 1, seed=rng)[0], family == "tsp"
    search = TourSearch(problem, size, rng)
    search.start(1)
    search.stay_penalty = 0.0
    for _ in range(100):
        before, batch = search.chains.cities[0].copy(), search.pose(np.array([1e9]))
        shot = UniformShots().propose(batch, shots=1, seed=rng)
        cut = search.pieces.end_cities[0].reshape(-1, 2)
        expected = (
            problem.length(before)
            - problem.distances[*cut.T].sum()
            + batch.objectives(shot.assignments).item()
        )
        moves, after = search.apply(shot), search.chains.cities[0]
        assert problem.length(after) == pytest.approx(expected) == search.chains.cost[0]
        assert moves == (edges(after, symmetric) != edges(before, symmetric))


@pytest.mark.parametrize("family", ["tsp", "asymmetric-tsp", "flow-distance", "lawler"])
def test_moves_that_overtake_each_other_never_make_a_cold_chain_worse(family):
    rng = np.random.default_rng(0)
    problem = random_problems(family, 25 if "tsp" in family else 12, 1, seed=rng)[0]
    search = (TourSearch if isinstance(problem, TSP) else AssignmentSearch)(problem, 5, rng)
    most_moves = 0
    for _ in range(30):
        search.start(1)
        start = search.chains.best_cost[0]
        moves = search.apply(UniformShots().propose(search.pose(np.zeros(64)), shots=3, seed=rng))
        now = -problem.sign * problem.objective(search.assignment(search.chains[0][0]))
        assert now == pytest.approx(search.chains.best_cost[0])
        assert now < start
        most_moves = max(most_moves, moves)
    assert most_moves > 2


@pytest.mark.parametrize("family", ["tsp", "asymmetric-tsp"])
def test_a_hot_tour_keeps_its_true_length_when_moves_overtake_each_other(family):
    rng = np.random.default_rng(0)
    problem = random_problems(family, 7, 1, seed=rng)[0]
    search = TourSearch(problem, 5, rng)
    search.start(1)
    for _ in range(50):
        search.apply(UniformShots().propose(search.pose(np.full(64, 1e9)), shots=1, seed=rng))
        assert search.chains.cost[0] == pytest.approx(problem.length(search.chains.cities[0]))


@pytest.mark.parametrize(("family", "kind"), [("tsp", TourSearch), ("lawler", AssignmentSearch)])
def test_a_discarded_shot_moves_nothing(family, kind):
    rng = np.random.default_rng(0)
    search = kind(random_problems(family, 9, 1, seed=rng)[0], 5, rng)
    search.start(1)
    before = search.chains[0].copy()
    shots = UniformShots().propose(search.pose(np.full(16, 1e9)), shots=8, seed=rng)
    assert search.apply(Proposals(shots.assignments, ~shots.kept)) == 0
    assert np.array_equal(search.chains[0], before)


@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize("neighbours", [1, 2, 12])
def test_the_greedy_tour_takes_roads_that_are_far_shorter_than_all_others(symmetric, neighbours):
    rng = np.random.default_rng(neighbours)
    ring, distances = rng.permutation(40), 10 + rng.random((40, 40))
    distances[ring, np.roll(ring, -1)] = rng.random(40)
    distances = np.minimum(distances, distances.T) if symmetric else distances
    near = np.argsort(distances + np.diag(np.full(40, np.inf)))[:, :neighbours]
    assert edges(greedy_tour(distances, near, symmetric), symmetric) == edges(ring, symmetric)


def test_a_large_tour_starts_greedily_whatever_the_proposer():
    problem = TSP.from_coordinates(np.random.default_rng(0).random((1000, 2)))
    results = [solve(problem, method=name, subproblems=500, seed=0) for name in ("model", "uniform")]
    assert results[0].start_objective == results[1].start_objective < 1.3 * 0.7124 * 1000**0.5
    assert results[0].objective < results[1].objective < results[1].start_objective


def test_a_large_layout_starts_greedily():
    cells = np.argwhere(np.ones((11, 11)))
    distance = np.abs(cells[:, None] - cells).sum(axis=2)
    order = np.random.default_rng(0).permutation(121)
    problem = QAP.from_flow_distance((distance == 1)[np.ix_(order, order)], distance)
    result = solve(problem, method="uniform", subproblems=100, seed=0)
    assert result.objective <= result.start_objective < 0.5 * problem.objective(np.arange(121))
