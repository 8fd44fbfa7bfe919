"""QAOA with penalties, and C-QAOA with a mixer that keeps permutations."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import partial
from math import asin, sqrt
from typing import Any, ClassVar

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_qap.circuits import CostGate, EncodingGate, ExchangeGate
from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.models.circuit_model import CircuitModel
from qiskit_qap.models.matching_qnn import (
    anneal_fractions,
    coupled_vertices,
    encode_normalised,
    normalised_gradient,
)
from qiskit_qap.models.proposer import EXACT
from qiskit_qap.problems import Problems, permutations, stack
from qiskit_qap.support import Floats, Seed, announce_wait, check_count
from transpile_passes.layers import Angle, conflicts, vertex_pairs
from transpile_passes.synthesis.rotations import append_exchange

# The factor on E in the reward exp(4 (E - max E)), the same as in the label-free loss of `fit`.
_SHARPNESS = 4.0
_ADAM: dict[str, Any] = {"lr": 0.08, "betas": (0.8, 0.99), "eps": 1e-9, "fused": True}
_SPREAD_OF_STARTS = 0.4


class TunedQAOA(CircuitModel, ABC):
    """A model whose weights are QAOA's angles, and whose features are MatchingQNN's.

    Its first weights are a linear ramp. As long as it has those, it tunes them for each problem that it
    answers or binds: on the built-in simulator, whatever backend then takes the shots. Once ``fit`` or you
    have given it other weights, it runs them as they are.

    Args:
        layers: The pairs of cost layer and mixer.
        steps: The tuning's gradient steps from each start.
        starts: The first is the ramp, and the others are disturbed copies of it. By default 2 for QAOA, and 8
            for C-QAOA.

    Raises:
        ValueError: If a count is no positive whole number.
    """

    is_universal = True
    default_loss = "label-free"
    label: ClassVar[str]
    _default_starts: ClassVar[int]
    _largest_to_tune: ClassVar[int]

    def __init__(self, *, layers: int = 6, steps: int = 50, starts: int | None = None) -> None:
        self.layers, self.steps = check_count("layers", layers), check_count("steps", steps)
        self.starts = check_count("starts", self._default_starts if starts is None else starts)
        super().__init__(self.build, encode_normalised, self._ramp(), encode_gradient=normalised_gradient)

    @abstractmethod
    def build(self, n: int, features: Sequence[Angle], angles: Sequence[Angle]) -> QuantumCircuit:
        """Build the circuit.

        Args:
            n: The problem size.
            features: As :meth:`~CircuitModel.encode` gives them for one problem.
            angles: The weights.

        Returns:
            An unmeasured circuit on n*n qubits.
        """

    @abstractmethod
    def _ramp(self) -> Floats:
        """The angles of a coarse anneal."""

    @property
    def options(self) -> dict[str, Any]:
        return {"layers": self.layers, "steps": self.steps, "starts": self.starts}

    @property
    def tunes(self) -> bool:
        """Whether it still has its first weights, and so tunes them for each problem."""
        return np.array_equal(self.weights, self._ramp())

    def random_weights(self, seed: Seed = None) -> Floats:
        return self._ramp() * np.random.default_rng(seed).lognormal(0, _SPREAD_OF_STARTS, len(self.weights))

    def tune(self, problems: Problems, *, seed: Seed = 0) -> Floats:
        """Adam on the label-free loss, as in ``fit``, but for all problems and starts in one batch.

        Args:
            problems: Problems of one size.
            seed: For the starts.

        Returns:
            ``[problem, angle]``, the best angles that any step of any start reached.

        Raises:
            ValueError: If the problems are too large to tune.
        """
        import torch

        from qiskit_qap.gradient_descent.loop import TrainingLoop, cosine_decay

        batch, rng = stack(problems), np.random.default_rng(seed)
        if (n := batch.size) > self._largest_to_tune:
            raise ValueError(f"{self.label} tunes sizes up to {self._largest_to_tune}, not {n}. Use solve.")
        features, executor = np.repeat(self.encode(batch), self.starts, axis=0), self.executor(n)
        seconds = self.steps * executor.seconds(len(features), gradient=True, output="permutations")
        announce_wait("Tuning", seconds, "take fewer starts or steps, or fit one set of angles for all")
        rewards, best_reward = _rewards(n, features), np.full(len(features), -np.inf)
        best = np.array([self.random_weights(rng) for _ in features])
        best[:: self.starts] = self.weights
        module = torch.nn.ParameterList([torch.tensor(best)])

        def loss(step: int) -> torch.Tensor:
            """A stand-in whose gradient is that of each row's ``-log(reward)``. It notes the best angles."""
            angles = module[0].numpy(force=True)
            reward = (rewards * executor.outputs(features, angles, "permutations")).sum(axis=1)
            better = reward > best_reward
            best[better], best_reward[better] = angles[better], reward[better]
            upstream = rewards / np.maximum(reward, 1e-12)[:, None]
            gradient = executor.gradient(features, angles, upstream, "permutations")
            return -(module[0] * torch.from_numpy(gradient)).sum()

        adam = partial(torch.optim.Adam, **_ADAM)
        TrainingLoop(module, self.steps, adam, cosine_decay(self.steps)).run(loss)
        return best[self.starts * np.arange(len(batch)) + best_reward.reshape(len(batch), -1).argmax(axis=1)]

    def weights_for(self, problems: Problems, seed: Seed = None) -> Floats:
        return self.tune(problems, seed=0 if seed is None else seed) if self.tunes else self.weights

    @property
    def circuits_per_problem(self) -> int:
        return 1 + self.tunes * self.starts * self.steps

    def name_on(self, backend: str) -> str:
        tuning = f", tuned on {EXACT}" if self.tunes and backend != EXACT else ""
        return (
            f"{'' if self.tunes else 'Trained '}{self.label} with {self.layers} layers on {backend}{tuning}"
        )


class PenalisedQAOA(TunedQAOA):
    r"""The QAOA of Farhi, Goldstone and Gutmann, with the constraints as a penalty.

    Each layer applies :math:`e^{-i (\gamma E - \lambda C)}`, then :math:`R_Y(\beta)` on every qubit. C sums
    ``(1 - ones)^2`` over the items and the places. Each layer has its own lambda, so no penalty weight has to
    be guessed. Y takes the usual role of X, in the first state too, which changes no shot.

    Qubit ``a*n + i`` is item i at place a, and E is the objective's :term:`normal form`. The features are
    those of :class:`MatchingQNN`, and the weights are each layer's gamma, lambda and beta.

    Args:
        layers: The pairs of cost layer and mixer.
        steps: The tuning's gradient steps from each start.
        starts: The tuning's starts, by default 2.

    Raises:
        ValueError: If a count is no positive whole number.

    >>> from qiskit_qap import QAP
    >>> circuit = PenalisedQAOA(layers=2).bind(QAP(np.diag([1.0, 5.0, 4.0, 2.0])), seed=0)
    >>> circuit.num_qubits, circuit.count_ops()["qap_cost"]
    (4, 2)
    """

    family, label = "qaoa", "QAOA"
    _default_starts, _largest_to_tune = 2, 4

    def build(self, n: int, features: Sequence[Angle], angles: Sequence[Angle]) -> QuantumCircuit:
        circuit = QuantumCircuit(n * n, name=self.label)
        h, couplings = features[: n * n], features[n * n :]
        clashes = [0.0] * (n * n) + [float(v in conflicts(n, u)) for u, v in vertex_pairs(n)]
        circuit.rx(-np.pi / 2, circuit.qubits)
        for first in range(0, len(angles), 3):
            gamma, penalty, beta = angles[first : first + 3]
            # The penalty's RZZ gates also put a field on each qubit, once for each of its 2n - 2 conflicts.
            # C has that field only twice, so the cost layer's mu takes the other 2n - 4 away.
            circuit.append(EncodingGate(n, clashes, scale=-penalty), circuit.qubits)
            cost = CostGate(n, gamma, gamma, (4 - 2 * n) * penalty, h=h, couplings=couplings)
            circuit.append(cost, circuit.qubits)
            circuit.ry(beta, circuit.qubits)
        return circuit

    def _ramp(self) -> Floats:
        x = anneal_fractions(self.layers)
        return np.column_stack([0.6 * x, 0.5 * x, 1 - x]).ravel()


class ConstrainedQAOA(TunedQAOA):
    r"""C-QAOA, the alternating-operator ansatz of Hadfield et al. Without noise every shot is a permutation.

    It starts from the even superposition of all permutations. Each layer applies :math:`e^{-i \gamma E}`,
    then an :class:`~qiskit_qap.circuits.ExchangeGate` by beta.

    Qubit ``a*n + i`` is item i at place a, and E is the objective's :term:`normal form`. The features are
    those of :class:`MatchingQNN`, and the weights are each layer's gamma and beta.

    Args:
        layers: The pairs of cost layer and mixer.
        steps: The tuning's gradient steps from each start.
        starts: The tuning's starts, by default 8.

    Raises:
        ValueError: If a count is no positive whole number.

    >>> from qiskit_qap import QAP
    >>> proposals = ConstrainedQAOA().propose(QAP(np.diag([1.0, 5.0, 4.0, 2.0])), shots=2, seed=0)
    >>> proposals.assignments.tolist()
    [[[1, 0], [1, 0]]]
    """

    family, label = "c-qaoa", "C-QAOA"
    _default_starts, _largest_to_tune = 8, 8

    def build(self, n: int, features: Sequence[Angle], angles: Sequence[Angle]) -> QuantumCircuit:
        circuit = _all_permutations(n, self.label)
        h, couplings = features[: n * n], features[n * n :]
        for gamma, beta in zip(angles[::2], angles[1::2], strict=True):
            circuit.append(CostGate(n, gamma, gamma, 0.0, h=h, couplings=couplings), circuit.qubits)
            circuit.append(ExchangeGate(n, beta), circuit.qubits)
        return circuit

    def _ramp(self) -> Floats:
        x = anneal_fractions(self.layers)
        return np.column_stack([x, 1 - x]).ravel()


def _rewards(n: int, features: Floats) -> Floats:
    """``[row, permutation]``: the label-free loss's ``exp(4 (E - max E))``."""
    bits, (u, v) = one_hot(permutations(n)), coupled_vertices(n)
    energies = features @ np.hstack([bits, 2.0 * (bits[:, u] & bits[:, v])]).T
    return np.exp(_SHARPNESS * (energies - energies.max(axis=1, keepdims=True)))


def _all_permutations(n: int, name: str) -> QuantumCircuit:
    """Prepare the even superposition of all permutations.

    Each item in turn enters at the end and moves forward, so that it stops at each place equally often.
    """
    circuit = QuantumCircuit(n * n, name=name)
    circuit.x([item * n + item for item in range(n)])
    for item in range(1, n):
        for place in range(item, 0, -1):
            angle, before, here = 2 * asin(sqrt(place / (place + 1))), (place - 1) * n, place * n
            for other in range(item):
                # RX between "the other before the item" and "the item before the other".
                append_exchange(circuit, angle, before + other, here + item, before + item, here + other)
            # Cancels RX's factor of -i on the part that moved.
            circuit.s(before + item)
    return circuit
