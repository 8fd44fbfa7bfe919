"""Losses on a batch of QUBOs.

The states that a solver found enter as constants. That is the published gradient: the minimiser is almost
everywhere constant in A, so nothing is propagated through the solver.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from qiskit_qap.quant.arrays import States, energies, repeats, to_digits


def energy(qubos: Tensor, states: States) -> Tensor:
    """Compute ``x^T A x``, with gradients to A.

    Args:
        qubos: ``[batch, bits, bits]``.
        states: ``[batch, count, bits]``.

    Returns:
        ``[batch, count]``.
    """
    x = torch.from_numpy(np.ascontiguousarray(states)).to(qubos.dtype)
    return (torch.bmm(x, qubos) * x).sum(dim=2)


def accuracy_loss(qubos: Tensor, truth: States, best: States) -> Tensor:
    """How far the true state's energy lies above the lowest.

    Args:
        qubos: ``[batch, bits, bits]``.
        truth: ``[batch, bits]``.
        best: ``[batch, bits]``, the lowest states that a solver found.

    Returns:
        The batch's mean.
    """
    return _gap(qubos, truth, best).mean()


def uniqueness_loss(qubos: Tensor, truth: States, second: States) -> Tensor:
    """Minus the distance in energy between the true state and the second lowest.

    Args:
        qubos: ``[batch, bits, bits]``.
        truth: ``[batch, bits]``.
        second: ``[batch, bits]``, from :func:`second_lowest`.

    Returns:
        The batch's mean.
    """
    return -_gap(qubos, truth, second).abs().mean()


def mlp_loss(outputs: Sequence[Tensor]) -> Tensor:
    """The mean absolute output of each layer.

    Args:
        outputs: From :meth:`~qiskit_qap.quant.QuAnt.with_layer_outputs`.

    Returns:
        The sum over the layers.
    """
    return torch.stack([output.abs().mean() for output in outputs]).sum()


def softmax_loss(
    qubos: Tensor, truth: States, field: int, sharpness: float, *, one_hot: bool = False
) -> Tensor:
    """The pseudo-likelihood: for each field, the cross-entropy of its true value among all its values.

    The scores are ``-sharpness * energy``, with the other fields at their true values. Where no coupling
    joins two fields, the sum over the fields equals the cross-entropy over all ``2**bits`` states.

    Args:
        qubos: Symmetric matrices ``[batch, bits, bits]``.
        truth: ``[batch, bits]``.
        field: How many bits in a row make one field.
        sharpness: The inverse temperature.
        one_hot: Whether a field's values are its single bits. Then ``qubos`` is ``[batch, bits]``, and holds
            just the energy that each bit adds to that of the other fields.

    Returns:
        The sum over the fields, as the batch's mean.
    """
    batch, bits = truth.shape
    x = torch.from_numpy(truth).to(qubos.dtype)
    if one_hot:
        return -((-sharpness * qubos).view(-1, field).log_softmax(dim=1) * x.view(-1, field)).sum() / batch
    signs = 1 - 2 * x
    # Flipping the bits that a vector f of zeros and ones marks changes the energy by f^T M f.
    gradients = 2 * signs * (qubos * x[:, None]).sum(dim=2)
    M = qubos * (signs[:, :, None] * signs[:, None]) + torch.diag_embed(gradients)
    blocks = M.view(batch, -1, field, bits // field, field).diagonal(dim1=1, dim2=3).permute(0, 3, 1, 2)
    changes = blocks.reshape(-1, field**2) @ (-sharpness * _flip_products(field).to(qubos.dtype))
    return -changes.log_softmax(dim=1)[:, 0].sum() / batch


def margin_loss(qubos: Tensor, truth: States, found: States, sharpness: float) -> Tensor:
    """A smooth margin between the true state and the lowest wrong one that was found.

    Unlike the uniqueness loss it is bounded below: it stops pushing once the truth leads.

    Args:
        qubos: ``[batch, bits, bits]``.
        truth: ``[batch, bits]``.
        found: A solver's lowest states ``[batch, count, bits]``.
        sharpness: The inverse temperature.

    Returns:
        The batch's mean.
    """
    wrong = (found != truth[:, None]).any(axis=2)
    rival = found[np.arange(len(found)), wrong.argmax(axis=1)]
    penalties = torch.nn.functional.softplus(sharpness * _gap(qubos, truth, rival))
    return (penalties[:, 0] * torch.from_numpy(wrong.any(axis=1))).mean()


def set_loss(qubos: Tensor, truths: States, found: States, sharpness: float) -> Tensor:
    """A cross-entropy that makes all right states, and no others, the lowest.

    Args:
        qubos: ``[batch, bits, bits]``.
        truths: The right states ``[batch, answer, bits]``. A repeated state counts once.
        found: A solver's lowest states ``[batch, count, bits]``.
        sharpness: The inverse temperature.

    Returns:
        The mean, over the right states, of minus the logarithm of their share in a softmax over the right
        states, the found ones, and those one flip from a right one.
    """
    batch, answers, bits = truths.shape
    flipped = (truths[:, :, None] ^ np.eye(bits, dtype=np.uint8)).reshape(batch, -1, bits)
    states = np.concatenate([truths, found, flipped], axis=1)
    repeated = torch.from_numpy(repeats(states))
    shares = (-sharpness * energy(qubos, states)).masked_fill(repeated, -torch.inf).log_softmax(dim=1)
    counted = ~repeated[:, :answers]
    return -(shares[:, :answers].where(counted, 0).sum(dim=1) / counted.sum(dim=1)).mean()


def pure_loss(outputs: Tensor, truth: States, sharpness: float | None = None) -> Tensor:
    """The loss of the variant pure, which outputs the bits themselves.

    Args:
        outputs: The signed bits ``[batch, bits]``.
        truth: ``[batch, bits]``.
        sharpness: If given, a cross-entropy replaces the published L1 loss.

    Returns:
        The batch's mean.
    """
    signs = torch.from_numpy(truth).to(outputs.dtype) * 2 - 1
    if sharpness is None:
        return (outputs - signs).abs().mean()
    return torch.nn.functional.softplus(-sharpness * signs * outputs).sum(dim=1).mean()


def second_lowest(qubos: Tensor, found: States) -> States:
    """Find the runner-up to the lowest state. Samplers often miss it, so states one flip away compete too.

    Args:
        qubos: ``[batch, bits, bits]``.
        found: A solver's lowest states ``[batch, count, bits]``.

    Returns:
        ``[batch, bits]``.
    """
    best = found[:, :1]
    rivals = np.concatenate([found[:, 1:], best ^ np.eye(found.shape[2], dtype=np.uint8)], axis=1)
    values = np.where((rivals == best).all(axis=2), np.inf, energies(qubos.detach().numpy(), rivals))
    return rivals[np.arange(len(rivals)), values.argmin(axis=1)]


def _gap(qubos: Tensor, first: States, second: States) -> Tensor:
    return energy(qubos, np.stack([second, first], axis=1)).diff(dim=1)


@cache
def _flip_products(width: int) -> Tensor:
    """``f[i] * f[j]`` for each pattern f of ``width`` flips, as ``[i * width + j, pattern]``."""
    flips = torch.from_numpy(to_digits(np.arange(2**width), width).T).float()
    return (flips[:, None] * flips).reshape(width**2, -1)
