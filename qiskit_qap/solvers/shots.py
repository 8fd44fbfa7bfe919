"""Taking shots from a proposer: checked, counted, and in portions that respect the time limit."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qiskit_qap.problems import (
    DecodesMarginals,
    HasTraits,
    ProblemBatch,
    Proposals,
    Proposer,
    RunsOnBackend,
    SharesJobs,
    Traits,
)
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import SolveCall, WorkDone
from qiskit_qap.support import Indices, announce_wait

# A call of a proposer cannot be interrupted. So calls start small, and grow by this factor once their pace
# is known.
_GROWTH = 4
# The shots of a first call under a time limit. One shot may take a backend a second, and the built-in
# simulator only microseconds.
_FIRST_SHOTS, _FIRST_SHOTS_ON_A_BACKEND = 2**14, 16
# A simulated device's first round may take this share of a time limit, by the simulator's own estimate.
_SHARE_FOR_A_FIRST_ROUND = 0.1
# Bounds the memory that one call takes.
MOST_SHOTS_AT_ONCE = 2**18


@dataclass
class ShotSource:
    """A proposer as one call of ``solve`` uses it.

    Attributes:
        proposer: What proposes.
        traits: Its traits.
        call: The arguments of ``solve``.
        size: That of the problems that the proposer gets.
        shots: For each problem.
        work: Where all that it does is counted.
    """

    proposer: Proposer
    traits: Traits
    call: SolveCall
    size: int
    shots: int
    work: WorkDone

    def __post_init__(self) -> None:
        self._draw: Callable[..., Proposals] = self.proposer.propose
        if self.call.decode:
            if not isinstance(self.proposer, DecodesMarginals):
                raise ValueError(f"decode='marginals' needs a circuit model, unlike {self.proposer.name}.")
            self._draw = self.proposer.decode_marginals
        self._first_shots = _FIRST_SHOTS if self.traits.fast else _FIRST_SHOTS_ON_A_BACKEND
        # Each call to a real device is a job that queues and is paid for, so a time limit never splits one.
        self._timed = self.call.time_limit and not self.traits.paid
        #: The shots as the proposer is asked for them. Marginals have a default of their own.
        self.asked_shots = self.call.shots if self.call.decode else self.shots
        self.shares_jobs = shares_jobs(self.proposer)
        self._largest_batch = 0
        if self.call.time_limit and self.shares_jobs and isinstance(self.proposer, RunsOnBackend):
            # Rounds that grow from one sub-problem would each be billed as a job.
            seconds = self.proposer.simulation_time(self.size, _GROWTH, self.shots)[0] or math.inf
            self._largest_batch = int(_SHARE_FOR_A_FIRST_ROUND * self.call.time_limit / seconds)

    def announce_simulation(self, problems: int) -> None:
        """Warn if a backend will take long to simulate so many problems, unless there is a time limit."""
        if not (self.call.time_limit or self.traits.fast) and isinstance(self.proposer, RunsOnBackend):
            announce_wait("Solving", *self.proposer.simulation_time(self.size, problems, self.shots))

    def allow(self, problems: int) -> int:
        """As many of ``problems`` as the next batch may hold."""
        # A fast proposer's batches grow in the same way without a time limit. So a limit that is never
        # reached leaves the batches, and with them the answer, as they are.
        if self._timed or (self.traits.fast and self.call.rounds is None):
            return max(min(problems, _GROWTH * self._largest_batch), 1)
        return problems

    def draw(self, batch: ProblemBatch) -> Proposals:
        """Candidates for each problem of ``batch``."""
        # Only a single problem needs portions, since the time for a larger batch follows from earlier ones.
        needs_portions = self._timed and len(batch) == 1 and self.shots > self._first_shots
        if needs_portions and self.asked_shots:
            return self._decode_growing_samples(batch) if self.call.decode else self._draw_in_portions(batch)
        return self._propose(batch, self.asked_shots)

    def _draw_in_portions(self, batch: ProblemBatch) -> Proposals:
        """The different candidates among one problem's shots, or among those for which there is time."""
        budget = SearchBudget(self.shots, self.call.time_limit, self.call.clock)
        found, portion = np.empty((0, batch.size), dtype=np.intp), self._first_shots
        while budget.fraction < 1:
            portion = budget.allow(portion)
            proposals = self._propose(batch, portion)
            found = distinct(np.concatenate([found, proposals.assignments[proposals.kept]]))
            if proposals.kept.size < portion:
                # A proposer that returns fewer candidates than it was asked for has no others.
                break
            budget.spend(portion)
            self.work.stopped = budget.ending
            portion = min(_GROWTH * portion, MOST_SHOTS_AT_ONCE)
        return Proposals.all_kept(found[None])

    def _decode_growing_samples(self, batch: ProblemBatch) -> Proposals:
        """The assignment from the marginals of the largest sample for which there is time."""
        budget, shots = SearchBudget(None, self.call.time_limit, self.call.clock), self._first_shots
        while True:
            proposals = self._propose(batch, shots)
            budget.spend(shots)
            self.work.stopped = "time limit" if shots < self.shots else "finished"
            larger = budget.allow(min(_GROWTH * shots, self.shots))
            if larger <= shots:
                return proposals
            shots = larger

    def _propose(self, batch: ProblemBatch, shots: int | None) -> Proposals:
        return self.receive(batch, self._draw(batch, shots=shots, seed=self.call.rng))

    def receive(self, batch: ProblemBatch, proposals: Proposals) -> Proposals:
        """The proposer's answers, counted, and checked, since compiled code will index with them."""
        self._largest_batch = max(self._largest_batch, len(batch))
        kept = np.ascontiguousarray(proposals.kept, dtype=bool)
        assignments = np.ascontiguousarray(proposals.assignments, dtype=np.intp)
        fits = kept.ndim == 2 and len(kept) == len(batch) and assignments.shape == (*kept.shape, batch.size)
        if not fits or (np.sort(assignments) != np.arange(batch.size)).any(where=kept[..., None]):
            raise ValueError(
                f"{self.proposer.name} must propose permutations, as an array [problem, shot, item]."
            )
        checked = replace(proposals, assignments=assignments, kept=kept)
        self.work.add(checked)
        # The bits of a search on the built-in simulator are not kept: they are millions, and cheap to redo.
        few = self.size == self.call.problem.size and self.work.proposed <= MOST_SHOTS_AT_ONCE
        if proposals.bits is not None and (few or not self.traits.fast):
            self.work.measured.append((batch, proposals.bits))
            self.work.proposals.append(checked)
        return checked


def shares_jobs(proposer: object) -> bool:
    """Whether its calls are jobs on a real or simulated device, which several problems can share."""
    return isinstance(proposer, HasTraits) and proposer.traits.device and isinstance(proposer, SharesJobs)


def draw_together(sources: Sequence[ShotSource], batches: Sequence[ProblemBatch]) -> list[Proposals]:
    """Candidates for each source's batch. Several sources have one proposer, and share its jobs."""
    if len(sources) == 1:
        return [sources[0].draw(batches[0])]
    groups: dict[tuple[int, Any], list[int]] = {}
    for index, source in enumerate(sources):
        groups.setdefault((source.size, source.asked_shots), []).append(index)
    joined = [(_join([batches[index] for index in group]), shots) for (_, shots), group in groups.items()]
    proposer: Any = sources[0].proposer
    if (call := sources[0].call).decode:
        answers = [proposer.decode_marginals(batch, shots=shots, seed=call.rng) for batch, shots in joined]
    else:
        answers = proposer.propose_together(joined, seed=call.rng)
    shares = {}
    for group, answer in zip(groups.values(), answers, strict=True):
        start = 0
        for index in group:
            rows = slice(start, start := start + len(batches[index]))
            shares[index] = sources[index].receive(batches[index], _share(answer, rows))
    return [shares[index] for index in range(len(sources))]


def _join(batches: Sequence[ProblemBatch]) -> ProblemBatch:
    return ProblemBatch(*map(np.concatenate, zip(*((b.K, b.signs, b.true_K) for b in batches), strict=True)))


def _share(proposals: Proposals, rows: slice) -> Proposals:
    """The proposals for some of the problems, with their share of the cost."""
    share = (rows.stop - rows.start) / len(proposals.kept)
    arrays: dict[str, Any] = {
        name: value[rows] for name, value in vars(proposals).items() if isinstance(value, np.ndarray)
    }
    return replace(
        proposals,
        circuits=round(proposals.circuits * share),
        shots=round(proposals.shots * share),
        qpu_seconds=proposals.qpu_seconds and proposals.qpu_seconds * share,
        **arrays,
    )


def distinct(assignments: Indices) -> Indices:
    """The different rows. Compared as strings of bytes, they sort several times faster than by ``axis=0``."""
    small = np.ascontiguousarray(assignments, dtype=np.uint8)
    return assignments[np.unique(small.view(f"V{small.shape[1]}").ravel(), return_index=True)[1]]
