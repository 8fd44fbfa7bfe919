"""The one reader of tables: points, lists of pairs, and matrices."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from unicodedata import normalize

import numpy as np

from qiskit_qap.problems.checks import Unshared
from qiskit_qap.problems.files.cells import counts_up, heading, is_unit, name_key, split_numbers
from qiskit_qap.problems.files.columns import (
    NAME_THEM,
    PAIRS,
    describe_headings,
    find_amounts,
    find_coordinates,
    find_list,
    find_names,
    layout,
)
from qiskit_qap.problems.files.matrices import NamedMatrix, NotAMatrixError, find_named_matrix, read_matrix
from qiskit_qap.problems.files.sheet import Sheet, ends_in_sums
from qiskit_qap.problems.files.text import quote
from qiskit_qap.problems.metrics import MAX_CITIES, check_city_count
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Floats, Indices

_MOST_DEGREES = 360
# With fewer, a point may well be the sum of those above it, as a rectangle's last corner is.
_FEWEST_SUMMANDS = 4
_UNIT_IN_HEADING = re.compile(r"(?<![a-z])([kcm]?m|mi|ft)\W*$")


def read_table(sheet: Sheet, named: Mapping[str, str], noun: str) -> NamedMatrix:
    """What a table of points, a list of pairs or a matrix describes.

    Args:
        sheet: The table.
        named: The columns that the user gave.
        noun: ``"items"`` if it holds flows between those. Any other, such as ``"cities"``, for distances.
    """
    # The names in a matrix come first, since its places may be called X and Y.
    table = find_list(sheet, named) if named or not find_named_matrix(sheet) else None
    if table and layout(table.roles) == PAIRS:
        return _read_pairs(table, noun)
    if table and noun == "items":
        raise ValueError("Expected flows, but the table lists points. Give the flows first.")
    if not table:
        try:
            return read_matrix(sheet, noun)
        except NotAMatrixError as error:
            refusal = ValueError(f"{error} {describe_headings(sheet)}")
        table = None if noun == "items" else find_coordinates(sheet)
        # Unknown headings could mean degrees or roads, whereas pandas' numbers for the columns mean nothing.
        if not table or not counts_up(table.headings):
            raise refusal
        if "z" in table.roles:
            rows = _coordinates(table)
            # A few rows of three numbers could be a matrix that lost a row, or gained its totals.
            if len(rows) < 4 or (len(rows) == 4 and not rows.diagonal().any()):
                raise refusal
            _refuse_numbered_roads(rows)
            _refuse_identifiers(table, rows)
    points, geographic = _coordinates(table), "latitude" in table.roles
    distances = (TSP.from_latitude_longitude if geographic else TSP.from_coordinates)(points).distances
    # The problem that is made of the distances takes them over without a copy.
    distances.flags.writeable = True
    names = _read_names(table)
    table.report(len(points), noun)
    return NamedMatrix(distances.view(Unshared), names, True, points, geographic)


def refuse_long_table(top: Sheet, named: Mapping[str, str]) -> None:
    """Only a list of pairs may have more rows than a tour has cities."""
    if not (table := find_list(top, named)) or layout(table.roles) != PAIRS:
        raise ValueError(
            f"A tour must have 2 to {MAX_CITIES:,} cities, but the table has more rows, and is no list "
            f"of pairs under known headings. {describe_headings(top)}"
        )


def read_table_points(
    sheet: Sheet, named: Mapping[str, str], *, with_names: bool = False
) -> tuple[Floats, list[str] | None]:
    """The coordinates in a table, under any headings, and their names if it has any and they are wanted."""
    headed = find_list(sheet, named)
    table = headed or find_coordinates(sheet)
    if not table or layout(table.roles) == PAIRS:
        raise ValueError(f"Expected rows of 2 or 3 coordinates. {describe_headings(sheet)}")
    points, roles = _coordinates(table), table.roles
    if not headed and "z" in roles and sheet.source.suffix != ".xyz":
        _refuse_identifiers(table, points)
    names = _read_names(table) if with_names else None
    table.report(len(points), "points")
    # Degrees have no x and y, so they keep the file's order.
    return points[:, ::-1] if roles.get("longitude", 0) < roles.get("latitude", 0) else points, names


def _read_names(table: Sheet) -> list[str] | None:
    if (column := find_names(table)) is None:
        return None
    table.roles["name"] = column
    return _numbered_apart(table.names(column))


def _coordinates(table: Sheet) -> Floats:
    columns = [table.roles[axis] for axis in layout(table.roles)]
    _refuse_mixed_units(table, columns)
    below = _MOST_DEGREES if "latitude" in table.roles else np.inf
    if len(set(columns)) == 1:
        # The coordinates share a cell, as in "48.86, 2.35".
        cells = table.cells[:, columns[0]]
        parts = [split_numbers(cell, len(columns)) for cell in cells]
        if not all(parts):
            row = parts.index([])
            raise table.fault(row, columns[0], f"expected {len(columns)} numbers, not {quote(cells[row])}.")
        table = Sheet(zip(table.lines, parts, strict=True), table.source, table.delimiter)
        columns = table.filled_columns()
    points = table.numbers(columns, below=below)
    if ends_in_sums(points) and np.count_nonzero(points[:-1], axis=0).min() >= _FEWEST_SUMMANDS:
        raise ValueError(
            f"Line {table.lines[-1]} holds the sums of the rows above, so it looks like a row of totals. "
            "Remove it or, if it is a point, move it up."
        )
    return points


def _refuse_mixed_units(table: Sheet, columns: list[int]) -> None:
    """Raise unless the headings of the ``columns``, and any column headed "unit", agree on a unit."""
    units = {unit for title in table.headings[columns] for unit in _UNIT_IN_HEADING.findall(title.lower())}
    for title, cells in zip(table.headings, table.cells.T, strict=True):
        if heading(title) in ("unit", "units"):
            units.update(map(str.lower, filter(is_unit, set(cells))))
    if len(units) > 1:
        raise ValueError(
            f"The table mixes the units {', '.join(map(quote, sorted(units)[:6]))}. Convert them to one."
        )


def _are_whole(numbers: Floats) -> bool:
    """Whether the numbers are whole and not negative, as those that name places are."""
    return np.array_equal(numbers, abs(numbers).round())


def _refuse_identifiers(table: Sheet, points: Floats) -> None:
    """Without headings, one of three columns that gives each row its own whole number may name the rows."""
    x, y, z = numbers = [table.roles[axis] + 1 for axis in "xyz"]
    for name, values in zip(numbers, points.T, strict=True):
        if _are_whole(values) and len(set(values)) == len(values) > 2:
            east, north = sorted({x, y, z} - {name})
            raise ValueError(
                f"Column {name} counts the rows or gives each its own number, so it could be names or a "
                f"coordinate. {NAME_THEM} name={name},x={east},y={north} or x={x},y={y},z={z}."
            )


def _refuse_numbered_roads(rows: Floats) -> None:
    """Without headings, three columns may list roads, if only a place and itself are 0 apart."""
    for starts, stops, lengths in (rows.T, rows.T[::-1]):
        meet = _are_whole(starts) and _are_whole(stops) and set(starts) & set(stops)
        if meet and np.array_equal(starts == stops, lengths == 0):
            raise ValueError(
                f"The rows could be points, or roads between numbered places. {NAME_THEM} "
                "x=1,y=2,z=3 or from=1,to=2,distance=3."
            )


def _numbered_apart(names: list[str]) -> list[str]:
    """The names, with a number after each that is repeated: Portland, Portland (2)."""
    uses: Counter[str] = Counter()
    distinct = []
    for name in names:
        uses[name] += 1
        distinct.append(f"{name} ({uses[name]})" if uses[name] > 1 else str(name))
    return distinct


def _read_pairs(table: Sheet, noun: str) -> NamedMatrix:
    """A flow that is not listed is 0. A distance that is not listed is that of the way back, or forbidden."""
    flows = noun == "items"
    role = "flow" if flows else "distance"
    table.roles[role] = column = find_amounts(table, role)
    _refuse_mixed_units(table, [column])
    names, (starts, stops) = _number_places(table)
    n = len(names)
    for row in np.delete(range(len(starts)), np.unique(starts * n + stops, return_index=True)[1]):
        pair = f"{quote(names[starts[row]])} to {quote(names[stops[row]])}"
        raise ValueError(f"Line {table.lines[row]} lists {pair} for a second time.")
    values, amounts = np.zeros((n, n)), table.numbers([column], infinite=True).ravel()
    if not flows:
        values[~np.eye(n, dtype=bool)] = np.inf
        values[stops, starts] = amounts
    values[starts, stops] = amounts
    table.report(n, noun)
    return NamedMatrix(values, names, not flows)


def _number_places(table: Sheet) -> tuple[list[str], Indices]:
    """The places of a list of pairs in the order of their first rows, and their numbers ``[end, row]``."""
    ends = np.array([table.names(table.roles[end]) for end in PAIRS], object).T.ravel()
    # A slip such as "Bern." or "01" would make a place of its own. A looser key than the name notices it.
    places: dict[str, tuple[int, str]] = {}
    numbers = {}
    for name in dict.fromkeys(ends):
        loose_key = re.sub(r"\s|[.,;]+$|\.0+$|^0+(?=\d+$)", "", normalize("NFKC", name_key(name)))
        numbers[name], first = places.setdefault(loose_key, (len(places), str(name)))
        if name_key(first) != name_key(name):
            raise ValueError(
                f"Are {quote(first)} and {quote(name)} the same? Spell them alike, or further apart."
            )
    check_city_count(len(places))
    if (title := table.headings[table.roles["from"]]) in numbers:
        raise ValueError(f"{quote(title)} is both a heading and a place. Does its row lack a number?")
    names = [name_key(name) if name_key(name).isdecimal() else name for _, name in places.values()]
    return names, np.array([numbers[name] for name in ends]).reshape(-1, 2).T
