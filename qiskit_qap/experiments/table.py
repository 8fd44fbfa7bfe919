"""An experiment is a table of methods against data. Its report holds the figures and the paper's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, stdev
from typing import Any, Literal

from qiskit_qap.experiments.data import DataSource
from qiskit_qap.experiments.store import Measurement
from qiskit_qap.experiments.trial import Method


@dataclass(frozen=True)
class DataColumn:
    """One data set.

    Attributes:
        label: Its heading.
        source: Makes it from a seed.
        axis: For a curve, what varies from column to column. Each axis gets its own panel.
        level: This column's position on that axis.
    """

    label: str
    source: DataSource
    axis: str | None = None
    level: float | None = None


@dataclass(frozen=True)
class MethodRow:
    """One method.

    Attributes:
        label: Its heading.
        method: The same for all columns, or one for each column's label. Columns left out stay empty.
        tests: A costly method answers only the first so many test problems.
        paper: The published value for each column, if any.
    """

    label: str
    method: Method | Mapping[str, Method]
    tests: int | None = None
    paper: Sequence[float | None] = ()

    def method_for(self, column: DataColumn) -> Method | None:
        """What fills the cell, if anything."""
        return self.method.get(column.label) if isinstance(self.method, Mapping) else self.method


@dataclass(frozen=True)
class Experiment:
    """Rows against columns. ``metric`` names the figure that its table and its plot show."""

    title: str
    metric: Literal["gap", "accuracy"]
    columns: Sequence[DataColumn]
    rows: Sequence[MethodRow]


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


class Report:
    """What :func:`run_experiment` returns.

    ``report[row, column]`` is the :class:`Cell` with these headings, a loop gives all cells, and ``print``
    gives a Markdown table.

    Attributes:
        experiment: Its ``title``, ``metric``, ``rows`` and ``columns``.
        seeds: The seeds that were run.
        reused: How many of its measurements an earlier run of the same code made.
    """

    def __init__(self, experiment: Experiment, seeds: list[int]) -> None:
        self.experiment, self.seeds, self.reused = experiment, seeds, 0
        self._measured: dict[tuple[str, str], list[Measurement]] = defaultdict(list)

    def add(self, row: MethodRow, column: DataColumn, measurement: Measurement) -> None:
        """Take in one seed's result.

        :meta private:
        """
        if getattr(measurement, self.experiment.metric) is None:
            raise ValueError(f"The data of {column.label} give no {self.experiment.metric}.")
        self._measured[row.label, column.label].append(measurement)

    def __getitem__(self, labels: tuple[str, str]) -> Cell:
        return {(cell.row, cell.column): cell for cell in self}[labels]

    def __iter__(self) -> Iterator[Cell]:
        for row in self.experiment.rows:
            yield from filter(None, self.cells(row))

    def cells(self, row: MethodRow) -> list[Cell | None]:
        """A row's cell in each column, where it has one.

        :meta private:
        """
        columns = self.experiment.columns
        papers = row.paper or [None] * len(columns)
        return [self._cell(row, column, paper) for column, paper in zip(columns, papers, strict=True)]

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
        lines = [["Method", *(column.label for column in self.experiment.columns)]]
        for row in self.experiment.rows:
            cells = self.cells(row)
            problems = max((cell.problems for cell in cells if cell), default=0)
            label = f"{row.label} ({problems} problems)" if row.tests else row.label
            lines.append([label, *(self._format(cell) if cell else "" for cell in cells)])
        return lines

    def __str__(self) -> str:
        headings, *rows = self.table()
        return "\n".join(f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(headings), *rows])

    def _cell(self, row: MethodRow, column: DataColumn, paper: float | None) -> Cell | None:
        if not (measurements := self._measured.get((row.label, column.label))):
            return None
        values = [getattr(measurement, self.experiment.metric) for measurement in measurements]
        spread = stdev(values) if len(values) > 1 else None
        return Cell(row.label, column.label, values, fmean(values), spread, paper, measurements[0].problems)

    def _format(self, cell: Cell) -> str:
        digits = 2 if self.experiment.metric == "gap" else 1
        text = f"{100 * cell.mean:.{digits}f}"
        text += "" if cell.spread is None else f" ± {100 * cell.spread:.{digits}f}"
        return text + ("" if cell.paper is None else f" [{100 * cell.paper:g}]")
