"""The ``qiskit-qap`` command. Commands import what they need when they run, so that start-up stays fast."""

import sys
import warnings

import typer

from qiskit_qap.cli import compile as compile_command
from qiskit_qap.cli import evaluate, experiment, quant, solve, train
from qiskit_qap.cli.console import print_error, stderr
from qiskit_qap.support import RunError

app = typer.Typer(
    help="Learn to solve quadratic assignment problems with quantum circuits and annealers.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("solve")(solve.run)
app.command("evaluate")(evaluate.run)
app.command("train")(train.run)
app.command("compile")(compile_command.run)
app.command("experiment")(experiment.run)
app.add_typer(quant.app, name="quant")


def main() -> None:
    """Run the command line. A user's mistake exits with 2, and a run that fails with 1."""
    warnings.showwarning = lambda message, *where, **more: stderr.print(str(message), soft_wrap=True)
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        print_error(error)
        sys.exit(2)
    except RunError as error:
        print_error(error)
        sys.exit(1)
