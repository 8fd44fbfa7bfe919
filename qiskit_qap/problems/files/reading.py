"""``read_problem``, which chooses the reader and makes a problem of what it finds."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from math import isqrt
from pathlib import Path
from typing import Literal

import numpy as np

from qiskit_qap.problems.files.arrays import read_npy, read_npz
from qiskit_qap.problems.files.columns import PAIRS, are_numbered, has_heading, parse_columns
from qiskit_qap.problems.files.dd import parse_dd
from qiskit_qap.problems.files.matrices import NamedMatrix
from qiskit_qap.problems.files.points import read_named_points
from qiskit_qap.problems.files.qaplib import is_qaplib, parse_qaplib
from qiskit_qap.problems.files.sheet import Sheet
from qiskit_qap.problems.files.source import Columns, DecimalMark, Source
from qiskit_qap.problems.files.splitting import TABLE_SUFFIXES, open_sheet
from qiskit_qap.problems.files.tables import read_table, refuse_long_table
from qiskit_qap.problems.files.text import format_number, quote
from qiskit_qap.problems.files.tsplib import is_tsplib, parse_tsplib
from qiskit_qap.problems.qap import QAP, Sense
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Floats

Negative = Literal["forbidden", "number"]

_PLAIN_SUFFIXES = (".txt", "")
_MATRIX_SUFFIXES = (*TABLE_SUFFIXES, ".npy", *_PLAIN_SUFFIXES)
_SUFFIXES = (".dat", ".qap", ".tsp", ".atsp", ".dd", ".npz", *_MATRIX_SUFFIXES)


def read_problem(
    path: str | os.PathLike[str],
    *,
    distances: str | os.PathLike[str] | None = None,
    match: str | os.PathLike[str] | None = None,
    bandwidth: float | None = None,
    sense: Sense | None = None,
    decimal: DecimalMark | None = None,
    columns: Columns | None = None,
    encoding: str = "utf-8",
    negative: Negative | None = None,
) -> QAP:
    """Read a QAPLIB, TSPLIB or .dd file, a table (.csv, .tsv, .xlsx, .ods), or arrays (.npy, .npz).

    What was read from a table, and what was left out, is logged in one line at the level ``INFO``.

    Args:
        path: The file, which may be compressed with gzip. A table of points or of distances on its own is a
            tour. ``book.xlsx#Name`` is one sheet of a workbook.
        distances: A second table or .npy file, of distances or points. ``path`` then holds the flows.
        match: A second file of points. Those in ``path`` are then matched to them, as by
            :meth:`QAP.from_points`. Both may have any format of :func:`read_points`.
        bandwidth: For that matching.
        sense: ``"max"`` or ``"min"``, in place of the file's own. It marks a lone, unnamed matrix as K.
        decimal: A table's decimal mark, ``"."`` or ``","``. Needed only where the numbers leave it open.
        columns: A table's columns under other headings, as ``{"latitude": "Breite", "longitude": "Länge"}``
            or ``"from=1,to=2,distance=metres"``. The other roles are x, y, z, name and flow.
        encoding: The encoding of a text file.
        negative: What a negative distance means: a ``"forbidden"`` road, or a ``"number"``.

    Returns:
        A :class:`QAP`, in the form that suits the file.

    Raises:
        ValueError: The file is damaged, ambiguous, too large, or uses a feature that is not supported.
        MemoryError: The arrays that it describes are too large.

    Example:
        >>> read_problem("examples/clinic.dat")
        FlowDistanceQAP(size=12, sense='min')
    """
    if negative not in (None, "forbidden", "number"):
        raise ValueError(f"negative must be 'forbidden' or 'number', not {negative!r}.")
    source = Source(Path(path), encoding, decimal, columns)
    if match is not None:
        if distances or sense == "min" or negative:
            raise ValueError(
                "--match (match= in Python) takes neither --distances, --negative nor --sense min."
            )
        (first, items), (second, places) = (
            read_named_points(replace(source, path=Path(each))) for each in (path, match)
        )
        return QAP.from_points(first, second, bandwidth=bandwidth, item_names=items, place_names=places)
    if bandwidth is not None:
        raise ValueError("--bandwidth is for two files of points. Give the second with --match.")
    if distances is not None:
        return _read_layout(source, replace(source, path=Path(distances)), sense or "min", negative)
    with source.blamed():
        problem = _read_one_file(source, sense)
        if sense not in (None, problem.sense):
            raise ValueError(f"A tour is always minimised, so its sense cannot be {sense!r}.")
        if not isinstance(problem, TSP):
            if negative == "forbidden":
                raise ValueError("--negative forbidden is for a tour, or for the file of --distances.")
            return problem
        roads = _settle_negative(problem.distances, problem.names, negative)
    if roads is problem.distances:
        return problem
    return TSP(roads, names=problem.names, coordinates=problem.coordinates, geographic=problem.geographic)


def _read_one_file(source: Source, sense: Sense | None) -> QAP:
    suffix = source.suffix
    if suffix not in _SUFFIXES:
        raise source.refuse_suffix("A problem file", _SUFFIXES)
    lines = [] if suffix in (*TABLE_SUFFIXES, ".npy", ".npz") else source.read_lines()
    if suffix in TABLE_SUFFIXES or (suffix in _PLAIN_SUFFIXES and not (is_tsplib(lines) or is_qaplib(lines))):
        named = parse_columns(source.columns)
        with open_sheet(source, lambda top: refuse_long_table(top, named)) as sheet:
            # With a sense, the matrix may be K, whose rows are no cities.
            matrix = read_table(sheet, named, "rows" if sense else "cities")
        return _from_lone_matrix(matrix, sense)
    source.refuse_columns()
    if suffix == ".npy":
        return _from_lone_matrix(read_npy(source), sense)
    if suffix == ".npz":
        return read_npz(source, sense)
    if suffix == ".dd":
        return parse_dd(lines, sense=sense or "min")
    if suffix.endswith("tsp") or is_tsplib(lines):
        return parse_tsplib(lines)
    return parse_qaplib(lines, sense=sense or "min")


def _read_layout(flows: Source, places: Source, sense: Sense, negative: Negative | None) -> QAP:
    named, matrices = parse_columns(flows.columns), []
    unused = set(named)
    for source in (flows, places):
        with source.blamed():
            if source.suffix not in _MATRIX_SUFFIXES:
                raise source.refuse_suffix("A file of flows or of distances", _MATRIX_SUFFIXES)
            if source.suffix == ".npy":
                matrices.append(read_npy(source))
                continue
            with open_sheet(source) as sheet:
                own = _own_columns(named, sheet, flows=source is flows)
                unused -= own.keys()
                matrices.append(read_table(sheet, own, "items" if source is flows else "places"))
    for role in sorted(unused):
        raise ValueError(
            f"Neither {flows.path} nor {places.path} has a column {quote(named[role])} for {role}."
        )
    flow, distance = matrices
    with places.blamed():
        # Between the nodes of graphs that are to overlap, a negative weight is nothing unusual.
        roads = _settle_negative(
            distance.values, distance.names, negative or ("number" if sense == "max" else None)
        )
    problem = QAP.from_flow_distance(
        flow.values, roads, sense=sense, item_names=flow.names, place_names=distance.names
    )
    problem.coordinates = None if distance.geographic else distance.coordinates
    return problem


def _own_columns(named: dict[str, str], sheet: Sheet, *, flows: bool) -> dict[str, str]:
    """Of the columns named for two tables, those that are meant for this one."""
    own = {role: name for role, name in named.items() if (role == "flow") == flows or role in PAIRS}
    if not are_numbered(named):
        return {role: name for role, name in own.items() if role not in PAIRS or has_heading(sheet, name)}
    lists_pairs = ("flow" if flows else "distance") in named
    return {role: name for role, name in own.items() if role not in PAIRS or lists_pairs}


def _settle_negative(distances: Floats, names: Sequence[str] | None, negative: Negative | None) -> Floats:
    """People write -1 where there is no road, and a solver would seek out just those."""
    if negative == "number" or distances.min() >= 0:
        return distances
    marked = distances < 0
    if negative == "forbidden":
        return np.where(marked, np.inf, distances)
    start, end = divmod(int(marked.argmax()), len(marked))
    ends = (
        f"from {quote(names[start])} to {quote(names[end])}"
        if names
        else f"in row {start + 1}, column {end + 1}"
    )
    raise ValueError(
        f"The distance {ends} is {format_number(distances[start, end])}. Give --negative forbidden if that "
        "marks a road that does not exist, or --negative number if it is a length (negative= in Python)."
    )


def _from_lone_matrix(matrix: NamedMatrix, sense: Sense | None) -> QAP:
    values, n = matrix.values, isqrt(len(matrix.values))
    if sense and not matrix.are_distances and n * n != len(values):
        raise ValueError(
            f"A sense marks this matrix as K, but its side, {len(values)}, is no square number. "
            "For distances, leave the sense out."
        )
    if matrix.are_distances or n * n != len(values):
        return TSP(values, names=matrix.names, coordinates=matrix.coordinates, geographic=matrix.geographic)
    if sense:
        return QAP(values, sense)
    diagonal = values.diagonal()
    is_blank = not diagonal.any() or (diagonal == np.inf).all() or (diagonal == -1).all()
    # K is usually zero between the vertices of one place, and never needs anything else there.
    if not is_blank or not np.any(values[:n, :n]):
        raise ValueError(
            f"This matrix could be the K of a problem of size {n}, or distances between {n * n} cities. "
            "For K, give --sense max or min (sense= in Python). Distances need a zero diagonal, or names."
        )
    return TSP(values)
