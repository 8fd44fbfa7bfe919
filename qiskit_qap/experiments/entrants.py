"""A method of a study with its options: how it answers, and how to tell whether it has changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
from qiskit.providers import BackendV2

from qiskit_qap.experiments.problem_sets import Part
from qiskit_qap.experiments.trial import Trial
from qiskit_qap.models import CircuitModel, ConstrainedQAOA, PenalisedQAOA
from qiskit_qap.models.files import default_model
from qiskit_qap.models.proposer import CircuitProposer
from qiskit_qap.problems import HasTraits, MovesToBackend, Proposals, Proposer, random_problems
from qiskit_qap.runtime import traits_of
from qiskit_qap.runtime.backends import HeldBackend
from qiskit_qap.runtime.conditions import backend_behaviour, circuit_behaviour
from qiskit_qap.runtime.options import Options
from qiskit_qap.solvers import (
    METHODS,
    ExactSolutions,
    MeanField,
    Metropolis,
    NoisyHungarian,
    UniformShots,
    solve,
)
from qiskit_qap.solvers.budget import stopwatch
from qiskit_qap.solvers.matchers import ALGORITHMS, ClassicalMatcher, Matcher
from qiskit_qap.solvers.quality import score
from qiskit_qap.support import RunError, check_count
from qiskit_qap.support.behaviour import fingerprint, seeded_globals, state_of
from qiskit_qap.support.tasks import describe

#: The methods of ``solve`` that are proposers, beside ``"model"``. A name and its proposer fare alike.
PROPOSERS: dict[str, Callable[[], Any]] = {
    "uniform": UniformShots,
    "hungarian": NoisyHungarian,
    "mean-field": MeanField,
    "metropolis": Metropolis,
    "exact": ExactSolutions,
    "qaoa": PenalisedQAOA,
    "c-qaoa": ConstrainedQAOA,
    **{name: partial(ClassicalMatcher, name) for name in ALGORITHMS},
}
_BATCH_OPTIONS = {"shots", "decode", "subproblems", "rounds"}
_SEARCH_OPTIONS = _BATCH_OPTIONS | {"subproblem_size", "time_limit"}
#: The keys of a grid that reach a method without a function of the user's.
GRID_OPTIONS = _SEARCH_OPTIONS | {"backend"} | {field.name for field in fields(Options)}

_SUBPROBLEM_SIZE = 5
# A task takes one large problem, or so many small ones, as far as their shots fit into memory.
_LARGEST_SMALL_SIZE, _PROBLEMS_IN_A_TASK, _SHOTS_IN_A_TASK = 8, 250, 2**17
_REHEARSED_PROBLEMS, _REHEARSED_SHOTS = 3, 64


def as_keywords(method: Any) -> dict[str, Any]:
    """A method in any of its forms, as the keywords of ``solve``. Later training does not change them."""
    keywords = (
        dict(method)
        if isinstance(method, Mapping)
        else {"method" if isinstance(method, str) else "model": method}
    )
    name, model = keywords.setdefault("method", "model"), keywords.get("model")
    if name not in METHODS:
        raise ValueError(f"Unknown method {name!r}. Choose from {', '.join(METHODS)}.")
    if isinstance(model, type):
        raise ValueError(f"Expected an instance of {model.__name__}, not the class.")
    if model is not None and not (
        name == "model" and (isinstance(model, Proposer) or hasattr(model, "answer"))
    ):
        raise ValueError(f"Expected a method's name, a proposer or an object with answer(), not {method!r}.")
    if isinstance(model, CircuitModel | CircuitProposer):
        keywords["model"] = deepcopy(model)
    return keywords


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
            default = partial(default_model, traits_of(options.get("backend")))
            method = (PROPOSERS | {"model": default}).get(name, lambda: name)()
        if isinstance(method, MovesToBackend) and (moving := options.keys() & GRID_OPTIONS - _SEARCH_OPTIONS):
            where = {key: options.pop(key) for key in moving}
            method = method.on(where.pop("backend", None), **where)
        return cls(method, options)

    @classmethod
    def takes(cls, keywords: dict[str, Any]) -> set[str]:
        """The options that a grid may set for the method, since it takes them and has none of its own."""
        name, plain = keywords["method"], cls.of({key: keywords.get(key) for key in ("method", "model")})
        if plain.samples:
            taken = GRID_OPTIONS if isinstance(plain.method, MovesToBackend) else _SEARCH_OPTIONS
        else:
            taken = {"qubo": {"shots", "time_limit"}, "model": set()}.get(name, {"time_limit"})
        return taken - keywords.keys()

    @property
    def samples(self) -> bool:
        """Whether it draws shots, and searches where a problem is too large for that."""
        return isinstance(self.method, Proposer) and not isinstance(self.method, Matcher)

    def for_size(
        self, n: int, shared_sizes: set[int], shots: int, subproblems: int
    ) -> tuple[Entrant, int | None]:
        """With the study's defaults for problems of size n, and how many of those one task takes.

        All methods that draw shots take the ``shared_sizes``. For another size they all get one search.
        """
        if hasattr(self.method, "answer"):
            return self, None
        options = dict(self.options)
        if (self.samples or self.method == "qubo") and options.get("decode") != "marginals":
            options.setdefault("shots", shots)
        smaller = [size for size in sorted(shared_sizes) if 1 < size < n]
        if self.samples and n not in shared_sizes and smaller:
            options.setdefault("subproblem_size", min(smaller, key=lambda size: abs(size - _SUBPROBLEM_SIZE)))
        if "time_limit" not in options and options.get("subproblem_size", n) < n:
            options.setdefault("subproblems", subproblems)
        quick = n <= _LARGEST_SMALL_SIZE and options.keys() <= _BATCH_OPTIONS
        most = min(_SHOTS_IN_A_TASK // check_count("shots", options.get("shots", 1)), _PROBLEMS_IN_A_TASK)
        return replace(self, options=options), max(most * quick, 1)

    def measure(self, part: Part, seed: int) -> dict[str, Any]:
        """The columns of the part's rows."""
        problems, method, shots = part.data.test, self.method, self.options.get("shots", 1)
        # A problem's random numbers do not depend on where or when its task runs.
        rng, count = np.random.default_rng([seed, part.positions[0], *b"shots"]), len(problems)
        batched = isinstance(method, Proposer) and self.options.keys() <= _BATCH_OPTIONS
        if not (hasattr(method, "answer") or (batched and problems[0].size in method.sizes)):
            return self._solve_each(part, rng)
        if isinstance(method, CircuitProposer | CircuitModel):
            method.executor(problems[0].size)  # Compiling is not timed.
        with stopwatch() as clock:
            if not batched:
                answers = method.answer(Trial(part.data, seed, part.memories.setdefault(seed, {})))
            elif self.options.get("decode") == "marginals":
                answers = method.decode_marginals(problems, shots=self.options.get("shots"), seed=rng)
            else:
                answers = method.propose(problems, shots=shots, seed=rng)
            seconds = np.array([clock(), getattr(answers, "qpu_seconds", None)], dtype=np.float64) / count
        figures = score(problems, answers, part.data.test_truth, part.optima)
        return figures | {"seconds": seconds[0], "qpu_seconds": seconds[1], "error": None}

    def _solve_each(self, part: Part, rng: np.random.Generator) -> dict[str, Any]:
        problems = part.data.test
        options = {"method" if isinstance(self.method, str) else "model": self.method, **self.options}
        answers, rows = np.zeros((len(problems), 1, problems[0].size), dtype=np.intp), []
        for answer, problem in zip(answers, problems, strict=True):
            try:
                with stopwatch() as clock:
                    result, seconds = solve(problem, **options, seed=rng), clock()
                # `solve` returns its best answer after Ctrl-C or a failed job, but that is not the method's.
                if result.stopped not in ("finished", "time limit"):
                    raise KeyboardInterrupt if result.stopped == "interrupted" else RunError(result.stopped)
            except (ValueError, RunError) as error:
                if len(problems) == 1:
                    raise
                rows.append((0, 0, None, None, describe(error)))
            else:
                answer[:] = problem.complete(result.assignment)
                rows.append((result.proposed, result.kept, seconds, result.qpu_seconds, None))
        work = dict(
            zip(
                ("shots", "kept_shots", "seconds", "qpu_seconds", "error"),
                zip(*rows, strict=True),
                strict=True,
            )
        )
        answered = np.array([[error is None] for error in work["error"]])
        figures = score(problems, Proposals(answers, answered), part.data.test_truth, part.optima)
        return (
            figures
            | work
            | {"optimal_shots": None, "solved": np.where(answered[:, 0], figures["solved"], np.nan)}
        )

    def rehearse(self, part: Part) -> dict[str, Any]:
        """The fingerprint of its settings, and of its answers to a few problems. It takes no QPU time."""
        method, few = self.method, part.data.with_first_tests(_REHEARSED_PROBLEMS)
        # A budget or a folder of jobs may change, as it may for a checkpoint.
        described = {
            BackendV2: lambda backend: backend_behaviour(backend, {}),
            HeldBackend: lambda held: backend_behaviour(held.get(), held.options),
        }
        behaviour = {"settings": state_of([method, self.options], described)}
        problems, n = few.test, self.options.get("subproblem_size", _SUBPROBLEM_SIZE)
        if isinstance(method, str) or (self.samples and problems[0].size not in method.sizes):
            problems = random_problems("tsp", n, _REHEARSED_PROBLEMS, seed=0)
        # A circuit may be too large for the built-in simulator. A method's error shows when it is measured.
        with seeded_globals(), suppress(MemoryError, ValueError, RunError):
            if isinstance(method, CircuitProposer):
                behaviour["circuit"] = circuit_behaviour(
                    method.model.ansatz(problems[0].size), method.backend
                )
                method = method.model
            if isinstance(method, CircuitModel):
                behaviour["circuit on the simulator"] = [
                    method.encode(problems),
                    circuit_behaviour(method.ansatz(problems[0].size), None),
                ]
            if isinstance(method, str):
                behaviour["answers"] = solve(problems[0], method=method, seed=0).objective
            elif hasattr(method, "answer"):
                behaviour["answers"] = state_of(method.answer(Trial(few, 0)), {})
            elif not (isinstance(method, HasTraits) and method.traits.paid):
                behaviour["answers"] = method.propose(problems, shots=_REHEARSED_SHOTS, seed=0).assignments
        return fingerprint(behaviour)
