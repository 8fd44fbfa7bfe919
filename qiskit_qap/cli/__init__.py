"""The ``qiskit-qap`` command. Commands import what they need when they run, so that start-up stays fast."""

import atexit
import gc
import sys
import warnings
from typing import Annotated

import typer

from qiskit_qap.cli import compare, evaluate, experiment, quant, solve, train
from qiskit_qap.cli import compile as compile_command
from qiskit_qap.cli.console import print_error, stderr
from qiskit_qap.cli.problem_options import show_table_reports
from qiskit_qap.support import RunError

app = typer.Typer(
    help="Learn to solve quadratic assignment problems with quantum circuits and annealers.",
    epilog="Start with: qiskit-qap solve cities.csv. Each command has its own --help.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("solve")(solve.run)
app.command("evaluate")(evaluate.run)
app.command("compare")(compare.run)
app.command("train")(train.run)
app.command("compile")(compile_command.run)
app.command("experiment")(experiment.run)
app.add_typer(quant.app, name="quant")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"qiskit-qap {version('qiskit-qap')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit.", metavar=""
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command line. A user's mistake exits with 2, and a run that fails with 1."""
    warnings.showwarning = lambda message, *where, **more: stderr.print(str(message), soft_wrap=True)
    # Searching the libraries' objects for garbage, as they load and at the end, takes a fifth of a short run.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    show_table_reports()
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        print_error(error)
        sys.exit(2)
    except RunError as error:
        print_error(error)
        sys.exit(1)
