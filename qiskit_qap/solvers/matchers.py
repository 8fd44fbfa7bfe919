"""Classical graph matching through pygmtools: RRWM, IPFP and spectral matching."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from qiskit_qap.problems import Problems, Proposals, stack
from qiskit_qap.problems.normalisation import as_affinities
from qiskit_qap.problems.qap import MAX_LAWLER_SIZE
from qiskit_qap.solvers.baselines import import_baseline
from qiskit_qap.solvers.result import Result, SolveCall
from qiskit_qap.support import Floats, Seed

#: Reweighted random walks, integer projected fixed points, and spectral matching.
ALGORITHMS = ("rrwm", "ipfp", "sm")


class Matcher(ABC):
    """A proposer that scores each pair of item and place, and rounds the scores by the Hungarian method."""

    sizes = range(1, MAX_LAWLER_SIZE + 1)

    @property
    @abstractmethod
    def name(self) -> str:
        """What a result reports as its method."""

    @abstractmethod
    def scores(self, affinities: Floats, n: int) -> Floats:
        """``[problem, item, place]``, from the matrices of :func:`as_affinities`."""

    def propose(self, problems: Problems, *, shots: int = 1, seed: Seed = None) -> Proposals:
        """One assignment for each problem, whatever ``shots`` and ``seed`` are."""
        from scipy.optimize import linear_sum_assignment

        batch = stack(problems)
        scores = self.scores(as_affinities(batch), batch.size)
        places = np.array([linear_sum_assignment(matrix, maximize=True)[1] for matrix in scores])
        return Proposals.all_kept(places[:, None])

    def solve(self, call: SolveCall) -> Result:
        """The whole problem in one pass."""
        assignment = self.propose(call.problem).assignments[0, 0]
        return Result(problem=call.problem, assignment=assignment, method=self.name, starts=1)


@dataclass(frozen=True)
class ClassicalMatcher(Matcher):
    """One of pygmtools' solvers, with its default settings. It needs the extra ``baselines``.

    Attributes:
        algorithm: ``"rrwm"``, ``"ipfp"`` or ``"sm"``.
    """

    algorithm: str

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise ValueError(f"algorithm must be one of {', '.join(ALGORITHMS)}, not {self.algorithm!r}.")

    @property
    def name(self) -> str:
        return f"{self.algorithm.upper()} (no circuit)"

    def scores(self, affinities: Floats, n: int) -> Floats:
        solver = getattr(import_pygmtools(), self.algorithm)
        # IPFP divides by a step's curvature before it looks whether that is 0.
        with np.errstate(divide="ignore", invalid="ignore"):
            return solver(affinities, n1max=n, n2max=n, backend="numpy")


def import_pygmtools() -> ModuleType:
    """The optional package, or an error that says how to get it."""
    return import_baseline("pygmtools", "RRWM, IPFP, SM and NGM need pygmtools")
