import json
import pickle

import numpy as np
import pytest

from qiskit_qap import TSP, CompactQNN, solve
from qiskit_qap.problems import brute_force, random_problems
from qiskit_qap.runtime import get_backend
from qiskit_qap.runtime.ibm import polling
from qiskit_qap.solvers.result import CONTROLS
from tests.runtime.stand_in import TOKEN, Client, connect, make_service

PROBLEM = random_problems("flow-distance", 7, 1, seed=0)[0]


@pytest.fixture
def device():
    return get_backend("trajectory_guadalupe")


@pytest.fixture
def client(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(polling, "_FIRST_PAUSE_SECONDS", 1e-4)
    return Client(tmp_path / "service", seconds=2)


def test_the_default_search_takes_what_it_needs_in_few_wide_rounds(device):
    seen = []
    result = solve(PROBLEM, backend=device, subproblem_size=3, seed=0, callback=seen.append)
    widths = np.diff([0, *(state.steps for state in seen)])
    assert result.qpu_seconds == 3 * result.rounds < 20
    assert (result.rounds, result.stopped, seen[-1].fraction) == (len(widths), "finished", 1)
    assert 100 < widths.min() == widths.max()
    assert result.objective == pytest.approx(brute_force(PROBLEM)[1][0])
    assert result.controls == pytest.approx(dict.fromkeys(CONTROLS, result.objective))


@pytest.mark.parametrize("options", [{}, {"rounds": 3}, {"shots": 200}, {"time_limit": 1000}])
def test_a_short_budget_is_kept(device, options):
    result = solve(PROBLEM, backend=device, subproblem_size=3, qpu_seconds=10, seed=0, **options)
    assert (result.rounds, result.stopped) == (3, "finished") and 9 <= result.qpu_seconds <= 10


def test_a_result_keeps_counts_that_decode_to_its_answer(device, tmp_path):
    problem, model = random_problems("lawler", 3, 1, seed=0)[0], CompactQNN.pretrained()
    result = solve(problem, backend=device, shots=50, seed=0)
    (counts,), (posed,) = result.counts, result.circuit_problems
    assert sum(counts.values()) == 50
    decoded = model.decode(posed, counts).assignments[0]
    assert max(map(posed.objective, decoded)) == pytest.approx(result.objective)
    result.save(tmp_path / "answer.json")
    assert json.loads((tmp_path / "answer.json").read_text())["qpu_seconds"] == result.qpu_seconds == 3


def test_counts_decode_as_in_the_run_despite_closed_roads():
    rng, model = np.random.default_rng(0), CompactQNN.pretrained()
    for _ in range(30):
        distances = TSP.from_coordinates(rng.random((6, 2))).distances.copy()
        distances[[0, 1, 2, 3], [3, 2, 1, 0]] = np.inf
        result = solve(TSP(distances), model=model, shots=100, seed=0)
        (counts,), (posed,) = result.counts, result.circuit_problems
        np.testing.assert_array_equal(model.encode(posed), model.encode(result.measured[0][0]))
        assert sum(counts.values()) == 100


def test_a_search_keeps_the_counts_of_every_circuit(device):
    result = solve(PROBLEM, backend=device, subproblem_size=3, subproblems=10, seed=0)
    assert [sum(counts.values()) for counts in result.counts] == [16] * 10
    assert [posed.size for posed in result.circuit_problems] == [3] * 10
    assert sum(each.tiles.size for each in result.proposals) == 160


def test_qaoa_by_name_stands_beside_the_controls_too(device):
    problem = random_problems("lawler", 2, 1, seed=0)[0]
    result = solve(problem, method="c-qaoa", backend=device, shots=20, seed=0)
    assert result.controls.keys() == {"mean-field", "hungarian", "uniform"}


def test_the_simulator_has_no_qpu_time_and_no_controls():
    result = solve(PROBLEM, subproblem_size=3, subproblems=10, rounds=2, seed=0)
    assert (result.qpu_seconds, result.controls, result.counts, result.rounds) == (None, {}, [], 2)


def test_a_pickled_proposer_finds_its_device_without_the_token(client, monkeypatch):
    proposer, problem = CompactQNN.pretrained().on(connect(client)), random_problems("tsp", 2, 1, seed=0)
    first = proposer.propose(problem, shots=5, seed=0)
    content = pickle.dumps(proposer)
    assert TOKEN.encode() not in content
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: make_service(client))
    np.testing.assert_array_equal(pickle.loads(content).propose(problem, shots=5, seed=0).bits, first.bits)
    assert len(client.jobs) == 1


@pytest.mark.parametrize("given", [{}, {"subproblems": 40}])
def test_a_real_device_gets_one_job_a_round_and_goes_on_under_a_higher_budget(client, given):
    client.seconds, options = 3, {"subproblem_size": 2, "shots": 2, "seed": 0, **given}
    cut = solve(PROBLEM, backend=connect(client), qpu_seconds=7.1, **options)
    assert (cut.rounds, len(client.jobs), client.charge) == (2, 2, 6)
    assert ("qpu_seconds" in cut.stopped) == bool(given)
    for _ in range(2):
        whole = solve(PROBLEM, backend=connect(client), qpu_seconds=20, **options)
        assert (whole.rounds, len(client.jobs), whole.stopped) == (4, 4, "finished")
