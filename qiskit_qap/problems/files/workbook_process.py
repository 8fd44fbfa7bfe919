"""Prints the sheets of the workbook on standard input as JSON. It runs as a process of its own.

A workbook of a few kilobytes can describe billions of cells. Calamine allocates them all at once, and aborts
the process if it cannot. So it runs here, under a cap on memory, and imports nothing of this package.
"""

import io
import json
import sys
from contextlib import suppress
from typing import Any

MEMORY_BYTES = 1_000_000_000
MAX_CELLS = 5_000_000
MAX_CHARACTERS = 100_000_000


def read_sheets(content: bytes, wanted: str | None) -> dict[str, Any]:
    """The names of all sheets, and the rows of the ``wanted`` one or else of all visible ones."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    sheets, cells, characters = {}, 0, 0
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for each in workbook.sheets_metadata:
            if each.name == wanted or (wanted is None and each.visible == SheetVisibleEnum.Visible):
                sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=False)
                last_row, last_column = sheet.end or (-1, -1)
                if (cells := cells + (last_row + 1) * (last_column + 1)) > MAX_CELLS:
                    raise MemoryError
                sheets[each.name] = rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                characters += sum(len(cell) for row in rows for cell in row if isinstance(cell, str))
                if characters > MAX_CHARACTERS:
                    raise MemoryError
    except CalamineError as error:
        return {"error": str(error)}
    return {"names": workbook.sheet_names, "sheets": sheets}


def _cap_memory() -> None:
    # Windows has no such caps, and a lower one may be in force.
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


if __name__ == "__main__":
    _cap_memory()
    found = read_sheets(sys.stdin.buffer.read(), json.loads(sys.argv[1]))
    # Dates and errors such as #DIV/0! become text.
    sys.stdout.write(json.dumps(found, default=lambda cell: str(getattr(cell, "value", cell))))
