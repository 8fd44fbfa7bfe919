"""How many sub-problems a search poses by default, and in how many rounds."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from qiskit_qap.problems import QAP, SharesJobs, Workload
from qiskit_qap.solvers.budget import SearchBudget
from qiskit_qap.solvers.result import Round, SolveCall
from qiskit_qap.solvers.search.effort import default_subproblems
from qiskit_qap.solvers.shots import ShotSource

_SUBPROBLEMS_ON_A_BACKEND = 64
# The default budget suits the pretrained model. This limit ends the run of one that is far slower.
_LONGEST_DEFAULT_RUN_SECONDS = 60
# A job's overhead costs as much as about 2,000 sub-problems. A long search keeps its rounds at least this
# wide, and many searches together take further rounds where theirs would be wider than that.
_NARROWEST_ROUND, _WIDEST_ROUND = 500, 10_000


def search_budget(source: ShotSource) -> tuple[SearchBudget, int | None]:
    """The budget, and the number of rounds, or ``None`` for many small ones.

    On a device, :func:`shared_rounds` then revises a default budget before each round.
    """
    call, traits = source.call, source.traits
    subproblems, seconds, rounds = call.subproblems, call.time_limit, call.rounds
    if subproblems is None:
        if source.shares_jobs:
            subproblems = _needs_on_a_device(call.problem)[0]
        elif not traits.fast:
            # This holds under a time limit too, since a sampler may charge for each call.
            subproblems = _SUBPROBLEMS_ON_A_BACKEND
        elif seconds is None or rounds:
            subproblems = default_subproblems(call.problem)
            seconds = seconds or _LONGEST_DEFAULT_RUN_SECONDS
    if subproblems is not None:
        source.announce_simulation(subproblems)
        if traits.device or traits.paid:
            # Each round has an overhead, so a larger budget mostly buys wider rounds.
            rounds = min(rounds or round((2 * subproblems) ** (1 / 3)), subproblems)
    return SearchBudget(subproblems, seconds, call.clock), rounds


def shared_rounds(
    proposer: SharesJobs, searches: Sequence[ShotSource], wholes: Sequence[ShotSource]
) -> Iterator[list[Round]]:
    """Each search's share of each job on a device, in proportion to what its problem needs.

    The ``wholes`` are the problems that fit one circuit, which join the first job.
    """
    first = searches[0]
    needs, rounds = np.array([_needs_on_a_device(source.call.problem) for source in searches]).T
    total, extra = int(needs.sum()), Counter((source.size, source.asked_shots) for source in wholes)
    workload = Workload(
        repr([_identity(source.call) for source in (*searches, *wholes)]),
        first.size,
        first.asked_shots,
        len(searches),
        total,
        first.call.rounds or max(int(rounds.max()), min(total // _WIDEST_ROUND, 2 * int(rounds.max()))),
        [(size, count, shots) for (size, shots), count in extra.items()],
    )
    for width, rounds_left in proposer.plan_rounds(workload):
        shares = (1 + (width - len(searches)) * needs // total).tolist()
        yield [
            Round(share, source.work.subproblems + share * rounds_left)
            for source, share in zip(searches, shares, strict=True)
        ]


def _needs_on_a_device(problem: QAP) -> tuple[int, int]:
    """The sub-problems and the rounds beyond which a search gains little for the QPU time that it takes."""
    n = problem.size
    subproblems = min(round(1.3 * n**3), default_subproblems(problem))
    return subproblems, min((n + 1) // 2, max(subproblems // _NARROWEST_ROUND, 6))


def _identity(call: SolveCall) -> tuple[object, ...]:
    """The random numbers to come, the start, and what the problem makes of a few fixed assignments."""
    probes = np.random.default_rng(0).random((4, call.problem.size)).argsort()
    objectives = [f"{call.problem.objective(probe):.9g}" for probe in probes]
    return (
        call.rng.bit_generator.state,
        call.decode,
        None if call.start is None else list(call.start),
        objectives,
    )
