"""From a file to its cells: delimited text, plain rows of numbers, or a workbook."""

from __future__ import annotations

import csv
import io
import itertools
import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from qiskit_qap.problems.files import workbook_process
from qiskit_qap.problems.files.sheet import Row, Sheet, StoredNumber, is_number, split_numbers
from qiskit_qap.problems.files.source import WORKBOOK_SUFFIXES, Source, decoding
from qiskit_qap.problems.files.text import quote
from qiskit_qap.problems.metrics import MAX_CITIES

TABLE_SUFFIXES = (".csv", ".tsv", *WORKBOOK_SUFFIXES)

_CHARACTERS_TO_JUDGE_BY = 50_000
_MAX_CELLS = 10_000_000
_MAX_UNPACKED_WORKBOOK_BYTES = 200_000_000
# A spreadsheet's #N/A or #DIV/0! is a lost number, and no comment.
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?])")
# The 2D Shape Structure data set lists triangles after its points.
_TRIANGLES = re.compile(r"^[# ]*triangles\s*$", re.MULTILINE)


def read_sheet(source: Source, check_top: Callable[[Sheet], None] | None = None) -> Sheet:
    """The cells of a workbook's one table, or of text split at whatever gives the most numbers.

    ``check_top`` gets the first rows of a text with more rows than a tour has cities, and may refuse it.
    """
    if source.suffix in WORKBOOK_SUFFIXES:
        rows, delimiter = _read_workbook(source), ""
    else:
        text = source.read_text()
        if source.suffix not in TABLE_SUFFIXES and "triangles" in text:
            text = _TRIANGLES.split(text)[0]
        start = text[:_CHARACTERS_TO_JUDGE_BY]
        start = start.rpartition("\n")[0] if len(text) > len(start) and start.count("\n") > 1 else start
        delimiter = _delimiter(start, is_table=source.suffix in TABLE_SUFFIXES)
        _check_cell_count(text, delimiter)
        rest = _split_at_spaces(text) if delimiter == " " else _split(text, delimiter)
        rows = list(itertools.islice(rest, 2 * MAX_CITIES))
        if check_top and len(rows) == 2 * MAX_CITIES:
            check_top(Sheet(rows, delimiter))
        rows += rest
    if not rows:
        raise ValueError("The table is empty.")
    return Sheet(rows, delimiter, source.decimal)


def is_comment(row: Row) -> bool:
    """A row that starts with ``#`` is a comment only if it holds no number, since names may start so too."""
    first = row.cells[0]
    if first[:1] != "#":
        return False
    return bool(_COMMENT.match(first)) and not first[1:2].isdigit() and not any(map(is_number, row.cells))


def _delimiter(start: str, *, is_table: bool) -> str:
    """Judged by the ``start`` of the text. A space stands for any white space."""
    words = [row.cells for row in _split_at_spaces(start)]
    if not (is_table and "\t" in start):
        only_numbers = all(is_number(word) and word[-1] != "," for row in words[1:] for word in row)
        if only_numbers and len(words) > 1 and len(words[-1]) > 1:
            return " "
        if "\t" not in start and not any("," in word or ";" in word for row in words for word in row):
            return " "

    def merit(delimiter: str) -> tuple[int, int]:
        split = [row for row in _split(start, delimiter, checked=False) if len(row.cells) > 1]
        # Two coordinates may share a cell, whose comma is then no delimiter.
        cells = [cell for row in split for cell in row.cells]
        return sum(is_number(c) or bool(delimiter != "," and split_numbers(c, 2)) for c in cells), len(split)

    return max("\t;,", key=merit)


def _check_cell_count(text: str, delimiter: str) -> None:
    """Before the text is split, since each cell then takes some 100 bytes."""
    if delimiter == " ":
        cells = sum(len(text[k : k + 2**22].split()) for k in range(0, len(text), 2**22))
    else:
        cells = text.count(delimiter) + text.count("\n")
    if cells > _MAX_CELLS:
        raise ValueError(f"A table may have {_MAX_CELLS:,} cells at most. Use .npy or .npz.")


def _split_at_spaces(text: str) -> Iterator[Row]:
    named = None
    for number, line in enumerate(text.split("\n"), 1):
        if "#" in line:
            # Where rows begin with a name, #1 is a name.
            kept = 1 if named and re.match(r"#\w", line) else 0
            line = line[:kept] + _COMMENT.split(line[kept:])[0]
        if words := line.split():
            named = (not is_number(words[0]) and words[0].casefold() != "x") if named is None else named
            yield Row.of(number, words)


def _split(text: str, delimiter: str, *, checked: bool = True) -> Iterator[Row]:
    # With a blank line added, a quotation mark that is open in the last line spans two lines as well.
    lines = [line + "\n" for line in (text + "\n").split("\n")]
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            spanned = lines[done : reader.line_num]
            if (
                checked
                and len(spanned) > 1
                and (reader.line_num == len(lines) or _holds_rows(spanned, delimiter))
            ):
                raise csv.Error
            if (row := Row.of(done + 1, map(str.strip, cells))).cells:
                yield row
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
        tuple(c for c, cell in enumerate(cells) if is_number(cell)) for cells in split if len(cells) > 1
    )
    columns = list(filter(None, numeric))
    return len(set(columns)) < len(columns)


def _read_workbook(source: Source) -> list[Row]:
    content, wanted = source.read_bytes(), source.file_and_sheet[1]
    too_large = ValueError(
        f"The workbook is too large: it may hold {workbook_process.MAX_CELLS:,} cells, counted from A1, and "
        f"{_MAX_UNPACKED_WORKBOOK_BYTES // 10**6} MB once unpacked. Remove stray cells, or save it as .csv."
    )
    with decoding("workbook"), zipfile.ZipFile(io.BytesIO(content)) as archive:
        fits = sum(member.file_size for member in archive.infolist()) <= _MAX_UNPACKED_WORKBOOK_BYTES
        if fits and (member := archive.testzip()):
            raise ValueError(f"{quote(member)} does not match its size or its checksum.")
    if not fits:
        raise too_large
    command = [sys.executable, "-P", workbook_process.__file__, json.dumps(wanted)]
    run = subprocess.run(command, input=content, capture_output=True, check=False)
    if run.returncode:
        cause = run.stderr.decode(errors="replace")
        if run.returncode < 0 or "memory" in cause.lower():
            raise too_large
        raise ValueError(f"The workbook could not be read: {cause.strip().rpartition(chr(10))[2]}")
    found = json.loads(run.stdout)
    if "limit exceeded" in found.get("error", "").lower():
        raise too_large
    if "error" in found:
        raise ValueError(f"The file is damaged or is no workbook: {found['error']}")
    if wanted is not None and wanted not in found["sheets"]:
        raise ValueError(f"There is no such sheet, only {', '.join(map(quote, found['names']))}.")
    return _choose_sheet({name: list(_rows(cells)) for name, cells in found["sheets"].items()}, source)


def _rows(cells: list[list[Any]]) -> Iterator[Row]:
    def as_text(cell: Any) -> str:
        is_stored = type(cell) in (int, float)
        return StoredNumber(repr(cell).removesuffix(".0")) if is_stored else str(cell).strip()

    return (row for line, raw in enumerate(cells, 1) if (row := Row.of(line, map(as_text, raw))).cells)


def _choose_sheet(sheets: dict[str, list[Row]], source: Source) -> list[Row]:
    """Notes are passed over, but not a second table."""
    tables = [
        name for name, rows in sheets.items() if sum(any(map(is_number, row.cells)) for row in rows) > 1
    ]
    candidates = tables or [name for name, rows in sheets.items() if rows]
    if len(candidates) > 1:
        raise ValueError(
            f"The sheets {', '.join(map(quote, candidates))} could each be meant. "
            f"Name one after the file, as in '{source.path.name}#{candidates[0]}'."
        )
    return sheets[candidates[0]] if candidates else []
