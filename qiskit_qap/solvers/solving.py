"""``solve`` and ``solve_many``."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from qiskit_qap.problems import QAP, TSP, Proposer, RunsOnBackend
from qiskit_qap.problems.files.text import format_number
from qiskit_qap.solvers.budget import stopwatch
from qiskit_qap.solvers.methods import METHODS, checked_options
from qiskit_qap.solvers.pins import Pins
from qiskit_qap.solvers.result import CONTROLS, Failure, Progress, Result, SolveCall, WorkDone, attempt
from qiskit_qap.solvers.sampling import solve_together
from qiskit_qap.solvers.shots import shares_jobs
from qiskit_qap.support import RunError, Seed
from qiskit_qap.support.progress import progress_bar

if TYPE_CHECKING:
    from qiskit.providers import BackendV2


def solve(
    problem: QAP,
    *,
    method: str = "model",
    model: Proposer | None = None,
    backend: BackendV2 | None = None,
    fixed: Mapping[Any, Any] | None = None,
    start: Any = None,
    decode: Literal["shots", "marginals"] = "shots",
    shots: int | None = None,
    subproblems: int | None = None,
    subproblem_size: int | None = None,
    rounds: int | None = None,
    time_limit: float | None = None,
    seed: Seed = None,
    progress: bool = False,
    callback: Callable[[Progress], None] | None = None,
    **backend_options: Any,
) -> Result:
    """Solve in one circuit if the problem fits, and else by a search whose moves are the circuit's shots.

    Ctrl-C, or a backend that fails, ends the search early with its best answer: see ``result.stopped``.

    Args:
        problem: Any :class:`QAP`.
        method: ``"model"``; the same search without a circuit, as ``"uniform"``, ``"hungarian"``,
            ``"mean-field"``, ``"metropolis"`` or ``"exact"``; the classical ``"tabu"``, ``"fast-tsp"``,
            ``"qubo"``, ``"faq"`` or ``"2-opt"``; or another baseline in ``METHODS``.
        model: Any :class:`Proposer`. The default is the pretrained CompactQNN on a backend with gate noise,
            and else a pretrained MatchingQNN.
        backend: A Qiskit backend, or ``None`` for the built-in exact simulator.
        fixed: Items and the places at which they must stay, by index or by name. An integer is always an
            index. The method then solves only what is left, as it does where forbidden pairs leave an item
            one place.
        start: An answer to improve on: each item's place, or a mapping, by index or by name. For a TSP it
            may be the cities' names in the order of a tour. The result is never worse.
        decode: Take the best of the ``"shots"``, or the one assignment that fits the qubits' ``"marginals"``.
        shots: For each circuit. The default is 16 for a sub-problem, and 4096 for a whole problem, or 256 on
            a backend.
        subproblems: The search's budget. It gives the same result for the same seed. The default grows with
            the problem up to 250,000. On a real or simulated device it grows more slowly, as far as
            ``qpu_seconds`` allow, and on another backend it is 64.
        subproblem_size: The items in a sub-problem. The default is 5, or the nearest size the model takes.
        rounds: The batches into which the sub-problems are divided. By default there are few and wide ones on
            a device, where each is a job, and many small ones elsewhere.
        time_limit: Seconds, not counting the compiling of kernels. On the built-in simulator the search uses
            them all, unless ``subproblems`` ends it first.
        seed: For all random numbers.
        progress: Whether to show progress on standard error.
        callback: Called with a :class:`Progress` after each round of a search.
        **backend_options: For ``model.on``, such as ``qpu_seconds``. The method ``"qubo"`` takes
            ``sampler``, any ``dimod.Sampler``, and the parameters of its ``sample`` method.

    Returns:
        The best assignment found, and what it took.

    Raises:
        ValueError: An option is wrong, or the method does not take it or the problem.
        RunError: No allowed answer was found, no shot passed the error checks, or the backend failed before
            there was an answer.

    Example:
        >>> from qiskit_qap import TSP
        >>> result = solve(TSP.from_coordinates([(0, 0), (3, 4), (3, 0), (0, 4)]), seed=0)
        >>> result.objective, result.circuits
        (14.0, 1)
    """
    results: list[Any] = solve_many(
        [problem],
        method=method,
        model=model,
        backend=backend,
        fixed=[fixed],
        start=[start],
        decode=decode,
        shots=shots,
        subproblems=subproblems,
        subproblem_size=subproblem_size,
        rounds=rounds,
        time_limit=time_limit,
        seed=seed,
        progress=progress,
        callback=callback,
        **backend_options,
    )
    return results[0]


def solve_many(
    problems: Iterable[QAP],
    *,
    method: str = "model",
    model: Proposer | None = None,
    backend: BackendV2 | None = None,
    fixed: Sequence[Mapping[Any, Any] | None] | None = None,
    start: Sequence[Any] | None = None,
    decode: Literal["shots", "marginals"] = "shots",
    shots: int | None = None,
    subproblems: int | None = None,
    subproblem_size: int | None = None,
    rounds: int | None = None,
    time_limit: float | None = None,
    seed: Seed = None,
    progress: bool = False,
    callback: Callable[[Progress], None] | None = None,
    **backend_options: Any,
) -> list[Result | Failure]:
    """Solve problems of any kinds and sizes, as :func:`solve` does. On a device they share their jobs.

    There, all problems that fit one circuit run in the first job, and the searches for the larger ones
    advance together by one round in each job. Elsewhere the problems are solved one after another.

    Args:
        problems: Any :class:`QAP` objects.
        method: As in :func:`solve`.
        model: Likewise.
        backend: Likewise.
        fixed: For each problem, its pins or ``None``.
        start: For each problem, an answer to improve on or ``None``.
        decode: As in :func:`solve`.
        shots: For each circuit.
        subproblems: For each search.
        subproblem_size: The items in a sub-problem.
        rounds: For each search.
        time_limit: Seconds for each problem, from when its work begins.
        seed: For all random numbers.
        progress: Whether to show progress on standard error.
        callback: Called with a :class:`Progress` after each round of each search.
        **backend_options: As in :func:`solve`. ``qpu_seconds`` is the budget of all problems together.

    Returns:
        A :class:`Result` for each problem, in their order. A problem that fails has in its place the error
        that :func:`solve` would raise, so that no other answer is lost. So has one that Ctrl-C left out.

    Raises:
        ValueError: An option is wrong. Nothing has run then.
        RunError: No problem got an answer. The error is that of the first, and may be a ``ValueError`` too.

    Example:
        >>> from qiskit_qap.problems import random_problems
        >>> problems = [*random_problems("tsp", 4, 2, seed=0), *random_problems("lawler", 3, 1, seed=0)]
        >>> [len(result.assignment) for result in solve_many(problems, seed=0)]
        [4, 4, 3]
    """
    given = _with_pins_and_starts(problems, fixed, start)
    options = checked_options(
        method,
        model,
        backend,
        backend_options,
        decode,
        time_limit,
        shots=shots,
        subproblems=subproblems,
        subproblem_size=subproblem_size,
        rounds=rounds,
    )
    pinned = [attempt(_pin, method, *each) for each in given]
    with_controls = backend is not None or (isinstance(model, RunsOnBackend) and model.backend is not None)
    fractions = np.zeros(len(given))

    def report(index: int, state: Progress) -> None:
        if progress:
            fractions[index] = state.fraction
            best = format_number(state.objective) if math.isfinite(state.objective) else "none allowed"
            which = f" for problem {index + 1} of {len(given)}" if len(given) > 1 else ""
            show(fractions.mean(), f"Best so far{which}: {best}")
        if callback:
            callback(replace(state, problem=index))

    with progress_bar(progress) as show:
        return _Run(pinned, method, options, np.random.default_rng(seed), report, with_controls).solve(model)


@dataclass
class _Run:
    """The work of one ``solve_many``.

    Attributes:
        pinned: Each problem's :class:`Pins`, or the failure to make them.
        options: As :func:`checked_options` gives them.
        report: Gets a problem's index and its progress.
    """

    pinned: list[Any]
    method: str
    options: dict[str, Any]
    rng: np.random.Generator
    report: Callable[[int, Progress], None]
    with_controls: bool

    def solve(self, given_model: Proposer | None) -> list[Result | Failure]:
        """Solve the problems together on a device, and elsewhere one after another."""
        # An outcome is None until its problem has been tried.
        self._outcomes: list[Any] = [
            pins if isinstance(pins, Exception) else attempt(_trivial_result, pins, given_model)
            for pins in self.pinned
        ]
        self._together = shares_jobs(self.options["model"])
        waiting = [index for index, outcome in enumerate(self._outcomes) if outcome is None]
        ending = WorkDone(stopped="interrupted")
        # Ctrl-C must not lose the answers so far, which may have been paid for.
        with ending.keeping_best(has_answer=self._has_result):
            for group in [waiting] if waiting and self._together else zip(waiting):
                if self._solve_group(group):
                    break
        if self._outcomes and not self._has_result():
            raise next(filter(None, self._outcomes))
        return [
            outcome or RunError(f"The run stopped before this problem: {ending.stopped}")
            for outcome in self._outcomes
        ]

    def _solve_group(self, group: Sequence[int]) -> bool:
        """Note the outcomes of these problems, and tell whether Ctrl-C has ended their work."""
        started = time.monotonic()
        with stopwatch() as clock:
            calls = [
                self.pinned[index].call(self.rng, clock, partial(self.report, index), self.options)
                for index in group
            ]
            if self._together:
                found = solve_together(self.options["model"], calls)
            else:
                found = [attempt(METHODS[self.method], *calls)]
            for index, call, outcome in zip(group, calls, found, strict=True):
                self._outcomes[index] = attempt(_whole_result, self.pinned[index], call, outcome, started)
            # The controls come last, so that their time counts for no result, and Ctrl-C in them loses none.
            if self.with_controls:
                for index, call in zip(group, calls, strict=True):
                    attempt(_add_controls, self.pinned[index], call, self._outcomes[index])
        return any(isinstance(outcome, Result) and outcome.stopped == "interrupted" for outcome in found)

    def _has_result(self) -> bool:
        return any(isinstance(outcome, Result) for outcome in self._outcomes)


def _with_pins_and_starts(problems: Iterable[QAP], *entries: Sequence[Any] | None) -> list[tuple[Any, ...]]:
    """Each problem with its entry of ``fixed`` and that of ``start``."""
    if isinstance(problems, QAP):
        raise ValueError("solve_many takes a list of problems. Use solve for a single one.")
    problems = list(problems)
    for problem in problems:
        if not isinstance(problem, QAP):
            raise ValueError(
                f"Expected a QAP, not {type(problem).__name__}. Use QAP(K) or read_problem(path)."
            )
    given = [[None] * len(problems) if each is None else each for each in entries]
    if any(isinstance(each, Mapping) or len(each) != len(problems) for each in given):
        raise ValueError(
            f"fixed and start must be lists with an entry for each of the {len(problems)} problems."
        )
    return list(zip(problems, *given, strict=True))


def _pin(method: str, problem: QAP, fixed: Mapping[Any, Any] | None, start: Any) -> Pins:
    if obstacle := problem.obstacle():
        raise RunError(f"There is no allowed answer. {obstacle}")
    pins = Pins(problem, fixed, start)
    if (
        pins.pins
        and pins.problem is not None
        and isinstance(problem, TSP)
        and method.endswith(("-tsp", "-insertion"))
    ):
        raise ValueError(f"The method {method} builds free tours, and cannot keep cities at fixed stops.")
    return pins


def _trivial_result(pins: Pins, model: object) -> Result | None:
    if result := pins.trivial_result(model):
        _check_allowed(result)
    return result


def _whole_result(pins: Pins, call: SolveCall, outcome: Result | Failure, started: float) -> Result | Failure:
    if isinstance(outcome, Result):
        _check_allowed(outcome := pins.restore(call, outcome))
        outcome.seconds, outcome.counted_seconds = time.monotonic() - started, call.clock()
    return outcome


def _add_controls(pins: Pins, call: SolveCall, result: Result | Failure) -> None:
    """Note what the methods without a circuit reach with the same start, sub-problems, rounds and shots."""
    if isinstance(result, Result):
        same_work = SolveCall(
            call.problem,
            call.rng,
            call.clock,
            report=lambda progress: None,
            shots=max(result.shots // max(result.subproblems, 1), 1),
            subproblems=result.subproblems or None,
            subproblem_size=result.subproblem_size,
            rounds=result.rounds or None,
            start=call.start,
            schedule=result.schedule,
        )
        result.controls = {name: pins.restore(call, METHODS[name](same_work)).objective for name in CONTROLS}


def _check_allowed(result: Result) -> None:
    if not math.isfinite(result.objective):
        kind = "road" if isinstance(result.problem, TSP) else "pair"
        early = "" if result.stopped == "finished" else f" It was stopped: {result.stopped.rstrip('.')}."
        raise RunError(
            f"No allowed answer was found: the best from {result.method} uses a forbidden {kind}.{early} "
            "There may be none. To look further, give more time or shots. For the answer with the fewest "
            f"forbidden {kind}s, give a large number in place of inf."
        )
