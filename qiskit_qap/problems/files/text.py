"""Numbers in lines of text, and in messages."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from qiskit_qap.support import Floats

#: A line's number, counted from 1, and its text.
Line = tuple[int, str]


def parse_numbers(lines: Sequence[Line], *, infinite: bool = False) -> Floats:
    """All the numbers in ``lines``, however the rows are wrapped. ``infinite`` lets ``inf`` pass."""
    with suppress(ValueError):
        numbers = np.fromiter((float(word) for _, line in lines for word in line.split()), np.float64)
        if np.isfinite(numbers).all():
            return numbers
    words = (_parse(word, number, infinite) for number, line in lines for word in line.split())
    return np.fromiter(words, np.float64)


def parse_count(name: str, word: str) -> int:
    """A size that a header states."""
    if not word.isdecimal() or int(word) < 1:
        raise ValueError(f"{name} must be a positive whole number, not {quote(word)}.")
    return int(word)


def check_amount(found: int, needed: int, what: str, *, may_be_cut: bool = True) -> None:
    """Compare what a file holds with what its header promises, before anything is allocated."""
    if found != needed:
        short = "The file is truncated, or its header is wrong." if may_be_cut else "That is too few."
        cause = short if found < needed else "That is too many."
        raise ValueError(f"Expected {needed:,} {what}, but found {found:,}. {cause}")


def quote(text: str) -> str:
    """A user's text for a message: short, and without control characters."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def format_number(value: float) -> str:
    """A whole number in full, and any other with enough digits for a comparison."""
    return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.12g}"


def _parse(word: str, line: int, infinite: bool) -> float:
    try:
        value = float(word)
    except ValueError:
        raise ValueError(f"Line {line}: {quote(word)} is not a number.") from None
    if math.isnan(value) or (math.isinf(value) and not infinite):
        raise ValueError(f"Line {line}: {quote(word)} is not a finite number.")
    return value
