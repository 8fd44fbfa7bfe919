"""How many sub-problems a search poses by default, and in how many rounds."""

from __future__ import annotations

import math
from bisect import bisect_left

from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.search.effort import MOST_SUBPROBLEMS, default_subproblems
from qiskit_qap.solvers.shots import ShotSource

_SUBPROBLEMS_ON_A_BACKEND = 64
# The default budget suits the pretrained model. This limit ends the run of one that is far slower.
_LONGEST_DEFAULT_RUN_SECONDS = 60


def plan_search(source: ShotSource) -> tuple[SearchBudget, int | None]:
    """The budget, and the number of rounds, or ``None`` for many small ones.

    The plan reads no clock, so that a resumed run poses the same jobs.
    """
    call, on_device = source.call, source.affordable_batches(1) is not None
    subproblems, seconds, rounds = call.subproblems, call.time_limit, call.rounds

    def rounds_for(count: int) -> int:
        # A job's overhead costs as much as 400 sub-problems, so a larger budget mostly buys wider rounds.
        return min(call.rounds or round((2 * count) ** (1 / 3)), count)

    def too_costly(count: int) -> bool:
        return rounds_for(count) > (source.affordable_batches(math.ceil(count / rounds_for(count))) or 0)

    if subproblems is None:
        if on_device:
            subproblems = max(bisect_left(range(1, MOST_SUBPROBLEMS + 1), True, key=too_costly), 1)
        elif not source.traits.fast:
            # This holds under a time limit too, since a sampler may charge for each call.
            subproblems = _SUBPROBLEMS_ON_A_BACKEND
        elif seconds is None or rounds:
            subproblems = default_subproblems(call.problem)
            seconds = seconds or _LONGEST_DEFAULT_RUN_SECONDS
    if subproblems is not None:
        source.announce_simulation(subproblems)
        if on_device or source.traits.paid:
            rounds = rounds_for(subproblems)
    return SearchBudget(subproblems, seconds, call.clock), rounds
