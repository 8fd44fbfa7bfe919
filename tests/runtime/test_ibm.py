import inspect
import json
import logging
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit_ibm_runtime.api.client import RuntimeClient
from qiskit_ibm_runtime.fake_provider import FakeFractionalBackend

from qiskit_qap.runtime import driver, estimate_usage, get_backend
from qiskit_qap.runtime.ibm import limits
from qiskit_qap.support import RunError
from tests.runtime import circuits
from tests.runtime.stand_in import LIMITS, MOCK, NAME, TOKEN, Client, Clock, connect, make_service

ANSATZ = circuits.matching_ansatz(2)
VALUES = circuits.random_values(ANSATZ, rows=3)
SHOTS = 200
ATTEMPT = {"part": 0, "seconds": 1, "tag": "qiskit-qap-0", "job_id": None, "state": "submitting"}


@pytest.fixture
def record(tmp_path):
    return tmp_path / "record"


@pytest.fixture
def a_job_per_row(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", SHOTS)


def run(client, record, *, seed=0, **options):
    """One whole run, with a backend object of its own, as a new process would have."""
    executor = circuits.OnRows(ANSATZ, connect(client), shots=SHOTS, seed=seed, job_record=record, **options)
    return executor.outputs(VALUES)


def is_right(outputs, shots=SHOTS):
    return circuits.within_shot_error(outputs, circuits.marginals(ANSATZ, VALUES), shots)


def recorded_jobs(record):
    return [job for path in record.glob("*/jobs.json") for job in json.loads(path.read_text())["attempts"]]


def test_the_stand_in_has_the_signatures_of_the_real_client():
    shared = [name for name in vars(Client) if not name.startswith("_") and hasattr(RuntimeClient, name)]
    assert len(shared) == 12
    for name in shared:
        ours = [key for key in inspect.signature(getattr(Client, name)).parameters if key != "_"]
        assert set(ours) <= inspect.signature(getattr(RuntimeClient, name)).parameters.keys(), name


def test_a_batch_of_rows_is_one_recorded_job_in_a_closed_batch(client, record):
    assert is_right(run(client, record))
    (job,) = client.jobs
    assert client.batches == ["batch"] and job["session_id"] == "batch-1" and not client.open_batches
    assert [(job["job_id"], job["state"]) for job in recorded_jobs(record)] == [("job-000", "done")]
    files = [json.loads(path.read_text()) for path in sorted(record.glob("*/*.json"))]
    assert [(file["format"], file["version"]) for file in files] == [
        ("qiskit-qap/jobs", 3),
        ("qiskit-qap/shots", 2),
    ]


def test_outputs_are_raw_counts_without_mitigation_or_twirling(client, record):
    outputs = run(client, record)
    program = client.program(client.jobs[0])
    assert type(program.items[0]).__name__ == "CircuitItem"
    np.testing.assert_allclose(outputs * SHOTS, np.round(outputs * SHOTS), atol=1e-9)


def test_the_same_seed_costs_nothing_more_and_another_gets_new_shots(client, record):
    first = run(client, record)
    np.testing.assert_array_equal(run(client, record, qpu_seconds=0), first)
    assert len(client.jobs) == 1
    assert not np.array_equal(run(client, record, seed=1), first)
    assert len(client.jobs) == 2


def test_a_repeated_call_gets_independent_shots(client, record):
    executor = circuits.OnRows(ANSATZ, connect(client), shots=SHOTS, seed=0, job_record=record)
    assert not np.array_equal(executor.outputs(VALUES), executor.outputs(VALUES))


@pytest.mark.parametrize(
    ("fate", "cause"),
    [("failed", "Control electronics fault"), ("cancelled", "was cancelled"), ("too long", "ran longer")],
)
def test_only_a_job_without_a_result_is_replaced(client, record, a_job_per_row, fate, cause):
    client.fates = ["done", fate, "done"]
    with pytest.raises(RunError, match=f"job-001 .*{cause}"):
        run(client, record)
    assert len(list(record.glob("*/shots-*.json"))) == 2
    assert is_right(run(client, record))
    sent = [client.program(job).items[0].circuit_arguments for job in client.jobs]
    assert len(sent) == 4
    np.testing.assert_array_equal(sent[3], sent[1])


@pytest.mark.parametrize("seed", [0, None])
def test_a_time_out_keeps_later_results_and_resumes_the_queued_job(client, record, a_job_per_row, seed):
    client.fates = ["queued", "done", "done"]
    with pytest.raises(RunError, match=r"job-000 did not finish within 0\.1 s"):
        run(client, record, seed=seed, timeout=0.1)
    assert len(list(record.glob("*/shots-*.json"))) == 2
    client.set_fate("job-000", "done")
    assert is_right(run(client, record, seed=seed))
    assert len(client.jobs) == 3


def test_a_job_that_failed_while_nobody_waited_is_replaced_at_once(client, record):
    client.fates = ["queued"]
    with pytest.raises(RunError):
        run(client, record, timeout=0.01)
    client.set_fate("job-000", "cancelled")
    assert is_right(run(client, record))
    assert len(client.jobs) == 2


@pytest.mark.parametrize(
    ("fate", "error"), [("reply lost", RunError), ("refused", RunError), ("interrupted", KeyboardInterrupt)]
)
def test_a_submission_without_an_answer_is_looked_up_first(client, record, a_job_per_row, fate, error):
    client.fates = ["done", fate]
    with pytest.raises(error):
        run(client, record)
    assert not client.open_batches
    assert is_right(run(client, record))
    assert len(client.jobs) == 3


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_process_killed_before_it_learns_a_job_id_submits_nothing_twice(client, record, a_job_per_row):
    script = (
        "import sys; from tests.runtime.test_ibm import *; limits.MAX_EXECUTIONS = SHOTS;"
        "run(Client(sys.argv[1], ['done', 'killed']), sys.argv[2])"
    )
    command = [sys.executable, "-c", script, client.folder, record]
    assert subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == -signal.SIGKILL
    assert [job["job_id"] for job in recorded_jobs(record)] == ["job-000", None]
    assert is_right(run(client, record))
    assert [job["job_id"] for job in recorded_jobs(record)] == ["job-000", "job-001", "job-002"]
    assert len(client.jobs) == 3


def test_another_machines_rounding_does_not_repeat_a_job(client, record):
    for error, jobs in [(0, 1), (1e-17, 1), (-3e-16, 1), (1e-5, 2)]:
        executor = circuits.OnRows(ANSATZ, connect(client), shots=SHOTS, seed=0, job_record=record)
        executor.outputs(VALUES * [[0], [1], [1]] + error)
        assert len(client.jobs) == jobs


def test_a_new_calibration_does_not_repeat_a_job(client, record):
    before = circuits.OnRows(ANSATZ, connect(client), shots=SHOTS, seed=0, job_record=record)
    outputs = before.outputs(VALUES)
    drifted = Client(client.folder, avoid_qubits=before.circuit.layout.final_index_layout()[:1])
    after = circuits.OnRows(ANSATZ, connect(drifted), shots=SHOTS, seed=0, job_record=record)
    assert after.circuit.layout.final_index_layout() != before.circuit.layout.final_index_layout()
    np.testing.assert_array_equal(after.outputs(VALUES), outputs)
    assert len(client.jobs) == 1


def test_stored_results_outlive_the_service_and_a_lost_file_is_fetched_again(client, record):
    outputs = run(client, record)
    next(record.glob("*/shots-0.json")).unlink()
    np.testing.assert_array_equal(run(client, record), outputs)
    (client.folder / "job-000.json").unlink()
    np.testing.assert_array_equal(run(client, record), outputs)
    assert not client.jobs


def test_a_job_of_another_account_is_not_silently_repeated(client, record):
    client.fates = ["queued"]
    with pytest.raises(RunError):
        run(client, record, timeout=0.01)
    shutil.rmtree(client.folder)
    with pytest.raises(RunError, match="no job job-000"):
        run(Client(client.folder), record)
    assert not client.jobs


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("jobs", {"version": 4}, "Upgrade"),
        ("jobs", {"attempts": [ATTEMPT | {"pub": -1}]}, "damaged.*-1"),
        ("jobs", {"attempts": [ATTEMPT | {"tiling": {"rows": 3}}]}, "damaged.*shots"),
        ("jobs", {"attempts": [ATTEMPT | {"part": 7}]}, "damaged.*part"),
        ("jobs", {"attempts": [ATTEMPT | {"seconds": float("nan")}]}, "damaged.*QPU time"),
        ("jobs", {"attempts": [{"part": 0, "seconds": 1}]}, "damaged: 'tag' is missing"),
        ("jobs", {"seeds": [2.9e18]}, "damaged: a seed"),
        ("jobs", {"delivered": "false"}, "damaged: delivered"),
        ("shots-0", {"shape": [SHOTS, 3, 8]}, "damaged: its shape"),
        ("jobs", {"parts": [[None, 3, SHOTS, 2.0]]}, "damaged"),
        ("shots-0", {"bits": "AAAA"}, "damaged"),
    ],
)
def test_a_damaged_record_stops_the_run_before_it_pays_again(client, record, name, change, message):
    run(client, record)
    path = next(record.glob(f"*/{name}.json"))
    path.write_text(json.dumps({**json.loads(path.read_text()), **change}))
    with pytest.raises(ValueError, match=f"{name}.json .*{message}"):
        run(client, record)
    assert len(client.jobs) == 1


def test_nothing_is_sent_if_the_record_cannot_be_written(client, record):
    record.write_text("a file")
    with pytest.raises(OSError):
        run(client, record)
    assert not client.jobs


def test_the_default_budget_refuses_a_large_request_whole(client, record):
    executor = circuits.OnRows(ANSATZ, connect(client), shots=100_000, job_record=record)
    with pytest.raises(RunError, match="budget of 60 s"):
        executor.outputs(VALUES)
    assert not client.jobs and not client.batches


def test_the_service_enforces_limits_that_sum_to_the_budget_at_most(client, record, a_job_per_row):
    client.fates = ["queued"] * 3
    with pytest.raises(RunError):
        run(client, record, qpu_seconds=14, timeout=0.01)
    assert [job["max_execution_time"] for job in client.jobs] == [4, 4, 4]


def test_circuits_on_one_backend_share_the_budget_and_a_higher_one_resumes(client, record):
    client.seconds = 4

    def five_calls(budget):
        backend = connect(client)
        for seed in range(5):
            options = {"shots": 10, "seed": seed, "job_record": record, "qpu_seconds": budget}
            circuits.OnRows(ANSATZ, backend, **options).outputs(VALUES)

    for _ in range(2):
        with pytest.raises(RunError, match="not submitted"):
            five_calls(10)
        assert len(client.jobs) == 2
    five_calls(30)
    assert len(client.jobs) == 5


def test_more_shots_than_a_job_holds_are_split_and_joined(client, record, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 150)
    executor = circuits.OnRows(ANSATZ, connect(client), job_record=record)
    shots = executor.sample(VALUES, shots=SHOTS, seed=0)
    assert [client.program(job).shots for job in client.jobs] == [150, 50] * 3
    assert client.batches == ["batch"]
    assert shots.bits.shape == (3, SHOTS, 4) and shots.flags_agree.all() and is_right(shots.bits.mean(axis=1))


def test_the_estimate_follows_the_published_formula_and_limits(client):
    backend = connect(client)
    circuit = QuantumCircuit(1, 1)
    circuit.x(0)
    circuit.measure(0, 0)
    gate, readout = backend.target["x"][(0,)], backend.target["measure"][(0,)]
    usage = estimate_usage(circuit, backend, circuits=25, shots=1_000_000)
    assert [part[:3] for part in usage.parts] == [(0, 10, 10**6), (10, 20, 10**6), (20, 25, 10**6)]
    a_million = 1e6 * (250e-6 + 9e-6 + gate.duration + readout.duration)
    assert usage.qpu_seconds == 2 * np.ceil(2 + 10 * a_million) + np.ceil(2 + 5 * a_million)
    assert usage.fidelity == pytest.approx((1 - gate.error) * (1 - readout.error))
    circuit.delay(0.01, 0, unit="s")
    slow = estimate_usage(circuit, backend, shots=2_000_000)
    assert sum(part.shots for part in slow.parts) == 2_000_000
    assert max(part.seconds for part in slow.parts) < 3 * 3600 < slow.qpu_seconds


def test_a_circuit_outside_the_instruction_set_is_never_sent(client, record, monkeypatch):
    def miscompile(*_):
        circuit = QuantumCircuit(4)
        circuit.h(0)
        circuit.measure_all()
        return circuit

    monkeypatch.setattr(driver, "compile_for", miscompile)
    with pytest.raises(ValueError, match="would reject the circuit"):
        run(client, record)
    assert not client.jobs and not client.batches


def test_fractional_angles_are_folded_into_their_range(tmp_path, record):
    def build(circuit, w):
        circuit.h([0, 1])
        circuit.rzz(w[0], 0, 1)
        circuit.rx(0.7, 0)
        circuit.rzz(-2.0, 0, 1)
        circuit.ry(1.0, 1)
        circuit.s(0)
        circuit.h(0)

    ansatz, values = circuits.custom_ansatz(2, 1, build), np.array([[-2.5], [-0.4], [1.0], [2.2], [4.0]])
    client = Client(tmp_path / "service", device=FakeFractionalBackend)
    backend = connect(client, use_fractional_gates=True)
    outputs = circuits.OnRows(ansatz, backend, shots=2000, job_record=record).outputs(values)
    assert circuits.within_shot_error(outputs, circuits.marginals(ansatz, values), 2000)
    (item,) = client.program(client.jobs[0]).items
    assert not client.work(client.jobs[0])["expressions"]
    bound = [item.circuit.assign_parameters(row) for row in item.circuit_arguments]
    angles = [gate.params[0] for circuit in bound for gate in circuit.data if gate.name == "rzz"]
    assert len(angles) >= 5 and min(angles) >= 0 and max(angles) <= np.pi / 2 + 1e-10


def test_a_hopeless_circuit_is_announced_before_it_is_sent(client, record):
    ansatz = circuits.paper_ansatz(3, blocks=2)
    executor = circuits.OnRows(ansatz, connect(client), job_record=record, qpu_seconds=0)
    with pytest.warns(UserWarning, match="mostly noise"), pytest.raises(RunError):
        executor.outputs(circuits.random_values(ansatz))


def test_the_token_is_in_no_file_and_no_log(client, record, caplog, monkeypatch):
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: make_service(client))
    with caplog.at_level(logging.DEBUG, logger="qiskit_qap"):
        circuits.OnRows(ANSATZ, get_backend(NAME), job_record=record).outputs(VALUES)
    assert "job-000" in caplog.text and "QPU time" in caplog.text
    stored = "".join(path.read_text() for path in record.rglob("*") if path.is_file())
    assert TOKEN not in stored + caplog.text


def test_a_tiled_job_is_read_by_the_tiles_on_which_it_was_sent(client, record):
    def executor(service):
        return circuits.OnRows(ANSATZ, connect(service), shots=2000, seed=0, job_record=record, flags=False)

    client.fates, before = ["interrupted"], executor(client)
    with pytest.raises(KeyboardInterrupt):
        before.outputs(VALUES)
    (sent,) = recorded_jobs(record)
    assert len(sent["tiling"]["qubits"]) > 1 and client.program(client.jobs[0]).shots < 2000
    after = executor(Client(client.folder, avoid_qubits=range(10)))
    assert len(after.tiles) < len(before.tiles)
    assert is_right(after.outputs(VALUES), 2000) and len(client.jobs) == 1


@pytest.mark.parametrize("fate", ["too many", "accepted, then too many"])
def test_a_429_is_waited_out_and_no_job_is_sent_twice(client, record, fate):
    client.fates = ["too many", fate]
    assert is_right(run(client, record))
    assert len(client.jobs) == len(recorded_jobs(record)) == 1


def test_the_rate_limit_of_five_jobs_a_minute_only_costs_time(tmp_path, record, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 100)
    client = Client(tmp_path / "service", clock=(clock := Clock(monkeypatch)))
    assert is_right(run(client, record))
    assert len(client.jobs) == 6 and client.refusals and 60 <= clock.now < 75


def test_a_dry_run_is_priced_by_the_service_for_free(client, record):
    client.overhead = 4
    executor = circuits.OnRows(ANSATZ, connect(client), job_record=record, qpu_seconds=0)
    assert executor.usage(20, 1000, dry_run=True) == executor.usage(20, 1000) + 2
    assert [job["backend"] for job in client.jobs] == [MOCK] and not client.charge and not record.exists()
    client.fates = ["failed"]
    with pytest.raises(RunError, match=r"dry run failed.*Control electronics"):
        executor.usage(1, 1, dry_run=True)
    with pytest.raises(ValueError, match="Only a real IBM device"):
        circuits.OnRows(ANSATZ, get_backend("trajectory_guadalupe")).usage(1, 1, dry_run=True)


@pytest.mark.parametrize("twirling", [False, True])
@pytest.mark.parametrize("pulses", [False, "XX", "XY4"])
def test_the_limits_count_the_circuits_as_they_run(tmp_path, record, monkeypatch, twirling, pulses):
    client = Client(tmp_path / "service", simulate=False)
    options = {"twirling": twirling, "dynamical_decoupling": pulses, "job_record": record, "shots": 128}
    values = circuits.random_values(ANSATZ, rows=4)
    circuits.OnRows(ANSATZ, connect(client), **options).outputs(values)
    # With room for one instruction less than that job has, the request must be split, but not far too much.
    most = client.work(client.jobs[0])["instructions"] - 1
    monkeypatch.setattr(limits, "MAX_INSTRUCTIONS_PER_QUBIT", most)
    monkeypatch.setitem(LIMITS, "instructions", most)
    circuits.OnRows(ANSATZ, connect(client), **options).outputs(values)
    assert 2 < len(client.jobs) <= 5


def test_the_stand_in_refuses_what_is_beyond_the_limits(client, record, monkeypatch):
    monkeypatch.setitem(LIMITS, "executions", SHOTS)
    with pytest.raises(RunError, match="validation"):
        run(client, record)
