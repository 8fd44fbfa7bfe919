"""Fitting a search's rounds into a budget of QPU time, one job a round."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from itertools import count
from math import inf, sqrt
from pathlib import Path
from typing import TYPE_CHECKING

from qiskit_qap.problems import Workload
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.limits import MARGIN, largest
from qiskit_qap.runtime.ibm.pricing import Request, jobs_for
from qiskit_qap.runtime.ibm.record import load_plan, save_plan
from qiskit_qap.runtime.options import DEFAULT_SHOTS

if TYPE_CHECKING:
    from qiskit_qap.runtime.driver import Driver

# A round leaves a little of its last second free, since a slightly longer shot would cost a further one.
_SLACK = 1.03
# A round is planned only once so many times its price are certain to be left, or all reports are in.
_ROUNDS_IN_HAND = 3
# A short budget is still spread over so many rounds, so that the first cannot use up the share of the last.
_FEWEST_ROUNDS = 3


def plan_rounds(
    work: Workload, driver_for: Callable[[int], Driver], budget: QpuBudget | None, record: Path | None
) -> Iterator[tuple[int, int]]:
    """Each round's sub-problems, and the rounds left with it. Each is planned anew from the usage so far.

    Prices change with a calibration and reports come at any time. So each decision is stored in ``record``
    before its job is sent, and a resumed search repeats it. Without a ``budget``, the search has the whole of
    ``qpu_seconds`` to itself.
    """
    options, account = driver_for(work.size).options, budget or QpuBudget()
    ceiling, needed = options.qpu_seconds, max(work.subproblems // work.rounds, work.searches)
    # A round's width is its number of sub-problems. Without a budget, no account sees what the search spends,
    # so it adds up its own prices as `rehearsed`.
    width, rounds, rehearsed = needed, work.rounds, 0

    def price(width: int, margin: float = _SLACK, *, first: bool = False) -> int:
        """A round's seconds. The ``first`` also runs the problems that fit one circuit."""
        requests = [
            Request(driver := driver_for(size), driver.tiling(rows, shots or DEFAULT_SHOTS))
            for size, rows, shots in [(work.size, width, work.shots), *(work.extra if first else ())]
        ]
        return sum(account.prices(jobs_for(requests), margin))

    def decide(width: int, rounds: int, first: bool) -> tuple[int, int]:
        """The next round's width and the rounds left, given the last width and the rounds still wanted."""
        deadline = time.monotonic() + (options.timeout or inf)
        left = account.left(ceiling - rehearsed, _ROUNDS_IN_HAND * price(width, first=first), deadline)
        cheapest = price(work.searches)
        for_whole_problems = price(work.searches, first=first) - cheapest
        left -= for_whole_problems
        if rounds * price(width) > left:
            # Too little is left, so the rounds become fewer and narrower in equal measure.
            fewer = max(round(sqrt(rounds * max(left, 0) / price(width))), min(rounds, _FEWEST_ROUNDS))
            rounds = int(max(min(fewer, left // cheapest), 1))
        seconds = min(price(needed), left // rounds) + for_whole_problems
        # The round takes as many sub-problems as those whole seconds hold, up to twice what it needs.
        # A job is sent only if what is left also covers its margin.
        width = largest(
            2 * needed,
            lambda width: (
                price(width, first=first) <= seconds
                and price(width, MARGIN, first=first) <= left + for_whole_problems
            ),
        )
        return max(width, work.searches), rounds

    for done in count():
        planned = load_plan(record) if record else []
        if done < len(planned):
            width, rounds, _ = planned[done]
        else:
            if planned and ceiling > planned[-1][2]:
                # Under a higher budget, a search takes the rounds that it had to leave out.
                width, rounds = needed, max(rounds, work.rounds - done)
            if not rounds:
                return
            width, rounds = decide(width, rounds, not done)
            if record:
                # JSON has no infinity, so a budget without a limit is stored as a huge one.
                save_plan(record, [*planned, (width, rounds, min(ceiling, 1e18))])
        yield width, rounds
        rehearsed += 0 if budget else price(width, 1, first=not done)
        rounds -= 1
