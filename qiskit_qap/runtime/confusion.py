"""Averages of measured bits, with readout errors added or undone.

A confusion array is ``[vertex, true bit, bit read]``, and holds probabilities.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from qiskit_qap.runtime.tiling import Shots
from qiskit_qap.support import Bits, Floats


def inverse_confusion(confusion: Floats) -> Floats:
    """``[vertex, bit read, true bit]``: the weights whose mean over shots is free of readout errors."""
    if (np.abs(np.linalg.det(confusion)) < 1e-6).any():
        raise ValueError("A qubit's readout says nothing about its state, so it cannot be corrected.")
    return np.linalg.inv(confusion).astype(np.float64)


def average_tiles(
    shots: Shots, width: int, outcomes: Bits | None, inverses: Sequence[Floats | None]
) -> Floats:
    """``[tile, row, output]``: what each tile, with its own ``inverses``, adds to :func:`average_shots`."""
    bits = shots.bits[..., :width]
    if len(inverses) == 1:
        return average_shots(bits, outcomes, inverses[0])[None]
    terms = np.zeros((len(inverses), len(bits), width if outcomes is None else len(outcomes)))
    for tile, inverse in enumerate(inverses):
        counts = (own := shots.tiles == tile).sum(axis=1)
        # Rows differ in their counts only if their jobs were sent under different calibrations.
        for count in np.unique(counts[counts > 0]):
            taken = bits[own & (counts == count)[:, None]].reshape(-1, count, width)
            terms[tile, counts == count] = count / bits.shape[1] * average_shots(taken, outcomes, inverse)
    return terms


def average_shots(bits: Bits, outcomes: Bits | None, inverse: Floats | None = None) -> Floats:
    """``[row, output]``: the marginals of ``bits`` (``[row, shot, vertex]``), or each outcome's share."""
    if outcomes is None:
        return mix_marginals(bits.mean(axis=1), inverse)
    shares = np.empty((len(bits), len(outcomes)))
    if inverse is None:
        words, wanted = (np.ascontiguousarray(np.packbits(each, axis=-1)) for each in (bits, outcomes))
        words, wanted = (each.view(f"S{each.shape[-1]}")[..., 0] for each in (words, wanted))
        for row, ranked in enumerate(np.sort(words, axis=1)):
            shares[row] = ranked.searchsorted(wanted, "right") - ranked.searchsorted(wanted)
        return shares / bits.shape[1]
    for column, outcome in enumerate(outcomes):
        if_zero, if_one = inverse[np.arange(len(outcome)), :, outcome.astype(int)].T
        shares[:, column] = np.where(bits, if_one, if_zero).prod(axis=2).mean(axis=1)
    return shares


def average_distributions(distributions: Floats, outcomes: Bits | None, confusion: Floats | None) -> Floats:
    """``[row, output]`` from exact ``distributions`` (``[row, bit string]``, vertex 0 as the lowest bit)."""
    rows, vertices = len(distributions), distributions.shape[1].bit_length() - 1
    if outcomes is None:
        ones = [distributions.reshape(rows, -1, 2, 1 << v)[:, :, 1].sum(axis=(1, 2)) for v in range(vertices)]
        return mix_marginals(np.stack(ones, axis=1), confusion)
    if confusion is not None:
        for vertex, matrix in enumerate(confusion):
            split = distributions.reshape(rows, -1, 2, 1 << vertex)
            distributions = np.einsum("rhtl,tb->rhbl", split, matrix).reshape(rows, -1)
    return distributions[:, outcomes @ (1 << np.arange(vertices))]


def misreading_chances(states: Bits, outcomes: Bits, confusion: Floats) -> Floats:
    """``[state, outcome]``: the chance of reading each outcome from each state."""
    # As logarithms, the product over the qubits is a product of matrices.
    logarithms = np.log(np.maximum(confusion, 1e-300))[np.arange(len(confusion)), :, outcomes.astype(int)]
    return np.exp(~states @ logarithms[..., 0].T + states @ logarithms[..., 1].T)


def mix_marginals(marginals: Floats, matrices: Floats | None) -> Floats:
    """``marginals[row, qubit]`` after each bit has passed through its matrix, if there are any."""
    if matrices is None:
        return marginals
    return (1 - marginals) * matrices[:, 0, 1] + marginals * matrices[:, 1, 1]
