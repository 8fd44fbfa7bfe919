"""Writing a solution as JSON, CSV, QAPLIB's .sln or TSPLIB's .tour."""

from __future__ import annotations

import csv
import io
import json
import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from qiskit_qap.problems.checks import Names
from qiskit_qap.problems.files.text import format_number
from qiskit_qap.problems.qap import QAP
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Indices, printable, write_atomically

SOLUTION_VERSION = 1


def write_solution(
    path: str | os.PathLike[str],
    problem: QAP,
    assignment: Indices,
    *,
    details: Mapping[str, Any] | None = None,
) -> None:
    """Write a solution file, whole or not at all.

    Args:
        path: Its suffix gives the format: .json, .csv, and .tour for a TSP or else .sln.
        problem: The problem that was solved.
        assignment: The place of each item.
        details: Further fields, which only JSON holds.

    Raises:
        ValueError: If the format or the assignment does not fit the problem.
        OSError: If the file cannot be written.
    """
    text = format_solution(problem, assignment, Path(path).suffix.lower().lstrip("."), details=details)
    # Without a byte-order mark, Excel reads anything beyond ASCII in a legacy encoding.
    write_atomically(path, text.encode("utf-8" if text.isascii() else "utf-8-sig"))


def check_solution_format(problem: QAP, kind: str) -> None:
    """Raise unless a solution to ``problem`` can be written as ``kind``."""
    kinds = ("json", "csv", "tour" if isinstance(problem, TSP) else "sln")
    if kind not in kinds:
        raise ValueError(f"A solution to this problem is written as {', '.join(kinds)}, not as {kind!r}.")


def format_solution(
    problem: QAP, assignment: Indices, kind: str, *, details: Mapping[str, Any] | None = None
) -> str:
    """The text of a ``"json"``, ``"csv"``, ``"sln"`` or ``"tour"`` file."""
    check_solution_format(problem, kind)
    assignment = problem.trim(problem.complete(assignment))
    objective = format_number(problem.objective(assignment))
    if kind == "json":
        return json.dumps({**solution_fields(problem, assignment), **(details or {})}, allow_nan=False) + "\n"
    if kind == "csv":
        text = io.StringIO()
        rows = ([as_cell(cell) for cell in row] for row in solution_rows(problem, assignment))
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue()
    if isinstance(problem, TSP):
        header = [
            "NAME : tour",
            f"COMMENT : Length {objective}",
            "TYPE : TOUR",
            f"DIMENSION : {problem.cities}",
        ]
        return "\n".join([*header, "TOUR_SECTION", *map(str, problem.tour(assignment) + 1), "-1", "EOF", ""])
    # The format has no word for an item that is left out, so that gets a place beyond the last.
    places = problem.complete(assignment)[: problem.items] + 1
    return f"{problem.items} {objective}\n{' '.join(map(str, places))}\n"


def solution_fields(problem: QAP, assignment: Indices) -> dict[str, Any]:
    """A solution as plain values for JSON. Indices count from 0."""
    fields = {
        "format": "qiskit-qap/solution",
        "version": SOLUTION_VERSION,
        "objective": as_json_number(problem.objective(assignment)),
        "sense": problem.sense,
        "assignment": assignment.tolist(),
    }
    rows = solution_rows(problem, assignment)[1:]
    if isinstance(problem, TSP):
        fields["tour"] = problem.tour(assignment).tolist()
        fields["names"] = problem.names and [city for _, city in rows]
    else:
        fields["names"] = (problem.item_names or problem.place_names) and {
            item: place or None for item, place in rows
        }
    return fields


def solution_rows(problem: QAP, assignment: Indices) -> list[tuple[str, str]]:
    """A header, and then each item with its place or each stop with its city. Unnamed ones count from 0."""
    if isinstance(problem, TSP):
        cities = labels(problem.names, problem.cities)
        return [
            ("stop", "city"),
            *((str(k), cities[city]) for k, city in enumerate(problem.tour(assignment), 1)),
        ]
    items, places = labels(problem.item_names, problem.items), labels(problem.place_names, problem.places)
    return [
        ("item", "place"),
        *((item, places[place] if place >= 0 else "") for item, place in zip(items, assignment, strict=True)),
    ]


def as_json_number(objective: float | None) -> float | None:
    """JSON has no infinity, so a forbidden answer's objective is null."""
    return objective if objective is not None and math.isfinite(objective) else None


def labels(names: Names | None, count: int) -> Names:
    """The names, or else numbers from 0."""
    return names or tuple(map(str, range(count)))


def as_cell(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula, and a terminal from obeying it."""
    cell = printable(cell)
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
