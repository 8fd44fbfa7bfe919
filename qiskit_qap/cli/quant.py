"""``qiskit-qap quant``."""

import typer

from qiskit_qap.cli import quant_predict, quant_train

app = typer.Typer(
    help="QuAnt: train a network that writes QUBOs, and solve them exactly or by annealing.",
    no_args_is_help=True,
)
app.command("train")(quant_train.run)
app.command("predict")(quant_predict.run)
