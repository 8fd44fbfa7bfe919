"""From shots and marginals to assignments. Vertex ``a*n + i`` is item i at place a."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.circuits.decoding_kernels import assign_each, complete_matchings, work_space
from qiskit_qap.circuits.sinkhorn import balance
from qiskit_qap.problems.checks import as_array
from qiskit_qap.support import Bits, Floats, Indices, Seed, check_count
from transpile_passes.layers import layer_size


def decode_matchings(
    bits: ArrayLike, scores: ArrayLike, *, flags_agree: ArrayLike | None = None, min_placed: int | None = None
) -> tuple[Indices, Bits]:
    """Decode the shots of a circuit that stays within the partial matchings, such as MatchingQNN's.

    A shot with a conflict or a failed flag check is an error, and is discarded. A partial matching is
    completed with the highest sum of ``scores``. One that places too few items is discarded too, since its
    completion would be a classical guess.

    Args:
        bits: ``[problem, shot, vertex]``.
        scores: ``[problem, vertex]``, higher is better.
        flags_agree: ``[problem, shot]``: false where the compiler's flag qubits reveal an error.
        min_placed: The items that a shot must place. By default half of them, rounded up.

    Returns:
        The assignments ``[problem, shot, item]`` and ``kept`` ``[problem, shot]``. A discarded shot's row is
        the identity, as a placeholder.

    Raises:
        ValueError: If the bits or the scores have another shape, or a score is not finite.

    >>> shots = [[[0, 1, 0, 0], [1, 1, 0, 0]]]  # item 1 at place 0; both items at place 0
    >>> assignments, kept = decode_matchings(shots, [[0, 0, 0, 0]])
    >>> assignments[kept].tolist(), kept.tolist()
    ([[1, 0]], [[True, False]])
    """
    shots, n = _as_shots(bits)
    fields = np.ascontiguousarray(as_array("scores", scores), dtype=np.float64)
    if fields.shape != (len(shots), n * n) or not np.isfinite(fields).all():
        raise ValueError(f"scores must be finite and of shape {(len(shots), n * n)}, not {fields.shape}.")
    if min_placed is None:
        # A single item has only one place to go, whatever the shot says.
        min_placed = min((n + 1) // 2, n - 1)
    else:
        min_placed = check_count("min_placed", min_placed, minimum=0)
    kept = np.empty(shots.shape[:2], dtype=np.bool_)
    kept[...] = True if flags_agree is None else flags_agree
    assignments = np.empty((*kept.shape, n), dtype=np.intp)
    complete_matchings(shots, fields, min_placed, assignments, kept, work_space(n))
    return assignments, kept


def decode_nearest(bits: ArrayLike, *, seed: Seed = None) -> Indices:
    """Repair each shot to a permutation at the least Hamming distance. Nothing is discarded.

    Ties are broken at random, so that the repair knows nothing about the problem and favours no label.

    Args:
        bits: ``[problem, shot, vertex]``.
        seed: For the ties.

    Returns:
        ``[problem, shot, item]``.

    Raises:
        ValueError: If the bits have another shape.

    >>> decode_nearest([[[1, 1, 1, 0]]]).tolist()
    [[[1, 0]]]
    """
    shots, n = _as_shots(bits)
    # The noise only breaks ties, since over a whole permutation it sums to less than one bit.
    tie_breaks = np.random.default_rng(seed).random(shots.shape) / n
    return best_assignments((shots + tie_breaks).reshape(*shots.shape[:2], n, n))


def best_assignments(scores: Floats) -> Indices:
    """``[..., item]``: the places with the highest sum of the finite ``scores[..., place, item]``."""
    n = scores.shape[-1]
    assignments = np.empty(scores.shape[:-1], dtype=np.intp)
    assign_each(
        np.ascontiguousarray(scores, np.float64).reshape(-1, n, n), assignments.reshape(-1, n), work_space(n)
    )
    return assignments


def decode_marginals(marginals: ArrayLike, *, sweeps: int = 20) -> Indices:
    """One assignment for each problem, by Sinkhorn normalisation and the Hungarian method.

    Args:
        marginals: ``[problem, vertex]``, the chance that each vertex reads 1.
        sweeps: The row and column normalisations.

    Returns:
        ``[problem, item]``.

    Raises:
        ValueError: If the marginals have another shape, or are not finite.

    >>> decode_marginals([[0.1, 0.6, 0.3, 0.2]]).tolist()
    [[1, 0]]
    """
    chances = np.asarray(as_array("marginals", marginals), dtype=np.float64)
    if chances.ndim != 2 or not np.isfinite(chances).all():
        raise ValueError(f"marginals must be finite and of shape [problem, vertex], not {chances.shape}.")
    n = layer_size(chances.shape[1])
    # Sampled marginals can be 0 along a whole row, and corrected ones slightly negative.
    balanced = balance(np.maximum(chances, 1e-12).reshape(-1, n, n).swapaxes(1, 2), sweeps)[-1]
    return best_assignments(balanced.swapaxes(1, 2))


def _as_shots(bits: ArrayLike) -> tuple[Bits, int]:
    shots = np.ascontiguousarray(as_array("bits", bits), dtype=np.bool_)
    if shots.ndim != 3:
        raise ValueError(f"bits must have the shape [problem, shot, vertex], not {shots.shape}.")
    return shots, layer_size(shots.shape[2])
