"""The budget and the jobs, against a service that reports late, charges more and drops connections."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit_ibm_runtime import Batch, Session
from qiskit_ibm_runtime.api.exceptions import RequestsApiError

from qiskit_qap import MatchingQNN
from qiskit_qap.problems import QAP
from qiskit_qap.runtime import estimate_usage, get_backend
from qiskit_qap.runtime.ibm import budget, polling
from qiskit_qap.support import RunError
from tests.runtime.stand_in import NAME, Client, connect, make_service

MODEL = MatchingQNN(blocks=1)
PROBLEM = QAP(np.random.default_rng(0).random((4, 4)))


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(polling, "_FIRST_PAUSE_SECONDS", 1e-4)
    monkeypatch.setattr(budget, "_USAGE_WAIT_SECONDS", 0.02)


def run(backend, calls=1, seed=0, **options):
    proposer = MODEL.on(backend, shots=20, seed=seed, **options)
    return [proposer.marginals([PROBLEM]) for _ in range(calls)]


def fail_once(client, name, status=-1, *, after=0):
    """Let one call of the client's method fail, and return the list of its calls."""
    method, calls = getattr(client, name), []

    def flaky(*args, **keywords):
        calls.append(name)
        if len(calls) == after + 1:
            raise RequestsApiError("Connection aborted", status)
        return method(*args, **keywords)

    setattr(client, name, flaky)
    return calls


@pytest.mark.parametrize("seed", range(6))
def test_the_charge_stays_within_the_budget_across_reruns(client, seed):
    rng = np.random.default_rng(seed)
    client.seconds, client.late = int(rng.integers(3, 12)), int(rng.choice([1, 3, 10**6]))
    client.fates = list(rng.choice(["done", "done", "too long", "failed", "reply lost"], 20))
    for _ in range(4):
        with pytest.raises(RunError):
            run(connect(client), 99, qpu_seconds=30)
    assert 0 < client.charge <= 30


def test_late_usage_is_read_again_so_the_whole_budget_serves(client):
    client.seconds, client.late = 3, 1
    with pytest.raises(RunError, match="0 s of the budget of 30 s are left"):
        run(connect(client), 99, qpu_seconds=30)
    assert client.charge == 30


def test_a_job_that_ran_too_long_counts_at_its_limit_until_its_usage_is_known(client):
    client.seconds, client.late = 10**3, 10**6
    for message in ("ran longer", "ran longer", "30 s are held"):
        with pytest.raises(RunError, match=message):
            run(connect(client), qpu_seconds=30)
    assert [job["max_execution_time"] for job in client.jobs] == [24, 6]
    for job, bill in zip(client.jobs, (6, 4), strict=True):
        client._write({**job, "bill": bill})
    client.seconds, client.late = 5, 0
    run(connect(client), qpu_seconds=30)
    assert client.jobs[-1]["max_execution_time"] == 20


def test_a_job_without_a_report_counts_no_longer_than_it_ran(client):
    times = {"running": "2026-01-01T10:00:00Z", "finished": "2026-01-01T10:00:03.5Z"}
    client.job_metadata = lambda job_id: {"usage": {"status": "pending"}, "timestamps": times}
    backend = connect(client)
    run(backend, 2)
    assert budget.QpuBudget.of(backend).spent == 10


def test_threads_share_a_budget_and_another_backend_object_has_its_own(client):
    backend, client.seconds, client.late = connect(client), 24, 10**6
    run(backend, qpu_seconds=40)

    def spend(seed):
        with suppress(RunError):
            run(backend, seed=seed, qpu_seconds=40)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(spend, (1, 2, 3)))
    assert client.charge == 40
    assert budget.QpuBudget.of(connect(client)).spent == 0


@pytest.mark.parametrize(
    ("name", "status"), [("job_get", -1), ("job_get", 429), ("job_results", 503), ("job_metadata", -1)]
)
def test_a_passing_network_error_does_not_end_a_wait(client, name, status):
    calls, backend = fail_once(client, name, status), connect(client)
    run(backend, 2)
    assert len(calls) > 2 and len(client.jobs) == 2 and budget.QpuBudget.of(backend).spent == 4


def test_a_lasting_error_does(client):
    fail_once(client, "job_get", 403)
    with pytest.raises(RunError, match="Connection aborted"):
        run(connect(client))

    def down(*_, **__):
        raise RequestsApiError("No route", -1)

    client.job_get = down
    with pytest.raises(RunError, match="No route"):
        run(connect(client), timeout=0.05)
    assert len(client.jobs) == 1


def test_a_lost_submission_is_looked_up_in_the_instance_of_the_device(client, tmp_path):
    client.fates, other = ["reply lost"], Client(tmp_path / "other")
    other._instance = "crn:other"
    service = make_service(client)
    service._api_clients[other._instance] = other
    backend = service.backend(NAME)
    with pytest.raises(RunError):
        run(backend)
    service._active_api_client = other
    run(backend)
    assert len(client.jobs) == 1


@pytest.mark.parametrize("filter_refused", [False, True])
def test_a_long_tag_of_version_1_is_still_found(client, tmp_path, filter_refused):
    client.fates, tag = ["reply lost"], "qiskit-qap-" + 32 * "a"
    with pytest.raises(RunError):
        run(connect(client))
    client._write({**client.jobs[0], "tags": [tag]})
    (path,) = tmp_path.glob("qiskit-qap-jobs/*/jobs.json")
    attempt = {"part": 0, "seconds": 24, "tag": tag, "job_id": None, "state": "submitting"}
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 1, "attempts": [attempt]}))
    if filter_refused:
        fail_once(client, "jobs_get", 400)
    run(connect(client))
    assert len(client.jobs) == 1


@pytest.mark.parametrize(("kind", "mode"), [(Session, "dedicated"), (Batch, "batch")])
def test_an_open_session_gets_the_jobs_and_stays_open(client, kind, mode):
    backend = connect(client)
    with kind(backend) as session:
        run(backend, 2)
        assert client.open_batches == {session.session_id}
    assert client.batches == [mode]
    assert [job["session_id"] for job in client.jobs] == [session.session_id] * 2


def test_a_session_on_another_device_is_refused(client):
    with Session(get_backend("fake_guadalupe")), pytest.raises(ValueError, match="is on fake_guadalupe"):
        run(connect(client))
    assert not client.jobs


def test_a_simulated_device_is_priced_with_the_delay_of_the_real_one():
    circuit = QuantumCircuit(1, 1)
    circuit.measure(0, 0)
    for backend in map(get_backend, ("fake_miami", "trajectory_miami")):
        assert estimate_usage(circuit, backend, shots=1000).qpu_seconds == 7  # 2 s and 4.01 s, rounded up


def test_partial_usage_frees_the_budget_while_the_reports_are_late(client):
    client.seconds, client.late, client.partial = 3, 10**6, 1
    backend = connect(client)
    run(backend, 5, qpu_seconds=30)
    assert budget.QpuBudget.of(backend).spent == 30 and client.charge == 15


def test_estimates_follow_what_the_service_bills(client):
    client.overhead = 4
    proposer = MODEL.on(connect(client), shots=20)
    assert proposer.executor(2).usage(1, 20) == 3
    assert proposer.propose([PROBLEM], shots=20).qpu_seconds == client.charge == 5
