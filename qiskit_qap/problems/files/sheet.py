"""A table as a grid of cells, the numbers and names in it, and the account of what was read."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Sequence
from copy import copy
from statistics import mode

import numpy as np

from qiskit_qap.problems.files.cells import StoredNumber, is_number, is_value, parse_cells, split_unit
from qiskit_qap.problems.files.source import Source
from qiskit_qap.problems.files.text import quote
from qiskit_qap.problems.files.workbook_process import UNCOMPUTED
from qiskit_qap.support import Floats

#: A row's line, counted from 1, and its cells without surrounding spaces.
Row = tuple[int, list[str]]

MAX_CELLS = 10_000_000
#: The header must be among this many rows, and they show what each column holds.
TOP_ROWS = 60

logger = logging.getLogger(__name__)


class Sheet:
    """The rows of a table that are not empty.

    Attributes:
        source: The file, with what the user said about it.
        delimiter: What parts the cells: a space for any white space, and nothing in a workbook.
        cells: The texts ``[row, column]``. Short rows are filled up with empty ones.
        lines: Each row's line in the file.
        widths: How many cells each row has in the file, empty ones included.
        headings: The header's cells once :meth:`part` has chosen one, and until then empty texts.
        roles: The column that holds each role, such as ``x``, once the readers have found it.
        name: The sheet's name in a workbook.
        left_out: The sheets and lines that were passed over, in words.
        unit: The unit that :meth:`numbers` found in the cells.
    """

    def __init__(self, rows: Iterable[Row], source: Source, delimiter: str = "") -> None:
        # One flat list, since a list for each row would keep the garbage collector busy in a long table.
        texts, lines, widths = [], [], []
        for line, cells in rows:
            if any(cells):
                texts += cells
                lines.append(line)
                widths.append(len(cells))
        width = max(widths, default=1)
        if len(lines) * width > 5 * MAX_CELLS:
            raise ValueError(f"Line {lines[widths.index(width)]} is too wide for a table of so many rows.")
        self.source, self.delimiter, self.lines, self.widths = source, delimiter, np.array(lines), widths
        self.cells = np.full((len(lines), width), "", object)
        self.cells[np.less.outer(range(width), widths).T] = np.fromiter(texts, object)
        self.headings = np.full(width, "", object)
        self.roles: dict[str, int] = {}
        self.name = self.unit = ""
        self.left_out: tuple[str, ...] = ()
        if not self.rows():
            raise ValueError("The table is empty.")

    def rows(self, start: int = 0, stop: int | None = None) -> list[int]:
        """The rows from ``start`` to before ``stop``, without comments.

        A row that starts with ``#`` is a comment only if it holds no value, since names may start so too.
        """
        return [
            row
            for row, first in enumerate(self.cells[start:stop, 0], start)
            if first[:1] != "#" or first[1:2].isdigit() or any(map(is_value, self.cells[row]))
        ]

    def part(self, rows: Sequence[int], header: Sequence[int] = (), **roles: int) -> Sheet:
        """These ``rows`` under the headings in the rows ``header``. All other rows count as left out."""
        part = copy(self)
        part.cells, part.lines, part.roles = self.cells[rows], self.lines[rows], roles
        part.headings = np.array([" ".join(cells).strip() for cells in self.cells[list(header)].T], object)
        part.left_out += (listed("line", np.delete(self.lines, [*rows, *header]).tolist()),)
        return part

    def filled_columns(self) -> list[int]:
        """The columns that hold a heading or anything else."""
        return [column for column, cells in enumerate(self.cells.T) if self.headings[column] or any(cells)]

    def fault(self, row: int, column: int, cause: str) -> ValueError:
        """The error for one cell."""
        return ValueError(f"Line {self.lines[row]}, column {column + 1}: {cause}")

    def label(self, column: int) -> str:
        """A column's heading for a message, or else its number."""
        return quote(self.headings[column]) if self.headings[column] else str(column + 1)

    def names(self, column: int) -> list[str]:
        """The cells of a column that must name every row."""
        names = self.cells[:, column].tolist()
        for lack in {"", UNCOMPUTED}.intersection(names):
            raise self.fault(names.index(lack), column, "the cell is empty, but needs a name.")
        return names

    def numbers(self, columns: Sequence[int], *, infinite: bool = False, below: float = np.inf) -> Floats:
        """The numbers ``[row, column]``, which must all have the same decimal mark and the same unit.

        Args:
            columns: Where they stand.
            infinite: Whether ``inf`` may occur.
            below: A bound on their size, which may settle the decimal mark.
        """
        cells = self.cells[:, columns].ravel().tolist()

        def fault(position: int, cause: str) -> ValueError:
            row, column = divmod(position, len(columns))
            shown = quote(cells[position]) if cells[position] else "the cell"
            return self.fault(row, columns[column], f"{shown} {cause}")

        bare: Sequence[str] = cells
        units: Sequence[str] = ()
        mark, values = self._parse(cells, below)
        if np.isnan(values).any():
            bare, units = zip(*map(split_unit, cells), strict=True)
            mark, values = self._parse(bare, below)
        for position in np.flatnonzero(~np.isfinite(values)).tolist():
            text, advice = bare[position], " Write inf for what is forbidden." if infinite else ""
            if np.isnan(values[position]) and is_number(text):
                raise fault(position, f"does not fit the table's decimal mark, {mark!r}.")
            # Digits at the end mean that the number overflowed, as 1e999 does.
            if np.isnan(values[position]) or not infinite or text[-1].isdigit():
                raise fault(
                    position, f"is {'not a finite' if text else 'empty, but needs a'} number.{advice}"
                )
        # 0 and inf are the same in every unit.
        measured = {k: unit for k, unit in enumerate(units) if 0 < abs(values[k]) < np.inf}
        self.unit = mode(measured.values() or [""])
        for position, unit in measured.items():
            if unit != self.unit:
                raise fault(
                    position, f"stands among numbers in {self.unit or 'no unit'}. Give all the same unit."
                )
        return values.reshape(-1, len(columns))

    def _parse(self, cells: Sequence[str], below: float) -> tuple[str, Floats]:
        """The decimal mark that the user gave, or else the one that fits more cells, and the numbers."""
        usual, other = ",." if self.delimiter == ";" else ".,"
        mark = self.source.decimal or usual
        values = parse_cells(cells, mark)
        # Between commas or spaces, a point always marks decimals.
        doubtful = "," if self.delimiter in (",", " ") else "."
        marked = (cell for cell in cells if "," in cell or doubtful in cell)
        example = next((cell for cell in marked if type(cell) is not StoredNumber), "")
        if self.source.decimal or not example:
            return mark, values
        if not np.isnan(values).any() and np.isnan(parse_cells([example], other)[0]):
            return mark, values
        others = parse_cells(cells, other)
        misfits, other_misfits = (np.count_nonzero(~(abs(each) <= below)) for each in (values, others))
        if misfits or other_misfits:
            return (other, others) if other_misfits < misfits else (usual, values)
        raise ValueError(
            f"In {quote(example)}, the separator could mark decimals or thousands. "
            "Name the decimal mark with --decimal, or decimal= in Python."
        )

    def report(self, count: int, noun: str, matrix: Sequence[int] = ()) -> None:
        """Log in one line what the columns of the roles and of a ``matrix`` gave, and what was left out."""
        used = [f"{self.label(min(matrix))} to {self.label(max(matrix))} as a matrix"] if matrix else []
        used += [f"{role}={self.label(column)}" for role, column in self.roles.items()]
        unused = sorted(set(self.filled_columns()).difference(self.roles.values(), matrix))
        left_out = "; ".join(filter(None, [listed("column", list(map(self.label, unused))), *self.left_out]))
        logger.info(
            f"{self.source.file_and_sheet[0]}: read {count:,} {noun} from the columns {', '.join(used)}"
            f"{self.name and f' of the sheet {quote(self.name)}'}{self.unit and f', in {self.unit}'}."
            f"{left_out and f' Left out: {left_out}.'}"
        )


def listed(noun: str, things: Sequence[object], most: int = 6) -> str:
    """A phrase such as "lines 1, 2, 9" that names the first few things, or nothing if there are none."""
    more = f" and {len(things) - most:,} more" if things[most:] else ""
    return f"{noun}{'s' if things[1:] else ''} {', '.join(map(str, things[:most]))}{more}" if things else ""


def ends_in_sums(values: Floats) -> bool:
    """Whether the last row holds the sums of the rows above it."""
    above, last = values[:-1], values[-1]
    is_sum = np.allclose(last, above.sum(axis=0), rtol=1e-9, atol=0)
    return is_sum and bool((abs(last) > abs(above).max(axis=0, initial=0)).any())
