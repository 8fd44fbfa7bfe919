"""Taillard's robust tabu search, the classical baseline for assignment problems.

Each step makes the exchange of two items i and j that minimises

    cost(p with i and j exchanged) - cost(p)

among those that are not tabu. An exchange is tabu if it would return both items to places that they left
recently. One that sets a new record, or that brings back a long neglected pair, goes before all others.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from qiskit_qap.problems import QAP, TSP
from qiskit_qap.solvers.baselines import as_layout
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import Result, SolveCall, WorkDone
from qiskit_qap.solvers.search.assignment_kernels import Chains, Costs, move, note_cost, swap_cost
from qiskit_qap.solvers.search.assignments import as_costs, rounding_error, start_chains
from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.borrowing import borrowed
from qiskit_qap.support.jit import jit

_METHOD = "robust tabu search (no circuit)"
# An item may not return to a place for a random number of steps, up to so many times n.
_LONGEST_BAN = 8
# A pair of item and place that has been unused for so many times n^2 steps is brought back at any cost.
_NEGLECT = 5
_DEFAULT_STEPS_FOR_AN_ITEM = 2_000
# A step counts as n^2 units of work. These bound a default run, and the work between looks at the clock.
_DEFAULT_WORK, _WORK_AT_ONCE = 2 * 10**9, 2 * 10**6
# Beyond this size a single step takes a tenth of a second, and a first descent would take minutes.
_LARGEST = 3_000


def tabu_search(call: SolveCall) -> Result:
    """Make the cheapest exchange of two items that undoes no recent one. On a tour it reverses nothing."""
    problem, bounded, work = call.problem, call.problem.bounded(), WorkDone(starts=1)
    if problem.size > _LARGEST:
        raise ValueError(f"Tabu search is too slow beyond size {_LARGEST:,}. For a tour, use fast-tsp.")
    if isinstance(bounded, TSP):
        bounded = QAP.from_flow_distance(*as_layout(bounded, _METHOD)[:2])
    n, costs = bounded.size, as_costs(bounded)
    if call.start is None:
        start = call.rng.permutation(n)
    else:
        start = problem.tour(call.start) if isinstance(problem, TSP) else call.start.copy()
    chain = start_chains(costs, start[None])
    banned_until, tolerance = -call.rng.permutation(n * n).reshape(n, n), rounding_error(chain)
    steps = None if call.time_limit else max(min(_DEFAULT_STEPS_FOR_AN_ITEM * n, _DEFAULT_WORK // n**2), n)
    budget = SearchBudget(steps, call.time_limit, call.clock)

    def attempts() -> Iterator[tuple[Indices, int]]:
        while True:
            draws = call.rng.random((budget.allow(max(_WORK_AT_ONCE // (n + 10) ** 2, 1)), 2))
            bans = _LONGEST_BAN * n * draws**3
            _make_steps(
                costs, chain, banned_until, budget.used, bans, tolerance, bounded.items, bounded.places
            )
            work.moves += len(draws)
            yield problem.assignment(chain.best[0]) if isinstance(problem, TSP) else chain.best[0], len(draws)

    return call.run_until_spent(budget, attempts(), _METHOD, work)


@jit()
def _make_steps(
    costs: Costs,
    chain: Chains,
    banned_until: Indices,
    done: int,
    bans: Floats,
    tolerance: float,
    items: int,
    real_places: int,
) -> None:
    """One step for each row of ``bans``, which says for how long its two items may not return.

    Only the first ``items`` and ``real_places`` are the problem's own. Exchanges among the others, which pad
    it, would change nothing.
    """
    costs, chain = borrowed((costs, chain))
    places, field = chain.places[0], chain.field[0]
    n, cost = len(places), note_cost(costs, chain, 0)
    for step, (first_ban, second_ban) in enumerate(bans, done + 1):
        first, second, cheapest, forced = 0, 0, np.inf, False
        record, long_ago = chain.best_cost[0] - cost - tolerance, step - _NEGLECT * n * n
        for i in range(n):
            for j in range(min(i, items)):
                if min(places[i], places[j]) >= real_places:
                    continue
                change = swap_cost(costs, places, field, i, j)
                until = min(banned_until[i, places[j]], banned_until[j, places[i]])
                urgent = until < long_ago or change < record
                if (urgent and not forced) or (
                    change < cheapest and urgent == forced and (urgent or until < step)
                ):
                    first, second, cheapest, forced = i, j, change, urgent
        a, b = places[first], places[second]
        banned_until[first, a], banned_until[second, b] = step + int(first_ban), step + int(second_ban)
        move(costs, places, field, first, b)
        move(costs, places, field, second, a)
        cost = note_cost(costs, chain, 0)
