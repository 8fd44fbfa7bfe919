"""Sinkhorn's normalisation. As torch operations, its sweeps would cost more than a small circuit does."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from qiskit_qap.support import Floats
from transpile_passes.jit import jit

# Sampled probabilities can be exactly 0, where a division or a logarithm would give NaN gradients.
FLOOR = 1e-9


def sinkhorn(matrices: torch.Tensor, *, sweeps: int = 20) -> torch.Tensor:
    """Scale the rows and columns of non-negative ``[..., n, n]`` matrices until each sums to 1."""
    return _Sinkhorn.apply(matrices.clamp(min=0) + FLOOR, sweeps)


class _Sinkhorn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, matrices: torch.Tensor, sweeps: int) -> torch.Tensor:
        stages = np.empty((2 * sweeps + 1, matrices.shape[:-2].numel(), *matrices.shape[-2:]))
        stages[0] = matrices.numpy(force=True).reshape(stages.shape[1:])
        _balance(stages)
        ctx.stages = stages
        return torch.tensor(stages[-1]).to(matrices).reshape(matrices.shape)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        slopes = np.array(upstream.numpy(force=True), dtype=np.float64, order="C")
        _unbalance(ctx.stages, slopes.reshape(ctx.stages.shape[1:]))
        return torch.as_tensor(slopes).to(upstream), None


@jit()
def _lines(matrix: Floats, stage: int) -> Floats:
    """Odd stages scale the rows, and even ones the columns."""
    return matrix[:, ::1] if stage % 2 else matrix.T[:, ::1]


@jit()
def _balance(stages: Floats) -> None:
    for stage in range(1, len(stages)):
        for k in range(stages.shape[1]):
            before, after = _lines(stages[stage - 1, k], stage), _lines(stages[stage, k], stage)
            for i in range(len(before)):
                total = before[i].sum()
                for j in range(before.shape[1]):
                    after[i, j] = before[i, j] / total


@jit()
def _unbalance(stages: Floats, slopes: Floats) -> None:
    for stage in range(len(stages) - 1, 0, -1):
        for k in range(stages.shape[1]):
            before, after = _lines(stages[stage - 1, k], stage), _lines(stages[stage, k], stage)
            lines = _lines(slopes[k], stage)
            for i in range(len(before)):
                total, along = before[i].sum(), 0.0
                for j in range(before.shape[1]):
                    along += lines[i, j] * after[i, j]
                for j in range(before.shape[1]):
                    lines[i, j] = (lines[i, j] - along) / total
