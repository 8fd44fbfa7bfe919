"""Kernels for Pauli observables. States are complex arrays ``[instance, row]``.

Terms that flip the same qubits form a group. It sends row r to row ``partners[r]``, times ``weights[r]``.
Without ``partners`` that row is ``r ^ flips``, and -1 means a state that is never reached.
"""

import numpy as np

from qiskit_qap.simulator.kernels.vectors import Array, inline, kernel, odd
from qiskit_qap.support.jit import jit

_BLOCK = 1024


@kernel
def add_signs(labels: Array, masks: Array, factors: Array, weights: Array) -> None:
    """Add each term's factor to each row, negated where its mask meets an odd number of ones."""
    parities = np.empty(_BLOCK, dtype=np.uint64)
    for first in range(0, len(labels), _BLOCK):
        block, sums = np.ascontiguousarray(labels[first : first + _BLOCK].T), weights[first : first + _BLOCK]
        for term in range(len(masks)):
            parities[:] = 0
            for word in range(len(block)):
                mask = masks[term, word]
                for k in range(len(sums)):
                    parities[k] ^= block[word, k] & mask
            factor = factors[term]
            for k in range(len(sums)):
                sums[k] += -factor if odd(parities[k]) else factor


@kernel
def walsh_transform(weights: Array) -> None:
    """The same for all bit strings at once, from each term's factor at the position of its mask."""
    half = 1
    while half < len(weights):
        for first in range(0, len(weights), 2 * half):
            for k in range(first, first + half):
                weights[k], weights[k + half] = weights[k] + weights[k + half], weights[k] - weights[k + half]
        half *= 2


@inline
def _partner(partners: Array, flips: int, row: int) -> int:
    return partners[row] if len(partners) else row ^ flips


@jit(fastmath={"reassoc", "contract"})
def expectations(states: Array, partners: Array, flips: int, weights: Array) -> Array:
    """``<state|group|state>`` for each instance."""
    sums = np.zeros(len(states), dtype=np.complex128)
    for instance in range(len(states)):
        state, total = states[instance], 0j
        for row in range(len(weights)):
            partner = _partner(partners, flips, row)
            if partner >= 0:
                total += weights[row] * (state[partner].conjugate() * state[row])
        sums[instance] = total
    return sums


@kernel
def add_images(
    states: Array, partners: Array, flips: int, weights: Array, factors: Array, out: Array
) -> None:
    """Add ``factors[instance] group|state>``."""
    for instance in range(len(states)):
        if factors[instance] != 0:
            for row in range(len(weights)):
                partner = _partner(partners, flips, row)
                if partner >= 0:
                    out[instance, partner] += factors[instance] * weights[row] * states[instance, row]
