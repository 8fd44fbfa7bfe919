"""Taking shots from a proposer: checked, counted, and in portions that respect the time limit."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qiskit_qap.problems import ProblemBatch, Proposals, Proposer, Traits
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import SolveCall, WorkDone
from qiskit_qap.support import Indices

# A proposer cannot be stopped within a call, so calls start small and grow by this factor as its pace shows.
_GROWTH = 4
# A backend may take a second for each shot, and the others take microseconds.
_FIRST_SHOTS, _FIRST_SHOTS_ON_A_BACKEND = 2**14, 16
# Bounds the memory of a call.
_MOST_SHOTS_AT_ONCE = 2**18


class ShotSource:
    """A proposer with its shots and seed settled, which adds what it does to ``work``.

    Attributes:
        shots: For each problem.
        widest_batch: The most problems whose shots are worth holding at once.
        cut_short: Whether the time limit left a problem with fewer shots.
    """

    def __init__(
        self, proposer: Proposer, call: SolveCall, shots: int, work: WorkDone, traits: Traits
    ) -> None:
        self._proposer, self._call, self._work, self._traits = proposer, call, work, traits
        self.shots, self.widest_batch, self.cut_short = shots, max(_MOST_SHOTS_AT_ONCE // shots, 1), False
        self._first_shots = _FIRST_SHOTS if traits.fast else _FIRST_SHOTS_ON_A_BACKEND
        # Each call to a device is a job that queues and is paid for, so it is never split.
        self._timed = bool(call.time_limit) and not traits.paid
        self._largest_batch = 0

    def allow(self, problems: int) -> int:
        """As many of ``problems`` as the next batch may hold."""
        # Where that is free, batches grow without a limit too, so that an ample one changes no answer.
        if self._timed or (self._traits.fast and self._call.rounds is None):
            return max(min(problems, _GROWTH * self._largest_batch), 1)
        return problems

    def draw(self, batch: ProblemBatch) -> Proposals:
        """Candidates for each problem of ``batch``."""
        self._largest_batch = max(self._largest_batch, len(batch))
        # A larger batch has been sized by the pace of the ones before it.
        if self._timed and len(batch) == 1 and self.shots > self._first_shots:
            if self._call.decode == "shots":
                return self._draw_in_portions(batch)
            if self._call.shots:
                return self._decode_growing_samples(batch)
        return self._propose(batch, self.shots if self._call.decode == "shots" else self._call.shots)

    def _draw_in_portions(self, batch: ProblemBatch) -> Proposals:
        """The different candidates among one problem's shots, or among those for which there is time."""
        budget = SearchBudget(self.shots, self._call.time_limit, self._call.clock)
        found, portion = np.empty((0, batch.size), dtype=np.intp), self._first_shots
        while budget.fraction < 1:
            portion = budget.allow(portion)
            proposals = self._propose(batch, portion)
            found = distinct(np.concatenate([found, proposals.assignments[proposals.kept]]))
            if proposals.kept.size < portion:
                # It has listed all that it has.
                break
            budget.spend(portion)
            self.cut_short = budget.ending != "finished"
            portion = min(_GROWTH * portion, _MOST_SHOTS_AT_ONCE)
        return Proposals(found[None], np.ones((1, len(found)), dtype=bool))

    def _decode_growing_samples(self, batch: ProblemBatch) -> Proposals:
        """The assignment from the marginals of the largest sample for which there is time."""
        budget, shots = SearchBudget(None, self._call.time_limit, self._call.clock), self._first_shots
        while True:
            proposals = self._propose(batch, shots)
            budget.spend(shots)
            self.cut_short = shots < self.shots
            larger = budget.allow(min(_GROWTH * shots, self.shots))
            if larger <= shots:
                return proposals
            shots = larger

    def _propose(self, batch: ProblemBatch, shots: int | None) -> Proposals:
        """The proposer's answers, checked, since compiled code will index with them."""
        method = "propose" if self._call.decode == "shots" else "decode_marginals"
        proposals = getattr(self._proposer, method)(batch, shots=shots, seed=self._call.rng)
        kept = np.ascontiguousarray(proposals.kept, dtype=bool)
        assignments = np.ascontiguousarray(proposals.assignments, dtype=np.intp)
        fits = kept.ndim == 2 and len(kept) == len(batch) and assignments.shape == (*kept.shape, batch.size)
        if not fits or (np.sort(assignments[kept]) != np.arange(batch.size)).any():
            raise ValueError(
                f"{self._proposer.name} must propose permutations, as an array [problem, shot, item]."
            )
        checked = replace(proposals, assignments=assignments, kept=kept)
        self._work.add(checked)
        # A search on the built-in simulator takes millions of shots, which are as easily taken again.
        few = self._work.subproblem_size is None and self._work.proposed <= _MOST_SHOTS_AT_ONCE
        if proposals.bits is not None and (few or not self._traits.fast):
            self._work.measured.append((batch, proposals.bits))
        return checked


def distinct(assignments: Indices) -> Indices:
    """The different rows. Compared as strings of bytes, they sort several times faster than by ``axis=0``."""
    small = np.ascontiguousarray(assignments, dtype=np.uint8)
    return assignments[np.unique(small.view(f"V{small.shape[1]}").ravel(), return_index=True)[1]]
