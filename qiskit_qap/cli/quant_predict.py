"""``qiskit-qap quant predict``."""

from __future__ import annotations

import csv
import math
import sys
import zipfile
from collections.abc import Callable
from operator import methodcaller
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from qiskit_qap.cli.console import JsonOption, SeedOption, print_json, stderr
from qiskit_qap.cli.outputs import ForceOption
from qiskit_qap.cli.plot_option import check_plot, plot_option, write_plot
from qiskit_qap.cli.problem_options import (
    ColumnsOption,
    DecimalOption,
    DistancesOption,
    EncodingOption,
    NegativeOption,
    SenseOption,
)
from qiskit_qap.cli.quant_options import (
    MAX_QPU_CALLS,
    MaxCallsOption,
    ReadsOption,
    SamplerOption,
    TopologyOption,
    check_qpu_budget,
    classical_answers,
    make_solver,
    print_report,
)
from qiskit_qap.support import RunError

if TYPE_CHECKING:
    from qiskit_qap.problems import QAP
    from qiskit_qap.problems.files.sheet import Sheet
    from qiskit_qap.quant import Completion, Examples, QuAnt

#: The fields of the JSON object, the rows of the table, and how to draw the answer.
Report = tuple[dict[str, Any], list[tuple[str, str]], Callable[[Any], Any]]

_PARTS_ON_A_QPU = 64
_FILES_HELP = (
    "Two point files: source, then target. A matcher also takes one problem file, or a Willow .npz file. "
    "A model for completion takes one table of partial labellings."
)


def run(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="A file from quant train.")],
    files: Annotated[list[Path], typer.Argument(metavar="FILE [FILE]", help=_FILES_HELP)],
    answers: Annotated[
        int,
        typer.Option(
            min=1, max=64, metavar="N", help="List up to so many distinct answers, the lowest state first."
        ),
    ] = 1,
    distances: DistancesOption = None,
    sense: SenseOption = None,
    decimal: DecimalOption = None,
    columns: ColumnsOption = None,
    encoding: EncodingOption = "utf-8",
    negative: NegativeOption = None,
    sampler: SamplerOption = "auto",
    reads: ReadsOption = 100,
    topology: TopologyOption = None,
    max_qpu_calls: MaxCallsOption = MAX_QPU_CALLS,
    plot: Annotated[Path | None, plot_option("the matching, or else the first QUBO,")] = None,
    force: ForceOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Answer your own files with a trained network, beside the classical method."""
    from qiskit_qap.problems import read_problem
    from qiskit_qap.quant import Completion, GraphMatching, load, read_points, read_willow
    from qiskit_qap.quant.labellings import read_table
    from qiskit_qap.quant.tasks.matching import keypoint_problem

    check_plot(plot, model_file, *files, distances, force=force)
    model = load(model_file)
    model.solver = make_solver(sampler, reads, topology, seed, model)
    if isinstance(model.task, Completion):
        if len(files) > 1 or answers > 1 or distances or sense or negative or columns:
            raise ValueError("A model for completion takes one table, and gives one answer for each row.")
        _, partial, table, field_columns = read_table(files[0], model.task, encoding)
        check_qpu_budget(sampler, model.qpu_calls([len(partial)]), max_qpu_calls)
        write_plot(plot, lambda plots: plots.plot_qubo(model.qubos(partial[:1])[0]))
        return _complete(model, model.task, partial, table, field_columns, seed, as_json)
    if model.task.name == "custom":
        raise ValueError(f"{model_file} holds a custom task. Use it from Python, with qiskit_qap.quant.load.")
    matcher = isinstance(model.task, GraphMatching)
    if len(files) not in ((1, 2) if matcher else (2,)):
        wanted = "one problem file or two point files" if matcher else "two point files, source and target"
        raise ValueError(f"A model for {model.task.name} takes {wanted}, but got {len(files)}.")
    labelled = len(files) == 1 and _is_labelled(files[0])
    if (distances or sense or negative) and (labelled or len(files) == 2):
        raise ValueError("--distances, --sense and --negative are for a problem file only.")
    if plot and model.variant == "pure" and (labelled or not matcher):
        raise ValueError("The variant pure writes no QUBO, so --plot has nothing to draw.")

    if labelled:
        examples = read_willow(files[0])
        check_qpu_budget(sampler, model.qpu_calls([len(examples)]), max_qpu_calls)
        fields, rows, draw = _rate_matchings(model, examples, answers, seed)
    elif len(files) == 1:
        problem = read_problem(
            files[0],
            distances=distances,
            sense=sense,
            decimal=decimal,
            columns=columns,
            encoding=encoding,
            negative=negative,
        )
        fields, rows, draw = _match(model, problem, answers, max_qpu_calls, seed)
    else:
        source, target = (
            read_points(file, decimal=decimal, columns=columns, encoding=encoding) for file in files
        )
        if matcher:
            fields, rows, _ = _match(model, keypoint_problem(source, target), answers, max_qpu_calls, seed)
            draw = methodcaller("plot_matching", source, target, fields["assignment"])
        else:
            check_qpu_budget(sampler, model.qpu_calls([1], answers=answers), max_qpu_calls)
            fields, rows, draw = _align(model, (source, target), answers, seed)
    print_report({"task": model.task.name, **fields}, rows, model.solver, as_json)
    write_plot(plot, draw)


def _is_labelled(file: Path) -> bool:
    """Whether the file is a Willow .npz, which holds the true matchings too."""
    try:
        with zipfile.ZipFile(file) as archive:
            return "perm.npy" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _complete(
    model: QuAnt, task: Completion, partial: Any, table: Sheet, columns: list[int], seed: int, as_json: bool
) -> None:
    """Print the table with its gaps filled, or its fields as JSON. A refused row keeps its gaps."""
    from qiskit_qap.problems.files.solution_writing import as_cell
    from qiskit_qap.quant import AnswerRefused

    reasons = {}
    try:
        partial = model.predict(partial, seed=seed)
    except AnswerRefused as refusal:
        partial, reasons = refusal.answers.filled(partial), refusal.reasons
    labels = [*map(str, task.labels or range(task.values)), ""]  # An unknown field, -1, takes the last.
    rows = [[labels[value] for value in row] for row in partial]
    if as_json:
        print_json({"task": task.name, "rows": rows, "refused": list(reasons), **model.solver.usage})
    else:
        # The other columns stay, since they tell the rows apart.
        table.cells[:, columns] = rows
        header = table.headings.tolist() if any(table.headings) else task.headings
        lines = (map(as_cell, row) for row in (header, *table.cells) if len(row))
        csv.writer(sys.stdout, lineterminator="\n").writerows(lines)
    for index, reason in reasons.items():
        stderr.print(f"Labelling {index + 1}: {reason}", soft_wrap=True)
    if reasons:
        raise RunError(f"{len(reasons):,} of {len(rows):,} labellings could not be completed.")


def _align(model: QuAnt, pair: tuple[Any, Any], count: int, seed: int) -> Report:
    import numpy as np
    from scipy.spatial.transform import Rotation

    answer, *others = found = _distinct(model.predict([pair], answers=count, seed=seed)[0])
    name, (classical,) = classical_answers(model.task, [pair])
    if answer.ndim:
        matrix = Rotation.from_euler("xyz", answer, degrees=True).as_matrix()
        fields, label = {"angles_degrees": answer, "matrix": matrix}, "Angles about x, y, z"
    else:
        fields, label = {"angle_degrees": answer}, "Angle, anticlockwise"
    if count > 1:
        fields["answers"] = found
    rows = [
        (heading, ", ".join(f"{each:.2f}" for each in np.atleast_1d(angles)) + " degrees")
        for heading, angles in [(label, answer), *(("Or", other) for other in others), (name, classical)]
    ]
    return {**fields, "classical": classical}, rows, lambda plots: plots.plot_qubo(model.qubos([pair])[0])


def _distinct(answers: Any) -> list[Any]:
    """Without the repeats of the first answer that stand in for missing ones."""
    return [answers[0], *(answer for answer in answers[1:] if (answer != answers[0]).any())]


def _match(model: QuAnt, problem: QAP, count: int, max_qpu_calls: int, seed: int) -> Report:
    from qiskit_qap.problems import TSP
    from qiskit_qap.problems.files.text import format_number
    from qiskit_qap.solvers import solve

    small, parts = problem.size in model.sizes, None
    if not small and model.traits.paid:
        parts = min(_PARTS_ON_A_QPU, max_qpu_calls)
    if count > 1:
        answers, method = _several_matchings(model, problem, count, seed), model.name
    else:
        if parts:
            stderr.print(f"The problem is solved in {parts} parts, which takes at most as many QPU calls.")
        result = solve(problem, model=model, subproblems=parts, seed=seed)
        kind, method = "tour" if isinstance(problem, TSP) else "assignment", result.method
        answers = [{kind: getattr(result, kind), "objective": result.objective}]
    if model.scalable:
        name, best = "Tabu search", solve(problem, method="tabu", seed=0)
    else:
        size, name = (None, "Brute force") if small else (model.sizes[-1], "With brute force on the parts")
        best = solve(problem, method="exact", subproblems=parts, subproblem_size=size, seed=seed)
    rows = [
        (key.title(), format_number(value) if key == "objective" else " ".join(map(str, value)))
        for answer in answers
        for key, value in answer.items()
    ]
    fields = {**answers[0], "method": method, "classical": best.objective}
    if count > 1:
        fields["answers"] = answers
    drawn = fields["assignment"] if count > 1 else result.assignment
    return (
        fields,
        [*rows, (name, format_number(best.objective))],
        methodcaller("plot_solution", problem, drawn),
    )


def _several_matchings(model: QuAnt, problem: QAP, count: int, seed: int) -> list[dict[str, Any]]:
    if problem.size != model.sizes[-1] and not model.scalable:
        raise ValueError(
            f"--answers needs a problem of the model's size {model.sizes[-1]}, not {problem.size}."
        )
    answers = [
        {"assignment": problem.trim(each), "objective": objective}
        for each in _distinct(model.predict([problem], answers=count, seed=seed)[0])
        if math.isfinite(objective := problem.objective(each))
    ]
    if not answers:
        raise RunError("Each of the model's answers uses a forbidden entry.")
    return answers


def _rate_matchings(model: QuAnt, examples: Examples, count: int, seed: int) -> Report:
    found = model.predict(examples.instances, answers=count, seed=seed)
    assignments = found[:, 0]
    name, best = classical_answers(model.task, examples.instances)
    accuracy, classical = (model.task.score(answers, examples.answers) for answers in (assignments, best))
    scope = f"all {len(examples):,} problems, whether or not they were trained on"
    rows = [("Accuracy", f"{accuracy:.1%} on {scope}"), (name, f"{classical:.1%}")]
    fields = {"assignments": assignments, "accuracy": accuracy, "classical": classical}
    if count > 1:
        fields["answers"] = found
        rows.append((f"Among {count} answers", f"{model.task.rate(found, examples, several=True):.1%}"))
    return fields, rows, lambda plots: plots.plot_qubo(model.qubos([examples.instances[0]])[0])
