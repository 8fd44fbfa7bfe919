"""Kernels for a group G of an observable's terms that all flip the same qubits::

    G |r> = weights[r] |partner(r)>
    weights[r] = sum_t factors[t] (-1)^|label(r) & signs[t]| [label(r) & tested[t] == ones[t]]

Here t is a term, r a row of the basis, ``label(r)`` its bit string, and ``|x|`` the number of ones in x. The
masks ``signs`` hold a term's Z and Y, ``tested`` its projectors onto 0 or 1, and ``ones`` those onto 1.
``partner(r)`` is ``partners[r]``, where -1 is a state that is never reached. If ``partners`` is empty, it is
``r ^ flips``. States are complex arrays ``[instance, row]``.
"""

import numpy as np

from qiskit_qap.simulator.kernels.vectors import Array, inline, kernel, odd
from qiskit_qap.support.jit import jit

_BLOCK = 1024


@kernel
def add_diagonals(
    labels: Array, signs: Array, tested: Array, ones: Array, factors: Array, weights: Array
) -> None:
    """Add each term to the ``weights`` of each row."""
    parities, misses = np.zeros(_BLOCK, dtype=np.uint64), np.zeros(_BLOCK, dtype=np.uint64)
    for first in range(0, len(labels), _BLOCK):
        block, sums = np.ascontiguousarray(labels[first : first + _BLOCK].T), weights[first : first + _BLOCK]
        for term in range(len(factors)):
            for word in range(len(block)):
                sign, test, wanted = signs[term, word], tested[term, word], ones[term, word]
                for k in range(len(sums)):
                    parities[k] ^= block[word, k] & sign
                for k in range(len(sums) if test else 0):
                    misses[k] |= block[word, k] & test ^ wanted
            factor = factors[term]
            for k in range(len(sums)):
                sums[k] += 0 if misses[k] else -factor if odd(parities[k]) else factor
                parities[k] = misses[k] = 0


@kernel
def walsh_transform(weights: Array) -> None:
    """Turn each term's factor, stored at the row ``signs[t]``, into the ``weights`` of the full basis."""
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
    """``<state|G|state>`` for each instance."""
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
    """Add ``factors[instance] G|state>`` to ``out``."""
    for instance in range(len(states)):
        if factors[instance] != 0:
            for row in range(len(weights)):
                partner = _partner(partners, flips, row)
                if partner >= 0:
                    out[instance, partner] += factors[instance] * weights[row] * states[instance, row]
