"""Sinkhorn's normalisation and its gradient. As torch operations, they cost more than a small circuit.

It scales a non-negative square matrix A until all rows and columns sum to 1::

    X[i, j] = exp(u[i]) A[i, j] exp(v[j])

A sweep divides each row by its sum, and then each column. Near a permutation, sweeps converge too slowly, so
the limit is found by Newton's method on u. With the columns at 1, that solves ``L du = 1 - row sums``, where
``L = diag(row sums) - X X^T`` is the Laplacian of a graph on the rows.
"""

from __future__ import annotations

import numpy as np

from qiskit_qap.support import Bits, Floats
from qiskit_qap.support.jit import jit

_TOLERANCE, _MOST_STEPS = 1e-12, 10_000
# Is added to each pivot of the Laplacian, which is singular.
_RIDGE = 1e-14


def balance(matrices: Floats, sweeps: int, *, keep_stages: bool = False) -> Floats:
    """``[stage, matrix, row, column]``: positive matrices as their rows and columns are scaled to sum to 1.

    The last stage is the result. Only :func:`balance_gradient` needs the others.
    """
    stages = np.empty((2 * sweeps * keep_stages + 1, *matrices.shape))
    stages[0] = matrices
    _balance(stages, sweeps)
    return stages


@jit()
def _lines(matrix: Floats, stage: int) -> Floats:
    """Odd stages scale the rows, and even ones the columns."""
    return matrix[:, ::1] if stage % 2 else matrix.T[:, ::1]


@jit(error_model="numpy", forceinline=True)
def _normalise(before: Floats, after: Floats) -> None:
    for i in range(len(before)):
        total = before[i].sum()
        for j in range(before.shape[1]):
            after[i, j] = before[i, j] / total


@jit()
def _balance(stages: Floats, sweeps: int) -> None:
    for k in range(stages.shape[1]):
        for stage in range(1, 2 * sweeps + 1):
            before = _lines(stages[(stage - 1) % len(stages), k], stage)
            after = _lines(stages[stage % len(stages), k], stage)
            _normalise(before, after)


@jit()
def balance_gradient(stages: Floats, gradient: Floats) -> None:
    """Turn the gradient over the last of the stages into that over the first, in place."""
    for stage in range(len(stages) - 1, 0, -1):
        for k in range(stages.shape[1]):
            before, after = _lines(stages[stage - 1, k], stage), _lines(stages[stage, k], stage)
            lines = _lines(gradient[k], stage)
            for i in range(len(before)):
                total, along = before[i].sum(), 0.0
                for j in range(before.shape[1]):
                    along += lines[i, j] * after[i, j]
                for j in range(before.shape[1]):
                    lines[i, j] = (lines[i, j] - along) / total


def in_some_matching(allowed: Bits) -> Bits:
    """Which entries of ``allowed[matrix, row, column]`` belong to a matching of all rows on allowed entries.

    Exactly these stay positive in the limit. A matrix without such a matching has none.
    """
    from scipy.optimize import linear_sum_assignment

    columns = np.array([linear_sum_assignment(~each)[1] for each in allowed])[:, None]
    # Row i can take the matched column of row k if a chain of such moves leads from k back to i.
    moves = chains = np.take_along_axis(allowed, columns, axis=2)
    for _ in range(allowed.shape[1].bit_length()):
        chains = np.matmul(chains, chains, dtype=np.float32) > 0
    has_matching = moves.diagonal(0, 1, 2).all(axis=1)
    usable = moves & chains.mT & np.reshape(has_matching, (-1, 1, 1))
    return np.take_along_axis(usable, columns.argsort(axis=2), axis=2)


@jit(error_model="numpy")
def converge(matrices: Floats) -> None:
    """Replace each matrix by its limit. Each entry that is not 0 must be :func:`in_some_matching`."""
    n = matrices.shape[1]
    step = np.empty(n)
    for k in range(len(matrices)):
        matrix = matrices[k]
        for count in range(_MOST_STEPS):
            _normalise(matrix, matrix)
            _normalise(matrix.T, matrix.T)
            for i in range(n):
                step[i] = 1 - matrix[i].sum()
            if not step.max() - step.min() > _TOLERANCE:
                break
            # A Newton step costs about as much as n sweeps, so those get their chance first.
            if count >= n:
                _solve_laplacian(matrix, step)
                # Shortened to this spread, a step always gets closer (Bach, 2010, on self-concordance).
                spread = step.max() - step.min()
                for i in range(n):
                    factor = np.exp((step[i] - step[0]) * np.log1p(spread) / spread)
                    for j in range(n):
                        matrix[i, j] *= factor
                _normalise(matrix.T, matrix.T)
        else:
            raise ValueError("Sinkhorn's normalisation does not converge on entries of such different sizes.")


def limit_gradient(limits: Floats, upstream: Floats) -> Floats:
    """The gradient over ``log A``, from the gradient G over the limits X.

    That is ``X[i, j] (G[i, j] - a[i] - b[j])``, with the a and b that make each of its lines sum to 0.
    """

    def centred(G: Floats) -> Floats:
        return limits * (G - (limits * G).sum(axis=1, keepdims=True))

    a = centred(upstream).sum(axis=2)
    _solve_each(limits, a)
    return centred(upstream - a[:, :, None])


@jit()
def _solve_each(matrices: Floats, vectors: Floats) -> None:
    for k in range(len(matrices)):
        _solve_laplacian(matrices[k], vectors[k])


@jit(error_model="numpy", fastmath={"reassoc", "contract"})
def _solve_laplacian(matrix: Floats, vector: Floats) -> None:
    """Replace the vector by ``L^-1 vector``. Each pivot is a sum of edge weights, so nothing cancels."""
    n, weights = len(vector), np.empty_like(matrix)
    for i in range(n):
        for k in range(i + 1, n):
            weight = 0.0
            for j in range(n):
                weight += matrix[i, j] * matrix[k, j]
            weights[i, k] = weight
    for i in range(n):
        weights[i, i] = weights[i, i + 1 :].sum() + _RIDGE
        for k in range(i + 1, n):
            share = weights[i, k] / weights[i, i]
            vector[k] += share * vector[i]
            for j in range(k + 1, n):
                weights[k, j] += share * weights[i, j]
    for i in range(n - 1, -1, -1):
        for k in range(i + 1, n):
            vector[i] += weights[i, k] * vector[k]
        vector[i] /= weights[i, i]
