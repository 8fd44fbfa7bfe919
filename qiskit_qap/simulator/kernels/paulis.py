"""Kernels for a group G of an observable's terms that all flip the same qubits::

    G |r> = weights[r] |partner(r)>
    weights[r] = sum_t factors[t] (-1)^|label(r) & signs[t]| [label(r) & tested[t] == ones[t]]

Here t is a term, r a row of the basis, ``label(r)`` its bit string, and ``|x|`` the number of ones in x. The
masks ``signs`` hold a term's Z and Y, ``tested`` its projectors onto 0 or 1, and ``ones`` those onto 1.
``partner(r)`` is ``partners[r]``, where -1 is a state that is never reached. If ``partners`` is empty, it is
``r ^ flips``. States are complex arrays ``[instance, row]``.

On the full basis, :func:`apply_terms` takes all terms of small groups in one pass, and needs no weights.
"""

import numpy as np

from qiskit_qap.simulator.kernels.vectors import (
    LANE_BITS,
    LANES,
    Array,
    add_to,
    exchange_lanes,
    kernel,
    load,
    odd,
    splat,
    total,
)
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


@jit(fastmath={"reassoc", "contract"})
def apply_group(
    partners: Array, flips: int, weights: Array, states: Array, scales: Array, out: Array
) -> Array:
    """Return ``<state|G|state>`` for each instance, and add ``scales[instance] G|state>`` to any ``out``."""
    sums = np.zeros(len(states), dtype=np.complex128)
    for instance in range(len(states)):
        state, overlap = states[instance], 0j
        for row in range(len(weights)):
            partner = partners[row] if len(partners) else row ^ flips
            if partner >= 0:
                image = complex(weights[row] * state[row].real, weights[row] * state[row].imag)
                overlap += state[np.uint64(partner)].conjugate() * image
                if len(out):
                    out[instance, np.uint64(partner)] += scales[instance] * image
        sums[instance] = overlap
    return sums


@kernel
def apply_terms(
    terms: Array, factors: Array, diagonal: Array, states: Array, scales: Array, out: Array
) -> Array:
    """As :func:`apply_group`, for a sum H of any terms and of the weights ``diagonal``, if there are any.

    Here the states are vectors of real numbers x. The term t, with ``terms[t]`` for its flips and signs, adds
    ``factors[2 t + |row & signs| % 2, lane] x[position ^ flips]`` to ``H|state>`` at each position.
    """
    sums, rows = np.zeros(len(scales)), len(states) // len(scales)
    for instance in range(len(scales)):
        overlap = splat(factors, 0.0)
        for row in range(instance * rows, (instance + 1) * rows):
            image = load(diagonal, row >> 1) * load(states, row) if len(diagonal) else splat(factors, 0.0)
            for term in range(len(terms)):
                flips = terms[term, 0]
                other = load(states, row ^ flips >> LANE_BITS)
                if flips & LANES - 1:
                    other = exchange_lanes(other, flips & LANES - 1)
                image += load(factors, 2 * term + odd(row & terms[term, 1])) * other
            overlap += image * load(states, row)
            if len(out):
                add_to(out, row, image * scales[instance])
        sums[instance] = total(overlap)
    return sums
