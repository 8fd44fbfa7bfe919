"""Training curves, noise sweeps and the summaries of studies."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import cycle, product
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from matplotlib.transforms import offset_copy
from numpy.typing import ArrayLike

from qiskit_qap.plots.figures import BLUE, COLOURS, GREY, PALE, RED, SKY, figure_for
from qiskit_qap.problems.checks import as_array
from qiskit_qap.support import printable

if TYPE_CHECKING:
    import pandas as pd

    from qiskit_qap.learning import FitResult

_MOST_POINTS = 200
# The width, in points, over which the curves of a summary are spread at one x.
_SPREAD_POINTS = 14
_ROUND_STEPS = (1, 2, 5, 10)
_SHARES = ("gap", "solved", "accuracy", "chance")


def plot_training(
    run: FitResult | Mapping[str, ArrayLike] | ArrayLike,
    *,
    controls: Mapping[str, float] | None = None,
    ax: Axes | None = None,
) -> Figure:
    """The loss over the steps of a training run.

    Args:
        run: What ``fit`` returns; the loss of each step, as QuAnt's ``train`` returns; or several such
            series by name. A series of more than 200 steps is drawn as the means of consecutive steps.
        controls: Losses to compare with, by name. Each is a level line.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.

    Raises:
        ValueError: If a series is no row of numbers.
    """
    figure, ax = figure_for(ax, 6.6, 3.4)
    if hasattr(run, "history"):
        _draw_restarts(ax, run)  # type: ignore[arg-type]
    else:
        series = run if isinstance(run, Mapping) else {"training": run}
        for (name, losses), colour in zip(series.items(), cycle(COLOURS)):
            values = _as_series(name, losses)
            parts = np.array_split(np.arange(len(values)), min(len(values), _MOST_POINTS))
            steps, means = [part.mean() + 1 for part in parts], [values[part].mean() for part in parts]
            ax.plot(steps, means, color=colour, marker="o" if len(parts) == 1 else "", label=name)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=_ROUND_STEPS, integer=True))
    _finish(ax, controls, "Step", "Loss")
    return figure


def plot_noise_sweep(
    levels: ArrayLike,
    results: Mapping[str, ArrayLike],
    *,
    controls: Mapping[str, float] | None = None,
    xlabel: str = "Error probability",
    ylabel: str = "Share of optimal shots",
    ax: Axes | None = None,
) -> Figure:
    """A measure of quality over the strength of the noise.

    Args:
        levels: The strengths.
        results: For each model's name, its quality at each level.
        controls: The quality of methods that noise does not touch, by name. Each is a level line.
        xlabel: What the levels are.
        ylabel: What the results are.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.

    Raises:
        ValueError: If a model has not one result for each level.
    """
    strengths = _as_series("levels", levels)
    series = {name: _as_series(name, values) for name, values in results.items()}
    for name, values in series.items():
        if len(values) != len(strengths):
            raise ValueError(f"There are {len(strengths)} levels, but {name} has {len(values)} results.")
    figure, ax = figure_for(ax, 6.6, 3.4)
    order = strengths.argsort()
    for (name, values), colour, marker in zip(series.items(), cycle(COLOURS), cycle("os^Dv")):
        ax.plot(strengths[order], values[order], color=colour, marker=marker, label=name)
    ax.xaxis.set_major_locator(MaxNLocator(6, steps=_ROUND_STEPS))
    _finish(ax, controls, xlabel, ylabel)
    return figure


def plot_summary(
    summary: pd.DataFrame, column: str = "gap", *, x: str | None = None, ax: Axes | None = None
) -> Figure:
    """One figure of a study, with a bar of one standard error on each side.

    Args:
        summary: What :func:`~qiskit_qap.experiments.summarise` returns.
        column: Its column to draw, such as ``"solved"``, ``"chance_1"`` or ``"gap_diff"``.
        x: The key of the grid to draw along, with a curve for each method and each value of the other keys.
            By default it is the last key. Without a grid, each method has a dot.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.

    Raises:
        ValueError: If the summary has no such column or key.
    """
    keys = [name for name in summary.index.names if name != "method"]
    if column not in summary or x not in (None, *keys):
        raise ValueError(f"The summary has the columns {', '.join(summary)}, and the keys {keys}.")
    table = (
        summary.reindex(columns=[column, f"{column}_se"]).astype(float).set_axis(["mean", "error"], axis=1)
    )
    figure, ax = figure_for(ax, 6.6, 3.4 if keys else 1 + 0.3 * len(table))
    if keys:
        x = x or keys[-1]
        numeric = table.index.get_level_values(x).dtype.kind in "if"
        curves = table.reset_index().groupby(
            ["method", *(key for key in keys if key != x)], sort=False, dropna=False
        )
        styles = cycle(product(("o-", "s--", "^:", "D-."), COLOURS))
        for position, ((names, curve), (style, colour)) in enumerate(zip(curves, styles, strict=False)):
            curve = curve.sort_values(x) if numeric else curve.assign(**{x: curve[x].map(_as_text)})
            label = ", ".join(map(_as_text, names))
            drawn = ax.errorbar(
                curve[x], curve["mean"], curve["error"], fmt=style, color=colour, capsize=3, label=label
            )
            # Each curve is drawn a little to the side, so that no error bar hides another.
            shift = _SPREAD_POINTS * ((position + 0.5) / curves.ngroups - 0.5)
            for artist in drawn.get_children():
                artist.set_transform(offset_copy(ax.transData, figure, shift, units="points"))
        _finish(ax, None, _as_text(x), column)
    else:
        ax.errorbar(table["mean"], range(len(table)), xerr=table["error"], fmt="o", color=BLUE, capsize=3)
        ax.set_yticks(range(len(table)), map(_as_text, table.index))
        ax.set(xlabel=column, ylim=(len(table) - 0.5, -0.5))
    ax.grid(color=PALE)
    if column.startswith(_SHARES):
        (ax.yaxis if keys else ax.xaxis).set_major_formatter(PercentFormatter(1))
    return figure


def _as_text(value: object) -> str:
    return printable(str(value)).replace("$", r"\$")


def _as_series(name: str, values: ArrayLike) -> np.ndarray:
    array = as_array(name, values, masked=np.nan).astype(np.float64)
    if array.ndim != 1 or not len(array):
        raise ValueError(f"Expected a row of numbers for {name}, not the shape {array.shape}.")
    return array


def _draw_restarts(ax: Axes, run: FitResult) -> None:
    others = sorted({look.restart for look in run.history} - {run.best.restart})
    for restart in others:
        looks = [(look.step, look.loss) for look in run.history if look.restart == restart]
        ax.plot(*np.transpose(looks), color=PALE, label="other restarts" if restart == others[0] else None)
    kept = [look for look in run.history if look.restart == run.best.restart]
    batches = [(look.step, look.training_loss) for look in kept if look.training_loss is not None]
    ax.plot(*np.transpose(batches), color=SKY, label="training")
    ax.plot([look.step for look in kept], [look.loss for look in kept], color=BLUE, label="validation")
    ax.plot(run.best.step, run.best.loss, "o", color=RED, label="weights kept")


def _finish(ax: Axes, controls: Mapping[str, float] | None, xlabel: str, ylabel: str) -> None:
    for (name, level), dashes in zip((controls or {}).items(), cycle(("--", ":", "-."))):
        ax.axhline(level, color=GREY, linestyle=dashes, linewidth=1.2, label=name)
    ax.autoscale()
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    # The legend stands beside the axes, where it can hide no curve.
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
