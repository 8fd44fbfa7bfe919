"""Solving with a proposer: in one piece where the problem fits, and by decomposition where it does not."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import repeat
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_qap.problems import TSP, HasTraits, ProblemBatch, Proposals, Proposer, Traits, normalise, stack
from qiskit_qap.solvers.planning import shared_rounds
from qiskit_qap.solvers.result import Failure, Result, SolveCall, WorkDone, attempt
from qiskit_qap.solvers.shots import ShotSource, distinct, draw_together, shares_jobs
from qiskit_qap.support import Indices, RunError

if TYPE_CHECKING:
    from qiskit_qap.solvers.search.decomposition import Annealing

#: The default size of a sub-problem. Size 6 takes the simulator ten times as long, and gains too little.
SUBPROBLEM_SIZE = 5
_SHOTS_FOR_A_SUBPROBLEM = 16
_SHOTS_FOR_A_WHOLE_PROBLEM, _SHOTS_FOR_A_WHOLE_PROBLEM_ON_A_BACKEND = 4096, 256


class WholeProblem:
    """A problem that fits one circuit. Its answer is the best of the proposer's candidates."""

    def __init__(self, source: ShotSource) -> None:
        source.announce_simulation(1)
        self.source, self.finished = source, False
        self.assignment: Indices | None = None

    def pose(self) -> ProblemBatch:
        """The problem, with its items and places in an order of its own."""
        problem = self.source.call.problem
        n, whole = problem.size, stack(problem)
        self._items, self._places = _canonical_order(whole)
        if isinstance(problem, TSP):
            # The places of a tour are its positions, whose order has a meaning.
            self._places = np.arange(n)
        vertices = (self._places[:, None] * n + self._items).ravel()
        reordered = np.ix_(vertices, vertices)
        self._batch = ProblemBatch(whole.K[0][reordered][None], whole.signs, whole.true_K[0][reordered][None])
        return self._batch

    def accept(self, proposals: Proposals) -> None:
        """Keep the best candidate."""
        self.finished = True
        if proposals.kept.any():
            candidates = distinct(proposals.assignments[proposals.kept])
            best = candidates[(self._batch.signs * self._batch.objectives(candidates[None])).argmax()]
            self.assignment = self._places[best][self._items.argsort()]


def solve_by_sampling(proposer: Proposer, call: SolveCall) -> Result:
    """The best assignment that ``proposer`` leads to."""
    (outcome,) = solve_together(proposer, [call])
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def solve_together(proposer: Any, calls: Sequence[SolveCall]) -> list[Result | Failure]:
    """The outcome of each call. Their circuits share a job in each round, if there are several calls."""
    given = calls[0].subproblems
    if len(calls) == 1 and shares_jobs(proposer) and proposer.traits.paid:
        calls = [_as_released(proposer, calls[0])]
    begun = [attempt(_begin, proposer, call) for call in calls]
    tasks: list[Any] = [task for task in begun if not isinstance(task, Exception)]
    searches = [task for task in tasks if not isinstance(task, WholeProblem)]
    plan: Iterable[Sequence[Any]] = repeat(())
    if calls[0].schedule:
        plan = zip(calls[0].schedule)
    elif searches and searches[0].source.shares_jobs and calls[0].subproblems is None:
        wholes = [task.source for task in tasks if isinstance(task, WholeProblem)]
        plan = shared_rounds(proposer, [search.source for search in searches], wholes)
    # A plan's rounds can run out before a search has finished only if the time limit made them smaller.
    ending = WorkDone(stopped="time limit")
    with ending.keeping_best(has_answer=lambda: any(task.assignment is not None for task in tasks)):
        for rounds in plan:
            for search, planned in zip(searches, rounds, strict=False):
                search.follow(planned)
            if not (active := [task for task in tasks if not task.finished]):
                break
            answers = draw_together([task.source for task in active], [task.pose() for task in active])
            for task, proposals in zip(active, answers, strict=True):
                task.accept(proposals)
    if calls[0].subproblems != given and "qpu_seconds" in ending.stopped:
        ending.stopped += f" Give subproblems={calls[0].subproblems} too, as an earlier release planned them."
    return [task if isinstance(task, Exception) else _outcome(task, ending.stopped) for task in begun]


def _as_released(proposer: Any, call: SolveCall) -> SolveCall:
    """The call, with the budget that an earlier release planned if the job record holds that search."""

    def first_round(subproblems: int) -> tuple[ProblemBatch, np.random.Generator]:
        trial = replace(call, rng=deepcopy(call.rng), subproblems=subproblems)
        return _begin(proposer, trial).pose(), trial.rng

    size = piece_size(proposer, call.problem.size, call.subproblem_size)
    if size == call.problem.size or not hasattr(proposer, "released_subproblems"):
        return call
    shots = call.shots or (
        proposer.executor(size).cost(gradient=False)[1] if call.decode else _SHOTS_FOR_A_SUBPROBLEM
    )
    planned = proposer.released_subproblems(size, first_round, shots, call.subproblems, call.rounds)
    return replace(call, subproblems=planned) if planned else call


def _begin(proposer: Proposer, call: SolveCall) -> WholeProblem | Annealing:
    size = piece_size(proposer, call.problem.size, call.subproblem_size)
    traits = proposer.traits if isinstance(proposer, HasTraits) else Traits()
    if size == call.problem.size:
        shots = _SHOTS_FOR_A_WHOLE_PROBLEM if traits.fast else _SHOTS_FOR_A_WHOLE_PROBLEM_ON_A_BACKEND
        return WholeProblem(ShotSource(proposer, traits, call, size, call.shots or shots, WorkDone()))
    from qiskit_qap.solvers.search.decomposition import Annealing

    return Annealing(
        ShotSource(proposer, traits, call, size, call.shots or _SHOTS_FOR_A_SUBPROBLEM, WorkDone())
    )


def _outcome(task: WholeProblem | Annealing, early_end: str) -> Result | Failure:
    call, work, name = task.source.call, task.source.work, task.source.proposer.name
    if not task.finished or (work.rounds and early_end == "interrupted"):
        work.stopped = early_end
    if (assignment := task.assignment) is None:
        return RunError(
            f"All {work.proposed:,} shots of {name} were discarded as errors, so there is no "
            "answer. Take more shots, or use a smaller size or a less noisy backend."
        )
    method = name + (", decoded from marginals" if call.decode else "")
    if not isinstance(task, WholeProblem) and not task.improved:
        method = f"{task.start_name}, on which {method} did not improve"
    return Result(problem=call.problem, assignment=assignment, method=method, **vars(work))


def piece_size(proposer: Proposer, whole: int, wanted: int | None = None) -> int:
    """The size of the problems that the proposer will get, for a problem of size ``whole``."""
    sizes = proposer.sizes
    if not sizes:
        raise ValueError(f"{proposer.name} takes no size of problem: the backend is too small.")
    takes = f"{proposer.name} takes " + (
        f"only size {sizes[0]}" if len(sizes) == 1 else f"sizes up to {sizes[-1]}"
    )
    if whole < sizes[0]:
        raise ValueError(
            f"The problem has size {whole}, but the smallest that {proposer.name} takes is {sizes[0]}."
        )
    if wanted is not None:
        if min(wanted, whole) not in sizes:
            raise ValueError(f"subproblem_size is {wanted}, but {takes}.")
        return min(wanted, whole)
    if whole in sizes:
        return whole
    size = nearest_to_default(size for size in sizes if size < whole)
    if size < 2:
        raise ValueError(f"Sub-problems need at least 2 items, but {takes}.")
    return size


def nearest_to_default(sizes: Iterable[int]) -> int:
    """Of these ascending sizes, the one that suits sub-problems best."""
    return min(sizes, key=lambda size: abs(size - SUBPROBLEM_SIZE))


def _canonical_order(whole: ProblemBatch) -> list[Indices]:
    """Orders of the items and of the places that do not depend on how the input lists them, ties aside.

    A circuit's constraint gates do not commute, so its output depends on the order.
    """
    (h,), (W,) = normalise(whole)
    weight = (h**2 + h**3 + (W**2).sum(axis=1)).reshape(whole.size, -1)
    return [np.argsort(-weight.sum(axis=axis).round(9), kind="stable") for axis in (0, 1)]
