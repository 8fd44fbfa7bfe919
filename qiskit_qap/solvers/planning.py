"""How many sub-problems a search poses by default, and in how many rounds."""

from __future__ import annotations

import math
from bisect import bisect_left
from typing import TYPE_CHECKING

from qiskit_qap.problems import TSP, Proposer, Traits
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import SolveCall
from qiskit_qap.support import announce_wait

if TYPE_CHECKING:
    from qiskit_qap.runtime import Executor

_FEWEST_SUBPROBLEMS, _MOST_SUBPROBLEMS, _SUBPROBLEMS_ON_A_BACKEND = 4_000, 250_000, 64
# Ends a run with the default budget if the model is far slower than the pretrained one.
_LONGEST_DEFAULT_RUN_SECONDS = 60


def plan_search(
    proposer: Proposer, traits: Traits, call: SolveCall, size: int, shots: int
) -> tuple[SearchBudget, int | None]:
    """The budget, and its rounds if they are to be few. The plan reads no clock, so that a run can resume."""
    subproblems, seconds, n = call.subproblems, call.time_limit, call.problem.size
    executor = _executor(proposer, size)
    on_device = executor is not None and executor.usage(1, shots) is not None
    if subproblems is None:
        if executor is not None and on_device:
            subproblems = _filling_the_budget(executor, shots, call.rounds)
        elif not traits.fast:
            # A time limit alone must not run up a bill.
            subproblems = _SUBPROBLEMS_ON_A_BACKEND
        elif seconds is None or call.rounds:
            wanted = n**3 // 2 if isinstance(call.problem, TSP) else n**4 // 4
            subproblems = min(max(wanted, _FEWEST_SUBPROBLEMS), _MOST_SUBPROBLEMS)
            seconds = seconds or _LONGEST_DEFAULT_RUN_SECONDS
    rounds = call.rounds
    if subproblems is not None:
        announce_simulation(proposer, call, size, subproblems, shots)
        if on_device or traits.paid:
            rounds = _rounds(subproblems, rounds)
    return SearchBudget(subproblems, seconds, call.clock), rounds


def announce_simulation(proposer: Proposer, call: SolveCall, size: int, circuits: int, shots: int) -> None:
    """Warn if a backend will take long to simulate the circuits, and no time limit cuts that short."""
    if call.time_limit is None and (executor := _executor(proposer, size)) is not None:
        announce_wait("Solving", executor.seconds(circuits, gradient=False, shots=shots), executor.faster_way)


def _executor(proposer: Proposer, size: int) -> Executor | None:
    """That of a circuit model on a backend."""
    on_backend = hasattr(proposer, "executor") and not proposer.traits.fast  # type: ignore[attr-defined]
    return proposer.executor(size) if on_backend else None  # type: ignore[attr-defined]


def _rounds(subproblems: int, wanted: int | None) -> int:
    """A job costs as much as 400 sub-problems before its first shot, so rounds widen as they multiply."""
    return min(wanted or round((2 * subproblems) ** (1 / 3)), subproblems)


def _filling_the_budget(executor: Executor, shots: int, wanted_rounds: int | None) -> int:
    """The most sub-problems whose jobs fit into ``qpu_seconds``, but at least one."""
    from qiskit_qap.runtime.ibm.limits import MARGIN

    def too_many(subproblems: int) -> bool:
        rounds = _rounds(subproblems, wanted_rounds)
        job = executor.usage(math.ceil(subproblems / rounds), shots) or 0.0
        # The last job is submitted only if its margin is left too.
        return (rounds - 1) * job + math.ceil(MARGIN * job) > executor.options.qpu_seconds

    return max(bisect_left(range(1, _MOST_SUBPROBLEMS + 1), True, key=too_many), 1)
