"""What the text of one cell means: a number, an amount with a unit, a duration, a heading or a name."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from qiskit_qap.support import Floats

_MINUS, _SPACERS = "\N{MINUS SIGN}", " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_SIGN = f"[-+{_MINUS}]?"
_CURRENCY = "[$€£¥₹]"
#: For each decimal mark, the characters that may group thousands.
_GROUPING = {".": f",{_SPACERS}", ",": f".{_SPACERS}"}
_FINITE = {
    mark: rf"{_SIGN}(?:(?:\d+|[1-9]\d?\d?(?:[{grouping}]\d\d\d)+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    rf"(?:e{_SIGN}\d+)?"
    for mark, grouping in _GROUPING.items()
}
_INFINITY = f"{_SIGN}(?:inf|infinity|∞)"
_NUMBER = re.compile(f"{_FINITE['.']}|{_FINITE[',']}|{_INFINITY}", re.IGNORECASE)
_WITH_UNIT = re.compile(
    rf"({_SIGN})({_CURRENCY}?)\s*({_NUMBER.pattern})\s*((?:[^\W\d]|[%°]|{_CURRENCY})[^\d\s]*|)", re.IGNORECASE
)
# 0:15, 1:30:00, Python's "1 day, 2:30:00", pandas' "0 days 00:15:00", and PT26H30M00S in .ods files.
_DURATION = re.compile(r"(?:(\d+) days?,? |PT)?(\d+)[:H]([0-5]\d)(?:[:M]([0-5]\d(?:\.\d+)?)S?)?")
_COMMON_UNIT = (
    rf"(?:[kcm]?m|mi|ft|yd|px|(?:kilo)?met(?:re|er)|mile|feet|h|hr|hour|min|minute|s|sec|second|day|deg|degree"
    rf"|kg|t|trip|pallet|eur|usd|gbp|chf|[%°]|{_CURRENCY})s?\.?"
)
# What stands where a number was lost: NaN, a dash, a spreadsheet's error, or a formula.
_LOST = r"nan|na|n/a|null|none|[-\N{EN DASH}\N{EM DASH}?]|#[A-Z/0]+[!?]|#N/A|=[\w(].*"
_VALUE = re.compile(
    rf"(?:{_SIGN}{_CURRENCY}\s*)?(?:{_NUMBER.pattern})\s*(?:{_COMMON_UNIT})?|{_DURATION.pattern}|{_LOST}",
    re.IGNORECASE,
)
_TOTAL = (
    "(grand|sub|row|column)?"
    "(totals?|totale|totaal|sum|summe|somme|suma|gesamt|gesamtsumme|average|mean|итого|合计|合計)"
)


class StoredNumber(str):
    """A number that was not typed as text, so that its decimal mark is not in doubt."""


def is_number(cell: str) -> bool:
    """Whether a cell is a bare number with either decimal mark, or infinity."""
    return bool(_NUMBER.fullmatch(cell))


def is_value(cell: str) -> bool:
    """Whether a cell is data rather than a label: a number, ``90 km``, ``0:15``, or a lost number's mark."""
    return bool(_VALUE.fullmatch(cell))


def may_be_value(cell: str) -> bool:
    """Whether a cell is a value or resembles one, as ``3 crates`` and ``1h30`` do, unlike ``1A``."""
    return bool(
        re.fullmatch(rf"(?!\d+([A-Za-z]|st|nd|rd|th)$)[-+(]?{_CURRENCY}?\d\S*( \S+)?", cell)
    ) or is_value(cell)


def is_unit(cell: str) -> bool:
    """Whether a cell holds a unit and nothing else."""
    return bool(re.fullmatch(rf"[(\[].*[)\]]|{_COMMON_UNIT}", cell, re.IGNORECASE))


def is_total(cell: str) -> bool:
    """Whether a cell labels a row or column of sums."""
    return bool(re.fullmatch(_TOTAL, heading(cell)))


def is_identifier(cell: str) -> bool:
    """Whether a heading says that its column only numbers the rows."""
    words = r"(.*[\W_])?id|(row|edge|road|node|line)?(id|no|nr|num|number)\.?|index|row|#|unnamed: \d+"
    return bool(re.fullmatch(words, cell.lower()))


def heading(cell: str) -> str:
    """A column heading in lower case, without a unit in brackets and without punctuation."""
    return re.sub(r"[(\[].*|[\W_]", "", cell.casefold())


def name_key(cell: str) -> str:
    """What two spellings of one name share. Letter case does not matter, and ``2.0`` is ``2``."""
    return re.sub(r"^(\d+)[.,]0{1,2}$|^(\d+)\.0{4,}$", r"\1\2", cell.casefold())


def counts_up(cells: Iterable[str], starts: Sequence[int] = (0, 1)) -> bool:
    """Whether the cells that are filled are 0, 1, 2, ... or 1, 2, 3, ..., as pandas and people count."""
    return any(all(cell == str(k) for k, cell in enumerate(filter(None, cells), start)) for start in starts)


def split_numbers(cell: str, count: int) -> list[str]:
    """The ``count`` numbers that share a cell, as in "48.86, 2.35", or none if it holds anything else."""
    for separator in (";", r",\s", r"\s", ","):
        parts = [part.strip() for part in re.split(separator, " ".join(cell.strip("()[]").split()))]
        if len(parts) == count and all(map(is_number, parts)):
            return parts
    return []


def split_unit(cell: str) -> tuple[str, str]:
    """A cell without its unit, and that unit in the singular. A duration becomes a number of minutes."""
    if match := _DURATION.fullmatch(cell):
        days, hours, minutes, seconds = map(float, match.groups(0))
        # 45:10 beside 1:02:30 could count minutes or hours, so the two forms are different units.
        form = "h:mm:ss" if match[4] else "h:mm"
        return StoredNumber(1440 * days + 60 * hours + minutes + seconds / 60), f"minutes, from {form}"
    if (match := _WITH_UNIT.fullmatch(cell)) and (unit := match[2] + match[4]):
        return match[1] + match[3], re.sub(r"(?<=\w\w)s?\.?$", "", unit.lower())
    return cell, ""


def parse_cells(cells: Sequence[str], mark: str) -> Floats:
    """The numbers under this decimal mark, with NaN for every cell that is none."""
    if re.fullmatch(f"[-+{mark}eE0-9]*", "".join(cells)):
        with suppress(ValueError):
            return np.array([float(cell.replace(",", ".")) for cell in cells])
    spelling = re.compile(f"{_FINITE[mark]}|{_INFINITY}", re.IGNORECASE)
    for_python = str.maketrans(mark + _MINUS, ".-", _GROUPING[mark])

    def parse(cell: str) -> float:
        if type(cell) is StoredNumber:
            return float(cell)
        return float(cell.translate(for_python).replace("∞", "inf")) if spelling.fullmatch(cell) else np.nan

    return np.fromiter(map(parse, cells), float)
