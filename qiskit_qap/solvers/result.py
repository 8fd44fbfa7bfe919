"""What a solver is asked, what it reports on the way, and what it returns."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qiskit_qap.problems import QAP, TSP, Proposals, Proposer, write_solution
from qiskit_qap.problems.files.answers import solution_fields
from qiskit_qap.solvers.budget import Stopwatch
from qiskit_qap.support import Indices, RunError


@dataclass(frozen=True)
class Progress:
    """The state of a run, as a ``callback`` gets it after each round.

    Attributes:
        fraction: How much of the budget is spent, from 0 to 1.
        objective: The best objective so far.
        steps: The sub-problems posed so far, or the starts made by a classical method.
    """

    fraction: float
    objective: float
    steps: int


@dataclass(frozen=True)
class SolveCall:
    """The checked arguments of :func:`solve`, as each method gets them. ``None`` leaves the choice to it."""

    problem: QAP
    rng: np.random.Generator
    clock: Stopwatch
    report: Callable[[Progress], None]
    model: Proposer | None = None
    backend: Any = None
    backend_options: Mapping[str, Any] = field(default_factory=dict)
    decode: str = "shots"
    shots: int | None = None
    subproblems: int | None = None
    subproblem_size: int | None = None
    time_limit: float | None = None

    def refuse(self, method: str, *options: str) -> None:
        """Raise if any of ``options`` was given, rather than ignore it."""
        given = {
            **vars(self),
            "decode": None if self.decode == "shots" else self.decode,
            **self.backend_options,
        }
        for option in options:
            if given[option] is not None:
                raise ValueError(f"{method} does not take the option {option}.")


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
        moves: The candidates that the search accepted.
        starts: The random assignments from which a search began.
        seconds: The wall time.
        stopped: ``"finished"``, ``"time limit"``, ``"interrupted"``, or the message of a backend's error.
    """

    circuits: int = 0
    shots: int = 0
    proposed: int = 0
    kept: int = 0
    subproblems: int = 0
    subproblem_size: int | None = None
    moves: int = 0
    starts: int = 0
    seconds: float = 0.0
    stopped: str = "finished"

    @property
    def kept_share(self) -> float | None:
        """The share of the candidates that was kept, if there were any."""
        return self.kept / self.proposed if self.proposed else None

    def add(self, proposals: Proposals) -> None:
        """Count one batch."""
        self.circuits += int(proposals.circuits)
        self.shots += int(proposals.shots)
        self.proposed += proposals.kept.size
        self.kept += int(np.count_nonzero(proposals.kept))

    @contextmanager
    def keeping_best(self, *, has_answer: Callable[[], bool]) -> Iterator[None]:
        """Turn Ctrl-C or a backend's failure into an early end, once there is an answer to return."""
        try:
            yield
        except (KeyboardInterrupt, SystemError, RunError) as error:
            cause: BaseException | None = error
            # Numba wraps an interrupt that arrives while it returns arrays.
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
    """

    problem: QAP
    assignment: Indices
    method: str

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

    @property
    def details(self) -> dict[str, Any]:
        """The method and the work, as plain values for JSON."""
        work = {name: getattr(self, name) for name in vars(WorkDone())}
        return {"method": self.method, **work, "kept_share": self.kept_share}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the answer as .json, .csv, .sln or .tour."""
        write_solution(path, self.problem, self.assignment, details=self.details)

    def __repr__(self) -> str:
        return (
            f"Result(objective={self.objective:.12g}, method={self.method!r}, "
            f"circuits={self.circuits}, shots={self.shots})"
        )
