"""A method of a study with its options: how it answers, and how to tell whether it has changed."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from qiskit.providers import BackendV2

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.experiments.problem_sets import ProblemPart
from qiskit_qap.experiments.trial import Trial
from qiskit_qap.models import CircuitModel
from qiskit_qap.models.proposer import CircuitProposer
from qiskit_qap.problems import (
    DecodesMarginals,
    HasTraits,
    MovesToBackend,
    Proposals,
    Proposer,
    random_problems,
)
from qiskit_qap.runtime.backends import HeldBackend
from qiskit_qap.runtime.conditions import backend_behaviour, circuit_behaviour
from qiskit_qap.runtime.options import Options
from qiskit_qap.solvers import Progress, solve
from qiskit_qap.solvers.budget import stopwatch
from qiskit_qap.solvers.matchers import Matcher
from qiskit_qap.solvers.methods import check_method, proposer_of
from qiskit_qap.solvers.quality import score
from qiskit_qap.solvers.sampling import SUBPROBLEM_SIZE, nearest_to_default
from qiskit_qap.support import RunError, check_count
from qiskit_qap.support.behaviour import fingerprint, seeded_globals, state_of
from qiskit_qap.support.tasks import describe

_BATCH_OPTIONS = {"shots", "decode", "subproblems", "rounds"}
_SEARCH_OPTIONS = _BATCH_OPTIONS | {"subproblem_size", "time_limit"}
#: The keys of a grid that reach a method without a function of the user's.
GRID_OPTIONS = _SEARCH_OPTIONS | {"backend"} | {field.name for field in fields(Options)}

# What stops a search at a known optimum, and so ends up in its `stopped`.
_REACHED = "The optimum is reached."
# Small problems run in batches of a tenth of them, or of 250 if that is more, as far as their shots fit.
_LARGEST_SMALL_SIZE, _PROBLEMS_IN_A_TASK, _SHOTS_IN_A_TASK = 8, 250, 2**16
# A problem that may be slow is a task of its own, unless that would make more than so many tasks.
_MOST_SLOW_TASKS = 200
_REHEARSED_PROBLEMS, _REHEARSED_SHOTS = 8, 64


@dataclass(frozen=True)
class Failed:
    """Stands in for what a failed task should have made. As a method, it fails in the same way."""

    error: str

    def answer(self, trial: Trial) -> None:
        raise RunError(self.error)


def as_keywords(method: Any) -> dict[str, Any]:
    """A method in any of its forms, as the keywords of ``solve``. Later training does not change them."""
    keywords = (
        dict(method)
        if isinstance(method, Mapping)
        else {"method" if isinstance(method, str) else "model": method}
    )
    name, model = keywords.setdefault("method", "model"), keywords.get("model")
    check_method(name, model)
    if model is not None and not (
        name == "model" and (isinstance(model, Proposer) or hasattr(model, "answer"))
    ):
        raise ValueError(f"Expected a method's name, a proposer or an object with answer(), not {method!r}.")
    if isinstance(model, CircuitModel | CircuitProposer):
        keywords["model"] = deepcopy(model)
    return keywords


def _model_and_placement(method: Any) -> tuple[Any, dict[str, Any]]:
    """Takes ``model.on(backend, **options)`` apart again, so that a grid can add further options."""
    if isinstance(method, CircuitProposer):
        return method.model, {"backend": method.backend, **method._held.options}
    return method, {}


def _stop_at(sign: int, optimum: float, tie: float, progress: Progress) -> None:
    """A callback of ``solve``, which ends a search with its best answer if this raises."""
    if sign * (optimum - progress.objective) <= tie:
        raise RunError(_REACHED)


@dataclass(frozen=True)
class Entrant:
    """A method as it runs at one point of a grid.

    Attributes:
        method: A proposer, an object with ``answer``, or the name of another method of ``solve``.
        options: For ``solve``.
    """

    method: Any
    options: dict[str, Any]

    @classmethod
    def of(cls, keywords: dict[str, Any]) -> Entrant:
        """The method that these keywords of ``solve`` name, on its backend."""
        options = {key: value for key, value in keywords.items() if value is not None}
        name, method = options.pop("method"), options.pop("model", None)
        if method is None:
            method = proposer_of(name, options.get("backend")) or name
        model, placement = _model_and_placement(method)
        if isinstance(model, MovesToBackend) and (moving := options.keys() & GRID_OPTIONS - _SEARCH_OPTIONS):
            placement |= {key: options.pop(key) for key in moving}
            method = model.on(placement.pop("backend", None), **placement)
        return cls(method, options)

    @classmethod
    def takes(cls, keywords: dict[str, Any]) -> set[str]:
        """The options that a grid may set for the method, since it takes them and has none of its own."""
        name, plain = keywords["method"], cls.of({key: keywords.get(key) for key in ("method", "model")})
        if plain.samples:
            model, placement = _model_and_placement(plain.method)
            movable = GRID_OPTIONS - placement.keys() if isinstance(model, MovesToBackend) else set()
            taken = _SEARCH_OPTIONS | movable
        else:
            taken = {"qubo": {"shots", "time_limit"}, "model": set()}.get(name, {"time_limit"})
        return taken - keywords.keys()

    @property
    def samples(self) -> bool:
        """Whether it draws shots, and searches where a problem is too large for that."""
        return isinstance(self.method, Proposer) and not isinstance(self.method, Matcher)

    def for_size(
        self, n: int, shared_sizes: set[int], shots: int, subproblems: int, until_optimum: bool
    ) -> Entrant:
        """With the study's defaults for problems of size n.

        All methods that draw shots take the ``shared_sizes``. For another size they all get one search.
        """
        options, smaller = dict(self.options), [size for size in sorted(shared_sizes) if 1 < size < n]
        if (self.samples or self.method == "qubo") and options.get("decode") != "marginals":
            options.setdefault("shots", shots)
        if self.samples and n not in shared_sizes and smaller:
            options.setdefault("subproblem_size", nearest_to_default(smaller))
        if "time_limit" not in options and options.get("subproblem_size", n) < n:
            options.setdefault("subproblems", subproblems)
        if until_optimum and (isinstance(self.method, str) or options.keys() - _BATCH_OPTIONS):
            options["until_optimum"] = True
        return replace(self, options=options)

    def part_length(self, n: int, count: int) -> int | None:
        """How many of ``count`` problems of size n one task takes, or ``None`` for all."""
        if hasattr(self.method, "answer"):
            return None
        if n > _LARGEST_SMALL_SIZE or self.options.keys() - _BATCH_OPTIONS:
            return 1 + count // _MOST_SLOW_TASKS
        fitting = 1 + _SHOTS_IN_A_TASK // max(check_count("shots", self.options.get("shots", 1)), 16)
        return min(fitting, max(count // 10, _PROBLEMS_IN_A_TASK))

    def measure(self, part: ProblemPart, seed: int, errors: str) -> dict[str, Any]:
        """The columns of the part's rows. Each has a value for each problem, or one for all."""
        problems, method, shots = part.data.test, self.method, self.options.get("shots")
        # The random numbers do not depend on where or when the task runs.
        rng = np.random.default_rng([seed, part.positions[0], *b"shots"])
        if hasattr(method, "answer"):
            answer = partial(method.answer, Trial(part.data, seed, part.memories.setdefault(seed, {})))
        elif isinstance(method, str) or self.options.keys() - _BATCH_OPTIONS or part.size not in method.sizes:
            return self._solve_each(part, rng, errors)
        elif self.options.get("decode", "shots") == "shots":
            answer = partial(method.propose, problems, shots=shots or 1, seed=rng)
        elif self.options["decode"] == "marginals" and isinstance(method, DecodesMarginals):
            answer = partial(method.decode_marginals, problems, shots=shots, seed=rng)
        else:
            raise ValueError(f"{method.name} does not take decode={self.options['decode']!r}.")
        if isinstance(method, CircuitProposer | CircuitModel):
            method.executor(part.size)  # Compiling is not timed.
        with stopwatch() as clock:
            answers, seconds = answer(), clock()
        usage = getattr(answers, "qpu_seconds", None)
        times = {"seconds": seconds / len(problems), "qpu_seconds": usage and usage / len(problems)}
        return score(problems, answers, part.data.test_truth, part.optima) | times

    def _solve_each(self, part: ProblemPart, rng: np.random.Generator, errors: str) -> dict[str, Any]:
        options = {"method" if isinstance(self.method, str) else "model": self.method, **self.options}
        answers, rows = np.zeros((len(part.labels), 1, part.size), dtype=np.intp), list[Any]()
        until_optimum = options.pop("until_optimum", False)
        for answer, problem, optimum in zip(answers, part.data.test, part.optima, strict=True):
            if until_optimum:
                options["callback"] = partial(_stop_at, problem.sign, *optimum)
            try:
                result = solve(problem, **options, seed=rng)
                # After Ctrl-C or a failed job, `solve` returns its best so far, which is no fair answer.
                if result.stopped not in ("finished", "time limit", _REACHED):
                    raise KeyboardInterrupt if result.stopped == "interrupted" else RunError(result.stopped)
                answer[:] = problem.complete(result.assignment)
                rows.append((result.proposed, result.kept, result.counted_seconds, result.qpu_seconds, None))
            except Exception as error:
                if errors == "raise":
                    raise
                rows.append((0, 0, None, None, describe(error)))
        names = "shots", "kept_shots", "seconds", "qpu_seconds", "error"
        work = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
        answered = np.array([error is None for error in work["error"]])
        figures = score(
            part.data.test, Proposals(answers, answered[:, None]), part.data.test_truth, part.optima
        )
        return (
            figures | work | {"optimal_shots": None, "solved": np.where(answered, figures["solved"], np.nan)}
        )

    def rehearse(self, data: Dataset) -> dict[str, Any]:
        """The fingerprint of its settings, and of its answers to a few problems. It takes no QPU time."""
        method, few = self.method, data.with_first_tests(_REHEARSED_PROBLEMS)
        # As for a checkpoint, a backend's budget and its folder of jobs may change.
        described: Any = {
            BackendV2: lambda backend: backend_behaviour(backend, {}),
            HeldBackend: lambda held: backend_behaviour(held.get(), held.options),
        }
        behaviour, problems = {"settings": state_of([method, self.options], described)}, few.test
        if isinstance(method, str) or "subproblem_size" in self.options:
            n = min(self.options.get("subproblem_size", SUBPROBLEM_SIZE), problems[0].size)
            problems = random_problems("tsp", max(n, 2), _REHEARSED_PROBLEMS, seed=0)
        # A circuit may be too large for the built-in simulator.
        with seeded_globals(), suppress(MemoryError):
            if isinstance(method, CircuitProposer | CircuitModel):
                backend, method = method.backend, getattr(method, "model", method)
                ansatz = method.ansatz(problems[0].size)
                behaviour["circuit"] = [method.encode(problems), circuit_behaviour(ansatz, backend)]
            if isinstance(method, str):
                behaviour["answers"] = solve(problems[0], method=method, seed=0).objective
            elif hasattr(method, "answer"):
                behaviour["answers"] = state_of(method.answer(Trial(few, 0)), {})
            elif not (isinstance(method, HasTraits) and method.traits.paid):
                behaviour["answers"] = method.propose(problems, shots=_REHEARSED_SHOTS, seed=0).assignments
        return fingerprint(behaviour)
