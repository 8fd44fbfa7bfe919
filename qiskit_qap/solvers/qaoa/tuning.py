"""What both kinds of QAOA share: the search for each problem's angles, and the shots."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar

import numpy as np
import torch
from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.problems import QAP, ProblemBatch, Problems, Proposals, normalise, permutations, stack
from qiskit_qap.runtime import decode_nearest
from qiskit_qap.simulator import Simulator
from qiskit_qap.support import Floats, Seed, check_count
from qiskit_qap.training.loop import TrainingLoop, cosine_decay
from transpile_passes.layers import Angle, compatible_pairs

#: From ``angles[row, angle]`` to each row's mean reward and its gradient.
Reward = Callable[[Floats], tuple[Floats, Floats]]

# As in MatchingQNN's training.
_SHARPNESS = 4.0
_RATE, _MOMENTUM, _MEMORY = 0.08, 0.8, 0.99
_SPREAD_OF_STARTS = 0.4


@dataclass(frozen=True, kw_only=True)
class TunedQAOA(ABC):
    """A proposer that tunes a circuit for each problem, on exact probabilities, and then samples it.

    Adam maximises ``log sum_p P(p) exp(4 E(p))`` over the permutations p, with the normalised objective E.

    Attributes:
        layers: The pairs of cost layer and mixer.
        steps: The gradient steps from each start.
        starts: The first is a linear ramp, and the others are disturbed copies of it.
    """

    layers: int = 6
    steps: int = 50
    starts: int = 2

    label: ClassVar[str]
    #: The state has 2^(n*n) amplitudes.
    sizes: ClassVar[range] = range(1, 5)

    def __post_init__(self) -> None:
        for name in ("layers", "steps", "starts"):
            check_count(name, getattr(self, name))

    @property
    def name(self) -> str:
        return f"{self.label} with {self.layers} layers on the exact simulator"

    @abstractmethod
    def build(self, n: int, features: Sequence[Angle], angles: Sequence[Angle]) -> QuantumCircuit:
        """The unmeasured circuit. The features are h, then W on the pairs that do not conflict."""

    @abstractmethod
    def _ramp(self) -> Floats:
        """The angles of a coarse anneal."""

    @abstractmethod
    def _reward(self, n: int, features: Floats, energies: Floats, rewards: Floats) -> Reward:
        """The function to maximise, given each row's E and reward for every permutation."""

    def tune(self, problems: Problems, *, seed: Seed = None) -> Floats:
        """``[problem, angle]``: the best angles that any step of any start reached."""
        batch = self._check(problems)
        n, features = batch.size, np.repeat(encode(batch), self.starts, axis=0)
        energies = _energies(n, features)
        rewards = np.exp(_SHARPNESS * (energies - energies.max(axis=1, keepdims=True)))
        ramp = self._ramp()
        factors = np.random.default_rng(seed).lognormal(0, _SPREAD_OF_STARTS, (len(features), len(ramp)))
        factors[:: self.starts] = 1
        angles, reached = _climb(self._reward(n, features, energies, rewards), ramp * factors, self.steps)
        winners = reached.reshape(len(batch), self.starts).argmax(axis=1)
        return angles[self.starts * np.arange(len(batch)) + winners]

    def bind(self, problem: QAP, *, seed: Seed = None) -> QuantumCircuit:
        """The tuned, unmeasured circuit for one problem, with numbers for all its angles."""
        angles = self.tune(problem, seed=seed)[0]
        return self.build(problem.size, encode(stack(problem))[0].tolist(), angles.tolist())

    def propose(self, problems: Problems, *, shots: int, seed: Seed = None) -> Proposals:
        """Shots of each tuned circuit. One that is no permutation is repaired to a nearest one."""
        batch, rng = self._check(problems), np.random.default_rng(seed)
        values = np.hstack([encode(batch), self.tune(batch, seed=rng)])
        bits = simulator(self, batch.size).sample(values, shots=shots, seed=rng)
        circuits = len(batch) * (self.starts * self.steps + 1)
        kept = np.ones(bits.shape[:2], dtype=bool)
        return Proposals(decode_nearest(bits, seed=rng), kept, circuits, kept.size)

    def _check(self, problems: Problems) -> ProblemBatch:
        batch = stack(problems)
        if batch.size not in self.sizes:
            raise ValueError(f"{self.label} takes sizes up to {self.sizes[-1]}, not {batch.size}. Use solve.")
        return batch


@cache
def simulator(qaoa: TunedQAOA, n: int) -> Simulator:
    """Runs rows of features followed by angles."""
    features = list(ParameterVector("x", n * n + len(compatible_pairs(n))))
    angles = list(ParameterVector("angle", len(qaoa._ramp())))
    return Simulator(qaoa.build(n, features, angles), features + angles)


def encode(batch: ProblemBatch) -> Floats:
    """The features of each problem."""
    h, W = normalise(batch)
    return np.hstack([h, W[:, *_pairs(batch.size)]])


def _pairs(n: int) -> np.ndarray:
    return np.array(compatible_pairs(n), dtype=np.intp).reshape(-1, 2).T


def _energies(n: int, features: Floats) -> Floats:
    bits, (u, v) = one_hot(permutations(n)), _pairs(n)
    return features @ np.hstack([bits, 2.0 * (bits[:, u] & bits[:, v])]).T


def _climb(reward: Reward, angles: Floats, steps: int) -> tuple[Floats, Floats]:
    """Adam on the logarithm of every row's reward. Returns each row's best angles and their reward."""
    best, record = angles.copy(), np.full(len(angles), -np.inf)
    tuned = torch.nn.ParameterList([torch.tensor(angles)])

    def loss(step: int) -> torch.Tensor:
        now = tuned[0].numpy(force=True)
        values, gradient = reward(now)
        better = values > record
        best[better], record[better] = now[better], values[better]
        return -(tuned[0] * torch.from_numpy(gradient / np.maximum(values, 1e-12)[:, None])).sum()

    adam = partial(torch.optim.Adam, lr=_RATE, betas=(_MOMENTUM, _MEMORY), eps=1e-9, fused=True)
    TrainingLoop(tuned, steps, adam, cosine_decay(steps)).run(loss)
    return best, record
