"""The matching of two point sets, each entry of whose K follows from two distances."""

from __future__ import annotations

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.problems.checks import as_matrix
from qiskit_qap.problems.conversions import affinity, edge_affinities, edge_lengths
from qiskit_qap.problems.penalties import Treatment
from qiskit_qap.problems.qap import QAP, check_lawler_size
from qiskit_qap.support import Floats, Indices

#: The start and the search hold about six tables of this size squared, which then take 1.2 GB.
MAX_POINTS = 5_000


class PointsQAP(QAP):
    """What :meth:`QAP.from_points` returns. It holds the points, and builds K only on demand.

    Args:
        first: ``[item, axis]``.
        second: ``[place, axis]``.
        bandwidth: By default a fifth of the mean distance in ``first``.

    Attributes:
        lengths: The distances within ``first``, and those within ``second``. The arguments are
            attributes too.
        linear: ``[item, place]``, what each pair scores by itself. It is 0 unless fixed pairs were taken out.

    Raises:
        ValueError: If a coordinate is not finite, or the bandwidth is not positive.
        MemoryError: If a set has more than 5,000 points.
    """

    def __init__(self, first: ArrayLike, second: ArrayLike, bandwidth: float | None = None) -> None:
        self.first = as_matrix("first", first, square=False)
        self.second = as_matrix("second", second, square=False)
        self._describe(len(self.first), len(self.second), "max", None, None)
        if self.size > MAX_POINTS:
            raise MemoryError(f"A set may have {MAX_POINTS:,} points at most, but one has {self.size:,}.")
        lengths, other_lengths, self.bandwidth = edge_lengths(self.first, self.second, bandwidth)
        self.lengths = lengths, other_lengths
        self.linear = np.zeros((self.items, self.places))

    @property
    def K(self) -> Floats:
        """The Lawler matrix, built anew each time."""
        check_lawler_size(n := self.size)
        K = edge_affinities(self.first, self.second, self.bandwidth) + np.diag(self.linear.T.ravel())
        if self.items == self.places:
            return K
        spare = [(0, n - self.places), (0, n - self.items)] * 2
        return np.pad(K.reshape((self.places, self.items) * 2), spare).reshape(n * n, n * n)

    def score(self, items: Indices, places: Indices) -> float:
        """The objective of only these pairs.

        :meta private:
        """
        first, second = self.lengths
        edges = affinity(first[np.ix_(items, items)], second[np.ix_(places, places)], self.bandwidth)
        np.fill_diagonal(edges, self.linear[items, places])
        return edges.sum()

    def _value(self, permutation: Indices) -> float:
        items = np.flatnonzero(permutation[: self.items] < self.places)
        return self.score(items, permutation[items])

    def _own_values(self) -> Floats:
        return self.linear

    def _treated(self, treatment: Treatment) -> Self:
        return self
