"""``compare``: a study of one seed, reduced to each method's means."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.experiments.studies import FIGURES, study
from qiskit_qap.problems import Problems
from qiskit_qap.solvers import Quality
from qiskit_qap.support import RunError


def compare(
    data: Dataset | Problems,
    methods: Iterable[Any],
    *,
    shots: int = 16,
    subproblems: int = 4_000,
    seed: int = 0,
) -> dict[str, Quality]:
    """Score methods on the same test problems. For each problem's row and for errors, use :func:`study`.

    Args:
        data: A list of problems, which may differ in size, or a data set with training problems and a truth.
        methods: Names that ``solve`` takes as ``method``, models and other proposers, or objects with
            an ``answer(trial)`` that returns ``[problem, 1, item]`` for ``trial.data.test``.
        shots: Each method that draws shots, named or not, answers with the best of so many.
        subproblems: If a problem is too large for one of those methods, they all get the same search: so many
            sub-problems of one size, with ``shots`` for each.
        seed: For all random numbers.

    Returns:
        Each method's means over the problems, by its name.

    Raises:
        ValueError: If a method is unknown, or cannot answer these problems.
        RunError: If all of a problem's shots were discarded.

    >>> from qiskit_qap.problems import random_problems
    >>> scores = compare(random_problems("tsp", 3, 20, seed=0), ["farthest-insertion"])
    >>> round(scores["farthest-insertion"].gap, 9)
    0.0
    """
    rows = study(
        data, methods, seeds=[seed], shots=shots, subproblems=subproblems, errors="raise", progress=False
    )
    for label in rows.method[rows.objective.isna()]:
        raise RunError(f"All shots of {label} were discarded for a problem. Take more shots.")
    return {
        label: Quality.of({name: own[name].to_numpy() for name in FIGURES})
        for label, own in rows.groupby("method", sort=False)
    }
