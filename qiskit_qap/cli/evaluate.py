"""``qiskit-qap evaluate``."""

import math
from pathlib import Path
from typing import Annotated

import typer

from qiskit_qap.cli.console import JsonOption, print_json, stdout
from qiskit_qap.cli.outputs import ForceOption
from qiskit_qap.cli.plot_option import check_plot, plot_option, write_plot
from qiskit_qap.cli.problem_options import (
    BandwidthOption,
    ColumnsOption,
    DecimalOption,
    DistancesOption,
    EncodingOption,
    MatchOption,
    NegativeOption,
    ProblemArgument,
    SenseOption,
)

SolutionArgument = Annotated[
    Path,
    typer.Argument(
        metavar="SOLUTION", help="The answer to check: .sln, .tour, .json or .csv.", show_default=False
    ),
]


def run(
    file: ProblemArgument,
    solution_file: SolutionArgument,
    distances: DistancesOption = None,
    match: MatchOption = None,
    bandwidth: BandwidthOption = None,
    sense: SenseOption = None,
    decimal: DecimalOption = None,
    columns: ColumnsOption = None,
    encoding: EncodingOption = "utf-8",
    negative: NegativeOption = None,
    plot: Annotated[Path | None, plot_option("the solution")] = None,
    force: ForceOption = False,
    json: JsonOption = False,
) -> None:
    """Check a solution, and compute its objective."""
    from qiskit_qap.cli.result_text import describe_objective
    from qiskit_qap.problems import read_problem, read_solution
    from qiskit_qap.problems.files.solution_reading import agrees
    from qiskit_qap.problems.files.solution_writing import as_json_number, solution_fields
    from qiskit_qap.problems.files.text import format_number

    check_plot(plot, file, solution_file, distances, match, force=force)
    problem = read_problem(
        file,
        distances=distances,
        match=match,
        bandwidth=bandwidth,
        sense=sense,
        decimal=decimal,
        columns=columns,
        encoding=encoding,
        negative=negative,
    )
    solution = read_solution(solution_file, problem)
    objective, stated = problem.objective(solution.assignment), solution.stated_objective
    as_listed = (
        problem.objective(problem.complete(solution.assignment).argsort()) if solution.inverse else objective
    )
    note = None
    if math.isinf(objective):
        note = "The solution is not allowed: it uses a forbidden road or pair."
    elif solution.inverse:
        note = (
            "The file lists the inverse permutation: the item at each place. "
            f"Read as each item's place, it would give {format_number(as_listed)}."
        )
    elif stated is not None and not agrees(objective, stated):
        note = f"The file states {format_number(stated)}, which is not the objective of its assignment."
    if json:
        checks = {
            "stated_objective": as_json_number(stated),
            "inverse": solution.inverse,
            "objective_as_listed": as_json_number(as_listed),
        }
        print_json({**solution_fields(problem, solution.assignment), **checks, "note": note})
    else:
        stdout.print(*filter(None, [describe_objective(problem, objective), note]), sep="\n", soft_wrap=True)
    write_plot(plot, lambda plots: plots.plot_solution(problem, solution.assignment))
