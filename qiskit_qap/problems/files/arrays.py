"""NumPy's .npy and .npz files."""

from __future__ import annotations

import io
import math
import zipfile
from collections.abc import Callable, Mapping
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from qiskit_qap.problems.batch import ProblemBatch
from qiskit_qap.problems.checks import as_matrix
from qiskit_qap.problems.files.matrices import NamedMatrix
from qiskit_qap.problems.files.source import Source, decoding
from qiskit_qap.problems.qap import QAP, Sense
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Indices

MAX_ARRAY_BYTES = 1_000_000_000

_KIND = "file of plain NumPy arrays"
_SPELLINGS = {
    "K": ("k",),
    "flow": ("flow", "flows", "f", "a"),
    "distance": ("distance", "distances", "dist", "d", "b"),
    "linear": ("linear", "c"),
    "coordinates": ("coordinates", "coords", "points", "xy"),
    **{name: (name,) for name in ("sense", "items", "names", "item_names", "place_names")},
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings}


def read_array(source: Source) -> np.ndarray:
    """The array of a .npy file."""
    content = source.read_bytes(MAX_ARRAY_BYTES)
    with decoding(_KIND):
        return _read_array(io.BytesIO(content), len(content))


def read_arrays(source: Source, wanted: Callable[[str], bool]) -> tuple[dict[str, np.ndarray], str]:
    """The ``wanted`` arrays of a .npz file, and all its names as text for a message."""
    content = source.read_bytes(MAX_ARRAY_BYTES)
    with decoding(_KIND), zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        check_array_bytes(sum(member.file_size for member in members.values()))
        arrays = {n: _read_array(archive.open(m), m.file_size) for n, m in members.items() if wanted(n)}
    check_array_bytes(sum(8 * array.size for array in arrays.values()))
    return arrays, ", ".join(map(repr, members)) or "nothing"


def read_npy(source: Source) -> NamedMatrix:
    """A square matrix, or the distances between rows of two or three coordinates."""
    array = read_array(source)
    if array.ndim == 2 and array.shape[0] == array.shape[1] > 0 and array.dtype.kind in "biuf":
        return NamedMatrix(array.astype(np.float64, copy=False))
    matrix = as_matrix("The array", array, square=False)
    if matrix.shape[1] in (2, 3):
        return NamedMatrix(TSP.from_coordinates(matrix).distances, are_distances=True, coordinates=matrix)
    raise ValueError(
        f"Expected a square matrix or rows of 2 or 3 coordinates, but the shape is {matrix.shape}."
    )


def read_npz(source: Source, sense: Sense | None) -> QAP:
    """The problem that the names of the arrays describe."""
    named, found = read_arrays(source, lambda name: name.lower() in _ROLES)
    arrays = {_ROLES[name.lower()]: array for name, array in named.items()}
    if len(arrays) < len(named):
        raise ValueError(f"Two of these arrays mean the same: {found}.")
    if (problem := _build(arrays, sense)) is None:
        raise ValueError(
            f"Expected the arrays K, flow and distance, distances, or coordinates, but found {found}."
        )
    return problem


def read_matchings(source: Source) -> tuple[ProblemBatch, Indices]:
    """The problems and true partners of a .npz file whose costs ``W`` have the index ``k*item + place``."""
    arrays, found = read_arrays(source, lambda name: name in ("W", "perm"))
    if len(arrays) < 2:
        raise ValueError(f"Expected the arrays W and perm, but found {found}.")
    costs, partners = arrays["W"], arrays["perm"]
    count, k = partners.shape if partners.ndim == 2 else (0, 0)
    if not count or costs.shape != (count, k * k, k * k):
        raise ValueError(
            f"W and perm must have the shapes (problems, k*k, k*k) and (problems, k), "
            f"not {costs.shape} and {partners.shape}."
        )
    if (np.sort(as_matrix("perm", partners, square=False)) != np.arange(k)).any():
        raise ValueError(f"Each row of perm must be a permutation of 0 to {k - 1}.")
    K = as_matrix("W", costs.reshape(count, -1), square=False).reshape(count, k, k, k, k)
    return ProblemBatch(
        K.transpose(0, 2, 1, 4, 3).reshape(costs.shape).copy(), np.full(count, -1)
    ), partners.astype(np.intp)


def _build(arrays: Mapping[str, np.ndarray], sense: Sense | None) -> QAP | None:
    options: dict[str, Any] = {
        key: arrays[key].ravel() for key in ("item_names", "place_names") if key in arrays
    }
    if sense or "sense" in arrays:
        options["sense"] = sense or arrays["sense"].astype(str).item()
    names = arrays["names"].ravel() if "names" in arrays else None
    matrices = set(arrays) & {"K", "flow", "distance", "linear", "coordinates"}
    if matrices == {"K"}:
        return QAP(arrays["K"], items=arrays["items"].item() if "items" in arrays else None, **options)
    if matrices - {"linear"} == {"flow", "distance"}:
        options.setdefault("item_names", names)
        return QAP.from_flow_distance(
            arrays["flow"], arrays["distance"], linear=arrays.get("linear"), **options
        )
    if matrices and matrices <= {"distance", "coordinates"}:
        if options.get("sense") == "max":
            raise ValueError("A tour is always minimised, so its sense cannot be 'max'.")
        if "distance" in arrays:
            return TSP(arrays["distance"], names=names, coordinates=arrays.get("coordinates"))
        return TSP.from_coordinates(arrays["coordinates"], names=names)
    return None


def _read_array(file: IO[bytes], length: int) -> np.ndarray:
    """One array. Its header is checked against the file's length, since NumPy allocates what it claims."""
    version = npy.read_magic(file)
    shape, _, dtype = (npy.read_array_header_1_0 if version == (1, 0) else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise ValueError("it holds pickled objects, which could run code.")
    if math.prod(shape) * dtype.itemsize > length - file.tell():
        raise ValueError(f"the header claims the shape {shape}, but the data is truncated.")
    # Narrow numbers take eight bytes once they are floats.
    check_array_bytes(8 * math.prod(shape))
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def check_array_bytes(count: int) -> None:
    """Refuse arrays that would fill the memory."""
    if count > MAX_ARRAY_BYTES:
        raise MemoryError(
            f"The arrays take {count / 1e9:,.1f} GB, and the limit is {MAX_ARRAY_BYTES / 1e9:g} GB."
        )
