"""Meshes: OFF as in ModelNet, OBJ and PLY."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, islice

import numpy as np
from mapbox_earcut import triangulate_float64
from numpy.typing import ArrayLike

from qiskit_qap.problems.checks import as_matrix
from qiskit_qap.problems.files.ply import Columns, Element, Property, as_doubles, read_elements, read_ply
from qiskit_qap.problems.files.source import Source
from qiskit_qap.problems.files.text import Line, check_amount, parse_numbers, quote
from qiskit_qap.support import Floats, Indices, Seed

MESH_SUFFIXES = (".off", ".obj", ".ply")

# Colours, normals and texture coordinates follow a vertex's position. ModelNet may glue the counts to "OFF".
_OFF_HEADER = re.compile(r"(ST)?(C)?(N)?OFF\s*(.*)", re.IGNORECASE)
_OFF_EXTRAS = (2, 4, 3)
_OBJ_FACE = re.compile(r"(?:-?[1-9][0-9]{0,9}(?:/\S*)? ){3,}+")


class Mesh:
    """A surface of polygons.

    Attributes:
        vertices: ``[vertex, 3]``.
        corners: The vertices of all faces, one face after another.
        sizes: The number of corners of each face.
    """

    def __init__(self, vertices: Floats, corners: ArrayLike, sizes: ArrayLike) -> None:
        self.vertices, self.sizes, given = vertices, np.asarray(sizes, np.intp).ravel(), np.array(corners)
        for corner in (given.min(initial=0), given.max(initial=0)):
            if not 0 <= corner < len(vertices):
                raise ValueError(
                    f"A face uses vertex {corner:.0f}, but the last is {len(vertices) - 1}, counted from 0."
                )
        if given.dtype.kind == "f" and (given != given.round()).any():
            raise ValueError("The corners of a face must be whole numbers.")
        self.corners = given.astype(np.intp, copy=False).ravel()

    def triangles(self) -> Indices:
        """``[triangle, 3]``: the vertices of triangles that cover each face exactly.

        A face becomes a fan around its first corner. If the face is concave, a triangle of that fan may point
        against the face's normal and lie outside it. Such a face is cut by ear clipping instead.
        """
        if (self.sizes == 3).all():
            return self.corners.reshape(-1, 3)
        starts, faces = self.sizes.cumsum() - self.sizes, np.arange(len(self.sizes)).repeat(self.sizes)
        lasts = np.flatnonzero(np.arange(len(faces)) - starts[faces] >= 2)
        faces = faces[lasts]
        fans = self.corners[np.column_stack([starts[faces], lasts - 1, lasts])]
        fan_normals = _normals(self.vertices[fans])
        normals = np.column_stack([np.bincount(faces, each, len(starts)) for each in fan_normals.T])
        concave = np.unique(faces[np.vecdot(fan_normals, normals[faces]) < 0])
        parts = [fans[~np.isin(faces, concave)]]
        for face in concave:
            ring = self.corners[starts[face] :][: self.sizes[face]]
            shadow = self.vertices[ring].take(abs(normals[face]).argsort()[:2], axis=1)
            parts.append(ring[triangulate_float64(shadow, np.array([len(ring)], np.uint32))].reshape(-1, 3))
        return np.concatenate(parts)

    def sample(self, count: int, seed: Seed) -> Floats:
        """Points spread evenly over the surface, or the vertices if there is no surface."""
        corners = self.vertices[self.triangles()]
        areas = np.linalg.norm(_normals(corners), axis=1)
        if not areas.sum():
            return self.vertices
        rng = np.random.default_rng(seed)
        chosen = corners[rng.choice(len(areas), count, p=areas / areas.sum())]
        return np.einsum("pc,pcd->pd", rng.dirichlet(np.ones(3), count), chosen)


def _normals(triangles: Floats) -> Floats:
    """The normal of each of ``triangles[triangle, corner, axis]``, with twice its area as its length."""
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def read_mesh(source: Source) -> Mesh:
    """All the vertices of a file, in its order, and its faces."""
    if source.suffix == ".ply":
        return _from_columns(read_ply(source))
    lines = source.read_lines()
    if any("#" in line for _, line in lines):
        lines = [(number, kept) for number, line in lines if (kept := line.partition("#")[0].strip())]
    return _parse_off(lines) if source.suffix == ".off" else _parse_obj(lines)


def _parse_off(lines: Sequence[Line]) -> Mesh:
    header = _OFF_HEADER.fullmatch(lines[0][1]) if lines else None
    if header is None:
        raise ValueError("This is no OFF mesh: it does not start with OFF.")
    body = [(lines[0][0], header[4]), *lines[1:]] if header[4] else lines[1:]
    words = list(islice((word for _, line in body for word in line.split()), 3))
    if len(words) < 2 or not all(map(str.isdecimal, words[:2])):
        raise ValueError(f"The mesh needs its numbers of vertices and faces, not {quote(' '.join(words))}.")
    vertices, faces = int(words[0]), int(words[1])
    extras = sum(extra for extra, flag in zip(_OFF_EXTRAS, header.groups(), strict=False) if flag)
    # Unless it has further colours, the body is that of a PLY file with these elements.
    elements = [
        Element("counts", 3, [Property("count")]),
        Element("vertex", vertices, [*map(Property, "xyz" + "_" * extras)]),
        Element("face", faces, [Property("vertex_indices length"), Property("vertex_indices", is_list=True)]),
    ]
    with suppress(ValueError, OverflowError):
        return _from_columns(read_elements(as_doubles(body), elements))
    # Colours that the header does not announce can be told apart only by the lines.
    check_amount(len(body) - 1, vertices + faces, "lines of vertices and faces")
    corners = [_off_face(line, vertices) for line in body[1 + vertices :]]
    return Mesh(_positions(body[1 : 1 + vertices]), [*chain(*corners)], [*map(len, corners)])


def _off_face(line: Line, vertices: int) -> list[int]:
    number, (size, *words) = line[0], line[1].split()
    if not size.isdecimal() or len(words) < int(size) or not all(map(str.isdecimal, words[: int(size)])):
        raise ValueError(f"Line {number}: {quote(line[1])} is no face: a count, then that many vertices.")
    corners = [int(word) for word in words[: int(size)]]
    if max(corners, default=0) >= vertices:
        raise ValueError(f"Line {number}: a face uses vertex {max(corners)}, but the last is {vertices - 1}.")
    return corners


def _positions(lines: Sequence[Line]) -> Floats:
    """The first three numbers of each line."""
    if not lines:
        raise ValueError("The mesh is empty: it has no vertices.")
    kept = []
    for number, line in lines:
        if len(words := line.split()) < 3:
            raise ValueError(f"Line {number}: a vertex needs 3 coordinates, but has {len(words)}.")
        kept.append((number, " ".join(words[:3]) if len(words) > 3 else line))
    return parse_numbers(kept).reshape(-1, 3)


def _parse_obj(lines: Sequence[Line]) -> Mesh:
    vertices: list[Line] = []
    faces, sizes, latest, unfinished = [], [], [], ""
    for number, line in lines:
        line = unfinished + line
        unfinished = line[:-1] + " " if line.endswith("\\") else ""
        kind, *words = ["continued"] if unfinished else line.split()
        if kind == "v":
            vertices.append((number, line[1:]))
        elif kind == "f":
            if not _OBJ_FACE.fullmatch(face := " ".join(words) + " "):
                raise ValueError(f"Line {number}: {quote(line)} is no face: three or more vertices, from 1.")
            faces.append(face)
            sizes.append(len(words))
            latest.append(len(vertices))
    corners = np.fromstring(re.sub(r"/\S*", "", "".join(faces)), np.intp, sep=" ")
    # A negative index counts back from the latest vertex.
    corners += np.where(corners > 0, -1, np.repeat(np.array(latest, np.intp), sizes))
    return Mesh(_positions(vertices), corners, sizes)


def _from_columns(columns: Columns) -> Mesh:
    if not all(("vertex", axis) in columns for axis in "xyz"):
        raise ValueError("The mesh has no vertices with the properties x, y and z.")
    vertices = as_matrix(
        "vertices", np.column_stack([columns["vertex", axis] for axis in "xyz"]), square=False
    )
    name = "vertex_index" if ("face", "vertex_index") in columns else "vertex_indices"
    if ("face", name) not in columns and any(element == "face" for element, _ in columns):
        raise ValueError("The mesh's faces have no list vertex_indices.")
    return Mesh(vertices, columns.get(("face", name), []), columns.get(("face", f"{name} length"), []))
