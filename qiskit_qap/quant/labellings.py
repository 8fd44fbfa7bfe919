"""Tables of labellings, with a row for each labelling and a column for each field."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.problems.files.cells import name_key, parse_cells
from qiskit_qap.problems.files.sheet import Sheet, listed
from qiskit_qap.problems.files.source import Source
from qiskit_qap.problems.files.splitting import open_sheet
from qiskit_qap.problems.files.text import quote
from qiskit_qap.quant.model_files import FilePath
from qiskit_qap.quant.tasks import Completion

_MISSING = {"", "?", "nan", "na", "n/a", "#n/a", "null"}
# These mark an unknown field too, unless the examples use them as labels.
_PLACEHOLDERS = {".", "-", "_", "0", "-1"}
# A text that occurs less often in every column is a name, a heading or a slip.
_FEWEST_USES = 3


def read_labellings(
    path: FilePath, task: Completion | None = None, *, encoding: str = "utf-8"
) -> tuple[Completion, NDArray[np.int64]]:
    """Read a table with one labelling in each row. Its labels may be numbers or words, in any letter case.

    Titles above the header, notes below the examples, and columns that name the rows are left out.

    Args:
        path: A .csv, .tsv, .xlsx or .ods file.
        task: If given, the rows are partial labellings for it. A field is then unknown if its cell is empty,
            or holds ``?`` or another placeholder that is no label. Otherwise the rows are complete examples.
        encoding: The encoding of a text file.

    Returns:
        The task, with the table's labels and headings, and the values ``[row, field]``, where -1 is unknown.

    Raises:
        ValueError: If a cell holds no label, the columns do not fit the task, or the table can be read in two
            ways: its first row could be a header, or an empty row could be a partial labelling.
    """
    return read_table(path, task, encoding)[:2]


def read_table(
    path: FilePath, task: Completion | None, encoding: str
) -> tuple[Completion, NDArray[np.int64], Sheet, list[int]]:
    """What :func:`read_labellings` returns, then the table and the columns of the fields."""
    source = Source(Path(path), encoding)
    with source.blamed(), open_sheet(source) as sheet:
        spellings = _labels(sheet) if task is None else task.labels or [*map(str, range(task.values))]
        values = dict.fromkeys(_MISSING | _PLACEHOLDERS if task else (), -1)
        values |= {_key(label): value for value, label in enumerate(spellings)}
        table = _body(sheet, {*values, *_MISSING}, partial=task is not None)
        columns = [*range(len(table.headings))][-task.fields :] if task else _field_columns(table, values)
        if not any(table.headings) and _starts_with_header(table, columns, values, task):
            table = table.part(range(1, len(table.cells)), [0])
        if task:
            columns = _columns_for(task, table)
            _refuse_empty_rows(sheet, table)
        rows = np.array([[values.get(_key(cell), -2) for cell in row] for row in table.cells[:, columns]])
        for row, column in np.argwhere(rows == -2):
            advice = (
                "" if task else " An example needs one in each field, and a column must use it three times."
            )
            raise table.fault(
                row,
                columns[column],
                f"{quote(table.cells[row, columns[column]])} is none of the labels "
                f"{', '.join(map(quote, spellings[:20]))}.{advice}",
            )
        table.report(len(rows), "labellings", columns)
        headings = table.headings[columns].tolist()
        headings = headings if len({*map(_key, headings), ""}) > len(headings) else []
        task = task or Completion(len(columns), len(spellings), labels=spellings, headings=headings)
        return task, rows, table, columns


@lru_cache(maxsize=2**12)
def _key(cell: str) -> str:
    """What all spellings of a label share. ``numpy.savetxt`` writes 2 as ``2.000e+00``."""
    number = parse_cells([cell], ".")[0]
    return str(int(number)) if number.is_integer() else name_key(cell)


def _labels(sheet: Sheet) -> list[str]:
    """The texts that recur in a column that varies, in their commonest spelling and in order."""
    uses = (Counter(map(_key, cells)) for cells in sheet.cells.T)
    recurring = ({key for key in each if each[key] >= _FEWEST_USES} - _MISSING for each in uses)
    keys = {key for each in recurring if len(each) > 1 for key in each}
    spellings = {_key(cell): str(cell) for cell, _ in reversed(Counter(sheet.cells.flat).most_common())}
    ordered = sorted(keys, key=lambda key: key.zfill(9 * key.isdecimal()))
    return [key if key.isdecimal() else spellings[key] for key in ordered]


def _body(sheet: Sheet, known: set[str], *, partial: bool) -> Sheet:
    """The rows of labellings, under the header if there is one."""
    # A row that starts with #N/A, or with a label such as #, is no comment.
    rows = sorted(
        {*sheet.rows(), *(row for row, cell in enumerate(sheet.cells[:, 0]) if _key(cell) in known)}
    )
    filled = [[_key(cell) in known for cell in sheet.cells[row] if cell] for row in rows]
    if not (body := [at for at, cells in enumerate(filled) if np.mean(cells) >= 0.5]):
        raise ValueError("Expected a row for each labelling, with a label in each cell. No row has labels.")
    header = [at for at in range(body[0]) if len(filled[at]) > max(map(len, filled)) / 2 + 0.5][-1:]
    # A partial labelling may hold just one cell, so a slip in it must not pass for a title or a note.
    start, stop = (max(header, default=-1) + 1, None) if partial else (body[0], body[-1] + 1)
    return sheet.part(rows[start:stop], [rows[at] for at in header])


def _starts_with_header(
    table: Sheet, columns: list[int], values: dict[str, int], task: Completion | None
) -> bool:
    """Whether a first row that looks like a labelling is a header, such as the 0, 1, 2 that pandas writes."""
    texts = table.cells[0, columns].tolist()
    first = [*map(_key, texts)]
    if len(table.cells) < 2 or len({*first, ""}) <= max(len(first), 2):
        return False  # Headings are filled in, and all differ.
    counts = any(texts == [*map(str, range(start, start + len(texts)))] for start in (0, 1))
    is_labelling = all(key in values for key in first)
    # pandas leaves the cell above its row names empty.
    above_names = columns[0] > 0 and not table.cells[0, 0] and all(table.cells[1:, 0])
    if (task and first == [*map(_key, task.headings)]) or (counts and (above_names or not is_labelling)):
        return True
    recurs = any(
        key in map(_key, cells) for key, cells in zip(first, table.cells[1:, columns].T, strict=True)
    )
    if counts or (min(values.get(key, -1) for key in first) >= 0 and not recurs):
        raise ValueError(
            f"Line {table.lines[0]} could be a header or a labelling, since each of its cells is a label. "
            "If it is a header, delete it. If not, put a header above it whose headings are no labels."
        )
    return False


def _refuse_empty_rows(sheet: Sheet, table: Sheet) -> None:
    """An empty row may be a labelling with no known field, and to skip that would shift the later rows."""
    header = max(sheet.lines[sheet.lines < table.lines[0]], default=0)
    empty = sorted({*range(header + 1, table.lines[-1])}.difference(sheet.lines))
    if empty and sheet.delimiter:
        # In a text, a row has delimiters. A blank line is none, and neither is the rest of a quoted cell.
        lines = sheet.source.read_text().split("\n")
        empty = [line for line in empty if {*lines[line - 1]} - {*' "'} == {sheet.delimiter}]
    if empty:
        raise ValueError(
            f"All cells are empty in the {listed('line', empty)}. If that is a labelling with no known "
            "field, write ? in one of its cells. If not, delete the row."
        )


def _field_columns(table: Sheet, values: dict[str, int]) -> list[int]:
    """The columns in which most of the filled cells hold a label."""
    filled = ([_key(cell) in values for cell in cells if cell] for cells in table.cells.T)
    return [column for column, cells in enumerate(filled) if 2 * sum(cells) > len(cells)]


def _columns_for(task: Completion, table: Sheet) -> list[int]:
    """The columns with the task's headings or, where either side has none, all but pandas's row names."""
    found = [_key(heading) for heading in table.headings]
    if task.headings and any(found):
        for heading in task.headings:
            if found.count(_key(heading)) != 1:
                raise ValueError(
                    f"Expected one column with the heading {quote(heading)}, as in the examples."
                )
        return [found.index(_key(heading)) for heading in task.headings]
    first = int(len(found) == task.fields + 1 and not found[0] and any(found))
    if len(found) - first != task.fields:
        raise ValueError(f"Expected {task.fields} columns, one for each field, but found {len(found)}.")
    return list(range(first, len(found)))
