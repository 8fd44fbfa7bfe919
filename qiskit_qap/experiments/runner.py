"""Runs an experiment cell by cell, and keeps each result as soon as it has it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

from qiskit_qap.experiments.catalogue import EXPERIMENTS, Setting
from qiskit_qap.experiments.data import Dataset, DataSource
from qiskit_qap.experiments.rehearsal import rehearse
from qiskit_qap.experiments.store import Measurement, Store
from qiskit_qap.experiments.table import Experiment, Report
from qiskit_qap.experiments.trial import Method, ModelFolder, Trial, score
from qiskit_qap.support import check_count, check_writable, exclusively
from qiskit_qap.support.behaviour import digest

StrPath = str | os.PathLike[str]

# The test problems of a rehearsal, for a costly method and for any other.
_FEWEST_REHEARSED, _REHEARSED = 2, 16


def run_experiment(
    name: str,
    *,
    full: bool = False,
    out: StrPath = "results",
    seed: int = 0,
    seeds: int | None = None,
    house: StrPath | None = None,
    willow: StrPath | None = None,
    callback: Callable[[str], None] | None = None,
) -> Report:
    """Run one of the ``EXPERIMENTS``, or what an earlier run left undone, and write its figures.

    A result or a model is reused only under the same installation, and if a short rehearsal of its method
    still turns out as it did. Standard error says how many are.

    Args:
        name: The experiment.
        full: The published setting, instead of a quick look.
        out: The folder for ``NAME-quick.json`` or ``NAME-full.json``, and for the trained models.
        seed: The first seed. Each seed has its own data, starting weights and shots.
        seeds: How many. The default is 3 in the full setting, and else 1.
        house: For ``"keypoints"``, the folder of the CMU house sequence.
        willow: For ``"keypoints"``, the file of Willow problems.
        callback: Called with a line of text before each measurement.

    Returns:
        The table.

    Raises:
        ValueError: If the name is unknown, or the file is damaged or in use.
    """
    if name not in EXPERIMENTS:
        raise ValueError(f"Unknown experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
    if name != "keypoints" and (house or willow):
        raise ValueError(f"{name} makes its own data. Only the experiment keypoints reads files.")
    setting = Setting(full, Path(house) if house else None, Path(willow) if willow else None)
    count = setting.pick(1, 3) if seeds is None else check_count("seeds", seeds)
    chosen = range(check_count("seed", seed, minimum=0), seed + count)
    return run_plan(EXPERIMENTS[name](setting), figures_path(name, full, out), chosen, callback=callback)


def figures_path(name: str, full: bool, out: StrPath) -> Path:
    """Where :func:`run_experiment` writes."""
    return Path(out) / f"{name}-{'full' if full else 'quick'}.json"


def run_plan(
    experiment: Experiment,
    path: StrPath,
    seeds: Sequence[int],
    *,
    callback: Callable[[str], None] | None = None,
) -> Report:
    """Measure the cells that the file at ``path`` does not hold yet. Models are kept beside it."""
    path = Path(path)
    check_writable(path)
    with exclusively(path):
        return _complete(experiment, Store(path), seeds, callback)


def _complete(
    experiment: Experiment, store: Store, seeds: Sequence[int], callback: Callable[[str], None] | None
) -> Report:
    @lru_cache(maxsize=1)
    def dataset(source: DataSource, seed: int) -> Dataset:
        return source.make(seed)

    @lru_cache(maxsize=4)
    def trial(source: DataSource, seed: int, tests: int | None) -> Trial:
        return Trial(dataset(source, seed).with_first_tests(tests), seed, models=models)

    def rehearsed(source: DataSource, method: Method, tests: int | None) -> dict[str, Any]:
        if (cell := (repr(source), repr(method), tests)) not in rehearsals:
            data = dataset(source, 0).with_first_tests(_FEWEST_REHEARSED if tests else _REHEARSED)
            rehearsals[cell] = rehearse(method, data)
        return rehearsals[cell]

    models, rehearsals = ModelFolder(store.path.with_name("models")), dict[Any, dict[str, Any]]()
    grid, report = product(seeds, experiment.columns, experiment.rows), Report(experiment, list(seeds))
    cells = [(seed, column, row, method) for seed, column, row in grid if (method := row.method_for(column))]
    keys = [
        (
            repr(column.source),
            repr(method),
            row.tests,
            seed,
            store.name_of(rehearsed(column.source, method, row.tests)),
        )
        for seed, column, row, method in cells
    ]
    report.reused = sum(key in store for key in keys)
    if report.reused:
        _say(f"Reusing {report.reused} of {len(keys)} results, which this code saved in {store.path}.")
    if outdated := sum(map(store.is_outdated, keys)):
        _say(f"Measuring {outdated} results again, since other code made them. The old ones stay on file.")
    for number, (key, (seed, column, row, method)) in enumerate(zip(keys, cells, strict=True), 1):
        if key not in store:
            if callback:
                callback(f"{number}/{len(cells)}  seed {seed}, {column.label}: {row.label}")
            rehearsal = rehearsed(column.source, method, row.tests)
            origin = digest([repr(column.source), rehearsal["installation"], rehearsal["weights"]])
            current = replace(trial(column.source, seed, row.tests), origin=origin)
            result = score(method, current)
            store.add(
                Measurement(*key, len(current.data.test), result.objective, result.gap, result.accuracy)
            )
        report.add(row, column, store[key])
    if models.reused:
        _say(f"Reused {len(models.reused)} trained models, which this code saved in {models.path}.")
    store.finish(report.summary())
    return report


def _say(line: str) -> None:
    print(line, file=sys.stderr)
