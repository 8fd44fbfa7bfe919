"""``--plot FILE``. A command checks the file before its work, and draws only once its result is out."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import typer

from qiskit_qap.cli.outputs import check_output
from qiskit_qap.support import RunError

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def plot_option(subject: str, panel: str | None = None) -> Any:
    """The option of a command that draws ``subject``."""
    text = f"Draw {subject} into a .png, .pdf or .svg file."
    return typer.Option("--plot", help=text, metavar="FILE", rich_help_panel=panel)


def check_plot(path: Path | None, *inputs: Path | None, force: bool, out: Path | None = None) -> None:
    """Raise if the plot could not be written, or would replace an input, ``out`` or another kind."""
    if path is None:
        return
    try:
        from qiskit_qap.plots.figures import check_figure_path
    except ModuleNotFoundError as error:
        raise ValueError(str(error)) from None
    check_figure_path(path)
    if out and out.resolve() == path.resolve():
        raise ValueError(f"This command already uses {path}. Name another file for the plot.")
    check_output(path, "plot", inputs, force=force)


def write_plot(path: Path | None, draw: Callable[[ModuleType], Figure]) -> None:
    """Save the figure that ``draw`` makes with the module :mod:`qiskit_qap.plots`."""
    if path is None:
        return
    import matplotlib.pyplot as plt

    from qiskit_qap import plots

    try:
        plt.switch_backend("agg")  # A file needs no window, and there may be no screen.
        figure = draw(plots)
        plots.save_figure(figure, path)
        plt.close(figure)
    except Exception as error:
        raise RunError(f"The result is complete, but its plot {path} was not written: {error}") from error
