"""What a solver is asked, what it reports on the way, and what it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from qiskit_qap.problems import QAP, TSP, ProblemBatch, Proposals, write_solution
from qiskit_qap.problems.files.solution_writing import as_json_number, solution_fields
from qiskit_qap.solvers.budget import SearchBudget, Stopwatch
from qiskit_qap.support import Bits, Indices, RunError

#: The methods without a circuit that stand beside a result from a backend, strongest first.
CONTROLS = ("mean-field", "hungarian", "uniform")
#: What may go wrong with one problem of many, and must not cost the others their answers.
Failure = ValueError | RunError | MemoryError
Value = TypeVar("Value")


def attempt(step: Callable[..., Value], *arguments: Any) -> Value | Failure:
    """What ``step`` returns, or else its failure."""
    try:
        return step(*arguments)
    except (ValueError, RunError, MemoryError) as error:
        return error


@dataclass(frozen=True)
class Progress:
    """The state of a run, as a ``callback`` gets it after each round.

    Attributes:
        fraction: How much of the budget is spent, from 0 to 1.
        objective: The best objective so far.
        steps: The sub-problems posed so far, or the steps, reads or starts of a classical method.
        problem: The problem's index in ``solve_many``.
    """

    fraction: float
    objective: float
    steps: int
    problem: int = 0


class Round(NamedTuple):
    """A search's share of a device's job: its sub-problems, and how many it then expects to pose in all."""

    subproblems: int
    total: int


@dataclass(frozen=True)
class SolveCall:
    """The checked arguments of :func:`solve`, as each method gets them. ``None`` leaves the choice to it."""

    problem: QAP
    rng: np.random.Generator
    clock: Stopwatch
    report: Callable[[Progress], None]
    time_limit: float | None = None
    backend_options: Mapping[str, Any] = field(default_factory=dict)
    #: For a method that runs circuits, its proposer, already on the backend.
    model: Any = None
    decode: str | None = None
    shots: int | None = None
    subproblems: int | None = None
    subproblem_size: int | None = None
    rounds: int | None = None
    #: A permutation of the padded problem, from which a search should begin.
    start: Indices | None = None
    #: The rounds that a search on a device took, for a control to follow.
    schedule: Sequence[Round] = ()

    def merit(self, assignment: Indices) -> float:
        """The objective, signed so that higher is better."""
        return self.problem.sign * self.problem.objective(assignment)

    def run_until_spent(
        self, budget: SearchBudget, attempts: Iterator[tuple[Indices, int]], method: str, work: WorkDone
    ) -> Result:
        """Drive a classical method, whose ``attempts`` each give its best answer so far and their steps."""
        best: Any = None
        with work.keeping_best(has_answer=lambda: best is not None):
            for best, steps in attempts:
                budget.spend(steps)
                self.report(Progress(budget.fraction, self.problem.objective(best), budget.used))
                if budget.fraction >= 1:
                    break
            work.stopped = budget.ending
        return Result(problem=self.problem, assignment=best, method=method, **vars(work))


@dataclass(kw_only=True)
class WorkDone:
    """What an answer took.

    Attributes:
        circuits: The circuits run. It is 0 for a control or a classical method.
        shots: The shots taken from them.
        proposed: The candidate assignments, which for a circuit are its shots.
        kept: The candidates that passed the model's error checks.
        subproblems: The sub-problems posed. It is 0 if the problem was not decomposed.
        subproblem_size: Their size.
        rounds: The batches in which they were posed. On a device, each is a job.
        moves: The candidates that the search accepted, or the steps of tabu search.
        starts: The different assignments from which a search began.
        start_objective: The objective of a given start, or the best of those from which a search began.
        seconds: The wall time, without the controls. Problems that share their jobs each have that of all.
        counted_seconds: The same without the compiling of kernels, as a time limit and a study count it.
        qpu_seconds: The estimated QPU time, if the backend is or imitates a device. Each job counts in
            whole seconds, as IBM bills it, and the problems of ``solve_many`` share them.
        measured: Each batch of problems that circuits got, with its bits ``[problem, shot, bit]``.
        proposals: For each of those batches, the decoded shots, with the tile of each and whether its flags
            agree.
        stopped: ``"finished"``, ``"time limit"``, ``"interrupted"``, or the message of a backend's error.
        schedule: The rounds as they were planned on a device. The controls take the same.
    """

    circuits: int = 0
    shots: int = 0
    proposed: int = 0
    kept: int = 0
    subproblems: int = 0
    subproblem_size: int | None = None
    rounds: int = 0
    moves: int = 0
    starts: int = 0
    start_objective: float | None = None
    seconds: float = 0.0
    counted_seconds: float = field(default=0.0, repr=False)
    qpu_seconds: float | None = None
    measured: list[tuple[ProblemBatch, Bits]] = field(default_factory=list, repr=False, compare=False)
    proposals: list[Proposals] = field(default_factory=list, repr=False, compare=False)
    stopped: str = "finished"
    schedule: list[Round] = field(default_factory=list, repr=False)

    @property
    def kept_share(self) -> float | None:
        """The share of the candidates that was kept, if there were any."""
        return self.kept / self.proposed if self.proposed else None

    def add(self, proposals: Proposals) -> None:
        """Count one batch.

        :meta private:
        """
        self.circuits += int(proposals.circuits)
        self.shots += int(proposals.shots)
        self.proposed += proposals.kept.size
        self.kept += int(np.count_nonzero(proposals.kept))
        if proposals.qpu_seconds is not None:
            self.qpu_seconds = (self.qpu_seconds or 0.0) + proposals.qpu_seconds

    @contextmanager
    def keeping_best(self, *, has_answer: Callable[[], bool]) -> Iterator[None]:
        """Turn Ctrl-C or a backend's failure into an early end, once there is an answer to return.

        :meta private:
        """
        try:
            yield
        except (KeyboardInterrupt, SystemError, RunError) as error:
            cause: BaseException | None = error
            # Ctrl-C while a Numba kernel returns an array surfaces as the cause of a SystemError.
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if not has_answer() or not isinstance(cause, KeyboardInterrupt | RunError):
                raise
            self.stopped = "interrupted" if isinstance(cause, KeyboardInterrupt) else str(cause)


@dataclass(kw_only=True, repr=False)
class Result(WorkDone):
    """The best assignment found, with the counts of :class:`WorkDone`.

    Attributes:
        problem: The problem that was solved.
        assignment: The place of each item, from 0.
        method: What produced it.
        controls: On a backend, the objectives that three methods reached with the same work and no circuit.
            ``"mean-field"`` sees the whole problem, as the circuit does. ``"hungarian"`` does not see the
            couplings, and ``"uniform"`` sees nothing.
    """

    problem: QAP
    assignment: Indices
    method: str
    controls: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.assignment = self.problem.trim(self.assignment)

    @property
    def objective(self) -> float:
        """The problem's objective for the assignment."""
        return self.problem.objective(self.assignment)

    @property
    def tour(self) -> Indices:
        """A TSP's cities in the order of their visits, from city 0."""
        if not isinstance(self.problem, TSP):
            raise AttributeError("Only the result of a TSP has a tour.")
        return self.problem.tour(self.assignment)

    @property
    def names(self) -> list[str] | dict[str, str] | None:
        """The cities of the tour, or each item's place, by name. It is None if the problem has no names."""
        return solution_fields(self.problem, self.assignment)["names"]

    @cached_property
    def counts(self) -> list[dict[str, int]]:
        """Each circuit's raw counts, with bit 0 last as in Qiskit. Discarded shots are among them.

        They are kept for every circuit on a backend, and on the built-in simulator for a whole problem.
        """
        from qiskit.primitives import BitArray

        circuits = (shots for _, bits in self.measured for shots in bits)
        return [BitArray.from_bool_array(shots, order="little").get_counts() for shots in circuits]

    @property
    def circuit_problems(self) -> list[QAP]:
        """The problem behind each of ``counts``, for ``model.decode``: reordered, or a sub-problem."""
        return [_PosedQAP(batch, row) for batch, _ in self.measured for row in range(len(batch))]

    @property
    def details(self) -> dict[str, Any]:
        """The method and the work, as plain values for JSON."""
        work = {each.name: getattr(self, each.name) for each in fields(WorkDone) if each.repr}
        work["start_objective"] = as_json_number(self.start_objective)
        controls = {method: as_json_number(objective) for method, objective in self.controls.items()}
        return {"method": self.method, **work, "kept_share": self.kept_share, "controls": controls}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the answer, whole or not at all.

        Args:
            path: Its suffix gives the format: .json, .csv, and .tour for a TSP or else .sln.

        Raises:
            ValueError: If the format does not fit the problem.
            OSError: If the file cannot be written.
        """
        write_solution(path, self.problem, self.assignment, details=self.details)

    def __repr__(self) -> str:
        return (
            f"Result(objective={self.objective:.12g}, method={self.method!r}, "
            f"circuits={self.circuits}, shots={self.shots})"
        )


class _PosedQAP(QAP):
    """A problem of a batch that keeps the softened K that its circuit saw.

    Softening it again could give another K, and so other features and another decoding of the same shots.
    """

    def __init__(self, batch: ProblemBatch, row: int) -> None:
        super().__init__(batch.true_K[row], "max" if batch.signs[row] > 0 else "min")
        self._seen = batch.K[row]

    def softened(self) -> Self:
        return self._with(_K=self._seen)
