"""What the readers of text files share."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from qiskit_qap.support import Floats

MAX_TEXT_BYTES = 100_000_000

#: A line's number, counted from 1, and its text.
Line = tuple[int, str]


@contextmanager
def blamed_on(path: Path) -> Iterator[None]:
    """Put the file's name before the message of any ``ValueError``."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error


def read_text(path: Path, *, errors: str = "strict") -> str:
    """The text of a UTF-8 file that is neither empty nor too large."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise ValueError(f"A text file may hold {MAX_TEXT_BYTES // 10**6} MB at most. Use .npy or .npz.")
    try:
        text = path.read_text(encoding="utf-8-sig", errors=errors)
    except UnicodeDecodeError as error:
        raise ValueError("The file is not UTF-8 text. Save it again as UTF-8.") from error
    if not text.strip():
        raise ValueError("The file is empty.")
    return text


def read_lines(path: Path) -> list[Line]:
    """The lines that are not blank, of a format in which only comments can be other than ASCII."""
    text = read_text(path, errors="replace")
    if "\0" in text:
        raise ValueError(
            "The file holds NUL bytes, so it is damaged, binary or UTF-16. Save it as UTF-8 text."
        )
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


def parse_numbers(lines: Sequence[Line]) -> Floats:
    """All the numbers in ``lines``, however the rows are wrapped."""
    return np.fromiter((_parse(word, number) for number, line in lines for word in line.split()), np.float64)


def parse_count(name: str, word: str) -> int:
    """A size that a header states."""
    if not word.isdecimal() or int(word) < 1:
        raise ValueError(f"{name} must be a positive whole number, not {quote(word)}.")
    return int(word)


def check_amount(found: int, needed: int, what: str) -> None:
    """Compare what a file holds with what its header promises, before anything is allocated."""
    if found != needed:
        cause = "The file is truncated, or its header is wrong." if found < needed else "That is too many."
        raise ValueError(f"Expected {needed:,} {what}, but found {found:,}. {cause}")


def quote(text: str) -> str:
    """A user's text for a message: short, and without control characters."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def format_number(value: float) -> str:
    """A whole number in full, and any other with enough digits for a comparison."""
    return f"{value:.0f}" if value.is_integer() and abs(value) < 2**53 else f"{value:.12g}"


def _parse(word: str, line: int) -> float:
    try:
        value = float(word)
    except ValueError:
        raise ValueError(f"Line {line}: {quote(word)} is not a number.") from None
    if not math.isfinite(value):
        raise ValueError(f"Line {line}: {quote(word)} is not a finite number.")
    return value
