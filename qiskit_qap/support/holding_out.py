"""Holding a share of the examples out of training."""

import numpy as np

from qiskit_qap.support.conventions import Seed


def split_indices(count: int, test_share: float, seed: Seed) -> tuple[list[int], list[int]]:
    """Two random, non-empty parts of ``range(count)``: the rows to train on, and those held out."""
    if not 0 < test_share < 1:
        raise ValueError(f"The share to hold out must lie between 0 and 1, not {test_share!r}.")
    if count < 2:
        raise ValueError(f"A split into training and test data needs at least two entries, not {count}.")
    order = np.random.default_rng(seed).permutation(count).tolist()
    held_out = min(max(round(count * test_share), 1), count - 1)
    return order[held_out:], order[:held_out]
