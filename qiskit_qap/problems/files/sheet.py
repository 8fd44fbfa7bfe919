"""The cells of a table, and the numbers in them, as spreadsheets of any country save them."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from qiskit_qap.problems.files.source import DecimalMark
from qiskit_qap.problems.files.text import quote
from qiskit_qap.support import Bits, Floats

_MINUS, _SPACERS = "\N{MINUS SIGN}", " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_SIGN = f"[-+{_MINUS}]?"
_INFINITY = re.compile(f"{_SIGN}(inf|infinity|\N{INFINITY})", re.IGNORECASE)
_PLAIN_NUMBERS = {mark: re.compile(f"[-+{mark}eE0-9]*") for mark in ".,"}
_TOTALS = re.compile(
    "(grand|sub)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|gesamtsumme|average|mean|итого|合计|合計)"
)


def _spelling(mark: str, grouping: str) -> tuple[re.Pattern[str], dict[int, Any]]:
    """The pattern of a number with this decimal mark, and the translation that ``float`` needs."""
    whole = rf"(\d+|[1-9]\d?\d?([{grouping}]\d\d\d)+)"
    pattern = re.compile(rf"{_SIGN}({whole}([{mark}]\d*)?|[{mark}]\d+)([eE]{_SIGN}\d+)?")
    return pattern, str.maketrans(mark + _MINUS, ".-", grouping)


_SPELLINGS = {".": _spelling(".", "," + _SPACERS), ",": _spelling(",", "." + _SPACERS)}
_ANY_NUMBER = re.compile(
    "|".join([_SPELLINGS["."][0].pattern, _SPELLINGS[","][0].pattern, _INFINITY.pattern]), re.I
)


class StoredNumber(str):
    """A cell that a workbook holds as a number, so that no decimal mark is in doubt."""


@dataclass(slots=True)
class Row:
    """The stripped cells of one row. Any cell beyond its end is empty."""

    line: int
    cells: list[str]

    @classmethod
    def of(cls, line: int, stripped: Iterable[str]) -> Row:
        """The row with its accents in one form, and without empty cells at its end."""
        cells = [text if text.isascii() else unicodedata.normalize("NFC", text) for text in stripped]
        while cells and not cells[-1]:
            cells.pop()
        return cls(line, cells)

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Sheet:
    """The rows of a table that are not empty.

    Attributes:
        delimiter: What parts the cells: a space for any white space, and nothing in a workbook.
    """

    rows: list[Row]
    delimiter: str
    decimal: DecimalMark | None = None

    def numbers(
        self,
        rows: Sequence[Row],
        columns: Sequence[int],
        *,
        blank: Bits | None = None,
        infinite: bool = False,
        below: float = math.inf,
    ) -> Floats:
        """The numbers ``[row, column]``, which must all use the same decimal mark.

        Args:
            rows: Where they stand.
            columns: Likewise.
            blank: ``[row, column]``, the cells to take as 0.
            infinite: Whether ``inf`` may occur.
            below: A bound on their size, which may settle the decimal mark.
        """
        texts = [row[column] for row in rows for column in columns]
        for position in () if blank is None else np.flatnonzero(blank).tolist():
            texts[position] = "0"
        mark, values = self._parse(texts, below)
        for position in np.flatnonzero(~np.isfinite(values)).tolist():
            if not (infinite and _INFINITY.fullmatch(texts[position])):
                row, column = divmod(position, len(columns))
                fault = _fault(texts[position], mark, infinite)
                raise ValueError(f"Line {rows[row].line}, column {columns[column] + 1}: {fault}")
        return values.reshape(len(rows), len(columns))

    def _parse(self, texts: Sequence[str], below: float) -> tuple[str, Floats]:
        usual, other = (",", ".") if self.delimiter == ";" else (".", ",")
        mark = self.decimal or usual
        values = _parse_all(texts, mark)
        # Between commas or spaces, a point always marks decimals.
        doubtful = "," if self.delimiter in (",", " ") else ".,"
        written = [text for text in texts if type(text) is not StoredNumber] if not self.delimiter else texts
        joined = "".join(written)
        if self.decimal or not any(each in joined for each in doubtful):
            return mark, values
        example = next(text for text in written if any(each in text for each in doubtful))
        if math.isinf(below) and not np.isnan(values).any() and np.isnan(_parse_all([example], other)[0]):
            return mark, values
        others = _parse_all(texts, other)
        faults, other_faults = ((np.isnan(each) | (np.abs(each) > below)).sum() for each in (values, others))
        if faults or other_faults:
            return (other, others) if other_faults < faults else (usual, values)
        raise ValueError(
            f"In {quote(example)}, {'.' if '.' in example else ','!r} could mark decimals or thousands. "
            "Name the decimal mark with --decimal, or decimal= in Python."
        )


def is_number(text: str) -> bool:
    """Whether ``text`` is a number with either decimal mark, or infinity."""
    return _ANY_NUMBER.fullmatch(text) is not None


def split_numbers(text: str, count: int) -> list[str] | None:
    """The ``count`` numbers that share a cell, as in "48.86, 2.35", or None if it holds anything else."""
    for separator in (";", r",\s", r"\s", ","):
        parts = [part.strip() for part in re.split(separator, " ".join(text.strip("()[]").split()))]
        if len(parts) == count and all(map(is_number, parts)):
            return parts
    return None


def heading(text: str) -> str:
    """A column heading in lower case, without a unit in brackets and without punctuation."""
    return re.sub(r"[(\[].*|[\W_]", "", text.casefold())


def is_total(cell: str) -> bool:
    """Whether a cell labels a row or column of sums."""
    return _TOTALS.fullmatch(heading(cell)) is not None


def counts_up(cells: Sequence[str], starts: Sequence[int] = (0, 1)) -> bool:
    """Whether the cells are 0, 1, 2, ... or 1, 2, 3, ..., as pandas and people number things."""
    return any(all(cell == str(k) for k, cell in enumerate(cells, start)) for start in starts)


def _parse_all(texts: Sequence[str], mark: str) -> Floats:
    if _PLAIN_NUMBERS[mark].fullmatch("".join(texts)):
        with suppress(ValueError):
            return np.fromiter((float(text.replace(",", ".")) for text in texts), np.float64, len(texts))
    pattern, plain = _SPELLINGS[mark]

    def parse(text: str) -> float:
        if type(text) is StoredNumber:
            return float(text)
        if pattern.fullmatch(text):
            return float(text.translate(plain))
        return (-math.inf if text[0] in "-" + _MINUS else math.inf) if _INFINITY.fullmatch(text) else math.nan

    return np.fromiter(map(parse, texts), np.float64, len(texts))


def _fault(text: str, mark: str, infinite: bool) -> str:
    advice = " Write inf for what is forbidden." if infinite else ""
    if not text:
        return f"the cell is empty, but needs a number.{advice}"
    if is_number(text) and math.isnan(_parse_all([text], mark)[0]):
        return f"{quote(text)} does not fit the table's decimal mark, {mark!r}."
    return f"{quote(text)} is not a finite number.{advice}"
