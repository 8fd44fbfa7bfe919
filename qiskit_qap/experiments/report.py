"""Runs one of the paper's experiments as studies, and sets their figures beside the paper's."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import pandas as pd

from qiskit_qap.experiments.catalogue import EXPERIMENTS, Experiment, Setting
from qiskit_qap.experiments.data import Dataset
from qiskit_qap.experiments.studies import study
from qiskit_qap.support import check_count, check_writable, read_record, write_record

StrPath = str | os.PathLike[str]

_FORMAT = ("experiment", 4)


def run_experiment(
    name: str,
    *,
    full: bool = False,
    out: StrPath = "results",
    seed: int = 0,
    seeds: int | None = None,
    house: StrPath | None = None,
    willow: StrPath | None = None,
    executor: Any = None,
    progress: bool = False,
    callback: Callable[[str], None] | None = None,
) -> Report:
    """Run one of the ``EXPERIMENTS`` as a :func:`study`, or what an earlier run left undone.

    Args:
        name: The experiment.
        full: The published setting, instead of a quick look.
        out: The folder for ``NAME-quick.json`` or ``NAME-full.json``, and for the study's ``record``.
        seed: The first seed. Each seed has its own data, starting weights and shots.
        seeds: How many. The default is 3 in the full setting, and else 1.
        house: For ``"keypoints"``, the folder of the CMU house sequence.
        willow: For ``"keypoints"``, the file of Willow problems.
        executor: As for :func:`study`.
        progress: Whether to show progress on standard error.
        callback: Gets the progress instead, as a line of text for each training and measurement.

    Returns:
        The table.

    Raises:
        ValueError: If the name is unknown, or the file is damaged.
    """
    if name not in EXPERIMENTS:
        raise ValueError(f"Unknown experiment {name!r}. Choose from {', '.join(EXPERIMENTS)}.")
    if name != "keypoints" and (house or willow):
        raise ValueError(f"{name} makes its own data. Only the experiment keypoints reads files.")
    setting, path = Setting(full, house, willow), figures_path(name, full, out)
    count = setting.pick(1, 3) if seeds is None else check_count("seeds", seeds)
    experiment, chosen = EXPERIMENTS[name](setting), range(check_count("seed", seed, minimum=0), seed + count)
    check_writable(path)
    stored = read_record(path, *_FORMAT) if path.exists() else {}
    report = Report.of(
        experiment, chosen, record=path.with_name("record"), executor=executor, progress=callback or progress
    )
    # All else that the file holds stays, such as the measurements of an earlier release.
    earlier, summary = stored.setdefault("earlier_summaries", []), report.summary()
    if stored.get("summary") not in (None, summary, *earlier):
        earlier.append(stored["summary"])
    write_record(path, *_FORMAT, stored | {"version": _FORMAT[1], "summary": summary})
    return report


def figures_path(name: str, full: bool, out: StrPath) -> Path:
    """Where :func:`run_experiment` writes."""
    return Path(out) / f"{name}-{'full' if full else 'quick'}.json"


@dataclass(frozen=True)
class Cell:
    """One method on one data set.

    Attributes:
        row: The method's heading.
        column: The data set's heading.
        values: The experiment's metric for each seed.
        mean: Their mean.
        spread: Their standard deviation, or ``None`` for one seed.
        paper: The published value, if any.
        problems: The test problems of each seed.
    """

    row: str
    column: str
    values: list[float]
    mean: float
    spread: float | None
    paper: float | None
    problems: int


@dataclass(eq=False)
class Report:
    """What :func:`run_experiment` returns.

    ``report[row, column]`` is the :class:`Cell` with these headings, a loop gives all cells, and ``print``
    gives a Markdown table.

    Attributes:
        experiment: Its ``title``, ``metric``, ``rows`` and ``columns``.
        seeds: The seeds that were run.
        rows: The study's rows, for :func:`summarise`. Their ``column`` is the data set's heading.
        reused: How many of them came from the record.
    """

    experiment: Experiment
    seeds: list[int]
    rows: pd.DataFrame
    reused: int

    @classmethod
    def of(cls, experiment: Experiment, seeds: Sequence[int], **options: Any) -> Report:
        """Run a study for each group of rows that see the same problems.

        :meta private:
        """
        dataset = cache(lambda source, seed: source.make(seed))

        def problems(tests: int | None, tilted: bool, seed: int, column: int) -> Dataset:
            data = dataset(experiment.columns[column].source, seed).with_first_tests(tests)
            return data.tilted() if tilted else data

        groups: dict[Any, dict[str, Any]] = {}
        for row in experiment.rows:
            groups.setdefault((row.tests, row.tilted), {})[row.label] = partial(_method, row.method)
        grid = {"column": {column.label: k for k, column in enumerate(experiment.columns)}}
        parts = [
            study(partial(problems, *view), methods, grid=grid, seeds=seeds, errors="raise", **options)
            for view, methods in groups.items()
        ]
        rows = pd.concat(parts, ignore_index=True)
        return cls(experiment, list(seeds), rows, sum(part.attrs["reused"] for part in parts))

    def __getitem__(self, labels: tuple[str, str]) -> Cell:
        return {(cell.row, cell.column): cell for cell in self}[labels]

    def __iter__(self) -> Iterator[Cell]:
        measured = dict(iter(self.rows.groupby(["method", "column"])))
        for row in self.experiment.rows:
            for k, column in enumerate(self.experiment.columns):
                if (own := measured.get((row.label, column.label))) is not None:
                    values = own.groupby("seed")[self.experiment.metric].mean().tolist()
                    spread, paper = stdev(values) if values[1:] else None, row.paper[k] if row.paper else None
                    yield Cell(
                        row.label, column.label, values, fmean(values), spread, paper, len(own) // len(values)
                    )

    def summary(self) -> dict[str, Any]:
        """Give the figures as plain values, for JSON.

        Returns:
            The ``title``, the ``metric``, the ``seeds`` and the ``cells``.
        """
        heading = {"title": self.experiment.title, "metric": self.experiment.metric, "seeds": self.seeds}
        return {**heading, "cells": [asdict(cell) for cell in self]}

    @property
    def caption(self) -> str:
        """What the figures are."""
        seeds = f"mean ± standard deviation over {len(self.seeds)} seeds" if self.seeds[1:] else "one seed"
        metric = "Gap to the optimum" if self.experiment.metric == "gap" else "Accuracy"
        published = any(row.paper for row in self.experiment.rows)
        return f"{metric} in %, {seeds}." + (" The paper's values are in brackets." if published else "")

    def table(self) -> list[list[str]]:
        """Give the figures as text.

        Returns:
            The headings, then each row.
        """
        headings = [column.label for column in self.experiment.columns]
        digits = 2 if self.experiment.metric == "gap" else 1
        lines, cells = [["Method", *headings]], list(self)
        for row in self.experiment.rows:
            line = [row.label] + [""] * len(headings)
            for cell in (cell for cell in cells if cell.row == row.label):
                if row.tests:
                    line[0] = f"{row.label} ({cell.problems} problems)"
                text = " ± ".join(
                    f"{100 * each:.{digits}f}" for each in (cell.mean, cell.spread) if each is not None
                )
                published = "" if cell.paper is None else f" [{100 * cell.paper:g}]"
                line[1 + headings.index(cell.column)] = text + published
            lines.append(line)
        return lines

    def __str__(self) -> str:
        headings, *rows = self.table()
        return "\n".join(f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(headings), *rows])


def _method(method: Any, seed: int, data: Dataset, column: int) -> Any:
    method = method[column] if isinstance(method, list) else method
    return method(seed, data) if callable(method) else method
