"""Files of every stored format, as each released commit wrote them. Never write them again.

A release's ``expected.json`` holds what that commit computed from them.
"""

import json
import platform
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit.quantum_info import Operator
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator

from qiskit_qap import TSP, MatchingQNN, bit_phase_flip, fit, generate_qap_pass_manager, load_model, solve
from qiskit_qap.experiments import EXPERIMENTS, run_experiment
from qiskit_qap.problems import random_problems, read_solution
from qiskit_qap.quant import Registration2D
from qiskit_qap.solvers.ngm import NeuralMatcher
from tests.models import ansatz
from tests.released import runs
from tests.runtime.stand_in import Client, connect, make_service

HERE = Path(__file__).parent
RELEASES = ("fc064c5", "fdb56bd")
EXPECTED = {release: json.loads((HERE / release / "expected.json").read_text()) for release in RELEASES}
SEARCHED, SEARCH = random_problems("flow-distance", 7, 1, seed=0)[0], {"subproblem_size": 3, "shots": 4}
needs_the_blas_of_the_release = pytest.mark.skipif(
    np.show_config("dicts")["Build Dependencies"]["blas"]["name"] != "scipy-openblas"
    or platform.machine() not in ("x86_64", "AMD64"),
    reason="these jobs are filed under angles that hold the rounding errors of OpenBLAS on x86-64",
)


def released(*patterns):
    """Runs a test for each matching ``file`` of each release, with that release's ``expected`` values."""
    files = [file for pattern in patterns for file in sorted(HERE.glob(pattern))]
    assert files
    cases = [pytest.param(f, EXPECTED[f.parent.name], id=f"{f.parent.name}/{f.name}") for f in files]
    return pytest.mark.parametrize(("file", "expected"), cases)


@pytest.fixture
def copy(file, tmp_path, monkeypatch):
    """The file in a copy of its release's folder, which is the working folder."""
    monkeypatch.chdir(shutil.copytree(file.parent, tmp_path / "copy"))
    return tmp_path / "copy" / file.name


@released("*/*-qnn.json", "*/*qaoa.json", "*/custom.json")
def test_a_model_gives_the_same_marginals(file, expected):
    code = {"build": ansatz.build, "encode": ansatz.encode} if file.stem == "custom" else {}
    model = load_model(file, **code)
    np.testing.assert_allclose(model.marginals(runs.problems(2, 2)), expected[file.stem], atol=1e-5)
    assert (model.family, model.size) == (file.stem, 2 if file.stem == "qap-qnn" else None)


@pytest.mark.filterwarnings("ignore:The gradient is approximate")
@released(*(f"*/fit-{name}.checkpoint" for name in runs.FITS + runs.FITS_WITH_OPTIONS))
def test_a_training_checkpoint_resumes_to_the_same_weights(copy, expected):
    name, seen = copy.stem.removeprefix("fit-"), []
    steps = []
    run, last = (runs.fit_model, (1, 20)) if name in runs.FITS else (runs.fit_with, (0, 12))
    result = run(name, checkpoint=copy, callback=seen.append, on_step=steps.append)
    assert [(each.restart, each.step) for each in seen] == [last]
    assert steps == result.steps[-len(steps) :] and len(steps) < len(result.steps)
    # Another release may draw other shots from the same seed.
    tolerance, right = 0.2 if name.startswith("trajectory") else 1e-3, expected[copy.stem]
    np.testing.assert_allclose([each.loss for each in result.history], right["losses"], atol=tolerance)
    np.testing.assert_allclose(result.weights, right["weights"], atol=tolerance)


@pytest.mark.parametrize(
    ("name", "change", "part"),
    [
        ("callables", {"loss": lambda p, scores: -runs.own_loss(p, scores)}, "loss"),
        ("callables", {"optimizer": lambda weights: torch.optim.SGD(weights, 0.2, 0.9)}, "optimizer"),
        ("callables", {"scheduler": lambda made: torch.optim.lr_scheduler.StepLR(made, 2, 0.5)}, "scheduler"),
        ("classes", {"optimizer": torch.optim.Adam}, "optimizer"),
        ("classes", {"loss": "cvar"}, "loss"),
        ("gate-noise", {"backend": AerSimulator(noise_model=bit_phase_flip(0.02, at="gates"))}, "noise"),
        ("trajectory", {"optimizer": torch.optim.SGD}, "optimizer"),
    ],
)
def test_a_training_checkpoint_of_another_run_is_refused(tmp_path, name, change, part):
    path = shutil.copy(HERE / "fdb56bd" / f"fit-{name}.checkpoint", tmp_path)
    with pytest.raises(ValueError, match=f"differs in: .*{part}"):
        runs.fit_with(name, checkpoint=path, **change)


@released("*/fit-penalties.checkpoint")
def test_a_checkpoint_on_problems_with_large_penalties_resumes(copy, expected):
    distances = np.random.default_rng(0).integers(10, 20, (10, 5, 5))
    distances[:, 1, 3] = 99999
    result = fit(MatchingQNN(blocks=1), map(TSP, distances), steps=20, batch_size=3, seed=0, checkpoint=copy)
    last = expected[copy.stem]["losses"][-1] if copy.stem in expected else 2.81505
    assert result.history[-1].loss == pytest.approx(last, abs=1e-4)


@pytest.mark.filterwarnings("ignore:The gradient is approximate")
@released("*/*.pt")
def test_a_saved_connector_or_layer_gives_the_same_outputs_and_trains(copy, expected, monkeypatch):
    service = make_service(Client("own-service"))
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: service)
    module = torch.load(copy, weights_only=False)
    outputs = module(runs.module_input(copy.stem))
    exact = copy.stem.endswith(("simulator", "aer"))
    np.testing.assert_allclose(outputs.detach(), expected[copy.stem], atol=1e-5 if exact else 0.06)
    outputs.square().sum().backward()
    assert module.weight.grad.any()


@released("*/solution.json")
def test_a_solution_opens(file, expected):
    assert read_solution(file, runs.tour()).assignment.tolist() == expected["solution"]


@released("*/quant-*.safetensors")
def test_a_quant_model_gives_the_same_answers(file, expected):
    model, points = load_model(file), file.with_name(f"{file.stem}-points.npy")
    instances = np.load(points) if points.exists() else model.task.generate(6, seed=0).instances
    np.testing.assert_allclose(model.predict(instances, check=False), expected[file.stem], atol=1e-9)


@pytest.fixture
def released_rounding(monkeypatch):
    """The staged run's inputs with the last bits that they had, since its checkpoint holds their exact hash.

    Those bits depend on the processor. Apart from them, the inputs must still be the same.
    """
    stored, prepare = np.load(HERE / "fdb56bd/quant-staged-inputs.npy"), Registration2D.prepare

    def prepare_as_released(task, instances):
        rows = prepare(task, instances)
        if len(rows) > len(stored):
            return rows  # These are the pairs that the augmentation makes, which are not hashed.
        nearest = stored[abs(rows[:, None] - stored).sum(axis=(2, 3)).argmin(axis=1)]
        np.testing.assert_allclose(rows, nearest, atol=1e-3)
        return nearest

    monkeypatch.setattr(Registration2D, "prepare", prepare_as_released)


@pytest.mark.usefixtures("released_rounding")
@released("*/quant*.checkpoint")
def test_a_quant_checkpoint_resumes_to_the_same_losses(copy, expected):
    steps, run = [], runs.train_quant if copy.stem == "quant" else runs.train_staged
    losses = run(checkpoint=copy, callback=lambda *at: steps.append(at[0]))
    assert steps[0] == expected["quant-steps"] + 1
    np.testing.assert_allclose(losses, expected[f"{copy.stem}-losses"], rtol=1e-3, atol=1e-5)


@released("*/ngm.json")
def test_ngm_gives_the_same_scores(file, expected):
    affinities = np.abs([problem.K for problem in runs.problems(3, 2)]) / 3
    np.testing.assert_allclose(NeuralMatcher.load(file).scores(affinities, 3), expected["ngm"], atol=1e-4)


@released("*/jobs")
def test_a_job_record_gives_its_shots_and_finds_its_lost_job(copy, expected):
    client = Client("service")
    assert runs.run_on_device(connect(client), copy) == expected["jobs"]
    assert len(client.jobs) == 2


@released("*/fit-trajectory-device.checkpoint")
def test_a_checkpoint_from_before_tiles_stays_on_one(copy, expected, monkeypatch):
    monkeypatch.delattr("qiskit_qap.runtime.tiles._route_on")
    assert runs.fit_with("trajectory-device", checkpoint=copy).history[-1].step == 12


@needs_the_blas_of_the_release
@released("*/search")
@pytest.mark.parametrize("budget", [{"subproblems": 21}, {"qpu_seconds": 8}])
def test_a_search_resumes_with_the_plan_of_its_release(copy, expected, budget):
    client = Client("own-service")
    for _ in range(2):
        result = solve(SEARCHED, backend=connect(client), job_record=copy, seed=0, **SEARCH, **budget)
        assert not client.jobs
        assert (result.rounds, result.moves, result.objective) == (3, 14, pytest.approx(10.148083916957294))


@needs_the_blas_of_the_release
@released("*/search")
def test_a_search_that_its_release_left_unfinished_pays_only_for_the_rest(copy, expected):
    shutil.rmtree(next(copy.glob("b180b8f0*")))
    client, options = Client("own-service"), {"job_record": copy, "seed": 0, **SEARCH}
    first = solve(SEARCHED, backend=connect(client), qpu_seconds=7.5, **options)
    result = solve(SEARCHED, backend=connect(client), subproblems=21, **options)
    assert first.subproblems >= 14 and (result.subproblems, len(client.jobs)) == (21, 1)


@released("*/search")
@pytest.mark.parametrize("change", [{"seed": 1}, {"seed": 0, "qpu_seconds": 30}, {"subproblems": 40}])
def test_no_search_pays_on_top_of_unclaimed_jobs_of_a_release(copy, expected, change):
    client, options = Client("own-service"), {"job_record": copy, **SEARCH}
    with pytest.raises(ValueError, match=r"earlier release.*another folder"):
        solve(SEARCHED, backend=connect(client), **options, **change)
    assert not client.jobs


@needs_the_blas_of_the_release
@released("*/search")
def test_a_new_search_may_follow_one_that_was_resumed(copy, expected):
    client, options = Client("own-service"), {"job_record": copy, **SEARCH}
    solve(SEARCHED, backend=connect(client), seed=0, qpu_seconds=8, **options)
    assert (
        solve(SEARCHED, backend=connect(client), seed=1, subproblems=1, **options).rounds
        == len(client.jobs)
        == 1
    )


@released("*/controls")
def test_a_job_record_serves_the_same_layout_and_pass_managers(copy, expected):
    client = Client("own-service")
    shots = runs.run_with_controls(connect(client), copy)
    assert not client.jobs, "A pass has other attributes than the record knows: see runtime/ibm/settings.py."
    assert shots == expected["controls"]


@released("*/experiment.json")
def test_an_experiment_keeps_its_measurements(copy, expected, monkeypatch):
    path = copy.rename(copy.with_name("table3-quick.json"))
    before, table = json.loads(path.read_text()), EXPERIMENTS["table3"]
    monkeypatch.setitem(EXPERIMENTS, "table3", lambda each: replace(table(each), rows=table(each).rows[-1:]))
    report = run_experiment("table3", out=path.parent)
    after = json.loads(path.read_text())
    assert len(before["measurements"]) == 4 and after["measurements"] == before["measurements"]
    assert (after["earlier_summaries"], after["summary"]) == ([before["summary"]], report.summary())


@released("*/routes")
def test_a_cache_with_a_stored_route_still_gives_the_right_circuit(copy, expected, monkeypatch):
    monkeypatch.setenv("QISKIT_QAP_CACHE", str(copy.parent))
    (stored,), circuit = copy.iterdir(), MatchingQNN(blocks=1).bind(runs.problems(2, 1)[0])
    manager = generate_qap_pass_manager(basis_gates=["u", "cx"], coupling_map=CouplingMap.from_line(4))
    ours, right = (Operator.from_circuit(each).data[:, 0] for each in (manager.run(circuit), circuit))
    np.testing.assert_allclose(abs(ours), abs(right), atol=1e-6)
    assert stored.exists()
