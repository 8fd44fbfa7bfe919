"""The partial matchings: what constraint layers reach, listed by rule where other circuits need a search."""

from __future__ import annotations

from functools import cached_property, lru_cache
from math import comb, factorial, isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.exact.labels import Labels, label_of, pack, words_for
from qiskit_qap.simulator.exact.program import ControlledRX, Diagonal, LoweredCircuit, Phase, Step, join_local
from qiskit_qap.simulator.exact.reachable_basis import ReachableBasis
from qiskit_qap.simulator.kernels.reachable_sweeps import Schedule
from qiskit_qap.simulator.kernels.records import PHASE, RX, Pass, as_records
from transpile_passes.layers import conflicts

# A chunk of about this many amplitudes stays in the second-level cache, with its adjoint and its tables.
_CHUNK_AMPLITUDES = 1 << 15
# A state that fits that cache whole is cut into chunks of this size, which stay in the first-level cache.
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


class MatchingBasis(ReachableBasis):
    """The reachable basis without its search. The states are listed at their first use, once for each n."""

    name = "matchings"

    def __init__(self, program: LoweredCircuit) -> None:
        self.program, self.n = program, isqrt(program.width)
        self.size = count_matchings(self.n)
        self.shared_bytes = 8 * self.n**2 * count_matchings(self.n - 1) + (4 * self.n + 24) * self.size
        self._schedules: dict[int, Schedule] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy shares the list of states, or lists them again."""
        return MatchingBasis, (self.program,)

    @cached_property
    def labels(self) -> Labels:  # type: ignore[override]
        return _listing(self.n).labels

    @cached_property
    def members(self) -> NDArray[Any]:  # type: ignore[override]
        return _listing(self.n).members

    @cached_property
    def table_members(self) -> list[NDArray[Any]]:  # type: ignore[override]
        return [self.members] * len(self.program.forms)

    @cached_property
    def start(self) -> int:  # type: ignore[override]
        return int((self.labels == label_of(self.program.start, self.labels.shape[1])).all(axis=1).argmax())

    def schedule(self, instances: int) -> Schedule:
        if instances not in self._schedules:
            fits = self.size * instances <= _CHUNK_AMPLITUDES
            amplitudes = _SMALL_CHUNK_AMPLITUDES if fits else _CHUNK_AMPLITUDES
            self._schedules[instances] = self.schedule_in_chunks(amplitudes // instances)
        return self._schedules[instances]

    def schedule_in_chunks(self, rows: int) -> Schedule:
        """The schedule for chunks of about so many rows, whose matchings agree on the first places."""
        n, listing = self.n, _listing(self.n)
        fixed = next(k for k in range(n + 1) if count_matchings(n - k) <= rows)
        later_places = label_of(range(fixed * n, n * n), self.labels.shape[1])
        chunks = np.append(np.flatnonzero(~(self.labels & later_places).any(axis=1)), self.size)
        passes, phases = [], dict[tuple[int, ...], int]()
        for step in self.program.steps:
            if isinstance(step, ControlledRX):
                passes.append(Pass(RX, (step.angle,), target=step.target, listing=step.target))
            elif isinstance(step, Phase):
                passes.append(
                    Pass(PHASE, (step.angle,), listing=phases.setdefault(step.ones, n * n + len(phases)))
                )
            elif isinstance(step, Diagonal):
                passes.append(step.as_pass(reached=self.size))
        # A pair belongs to the chunk of its second row, the one with the vertex.
        bounds = [
            2 * np.searchsorted(pairs[:, 1], chunks) + v * pairs.size for v, pairs in enumerate(listing.pairs)
        ]
        lists = [listing.pairs.ravel()]
        for ones in phases:
            with_first = listing.pairs[min(ones), :, 1]
            lists.append(with_first[(listing.members[with_first, 1:] == max(ones)).any(axis=1)])
            bounds.append(bounds[-1][-1] + np.searchsorted(lists[-1], chunks))
        records = as_records(passes)
        sweeps = join_local((records["kind"] != RX) | (records["target"] >= fixed * n))
        return Schedule(
            records, sweeps, chunks, np.array(bounds), np.concatenate(lists) if phases else lists[0]
        )


class _Listing:
    """All partial matchings, in the lexicographic order of the items at the places, with none first.

    Attributes:
        labels: Each row's bit string.
        members: Each row's number of vertices, and then those vertices.
        pairs: ``[vertex, k]``, a row to which the vertex can be added, and the row that results.
    """

    def __init__(self, n: int) -> None:
        # Column `place` of `items` counts the items from 1, and holds 0 for none.
        items, taken = np.zeros((1, 0), dtype=np.uint8), np.zeros((1, n + 1), dtype=bool)
        self.labels = np.zeros((1, words_for(n * n)), dtype=np.uint64)
        for place in range(n):
            parents, choices = np.nonzero(~taken)
            items, taken = np.column_stack([items[parents], choices.astype(np.uint8)]), taken[parents]
            taken[np.arange(len(taken)), choices] = choices > 0
            added = pack(np.eye(n + 1, n * n, place * n - 1, dtype=bool), self.labels.shape[1])
            added[0] = 0
            self.labels = self.labels.take(parents, axis=0) | added.take(choices, axis=0)

        self.members = np.zeros((len(items), n + 1), dtype=np.uint8)
        self.pairs = np.empty((n * n, count_matchings(n - 1), 2), dtype=np.uint32)
        free = np.ascontiguousarray(~taken.T[1:])
        for place, column in enumerate(np.ascontiguousarray(items.T)):
            for item in range(n):
                vertex = place * n + item
                # Adding one vertex keeps the matchings' order, so the rows without it and with it line up.
                self.pairs[vertex, :, 0] = np.flatnonzero((column == 0) & free[item])
                self.pairs[vertex, :, 1] = rows = np.flatnonzero(column == item + 1)
                self.members[rows, 0] += 1
                self.members[rows, self.members[rows, 0]] = vertex


_listing = lru_cache(maxsize=4)(_Listing)
