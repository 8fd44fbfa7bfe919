"""Each form of a problem as the arrays that the search over assignments takes."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from qiskit_qap.problems import QAP, FlowDistanceQAP, PointsQAP, SparseQAP
from qiskit_qap.problems.conversions import conflicts
from qiskit_qap.problems.point_matching import misfits
from qiskit_qap.solvers.search.assignment_kernels import LAYOUT, POINTS, SPARSE, TABLE, Costs, move
from qiskit_qap.support import Floats, Indices

# A move of a point updates all candidates. So two sets get about so many, but each point at least the second.
_POINT_CANDIDATES, _CANDIDATES_OF_A_POINT = 3_000, 6


def as_costs(problem: QAP, start: Indices | None = None) -> Costs:
    """A problem without infinite entries. Large point sets get the candidates that suit the ``start``."""
    n, sign, shape = problem.size, -problem.sign, (problem.items, problem.places)
    if isinstance(problem, SparseQAP):
        return _sparse_costs(problem)
    if isinstance(problem, PointsQAP):
        return _point_costs(problem, start)
    if isinstance(problem, FlowDistanceQAP):
        rows = slice(problem.items + 1)
        linear = problem.linear[rows] + np.outer(problem.flow.diagonal()[rows], problem.distance.diagonal())
        flow, distance = sign * problem.flow, problem.distance.copy()
        np.fill_diagonal(flow, 0)
        np.fill_diagonal(distance, 0)
        costs = Costs(LAYOUT, *shape, sign * linear.ravel(), flow, distance, distance.T.copy())
        return (
            costs if problem.items == problem.places else _with_candidates(costs, *np.ones(shape).nonzero())
        )
    K = problem.K.reshape((n,) * 4)
    table = np.add(K.transpose(1, 0, 3, 2), K.transpose(3, 2, 1, 0), order="C")
    table *= sign
    table[conflicts(n, n)] = 0
    return Costs(TABLE, *shape, sign * np.einsum("aiai->ia", K).ravel(), table=table)


def as_assignment(problem: QAP, costs: Costs, state: Indices) -> Indices:
    """In the search of a partial problem, an item at a place that is no candidate counts as left out."""
    if not problem.partial:
        return state
    places = problem.trim(state)
    return np.where(costs.positions[np.arange(costs.items), places] < len(costs.candidates), places, -1)


def field_at(costs: Costs, places: Indices) -> Floats:
    """What each item would cost at each of its places, with all others at their ``places``."""
    if costs.form == TABLE:
        return costs.linear + costs.table[np.arange(len(places)), places].sum(axis=0).ravel()
    if costs.form == LAYOUT:
        rows = slice(costs.items + 1)
        outward, inward = (
            costs.flow[rows] @ costs.distance_back[places],
            costs.flow.T[rows] @ costs.distance[places],
        )
        return costs.linear + outward.ravel() + inward.ravel()
    field, nowhere = costs.linear.copy(), np.full(len(places), costs.places)
    for item in range(costs.items):
        move(costs, nowhere, field, item, places[item])
    return field


def _sparse_costs(problem: SparseQAP) -> Costs:
    sign, items, places = -problem.sign, problem.pair_items, problem.pair_places
    both_ways = (problem.couplings + problem.couplings.T).tocoo()
    rows, columns = both_ways.coords
    apart = (items[rows] != items[columns]) & (places[rows] != places[columns])
    entries = (sign * both_ways.data[apart], (rows[apart], columns[apart]))
    couplings = scipy.sparse.csr_array(entries, shape=(len(items) + 2,) * 2)
    linear = sign * np.append(problem.linear, [0 if problem.partial else problem.unlisted, 0])
    costs = Costs(
        SPARSE,
        problem.items,
        problem.places,
        linear,
        couplings=couplings.data,
        coupled_pairs=couplings.indices.astype(np.intp),
        coupling_starts=couplings.indptr.astype(np.intp),
    )
    return _with_candidates(costs, items, places)


def _point_costs(problem: PointsQAP, start: Indices | None) -> Costs:
    listed = np.ones(problem.linear.shape, dtype=bool)
    count = max(_POINT_CANDIDATES // problem.items, _CANDIDATES_OF_A_POINT)
    if start is not None and count < problem.places:
        placed = np.flatnonzero(start[: problem.items] < problem.places)
        misfit = misfits(*problem.lengths, placed, start[placed])
        misfit[placed, start[placed]] = -np.inf
        np.put_along_axis(listed, misfit.argpartition(count)[:, count:], False, axis=1)
    # No move can make up for so much, so the search never leaves the candidates.
    barrier = 100 * (problem.items + problem.linear.max())
    linear = np.append(-problem.linear[listed], [barrier, 0])
    first, second = (lengths / problem.bandwidth for lengths in problem.lengths)
    return _with_candidates(Costs(POINTS, *listed.shape, linear, first, second), *listed.nonzero())


def _with_candidates(costs: Costs, items: Indices, places: Indices) -> Costs:
    """The costs with these pairs, which are sorted by item, as their candidates."""
    positions: Any = np.full((costs.items, costs.places), len(items), dtype=np.int32)
    positions[items, places] = np.arange(len(items))
    starts = np.searchsorted(items, np.arange(costs.items + 1))
    return costs._replace(
        has_candidates=(True,), candidates=places.copy(), candidate_starts=starts, positions=positions
    )
