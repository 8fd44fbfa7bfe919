import numpy as np
import pytest
from qiskit_aer import AerSimulator

from qiskit_qap import QAP, TSP, MatchingQNN, bit_phase_flip, read_problem, solve
from qiskit_qap.problems import FAMILIES, Proposals, all_objectives, brute_force, random_problems, stack
from qiskit_qap.solvers import ExactSolutions, NoisyHungarian, UniformShots
from qiskit_qap.support import RunError


class Scripted:
    """Uniform shots that pass through ``change``, which also gets the number of the call."""

    name = "scripted"

    def __init__(self, change=lambda shots, call: shots, sizes=range(1, 6)):
        self.change, self.sizes, self.seen = change, sizes, []

    def propose(self, problems, *, shots, seed=None):
        self.seen.append((len(problems), problems.size))
        return self.change(UniformShots().propose(problems, shots=shots, seed=seed), len(self.seen))


def problem_of(family, size):
    return random_problems(family, size, 1, seed=size)[0]


@pytest.fixture(scope="module")
def model():
    return MatchingQNN.pretrained()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("size", [1, 2, 5])
def test_one_circuit_finds_the_optimum(model, family, size):
    problem = problem_of(family, size)
    result = solve(problem, model=model, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
    assert (result.circuits, result.shots, result.subproblems) == (1, 4096, 0)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_decomposition_finds_the_optimum(model, family):
    problem = problem_of(family, 8)
    result = solve(problem, model=model, subproblem_size=5, subproblems=1001, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
    assert (result.circuits, result.shots, result.subproblems, result.stopped) == (
        1001,
        16016,
        1001,
        "finished",
    )


@pytest.mark.parametrize(("name", "optimum"), [("qaplib/nug12.dat", 578), ("tsplib/burma14.tsp", 3323)])
def test_the_defaults_reach_published_optima(data, name, optimum):
    assert solve(read_problem(data / name), seed=0).objective == optimum


@pytest.mark.parametrize("method", ["model", "uniform", "hungarian", "exact", "faq", "2-opt"])
def test_every_method_walks_round_a_circle(method):
    angles = np.random.default_rng(0).permutation(10) * np.pi / 5
    result = solve(
        TSP.from_coordinates(np.column_stack([np.cos(angles), np.sin(angles)])), method=method, seed=0
    )
    assert result.objective == pytest.approx(20 * np.sin(np.pi / 10))
    assert (result.circuits > 0) == (method == "model") == ("no circuit" not in result.method)


@pytest.mark.parametrize("method", ["faq", "2-opt", "exact"])
def test_a_rectangular_problem_is_maximised_and_answered_by_name(method):
    distance = np.ones((10, 10))
    distance[7, 2] = 9
    problem = QAP.from_flow_distance(
        [[0, 1], [0, 0]], distance, sense="max", item_names="ab", place_names="ABCDEFGHIJ"
    )
    result = solve(problem, method=method, seed=0)
    assert (result.assignment.tolist(), result.names, result.objective) == ([7, 2], {"a": "H", "b": "C"}, 9)


@pytest.mark.parametrize("family", ["tsp", "flow-distance"])
def test_a_counted_budget_repeats_whatever_the_clock_does(clock, family):
    def tick(shots, call):
        clock.now += 0.3
        return shots

    problem = problem_of(family, 30)
    first, other = (solve(problem, model=Scripted(), subproblems=320, seed=seed) for seed in (1, 2))
    again = solve(problem, model=Scripted(tick), subproblems=320, time_limit=10, seed=1)
    assert first.assignment.tolist() == again.assignment.tolist() != other.assignment.tolist()


@pytest.mark.parametrize("subproblems", [None, 10**9])
def test_a_time_limit_ends_the_search(clock, subproblems):
    def tick(shots, call):
        clock.now += 0.25
        return shots

    states = []
    result = solve(
        problem_of("tsp", 20),
        model=Scripted(tick),
        subproblems=subproblems,
        time_limit=5,
        seed=0,
        callback=states.append,
    )
    assert (result.seconds, result.stopped, len(states)) == (5, "time limit", 20)
    assert (np.diff([state.objective for state in states]) <= 0).all()
    assert (states[-1].fraction, states[-1].objective) == (1, pytest.approx(result.objective))


@pytest.mark.parametrize(
    ("error", "stopped"), [(KeyboardInterrupt(), "interrupted"), (RunError("No QPU time."), "No QPU time.")]
)
def test_an_early_end_returns_the_best_so_far(error, stopped):
    def fail_at(last):
        def change(shots, call):
            if call == last:
                raise error
            return shots

        return Scripted(change)

    problem, states = problem_of("flow-distance", 12), []
    result = solve(problem, model=fail_at(9), seed=0, callback=states.append)
    assert (result.stopped, result.subproblems) == (stopped, 1 + 4 + 6 * 16)
    assert result.objective == pytest.approx(states[-1].objective)
    with pytest.raises(type(error)):
        solve(problem, model=fail_at(1), seed=0)


@pytest.mark.parametrize("size", [4, 9])
def test_without_a_kept_shot_there_is_no_answer(size):
    with pytest.raises(RunError, match="discarded"):
        solve(
            problem_of("tsp", size),
            model=Scripted(lambda shots, call: Proposals(shots.assignments, ~shots.kept)),
        )


def test_only_kept_shots_count():
    def keep_first(shots, call):
        shots.assignments[:, 0], shots.kept[:, 1:] = np.arange(5), False
        return shots

    result = solve(problem_of("lawler", 9), model=Scripted(keep_first), subproblems=100, seed=0)
    assert (result.kept_share, result.moves) == (1 / 16, 0)
    assert result.method.startswith("a random start")


def test_a_model_of_one_size_gets_only_that_size():
    model = Scripted(sizes=range(3, 4))
    solve(problem_of("lawler", 5), model=model, subproblems=50, seed=0)
    assert {size for _, size in model.seen} == {3}


@pytest.mark.parametrize("options", [{"decode": "marginals"}, {"shots": 1}])
def test_one_circuit_answers_alike_however_the_input_is_ordered(model, options):
    rng = np.random.default_rng(0)
    for problem in random_problems("flow-distance", 5, 6, seed=rng):
        items, places = rng.permutation(5), rng.permutation(5)
        shuffled = QAP.from_flow_distance(
            problem.flow[np.ix_(items, items)], problem.distance[np.ix_(places, places)]
        )
        first, second = (solve(p, model=model, seed=1, **options).assignment for p in (problem, shuffled))
        assert places[second].tolist() == first[items].tolist()


@pytest.mark.parametrize("family", ["tsp", "flow-distance"])
def test_huge_costs_that_forbid_choices_do_not_hide_small_ones(family):
    base, forbidden = problem_of(family, 8), 1e30 * (np.random.default_rng(0).random((9, 9)) < 0.3)
    tour = family == "tsp"
    problem = (
        TSP(base.distances + forbidden)
        if tour
        else QAP.from_flow_distance(base.flow, base.distance, linear=forbidden[1:, 1:])
    )
    result = solve(problem, method="uniform", subproblem_size=4, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])


def test_a_backend_gets_the_shallow_model_and_a_small_budget():
    backend, problem = AerSimulator(noise_model=bit_phase_flip(0.02)), problem_of("flow-distance", 3)
    result = solve(problem, backend=backend, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
    assert repr(MatchingQNN.pretrained(shallow=True)) in result.method
    assert 0.5 < result.kept_share < 1
    assert solve(problem_of("tsp", 12), backend=backend, subproblem_size=3, seed=0).circuits == 64


def test_the_controls_propose_what_they_say():
    linear = stack([QAP(np.diag(row), "min") for row in np.random.default_rng(0).random((5, 16))])
    coldest = NoisyHungarian(temperature=1e-9).propose(linear, shots=1, seed=0)
    assert coldest.assignments[:, 0].tolist() == brute_force(linear)[0].tolist()
    ranked = linear.objectives(ExactSolutions().propose(linear, shots=7).assignments)
    assert np.allclose(ranked, np.sort(all_objectives(linear))[:, :7])
    uniform = UniformShots().propose(linear[:1], shots=24_000, seed=0).assignments[0]
    assert np.unique(uniform, axis=0, return_counts=True)[1] == pytest.approx([1000] * 24, abs=120)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "magic"}, "Unknown method"),
        ({"decode": "best"}, "'shots' or 'marginals'"),
        ({"shots": 0}, "shots must be"),
        ({"time_limit": float("nan")}, "positive number of seconds"),
        ({"model": "weights.json"}, "load_model"),
        ({"model": Scripted(sizes=range(7, 8))}, "size 6, but the smallest that scripted takes is 7"),
        ({"model": Scripted(sizes=range(3, 4)), "subproblem_size": 4}, "takes only size 3"),
        ({"model": Scripted(), "backend": AerSimulator()}, "cannot be moved to a backend"),
        (
            {"model": Scripted(lambda shots, call: Proposals(shots.assignments + 1, shots.kept))},
            "permutations",
        ),
        ({"method": "exact", "decode": "marginals"}, "needs a circuit model"),
        ({"method": "uniform", "backend": AerSimulator()}, "does not take the option backend"),
        ({"method": "faq"}, "but not K"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        solve(problem_of("lawler", 6), **options)
