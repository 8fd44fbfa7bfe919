"""One canonical form for all the matrices K that rank the permutations alike."""

from __future__ import annotations

from functools import cache

import numpy as np

from qiskit_qap.problems.batch import Problems, stack
from qiskit_qap.support import Floats, Indices


def normalise(problems: Problems) -> tuple[Floats, Floats]:
    """Rewrite each objective as ``const + s * (h @ x + x @ W @ x)``, signed so that higher is better.

    W is symmetric, is zero between vertices that share an item or a place, and sums to zero over each of its
    four indices. h sums to zero over items and over places. The scale s makes
    ``n * mean(h^2) + 2n(n-1) * mean(W^2 over the other pairs)`` equal ``n/4``. So the result depends neither
    on units nor on offsets. A constant objective gives zeros. Forbidden entries and large penalties are
    softened first, as by :meth:`QAP.softened`.

    Returns:
        ``h[problem, n*n]`` and ``W[problem, n*n, n*n]``, with the index ``place * n + item``.

    Example:
        >>> from qiskit_qap import QAP
        >>> h, W = normalise(QAP(np.diag([1.0, 5.0, 4.0, 2.0]), sense="min"))
        >>> h.round(3).tolist(), bool(W.any())
        ([[0.5, -0.5, -0.5, 0.5]], False)
    """
    from qiskit_qap.problems.projection import project

    batch = stack(problems)
    n = batch.size
    h, W = np.zeros((len(batch), n, n)), np.zeros(batch.K.shape)
    if n > 1:
        first, second = _ordered_pairs(n)
        project(np.ascontiguousarray(batch.K), np.ascontiguousarray(batch.signs), first, second, h, W)
    return h.reshape(len(batch), n * n), W


@cache
def _ordered_pairs(n: int) -> tuple[Indices, ...]:
    return tuple(map(np.ascontiguousarray, np.nonzero(~np.eye(n, dtype=bool))))
