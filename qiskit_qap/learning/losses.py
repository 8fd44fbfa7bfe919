"""Sinkhorn's normalisation, the losses, and what each compares the outputs with."""

from __future__ import annotations

from collections.abc import Sequence
from math import isqrt
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from qiskit_qap.circuits.sinkhorn import balance, balance_gradient, converge, in_some_matching, limit_gradient
from qiskit_qap.learning.autograd import never_compiled, with_gradient
from qiskit_qap.problems import ProblemBatch, Problems, all_objectives, normalise, permutations, stack
from qiskit_qap.problems.checks import as_array
from qiskit_qap.support import Floats, Indices, check_count

# Normalised objectives closer than this are tied, as a tour is with its reverse.
_TIE = 1e-9
# Sampled probabilities can be exactly 0, where a division or a logarithm would give NaN gradients.
FLOOR = 1e-9
# The paper's loss takes so many of Sinkhorn's sweeps.
_LOSS_SWEEPS = 20
# Stands for a forbidden pair in the supervised loss. It stays negligible unless its line has nothing else.
_FORBIDDEN = 1e-100


@never_compiled
def sinkhorn(
    matrices: torch.Tensor,
    n1: ArrayLike | None = None,
    n2: ArrayLike | None = None,
    *,
    sweeps: int | None = None,
    floor: float = 0.0,
) -> torch.Tensor:
    """Scale the rows and columns of non-negative matrices until each sums to 1.

    An entry of 0 forbids its pair. It stays exactly 0, as does a pair that no allowed matching uses.

    A rectangular matrix is filled up with equal dummy lines, as by pygmtools' ``dummy_row=True``. So along
    its shorter side each line sums to 1, and along the longer one to at most 1.

    Args:
        matrices: ``[..., rows, columns]``.
        n1: For matrices of mixed sizes, the rows of each. The others become 0.
        n2: Their columns.
        sweeps: Stop after so many normalisations of the rows, and as many of the columns. By default the
            result is their limit, in which each sum is within 1e-12 of 1.
        floor: Is added to every entry. Give one, such as 1e-9, if zeros come from few shots and forbid
            nothing.

    Returns:
        Matrices of the same shape.

    Raises:
        ValueError: If the sizes do not fit the matrices, or a matrix's zeros leave no matching.

    >>> sinkhorn(torch.ones(3, 4)).sum(dim=1)
    tensor([1., 1., 1.])
    """
    if matrices.ndim < 2:
        raise ValueError(f"Expected matrices [..., rows, columns], not the shape {tuple(matrices.shape)}.")
    (*batch, height, width), positive = matrices.shape, matrices.clamp(min=0) + float(floor)
    if sweeps is not None:
        check_count("sweeps", sweeps, minimum=0)
    if n1 is None and n2 is None and height == width:
        return _balanced(positive, sweeps)
    rows = torch.as_tensor(check_sizes("n1", n1, batch, height), device=matrices.device)[..., None, None]
    columns = torch.as_tensor(check_sizes("n2", n2, batch, width), device=matrices.device)[..., None, None]
    line = torch.arange(side := max(height, width), device=matrices.device)
    real = (line[:, None] < rows) & (line < columns)
    filling = torch.where(line[:, None].maximum(line) < rows.maximum(columns), 1, line[:, None] == line)
    square = torch.where(
        real, torch.nn.functional.pad(positive, (0, side - width, 0, side - height)), filling
    )
    balanced = _balanced(square, sweeps)
    # The last sweep ends on the columns, which leaves the rows only close to 1.
    balanced = torch.where(rows < columns, balanced / balanced.sum(dim=-1, keepdim=True), balanced)
    return (balanced * real)[..., :height, :width]


def check_sizes(name: str, sizes: ArrayLike | None, batch: Sequence[int], largest: int) -> Indices:
    """``sizes`` as one whole number from 1 to ``largest`` for each matrix. ``None`` gives the largest."""
    given = torch.as_tensor(largest if sizes is None else sizes).numpy(force=True)
    if (given.size != 1 and given.shape != tuple(batch)) or not np.isin(given, range(1, largest + 1)).all():
        raise ValueError(f"{name} must hold a whole number from 1 to {largest} for each matrix, not {given}.")
    return np.broadcast_to(given.squeeze() if given.size == 1 else given, batch).astype(np.intp)


def _balanced(matrices: torch.Tensor, sweeps: int | None) -> torch.Tensor:
    """:func:`sinkhorn` for square matrices."""
    flat = matrices.numpy(force=True).reshape(-1, *matrices.shape[-2:])
    usable: Any = True
    if not flat.all():
        usable = in_some_matching(flat != 0)
        if len(wrong := np.flatnonzero(~usable.any(axis=(1, 2)))):
            raise ValueError(
                f"The zeros of matrix {wrong[0]} leave no matching. Give n1 and n2 if they are padding, or a "
                "floor if they forbid nothing."
            )
    stages = balance(flat * usable, sweeps or 0, keep_stages=matrices.requires_grad)
    if sweeps is None:
        converge(stages[0])

    def pullback(upstream: torch.Tensor) -> list[Floats]:
        gradient = np.array(upstream.numpy(force=True), np.float64, order="C").reshape(flat.shape)
        if sweeps is None:
            return [limit_gradient(stages[0], gradient) / np.where(usable, flat, 1)]
        balance_gradient(stages, gradient)
        return [gradient * usable]

    return with_gradient(stages[-1].reshape(matrices.shape), pullback, matrices)


@never_compiled
def supervised_loss(marginals: torch.Tensor, labels: ArrayLike) -> torch.Tensor:
    """The paper's loss: Sinkhorn, then binary cross-entropy summed over the vertices.

    Args:
        marginals: ``[problem, vertex]``, a network's outputs, or matrices ``[problem, item, place]``. These
            may be rectangular, and hold zeros as :class:`QapLayer` does for padding and forbidden pairs.
        labels: ``[problem, item]``, the right place of each item, or permutation matrices ``[problem, item,
            place]``. An item at place -1, or one that the labels stop short of, is left out of the loss.

    Returns:
        The batch's mean.

    Raises:
        ValueError: If the labels are no matchings, or do not fit the marginals.
    """
    given = labels.numpy(force=True) if isinstance(labels, torch.Tensor) else as_array("labels", labels)
    if marginals.ndim not in (2, 3) or given.ndim not in (2, 3) or len(given) != len(marginals):
        raise ValueError(f"Got labels of shape {given.shape} for marginals of {tuple(marginals.shape)}.")
    if marginals.ndim == 3:
        used = marginals.detach() != 0
        n1, n2 = ((used.any(dim=axis).flip(1).cumsum(1) > 0).sum(1).clamp(min=1) for axis in (2, 1))
        matrices = (marginals.double().clamp(min=0) + FLOOR).where(used, _FORBIDDEN)
        predicted = sinkhorn(matrices, n1, n2, sweeps=_LOSS_SWEEPS)
    else:
        vertices, side = marginals.shape[1], isqrt(marginals.shape[1])
        # A network pads its outputs to a square, even if the labels cover fewer items.
        padded = side**2 == vertices and max(given.shape[1:]) <= side
        items = side if padded or vertices % given.shape[1] else given.shape[1]
        if vertices % items:
            raise ValueError(f"Got labels of shape {given.shape} for {vertices} marginals.")
        matrices = marginals.double().reshape(len(marginals), -1, items).mT
        predicted = sinkhorn(matrices, sweeps=_LOSS_SWEEPS, floor=FLOOR)
    wanted = torch.as_tensor(label_matrices(given, *predicted.shape[1:]), device=marginals.device)
    predicted = predicted[:, : wanted.shape[1], : wanted.shape[2]]
    entropies = -(torch.where(wanted, predicted, 1 - predicted).clamp(min=0) + FLOOR).log()
    if given.ndim == 2 and (given < 0).any():
        entropies = entropies * wanted.any(dim=2, keepdim=True)
    return entropies.sum(dim=(1, 2)).mean()


def label_matrices(labels: np.ndarray, items: int, places: int) -> NDArray[np.bool_]:
    """``[problem, item, place]`` from checked labels in either form of :func:`supervised_loss`."""
    if labels.ndim == 2:
        matrices = labels[..., None] == np.arange(places)
        valid = (matrices.any(axis=2) | (labels == -1)).all(axis=1)
    else:
        matrices = labels == 1
        valid = (matrices | (labels == 0)).all(axis=(1, 2)) & (matrices.sum(axis=2) <= 1).all(axis=1)
    if matrices.shape[1] > items or matrices.shape[2] > places:
        raise ValueError(f"Labels of shape {labels.shape} do not fit {items} items and {places} places.")
    if len(wrong := np.flatnonzero(~valid | (matrices.sum(axis=1) > 1).any(axis=1))):
        label = labels[wrong[0]].tolist()
        raise ValueError(f"The label {label} is not a permutation of 0 to {places - 1}, nor part of one.")
    return matrices


def label_free_loss(
    probabilities: torch.Tensor, scores: ArrayLike, *, sharpness: float = 4.0
) -> torch.Tensor:
    """``-log sum_p P(p) exp(sharpness * (E(p) - max E))`` over the permutations p.

    It is 0 where all probability lies on optima, however they share it.

    Args:
        probabilities: ``[problem, n!]``, the outputs of a network with ``output="permutations"``.
        scores: ``[problem, n!]``, the E of :func:`permutation_scores`.
        sharpness: Higher values reward near-optimal permutations less.

    Returns:
        The batch's mean.
    """
    energies = torch.as_tensor(scores, dtype=torch.float64, device=probabilities.device)
    rewards = torch.exp(sharpness * (energies - energies.amax(dim=1, keepdim=True)))
    return -((probabilities * rewards).sum(dim=1).clamp(min=0) + FLOOR).log().mean()


def miss_loss(probabilities: torch.Tensor, scores: ArrayLike, *, shots: int = 10) -> torch.Tensor:
    """The chance that some shots all miss the optima. It rewards hedging where the best shot is what counts.

    Args:
        probabilities: ``[problem, n!]``, as for :func:`label_free_loss`.
        scores: ``[problem, n!]``, likewise.
        shots: How many. The default is about what a device's noise leaves of a sub-problem's 16.

    Returns:
        The batch's mean.
    """
    energies = torch.as_tensor(scores, dtype=torch.float64, device=probabilities.device)
    optimal = energies >= energies.amax(dim=1, keepdim=True) - _TIE
    return ((1 - (probabilities * optimal).sum(dim=1)) ** check_count("shots", shots)).mean()


def expected_loss(probabilities: torch.Tensor, scores: ArrayLike) -> torch.Tensor:
    """How far a shot's E falls short of the optimum's, in the mean. One that is no permutation is the worst.

    Args:
        probabilities: ``[problem, n!]``, as for :func:`label_free_loss`.
        scores: ``[problem, n!]``, likewise.

    Returns:
        The batch's mean.
    """
    energies = torch.as_tensor(scores, dtype=torch.float64, device=probabilities.device)
    gains = energies - energies.amin(dim=1, keepdim=True)
    return (gains.amax(dim=1) - (probabilities * gains).sum(dim=1)).mean()


def cvar_loss(probabilities: torch.Tensor, scores: ArrayLike, *, alpha: float = 0.25) -> torch.Tensor:
    """The conditional value at risk: :func:`expected_loss` over the best share ``alpha`` of the shots.

    It is 0, and training stops, once that share is optimal.

    Args:
        probabilities: ``[problem, n!]``, as for :func:`label_free_loss`.
        scores: ``[problem, n!]``, likewise.
        alpha: Above 0, and at most 1.

    Returns:
        The batch's mean.

    Raises:
        ValueError: If ``alpha`` is out of range.
    """
    if not 0 < alpha <= 1:
        raise ValueError(f"alpha must be above 0 and at most 1, not {alpha!r}.")
    energies = torch.as_tensor(scores, dtype=torch.float64, device=probabilities.device)
    ranked, order = energies.sort(dim=1, descending=True, stable=True)
    covered = (probabilities.gather(1, order).cumsum(dim=1) / alpha).clamp(max=1)
    # Each step down the ranking is paid by the share of the shots that has not been reached before it.
    return ((1 - covered[:, :-1]) * -ranked.diff(dim=1)).sum(dim=1).mean()


def permutation_scores(problems: Problems) -> NDArray[np.float64]:
    """Score each permutation by the objective's :term:`normal form`.

    A permutation that uses a forbidden entry or a penalty scores lowest, unless all do.

    Args:
        problems: Problems of one size.

    Returns:
        ``[problem, n!]``, in the order of :func:`~qiskit_qap.problems.permutations`. Higher is better.

    Raises:
        ValueError: If the size is above 10.
    """
    batch = stack(problems)
    h, K = normalise(batch)
    vertices = np.arange(h.shape[1])
    K[:, vertices, vertices] = h
    scores = all_objectives(ProblemBatch(K, np.ones(len(K))))
    if batch.true_K is batch.K:
        return scores
    barred = (
        all_objectives(ProblemBatch(batch.signs[:, None, None] * (batch.K - batch.true_K) > 0, batch.signs))
        > 0
    )
    return np.where(
        barred & ~barred.all(axis=1, keepdims=True), scores.min(axis=1, keepdims=True) - 0.1, scores
    )


def optimal_labels(problems: Problems) -> NDArray[np.intp]:
    """Label problems with their first optimum. Rounding does not pick among ties, which would make the labels
    noise.

    Args:
        problems: Problems of one size.

    Returns:
        ``[problem, item]``.

    Raises:
        ValueError: If the size is above 10.
    """
    batch = stack(problems)
    scores = permutation_scores(batch)
    return permutations(batch.size)[(scores >= scores.max(axis=1, keepdims=True) - _TIE).argmax(axis=1)]
