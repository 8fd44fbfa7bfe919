"""What IBM's users may choose: the sampler's options, a layout, a pass manager and fractional gates."""

import json

import numpy as np
import pytest
from qiskit.transpiler import PassManager, generate_preset_pass_manager
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime.fake_provider import FakeFractionalBackend
from qiskit_ibm_runtime.options_models import SamplerOptions
from typer.testing import CliRunner

from qiskit_qap import QAP, MatchingQNN, generate_qap_pass_manager
from qiskit_qap.cli import app
from qiskit_qap.runtime import depolarising, get_backend
from tests.runtime.stand_in import NAME, Client, connect, make_service

MODEL = MatchingQNN(blocks=2)
PROBLEMS = [QAP(K) for K in np.random.default_rng(0).random((2, 4, 4))]
EXACT = MODEL.on(None).marginals(PROBLEMS)


@pytest.fixture(autouse=True)
def record_in_a_temporary_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def run(backend, shots=20, **options):
    return MODEL.on(backend, shots=shots, seed=0, **options).marginals(PROBLEMS)


def sent(client):
    """The last job's circuit, and the sampler's options as the service got them."""
    program = client.program(client.jobs[-1])
    return program.items[0].circuit, program.passthrough_data["post_processor"]["options"]


def test_waiting_qubits_get_pulses_unless_that_is_turned_off(client):
    assert np.abs(run(connect(client), 1000) - EXACT).max() < 0.07
    counts = [sent(client)[0].count_ops()]
    for choice in (False, "XY4"):
        run(connect(client), dynamical_decoupling=choice)
        counts.append(sent(client)[0].count_ops())
    default, raw, xy4 = counts
    assert "delay" in default and "delay" not in raw
    assert raw.get("x", 0) < default["x"] < xy4["x"]


def test_twirled_shots_are_untwirled(client):
    marginals = MODEL.on(connect(client), shots=1000, seed=0, twirling=True, tiles=1).marginals(PROBLEMS)
    assert np.abs(marginals - EXACT).max() < 0.07
    program = client.program(client.jobs[0])
    assert (program.items[0].shape, program.shots) == ((10, 2), 100)


@pytest.mark.parametrize(
    ("asked", "twirling", "taken"),
    [
        (16, {}, 16),
        (100, {}, 100),
        (263, {}, 264),
        (16, {"shots_per_randomization": 64}, 64),
        (100, {"num_randomizations": 3}, 102),
    ],
)
def test_twirling_throws_no_paid_shot_away(client, asked, twirling, taken):
    proposer = MODEL.on(connect(client), twirling=True, sampler_options={"twirling": twirling}, tiles=1)
    proposals = proposer.propose(PROBLEMS, shots=asked, seed=0)
    assert proposals.shots == proposals.kept.size == client.work(client.jobs[0])["executions"] == 2 * taken


@pytest.mark.parametrize("as_object", [False, True])
def test_the_other_options_reach_the_service(client, as_object):
    options = {
        "execution": {"rep_delay": 4e-4},
        "environment": {"job_tags": ["mine"]},
        "max_execution_time": 5,
        "dynamical_decoupling": {"sequence_type": "XpXm"},
    }
    if as_object:
        given, options = options, SamplerOptions()
        options.update(**given)
    before = repr(options)
    run(connect(client), sampler_options=options)
    (job,) = client.jobs
    assert job["params"]["options"]["rep_delay"] == 4e-4 and job["max_execution_time"] == 5
    assert job["tags"][0] == "mine" and len(job["tags"]) == 2 and repr(options) == before
    assert (
        sent(client)[1]["dynamical_decoupling"].items() >= {"enable": True, "sequence_type": "XpXm"}.items()
    )
    slow, usual = (MODEL.on(connect(client), sampler_options=each).executor(2) for each in (options, None))
    assert slow.usage(1, 10**6) - usual.usage(1, 10**6) == pytest.approx(150 / len(slow.tiles), abs=1)
    assert SamplerOptions().dynamical_decoupling.enable is False


def test_each_choice_that_changes_the_shots_gets_its_own_job_once(client):
    def choices(backend):
        yield from ({}, {"dynamical_decoupling": False}, {"optimization_level": 0})
        yield from ({"initial_layout": layout} for layout in ([0, 1, 2, 3], np.array([3, 2, 1, 0])))
        yield {"sampler_options": {"twirling": {"enable_measure": True}}}
        for layout in ([0, 1, 2, 3], [3, 2, 1, 0]):
            yield {"pass_manager": generate_preset_pass_manager(1, backend, initial_layout=layout)}
        yield {"pass_manager": generate_qap_pass_manager(backend)}

    for calibration in (client, Client(client.folder, avoid_qubits=[15])):
        backend = connect(calibration)
        for options in choices(backend):
            run(backend, **options)
        assert len(client.jobs) == 9
    same = {"environment": {"job_tags": ["mine"]}, "twirling": {"enable_gates": False}}
    run(backend, sampler_options=same, dynamical_decoupling="XX")
    assert len(client.jobs) == 9


def test_a_record_of_version_1_serves_default_and_raw_runs_only(client, tmp_path):
    first = run(connect(client))
    (path,) = tmp_path.glob("qiskit-qap-jobs/*/jobs.json")
    record = {**json.loads(path.read_text()), "version": 1}
    del record["settings"]
    path.write_text(json.dumps(record))
    for options in ({}, {"dynamical_decoupling": False}, {"optimization_level": 1}):
        np.testing.assert_array_equal(run(connect(client), **options), first)
    run(connect(client), dynamical_decoupling="XY4")
    assert len(client.jobs) == 2


@pytest.mark.parametrize("name", ["ibm", "fake_guadalupe", "trajectory_guadalupe"])
def test_a_layout_and_a_pass_manager_are_used_on_every_device(client, name):
    backend = connect(client) if name == "ibm" else get_backend(name)
    placed = MODEL.on(backend, initial_layout=[12, 13, 14, 11, 8]).executor(2).circuit
    assert placed.layout.initial_index_layout()[:4] == [12, 13, 14, 11]
    manager = generate_preset_pass_manager(1, backend, initial_layout=[1, 2, 3, 5], seed_transpiler=0)
    own = MODEL.on(backend, shots=500, seed=0, pass_manager=manager)
    assert own.executor(2).circuit.layout.initial_index_layout()[:4] == [1, 2, 3, 5]
    assert np.abs(own.marginals(PROBLEMS) - EXACT).max() < (0.1 if name == "ibm" else 0.4)


def test_a_pass_manager_on_aer_must_meet_the_noise():
    manager = generate_qap_pass_manager(basis_gates=["u", "cz"], measure_flags=True)
    proposer = MODEL.on(AerSimulator(), pass_manager=manager)
    assert "cz" in proposer.executor(2).circuit.count_ops()
    np.testing.assert_allclose(proposer.marginals(PROBLEMS), EXACT, atol=1e-5)
    with pytest.raises(ValueError, match="pass manager left qap_constraint"):
        run(AerSimulator(noise_model=depolarising(0.01)), pass_manager=PassManager())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dynamical_decoupling": "YY"}, "XX, XpXm or XY4"),
        ({"twirling": "no"}, "True or False"),
        ({"sampler_options": {"twirlin": {}}}, "twirlin"),
        ({"sampler_options": {"default_shots": 5}}, "option shots"),
        ({"sampler_options": {"execution": {"meas_type": "kerneled"}}}, "must be bits"),
        ({"sampler_options": {"twirling": {"num_randomizations": 2, "shots_per_randomization": 3}}}, "Give"),
        ({"sampler_options": {"execution": {"rep_delay": 1e-3}}}, "takes 0 to 0.0005 s"),
        ({"initial_layout": [0, 1]}, "names 2 qubits, and the circuit for n = 2 has 4"),
        ({"initial_layout": [0, 1, 2, 2]}, "distinct"),
        ({"initial_layout": [0, 1, 2, 99]}, "qubit 99"),
        ({"pass_manager": "fast"}, "must be a Qiskit pass manager"),
        ({"pass_manager": PassManager(), "flags": False}, "replaces the compiler"),
        ({"pass_manager": PassManager()}, "pass manager left"),
    ],
)
def test_a_bad_choice_is_named_before_anything_is_sent(client, options, message):
    with pytest.raises(ValueError, match=message):
        run(connect(client), **options)
    assert not client.jobs and not client.batches


def test_fractional_gates_are_chosen_with_the_backend(tmp_path, monkeypatch):
    client = Client(tmp_path / "service", device=FakeFractionalBackend)
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: make_service(client))
    for fractional in (False, True):
        assert np.abs(run(get_backend(NAME, fractional_gates=fractional), 1000) - EXACT).max() < 0.07
        assert ("rzz" in sent(client)[0].count_ops()) == fractional
    with pytest.raises(ValueError, match="local_pauli"):
        run(get_backend(NAME, fractional_gates=True), twirling=True)
    assert len(client.jobs) == 2
    assert "rzz" in get_backend("trajectory_fractional", fractional_gates=True).target
    with pytest.raises(ValueError, match="no fractional gates"):
        get_backend("fake_manila", fractional_gates=True)


def test_the_command_line_passes_the_choices_on(client, monkeypatch, tmp_path):
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: make_service(client))
    (tmp_path / "two.dat").write_text("2\n0 1\n2 0\n0 3\n5 0\n")
    choices = "--dynamical-decoupling XY4 --twirling --initial-layout 12,13,14,11 --shots 64 --quiet"
    choices += " --sampler-option execution.rep_delay=0.0003 --sampler-option twirling.strategy=active"
    result = CliRunner().invoke(app, ["solve", "two.dat", "--backend", NAME, *choices.split()])
    assert result.exit_code == 0, result.output
    options = sent(client)[1]
    assert options["dynamical_decoupling"]["sequence_type"] == "XY4"
    assert options["twirling"]["enable_gates"] and options["twirling"]["strategy"] == "active"
    assert options["execution"]["rep_delay"] == 3e-4
    (record,) = tmp_path.glob("qiskit-qap-jobs/*/jobs.json")
    assert json.loads(record.read_text())["settings"]["initial_layout"] == [12, 13, 14, 11]
