"""Estimates how many basis states a circuit reaches, in a memory that does not grow with their number."""

from __future__ import annotations

import random
from itertools import product
from math import isqrt, prod, sqrt

import numpy as np

from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Flip,
    LoweredCircuit,
    without_partners,
    without_ry,
)

# A walker keeps its state at a rotation with the chance 2**-coins. More coins take it further along a chain.
_COINS = (1, 2, 3)
# The number of walkers is this many times the square root of the count that is to be decided.
_WALKERS_PER_ROOT = 16
# A bound that is too low by less than this factor is tried again, with as many times the walkers.
_CLOSE = 8


def least_reached(program: LoweredCircuit, enough: int) -> int:
    """A number of states that the program almost surely exceeds. It is sharp up to about ``enough``.

    Many walkers go through the circuit, and at each rotation take its other state by chance. The states in
    which one or two of them end bound the number of those in which none does (Chao's estimator). Groups of
    qubits that no gate joins are counted apart, and multiplied.
    """
    steps = [step for step in without_partners(without_ry(program)) if isinstance(step, ControlledRX | Flip)]
    groups, rng = _joined_groups(program.width, steps), random.Random(0)
    counts = [1] * len(groups)
    for crowd, coins in product((1, _CLOSE), _COINS):
        if crowd > 1 and _CLOSE * prod(counts) < enough:
            break
        walkers = crowd * _WALKERS_PER_ROOT * (4 + isqrt(enough))
        bits = _walk(program, steps, walkers, coins, rng)
        for number, group in enumerate(groups):
            counts[number] = max(
                counts[number], _distinct_states([bits[qubit] for qubit in group], walkers, rng)
            )
        if prod(counts) > enough:
            break
    return prod(counts)


def _joined_groups(width: int, steps: list[ControlledRX | Flip]) -> list[frozenset[int]]:
    groups = {qubit: frozenset([qubit]) for qubit in range(width)}
    for step in steps:
        if not groups[step.target].issuperset(step.ones + step.zeros):
            joined = groups[step.target].union(*(groups[qubit] for qubit in step.ones + step.zeros))
            groups.update(dict.fromkeys(joined, joined))
    return list(dict.fromkeys(groups.values()))


def _walk(
    program: LoweredCircuit, steps: list[ControlledRX | Flip], walkers: int, coins: int, rng: random.Random
) -> list[int]:
    """For each qubit a number, whose bit k is what walker k ends with."""
    everyone = (1 << walkers) - 1
    bits = [everyone * (qubit in program.start) for qubit in range(program.width)]
    for step in steps:
        movers = everyone
        for qubit in step.ones:
            movers &= bits[qubit]
        for qubit in step.zeros:
            movers &= everyone ^ bits[qubit]
        if movers and isinstance(step, ControlledRX):
            staying = movers
            for _ in range(coins):
                staying &= rng.getrandbits(walkers)
            movers ^= staying
        bits[step.target] ^= movers
    return bits


def _distinct_states(columns: list[int], walkers: int, rng: random.Random) -> int:
    """The states in which the walkers end, plus a lower bound on those that they missed."""
    hashes = np.zeros(walkers, dtype=np.uint64)
    for column in columns:
        packed = np.frombuffer(column.to_bytes(-(-walkers // 8), "little"), dtype=np.uint8)
        hashes += np.unpackbits(packed, count=walkers, bitorder="little") * np.uint64(rng.getrandbits(64))
    _, visits = np.unique(hashes, return_counts=True)
    once, twice = int(np.count_nonzero(visits == 1)), int(np.count_nonzero(visits == 2))
    # Chao's once^2 / (2 twice), with each count moved four standard deviations towards a lower result.
    unseen = max(once - 4 * sqrt(once), 0) ** 2 / (2 * (twice + 4 * sqrt(twice) + 16))
    return len(visits) + int(unseen)
