"""Taillard's robust tabu search, the classical baseline for assignment problems."""

from __future__ import annotations

import numpy as np

from qiskit_qap.problems import QAP, TSP
from qiskit_qap.solvers.baselines import as_two_matrices
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import Progress, Result, SolveCall, WorkDone
from qiskit_qap.solvers.search.assignment_kernels import Chains, Costs, move, note_cost, swap_cost
from qiskit_qap.solvers.search.assignments import as_costs, rounding_error, start_chains
from qiskit_qap.solvers.search.compiled import row_kernel
from qiskit_qap.support import Floats, Indices

_METHOD = "robust tabu search (no circuit)"
# An item may not return to a place for up to so many times n steps, and mostly for far fewer.
_LONGEST_BAN = 8
# A pair that has been out of use for so many times n^2 steps is brought back at any cost.
_NEGLECT = 5
# A step compares n^2 / 2 exchanges. These bound the default run, and the time between two looks at the clock.
_DEFAULT_STEPS_FOR_AN_ITEM, _DEFAULT_WORK, _WORK_AT_ONCE = 2_000, 2 * 10**9, 2 * 10**6
# Beyond this a single step takes a tenth of a second, and a first descent would take minutes.
_LARGEST = 3_000


def tabu_search(call: SolveCall) -> Result:
    """Make the cheapest exchange of two items that undoes no recent one. On a tour it reverses nothing."""
    call.refuse_sampling_options(_METHOD)
    problem, bounded, work = call.problem, call.problem.bounded(), WorkDone(starts=1)
    if problem.size > _LARGEST:
        raise ValueError(f"Tabu search is too slow beyond size {_LARGEST:,}. For a tour, use fast-tsp.")
    if isinstance(bounded, TSP):
        bounded = QAP.from_flow_distance(*as_two_matrices(bounded, _METHOD))
    n, costs = bounded.size, as_costs(bounded)
    chain = start_chains(costs, call.rng.permutation(n)[None])
    banned_until, ties = -call.rng.permutation(n * n).reshape(n, n), rounding_error(chain)
    steps = None if call.time_limit else max(min(_DEFAULT_STEPS_FOR_AN_ITEM * n, _DEFAULT_WORK // n**2), n)
    budget = SearchBudget(steps, call.time_limit, call.clock)

    def best() -> Indices:
        return problem.assignment(chain.best[0]) if isinstance(problem, TSP) else chain.best[0]

    with work.keeping_best(has_answer=lambda: True):
        while budget.fraction < 1:
            draws = call.rng.random((budget.allow(max(_WORK_AT_ONCE // (n + 10) ** 2, 1)), 2))
            bans = _LONGEST_BAN * n * draws**3
            _make_steps(costs, chain, banned_until, budget.used, bans, ties, bounded.items, bounded.places)
            budget.spend(len(draws))
            work.moves = budget.used
            call.report(Progress(budget.fraction, problem.objective(best()), budget.used))
        work.stopped = budget.ending
    return Result(problem=problem, assignment=best(), method=_METHOD, **vars(work))


@row_kernel
def _make_steps(
    costs: Costs,
    chain: Chains,
    banned_until: Indices,
    done: int,
    bans: Floats,
    ties: float,
    items: int,
    real_places: int,
) -> None:
    """One step for each row of ``bans``, which says for how long its two items may not return.

    Exchanges among the idle items, or among the places of those left out, would change nothing.
    """
    places, field = chain.places[0], chain.field[0]
    n, cost = len(places), note_cost(costs, chain, 0)
    for step in range(done + 1, done + 1 + len(bans)):
        first, second, cheapest, forced = 0, 0, np.inf, False
        record, long_ago = chain.best_cost[0] - cost - ties, step - _NEGLECT * n * n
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
        banned_until[first, a] = step + int(bans[step - done - 1, 0])
        banned_until[second, b] = step + int(bans[step - done - 1, 1])
        move(costs, places, field, first, b)
        move(costs, places, field, second, a)
        cost = note_cost(costs, chain, 0)
