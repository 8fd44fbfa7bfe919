"""The matching of two point sets, each entry of whose K follows from two distances."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike

from qiskit_qap.problems.checks import as_matrix
from qiskit_qap.problems.conversions import affinity, edge_affinities, edge_lengths
from qiskit_qap.problems.penalties import Treatment
from qiskit_qap.problems.point_matching import match_points
from qiskit_qap.problems.qap import QAP, check_lawler_size
from qiskit_qap.support import Floats, Indices

#: The start and the search hold about six tables of this size squared, which then take 1.2 GB.
MAX_POINTS = 5_000
# Up to this size, a fifth of the mean distance is close to the spacing of the points, and needs no trial.
_LARGEST_WITHOUT_A_TRIAL = 32
# The points that a trial matches. The sets fit rigidly if the edges among the best third of those pairs have
# this mean score. A rigid copy with up to 60% of strays reaches about 0.95, and a scaled one 0.55 to 0.8.
_TRIAL_POINTS, _RIGID_SCORE = 200, 0.83
# Training reads the K of circuit-sized problems again and again, so those keep their edges' affinities.
_LARGEST_WITH_KEPT_EDGES = 8


class PointsQAP(QAP):
    """What :meth:`QAP.from_points` returns. It holds the points, and builds K only on demand.

    Args:
        first: ``[item, axis]``.
        second: ``[place, axis]``.
        bandwidth: As for :meth:`QAP.from_points`.
        item_names: Names that results use for the points of ``first``.
        place_names: Names that results use for those of ``second``.

    Attributes:
        lengths: The distances within ``first``, and those within ``second``. The arguments are
            attributes too.
        linear: ``[item, place]``, what each pair scores by itself. It is 0 unless fixed pairs were taken out.

    Raises:
        ValueError: If a coordinate is not finite, or the bandwidth is not positive.
        MemoryError: If a set has more than 5,000 points.
    """

    #: Items and their places from a trial that fitted rigidly, best first. A search's start extends them.
    fitting_pairs: tuple[Indices, ...] = ()

    def __init__(
        self,
        first: ArrayLike,
        second: ArrayLike,
        bandwidth: float | None = None,
        item_names: Iterable[object] | None = None,
        place_names: Iterable[object] | None = None,
    ) -> None:
        self.first = as_matrix("first", first, square=False)
        self.second = as_matrix("second", second, square=False)
        self._describe(len(self.first), len(self.second), "max", item_names, place_names)
        if self.size > MAX_POINTS:
            raise MemoryError(f"A set may have {MAX_POINTS:,} points at most, but one has {self.size:,}.")
        lengths, other_lengths, self.bandwidth = edge_lengths(self.first, self.second, bandwidth)
        self.lengths = lengths, other_lengths
        self.linear = np.zeros((self.items, self.places))
        if bandwidth is None and min(self.items, self.places) > _LARGEST_WITHOUT_A_TRIAL:
            self._narrow_if_rigid()
        self._kept_edges = self._edges() if self.size <= _LARGEST_WITH_KEPT_EDGES else None

    @property
    def K(self) -> Floats:
        """The Lawler matrix, built anew each time."""
        check_lawler_size(n := self.size)
        K = (self._edges() if self._kept_edges is None else self._kept_edges) + np.diag(self.linear.T.ravel())
        if self.items == self.places:
            return K
        spare = [(0, n - self.places), (0, n - self.items)] * 2
        return np.pad(K.reshape((self.places, self.items) * 2), spare).reshape(n * n, n * n)

    def score(self, items: Indices, places: Indices) -> float:
        """The objective of only these pairs.

        :meta private:
        """
        return self._edge_scores(items, places).sum()

    def _edges(self) -> Floats:
        return edge_affinities(self.first, self.second, self.bandwidth)

    def _edge_scores(self, items: Indices, places: Indices) -> Floats:
        first, second = self.lengths
        edges = affinity(first[np.ix_(items, items)], second[np.ix_(places, places)], self.bandwidth)
        np.fill_diagonal(edges, self.linear[items, places])
        return edges

    def _narrow_if_rigid(self) -> None:
        """Take half the points' spacing as the bandwidth, if a trial matching fits that closely.

        Under a wider one, a stray point gains by pushing a whole chain of others onto their neighbours'
        partners. But only the wider one finds the partners in a copy that is scaled or bent.
        """
        wide, denser = self.bandwidth, max(self.first, self.second, key=len)
        spacing = np.median(scipy.spatial.KDTree(denser).query(denser, [2])[0])
        if 0 < spacing / 2 < wide:
            self.bandwidth = float(spacing / 2)
            places = match_points(self, np.random.default_rng(0), lambda: True, _TRIAL_POINTS)
            items = np.flatnonzero(places >= 0)
            fits = self._edge_scores(items, places[items]).sum(axis=1)
            best = items[fits.argsort()[-len(items) // 3 :]][::-1]
            if self.score(best, places[best]) < _RIGID_SCORE * len(best) * (len(best) - 1):
                self.bandwidth = wide
            else:
                self.fitting_pairs = best, places[best]

    def _value(self, permutation: Indices) -> float:
        items = np.flatnonzero(permutation[: self.items] < self.places)
        return self.score(items, permutation[items])

    def _own_values(self) -> Floats:
        return self.linear

    def _treated(self, treatment: Treatment) -> Self:
        return self
