"""``compare``: several methods on the same problems, with the same shots."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple
from typing import Any

import numpy as np

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.experiments.methods import Sampled, Solved
from qiskit_qap.experiments.trial import Method, Trial, score
from qiskit_qap.learning.examples import list_problems
from qiskit_qap.models import ConstrainedQAOA, MatchingQNN, PenalisedQAOA
from qiskit_qap.problems import QAP, Problems, Proposer
from qiskit_qap.solvers import ExactSolutions, NoisyHungarian, Quality, UniformShots
from qiskit_qap.solvers.matchers import Matcher
from qiskit_qap.support import check_count

#: The methods of ``solve`` that are proposers. A name and its proposer get the same treatment.
PROPOSERS: dict[str, Callable[[], Proposer]] = {
    "model": MatchingQNN.pretrained,
    "uniform": UniformShots,
    "hungarian": NoisyHungarian,
    "exact": ExactSolutions,
    "qaoa": PenalisedQAOA,
    "c-qaoa": ConstrainedQAOA,
}
_SUBPROBLEM_SIZE = 5


def compare(
    data: Dataset | Problems,
    methods: Iterable[str | Proposer | Method],
    *,
    shots: int = 16,
    subproblems: int = 4_000,
    seed: int = 0,
) -> dict[str, Quality]:
    """Score methods on the same test problems.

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

    >>> from qiskit_qap.problems import random_problems
    >>> scores = compare(random_problems("tsp", 3, 20, seed=0), ["farthest-insertion"])
    >>> round(scores["farthest-insertion"].gap, 9)
    0.0
    """
    shots, subproblems = check_count("shots", shots), check_count("subproblems", subproblems)
    entrants: dict[str, Any] = {}
    for given in [methods] if isinstance(methods, str) else methods:
        label, entrant = _resolve(given, shots)
        entrants[label + f" ({len(entrants) + 1})" * (label in entrants)] = entrant
    parts = [data] if isinstance(data, Dataset) else _by_size(data)
    scores = [
        {
            label: score(method, Trial(part, seed))
            for label, method in _on_equal_terms(entrants, part.test[0].size, shots, subproblems).items()
        }
        for part in parts
    ]
    counts = [len(part.test) for part in parts]
    return {label: _mean([each[label] for each in scores], counts) for label in entrants}


def _resolve(given: Any, shots: int) -> tuple[str, Proposer | Method]:
    if given == "qubo":  # The QUBO's shots are an annealer's reads of the whole problem.
        return given, Solved(given, options={"shots": shots})
    if isinstance(given, str):
        return given, PROPOSERS[given]() if given in PROPOSERS else Solved(given)
    if isinstance(given, type):
        raise ValueError(f"Expected an instance of {given.__name__}, not the class.")
    if hasattr(given, "propose"):
        return given.name, given
    if hasattr(given, "answer"):
        return repr(given), given
    raise ValueError(f"Expected a method's name, a proposer or an object with answer(), not {given!r}.")


def _by_size(problems: Problems) -> list[Dataset]:
    listed = list_problems([problems] if isinstance(problems, QAP) else problems)
    sizes = sorted({problem.size for problem in listed})
    return [Dataset([], [problem for problem in listed if problem.size == size]) for size in sizes]


def _on_equal_terms(entrants: Mapping[str, Any], n: int, shots: int, subproblems: int) -> dict[str, Method]:
    proposers = {label: each for label, each in entrants.items() if hasattr(each, "propose")}
    largest = min((max(getattr(each, "sizes", [n]), default=n) for each in proposers.values()), default=n)

    def method(proposer: Proposer) -> Method:
        if n <= largest or isinstance(proposer, Matcher):
            return Sampled(proposer, shots)
        search = {"model": proposer, "shots": shots, "subproblem_size": min(largest, _SUBPROBLEM_SIZE)}
        return Solved("model", subproblems, search)

    return {label: method(each) if label in proposers else each for label, each in entrants.items()}


def _mean(scores: list[Quality], counts: list[int]) -> Quality:
    figures = zip(*map(astuple, scores), strict=True)
    means: list[Any] = [None if None in each else float(np.average(each, weights=counts)) for each in figures]
    return Quality(*means)
