"""A table is read as the problem that its author meant, or refused with the cause."""

import csv
import io
import json
import re

import numpy as np
import openpyxl
import pytest
from scipy.spatial.distance import cdist

from qiskit_qap.problems import TSP, read_points, read_problem, read_solution

TOWNS = ["Aarau", "Bad Ems", "Cádiz", "Derby", "Évora", "Fano", "Gent"]
TRIANGLE = [[0, 5, 3], [5, 0, 4], [3, 4, 0]]
UNITS = ["{} km", "{}km", "${}.00", "{} €", "{} crates", "0:{:02}", "0 days 00:{:02}:00"]
ADVICE = re.compile(r"--columns|--decimal|--sense|Line \d|Column \d|formulas|Name one")


class Author:
    """Writes a random problem in a random way. ``is_clear`` says that the table leaves no doubt."""

    def __init__(self, seed, *, workbook):
        self.rng, self.workbook, self.is_clear = np.random.default_rng(seed), workbook, True
        self.n = int(self.rng.integers(4, 8))
        self.unit = self.pick(UNITS) if self.chance(0.4) else None
        self.names = self.identifiers(self.n) if self.chance(0.3) else TOWNS[: self.n]

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def doubt(self, probability):
        happens = self.chance(probability)
        self.is_clear &= not happens
        return happens

    def identifiers(self, count):
        with_gaps = self.rng.choice(90, count, replace=False) + 100
        return self.pick([np.arange(count), np.arange(count) + 1, with_gaps, np.sort(with_gaps)]).tolist()

    def amount(self, number):
        if self.workbook and self.doubt(0.02):
            return f"={number}+0"
        return self.unit.format(number) if self.unit else int(number)

    def as_list(self, columns, notes):
        """Columns under their headings, with others among them, and perhaps with the headings lost."""
        count = len(columns[0]) - 1
        if self.chance(0.5):
            extra = [self.pick(["id", "No.", "", "Unnamed: 0"]), *self.identifiers(count)]
            columns.insert(self.rng.integers(len(columns) + 1) if extra[0] else 0, extra)
        if self.doubt(0.25):
            return [list(row) for row in zip(*columns, strict=True)][1:]
        for extra in notes:
            if self.chance(0.3):
                columns.insert(self.rng.integers(1, len(columns) + 1), extra)
        return [list(row) for row in zip(*columns, strict=True)]

    def points(self):
        points = self.rng.integers(1, 60, (self.n, 2))
        columns = [[axis, *map(self.amount, values)] for axis, values in zip("xy", points.T, strict=True)]
        if self.chance(0.7):
            columns.insert(self.pick([0, 0, 2]), ["Name", *self.names])
        notes = [
            ["People", *self.rng.integers(900, size=self.n).tolist()],
            ["Remark", "2 doors", *[""] * (self.n - 1)],
        ]
        rows = self.as_list(columns, notes)
        if self.doubt(0.1):
            rows.append(
                [
                    {"x": int(points[:, 0].sum()), "y": int(points[:, 1].sum())}.get(c, "Total")
                    for c in rows[0]
                ]
            )
        return rows, cdist(points, points)

    def pairs(self):
        distances = np.triu(self.rng.integers(1, 60, (self.n, self.n)), 1)
        starts, stops = np.triu_indices(self.n, 1)
        as_float = isinstance(self.names[0], int) and self.chance(0.5)
        columns = [
            ["From", *(self.names[k] for k in starts)],
            ["To", *(float(self.names[k]) if as_float else self.names[k] for k in stops)],
            [self.pick(["Distance", "km", "Travel time"]), *map(self.amount, distances[starts, stops])],
        ]
        notes = [["Road", *(f"A{k}" for k in stops)], ["Checked", *["2024-05-01"] * len(stops)]]
        return self.as_list(columns, notes), distances + distances.T

    def matrix(self):
        distances = self.rng.integers(1, 60, (self.n, self.n)) * (1 - np.eye(self.n, dtype=int))
        shown = np.ones_like(distances, dtype=bool)
        if self.chance(0.5):
            distances = np.triu(distances) + np.triu(distances).T
            shown = self.pick([shown, np.tril(shown), np.triu(shown)])
        cells = np.where(shown, np.array([[self.amount(d) for d in row] for row in distances], object), "")
        above, left = self.chance(0.7), self.chance(0.7)
        if self.chance(0.4):
            np.fill_diagonal(cells, self.pick(["", "-", 0]))
        self.is_clear &= above and left and isinstance(self.names[0], str)
        order = self.rng.permutation(self.n) if above and left else np.arange(self.n)
        rows = [[name] * left + list(row[order]) for name, row in zip(self.names, cells, strict=True)]
        rows = [[self.pick(["", "From/To"])] * left + [self.names[k] for k in order]] * above + rows
        if above and left and self.chance(0.3):
            sums = [["Total", *distances.sum(axis=1).tolist()], ["Remark", "Depot", *[""] * (self.n - 1)]]
            rows = [[*row, *more] for row, *more in zip(rows, *sums, strict=True)]
            rows.append(["Total", *distances.sum(axis=0)[order].tolist(), int(distances.sum())])
        return rows, distances

    def save(self, rows, folder):
        rows.insert(self.rng.integers(1, len(rows) + 1), [""] * self.rng.integers(4))
        rows = (
            self.pick([[], [], [["Our round"]], [["Our round"], []], [["Exported", 12]], [["# A note"]]])
            + rows
        )
        if self.doubt(0.1):
            rows += [[], ["Source: our survey"]]
        if self.chance(0.3):
            rows = [["", *row] for row in rows if row[:1] != ["# A note"]]
        if self.workbook:
            book = openpyxl.Workbook()
            for row in rows:
                book.active.append([None if cell == "" else cell for cell in row])
            book.create_sheet("About").append(["Surveyed in", 2024])
            book.save(folder / "table.xlsx")
            return folder / "table.xlsx"
        text, width = io.StringIO(), max(map(len, rows)) * self.chance(0.5)
        padded = (row + [""] * (width - len(row)) for row in rows)
        csv.writer(text, delimiter=self.pick(",;\t")).writerows(padded)
        (folder / "table.csv").write_bytes(text.getvalue().encode())
        return folder / "table.csv"


@pytest.mark.parametrize("layout", [Author.points, Author.pairs, Author.matrix])
@pytest.mark.parametrize(("workbook", "count"), [(False, 300), (True, 8)], ids=["csv", "xlsx"])
def test_a_table_is_read_as_the_clean_one_or_refused_with_the_cause(tmp_path, layout, workbook, count):
    read = 0
    for seed in range(count):
        author = Author(seed, workbook=workbook)
        rows, distances = layout(author)
        path = author.save(rows, tmp_path)
        try:
            problem, refusal = read_problem(path), ""
        except ValueError as error:
            refusal = str(error)
        if refusal:
            assert not author.is_clear, (seed, refusal, rows)
            assert ADVICE.search(refusal), (seed, refusal, rows)
        else:
            assert problem.distances.shape == distances.shape, (seed, rows)
            assert np.allclose(problem.distances, distances), (seed, rows)
            read += 1
    assert read >= count / 3


@pytest.mark.parametrize(
    "text",
    [
        "id,from,to,distance\n1,A,B,0:05\n2,A,C,0:03\n3,B,C,0:04",
        "id,from,to,cost\n1,A,B,$5.00\n2,A,C,$3.00\n3,B,C,$4.00",
        ",from,to,Fahrzeit\n0,A,B,0 days 00:05:00\n1,A,C,0 days 00:03:00\n2,B,C,0 days 00:04:00",
        "from;to;edge_id;Länge\nA;B;17;5,0 Meilen\nA;C;12;3,0 Meilen\nB;C;40;4,0 Meilen",
        "from,to,km,unit\n1,2.0,5,km\n1.0,3,3,km\n2,3,4,km",
        "# from to weight\nA B 5\nA C 3\nB C 4",
        "id,name,A,B,C\n7,A,0,5 miles,3 miles\n8,B,5 miles,-,4 mile\n9,C,3 miles,4 miles,",
        ",,To,,\n,,A,B,C\nFrom,A,0,5,3\n,B,5,0,4\n,C,3,4,0",
        ",1,2,3\n1.0,0,5,3\n2.0,5,0,4\n3.0,3,4,0",
        "A,0\nB,5,0\nC,3,4,0",
        "# y id x\n0 1 0\n4 2 3\n0 3 3",
        "A,B,C\n,5,3\n5,,4\n3,4,",
        "C,B,A,km\n3,5,0,A\n4,0,5,B\n0,4,3,C",
        "0,0,A\n3,4,B\n3,0,C",
    ],
)
def test_headings_and_units_lead_to_the_right_cells(save, text):
    assert read_problem(save(text)).distances.tolist() == TRIANGLE


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to,distance\nA,B,5 km\nA,C,300 m\nB,C,4 km", "Line 3, column 3: '300 m' .* in km"),
        ("from,to,distance\nA,B,5 km\nA,C,3\nB,C,4 km", "Line 3, column 3: '3' .* in km"),
        ("from,to,time\nA,B,45:10\nA,C,1:02:30\nB,C,50:00", "Line 3, column 3.*same unit"),
        ("from,to,distance,unit\nA,B,5,km\nA,C,300,m\nB,C,4,km", "mixes the units 'km', 'm'"),
        ("x (km),y (m)\n0,0\n3,4000", "mixes the units"),
        ("x,y\nkm,m\n0,0\n3,4000", "mixes the units"),
        ("id,from,to,distance\n1,A,B,far\n2,A,C,near\n3,B,C,far", "Line 2, column 4: 'far'"),
        ("from,to,km,lanes\nA,B,,2\nA,C,,4\nB,C,,2", "found 'km', 'lanes'.*--columns distance="),
        ("from,to,Zeit,Spuren\nA,B,1h30,2\nA,C,2h10,4", "found 'Zeit', 'Spuren'"),
        ("Weg,from,to\n1,A,B\n2,A,C\n3,B,C", "--columns distance="),
        ("from,to,flow\nA,B,5\nA,C,3\nB,C,4", "lists flows.*--distances"),
        ("A,B,5\nA,C,3\nfrom,to,km\nB,C,4", "Line 1 .* above its header"),
        ("A,1,2\nname,x,y\nB,3,4\nC,0,1", "Line 1 .* above its header"),
        ("name,x,y\nS,,\nB,3,4\nC,0,1", "Line 2, column 2"),
        ("about 0,5,3\n5,0,4\n3,4,0", "Line 1, column 1"),
        ("from,to,km\n1,2,5\n01,3,3\n2,3,4", "Are '1' and '01' the same"),
        ("0.5,1.5,40\n2.5,0.1,17\n3.5,3.5,23\n0.2,4.5,8", "Column 3 .* name=3,x=1,y=2"),
        ("101,205,5.5\n101,310,3.5\n205,310,4.5\n310,101,2.5", "roads between numbered places"),
        ("A,0,5,3,8\nB,5,0,4,9\nC,3,4,0,7\nAll,8,9,7,24", "Line 4 .* totals"),
        ("id,name,x,y\n1,A,1,2\n,Subtotal,1,2\n2,B,3,4", "Line 3 .* totals"),
    ],
)
def test_where_two_readings_fit_the_reader_asks(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_problem(save(text))


def test_a_first_pair_without_its_number_is_no_header(save):
    with pytest.raises(ValueError, match="'A' is both a heading and a place"):
        read_problem(save("A,B,closed\nA,C,3\nB,C,4"), columns="from=1,to=2,distance=3")


def test_points_with_identifiers_are_no_points_in_space(save):
    text = "1 0.5 0\n2 4 3\n5 8 0"
    with pytest.raises(ValueError, match="name=1,x=2,y=3"):
        read_points(save(text, "a.txt"))
    assert read_points(save(text, "a.xyz")).shape == (3, 3)


def test_a_solution_must_say_one_thing(save):
    problem = TSP(TRIANGLE, names="123")
    assert read_solution(save("stop,city\n1,1.0\n3,2.0\n2,3.0"), problem).assignment.tolist() == [1, 0]
    for text, message in [
        ("stop,city\n1,1\n2,2\n2,3", "different numbers"),
        ("city,city\n1,1\n2,3\n3,2", "'city'"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_solution(save(text), problem)


def test_commands_say_what_they_read_on_standard_error(cli, save):
    flows = save("Trips in May\nid,from,to,load\n1,a,b,2 t\n2,b,a,7 t", "flows.csv")
    places, answer = save("0,5,3\n5,0,4\n3,4,0", "places.csv"), save("item,place\na,0\nb,2", "answer.csv")
    run = cli("evaluate", flows, answer, "--distances", places, "--json")
    assert json.loads(run.out)["objective"] == 27
    assert run.err.splitlines() == [
        f"{flows}: read 2 items from the columns from='from', to='to', flow='load', in t. "
        "Left out: column 'id'; line 1.",
        f"{places}: read 3 places from the columns 1 to 3 as a matrix.",
        f"{answer}: read 2 rows of a solution from the columns item='item', place='place'.",
    ]
