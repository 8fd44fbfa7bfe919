"""Recognising a search in a job record of version 1 or 2, which holds its jobs but not its plan."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from math import ceil

from qiskit_qap.runtime.ibm.limits import Part
from qiskit_qap.runtime.ibm.record import Entry

# Release 0.2.0 planned with these numbers, so they must not follow those of today's plans.
_JOB_OVERHEAD_SECONDS, _MARGIN, _MOST_SUBPROBLEMS = 2.0, 1.25, 250_000


def released_subproblems(
    entries: Sequence[Entry],
    first_key: Callable[[int], str],
    subproblems: int | None,
    rounds: int | None,
    qpu_seconds: float,
) -> int | None:
    """The number of sub-problems with which a search repeats the jobs that an earlier release recorded.

    Args:
        entries: Those of the record that have the search's backend, settings and shots.
        first_key: The key of the search's first request, if it poses so many sub-problems in all.
        subproblems: As the user gave them.
        rounds: As the user gave them.
        qpu_seconds: The budget.

    Returns:
        The number, or ``None`` if the search is a new one.

    Raises:
        ValueError: If the record holds jobs of an earlier release that no run has claimed. They may belong to
            this search, which would then pay for them again.
    """
    first_key = cache(first_key)
    released = [entry for entry in entries if any(attempt.tiling is None for attempt in entry.attempts)]
    for entry in released:
        planned = subproblems or _filling_the_budget(entry.parts[0], rounds, qpu_seconds)
        if entry.folder.name.startswith(first_key(planned)):
            return planned
    for entry in released:
        if entry.is_from_earlier_release():
            raise ValueError(
                f"{entry.folder.parent} holds jobs of a search from an earlier release, which this search "
                "does not repeat, so nothing was sent. To resume that search, give the same problem, seed, "
                "qpu_seconds and other options. If that fails, this release poses other sub-problems: finish "
                "it with the release that began it. For a new search, give another folder as job_record "
                "(--job-record)."
            )
    return None


def _filling_the_budget(recorded: Part, rounds: int | None, qpu_seconds: float) -> int:
    """The default of 0.2.0: the most sub-problems whose jobs fit the budget, at a recorded job's price."""
    seconds_each = (recorded.seconds - _JOB_OVERHEAD_SECONDS) / recorded.stop

    def too_many(subproblems: int) -> bool:
        jobs = min(rounds or round((2 * subproblems) ** (1 / 3)), subproblems)
        price = _JOB_OVERHEAD_SECONDS + ceil(subproblems / jobs) * seconds_each
        return (jobs - 1) * price + ceil(_MARGIN * price) > qpu_seconds

    return max(bisect_left(range(1, _MOST_SUBPROBLEMS + 1), True, key=too_many), 1)
