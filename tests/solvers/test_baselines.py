import dimod
import numpy as np
import pytest
from dwave.samplers import SimulatedAnnealingSampler
from dwave.system.testing import MockDWaveSampler

from qiskit_qap import QAP, TSP, read_problem, solve
from qiskit_qap.problems import FAMILIES, brute_force, random_problems
from qiskit_qap.support import RunError


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("method", "size"), [("tabu", 1), ("tabu", 2), ("tabu", 7), ("qubo", 1), ("qubo", 4)]
)
def test_small_problems_are_solved(family, method, size):
    problem = random_problems(family, size, 1, seed=size)[0]
    result = solve(problem, method=method, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
    assert "no circuit" in result.method


@pytest.mark.parametrize("method", ["tabu", "qubo"])
@pytest.mark.parametrize(("items", "places"), [(3, 5), (5, 3)])
def test_items_and_places_may_differ_in_number(method, items, places):
    rng = np.random.default_rng(0)
    problem = QAP.from_flow_distance(rng.random((items, items)), rng.random((places, places)), sense="max")
    assert solve(problem, method=method, seed=0).objective == pytest.approx(brute_force(problem)[1][0])


@pytest.mark.parametrize(("name", "optimum"), [("els19", 17212548), ("nug25", 3744), ("bur26a", 5426670)])
def test_tabu_search_reaches_published_optima(data, name, optimum):
    assert solve(read_problem(data / "qaplib" / f"{name}.dat"), method="tabu", seed=0).objective == optimum


@pytest.mark.parametrize("method", ["tabu", "qubo"])
def test_a_time_limit_ends_the_run_and_a_seed_repeats_it(clock, method):
    def tick(progress):
        clock.now += 1

    problem = random_problems("flow-distance", 6, 1, seed=0)[0]
    first, again = (solve(problem, method=method, time_limit=3, seed=0, callback=tick) for _ in range(2))
    assert first.stopped == "time limit"
    assert 3 <= first.seconds <= 4
    assert first.details == again.details


@pytest.mark.parametrize("family", ["tsp", "asymmetric-tsp"])
@pytest.mark.parametrize("size", [1, 2, 7])
def test_the_specialist_solves_small_tours(family, size):
    problem = random_problems(family, size, 1, seed=size)[0]
    assert solve(problem, method="fast-tsp").objective == pytest.approx(brute_force(problem)[1][0])


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_specialist_keeps_directions_in_any_unit(unit):
    rng = np.random.default_rng(0)
    ring, distances = rng.permutation(30), 2 + rng.random((30, 30))
    distances[ring, np.roll(ring, -1)] = 1
    result = solve(TSP(unit * distances), method="fast-tsp", time_limit=0.1)
    assert result.objective == pytest.approx(30 * unit)


@pytest.mark.parametrize("kind", ["exhaustive", "annealer", "embedded"])
def test_the_qubo_runs_on_any_sampler(kind):
    annealer = MockDWaveSampler(substitute_sampler=SimulatedAnnealingSampler())
    problem = random_problems("lawler", 3, 1, seed=0)[0]
    if kind == "embedded":
        from dwave.system import EmbeddingComposite

        annealer = EmbeddingComposite(annealer)
    sampler = dimod.ExactSolver() if kind == "exhaustive" else annealer
    result = solve(problem, method="qubo", sampler=sampler, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
    assert type(sampler).__name__ in result.method


def test_the_sampler_gets_the_reads_and_its_own_options_in_one_call():
    sampler, problem = dimod.TrackingComposite(SimulatedAnnealingSampler()), QAP(np.eye(9))
    result = solve(problem, method="qubo", sampler=sampler, shots=7, num_sweeps=20, seed=0)
    assert [(call["num_reads"], call["num_sweeps"]) for call in sampler.inputs] == [(7, 20)]
    assert result.proposed == 7


def test_a_failing_sampler_is_named():
    class Offline(dimod.NullSampler):
        def sample(self, bqm, **options):
            raise OSError("no connection")

    for sampler, message in (
        (Offline(), "Offline failed.*no connection"),
        (dimod.NullSampler(), "no sample"),
    ):
        with pytest.raises(RunError, match=message):
            solve(QAP(np.eye(9)), method="qubo", sampler=sampler)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "tabu", "shots": 4}, "does not take the option shots"),
        ({"method": "tabu", "sampler": dimod.ExactSolver()}, "does not take the option sampler"),
        ({"method": "fast-tsp"}, "no TSP"),
        ({"method": "qubo", "sampler": "sa"}, "instance of dimod.Sampler"),
        ({"method": "qubo", "sweeps": 3}, "does not take the option sweeps"),
        ({"method": "qubo", "subproblems": 3}, "does not take the option subproblems"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        solve(QAP(np.eye(9)), **options)
