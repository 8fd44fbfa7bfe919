"""Which rows and columns of a table hold its points or its pairs."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from qiskit_qap.problems.files.matrices import is_matrix_header
from qiskit_qap.problems.files.sheet import Row, Sheet, counts_up, heading, is_number, is_total
from qiskit_qap.problems.files.source import Columns
from qiskit_qap.problems.files.splitting import is_comment
from qiskit_qap.problems.files.text import quote

PAIRS, DEGREES = ("from", "to"), ("latitude", "longitude")

_LAYOUTS = (PAIRS, DEGREES, ("x", "y", "z"), ("x", "y"))
_ONE_CELL = ("latlong", "latlon", "latlng", "latitudelongitude")
_HEADINGS = {
    "latitude": ("latitude", "lat", "latitudedeg", "latdeg", *_ONE_CELL),
    "longitude": ("longitude", "lon", "lng", "long", "longitudedeg", "londeg", *_ONE_CELL),
    "x": ("x", "xcoord", "xcoordinate", "xkm", "xm", "easting"),
    "y": ("y", "ycoord", "ycoordinate", "ykm", "ym", "northing"),
    "z": ("z", "zcoord", "zcoordinate", "zkm", "zm"),
    "from": ("from", "source", "origin"),
    "to": ("to", "target", "destination"),
}
_ROLES = (*_HEADINGS, "name", "distance", "flow")
_SHORT_ROLES = {"lat": "latitude", "lon": "longitude", "lng": "longitude", "long": "longitude"}
_HEADER_ROWS = 60
_UNIT = re.compile(r"[(\[].*[)\]]|[kcm]?m|mi|ft|px|deg|degrees?|°|", re.IGNORECASE)
_MISSING = re.compile(r"nan|na|n/a|null|none|-|\?|#[A-Z/0]+[!?]?", re.IGNORECASE)
_NAME_THEM = "Name the columns with --columns (columns= in Python), as in"


@dataclass(frozen=True)
class Records:
    """The rows below a header.

    Attributes:
        header: Without cells if the table has none.
        layout: The roles that make the table one of pairs, of degrees or of coordinates.
        columns: The column of each role, the layout's and any that the user named.
    """

    header: Row
    rows: Sequence[Row]
    layout: tuple[str, ...]
    columns: Mapping[str, int]

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.header.cells) or len(self.rows[0].cells)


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
        role = _SHORT_ROLES.get(word.lower(), word.lower())
        if role not in _ROLES or not str(name).strip():
            raise ValueError(
                f"Each column must be given as ROLE=HEADING or ROLE=NUMBER, unlike {quote(word)}. "
                f"The roles are {', '.join(_ROLES)}."
            )
        named[role] = Row.of(0, [str(name).strip()])[0]
    return named


def are_numbered(named: Mapping[str, str]) -> bool:
    """Whether columns are given by their numbers from 1, and not by headings."""
    return bool(named) and all(name.isdecimal() and int(name) > 0 for name in named.values())


def has_heading(sheet: Sheet, name: str) -> bool:
    """Whether a cell near the top is ``name``."""
    return any(_matches(row, name) for row in sheet.rows[:_HEADER_ROWS])


def find_records(sheet: Sheet, named: Mapping[str, str]) -> Records | None:
    """The table under known headings, or in the columns that the user ``named``. None if it has neither."""
    numbered = are_numbered(named)
    if numbered and (layout := _layout(named)):
        return _by_number(sheet, layout, {role: int(name) - 1 for role, name in named.items()})
    for position, header in enumerate(sheet.rows[:_HEADER_ROWS]):
        words = {c: heading(cell) for c, cell in enumerate(header.cells) if not is_number(cell)}
        found = {role: [c for c, word in words.items() if word in each] for role, each in _HEADINGS.items()}
        chosen = {role: [int(n) - 1] if numbered else _matches(header, n) for role, n in named.items()}
        taken = {column for columns in chosen.values() for column in columns}
        found = {role: free for role, each in found.items() if (free := sorted(set(each) - taken))}
        if "z" in found and {"x", "y"} <= named.keys():
            del found["z"]
        layout = _layout(found | chosen, named)
        if (
            layout
            and all(chosen.values())
            and (named or not is_matrix_header(header, sheet.rows[position + 1 :]))
        ):
            columns = {role: (found | chosen)[role] for role in (*layout, *chosen)}
            for role, candidates in columns.items():
                if len(candidates) > 1:
                    raise ValueError(
                        f"Line {header.line}: {len(candidates)} columns could be {role!r}. "
                        f"Keep one, or give its number, as in --columns {role}={candidates[0] + 1}."
                    )
            return _checked(header, sheet.rows[position + 1 :], layout, {r: c[0] for r, c in columns.items()})
    if named:
        lacking = [
            quote(name)
            for name in dict.fromkeys(named.values())
            if not (numbered or has_heading(sheet, name))
        ]
        fault = f"No column is headed {' or '.join(lacking)}." if lacking else "The columns are not complete."
        raise ValueError(f"{fault} {describe_headings(sheet)}")
    return None


def find_coordinates(sheet: Sheet, *, any_headings: bool, extra_columns: bool = False) -> Records | None:
    """A table of two or three columns of numbers and perhaps one of names, under no known headings.

    Args:
        sheet: The table.
        any_headings: Whether unknown headings may stand above it. They could mean degrees, or pairs.
        extra_columns: Whether more numbers, such as colours, may follow the first three.
    """
    rows = [row for row in sheet.rows if not is_comment(row)]
    if extra_columns and rows and rows[0].cells in ([str(len(rows) - 1)], [str(len(rows) - 2)]):
        del rows[0]
    start = next((k for k, row in enumerate(rows) if not _is_title(row)), len(rows))
    titles, rows = rows[:start], rows[start:]
    if indexed := len(rows) > 1 and _is_indexed_header(rows[0]):
        del rows[0]
    if not rows:
        return None
    filled = [column for column, cell in enumerate(rows[0].cells) if cell]
    numeric = [c for c in filled[indexed:] if _holds_values([row[c] for row in rows[:_HEADER_ROWS]])]
    labels = [column for column in filled if column not in numeric]
    numeric = numeric[:3] if extra_columns else numeric
    headed = bool(titles) and len(titles[-1].filled) >= len(numeric)
    if len(numeric) not in (2, 3) or len(labels) > 1 or (headed and not any_headings):
        return None
    if not (titles or indexed or sheet.delimiter == " "):
        _refuse_counted_header(rows)
    numbered = len(rows) > 3 and counts_up([row[numeric[0]] for row in rows])
    if numbered and len(numeric) == 3 and not extra_columns:
        name, x, y = (column + 1 for column in numeric)
        raise ValueError(
            f"Column {name} counts the rows, so it could be names or a coordinate. "
            f"{_NAME_THEM} name={name},x={x},y={y} or x={name},y={x},z={y}."
        )
    columns = dict(zip("xyz", numeric, strict=False))
    return _checked(Row(0, []), rows, tuple(columns), columns | dict(zip(["name"], labels, strict=False)))


def describe_headings(sheet: Sheet) -> str:
    """The end of a refusal: the headings that the table has, and how to say what they mean."""
    top = sheet.rows[:_HEADER_ROWS]
    texts = [row for row in top if not any(map(is_number, row.cells))]
    header = max(texts, key=lambda row: len(row.filled), default=None)
    if header is None:
        return f"The table has no headings. {_NAME_THEM} x=2,y=3 or from=1,to=2,distance=3."
    listed = ", ".join(map(quote, header.filled[:20])) + (", ..." if len(header.filled) > 20 else "")
    return (
        f"Line {header.line} has the headings {listed}. {_NAME_THEM} x=HEADING,y=HEADING or "
        "latitude=HEADING,longitude=HEADING for points, and from=HEADING,to=HEADING,distance=HEADING "
        "for roads. A list of flows has flow in place of distance."
    )


def spare_columns(records: Records) -> list[int]:
    """The columns that have no role, and are not headed like one."""
    known = {word for words in _HEADINGS.values() for word in words}
    unused = (c for c in range(records.width) if c not in records.columns.values())
    return [column for column in unused if heading(records.header[column]) not in known]


def _layout(roles: Mapping[str, object], named: Mapping[str, str] | None = None) -> tuple[str, ...] | None:
    """The first layout that the ``roles`` fill, and that uses all the user has ``named``."""
    required = {role for role in named or () if role in _HEADINGS}
    return next((layout for layout in _LAYOUTS if required <= set(layout) <= roles.keys()), None)


def _matches(header: Row, name: str) -> list[int]:
    exact = [c for c, cell in enumerate(header.cells) if cell.casefold() == name.casefold()]
    if exact or is_number(name) or not heading(name):
        return exact
    return [c for c, cell in enumerate(header.cells) if heading(cell) == heading(name)]


def _holds_values(cells: Sequence[str]) -> bool:
    """Whether there is a number, or the mark of a lost one. A row of those is no title to pass over."""
    return any(is_number(cell) or _MISSING.fullmatch(cell) for cell in cells)


def _is_title(row: Row) -> bool:
    """A row such as "3 km, 4 km" is a point that needs mending, and no header."""
    numeric = sum(re.match(r"[-+(]?\d", cell) is not None for cell in row.cells)
    return numeric < 2 and not _holds_values(row.cells)


def _is_indexed_header(row: Row) -> bool:
    """What pandas writes above unnamed columns and their index."""
    return not row[0] and len(row.cells) > 2 and counts_up(row.cells[1:], starts=[0])


def _refuse_counted_header(rows: Sequence[Row]) -> None:
    """Unless a column mixes 2 with 2.5, which pandas never writes, a first row 0, 1 may be its header."""
    first = rows[0].cells
    kinds = ({"." in row[c] or "," in row[c] for row in rows[1:]} for c in range(len(first)))
    if counts_up(first, starts=[0]) and all(len(kind) == 1 for kind in kinds):
        header, point = (
            ",".join(f"{axis}={c + start}" for c, axis in enumerate("xyz"[: len(first)])) for start in (0, 1)
        )
        raise ValueError(
            f"Line {rows[0].line} could be a point, or the header that pandas writes. "
            f"{_NAME_THEM} {header} for a header, or {point} for a point."
        )


def _by_number(sheet: Sheet, layout: tuple[str, ...], columns: dict[str, int]) -> Records:
    """The header, if any, is the last row above the first that has digits in those columns."""
    numeric = [c for role, c in columns.items() if role not in ("name", *PAIRS)]

    def is_record(row: Row) -> bool:
        cells = [row[column] for column in numeric] or row.cells
        paired = len(set(numeric)) < len(numeric) and re.search(r"\d", cells[0])
        return bool(paired or _holds_values(cells)) and not _is_indexed_header(row)

    start = next((k for k, row in enumerate(sheet.rows) if is_record(row)), None)
    if start is None:
        raise ValueError(f"The columns that you numbered hold no numbers. {describe_headings(sheet)}")
    headed = start and len(sheet.rows[start - 1].cells) > max(columns.values())
    return _checked(sheet.rows[start - 1] if headed else Row(0, []), sheet.rows[start:], layout, columns)


def _checked(header: Row, rows: Sequence[Row], layout: tuple[str, ...], columns: dict[str, int]) -> Records:
    rows = [row for row in rows if not is_comment(row)]
    if rows and all(map(_UNIT.fullmatch, rows[0].cells)):
        del rows[0]
    if not rows:
        raise ValueError(f"No rows follow the header in line {header.line}.")
    records = Records(header, rows, layout, columns)
    for row in rows:
        if len(row.cells) > records.width:
            raise ValueError(
                f"Line {row.line} has {len(row.cells)} cells, but the table has {records.width} columns. "
                "Put quotation marks around a cell that contains the delimiter."
            )
        # Only the last row may be called Somme or Sum: further up, that is a town.
        labels = row.cells if row is rows[-1] else row.cells[:1] if "total" in row.cells[0].lower() else ()
        if any(map(is_total, labels)):
            raise ValueError(
                f"Line {row.line} looks like a row of totals. Remove it, or give it another name."
            )
    return records
