"""``solve`` and ``solve_many``, and the table of the methods that they offer."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from qiskit_qap.problems import QAP, TSP, MovesToBackend, Proposer, RunsOnBackend
from qiskit_qap.problems.files.text import format_number
from qiskit_qap.solvers import baselines
from qiskit_qap.solvers.budget import stopwatch
from qiskit_qap.solvers.controls import ExactSolutions, MeanField, Metropolis, NoisyHungarian, UniformShots
from qiskit_qap.solvers.insertion import by_insertion
from qiskit_qap.solvers.matchers import ALGORITHMS, ClassicalMatcher
from qiskit_qap.solvers.pins import Pins
from qiskit_qap.solvers.result import CONTROLS, Failure, Progress, Result, SolveCall, WorkDone, attempt
from qiskit_qap.solvers.sampling import solve_by_sampling, solve_together
from qiskit_qap.solvers.shots import shares_jobs
from qiskit_qap.support import RunError, Seed, check_count
from qiskit_qap.support.progress import progress_bar

if TYPE_CHECKING:
    from qiskit.providers import BackendV2


def _proposer(method: str, model: Any, backend: BackendV2 | None, options: dict[str, Any]) -> Proposer:
    """The model of one of the methods that run circuits, on its backend."""
    if method != "model":
        model = resolve_name(f"qiskit_qap.models:{_QAOA[method]}")()
    elif model is None:
        from qiskit_qap.models.files import default_model
        from qiskit_qap.runtime import traits_of

        model = default_model(traits_of(backend))
    elif isinstance(model, type):
        raise ValueError(f"model must be an instance of {model.__name__}, not the class.")
    elif not isinstance(model, Proposer):
        raise ValueError(
            f"A model needs a propose method, a name and sizes, unlike {type(model).__name__}. "
            "Use load_model for a file."
        )
    if backend is not None or options:
        if not isinstance(model, MovesToBackend):
            raise ValueError(f"{model.name} cannot be moved to a backend. Only a circuit model can.")
        model = model.on(backend, **options)
    return model


def _with_model(call: SolveCall) -> Result:
    return solve_by_sampling(call.model, call)


def _control(method: str, call: SolveCall, result: Result) -> Result:
    """What a method without a circuit reaches with the same start, sub-problems, rounds and shots."""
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
    return METHODS[method](same_work)


def _imported_on_use(name: str) -> Callable[[SolveCall], Result]:
    """The method ``module:function`` of this package, whose libraries take long to import."""
    return lambda call: resolve_name(f"qiskit_qap.solvers.{name}")(call)


_QAOA = {"qaoa": "PenalisedQAOA", "c-qaoa": "ConstrainedQAOA"}

METHODS: dict[str, Callable[[SolveCall], Result]] = {
    "model": _with_model,
    "uniform": partial(solve_by_sampling, UniformShots()),
    "hungarian": partial(solve_by_sampling, NoisyHungarian()),
    "mean-field": partial(solve_by_sampling, MeanField()),
    "metropolis": partial(solve_by_sampling, Metropolis()),
    "exact": partial(solve_by_sampling, ExactSolutions()),
    "tabu": _imported_on_use("tabu:tabu_search"),
    "fast-tsp": _imported_on_use("tour_specialist:specialist_tour"),
    "qubo": _imported_on_use("qubo:penalty_qubo"),
    "faq": baselines.faq,
    "2-opt": baselines.two_opt,
    **{name: ClassicalMatcher(name).solve for name in ALGORITHMS},
    "ngm": _imported_on_use("ngm:solve_with_pretrained"),
    **{f"{rule}-insertion": partial(by_insertion, rule) for rule in ("nearest", "random", "farthest")},
    **dict.fromkeys(_QAOA, _with_model),
}

# The options of `solve` that each method takes, beyond those that all take, such as `time_limit`.
_SEARCH_OPTIONS = ("decode", "shots", "subproblems", "subproblem_size", "rounds")
_CIRCUIT_OPTIONS = (*_SEARCH_OPTIONS, "backend", "backend_options")
_OPTIONS = {
    "model": (*_CIRCUIT_OPTIONS, "model"),
    **dict.fromkeys(_QAOA, _CIRCUIT_OPTIONS),
    **dict.fromkeys(("uniform", "hungarian", "mean-field", "metropolis", "exact"), _SEARCH_OPTIONS),
    "qubo": ("shots", "backend_options"),
}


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
            ``"qubo"``, ``"faq"`` or ``"2-opt"``; or one of the paper's baselines in ``METHODS``.
        model: Any :class:`Proposer`. The default is the pretrained CompactQNN on a backend with gate noise,
            and else a pretrained MatchingQNN.
        backend: A Qiskit backend, or ``None`` for the built-in exact simulator.
        fixed: Items and the places at which they must stay, by index or by name. An integer is always an
            index. The method then solves only what is left, as it does where forbidden pairs leave an item
            one place.
        start: An answer to improve on: each item's place, or a mapping, by index or by name. For a TSP it
            may be the cities' names in the order of a tour. The result is never worse.
        decode: Take the best of the ``"shots"``, or one assignment from the ``"marginals"`` as in the paper.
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
    if isinstance(problems, QAP):
        raise ValueError("solve_many takes a list of problems. Use solve for a single one.")
    problems = list(problems)
    for problem in problems:
        if not isinstance(problem, QAP):
            raise ValueError(
                f"Expected a QAP, not {type(problem).__name__}. Use QAP(K) or read_problem(path)."
            )
    given = [[None] * len(problems) if each is None else each for each in (fixed, start)]
    if any(isinstance(each, Mapping) or len(each) != len(problems) for each in given):
        raise ValueError(
            f"fixed and start must be lists with an entry for each of the {len(problems)} problems."
        )
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
    if decode not in ("shots", "marginals"):
        raise ValueError(f"decode must be 'shots' or 'marginals', not {decode!r}.")
    if time_limit is not None and not (isinstance(time_limit, Real) and 0 < time_limit < math.inf):
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}.")
    counts = {
        "shots": shots,
        "subproblems": subproblems,
        "subproblem_size": subproblem_size,
        "rounds": rounds,
    }
    options: dict[str, Any] = {
        name: check_count(name, count, minimum=2 if name == "subproblem_size" else 1)
        for name, count in counts.items()
        if count is not None
    }
    options.update(model=model, decode=None if decode == "shots" else decode)
    for name, value in (options | {"backend": backend} | backend_options).items():
        kind = "backend_options" if name in backend_options else name
        if value is not None and kind not in _OPTIONS.get(method, ()):
            raise ValueError(f"The method {method} does not take the option {name}.")
    if METHODS[method] is _with_model:
        options["model"] = _proposer(method, model, backend, backend_options)
    pinned: list[Any] = [attempt(_pin, method, *each) for each in zip(problems, *given, strict=True)]
    fractions, rng = np.zeros(len(problems)), np.random.default_rng(seed)

    def report(index: int, state: Progress) -> None:
        if progress:
            fractions[index] = state.fraction
            best = format_number(state.objective) if math.isfinite(state.objective) else "none allowed"
            which = f" for problem {index + 1} of {len(problems)}" if len(problems) > 1 else ""
            show(fractions.mean(), f"Best so far{which}: {best}")
        if callback:
            callback(replace(state, problem=index))

    outcomes: list[Any] = [
        pins if isinstance(pins, Exception) else attempt(_trivial_result, pins, model) for pins in pinned
    ]
    open_ = [index for index, outcome in enumerate(outcomes) if outcome is None]
    together = shares_jobs(options["model"])
    with_controls = backend is not None or (isinstance(model, RunsOnBackend) and model.backend is not None)
    ending = WorkDone(stopped="interrupted")
    # Ctrl-C must not lose the answers so far, which may have been paid for.
    with progress_bar(progress) as show, ending.keeping_best(has_answer=lambda: _has_result(outcomes)):
        for group in filter(None, [open_] if together else zip(open_)):
            started = time.monotonic()
            with stopwatch() as clock:
                calls = [
                    pinned[index].shrink(
                        SolveCall(
                            problems[index],
                            rng,
                            clock,
                            partial(report, index),
                            time_limit,
                            backend_options,
                            **options,
                        )
                    )
                    for index in group
                ]
                found = (
                    solve_together(options["model"], calls)
                    if together
                    else [attempt(METHODS[method], *calls)]
                )
                for index, outcome in zip(group, found, strict=True):
                    outcomes[index] = attempt(_whole_result, pinned[index], outcome, started)
                for index, call in zip(group, calls, strict=True):
                    if with_controls and isinstance(result := outcomes[index], Result):
                        attempt(_add_controls, pinned[index], call, result)
            if any(isinstance(outcome, Result) and outcome.stopped == "interrupted" for outcome in found):
                break
    if outcomes and not _has_result(outcomes):
        raise next(filter(None, outcomes))
    return [
        outcome or RunError(f"The run stopped before this problem: {ending.stopped}") for outcome in outcomes
    ]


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


def _whole_result(pins: Pins, outcome: Result | Failure, started: float) -> Result | Failure:
    if isinstance(outcome, Result):
        _check_allowed(outcome := pins.restore(outcome))
        outcome.seconds = time.monotonic() - started
    return outcome


def _add_controls(pins: Pins, call: SolveCall, result: Result) -> None:
    result.controls = {name: pins.restore(_control(name, call, result)).objective for name in CONTROLS}


def _has_result(outcomes: Sequence[object]) -> bool:
    return any(isinstance(outcome, Result) for outcome in outcomes)


def _check_allowed(result: Result) -> None:
    if not math.isfinite(result.objective):
        kind = "road" if isinstance(result.problem, TSP) else "pair"
        early = "" if result.stopped == "finished" else f" It was stopped: {result.stopped.rstrip('.')}."
        raise RunError(
            f"No allowed answer was found: the best from {result.method} uses a forbidden {kind}.{early} "
            "There may be none. To look further, give more time or shots. For the answer with the fewest "
            f"forbidden {kind}s, give a large number in place of inf."
        )
