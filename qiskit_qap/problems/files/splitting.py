"""From a file to its cells: delimited text, plain rows of numbers, or a workbook."""

from __future__ import annotations

import csv
import itertools
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from unicodedata import normalize

import numpy as np

from qiskit_qap.problems.files import workbook_process
from qiskit_qap.problems.files.cells import StoredNumber, is_number, is_value, may_be_value, split_numbers
from qiskit_qap.problems.files.sheet import MAX_CELLS, Row, Sheet, listed
from qiskit_qap.problems.files.source import WORKBOOK_SUFFIXES, Source
from qiskit_qap.problems.files.text import quote
from qiskit_qap.problems.metrics import MAX_CITIES

TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)

_CHARACTERS_TO_JUDGE_BY = 50_000
# A spreadsheet's #N/A or #DIV/0! is a lost number, and no comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
# numpy.savetxt writes the header as a comment.
_HEADER_COMMENT = re.compile(
    r"#(\s*\b(id|name|[xyz]|lat|latitude|lon|lng|longitude|from|to|source|target|distance|flow|weight)\b){2,}"
    r"\s*",
    re.IGNORECASE,
)
# The 2D Shape Structure data set lists triangles after its points.
_TRIANGLES = re.compile(r"^[# ]*triangles\s*$", re.MULTILINE)


@contextmanager
def open_sheet(source: Source, check_top: Callable[[Sheet], None] | None = None) -> Iterator[Sheet]:
    """The cells of a workbook's one table, or of a text.

    A ``ValueError`` inside the block also names any formulas without a value, which are its likely cause.
    ``check_top`` gets the first rows of a text with more rows than a tour has cities, and may refuse it.
    """
    sheet = _read_workbook(source) if source.suffix in WORKBOOK_SUFFIXES else _read_text(source, check_top)
    try:
        yield sheet
    except ValueError as error:
        for row, column in np.argwhere(sheet.cells == workbook_process.UNCOMPUTED):
            raise ValueError(
                f"{error} The workbook stores no value for some formulas, the first in line "
                f"{sheet.lines[row]}, column {column + 1}. Recalculate and save it in a spreadsheet program."
            ) from None
        raise


def _read_text(source: Source, check_top: Callable[[Sheet], None] | None) -> Sheet:
    text, is_table = normalize("NFC", source.read_text()), source.suffix in TABLE_SUFFIXES
    if not is_table and "triangles" in text:
        text = _TRIANGLES.split(text)[0]
    start = text[:_CHARACTERS_TO_JUDGE_BY]
    start = start.rpartition("\n")[0] if len(text) > len(start) and start.count("\n") > 1 else start
    delimiter = _delimiter(start, is_table=is_table)
    _check_cell_count(text, delimiter)
    rows = _split_at_spaces(text) if delimiter == " " else _split(text, delimiter)
    top = list(itertools.islice(rows, 2 * MAX_CITIES if check_top else 0))
    if check_top and len(top) == 2 * MAX_CITIES:
        check_top(Sheet(top, source, delimiter))
    return Sheet(itertools.chain(top, rows), source, delimiter)


def _delimiter(start: str, *, is_table: bool) -> str:
    """The delimiter that gives the most values in the text's ``start``. A space means any white space."""
    words = [cells for _, cells in _split_at_spaces(start) if not cells[0].startswith("# ")]
    if not (is_table and "\t" in start):
        only_numbers = all(is_number(word) and word[-1] != "," for row in words[1:] for word in row)
        if only_numbers and len(words) > 1 and len(words[-1]) > 1:
            return " "
        if "\t" not in start and not any("," in word or ";" in word for row in words for word in row):
            return " "

    def merit(delimiter: str) -> tuple[int, int, bool]:
        rows = [cells for _, cells in _split(start, delimiter, checked=False) if any(cells[1:])]
        cells = itertools.chain(*rows)
        # Two coordinates may share a cell, whose comma is then no delimiter.
        values = sum(is_value(c) or bool(delimiter != "," and split_numbers(c, 2)) for c in cells)
        return values, len(rows), delimiter in start

    return max("\t;,", key=merit)


def _check_cell_count(text: str, delimiter: str) -> None:
    """Refuse too many cells before the text is split, since each then takes some 100 bytes."""
    if delimiter == " ":
        cells = sum(len(text[k : k + 2**22].split()) for k in range(0, len(text), 2**22))
    else:
        cells = text.count(delimiter) + text.count("\n")
    if cells > MAX_CELLS:
        raise ValueError(f"A table may have {MAX_CELLS:,} cells at most. Use .npy or .npz.")


def _split_at_spaces(text: str) -> Iterator[Row]:
    """The words of each line, up to any comment. A line that is all comment becomes one cell."""
    has_names = None
    for number, line in enumerate(text.split("\n"), 1):
        if "#" in line:
            # Where rows begin with a name, #1 is a name.
            kept = 1 if has_names and re.match(r"#\w", line) else 0
            is_header = has_names is None and _HEADER_COMMENT.fullmatch(line)
            line = line[1:] if is_header else line[:kept] + _COMMENT.split(line[kept:])[0]
            if not line.strip():
                yield number, ["# A comment"]
        if words := line.split():
            if has_names is None:
                has_names = not is_number(words[0]) and words[0].casefold() != "x"
            yield number, words


def _split(text: str, delimiter: str, *, checked: bool = True) -> Iterator[Row]:
    """The cells of each record. Unless it is ``checked``, the text may end within a quotation."""
    # With a blank line added, a quotation mark that is open in the last line spans two lines as well.
    lines = [line + "\n" for line in (text + "\n").split("\n")]
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            spans_lines = checked and reader.line_num > done + 1
            if spans_lines and (
                reader.line_num == len(lines) or _holds_rows(lines[done : reader.line_num], delimiter)
            ):
                raise csv.Error
            if any(stripped := list(map(str.strip, cells))):
                yield done + 1, stripped
            done = reader.line_num
    except csv.Error:
        if checked:
            raise ValueError(
                f"Line {done + 1}: a quotation mark is left open, and would swallow the rows below it. "
                "Close or remove it. A cell may hold 131,072 characters at most."
            ) from None


def _holds_rows(lines: Sequence[str], delimiter: str) -> bool:
    """Whether two lines of one record have numbers in the same columns, as two rows would."""
    split = ([cell.strip(' "\n') for cell in line.split(delimiter)] for line in lines)
    numeric = (
        tuple(c for c, cell in enumerate(cells) if is_value(cell)) for cells in split if len(cells) > 1
    )
    columns = list(filter(None, numeric))
    return len(set(columns)) < len(columns)


def _read_workbook(source: Source) -> Sheet:
    wanted = source.file_and_sheet[1]
    command = [sys.executable, "-P", workbook_process.__file__, json.dumps(wanted)]
    run = subprocess.run(command, input=source.read_bytes(), capture_output=True, check=False)
    cause = run.stderr.decode(errors="replace").strip()
    if run.returncode < 0 or (
        run.returncode and re.search("(?i)MemoryError|memory alloc|limit exceeded", cause)
    ):
        raise ValueError(
            f"The workbook is too large: it may hold {workbook_process.MAX_CELLS:,} cells, counted from A1, "
            f"and {workbook_process.MAX_BYTES // 10**6} MB unpacked. Remove stray cells, or save it as .csv."
        )
    if run.returncode:
        raise ValueError(f"The file is damaged or is no workbook: {cause.rpartition(chr(10))[2]}")
    sheets = json.loads(run.stdout)
    if wanted and wanted not in sheets:
        raise ValueError(f"There is no such sheet, only {', '.join(map(quote, sheets))}.")
    # Notes are passed over, but not a second table.
    tables = [
        name for name in sheets if sum(any(map(may_be_value, map(str, row))) for row in sheets[name]) > 1
    ]
    name, *rivals = tables or [name for name in sheets if sheets[name]] or [""]
    if rivals:
        raise ValueError(
            f"The sheets {', '.join(map(quote, [name, *rivals]))} could each be meant. "
            f"Name one after the file, as in '{source.path.name}#{name}'."
        )
    sheet = Sheet(enumerate((list(map(_as_text, row)) for row in sheets.pop(name, ())), 1), source)
    sheet.name, sheet.left_out = name, () if wanted else (listed("sheet", list(map(quote, sheets))),)
    return sheet


def _as_text(cell: object) -> str:
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else StoredNumber(cell)
    return normalize("NFC", str(cell).strip())
