"""``study``: any methods over any problems, a grid and seeds."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import cloudpickle
import numpy as np
import pandas as pd
from qiskit.providers import BackendV2

from qiskit_qap.experiments.entrants import Entrant, Failed, as_keywords
from qiskit_qap.experiments.grid import GridCell, label_methods, spread_out
from qiskit_qap.experiments.problem_sets import ProblemPart
from qiskit_qap.experiments.record import Record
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
    until_optimum: bool = False,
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
        until_optimum: Whether a search ends as soon as it reaches a known optimum, so that its ``seconds``
            tell how long that took. It replaces a method's own ``callback``.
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
    methods, seeds = label_methods(methods), [check_count("A seed", seed, minimum=0) for seed in seeds]
    if not methods or errors not in ("keep", "raise"):
        raise ValueError("A study needs at least one method, and errors must be 'keep' or 'raise'.")
    cells = spread_out(problems, optima, methods, grid or {}, seeds)
    made = {cell.source: as_keywords(methods[cell.label]) for cell in cells if cell.arguments is None}
    if executor is not None:
        _check_sendable(
            {"The grid": [cell.values | {"data": None} for cell in cells]}
            | {f"The method {label!r}": each for label, each in methods.items()}
        )
        executor = executor.get_executor(pure=False) if hasattr(executor, "get_executor") else executor
    store = None if record is None else Record(record)

    def run(doing: str, calls: Mapping[Any, Callable[[], Any]]) -> Iterator[tuple[Any, Any]]:
        ended = run_tasks(calls, executor, store.checkpoints if store else None)
        with closing(ended), progress_bar(progress is True and bool(calls)) as show:
            for count, (key, result) in enumerate(ended, 1):
                # Ctrl-C in a worker is no fault of the method, and ends the study as it does in this process.
                if isinstance(result, BaseException if errors == "raise" else KeyboardInterrupt | SystemExit):
                    raise result
                yield key, Failed(describe(result)) if isinstance(result, Exception) else result
                text = f"{doing} {count:,} of {len(calls):,}"
                progress(text) if callable(progress) else show(count / len(calls), text)

    making = {
        cell.source: partial(_make, methods[cell.label], cell.arguments)
        for cell in cells
        if cell.source not in made
    }
    made |= run("Made method", making)
    plan = _plan([cell for cell in cells if made[cell.source]], made, shots, subproblems, until_optimum)
    tasks = dict.fromkeys(task for _, task in plan)
    reused, entries = _resume(store, tasks, run, quiet=not progress) if store else ({}, {})
    results = dict(reused)
    left = {
        task: partial(task.entrant.measure, task.part, task.seed, errors)
        for task in tasks
        if task not in reused
    }
    for task, result in run("Measured part", left):
        results[task] = {"error": result.error} if isinstance(result, Failed) else result
        if store and task in entries and not np.any(pd.notna(results[task].get("error"))):
            named, behaviour = entries[task]
            store.add(named, behaviour, result)

    rows = _table(plan, results)
    rows.attrs["reused"] = sum(len(task.part.labels) for _, task in plan if task in reused)
    for label, failed in rows.dropna(subset="error").groupby("method", sort=False).error:
        warnings.warn(f"{label} failed in {len(failed):,} rows, first with: {failed.iloc[0]}", stacklevel=2)
    return rows


@dataclass(frozen=True)
class _Task:
    """One method on one part of the problems. Cells that would do the same have equal tasks.

    Attributes:
        name: The method's label, and those of the arguments and options that it gets from the grid.
        search_size: The size of the sub-problems, if there are any.
    """

    name: tuple[Any, ...]
    search_size: int | None
    seed: int
    part: ProblemPart
    entrant: Entrant = field(compare=False)


def _make(function: Callable[..., Any], arguments: Any) -> dict[str, Any] | None:
    return None if (method := function(**arguments)) is None else as_keywords(method)


def _plan(cells: list[GridCell], made: dict[Any, Any], *defaults: Any) -> list[tuple[GridCell, _Task]]:
    """Each cell's tasks. All methods that draw shots at one point and seed decompose the same problems."""
    entrants: dict[Any, Entrant] = {}
    shared_sizes: dict[Any, set[int]] = {}
    named, plan = [], []
    for cell in cells:
        keywords = made[cell.source]
        keywords = as_keywords(keywords) if isinstance(keywords, Failed) else keywords
        taken = sorted(Entrant.takes(keywords) & cell.point.keys())
        name, place = (*cell.source, *((key, cell.point[key]) for key in taken)), (*cell.point.values(),)
        if name not in entrants:
            entrants[name] = Entrant.of(keywords | {key: cell.values[key] for key in taken})
        if entrants[name].samples:
            sizes = set(entrants[name].method.sizes)
            shared_sizes.setdefault(place, sizes).intersection_update(sizes)
        named.append((cell, name, place))
    for cell, name, place in named:
        for n, positions in cell.problems.by_size.items():
            entrant = entrants[name].for_size(n, shared_sizes.get(place, set()), *defaults)
            search_size, seed = entrant.options.get("subproblem_size"), cell.point["seed"]
            parts = cell.problems.parts(n, entrant.part_length(n, len(positions)))
            plan += [(cell, _Task(name, search_size, seed, part, entrant)) for part in parts]
    return plan


def _resume(store: Record, tasks: Iterable[_Task], run: Any, *, quiet: bool) -> tuple[dict[_Task, Any], Any]:
    """The results that the record holds for the methods as they now behave, and each task's entry."""

    def rehearsal(task: _Task) -> tuple[Any, ...]:
        return task.name, task.search_size, task.part.first

    rehearsing = {
        rehearsal(task): partial(task.entrant.rehearse, task.part.first.data)
        for task in tasks
        if not isinstance(task.entrant.method, Failed)
    }
    behaviours = {}
    for key, behaviour in run("Checked method", rehearsing):
        if isinstance(behaviour, Failed):
            warnings.warn(
                f"{key[0][0]} is not recorded, as its rehearsal failed: {behaviour.error}", stacklevel=3
            )
        else:
            behaviours[key] = behaviour
    entries = {
        task: (
            {"method": repr(task.name), "seed": task.seed, "problems": task.part.digest},
            behaviours[rehearsal(task)],
        )
        for task in tasks
        if rehearsal(task) in behaviours
    }
    found = {task: result for task, entry in entries.items() if (result := store.find(*entry))}
    if (found or store.outdated) and not quiet:
        print(
            f"Reusing {len(found):,} of {len(entries):,} parts from the record. "
            f"For {store.outdated:,} others, the method or the installation has changed.",
            file=sys.stderr,
        )
    return found, entries


def _table(plan: list[tuple[GridCell, _Task]], results: dict[_Task, Any]) -> pd.DataFrame:
    """The rows, in the order of the methods, the grid, the seeds and the problems."""
    if not plan:
        return pd.DataFrame(columns=COLUMNS)
    heads = pd.DataFrame([cell.point for cell, _ in plan])
    heads = heads.rename(columns=lambda key: f"grid_{key}" if key in COLUMNS and key != "seed" else key)
    heads.insert(0, "method", [cell.label for cell, _ in plan])
    columns: dict[str, list[Any]] = {name: [] for name in COLUMNS[2:]}
    unmeasured = dict.fromkeys(columns) | {"shots": 0, "kept_shots": 0}
    for _, task in plan:
        part = task.part
        known = {"problem": part.labels, "size": part.size, "optimum": part.optima[:, 0]}
        for name, values in (unmeasured | results[task] | known).items():
            values = values.tolist() if isinstance(values, np.ndarray) else values
            columns[name] += values if isinstance(values, list) else [values] * len(part.labels)
    task_of_row = heads.index.repeat([len(task.part.labels) for _, task in plan])
    kinds = dict.fromkeys(FIGURES, float) | {"shots": int, "kept_shots": int, "error": object}
    rows = heads.loc[task_of_row].reset_index(drop=True).join(pd.DataFrame(columns).astype(kinds))
    # Tasks take the problems size by size, so each cell's rows are put back into the order of the problems.
    cells = pd.factorize(np.array([id(cell) for cell, _ in plan]))[0][task_of_row]
    positions = np.concatenate([task.part.positions for _, task in plan])
    return rows.iloc[np.lexsort((positions, cells))].reset_index(drop=True)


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
