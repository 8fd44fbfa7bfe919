"""``qiskit-qap quant``."""

import typer

from qiskit_qap.cli import quant_predict, quant_train
from qiskit_qap.cli.help_page import Command, CommandGroup

app = typer.Typer(
    cls=CommandGroup,
    help="QuAnt: train a network that writes QUBOs, and solve them exactly or by annealing.",
    no_args_is_help=True,
)
app.command("train", cls=Command)(quant_train.run)
app.command("predict", cls=Command)(quant_predict.run)
