"""``study``: any methods over any problems, a grid and seeds."""

from __future__ import annotations

import inspect
import io
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from typing import Any, Literal

import cloudpickle
import numpy as np
import pandas as pd
from qiskit.providers import BackendV2

from qiskit_qap.experiments.entrants import GRID_OPTIONS, Entrant, as_keywords
from qiskit_qap.experiments.problem_sets import Part, ProblemSet
from qiskit_qap.experiments.record import Record
from qiskit_qap.problems import Proposer
from qiskit_qap.runtime import traits_of
from qiskit_qap.runtime.backends import HeldBackend
from qiskit_qap.support import RunError, check_count
from qiskit_qap.support.progress import progress_bar
from qiskit_qap.support.tasks import NO_DEVICE_ON_WORKERS, describe, run_tasks

FIGURES = (
    "objective",
    "optimum",
    "gap",
    "solved",
    "accuracy",
    "shots",
    "kept_shots",
    "optimal_shots",
    "seconds",
    "qpu_seconds",
)
#: The columns of a study's rows, beside those of its grid.
COLUMNS = ("method", "seed", "problem", "size", *FIGURES, "error")


def study(
    problems: Any,
    methods: Mapping[str, Any] | Iterable[Any],
    *,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] = 1,
    shots: int = 16,
    subproblems: int = 4_000,
    optima: Mapping[Any, float | None] | Iterable[float | None] | None = None,
    record: str | os.PathLike[str] | None = None,
    executor: Any = None,
    errors: Literal["keep", "raise"] = "keep",
    progress: bool | Callable[[str], None] = True,
) -> pd.DataFrame:
    """Run each method on each problem, at each point of a grid and with each seed.

    Args:
        problems: Problems of any sizes, or their files: in a list, in a dict by their labels, or as a
            :class:`Dataset`. A function that returns one of those gets the ``seed`` and the grid's keys that
            it names.
        methods: A dict by your labels, or a list. Each is a name that ``solve`` takes; a model or another
            proposer; a dict of keywords for ``solve``, such as ``{"method": "tabu", "time_limit": 1}``; or an
            object with ``answer(trial)``. A function may return any of those, or ``None`` to skip a point. It
            gets the ``seed``, the grid's keys and the ``data`` as far as it names them, and is called once
            for each choice of those. So it is the place to train a model.
        grid: For each key its values, or a dict of them by their labels. A key that is an option of
            ``solve``, such as ``backend`` or ``shots``, also reaches each method that takes it.
        seeds: How many, or which.
        shots: A method that draws shots answers with the best of so many.
        subproblems: If a problem is too large for one of those methods, they all get the same search: so many
            sub-problems of one size, with ``shots`` for each.
        optima: The known optima, in the order of the problems or by their labels. Any other comes from a
            ``.sln``, ``.opt.tour`` or ``.tour`` file beside the problem's, or from brute force.
        record: A folder that keeps the rows as they come, and the checkpoints of ``fit``. The same call
            resumes from it, but measures a changed method again.
        executor: A ``concurrent.futures.Executor`` or a Dask client, which trains and measures.
        errors: ``"keep"`` notes a method's error in its rows and warns. ``"raise"`` stops at the first.
        progress: Whether to show progress on standard error, or a function that gets it as lines of text.

    Returns:
        A row for each method, point, seed and problem. :ref:`The guide <study-columns>` lists the columns.
        ``attrs["reused"]`` counts the rows that came from the record.

    Raises:
        ValueError: If an argument is wrong, or a method cannot run on the executor's workers.

    >>> from qiskit_qap.problems import random_problems
    >>> rows = study(random_problems("tsp", 4, 10, seed=0), {"perfect": "exact"}, seeds=2, progress=False)
    >>> len(rows), float(rows.gap.max())
    (20, 0.0)
    """
    shots, subproblems = check_count("shots", shots), check_count("subproblems", subproblems)
    seeds = seeds if isinstance(seeds, Iterable) else range(check_count("seeds", seeds))
    seeds = list(dict.fromkeys(check_count("A seed", seed, minimum=0) for seed in seeds))
    methods, axes = label_methods(methods), {key: _axis(key, each) for key, each in (grid or {}).items()}
    makers = {label: each for label, each in methods.items() if _is_function(each)}
    made = {(label,): as_keywords(each) for label, each in methods.items() if label not in makers}
    named = {label: _parameters(each, ["seed", *axes], "data") for label, each in makers.items()}
    varying = _parameters(problems, ["seed", *axes]) if callable(problems) else []
    if not (methods and seeds) or errors not in ("keep", "raise"):
        raise ValueError("A study needs a method and a seed, and errors must be 'keep' or 'raise'.")
    if unused := axes.keys() - GRID_OPTIONS.union(varying, *named.values()):
        raise ValueError(f"The grid's key {unused.pop()!r} is no option of solve, and no function names it.")
    if executor is not None:
        _check_sendable(
            {"The grid": axes} | {f"The method {label!r}": each for label, each in methods.items()}
        )
        executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    store = None if record is None else Record(record)

    def run(doing: str, tasks: dict[Any, Callable[[], Any]]) -> Iterator[tuple[Any, Any]]:
        with (
            closing(run_tasks(tasks, executor, store and store.checkpoints)) as ended,
            progress_bar(progress is True and bool(tasks)) as show,
        ):
            for count, (key, result) in enumerate(ended, 1):
                if errors == "raise" and isinstance(result, Exception):
                    raise result
                yield key, result
                text = f"{doing} {count:,} of {len(tasks):,}: {key[0]}"
                progress(text) if callable(progress) else show(count / len(tasks), text)

    # Each function is called once for each choice of the arguments that it names.
    sets: dict[Any, ProblemSet] = {}
    cells, making = [], {}
    for label, point, seed in product(methods, product(*axes.values()), seeds):
        labels = dict(zip(axes, point, strict=True), seed=seed)
        values = {key: axes[key][labels[key]] for key in axes} | {"seed": seed}
        labels["data"] = tuple(labels[key] for key in varying)
        if labels["data"] not in sets:
            given = problems(**{key: values[key] for key in varying}) if callable(problems) else problems
            sets[labels["data"]] = ProblemSet(given, optima)
        values["data"] = sets[labels["data"]].data
        source = (label, *(labels[key] for key in named.get(label, ())))
        if label in makers:
            making[source] = partial(_make, makers[label], {key: values[key] for key in named[label]})
        cells.append(_Cell(label, point, seed, sets[labels["data"]], source, labels, values))
    made |= run("Made", making)

    cells = [cell for cell in cells if made[cell.source] is not None]
    tasks, results = _plan(cells, made, shots, subproblems)
    behaviours, reused = {}, set()
    if store:
        first = {
            key[:2]: partial(entrant.rehearse, part) for key, (entrant, part, _) in reversed(tasks.items())
        }
        behaviours = dict(run("Checked", first))
        for key, (_, part, seed) in tasks.items():
            if not isinstance(behaviours[key[:2]], Exception) and (
                found := store.find(_stored(key, part, seed), behaviours[key[:2]])
            ):
                results[key] = found
                reused.add(key)
        if reused and progress:
            print(f"Reusing {len(reused):,} of {len(tasks):,} results from {record}.", file=sys.stderr)
    left = {
        key: partial(entrant.measure, part, seed)
        for key, (entrant, part, seed) in tasks.items()
        if key not in results
    }
    for key, result in run("Measured", left):
        _, part, seed = tasks[key]
        results[key] = _columns(result, part)
        if failure := next(filter(None, results[key]["error"]), None):
            if errors == "raise":
                raise (
                    ValueError(failure.partition(": ")[2])
                    if failure.startswith("ValueError")
                    else RunError(failure)
                )
        elif store and not isinstance(behaviours[key[:2]], Exception):
            store.add(_stored(key, part, seed), behaviours[key[:2]], results[key])

    rows = _table(cells, results, list(axes), drawn_anew="seed" in varying)
    rows.attrs["reused"] = sum(
        len(part.positions) for cell in cells for key, part in cell.parts if key in reused
    )
    for label, failed in rows.dropna(subset="error").groupby("method", sort=False):
        warnings.warn(
            f"{label} failed in {len(failed):,} rows. The first error: {failed.error.iloc[0]}", stacklevel=2
        )
    return rows


@dataclass
class _Cell:
    """One method at one point with one seed.

    Attributes:
        source: The label, and those of the arguments of the method's function.
        labels: Those of the point, the seed and the data, by key.
        values: What they stand for.
        parts: Its problems, each part with the key of its task. Cells that would do the same share a task.
    """

    label: str
    point: tuple[Any, ...]
    seed: int
    problems: ProblemSet
    source: tuple[Any, ...]
    labels: dict[str, Any]
    values: dict[str, Any]
    parts: list[tuple[Any, Part]] = field(default_factory=list)


def label_methods(methods: Any) -> dict[str, Any]:
    """The methods by their labels. Those of a list have their own names."""
    if isinstance(methods, Mapping):
        return dict(methods)
    labelled: dict[str, Any] = {}
    for each in [methods] if isinstance(methods, str) else methods:
        label = each if isinstance(each, str) else str(getattr(each, "name", getattr(each, "__name__", each)))
        labelled[label + f" ({len(labelled) + 1})" * (label in labelled)] = each
    return labelled


def _is_function(method: Any) -> bool:
    return callable(method) and not (isinstance(method, type | Proposer) or hasattr(method, "answer"))


def _make(function: Callable[..., Any], arguments: dict[str, Any]) -> dict[str, Any] | None:
    return None if (method := function(**arguments)) is None else as_keywords(method)


def _parameters(function: Callable[..., Any], offered: list[str], *if_named: str) -> list[str]:
    """Those of the offered arguments that the function takes."""
    signature = inspect.signature(function)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    taken = [
        key for key in (*offered, *if_named) if key in signature.parameters or (takes_all and key in offered)
    ]
    try:
        signature.bind(**dict.fromkeys(taken))
    except TypeError as error:
        raise ValueError(
            f"A function of this study can name only {', '.join([*offered, *if_named])}: {error}."
        ) from None
    return taken


def _axis(key: str, values: Any) -> dict[Any, Any]:
    """The values of one key of the grid, by their labels."""
    if key in ("seed", "data") or isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(
            f"A grid needs a list of values for each key, and takes no seed or data, unlike {key!r}."
        )
    if isinstance(values, Mapping):
        return dict(values)
    listed = [each.item() if isinstance(each, np.generic) else each for each in values]
    plain = str | int | float | tuple | None
    axis = {each if isinstance(each, plain) else str(getattr(each, "name", each)): each for each in listed}
    if not 0 < len(axis) == len(listed):
        raise ValueError(f"The grid needs different values for {key!r}. Label them, as {{label: value}}.")
    return axis


def _plan(
    cells: list[_Cell], made: dict[Any, Any], shots: int, subproblems: int
) -> tuple[dict[Any, tuple[Entrant, Part, int]], dict[Any, Any]]:
    """Fill in the cells' parts. Return the tasks by their keys, and the columns of those that cannot run."""
    entrants: dict[Any, Any] = {}
    shared: dict[Any, set[int]] = {}
    tasks, failed, chosen = {}, {}, []
    for cell in cells:
        keywords = made[cell.source]
        takes = () if isinstance(keywords, Exception) else Entrant.takes(keywords)
        taken = {key: value for key, value in cell.values.items() if key in takes}
        chosen.append(name := (*cell.source, *((key, cell.labels[key]) for key in sorted(taken))))
        if name not in entrants:
            entrants[name] = keywords if isinstance(keywords, Exception) else Entrant.of(keywords | taken)
        if getattr(entrants[name], "samples", False):
            sizes = set(entrants[name].method.sizes)
            shared.setdefault((cell.point, cell.seed), sizes).intersection_update(sizes)
    for cell, name in zip(cells, chosen, strict=True):
        for n in np.unique(cell.problems.sizes).tolist():
            entrant, most = entrants[name], None
            if isinstance(entrant, Entrant):
                entrant, most = entrant.for_size(
                    n, shared.get((cell.point, cell.seed), set()), shots, subproblems
                )
            variant = (name, cell.labels["data"], n, getattr(entrant, "options", {}).get("subproblem_size"))
            for part in cell.problems.parts(n, most):
                cell.parts.append((key := (cell.label, variant, cell.seed, id(part)), part))
                if isinstance(entrant, Entrant):
                    tasks[key] = entrant, part, cell.seed
                else:
                    failed[key] = _columns(entrant, part)
    return tasks, failed


def _stored(key: Any, part: Part, seed: int) -> dict[str, Any]:
    """What names a task in a record."""
    return {"method": repr(key[1][0]), "seed": seed, "problems": part.digest}


def _columns(result: Any, part: Part) -> dict[str, list[Any]]:
    """A task's result or error as lists, with an entry for each problem."""
    if isinstance(result, BaseException):
        result = {"shots": 0, "kept_shots": 0, "error": describe(result)}
    result["optimum"] = part.optima[:, 0]
    return {
        name: np.broadcast_to(result.get(name), len(part.positions)).tolist() for name in (*FIGURES, "error")
    }


def _table(cells: list[_Cell], results: dict[Any, Any], keys: list[str], *, drawn_anew: bool) -> pd.DataFrame:
    keys = [f"grid_{key}" if key in COLUMNS else key for key in keys]
    heads = pd.DataFrame(
        [(cell.label, *cell.point, cell.seed) for cell in cells], columns=["method", *keys, "seed"]
    )
    columns: dict[str, list[Any]] = {name: [] for name in COLUMNS[2:]}
    places = []
    for number, cell in enumerate(cells):
        for key, part in cell.parts:
            positions, labels = part.positions.tolist(), cell.problems.labels
            places += [(number, k) for k in positions]
            # Problems that each seed draws anew must not be taken for the same ones.
            columns["problem"] += [f"{cell.seed}/{labels[k]}" if drawn_anew else labels[k] for k in positions]
            columns["size"] += cell.problems.sizes[positions].tolist()
            for name, values in results[key].items():
                columns[name] += values
    rows = pd.DataFrame(columns).astype(
        dict.fromkeys(FIGURES, float) | {"shots": int, "kept_shots": int, "error": object}
    )
    order = sorted(range(len(places)), key=places.__getitem__)
    parts = heads.iloc[[places[k][0] for k in order]], rows.iloc[order]
    return pd.concat([each.reset_index(drop=True) for each in parts], axis=1)


def _check_sendable(things: dict[str, Any]) -> None:
    """Raise if one cannot be pickled or holds a real device, whose backend object has the account's token."""

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> None:
            backend = value.get() if isinstance(value, HeldBackend) else value
            if isinstance(backend, BackendV2) and traits_of(backend).paid:
                raise RunError(NO_DEVICE_ON_WORKERS)

    for name, thing in things.items():
        try:
            Pickler(io.BytesIO()).dump(thing)
        except Exception as error:
            raise ValueError(f"{name} cannot be sent to workers. {describe(error)}") from error
