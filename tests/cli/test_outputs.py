import os
import stat

import matplotlib.pyplot as plt
import numpy as np
import pytest

from qiskit_qap import TSP, MatchingQNN, read_problem
from qiskit_qap.cli.outputs import check_output
from qiskit_qap.plots import save_figure
from qiskit_qap.problems import write_solution
from qiskit_qap.quant import GraphMatching, QuAnt
from qiskit_qap.support import exclusively

CITIES = "name,x,y\nA,0,0\nB,3,4\nC,1,1\n"
DESKS = "examples/four_desks.dat"
SOLVE = ("solve", "examples/errands.csv", "--method", "exact")
TRAIN = ("train", "--blocks", 2, "--size", 3, "--problem", "lawler", "--steps", 1, "--instances", 8)
QUANT = ("quant", "train", "--task", "registration-2d", "--steps", 1, "--instances", 20)
WRITERS = {
    "mine.csv": (*SOLVE, "--out"),
    "mine.pdf": (*SOLVE, "--plot"),
    "mine.svg": ("evaluate", DESKS, "answer.sln", "--plot"),
    "mine.qasm": ("compile", DESKS, "--out"),
    "mine.json": (*TRAIN, "--out"),
    "mine": (*QUANT, "--out"),
    "mine.png": ("quant", "predict", "model", DESKS, "--plot"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_no_command_replaces_a_strangers_file_or_a_pipe(cli, tmp_path, name):
    path = tmp_path / name
    path.write_text(CITIES)
    run = cli(*WRITERS[name], path)
    assert (run.code, "--force" in run.err, path.read_text()) == (2, True, CITIES)
    if os.name != "posix":
        return
    path.unlink()
    os.mkfifo(path)
    run = cli(*WRITERS[name], path, "--force")
    assert (run.code, "is a pipe" in run.err, path.is_fifo()) == (2, True, True)


def test_an_experiment_keeps_a_strangers_picture(cli, tmp_path):
    (tmp_path / "table1-quick.png").write_bytes(b"\x89PNG a photograph")
    run = cli("experiment", "table1", "--out", tmp_path)
    assert (run.code, "--force" in run.err) == (2, True)


def test_inputs_stay_under_any_name(cli, tmp_path):
    shapes, model = tmp_path / "shapes", tmp_path / "model.json"
    shapes.mkdir()
    np.savetxt(shapes / "s0.csv", np.eye(3, 2), delimiter=",")
    assert cli(*QUANT, "--data", shapes, "--out", shapes / "s0.csv").code == 2
    assert np.loadtxt(shapes / "s0.csv", delimiter=",").tolist() == np.eye(3, 2).tolist()
    MatchingQNN(blocks=1).save(model)
    (tmp_path / "link.json").hardlink_to(model)
    assert "is an input" in cli("train", "--model", model, "--out", tmp_path / "link.json").err


@pytest.mark.posix
def test_force_replaces_and_the_mode_stays(cli, tmp_path):
    route = tmp_path / "route.csv"
    route.write_text("private")
    route.chmod(0o600)
    assert cli(*SOLVE, "-o", route, "--force").code == 0
    assert (route.read_text()[:9], stat.S_IMODE(route.stat().st_mode)) == ("stop,city", 0o600)
    route.chmod(0o664)
    assert cli(*SOLVE, "-o", route).code == 0
    assert stat.S_IMODE(route.stat().st_mode) == 0o664


def test_each_file_of_ours_is_of_one_kind_only(tmp_path):
    tour, desks = TSP(np.ones((3, 3)), names="äöü"), read_problem(DESKS)
    kinds = {"model.json": "circuit model", "quant": "QuAnt model", "desks.dat": None, "paper.pdf": None}
    MatchingQNN(blocks=1).save(tmp_path / "model.json")
    QuAnt(GraphMatching(3), seed=0).save(tmp_path / "quant")
    (tmp_path / "desks.dat").write_text("2 4\n0 1\n1 0\n0 2\n2 0\n")
    (tmp_path / "paper.pdf").write_bytes(b"%PDF-1.5 /Creator (LaTeX)")
    for name in ("a.json", "a.csv", "a.tour", "b.json", "b.csv", "b.sln"):
        problem = tour if name[0] == "a" else desks
        write_solution(tmp_path / name, problem, np.arange(problem.size))
        kinds[name] = "solution"
    figure = plt.figure(figsize=(1, 1))
    for name in ("p.png", "p.pdf", "p.svg"):
        figure.add_artist(plt.Line2D([0, 1], [0, 1]))
        save_figure(figure, tmp_path / name)
        kinds[name] = "plot"
    plt.close(figure)
    for name, own in kinds.items():
        for kind in ("circuit model", "QuAnt model", "solution", "circuit", "plot"):
            if kind == own:
                check_output(tmp_path / name, kind, (), force=False)
            else:
                with pytest.raises(ValueError, match=f"is no {kind}"):
                    check_output(tmp_path / name, kind, (), force=False)


@pytest.mark.parametrize("command", [TRAIN, QUANT], ids=["circuit", "quant"])
@pytest.mark.posix
def test_a_second_training_with_the_same_output_is_refused(cli, tmp_path, command):
    (tmp_path / "link").symlink_to(tmp_path / "model")
    with exclusively(tmp_path / "model"):
        run = cli(*command, "--out", tmp_path / "link", "--force")
    assert (run.code, "Another run is writing" in run.err) == (2, True)
    assert not (tmp_path / "model").exists()


def test_file_names_cannot_steer_the_terminal(cli, tmp_path):
    name = "a\x1b]0;title\x07\n\udcff.json"
    for run in (cli("solve", tmp_path / name), cli(*TRAIN, "--out", tmp_path / name)):
        shown = run.out + run.err
        assert "\x1b" not in shown
        assert "\x07" not in shown
    assert r"a\x1b]0;title\x07\n\udcff.json" in cli("solve", tmp_path / name).err
