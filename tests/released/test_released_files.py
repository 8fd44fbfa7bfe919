"""Files of every stored format, as the released commit wrote them. Never write them again.

``expected.json`` holds what that commit computed from them.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from qiskit_qap import TSP, MatchingQNN, fit, load_model
from qiskit_qap.experiments import run_experiment
from qiskit_qap.problems import read_solution
from qiskit_qap.solvers.ngm import NeuralMatcher
from tests.models import ansatz
from tests.released import runs
from tests.runtime.stand_in import Client, connect

RELEASED = Path(__file__).parent / "fc064c5"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "copy")


@pytest.mark.parametrize("family", ["matching-qnn", "qap-qnn", "custom"])
def test_a_model_gives_the_same_marginals(family):
    code = {"build": ansatz.build, "encode": ansatz.encode} if family == "custom" else {}
    model = load_model(RELEASED / f"{family}.json", **code)
    np.testing.assert_allclose(model.marginals(runs.problems(2, 2)), EXPECTED[family], atol=1e-5)
    assert model.size == (2 if family == "qap-qnn" else None)


@pytest.mark.parametrize("name", runs.FITS)
def test_a_training_checkpoint_resumes_to_the_same_weights(copy, name):
    seen = []
    result = runs.fit_model(name, checkpoint=copy / f"fit-{name}.checkpoint", callback=seen.append)
    expected = EXPECTED[f"fit-{name}"]
    assert [(each.restart, each.step) for each in seen] == [(1, 20)]
    np.testing.assert_allclose([each.loss for each in result.history], expected["losses"], atol=1e-3)
    np.testing.assert_allclose(result.weights, expected["weights"], atol=1e-3)


def test_a_checkpoint_on_problems_with_large_penalties_resumes(copy):
    distances = np.random.default_rng(0).integers(10, 20, (10, 5, 5))
    distances[:, 1, 3] = 99999
    options = {"steps": 20, "batch_size": 3, "seed": 0, "checkpoint": copy / "fit-penalties.checkpoint"}
    result = fit(MatchingQNN(blocks=1), map(TSP, distances), **options)
    assert result.history[-1].loss == pytest.approx(2.81505, abs=1e-4)


def test_a_solution_opens():
    assert read_solution(RELEASED / "solution.json", runs.tour()).assignment.tolist() == EXPECTED["solution"]


@pytest.mark.parametrize("name", runs.QUANT_TASKS)
def test_a_quant_model_gives_the_same_answers(name):
    model, points = load_model(RELEASED / f"quant-{name}.safetensors"), RELEASED / f"quant-{name}-points.npy"
    instances = np.load(points) if points.exists() else model.task.generate(6, seed=0).instances
    np.testing.assert_allclose(model.predict(instances), EXPECTED[f"quant-{name}"], atol=1e-9)


def test_a_quant_checkpoint_resumes_to_the_same_losses(copy):
    steps = []
    losses = runs.train_quant(checkpoint=copy / "quant.checkpoint", callback=lambda *at: steps.append(at[0]))
    assert steps[0] == EXPECTED["quant-steps"] + 1
    np.testing.assert_allclose(losses, EXPECTED["quant-losses"], rtol=1e-3, atol=1e-5)


def test_ngm_gives_the_same_scores():
    affinities = np.abs([problem.K for problem in runs.problems(3, 2)]) / 3
    scores = NeuralMatcher.load(RELEASED / "ngm.json").scores(affinities, 3)
    np.testing.assert_allclose(scores, EXPECTED["ngm"], atol=1e-4)


def test_a_job_record_gives_its_shots_and_finds_its_lost_job(copy):
    client = Client(copy / "service")
    assert runs.run_on_device(connect(client), copy / "jobs") == EXPECTED["jobs"]
    assert len(client.jobs) == 2


def test_an_experiment_keeps_its_measurements(copy):
    path = (copy / "experiment.json").rename(copy / "table3-quick.json")
    before = json.loads(path.read_text())["measurements"]

    def stop_after_one(line):
        if json.loads(path.read_text())["measurements"] != before:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_experiment("table3", out=copy, callback=stop_after_one)
    after = json.loads(path.read_text())["measurements"]
    assert len(before) == 4 and all(any(old.items() <= new.items() for new in after) for old in before)
