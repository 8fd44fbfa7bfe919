"""The rows of the tables: models, baselines and controls, all called alike."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from qiskit_qap.experiments.training import ModelRecipe, trained
from qiskit_qap.experiments.trial import Method, Trial
from qiskit_qap.models import MatchingQNN
from qiskit_qap.problems import Proposals, Proposer, brute_force, stack
from qiskit_qap.runtime import bit_phase_flip, decode_marginals
from qiskit_qap.solvers import UniformShots, solve
from qiskit_qap.solvers.matchers import ALGORITHMS, ClassicalMatcher
from qiskit_qap.solvers.ngm import NeuralMatcher
from qiskit_qap.solvers.quality import best_shots
from qiskit_qap.support import Indices, RunError


@dataclass(frozen=True)
class RandomAnswers(UniformShots):
    """Uniform shots, with a ``repr`` that is the same in every run."""


@dataclass(frozen=True)
class Solved:
    """``solve(problem, method=name, **options)`` for each problem."""

    name: str
    subproblems: int | None = None
    options: Mapping[str, Any] = field(default_factory=dict)

    def answer(self, trial: Trial) -> Indices:
        problems, rng = trial.data.test, trial.rng("solving")
        if self.name in ALGORITHMS:
            # A classical matcher is many times faster on a whole batch than through `solve`.
            return ClassicalMatcher(self.name).propose(problems).assignments
        options = {"method": self.name, "subproblems": self.subproblems, **self.options}
        results = (solve(each, **options, seed=rng) for each in problems)
        return np.array([[result.problem.complete(result.assignment)] for result in results])


@dataclass(frozen=True)
class Optimum:
    """The best of all permutations."""

    def answer(self, trial: Trial) -> Indices:
        return brute_force(trial.data.test)[0][:, None]


@dataclass(frozen=True)
class Sampled:
    """A proposer's shots: the ``"best"`` one, the ``"commonest"`` one, or ``"each"``, scored by the mean."""

    proposer: Proposer
    shots: int
    take: Literal["best", "commonest", "each"] = "best"

    def answer(self, trial: Trial) -> Indices:
        problems = trial.data.test
        proposals: Proposals = trial.once(
            f"{self.shots} shots of {self.proposer!r}",
            lambda: self.proposer.propose(problems, shots=self.shots, seed=trial.rng("shots")),
        )
        if not proposals.kept.any(axis=1).all():
            raise RunError(
                f"All shots of {self.proposer.name} were discarded for a problem. Take more shots."
            )
        if self.take == "best":
            batch = stack(problems)
            best = best_shots(batch.signs[:, None] * batch.objectives(proposals.assignments), proposals.kept)
            return proposals.assignments[np.arange(len(batch)), best, None]
        kept = [shots[keep] for shots, keep in zip(proposals.assignments, proposals.kept, strict=True)]
        if self.take == "each":
            # Where shots were discarded, the kept ones repeat.
            return np.array([np.resize(shots, proposals.assignments.shape[1:]) for shots in kept])
        tallies = (np.unique(shots, axis=0, return_counts=True) for shots in kept)
        return np.array([[distinct[counts.argmax()]] for distinct, counts in tallies])


@dataclass(frozen=True)
class Pretrained:
    """One pass of the shipped MatchingQNN: the decoding of its exact marginals."""

    def answer(self, trial: Trial) -> Indices:
        return MatchingQNN.pretrained().decode_marginals(trial.data.test).assignments


@dataclass(frozen=True)
class OnePass:
    """The paper's decoding of a trained model's exact marginals."""

    recipe: ModelRecipe

    def answer(self, trial: Trial) -> Indices:
        return trained(self.recipe, trial).decode_marginals(trial.data.test).assignments


@dataclass(frozen=True)
class Tilted:
    """Another method, which sees each tour as a :class:`TiltedTSP`."""

    method: Method

    def answer(self, trial: Trial) -> Indices:
        return self.method.answer(
            Trial(trial.data.tilted(), trial.seed, f"tilted {trial.origin}", trial.models)
        )


@dataclass(frozen=True)
class FlippedReadout:
    """The paper's decoding of ``shots``, each bit of which flips with the probability ``error``.

    Aer runs the circuit under ``bit_phase_flip(error)``, or else the built-in simulator's shots are flipped.
    """

    recipe: ModelRecipe
    error: float
    shots: int
    on_aer: bool

    def answer(self, trial: Trial) -> Indices:
        model, problems, rng = trained(self.recipe, trial), stack(trial.data.test), trial.rng("shots")
        if self.on_aer:
            from qiskit_aer import AerSimulator

            backend = AerSimulator(noise_model=bit_phase_flip(self.error), precision="single")
            return model.on(backend).decode_marginals(problems, shots=self.shots, seed=rng).assignments

        def measure() -> np.ndarray:
            executor, features = model.on(None).executor(problems.size), model.encode(problems)
            return executor.sample(features, model.weights, shots=self.shots, seed=trial.rng("ideal shots"))

        bits = trial.once(f"{self.shots} shots of {self.recipe!r}", measure)
        flipped = bits ^ (rng.random(bits.shape, dtype=np.float32) < self.error)
        return decode_marginals(flipped.mean(axis=1))[:, None]


@dataclass(frozen=True)
class TrainedNGM:
    """NGM, trained on the same problems and true matchings as the circuit."""

    steps: int

    def answer(self, trial: Trial) -> Indices:
        data, rng = trial.data, trial.rng("training")
        problems = stack(data.training)
        labels = brute_force(problems)[0] if data.training_truth is None else data.training_truth
        matcher = NeuralMatcher(seed=rng)
        matcher.fit([(problems, labels)], steps=self.steps, seed=rng)
        return matcher.propose(data.test).assignments


@dataclass(frozen=True)
class DiagonalOnly:
    """The Hungarian method on K's diagonal, which for point sets compares positions and ignores edges."""

    def answer(self, trial: Trial) -> Indices:
        from scipy.optimize import linear_sum_assignment

        batch = stack(trial.data.test)
        merits = batch.signs[:, None] * batch.K.diagonal(axis1=1, axis2=2)
        matrices = merits.reshape(-1, batch.size, batch.size).swapaxes(1, 2)
        return np.array([[linear_sum_assignment(matrix, maximize=True)[1]] for matrix in matrices])
