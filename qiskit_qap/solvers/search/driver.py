"""The loop of the decomposition: pose sub-problems, sample them, accept moves, cool down and start again.

An anneal is a race. It starts several chains at random, and drops the worst as it cools, until one is left.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from qiskit_qap.problems import TSP, ProblemBatch, Proposals
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import Progress, SolveCall, WorkDone
from qiskit_qap.solvers.search.assignments import AssignmentSearch
from qiskit_qap.solvers.search.tours import TourSearch
from qiskit_qap.solvers.shots import ShotSource
from qiskit_qap.support import Floats, Indices

# The simulator runs 16 problems side by side. Larger rounds keep its threads busy, but the sub-problems of
# one chain then go stale, as earlier moves of the round overtake them.
_SMALL_ROUND, _LARGE_ROUND, _LARGE_BUDGET, _FEWEST_ROUNDS = 16, 64, 20_000, 8
# The last part of an anneal, in which the temperature falls to zero.
_QUENCH = 0.1


class Search(Protocol):
    """Several chains, each an assignment that moves only to what a shot proposes.

    Attributes:
        anneal_length: The fewest sub-problems that are worth an anneal of their own.
        most_chains: The chains with which an anneal starts, if the budget allows.
        temperatures: The first and the last temperature of an anneal, in units of a typical uphill step.
        chains: A named tuple of arrays whose first axis is the chain. Its ``best_cost`` is each chain's best
            objective, signed so that lower is better.
    """

    anneal_length: int
    most_chains: int
    temperatures: tuple[float, float]
    chains: Any

    def restart(self, chains: int) -> None:
        """Begin at random assignments."""

    def pose(self, count: int) -> ProblemBatch:
        """Sub-problems of the chains in turn."""

    def apply(self, proposals: Proposals, allowances: Floats) -> int:
        """Make each sub-problem's best move that costs at most so many typical steps. Count the moves."""

    def best_assignment(self, chain: int) -> Indices:
        """The best assignment that a chain has had."""


def decompose(
    source: ShotSource, call: SolveCall, size: int, budget: SearchBudget, work: WorkDone
) -> Indices:
    """The best assignment that annealing finds, with moves from sub-problems of ``size`` items."""
    problem, rng = call.problem, call.rng
    search: Search = (
        TourSearch(problem, size, rng) if isinstance(problem, TSP) else AssignmentSearch(problem, size, rng)
    )
    work.subproblem_size = size
    record = (np.inf, np.arange(problem.size))
    with work.keeping_best(has_answer=lambda: work.kept > 0):
        for count, temperature in _rounds(search, problem.size, budget, work):
            count = source.allow(count)
            proposals = source.draw(search.pose(count))
            work.moves += search.apply(proposals, temperature * rng.standard_exponential(count))
            leader = search.chains.best_cost.argmin()
            if search.chains.best_cost[leader] < record[0]:
                record = (float(search.chains.best_cost[leader]), search.best_assignment(leader))
            work.subproblems += count
            budget.spend(count)
            call.report(Progress(budget.fraction, -problem.sign * record[0], budget.used))
        work.stopped = "time limit" if source.cut_short else budget.ending
    return record[1]


def _rounds(search: Search, n: int, budget: SearchBudget, work: WorkDone) -> Iterator[tuple[int, float]]:
    """Start and thin the chains, and yield each round's number of sub-problems and its temperature."""
    hot, cold = search.temperatures
    while budget.fraction < 1:
        used_before, fraction_before, phase = budget.used, budget.fraction, 0.0
        chains = _affordable_chains(search, n, budget.expected_total() - used_before)
        search.restart(chains)
        work.starts += chains
        while phase < 1:
            yield _round_size(budget), hot * (cold / hot) ** phase * min(1, (1 - phase) / _QUENCH)
            # What is left is shared among a whole number of anneals, so that the last one ends cold too.
            available = budget.expected_total() - used_before
            anneals = max(available // search.anneal_length, 1)
            phase = min(anneals * (budget.fraction - fraction_before) / (1 - fraction_before), 1)
            _keep_leaders(search, round(_affordable_chains(search, n, available) ** (1 - phase)))


def _affordable_chains(search: Search, n: int, subproblems: int) -> int:
    """A chain needs a first descent before its cost says anything about its prospects."""
    return min(max(int(subproblems / (2 * n**1.5)), 1), search.most_chains)


def _round_size(budget: SearchBudget) -> int:
    if budget.steps is None or budget.steps > _LARGE_BUDGET:
        return budget.allow(_LARGE_ROUND)
    return budget.allow(min(max(budget.steps // _FEWEST_ROUNDS, 1), _SMALL_ROUND))


def _keep_leaders(search: Search, count: int) -> None:
    if count < len(search.chains.best_cost):
        leaders = np.argsort(search.chains.best_cost, kind="stable")[:count]
        search.chains = search.chains._make(array[leaders] for array in search.chains)
