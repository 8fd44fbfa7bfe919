"""The closed form behind ``normalise``.

The couplings form a matrix over (ordered pairs of places) x (ordered pairs of items). Whatever in it depends
on only one member of a pair acts on permutations like a linear term. Projecting that out along both axes
gives W. h is (n-1)/n times the mean objective of the permutations through a vertex, less the overall mean.

Pairs are listed so that reversing the list turns each pair round. Doing so along both axes changes no
coupling, so only the first half of the rows is held.
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from qiskit_qap.problems.batch import ProblemBatch
from qiskit_qap.support import Floats, Indices

# A spread below this share of K's largest entry is rounding error, and the objective is constant.
_ROUNDING = 1e-14


def project(batch: ProblemBatch) -> tuple[Floats, Floats]:
    """h, and each problem's distinct entries of W in the order of :func:`coupling_positions`."""
    n, count, pairs = batch.size, len(batch), _pairs(batch.size)
    entries = np.zeros((count, pairs.entries.size + 1))
    if n == 1:
        return np.zeros((count, 1)), entries
    K = batch.K.reshape(count, n**4)
    diagonal, couplings = K[:, :: n * n + 1], K.take(pairs.entries, axis=1)
    couplings += K.take(pairs.transposed, axis=1)
    largest = np.maximum(np.abs(diagonal).max(axis=1), np.abs(couplings).max(axis=(1, 2)) / 2)
    unit = (batch.signs / np.where(largest < 1e-300, np.inf, largest))[:, None, None]
    couplings *= unit / 2

    half = len(pairs.entries)
    sums = pairs.members[:half].T @ couplings
    sums = sums + sums[:, ::-1, ::-1]
    linear = pairs.to_linear @ sums @ pairs.members[:, :n] + unit * diagonal.reshape(count, n, n)
    h = (pairs.centring @ linear @ pairs.centring).reshape(count, n * n)
    couplings -= pairs.fit[:half] @ sums
    couplings -= couplings @ pairs.members @ pairs.fit.T

    flat = couplings.reshape(count, pairs.entries.size)
    spread = np.sqrt((np.vecdot(h, h) / n + 2 * np.vecdot(flat, flat) / half) * 4 / n)
    scale = 1 / np.where(spread > _ROUNDING * n, spread, np.inf)[:, None]
    np.multiply(flat, scale, out=entries[:, 1:])
    return h * scale, entries


def coupling_positions(n: int) -> Indices:
    """``[vertex, vertex]``: where each entry of W lies among those of :func:`project`."""
    return _pairs(n).positions


class _Pairs:
    """The tables for one size.

    Attributes:
        entries: Where each coupling lies in the flat K.
        transposed: Where its mirror image lies.
        members: ``[pair, 2n]``: ones for a pair's first member and, counted from the end, for its second.
        fit: From the sums over those members to the least-squares fit by one term for each.
        to_linear: From the same sums to what they add to h.
    """

    def __init__(self, n: int) -> None:
        lower, upper = np.triu_indices(n, 1)
        first, second = np.concatenate([lower, upper[::-1]]), np.concatenate([upper, lower[::-1]])
        u, v = lower[:, None] * n + first, upper[:, None] * n + second
        self.entries, self.transposed = u * n * n + v, v * n * n + u
        self.positions = np.zeros((n * n, n * n), dtype=np.intp)
        self.positions[u, v] = self.positions[v, u] = 1 + np.arange(u.size).reshape(u.shape)

        self.members = np.eye(2 * n)[first] + np.eye(2 * n)[::-1][second]
        own, other = (0.5, 0.0) if n <= 2 else ((n - 1) / (n * (n - 2)), 1 / (n * (n - 2)))
        mixing = own * np.eye(2 * n) + other * np.eye(2 * n)[::-1]
        self.fit = self.members @ mixing - (0.0 if n <= 2 else 0.5 / ((n - 1) * (n - 2)))
        self.to_linear, self.centring = 2 * mixing[:n], np.eye(n) - 1 / n


_pairs = lru_cache(maxsize=4)(_Pairs)
