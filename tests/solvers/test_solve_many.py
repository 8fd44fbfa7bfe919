"""Many problems in one call: shared jobs, failures that stay alone, and resuming."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from qiskit_qap import QAP, TSP, MatchingQNN, solve, solve_many
from qiskit_qap.cli import app
from qiskit_qap.problems import brute_force, random_problems
from qiskit_qap.runtime import get_backend
from qiskit_qap.solvers import Result, UniformShots
from qiskit_qap.solvers.result import CONTROLS
from qiskit_qap.support import RunError
from tests.runtime.stand_in import Client, connect

SMALL = [
    random_problems(kind, n, 1, seed=n)[0] for kind, n in (("lawler", 3), ("tsp", 2), ("flow-distance", 3))
]
LARGE = [random_problems(kind, n, 1, seed=n)[0] for kind, n in (("flow-distance", 6), ("tsp", 5))]
MIXED = [LARGE[0], *SMALL, LARGE[1]]
IMPOSSIBLE = TSP([[0, np.inf, np.inf], [1, 0, 1], [1, 1, 0]])


@pytest.fixture(autouse=True)
def in_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def optima(problems):
    return pytest.approx([brute_force(problem)[1][0] for problem in problems])


def objectives(results):
    return [result.objective for result in results]


def run_mixed(client, **options):
    return solve_many(MIXED, backend=connect(client), subproblem_size=3, seed=0, **options)


@pytest.mark.parametrize("method", ["model", "hungarian"])
def test_each_problem_gets_its_own_optimum_in_order(method):
    seen = []
    results = solve_many(iter(MIXED), method=method, subproblem_size=4, seed=0, callback=seen.append)
    assert objectives(results) == optima(MIXED) and [result.problem for result in results] == MIXED
    assert {state.problem for state in seen} == {0, 4}
    assert solve_many([]) == []


def test_on_a_device_all_sizes_share_a_job_and_searches_advance_together():
    client = Client("service")
    results = run_mixed(client)
    assert objectives(results) == optima(MIXED)
    assert [len(client.program(job).items) for job in client.jobs] == [3] + [1] * (len(client.jobs) - 1)
    assert [result.rounds for result in results] == [len(client.jobs), 0, 0, 0, len(client.jobs)]
    assert [result.shots for result in results] == [
        16 * results[0].subproblems,
        256,
        256,
        256,
        16 * results[4].subproblems,
    ]
    assert all(tuple(result.controls) == CONTROLS for result in results)
    # The estimate allows 2 s for what the service bills as 1.7 s.
    assert 0 <= round(sum(result.qpu_seconds for result in results)) - client.charge <= len(client.jobs)


@pytest.mark.parametrize("decode", ["shots", "marginals"])
def test_a_simulated_device_bills_shared_jobs_too(decode):
    problems = [*random_problems("lawler", 3, 10, seed=0), *random_problems("lawler", 2, 2, seed=0)]
    backend = get_backend("trajectory_guadalupe")
    results = solve_many(problems, backend=backend, qpu_seconds=7, shots=100, decode=decode, seed=0)
    assert sum(result.qpu_seconds for result in results) == pytest.approx(3 if decode == "shots" else 6)
    if decode == "shots":
        assert objectives(results) == optima(problems)
        assert [sum(counts.values()) for result in results for counts in result.counts] == [100] * 12


def test_pins_and_starts_are_each_problems_own_and_implied_pins_count():
    K = np.random.default_rng(0).random((16, 16))
    K[[4, 8, 12], [4, 8, 12]] = np.inf
    problems, best = [QAP(K, "min"), LARGE[0], LARGE[0]], brute_force(LARGE[0])[0][0]
    fixed, start = [None, dict(enumerate(best[:3])), None], [None, None, best]
    backend = get_backend("trajectory_guadalupe")
    results = solve_many(problems, backend=backend, fixed=fixed, start=start, subproblem_size=3, seed=0)
    assert objectives(results) == optima(problems)
    assert [result.circuits for result in results[:2]] == [1, 1] and "the start" in results[2].method


def test_one_failure_loses_no_other_answer():
    results = solve_many([SMALL[0], IMPOSSIBLE, SMALL[1], SMALL[2]], method="nearest-insertion")
    assert [type(result) for result in results] == [ValueError, RunError, Result, ValueError]
    (model := MatchingQNN(1)).size = 3
    results = solve_many(SMALL, model=model, backend=get_backend("trajectory_guadalupe"), seed=0)
    assert [type(result) for result in results] == [Result, ValueError, Result]
    with pytest.raises(RunError, match="no allowed answer"):
        solve_many([IMPOSSIBLE, IMPOSSIBLE])


def test_a_failed_job_ends_the_searches_with_their_best_and_is_replaced_on_a_rerun():
    client = Client("service", ["done", "failed"], simulate=False)
    stopped = [
        result.stopped == "finished" or ("job-001" in result.stopped and "failed")
        for result in run_mixed(client)
    ]
    assert stopped == ["failed", True, True, True, "failed"]
    assert run_mixed(client)[0].rounds == len(client.jobs) - 1


def test_ctrl_c_keeps_the_answers_so_far():
    class Interrupted(UniformShots):
        def propose(self, problems, **options):
            if problems.size == 2:
                raise KeyboardInterrupt
            return super().propose(problems, **options)

    assert [type(result) for result in solve_many(SMALL, model=Interrupted())] == [Result, RunError, RunError]
    with pytest.raises(KeyboardInterrupt):
        solve(SMALL[1], model=Interrupted())


@pytest.mark.parametrize(
    ("problems", "options", "message"),
    [
        (SMALL[0], {}, "list of problems"),
        ([SMALL[0], np.eye(4)], {}, "not ndarray"),
        (SMALL, {"fixed": {0: 1, 1: 0, 2: 2}}, "an entry for each"),
        (SMALL, {"start": [None]}, "an entry for each"),
    ],
)
def test_bad_input_is_refused_before_any_work(problems, options, message):
    with pytest.raises(ValueError, match=message):
        solve_many(problems, **options)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes_after_a_new_calibration_without_paying_twice(tmp_path):
    script = (
        "import os, sys; from tests.solvers.test_solve_many import *; os.chdir(sys.argv[1]);"
        "run_mixed(Client('service', ['done', 'killed'], simulate=False), shots=400, flags=False)"
    )
    killed = subprocess.run([sys.executable, "-c", script, tmp_path], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL
    client = Client("service", simulate=False, avoid_qubits=range(10))
    assert len(client.jobs) == 2
    resumed = run_mixed(client, shots=400, flags=False)
    assert resumed[0].rounds == len(client.jobs) > 2 and resumed[0].stopped == "finished"
    widths = [client.program(job).items[0].circuit.num_clbits for job in client.jobs]
    assert widths[1] > widths[2], "The new calibration should hold fewer tiles."
    again = run_mixed(Client("service", simulate=False), shots=400, flags=False)
    assert objectives(again) == objectives(resumed) and again[0].rounds == len(client.jobs)


def test_a_damaged_plan_stops_the_run_before_it_pays_again():
    client = Client("service", simulate=False)
    run_mixed(client, rounds=1)
    (path,) = Path("qiskit-qap-jobs").glob("plan-*.json")
    path.write_text(json.dumps({**json.loads(path.read_text()), "rounds": [[0, 1, 60]]}))
    with pytest.raises(ValueError, match=r"plan-.* is damaged"):
        run_mixed(client, rounds=1)
    assert len(client.jobs) == 1


@pytest.fixture
def files():
    Path("two.dat").write_text("2\n0 1\n2 0\n0 3\n5 0\n")
    Path("square.csv").write_text("name,x,y\na,0,0\nb,0,1\nc,1,1\nd,1,0\n")
    return ["two.dat", "square.csv"]


def test_the_command_prints_and_writes_an_answer_for_each_file(files):
    printed = CliRunner().invoke(app, ["solve", *files, "--json", "--out", "{name}-answer.json"])
    answers = [json.loads(line) for line in printed.stdout.splitlines()]
    assert [(answer["file"], answer["objective"]) for answer in answers] == [
        ("two.dat", 11),
        ("square.csv", 4),
    ]
    assert json.loads(Path("square-answer.json").read_text())["objective"] == 4
    table = CliRunner().invoke(app, ["solve", *files, "--start", "{name}-answer.json"]).stdout
    assert table.index("File: two.dat") < table.index("Start: 11") < table.index("File: square.csv")


def test_the_command_names_a_file_that_fails_and_keeps_the_others(files):
    printed = CliRunner().invoke(app, ["solve", *files, "--method", "nearest-insertion", "-o", "{name}.json"])
    assert "Error: two.dat:" in printed.stderr and "Tour length: 4" in printed.stdout
    assert "1 of the 2 files" in str(printed.exception) and Path("square.json").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [("--out one.json", "to one file"), ("--format csv", "one answer"), ("--out {name}.csv", "is an input")],
)
def test_the_command_lets_no_answer_replace_another_file(files, options, message):
    assert message in str(CliRunner().invoke(app, ["solve", *files, *options.split()]).exception)
