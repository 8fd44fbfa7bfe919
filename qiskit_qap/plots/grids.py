"""Marginals, assignments and QUBOs, as grids of cells."""

from __future__ import annotations

from math import ceil

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from qiskit_qap.plots.figures import BLUE, PALE, RED, as_label, figure_for
from qiskit_qap.problems import QAP, TSP
from qiskit_qap.problems.checks import Names, as_array, as_distinct_indices, as_matrix
from qiskit_qap.support import Indices, check_count

_MOST_TICKS = 20
_MOST_CELLS_WITH_NUMBERS = 8


def plot_marginals(
    marginals: ArrayLike,
    *,
    problem: QAP | None = None,
    assignment: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The probability of each item at each place.

    Args:
        marginals: ``[item, place]`` for one problem, such as ``model.marginals(problem)[0]``.
        problem: Gives the items and places their names.
        assignment: Cells to frame, such as those of the optimum.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.

    Raises:
        ValueError: If the marginals are not square, or the problem or the assignment does not fit them.
    """
    values = as_matrix("marginals", marginals)
    n = len(values)
    if problem is not None and problem.size != n:
        raise ValueError(f"The marginals are of size {n}, but the problem is of size {problem.size}.")
    figure, ax = figure_for(ax, 4.6, 3.7)
    figure.colorbar(ax.imshow(values, cmap="Blues", vmin=0, vmax=1), ax=ax, label="Probability")
    if n <= _MOST_CELLS_WITH_NUMBERS:
        for (item, place), value in np.ndenumerate(values):
            colour = "white" if value > 0.6 else "black"
            ax.text(place, item, f"{value:.2f}", ha="center", va="center", fontsize=7, color=colour)
    if assignment is not None:
        if problem is None:
            places = as_distinct_indices("assignment", assignment, length=n, choices=n)
        else:
            places = problem.complete(assignment)[: problem.items]
        for item, place in enumerate(places):
            ax.add_patch(Rectangle((place - 0.46, item - 0.46), 0.92, 0.92, fill=False, ec=RED, lw=2))
    _name_axes(ax, problem, n, n)
    return figure


def plot_assignment(problem: QAP, places: Indices, title: str, ax: Axes | None) -> Figure:
    """A mark in each item's row, at its place."""
    figure, ax = figure_for(ax, 5, 4.6)
    ax.scatter(places, range(len(places)), s=min(200, 200**2 / problem.size**2 + 2), c=BLUE, marker="s")
    ax.set(xlim=(-0.5, problem.places - 0.5), ylim=(len(places) - 0.5, -0.5), axisbelow=True, title=title)
    ax.grid(color=PALE)
    _name_axes(ax, problem, len(places), problem.places)
    return figure


def plot_qubo(
    qubo: ArrayLike, *, state: ArrayLike | None = None, field: int = 1, ax: Axes | None = None
) -> Figure:
    """The matrix A of a QUBO with the energy ``x^T A x``. Couplings that are exactly 0 are grey.

    Args:
        qubo: One matrix, such as ``model.qubos(instances)[0]``.
        state: Bits, such as the minimum's. The entries that add up to its energy get a dot.
        field: With so many bits in a field, such as ``task.encoding.field``, each pair of fields is one cell,
            which shows its strongest entry. That tells which fields a learned rule joins.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.

    Raises:
        ValueError: If the matrix is not square, or the state or the field does not fit it.
    """
    values = as_matrix("qubo", qubo)
    if len(values) % check_count("field", field):
        raise ValueError(f"field must divide the {len(values)} bits, which {field} does not.")
    blocks = values.reshape(len(values) // field, field, -1, field)
    highest, lowest = blocks.max(axis=(1, 3)), blocks.min(axis=(1, 3))
    values = np.where(highest > -lowest, highest, lowest)
    if state is not None and np.shape(state) != (len(values),):
        raise ValueError(f"state must have {len(values)} bits, not the shape {np.shape(state)}.")
    figure, ax = figure_for(ax, 4.8, 3.9)
    reach = np.abs(values).max() or 1.0
    colours = mpl.colormaps["RdBu_r"].with_extremes(bad="#bbbbbb")
    image = ax.imshow(np.ma.masked_equal(values, 0), cmap=colours, vmin=-reach, vmax=reach)
    figure.colorbar(image, ax=ax, label="Coefficient")
    if state is not None:
        ones = as_array("state", state) > 0
        rows, columns = np.nonzero(np.outer(ones, ones) & (values != 0))
        ax.scatter(columns, rows, s=16, c="black", edgecolors="white", linewidths=0.6)
        ax.set_title(f"Dots: the terms of the energy {values[rows, columns].sum():.3g}", fontsize=10)
    for axis in (ax.xaxis, ax.yaxis):
        _set_ticks(axis, "Bit" if field == 1 else "Field", None, len(values), most=12)
    return figure


def _name_axes(ax: Axes, problem: QAP | None, rows: int, columns: int) -> None:
    items, places = (None, None) if problem is None else (problem.item_names, problem.place_names)
    if isinstance(problem, TSP):
        numbers = tuple(map(str, range(1, problem.cities)))
        _set_ticks(ax.yaxis, "City", items or numbers, rows)
        _set_ticks(ax.xaxis, "Stops after the start", numbers, columns)
        return
    _set_ticks(ax.yaxis, "Item", items, rows)
    _set_ticks(ax.xaxis, "Place", places, columns, most=_MOST_TICKS if places else 12)
    if places:
        ax.tick_params(axis="x", labelrotation=90)


def _set_ticks(axis: Axis, title: str, names: Names | None, count: int, most: int = _MOST_TICKS) -> None:
    # Rows beyond the names belong to the idle items that pad a rectangular problem.
    labels = [*map(as_label, names), *["(idle)"] * count] if names else list(map(str, range(count)))
    ticks = range(0, count, ceil(count / most))
    axis.set_ticks(ticks, [labels[tick] for tick in ticks])
    axis.set_label_text(title)
