"""Workbooks: which sheet is read, and what becomes of durations, errors and formulas."""

import zipfile
from datetime import time, timedelta

import numpy as np
import openpyxl
import pytest
from scipy.spatial.distance import cdist

from qiskit_qap.problems import read_points, read_problem

POINTS = [[0.5, 1.0], [2.0, -3.0], [4.125, 0.25], [7.0, 7.5]]
SITES = [["Name", "x", "y"], *([name, *point] for name, point in zip("ABCD", POINTS, strict=True))]
HILLS = [
    [None, "Mill", "Farm", "Dock"],
    ["Mill", 0, 4, 6],
    ["Farm", "=2*C2", 0, 7],
    ["Dock", "=2*D2", "=2*D3", 0],
]


def write_xlsx(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def rewrite(path, *replacements):
    """Change a workbook's XML into what another program would write."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode().replace("<v></v>", "<v />") for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            for old, new in replacements:
                text = text.replace(old, new)
            archive.writestr(name, text)
    return path


def write_ods(path, rows, repeats=(1, 1)):
    """A cell is a text, a number, or a list that holds the XML after the name of its tag."""

    def cell(value):
        start = f'<table:table-cell table:number-columns-repeated="{repeats[1]}" '
        if value is None or isinstance(value, list):
            return start + (value[0] if value else "/>")
        kind = 'string"' if isinstance(value, str) else f'float" office:value="{value}"'
        return f'{start}office:value-type="{kind}><text:p>{value}</text:p></table:table-cell>'

    start = f'<table:table-row table:number-rows-repeated="{repeats[0]}">'
    body = "".join(f"{start}{''.join(map(cell, row))}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content><office:body><office:spreadsheet><table:table table:name="S">{body}'
            "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return path


def ods_hills(path, formula):
    cell = [f'table:formula="of:=2*[.C2]" {formula}']
    return write_ods(path, [[cell if str(value)[0] == "=" else value for value in row] for row in HILLS])


def test_workbooks_give_their_one_table_or_the_named_one(tmp_path):
    book = write_xlsx(tmp_path / "a.xlsx", Notes=[["From the survey of", 2024]], Sites=SITES)
    assert read_problem(book).coordinates.tolist() == POINTS
    assert read_points(write_ods(tmp_path / "a.ods", SITES)).tolist() == POINTS
    write_xlsx(book, Flows=[["from", "to", "trips"], [1, 2, 1.125], [2, 1, 2.875]], Sites=SITES)
    with pytest.raises(ValueError, match=r"'Flows', 'Sites' could each be meant.*a\.xlsx#Flows"):
        read_problem(book)
    problem = read_problem(f"{book}#Flows", distances=f"{book}#Sites")
    assert problem.item_names == ("1", "2")
    assert problem.objective([0, 1]) == pytest.approx(4 * cdist(POINTS, POINTS)[0, 1])
    with pytest.raises(ValueError, match="Line 6, column 2: '#DIV/0!'"):
        read_points(write_xlsx(book, Sites=[*SITES, ["E", "#DIV/0!", 1]]))


def test_a_small_workbook_cannot_claim_all_the_memory(tmp_path):
    far = openpyxl.Workbook()
    far.active["A1"], far.active["XFD1048576"] = 1, 1
    far.save(tmp_path / "far.xlsx")
    for path in (tmp_path / "far.xlsx", write_ods(tmp_path / "many.ods", [[1]], repeats=(6000, 15000))):
        with pytest.raises(ValueError, match="too large"):
            read_problem(path)


def test_durations_are_minutes(tmp_path):
    minutes = [[0, 10, 1500], [10, 0, 30.5], [20, 30, 0]]
    rows = [[name, *(timedelta(minutes=m) for m in row)] for name, row in zip("ABC", minutes, strict=True)]
    book = write_xlsx(tmp_path / "a.xlsx", Notes=[["By van"]], Times=[[None, *"ABC"], *rows])
    assert read_problem(book).distances.tolist() == minutes
    write_xlsx(
        book, Roads=[["id", "from", "to", "drive"], [1, "A", "B", time(1, 5)], [2, "B", "A", time(0, 9)]]
    )
    assert read_problem(book).distances.tolist() == [[0, 65], [9, 0]]
    there, back = ([f'office:value-type="time" office:time-value="PT{t}M00S"/>'] for t in ("26H05", "00H09"))
    book = write_ods(tmp_path / "a.ods", [["from", "to", "time"], ["A", "B", there], ["B", "A", back]])
    assert read_problem(book).distances.tolist() == [[0, 1565], [9, 0]]


@pytest.mark.parametrize(
    "rows",
    [
        HILLS,
        [["=1+1", "=2+2"], [0, 3], [4, 4], [5, 1]],
        [*SITES, ["=A2", "=B2+1", "=C2+1"]],
        [*SITES, ["=A2", 9, 9]],
        [["from", "to", "km", "id"], ["A", "B", "=1+1", 7], ["B", "C", "=1+2", 9], ["C", "A", "=1+3", 4]],
    ],
    ids=["triangle", "first row", "last row", "name", "column"],
)
def test_a_formula_without_a_value_is_never_a_blank(tmp_path, rows):
    with pytest.raises(ValueError, match=r"no value for some formulas, the first in line \d"):
        read_problem(write_xlsx(tmp_path / "a.xlsx", Table=rows))


def test_a_formula_counts_once_a_spreadsheet_program_has_computed_it(tmp_path):
    book, computed = write_xlsx(tmp_path / "a.xlsx", Hills=HILLS), ('fullCalcOnLoad="1"', "")
    # XlsxWriter stores 0, and asks for a calculation on loading.
    with pytest.raises(ValueError, match="formulas, the first in line 3, column 2"):
        read_problem(rewrite(book, ("<v />", "<v>0</v>")))
    assert read_problem(rewrite(book, computed)).distances[1:, 0].tolist() == [0, 0]
    # A formula such as =IF(A1, 5, "") may have the empty text as its value.
    rewrite(
        book, ("<v>0</v></c>", "<v>0</v> </c>"), ("><f>", ' t="str"><f>'), ("</f><v>0</v>", "</f><v></v>")
    )
    assert read_problem(book).distances[1:, 0].tolist() == [4, 6]


def test_formulas_that_are_not_needed_do_no_harm(tmp_path):
    rows = [[*row, "=B2+C2"] for row in SITES[1:]]
    book = write_xlsx(tmp_path / "a.xlsx", Sites=[[*SITES[0], "Both"], *rows])
    assert read_problem(book).coordinates.tolist() == POINTS


@pytest.mark.parametrize(
    "formula",
    [
        "/>",
        'office:value-type="float"></table:table-cell>',
        'office:value-type="string" office:string-value="" calcext:value-type="error">'
        "<text:p>#DIV/0!</text:p></table:table-cell>",
    ],
)
def test_an_ods_formula_without_a_value_is_never_a_blank(tmp_path, formula):
    with pytest.raises(ValueError, match="formulas, the first in line 3, column 2"):
        read_problem(ods_hills(tmp_path / "a.ods", formula))


@pytest.mark.parametrize(
    ("formula", "ways_back"),
    [('office:value-type="float" office:value="9"/>', [9, 9]), ("><text:p/></table:table-cell>", [4, 6])],
)
def test_an_ods_formula_gives_its_stored_value(tmp_path, formula, ways_back):
    assert np.array_equal(read_problem(ods_hills(tmp_path / "a.ods", formula)).distances[1:, 0], ways_back)


def test_the_command_names_the_sheet_and_what_it_left_out(cli, tmp_path):
    rows = [["Our sites"], *([*row, note] for row, note in zip(SITES, ["Notes", *"abcd"], strict=True))]
    book = write_xlsx(tmp_path / "a.xlsx", About=[["A survey"]], Sites=rows)
    assert cli("solve", book, "--method", "exact", "--json").err.splitlines()[0] == (
        f"{book}: read 4 cities from the columns x='x', y='y', name='Name' of the sheet 'Sites'. "
        "Left out: column 'Notes'; sheet 'About'; line 1."
    )
