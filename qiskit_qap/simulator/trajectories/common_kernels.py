"""Kernels that sparse and dense states share: drawing errors, reading bits, and the value of an observable.

A trajectory's errors so far multiply to one Pauli ``X**x * Z**z``. It reverses the step whose axis is
``X**u * Z**v`` if the two anticommute, and inverts a measured bit likewise::

    flip = parity(x & v) ^ parity(z & u)

Errors are drawn by their cumulative hazard ``H[s] = -sum over sites r <= s of log(1 - p[r])``, where ``p[r]``
is the chance of an error at site r. After an error at s, the next strikes at the first site whose H exceeds
``H[s]`` plus an exponential random number. So the work grows with the errors, and not with the sites.

An observable has the value ``sum over terms t of weight[t] * product over bits k of factor[t, k, bit k]``.

Amplitudes are in single precision, since the errors of sampling are far larger than those of rounding.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.kernels.vectors import LANES, Array, inline, kernel, load, odd, splat, store, total
from qiskit_qap.simulator.trajectories.frame import Masks, Sites, Steps
from qiskit_qap.support import Bits, Floats, Indices
from qiskit_qap.support.borrowing import borrowed

Flips = NDArray[np.uint8]
Singles = NDArray[np.float32]

_CACHE_LINE = 64


class Hazards(NamedTuple):
    """The chances of errors, as running sums that can be searched.

    Attributes:
        of_sites: The cumulative hazard up to each site.
        of_paulis: ``[channel, Pauli]``: the cumulative chance of each Pauli, given that one strikes.
    """

    of_sites: Floats
    of_paulis: Floats


class Batch(NamedTuple):
    """Trajectories to run.

    Attributes:
        angles: ``[row, step]``, without errors.
        flips: ``[trajectory, step]``, 1 where the trajectory's errors reverse the step.
        chosen: The trajectories to run, as indices into ``flips``.
        rows: The row of ``angles`` for each of ``chosen``.
    """

    angles: Singles
    flips: Flips
    chosen: Indices
    rows: Indices


class BitObservable(NamedTuple):
    """Weighted sums of terms, each a product of one factor for each byte of the measured bits.

    Attributes:
        factors: ``[byte of the bits, its value, term]``, with the terms in the lanes of ``vectors`` vectors.
        weights: ``[row of angles, sum, term]``, with the terms in the same lanes.
        bytes: How many bytes the measured bits take.
        sums: How many sums each row of angles has.
        vectors: How many vectors the terms take.
    """

    factors: Singles
    weights: Singles
    bytes: int
    sums: int
    vectors: int


def vectors(rows: int) -> Singles:
    """``[row, lane]`` of zeros, with no row across two cache lines."""
    raw = np.zeros((rows + 1) * LANES, dtype=np.float32)
    start = -raw.ctypes.data % _CACHE_LINE // raw.itemsize
    return raw[start : start + rows * LANES].reshape(rows, LANES)


@inline
def fill(array: Array, rows: int, value: float) -> None:
    for row in range(rows):
        store(array, row, splat(array, value))


@inline
def first_above(rising: Array, size: int, value: float) -> int:
    """The index of the first of ``size`` rising numbers that exceeds ``value``, or else of the last.

    This binary search has no branch for the processor to mispredict.
    """
    first = 0
    while size > 1:
        half = size >> 1
        first += half * (rising[first + half - 1] <= value)
        size -= half
    return first


def hazards_of(sites: Sites, channels: Floats) -> Hazards:
    """From ``channels[channel, Pauli]``. A certain error counts as one that fails once in 1e15 times."""
    running = np.cumsum(np.pad(channels[:, 1:], ((0, 0), (1, 0))), axis=1)
    hazard = -np.log1p(-np.minimum(running[:, -1], 1 - 1e-15))
    return Hazards(np.cumsum(hazard[sites.channel]), running / running[:, -1:])


@kernel
def draw_flips(
    steps: Steps, sites: Sites, hazards: Hazards, first_errors: Floats, rng: np.random.Generator, flips: Flips
) -> None:
    """Set ``flips[trajectory, step]``, given the cumulative hazard at each trajectory's first error."""
    steps, sites, hazards, flips = borrowed((steps, sites, hazards, flips))
    running, count = hazards.of_sites, len(steps.x)
    for trajectory, hazard in enumerate(first_errors):
        x = z = np.uint64(0)
        done, row = 0, flips[trajectory]
        while done < count:
            strikes = len(running) > 0 and hazard < running[-1]
            site = first_above(running, len(running), hazard) if strikes else 0
            until = sites.before[site] if strikes else count
            if x | z:
                for step in range(np.uint64(done), np.uint64(until)):
                    row[step] = odd((x & steps.z[step]) ^ (z & steps.x[step]))
            done = until
            if strikes:
                paulis = hazards.of_paulis[sites.channel[site]]
                pauli = first_above(paulis, len(paulis), rng.random())
                for bit in range(sites.x.shape[1]):
                    chosen = np.uint64(-(pauli >> bit & 1))
                    x, z = x ^ (sites.x[site, bit] & chosen), z ^ (sites.z[site, bit] & chosen)
                hazard = running[site] + rng.standard_exponential()


@kernel
def read_bits(
    keys: Masks, z: Masks, inverted: Flips, confusion: Floats, rng: np.random.Generator, bits: Bits
) -> None:
    """Fill ``bits[shot, clbit]`` with ``parity(keys[shot] & z[clbit]) ^ inverted``, and misread it."""
    for shot, key in enumerate(keys):
        for clbit in range(len(z)):
            bit = odd(key & z[clbit]) ^ inverted[shot, clbit]
            bits[shot, clbit] = rng.random() < confusion[clbit, bit, 1]


def observable_of(factors: Floats, weights: Floats) -> BitObservable:
    """From ``factors[term, bit, its value]`` and ``weights[row, sum, term]``."""
    terms, bits = factors.shape[:2]
    size, rows = -(-bits // 8), -(-terms // LANES)
    by_byte = np.pad(factors, ((0, 0), (0, -bits % 8), (0, 0)), constant_values=1).reshape(terms, size, 8, 2)
    products = np.ones((size, 1, terms))
    for bit in by_byte.transpose(2, 3, 1, 0):
        products = np.concatenate([products * value[:, None] for value in bit], axis=1)
    packed = vectors(size * 256 * rows), vectors(weights.shape[0] * weights.shape[1] * rows)
    for array, values in zip(packed, (products, weights), strict=True):
        array.reshape(*values.shape[:2], -1)[..., :terms] = values
    return BitObservable(*packed, size, weights.shape[1], rows)


@inline
def value_of(observable: BitObservable, row: int, which: int, word: int) -> float:
    """The sum ``which`` of a row of angles, if the measured bits are those of ``word``."""
    value, parts = splat(observable.weights, 0.0), observable.vectors
    for part in range(parts):
        terms = load(observable.weights, (row * observable.sums + which) * parts + part)
        for byte in range(observable.bytes):
            terms = terms * load(observable.factors, (256 * byte + (word >> 8 * byte & 255)) * parts + part)
        value += terms
    return total(value)
