"""Reading a solution: QAPLIB's .sln, TSPLIB's .tour, JSON or CSV."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qiskit_qap.problems.checks import Names, as_distinct_indices
from qiskit_qap.problems.files.cells import heading, name_key
from qiskit_qap.problems.files.sheet import Sheet
from qiskit_qap.problems.files.solution_writing import SOLUTION_VERSION, as_cell, labels
from qiskit_qap.problems.files.source import Source
from qiskit_qap.problems.files.splitting import TABLE_SUFFIXES, open_sheet
from qiskit_qap.problems.files.text import Line, check_amount, parse_numbers, quote
from qiskit_qap.problems.files.tsplib import is_tsplib, split_parts
from qiskit_qap.problems.qap import QAP
from qiskit_qap.problems.tsp import TSP
from qiskit_qap.support import Floats, Indices, check_format, printable


@dataclass(frozen=True)
class Solution:
    """What a solution file says.

    Attributes:
        assignment: The place of each item, from 0, or -1 for none. ``problem.tour`` makes it a tour.
        stated_objective: The objective that the file claims, if any.
        inverse: True if the file lists the item at each place, as several of QAPLIB's do. That is known when
            only the inverse has the stated objective. ``assignment`` is then that inverse.
    """

    assignment: Indices
    stated_objective: float | None = None
    inverse: bool = False


def read_solution(path: str | os.PathLike[str], problem: QAP) -> Solution:
    """Read a solution, and check that it is one.

    Args:
        path: A .sln, .tour or .json file or a table, in UTF-8. It may be compressed with gzip.
        problem: What it solves.

    Returns:
        The assignment, and what else the file states.

    Raises:
        ValueError: The file is damaged, or is no solution to ``problem``.
    """
    source = Source(Path(path), advice="Save the solution again as UTF-8.")
    with source.blamed():
        if source.suffix == ".json":
            return _read_json(source, problem)
        if source.suffix in TABLE_SUFFIXES:
            with open_sheet(source) as sheet:
                return Solution(_read_table(sheet, problem))
        lines = source.read_lines()
        return _read_tour(lines, problem) if is_tsplib(lines) else _read_sln(lines, problem)


def _from_one(name: str, numbers: Floats, length: int, choices: int) -> Indices:
    """Numbers that count from 1, unless one of them is 0."""
    check_amount(len(numbers), length, f"numbers in the {name}", may_be_cut=False)
    return as_distinct_indices(name, numbers, length=length, choices=choices, first=0 if 0 in numbers else 1)


def _read_sln(lines: Sequence[Line], problem: QAP) -> Solution:
    if isinstance(problem, TSP):
        raise ValueError("The problem is a tour, so its solution must be a .tour, .json or .csv file.")
    numbers = parse_numbers([(number, line.replace(",", " ")) for number, line in lines], infinite=True)
    if len(numbers) < 2:
        raise ValueError("Expected the size, the objective and a permutation.")
    if numbers[0] != problem.items:
        raise ValueError(f"The solution is for {numbers[0]:g} items, but the problem has {problem.items}.")
    listed, stated = _from_one("permutation", numbers[2:], problem.items, problem.size), float(numbers[1])
    inverse = np.argsort(listed)
    may_be_inverse = len(listed) == problem.size and not agrees(problem.objective(listed), stated)
    if may_be_inverse and agrees(problem.objective(inverse), stated):
        return Solution(problem.trim(inverse), stated, inverse=True)
    return Solution(problem.trim(listed), stated)


def agrees(objective: float, stated: float) -> bool:
    """Whether a stated objective is the true one, up to the digits that a file keeps."""
    return math.isclose(objective, stated, rel_tol=1e-11)


def _as_tsp(problem: QAP) -> TSP:
    if not isinstance(problem, TSP):
        raise ValueError("The solution is a tour, but the problem is not a TSP.")
    return problem


def _read_tour(lines: Sequence[Line], problem: QAP) -> Solution:
    tsp, parts = _as_tsp(problem), split_parts(lines)
    if (stated := parts.word("DIMENSION", str(tsp.cities))) != str(tsp.cities):
        raise ValueError(f"The tour's DIMENSION is {quote(stated)}, but the problem has {tsp.cities} cities.")
    numbers = parse_numbers(parts.section("TOUR_SECTION"))
    return Solution(tsp.assignment(_from_one("tour", numbers[numbers != -1], tsp.cities, tsp.cities)))


def _read_json(source: Source, problem: QAP) -> Solution:
    try:
        record = json.loads(source.read_text())
    except json.JSONDecodeError as error:
        raise ValueError(f"The file is not valid JSON: {error}") from error
    if not isinstance(record, dict) or not record.keys() & {"tour", "assignment"}:
        raise ValueError("Expected a JSON object with an 'assignment' or a 'tour'.")
    if "format" in record:
        check_format("The file", record, "solution", SOLUTION_VERSION)
    assignment = _as_tsp(problem).assignment(record["tour"]) if "tour" in record else record["assignment"]
    stated = record.get("objective")
    return Solution(
        problem.trim(problem.complete(assignment)), stated if isinstance(stated, int | float) else None
    )


def read_pins(path: str | os.PathLike[str], problem: QAP) -> dict[int, int]:
    """The items of a solution file and their places. A table may lack the rows of the items that are free."""
    source = Source(Path(path), advice="Save the table again as UTF-8.")
    if source.suffix not in TABLE_SUFFIXES:
        return dict(enumerate(read_solution(path, problem).assignment.tolist()))
    with source.blamed(), open_sheet(source) as sheet:
        table, columns = _find_columns(sheet, problem)
        if not isinstance(problem, TSP):
            items, places = _items_and_places(table, columns, problem)
        elif "stop" in columns:
            cities = _look_up(table, columns["city"], labels(problem.names, problem.cities))
            numbers = table.numbers([columns["stop"]]).ravel()
            stops = as_distinct_indices(
                "column 'stop'", numbers, length=len(numbers), choices=problem.cities, first=1
            )
            if np.any((cities == 0) != (stops == 0)):
                raise ValueError("Stop 1 is always the problem's first city, and that city is at no other.")
            items, places = cities[cities > 0] - 1, stops[cities > 0] - 1
        else:
            raise ValueError("Expected a column 'stop' beside 'city'.")
        table.report(len(table.cells), "pins" if len(table.cells) != 1 else "pin")
    return dict(zip(items.tolist(), places.tolist(), strict=True))


def _find_columns(sheet: Sheet, problem: QAP) -> tuple[Sheet, dict[str, int]]:
    """The rows below the header, and the column of each heading."""
    wanted = ["city"] if isinstance(problem, TSP) else ["item", "place"]
    header = next((k for k, cells in enumerate(sheet.cells) if set(wanted) <= set(map(heading, cells))), None)
    if header is None:
        raise ValueError(f"Expected a header with {' and '.join(map(repr, wanted))}.")
    headings = list(map(heading, sheet.cells[header]))
    columns = {role: headings.index(role) for role in (*wanted, "stop") if role in headings}
    table = sheet.part(range(header + 1, len(sheet.cells)), [header], **columns)
    for role in (role for role in columns if headings.count(role) > 1):
        raise ValueError(f"Line {sheet.lines[header]}: several columns are headed {role!r}. Keep one.")
    return table, columns


def _items_and_places(table: Sheet, columns: dict[str, int], problem: QAP) -> tuple[Indices, Indices]:
    items = _look_up(table, columns["item"], labels(problem.item_names, problem.items))
    places = labels(problem.place_names, problem.places)
    return items, _look_up(table, columns["place"], places, optional=problem.places < problem.size)


def _read_table(sheet: Sheet, problem: QAP) -> Indices:
    table, columns = _find_columns(sheet, problem)
    count = len(table.cells)
    if isinstance(problem, TSP):
        check_amount(count, problem.cities, "rows, one for each city", may_be_cut=False)
        tour = _look_up(table, columns["city"], labels(problem.names, problem.cities))
        if "stop" in columns:
            stops, order = np.unique(table.numbers([columns["stop"]]), return_index=True)
            check_amount(len(stops), count, "different numbers under 'stop'", may_be_cut=False)
            tour = tour[order]
        assignment = problem.assignment(tour)
    else:
        check_amount(count, problem.items, "rows, one for each item", may_be_cut=False)
        items, places = _items_and_places(table, columns, problem)
        assignment = problem.trim(problem.complete(places[items.argsort()]))
    table.report(count, "rows of a solution")
    return assignment


def _look_up(table: Sheet, column: int, names: Names, *, optional: bool = False) -> Indices:
    """The index of each row's name, or -1 for an empty cell if the name is ``optional``."""
    # A spreadsheet may or may not have kept the apostrophe that makes a name text.
    spellings = (name_key, printable, as_cell, str)
    index = {spell(label).strip(): position for spell in spellings for position, label in enumerate(names)}
    positions, seen = [], set()
    for line, cell in zip(table.lines, table.cells[:, column], strict=True):
        position = -1 if optional and not cell else index.get(cell, index.get(name_key(cell)))
        if position is None or (cell and position in seen):
            fault = "is not in the problem" if position is None else "appears for a second time"
            raise ValueError(f"Line {line}: {quote(cell)} {fault}.")
        positions.append(position)
        seen.add(position)
    return np.array(positions)
