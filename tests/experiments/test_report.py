import json
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from qiskit_qap.experiments import EXPERIMENTS, RandomTours, run_experiment
from qiskit_qap.experiments.catalogue import DataColumn, Experiment, MethodRow, Setting
from qiskit_qap.experiments.methods import Trained
from qiskit_qap.experiments.training import OnTourLength, Supervised
from qiskit_qap.gradient_descent.loop import TrainingLoop


@dataclass(frozen=True)
class Unmoved:
    def answer(self, trial):
        return np.tile(np.arange(3), (len(trial.data.test), 1, 1))


@pytest.fixture
def run(monkeypatch, tmp_path):
    def run(axis=None, rows=None, **options):
        rows = rows or [MethodRow("Unmoved", Unmoved(), paper=(0.05,)), MethodRow("Exact", "exact", tests=2)]
        column = DataColumn("TSP-4", RandomTours(training=20, test=5), axis, axis and 1.0)
        monkeypatch.setitem(EXPERIMENTS, "small", lambda setting: Experiment("Small", "gap", [column], rows))
        return run_experiment("small", out=tmp_path, **options)

    return run


def gap_of_the_listed_order(seed):
    tours = ([0, 1, 2, 3], [0, 1, 3, 2], [0, 2, 1, 3])
    problems = RandomTours(training=20, test=5).make(seed).test
    return np.mean([problem.length(tours[0]) / min(map(problem.length, tours)) - 1 for problem in problems])


def test_figures_are_means_over_the_seeds(run, tmp_path):
    report = run(seeds=2)
    gaps, cell = [gap_of_the_listed_order(seed) for seed in (0, 1)], report["Unmoved", "TSP-4"]
    assert (cell.mean, cell.spread) == pytest.approx((np.mean(gaps), np.std(gaps, ddof=1)))
    assert f"| Unmoved | {100 * cell.mean:.2f} ± {100 * cell.spread:.2f} [5] |" in str(report)
    assert "| Exact (2 problems) | 0.00 ± 0.00 |" in str(report)
    assert json.loads((tmp_path / "small-quick.json").read_text())["summary"] == report.summary()


def test_other_seeds_are_kept_but_not_mixed_in(run, tmp_path):
    first = run()
    assert run(seed=7)["Unmoved", "TSP-4"].values == pytest.approx([gap_of_the_listed_order(7)])
    assert json.loads((tmp_path / "small-quick.json").read_text())["earlier_summaries"] == [first.summary()]
    assert (first.reused, run(seeds=2).reused) == (0, 7)


@pytest.mark.parametrize("recipe", [Supervised(steps=2, restarts=2), OnTourLength(candidates=2, steps=2)])
def test_tables_share_their_trained_models(run, recipe, monkeypatch):
    first = run(rows=[MethodRow("One", Trained(recipe))])
    monkeypatch.setattr(TrainingLoop, "save", lambda self: self.path and pytest.fail("It trained again."))
    second = run(rows=[MethodRow("Two", Trained(recipe))])
    assert first["One", "TSP-4"].values == second["Two", "TSP-4"].values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"mine": 1}', "not a qiskit-qap experiment file"),
        ('{"format": "qiskit-qap/experiment", "version": 5}', "Upgrade"),
    ],
)
def test_a_file_that_cannot_be_resumed_is_left_alone(run, tmp_path, text, message):
    (path := tmp_path / "small-quick.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        run()
    assert path.read_text() == text


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_every_row_fits_its_table(name, full, house):
    experiment = EXPERIMENTS[name](Setting(full, house))
    width = len(experiment.columns)
    assert all(len(row.paper) in (0, width) for row in experiment.rows)
    assert all(len(row.method) == width for row in experiment.rows if isinstance(row.method, list))
    assert any("mean field" in row.label for row in experiment.rows)


@pytest.mark.parametrize("axis", [None, "noise"])
def test_the_plot_shows_our_value_and_the_papers(run, axis):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    from qiskit_qap.experiments.plotting import plot_report

    figure = plot_report(run(axis))
    drawn = [float(line.get_xydata()[0, 1 if axis else 0]) for line in figure.axes[0].lines]
    pyplot.close(figure)
    assert [drawn[0], drawn[-1]] == pytest.approx([gap_of_the_listed_order(0), 0.05])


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
    assert "Measured" not in again.err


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
