"""What ``quant train`` and ``quant predict`` share: the choice of a sampler, and the report."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from rich.table import Table

from qiskit_qap.cli.console import print_json, stdout

if TYPE_CHECKING:
    from qiskit_qap.quant import QuAnt, Solver, Task

_PANEL = "Solver"

SamplerOption = Annotated[
    Literal["auto", "exact", "simulated", "mock-qpu", "qpu"],
    typer.Option(
        help="Exhaustive search, simulated annealing, a mock QPU that anneals classically, or D-Wave's QPU. "
        "auto takes the first up to 24 bits, and the second beyond.",
        rich_help_panel=_PANEL,
    ),
]
ReadsOption = Annotated[
    int, typer.Option(min=1, max=10_000, metavar="N", help="Samples of each QUBO.", rich_help_panel=_PANEL)
]
TopologyOption = Annotated[
    Literal["chimera", "pegasus", "zephyr"] | None,
    typer.Option(help="The mock QPU's chip (default pegasus).", rich_help_panel=_PANEL),
]
MaxCallsOption = Annotated[
    int,
    typer.Option(
        min=1, metavar="N", help="Refuse a run that would call a real QPU more often.", rich_help_panel=_PANEL
    ),
]

MAX_QPU_CALLS = 1000
_CLASSICAL_METHODS = {"graph-matching": "Brute force", "registration-2d": "ICP", "rotation-3d": "SVD"}


def make_solver(sampler: str, reads: int, topology: str | None, seed: int, model: QuAnt) -> Solver:
    """The solver that the options name, for the model's QUBOs."""
    from qiskit_qap.quant import as_solver

    if sampler == "mock-qpu":
        from qiskit_qap.quant.annealing import wrap_sampler

        return wrap_sampler(sampler, reads, model.most_bits, topology or "pegasus", seed)
    if topology:
        raise ValueError("--topology is for --sampler mock-qpu only.")
    return as_solver(sampler, reads=reads, bits=model.most_bits)


def classical_answers(task: Task, instances: Any) -> tuple[str, Any]:
    """The name of the task's classical method, and its answers."""
    import numpy as np

    if task.name == "graph-matching" and task.classical(instances[:1]) is None:
        from qiskit_qap.solvers import solve

        return "Tabu search", np.array([solve(each, method="tabu", seed=0).assignment for each in instances])
    return _CLASSICAL_METHODS[task.name], task.classical(instances)


def check_qpu_budget(sampler: str, calls: int, limit: int) -> None:
    """A real QPU's time costs money, so a long run needs a raised limit."""
    if sampler == "qpu" and calls > limit:
        raise ValueError(
            f"This run would make {calls:,} QPU calls, above the limit of {limit:,}. "
            f"Shorten it, or allow it with --max-qpu-calls {calls}."
        )


def print_report(
    fields: dict[str, Any], rows: Iterable[tuple[str, str]], solver: Solver, as_json: bool
) -> None:
    """The ``fields`` as JSON or else the ``rows`` as a table, followed by the solver's usage."""
    usage = solver.usage
    if as_json:
        return print_json(fields | usage)
    table = Table(show_header=False, box=None)
    table.add_column()
    table.add_column(overflow="fold")
    for row in (*rows, ("Solver", usage["sampler"])):
        table.add_row(*row)
    if "qpu_calls" in usage:
        table.add_row("QPU calls", f"{usage['qpu_calls']:,}")
        table.add_row("Broken chains", f"{usage['broken_chains']:,} of {usage['chains']:,}")
    stdout.print(table)
