import json
import sys
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
from filelock import FileLock

from qiskit_qap import fit
from qiskit_qap.experiments import EXPERIMENTS, RandomTours, rehearsal
from qiskit_qap.experiments.catalogue import Setting
from qiskit_qap.experiments.methods import OnePass, Optimum, RandomAnswers, Sampled
from qiskit_qap.experiments.runner import run_plan
from qiskit_qap.experiments.table import DataColumn, Experiment, MethodRow
from qiskit_qap.experiments.training import Supervised


@dataclass(frozen=True)
class Unmoved:
    def answer(self, trial):
        return np.tile(np.arange(3), (len(trial.data.test), 1, 1))


def small(axis=None):
    rows = [
        MethodRow("Unmoved", Unmoved(), paper=(0.05,)),
        MethodRow("Exact", Optimum(), tests=2),
        MethodRow("Control: random", Sampled(RandomAnswers(), 2)),
    ]
    return Experiment("Small", "gap", [DataColumn("TSP-4", RandomTours(training=1, test=5), axis, 1.0)], rows)


def gap_of_the_listed_order(seed):
    tours = ([0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3])
    problems = RandomTours(training=1, test=5).make(seed).test
    return np.mean([problem.length(tours[0]) / min(map(problem.length, tours)) - 1 for problem in problems])


def test_figures_are_means_over_the_seeds(tmp_path):
    report = run_plan(small(), tmp_path / "small.json", [0, 1])
    gaps, cell = [gap_of_the_listed_order(seed) for seed in (0, 1)], report["Unmoved", "TSP-4"]
    assert (cell.mean, cell.spread) == pytest.approx((np.mean(gaps), np.std(gaps, ddof=1)))
    assert f"| Unmoved | {100 * cell.mean:.2f} ± {100 * cell.spread:.2f} [5] |" in str(report)
    assert "| Exact (2 problems) | 0.00 ± 0.00 |" in str(report)
    assert json.loads((tmp_path / "small.json").read_text())["summary"] == report.summary()


def test_an_interrupted_run_resumes_to_the_same_figures(tmp_path):
    def interrupt(line):
        if line.startswith("5/6"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_plan(small(), tmp_path / "broken.json", [0, 1], callback=interrupt)
    lines = []
    resumed = run_plan(small(), tmp_path / "broken.json", [0, 1], callback=lines.append)
    assert [line.split()[0] for line in lines] == ["5/6", "6/6"]
    assert resumed.summary() == run_plan(small(), tmp_path / "whole.json", [0, 1]).summary()


def test_other_seeds_are_kept_but_not_mixed_in(tmp_path):
    run_plan(small(), tmp_path / "small.json", [0])
    report = run_plan(small(), tmp_path / "small.json", [7])
    assert report["Unmoved", "TSP-4"].values == pytest.approx([gap_of_the_listed_order(7)])
    run_plan(small(), tmp_path / "small.json", [0], callback=pytest.fail)


def test_reuse_is_stated(tmp_path, capsys):
    assert run_plan(small(), tmp_path / "small.json", [0]).reused == 0
    assert not capsys.readouterr().err
    assert run_plan(small(), tmp_path / "small.json", [0, 1]).reused == 3
    assert "Reusing 3 of 6 results" in capsys.readouterr().err


def test_results_of_other_code_are_kept_but_not_reused(tmp_path, monkeypatch, capsys):
    path = tmp_path / "small.json"
    first = run_plan(small(), path, [0]).summary()
    monkeypatch.setattr(Unmoved, "answer", lambda self, trial: Optimum().answer(trial))
    report = run_plan(small(), path, [0])
    assert (report.reused, report["Unmoved", "TSP-4"].mean) == (2, pytest.approx(0))
    monkeypatch.setattr(rehearsal, "INSTALLATION", "an upgrade")
    assert run_plan(small(), path, [0]).reused == 0
    assert "Measuring 3 results again" in capsys.readouterr().err
    record = json.loads(path.read_text())
    assert (len(record["measurements"]), record["earlier_summaries"]) == (7, [first])


def test_models_are_reused_only_by_the_code_that_trained_them(tmp_path, monkeypatch, capsys):
    column = DataColumn("TSP-4", RandomTours(training=20, test=2))
    plan = Experiment("One", "gap", [column], [MethodRow("Model", OnePass(Supervised(steps=1)))])
    run_plan(plan, tmp_path / "first.json", [0])
    run_plan(plan, tmp_path / "second.json", [0])
    assert capsys.readouterr().err.count("Reused 1 trained models") == 1
    monkeypatch.setattr("qiskit_qap.experiments.training.fit", partial(fit, learning_rate=0.101))
    assert run_plan(plan, tmp_path / "first.json", [0]).reused == 0
    assert len(list((tmp_path / "models").iterdir())) == 2


def test_a_method_that_is_spelt_otherwise_is_reused_and_other_data_are_not(tmp_path, monkeypatch):
    run_plan(small(), tmp_path / "small.json", [0])
    monkeypatch.setattr(
        Unmoved, "answer", lambda self, trial: np.array([[[0, 1, 2]] for _ in trial.data.test])
    )
    assert run_plan(small(), tmp_path / "small.json", [0]).reused == 3
    make = RandomTours.make
    monkeypatch.setattr(RandomTours, "make", lambda self, seed: make(self, seed + 1))
    assert run_plan(small(), tmp_path / "small.json", [0]).reused == 0


def test_a_file_of_version_1_loses_nothing(tmp_path):
    path = tmp_path / "small.json"
    run_plan(small(), path, [0])
    old = [{**each, "gap": 0.5} for each in json.loads(path.read_text())["measurements"]]
    fields = {"summary": {"cells": [1]}, "measurements": [{k: m[k] for k in m if k != "code"} for m in old]}
    path.write_text(json.dumps({"format": "qiskit-qap/experiment", "version": 1, **fields}))
    assert run_plan(small(), path, [0])["Exact", "TSP-4"].mean == pytest.approx(0)
    record = json.loads(path.read_text())
    assert record["measurements"][:3] == [{**each, "code": None} for each in old]
    assert record["earlier_summaries"] == [{"cells": [1]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mine": 1}', "not a qiskit-qap experiment file"),
        ('{"format": "qiskit-qap/experiment", "version": 4}', "Upgrade"),
        ('{"format": "qiskit-qap/experiment", "version": 1, "measurements": [{"seed": 0}]}', "damaged"),
    ],
)
def test_a_file_that_cannot_be_resumed_is_left_alone(tmp_path, text, message):
    (path := tmp_path / "small.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        run_plan(small(), path, [0])
    assert path.read_text() == text


def test_two_runs_cannot_share_a_file(tmp_path):
    with FileLock(tmp_path / ".small.json.lock"), pytest.raises(ValueError, match="Another run"):
        run_plan(small(), tmp_path / "small.json", [0])


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_cell_can_be_found_again_by_a_later_run(name, full, house):
    experiment = EXPERIMENTS[name](Setting(full, house))
    assert " at 0x" not in repr(experiment)
    assert all(len(row.paper) in (0, len(experiment.columns)) for row in experiment.rows)


@pytest.mark.parametrize("axis", [None, "noise"])
def test_the_plot_shows_our_value_and_the_papers(axis, tmp_path):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from qiskit_qap.experiments.plotting import plot_report

    figure = plot_report(run_plan(small(axis), tmp_path / "small.json", [0]))
    drawn = [float(line.get_xydata()[0, 1 if axis else 0]) for line in figure.axes[0].lines]
    pyplot.close(figure)
    assert drawn[:2] == pytest.approx([100 * gap_of_the_listed_order(0), 5])


def test_the_command_writes_figures_and_a_plot(cli, tmp_path):
    pytest.importorskip("matplotlib")
    gaps = {
        c["row"]: c["mean"]
        for c in json.loads(cli("experiment", "table3", "--out", tmp_path, "--json").out)["cells"]
    }
    assert gaps["The whole model"] < gaps["Control: a random answer"] / 2
    assert (tmp_path / "table3-quick.png").read_bytes().startswith(b"\x89PNG")
    again = cli("experiment", "table3", "--out", tmp_path, "--no-plot")
    assert f"| The whole model | {100 * gaps['The whole model']:.2f} [0.76] |" in again.out
    assert "seed 0" not in again.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["table9"], "Choose from figure7, table1"),
        (["keypoints"], "not shipped"),
        (["keypoints", "--house", "nowhere"], "nowhere: No such file"),
        (["table3", "--willow", "w.npz"], "Only the experiment keypoints"),
    ],
)
def test_mistakes_are_named_before_any_work(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = cli("experiment", *arguments, "--no-plot")
    assert (result.code, message in result.err, list(tmp_path.iterdir())) == (2, True, [])


def test_a_missing_extra_is_named_before_any_work(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygmtools", None)
    result = cli("experiment", "figure7", "--out", tmp_path, "--no-plot")
    assert (result.code, ".[baselines]" in result.err, list(tmp_path.iterdir())) == (2, True, [])
