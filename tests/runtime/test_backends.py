import json
import logging

import numpy as np
import pytest
from qiskit_ibm_runtime.accounts import AccountNotFoundError

from qiskit_qap import MatchingQNN
from qiskit_qap.cli.backend_options import resolve_backend
from qiskit_qap.runtime import TrajectoryBackend, bit_phase_flip, get_backend
from qiskit_qap.support import RunError
from tests.runtime import circuits
from tests.runtime.stand_in import NAME, TOKEN, Client, make_service


def test_no_option_means_the_built_in_simulator():
    assert resolve_backend(None) == (None, {})


@pytest.mark.parametrize(
    ("name", "noise", "expected"),
    [
        ("aer", None, [1, 0]),
        (None, "0.2", [0.8, 0.2]),
        ("AER", "readout:0.2", [0.8, 0.2]),
        ("aer", "gates:0.2", [0.8, 0]),
        ("aer", "depolarising:0.2", [0.99, 0]),
    ],
)
def test_the_noise_option_takes_effect(name, noise, expected):
    backend, options = resolve_backend(name, noise)
    ansatz = circuits.custom_ansatz(2, 0, lambda circuit, w: circuit.x(0))
    outputs = circuits.OnRows(ansatz, backend, **options).outputs(np.zeros((1, 0)))
    np.testing.assert_allclose(outputs[0, :2], expected, atol=1e-12)


def test_a_snapshot_serves_both_simulators():
    device, trajectories = get_backend("fake_manila"), get_backend("trajectory_manila")
    assert isinstance(trajectories, TrajectoryBackend)
    assert str(trajectories.target["cx"]) == str(device.target["cx"])


@pytest.mark.parametrize(
    ("name", "noise", "message"),
    [
        ("boston", None, "aer, fake_NAME"),
        ("fake_bostn", None, "Try boston"),
        ("fake_boston", "0.1", "has its own noise"),
        ("ibm_boston", "0.1", "has its own noise"),
        ("aer", "2%", "takes a probability"),
        ("aer", "2", "between 0 and 1"),
        ("aer", "thermal:0.1", "readout, gates or depolarising"),
    ],
)
def test_a_bad_name_or_noise_is_explained(name, noise, message):
    with pytest.raises(ValueError, match=message):
        resolve_backend(name, noise)


@pytest.mark.parametrize(
    ("cause", "error", "message"),
    [
        (AccountNotFoundError("none"), ValueError, "save_account"),
        (OSError(TOKEN), RunError, "Could not reach"),
    ],
)
def test_a_failed_login_is_explained_without_the_token(monkeypatch, cause, error, message):
    def log_in():
        raise cause

    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", log_in)
    with pytest.raises(error, match=message) as caught:
        get_backend("ibm_boston")
    assert TOKEN not in str(caught.value) and caught.value.__suppress_context__


def test_a_device_outside_the_account_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: make_service(Client(tmp_path)))
    with pytest.raises(ValueError, match="no device named ibm_elsewhere"):
        get_backend("ibm_elsewhere")


@pytest.fixture
def pair(tmp_path):
    problem = tmp_path / "pair.dat"
    problem.write_text("2\n0 1\n5 0\n0 2\n7 0\n")
    return problem


@pytest.fixture
def pair_on_device(pair, client, monkeypatch, tmp_path):
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: make_service(client))
    monkeypatch.setattr(logging.getLogger("qiskit_qap.runtime"), "handlers", [])
    return ["solve", pair, "--backend", NAME, "--job-record", tmp_path / "record", "--json"]


def test_the_command_solves_on_a_device_within_its_budget_and_resumes(cli, client, pair_on_device):
    refused = cli(*pair_on_device, "--qpu-seconds", 1)
    assert refused.code == 1 and "--qpu-seconds" in refused.err and not client.jobs
    first, second = cli(*pair_on_device), cli(*pair_on_device)
    assert json.loads(first.out)["objective"] == json.loads(second.out)["objective"] == 17
    assert "Submitted job job-000" in first.err and "Reusing" in second.err and len(client.jobs) == 1


def test_the_command_stops_waiting_at_its_timeout_and_resumes_the_queued_job(cli, client, pair_on_device):
    client.fates = ["queued"]
    waited = cli(*pair_on_device, "--timeout", 0.05)
    assert waited.code == 1 and "job-000 did not finish" in waited.err
    client.set_fate("job-000", "done")
    assert json.loads(cli(*pair_on_device).out)["objective"] == 17 and len(client.jobs) == 1


def test_the_command_keeps_more_shots_with_readout_correction(cli, pair, tmp_path):
    MatchingQNN.pretrained(shallow=True).save(model := tmp_path / "model.json")
    command = ["solve", pair, "--backend", "trajectory_boston", "--model", model, "--json"]
    raw, corrected = (json.loads(cli(*command, *flag).out) for flag in ([], ["--correct-readout"]))
    assert corrected["kept_share"] > raw["kept_share"]


def test_editing_one_snapshot_changes_no_other():
    edited = get_backend("fake_manila")
    error = edited.target["measure"][0,].error
    edited.set_options(noise_model=bit_phase_flip(0.1))
    edited.target["measure"][0,].error = 0.4
    assert get_backend("fake_manila").options.noise_model is None
    assert get_backend("trajectory_manila").target["measure"][0,].error == error
