"""The basis of partial matchings, which runs programs of constraint layers and phases."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from math import comb, factorial, isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.exact.listed import ListedBasis
from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Diagonal,
    LoweredCircuit,
    Phase,
    Step,
    schedule,
)
from qiskit_qap.simulator.kernels import matchings
from qiskit_qap.support import Bits, Floats, Indices
from transpile_passes.layers import conflicts

# A typical chunk of the state, its adjoint and the tables stays in the second-level cache.
_CHUNK_AMPLITUDES = 1 << 15
# Where that holds all of them, chunks of this size stay in the first-level cache.
_SMALL_CHUNK_AMPLITUDES = 1 << 12


def count_matchings(n: int) -> int:
    """Count the :term:`partial matchings <partial matching>`, which are the states of the basis "matchings".

    Args:
        n: The problem size.

    Returns:
        Their number, with the empty one.
    """
    return sum(comb(n, k) ** 2 * factorial(k) for k in range(n + 1))


def stays_among_matchings(program: LoweredCircuit) -> bool:
    """Whether it starts from a partial matching, and has only constraint gates and phases on pairs."""
    n = isqrt(program.width)
    if n * n != program.width or any(u in conflicts(n, v) for u in program.start for v in program.start):
        return False

    def fits(step: Step) -> bool:
        if isinstance(step, ControlledRX):
            return not (step.ones or step.partners) and tuple(sorted(step.zeros)) == conflicts(n, step.target)
        return isinstance(step, Diagonal) or (
            isinstance(step, Phase) and len(step.ones) <= 2 and not step.zeros
        )

    return all(map(fits, program.steps)) and any(isinstance(step, ControlledRX) for step in program.steps)


class MatchingBasis(ListedBasis):
    name = "matchings"

    def __init__(self, program: LoweredCircuit) -> None:
        self.program = program
        self.n = isqrt(program.width)
        self.size = count_matchings(self.n)
        self._schedules: dict[int, tuple[Indices, ...]] = {}

    @property
    def members(self) -> NDArray[Any]:
        return listing(self.n).members

    @property
    def tables(self) -> list[tuple[Indices, NDArray[Any]]]:
        return [(form, self.members) for form in self.program.forms]

    @cached_property
    def _has_phases(self) -> bool:
        return any(isinstance(step, Phase) for step in self.program.steps)

    def _lists_for(self, instances: int) -> tuple[NDArray[Any] | None, ...]:
        return *self.schedule(instances), listing(self.n).pairs, self.members if self._has_phases else None

    def apply(self, instances: int, *arrays: NDArray[Any]) -> None:
        matchings.apply(*self._lists_for(instances), *arrays)

    def undo(self, instances: int, *arrays: NDArray[Any]) -> None:
        matchings.undo(*self._lists_for(instances), *arrays)

    def add_marginals(self, state: NDArray[Any], marginals: Floats) -> None:
        matchings.add_marginals(listing(self.n).pairs, state, marginals)

    def shared_bytes(self) -> int:
        return 8 * self.n**2 * count_matchings(self.n - 1) + (4 * self.n + 24) * self.size

    def bits(self, indices: Indices) -> Bits:
        items = listing(self.n).items.take(indices, axis=0)
        return np.eye(self.n + 1, self.n, -1, dtype=np.bool_).take(items, axis=0).reshape(*indices.shape, -1)

    def locate(self, outcomes: Bits) -> Indices:
        n = self.n
        if outcomes.shape[1] != n * n:
            raise ValueError(f"An outcome of this circuit must give all {n * n} qubits.")
        by_place = outcomes.reshape(-1, n, n)
        valid = (by_place.sum(axis=1) <= 1).all(axis=1) & (by_place.sum(axis=2) <= 1).all(axis=1)
        found = np.searchsorted(listing(n).codes, _codes(by_place @ np.arange(1, n + 1)))
        return np.where(valid, found, -1)[:, None]

    def schedule(self, instances: int) -> tuple[Indices, ...]:
        """The passes, the sweeps, the first row of each chunk, and each vertex's first pair in each chunk."""
        if instances not in self._schedules:
            fits = self.size * instances <= _CHUNK_AMPLITUDES
            amplitudes = _SMALL_CHUNK_AMPLITUDES if fits else _CHUNK_AMPLITUDES
            free, chunks, first_pairs = self.chunks(amplitudes // instances)
            self._schedules[instances] = *schedule(self._passes(free)), chunks, first_pairs
        return self._schedules[instances]

    def chunks(self, rows: int) -> tuple[int, Indices, Indices]:
        """The first vertex whose gate stays within chunks of about so many rows, then as in `schedule`."""
        # The matchings of a chunk agree on the first places.
        fixed = next(k for k in range(self.n + 1) if count_matchings(self.n - k) <= rows)
        listed = listing(self.n)
        prefixes = listed.codes // (self.n + 1) ** (self.n - fixed)
        chunks = np.flatnonzero(np.diff(prefixes, prepend=-1, append=-1))
        return (
            fixed * self.n,
            chunks,
            np.array([np.searchsorted(pairs[:, 1], chunks) for pairs in listed.pairs]),
        )

    def _passes(self, first_local: int) -> Iterator[tuple[list[int], bool]]:
        for step in self.program.steps:
            if isinstance(step, ControlledRX):
                yield [matchings.RX, step.target, step.angle], step.target >= first_local
            elif isinstance(step, Phase):
                yield [matchings.PHASE, step.ones[0], step.ones[-1], step.angle], True
            elif isinstance(step, Diagonal):
                yield [matchings.DIAGONAL, *step.operands()], True


def _codes(items: NDArray[Any]) -> NDArray[np.int64]:
    codes = np.zeros(len(items), dtype=np.int64)
    for column in items.T:
        codes = codes * (items.shape[1] + 1) + column
    return codes


class _Listing:
    """All partial matchings in lexicographic order, so that the empty one is first.

    Attributes:
        items: ``[row, place]``, the item at that place counted from 1, or 0 for none.
    """

    def __init__(self, n: int) -> None:
        items = np.zeros((1, 0), dtype=np.uint8)
        taken = np.zeros((1, n + 1), dtype=bool)
        for _ in range(n):
            parents, choices = np.nonzero(~taken)
            items, taken = np.column_stack([items[parents], choices.astype(np.uint8)]), taken[parents]
            taken[np.arange(len(taken)), choices] = choices > 0
        self.items = items
        self.codes = _codes(items)

        self.members = np.zeros((len(items), n + 1), dtype=np.uint8)
        self.pairs = np.empty((n * n, count_matchings(n - 1), 2), dtype=np.uint32)
        free = np.ascontiguousarray(~taken.T[1:])
        for place, column in enumerate(np.ascontiguousarray(items.T)):
            for item in range(n):
                vertex = place * n + item
                # Adding one vertex keeps the order, so both lists line up.
                self.pairs[vertex, :, 0] = np.flatnonzero((column == 0) & free[item])
                self.pairs[vertex, :, 1] = rows = np.flatnonzero(column == item + 1)
                self.members[rows, 0] += 1
                self.members[rows, self.members[rows, 0]] = vertex


listing = lru_cache(maxsize=4)(_Listing)
