"""Taillard's robust tabu search, the classical baseline for assignment problems.

Each step makes the exchange of two items i and j that minimises

    cost(p with i and j exchanged) - cost(p)

among those that are not tabu. An exchange is tabu if it would return both items to places that they left
recently. One that sets a new record, or that brings back a long neglected pair, goes before all others.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from qiskit_qap.problems import QAP, TSP, PointsQAP, SparseQAP
from qiskit_qap.solvers.baselines import as_layout
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import Result, SolveCall, WorkDone
from qiskit_qap.solvers.search.assignment_kernels import (
    POINTS,
    Chains,
    Costs,
    matters,
    move,
    note_cost,
    pair_index,
    partner,
    partner_count,
    swap_cost,
)
from qiskit_qap.solvers.search.assignments import holders_of, rounding_error, start_chains
from qiskit_qap.solvers.search.costs import as_assignment, as_costs
from qiskit_qap.solvers.search.starts import good_start
from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.borrowing import borrowed
from qiskit_qap.support.jit import jit

_METHOD = "robust tabu search (no circuit)"
# An item may not return to a place for a random number of steps, up to so many times n.
_LONGEST_BAN = 8
# A pair of item and place that has been unused for so many times n^2 steps is brought back at any cost.
_NEGLECT = 5
_DEFAULT_STEPS_FOR_AN_ITEM = 2_000
# A step counts as a unit of work for each pair of an item and a place. These bound a default run, and the
# work between looks at the clock.
_DEFAULT_WORK, _WORK_AT_ONCE = 2 * 10**9, 2 * 10**6
# A listed pair counts so many times, since its costs must be looked up.
_WORK_OF_A_LISTED_PAIR = 20
# Beyond this size a layout's single step takes a tenth of a second, and a first descent would take minutes.
_LARGEST = 3_000


def tabu_search(call: SolveCall) -> Result:
    """Make the cheapest exchange of two items that undoes no recent one. On a tour it reverses nothing."""
    problem, bounded, work = call.problem, call.problem.bounded(), WorkDone(starts=1)
    if problem.size > _LARGEST and not isinstance(problem, SparseQAP | PointsQAP):
        raise ValueError(f"Tabu search is too slow beyond size {_LARGEST:,}. For a tour, use fast-tsp.")
    if isinstance(bounded, TSP):
        bounded = QAP.from_flow_distance(*as_layout(bounded, _METHOD)[:2])
    start = good_start(bounded, call)
    if start is not None and isinstance(problem, TSP):
        start = problem.tour(start)
    n, costs = min(bounded.items, bounded.places), as_costs(bounded, start)
    chain = start_chains(costs, (call.rng.permutation(bounded.size) if start is None else start.copy())[None])
    if costs.form >= POINTS:
        work.start_objective = problem.objective(as_assignment(bounded, costs, chain.best[0]))
    banned_until, tolerance = -call.rng.permutation(len(costs.linear)), rounding_error(chain)
    step_work = len(costs.linear) * (1 if costs.form < POINTS else _WORK_OF_A_LISTED_PAIR)
    steps = (
        None if call.time_limit else max(min(_DEFAULT_STEPS_FOR_AN_ITEM * n, _DEFAULT_WORK // step_work), n)
    )
    budget = SearchBudget(steps, call.time_limit, call.clock)

    def attempts() -> Iterator[tuple[Indices, int]]:
        while True:
            draws = call.rng.random(
                (budget.allow(max(_WORK_AT_ONCE // int((step_work**0.5 + 10) ** 2), 1)), 2)
            )
            bans = _LONGEST_BAN * n * draws**3
            _make_steps(costs, chain, holders_of(chain.places[0]), banned_until, budget.used, bans, tolerance)
            work.moves += len(draws)
            best = as_assignment(bounded, costs, chain.best[0])
            yield problem.assignment(best) if isinstance(problem, TSP) else best, len(draws)

    return call.run_until_spent(budget, attempts(), _METHOD, work)


@jit()
def _make_steps(
    costs: Costs,
    chain: Chains,
    holders: Indices,
    banned_until: Indices,
    done: int,
    bans: Floats,
    tolerance: float,
) -> None:
    """One step for each row of ``bans``, which says for how long its two items may not return."""
    costs, chain, holders = borrowed((costs, chain, holders))
    places, field = chain.places[0], chain.field[0]
    for step, (first_ban, second_ban) in enumerate(bans, done + 1):
        first, second, cheapest, forced = 0, 0, np.inf, False
        record, long_ago = chain.best_cost[0] - chain.cost[0] - tolerance, step - _NEGLECT * len(field)
        for i in range(costs.items):
            # Without lists of candidates, each exchange is met from the later of its two items.
            for k in range(partner_count(costs, i) if costs.has_candidates else i):
                j = partner(costs, holders, i, k)
                a, b = places[i], places[j]
                if i == j or not matters(costs, i, a, b):
                    continue
                change = swap_cost(costs, places, field, i, j)
                until = banned_until[pair_index(costs, i, b)]
                if matters(costs, j, b, a):
                    until = min(until, banned_until[pair_index(costs, j, a)])
                urgent = until < long_ago or change < record
                if (urgent and not forced) or (
                    change < cheapest and urgent == forced and (urgent or until < step)
                ):
                    first, second, cheapest, forced = i, j, change, urgent
        a, b = places[first], places[second]
        banned_until[pair_index(costs, first, a)] = step + int(first_ban)
        banned_until[pair_index(costs, second, b)] = step + int(second_ban)
        holders[a], holders[b] = second, first
        move(costs, places, field, first, b)
        move(costs, places, field, second, a)
        note_cost(costs, chain, 0)
