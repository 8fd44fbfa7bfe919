"""The neural graph matching network of Wang, Yan and Yang: pygmtools' layers, with our own weights."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import partial
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qiskit_qap.gradient_descent.loop import TrainingLoop, cosine_decay, seeded_torch
from qiskit_qap.learning.losses import label_matrices, sinkhorn
from qiskit_qap.problems import ProblemBatch
from qiskit_qap.problems.normalisation import as_affinities
from qiskit_qap.solvers.matchers import Matcher, import_pygmtools
from qiskit_qap.solvers.result import Result, SolveCall
from qiskit_qap.support import Floats, Indices, Seed, check_count, read_record, write_record

_FORMAT = ("ngm", 1)
_PRETRAINED = Path(__file__).with_name("ngm.json")
# The Sinkhorn settings that pygmtools.ngm uses by default.
_SINKHORN_SWEEPS, _SINKHORN_TEMPERATURE = 10, 0.05
_LEARNING_RATE = 0.005


class NeuralMatcher(Matcher):
    """NGM, untrained. It needs the extra ``baselines``, and never downloads weights.

    Args:
        seed: For the starting weights.

    Attributes:
        network: pygmtools' torch module, which ``pygmtools.ngm(network=...)`` takes too.
    """

    name = "NGM (no circuit)"

    def __init__(self, *, seed: Seed = None) -> None:
        pygmtools = import_pygmtools()
        with seeded_torch(int(np.random.default_rng(seed).integers(2**63))):
            self.network = pygmtools.utils.get_network(pygmtools.ngm, pretrain=False, backend="pytorch")

    @classmethod
    def pretrained(cls) -> NeuralMatcher:
        """Load the shipped weights, which ``benchmarks/train_ngm.py`` makes.

        Returns:
            A new matcher.
        """
        return cls.load(_PRETRAINED)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> NeuralMatcher:
        """Read what :meth:`save` wrote.

        Args:
            path: The file.

        Returns:
            A new matcher.

        Raises:
            ValueError: If the file is of another kind, or damaged.
        """
        record, matcher = read_record(path, *_FORMAT), cls(seed=0)
        try:
            matcher.network.load_state_dict({k: torch.tensor(v) for k, v in record["weights"].items()})
        except (AttributeError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: its weights do not fit the network.") from error
        return matcher

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the weights.

        Args:
            path: The JSON file.

        Raises:
            OSError: If it cannot be written.
        """
        weights = {name: tensor.tolist() for name, tensor in self.network.state_dict().items()}
        write_record(path, *_FORMAT, {"weights": weights})

    def fit(
        self,
        examples: Sequence[tuple[ProblemBatch, Indices]],
        *,
        steps: int,
        batch_size: int = 32,
        seed: Seed = None,
    ) -> None:
        """Train with Adam on the cross-entropy.

        Args:
            examples: Pairs of a batch of problems and its labels ``[problem, item]``. The pairs take turns.
            steps: How many.
            batch_size: The problems in each step.
            seed: For drawing them.

        Raises:
            ValueError: If the labels do not fit the problems.
        """
        rng = np.random.default_rng(seed)
        groups = [
            (
                _as_tensor(as_affinities(batch)),
                _as_tensor(label_matrices(np.asarray(labels), batch.size, batch.size)),
            )
            for batch, labels in examples
        ]

        if any(wanted.shape[:2] != (len(K), isqrt(K.shape[1])) for K, wanted in groups):
            raise ValueError("Expected labels of the shape [problem, item], one assignment for each problem.")

        def loss(step: int) -> torch.Tensor:
            K, wanted = groups[step % len(groups)]
            rows = rng.integers(len(K), size=batch_size)
            predicted = self._forward(K[rows], wanted.shape[1]).clamp(1e-6, 1 - 1e-6)
            return torch.nn.functional.binary_cross_entropy(predicted, wanted[rows])

        adam, decay = partial(torch.optim.Adam, lr=_LEARNING_RATE), cosine_decay(check_count("steps", steps))
        TrainingLoop(self.network, steps, adam, decay, largest_gradient=1.0).run(loss)

    def scores(self, affinities: Floats, n: int) -> Floats:
        with torch.no_grad():
            return self._forward(_as_tensor(affinities), n).double().numpy()

    def _forward(self, K: torch.Tensor, n: int) -> torch.Tensor:
        """What ``pygmtools.ngm`` computes, but with one Sinkhorn for the whole batch, which is much faster.

        This relies on the order and the arguments of the network's layers, which pygmtools does not document.
        A test compares the two.
        """
        sizes, edges = torch.full((len(K),), n), (K != 0).float()
        vertices = torch.ones(len(K), n * n, 1)
        *layers, classifier = self.network.children()
        for layer in layers:
            _, vertices = layer(edges, K[..., None], vertices, sizes, sizes, sk_func=_sinkhorn)
        return _sinkhorn(classifier(vertices).view(-1, n, n).mT)


def solve_with_pretrained(call: SolveCall) -> Result:
    """The method ``"ngm"`` of ``solve``."""
    return NeuralMatcher.pretrained().solve(call)


def _as_tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array).float()


def _sinkhorn(scores: torch.Tensor, *sizes: Any, **padding: Any) -> torch.Tensor:
    logarithms = (scores.double() / _SINKHORN_TEMPERATURE).log_softmax(2)
    return sinkhorn(logarithms.exp(), sweeps=_SINKHORN_SWEEPS, floor=1e-150).float()
