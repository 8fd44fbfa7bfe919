"""A torch layer that solves QUBOs, for use inside a network of the user's own."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from qiskit_qap.quant.arrays import check_positive, repeats
from qiskit_qap.quant.losses import energy
from qiskit_qap.quant.masks import as_mask
from qiskit_qap.quant.solver import LOW_STATES, SamplerLike, as_solver
from qiskit_qap.support import Seed, check_count


class QuboLayer(nn.Module):
    """From matrices A to the bits x with the lowest ``x^T A x``, with a gradient.

    The bits are exactly 0 and 1. Their gradient is that of the mean state under a softmax over
    ``-sharpness * energy``, taken over the solver's 16 lowest states and those one flip from the lowest. So
    the backward pass calls no sampler.

    Args:
        bits: The size of the QUBOs.
        mask: The couplings that count: a name that :func:`hardware_mask` knows, or a boolean matrix.
        sampler: What minimises the QUBOs: see :func:`as_solver`.
        sharpness: The inverse temperature of the gradient. Lower it if the matrices are large.
        seed: For a sampler that takes one.

    Raises:
        ValueError: If a setting is invalid.

    Example:
        >>> qubos = torch.tensor([[[-1.0, 3.0], [0.0, -2.0]]], requires_grad=True)
        >>> bits = QuboLayer(2)(qubos)
        >>> bits.tolist()
        [[0.0, 1.0]]
        >>> bits[0, 0].backward()
        >>> bool(qubos.grad[0, 0, 0] < 0)  # A higher cost makes the first bit rarer.
        True
    """

    mask: Tensor

    def __init__(
        self,
        bits: int,
        *,
        mask: str | ArrayLike = "dense",
        sampler: SamplerLike = "auto",
        sharpness: float = 1.0,
        seed: Seed = None,
    ) -> None:
        super().__init__()
        self.bits, self.sharpness = check_count("bits", bits), check_positive("sharpness", sharpness)
        self.solver, self._rng = as_solver(sampler, bits=bits), np.random.default_rng(seed)
        self.register_buffer("mask", torch.from_numpy(as_mask(mask, self.bits)))

    def forward(self, qubos: Tensor) -> Tensor:
        """Solve a batch.

        Args:
            qubos: ``[..., bits, bits]``, or ``[batch, bits * bits]`` as a linear layer gives them.

        Returns:
            The lowest states ``[..., bits]``, in the type and on the device of ``qubos``.

        Raises:
            ValueError: If the shape is another, or an entry is not finite.
            SamplerError: If the sampler fails.
        """
        size = self.bits
        flat = qubos.ndim == 2 and qubos.shape[1] == size**2
        if not flat and qubos.shape[-2:] != (size, size):
            raise ValueError(
                f"Expected the shape (..., {size}, {size}) or (batch, {size**2}), not {tuple(qubos.shape)}."
            )
        mask = self.mask.cpu()
        matrices = qubos.reshape(-1, size, size).cpu().double() * mask
        learning = matrices.requires_grad
        states = self.solver.solve(
            matrices.detach().numpy(), count=LOW_STATES if learning else 1, mask=mask.numpy(), seed=self._rng
        )
        lowest = torch.from_numpy(states[:, 0].astype(np.float64))
        if learning:
            states = np.concatenate([states, states[:, :1] ^ np.eye(size, dtype=np.uint8)], axis=1)
            scores = -self.sharpness * energy(matrices, states)
            shares = scores.masked_fill(torch.from_numpy(repeats(states)), -torch.inf).softmax(dim=1)
            mean = (shares[:, :, None] * torch.from_numpy(states)).sum(dim=1)
            lowest = lowest + (mean - mean.detach())
        return lowest.reshape(*qubos.shape[: -1 if flat else -2], size).to(qubos)
