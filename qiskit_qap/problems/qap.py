"""The quadratic assignment problem, in Lawler's form and as flows and distances."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from math import isqrt
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.problems.checks import Names, as_array, as_distinct_indices, as_matrix, as_names
from qiskit_qap.problems.conversions import (
    as_bqm,
    as_ising,
    graph_matrix,
    penalised_qubo,
)
from qiskit_qap.problems.penalties import Treatment, treat_lawler, treat_layout
from qiskit_qap.support import Bits, Floats, Indices, check_count

if TYPE_CHECKING:
    from dimod import BinaryQuadraticModel
    from qiskit.quantum_info import SparsePauliOp

    from qiskit_qap.problems.point_sets import PointsQAP

Sense = Literal["max", "min"]

#: The largest size for which K is built from a smaller description. It then takes 330 MB.
MAX_LAWLER_SIZE = 80


class QAP:
    """Give each item its own place, so that ``vec(X)^T K vec(X)`` is largest or smallest.

    The pair (item ``i``, place ``a``) has the index ``a * items + i``, as in pygmtools. Solvers see a
    permutation of ``size`` things: the problem is padded with idle items, or with places that stand for none.
    In an assignment, an item without a place has -1.

    Args:
        K: The Lawler matrix, dense or ``scipy.sparse``. Its diagonal scores single pairs. It need not be
            symmetric. ``inf`` or a mask forbids a pair, or two pairs together. A sparse, rectangular or
            partial one gives a :class:`SparseQAP`.
        sense: ``"max"`` or ``"min"``.
        items: The number of items, if it is not that of the places.
        partial: Whether any item may stay without a place, which scores 0.
        item_names: Names that results use for the items.
        place_names: Names that results use for the places.

    Attributes:
        size: The larger of ``items`` and ``places``, or their sum if ``partial``.
        places: The number of places. The other arguments are attributes too.

    Raises:
        ValueError: If K has the wrong shape or a NaN, or the names do not fit it.

    Example:
        >>> problem = QAP(np.diag([1.0, 5.0, 4.0, 2.0]), sense="max")
        >>> problem.size, problem.objective([0, 1]), problem.objective([1, 0])
        (2, 3.0, 9.0)
    """

    size: int
    items: int
    places: int
    partial: bool
    sense: Sense
    item_names: Names | None
    place_names: Names | None

    def __new__(cls, K: Any = None, *arguments: Any, **options: Any) -> Self:
        """Choose the form that holds K. Padding a dense K could take far more memory than its entries do."""
        items = options.get("items")
        is_padded = options.get("partial") or (isinstance(items, Integral) and np.shape(K)[:1] != (items**2,))
        if cls is QAP and (is_padded or hasattr(K, "tocoo")):
            from qiskit_qap.problems.sparse import SparseQAP

            return object.__new__(cast(Any, SparseQAP))
        return object.__new__(cls)

    def __init__(
        self,
        K: ArrayLike,
        sense: Sense = "max",
        *,
        items: int | None = None,
        partial: bool = False,
        item_names: Iterable[object] | None = None,
        place_names: Iterable[object] | None = None,
    ) -> None:
        matrix = self._check(K, forbidding_value(sense))
        side = matrix.shape[0]
        if items is None and isqrt(side) ** 2 != side:
            raise ValueError(
                f"K must have the shape (n*n, n*n), not {matrix.shape}. If it is rectangular, pass items=."
            )
        items = isqrt(side) if items is None else check_count("items", items)
        if side % items:
            raise ValueError(f"K has {side} rows, which is not a multiple of its {items} items.")
        self._describe(items, side // items, sense, item_names, place_names, partial)
        self._hold(matrix)

    @staticmethod
    def from_flow_distance(
        flow: ArrayLike,
        distance: ArrayLike,
        *,
        linear: ArrayLike | None = None,
        sense: Sense = "min",
        item_names: Iterable[object] | None = None,
        place_names: Iterable[object] | None = None,
    ) -> FlowDistanceQAP:
        """Minimise ``sum flow[i, j] * distance[p[i], p[j]] + sum linear[i, p[i]]``.

        ``flow`` and ``distance`` are the A and B of QAPLIB and of ``scipy.optimize.quadratic_assignment``.
        They may differ in size, which leaves places empty or items out. A distance of ``inf`` forbids any
        flow between two places, and ``inf`` in ``linear`` forbids an item a place. So does a mask on those
        entries. A diagonal that is ``inf`` or masked throughout counts as 0.

        Args:
            flow: ``[item, item]``.
            distance: ``[place, place]``.
            linear: ``[item, place]``, the cost of each item at each place.
            sense: ``"min"`` or ``"max"``.
            item_names: Names that results use for the items.
            place_names: Names that results use for the places.

        Returns:
            The problem.

        Raises:
            ValueError: If a matrix has the wrong shape or a NaN, or the names do not fit.

        Example:
            >>> problem = QAP.from_flow_distance([[0, 2], [0, 0]], [[0, 1, 5], [1, 0, 3], [5, 3, 0]])
            >>> problem.objective([2, 1])
            6.0
        """
        return FlowDistanceQAP(
            flow, distance, linear=linear, sense=sense, item_names=item_names, place_names=place_names
        )

    @staticmethod
    def from_points(
        first: ArrayLike,
        second: ArrayLike,
        *,
        bandwidth: float | None = None,
        item_names: Iterable[object] | None = None,
        place_names: Iterable[object] | None = None,
    ) -> PointsQAP:
        """Match each point of ``first`` to one of ``second``, so that their distances agree best.

        Two edges of lengths d and e score ``exp(-((d - e) / bandwidth)^2)``, so turning, mirroring or
        shifting a set changes nothing.

        Args:
            first: ``[item, axis]``.
            second: ``[place, axis]``.
            bandwidth: By default a fifth of the mean distance in ``first``. Sets of over 32 points get half
                the distance between neighbours if a trial matching fits that closely, since stray points
                then displace no others.
            item_names: Names that results use for the points of ``first``.
            place_names: Names that results use for those of ``second``.

        Returns:
            The problem, which is maximised.

        Raises:
            ValueError: If a coordinate is not finite, or the bandwidth is not positive.
            MemoryError: If a set has more than 5,000 points.

        Example:
            >>> problem = QAP.from_points([(0, 0), (1, 0), (0, 2)], [(5, 7), (5, 5), (9, 9), (6, 5)])
            >>> problem.objective([1, 3, 0])
            6.0
        """
        from qiskit_qap.problems.point_sets import PointsQAP

        return PointsQAP(first, second, bandwidth, item_names, place_names)

    @staticmethod
    def from_graphs(first: Any, second: Any, *, weight: str | None = "weight") -> FlowDistanceQAP:
        """Match the nodes of one NetworkX graph to those of another, so that their edges overlap most.

        An edge that lands on an edge scores the product of their weights, once for each direction in which
        both run.

        Args:
            first: Its nodes are the items, and become their names.
            second: Its nodes are the places.
            weight: The attribute that holds an edge's weight. With None, or in a graph whose edges hold no
                numbers at all, each edge weighs 1.

        Returns:
            The problem, which is maximised.

        Raises:
            ValueError: If either is no graph, or an edge lacks its weight.
        """
        flow, distance = (
            graph_matrix(graph, weight, "QAP.from_flow_distance(A, B, sense='max')")
            for graph in (first, second)
        )
        return FlowDistanceQAP(flow, distance, sense="max", item_names=first.nodes, place_names=second.nodes)

    def to_bqm(self, *, penalty: float | None = None) -> BinaryQuadraticModel:
        """A dimod model over the binary variables ``(item, place)``.

        An allowed assignment's energy is its objective, negated if that is maximised.

        Args:
            penalty: The cost of breaking a constraint. With the default, every state that is no assignment
                can be improved by one flip, so all local minima are assignments. 0 leaves them out.

        Returns:
            The model, in which every forbidden assignment lies above all allowed ones.

        Raises:
            MemoryError: The problem is too large for its K.
        """
        costs = self._finite_costs()[: self.places, : self.items, : self.places, : self.items]
        return as_bqm(penalised_qubo(costs, penalty, partial=self.partial), self.items)

    def to_ising(self, *, penalty: float | None = None) -> tuple[SparsePauliOp, float]:
        """The problem as a diagonal Hamiltonian on the qubits of our circuits, ``place * size + item``.

        Args:
            penalty: As in :meth:`to_bqm`. With the default, the ground state is an optimal assignment. Give
                0 for a circuit that stays among the assignments, which saves terms.

        Returns:
            An operator of Z and ZZ terms, and an offset. On an allowed assignment, ``<operator> + offset`` is
            the objective, negated if that is maximised.

        Raises:
            MemoryError: The problem is too large for its K, or for its Pauli strings.

        Example:
            >>> from qiskit.quantum_info import Statevector
            >>> operator, offset = QAP(np.diag([1.0, 5.0, 4.0, 2.0])).to_ising()
            >>> round(float(Statevector.from_label("0110").expectation_value(operator).real + offset), 9)
            -9.0
        """
        return as_ising(penalised_qubo(self._finite_costs(), penalty))

    def obstacle(self) -> str | None:
        """Look for a plain reason why no answer is allowed.

        Returns:
            A sentence that names it. None proves nothing.
        """
        for item in np.flatnonzero(self._forbidden_pairs().all(axis=1))[:1].tolist():
            name = self.item_names[item] if self.item_names else item
            return f"Every place is forbidden for the item {name!r}."
        return None

    def bounded(self) -> Self:
        """A stand-in whose sums are safe: ``inf`` is finite, and a penalty such as 1e30 drowns no small term.

        Returns:
            The problem itself if it needs no change. Otherwise a copy in which answers without a penalty keep
            their objectives, and beat all others.
        """
        return self._treated("bounded")

    def softened(self) -> Self:
        """A stand-in for circuits, in which ``inf`` and large penalties lie just above the ordinary entries.

        Returns:
            The problem itself if it has neither. Otherwise a copy, whose optimum may be a forbidden answer.

        Example:
            >>> QAP(np.diag([1.0, 5.0, 4.0, 1e9]), "min").softened().K.diagonal().round(1).tolist()
            [1.0, 5.0, 4.0, 6.3]
        """
        return self._treated("softened")

    @property
    def sign(self) -> int:
        """+1 to maximise and -1 to minimise, so that a higher ``sign * objective`` is better."""
        return 1 if self.sense == "max" else -1

    @property
    def K(self) -> Floats:
        """The Lawler matrix, ``[size * size, size * size]``, with the index ``place * size + item``."""
        return self._K

    def objective(self, assignment: ArrayLike) -> float:
        """Score an assignment.

        Args:
            assignment: The place of each item, or -1 for none.

        Returns:
            Its objective, which is infinite if it is forbidden.

        Raises:
            ValueError: If it is no assignment of this problem.
        """
        return float(self._value(self.complete(assignment)))

    def complete(self, assignment: ArrayLike) -> Indices:
        """Extend an assignment to a permutation of the padded problem.

        Args:
            assignment: The place of each item, or -1 for none.

        Returns:
            ``[size]``.

        Raises:
            ValueError: If it is no assignment of this problem.
        """
        given = as_array("The assignment", assignment).copy()
        if self.places < self.size and given.ndim == 1 and (left_out := given == -1).any():
            spare = np.setdiff1d(np.arange(self.places, self.size), given)
            if left_out.sum() > len(spare):
                raise ValueError(f"The assignment must fill all {self.places} places.")
            given[left_out] = spare[: left_out.sum()]
        length = self.size if given.shape == (self.size,) else self.items
        places = as_distinct_indices("assignment", given, length=length, choices=self.size)
        return np.concatenate([places, np.flatnonzero(np.bincount(places, minlength=self.size) == 0)])

    def trim(self, permutation: ArrayLike) -> Indices:
        """The inverse of :meth:`complete`.

        Args:
            permutation: ``[size]``, as models and :func:`brute_force` give it.

        Returns:
            The place of each real item, or -1 if it has none.
        """
        places = as_array("The permutation", permutation).astype(np.intp)[: self.items]
        return np.where(places < self.places, places, -1)

    def __repr__(self) -> str:
        counts = (f", {name}={n}" for name in ("items", "places") if (n := getattr(self, name)) != self.size)
        return f"{type(self).__name__}(size={self.size}{''.join(counts)}, sense={self.sense!r})"

    def _check(self, K: Any, forbidden: float) -> Any:
        return as_matrix("K", K, forbidden=forbidden)

    def _hold(self, K: Any) -> None:
        self._K: Floats = K

    def _forbidden_pairs(self) -> Bits:
        """``[item, place]`` of the padded problem. It may be empty if none is in the way of an answer."""
        return np.isinf(self._own_values())

    def _own_values(self) -> Floats:
        """``[item, place]``, the part of the objective that no other item changes."""
        return self._K.diagonal().reshape(self.size, self.size).T

    def _treated(self, treatment: Treatment) -> Self:
        costs = treat_lawler(self._as_costs(self._K).reshape((self.size,) * 4), treatment)
        return self if costs is None else self._with(_K=self._as_costs(costs).reshape(self._K.shape))

    def _with(self, **arrays: Floats) -> Self:
        changed = copy.copy(self)
        for name, array in arrays.items():
            array.flags.writeable = False
            setattr(changed, name, array)
        return changed

    def _as_costs(self, values: Floats) -> Floats:
        """From the problem's sense to minimising, or back."""
        return -values if self.sense == "max" else values

    def _finite_costs(self) -> Floats:
        return self._as_costs(self._treated("finite").K).reshape((self.size,) * 4)

    def _value(self, permutation: Indices) -> float:
        vertices = permutation * self.size + np.arange(self.size)
        return self._K[np.ix_(vertices, vertices)].sum()

    def _describe(
        self,
        items: int,
        places: int,
        sense: Sense,
        item_names: Iterable[object] | None,
        place_names: Iterable[object] | None,
        partial: bool = False,
    ) -> None:
        self.items, self.places, self.sense, self.partial = items, places, sense, bool(partial)
        self.size = items + places if partial else max(items, places)
        self.item_names = as_names("item", item_names, items)
        self.place_names = as_names("place", place_names, places)


class FlowDistanceQAP(QAP):
    """What :meth:`QAP.from_flow_distance` returns. It holds three matrices, and builds K only on demand.

    The first three arguments are also attributes, padded with zeros to the size.

    Args:
        flow: ``[item, item]``.
        distance: ``[place, place]``.
        linear: ``[item, place]``.
        sense: ``"min"`` or ``"max"``.
        item_names: Names that results use for the items.
        place_names: Names that results use for the places.

    Attributes:
        coordinates: ``[place, axis]`` for drawing, if a file gave the places as points.

    Raises:
        ValueError: If a matrix has the wrong shape or a NaN, or the names do not fit.
    """

    coordinates: Floats | None = None

    def __init__(
        self,
        flow: ArrayLike,
        distance: ArrayLike,
        *,
        linear: ArrayLike | None = None,
        sense: Sense = "min",
        item_names: Iterable[object] | None = None,
        place_names: Iterable[object] | None = None,
    ) -> None:
        worst = forbidding_value(sense)
        flow = _layout_matrix("flow", flow, worst, mask_forbids=False)
        distance = _layout_matrix("distance", distance, worst, mask_forbids=sense == "min")
        self._describe(len(flow), len(distance), sense, item_names, place_names)
        for name, matrix, other in (("distance", distance, flow), ("flow", flow, distance)):
            if np.isinf(matrix).any() and not 0 <= other.min() <= other.max() < np.inf:
                raise ValueError(
                    f"With inf in {name}, the other matrix must be finite and not negative. "
                    "A diagonal counts as 0 only if it is inf throughout."
                )
        shape = (self.items, self.places)
        linear = (
            np.zeros(shape) if linear is None else as_matrix("linear", linear, square=False, forbidden=worst)
        )
        if linear.shape != shape:
            raise ValueError(f"linear must have the shape (items, places) = {shape}, not {linear.shape}.")
        self.flow, self.distance, self.linear = map(self._pad, (flow, distance, linear))

    @property
    def K(self) -> Floats:
        """The Lawler matrix, built anew each time."""
        check_lawler_size(self.size)
        K = weigh(self.distance[:, None, :, None], self.flow[None, :, None, :]).reshape(self.size**2, -1)
        K[np.diag_indices_from(K)] += self.linear.T.ravel()
        return K

    def _value(self, permutation: Indices) -> float:
        quadratic = weigh(self.flow, self.distance[np.ix_(permutation, permutation)]).sum()
        return quadratic + self.linear[np.arange(self.size), permutation].sum()

    def _pad(self, matrix: Floats) -> Floats:
        padded = np.zeros((self.size, self.size))
        padded[: len(matrix), : matrix.shape[1]] = matrix
        padded.flags.writeable = False
        return padded

    def _own_values(self) -> Floats:
        return self.linear + weigh(self.flow.diagonal()[:, None], self.distance.diagonal())

    def _treated(self, treatment: Treatment) -> Self:
        linear = self._as_costs(self._own_values())
        matrices = {
            "flow": self.flow[: self.items, : self.items].copy(),
            "distance": self.distance[: self.places, : self.places].copy(),
        }
        for matrix in matrices.values():
            np.fill_diagonal(matrix, 0)
        # Either matrix may hold the penalties, since many files list the distances in the place of the flows.
        for name, other in (("distance", "flow"), ("flow", "distance")):
            if np.isfinite(matrices[other]).all():
                treated = treat_layout(matrices[other], self._as_costs(matrices[name]), linear, treatment)
                if treated:
                    matrices[name], linear = self._as_costs(treated[0]), treated[1]
                    break
        else:
            if np.isfinite(self.flow.trace() + self.distance.trace()):
                return self
        padded = {name: self._pad(matrix) for name, matrix in matrices.items()}
        return self._with(**padded, linear=self._as_costs(linear))


def _layout_matrix(name: str, values: ArrayLike, worst: float, *, mask_forbids: bool) -> Floats:
    """Flows or distances. People fill a diagonal with ``inf``, or mask it, to say that it has no meaning."""
    matrix = as_matrix(name, values, forbidden=worst)
    if np.isinf(matrix.diagonal()).all():
        matrix = as_matrix(name, matrix, forbidden=worst, ignore_diagonal=True)
    if not mask_forbids and np.isinf(matrix).any():
        # Among flows or a graph's weights, a mask could as well stand for 0. So this call refuses one.
        as_array(name, values)
    return matrix


def weigh(first: Floats, second: Floats) -> Floats:
    """The product, in which a forbidden entry that nothing uses costs nothing."""
    with np.errstate(invalid="ignore"):
        product = first * second
    product[np.isnan(product)] = 0
    return product


def forbidding_value(sense: Sense) -> float:
    """The infinity that is worst in this sense."""
    if sense not in ("max", "min"):
        raise ValueError(f"sense must be 'max' or 'min', not {sense!r}.")
    return np.inf if sense == "min" else -np.inf


def check_lawler_size(size: int) -> None:
    """Refuse to build a K that would fill the memory."""
    if size > MAX_LAWLER_SIZE:
        raise MemoryError(
            f"K for a problem of size {size} would take {8 * size**4 / 1e9:,.1f} GB. "
            f"It is built only up to size {MAX_LAWLER_SIZE}."
        )
