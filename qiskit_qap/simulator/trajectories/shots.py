"""What both kinds of state share: drawing errors, reading bits, and weighing them for a gradient."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.kernels.vectors import LANES, inline, kernel, load, odd, splat, total
from qiskit_qap.simulator.trajectories.frame import Sites, Steps
from qiskit_qap.simulator.trajectories.lanes import Masks, Singles, first_above, vectors
from qiskit_qap.support import Bits, Floats, Indices

Flips = NDArray[np.uint8]


class Hazards(NamedTuple):
    """The running sum of ``-log(chance of no error)`` over the sites, and ``[channel, Pauli]``, the running
    sum of the Paulis' chances given that one strikes."""

    of_sites: Floats
    of_paulis: Floats


class Batch(NamedTuple):
    """Trajectories, each with a row of ``angles[row, step]`` and its errors' ``flips[trajectory, step]``.

    Attributes:
        chosen: The trajectories to run.
        rows: The row of each of those.
    """

    angles: Singles
    flips: Flips
    chosen: Indices
    rows: Indices


class Observable(NamedTuple):
    """Weighted sums of terms, each a product of one factor for each byte of the measured bits.

    Attributes:
        factors: ``[byte of the bits, its value, term]``, with the terms in the lanes of one or more rows.
        weights: ``[row of angles, sum, term]``, likewise.
        shape: The numbers of bytes, of sums, and of rows that hold the terms.
    """

    factors: Singles
    weights: Singles
    shape: tuple[int, int, int]


def hazards_of(sites: Sites, channels: Floats) -> Hazards:
    """A certain error counts as one that fails to strike once in 1e15 times."""
    running = np.cumsum(np.pad(channels[:, 1:], ((0, 0), (1, 0))), axis=1)
    hazard = -np.log1p(-np.minimum(running[:, -1], 1 - 1e-15))
    return Hazards(np.cumsum(hazard[sites.channel]), running / running[:, -1:])


@kernel
def draw_flips(
    steps: Steps, sites: Sites, hazards: Hazards, clocks: Floats, rng: np.random.Generator, flips: Flips
) -> None:
    """Set ``flips[trajectory, step]`` where errors reverse it. The first strikes at the hazard ``clocks``."""
    running, count = hazards.of_sites, len(steps.x)
    for trajectory, clock in enumerate(clocks):
        x = z = np.uint64(0)
        done, row = 0, flips[trajectory]
        while done < count:
            strikes = len(running) > 0 and clock < running[-1]
            site = first_above(running, len(running), clock) if strikes else 0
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
                clock = running[site] + rng.standard_exponential()


@kernel
def read_bits(
    keys: Masks, z: Masks, inverted: Flips, confusion: Floats, rng: np.random.Generator, bits: Bits
) -> None:
    """Fill ``bits[shot, clbit]`` from each shot's basis state, ``inverted`` bits and readout errors."""
    for shot, key in enumerate(keys):
        for clbit in range(len(z)):
            bit = odd(key & z[clbit]) ^ inverted[shot, clbit]
            bits[shot, clbit] = rng.random() < confusion[clbit, bit, 1]


def observable_of(factors: Floats, weights: Floats) -> Observable:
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
    return Observable(*packed, (size, weights.shape[1], rows))


@inline
def word_of(key: np.uint64, z: Masks) -> int:
    """The measured bits of a basis state."""
    word = 0
    for bit in range(len(z)):
        word |= odd(key & z[bit]) << bit
    return word


@inline
def value_of(observable: Observable, row: int, which: int, word: int) -> float:
    """One of a row's sums, if ``word`` is measured."""
    size, sums, rows = observable.shape
    value = splat(observable.weights, 0.0)
    for part in range(rows):
        terms = load(observable.weights, (row * sums + which) * rows + part)
        for byte in range(size):
            terms = terms * load(observable.factors, (256 * byte + (word >> 8 * byte & 255)) * rows + part)
        value += terms
    return total(value)
