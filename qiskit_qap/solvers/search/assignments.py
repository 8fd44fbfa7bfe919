"""Annealing over assignments: a sub-problem rearranges a few items on the places that they hold."""

from __future__ import annotations

import numpy as np

from qiskit_qap.problems import QAP, FlowDistanceQAP, ProblemBatch, Proposals
from qiskit_qap.problems.conversions import conflicts
from qiskit_qap.solvers.search import assignment_kernels as kernels
from qiskit_qap.solvers.search.greedy import LARGEST_RANDOM_START, greedy_assignment
from qiskit_qap.support import Floats, Indices

# Bounds the memory of all chains together, each of which has a field of n^2 entries.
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
        self._costs = as_costs(problem)
        self.greedy = problem.size > LARGEST_RANDOM_START and isinstance(problem, FlowDistanceQAP)

    def chains_for(self, round_size: int, subproblems: int) -> float:
        n = self._problem.size
        return min(round_size * _ITEMS_FOR_A_SUBPROBLEM / n, _MOST_FIELD_ENTRIES / n**2)

    def temperatures(self, subproblems: float) -> tuple[float, float]:
        # A larger problem has more cheap exchanges, so its chains keep moving at a lower temperature.
        scale = min(max(25 / self._problem.size, 0.35), 1)
        return 6.0 * scale, 0.9 * scale

    def start(self, chains: int, given: Indices | None) -> None:
        if self.greedy or given is not None:
            places = greedy_assignment(self._costs) if given is None else given.copy()
            first = start_chains(self._costs, places[None])
            copies: list[np.ndarray] = [np.repeat(array, chains, axis=0) for array in first]
            self.chains = kernels.Chains(*copies)
        else:
            starts = np.array([self._rng.permutation(self._problem.size) for _ in range(chains)])
            self.chains = start_chains(self._costs, starts)
        self._tolerance, self._ceiling = rounding_error(self.chains), np.inf
        if (softened := self._problem.softened()) is not self._problem:
            # Only a step that meets a penalty can cost more than twice the range of the softened field.
            self._ceiling = 2 * float(np.ptp(_field(as_costs(softened), self.chains.places[0])))
        self._step, self._step_measured_at = 0.0, np.inf

    def pose(self, allowances: Floats) -> ProblemBatch:
        self._measure_step()
        count, self._allowances = len(allowances), self._step * allowances
        self.items = np.empty((count, self._size), dtype=np.intp)
        bounds = (self._allowances, self._tolerance, self._ceiling)
        kernels.choose_items(self._costs, self.chains, *bounds, self._rng, self.items)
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
        return state

    def _measure_step(self) -> None:
        """Measure the typical uphill step, the unit of all temperatures, at each new record.

        Measured at a record, it depends neither on the temperature nor on the proposer.
        """
        leader = self.chains.best_cost.argmin()
        if self.chains.best_cost[leader] < self._step_measured_at - self._tolerance:
            self._step_measured_at = self.chains.best_cost[leader]
            state = (self.chains.places[leader], self.chains.field[leader])
            self._step = (
                kernels.typical_step(self._costs, *state, self._tolerance, self._ceiling) or self._step
            )


def as_costs(problem: QAP) -> kernels.Costs:
    """A problem without infinite entries, in the form that the kernels take."""
    n, sign = problem.size, -problem.sign
    if isinstance(problem, FlowDistanceQAP):
        own = np.outer(problem.flow.diagonal(), problem.distance.diagonal())
        flow, distance = sign * problem.flow, problem.distance.copy()
        np.fill_diagonal(flow, 0)
        np.fill_diagonal(distance, 0)
        return kernels.Costs(
            sign * (problem.linear + own), flow, distance, distance.T.copy(), np.empty((0,) * 4)
        )
    K = problem.K.reshape((n,) * 4)
    table = np.add(K.transpose(1, 0, 3, 2), K.transpose(3, 2, 1, 0), order="C")
    table *= sign
    table[conflicts(n, n)] = 0
    linear = np.ascontiguousarray(sign * problem.K.diagonal().reshape(n, n).T)
    unused = np.empty((0, 0))
    return kernels.Costs(linear, unused, unused, unused, table)


def start_chains(costs: kernels.Costs, starts: Indices) -> kernels.Chains:
    """A chain at each row of ``starts``."""
    field = np.array([_field(costs, places) for places in starts])
    chains = kernels.Chains(starts, field, starts.copy(), np.full(len(starts), np.inf))
    for chain in range(len(starts)):
        kernels.note_cost(costs, chains, chain)
    return chains


def rounding_error(chains: kernels.Chains) -> float:
    """The difference of two costs below which they tie."""
    return _ROUNDING * float(np.abs(chains.field[0]).max())


def _field(costs: kernels.Costs, places: Indices) -> Floats:
    """``[item, place]``: what an item would cost at a place, with all others at their ``places``."""
    if costs.table.size:
        return costs.linear + costs.table[np.arange(len(places)), places].sum(axis=0)
    return costs.linear + costs.flow @ costs.distance_back[places] + costs.flow.T @ costs.distance[places]
