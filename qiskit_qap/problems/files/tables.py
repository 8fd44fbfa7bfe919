"""The one reader of tables: points, lists of pairs, and matrices."""

from __future__ import annotations

import math
import unicodedata
from collections import Counter
from collections.abc import Mapping

import numpy as np

from qiskit_qap.problems.checks import Unshared
from qiskit_qap.problems.files.columns import (
    DEGREES,
    PAIRS,
    Records,
    describe_headings,
    find_coordinates,
    find_records,
    spare_columns,
)
from qiskit_qap.problems.files.matrices import NamedMatrix, NotAMatrixError, read_matrix
from qiskit_qap.problems.files.sheet import Row, Sheet, heading, is_number, split_numbers
from qiskit_qap.problems.files.text import quote
from qiskit_qap.problems.metrics import MAX_CITIES, check_city_count
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Floats

_NAME_HEADINGS = ("name", "label", "place", "location", "site", "stop", "station", "city", "town")
_MOST_DEGREES = 360
# With fewer, a point may well be the sum of those above it, as a rectangle's last corner is.
_FEWEST_SUMMANDS = 4


def read_table(sheet: Sheet, named: Mapping[str, str], *, flows: bool = False) -> NamedMatrix:
    """The distances, or the flows, that a table of points, a list of pairs or a matrix describes."""
    records = find_records(sheet, named)
    if records is None:
        try:
            return read_matrix(sheet, flows=flows)
        except NotAMatrixError as error:
            records = None if flows else find_coordinates(sheet, any_headings=False)
            if records is None or _could_be_matrix(sheet, records):
                raise ValueError(f"{error} {describe_headings(sheet)}") from None
        check_city_count(len(records.rows))
        _refuse_pairs(_coordinates(sheet, records))
    if records.layout == PAIRS:
        return _read_pairs(sheet, records, flows=flows)
    if flows:
        raise ValueError("Expected flows, but the table lists points. Give the flows first.")
    check_city_count(len(records.rows))
    points, geographic = _coordinates(sheet, records), records.layout == DEGREES
    distances = (TSP.from_latitude_longitude if geographic else TSP.from_coordinates)(points).distances
    # The problem that is made of this takes it over.
    distances.flags.writeable = True
    return NamedMatrix(distances.view(Unshared), _point_names(records), True, points, geographic)


def refuse_long_table(top: Sheet, named: Mapping[str, str]) -> None:
    """Only a list of pairs may have more rows than a tour has cities."""
    records = find_records(top, named)
    if records is None or records.layout != PAIRS:
        raise ValueError(
            f"A tour must have 2 to {MAX_CITIES:,} cities, but the table has more rows, and is no list "
            f"of pairs under known headings. {describe_headings(top)}"
        )


def read_table_points(sheet: Sheet, named: Mapping[str, str], *, extra_columns: bool) -> Floats:
    """The coordinates in a table. ``extra_columns`` lets more numbers follow three that have no header."""
    records = find_records(sheet, named) or find_coordinates(
        sheet, any_headings=True, extra_columns=extra_columns
    )
    if records is None or records.layout == PAIRS:
        raise ValueError(f"Expected rows of 2 or 3 coordinates. {describe_headings(sheet)}")
    points = _coordinates(sheet, records)
    # Degrees have no x and y, so they keep the file's order.
    swapped = records.layout == DEGREES and records.columns["longitude"] < records.columns["latitude"]
    return points[:, ::-1] if swapped else points


def _coordinates(sheet: Sheet, records: Records) -> Floats:
    columns, rows = [records.columns[role] for role in records.layout], records.rows
    if len(set(columns)) == 1:
        rows, columns = (
            [_split_cell(row, columns[0], len(columns)) for row in rows],
            list(range(len(columns))),
        )
    points = sheet.numbers(rows, columns, below=_MOST_DEGREES if records.layout == DEGREES else math.inf)
    if _ends_in_sums(points):
        raise ValueError(
            f"Line {rows[-1].line} holds the sums of the rows above, so it looks like a row of totals. "
            "Remove it or, if it is a point, move it up."
        )
    return points


def _ends_in_sums(points: Floats) -> bool:
    above, last = points[:-1], points[-1]
    if (np.count_nonzero(above, axis=0) < _FEWEST_SUMMANDS).any():
        return False
    return (
        np.allclose(last, above.sum(axis=0), rtol=1e-9, atol=0) and (abs(last) > abs(above).max(axis=0)).any()
    )


def _split_cell(row: Row, column: int, count: int) -> Row:
    if parts := split_numbers(row[column], count):
        return Row(row.line, parts)
    raise ValueError(
        f"Line {row.line}, column {column + 1}: expected {count} numbers, not {quote(row[column])}."
    )


def _could_be_matrix(sheet: Sheet, records: Records) -> bool:
    """Whether a few rows of three numbers could as well be a matrix that lost a row, or gained its totals."""
    if len(records.layout) < 3 or len(records.rows) > 4:
        return False
    return len(records.rows) < 4 or np.array_equal(_coordinates(sheet, records)[:3] == 0, np.eye(3))


def _refuse_pairs(rows: Floats) -> None:
    """Three columns without a header may also list roads between numbered places."""
    ends = np.unique(rows[:, :2])
    numbered = ends[0] in (0, 1) and np.array_equal(ends, ends[0] + np.arange(len(ends))) and len(ends) > 2
    if rows.shape[1] == 3 and numbered and ((rows[:, 0] == rows[:, 1]) == (rows[:, 2] == 0)).all():
        raise ValueError(
            "The rows could be points, or roads between numbered places. Name the columns with --columns "
            "(columns= in Python), as in x=1,y=2,z=3 or from=1,to=2,distance=3."
        )


def _point_names(records: Records) -> list[str] | None:
    """The column that is headed like a name, or else the first with text, or else the first of all."""
    header, rows = records.header, records.rows
    candidates = [column for column in spare_columns(records) if any(row[column] for row in rows)]
    named = [records.columns["name"]] if "name" in records.columns else []
    headed = [c for word in _NAME_HEADINGS for c in candidates if heading(header[c]) == word]
    headed += [c for c in candidates if heading(header[c]).endswith("name")]
    textual = [c for c in candidates if all(row[c] for row in rows) and not is_number(rows[0][c])]
    leading = [c for c in candidates if c == 0 or heading(header[c]) == "id"]
    if not (choices := named + headed + textual + leading):
        return None
    uses: Counter[str] = Counter()
    names = []
    for row in rows:
        name = _name(row, choices[0])
        uses[name] += 1
        names.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return names


def _name(row: Row, column: int) -> str:
    if not row[column]:
        raise ValueError(f"Line {row.line}, column {column + 1}: the cell is empty, but needs a name.")
    return str(row[column])


def _amount_column(records: Records, role: str) -> int:
    if (named := records.columns.get(role, records.columns.get("distance"))) is not None:
        return named
    numeric = [c for c in spare_columns(records) if any(is_number(row[c]) for row in records.rows)]
    candidates = [c for c in numeric if heading(records.header[c]) == role] or numeric
    if len(candidates) != 1:
        found = ", ".join(quote(records.header[c] or f"column {c + 1}") for c in candidates) or "none"
        raise ValueError(
            f"Beside 'from' and 'to', expected one column of numbers, but found {found}. "
            f"Name it with --columns {role}=HEADING (columns= in Python)."
        )
    return candidates[0]


def _refuse_slips(names: list[str]) -> None:
    """In a list of pairs, a slip in a name would make a place of its own."""
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(
            "".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".,;"), name
        )
        if first != name:
            raise ValueError(
                f"Are {quote(first)} and {quote(name)} the same? Spell them alike, or further apart."
            )


def _read_pairs(sheet: Sheet, records: Records, *, flows: bool) -> NamedMatrix:
    """A flow that is not listed is 0. A distance that is not listed is that of the way back, or forbidden."""
    if not flows and "flow" in records.columns and "distance" not in records.columns:
        raise ValueError("The table lists flows. Give the places with --distances (distances= in Python).")
    rows, column = records.rows, _amount_column(records, "flow" if flows else "distance")
    spellings: dict[str, str] = {}
    ends = [records.columns[role] for role in PAIRS]
    pairs = [[spellings.setdefault(row[c].casefold(), _name(row, c)) for c in ends] for row in rows]
    index = {name: position for position, name in enumerate(spellings.values())}
    check_city_count(len(index))
    _refuse_slips(list(index))
    values = np.full((len(index), len(index)), np.nan)
    amounts = sheet.numbers(rows, [column], infinite=True)[:, 0].tolist()
    for row, (start, end), amount in zip(rows, pairs, amounts, strict=True):
        if not math.isnan(values[index[start], index[end]]):
            raise ValueError(f"Line {row.line} lists {quote(start)} to {quote(end)} for a second time.")
        values[index[start], index[end]] = amount
    if not flows:
        np.fill_diagonal(values, np.where(np.isnan(values.diagonal()), 0, values.diagonal()))
        values = np.where(np.isnan(values), values.T, values)
    values[np.isnan(values)] = 0 if flows else np.inf
    return NamedMatrix(values, list(index), are_distances=not flows)
