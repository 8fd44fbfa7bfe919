"""Annealing over assignments: a sub-problem rearranges a few items on the places that they hold."""

from __future__ import annotations

import numpy as np

from qiskit_qap.problems import QAP, FlowDistanceQAP, PointsQAP, ProblemBatch, Proposals, SparseQAP
from qiskit_qap.solvers.search import assignment_kernels as kernels
from qiskit_qap.solvers.search.costs import as_assignment, as_costs, field_at
from qiskit_qap.solvers.search.effort import candidate_count
from qiskit_qap.solvers.search.greedy import LARGEST_RANDOM_START, greedy_assignment
from qiskit_qap.support import Floats, Indices

# Bounds the memory of all chains together, each of which has a field.
_MOST_FIELD_ENTRIES = 10_000_000
# In each round, a chain gets one sub-problem for every so many items. With more, a move would too often
# displace the items of the same round's other sub-problems.
_ITEMS_FOR_A_SUBPROBLEM = 40
# Differences below this share of the largest cost are rounding errors.
_ROUNDING = 1e-13
# What a sub-problem's first item pays for staying, in typical steps.
_STAY_PENALTY = 1.4


class AssignmentSearch:
    """The :class:`~qiskit_qap.solvers.search.decomposition.Search` for any problem but a tour."""

    def __init__(self, problem: QAP, size: int, rng: np.random.Generator) -> None:
        self._problem, self._size, self._rng = problem, size, rng
        self._matched, self._listed = (
            min(problem.items, problem.places),
            isinstance(problem, PointsQAP | SparseQAP),
        )
        self.greedy = self._listed or (
            problem.size > LARGEST_RANDOM_START and isinstance(problem, FlowDistanceQAP)
        )

    def chains_for(self, round_size: int, subproblems: int) -> float:
        fitting = _MOST_FIELD_ENTRIES / candidate_count(self._problem)
        return min(round_size * _ITEMS_FOR_A_SUBPROBLEM / self._matched, fitting)

    def temperatures(self, subproblems: float) -> tuple[float, float]:
        # A larger problem has more cheap exchanges, so its chains keep moving at a lower temperature. A large
        # matching stays colder still, since heat would only undo its start.
        scale = min(max(25 / self._matched, 0 if self._listed else 0.35), 1)
        return 6.0 * scale, 0.9 * scale

    def start(self, chains: int, given: Indices | None = None) -> None:
        self._costs = as_costs(self._problem, given)
        if given is not None or (self.greedy and not self._listed):
            places = greedy_assignment(self._costs) if given is None else given.copy()
            first = start_chains(self._costs, places[None])
            copies: list[np.ndarray] = [np.repeat(array, chains, axis=0) for array in first]
            self.chains = kernels.Chains(*copies)
        else:
            starts = np.array([self._rng.permutation(self._problem.size) for _ in range(chains)])
            self.chains = start_chains(self._costs, starts)
        self._tolerance, self._ceiling = rounding_error(self.chains), np.inf
        if self._costs.form == kernels.POINTS:
            self._ceiling = self._costs.linear[-2] / 2
        elif (softened := self._problem.softened()) is not self._problem:
            # Only a step that meets a penalty can cost more than twice the range of the softened field.
            self._ceiling = 2 * float(np.ptp(field_at(as_costs(softened), self.chains.places[0])))
        self._step, self._step_measured_at = 0.0, np.inf

    def pose(self, allowances: Floats) -> ProblemBatch:
        self._measure_step()
        count, self._allowances = len(allowances), self._step * allowances
        self.items = np.empty((count, self._size), dtype=np.intp)
        bounds = (self._allowances, self._tolerance, self._ceiling)
        holders = holders_of(self.chains.places) if self._costs.has_candidates else self.chains.places
        kernels.choose_items(self._costs, self.chains, holders, *bounds, self._rng, self.items)
        self.slots = self.chains.places[np.arange(count)[:, None] % len(self.chains.places), self.items]
        K, self.stay_penalty = np.zeros((count, self._size**2, self._size**2)), _STAY_PENALTY * self._step
        kernels.extract(
            self._costs, self.chains, self.items, self.slots, self.stay_penalty, self._allowances, K
        )
        return ProblemBatch(K, np.full(count, -1.0))

    def apply(self, proposals: Proposals) -> int:
        posed, shots = (self.items, self.slots), (proposals.assignments, proposals.kept)
        return kernels.apply_shots(
            self._costs, self.chains, *posed, *shots, self.stay_penalty, self._allowances
        )

    def assignment(self, state: Indices) -> Indices:
        return as_assignment(self._problem, self._costs, state)

    def _measure_step(self) -> None:
        """Measure the typical uphill step, the unit of all temperatures, at each new record.

        Measured at a record, it depends neither on the temperature nor on the proposer.
        """
        leader = self.chains.best_cost.argmin()
        if self.chains.best_cost[leader] < self._step_measured_at - self._tolerance:
            self._step_measured_at = self.chains.best_cost[leader]
            places = self.chains.places[leader]
            state = (places, holders_of(places), self.chains.field[leader])
            self._step = (
                kernels.typical_step(self._costs, *state, self._tolerance, self._ceiling) or self._step
            )


def start_chains(costs: kernels.Costs, starts: Indices) -> kernels.Chains:
    """A chain at each row of ``starts``."""
    field = np.array([field_at(costs, places) for places in starts])
    chains = kernels.Chains(starts, field, np.empty(len(starts)), starts.copy(), np.full(len(starts), np.inf))
    for chain in range(len(starts)):
        kernels.note_cost(costs, chains, chain)
    return chains


def rounding_error(chains: kernels.Chains) -> float:
    """The difference of two costs below which they tie."""
    return _ROUNDING * float(np.abs(chains.field[0]).max())


def holders_of(places: Indices) -> Indices:
    """The item at each place, for one permutation or for rows of them."""
    holders = np.empty_like(places)
    np.put_along_axis(holders, places, np.arange(places.shape[-1]), axis=-1)
    return holders
