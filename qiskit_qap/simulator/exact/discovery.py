"""Finds the basis states that a circuit can reach, by following it step by step.

Each state gets a row. A rotation pairs rows, and adds one for a partner that has none yet. A flip moves no
amplitude, but changes the bit strings that the rows stand for. So the states in the middle of a CX ladder
cost nothing, and a gate pairs only the states that the gates before it can have filled. A *frame* is one
assignment of bit strings to the rows, and lasts from one flip to the next.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator import memory
from qiskit_qap.simulator.exact.labels import GrowingLabels, find, label_of, members_of
from qiskit_qap.simulator.exact.observables import Observable
from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Diagonal,
    Evolution,
    Flip,
    LoweredCircuit,
    Phase,
    join_local,
    without_ry,
)
from qiskit_qap.simulator.exact.state_count import least_reached
from qiskit_qap.simulator.kernels.reachable_sweeps import Schedule
from qiskit_qap.simulator.kernels.records import EVOLUTION, PHASE, RX, Pass, as_records

_Rows = NDArray[np.uint32]

# Once the search has found this many states, it estimates their final number before it goes on.
_SMALL = 1 << 17
# Rows are numbered in 32 bits.
_MOST_ROWS = 1 << 30
# A state takes memory for each word of its label, which is held by row and by qubit, and for its amplitudes.
_BYTES_PER_WORD, _BYTES_PER_ROW = 32, 48
# How many flips are remembered, so that later ones can cancel them.
_RECENT_FLIPS = 256


class TooManyStatesError(Exception):
    """The circuit reaches at least ``count`` states, which is more than was allowed or fits in memory."""

    def __init__(self, count: int, needed_bytes: int, available_bytes: int) -> None:
        self.count, self.needed_bytes, self.available_bytes = count, needed_bytes, available_bytes


class Discovery:
    """The states that ``program`` reaches, if there are no more than ``most``.

    Attributes:
        labels: The final bit string of each row. The start is in row 0.
        members: For each row, how many qubits read 1 in the end, and then those qubits.
        schedule: The passes and their lists of rows, for the kernels.
        rows_changed: How many rows the passes change in all.
        evolutions: The Hamiltonian of each evolution, by its pass's ``listing``.
        table_forms: The form behind each table. A form needs a table for each frame in which it is used.
        table_members: The members of the rows in each table's frame.
    """

    def __init__(self, program: LoweredCircuit, most: int) -> None:
        self._program, self._most = program, min(most, _MOST_ROWS)
        self._states = GrowingLabels(program.width, program.start)
        self._lists: list[_Rows] = [np.empty(0, dtype=np.uint32)]
        self._list_numbers: dict[tuple[Any, ...], int] = {}
        self.rows_changed, self._listed, self._checked_bytes, self._estimated = 0, 0, 0, False
        self._flips: list[Flip] = []
        self._recent: tuple[Flip, ...] = ()
        self._frames: dict[tuple[int, tuple[Flip, ...]], int] = {(0, ()): 0}
        self._era = self._frame = 0
        self._table_numbers: dict[tuple[int, int], int] = {}
        self._flips_before_frame: dict[int, int] = {}
        self.evolutions: list[Observable] = []
        self._hamiltonians: dict[tuple[Any, ...], Observable] = {}
        passes = as_records(self._passes())
        self.labels = self._states.labels.copy()
        ends = np.cumsum([0, *map(len, self._lists)])
        sweeps, chunks = join_local(passes["kind"] != EVOLUTION), np.array([0, len(self.labels)])
        bounds = np.column_stack([ends[:-1], ends[1:]])
        self.schedule = Schedule(passes, sweeps, chunks, bounds, np.concatenate(self._lists))
        self.members = members_of(self.labels, program.width)
        members = self._members_by_frame()
        self.table_forms = [form for form, _ in self._table_numbers]
        self.table_members = [members[frame] for _, frame in self._table_numbers]

    def _passes(self) -> Iterator[Pass]:
        for step in without_ry(self._program):
            if isinstance(step, Flip):
                self._states.flip(step.target, step.ones, step.zeros)
                self._enter_frame(step)
            elif isinstance(step, Diagonal):
                self._flips_before_frame[self._frame] = len(self._flips)
                numbers = self._table_numbers
                terms = ((numbers.setdefault((t, self._frame), len(numbers)), a) for t, a in step.terms)
                self.rows_changed += self._states.count
                yield Diagonal(tuple(terms)).as_pass(reached=self._states.count)
            elif isinstance(step, Evolution):
                self.evolutions.append(self._closed_under(step))
                yield Pass(EVOLUTION, (step.angle,), listing=len(self.evolutions) - 1)
            elif rows := len(self._lists[number := self._list_number(step)]):
                self.rows_changed += rows
                yield Pass(PHASE if isinstance(step, Phase) else RX, (step.angle,), listing=number)

    def _closed_under(self, step: Evolution) -> Observable:
        """Add states until the step's Hamiltonian leads to no more, and return it on those."""
        states = self._states
        while (key := (step.terms, self._frame, states.count)) not in self._hamiltonians:
            hamiltonian = Observable(self._program.evolutions[step.terms], states.count, states.labels.copy())
            self._check_room(states.count, extra=hamiltonian.nbytes)
            found = np.unique(np.vstack([states.labels[:0], *hamiltonian.reached()]), axis=0)
            if not len(found):
                self._hamiltonians[key] = hamiltonian
            states.extend(found)
        self.rows_changed += len(step.terms) * states.count
        return self._hamiltonians[key]

    def _list_number(self, step: ControlledRX | Phase) -> int:
        """Which list holds the step's rows. Equal gates in other blocks share it."""
        gate = self._frame, step.ones, step.zeros, isinstance(step, Phase) or (step.target, step.partners)
        number = self._list_numbers.setdefault((gate, self._states.count), len(self._lists))
        if number == len(self._lists):
            rows = (
                self._states.select(step.ones, step.zeros) if isinstance(step, Phase) else self._pairs(step)
            )
            self._lists.append(rows)
            self._listed += len(rows)
            self._check_room(self._states.count)
        return number

    def _pairs(self, step: ControlledRX) -> _Rows:
        flipped, ones, zeros = {step.target, *step.partners}, set(step.ones), {step.target, *step.zeros}
        lows = self._states.select(ones, zeros)
        highs = self._states.select(ones - flipped | zeros & flipped, zeros - flipped | ones & flipped)
        if not len(lows) + len(highs):
            return lows
        change = label_of(flipped, self._states.words)
        found = find(self._states.take(highs), self._states.take(lows) ^ change)
        single = np.ones(len(highs), dtype=bool)
        single[found[found >= 0]] = False
        lonely = np.concatenate([lows[found < 0], highs[single]])
        pairs = np.empty((len(lows) + np.count_nonzero(single), 2), dtype=np.uint32)
        matched = len(pairs) - len(lonely)
        pairs[:matched, 0], pairs[:matched, 1] = lows[found >= 0], highs[found[found >= 0]]
        if len(lonely):
            self._check_room(self._states.count + len(lonely))
            # RX is symmetric, so the new state can come second whichever way its target reads.
            pairs[matched:, 0], pairs[matched:, 1] = lonely, self._states.count + np.arange(len(lonely))
            self._states.extend(self._states.take(lonely) ^ change)
        return pairs.ravel()

    def _enter_frame(self, flip: Flip) -> None:
        """Cancel the flip against an earlier one that it commutes back to, so a returning frame is known."""
        self._flips.append(flip)
        recent = self._recent
        self._recent = (*recent, flip)
        for position in reversed(range(len(recent))):
            other = recent[position]
            if other == flip:
                self._recent = recent[:position] + recent[position + 1 :]
            if (
                other == flip
                or other.target in flip.ones + flip.zeros
                or flip.target in other.ones + other.zeros
            ):
                break
        if len(self._recent) > _RECENT_FLIPS:
            self._era, self._recent = self._era + 1, ()
        self._frame = self._frames.setdefault((self._era, self._recent), len(self._frames))

    def _members_by_frame(self) -> dict[int, NDArray[Any]]:
        """Flips undo themselves, so going back through them gives the labels of all rows at earlier times."""
        members, done = {self._frame: self.members}, len(self._flips)
        for frame, flips in sorted(self._flips_before_frame.items(), key=lambda item: -item[1]):
            if frame not in members:
                self._check_room(len(self.labels), extra=len(members) * self.members.nbytes)
                for flip in reversed(self._flips[flips:done]):
                    self._states.flip(flip.target, flip.ones, flip.zeros)
                members[frame], done = members_of(self._states.labels, self._program.width), flips
        return members

    def _check_room(self, rows: int, extra: int = 0) -> None:
        per_row = _BYTES_PER_ROW + _BYTES_PER_WORD * self._states.words
        if rows > _SMALL and not self._estimated:
            self._estimated = True
            available = memory.available_bytes()
            room = min(self._most, available // per_row)
            if (least := least_reached(self._program, room)) > room:
                raise TooManyStatesError(least, least * per_row, available)
        # A listed row takes 4 bytes, and 4 more for a moment when all lists are joined.
        needed = rows * per_row + 8 * self._listed + extra
        if rows > self._most:
            raise TooManyStatesError(rows, needed, memory.available_bytes())
        if needed > max(self._checked_bytes, _SMALL * per_row):
            self._checked_bytes = needed + needed // 16
            if needed > (available := memory.available_bytes() + 4 * self._listed):
                raise TooManyStatesError(rows, needed, available)
