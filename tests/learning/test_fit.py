import json
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pytest
import torch
from qiskit_aer import AerSimulator

from qiskit_qap import QAP, MatchingQNN, QapQNN, bit_phase_flip, fit, load_model
from qiskit_qap.learning import Validation
from qiskit_qap.learning.trainer import best_of
from qiskit_qap.problems import random_problems
from qiskit_qap.solvers.quality import assess
from qiskit_qap.support import LongWaitWarning
from tests.models.ansatz import custom_model

TOURS = random_problems("tsp", 3, 60, seed=0)
PROGRAM = """
import sys
from qiskit_qap import MatchingQNN, fit
from qiskit_qap.problems import random_problems

model = MatchingQNN(blocks=3)
problems = random_problems("tsp", 4, 34, seed=0) + random_problems("lawler", 3, 20, seed=0)
out, steps = sys.argv[1], int(sys.argv[2])
fit(model, problems, steps=steps, batch_size=5, restarts=2, seed=0, checkpoint=out + ".run")
model.save(out)
"""


def run_here(monkeypatch, out, steps):
    monkeypatch.setattr(sys, "argv", ["", str(out), str(steps)])
    exec(PROGRAM)
    return load_model(out).weights


def test_label_free_training_raises_the_chance_of_the_optimum():
    model, test = MatchingQNN(blocks=6), random_problems("flow-distance", 4, 100, seed=1)
    before = assess(test, model.propose(test, shots=32, seed=0)).optimal
    fit(model, random_problems("flow-distance", 4, 200, seed=0), steps=100, seed=0, progress=False)
    assert assess(test, model.propose(test, shots=32, seed=0)).optimal > 2 * before
    assert model.size is None


def test_paper_model_learns_tours():
    model, test = QapQNN(), random_problems("tsp", 3, 300, seed=1)
    problems = random_problems("tsp", 3, 1000, seed=0)
    fit(model, problems, steps=200, restarts=4, learning_rate=0.03, seed=0, progress=False)
    # A random tour has a gap near 10%.
    assert assess(test, model.decode_marginals(test)).gap < 0.03
    assert model.size == 3


def test_own_ansatz_learns_own_labels():
    rng = np.random.default_rng(0)
    labels = [rng.permutation(3) for _ in range(60)]
    problems = [QAP(np.diag(np.eye(3)[label].T.ravel() + 0.2 * rng.random(9))) for label in labels]
    model = custom_model()
    held_out = {"validation": problems[40:], "validation_labels": labels[40:]}
    result = fit(model, problems[:40], labels[:40], **held_out, steps=30, seed=0, progress=False)
    assert result.history[0].error > 0.5
    assert result.best.error == 0
    np.testing.assert_array_equal(model.decode_marginals(problems).assignments[:, 0], labels)


def test_trained_model_sees_a_problem_of_the_other_sense_as_its_own(tmp_path):
    model = QapQNN(blocks=2)
    fit(model, TOURS, steps=1, seed=0, progress=False)
    model.save(tmp_path / "model.json")
    K = TOURS[0].K
    own, mirrored, opposite = load_model(tmp_path / "model.json").marginals([QAP(K, "min"), QAP(-K), QAP(K)])
    np.testing.assert_array_equal(own, mirrored)
    assert not np.allclose(own, opposite, atol=1e-3)


def test_restarts_are_ranked_by_error_and_steps_by_loss():
    looks = [(0, 0, 5.0, 0.0), (0, 9, 4.0, 0.08), (1, 0, 6.0, 0.2), (1, 9, 4.9, 0.01)]
    assert best_of([Validation(*look, None) for look in looks]) == Validation(1, 9, 4.9, 0.01, None)


@pytest.mark.parametrize(("gradient", "count"), [(None, 14), ("central", 46)])
def test_cost_is_stated_first_and_is_what_runs(capsys, monkeypatch, gradient, count):
    backend, circuits = AerSimulator(noise_model=bit_phase_flip(0.02)), []
    from qiskit_qap.runtime.aer.aer_driver import AerDriver

    sample = AerDriver.sample

    def counting(self, request, shots, rng):
        if not circuits:
            assert f"Training takes {count} circuits, with {100 * count:,} shots" in capsys.readouterr().err
        circuits.append(len(request.values))
        return sample(self, request, shots, rng)

    monkeypatch.setattr(AerDriver, "sample", counting)
    model = MatchingQNN(blocks=1)
    result = fit(
        model,
        TOURS[:8],
        validation=TOURS[8:11],
        steps=2,
        batch_size=4,
        backend=backend,
        shots=100,
        gradient=gradient,
    )
    assert (result.circuits, result.shots) == (sum(circuits), 100 * sum(circuits))


def test_a_long_run_says_so_before_its_first_step():
    with warnings.catch_warnings(action="error"), pytest.raises(LongWaitWarning, match="Training will take"):
        fit(QapQNN(), random_problems("tsp", 4, 40, seed=0), backend=AerSimulator(), progress=False)


def test_interrupted_run_keeps_its_best_and_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("qiskit_qap.gradient_descent.loop.SECONDS_BETWEEN_SAVES", -1)
    options = {"steps": 25, "restarts": 2, "seed": 3, "shots": 64, "gradient": "spsa", "progress": False}
    unbroken = fit(MatchingQNN(blocks=2), TOURS, **options)

    def interrupt(validation):
        if (validation.restart, validation.step) == (1, 10):
            raise KeyboardInterrupt

    model, path = MatchingQNN(blocks=2), tmp_path / "run.json"
    with pytest.raises(KeyboardInterrupt):
        fit(model, TOURS, checkpoint=path, callback=interrupt, **options)
    assert not np.array_equal(model.weights, MatchingQNN(blocks=2).weights)
    seen = []
    resumed = fit(model, TOURS, checkpoint=path, callback=seen.append, **options)
    assert [look.step for look in seen] == [20, 25]
    assert resumed.history == unbroken.history
    np.testing.assert_array_equal(resumed.weights, unbroken.weights)

    with pytest.raises(ValueError, match="differs in: problems"):
        fit(model, TOURS[1:], checkpoint=path, **options)
    model.weights += 1
    with pytest.raises(ValueError, match="differs in: starting weights"):
        fit(model, TOURS, checkpoint=path, **options)
    record = json.loads(path.read_text())
    del record["run"]["notes"]["starts"]
    path.write_text(json.dumps(record))
    with pytest.raises(ValueError, match="damaged"):
        fit(model, TOURS, checkpoint=path, **options)


@pytest.mark.posix
def test_killed_process_resumes_to_the_same_weights(tmp_path, monkeypatch):
    out, checkpoint = tmp_path / "killed.json", tmp_path / "killed.json.run"
    always_saving = "import qiskit_qap.gradient_descent.loop as loop; loop.SECONDS_BETWEEN_SAVES = -1"
    with subprocess.Popen([sys.executable, "-c", always_saving + PROGRAM, out, "400"]) as process:
        while process.poll() is None and not (
            checkpoint.exists() and '"training_loss": 1' in checkpoint.read_text()
        ):
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    np.testing.assert_array_equal(
        run_here(monkeypatch, out, 400), run_here(monkeypatch, tmp_path / "whole", 400)
    )


@pytest.mark.posix
def test_two_processes_reach_the_weights_of_one(tmp_path, monkeypatch):
    (tmp_path / "train.py").write_text(PROGRAM)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    subprocess.run(
        [*torchrun, "--nproc-per-node=2", tmp_path / "train.py", tmp_path / "two", "40"], check=True
    )
    alone = run_here(monkeypatch, tmp_path / "one", 40)
    assert np.abs(alone - MatchingQNN(blocks=3).weights).max() > 0.1
    np.testing.assert_allclose(load_model(tmp_path / "two").weights, alone, atol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"problems": []}, "non-empty"),
        ({"problems": TOURS[:1]}, "Too few problems"),
        ({"labels": [[0, 1, 2]]}, "1 labels for 60 problems"),
        ({"labels": [[0, 1, 1]] * 60}, "assignment"),
        ({"labels": [[0, 1, 2]] * 60, "loss": "label-free"}, "would ignore the labels"),
        ({"labels": [[0, 1, 2]] * 60, "validation": TOURS}, "labels for both"),
        ({"loss": lambda outputs, scores: outputs.sum(dim=1)}, "one number"),
        ({"loss": lambda outputs, scores: scores.sum()}, "from the outputs"),
        ({"loss": "cvar", "output": "marginals"}, "reads the permutations"),
        ({"optimizer": torch.optim.SGD([torch.zeros(1)])}, "must be a class"),
        ({"scheduler": "linear"}, "scheduler must be"),
        ({"validation_labels": [[0, 1, 2]]}, "not to a share"),
        ({"loss": "hinge"}, "loss must be"),
        ({"problems": TOURS[0]}, "non-empty sequence"),
        ({"validation": None}, "share between 0 and 1"),
        ({"validation": 1.5}, "share between 0 and 1"),
        ({"learning_rate": np.nan}, "learning_rate"),
        ({"steps": 0}, "steps must be"),
        ({"epochs": 3}, "Unknown option epochs"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(MatchingQNN(blocks=1), **{"problems": TOURS, **arguments})
