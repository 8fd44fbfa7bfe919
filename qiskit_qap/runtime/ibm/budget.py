"""The budget of QPU time."""

from __future__ import annotations

import logging
import time
from collections.abc import Sequence
from datetime import datetime
from math import ceil, inf
from statistics import median_high
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from qiskit.exceptions import QiskitError

from qiskit_qap.runtime.ibm.limits import MARGIN, MAX_SECONDS, billed_seconds
from qiskit_qap.runtime.ibm.polling import polls
from qiskit_qap.runtime.ibm.pricing import Request, shot_seconds
from qiskit_qap.support import RunError

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_ibm_runtime import RuntimeJobV2

    from qiskit_qap.runtime.ibm.record import Attempt

logger = logging.getLogger(__name__)

# A job's time limit is this many estimates, if the budget has room.
_HEADROOM = 8
# How long a request waits for the usage of earlier jobs, if it has too little room without.
_USAGE_WAIT_SECONDS = 300.0
# A job that was billed far more than its estimate was slow or very large, and says little about the next.
_LARGEST_SURCHARGE = 10

Jobs = Sequence[Sequence[Request]]

_BUDGETS: WeakKeyDictionary[BackendV2, QpuBudget] = WeakKeyDictionary()


class QpuBudget:
    """The account of all jobs that one backend object has run or resumed.

    A job counts with the most that it can have cost, until the service has reported its usage. So the charge
    stays within the budget however late the reports come, and however poor the estimates are. A simulated
    device has no jobs, and its requests count with their estimates.
    """

    def __init__(self) -> None:
        self._attempts: dict[str, Attempt] = {}
        self._unreported: dict[str, RuntimeJobV2] = {}
        self._estimates: dict[int, float] = {}
        self._partial: dict[str, float] = {}

    @classmethod
    def of(cls, backend: BackendV2) -> QpuBudget:
        """The budget that ``backend`` carries, so that all circuits on it draw on the same seconds."""
        return _BUDGETS.setdefault(backend, cls())

    @property
    def spent(self) -> float:
        """The reported QPU time of the jobs, or the most that it can be where there is no report yet."""
        return sum(attempt.seconds for attempt in list(self._attempts.values())) + sum(
            self._estimates.values()
        )

    @property
    def surcharge(self) -> int:
        """The seconds by which the latest jobs were billed more than their estimates."""
        excesses = []
        for tag, attempt in list(self._attempts.items()):
            excess = (attempt.seconds if attempt.reported else self._partial.get(tag, 0)) - attempt.estimate
            # The usage of a job that was cut short, or whose report is pending, is only a lower bound.
            if attempt.estimate and (excess > 0 or (attempt.reported and attempt.state == "done")):
                excesses.append(max(ceil(excess), 0))
        return min(median_high(excesses[-3:] or [0]), _LARGEST_SURCHARGE)

    def prices(self, jobs: Jobs, margin: float = 1.0) -> list[int]:
        """The whole seconds that each job should cost, if its shots take ``margin`` times their estimate."""
        surcharge = self.surcharge
        return [billed_seconds(margin * shot_seconds(job)) + surcharge for job in jobs]

    def left(self, seconds: float, wanted: float, deadline: float = inf) -> float:
        """What a plan can count on, of a budget of ``seconds``.

        If ``wanted`` is certain to be left, pending jobs count with their likely cost. Otherwise this waits
        for their reports, and those that do not come count with their bounds.
        """
        for _ in polls(min(deadline, time.monotonic() + _USAGE_WAIT_SECONDS)):
            for tag, job in list(self._unreported.items()):
                self.settle(self._attempts[tag], job)
            if seconds - self.spent >= wanted or not self._unreported:
                surcharge, pending = self.surcharge, [self._attempts[tag] for tag in list(self._unreported)]
                spare = [each.seconds - each.estimate - surcharge for each in pending if each.estimate]
                return seconds - self.spent + sum(max(each, 0) for each in spare)
        return seconds - self.spent

    def charge_estimate(self, request: int, jobs: Jobs, seconds: float) -> None:
        """Enter a simulated request. A repeated one is free, since a real device's record would answer it.

        Raises:
            RunError: If a real device would not send its jobs under a budget of ``seconds``.
        """
        if request not in self._estimates:
            self.time_limits(jobs, seconds)
            self._estimates[request] = sum(self.prices(jobs))

    def count(self, attempt: Attempt) -> None:
        """Enter a job. One that was read from the record again takes over the usage known by now."""
        known = self._attempts.get(attempt.tag)
        if known is not None and known.reported:
            attempt.seconds, attempt.reported = known.seconds, True
        self._attempts[attempt.tag] = attempt

    def settle(self, attempt: Attempt, job: RuntimeJobV2) -> None:
        """Read the usage of a job that has ended. If it is pending, it is read again before the next job."""
        self._unreported[attempt.tag] = job
        try:
            metrics = job.metrics()
        except QiskitError as error:
            logger.info("The usage of job %s could not be read: %s", attempt.job_id, error.message)
            return
        usage, times = metrics.get("usage") or {}, metrics.get("timestamps") or {}
        seconds = usage.get("qpu_charge_time_seconds")
        if usage.get("status", "pending") != "pending" and seconds is not None:
            attempt.seconds, attempt.reported = float(seconds), True
            self._unreported.pop(attempt.tag, None)
        elif job.done():
            self._partial[attempt.tag] = partial = seconds or 0
            if partial >= attempt.estimate - 1 > 0:
                # The charge so far looks complete. IBM does not promise that, so it counts twice.
                attempt.seconds = max(min(attempt.seconds, 2 * partial), partial)
            if times.get("running") and times.get("finished"):
                # A job cannot have held the QPU for longer than it ran.
                ran = datetime.fromisoformat(times["finished"]) - datetime.fromisoformat(times["running"])
                attempt.seconds = min(attempt.seconds, ceil(ran.total_seconds()) + 1)

    def time_limits(self, jobs: Jobs, seconds: float, deadline: float = inf) -> list[int]:
        """Limits for the service to enforce on new jobs, which keep the account within ``seconds``.

        Raises:
            RunError: If what is left does not cover the estimates and their margin.
        """
        # A job with a tight limit may be cancelled, so it waits for reports that could give it more room.
        if (need := sum(self.prices(jobs, MARGIN))) <= seconds - self.spent + self._held:
            self.left(seconds, 2 * need, deadline)
        needs, left, held = self.prices(jobs, MARGIN), seconds - self.spent, self._held
        if sum(needs) > left:
            pending = f" {held:.0f} s are held for jobs whose usage IBM has yet to report." if held else ""
            raise RunError(
                f"The next jobs need up to {sum(needs):,} s of QPU time, and {max(left, 0):.0f} s of the "
                f"budget of {seconds:g} s are left. They were not submitted.{pending} To go on, run again "
                "with the same seed and a higher qpu_seconds (--qpu-seconds): finished jobs are reused."
            )
        stretch = min(left / sum(needs), _HEADROOM)
        return [min(int(need * stretch), MAX_SECONDS) for need in needs]

    @property
    def _held(self) -> float:
        return sum(self._attempts[tag].seconds for tag in list(self._unreported))
