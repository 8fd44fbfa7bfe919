"""``fixed`` and ``start``: a method solves what the pins leave, and its answer is put back among them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from qiskit_qap.problems import QAP, Proposer, brute_force
from qiskit_qap.problems.enumeration import best_allowed
from qiskit_qap.problems.pinning import NOWHERE, Remainder, as_assignment
from qiskit_qap.solvers.budget import Stopwatch
from qiskit_qap.solvers.result import Progress, Result, SolveCall


class Pins(Remainder):
    """The pins and the start of one call of ``solve``."""

    def __init__(self, whole: QAP, fixed: Mapping[Any, Any] | None, start: Any) -> None:
        super().__init__(whole, fixed)
        self._start = None if start is None else self.restrict(as_assignment(whole, start))

    def call(
        self, rng: np.random.Generator, clock: Stopwatch, report: Callable[[Progress], None], options: Any
    ) -> SolveCall:
        """A method's call for the remaining problem. Its progress is reported for the whole one."""
        problem = self.problem or self.whole
        return SolveCall(
            problem,
            rng,
            clock,
            lambda state: report(replace(state, objective=state.objective + self.offset)),
            start=None if self._start is None else problem.complete(self._start),
            **options,
        )

    def trivial_result(self, model: object) -> Result | None:
        """The answer, if the pins leave too little for a method: no choice, or less than ``model`` takes."""
        if self.problem is None:
            assignment = self.lift(np.full(len(self.items), NOWHERE))
            return Result(problem=self.whole, assignment=assignment, method="the pins alone (no circuit)")
        smallest = max(model.sizes[:1], default=2) if isinstance(model, Proposer) else 2
        if not self.pins or self.problem.size >= max(smallest, 2):
            return None
        assignment = self.lift(self.problem.trim(brute_force(self.problem)[0][0]))
        return Result(
            problem=self.whole, assignment=assignment, method="the pins and brute force (no circuit)"
        )

    def restore(self, call: SolveCall, result: Result) -> Result:
        """The result for the whole problem. It is the start, unless the method found a better answer."""
        part, sign = result.problem, result.problem.sign
        # The default effort must not fail on a small problem whose few allowed answers all shots missed.
        has_missed = result.circuits and result.stopped == "finished" and np.isinf(result.objective)
        is_default = not (call.shots or call.subproblems or call.decode or call.time_limit)
        if is_default and has_missed and (allowed := best_allowed(part)) is not None:
            result.assignment = part.trim(allowed)
            result.method = f"backtracking (no circuit), since {result.method} found no allowed answer"
        if self._start is not None:
            result.start_objective = part.objective(self._start)
            if sign * result.objective <= sign * result.start_objective:
                name = result.method.split(", on which ")[-1].removesuffix(" did not improve")
                result.assignment, result.method = self._start, f"the start, on which {name} did not improve"
        if result.start_objective is not None:
            result.start_objective += self.offset
        return replace(result, problem=self.whole, assignment=self.lift(result.assignment))
