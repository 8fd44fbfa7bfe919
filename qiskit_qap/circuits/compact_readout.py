"""A permutation of size n, read from (n-1)^2 qubits.

With m = n - 1, the first m items and places form a block that fixes the rest. It holds a matching of m pairs
if the last item has the last place, and else one of m - 1 pairs.
"""

from __future__ import annotations

from functools import cache
from math import factorial

import numpy as np
from scipy.sparse import csr_array

from qiskit_qap.circuits.decoding import best_assignments
from qiskit_qap.circuits.readout import Output, Readout, one_hot
from qiskit_qap.problems import permutations
from qiskit_qap.support import Bits, Floats, Indices, Seed

# The chance that a bit is wrong before it is read, as gate errors leave it on today's devices.
_OTHER_ERRORS = 0.02
# Votes that differ by less are equal.
_TIE = 1e-6


def block_side(n: int) -> int:
    """The items in the block. A single item keeps its qubit, since a circuit needs one."""
    return max(n - 1, 1)


def renumbered_vertices(places: Indices, items: Indices) -> Indices:
    """``[row, new vertex]``: the problem's own vertex, from its own place and item for each new number."""
    return (places[:, :, None] * places.shape[1] + items[:, None]).reshape(len(places), -1)


class CompactReadout(Readout):
    """Qubit ``a*(n-1) + i`` says whether item i goes to place a, after both have been numbered anew.

    The last 2n features are the new numbers of the places, then of the items. No other feature is consulted,
    so the decoder knows nothing of the objective.

    Assignments and outputs are in the problem's own numbering. The outputs are those of the decoded shots,
    except that flags are ignored, and a shot with a conflict counts as a blind guess.
    """

    @property
    def width(self) -> int:
        return block_side(self.size) ** 2

    def bits(self, assignments: Indices) -> Bits:
        n, m = self.size, block_side(self.size)
        return one_hot(assignments).reshape(-1, n, n)[:, :m, :m].reshape(-1, m * m)

    def outcomes(self, output: Output) -> Bits:
        self.count(output)
        return _matchings(self.size)[0]

    def outputs(self, observed: Floats, features: Floats, output: Output) -> Floats:
        decoded, guess = _decoding(self.size, output)
        renumbered = observed @ decoded + guess * (1 - observed.sum(axis=1, keepdims=True))
        outputs = np.empty(renumbered.shape)
        np.put_along_axis(outputs, self._positions(features, output), renumbered, axis=1)
        return outputs

    def pull_back(self, upstream: Floats, features: Floats, output: Output) -> Floats:
        decoded, guess = _decoding(self.size, output)
        renumbered = np.take_along_axis(upstream, self._positions(features, output)[:, None], axis=2)
        gradient = (renumbered.reshape(-1, upstream.shape[2]) @ decoded.T).reshape(*upstream.shape[:2], -1)
        return gradient - guess * upstream.sum(axis=2, keepdims=True)

    def decode(self, bits: Bits, features: Floats, seed: Seed, *, repair: bool) -> tuple[Indices, Bits]:
        """The permutation at the least Hamming distance over vertices and flags, with ties broken at random.

        That repairs every single wrong bit, with or without ``repair``. All shots are kept.
        """
        return self._likeliest(np.where(bits, 0.5, -0.5), features, seed)

    def decode_corrected(
        self, bits: Bits, features: Floats, seed: Seed, errors: Floats, tiles: Indices
    ) -> tuple[Indices, Bits]:
        """The likeliest permutation, where a bit counts for less the more often its qubit is misread."""
        chances = np.log(errors + _OTHER_ERRORS)
        evidence = chances[:, :, 1] - chances[:, :, 0]
        return self._likeliest(
            evidence[tiles[..., None], np.arange(bits.shape[2]), bits.view(np.uint8)], features, seed
        )

    def _likeliest(self, evidence: Floats, features: Floats, seed: Seed) -> tuple[Indices, Bits]:
        """Decode ``evidence[row, shot, bit]``, which is positive as far as a bit speaks for a 1."""
        n, m, shots = self.size, block_side(self.size), evidence.shape[:2]
        # The noise breaks ties.
        votes = np.random.default_rng(seed).random((*shots, n, n)) * _TIE
        votes[..., :m, :m] += evidence[..., : m * m].reshape(*shots, m, m)
        # An item's flag is 0 if it has the last place, and a place's flag is 0 if it has the last item.
        if n > 2 and evidence.shape[2] > m * m:
            votes[..., m, :m] -= evidence[..., m * m : m * m + m]
            votes[..., :m, m] -= evidence[..., m * m + m :]
        places, items = (order[:, None] for order in self._orders(features))
        assignments = np.empty((*shots, n), dtype=np.intp)
        np.put_along_axis(assignments, items, np.take_along_axis(places, best_assignments(votes), axis=2), 2)
        return assignments, np.ones(shots, dtype=np.bool_)

    def _orders(self, features: Floats) -> tuple[Indices, Indices]:
        """``[row, new number]``: the problem's own places, and its items."""
        orders = np.asarray(features)[:, -2 * self.size :].reshape(-1, 2, self.size).argsort(kind="stable")
        return orders[:, 0], orders[:, 1]

    def _positions(self, features: Floats, output: Output) -> Indices:
        """``[row, k]``: where the k-th vertex or permutation of the new numbering stands in the problem's."""
        n, (places, items) = self.size, self._orders(features)
        if output == "marginals":
            return renumbered_vertices(places, items)
        # Read as numbers in base n, the permutations are listed in ascending order.
        digits = float(n) ** np.arange(n)[::-1]
        terms = (places[:, :, None] * digits[items][:, None]).reshape(len(places), -1)
        return np.searchsorted(permutations(n) @ digits, terms @ one_hot(permutations(n)).T)


@cache
def _matchings(n: int) -> tuple[Bits, csr_array]:
    """The block's partial matchings ``[matching, qubit]``, and the chance that each decodes to a permutation.

    One with too few pairs is equally near to all the matchings of m - 1 pairs that contain it.
    """
    m = block_side(n)
    places = permutations(n)[:, :m]
    # A matching's code has one bit for each qubit. Each subset of a block of m - 1 pairs may decode to that
    # block, whereas a block of m pairs is decoded only from itself.
    pairs = np.where(places < m, 1 << (np.minimum(places, m - 1) * m + np.arange(m)), 0)
    subsets = np.arange(2**m) >> np.arange(m)[:, None] & 1
    sources = ~pairs.all(axis=1, keepdims=True) | subsets.all(axis=0)
    codes, matching, ties = np.unique((pairs @ subsets)[sources], return_inverse=True, return_counts=True)
    chances = csr_array((1 / ties[matching], (matching, np.nonzero(sources)[0])))
    return (codes[:, None] >> np.arange(m * m) & 1).astype(np.bool_), chances


@cache
def _decoding(n: int, output: Output) -> tuple[Floats | csr_array, float]:
    """``[matching, output]``, and the value of each output for a blind guess."""
    chances = _matchings(n)[1]
    if output == "permutations":
        return chances, 1 / factorial(n)
    return chances @ one_hot(permutations(n)).astype(np.float64), 1 / n
