"""Labelled matching problems from a file, and the split of shapes into training and test shapes."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from qiskit_qap.problems.files.arrays import read_matchings
from qiskit_qap.problems.files.source import Source
from qiskit_qap.quant.arrays import as_finite
from qiskit_qap.quant.tasks import Examples
from qiskit_qap.quant.tasks.point_pairs import as_points
from qiskit_qap.support import Floats, Seed
from qiskit_qap.support.holding_out import split_indices

_SAME_SHAPE = 1e-3


def read_willow(path: str | os.PathLike[str]) -> Examples:
    """Read examples for ``GraphMatching``, in the layout of QuAnt's Willow benchmark.

    Args:
        path: A .npz file. ``W[problem, k*k, k*k]`` holds costs to minimise, in which "i matches a" has the
            index ``k*i + a``. ``perm[problem, i]`` is the true partner of node i.

    Returns:
        The problems, reordered to this package's index ``a*k + i``, with their answers.

    Raises:
        ValueError: The file is damaged, or holds other arrays.
    """
    source = Source(Path(path))
    with source.blamed():
        return Examples(*read_matchings(source))


def split_shapes(
    shapes: Mapping[str, ArrayLike], test_share: float, *, seed: Seed = None
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Divide shapes at random. Copies of a shape are dropped, so that none is on both sides.

    Args:
        shapes: Points by name, as from :func:`read_shapes`.
        test_share: The share to hold out.
        seed: For the choice.

    Returns:
        The training shapes and the test shapes.

    Raises:
        ValueError: If fewer than two shapes differ, or the share is not between 0 and 1.
    """
    distinct = _without_copies(
        {name: as_finite(f"The shape {name}", points) for name, points in shapes.items()}
    )
    if len(distinct) < 2:
        raise ValueError(f"Training and testing need at least two different shapes, not {len(distinct)}.")
    training, test = split_indices(len(distinct), test_share, seed)
    return dict(distinct[index] for index in training), dict(distinct[index] for index in test)


def _without_copies(shapes: Mapping[str, Floats]) -> list[tuple[str, Floats]]:
    """A copy may have another position, unit or rounding. Eight of its points serve as a fingerprint."""
    fingerprints = np.zeros((len(shapes), 8, 3))
    for row, (name, points) in zip(fingerprints, shapes.items(), strict=True):
        scaled = as_points(f"The shape {name}", points, 3 if points.shape[1:] == (3,) else 2)
        row[:, : scaled.shape[1]] = scaled[np.linspace(0, len(scaled) - 1, 8).astype(int)]
    copies = {later for _, later in KDTree(fingerprints.reshape(-1, 24)).query_pairs(_SAME_SHAPE, p=np.inf)}
    return [shape for index, shape in enumerate(shapes.items()) if index not in copies]
