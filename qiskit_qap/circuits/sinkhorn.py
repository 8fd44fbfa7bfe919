"""Sinkhorn's normalisation and its gradient. As torch operations, they cost more than a small circuit."""

from __future__ import annotations

import numpy as np

from qiskit_qap.support import Floats
from qiskit_qap.support.jit import jit


def balance(matrices: Floats, sweeps: int, *, keep_stages: bool = False) -> Floats:
    """``[stage, matrix, row, column]``: positive matrices as their rows and columns are scaled to sum to 1.

    The last stage is the result. Only :func:`unbalance` needs the others.
    """
    stages = np.empty((2 * sweeps * keep_stages + 1, *matrices.shape))
    stages[0] = matrices
    _balance(stages, sweeps)
    return stages


@jit()
def _lines(matrix: Floats, stage: int) -> Floats:
    """Odd stages scale the rows, and even ones the columns."""
    return matrix[:, ::1] if stage % 2 else matrix.T[:, ::1]


@jit()
def _balance(stages: Floats, sweeps: int) -> None:
    for k in range(stages.shape[1]):
        for stage in range(1, 2 * sweeps + 1):
            before = _lines(stages[(stage - 1) % len(stages), k], stage)
            after = _lines(stages[stage % len(stages), k], stage)
            for i in range(len(before)):
                total = before[i].sum()
                for j in range(before.shape[1]):
                    after[i, j] = before[i, j] / total


@jit()
def unbalance(stages: Floats, slopes: Floats) -> None:
    """Turn the slopes over the last of the stages into those over the first, in place."""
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
