"""Point sets: one from a file, or many from a folder or a zip file."""

from __future__ import annotations

import io
import json
import os
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from qiskit_qap.problems.checks import as_matrix
from qiskit_qap.problems.files.arrays import MAX_ARRAY_BYTES, check_array_bytes, read_array
from qiskit_qap.problems.files.columns import parse_columns
from qiskit_qap.problems.files.meshes import MESH_SUFFIXES, read_mesh
from qiskit_qap.problems.files.source import Columns, DecimalMark, Source, decoding, format_suffix
from qiskit_qap.problems.files.splitting import TABLE_SUFFIXES, open_sheet
from qiskit_qap.problems.files.tables import read_table_points
from qiskit_qap.support import Floats

#: How many points stand for a mesh.
SURFACE_POINTS = 2048

_ROW_SUFFIXES = (*TABLE_SUFFIXES, ".txt", ".xyz", "")
_SUFFIXES = (*MESH_SUFFIXES, ".json", ".mat", ".npy", *_ROW_SUFFIXES)
# ~$ starts the lock file beside an open workbook.
_NOT_SHAPES = (".", "~$", "__macosx", "readme", "license", "licence")


def read_points(
    path: str | os.PathLike[str],
    *,
    decimal: DecimalMark | None = None,
    columns: Columns | None = None,
    encoding: str = "utf-8",
) -> Floats:
    """Read a table, plain rows of numbers, a mesh's vertices, a JSON shape, or a .mat or .npy array.

    Args:
        path: The file, whose suffix tells the format. It may be compressed with gzip.
        decimal: A table's decimal mark, ``"."`` or ``","``. Needed only where the numbers leave it open.
        columns: A table's columns under other headings, as in ``{"x": "East", "y": "North"}``.
        encoding: The encoding of a text file.

    Returns:
        ``[point, 2]`` or ``[point, 3]``, in the file's order.

    Raises:
        ValueError: The file is damaged, ambiguous or too large.
    """
    return read_named_points(Source(Path(path), encoding, decimal, columns), with_names=False)[0]


def read_named_points(source: Source, *, with_names: bool = True) -> tuple[Floats, list[str] | None]:
    """As :func:`read_points`, with the points' names if a table gives any."""
    with source.blamed():
        if source.suffix in _SUFFIXES and source.suffix not in _ROW_SUFFIXES:
            source.refuse_columns()
        return _read_points(source, with_names=with_names)


def read_shapes(
    path: str | os.PathLike[str],
    *,
    decimal: DecimalMark | None = None,
    columns: Columns | None = None,
    encoding: str = "utf-8",
) -> dict[str, Floats]:
    """Read every point set in a folder, with its subfolders and zip files, or in one zip file.

    The formats are those of :func:`read_points`, except that a mesh gives 2,048 points from its surface.
    Files with other suffixes, hidden files, and files named README or LICENSE are passed over.

    Args:
        path: The folder or the file.
        decimal: As in :func:`read_points`, for all the tables.
        columns: Likewise.
        encoding: The encoding of all the text files.

    Returns:
        The points under each file's name within ``path``.

    Raises:
        ValueError: A shape is damaged, or there is none.
        MemoryError: All the points together take over 1 GB.
    """
    shapes, held = {}, 0
    for name, source in _find_shapes(Source(Path(path), encoding, decimal, columns)):
        with source.blamed():
            is_mesh = source.suffix in MESH_SUFFIXES
            shapes[name] = read_mesh(source).sample(SURFACE_POINTS, 0) if is_mesh else _read_points(source)[0]
        check_array_bytes(held := held + shapes[name].nbytes)
    if not shapes:
        raise ValueError(f"{path} holds no shapes. Their files end in {', '.join(filter(None, _SUFFIXES))}.")
    return shapes


def _read_points(source: Source, *, with_names: bool = False) -> tuple[Floats, list[str] | None]:
    points: Any
    names = None
    match source.suffix:
        case suffix if suffix in _ROW_SUFFIXES:
            named = parse_columns(source.columns)
            with open_sheet(source) as sheet:
                points, names = read_table_points(sheet, named, with_names=with_names)
        case suffix if suffix in MESH_SUFFIXES:
            points = read_mesh(source).vertices
        case ".json":
            points = _read_json(source)
        case ".mat":
            points = _read_mat(source)
        case ".npy":
            points = read_array(source)
        case _:
            raise source.refuse_suffix("A point set", _SUFFIXES)
    matrix = as_matrix("The point set", points, square=False)
    if matrix.shape[1] not in (2, 3):
        raise ValueError(f"Expected rows of 2 or 3 coordinates, but found the shape {matrix.shape}.")
    return matrix.copy(), names


def _read_json(source: Source) -> Any:
    text = source.read_text()
    with decoding("JSON file"):
        content = json.loads(text)
    points = content.get("points") if isinstance(content, dict) else content
    if not isinstance(points, list):
        raise ValueError('Expected a list of points, on its own or under the key "points".')
    if not points:
        raise ValueError("The point set is empty.")
    return [
        [each[axis] for axis in "xyz" if axis in each] if isinstance(each, dict) else each for each in points
    ]


def _read_mat(source: Source) -> Any:
    from scipy.io import loadmat, whosmat

    content = source.read_bytes(MAX_ARRAY_BYTES)
    with decoding("MATLAB file"):
        listed = {name: (shape, kind) for name, shape, kind in whosmat(io.BytesIO(content))}
    shape, kind = listed.get("pts_coord", ((), ""))
    if len(shape) != 2 or kind in ("cell", "struct", "object", "sparse"):
        raise ValueError("Expected Willow's keypoints, but the file has no matrix pts_coord.")
    check_array_bytes(8 * shape[0] * shape[1])
    with decoding("MATLAB file"):
        return loadmat(io.BytesIO(content), variable_names=["pts_coord"])["pts_coord"].T


def _find_shapes(root: Source) -> Iterator[tuple[str, Source]]:
    files = {root.path.name: root.path}
    if root.path.is_dir():
        files = {file.relative_to(root.path).as_posix(): file for file in sorted(root.path.rglob("*"))}
        files = {name: file for name, file in files.items() if file.is_file() and _is_wanted(name, ".zip")}
    for name, file in files.items():
        source = replace(root, path=file)
        if file.suffix.lower() != ".zip":
            yield name, source
            continue
        with file.open("rb") as stream:
            with source.blamed(), decoding("zip file"):
                archive = zipfile.ZipFile(stream)
            for member in sorted(archive.namelist()):
                if not member.endswith("/") and _is_wanted(member):
                    opener = partial(archive.open, member)
                    yield f"{name}/{member}", replace(root, path=Path(f"{file}/{member}"), member=opener)


def _is_wanted(name: str, *further_suffixes: str) -> bool:
    hidden = any(part.startswith(_NOT_SHAPES) for part in PurePosixPath(name.lower()).parts)
    return not hidden and format_suffix(name) in (*_SUFFIXES, *further_suffixes)
