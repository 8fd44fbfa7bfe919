"""Square tables of flows or distances, with or without names."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_qap.problems.files.sheet import Row, Sheet, counts_up, is_number, is_total
from qiskit_qap.problems.files.text import quote
from qiskit_qap.support import Floats

_NO_DISTANCE = ("-", "\N{EN DASH}", "\N{EM DASH}", "NaN", "nan")
_BLANK_DIAGONAL = ("", *_NO_DISTANCE)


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


def is_matrix_header(header: Row, rows: Sequence[Row]) -> bool:
    """Whether the headings name the rows below, as they do in a matrix of places called X and Y."""
    headings = {cell.casefold() for cell in header.cells}
    return 0 < len(rows) < len(header.cells) and all(
        headings & set(map(str.casefold, row.filled)) for row in rows
    )


def read_matrix(sheet: Sheet, *, flows: bool) -> NamedMatrix:
    """Read a matrix. Its diagonal may be blank, and so may one triangle of distances."""
    header, rows = _split_header(_without_title(sheet.rows))
    columns = [c for c in range(max(len(row.cells) for row in sheet.rows)) if any(row[c] for row in rows)]
    label_column = _label_column(header, rows, columns)
    if header is None:
        columns = [c for c in range(columns[0], columns[-1] + 1) if c != label_column]
        names = None if label_column is None else [row[label_column] for row in rows]
    elif label_column is None:
        columns = [c for c in range(max(columns[-1] + 1, len(header.cells))) if header[c] or c in columns]
        names = [header[c] for c in columns]
    else:
        # A place that is called Somme has a distance of 0 to itself.
        is_sums = is_total(rows[-1][label_column]) and rows[-1].cells[-1] not in ("0", *_NO_DISTANCE)
        rows = rows[:-1] if is_sums else rows
        names = [row[label_column] for row in rows]
        columns = _columns_by_name(header, rows, label_column)
    if len(rows) != len(columns):
        raise NotAMatrixError(
            f"The table is no square matrix: it has {len(rows)} rows and {len(columns)} columns of numbers."
        )
    if any(_holds_only_text(rows, column) for column in columns):
        raise NotAMatrixError("The table is no square matrix: some of its columns hold only text.")
    values = _values(sheet, rows, columns, mirror=not flows)
    named_twice = header is not None and label_column is not None and not counts_up(names or (), starts=[0])
    could_be_k = names is None and math.isqrt(len(rows)) ** 2 == len(rows)
    if not (flows or named_twice or could_be_k or _could_be_distances(values)):
        raise NotAMatrixError(
            f"The table has {len(rows)} rows and columns of numbers, but does not look like distances. "
            "If it holds those, set its diagonal to 0, or name its rows and columns."
        )
    return NamedMatrix(values, names and list(map(str, names)), are_distances=names is not None)


def _holds_only_text(rows: Sequence[Row], column: int) -> bool:
    has_number = any(is_number(row[column]) for row in rows)
    return not has_number and any(row[column] not in _BLANK_DIAGONAL for row in rows)


def _could_be_distances(values: Floats) -> bool:
    """A few records with as many fields are square by chance. Their diagonal gives them away."""
    diagonal, others = values.diagonal(), values[~np.eye(len(values), dtype=bool)]
    if np.array_equal(values, values.T):
        return True
    if len(values) <= 3:
        return bool((diagonal == diagonal[0]).all() and others.all())
    placeholders = (diagonal == 0) | (diagonal >= others.max(where=others < np.inf, initial=0))
    return bool(placeholders.all() or (diagonal == diagonal[0]).all())


def _without_title(rows: Sequence[Row]) -> Sequence[Row]:
    """Drop the short lines of text above the table."""
    width = max(len(row.filled) for row in rows)
    for position, row in enumerate(rows):
        if len(row.filled) >= max(width - 1, 2) or all(map(is_number, row.filled)):
            return rows[position:]
    raise NotAMatrixError("The table holds no numbers.")


def _split_header(rows: Sequence[Row]) -> tuple[Row | None, Sequence[Row]]:
    first, below = rows[0], rows[1:]
    if not any(is_number(cell) for row in below for cell in row.cells):
        raise NotAMatrixError(f"No rows of numbers follow line {first.line}.")
    words = [cell for cell in first.cells if cell not in _BLANK_DIAGONAL and not is_number(cell)]
    has_corner = not is_number(first[0]) and first[0] not in _NO_DISTANCE
    repeats_labels = has_corner and {row[0] for row in below} <= set(first.cells[1:])
    if repeats_labels and not words and not counts_up(first.cells[1:]):
        raise ValueError(
            f"Line {first.line}, column 1: the cell is empty. Enter 0 if it belongs to the matrix, "
            "or a word if the first row and column are names."
        )
    counts_columns = counts_up(first.cells) and len(below) == len(first.cells)
    is_header = len(words) > max(1, sum(map(is_number, first.cells))) or repeats_labels or counts_columns
    return (first, below) if is_header else (None, rows)


def _label_column(header: Row | None, rows: Sequence[Row], columns: Sequence[int]) -> int | None:
    """The column that repeats the headings, or else a first column of text."""
    if header is not None:
        headings = {cell.casefold() for cell in header.filled}
        for column in columns:
            labels = {row[column].casefold() for row in rows}
            if len(labels & headings) > len(rows) / 2 and not is_number(header[column]):
                return column
    labels = {row[columns[0]] for row in rows} - set(_BLANK_DIAGONAL)
    return columns[0] if len(labels) > 1 and not any(map(is_number, labels)) else None


def _columns_by_name(header: Row, rows: Sequence[Row], label_column: int) -> list[int]:
    """The column of each row's name. Columns of remarks and of totals are passed over."""
    width = max(len(row.cells) for row in (header, *rows))
    unused = {c: header[c].casefold() for c in range(width) if c != label_column}
    columns = []
    for row in rows:
        name = row[label_column]
        matches = [c for c, text in unused.items() if name and text == name.casefold()]
        if not matches:
            raise NotAMatrixError(
                f"The table is no square matrix: the row {quote(name)} in line {row.line} has no column."
            )
        columns.append(next((c for c in matches if header[c] == name), matches[0]))
        del unused[columns[-1]]
    for column in unused:
        cells = [row[column] for row in rows]
        if not is_total(header[column]) and (
            any(map(is_number, cells)) or (header[column] and not any(cells))
        ):
            raise ValueError(
                f"Column {column + 1}, {quote(header[column])}, has no row. Add it, or remove the column."
            )
    return columns


def _values(sheet: Sheet, rows: Sequence[Row], columns: Sequence[int], *, mirror: bool) -> Floats:
    n = len(rows)
    given = np.array([[row[column] != "" for column in columns] for row in rows])
    needed = np.ones((n, n), dtype=bool)
    np.fill_diagonal(needed, [row[c] not in _BLANK_DIAGONAL for row, c in zip(rows, columns, strict=True)])
    below = np.tri(n, k=-1, dtype=bool)
    blank_half = next((half for half in (below, below.T) if mirror and n > 2 and not given[half].any()), None)
    if blank_half is not None:
        needed[blank_half] = False
    values = sheet.numbers(rows, columns, blank=~needed, infinite=True)
    if blank_half is None:
        return values
    if values.diagonal().any():
        raise ValueError("A triangle of distances must include its diagonal of zeros.")
    return values + values.T
