"""A problem in Lawler's form that is held as lists, so that its memory follows its entries."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy

from qiskit_qap.problems.checks import as_entries, as_matrix
from qiskit_qap.problems.metrics import MAX_CITIES
from qiskit_qap.problems.penalties import Treatment, treat_sparse
from qiskit_qap.problems.qap import QAP, Sense, check_lawler_size, forbidding_value
from qiskit_qap.support import Bits, Floats, Indices


class SparseQAP(QAP):
    """What a .dd file gives, and ``QAP(K)`` for a ``scipy.sparse``, rectangular or partial K.

    It lists the pairs of an item and a place that have any entry, and builds the padded K only on demand.

    Args:
        K: As for :class:`QAP`. An entry that a sparse K does not store is 0.
        sense: ``"max"`` or ``"min"``.
        items: The number of items, if it is not that of the places.
        partial: Whether any item may stay without a place.
        item_names: Names that results use for the items.
        place_names: Names that results use for the places.

    Attributes:
        pair_items: The item of each listed pair. The pairs are sorted by item, and then by place.
        pair_places: The place of each.
        linear: What each scores by itself.
        couplings: ``[pair, pair]``, a ``scipy.sparse`` array of the entries off K's diagonal.
        unlisted: What any other pair scores: 0, or the infinity that forbids it.

    Raises:
        ValueError: If K has the wrong shape or a NaN, or there are over 10,000 items or places.
    """

    linear: Floats
    couplings: scipy.sparse.csr_array
    unlisted: float

    @classmethod
    def from_lists(
        cls,
        shape: tuple[int, int],
        sense: Sense,
        vertices: Indices,
        entries: Any,
        unlisted: float,
        partial: bool,
    ) -> Self:
        """The problem of so many items and places, whose K has the sparse ``entries`` among the ``vertices``.

        :meta private:
        """
        problem = cls.__new__(cls)
        problem._describe(*shape, sense, None, None, partial)
        problem._list(vertices, entries.tocoo(), unlisted)
        return problem

    @property
    def K(self) -> Floats:
        """The Lawler matrix, built anew each time."""
        check_lawler_size(n := self.size)
        K, entries = np.diag(self._own_values().T.ravel()), self.couplings.tocoo()
        vertices = self.pair_places * n + self.pair_items
        K[vertices[entries.row], vertices[entries.col]] = entries.data
        return K

    def _check(self, K: Any, forbidden: float) -> Any:
        if not scipy.sparse.issparse(K):
            return scipy.sparse.coo_array(as_matrix("K", K, forbidden=forbidden))
        if K.ndim != 2 or not 0 < K.shape[0] == K.shape[1]:
            raise ValueError(f"K must be a non-empty square matrix, but its shape is {K.shape}.")
        return scipy.sparse.coo_array(K)

    def _hold(self, K: scipy.sparse.coo_array) -> None:
        vertices, pairs = np.unique(K.coords, return_inverse=True)
        entries = scipy.sparse.coo_array((K.data, pairs.reshape(2, -1)), shape=(len(vertices),) * 2)
        is_complete = len(vertices) == K.shape[0]
        self._list(vertices.astype(np.intp), entries, forbidding_value(self.sense) if is_complete else 0.0)

    def _list(self, vertices: Indices, entries: scipy.sparse.coo_array, unlisted: float) -> None:
        if max(self.items, self.places) > MAX_CITIES:
            raise ValueError(
                f"A matching may have {MAX_CITIES:,} items and as many places at most, "
                f"but this one has {self.items:,} and {self.places:,}."
            )
        entries.data = as_entries("K.data", entries.data, forbidden=forbidding_value(self.sense))
        places, items = np.divmod(vertices, self.items)
        matrix, order = entries.tocsr(), np.lexsort((places, items))
        if unlisted:
            # A pair that its own entry forbids need not be listed.
            order = order[np.isfinite(matrix.diagonal()[order])]
        matrix = matrix[order][:, order]
        self.pair_items, self.pair_places, self.unlisted = items[order], places[order], unlisted
        self.linear, self.couplings = (
            matrix.diagonal(),
            (scipy.sparse.triu(matrix, 1) + scipy.sparse.tril(matrix, -1)).tocsr(),
        )

    def _chosen(self, assignment: Indices) -> Indices:
        """The listed pairs that an assignment uses."""
        return np.flatnonzero(assignment[self.pair_items] == self.pair_places)

    def _value(self, permutation: Indices) -> float:
        chosen = self._chosen(permutation)
        unlisted_count = np.count_nonzero(permutation[: self.items] < self.places) - len(chosen)
        listed = self.linear[chosen].sum() + self.couplings[chosen][:, chosen].sum()
        return listed + (unlisted_count and unlisted_count * self.unlisted)

    def _own_values(self) -> Floats:
        values = np.zeros((self.size, self.size))
        values[: self.items, : self.places] = self.unlisted
        values[self.pair_items, self.pair_places] = self.linear
        return values

    def _forbidden_pairs(self) -> Bits:
        if self.partial or np.isfinite(self.linear.sum() + self.unlisted):
            return np.zeros((0, 0), dtype=bool)
        return super()._forbidden_pairs()

    def _treated(self, treatment: Treatment) -> Self:
        own = np.append(self.linear, self.unlisted)
        treated = treat_sparse(
            self._as_costs(own), self._as_costs(self.couplings.data), self.items, treatment
        )
        if treated is None:
            return self
        couplings, own = map(self._as_costs, treated)
        changed = self._with(linear=own[:-1])
        changed.unlisted, changed.couplings = own[-1], self.couplings.copy()
        changed.couplings.data = couplings
        return changed
