"""Square tables of flows or distances, with or without names."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_qap.problems.files.cells import (
    counts_up,
    heading,
    is_identifier,
    is_number,
    is_total,
    is_value,
    may_be_value,
    name_key,
)
from qiskit_qap.problems.files.sheet import TOP_ROWS, Sheet, ends_in_sums
from qiskit_qap.problems.files.text import quote
from qiskit_qap.support import Floats


class NotAMatrixError(ValueError):
    """The table has another shape than a matrix, so it may have another layout."""


@dataclass(frozen=True)
class NamedMatrix:
    """A square matrix from a file. ``are_distances`` says that it cannot be a Lawler matrix."""

    values: Floats
    names: Sequence[str] | None = None
    are_distances: bool = False
    coordinates: Floats | None = None
    geographic: bool = False


def read_matrix(sheet: Sheet, noun: str) -> NamedMatrix:
    """Read flows if ``noun`` is "items", or else distances, of which one triangle is enough."""
    table = find_named_matrix(sheet) or _find_other_matrix(sheet)
    label, columns = table.roles.get("name"), table.filled_columns()
    names = None if label is None else table.names(label)
    # pandas numbers the rows and the columns of any table from 0, so such names do not show a matrix.
    is_certain = noun == "items" or (names and any(table.headings) and not counts_up(names, starts=[0]))
    if not any(table.headings):
        # A triangle with a blank diagonal has an empty column.
        columns = list(range(columns[0], columns[-1] + 1))
    columns = [column for column in columns if column != label]
    if any(table.headings):
        columns = _columns_by_name(table, names, columns) if names else columns
        names = names or table.headings[columns].tolist()
    n = len(table.cells)
    if n != len(columns):
        raise NotAMatrixError(
            f"The table is no square matrix: it has {n} rows and {len(columns)} columns of numbers."
        )
    if any(any(cells) and not any(map(may_be_value, cells)) for cells in table.cells.T[columns]):
        raise NotAMatrixError("The table is no square matrix: some of its columns hold only text.")
    values = _values(table, columns, mirror=noun != "items")
    if ends_in_sums(values) and ends_in_sums(values.T):
        raise ValueError(f"Line {table.lines[-1]} and the last column look like totals. Remove them.")
    could_be_k = not names and (n**0.5).is_integer()
    if not (is_certain or could_be_k or _could_be_distances(values)):
        raise NotAMatrixError(
            f"The table has {n} rows and columns of numbers, but does not look like distances. "
            "If it holds those, set its diagonal to 0, or name its rows and columns."
        )
    table.report(n, noun, columns)
    return NamedMatrix(values, names and list(map(str, names)), bool(names))


def find_named_matrix(sheet: Sheet) -> Sheet | None:
    """The rows below a header whose names a column repeats, without any totals."""
    start, columns = _first_values(sheet), sheet.filled_columns()
    for header, cells in enumerate(sheet.cells[: min(start + 1, TOP_ROWS)]):
        # The names are in the first column, or else they are text.
        for column in columns[: 1 if header == start else None]:
            labels = sheet.cells[header + 1 :, column][: len(cells)]
            if may_be_value(cells[column]) or (
                column > columns[0] and all(map(is_value, filter(None, labels[:3])))
            ):
                continue
            headings = list(filter(None, np.delete(cells, column)))
            if len(set(map(name_key, headings)) & set(map(name_key, labels))) <= max(1, len(labels) / 2):
                continue
            # The first row of a symmetric matrix repeats its first column too. Only a header above tells.
            if (
                not heading(cells[column]).isalpha()
                and all(map(may_be_value, headings))
                and not counts_up(headings)
            ):
                if header and np.count_nonzero(sheet.cells[header - 1]) > len(headings):
                    return None
                raise sheet.fault(
                    header,
                    column,
                    "the cell is empty or no word. Enter 0 if it belongs to the matrix, or a word if the "
                    "first row and column are names.",
                )
            rows = sheet.rows(header + 1)
            # A place that is called Somme has a distance of 0 to itself, where a row of totals has a sum.
            last = sheet.cells[max(rows, default=header)]
            if is_total(last[column]) and not _is_zero(last[last != ""][-1]):
                del rows[-1:]
            return sheet.part(rows, [header], name=column)
    return None


def _find_other_matrix(sheet: Sheet) -> Sheet:
    """The rows of values, under a header if there is one. A first column of text holds their names."""
    start = _first_values(sheet)
    above, rows = sheet.rows(stop=start), sheet.rows(start)
    columns = sheet.part(rows).filled_columns()
    if len(rows) == len(columns) + 1 and counts_up(sheet.cells[start]):
        above.append(rows.pop(0))
    firsts = list(filter(None, sheet.cells[rows, columns[0]]))
    roles = {} if any(map(is_number, firsts)) or all(map(may_be_value, firsts)) else {"name": columns[0]}
    header = [
        row for row in above[-1:] if np.count_nonzero(sheet.cells[row]) >= max(2, len(columns) - len(roles))
    ]
    return sheet.part(rows, header, **roles)


def _first_values(sheet: Sheet) -> int:
    """The first row that is mostly values, or the name and the 0 that begin a triangle. Else the last row."""
    for row in sheet.rows()[:TOP_ROWS]:
        cells = list(filter(None, sheet.cells[row]))
        if 2 * sum(map(is_value, cells)) > len(cells) or any(map(_is_zero, cells[:2])):
            break
    return row


def _is_zero(cell: str) -> bool:
    """Whether a cell is one of the ways in which people write a place's distance to itself."""
    return name_key(cell).partition(" ")[0] in ("0", "-", "\N{EN DASH}", "\N{EM DASH}", "nan")


def _columns_by_name(table: Sheet, names: Sequence[str], columns: Sequence[int]) -> list[int]:
    """Of the ``columns``, the one for each row's name. The others may hold remarks, identifiers or totals."""
    unused = {column: name_key(table.headings[column]) for column in columns}
    ordered = []
    for line, name in zip(table.lines, names, strict=True):
        key = name_key(name)
        matches = [column for column in unused if unused[column] == key]
        if not matches:
            raise NotAMatrixError(
                f"The table is no square matrix: the row {quote(name)} in line {line} has no column."
            )
        ordered.append(next((c for c in matches if table.headings[c] == name), matches[0]))
        del unused[ordered[-1]]
    for column in unused:
        title, cells = table.headings[column], table.cells[:, column]
        is_remark = any(cells) and not any(is_value(cell) and not _is_zero(cell) for cell in cells)
        if not (
            is_remark or is_total(title) or is_identifier(title) or (not title and column < min(ordered))
        ):
            raise NotAMatrixError(
                f"Column {column + 1}, {quote(title)}, has no row. Add it, or remove the column."
            )
    return ordered


def _values(table: Sheet, columns: list[int], *, mirror: bool) -> Floats:
    """The numbers, with 0 for a blank diagonal. ``mirror`` lets one triangle stand for both."""
    n, cells = len(columns), table.cells[:, columns]
    blank = np.diag([not cell or _is_zero(cell) for cell in cells.diagonal()])
    below = np.tri(n, k=-1, dtype=bool)
    blank_halves = [half for half in (below, below.T) if mirror and n > 2 and not any(cells[half])][:1]
    table.cells[:, columns] = np.where(sum(blank_halves, blank), "0", cells)
    values = table.numbers(columns, infinite=True)
    if blank_halves and values.diagonal().any():
        raise ValueError(
            f"Line {table.lines[0]} begins a triangle, which must include its diagonal of zeros."
        )
    return values + values.T if blank_halves else values


def _could_be_distances(values: Floats) -> bool:
    """A few records with as many fields are square by chance. Their diagonal gives them away."""
    diagonal, others = values.diagonal(), values[~np.eye(len(values), dtype=bool)]
    is_constant, is_symmetric = len(set(diagonal)) == 1, np.array_equal(values, values.T)
    if len(values) <= 3:
        return is_constant and (is_symmetric or all(others))
    # People keep a tour from staying in one place by writing a large number on the diagonal.
    placeholders = (diagonal == 0) | (diagonal >= others.max(where=others < np.inf, initial=0))
    return is_constant or is_symmetric or all(placeholders)
