import itertools
import json

import numpy as np
import pandas as pd
import pytest

from qiskit_qap.quant import Completion, QuAnt, read_labellings, train

SHIFTS = ["early", "late", "night"]
DAYS = np.array(list(itertools.permutations(range(3))) * 20)
LINES = [",".join(SHIFTS[value] for value in day) for day in DAYS]
TEXT = "\n".join(["Ann,Bo,Cy", *LINES])
TASK = Completion(3, 3, labels=SHIFTS, headings=["Ann", "Bo", "Cy"])


def written(folder, text, name="table.csv"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path, trained = tmp_path_factory.mktemp("model") / "model", QuAnt(TASK)
    train(trained, TASK.examples(DAYS, seed=0), steps=150, seed=0)
    trained.save(path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace(",", " ; ").replace("\n", "\r\n"),
        "Ward 3, spring\n\n" + TEXT + "\n\nSigned by the manager",
        TEXT.replace("late", "Late", 5),
        "\n".join(
            ["Day,Ann,Bo,Cy,Note", *(f"2026-{index},{line},checked" for index, line in enumerate(LINES))]
        ),
        pd.DataFrame(np.array(SHIFTS)[DAYS], columns=TASK.headings).to_csv(),
    ],
    ids=["plain", "excel", "title", "case", "dates", "pandas"],
)
def test_examples_are_read_as_people_save_them(tmp_path, text):
    task, rows = read_labellings(written(tmp_path, text))
    assert task == TASK
    np.testing.assert_array_equal(rows, DAYS)


@pytest.mark.parametrize("options", [{"index": False, "header": False}, {}])
def test_numbers_are_labels_in_their_order(tmp_path, options):
    task, rows = read_labellings(written(tmp_path, pd.DataFrame(DAYS + 9).to_csv(**options)))
    assert task.labels == ("9", "10", "11")
    np.testing.assert_array_equal(rows, DAYS)
    text = pd.DataFrame([[np.nan, 11, 0]]).to_csv(**options)
    assert read_labellings(written(tmp_path, text), task)[1].tolist() == [[-1, 2, -1]]


def test_numpys_default_spelling_of_numbers_is_read(tmp_path):
    np.savetxt(tmp_path / "table.csv", DAYS, delimiter=",")
    task, rows = read_labellings(tmp_path / "table.csv")
    assert (task.labels, rows.tolist()) == (("0", "1", "2"), DAYS.tolist())


@pytest.mark.parametrize(
    "text",
    ["Ann,Bo,Cy\nlate,,\n?,?,?", "LATE,-,.\n?,,", "Day,Cy,Bo,Ann\nMon,,,late\nTue,,,", "Ann;Bo;Cy\nlate\n?"],
)
def test_partial_rows_follow_the_headings(tmp_path, text):
    assert read_labellings(written(tmp_path, text), TASK)[1].tolist() == [[1, -1, -1], [-1, -1, -1]]


@pytest.mark.parametrize(
    ("text", "task", "cause"),
    [
        (TEXT.replace("late,night,early", "late,nihgt,early", 1), None, "Line 5, column 2: 'nihgt' is none"),
        (TEXT.replace("late,night,early", "late,,early", 1), None, "Line 5, column 2: .* each field"),
        ("a,b\nc,d", None, "No row has labels"),
        ("Ann,Bo,Cy\nlate,,\nlat,,", TASK, "Line 3, column 1: 'lat' is none"),
        ("Ann,Bo,Cy\nlat,,\nlate,,", TASK, "Line 2, column 1: 'lat' is none"),
        (",lat,\nlate,,", TASK, "Line 1, column 2: 'lat' is none"),
        ("Ann,Bob,Cy\nlate,,", TASK, "heading 'Bo'"),
        ("1,late,,", TASK, "Expected 3 columns"),
    ],
    ids=range(8),
)
def test_a_slip_is_named(tmp_path, text, task, cause):
    with pytest.raises(ValueError, match=cause):
        read_labellings(written(tmp_path, text), task)


def test_train_learns_from_a_table_and_rates_the_model(cli, tmp_path):
    options = "--data", written(tmp_path, TEXT), "--out", tmp_path / "model", "--steps", 150, "--json"
    run = cli("quant", "train", "--task", "completion", *options)
    assert (run.code, json.loads(run.out)["completed"]) == (0, 1)


def test_predict_prints_every_row_and_names_those_without_a_completion(cli, model, tmp_path):
    table = written(tmp_path, "Ann,Bo,Cy\nlate,,early\nlate,late,\n")
    run = cli("quant", "predict", model, table)
    assert (run.code, run.out) == (1, "Ann,Bo,Cy\nlate,night,early\nlate,late,\n")
    assert "Labelling 2: No sample keeps the learned rules" in run.err
    assert "Ann, Bo" in run.err
    run = cli("quant", "predict", model, written(tmp_path, "night,,late"), "--json")
    assert (run.code, json.loads(run.out)["rows"]) == (0, [["night", "early", "late"]])


def test_a_large_matcher_is_trained_and_used_beside_tabu_search(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("qiskit_qap.quant.datasets._ANNEALED_TESTS", 3)
    options = "-k", 9, "--instances", 32, "--steps", 60, "--out", tmp_path / "model"
    run = cli("quant", "train", "--task", "graph-matching", *options)
    assert (run.code, "Tabu search" in run.out, "simulated annealing" in run.out) == (0, True, True)
    points = np.random.default_rng(0).random((10, 2))
    np.savetxt(tmp_path / "source.txt", points)
    np.savetxt(tmp_path / "target.txt", points[::-1])
    for extra in (), ("--answers", 2):
        files = tmp_path / "model", tmp_path / "source.txt", tmp_path / "target.txt"
        fields = json.loads(cli("quant", "predict", *files, "--json", *extra).out)
        assert fields["assignment"] == list(range(9, -1, -1))
        assert fields["objective"] == pytest.approx(fields["classical"])
