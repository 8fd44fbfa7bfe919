"""What all plots share: their colours, and how a figure is made, labelled and saved."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox

from qiskit_qap.support import Floats, check_writable, printable, write_atomically

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, RED, GREEN, ORANGE, PINK, SKY = COLOURS = (
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#e69f00",
    "#cc79a7",
    "#56b4e9",
)
GREY, PALE = "#555555", "#dddddd"

FORMATS = (".png", ".pdf", ".svg")

_LONGEST_NAME = 24
_MOST_NAMES = 60
# Where a name may stand from its point, in the order of trial. A centred name is the hardest to mistake.
_SIDES = ((0, 1), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1))


def new_figure(width: float, height: float, columns: int = 1, *, sharey: bool = False) -> tuple[Figure, Any]:
    """A pyplot figure of this size in inches, and its axes."""
    figure, axes = plt.subplots(1, columns, figsize=(width, height), layout="constrained", sharey=sharey)
    if "inline" in plt.get_backend():
        plt.close(figure)  # A notebook would show it twice: as an open figure, and as the cell's value.
    return figure, axes


def figure_for(ax: Axes | None, width: float, height: float) -> tuple[Figure, Axes]:
    """The user's ``ax`` with its figure, or else new ones."""
    if ax is None:
        return new_figure(width, height)
    figure = ax.get_figure(root=True)
    assert figure is not None
    return figure, ax


def as_label(name: str) -> str:
    """A name from a user's file, shortened, and safe from being read as a formula."""
    text = printable(name)
    return (text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…").replace("$", r"\$")


def name_points(figure: Figure, ax: Axes, points: Floats, names: Sequence[str]) -> None:
    """Write each name on the first free side of its point, and leave out those that would overlap."""
    if len(points) > _MOST_NAMES:
        return
    figure.draw_without_rendering()
    markers = ax.transData.transform(points)
    taken: list[Bbox] = []
    for point, name in zip(points, names, strict=True):
        label = ax.annotate(as_label(name), point, (0, 0), textcoords="offset points", fontsize=8)
        label.set(in_layout=False, path_effects=[withStroke(linewidth=2.5, foreground="white")])
        for right, up in _SIDES:
            label.set(position=(4 * right, 6 * up), ha=("center", "left", "right")[right])
            label.set_verticalalignment("bottom" if up > 0 else "top")
            box = label.get_window_extent().padded(1)
            inside = ax.bbox.count_contains(np.asarray(box.corners())) == 4
            if inside and not box.count_overlaps(taken) and not box.padded(2).count_contains(markers):
                taken.append(box)
                break
        else:
            label.remove()


def check_figure_path(path: str | os.PathLike[str]) -> None:
    """Raise now if :func:`save_figure` could not write ``path``."""
    if Path(path).suffix.lower() not in FORMATS:
        raise ValueError(f"The name of a plot must end in one of {', '.join(FORMATS)}, unlike {path}.")
    check_writable(path)


def save_figure(figure: Figure, path: str | os.PathLike[str]) -> None:
    """Write a figure, whole or not at all.

    Args:
        figure: Any matplotlib figure.
        path: A .png, .pdf or .svg file.

    Raises:
        ValueError: If it has another suffix.
        OSError: If it cannot be written.
    """
    check_figure_path(path)
    content = io.BytesIO()
    figure.savefig(content, format=Path(path).suffix[1:].lower(), dpi=150, bbox_inches="tight")
    write_atomically(path, content.getvalue())
