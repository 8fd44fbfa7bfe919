"""Checks on the arrays and names from which problems are made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.support import Floats, Indices

Names = tuple[str, ...]

# Leaves room for products of two entries and for sums of those.
_LARGEST_ENTRY = 1e150


class Unshared(np.ndarray):
    """An array that nobody else holds, so that :func:`as_matrix` need not copy it."""


def as_array(name: str, values: Any, *, masked: float | None = None) -> np.ndarray:
    """``np.asarray``, which would drop a mask. Masked entries become ``masked``, or else are refused."""
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        values = np.ma.array(values)
    if not np.ma.is_masked(values):
        return np.asarray(values)
    if masked is None:
        raise ValueError(f"{name} has masked entries. Remove them, or give them a value with .filled().")
    return np.where(values.mask, masked, values.data)


def as_matrix(
    name: str,
    values: ArrayLike,
    *,
    square: bool = True,
    ignore_diagonal: bool = False,
    forbidden: float | None = None,
) -> Floats:
    """A read-only copy of ``values``, which must be a matrix of real numbers.

    They must be finite, unless ``forbidden`` names the infinity that marks a forbidden entry. Masked
    entries and ``inf`` then become that infinity.
    """
    if hasattr(values, "detach"):  # A torch tensor, which may carry a gradient.
        values = values.detach().cpu()
    matrix = _as_floats(name, values.toarray() if hasattr(values, "toarray") else values, forbidden)
    if matrix.ndim != 2 or matrix.size == 0 or (square and matrix.shape[0] != matrix.shape[1]):
        kind = "square matrix" if square else "matrix"
        raise ValueError(f"{name} must be a non-empty {kind}, but its shape is {matrix.shape}.")
    if ignore_diagonal:
        np.fill_diagonal(matrix, 0)
    _check_range(name, matrix, forbidden)
    matrix.flags.writeable = False
    return matrix


def as_entries(name: str, values: ArrayLike, *, forbidden: float) -> Floats:
    """A copy of a sparse matrix's stored entries, checked as by :func:`as_matrix`."""
    _check_range(name, entries := _as_floats(name, values, forbidden), forbidden)
    return entries


def _as_floats(name: str, values: ArrayLike, forbidden: float | None) -> Floats:
    try:
        given = as_array("it", values, masked=forbidden)
        if given.dtype.kind == "c":
            raise TypeError("they are complex")
        return np.array(
            given, dtype=np.float64, order="C", copy=None if isinstance(values, Unshared) else True
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a matrix of real numbers: {error}") from error


def _check_range(name: str, values: Floats, forbidden: float | None) -> None:
    """Refuse NaN and huge entries, after turning those that mark a forbidden one into ``forbidden``."""
    if -_LARGEST_ENTRY <= values.min(initial=0) <= values.max(initial=0) <= _LARGEST_ENTRY:
        return
    faults = ~((values >= -_LARGEST_ENTRY) & (values <= _LARGEST_ENTRY))
    if forbidden is not None:
        # The largest float, which is how some programs spell infinity, is as good as one.
        marks = faults & ((values == np.inf) | (values > 0 if forbidden > 0 else values < 0))
        values[marks], faults[marks] = forbidden, False
    for position in np.argwhere(faults)[:1].tolist():
        value = "NaN" if np.isnan(values[*position]) else values[*position]
        hint = "" if forbidden is None else ", or be inf where they are forbidden"
        raise ValueError(f"{name}{position} is {value}. Entries must lie within ±{_LARGEST_ENTRY}{hint}.")


def as_names(kind: str, names: Iterable[object] | None, count: int) -> Names | None:
    """``names`` as text, if there are ``count`` different ones."""
    if names is None:
        return None
    texts = tuple(map(str, names))
    if len(texts) != count:
        raise ValueError(f"Expected {count} {kind} names, but got {len(texts)}.")
    name, uses = Counter(texts).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"The {kind} name {name!r} appears {uses} times. Names must differ.")
    return texts


def as_distinct_indices(
    name: str, values: ArrayLike, *, length: int, choices: int, first: int = 0
) -> Indices:
    """``length`` different indices below ``choices``, from ``values`` that count from ``first``."""
    given = as_array(f"The {name}", values)
    if given.shape != (length,):
        raise ValueError(f"The {name} must list {length} numbers, but its shape is {given.shape}.")
    is_whole = given.dtype.kind in "iu" or (given.dtype.kind == "f" and (given == np.floor(given)).all())
    if not (is_whole and first <= given.min() <= given.max() < first + choices):
        raise ValueError(f"The {name} must hold whole numbers from {first} to {first + choices - 1}.")
    indices = given.astype(np.intp)
    uses = np.bincount(indices)
    if uses.max() > 1:
        raise ValueError(f"The {name} lists {uses.argmax()} more than once.")
    return indices - first
