import csv
import io
import zipfile

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from qiskit_qap.problems import TSP, read_problem
from qiskit_qap.problems.files.source import Source
from qiskit_qap.problems.files.splitting import open_sheet

NAMES = ["NA", "Zürich", 'The "Hub", east; dock', "007", "X", "Y"]
MATRIX = [[0, 5, 3], [5, 0, 4], [3, 4, 0]]


def as_people_save_it(rows, rng):
    """The rows in a random mix of delimiter, decimal mark, quoting, line end, title and padding."""
    delimiter, mark = [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), (",", ",")][
        rng.integers(6)
    ]
    rows = [
        [cell if isinstance(cell, str) else f"{cell:.2f}".replace(".", mark) for cell in row] for row in rows
    ]
    rows.insert(rng.integers(1, len(rows) + 1), [""] * rng.integers(4))
    rows = [[["Our sites, 2024"], []], [["Exported", "12"]], []][rng.integers(3)] + rows
    text, padding = io.StringIO(), [""] * rng.integers(2)
    quoting, ending = (
        [csv.QUOTE_MINIMAL, csv.QUOTE_ALL][rng.integers(2)],
        ["\n", "\r\n", "\r"][rng.integers(3)],
    )
    writer = csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending)
    writer.writerows(row + padding for row in rows)
    return "\ufeff" * rng.integers(2) + text.getvalue()


@pytest.mark.parametrize("seed", range(40))
def test_points_survive_any_way_of_saving(save, seed):
    rng = np.random.default_rng(seed)
    points, order = rng.uniform(-2000, 2000, (6, 2)).round(2), rng.permutation(4)
    rows = [
        ["Name", "X (km)", "y ", "Notes"],
        *([name, *point, "-"] for name, point in zip(NAMES, points, strict=True)),
    ]
    problem = read_problem(save(as_people_save_it([[row[c] for c in order] for row in rows], rng)))
    assert problem.names == tuple(NAMES)
    assert np.allclose(problem.distances, cdist(points, points))


@pytest.mark.parametrize("seed", range(40))
def test_matrices_survive_any_way_of_saving(save, seed):
    rng = np.random.default_rng(seed)
    distances, order = rng.uniform(1, 2000, (6, 6)).round(2) * (1 - np.eye(6)), rng.permutation(6)
    rows, names = [list(row) for row in distances], None
    if seed % 4:
        header = [["", "From/To"][seed % 2], *(NAMES[c].upper() for c in order)]
        rows, names = (
            [header, *([name, *row[order]] for name, row in zip(NAMES, distances, strict=True))],
            tuple(NAMES),
        )
    problem = read_problem(save(as_people_save_it(rows, rng)))
    assert problem.names == names
    assert np.allclose(problem.distances, distances)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("A,B,C\n0,5,3\n5,0,4\n3,4,0", "ABC"),
        ("A,0,5,3\nB,5,0,4\nC,3,4,0", "ABC"),
        (",X,Y,Z\nX,,5,3\nY,5,,4\nZ,3,4,", "XYZ"),
        (",A,B,C\nA,-\nB,5,-\nC,3,4,-", "ABC"),
        (",A,B,C\nA,0,5,3\nB,,0,4\nC,,,0", "ABC"),
        (",A,B,C,Total\nA,0,5,3,8\nB,5,0,4,9\nC,3,4,0,7\nTotal,8,9,7,24", "ABC"),
        (",0,1,2\n0,0,5,3\n1,5,0,4\n2,3,4,0", "012"),
        ("0,1,2\n0,5,3\n5,0,4\n3,4,0", "012"),
        ("id,7,9,8\n7,0,5,3\n9,5,0,4\n8,3,4,0", "798"),
        ("-,5,3\n5,-,4\n3,4,-", None),
        ("NaN,5,3\n5,NaN,4\n3,4,NaN", None),
        ("0\n5,0\n3,4,0", None),
        ("From,To,km\nA,B,5\nc,a,3\nB,C,4", "ABc"),
        ("x,y\n0,0\n3,4\n3,0", None),
        ("id,x,y,z\n7,0,0,0\n8,0,3,4\n9,0,3,0", "789"),
        ("town,x,y\nA,0,0\nA,3,4\nB,3,0", ["A", "A (2)", "B"]),
    ],
)
def test_each_layout_gives_the_same_distances(save, text, names):
    problem = read_problem(save(text))
    assert problem.distances.tolist() == MATRIX
    assert problem.names == (names and tuple(names))


@pytest.mark.parametrize(
    "text", ["name;at\nA;1, 0\nB;0.5, 0", 'name,at\nA,"(1,0)"\nB,0.5 0', "name\tat\nA\t1; 0\nB\t0,5; 0"]
)
def test_two_coordinates_may_share_a_cell(save, text):
    assert read_problem(save(text), columns="lat=at,lon=at").coordinates.tolist() == [[1, 0], [0.5, 0]]


def test_latitude_and_longitude_are_found_by_name(save):
    problem = read_problem(save("LNG;Lat;City\n2,352;48,857;Paris\n\N{MINUS SIGN}0,128;51,507;London"))
    assert problem.distances[0, 1] == pytest.approx(343.5, abs=0.1)
    assert problem.geographic
    assert problem.coordinates.tolist() == [[48.857, 2.352], [51.507, -0.128]]


@pytest.mark.parametrize(
    ("text", "decimal", "distance"),
    [
        ('x,y\n0,0\n"1,234.5",0', None, 1234.5),
        ("x;y\n0;0\n1.234,5;0", None, 1234.5),
        ("x;y\n0;0\n1\u00a0234,5;0", None, 1234.5),
        ("x;y\n0;0\n1,234;0", ",", 1.234),
        ("x;y\n0;0\n1.234;0", ",", 1234),
        ("x;y\n0;0\n1.234;0", ".", 1.234),
    ],
)
def test_thousands_and_decimals(save, text, decimal, distance):
    assert read_problem(save(text), decimal=decimal).distances[0, 1] == distance


@pytest.mark.parametrize("flows", [",a,b\na,0,2\nb,7,0", "from,to,trips\na,b,2\nb,a,7"])
def test_flows_go_with_the_distances_of_more_places(save, flows):
    problem = read_problem(save(flows), distances=save("site\tx\ty\nP\t0\t0\nQ\t3\t4\nR\t3\t0", "places.TSV"))
    assert (problem.item_names, problem.place_names) == (("a", "b"), ("P", "Q", "R"))
    assert problem.objective([2, 1]) == 36


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("name,x,y\n", "No rows follow"),
        ("name,x,y\nA,0,0\nB,,1", "Line 3, column 2: the cell is empty"),
        ("name,x,y\nA,0,0\nB,1", "Line 3, column 3: the cell is empty"),
        ("name,x,y\nA,0,0\n,1,1", "needs a name"),
        ("name,x,y\nA,0,NaN\nB,1,1", "'NaN' is not a finite number"),
        ("name,x,y\nA,0,1e999\nB,1,1", "'1e999' is not a finite number"),
        ("name,x,y\nA,0,0\nB,1,5,2,5", "Line 3 has 5 cells"),
        ("name,x,y\nA,1,0\nB,1,1\nTotal,2,1", "row of totals"),
        ("name,x,X,y\nA,0,0,0\nB,1,1,1", "2 columns could be 'x'"),
        ("Start,End,km\nA,B,5\nB,C,4\nA,C,3", "from=HEADING,to=HEADING,distance=HEADING for roads"),
        ("name,east,north\nA,0,0\nB,1,1", "headings 'name', 'east', 'north'.*--columns"),
        ("x;y\n0;0\n1.234;0", "decimals or thousands"),
        ("x;y\n0,5;0\n1.5;0", "does not fit the table's decimal mark"),
        ("x,y\nZürich".encode("latin-1"), "not UTF-8"),
        ("0,5,3\n5,0,4", "2 rows and 3 columns"),
        ("0,5,3\n5,0,\n3,4,0", "Line 2, column 3: the cell is empty"),
        (",5,3\n5,0,4\n3,4,0", "Line 1, column 1: the cell is empty"),
        ("5\n3,4\n1,2,6", "diagonal of zeros"),
        (",X,Y,Z\nX,0,5,3\nY,5,0,4", "'Z', has no row"),
        (",A,B,C\nA,0,5,3\nB,5,0,4\nD,3,4,0", "'D' in line 4 has no column"),
        ("from,to,km\nA,B,5\nB.,C,4\nA,C,3", "Are 'B' and 'B.' the same"),
        ("from,to,km\nA,B,5\nA,B,4", "for a second time"),
    ],
)
def test_damage_and_ambiguity_are_named(save, text, message):
    with pytest.raises(ValueError, match=message):
        read_problem(save(text))


@pytest.mark.parametrize(
    ("arrays", "sense", "objective"),
    [
        ({"K": np.diag([1, 5, 4, 2])}, "max", 9),
        ({"K": np.diag([1, 5, 4, 2]), "sense": "min"}, "min", 9),
        ({"A": [[0, 2], [0, 0]], "B": [[0, 1], [7, 0]]}, "min", 14),
        ({"distances": MATRIX, "names": ["A", "B", "C"]}, "min", 12),
        ({"xy": [[0, 0], [3, 4], [3, 0]]}, "min", 12),
    ],
)
def test_an_archive_is_read_by_the_names_of_its_arrays(tmp_path, arrays, sense, objective):
    np.savez_compressed(tmp_path / "problem.npz", **arrays)
    problem = read_problem(tmp_path / "problem.npz")
    assert (problem.sense, problem.objective([1, 0])) == (sense, objective)


def test_a_lone_array_is_k_only_with_a_sense(tmp_path):
    path, points = tmp_path / "array.npy", np.random.default_rng(0).random((9, 2))
    for array in (points, cdist(points, points)):
        np.save(path, array)
        assert np.allclose(read_problem(path).distances, TSP.from_coordinates(points).distances)
    np.save(path, points @ points.T)
    assert read_problem(path, sense="min").size == 3
    with pytest.raises(ValueError, match="could be the K of a problem of size 3"):
        read_problem(path)


@pytest.mark.parametrize("write", [np.save, lambda file, array: np.savez(file, K=array)], ids=["npy", "npz"])
def test_truncated_and_pickled_arrays_are_refused(save, write, request):
    name, whole, pickled = f"array.{request.node.callspec.id}", io.BytesIO(), io.BytesIO()
    write(whole, np.eye(4))
    write(pickled, np.eye(4, dtype=object))
    for content in [pickled.getvalue(), *(whole.getvalue()[:end] for end in range(0, whole.tell(), 7))]:
        with pytest.raises(ValueError, match=r"empty|no file of plain NumPy arrays"):
            read_problem(save(content, name), sense="max")


def test_an_array_header_that_claims_a_billion_rows_allocates_nothing(save):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 2)}
    )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        members.writestr("xy.npy", header.getvalue())
    for path in (save(header.getvalue(), "array.npy"), save(archive.getvalue(), "array.npz")):
        with pytest.raises(ValueError, match=r"shape \(1000000000, 2\).*truncated"):
            read_problem(path)


def test_rows_with_only_a_first_cell_are_split_at_the_delimiter_that_occurs(tmp_path):
    (path := tmp_path / "rota.csv").write_text("late,,\nnight,,\n")
    with open_sheet(Source(path)) as sheet:
        assert sheet.cells.tolist() == [["late", "", ""], ["night", "", ""]]
