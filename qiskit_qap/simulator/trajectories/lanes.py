"""The arrays that the trajectories' kernels work in.

A state is an array ``[2 * row, lane]`` in single precision, with each row's real parts before its imaginary
parts. The errors of sampling are far larger than those of rounding.
"""

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.kernels.vectors import LANES, Array, inline

Masks = NDArray[np.uint64]
Singles = NDArray[np.float32]

_ALIGNMENT = 64


def vectors(rows: int) -> Singles:
    """``[row, lane]`` of zeros, with no row across two cache lines."""
    raw = np.zeros((rows + 1) * LANES, dtype=np.float32)
    start = -raw.ctypes.data % _ALIGNMENT // raw.itemsize
    return raw[start : start + rows * LANES].reshape(rows, LANES)


@inline
def first_above(rising: Array, size: int, value: float) -> int:
    """The first of ``size`` rising numbers that exceeds ``value``, or the last. It has no branch to miss."""
    first = 0
    while size > 1:
        half = size >> 1
        first += half * (rising[first + half - 1] <= value)
        size -= half
    return first
