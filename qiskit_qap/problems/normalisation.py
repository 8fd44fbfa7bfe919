"""One canonical form for all the matrices K that rank the permutations alike."""

from __future__ import annotations

import numpy as np

from qiskit_qap.problems.batch import ProblemBatch, Problems, stack
from qiskit_qap.problems.conversions import conflicts
from qiskit_qap.problems.projection import coupling_positions, project
from qiskit_qap.support import Floats

# Added to the diagonal, so that pygmtools does not divide by zero where all assignments tie.
_SMALLEST_AFFINITY = 1e-9


def normalise(problems: Problems) -> tuple[Floats, Floats]:
    """Rewrite each objective as ``const + s * (h @ x + x @ W @ x)``, signed so that higher is better.

    W is symmetric, is zero between vertices that share an item or a place, and sums to zero over each of its
    four indices. h sums to zero over items and over places. The scale s makes
    ``n * mean(h^2) + 2n(n-1) * mean(W^2 over the other pairs)`` equal ``n/4``. So the result depends neither
    on units nor on offsets. A constant objective gives zeros. Forbidden entries and large penalties are
    softened first, as by :meth:`QAP.softened`.

    Args:
        problems: Problems of one size.

    Returns:
        ``h[problem, n*n]`` and ``W[problem, n*n, n*n]``, with the index ``place * n + item``.

    Raises:
        ValueError: If there is no problem, or their sizes differ.

    Example:
        >>> from qiskit_qap import QAP
        >>> h, W = normalise(QAP(np.diag([1.0, 5.0, 4.0, 2.0]), sense="min"))
        >>> h.round(3).tolist(), bool(W.any())
        ([[0.5, -0.5, -0.5, 0.5]], False)
    """
    h, entries = project(batch := stack(problems))
    return h, entries.take(coupling_positions(batch.size), axis=1)


def normalise_gradient(problems: Problems, of_h: Floats, of_W: Floats) -> Floats:
    """The gradient over K of ``sum(of_h * h) + sum(of_W * W)``, for the h and W of :func:`normalise`.

    Args:
        problems: Problems of one size.
        of_h: ``[problem, n*n]``.
        of_W: ``[problem, n*n, n*n]``.

    Returns:
        ``[problem, n*n, n*n]``. It is 0 for a constant objective, where the normalisation jumps.
    """
    batch = stack(problems)
    if (n := batch.size) == 1:
        return np.zeros(batch.K.shape)
    h, W = normalise(batch)
    # Before the scaling, h is linear in K and W is an orthogonal projection, which is its own transpose.
    direction = normalise(ProblemBatch(of_W, np.ones(len(W))))[1]
    projected = direction * _ratio(_dot(of_W, direction), _dot(direction, direction))
    scale = _ratio(_dot(h, h) + _dot(W, W), _dot(batch.K, _spread(h, n) + W))
    # The scaling cancels any change along (h, W).
    along = 4 / n**2 * (_dot(of_h, h) + _dot(of_W, W))
    return scale * (_spread(of_h - along[:, 0] * h, n) + projected - 2 / (n - 1) * along * W)


def as_affinities(batch: ProblemBatch) -> Floats:
    """Symmetric matrices between 0 and 1 that rank the permutations as the problems do, higher being better.

    Graph matching assumes such a K. One that has this form already is only rescaled.
    """
    n = batch.size
    K = batch.signs[:, None, None] * (batch.K + batch.K.swapaxes(1, 2))
    affinities = np.zeros_like(K)
    diagonal = np.eye(n * n, dtype=bool)
    # Every permutation takes n diagonal entries and n(n-1) others, so shifting either kind keeps the ranking.
    for part in (diagonal, ~conflicts(n, n).reshape(diagonal.shape)):
        entries = K[:, part]
        affinities[:, part] = entries - entries.min(axis=1, keepdims=True, initial=0)
    largest = affinities.max(axis=(1, 2), keepdims=True)
    return affinities / np.where(largest > 0, largest, 1) + _SMALLEST_AFFINITY * diagonal


def _spread(of_h: Floats, n: int) -> Floats:
    """The transpose of the linear map from K to the unscaled h."""
    grid = of_h.reshape(-1, n, n)
    grid = grid - grid.mean(axis=1, keepdims=True)
    grid = grid - grid.mean(axis=2, keepdims=True)
    own, other = (1.0, 0.0) if n == 2 else (2 * (n - 1) / (n * (n - 2)), 2 / (n * (n - 2)))
    pairs = own * grid[:, :, :, None, None] + other * grid.mT[:, None, :, :, None]
    K = np.where(conflicts(n, n), 0, pairs / 2).reshape(-1, n * n, n * n)
    K = K + K.mT
    K[:, range(n * n), range(n * n)] = grid.reshape(-1, n * n)
    return K


def _dot(first: Floats, second: Floats) -> Floats:
    return np.vecdot(first.reshape(len(first), -1), second.reshape(len(first), -1))[:, None, None]


def _ratio(above: Floats, below: Floats) -> Floats:
    return above / np.where(below, below, np.inf)
