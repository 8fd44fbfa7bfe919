"""Which rows and columns of a table hold its points or its pairs.

Headings decide. The cells decide only in a table without known headings, and only if one reading fits them.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain
from unicodedata import normalize

import numpy as np

from qiskit_qap.problems.files.cells import (
    counts_up,
    heading,
    is_identifier,
    is_number,
    is_total,
    is_unit,
    is_value,
    may_be_value,
)
from qiskit_qap.problems.files.sheet import TOP_ROWS, Sheet, listed
from qiskit_qap.problems.files.source import Columns
from qiskit_qap.problems.files.text import quote

PAIRS = ("from", "to")
NAME_THEM = "Name the columns with --columns (columns= in Python), as in"

_LAYOUTS = (PAIRS, ("latitude", "longitude"), ("x", "y", "z"), ("x", "y"))
_ONE_CELL = "lat(long?|lng)|latitudelongitude"
_AXIS = "(coord|coordinate|km|m)?"
#: The headings that give a column its role, as patterns.
_HEADINGS = {
    "x": f"x{_AXIS}|easting",
    "y": f"y{_AXIS}|northing",
    "z": f"z{_AXIS}",
    "latitude": f"lat(itude)?(deg)?|{_ONE_CELL}",
    "longitude": f"(longitude|long?|lng)(deg)?|{_ONE_CELL}",
    "from": "from|source|origin",
    "to": "to|target|destination",
}
_ROLES = (*_HEADINGS, "name", "distance", "flow")
#: The headings of a column of names, with the most telling first.
_NAME_HEADINGS = ("name", "label", "place", "location", "site", "stop", "station", "city", "town", ".*name")
_AMOUNT_HEADING = "(distance|length|cost|price|weight|duration|amount|quantity).*|dist|(travel|drive)?time"


def parse_columns(columns: Columns | None) -> dict[str, str]:
    """The heading or number of each role's column."""
    given = columns or {}
    if isinstance(given, str):
        # A heading may hold a comma.
        parts = [part.partition("=") for part in re.split(r",(?=\s*\w+\s*=)", given)]
        given = {role.strip(): name for role, _, name in parts}
    if not isinstance(given, Mapping):
        raise ValueError('columns must give each column its role, as in {"x": "East", "y": "North"}.')
    named = {}
    for word, name in given.items():
        # A role may be spelled like any of its headings, such as lat.
        role = next(iter(_known_roles([word])), word.lower())
        named[role] = normalize("NFC", str(name).strip())
        if role not in _ROLES or not named[role]:
            raise ValueError(
                f"Each column must be given as ROLE=HEADING or ROLE=NUMBER, unlike {quote(word)}. "
                f"The roles are {', '.join(_ROLES)}."
            )
    return named


def are_numbered(named: Mapping[str, str]) -> bool:
    """Whether columns are given by their numbers from 1, and not by headings."""
    return bool(named) and all(name.isdecimal() and int(name) > 0 for name in named.values())


def has_heading(sheet: Sheet, name: str) -> bool:
    """Whether a cell near the top is ``name``."""
    return any(_columns_headed(row, name) for row in sheet.cells[:TOP_ROWS])


def layout(roles: Collection[str], named: Collection[str] = ()) -> tuple[str, ...]:
    """The roles of the first layout that ``roles`` fill, and that uses all the user has ``named``, if any."""
    required = _HEADINGS.keys() & named
    return next((each for each in _LAYOUTS if required <= set(each) <= set(roles)), ())


def find_list(sheet: Sheet, named: Mapping[str, str]) -> Sheet | None:
    """The points or pairs under known headings, or in the columns that the user ``named``."""
    numbered = {role: int(name) - 1 for role, name in named.items()} if are_numbered(named) else {}
    if max(numbered.values(), default=0) >= len(sheet.headings):
        raise ValueError(f"The table has only {len(sheet.headings)} columns. {describe_headings(sheet)}")
    if layout(numbered, numbered):
        numeric = [column for role, column in numbered.items() if role not in ("name", *PAIRS)]
        for row in sheet.rows():
            if any(map(may_be_value, sheet.cells[row, numeric or ...])) and not _is_from_pandas(
                sheet.cells[row]
            ):
                return _list_from(sheet, row, numbered, numeric)
    for header, cells in enumerate(sheet.cells[:TOP_ROWS]):
        chosen = {
            role: [numbered[role]] if numbered else _columns_headed(cells, named[role]) for role in named
        }
        found = _known_roles(cells, taken=set(chain(*chosen.values())))
        if {"x", "y"} <= named.keys():
            found.pop("z", None)
        found |= chosen
        if (roles := layout(found, named)) and all(chosen.values()):
            for role in (*roles, *named):
                if found[role][1:]:
                    raise ValueError(
                        f"Line {sheet.lines[header]}: {len(found[role])} columns could be {role!r}. "
                        f"Keep one, or give its number, as in --columns {role}={found[role][0] + 1}."
                    )
            return _list(sheet, header + 1, [header], {role: found[role][0] for role in (*roles, *named)})
    if named:
        lacking = " or ".join(quote(n) for n in named.values() if not (numbered or has_heading(sheet, n)))
        fault = f"No column is headed {lacking}." if lacking else "The columns are not complete."
        raise ValueError(f"{fault} {describe_headings(sheet)}")
    return None


def find_coordinates(sheet: Sheet) -> Sheet | None:
    """Two or three columns of values and perhaps one of names, under unknown headings or none."""
    rows, is_xyz = sheet.rows(), sheet.source.suffix == ".xyz"
    # An .xyz file may open with the number of its points, and then a title.
    if is_xyz and "".join(sheet.cells[0]) in (str(len(rows) - 1), str(len(rows) - 2)):
        del rows[0]
    start = next(
        (r for r in rows if any(map(is_value, sheet.cells[r])) and not _is_from_pandas(sheet.cells[r])), None
    )
    if start is None:
        return None
    top = sheet.part(sheet.rows(start, start + TOP_ROWS))
    columns, has_index = top.filled_columns(), start and _is_from_pandas(sheet.cells[start - 1])
    numeric = [
        column
        for column in columns[has_index:]
        if any(map(is_value, top.cells[:, column])) or all(map(may_be_value, top.cells[:, column]))
    ]
    labels = [column for column in columns if column not in numeric]
    # In an .xyz file, colours or normals may follow the coordinates.
    if len(numeric) < 2 or (len(numeric) > 3 and not is_xyz) or len(labels) > 1:
        return None
    axes = dict(zip("xyz", numeric, strict=False))
    if start == rows[0] and sheet.delimiter != " " and counts_up(top.cells[0], starts=[0]):
        as_header, as_point = (",".join(f"{a}={c + first}" for a, c in axes.items()) for first in (0, 1))
        raise ValueError(
            f"Line {top.lines[0]} could be a point, or the header that pandas writes. "
            f"{NAME_THEM} {as_header} for a header, or {as_point} for a point."
        )
    return _list_from(sheet, start, axes | {"name": labels[0]} if labels else axes, numeric)


def find_names(table: Sheet) -> int | None:
    """The column that is headed like a name, or else the first of text, or else one of identifiers."""
    cells, titles = table.cells.T, table.headings
    spare = [c for c in _spare_columns(table) if any(cells[c]) and not _known_roles([titles[c]])]
    choices = [c for word in _NAME_HEADINGS for c in spare if re.fullmatch(word, heading(titles[c]))]
    choices += [c for c in spare if all(cells[c]) and not is_number(cells[c, 0])]
    choices += [c for c in spare if c == 0 or heading(titles[c]) == "id"]
    return table.roles.get("name", choices[0] if choices else None)


def find_amounts(table: Sheet, role: str) -> int:
    """The column of a list of pairs that holds each pair's ``"distance"`` or ``"flow"``."""
    if role in table.roles:
        return table.roles[role]
    cells, titles = table.cells.T, table.headings
    # pandas writes its index first, under no heading.
    words = {
        c: heading(titles[c])
        for c in _spare_columns(table)
        if not is_identifier(titles[c]) and (titles[c] or c > table.roles["from"] or not any(titles))
    }
    candidates = [c for c in words if words[c] == role]
    if not candidates:
        for other in {"distance", "flow"}.intersection([*words.values(), *table.roles]):
            raise ValueError(
                f"Expected {role}s, but the table lists {other}s. For a layout, give the flows first and the "
                f"places with --distances. Or name the column, with --columns {role}=HEADING."
            )
        # A heading such as "km" makes its column a candidate whatever it holds, so no other takes its place.
        headed = [c for c in words if is_unit(words[c]) or re.fullmatch(_AMOUNT_HEADING, words[c])]
        candidates = [
            c for c in words if c in headed or any(map(is_number if headed else may_be_value, cells[c]))
        ]
        if len(candidates) == 1 and not headed and len(table.cells) > 2 and counts_up(cells[candidates[0]]):
            candidates = []
    if len(candidates) != 1:
        found = ", ".join(map(table.label, candidates)) or "none, other than row numbers"
        raise ValueError(
            f"Beside 'from' and 'to', expected one column of numbers, but found {found}. "
            f"Name it with --columns {role}=HEADING (columns= in Python)."
        )
    return candidates[0]


def describe_headings(sheet: Sheet) -> str:
    """The end of a refusal: the headings that the table has, and how to say what they mean."""
    top = sheet.cells[:TOP_ROWS]
    texts = [[quote(cell) for cell in cells if cell] for cells in top if not any(map(is_value, cells))]
    if not texts:
        return f"The table has no headings. {NAME_THEM} x=2,y=3 or from=1,to=2,distance=3."
    return (
        f"The table has the {listed('heading', max(texts, key=len), most=20)}. "
        f"{NAME_THEM} x=HEADING,y=HEADING or latitude=HEADING,longitude=HEADING for points, and "
        "from=HEADING,to=HEADING,distance=HEADING for roads. A list of flows has flow in place of distance."
    )


def _spare_columns(table: Sheet) -> list[int]:
    return [column for column in table.filled_columns() if column not in table.roles.values()]


def _known_roles(cells: Sequence[str], taken: Collection[int] = ()) -> dict[str, list[int]]:
    """The columns whose headings give them a role, apart from those that are ``taken``."""
    words = {c: heading(cell) for c, cell in enumerate(cells) if not cell[:1].isdigit() and c not in taken}
    found = {
        role: [c for c in words if re.fullmatch(pattern, words[c])] for role, pattern in _HEADINGS.items()
    }
    return {role: columns for role, columns in found.items() if columns}


def _columns_headed(cells: Sequence[str], name: str) -> list[int]:
    """The columns with exactly this heading, or else with the same but for units and punctuation."""
    exact = [c for c, cell in enumerate(cells) if cell.casefold() == name.casefold()]
    if exact or is_number(name) or not heading(name):
        return exact
    return [c for c, cell in enumerate(cells) if heading(cell) == heading(name)]


def _is_from_pandas(cells: Sequence[str]) -> bool:
    """Whether a row is what pandas writes above an index and unnamed columns: nothing, 0, 1."""
    return not cells[0] and "1" in cells and counts_up(cells, starts=[0])


def _list_from(sheet: Sheet, start: int, roles: dict[str, int], numeric: list[int]) -> Sheet:
    """The list whose first row with values is ``start``. The row above it is a header or a title."""
    for row in sheet.rows(stop=start)[-1:]:
        cells, needed = sheet.cells[row], set(numeric or roles.values())
        if len({cells[column] for column in needed} - {""}) == len(needed):
            return _list(sheet, start, [row], roles)
        is_adjacent = sheet.lines[row] + 1 == sheet.lines[start] and sheet.widths[row] > max(needed)
        for column, cell in enumerate(cells):
            if is_adjacent and cell and sheet.cells[start, column] and column not in needed:
                raise ValueError(
                    f"Line {sheet.lines[row]}: {quote(cell)} could be a title, or a row that lacks its "
                    "numbers. Fill them in or, if it is a title, start it with #."
                )
    return _list(sheet, start, [], roles)


def _list(sheet: Sheet, start: int, header: list[int], roles: dict[str, int]) -> Sheet:
    """The rows from ``start`` on, once it is certain that they are the whole list and nothing else."""
    rows = sheet.rows(start)
    if rows[1:]:
        # A second row of headings holds only units, and at least one stands above a value.
        first, second = sheet.cells[rows[:2]]
        if all(map(is_unit, filter(None, first))) and any(map(may_be_value, second[first != ""])):
            header = [*header, rows.pop(0)]
    if not rows:
        raise ValueError(f"No rows follow the header in line {sheet.lines[header[0]]}.")
    table = sheet.part(rows, header, **roles)
    cells = table.cells
    # Sorting a sheet together with its header leaves rows of the list above it.
    shapes = [list(map(may_be_value, row)) for row in cells[:TOP_ROWS]]
    for row in range(min(header, default=0)):
        if any(shape := list(map(may_be_value, sheet.cells[row]))) and shape in shapes:
            raise ValueError(
                f"Line {sheet.lines[row]} looks like a row of the table, but is above its header."
            )
    width = 1 + max(*np.flatnonzero(table.headings if header else cells[0]), *roles.values())
    for row, _ in np.argwhere(cells[:, width:] if sheet.source.suffix != ".xyz" else ()):
        raise ValueError(
            f"Line {table.lines[row]} has {sheet.widths[rows[row]]} cells, but the table has {width} "
            "columns. Put quotation marks around a cell that contains the delimiter, or add a heading."
        )
    # Above the last row, a word such as Somme is the name of a town. Only "total" counts there.
    labels = enumerate(cells[:, np.argmin(shapes[0])])
    totals = [row for row, cell in labels if "total" in cell.lower() and is_total(cell)]
    if totals or any(map(is_total, cells[-1])):
        raise ValueError(
            f"Line {table.lines[min(totals, default=-1)]} looks like a row of totals. Remove or rename it."
        )
    return table
