import io
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from qiskit_qap import MatchingQNN, read_problem
from qiskit_qap.problems import brute_force

EXAMPLES = Path(__file__).parents[2] / "examples"
WORKSHOP = [EXAMPLES / "workshop_flows.csv", "--distances", EXAMPLES / "workshop_distances.csv"]
QUICK = ["--method", "exact", "--subproblems", 200]


def test_json_holds_the_optimum_by_name_and_what_it_took(cli):
    answer = json.loads(cli("solve", *WORKSHOP, "--json").out)
    problem = read_problem(WORKSHOP[0], distances=WORKSHOP[2])
    assert answer["objective"] == problem.objective(answer["assignment"]) == brute_force(problem)[1][0]
    assert answer["names"]["Saw"] == problem.place_names[answer["assignment"][0]]
    assert (answer["circuits"], answer["shots"]) == (1, 4096)


def test_the_table_prints_names_as_they_are(cli, tmp_path):
    (tmp_path / "towns.csv").write_text("name,x,y\n[bold]A[/x],0,0\n:smile:,3,4\n\x1b[2Jgone,3,0")
    out = cli("solve", tmp_path / "towns.csv").out
    for text in ("[bold]A[/x]", ":smile:", r"\x1b[2Jgone", "Tour length: 12\n", "1 circuit, 4,096 shots"):
        assert text in out


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("clinic.dat", "sln"),
        ("clinic.dat", "csv"),
        ("drill_holes.tsp", "tour"),
        ("capitals.csv", "csv"),
        ("capitals.csv", "json"),
    ],
)
def test_evaluate_confirms_what_solve_wrote(cli, tmp_path, name, form):
    printed, saved = tmp_path / f"printed.{form}", tmp_path / "new" / "saved.json"
    printed.write_text(cli("solve", EXAMPLES / name, *QUICK, "--format", form, "-o", saved).out, "utf-8")
    checked = json.loads(cli("evaluate", EXAMPLES / name, printed, "--json").out)
    assert checked["objective"] == json.loads(saved.read_text())["objective"]
    assert checked["note"] is None


@pytest.mark.parametrize(
    ("text", "note"), [("4 300\n2 3 4 1", "inverse permutation"), ("4 1\n4 1 2 3", "states 1,")]
)
def test_evaluate_says_when_a_file_is_inverted_or_wrong(cli, tmp_path, text, note):
    (tmp_path / "answer.sln").write_text(text)
    out = cli("evaluate", EXAMPLES / "four_desks.dat", tmp_path / "answer.sln").out
    assert f"Objective: {2 * (9 * 8 + 1 * 2 + 4 * 6 + 6 * 7 + 0 * 3 + 2 * 5)} " in out
    assert note in out


def test_a_model_file_runs_on_a_noisy_backend(cli, tmp_path):
    MatchingQNN(blocks=2).save(tmp_path / "model.json")
    run = cli("solve", EXAMPLES / "errands.csv", "--model", tmp_path / "model.json", "--noise", 0.05)
    assert "MatchingQNN(blocks=2) on aer" in run.out
    assert "% kept" in run.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.dat"], "No such file"),
        (["towns.csv", "--output", "towns.csv"], "is an input"),
        (["towns.csv", "--output", "towns.csv/answer.csv"], "Cannot write"),
        (["towns.csv", "--output", "answer.sln"], "json, csv, tour"),
        (["towns.csv", "--json", "--format", "csv"], "contradict"),
        (["towns.csv", "--sense", "max"], "always minimised"),
        (["towns.csv", "--time-limit", 0], "positive number"),
        (["towns.csv", "--model", "towns.csv"], "damaged"),
    ],
)
def test_a_mistake_exits_with_2_and_loses_nothing(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "errands.csv", "towns.csv")
    run = cli("solve", *arguments)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert Path("towns.csv").read_bytes() == (EXAMPLES / "errands.csv").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="SIGINT cannot be sent to a process")
def test_ctrl_c_prints_the_best_answer_and_solving_loads_neither_torch_nor_ocean():
    program = (
        "import signal, sys; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "sys.modules.update(torch=None, dimod=None); from qiskit_qap.cli import main; main()"
    )
    command = [
        sys.executable,
        "-c",
        program,
        "solve",
        EXAMPLES / "clinic.dat",
        "--time-limit",
        "600",
        "--json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        first_report = next(line for line in process.stderr if not line.startswith("Compiling"))
        process.send_signal(signal.SIGINT)
        answer = json.loads(process.communicate()[0])
    assert (process.returncode, answer["stopped"]) == (0, "interrupted")
    assert answer["objective"] <= float(first_report.split()[-1])


@pytest.mark.parametrize(("form", "expected"), [("csv", "Łódź".encode()), ("table", rb"\u0141")])
def test_a_printed_file_is_utf_8_and_a_table_suits_the_terminal(cli, monkeypatch, tmp_path, form, expected):
    towns = tmp_path / "towns.csv"
    towns.write_text("name,x,y\nŁódź,0,0\nB,1,0\nC,1,1\nD,0,1\n", encoding="utf-8")
    printed = io.BytesIO()
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal := io.TextIOWrapper(printed, "ascii", write_through=True))
        assert cli("solve", towns, "--format", form).code == 0
    assert expected in terminal.detach().getvalue()


def test_a_noisy_answer_stands_beside_the_controls(cli):
    arguments = [
        "solve",
        EXAMPLES / "clinic.dat",
        "--noise",
        0.02,
        "--subproblem-size",
        2,
        "--subproblems",
        8,
    ]
    answer = json.loads(cli(*arguments, "--json").out)
    field, hungarian, uniform = (answer["controls"][name] for name in ("mean-field", "hungarian", "uniform"))
    out = cli(*arguments).out
    assert f"{field:.0f} by mean-field, {hungarian:.0f} by hungarian, {uniform:.0f} by uniform" in out
    assert f"Start: {answer['start_objective']:.0f}\n" in out


def test_files_that_share_jobs_end_with_their_whole_qpu_time(cli):
    out = cli("solve", *["examples/four_desks.dat"] * 2, "--backend", "trajectory_boston", "--shots", 4).out
    assert "QPU time of all 2 files: 3 s" in out.splitlines()[-1]
