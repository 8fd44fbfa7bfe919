"""Two ways to train the paper's model: on its own loss, and on the length of the decoded tour."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.experiments.data import Dataset, RandomTours, TiltedTSP
from qiskit_qap.gradient_descent.loop import TrainingLoop, cosine_decay
from qiskit_qap.learning import QapConnector, QapNetwork, fit, label_free_loss
from qiskit_qap.learning.losses import optimal_labels
from qiskit_qap.models import CircuitModel, QapQNN
from qiskit_qap.problems import QAP, TSP, ProblemBatch, all_objectives, permutations, stack
from qiskit_qap.runtime import TrajectoryBackend, bit_phase_flip
from qiskit_qap.solvers.quality import assess
from qiskit_qap.support import Indices

# The last tenth of the training problems chooses among restarts.
_HELD_OUT = 0.1
# fit looks at its own validation problems ten times, which would outweigh a short run if they were many.
_MONITORED_BATCHES = 4
# The soft decoding weights each permutation by this power of the product of its marginals.
_DECISIVENESS = 20
_SHOTS = 1024


@dataclass(frozen=True, kw_only=True)
class Supervised:
    """The paper's training: Sinkhorn, cross-entropy and Adam from a rate of 0.1.

    The labels are the truth if the data have one and ``on_truth`` is set, and else the optima. With a
    ``readout_error``, the loss sees 1,024 shots under ``bit_phase_flip`` of that probability.
    ``model`` makes an untrained model from a ``seed``.
    """

    steps: int
    restarts: int = 1
    batch_size: int = 16
    on_truth: bool = False
    model: Callable[..., CircuitModel] = QapQNN
    readout_error: float | None = None

    def train(self, data: Dataset, rng: np.random.Generator) -> CircuitModel:
        truth = data.training_truth if self.on_truth else None
        labels = _optimal_labels(data.training) if truth is None else truth
        problems = stack(data.training)
        split = _split(len(problems))
        monitored = slice(split, split + _MONITORED_BATCHES * self.batch_size)
        models = [self.model(seed=rng) for _ in range(self.restarts)]
        noisy: dict[str, Any] = {}
        if self.readout_error is not None:
            noisy = {"backend": TrajectoryBackend(bit_phase_flip(self.readout_error)), "shots": _SHOTS}
        for model in models:
            fit(
                model,
                problems[:split],
                list(labels[:split]),
                validation=problems[monitored],
                validation_labels=list(labels[monitored]),
                steps=self.steps,
                batch_size=self.batch_size,
                seed=rng,
                progress=False,
                **noisy,
            )
        return _best(models, problems[split:], None if truth is None else truth[split:])


@dataclass(frozen=True, kw_only=True)
class OnTourLength:
    """The paper's circuit and decoding, trained to make a soft version of that decoding return short tours.

    Restarts are cheap on four cities, so all ``candidates`` train there. The one that does best on the real
    size may then be refined on it.
    """

    candidates: int
    steps: int
    refining_steps: int = 0
    refining_rate: float = 0.02
    refining_sharpness: float = 1.0

    def train(self, data: Dataset, rng: np.random.Generator) -> CircuitModel:
        problems = stack(data.training)
        split = _split(len(problems))
        small = problems[:split] if problems.size == 3 else _four_cities_like(data.training[0], rng)
        models = [
            _descend(QapQNN(seed=rng), small, rng, self.steps, batch_size=16, rate=0.07, sharpness=30)
            for _ in range(self.candidates)
        ]
        best = _best(models, problems[split:])
        if self.refining_steps:
            rate, sharpness = self.refining_rate, self.refining_sharpness
            refined = _descend(best, problems[:split], rng, self.refining_steps, 8, rate, sharpness)
            # The held-out problems chose the unrefined model and so favour it.
            # Training problems decide between the two instead.
            best = _best([best, refined], problems[: 3 * (len(problems) - split)])
        best.size = problems.size
        return best


def _four_cities_like(example: QAP, rng: np.random.Generator) -> ProblemBatch:
    tours = RandomTours(test=1).make(rng)
    return stack((tours.tilted() if isinstance(example, TiltedTSP) else tours).training)


def _split(count: int) -> int:
    return count - max(1, round(_HELD_OUT * count))


def _best(models: list[CircuitModel], problems: ProblemBatch, truth: Indices | None = None) -> CircuitModel:
    def error(model: CircuitModel) -> float:
        result = assess(problems, model.decode_marginals(problems).assignments, truth)
        return (result.gap or 0.0) if result.accuracy is None else -result.accuracy

    return models[0] if len(models) == 1 else min(models, key=error)


def _optimal_labels(problems: Sequence[QAP]) -> Indices:
    """The optima. Of a tour's two directions, the one that starts with the shorter edge.

    The model can see that rule in K. If the cities' numbers chose the direction, half of the restarts would
    learn those numbers instead of short tours.
    """
    labels = optimal_labels(problems)
    for label, problem in zip(labels, problems, strict=True):
        if isinstance(problem, TSP):
            first, last = problem.distances[0, problem.tour(label)[[1, -1]]]
            label[:] = label if first <= last else problem.size - 1 - label
    return labels


def _descend(
    start: CircuitModel,
    problems: ProblemBatch,
    rng: np.random.Generator,
    steps: int,
    batch_size: int,
    rate: float,
    sharpness: float,
) -> CircuitModel:
    """A copy of ``start`` after Adam on ``-log E[exp(-sharpness * gap)]``.

    The mean is over the permutations, each weighted by a power of the product of its marginals.
    """
    model, n = copy.deepcopy(start), problems.size
    features = torch.from_numpy(model.encode(problems))
    lengths = all_objectives(problems)
    gaps = lengths / lengths.min(axis=1, keepdims=True) - 1
    vertices = torch.from_numpy(one_hot(permutations(n))).double()
    network = QapConnector(QapNetwork(model, n)).double()

    def loss(rows: Indices) -> torch.Tensor:
        evidence = (network(features[rows]).double() + 1e-9).log() @ vertices.T
        return label_free_loss(torch.softmax(_DECISIVENESS * evidence, 1), -gaps[rows], sharpness=sharpness)

    loop = TrainingLoop(network, steps, partial(torch.optim.Adam, lr=rate), cosine_decay(steps))
    order = rng.integers(len(problems), size=(steps, batch_size))
    loop.state.claim(None, {"run": [start.weights, features, gaps, order, rate, sharpness]})
    loop.resume_in_study()
    loop.run(loss, lambda restart, first: order[first:])
    model.weights = network.weight
    return model
