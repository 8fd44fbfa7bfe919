"""QuAnt's arrays: the check of a user's numbers, and operations on batches of states."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qiskit_qap.problems.checks import as_array
from qiskit_qap.support import Floats

States = NDArray[np.uint8]
Mask = NDArray[np.bool_]


def as_finite(name: str, values: ArrayLike) -> Floats:
    """``values`` as floats, if they form a regular array of finite real numbers."""
    try:
        array = as_array("it", values).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a regular array of real numbers: {error}") from error
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must not contain NaN or infinity.")
    return array


def check_positive(name: str, value: float) -> float:
    """``value``, if it is a finite number above 0."""
    if not 0 < value < np.inf:
        raise ValueError(f"{name} must be a positive number, not {value!r}.")
    return value


def as_qubos(qubos: ArrayLike) -> Floats:
    """``qubos`` as a batch of square matrices."""
    array = as_finite("The QUBOs", qubos)
    if array.ndim != 3 or array.shape[1] != array.shape[2] or 0 in array.shape:
        raise ValueError(f"The QUBOs must have the shape (batch, bits, bits), not {array.shape}.")
    return array


def to_digits(numbers: ArrayLike, width: int) -> States:
    """The binary digits of each number along a new last axis, most significant first."""
    return (np.asarray(numbers)[..., None] >> np.arange(width - 1, -1, -1) & 1).astype(np.uint8)


def from_digits(digits: NDArray) -> NDArray[np.int64]:
    """The inverse of :func:`to_digits`."""
    return digits @ (1 << np.arange(digits.shape[-1] - 1, -1, -1))


def energies(qubos: Floats, states: States) -> Floats:
    """``x^T A x`` for ``qubos[batch, bits, bits]`` and ``states[batch, count, bits]``."""
    x = states.astype(np.float64)
    return np.einsum("bki,bki->bk", x @ qubos, x)


def at_ranks(found: NDArray, ranks: int | NDArray) -> NDArray:
    """``found[:, ranks]``, where a row's first entry stands in for any beyond its last."""
    return found[:, np.where(np.less(ranks, found.shape[1]), ranks, 0)]


def without_dropped(found: NDArray, dropped: Mask) -> NDArray:
    """``found[row, rank, ...]`` without the ``dropped`` entries, filled up with each row's first."""
    rows, order = np.arange(len(found))[:, None], dropped.argsort(axis=1, kind="stable")
    return found[rows, np.where(dropped[rows, order], order[:, :1], order)]


def repeats(states: States) -> Mask:
    """Which of ``states[batch, count, bits]`` have come earlier in their row."""
    packed = np.ascontiguousarray(np.packbits(states, axis=2))
    keys = packed.view(f"S{packed.shape[2]}")[..., 0]
    rows, order = np.arange(len(keys))[:, None], keys.argsort(axis=1, kind="stable")
    ranked, repeated = keys[rows, order], np.zeros(keys.shape, dtype=bool)
    repeated[rows, order[:, 1:]] = ranked[:, 1:] == ranked[:, :-1]
    return repeated
