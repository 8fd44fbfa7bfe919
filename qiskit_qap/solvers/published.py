"""The baselines of the QAP-QNN paper, as methods of ``solve``. Each loads its libraries when it runs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from qiskit_qap.solvers.insertion import by_insertion
from qiskit_qap.solvers.matchers import ALGORITHMS, ClassicalMatcher
from qiskit_qap.solvers.result import Result, SolveCall
from qiskit_qap.solvers.sampling import solve_by_sampling


def _ngm(call: SolveCall) -> Result:
    from qiskit_qap.solvers.ngm import NeuralMatcher

    return NeuralMatcher.pretrained().solve(call)


def _qaoa(call: SolveCall, *, constrained: bool) -> Result:
    from qiskit_qap.models import ConstrainedQAOA, PenalisedQAOA

    model = ConstrainedQAOA() if constrained else PenalisedQAOA()
    return solve_by_sampling(model.on(call.backend, **call.backend_options), call)


PUBLISHED_METHODS: dict[str, Callable[[SolveCall], Result]] = {
    **{name: ClassicalMatcher(name).solve for name in ALGORITHMS},
    "ngm": _ngm,
    "nearest-insertion": partial(by_insertion, "nearest"),
    "random-insertion": partial(by_insertion, "random"),
    "farthest-insertion": partial(by_insertion, "farthest"),
    "qaoa": partial(_qaoa, constrained=False),
    "c-qaoa": partial(_qaoa, constrained=True),
}
