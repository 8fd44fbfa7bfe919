"""Answers as people see them."""

from __future__ import annotations

import io
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from qiskit_qap.cli.console import stderr, stdout
from qiskit_qap.problems import QAP, TSP
from qiskit_qap.problems.files.solution_writing import format_solution, solution_rows
from qiskit_qap.problems.files.text import format_number
from qiskit_qap.solvers import Result
from qiskit_qap.support import Indices, printable


def print_outcome(result: Result | Exception, form: str, file: Path | None) -> None:
    """Print a table and a summary, or the text of a solution file with the summary on standard error.

    The ``file`` is named if there are several.
    """
    if isinstance(result, Exception):
        stderr.print(f"Error: {file}: {result}", soft_wrap=True)
        return
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not cost the answer. Files are always UTF-8.
        sys.stdout.reconfigure(encoding=None if form == "table" else "utf-8", errors="backslashreplace")
    if form == "table":
        if file:
            stdout.print()
            stdout.print(f"File: {file}", soft_wrap=True)
        stdout.print(_table(result.problem, result.assignment))
    else:
        details = result.details | ({"file": str(file)} if file else {})
        print(format_solution(result.problem, result.assignment, form, details=details), end="")
    if form != "json":
        for line in _summary(result):
            (stdout if form == "table" else stderr).print(line, soft_wrap=True)


def print_total(outcomes: Sequence[Result | Exception], form: str) -> None:
    """Print the QPU time of several files that shared a device's jobs."""
    shares = [each.qpu_seconds for each in outcomes if isinstance(each, Result) and each.qpu_seconds]
    if len(shares) > 1:
        (stdout if form == "table" else stderr).print(
            f"QPU time of all {len(shares)} files: {sum(shares):.0f} s (estimated). They shared their "
            "jobs, so each file's work shows the wall time of all.",
            soft_wrap=True,
        )


def describe_objective(problem: QAP, objective: float) -> str:
    """The objective, and whether high or low is good."""
    if isinstance(problem, TSP):
        return f"Tour length: {format_number(objective)}"
    return (
        f"Objective: {format_number(objective)} ({'higher' if problem.sense == 'max' else 'lower'} is better)"
    )


def _table(problem: QAP, assignment: Indices) -> Table:
    header, *rows = solution_rows(problem, assignment)
    named = (True, problem.names) if isinstance(problem, TSP) else (problem.item_names, problem.place_names)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title, names in zip(header, named, strict=True):
        table.add_column(title if names else f"{title} (from 0)", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _summary(result: Result) -> list[str]:
    work = [_count(result.circuits, "circuit"), _count(result.shots, "shot")]
    if result.kept < result.proposed:
        work[-1] += f" ({result.kept_share:.1%} kept)"
    if result.subproblems:
        work += [
            f"{_count(result.subproblems, 'sub-problem')} of size {result.subproblem_size} "
            f"in {_count(result.rounds, 'round')}",
            _count(result.moves, "move"),
        ]
    if result.starts:
        work.append(_count(result.starts, "start"))
    lines = [describe_objective(result.problem, result.objective)]
    if result.controls:
        reached = (f"{_value(objective)} by {name}" for name, objective in result.controls.items())
        lines.append(f"No circuit, same shots: {', '.join(reached)}")
    if result.start_objective is not None:
        lines.append(f"Start: {_value(result.start_objective)}")
    lines += [f"Method: {result.method}", f"Work: {', '.join(work)}, {result.seconds:.1f} s"]
    if result.qpu_seconds is not None:
        lines.append(f"QPU time: {result.qpu_seconds:.1f} s (estimated)")
    return lines if result.stopped == "finished" else [*lines, f"Stopped: {result.stopped}"]


def _value(objective: float) -> str:
    return format_number(objective) if math.isfinite(objective) else "no allowed answer"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
