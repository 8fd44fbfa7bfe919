"""An experiment is a table, in which each cell runs one method on one source of data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from qiskit_qap.experiments.data import Source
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
    source: Source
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
    paper: Sequence[float | None] = field(default=())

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
