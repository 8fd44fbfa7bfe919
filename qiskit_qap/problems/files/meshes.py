"""Meshes: OFF as in ModelNet, OBJ and PLY.

PLY goes through trimesh. Its other readers do not serve here: that of OFF needs one face a line, and that of
OBJ drops vertices and misplaces relative indices.
"""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.problems.checks import as_matrix
from qiskit_qap.problems.files.source import Source, decoding
from qiskit_qap.problems.files.text import Line, check_amount, parse_numbers, quote
from qiskit_qap.support import Floats, Indices, Seed

MESH_SUFFIXES = (".off", ".obj", ".ply")

# Colours, normals and texture coordinates follow a vertex's position. ModelNet may glue the counts to "OFF".
_OFF_HEADER = re.compile(r"(ST)?(C)?(N)?OFF\s*(.*)", re.IGNORECASE)
_OFF_EXTRAS = (2, 4, 3)
_OBJ_FACE = re.compile(r"(?:-?[1-9][0-9]{0,9}(?:/\S*)? ){3,}+")
_NO_VERTICES = "The mesh is empty: it has no vertices."


@dataclass(frozen=True)
class Mesh:
    """Vertices ``[vertex, 3]``, and triangles ``[triangle, 3]`` that index them."""

    vertices: Floats
    triangles: Indices

    @classmethod
    def of_faces(cls, vertices: Floats, corners: ArrayLike, sizes: ArrayLike) -> Mesh:
        """Each face takes as many of the ``corners`` as its size, and becomes a fan of triangles."""
        sizes = np.asarray(sizes, dtype=np.intp)
        firsts = np.repeat(np.cumsum(sizes) - sizes, sizes)
        lasts = np.flatnonzero(np.arange(len(firsts)) - firsts >= 2)
        triangles = np.asarray(corners, dtype=np.intp)[np.stack([firsts[lasts], lasts - 1, lasts], axis=1)]
        for corner in triangles[(triangles < 0) | (triangles >= len(vertices))][:1]:
            raise ValueError(
                f"A face uses vertex {corner}, but the last is {len(vertices) - 1}, counted from 0."
            )
        return cls(vertices, triangles)

    def sample(self, count: int, seed: Seed) -> Floats:
        """Points spread evenly over the surface, or the vertices if there is no surface."""
        corners = self.vertices[self.triangles]
        areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        if not areas.sum():
            return self.vertices
        rng = np.random.default_rng(seed)
        chosen = corners[rng.choice(len(areas), count, p=areas / areas.sum())]
        return np.einsum("pc,pcd->pd", rng.dirichlet(np.ones(3), count), chosen)


def read_mesh(source: Source) -> Mesh:
    """All the vertices of a file, in its order, and its faces."""
    if source.suffix == ".ply":
        return _read_ply(source)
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
    if not vertices:
        raise ValueError(_NO_VERTICES)
    width = 3 + sum(extra for extra, flag in zip(_OFF_EXTRAS, header.groups(), strict=False) if flag)
    with suppress(ValueError):
        # A normal may be NaN.
        numbers = np.fromiter((float(word) for _, line in body for word in line.split()), np.float64)
        return _off_by_numbers(numbers[3:], vertices, faces, width)
    # Colours that the header does not announce can be told apart only by the lines.
    check_amount(len(body) - 1, vertices + faces, "lines of vertices and faces")
    corners = [_off_face(line, vertices) for line in body[1 + vertices :]]
    return Mesh.of_faces(_positions(body[1 : 1 + vertices]), [*chain(*corners)], [*map(len, corners)])


def _off_by_numbers(numbers: Floats, vertices: int, faces: int, width: int) -> Mesh:
    """Regardless of line breaks. Raises unless the counts account for every number."""
    positions, listed = numbers[: vertices * width].reshape(vertices, width), numbers[vertices * width :]
    if not (np.isfinite(positions[:, :3]).all() and (abs(listed) <= 2**53).all()) or (listed % 1).any():
        raise ValueError("A position is not finite, or a corner is no index.")
    start, starts = 0, []
    while start < len(listed) and (size := int(listed.item(start))) > 0:
        starts.append(start)
        start += 1 + size
    if len(starts) != faces or start != len(listed):
        raise ValueError("The numbers do not fit the counts.")
    return Mesh.of_faces(positions[:, :3].copy(), np.delete(listed, starts), listed[starts])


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
        raise ValueError(_NO_VERTICES)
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
    return Mesh.of_faces(_positions(vertices), corners, sizes)


def _read_ply(source: Source) -> Mesh:
    from trimesh.exchange.ply import load_ply

    content = source.read_bytes()
    if b"format binary" not in content[:100]:
        # trimesh takes a blank line for an element, and fills or cuts rows to the header's counts in silence.
        lines = [line for _, line in source.read_lines()]
        if "end_header" in lines:
            end = lines.index("end_header")
            counts = (re.fullmatch(r"element\s+\S+\s+(\d+)", line) for line in lines[:end])
            promised = sum(int(count[1]) for count in counts if count)
            check_amount(len(lines) - end - 1, promised, "lines of vertices and faces")
        content = "\n".join(lines).encode()
    with decoding("PLY mesh"):
        found = load_ply(io.BytesIO(content), fix_texture=False, skip_materials=True)
        faces = np.asarray(found.get("faces", []), dtype=np.intp)
    if "vertices" not in found:
        raise ValueError(_NO_VERTICES)
    vertices = as_matrix("vertices", found["vertices"], square=False).copy()
    return Mesh.of_faces(vertices, faces.ravel(), np.full(len(faces), faces.shape[-1]))
