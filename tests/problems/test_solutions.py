import csv
import json

import numpy as np
import pytest

from qiskit_qap.problems import QAP, TSP, read_solution, write_solution

NAMES = ["=1+1", "@home", "-5", "Zürich; Ost", "two\nlines", "\x1b[31mred", "na", "NA"]


def problems(named):
    rng, names = np.random.default_rng(0), NAMES if named else None
    layout = QAP.from_flow_distance(
        rng.random((5, 5)), rng.random((8, 8)), item_names=names and names[:5], place_names=names
    )
    return {"sln": layout, "tour": TSP(rng.random((8, 8)), names=names)}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("native", ["sln", "tour"])
def test_every_format_reads_back_what_was_written(tmp_path, native, named):
    problem = problems(named)[native]
    for seed, suffix in enumerate(["json", "csv", native] * 3):
        assignment = np.random.default_rng(seed).permutation(problem.size)[: problem.items]
        write_solution(tmp_path / f"answer.{suffix}", problem, assignment)
        solution = read_solution(tmp_path / f"answer.{suffix}", problem)
        assert solution.assignment.tolist() == assignment.tolist()
        assert not solution.inverse


def test_names_stay_text_in_a_spreadsheet_and_exact_in_json(tmp_path):
    problem = problems(named=True)["tour"]
    for suffix in ("csv", "json"):
        write_solution(tmp_path / f"answer.{suffix}", problem, np.arange(7))
    rows = csv.DictReader((tmp_path / "answer.csv").read_text("utf-8-sig").splitlines())
    cells = [row["city"] for row in rows]
    assert cells == ["'=1+1", "'@home", "'-5", "Zürich; Ost", r"two\nlines", r"\x1b[31mred", "na", "NA"]
    assert json.loads((tmp_path / "answer.json").read_text())["names"] == NAMES


def test_a_tour_that_was_sorted_in_a_spreadsheet_keeps_its_order(tmp_path):
    problem = TSP(np.ones((4, 4)), names="ABCD")
    (tmp_path / "answer.csv").write_text("City;Stop\na;1\nB;4\nC;2\nD;3")
    assert problem.tour(read_solution(tmp_path / "answer.csv", problem).assignment).tolist() == [0, 2, 3, 1]


@pytest.mark.parametrize(
    ("native", "suffix", "text", "message"),
    [
        ("sln", "sln", "5 10\n1 2 3", "found 3. That is too few"),
        ("sln", "sln", "5 10\n1 2 3 3 4", "lists 3 more than once"),
        ("sln", "sln", "5 10\n1 2 3 4 9", "from 1 to 8"),
        ("sln", "sln", "3 10\n1 2 3", "for 3 items, but the problem has 5"),
        ("sln", "tour", "TOUR_SECTION\n1 2 3", "not a TSP"),
        ("sln", "csv", "item,place\n0,0\n1,1\n2,2\n3,3\n4,Z", "Line 6: 'Z' is not in the problem"),
        ("sln", "json", '{"assignment": [0, 1', "not valid JSON"),
        ("sln", "json", '{"assignment": null}', "must list 5 numbers"),
        ("tour", "tour", "DIMENSION: 3\nTOUR_SECTION\n1 2 3 -1", "the problem has 8 cities"),
        ("tour", "json", '{"format": "qiskit-qap/solution", "version": 2, "tour": []}', "format version 2"),
    ],
)
def test_a_bad_solution_is_named(tmp_path, native, suffix, text, message):
    (tmp_path / f"answer.{suffix}").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_solution(tmp_path / f"answer.{suffix}", problems(named=False)[native])
