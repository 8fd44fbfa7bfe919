"""When a run must end: its clock, and its count of steps."""

from __future__ import annotations

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Tells the seconds since a run began.
Stopwatch = Callable[[], float]

#: A step may be begun if it should end no later than this after the time limit.
GRACE_SECONDS = 0.5


@contextmanager
def stopwatch() -> Iterator[Stopwatch]:
    """A clock that stands still while Numba compiles, so that a first run searches as long as any other."""
    from numba.core import event

    started = time.monotonic()
    with event.install_listener("numba:compiler_lock", event.TimingListener()) as compiling:
        yield lambda: time.monotonic() - started - (compiling.duration if compiling.done else 0.0)


class SearchBudget:
    """A number of steps, a time limit, or both.

    With both, ``fraction`` is the larger of the share of the steps that is used and the share of the limit's
    second half that has passed. So a run that fits its limit depends on the steps alone and is repeatable,
    and an anneal that does not fit still reaches its cold end in time.

    Attributes:
        steps: The most steps, or ``None`` if only the time limit ends the run.
        used: The steps so far.
        fraction: How much of the budget is spent. The run ends once it reaches 1.
    """

    def __init__(self, steps: int | None, seconds: float | None, clock: Stopwatch) -> None:
        self.steps, self.used, self.fraction = steps, 0, 0.0
        self._clock, self._deadline = clock, seconds or math.inf
        self._origin = seconds / 2 if steps and seconds else None
        self._last_spent, self._seconds_a_step, self._by_clock = clock(), 0.0, 0.0

    @property
    def ending(self) -> str:
        """Why a run that spent this budget stopped."""
        return "finished" if self.used == self.steps else "time limit"

    def allow(self, steps: int) -> int:
        """As many of ``steps`` as are left and as fit the time at the latest pace, but at least one."""
        seconds = self._deadline + GRACE_SECONDS - self._clock()
        if steps * self._seconds_a_step > seconds:
            steps = int(seconds / self._seconds_a_step) if seconds > 0 else 1
        return max(steps if self.steps is None else min(steps, self.steps - self.used), 1)

    def spend(self, steps: int) -> None:
        """Count ``steps``, and update ``fraction``."""
        self.used += steps
        now = self._clock()
        self._last_spent, self._seconds_a_step = now, (now - self._last_spent) / steps
        # The first steps include the loading of code, so they do not foretell how long the next will take.
        next_ends = now + (self._seconds_a_step if self.used > steps else 0.0)
        if self._origin is None:
            self._origin = now
        if now >= self._deadline or next_ends > self._deadline + GRACE_SECONDS:
            self._by_clock = 1.0
        else:
            self._by_clock = max(0, now - self._origin) / (self._deadline - self._origin)
        self.revise(self.steps)

    def revise(self, steps: int | None) -> None:
        """Set the number of steps in all, and update ``fraction``."""
        self.steps = steps
        self.fraction = max(self._by_clock, self.used / steps if steps else 0.0)

    def expected_total(self) -> int:
        """The steps that the whole run will take at its pace so far, or a huge number if that is unknown."""
        return round(self.used / self.fraction) if self.fraction else self.steps or sys.maxsize
