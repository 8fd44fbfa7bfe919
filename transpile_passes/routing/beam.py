"""Beam search for cheap and quick moves. States compete with those that have used as many gates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from transpile_passes.routing import moves, scoring
from transpile_passes.routing.agenda import Agenda, Integers
from transpile_passes.routing.moves import (
    CLOCK,
    HEAD,
    HOLDER,
    LOGGED,
    PAID,
    PROGRESS,
    SITE,
    SLOT,
    TOTALS,
    Patch,
    State,
)
from transpile_passes.routing.scoring import NO_CUTOFF, RING

# A SWAP is tried only if it helps one of so many next gates.
_REACH = 3
# After this many turns without progress only the oldest gate may ask for SWAPs, and so it must soon run.
_PATIENCE = 50
# The search goes on for so many turns after a first route is complete: one with more gates may be quicker.
_OVERTIME = 15
# The duration of an unfinished route is a guess, so its price counts the decay of at most this many qubits.
_TIMED_QUBITS = 10


class _Finish(NamedTuple):
    price: float
    logged: int
    turn: int
    rank: int


class BeamSearch:
    """One search.

    Args:
        agenda: The circuit.
        patch: The sites.
        width: How many states each turn keeps.
        zeroed: Whether a qubit is at zero until its first gate.
        tick_price: The price of the decay of all qubits during one tick.
    """

    def __init__(self, agenda: Agenda, patch: Patch, *, width: int, zeroed: bool, tick_price: float) -> None:
        self._agenda, self._patch, self._width, self._zeroed = agenda, patch, width, zeroed
        sites = len(patch.degree)
        self._pool = np.zeros((RING * width, TOTALS + 1, max(sites, LOGGED + 1)), np.int64)
        self._tick_price, self._child = tick_price, self._pool[0].copy()
        self._queue = scoring.Queue(
            np.zeros((RING, 4 * width), np.int64), np.zeros(RING, np.int64), np.full(RING, NO_CUTOFF)
        )
        self._lookahead = scoring.Lookahead.empty(patch)
        # Hashes of the states of all turns. Refusing repeats keeps the beam from circling in a local minimum.
        self._seen = np.zeros(256 * width + 1, np.int64)
        self._woken = np.zeros(len(agenda.cost) + sites + 3, np.int64)
        self._no_log = np.zeros((0, 2), np.int64)
        self._history = [np.zeros(0, np.int64)]

    def run(self, starts: Sequence[Integers]) -> tuple[Integers, Integers]:
        """The best of ``starts``, each of which gives every qubit's site, and the log of its route."""
        count = min(len(starts), self._width)
        for state, start in zip(self._pool[:count], starts, strict=False):
            self._begin(state, start, self._no_log)
        finishes: list[_Finish] = []
        turn, record, last_progress = 0, -1, 0
        while not finishes or turn <= finishes[0].turn + _OVERTIME:
            first = turn % RING * self._width
            if turn:
                count = self._admit(turn, first)
            if count:
                totals = self._pool[first : first + count, TOTALS]
                if (progress := totals[:, PROGRESS].max()) > record:
                    record, last_progress = progress, turn
                for rank in np.flatnonzero(totals[:, HEAD] == len(self._agenda.cost)):
                    price = totals[rank, PAID] + self._tick_price * self._pool[first + rank, CLOCK].max()
                    finishes.append(_Finish(price, totals[rank, LOGGED], turn, int(rank)))
                self._expand(turn, first, count, _REACH if turn - last_progress < _PATIENCE else 1)
            turn += 1
        return self._retrace(min(finishes), starts)

    def _begin(self, state: State, sites: Integers, log: Integers) -> None:
        count = len(sites)
        state[:] = 0
        state[SITE, :count] = sites
        state[HOLDER, sites] = self._woken[:count] = np.arange(count)
        state[SLOT, :count] = self._agenda.first_slot
        for qubit in range(count):
            moves.update_tail(self._agenda, state, qubit)
        moves.run_gates(self._agenda, self._patch, state, self._woken, count, log)

    def _admit(self, turn: int, first: int) -> int:
        queue, bucket = self._queue, turn % RING
        children = np.sort(queue.children[bucket, : queue.sizes[bucket]])
        queue.sizes[bucket], queue.cutoffs[bucket] = 0, NO_CUTOFF
        places = self._pool[first : first + self._width]
        scratch = self._seen, self._woken, self._no_log
        count: int = scoring.admit(
            self._agenda, self._patch, self._pool, places, children, self._zeroed, *scratch
        )
        self._history.append(children[:count].copy())
        return count

    def _expand(self, turn: int, first: int, count: int, reach: int) -> None:
        states = self._pool, first, count
        rules = self._zeroed, reach, min(_TIMED_QUBITS / len(self._patch.degree), 0.7) * self._tick_price
        scratch = self._child, self._woken, self._no_log
        scoring.expand(
            self._agenda, self._patch, *states, *rules, self._lookahead, self._queue, turn, *scratch
        )

    def _retrace(self, finish: _Finish, starts: Sequence[Integers]) -> tuple[Integers, Integers]:
        turn, rank, path = finish.turn, finish.rank, []
        while turn:
            parent, move = scoring.unpack(self._history[turn][rank])
            bucket, rank = divmod(parent, self._width)
            turn -= (turn - bucket) % RING
            path.append(move)
        pool, log = self._pool[:1], np.zeros((finish.logged, 2), np.int64)
        self._begin(pool[0], starts[rank], log)
        scratch = self._seen, self._woken, log
        for move in reversed(path):
            # Admitting one child replays one move. Calling make_move from here would compile it once more.
            scoring.admit(self._agenda, self._patch, pool, pool, np.array([move]), self._zeroed, *scratch)
        steps = log[:, moves.LOG_STEP]
        steps[steps >= 0] = self._agenda.source[steps[steps >= 0]]
        return starts[rank], log
