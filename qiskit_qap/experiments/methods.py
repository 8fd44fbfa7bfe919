"""The methods of the paper's tables that ``solve`` does not offer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.experiments.trial import Trial
from qiskit_qap.models import CircuitModel
from qiskit_qap.problems import Proposals, Proposer, stack
from qiskit_qap.runtime import bit_phase_flip, decode_marginals
from qiskit_qap.solvers.ngm import NeuralMatcher
from qiskit_qap.support import Indices


@dataclass(frozen=True)
class Sampled:
    """A proposer's shots: the ``"best"`` one, the ``"commonest"`` one, or ``"each"``, scored by the mean."""

    proposer: Proposer
    shots: int
    take: Literal["best", "commonest", "each"] = "best"

    def answer(self, trial: Trial) -> Proposals | Indices:
        proposals = trial.once(
            f"{self.shots} shots of {self.proposer!r}",
            lambda: self.proposer.propose(trial.data.test, shots=self.shots, seed=trial.rng("shots")),
        )
        if self.take == "best":
            return proposals
        kept = [shots[keep] for shots, keep in zip(proposals.assignments, proposals.kept, strict=True)]
        if self.take == "each":
            # Where shots were discarded, the kept ones repeat.
            return np.array([np.resize(shots, proposals.assignments.shape[1:]) for shots in kept])
        tallies = (np.unique(shots, axis=0, return_counts=True) for shots in kept)
        return np.array([[distinct[counts.argmax()]] for distinct, counts in tallies])


@dataclass(frozen=True)
class OnePass:
    """The paper's decoding of a model's exact marginals. It answers even where they favour no assignment."""

    model: CircuitModel

    def answer(self, trial: Trial) -> Indices:
        return self.model.decode_marginals(trial.data.test).assignments


@dataclass(frozen=True)
class FlippedReadout:
    """The paper's decoding of ``shots``, each bit of which flips with the probability ``error``.

    Aer runs the circuit under ``bit_phase_flip(error)``, or else the built-in simulator's shots are flipped.
    """

    error: float
    shots: int
    on_aer: bool
    model: CircuitModel

    def answer(self, trial: Trial) -> Indices:
        model, problems, rng = self.model, stack(trial.data.test), trial.rng("shots")
        if self.on_aer:
            from qiskit_aer import AerSimulator

            backend = AerSimulator(noise_model=bit_phase_flip(self.error), precision="single")
            return model.on(backend).decode_marginals(problems, shots=self.shots, seed=rng).assignments
        executor, features = model.executor(problems.size), model.encode(problems)
        bits = executor.sample(features, model.weights, shots=self.shots, seed=trial.rng("ideal shots"))
        flipped = bits ^ (rng.random(bits.shape, dtype=np.float32) < self.error)
        return decode_marginals(flipped.mean(axis=1))[:, None]


@dataclass(frozen=True)
class Trained:
    """A study's function that trains a model by one of the recipes, and makes a method of it with ``use``."""

    recipe: Any
    use: Callable[[CircuitModel], Any] = OnePass

    def __call__(self, seed: int, data: Dataset) -> Any:
        return self.use(self.recipe.train(data, Trial(data, seed).rng("training")))


def trained_ngm(seed: int, data: Any, steps: int) -> NeuralMatcher:
    """NGM, trained on the same problems and true matchings as the circuit."""
    matcher = NeuralMatcher(seed=(rng := Trial(data, seed).rng("training")))
    matcher.fit([(stack(data.training), data.training_truth)], steps=steps, seed=rng)
    return matcher


@dataclass(frozen=True)
class DiagonalOnly:
    """The Hungarian method on K's diagonal, which for point sets compares positions and ignores edges."""

    def answer(self, trial: Trial) -> Indices:
        from scipy.optimize import linear_sum_assignment

        batch = stack(trial.data.test)
        merits = batch.signs[:, None] * batch.K.diagonal(axis1=1, axis2=2)
        matrices = merits.reshape(-1, batch.size, batch.size).swapaxes(1, 2)
        return np.array([[linear_sum_assignment(matrix, maximize=True)[1]] for matrix in matrices])
