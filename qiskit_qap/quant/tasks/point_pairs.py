"""What the two point-set tasks share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.quant.arrays import as_finite
from qiskit_qap.support import Floats

Shapes = Mapping[str, ArrayLike] | Iterable[ArrayLike]


def as_points(name: str, points: ArrayLike, dimensions: int) -> Floats:
    """``points[count, dimensions]``, moved to their centroid and scaled to a mean square radius of 1."""
    array = as_finite(name, points)
    if not array.size:
        raise ValueError(f"{name} is empty: it has no points.")
    if array.ndim != 2 or array.shape[1] != dimensions:
        raise ValueError(f"{name} must have {dimensions} coordinates a point, not the shape {array.shape}.")
    centred = array - array[0]  # Exact where all points coincide, which the mean is not.
    centred -= np.ones(len(array)) @ centred / len(array)
    radius = math.sqrt(np.vdot(centred, centred) / len(array))
    if radius == 0:
        raise ValueError(f"{name} has no extent: all its points coincide.")
    # Centring on a marker such as 1e30 would round all other points to one.
    if radius > 1e9 and radius > 1e11 * np.median(np.abs(array)):
        raise ValueError(f"{name} has the coordinate {np.abs(array).max():g}. Remove points that mark a gap.")
    return centred / radius


def as_pair(instance: Any, dimensions: int, *, corresponding: bool = False) -> tuple[Floats, Floats]:
    """The two point sets of an instance."""
    if not hasattr(instance, "__len__") or len(instance) != 2:
        raise ValueError("Expected a list of instances, each a pair of point sets: [(source, target), ...].")
    source = as_points("The source", instance[0], dimensions)
    target = as_points("The target", instance[1], dimensions)
    if corresponding and len(source) != len(target):
        raise ValueError(
            f"The point sets have {len(source)} and {len(target)} points, but must correspond row by row."
        )
    return source, target


def check_correspondence(source: Floats, target: Floats) -> None:
    """Raise if no rotation brings the rows of two normalised point sets near each other."""
    if np.linalg.norm(target.T @ source, "nuc") < 0.4 * len(source):
        raise ValueError("No rotation aligns the point sets. Their points must correspond row by row.")


def as_shapes(shapes: Shapes, dimensions: int) -> list[Floats]:
    """Point sets to make examples from."""
    named = shapes.items() if isinstance(shapes, Mapping) else enumerate(shapes)
    checked = [as_points(f"The shape {name}", points, dimensions) for name, points in named]
    if not checked:
        raise ValueError("Expected at least one shape, but got none.")
    return checked


def check_noise(noise: float) -> float:
    """``noise``, if it can be a standard deviation."""
    if not 0 <= noise < math.inf:
        raise ValueError(f"noise must be a number of at least 0, not {noise!r}.")
    return noise
