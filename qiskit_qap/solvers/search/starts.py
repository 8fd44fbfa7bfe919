"""The classical start of a sparse matching or of two point sets, which is the same for every method."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy

from qiskit_qap.problems import QAP, PointsQAP, SparseQAP
from qiskit_qap.problems.point_matching import match_points
from qiskit_qap.solvers.result import SolveCall
from qiskit_qap.solvers.search.assignment_kernels import Costs, add_couplings
from qiskit_qap.solvers.search.costs import as_costs
from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.borrowing import borrowed
from qiskit_qap.support.jit import jit

# The temperature of each sweep of an anneal, in units of what an item typically loses at another place.
_TEMPERATURES = np.append(np.geomspace(0.4, 0.05, 400), [0, 0, 0])
# The anneals: this divided by the number of pairs and couplings, within these bounds.
_ANNEAL_WORK, _ANNEALS = 2e7, (6, 40)
# A candidate that costs so many temperatures more than the best so far has too small a chance to be drawn.
_HOPELESS = 5


def good_start(problem: QAP, call: SolveCall) -> Indices | None:
    """A permutation from which to search the bounded ``problem``: the user's, or one that its form offers."""
    if call.start is not None or not isinstance(problem, PointsQAP | SparseQAP):
        return call.start
    # The seed alone decides, and not what has been drawn since, so the controls get the very same start.
    rng = np.random.default_rng(call.rng.bit_generator.seed_seq)  # type: ignore[arg-type]

    def in_time() -> bool:
        return not call.time_limit or call.clock() < call.time_limit / 2

    if isinstance(problem, PointsQAP):
        return problem.complete(match_points(problem, rng, in_time))
    return problem.complete(_match_lists(problem, rng, in_time))


def _match_lists(problem: SparseQAP, rng: np.random.Generator, in_time: Callable[[], bool]) -> Indices:
    """Several short anneals, in which items may stay out. Of each, the parts that gain are kept."""
    costs, items, places = as_costs(problem), problem.pair_items, problem.pair_places
    couplings = scipy.sparse.csr_array(
        (costs.couplings, costs.coupled_pairs, costs.coupling_starts), shape=(len(costs.linear),) * 2
    )

    def anneal(linear: Floats, temperatures: Floats) -> Floats:
        chosen = np.zeros(len(linear))
        _anneal(costs, items, linear.copy(), temperatures, rng, chosen)
        return chosen

    # A first descent, in which a reward places as many items as it can, shows the scale of the costs.
    reward = 1 + np.abs(costs.linear[:-2]).max(initial=0) + abs(couplings).sum(axis=1).max()
    best = anneal(costs.linear - reward, np.zeros(3))
    field = (costs.linear + couplings @ best)[:-2]
    losses = field - np.bincount(items, field * best[:-2], problem.items)[items]
    unit = np.median(losses[losses > 0]) if (losses > 0).any() else 0.0
    linear = costs.linear if problem.partial or not unit else costs.linear - np.median(field) - unit / 2
    best = _fuse(problem, linear, couplings, 0 * best, best)
    for _ in range(int(np.clip(_ANNEAL_WORK / (len(linear) + couplings.nnz), *_ANNEALS))):
        if in_time():
            best = _fuse(problem, linear, couplings, best, anneal(linear, unit * _TEMPERATURES))
    assignment, chosen = np.full(problem.items, -1), np.flatnonzero(best)
    if problem.partial:
        assignment[items[chosen]] = places[chosen]
    else:
        # The items that stayed out must find a place too, while the others keep theirs if they can.
        field = costs.linear + couplings @ best - 2 * unit * best
        rows, columns = scipy.optimize.linear_sum_assignment(field[costs.positions])
        assignment[rows] = columns
    return assignment


def _fuse(
    problem: SparseQAP, linear: Floats, couplings: scipy.sparse.csr_array, old: Floats, new: Floats
) -> Floats:
    """Two matchings, as 0 or 1 for each pair, differ in independent parts. Take the better of each."""
    pairs = np.flatnonzero(old != new)
    items, rows = problem.pair_items[pairs], couplings[pairs]
    first, second = rows[:, pairs].nonzero()
    # Two items belong to one part if their differing pairs are coupled, or share a place.
    ends = (
        np.append(items[first], items),
        np.append(items[second], problem.items + problem.pair_places[pairs]),
    )
    links = scipy.sparse.coo_array((np.ones(len(ends[0])), ends), shape=(problem.items + problem.places,) * 2)
    parts = scipy.sparse.csgraph.connected_components(links, directed=False)[1][items]
    changes = np.bincount(parts, (new - old)[pairs] * (linear[pairs] + rows @ (old + new) / 2))
    fused, taken = old.copy(), pairs[changes[parts] < 0]
    fused[taken] = new[taken]
    return fused


@jit()
def _anneal(
    costs: Costs,
    pair_items: Indices,
    field: Floats,
    temperatures: Floats,
    rng: np.random.Generator,
    chosen: Floats,
) -> None:
    """From the empty matching, let each item in turn draw a candidate or none, and evict whoever holds it.

    ``field`` starts as the linear costs, and ``chosen`` ends as 1 for each pair of the matching.
    """
    costs, field = borrowed((costs, field))
    none = len(field) - 1
    field[none], at_item, at_place = 0, np.full(costs.items, none), np.full(costs.places, none)
    for temperature in temperatures:
        for item in range(costs.items):
            old, new, lowest = at_item[item], none, -temperature * rng.standard_exponential()
            for pair in range(costs.candidate_starts[item], costs.candidate_starts[item + 1]):
                cost = field[pair] - (0 if pair == old else field[at_place[costs.candidates[pair]]])
                if cost < lowest + _HOPELESS * temperature:
                    cost -= temperature * rng.standard_exponential()
                    if cost < lowest:
                        new, lowest = pair, cost
            if new != old:
                evicted = none if new == none else at_place[costs.candidates[new]]
                for pair, joins in ((old, 0), (evicted, 0), (new, 1)):
                    if pair != none:
                        at_item[pair_items[pair]] = at_place[costs.candidates[pair]] = pair if joins else none
                        chosen[pair] = joins
                        add_couplings(costs, field, pair, 2.0 * joins - 1)
