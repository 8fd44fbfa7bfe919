"""PLY files, as text or in either byte order.

A header declares elements, such as vertices and faces, each with a number of rows and their properties. A
property is one number, or a list whose length stands before it. So rows may differ in size.
"""

from __future__ import annotations

import re
import struct
from array import array
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from qiskit_qap.problems.files.source import Source, decoding
from qiskit_qap.problems.files.text import Line, quote

#: The format's own names for numbers, as NumPy's codes. NumPy knows the others, such as ``float32``.
_TYPES = {"char": "b", "uchar": "B", "int": "i", "uint": "I", "float": "f"}


class Property(NamedTuple):
    """A column of an element. The length of a list is a property of its own, just before the list."""

    name: str
    dtype: np.dtype = np.dtype(float)
    is_list: bool = False


class Element(NamedTuple):
    """A table of a mesh file."""

    name: str
    rows: int
    properties: list[Property]


#: The values of each property, under the names of its element and of itself. Lists are joined end to end.
Columns = dict[tuple[str, str], np.ndarray]


def read_ply(source: Source) -> Columns:
    """Read all elements. Text is read in double precision, whatever types the header names."""
    content = source.read_bytes()
    binary = re.search(rb"^format\s+binary_(little|big)", content[:1000], re.MULTILINE)
    if binary:
        header, *body = re.split(rb"\nend_header *\r?\n", content, maxsplit=1)
        lines = header.decode(errors="replace").split("\n")
    else:
        numbered = source.read_lines()
        lines = [line for _, line in numbered]
    with decoding("PLY mesh"):
        if not binary:
            end = lines.index("end_header")
            lines, body = lines[:end], [as_doubles(numbered[end + 1 :])]
        return read_elements(body[0], _parse_header(lines, binary and binary[1].decode()[0]))


def as_doubles(lines: Sequence[Line]) -> bytes:
    """The numbers of a text as a binary body, regardless of line breaks. A normal may be NaN."""
    words = chain.from_iterable(line.split() for _, line in lines)
    return np.fromiter(map(float, words), float).tobytes()


def read_elements(body: bytes, elements: Sequence[Element]) -> Columns:
    """Split the body into its columns. Raises ``ValueError`` unless the elements account for all of it."""
    columns: Columns = {}
    start = 0
    for element in elements:
        if element.rows and element.properties:
            values, start = _read_equal_rows(body, start, element) or _read_rows(body, start, element)
            columns |= {
                (element.name, each.name): value
                for each, value in zip(element.properties, values, strict=True)
            }
    if body[start:].strip():
        raise ValueError("it holds more than its header declares.")
    return columns


def _parse_header(lines: Sequence[str], byte_order: Any) -> list[Element]:
    def dtype(name: str) -> np.dtype:
        return np.dtype(_TYPES.get(name, name)).newbyteorder(byte_order) if byte_order else np.dtype(float)

    elements = []
    for line in lines:
        match line.split():
            case ["element", name, rows]:
                elements.append(Element(name, int(rows), []))
            case ["property", "list", length, kind, name]:
                elements[-1].properties.append(Property(f"{name} length", dtype(length)))
                elements[-1].properties.append(Property(name, dtype(kind), is_list=True))
            case ["property", kind, name]:
                elements[-1].properties.append(Property(name, dtype(kind)))
            case ["element" | "property", *_]:
                raise ValueError(f"its header has the line {quote(line)}.")
    return elements


def _read_equal_rows(body: bytes, start: int, element: Element) -> tuple[list[np.ndarray], int] | None:
    """Views ``[row, value]`` of the columns and their end, if all lists are as long as in the first row."""
    offsets = _find_offsets(body, start, element._replace(rows=1))
    row_bytes = int(offsets[-1]) - start
    values: list[np.ndarray] = []
    if (end := start + element.rows * row_bytes) > len(body):
        return None
    for (_, dtype, is_list), offset, width in zip(
        element.properties, offsets, np.diff(offsets), strict=False
    ):
        if is_list and (values[-1] != values[-1][0]).any():
            return None
        shape = element.rows, width // dtype.itemsize
        values.append(np.ndarray(shape, dtype, body, offset, (row_bytes, dtype.itemsize)))
    return values, end


def _read_rows(body: bytes, start: int, element: Element) -> tuple[list[np.ndarray], int]:
    """The columns and their end, for rows of any sizes."""
    offsets, properties = _find_offsets(body, start, element), element.properties
    column_of_byte = np.tile(np.arange(len(properties), dtype=np.int16), element.rows).repeat(
        np.diff(offsets)
    )
    data = np.frombuffer(body, np.uint8, len(column_of_byte), start)
    return [data[column_of_byte == k].view(each.dtype) for k, each in enumerate(properties)], offsets[-1]


def _find_offsets(body: bytes, position: int, element: Element) -> np.ndarray:
    """Where each property of each row starts in the body, and where the last ends."""
    dtypes = [each.dtype for each in element.properties]
    # For a list, how to read the length that stands before it.
    steps = [
        (each.dtype.itemsize, each.is_list and struct.Struct(before.byteorder.strip("|") + before.char))
        for each, before in zip(element.properties, dtypes[:1] + dtypes, strict=False)
    ]
    offsets, size = array("q", [position]), len(body)
    for _ in range(element.rows):
        for width, length in steps:
            position += width * int(length.unpack_from(body, offsets[-2])[0]) if length else width
            if not offsets[-1] <= position <= size:
                raise ValueError(
                    f"it is truncated, and ends before its {element.rows:,} {element.name} rows."
                )
            offsets.append(position)
    return np.asarray(offsets)
