"""The QAP-QNN paper's classical baselines, as methods of ``solve``. Each loads its libraries when it runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qiskit_qap.solvers.insertion import by_insertion
from qiskit_qap.solvers.matchers import ALGORITHMS, ClassicalMatcher
from qiskit_qap.solvers.result import Result, SolveCall


def _ngm(call: SolveCall) -> Result:
    from qiskit_qap.solvers.ngm import NeuralMatcher

    return NeuralMatcher.pretrained().solve(call)


PUBLISHED_METHODS: dict[str, Callable[[SolveCall], Result]] = {
    **{name: ClassicalMatcher(name).solve for name in ALGORITHMS},
    "ngm": _ngm,
    "nearest-insertion": partial(by_insertion, "nearest"),
    "random-insertion": partial(by_insertion, "random"),
    "farthest-insertion": partial(by_insertion, "farthest"),
}
