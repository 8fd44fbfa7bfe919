"""The basis of partial matchings, which runs programs of constraint layers and phases."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property, lru_cache
from math import comb, factorial, isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.basis import Basis, CpuWorkspace, Plan, Workspace
from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Diagonal,
    Flip,
    LoweredCircuit,
    Phase,
    RYLayer,
    schedule,
)
from qiskit_qap.simulator.kernels import matchings
from qiskit_qap.simulator.kernels.vectors import LANES
from qiskit_qap.support import Bits, Floats, Indices
from transpile_passes.layers import conflicts

# Idle lanes cost little in a small state, and a large state is too large to hold for all lanes.
_ALWAYS_WIDE = 5
_NEVER_WIDE = 8
_LANES_WORTH_FILLING = 4
# A typical chunk of the state, its adjoint and the tables stays in the second-level cache.
_CHUNK_AMPLITUDES = 1 << 15


def count_matchings(n: int) -> int:
    """The number of partial matchings between n items and n places."""
    return sum(comb(n, k) ** 2 * factorial(k) for k in range(n + 1))


def stays_among_matchings(program: LoweredCircuit) -> bool:
    """Whether every step that flips a qubit is a gate of the constraint layer."""
    n = isqrt(program.width)
    if n * n != program.width or any(isinstance(step, RYLayer | Flip) for step in program.steps):
        return False
    rotations = (step for step in program.steps if isinstance(step, ControlledRX))
    return all(not step.ones and tuple(sorted(step.zeros)) == conflicts(n, step.target) for step in rotations)


class MatchingBasis(Basis):
    name = "matchings"

    def __init__(self, program: LoweredCircuit) -> None:
        self.program = program
        self.n = isqrt(program.width)
        self.size = count_matchings(self.n)
        self._schedules: dict[int, tuple[Indices, ...]] = {}

    def instances_at_once(self, batch: int) -> int:
        wide = self.n <= _ALWAYS_WIDE or (self.n < _NEVER_WIDE and batch >= _LANES_WORTH_FILLING)
        return LANES if wide else 1

    def workspace(self, plan: Plan, threads: int) -> Workspace:
        return _MatchingWorkspace(self, plan)

    def shared_bytes(self) -> int:
        return 8 * self.n**2 * count_matchings(self.n - 1) + (4 * self.n + 24) * self.size

    def bits(self, indices: Indices) -> Bits:
        items = listing(self.n).items[indices]
        return (items[..., None] == np.arange(1, self.n + 1, dtype=np.uint8)).reshape(*indices.shape, -1)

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
            # The matchings of a chunk agree on the first places, so gates on later places stay within it.
            rows = _CHUNK_AMPLITUDES // instances
            fixed = next(k for k in range(self.n + 1) if count_matchings(self.n - k) <= rows)
            listed = listing(self.n)
            prefixes = listed.codes // (self.n + 1) ** (self.n - fixed)
            chunks = np.flatnonzero(np.diff(prefixes, prepend=-1, append=-1))
            first_pairs = np.array([np.searchsorted(pairs[:, 1], chunks) for pairs in listed.pairs])
            self._schedules[instances] = *schedule(self._passes(fixed)), chunks, first_pairs
        return self._schedules[instances]

    def _passes(self, fixed_places: int) -> Iterator[tuple[list[int], bool]]:
        for step in self.program.steps:
            if isinstance(step, ControlledRX):
                yield [matchings.RX, step.target, step.angle], step.target // self.n >= fixed_places
            elif isinstance(step, Phase):
                yield [matchings.PHASE, step.qubits[0], step.qubits[-1], step.angle], True
            elif isinstance(step, Diagonal):
                yield [matchings.DIAGONAL, *step.operands()], True

    @cached_property
    def forms(self) -> list[tuple[Indices, bool]]:
        """Each table's form, and whether it couples vertices."""
        return [(form, bool((np.triu(form, 1) != ZERO).any())) for form in self.program.forms]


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


class _MatchingWorkspace(CpuWorkspace):
    def __init__(self, basis: MatchingBasis, plan: Plan) -> None:
        self._lanes = (LANES,) if plan.instances > 1 else ()
        super().__init__(basis.program, plan, basis.size, self._lanes)
        self._basis, self._plan, self._schedule = basis, plan, basis.schedule(plan.instances)
        self._pairs, self._members = listing(basis.n).pairs, listing(basis.n).members

    def evolve(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._angles = self._spread(angles, len(angles))
        for (form, coupled), table in zip(self._basis.forms, self._split(self.tables), strict=True):
            matchings.fill_table(form, coupled, self._members, self._angles, table)
        self.state.fill(0)
        self.state[0] = 1
        matchings.apply(*self._schedule, self._pairs, self._members, self._angles, self.tables, self.state)

    def marginals(self) -> Floats:
        marginals = np.zeros((len(self._pairs), *self._lanes))
        matchings.add_marginals(self._pairs, self.state, marginals)
        return self._gather(marginals).T

    def observe_marginals(self, weights: Floats) -> None:
        matchings.observe(self._members, self._spread(weights.T, len(self._pairs)), self.state, self.adjoint)

    def unwind(self) -> Floats:
        slopes = np.zeros(self._angles.shape)
        self.table_slopes.fill(0)
        arrays = self._angles, self.tables, self.state, self.adjoint, self.table_slopes
        matchings.undo(*self._schedule, self._pairs, self._members, *arrays, slopes)
        for (form, coupled), table in zip(self._basis.forms, self._split(self.table_slopes), strict=False):
            matchings.unfill_table(form, coupled, self._members, table, slopes)
        return self._gather(slopes)

    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        return array.reshape(self._basis.size, 1, 2, -1).transpose(3, 0, 1, 2)[: self._count]

    def _split(self, tables: NDArray[Any]) -> NDArray[Any]:
        return tables.reshape(-1, self._basis.size, *self._lanes)

    def _spread(self, columns: Floats, rows: int) -> NDArray[Any]:
        spread = np.zeros((rows, self._plan.instances), dtype=self._plan.dtype)
        spread[: len(columns), : self._count] = columns
        return spread.reshape(rows, *self._lanes)

    def _gather(self, spread: Floats) -> Floats:
        return spread.reshape(len(spread), -1)[:, : self._count]
