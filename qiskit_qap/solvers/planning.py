"""How many sub-problems a search poses by default, and in how many rounds."""

from __future__ import annotations

import math
from bisect import bisect_left

from qiskit_qap.problems import TSP
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.shots import ShotSource

_FEWEST_SUBPROBLEMS, _MOST_SUBPROBLEMS, _SUBPROBLEMS_ON_A_BACKEND = 4_000, 250_000, 64
# The default budget suits the pretrained model. This limit ends the run of one that is far slower.
_LONGEST_DEFAULT_RUN_SECONDS = 60


def plan_search(source: ShotSource) -> tuple[SearchBudget, int | None]:
    """The budget, and the number of rounds, or ``None`` for many small ones.

    The plan reads no clock, so that a resumed run poses the same jobs.
    """
    call, on_device = source.call, source.affordable_batches(1) is not None
    subproblems, seconds, rounds, n = call.subproblems, call.time_limit, call.rounds, call.problem.size

    def rounds_for(count: int) -> int:
        # A job's overhead costs as much as 400 sub-problems, so a larger budget mostly buys wider rounds.
        return min(call.rounds or round((2 * count) ** (1 / 3)), count)

    def too_costly(count: int) -> bool:
        return rounds_for(count) > (source.affordable_batches(math.ceil(count / rounds_for(count))) or 0)

    if subproblems is None:
        if on_device:
            subproblems = max(bisect_left(range(1, _MOST_SUBPROBLEMS + 1), True, key=too_costly), 1)
        elif not source.traits.fast:
            # This holds under a time limit too, since a sampler may charge for each call.
            subproblems = _SUBPROBLEMS_ON_A_BACKEND
        elif seconds is None or rounds:
            wanted = n**3 // 2 if isinstance(call.problem, TSP) else n**4 // 4
            subproblems = min(max(wanted, _FEWEST_SUBPROBLEMS), _MOST_SUBPROBLEMS)
            seconds = seconds or _LONGEST_DEFAULT_RUN_SECONDS
    if subproblems is not None:
        source.announce_simulation(subproblems)
        if on_device or source.traits.paid:
            rounds = rounds_for(subproblems)
    return SearchBudget(subproblems, seconds, call.clock), rounds
