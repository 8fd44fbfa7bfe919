"""``qiskit-qap experiment``."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.table import Table

from qiskit_qap.cli.console import JsonOption, print_json, stderr, stdout
from qiskit_qap.cli.outputs import ForceOption
from qiskit_qap.cli.plot_option import check_plot, write_plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from qiskit_qap.experiments import Report


def run(
    name: Annotated[
        str,
        typer.Argument(
            metavar="NAME",
            help="The experiment: figure7, table1 to table5, bandwidth, matching-qnn or keypoints.",
        ),
    ],
    full: Annotated[
        bool, typer.Option("--full", help="Run the published setting instead of a quick look.", metavar="")
    ] = False,
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="Where to write the figures, the plots and the record.")
    ] = Path("results"),
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The first seed.")] = 0,
    seeds: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many seeds to run. By default 3 with --full, else 1."),
    ] = None,
    house: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Your copy of the CMU house keypoints.")
    ] = None,
    willow: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your copy of the Willow problems (.npz).")
    ] = None,
    plot: Annotated[
        bool, typer.Option(help="Draw the plot, which needs the extra 'plot'.", metavar="")
    ] = True,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Rerun an experiment of the QAP-QNN paper. If interrupted, the same command resumes."""
    from qiskit_qap.experiments.report import figures_path, run_experiment

    figures = figures_path(name, full, out)
    picture = figures.with_suffix(".png") if plot else None
    check_plot(picture, willow, force=force)
    report = run_experiment(
        name,
        full=full,
        out=out,
        seed=seed,
        seeds=seeds,
        house=house,
        willow=willow,
        progress=True,
    )
    if as_json:
        print_json({**report.summary(), "figures": str(figures), "plot": picture and str(picture)})
    else:
        _print_table(report)
    write_plot(picture, lambda _: _draw(report))
    stderr.print(f"Wrote {figures}" + (f" and {picture}" if picture else ""), soft_wrap=True)


def _print_table(report: Report) -> None:
    """A Markdown table in a pipe or a file, where no column must be squeezed to fit."""
    if not stdout.is_terminal:
        print(f"{report.experiment.title}\n{report.caption}\n\n{report}")
        return
    headings, *rows = report.table()
    table = Table(title=report.experiment.title, caption=report.caption)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*row)
    stdout.print(table)


def _draw(report: Report) -> Figure:
    from qiskit_qap.experiments.plotting import plot_report

    return plot_report(report)
