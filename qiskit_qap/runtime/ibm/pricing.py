"""How requests become jobs: large ones are split, and small ones of any circuits share one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from qiskit_qap.runtime.ibm.limits import Part, split_request

if TYPE_CHECKING:
    from qiskit_qap.runtime.driver import Driver
    from qiskit_qap.runtime.tiling import Tiling


class Request(NamedTuple):
    """Rows and shots of one circuit on a device's tiles. Within a job, it is one PUB."""

    driver: Driver
    tiling: Tiling

    def with_all_paid_shots(self) -> Request:
        """The request with any further shots that twirling makes the device take."""
        copies, each = self.driver.randomisations(self.tiling.repetitions)
        if (taken := copies * each) == self.tiling.repetitions:
            return self
        return self._replace(tiling=replace(self.tiling, shots=taken * self.tiling.slots, repetitions=taken))

    def part(self, rows: int, shots: int, repetitions: int | None = None) -> Request:
        """So many of its rows and shots, on the same tiles."""
        old = self.tiling
        if (rows, shots, repetitions or old.repetitions) == (old.rows, old.shots, old.repetitions):
            return self
        even = old.even and repetitions is None
        new = self.driver.tiling(rows, shots, tiles=len(old.qubits), even=even, repetitions=repetitions)
        return self._replace(tiling=new)

    def parts(self) -> list[Part]:
        """Its rows and shots in parts that each fit a job."""
        return split_request(
            self.tiling.rows,
            self.tiling.shots,
            lambda *counts: self.part(*counts).share_of_job,
            lambda *counts: self.part(*counts).seconds,
        )

    @property
    def seconds(self) -> float:
        """The QPU time of its shots."""
        copies, each = self.driver.randomisations(self.tiling.repetitions)
        return self.tiling.circuits * copies * each * self.driver.load(len(self.tiling.qubits)).seconds

    @property
    def share_of_job(self) -> float:
        """How much of a job's limits it takes."""
        copies, each = self.driver.randomisations(self.tiling.repetitions)
        return self.driver.load(len(self.tiling.qubits)).share_of_job(
            self.tiling.circuits, copies * each, copies
        )


def share_jobs(pubs: Sequence[Request]) -> list[list[Request]]:
    """The PUBs in their order, in as few jobs as fit. Those of one job must have equal repetitions."""
    jobs: list[list[Request]] = []
    for pub in pubs:
        together = [*jobs[-1], pub] if jobs else []
        choices = [
            [each.part(each.tiling.rows, each.tiling.shots, repetitions) for each in together]
            for repetitions in sorted({each.tiling.repetitions for each in together})
        ]
        if fitting := [job for job in choices if sum(each.share_of_job for each in job) <= 1]:
            jobs[-1] = min(fitting, key=shot_seconds)
        else:
            jobs.append([pub])
    return jobs


def jobs_for(requests: Sequence[Request]) -> list[list[Request]]:
    """The jobs that run all of ``requests``."""
    return share_jobs(
        [request.part(part.stop - part.start, part.shots) for request in requests for part in request.parts()]
    )


def shot_seconds(job: Sequence[Request]) -> float:
    """The QPU time of a job without its overhead."""
    return sum(pub.seconds for pub in job)
