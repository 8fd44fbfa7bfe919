"""The plot of a report: curves where the columns lie on an axis, and else a dot for each method."""

from __future__ import annotations

from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qiskit_qap.experiments.table import Report
from qiskit_qap.plots.figures import BLUE, COLOURS, GREY, PALE, RED, new_figure

_METRICS = {"gap": "Gap to the optimum (%)", "accuracy": "Accuracy (%)"}
_CONTROL = "Control"


def plot_report(report: Report) -> Figure:
    """The means with their standard deviations over the seeds, and the paper's values as crosses."""
    experiment = report.experiment
    if axes := list(dict.fromkeys(column.axis for column in experiment.columns if column.axis)):
        figure, _ = new_figure(3.6 + 3.8 * len(axes), 3.8, len(axes), sharey=True)
        for ax, axis in zip(figure.axes, axes, strict=True):
            _draw_curves(ax, report, axis)
        figure.axes[0].set_ylabel(_METRICS[experiment.metric])
    else:
        count = len(experiment.columns)
        figure, _ = new_figure(4.4 + 2.2 * count, 1.3 + 0.3 * len(experiment.rows), count, sharey=True)
        for position, ax in enumerate(figure.axes):
            _draw_dots(ax, report, position)
    handles, labels = figure.axes[0].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend.keys(), loc="outside right center", frameon=False)
    figure.suptitle(experiment.title)
    return figure


def _draw_curves(ax: Axes, report: Report, axis: str) -> None:
    columns = report.experiment.columns
    for row, colour, marker in zip(report.experiment.rows, cycle(COLOURS), cycle("os^vDP"), strict=False):
        pairs = zip(columns, report.cells(row), strict=True)
        cells = {column.level or 0.0: cell for column, cell in pairs if cell and column.axis == axis}
        means = [100 * cell.mean for cell in cells.values()]
        spreads = [100 * (cell.spread or 0) for cell in cells.values()]
        colour, dashes = (GREY, "--") if row.label.startswith(_CONTROL) else (colour, "-")
        ax.errorbar(
            list(cells), means, spreads, fmt=marker + dashes, color=colour, elinewidth=0.6, label=row.label
        )
        if paper := {level: 100 * cell.paper for level, cell in cells.items() if cell.paper is not None}:
            ax.plot(list(paper), list(paper.values()), "x:", color="black", label="The paper")
    ax.set_xlabel(axis.capitalize())
    ax.grid(color=PALE)


def _draw_dots(ax: Axes, report: Report, position: int) -> None:
    rows = report.experiment.rows
    for height, row in enumerate(rows):
        if cell := report.cells(row)[position]:
            colour, label = (GREY, "Controls") if row.label.startswith(_CONTROL) else (BLUE, "Measured")
            ax.errorbar(
                100 * cell.mean, height, xerr=100 * (cell.spread or 0), fmt="o", color=colour, label=label
            )
            if cell.paper is not None:
                ax.plot(100 * cell.paper, height, "x", color=RED, zorder=3, label="The paper")
    ax.set_yticks(range(len(rows)), [row.label for row in rows])
    ax.set(ylim=(len(rows) - 0.5, -0.5), xlabel=_METRICS[report.experiment.metric])
    ax.set_title(report.experiment.columns[position].label, fontsize=10)
    ax.grid(color=PALE)
