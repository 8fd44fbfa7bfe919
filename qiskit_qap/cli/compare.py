"""``qiskit-qap compare``."""

from __future__ import annotations

import json
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from qiskit_qap.cli.backend_options import (
    BackendOption,
    JobRecordOption,
    NoiseOption,
    QpuSecondsOption,
    resolve_backend,
)
from qiskit_qap.cli.console import JsonOption, print_json, stdout
from qiskit_qap.cli.outputs import ForceOption, check_output
from qiskit_qap.cli.plot_option import check_plot, plot_option, write_plot
from qiskit_qap.cli.problem_options import (
    ColumnsOption,
    DecimalOption,
    EncodingOption,
    NegativeOption,
    SenseOption,
)
from qiskit_qap.cli.solve import TimeLimitOption
from qiskit_qap.support import RunError, write_atomically

if TYPE_CHECKING:
    import pandas as pd

# The summary's columns that the table shows, with their headings and formats.
_SHOWN = {
    "objective": ("Objective", ".6g"),
    "objective_diff": ("Difference", "+.4g"),
    "gap": ("Gap", ".2%"),
    "gap_diff": ("Difference", "+.2%"),
    "solved": ("Solved", ".0%"),
    "seconds": ("Seconds", ".2g"),
    "qpu_seconds": ("QPU seconds", ".3g"),
}


def _count(text: str) -> Any:
    return typer.Option(min=1, metavar="N", help=text)


def run(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILES",
            help="The problems. A .sln, .opt.tour or .tour file beside one gives its optimum.",
        ),
    ],
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A method of solve or a model file. Repeat it for each. By default model and mean-field.",
        ),
    ] = None,
    against: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The method to show differences from. By default the last."),
    ] = None,
    seeds: Annotated[int, _count("Runs of each method on each problem.")] = 1,
    shots: Annotated[int, _count("Shots for each problem or sub-problem.")] = 16,
    subproblems: Annotated[int, _count("The budget of a search, unless there is a time limit.")] = 4000,
    time_limit: TimeLimitOption = None,
    workers: Annotated[int, _count("Processes that share the work.")] = 1,
    record: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Keep the results here, so that the same command resumes."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "--output", "-o", metavar="FILE", help="Write the rows to this CSV file."),
    ] = None,
    sense: SenseOption = None,
    decimal: DecimalOption = None,
    columns: ColumnsOption = None,
    encoding: EncodingOption = "utf-8",
    negative: NegativeOption = None,
    backend: BackendOption = None,
    noise: NoiseOption = None,
    qpu_seconds: QpuSecondsOption = None,
    job_record: JobRecordOption = None,
    plot: Annotated[Path | None, plot_option("the summary")] = None,
    force: ForceOption = False,
    as_json: JsonOption = False,
) -> None:
    """Run several methods on the same problems, and print their means with standard errors."""
    from qiskit_qap.experiments import study, summarise
    from qiskit_qap.experiments.problem_sets import SOLUTION_SUFFIXES, optimum_beside
    from qiskit_qap.experiments.studies import COLUMNS
    from qiskit_qap.loading import load_model
    from qiskit_qap.problems import read_problem
    from qiskit_qap.problems.files.solution_writing import as_cell
    from qiskit_qap.solvers import METHODS

    names = method or ["model", "mean-field"]
    if (against := against or names[-1]) not in names:
        raise ValueError(f"--against must be one of the methods: {', '.join(names)}.")
    if out:
        check_output(out, "table of rows", [*files, *map(Path, names)], force=force)
    check_plot(plot, *files, out=out, force=force)
    methods = {
        name: name if name in METHODS or not Path(name).exists() else load_model(name) for name in names
    }
    problems = {
        str(file): read_problem(
            file, sense=sense, decimal=decimal, columns=columns, encoding=encoding, negative=negative
        )
        for file in files
        # A pattern such as qaplib/* names the solutions too.
        if not file.name.removesuffix(".gz").endswith(SOLUTION_SUFFIXES)
    }
    device, options = resolve_backend(backend, noise, qpu_seconds=qpu_seconds, job_record=job_record)
    # As a grid with one point, an option reaches just the methods that take it.
    grid = {
        key: {0: value} for key, value in {**options, "backend": device, "time_limit": time_limit}.items()
    }
    with ProcessPoolExecutor(workers, get_context("spawn")) if workers > 1 else nullcontext() as executor:
        rows = study(
            problems,
            methods,
            grid=grid,
            seeds=seeds,
            shots=shots,
            subproblems=subproblems,
            optima=[optimum_beside(*each) for each in problems.items()],
            record=record,
            executor=executor,
        )
    rows = rows[list(COLUMNS)]
    if out:
        text = rows.map(lambda cell: as_cell(cell) if isinstance(cell, str) else cell).to_csv(index=False)
        write_atomically(out, text.encode())
    summary = summarise(rows, against if len(methods) > 1 else None)
    figure = "gap" if rows.optimum.fillna(0).all() and "gap" in summary else "objective"
    if as_json:
        print_json(
            {"against": against, "methods": json.loads(summary.to_json(orient="index", double_precision=15))}
        )
    else:
        stdout.print(_table(summary, figure, against))
    write_plot(plot, lambda plots: plots.plot_summary(summary, figure))
    if failed := summary.failed.sum():
        raise RunError(f"{failed:,} of {len(rows):,} rows have no answer, and are left out of the means.")


def _table(summary: pd.DataFrame, figure: str, against: str) -> Table:
    """It shows the gap if all optima are known, and else the objective."""
    shown = [
        name
        for name in _SHOWN
        if name in summary and not name.startswith("objective" if figure == "gap" else "gap")
    ]
    caption = "Means ± standard errors."
    if len(summary) > 1:
        caption += f" Differences from {against}, in pairs."
    table = Table("Method", *(_SHOWN[name][0] for name in shown), caption=caption, box=None)
    for column in table.columns:
        column.overflow = "fold"
    for label, row in summary.iterrows():
        pairs = [(_SHOWN[name][1], row.reindex([name, f"{name}_se"]).dropna()) for name in shown]
        table.add_row(
            label, *(" ± ".join(map(format, pair, (form, form.lstrip("+")))) for form, pair in pairs)
        )
    return table
