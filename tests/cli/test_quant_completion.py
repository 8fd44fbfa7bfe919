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
        ("Ann,Bo,Cy\nlate,,\n,,\nnight,,", TASK, "empty in the line 3. If that is a labelling"),
        ('"";"";""\nnight;late;', TASK, "empty in the line 1"),
        (pd.DataFrame(DAYS[::-1]).to_csv(index=False), None, "Line 1 could be a header or a labelling"),
        ("1,2,3\n" + "2,3,1\n3,1,2\n1,2,3\n" * 3, None, "Line 1 could be a header"),
        ("Ann,Bo,Cy\n" + "Bo,Cy,Ann\nCy,Ann,Bo\n" * 3, None, "Line 1 could be a header"),
        ("0,1,2\n2,,\n,1,", Completion(3, 3), "Line 1 could be a header"),
    ],
    ids=range(14),
)
def test_a_slip_is_named(tmp_path, text, task, cause):
    with pytest.raises(ValueError, match=cause):
        read_labellings(written(tmp_path, text), task)


def test_an_empty_row_of_a_workbook_is_not_skipped(tmp_path):
    partial = pd.DataFrame([["late", "", ""], ["", "", ""], ["night", "", ""]], columns=TASK.headings)
    partial.to_excel(tmp_path / "table.xlsx", index=False)
    with pytest.raises(ValueError, match="empty in the line 3"):
        read_labellings(tmp_path / "table.xlsx", TASK)


@pytest.mark.parametrize(
    "text",
    [
        "Ann,Bo,Cy\n\nlate,,\n\n#N/A,early,\n,,\n",
        'Plan\n,,\nAnn,Bo,Cy,Note\nlate,,,"two\nlines"\n,early,,',
    ],
)
def test_blank_lines_and_notes_are_no_rows_and_a_missing_first_cell_is_no_comment(tmp_path, text):
    assert read_labellings(written(tmp_path, text), TASK)[1].tolist() == [[1, -1, -1], [-1, 0, -1]]


@pytest.mark.parametrize(("rows", "index"), [(DAYS, True), (np.c_[DAYS, DAYS[:, 0]], False)])
def test_the_column_numbers_of_pandas_are_a_header_where_they_can_be_no_example(tmp_path, rows, index):
    task, read = read_labellings(written(tmp_path, pd.DataFrame(rows).to_csv(index=index)))
    np.testing.assert_array_equal(read, rows)
    partial = np.where(np.eye(*rows[:2].shape), rows[:2], -1)
    for reader in task, Completion(task.fields, task.values):
        text = pd.DataFrame(partial).replace(-1, np.nan).to_csv(index=index)
        np.testing.assert_array_equal(read_labellings(written(tmp_path, text), reader)[1], partial)


def test_predict_keeps_the_columns_that_name_the_rows(cli, model, tmp_path):
    run = cli("quant", "predict", model, written(tmp_path, "Week,Cy,Bo,Ann\n7,late,,early\n"))
    assert (run.code, run.out) == (0, "Week,Cy,Bo,Ann\n7,late,night,early\n")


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
