"""The loop of the decomposition: pose sub-problems, sample them, accept moves, and cool down.

Several chains anneal side by side. Now and then the worst gives way to a copy of one of the best.
"""

from __future__ import annotations

import math
from typing import Any, Protocol

import numpy as np

from qiskit_qap.problems import TSP, ProblemBatch, Proposals
from qiskit_qap.solvers.planning import search_budget
from qiskit_qap.solvers.result import Progress, Round
from qiskit_qap.solvers.search.assignments import AssignmentSearch
from qiskit_qap.solvers.search.starts import good_start
from qiskit_qap.solvers.search.tours import TourSearch
from qiskit_qap.solvers.shots import MOST_SHOTS_AT_ONCE, ShotSource
from qiskit_qap.support import Floats, Indices

# The sub-problems in a round. The simulator runs 16 side by side, and 64 keep several threads busy.
_SMALL_ROUND, _LARGE_ROUND = 16, 64
# A budget of more sub-problems than this gets large rounds.
_LARGE_BUDGET = 20_000
# A small budget is still spread over so many rounds, since each round builds on the moves of the one before.
_FEWEST_ROUNDS = 24
# The share of the budget, at its end, in which the temperature falls to zero.
_QUENCH = 0.1
# How often each chain is replaced in a whole search, on average.
_REPLACEMENTS = 2
# A replacement is a copy of one of this share of the chains, the best ones.
_COPIED_SHARE = 1 / 3
# The number of chains is chosen anew after so many rounds, and then whenever the rounds have doubled.
_FIRST_REVIEW = 4


class Search(Protocol):
    """Several chains, each an assignment that moves only to what a shot proposes.

    Attributes:
        greedy: Whether the chains start from a greedy construction, and not at random.
        chains: A named tuple of arrays whose first axis is the chain. Its ``best`` is each chain's best
            state, and ``best_cost`` the objective there, signed so that lower is better.
    """

    greedy: bool
    chains: Any

    def chains_for(self, round_size: int, subproblems: int) -> float:
        """The chains that suit a search with such rounds, and so many sub-problems in all."""

    def temperatures(self, subproblems: float) -> tuple[float, float]:
        """A chain's first and last temperature, in typical uphill steps, if it gets so many sub-problems."""

    def start(self, chains: int, given: Indices | None) -> None:
        """Make the chains, all at the ``given`` assignment if there is one."""

    def pose(self, allowances: Floats) -> ProblemBatch:
        """One sub-problem for each allowance, which says how many typical steps its move may cost."""

    def apply(self, proposals: Proposals) -> int:
        """Make each sub-problem's best move within its allowance. Count the moves."""

    def assignment(self, state: Indices) -> Indices:
        """The assignment that a chain's state stands for."""


class Annealing:
    """One search, whose moves are the shots that ``source`` draws for its sub-problems.

    It goes round by round: :meth:`pose`, then :meth:`accept`, until it is ``finished``.
    """

    def __init__(self, source: ShotSource) -> None:
        self.source, self._call = source, source.call
        self.budget, self._rounds = search_budget(source)
        self._bounded = problem = source.call.problem.bounded()
        kind: Any = TourSearch if isinstance(problem, TSP) else AssignmentSearch
        self._search: Search = kind(problem, source.size, source.call.rng)
        self._cost, self._replacements_due = np.inf, 0.0
        self._planned = 0

    @property
    def start_name(self) -> str:
        return "a classical start" if self._search.greedy else "a random start"

    @property
    def improved(self) -> bool:
        """Whether the best so far beats the best start by more than a rounding error."""
        return not math.isclose(self._cost, self._start_cost, rel_tol=1e-13)

    @property
    def finished(self) -> bool:
        return self.budget.fraction >= 1

    @property
    def assignment(self) -> Indices | None:
        """The best so far, once a shot has been kept."""
        return self._search.assignment(self._best) if self.source.work.kept else None

    def follow(self, planned: Round) -> None:
        """Take the next round's size, and the length of the whole search, from a device's plan."""
        self._planned = planned.subproblems
        self.budget.revise(planned.total)

    def pose(self) -> ProblemBatch:
        """The next round's sub-problems."""
        search, budget, work = self._search, self.budget, self.source.work
        if not work.rounds:
            self._chains = self._chain_count(self._round_size(0))
            search.start(self._chains, good_start(self._bounded, self._call))
            self._note_record()
            self._start_cost = self._cost
            work.subproblem_size, work.start_objective = self.source.size, self._objective
            work.starts = 1 if search.greedy or self._call.start is not None else self._chains
        count = budget.allow(self.source.allow(self._round_size(work.rounds)))
        return search.pose(self._temperature() * self._call.rng.standard_exponential(count))

    def accept(self, proposals: Proposals) -> None:
        """Make the moves that the round's shots propose."""
        budget, work, count = self.budget, self.source.work, len(proposals.kept)
        work.moves += self._search.apply(proposals)
        self._note_record()
        work.subproblems, work.rounds, before = work.subproblems + count, work.rounds + 1, budget.fraction
        budget.spend(count)
        if self._planned:
            work.schedule.append(Round(count, budget.expected_total()))
        # Under a time limit, only the pace so far tells how many chains the search can afford.
        elif work.rounds >= _FIRST_REVIEW and work.rounds.bit_count() == 1 and self._rounds is None:
            self._chains = self._chain_count(self._round_size(work.rounds))
        self._call.report(Progress(budget.fraction, self._objective, budget.used))
        self._replace_worst_chains(budget.fraction - before, self._chains)
        # The time limit may also have cut short the shots of the last sub-problem.
        if self.finished and work.stopped == "finished":
            work.stopped = budget.ending

    def _round_size(self, rounds_done: int) -> int:
        if self._planned:
            return self._planned
        total = self.budget.expected_total()
        if self._rounds and self.budget.steps:
            return math.ceil((self.budget.steps - self.budget.used) / max(self._rounds - rounds_done, 1))
        size = _LARGE_ROUND if total > _LARGE_BUDGET else min(max(total // _FEWEST_ROUNDS, 1), _SMALL_ROUND)
        return min(size, max(MOST_SHOTS_AT_ONCE // self.source.shots, 1))

    def _chain_count(self, round_size: int) -> int:
        total = self.budget.expected_total()
        # Each chain must at least reach a local optimum, which takes about n^1.5 / 4 sub-problems.
        affordable = total / (min(self._bounded.items, self._bounded.places) ** 1.5 / 4)
        return max(round(min(self._search.chains_for(round_size, total), round_size, affordable)), 1)

    def _temperature(self) -> float:
        hot, cold = self._search.temperatures(self.budget.expected_total() / len(self._search.chains.best))
        if self.budget.steps is None and not self.budget.fraction:
            # Under a time limit alone, the length of the anneal is unknown until the first rounds are timed.
            return 0.0
        # A device's few rounds each take the temperature of their end, so that the last one is at zero.
        phase = min(self.budget.fraction + self._planned / self.budget.expected_total(), 1)
        return hot * (cold / hot) ** phase * min(1, (1 - phase) / _QUENCH)

    def _note_record(self) -> None:
        chains, problem = self._search.chains, self._call.problem
        leader = chains.best_cost.argmin()
        if (cost := float(chains.best_cost[leader])) < self._cost:
            self._cost, self._best = cost, chains.best[leader].copy()
            if self._bounded is problem:
                self._objective = -problem.sign * cost
            else:
                self._objective = problem.objective(self._search.assignment(self._best))

    def _replace_worst_chains(self, progress: float, count: int) -> None:
        """Leave ``count`` chains, and replace as many of the worst as are due."""
        chains = self._search.chains
        due = self._replacements_due + _REPLACEMENTS * progress * count
        replaced, self._replacements_due = divmod(due, 1)
        staying = max(min(count - int(replaced), len(chains.best)), 1)
        if staying < max(count, len(chains.best)):
            ranking = np.argsort(chains.best_cost, kind="stable")[:staying]
            copied = self._call.rng.choice(ranking[: max(int(_COPIED_SHARE * count), 1)], count - staying)
            self._search.chains = chains._make(array[np.concatenate([ranking, copied])] for array in chains)
