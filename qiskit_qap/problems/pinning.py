"""Pins, which fix items at places, and the smaller problem that they leave."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import scipy

from qiskit_qap.problems.checks import Names
from qiskit_qap.problems.conversions import affinity
from qiskit_qap.problems.point_sets import PointsQAP
from qiskit_qap.problems.qap import QAP, FlowDistanceQAP, weigh
from qiskit_qap.problems.sparse import SparseQAP
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Floats, Indices, RunError

#: The place of an item that stays without one, as in an assignment.
NOWHERE = -1


class Remainder:
    """What is left of a problem beside the pins in ``fixed``, and those that its forbidden pairs imply.

    Attributes:
        whole: The problem.
        pins: The place of each pinned item.
        items: The other items, and ``places`` the places that no pin takes.
        problem: The problem of those items and places. It is ``whole`` itself if nothing is pinned, and
            ``None`` if nothing is left to choose.
        offset: What the pins alone add to the objective.
    """

    def __init__(self, whole: QAP, fixed: Mapping[Any, Any] | None = None) -> None:
        self.whole, self.offset = whole, 0.0
        self.pins: dict[int, int] = {}
        self.items, self.places = np.arange(whole.items), np.arange(whole.places)
        self.problem: QAP | None = whole
        pins = {} if fixed is None else _as_pairs(whole, fixed, "fixed")
        self._given = dict(pins)
        if pins:
            self._pin(pins)
        while self.problem is not None and (pins := self._implied_pins(self.problem)):
            self._pin(pins)

    def lift(self, assignment: Indices) -> Indices:
        """The whole problem's assignment, from one of the remaining problem."""
        places = np.full(self.whole.items, NOWHERE)
        places[list(self.pins)] = list(self.pins.values())
        places[self.items] = np.append(self.places, NOWHERE)[assignment]
        return places

    def restrict(self, assignment: Indices) -> Indices | None:
        """The inverse of :meth:`lift`, or ``None`` for an assignment that a forbidden pair rules out."""
        for item, place in self._given.items():
            if assignment[item] != place:
                wanted = self._name(item, place)
                raise ValueError(f"start has {self._name(item, assignment[item])}, but fixed has {wanted}.")
        if any(assignment[item] != place for item, place in self.pins.items()):
            return None
        places = assignment[self.items]
        return np.where(places == NOWHERE, NOWHERE, np.searchsorted(self.places, places))

    def _pin(self, pins: dict[int, int]) -> None:
        self.pins |= pins
        problem = _as_layout(self.whole) if isinstance(self.whole, TSP) else self.whole
        self.items = np.setdiff1d(self.items, list(pins))
        self.places = np.setdiff1d(self.places, list(pins.values()))
        pinned = np.full(problem.items, NOWHERE)
        pinned[list(self.pins)] = list(self.pins.values())
        items = np.flatnonzero(pinned != NOWHERE)
        places = pinned[items]
        if NOWHERE in pins.values() and not problem.partial and len(self.items) < len(self.places):
            raise ValueError("fixed leaves more items without a place than this problem allows.")

        among_pins = _among(problem, items, pinned)
        for clash in np.argwhere(np.isinf(among_pins))[:1]:
            names = " together with ".join(self._name(items[k], places[k]) for k in np.unique(clash).tolist())
            error = ValueError if self._given.keys() >= set(items[clash]) else RunError
            raise error(f"There is no allowed answer with these pins: {names} is forbidden.")
        self.offset = float(among_pins.sum())
        is_left = len(self.items) and len(self.places)
        self.problem = _part(problem, self.items, self.places, pinned) if is_left else None

    def _implied_pins(self, problem: QAP) -> dict[int, int]:
        """The pairs that lie in every assignment without a forbidden pair."""
        if isinstance(problem, TSP) or (allowed := ~problem._forbidden_pairs()).all():
            return {}
        csgraph, graph = scipy.sparse.csgraph, scipy.sparse.csr_array(allowed)
        places = csgraph.maximum_bipartite_matching(graph, perm_type="column")
        if places.min() < 0:
            # Those that an alternating path reaches from a left-over item compete for too few places.
            rivals = csgraph.breadth_first_order(allowed[:, places] & (places >= 0), places.argmin())[0]
            names = ", ".join(
                _label(self.whole.item_names, self.items[k]) for k in sorted(rivals) if k < problem.items
            )
            raise RunError(f"There is no allowed answer. Too few places are allowed for the items {names}.")
        # An item can change its place only along a cycle of items that each take the next one's.
        cycles = csgraph.connected_components(graph[:, places], connection="strong")[1]
        stuck = np.flatnonzero(np.bincount(cycles)[cycles[: problem.items]] == 1)
        targets = np.append(self.places, NOWHERE)[problem.trim(places)[stuck]]
        return dict(zip(self.items[stuck].tolist(), targets.tolist(), strict=True))

    def _name(self, item: int, place: int) -> str:
        where = "no place" if place == NOWHERE else f"place {_label(self.whole.place_names, place)}"
        return f"item {_label(self.whole.item_names, item)} at {where}"


def as_assignment(problem: QAP, given: Any) -> Indices:
    """The place of each item, from places or a mapping, by index or by name, or from a tour by name."""
    if isinstance(given, Mapping):
        pairs = _as_pairs(problem, given, "start")
        for item in sorted(set(range(problem.items)) - pairs.keys())[:1]:
            raise ValueError(f"start has no entry for item {_label(problem.item_names, item)}.")
        given = [pairs[item] for item in range(problem.items)]
    elif isinstance(given, Sequence | np.ndarray) and any(isinstance(each, str) for each in given):
        if not isinstance(problem, TSP):
            return as_assignment(problem, dict(enumerate(given)))
        given = problem.assignment([_index(city, problem.names, problem.cities, "city") for city in given])
    return problem.trim(problem.complete(given))


def _as_pairs(problem: QAP, given: Any, argument: str) -> dict[int, int]:
    """Items and places as indices. An integer is an index, and anything else a name."""
    if not isinstance(given, Mapping):
        raise ValueError(f"{argument} must map items to places, but it is a {type(given).__name__}.")
    pairs: dict[int, int] = {}
    holders: dict[int, int] = {}
    for key, value in given.items():
        item = _index(key, problem.item_names, problem.items, "item")
        unplaced = value is None or (isinstance(value, Integral) and value == NOWHERE)
        place = NOWHERE if unplaced else _index(value, problem.place_names, problem.places, "place")
        if pairs.setdefault(item, place) != place:
            raise ValueError(f"{argument} gives item {_label(problem.item_names, item)} two places.")
        if not unplaced and holders.setdefault(place, item) != item:
            first, second = (_label(problem.item_names, each) for each in (holders[place], item))
            shared = _label(problem.place_names, place)
            raise ValueError(f"{argument} has the items {first} and {second} both at place {shared}.")
    return pairs


def _index(key: Any, names: Names | None, count: int, kind: str) -> int:
    if isinstance(key, Integral) and 0 <= int(key) < count:
        return int(key)
    if not isinstance(key, Integral) and names and str(key) in names:
        return names.index(str(key))
    by_name = f", or a name such as {names[0]!r}" if names else ""
    raise ValueError(f"There is no {kind} {key!r}. Give an index from 0 to {count - 1}{by_name}.")


def _label(names: Names | None, index: int) -> str:
    return repr(names[index]) if names else str(index)


def _as_layout(tour: TSP) -> FlowDistanceQAP:
    """The same objective, with the roads as flows between cities that follow each other."""
    linear = np.zeros((tour.size, tour.size))
    linear[:, 0] += tour.distances[0, 1:]
    linear[:, -1] += tour.distances[1:, 0]
    return FlowDistanceQAP(tour.distances[1:, 1:], np.eye(tour.size, k=1), linear=linear)


def _entries(problem: QAP, item: Any, place: Any, other_item: Any, other_place: Any) -> Floats:
    """Entries of K between different items, for indices that broadcast."""
    if isinstance(problem, FlowDistanceQAP):
        return weigh(problem.flow[item, other_item], problem.distance[place, other_place])
    if isinstance(problem, PointsQAP):
        first, second = problem.lengths
        return affinity(first[item, other_item], second[place, other_place], problem.bandwidth)
    return problem.K[place * problem.size + item, other_place * problem.size + other_item]


def _among(problem: QAP, items: Indices, pinned: Indices) -> Floats:
    """The part of K among the ``items``, each at its ``pinned`` place."""
    if isinstance(problem, SparseQAP):
        pairs, among = problem._chosen(pinned), np.diag(np.full(len(items), problem.unlisted))
        listed = np.searchsorted(items, problem.pair_items[pairs])
        among[np.ix_(listed, listed)] = problem.couplings[pairs][:, pairs] + np.diag(problem.linear[pairs])
        return among
    places = pinned[items]
    among = _entries(problem, items[:, None], places[:, None], items, places)
    np.fill_diagonal(among, problem._own_values()[items, places])
    return among


def _sparse_part(problem: SparseQAP, items: Indices, places: Indices, pinned: Indices) -> SparseQAP:
    pins, couplings = problem._chosen(pinned), problem.couplings
    linear = problem.linear + couplings[pins].sum(axis=0) + couplings[:, pins].sum(axis=1)
    free = np.isin(problem.pair_items, items) & np.isin(problem.pair_places, places)
    vertices = places.searchsorted(problem.pair_places) * len(items) + items.searchsorted(problem.pair_items)
    entries = (couplings + scipy.sparse.diags_array(linear))[free][:, free]
    return SparseQAP.from_lists(
        (len(items), len(places)), problem.sense, vertices[free], entries, problem.unlisted, problem.partial
    )


def _part(problem: QAP, items: Indices, places: Indices, pinned: Indices) -> QAP:
    """The problem of these items and places. Their couplings to the ``pinned`` ones join K's diagonal."""
    if isinstance(problem, SparseQAP):
        return _sparse_part(problem, items, places, pinned)
    free = items[:, None], places
    own_values = problem._own_values()[free]
    for item in np.flatnonzero(pinned != NOWHERE):
        pin = item, pinned[item]
        own_values += _entries(problem, *free, *pin) + _entries(problem, *pin, *free)
    if isinstance(problem, PointsQAP):
        part = PointsQAP(problem.first[items], problem.second[places], problem.bandwidth)
        return part._with(linear=own_values)
    if isinstance(problem, FlowDistanceQAP):
        flow, distance = problem.flow[np.ix_(items, items)], problem.distance[np.ix_(places, places)]
        np.fill_diagonal(flow, 0)
        np.fill_diagonal(distance, 0)
        return FlowDistanceQAP(flow, distance, linear=own_values, sense=problem.sense)
    vertices = (places[:, None] * problem.size + items).ravel()
    K = problem.K[np.ix_(vertices, vertices)]
    np.fill_diagonal(K, own_values.T.ravel())
    return QAP(K, problem.sense)
