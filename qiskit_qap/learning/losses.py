"""The paper's supervised loss, the label-free loss, and what each compares the outputs with."""

from __future__ import annotations

from math import isqrt
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.circuits.sinkhorn import balance, unbalance
from qiskit_qap.problems import ProblemBatch, Problems, all_objectives, normalise, permutations, stack

# Normalised objectives closer than this are tied, as a tour is with its reverse.
_TIE = 1e-9
# Sampled probabilities can be exactly 0, where a division or a logarithm would give NaN gradients.
FLOOR = 1e-9


def sinkhorn(matrices: torch.Tensor, *, sweeps: int = 20, floor: float = FLOOR) -> torch.Tensor:
    """Scale the rows and columns of non-negative ``[..., n, n]`` matrices until each sums to 1."""
    return _Sinkhorn.apply(matrices.clamp(min=0) + floor, sweeps)


class _Sinkhorn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: torch.Tensor, sweeps: int) -> torch.Tensor:
        flat = matrices.numpy(force=True).reshape(-1, *matrices.shape[-2:])
        ctx.stages = balance(flat, sweeps, keep_stages=ctx.needs_input_grad[0])
        return torch.tensor(ctx.stages[-1]).to(matrices).reshape(matrices.shape)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        slopes = np.array(upstream.numpy(force=True), dtype=np.float64, order="C")
        unbalance(ctx.stages, slopes.reshape(ctx.stages.shape[1:]))
        return torch.as_tensor(slopes).to(upstream), None


def supervised_loss(marginals: torch.Tensor, labels: ArrayLike) -> torch.Tensor:
    """The paper's loss: Sinkhorn, then binary cross-entropy summed over the vertices. A batch's mean.

    Args:
        marginals: ``[problem, vertex]``, a network's outputs.
        labels: ``[problem, item]``, the right place of each item.
    """
    n = isqrt(marginals.shape[-1])
    wanted = torch.as_tensor(one_hot(check_labels(labels, len(marginals), n)), device=marginals.device)
    predicted = sinkhorn(marginals.double().reshape(-1, n, n).mT).mT.reshape(-1, n * n)
    return -(torch.where(wanted, predicted, 1 - predicted) + FLOOR).log().sum(dim=1).mean()


def label_free_loss(
    probabilities: torch.Tensor, scores: ArrayLike, *, sharpness: float = 4.0
) -> torch.Tensor:
    """``-log sum_p P(p) exp(sharpness * (E(p) - max E))`` over the permutations p. A batch's mean.

    It is 0 where all probability lies on optima, however they share it.

    Args:
        probabilities: ``[problem, n!]``, the outputs of a network with ``output="permutations"``.
        scores: ``[problem, n!]``, the E of :func:`permutation_scores`.
        sharpness: Higher values reward near-optimal permutations less.
    """
    energies = torch.as_tensor(scores, dtype=torch.float64, device=probabilities.device)
    rewards = torch.exp(sharpness * (energies - energies.amax(dim=1, keepdim=True)))
    return -((probabilities * rewards).sum(dim=1).clamp(min=0) + FLOOR).log().mean()


def permutation_scores(problems: Problems) -> NDArray[np.float64]:
    """``[problem, n!]``: the normalised objective of each permutation. Higher is better."""
    batch = stack(problems)
    h, K = normalise(batch)
    vertices = np.arange(h.shape[1])
    K[:, vertices, vertices] = h
    return all_objectives(ProblemBatch(K, np.ones(len(K))))


def optimal_labels(problems: Problems) -> NDArray[np.intp]:
    """``[problem, item]``: the first optimum. Rounding must not pick among ties, or the labels are noise."""
    batch = stack(problems)
    scores = permutation_scores(batch)
    return permutations(batch.size)[(scores >= scores.max(axis=1, keepdims=True) - _TIE).argmax(axis=1)]


def check_labels(labels: ArrayLike, count: int, n: int) -> NDArray[np.intp]:
    """``labels`` as ``count`` permutations of size n."""
    array = np.asarray(labels)
    if array.shape != (count, n):
        raise ValueError(f"Expected labels of shape ({count}, {n}), one assignment each, not {array.shape}.")
    wrong = np.flatnonzero((np.sort(array, axis=1) != np.arange(n)).any(axis=1))
    if len(wrong):
        raise ValueError(f"The label {array[wrong[0]].tolist()} is not a permutation of 0 to {n - 1}.")
    return array.astype(np.intp)
