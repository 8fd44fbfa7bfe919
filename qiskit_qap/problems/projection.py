"""The compiled closed form behind ``normalise``. It is imported on first use, since Numba loads slowly.

The couplings form a matrix over (ordered pairs of places) x (ordered pairs of items). Whatever in it depends
on only one member of a pair acts on permutations like a linear term. Projecting that out along both axes
gives W. h is (n-1)/n times the mean objective of the permutations through a vertex, less the overall mean.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from qiskit_qap.support import Floats, Indices
from transpile_passes.jit import jit

# A spread below this share of K's largest entry is rounding error, and the objective is constant.
_ROUNDING = 1e-14
_OPTIONS: dict[str, Any] = {"fastmath": True, "error_model": "numpy", "_nrt": False}


def project(K: Floats, signs: Floats, first: Indices, second: Indices, h: Floats, W: Floats) -> None:
    """Fill the zeroed ``h[problem, place, item]`` and ``W``. ``first`` and ``second`` list the pairs."""
    square, sums = (len(first), len(first)), np.empty((2 * h.shape[1] + 1, len(first)))
    _project(K, signs, first, second, np.empty(square), np.empty(square), sums, h, W)


@jit(interpret_up_to=8**4, **_OPTIONS)
def _project(
    K: Floats,
    signs: Floats,
    first: Indices,
    second: Indices,
    by_places: Floats,
    by_items: Floats,
    sums: Floats,
    h: Floats,
    W: Floats,
) -> None:
    n, pairs = h.shape[1], len(first)
    for k in range(len(K)):
        largest = 0.0
        for vertex in range(n * n):
            largest = max(largest, abs(K[k, vertex, vertex]))
        for p in range(pairs):
            for q in range(pairs):
                u, v = np.uintp(first[p] * n + first[q]), np.uintp(second[p] * n + second[q])
                by_places[p, q] = 0.5 * (K[k, u, v] + K[k, v, u])
                largest = max(largest, abs(by_places[p, q]))
        if largest < 1e-300:
            continue
        unit = signs[k] / largest
        _sum_rows(by_places, first, second, sums)
        _linear_part(K[k], sums, first, unit, h[k])
        _remove_sums(by_places, first, second, sums, unit, by_items)
        _sum_rows(by_items, first, second, sums)
        _remove_sums(by_items, first, second, sums, 1.0, by_places)

        spread = np.sqrt((_sum_of_squares(h[k]) / n + 2 * _sum_of_squares(by_places) / pairs) * 4 / n)
        scale = 1 / spread if spread > _ROUNDING * n else 0.0
        for a in range(n):
            for i in range(n):
                h[k, a, i] *= scale
        for p in range(pairs):
            if first[p] < second[p]:
                for q in range(pairs):
                    u, v = np.uintp(first[p] * n + first[q]), np.uintp(second[p] * n + second[q])
                    W[k, u, v] = W[k, v, u] = scale * by_places[p, q]


@jit(**_OPTIONS)
def _sum_rows(matrix: Floats, first: Indices, second: Indices, sums: Floats) -> None:
    """Sum the rows that share their first member, those that share their second, and all."""
    n = len(sums) // 2
    sums.fill(0.0)
    for p in range(len(matrix)):
        a, b = np.uintp(first[p]), np.uintp(n + second[p])
        for q in range(len(matrix)):
            sums[a, q] += matrix[p, q]
            sums[b, q] += matrix[p, q]
            sums[2 * n, q] += matrix[p, q]


@jit(**_OPTIONS)
def _remove_sums(
    matrix: Floats, first: Indices, second: Indices, sums: Floats, unit: float, out: Floats
) -> None:
    """Write the transpose of ``unit * matrix``, less the least-squares fit by one term for each member."""
    n = len(sums) // 2
    if n == 2:
        out.fill(0.0)
        return
    own, other, overall = (n - 1) / (n * (n - 2)), 1 / (n * (n - 2)), 1 / ((n - 1) * (n - 2))
    for p in range(len(matrix)):
        a, b = np.uintp(first[p]), np.uintp(second[p])
        a_second, b_second = np.uintp(n + first[p]), np.uintp(n + second[p])
        for q in range(len(matrix)):
            fit = own * (sums[a, q] + sums[b_second, q]) + other * (sums[a_second, q] + sums[b, q])
            out[q, p] = unit * (matrix[p, q] - fit + overall * sums[2 * n, q])


@jit(**_OPTIONS)
def _linear_part(K: Floats, sums: Floats, first: Indices, unit: float, h: Floats) -> None:
    n = len(h)
    own, other = (1.0, 0.0) if n == 2 else (2 * (n - 1) / (n * (n - 2)), 2 / (n * (n - 2)))
    for a in range(n):
        for q in range(len(first)):
            h[a, first[q]] += own * sums[a, q] + other * sums[n + a, q]
        for i in range(n):
            h[a, i] = unit * (h[a, i] + K[a * n + i, a * n + i])
    _centre_rows(h)
    _centre_rows(h.T)


@jit(**_OPTIONS)
def _centre_rows(matrix: Floats) -> None:
    for row in range(len(matrix)):
        total = 0.0
        for column in range(len(matrix)):
            total += matrix[row, column]
        for column in range(len(matrix)):
            matrix[row, column] -= total / len(matrix)


@jit(**_OPTIONS)
def _sum_of_squares(matrix: Floats) -> float:
    total = 0.0
    for row in range(len(matrix)):
        for column in range(len(matrix)):
            total += matrix[row, column] * matrix[row, column]
    return total
