"""The plot of a report: curves where the columns lie on an axis, and else a dot for each method."""

from __future__ import annotations

import pandas as pd
from matplotlib.figure import Figure

from qiskit_qap.experiments.report import Report
from qiskit_qap.plots import plot_summary
from qiskit_qap.plots.figures import new_figure


def plot_report(report: Report) -> Figure:
    """The means with their standard deviations over the seeds, and the paper's values as crosses."""
    experiment, metric = report.experiment, report.experiment.metric
    columns = pd.DataFrame(
        [(each.label, each.axis or each.label, each.level) for each in experiment.columns],
        columns=["column", "panel", "level"],
    )
    cells = (
        pd.DataFrame(report)
        .merge(columns)
        .rename(columns={"row": "method", "mean": metric, "spread": f"{metric}_se"})
    )
    panels, curves = columns.panel.unique(), columns.level.notna().any()
    figure, _ = new_figure(
        4 + 3.2 * len(panels), 4 if curves else 1.5 + 0.3 * len(experiment.rows), len(panels), sharey=True
    )
    for ax, panel in zip(figure.axes, panels, strict=True):
        own = cells[cells.panel == panel]
        if curves:
            plot_summary(own.set_index(["level", "method"]).rename_axis([panel, "method"]), metric, ax=ax)
            crosses = own.level, own.paper.astype(float)
            if ax is not figure.axes[-1]:
                ax.legend().remove()
        else:
            own = own.set_index("method").reindex([row.label for row in experiment.rows])
            plot_summary(own, metric, ax=ax)
            crosses = own.paper.astype(float), range(len(own))
            ax.set_title(panel)
        (paper,) = ax.plot(*crosses, "kx", zorder=3)
    if cells.paper.notna().any():
        figure.legend([paper], ["The paper"], loc="outside lower right", frameon=False)
    figure.suptitle(experiment.title)
    return figure
