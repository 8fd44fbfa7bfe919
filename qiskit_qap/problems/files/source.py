"""A file to read, with what its user says about it. All bytes and text come through here, within limits."""

from __future__ import annotations

import gzip
import io
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

from qiskit_qap.problems.files.text import Line, quote

DecimalMark = Literal[".", ","]
#: ``{"x": "East"}`` or ``"x=East,y=North"``. A column is a heading, or a number from 1.
Columns = str | Mapping[str, str | int]

MAX_TEXT_BYTES = 100_000_000
MAX_LINES = 5_000_000
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".ods")

_LONGEST_LINE = 10_000_000
_CHUNK_BYTES = 2**22
_WITH_SHEET = re.compile(rf"(.+(?:{'|'.join(map(re.escape, WORKBOOK_SUFFIXES))}))#(.+)", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    """A file, which may be compressed with gzip.

    Attributes:
        path: Its path. ``book.xlsx#Name`` is one sheet of a workbook.
        member: Opens the content instead, if the file lies in a zip file.
        advice: What to do if the text is not in the ``encoding``.
    """

    path: Path
    encoding: str = "utf-8"
    decimal: DecimalMark | None = None
    columns: Columns | None = None
    member: Callable[[], IO[bytes]] | None = None
    advice: str = "Name its encoding, such as cp1252 or utf-16, with --encoding (encoding= in Python)."

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")

    @property
    def file_and_sheet(self) -> tuple[Path, str | None]:
        """The path without the name of a sheet, and that name."""
        match = _WITH_SHEET.fullmatch(self.path.name)
        if not match or self.path.exists():
            return self.path, None
        return self.path.with_name(match[1]), match[2]

    @property
    def suffix(self) -> str:
        """The suffix that tells the format, in lower case."""
        return format_suffix(self.file_and_sheet[0])

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put the file's name before the message of any ``ValueError``."""
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from error

    def read_bytes(self, limit: int = MAX_TEXT_BYTES) -> bytes:
        """The content. Unpacking stops as soon as it passes ``limit``, whatever the file says of its size."""
        path, content = self.file_and_sheet[0], io.BytesIO()
        too_large = ValueError(f"A file of this kind may hold {limit // 10**6:,} MB at most, once unpacked.")
        if not self.member and path.stat().st_size > limit:
            raise too_large
        with decoding("readable member of the zip file") if self.member else nullcontext():
            file = self.member() if self.member else path.open("rb")
        is_gzip = path.suffix.lower() == ".gz"
        with file, decoding("compressed file"), gzip.open(file) if is_gzip else file as stream:
            while content.tell() <= limit and (chunk := stream.read(_CHUNK_BYTES)):
                content.write(chunk)
        if content.tell() > limit:
            raise too_large
        if not content.tell():
            raise ValueError("The file is empty.")
        return content.getvalue()

    def read_text(self, *, errors: str = "strict") -> str:
        """The text, with all line ends as ``\\n``."""
        try:
            text = io.TextIOWrapper(io.BytesIO(self.read_bytes()), self.encoding, errors).read()
        except LookupError:
            raise ValueError(f"There is no text encoding {quote(self.encoding)}. {self.advice}") from None
        except UnicodeError as error:
            raise ValueError(f"The file is not {self.encoding.upper()} text. {self.advice}") from error
        if 4 * text.count("\0") > len(text):
            raise ValueError(f"The file is binary, or not {self.encoding.upper()} text. {self.advice}")
        if not (text := text.removeprefix("\ufeff")) or text.isspace():
            raise ValueError("The file is empty.")
        if text.count("\n") > MAX_LINES:
            raise ValueError(f"A text file may have {MAX_LINES:,} lines at most.")
        return text

    def read_lines(self) -> list[Line]:
        """The lines that are not blank, of a format in which only comments can be other than ASCII."""
        lines = self.read_text(errors="replace").split("\n")
        if max(map(len, lines)) > _LONGEST_LINE:
            raise ValueError(f"A line may have {_LONGEST_LINE:,} characters at most.")
        return [(number, stripped) for number, line in enumerate(lines, 1) if (stripped := line.strip())]

    def refuse_suffix(self, kind: str, known: tuple[str, ...]) -> ValueError:
        """The error for a suffix that is none of ``known``. A missing file is the more useful news."""
        self.path.open("rb").close()
        listed = ", ".join(filter(None, known))
        return ValueError(
            f"{kind} must end in one of {listed}, with or without .gz, and not in {self.suffix}."
        )

    def refuse_columns(self) -> None:
        """Raise if columns were named for a format that has none."""
        if self.columns:
            raise ValueError("--columns (columns= in Python) is for tables, and this file is none.")


def format_suffix(path: str | os.PathLike[str]) -> str:
    """The last suffix before any ``.gz``, in lower case."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """The decoders of binary formats raise nearly any exception on a damaged file."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        raise ValueError(f"The file is damaged or is no {kind}: {error}") from error
