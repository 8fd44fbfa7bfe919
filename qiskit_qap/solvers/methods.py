"""The table of the methods that ``solve`` offers, and the options that each takes."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from numbers import Real
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from qiskit_qap.problems import MovesToBackend, Proposer
from qiskit_qap.solvers import baselines
from qiskit_qap.solvers.controls import ExactSolutions, MeanField, Metropolis, NoisyHungarian, UniformShots
from qiskit_qap.solvers.insertion import by_insertion
from qiskit_qap.solvers.matchers import ALGORITHMS, ClassicalMatcher
from qiskit_qap.solvers.result import Result, SolveCall
from qiskit_qap.solvers.sampling import solve_by_sampling
from qiskit_qap.support import check_count

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

_CONTROLS: dict[str, Any] = {
    "uniform": UniformShots(),
    "hungarian": NoisyHungarian(),
    "mean-field": MeanField(),
    "metropolis": Metropolis(),
    "exact": ExactSolutions(),
}
_MATCHERS = {name: ClassicalMatcher(name) for name in ALGORITHMS}
_QAOA = {"qaoa": "PenalisedQAOA", "c-qaoa": "ConstrainedQAOA"}


def _with_model(call: SolveCall) -> Result:
    return solve_by_sampling(call.model, call)


def _imported_on_use(name: str) -> Callable[[SolveCall], Result]:
    """The method ``module:function`` of this package, whose libraries take long to import."""
    return lambda call: resolve_name(f"qiskit_qap.solvers.{name}")(call)


METHODS: dict[str, Callable[[SolveCall], Result]] = {
    "model": _with_model,
    **{name: partial(solve_by_sampling, control) for name, control in _CONTROLS.items()},
    "tabu": _imported_on_use("tabu:tabu_search"),
    "fast-tsp": _imported_on_use("tour_specialist:specialist_tour"),
    "qubo": _imported_on_use("qubo:penalty_qubo"),
    "faq": baselines.faq,
    "2-opt": baselines.two_opt,
    **{name: matcher.solve for name, matcher in _MATCHERS.items()},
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
    **dict.fromkeys(_CONTROLS, _SEARCH_OPTIONS),
    "qubo": ("shots", "backend_options"),
}


def check_method(method: str, model: object = None) -> None:
    """Raise unless ``solve`` knows the method, and the model is no mere class."""
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. Choose from {', '.join(METHODS)}.")
    if isinstance(model, type):
        raise ValueError(f"model must be an instance of {model.__name__}, not the class.")


def proposer_of(method: str, backend: BackendV2 | None) -> Any:
    """The proposer that a method's name stands for, not yet on the backend, or ``None`` if it has none."""
    if method == "model":
        from qiskit_qap.models.files import default_model
        from qiskit_qap.runtime import traits_of

        return default_model(traits_of(backend))
    if method in _QAOA:
        return resolve_name(f"qiskit_qap.models:{_QAOA[method]}")()
    return (_CONTROLS | _MATCHERS).get(method)


def checked_options(
    method: str,
    model: Any,
    backend: BackendV2 | None,
    backend_options: dict[str, Any],
    decode: str,
    time_limit: float | None,
    **counts: int | None,
) -> dict[str, Any]:
    """The fields of a :class:`SolveCall` that follow from these arguments of ``solve``."""
    check_method(method, model)
    if decode not in ("shots", "marginals"):
        raise ValueError(f"decode must be 'shots' or 'marginals', not {decode!r}.")
    if time_limit is not None and not (isinstance(time_limit, Real) and 0 < time_limit < math.inf):
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}.")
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
        chosen = proposer_of(method, backend) if model is None else model
        options["model"] = _on_backend(chosen, backend, backend_options)
    return options | {"time_limit": time_limit, "backend_options": backend_options}


def _on_backend(model: Any, backend: BackendV2 | None, options: dict[str, Any]) -> Proposer:
    if not isinstance(model, Proposer):
        raise ValueError(
            f"A model needs a propose method, a name and sizes, unlike {type(model).__name__}. "
            "Use load_model for a file."
        )
    if backend is None and not options:
        return model
    if not isinstance(model, MovesToBackend):
        raise ValueError(f"{model.name} cannot be moved to a backend. Only a circuit model can.")
    return model.on(backend, **options)
