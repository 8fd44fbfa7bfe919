"""Tours, facility layouts and matchings."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import ConnectionPatch
from numpy.typing import ArrayLike

from qiskit_qap.plots.figures import BLUE, GREY, ORANGE, RED, SKY, figure_for, name_points, new_figure
from qiskit_qap.plots.grids import plot_assignment
from qiskit_qap.plots.positions import fit_positions
from qiskit_qap.problems import QAP, TSP, FlowDistanceQAP, PointsQAP
from qiskit_qap.problems.checks import as_array, as_distinct_indices, as_matrix
from qiskit_qap.problems.files.solution_writing import labels
from qiskit_qap.support import Floats, Indices

_FITTED_AXES = ("x, fitted to the distances", "y, fitted to the distances")
# A matrix is drawn as a floor plan up to this relative error. City-block distances pass, and flows do not.
_LARGEST_MISFIT = 0.2
_MOST_FLOWS = 60
# More lines between two sets of points would hide the points.
_MOST_LINES = 40


def plot_solution(problem: QAP, assignment: ArrayLike, *, ax: Axes | None = None) -> Figure:
    """The picture that suits the problem, with the objective as its title.

    A TSP gets :func:`plot_tour`. A flow-distance problem whose places fit in a plane gets a floor plan, where
    a line's width is the flow between two items. Two point sets get :func:`plot_matching`, unless ``ax``
    is given. Any other problem gets a grid of items and places.

    Args:
        problem: Any problem.
        assignment: The place of each item, such as ``result.assignment``.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.

    Raises:
        ValueError: If it is no assignment of this problem.

    Example:
        >>> problem = QAP(np.diag([1.0, 5.0, 4.0, 2.0]))
        >>> plot_solution(problem, [1, 0]).axes[0].get_title()
        'Objective 9'
    """
    if isinstance(problem, TSP):
        return plot_tour(problem, problem.tour(assignment), ax=ax)
    places, title = problem.complete(assignment), f"Objective {problem.objective(assignment):,.10g}"
    if (
        isinstance(problem, FlowDistanceQAP)
        and problem.places == problem.size
        and (plan := _floor_plan(problem.softened(), places))
    ):
        return _plot_floor(problem, places, *plan, title, ax)
    if isinstance(problem, PointsQAP) and ax is None:
        figure = plot_matching(problem.first, problem.second, problem.trim(places))
        figure.suptitle(title)
        return figure
    return plot_assignment(problem, problem.trim(places), title, ax)


def plot_tour(problem: TSP, tour: ArrayLike, *, ax: Axes | None = None) -> Figure:
    """A round trip on the map of its cities. Without coordinates, the map is fitted to the distances.

    Args:
        problem: The cities.
        tour: The order of their visits, such as ``result.tour``.
        ax: Where to draw, instead of a new figure.

    Returns:
        The figure.

    Raises:
        ValueError: If the tour does not list each city once.
    """
    length, cities = problem.length(tour), np.asarray(tour, dtype=np.intp)
    points, (xlabel, ylabel), aspect = _map_of(problem)
    figure, ax = figure_for(ax, 5.6, 4.4)
    path = points[np.append(cities, cities[0])]
    ax.plot(*path.T, "o-", color=SKY, mfc=BLUE, mec=BLUE, ms=min(5, 40 / len(cities) ** 0.5), lw=1.2)
    ax.plot(*path[0], "s", color=RED, ms=7)
    ax.annotate("", path[:2].mean(axis=0), path[0], arrowprops={"arrowstyle": "->", "color": RED})
    ax.set(xlabel=xlabel, ylabel=ylabel, title=f"Tour length {length:,.7g}")
    ax.set_aspect(aspect, adjustable="datalim")
    ax.margins(0.12)
    name_points(figure, ax, points, labels(problem.names, problem.cities))
    return figure


def plot_matching(
    first: ArrayLike,
    second: ArrayLike,
    assignment: ArrayLike,
    *,
    truth: ArrayLike | None = None,
    images: tuple[ArrayLike, ArrayLike] | None = None,
) -> Figure:
    """Two sets of points side by side, with a line from each point of the first to its partner.

    Of more than 40 pairs, only some get a line, the wrong ones first. Partners then share a colour, and
    points without a partner are white.

    Args:
        first: ``[point, axis]``. Only x and y are drawn.
        second: Likewise.
        assignment: Each first point's partner, or -1 for none.
        truth: The right partners. Wrong lines are then red and dashed.
        images: Pictures to draw behind the points, which are then (column, row) in pixels.

    Returns:
        The figure.

    Raises:
        ValueError: If the assignment or the truth does not fit the points.
    """
    sets = [_plane("first", first), _plane("second", second)]
    partners = _partners("assignment", assignment, *sets)
    right = partners == (partners if truth is None else _partners("truth", truth, *sets))
    figure, axes = new_figure(7.6, 3.9, columns=2)
    matched = np.random.default_rng(0).permutation(np.flatnonzero(partners >= 0))
    is_crowded = len(matched) > _MOST_LINES
    colours = [np.tile(to_rgb("white" if is_crowded else ORANGE), (len(each), 1)) for each in sets]
    if is_crowded:
        # Red follows x and green follows y in the first set, so a right matching looks smooth in the second.
        ranks = sets[0][matched].argsort(axis=0).argsort(axis=0) / len(matched)
        colours[0][matched] = colours[1][partners[matched]] = np.column_stack([ranks, 1 - ranks.mean(axis=1)])
        matched = matched[right[matched].argsort(kind="stable")][: _MOST_LINES // 3]
    for side, (ax, points) in enumerate(zip(axes, sets, strict=True)):
        if images is None:
            ax.set_aspect("equal", adjustable="datalim")
            ax.margins(0.1)
        else:
            ax.imshow(images[side], cmap="gray")
        ax.scatter(
            points[:, 0],
            points[:, 1],
            s=min(30, 12_000 / len(points)),
            c=colours[side],
            edgecolors="black",
            linewidths=0.3,
        )
        unit = "" if images is None else " (pixels)"
        ax.set(xlabel=f"x{unit}", ylabel=f"y{unit}", title=("First", "Second")[side])
    # The second set's axis moves to the right, where no line between partners crosses it.
    axes[1].yaxis.tick_right()
    axes[1].yaxis.set_label_position("right")
    styles: Sequence[dict] = ({"color": RED, "linestyle": "--"}, {"color": SKY, "linestyle": "-"})
    for point in sorted(matched.tolist()):
        ends, style = (sets[0][point], sets[1][partners[point]]), styles[int(right[point])]
        line = ConnectionPatch(*ends, *(ax.transData for ax in axes), lw=1.4, **style)
        line.set_in_layout(False)
        figure.add_artist(line)
    if truth is not None:
        keys = [Line2D([], [], **style) for style in reversed(styles)]
        counts = [f"{right.sum()} right", f"{(~right).sum()} wrong"]
        figure.legend(keys, counts, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _partners(name: str, values: ArrayLike, first: Floats, second: Floats) -> Indices:
    given = as_array(name, values)
    if given.shape != (len(first),):
        raise ValueError(f"The {name} must list {len(first)} numbers, but its shape is {given.shape}.")
    if (matched := given[given != -1]).size:
        as_distinct_indices(name, matched, length=len(matched), choices=len(second))
    return given.astype(np.intp)


def _plane(name: str, points: ArrayLike) -> Floats:
    array = as_matrix(name, points, square=False)
    return np.pad(array, [(0, 0), (0, 1)])[:, :2]


def _map_of(problem: TSP) -> tuple[Floats, tuple[str, str], float]:
    """The cities' positions, the names of the axes, and the length of a unit of y in units of x."""
    if problem.coordinates is None:
        return fit_positions(problem.softened().distances)[0], _FITTED_AXES, 1.0
    points = _plane("coordinates", problem.coordinates)
    if not problem.geographic:
        return points, ("x", "y"), 1.0
    stretch = 1 / max(np.cos(np.radians(points[:, 0].mean())), 0.1)
    return points[:, ::-1], ("Longitude", "Latitude"), stretch


def _floor_plan(problem: FlowDistanceQAP, places: Indices) -> tuple[Floats, Floats] | None:
    """Each item's position and the flows between the items, if either matrix holds distances in a plane."""
    if problem.coordinates is not None:
        return problem.coordinates[places, :2], problem.flow
    points, misfit = fit_positions(problem.distance)
    if misfit <= _LARGEST_MISFIT:
        return points[places], problem.flow
    # Many QAPLIB files list their distances first.
    points, misfit = fit_positions(problem.flow)
    return (points, problem.distance[np.ix_(places, places)]) if misfit <= _LARGEST_MISFIT else None


def _plot_floor(
    problem: FlowDistanceQAP, places: Indices, points: Floats, flow: Floats, title: str, ax: Axes | None
) -> Figure:
    figure, ax = figure_for(ax, 5.6, 4.2)
    first, second = np.triu_indices(problem.items, 1)
    flows = np.abs(flow[first, second] + flow[second, first])
    shown = np.argsort(-flows, kind="stable")[: min(_MOST_FLOWS, np.count_nonzero(flows))]
    ends = points[np.column_stack([first, second])[shown]]
    widths = 0.3 + 5 * flows[shown] / flows.max(initial=np.finfo(float).tiny)
    ax.add_collection(LineCollection(list(ends), linewidths=widths, colors=SKY, alpha=0.7))
    colours = [BLUE if item < problem.items else "white" for item in range(problem.size)]
    ax.scatter(points[:, 0], points[:, 1], s=30, c=colours, edgecolors=GREY, zorder=2)
    xlabel, ylabel = _FITTED_AXES if problem.coordinates is None else ("x", "y")
    ax.set(xlabel=xlabel, ylabel=ylabel, title=title)
    ax.set_aspect("equal", adjustable="datalim")
    ax.margins(0.2)
    items, rooms = labels(problem.item_names, problem.items), labels(problem.place_names, problem.size)
    names = [
        f"{items[item]} at {rooms[place]}" if item < problem.items else f"{rooms[place]} (empty)"
        for item, place in enumerate(places)
    ]
    name_points(figure, ax, points, names)
    return figure
