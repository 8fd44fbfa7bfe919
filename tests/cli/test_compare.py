import json
import shutil

import pandas as pd
import pytest

from qiskit_qap import MatchingQNN, read_problem, solve


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copy("examples/clinic.dat", tmp_path / "=clinic.dat")
    monkeypatch.chdir(tmp_path)
    solve(read_problem("=clinic.dat"), method="tabu", seed=0).save("=clinic.sln")
    return tmp_path


def test_it_prints_the_summary_and_writes_the_rows(cli, folder):
    MatchingQNN(blocks=1).save("mine.json")
    call = ["compare", "=clinic.dat", "=clinic.sln", "--method", "mine.json", "--method", "tabu"]
    call += ["--seeds", 2, "--subproblems", 5, "--out", "rows.csv", "--record", "record"]
    ran, rows = cli(*call), pd.read_csv("rows.csv")
    assert ran.code == 0 and rows.method.tolist() == ["mine.json"] * 2 + ["tabu"] * 2
    assert set(rows.problem) == {"'=clinic.dat"} and rows.shots[0] == 80
    gap = rows.objective[:2].mean() / 9410 - 1
    assert f"{gap:.2%} ± " in ran.out and f"{gap:+.2%} ± " in ran.out
    again = cli(*call, "--json")
    assert "Reusing 4 of 4" in again.err
    assert json.loads(again.out)["methods"]["mine.json"]["gap_diff"] == pytest.approx(gap)


def test_a_failing_method_exits_with_1_after_the_others_rows(cli, folder):
    ran = cli("compare", "=clinic.dat", "--method", "nearest-insertion", "--method", "faq", "-o", "rows.csv")
    assert "no TSP" in ran.err
    assert ran.code == 1 and pd.read_csv("rows.csv").objective.notna().tolist() == [False, True]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "magic"], "Unknown method"),
        (["--against", "tabu"], "one of the methods"),
        (["--out", "=clinic.sln"], "no table of rows"),
    ],
)
def test_mistakes_are_named_before_any_work(cli, folder, arguments, message):
    ran = cli("compare", "=clinic.dat", *arguments)
    assert ran.code == 2 and message in ran.err
