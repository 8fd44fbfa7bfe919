import json
from pathlib import Path

import numpy as np
import pytest

from qiskit_qap import MatchingQNN, load_model
from qiskit_qap.cli.train_problems import TrainingEffort, default_effort
from qiskit_qap.problems import Traits

QUICK = ("--steps", 20, "--restarts", 1, "--instances", 40)


def test_trained_model_solves_a_file_and_trains_further(cli, tmp_path):
    out = tmp_path / "model.json"
    run = cli("train", "--model", "qap-qnn", "--problem", "tsp", "--size", 4, "--out", out, *QUICK, "--json")
    figures = json.loads(run.out)
    assert figures["validation_loss"] < figures["initial_loss"]
    assert figures["control_gap"] == pytest.approx(0, abs=1e-12), "normalisation alone solves 4 cities"
    assert load_model(out).sizes == range(3, 4)
    assert list(tmp_path.iterdir()) == [out]
    assert sorted(json.loads(cli("solve", "examples/errands.csv", "--model", out, "--json").out)["tour"]) == [
        0,
        1,
        2,
        3,
    ]

    further = cli("train", "--model", out, "--problem", "tsp", "--out", out, "--force", *QUICK, "--json")
    assert json.loads(further.out)["initial_loss"] == pytest.approx(figures["validation_loss"])
    wrong_size = cli("train", "--model", out, "--problem", "tsp", "--size", 5, "--out", out, "--force")
    assert (wrong_size.code, "of size 3, not 4" in wrong_size.err) == (2, True)


def test_the_papers_matching_trains_under_noise_as_without(cli, tmp_path):
    task = ("--model", "qap-qnn", "--blocks", 2, "--problem", "paper-matching", "--size", 3, "--steps", 20)
    task += ("--batch-size", 8, "--instances", 160, "--out", tmp_path / "model.json", "--json")
    exact, noisy = (cli("train", *task, *more) for more in ((), ("--noise", 0.02, "--shots", 1024)))
    assert "Training takes 256 circuits" in noisy.err and "Step 1 of 20" in noisy.err
    exact, noisy = json.loads(exact.out), json.loads(noisy.out)
    assert noisy["accuracy"] == pytest.approx(exact["accuracy"], abs=0.03)
    assert noisy["accuracy"] > 0.7, "a guess gets a third"


@pytest.mark.parametrize(
    ("gradient", "circuits"), [("adjoint", 1), ("central", 5), ("spsa", 9), ("shift", None)]
)
def test_the_gradient_option_sets_the_circuits(cli, tmp_path, gradient, circuits):
    task = ("--problem", "lawler", "--size", 2, "--blocks", 1, "--instances", 2, "--steps", 1, "--json")
    run = cli("train", *task, "--noise", 0.02, "--gradient", gradient, "--out", tmp_path / "model.json")
    for_each = (json.loads(run.out)["circuits"] - 2) / 2  # Two looks at one problem, and a batch of two.
    assert for_each == circuits or (circuits is None and for_each > 9)


def test_a_checkpoint_from_before_the_adjoint_gradient_keeps_its_effort(tmp_path):
    checkpoint = Path(__file__).parents[1] / "released" / "fc064c5" / "fit-aer.checkpoint"
    arguments = MatchingQNN(1), Traits(fast=False), None
    assert default_effort(*arguments, checkpoint, 3, paper=False) == TrainingEffort(20, 1, 128)
    assert default_effort(*arguments, tmp_path / "none", 3, paper=False).steps == 100


def test_own_files(cli, tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "tours"
    folder.mkdir()
    for number in range(12):
        np.savetxt(folder / f"{number}.csv", rng.random((5, 2)), delimiter=",", header="x,y", comments="")
    run = cli("train", "--data", folder, "--blocks", 2, "--steps", 20, "--out", tmp_path / "model.json")
    assert run.code == 0
    assert "1 of size 4" in run.out
    before = (folder / "0.csv").read_text()
    assert cli("train", "--data", folder, "--out", folder / "0.csv").code == 2
    assert (folder / "0.csv").read_text() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--model", "qnn"), "there is no file qnn"),
        (("--problem", "knapsack"), "Unknown family"),
        (("--m", 2), "qap-qnn only"),
        (("--problem", "tsp", "--size", 2), "nothing to learn"),
        (("--size", 12), "do not fit in memory"),
        (("--model", "qap-qnn", "--size", 6), "GiB"),
        (("--data", "examples"), "--data replaces"),
        (("--out", "."), "is a folder"),
    ],
)
def test_mistakes_exit_with_2(cli, tmp_path, arguments, message):
    run = cli("train", "--out", tmp_path / "model.json", *QUICK, *arguments)
    assert run.code == 2
    assert message in run.err
    assert not list(tmp_path.iterdir())


def test_compact_model_on_several_families_and_sizes(cli, tmp_path):
    task = ("--problem", "lawler,tsp", "--size", 3, "--size", 4, "--instances", 32, "--steps", 20, "--json")
    figures = json.loads(cli("train", "--model", "compact-qnn", *task, "--out", tmp_path / "model.json").out)
    assert (figures["test_size"], figures["test_problems"]) == (4, 20)
    assert load_model(tmp_path / "model.json").sizes == range(1, 7)
