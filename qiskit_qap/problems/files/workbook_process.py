"""Prints the sheets of the workbook on standard input as JSON. It runs as a process of its own.

A workbook of a few kilobytes can describe billions of cells. Calamine allocates them all at once, and aborts
the process if it cannot. So it runs here, under a cap on memory, and imports nothing of this package.
"""

import io
import json
import re
import sys
import zipfile
from contextlib import suppress
from typing import Any

MEMORY_BYTES = 1_000_000_000
MAX_CELLS = 5_000_000
#: The most that a workbook may hold once it is unpacked.
MAX_BYTES = 200_000_000
#: The text that stands for a formula without a stored value.
UNCOMPUTED = "=formula"

# A cell of an .xlsx file with a formula, whose value is absent, empty or 0. Its tags may have a prefix.
_XLSX_FORMULA = re.compile(
    r"<(?P<prefix>(?:\w+:)?)c\b(?P<attributes>[^<>]*)>\s*<\1f\b[^<>]*(?:/>|>[^<]*</\1f>)\s*"
    r"(?P<value><\1v\s*/>|<\1v>0?</\1v>|)\s*</\1c>"
)
# The start of an .ods cell whose formula has an error, or has no value: no number, no date and no text.
_ODS_FORMULA = re.compile(
    r"""<table:table-cell(?=[^<]*\stable:formula=)(?:(?=[^<]*:value-type="error")"""
    r"""|(?![^<]*\soffice:(?:\w+-)?value=|[^<]*[^/]>\s*<text:p\s*/>|[^<]*"string"[^<]*<text:p))"""
)


def mark_uncomputed_formulas(content: bytes) -> bytes:
    """The workbook with ``UNCOMPUTED`` in each formula that has no value, and would be read as a blank."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
            raise MemoryError
        # Latin-1 keeps every byte as it is.
        parts = {name: archive.read(name).decode("latin-1") for name in archive.namelist()}
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet program to compute them on loading.
    is_stale = re.search('fullCalcOnLoad="(1|true)"', parts.get("xl/workbook.xml", ""))

    def mark(cell: re.Match[str]) -> str:
        prefix, attributes, value = cell.groups()
        if not is_stale and (">0<" in value or (value and '"str"' in attributes)):
            return cell[0]
        attributes = re.sub(r'\st="\w+"', "", attributes)
        return f'<{prefix}c{attributes} t="str"><{prefix}v>{UNCOMPUTED}</{prefix}v></{prefix}c>'

    marked = io.BytesIO()
    with zipfile.ZipFile(marked, "w") as archive:
        for name, text in parts.items():
            # Most sheets have no formula, and looking for the tag alone is far quicker than the patterns.
            xml = _XLSX_FORMULA.sub(mark, text) if "f>" in text else text
            xml = _ODS_FORMULA.sub(rf'\g<0> office:string-value="{UNCOMPUTED}"', xml)
            archive.writestr(name, xml.encode("latin-1"))
    return marked.getvalue()


def read_sheets(content: bytes, wanted: str | None) -> dict[str, Any]:
    """The rows of each sheet. Only the ``wanted`` one has any, or else the visible ones."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    workbook = CalamineWorkbook.from_filelike(io.BytesIO(mark_uncomputed_formulas(content)))
    sheets: dict[str, Any] = dict.fromkeys(workbook.sheet_names, ())
    cells = 0
    for each in workbook.sheets_metadata:
        if each.name == wanted or (wanted is None and each.visible == SheetVisibleEnum.Visible):
            sheet = workbook.get_sheet_by_name(each.name, load_merged_cells=False)
            last_row, last_column = sheet.end or (-1, -1)
            if (cells := cells + (last_row + 1) * (last_column + 1)) > MAX_CELLS:
                raise MemoryError
            sheets[each.name] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return sheets


def _cap_memory() -> None:
    # Windows has no such caps, and a lower one may be in force.
    with suppress(ImportError, ValueError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


if __name__ == "__main__":
    _cap_memory()
    found = read_sheets(sys.stdin.buffer.read(), json.loads(sys.argv[1]))
    # Dates, durations and errors such as #DIV/0! become text.
    text = json.dumps(found, default=lambda cell: str(getattr(cell, "value", cell)))
    # Many cells may share one long text.
    if len(text) > MAX_BYTES:
        raise MemoryError
    sys.stdout.write(text)
