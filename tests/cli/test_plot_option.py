import json
import sys

import numpy as np
import pytest

from qiskit_qap import plots
from qiskit_qap.quant import GraphMatching, QuAnt, Registration2D

PNG = b"\x89PNG"
DESKS = "examples/four_desks.dat"


@pytest.fixture
def drawn(monkeypatch):
    """The first axes of each figure that is saved."""
    axes, save = [], plots.save_figure
    monkeypatch.setattr(
        plots, "save_figure", lambda figure, path: (axes.append(figure.axes[0]), save(figure, path))
    )
    return axes


@pytest.mark.parametrize("count", [6, 60])
def test_two_point_files_give_a_matching_and_its_picture(cli, tmp_path, drawn, count):
    rng = np.random.default_rng(0)
    points, order = rng.random((count, 2)), rng.permutation(count)
    np.savetxt(tmp_path / "a.csv", points, delimiter=",", header="x,y", comments="")
    np.save(tmp_path / "b.npy", points[order] @ [[0.6, 0.8], [-0.8, 0.6]])
    problem, answer = (tmp_path / "a.csv", "--match", tmp_path / "b.npy"), tmp_path / "pairs.csv"
    run = cli("solve", *problem, "--subproblems", 20, "-o", answer, "--plot", tmp_path / "a.png", "--json")
    assert json.loads(run.out)["assignment"] == order.argsort().tolist()
    assert drawn[0].get_title() == "First"
    assert json.loads(cli("evaluate", *problem, answer, "--json").out)["objective"] == pytest.approx(
        count**2 - count
    )
    assert (
        cli("solve", *problem, "--distances", answer).code == cli("solve", DESKS, "--bandwidth", 1).code == 2
    )


def test_solve_and_evaluate_draw_the_answer(cli, tmp_path, drawn):
    answer, plot = tmp_path / "answer.json", tmp_path / "plan.png"
    objective = json.loads(cli("solve", DESKS, "-o", answer, "--plot", plot, "--json").out)["objective"]
    assert plot.read_bytes().startswith(PNG)
    assert cli("evaluate", DESKS, answer, "--plot", tmp_path / "plan.svg").code == 0
    assert [ax.get_title() for ax in drawn] == [f"Objective {objective:,.0f}"] * 2


@pytest.mark.parametrize(
    "command",
    [
        ("train", "--blocks", 2, "--size", 3, "--instances", 8),
        ("quant", "train", "--task", "graph-matching", "-k", 3, "--instances", 20),
    ],
    ids=["circuit", "quant"],
)
def test_training_draws_its_losses(cli, tmp_path, drawn, command):
    run = cli(*command, "--steps", 3, "--out", tmp_path / "model", "--plot", tmp_path / "loss.svg")
    assert run.code == 0
    assert (drawn[0].get_ylabel(), drawn[0].lines[0].get_xdata()[-1]) == ("Loss", 3)


def test_compile_draws_the_chip(cli, tmp_path, drawn):
    options = ("--backend", "fake_kolkata", "--optimization-level", 0, "--no-stock", "--json")
    run = cli("compile", "examples/errands.csv", *options, "--plot", tmp_path / "chip.svg")
    assert len(drawn[0].texts) == sum(tile["qubits"] for tile in json.loads(run.out)["tiles"])


def test_predict_draws_the_matching_or_the_qubo(cli, tmp_path, drawn):
    model, points, plot = tmp_path / "model", tmp_path / "points.csv", ("--plot", tmp_path / "plot.svg")
    np.savetxt(points, np.random.default_rng(0).random((4, 2)), delimiter=",")
    QuAnt(GraphMatching(4), seed=0).save(model)
    assert cli("quant", "predict", model, points, points, *plot).code == 0
    assert cli("quant", "predict", model, DESKS, *plot).code == 0
    QuAnt(Registration2D(0, 1, staged=False), seed=0).save(model)  # Even an untrained answer is right.
    assert cli("quant", "predict", model, points, points, *plot).code == 0
    matching, plan, qubo = drawn
    assert len(matching.figure.artists) == 4
    assert plan.get_title().startswith("Objective")
    assert qubo.images[0].get_array().shape == (9, 9)

    QuAnt(Registration2D(), variant="pure", seed=0).save(model)
    refused = cli("quant", "predict", model, points, points, *plot)
    assert (refused.code, refused.out, "no QUBO" in refused.err) == (2, "", True)


@pytest.mark.parametrize(
    ("name", "message"),
    [("loss.bmp", "must end in"), ("folder.png", "is a folder"), ("model.png", "already uses")],
)
def test_a_bad_path_is_refused_before_the_work(cli, tmp_path, name, message):
    (tmp_path / "folder.png").mkdir()
    run = cli("train", "--steps", 1, "--out", tmp_path / "model.png", "--plot", tmp_path / name)
    assert (run.code, message in run.err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["folder.png"]


@pytest.mark.parametrize("package", ["matplotlib", "pylatexenc"])
def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch, package):
    for name in [name for name in sys.modules if name.startswith("qiskit_qap.plots")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, package, None)
    run = cli("solve", DESKS, "--plot", tmp_path / "plan.png")
    assert (run.code, run.out) == (2, "")
    assert f"Plots need {package}. In the project's folder, run: pip install '.[plot]'" in run.err


def test_the_result_outlives_a_failed_plot(cli, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(plots, "save_figure", fail)
    answer = tmp_path / "answer.json"
    run = cli("solve", DESKS, "-o", answer, "--plot", tmp_path / "plan.png", "--json")
    assert json.loads(run.out)["assignment"] == json.loads(answer.read_text())["assignment"]
    assert (run.code, "The result is complete" in run.err, "No space left" in run.err) == (1, True, True)


def test_matched_points_keep_their_names(cli, tmp_path):
    (tmp_path / "a.csv").write_text("id,x,y\nant,0,0\nbee,1,0\ncat,0,3\n")
    (tmp_path / "b.csv").write_text("x,y,name\n5,8,C\n5,5,A\n6,5,B\n")
    run = cli("solve", tmp_path / "a.csv", "--match", tmp_path / "b.csv", "--format", "csv")
    assert run.out.split() == ["item,place", "ant,A", "bee,B", "cat,C"]


def test_places_that_were_given_as_points_are_drawn_there(cli, tmp_path, drawn):
    (tmp_path / "flows.csv").write_text("from,to,flow\na,b,5\nb,c,2\n")
    (tmp_path / "rooms.csv").write_text("name,x,y\nP,10,0\nQ,14,0\nR,10,7\nS,30,9\n")
    cli("solve", tmp_path / "flows.csv", "--distances", tmp_path / "rooms.csv", "--plot", tmp_path / "a.png")
    assert sorted(drawn[0].collections[-1].get_offsets().tolist()) == [[10, 0], [10, 7], [14, 0], [30, 9]]
    assert drawn[0].get_xlabel() == "x"
