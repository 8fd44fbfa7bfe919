"""A study's methods, grid and seeds, spread out into cells."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from qiskit_qap.experiments.entrants import GRID_OPTIONS
from qiskit_qap.experiments.problem_sets import ProblemSet
from qiskit_qap.problems import Proposer


@dataclass(frozen=True)
class GridCell:
    """One method at one point of the grid, with one seed.

    Attributes:
        point: The labels of the grid's values and the seed, by key.
        values: What they stand for.
        source: The label, and those of the arguments that the method's function names. Cells with the same
            source share what the function made.
        arguments: For that function, or ``None`` if the method is no function.
    """

    label: str
    point: dict[str, Any]
    values: dict[str, Any]
    problems: ProblemSet
    source: tuple[Any, ...]
    arguments: dict[str, Any] | None


def label_methods(methods: Any) -> dict[str, Any]:
    """The methods by their labels. Those of a list have their own names."""
    if isinstance(methods, Mapping):
        return dict(methods)
    labelled: dict[str, Any] = {}
    for each in [methods] if isinstance(methods, str) else methods:
        label = str(getattr(each, "name", getattr(each, "__name__", each)))
        labelled[f"{label} ({len(labelled) + 1})" if label in labelled else label] = each
    return labelled


def spread_out(
    problems: Any, optima: Any, methods: dict[str, Any], grid: Mapping[str, Any], seeds: list[int]
) -> list[GridCell]:
    """The cells in the order of the rows. Problems are made once for each choice of their arguments."""
    axes = {key: _axis(key, values) for key, values in grid.items()} | {"seed": _axis("seeds", seeds)}
    varying = _parameters(problems, axes) if callable(problems) else []
    named = {
        label: _parameters(each, axes, "data")
        for label, each in methods.items()
        if callable(each) and not (isinstance(each, type | Proposer) or hasattr(each, "answer"))
    }
    if unused := grid.keys() - GRID_OPTIONS.union(varying, *named.values()):
        raise ValueError(f"The grid's key {unused.pop()!r} is no option of solve, and no function names it.")
    sets: dict[Any, ProblemSet] = {}
    cells = []
    for label, *labels in product(methods, *axes.values()):
        point = dict(zip(axes, labels, strict=True))
        values, choice = {key: axes[key][point[key]] for key in axes}, tuple(map(point.get, varying))
        if choice not in sets:
            given = problems(**{key: values[key] for key in varying}) if callable(problems) else problems
            # Problems that each seed draws anew must not be taken for the same ones.
            sets[choice] = ProblemSet(given, optima, f"{point['seed']}/" if "seed" in varying else "")
        values["data"] = sets[choice].data
        # The argument `data` has no label of its own, so the choice of the problems stands for it.
        source = (label, *(point.get(key, choice) for key in named.get(label, ())))
        arguments = {key: values[key] for key in named[label]} if label in named else None
        cells.append(GridCell(label, point, values, sets[choice], source, arguments))
    return cells


def _parameters(function: Callable[..., Any], keys: Iterable[str], *if_named: str) -> list[str]:
    """The arguments that the function gets: the keys that it takes, and those others that it names."""
    signature = inspect.signature(function)
    takes_all = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    offered = [*keys, *if_named]
    taken = [key for key in offered if key in signature.parameters or (takes_all and key in keys)]
    try:
        signature.bind(**dict.fromkeys(taken))
    except TypeError as error:
        raise ValueError(f"A function of this study can name only {', '.join(offered)}: {error}.") from None
    return taken


def _axis(key: str, values: Any) -> dict[Any, Any]:
    """The values of one key, by their labels."""
    if key in ("seed", "data"):
        raise ValueError(f"A grid cannot have the key {key!r}, which the study itself gives to functions.")
    if isinstance(values, Mapping) and values:
        return dict(values)
    listed = (
        [each.item() if isinstance(each, np.generic) else each for each in values]
        if np.iterable(values)
        else []
    )
    plain = str | int | float | tuple | None
    axis = {each if isinstance(each, plain) else str(getattr(each, "name", each)): each for each in listed}
    if isinstance(values, str) or not 0 < len(axis) == len(listed):
        raise ValueError(f"{key} needs a list of values with different names, or a dict of them by label.")
    return axis
