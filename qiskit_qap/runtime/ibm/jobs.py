"""Seeing requests' jobs through, so that no result is lost and nothing is sent twice."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import replace
from functools import partial
from http import HTTPStatus
from math import inf
from typing import Any, NamedTuple

from qiskit.exceptions import QiskitError
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_ibm_runtime import Batch, IBMBackend, RuntimeJobV2, Session
from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound
from qiskit_ibm_runtime.executor_sampler import SamplerV2
from qiskit_ibm_runtime.options_models import SamplerOptions

from qiskit_qap.runtime.driver import Runs, read_bits
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.limits import billed_seconds
from qiskit_qap.runtime.ibm.polling import http_status, is_rate_limit, patiently, polls
from qiskit_qap.runtime.ibm.pricing import Request, share_jobs, shot_seconds
from qiskit_qap.runtime.ibm.record import TAG_LENGTH, Attempt, Entry
from qiskit_qap.runtime.ibm.settings import randomisations
from qiskit_qap.runtime.options import Options
from qiskit_qap.support import RunError

logger = logging.getLogger(__name__)

# Two threads must not both be granted what is left of a budget.
_SUBMITTING = threading.Lock()


class Unsent(NamedTuple):
    """A part of an entry that needs a job, by its index, with its tiling and its rows."""

    entry: Entry
    part: int
    request: Request
    runs: Runs


class Jobs:
    """The jobs of some entries of the record. Each change of state is stored before the next step.

    A job that serves several entries has an attempt in each, all with the same tag.
    """

    def __init__(
        self, backend: IBMBackend, entries: Sequence[Entry], options: Options, chosen: SamplerOptions
    ) -> None:
        self._backend, self._entries, self._options, self._chosen = backend, entries, options, chosen
        self._budget = QpuBudget.of(backend)
        self._deadline = time.monotonic() + (options.timeout or inf)
        self._open: dict[str, RuntimeJobV2] = {}
        self._folders = ", ".join(str(entry.folder) for entry in entries)

    def resume(self) -> None:
        """Find the jobs that an earlier run left open, and store those that have ended since."""
        for _, attempt in self._attempts():
            self._budget.count(attempt)
        for entry, attempt in self._attempts():
            if attempt.tag in self._open:
                continue
            if attempt.state == "submitting":
                self._find_by_tag(attempt)
            elif attempt.state == "done" and entry.has_shots(attempt.part):
                logger.info("Reusing the shots of job %s from %s.", attempt.job_id, entry.folder)
            elif attempt.state != "failed":
                self._find_by_id(attempt)
            if attempt.job_id and not attempt.reported and attempt.tag not in self._open:
                # Stored shots serve without the service, and the job then counts as it is recorded.
                with suppress(QiskitError):
                    self._settle(attempt.tag, self._backend.service.job(attempt.job_id))
        for failure in self._collect():
            logger.info("%s It will be replaced.", failure)

    def submit(self, unsent: Sequence[Unsent], make_pub: Callable[[Request, Runs], SamplerPub]) -> None:
        """Send these parts in one batch of as few jobs as fit, if the budget covers them all."""
        jobs, parts = share_jobs([each.request for each in unsent]), iter(unsent)
        served = [[next(parts)._replace(request=request) for request in job] for job in jobs]
        with _SUBMITTING:
            limits = self._budget.time_limits(jobs, self._options.qpu_seconds, self._deadline)
            pubs = [[make_pub(each.request, each.runs) for each in job] for job in served]
            with self._mode() as mode:
                for job, own, own_pubs, limit in zip(jobs, served, pubs, limits, strict=True):
                    seconds = min(limit, self._chosen.max_execution_time or limit)
                    shared = Attempt(0, seconds, estimate=billed_seconds(shot_seconds(job)))
                    for pub, (entry, part, request, _) in enumerate(own):
                        entry.attempts.append(replace(shared, part=part, pub=pub, tiling=request.tiling))
                        entry.save()
                        self._budget.count(entry.attempts[-1])
                    self._send(mode, own_pubs, shared)

    def dry_run(self, pubs: Sequence[SamplerPub]) -> float:
        """The QPU time that IBM reports for a job of these PUBs on its mock of the device, free of charge."""
        sampler = SamplerV2(mode=self._backend, options=self._options_for(pubs))
        job = patiently(partial(sampler.run, pubs, dry_run=True), self._deadline)
        for _ in polls(self._deadline):
            if patiently(job.in_final_state, self._deadline):
                if not job.done():
                    raise RunError(f"The dry run failed. {_failure(job)}")
                if seconds := patiently(job.usage, self._deadline):
                    return float(seconds)
        raise RunError(f"The dry run {job.job_id()} gave no usage within {self._options.timeout:g} s.")

    def wait(self) -> None:
        """Store each job's shots as it finishes. A failure is raised only after the others have ended."""
        failures = []
        for _ in polls(self._deadline):
            failures += self._collect()
            if not self._open:
                break
        failures += [
            f"Job {job.job_id()} did not finish within {self._options.timeout:g} s, and was not cancelled."
            for job in self._open.values()
        ]
        if failures:
            raise RunError(
                f"{' '.join(failures)} The results so far are in {self._folders}. Run again with "
                "the same seed to resume: only a job that failed or was cancelled is replaced."
            )

    def _mode(self) -> AbstractContextManager[Session]:
        """The session or batch that the caller has open, which stays open, or else a batch of our own."""
        try:
            session = SamplerV2().mode
        except ValueError:
            # A sampler without a mode raises unless a session or a batch is open.
            return closing(patiently(partial(Batch, self._backend), self._deadline))
        if session.backend() != self._backend.name:
            raise ValueError(
                f"The open {type(session).__name__} is on {session.backend()}, and the circuit is for "
                f"{self._backend.name}, so nothing was sent."
            )
        return nullcontext(session)

    def _attempts(self, tag: str | None = None) -> list[tuple[Entry, Attempt]]:
        """Those of all jobs, or of the one with this tag."""
        return [
            (entry, each) for entry in self._entries for each in entry.attempts if tag in (None, each.tag)
        ]

    def _update(self, tag: str, **fields: Any) -> None:
        for entry, attempt in self._attempts(tag):
            vars(attempt).update(fields)
            entry.save()

    def _settle(self, tag: str, job: RuntimeJobV2, **fields: Any) -> None:
        attempt = self._attempts(tag)[-1][1]
        self._budget.settle(attempt, job)
        self._update(tag, seconds=attempt.seconds, reported=attempt.reported, **fields)

    def _collect(self) -> list[str]:
        """Store the outcome of each open job that has ended, and describe those that failed."""
        failures = []
        for tag, job in list(self._open.items()):
            if not patiently(job.in_final_state, self._deadline):
                continue
            if job.done():
                self._store(tag, job)
            else:
                failures.append(_failure(job))
            self._settle(tag, job, state="done" if job.done() else "failed")
            del self._open[tag]
        return failures

    def _options_for(self, pubs: Sequence[SamplerPub]) -> SamplerOptions:
        options = self._chosen.model_copy(deep=True)
        if options.twirling.shots_per_randomization == "auto":
            options.twirling.num_randomizations = randomisations(pubs[0].shots, options)[0]
        return options

    def _send(self, mode: Session, pubs: Sequence[SamplerPub], attempt: Attempt) -> None:
        options = self._options_for(pubs)
        options.max_execution_time = int(attempt.seconds)
        options.environment.job_tags = [*options.environment.job_tags, attempt.tag]

        def send() -> RuntimeJobV2:
            try:
                return SamplerV2(mode=mode, options=options).run(pubs)
            except QiskitError as error:
                # The client repeats a request after a server's error, so a refusal may follow a success.
                if is_rate_limit(error) and (found := self._search(attempt.tag)):
                    return found[0]
                raise

        job = patiently(send, self._deadline, is_rate_limit)
        self._adopt(attempt.tag, job)
        logger.info("Submitted job %s, recorded in %s.", job.job_id(), self._folders)

    def _adopt(self, tag: str, job: RuntimeJobV2) -> None:
        self._open[tag] = job
        self._update(tag, job_id=job.job_id(), state="submitted")

    def _find_by_tag(self, attempt: Attempt) -> None:
        if found := self._search(attempt.tag):
            self._adopt(attempt.tag, found[0])
            logger.info("Resuming job %s.", attempt.job_id)
        else:
            self._update(attempt.tag, state="failed", seconds=0.0, reported=True)

    def _search(self, tag: str) -> list[RuntimeJobV2]:
        return patiently(partial(self._tagged_anywhere, tag), self._deadline)

    def _tagged_anywhere(self, tag: str) -> list[RuntimeJobV2]:
        """The service searches only its active instance, which looking up another device may have changed."""
        found = self._tagged(tag, None)
        for instance in () if found else self._backend.service.instances():
            found = found or self._tagged(tag, instance["crn"])
        return found

    def _tagged(self, tag: str, instance: str | None) -> list[RuntimeJobV2]:
        search = partial(self._backend.service.jobs, instance=instance)
        try:
            return search(job_tags=[tag], limit=1)
        except QiskitError as error:
            if len(tag) <= TAG_LENGTH or http_status(error) != HTTPStatus.BAD_REQUEST:
                raise
        # Records of version 1 have longer tags, which the service may refuse as a filter.
        return [job for job in search(backend_name=self._backend.name, limit=None) if tag in (job.tags or ())]

    def _find_by_id(self, attempt: Attempt) -> None:
        try:
            job = patiently(partial(self._backend.service.job, attempt.job_id), self._deadline)
        except RuntimeJobNotFound:
            raise RunError(
                f"This account has no job {attempt.job_id}. Use the account that submitted it, or delete "
                f"{self._folders} to run its circuits again."
            ) from None
        self._adopt(attempt.tag, job)
        logger.info("Resuming job %s.", attempt.job_id)

    def _store(self, tag: str, job: RuntimeJobV2) -> None:
        result = patiently(job.result, self._deadline)
        if not result:
            raise RunError(
                f"Job {job.job_id()} is done, but the service sent no result. Run again to fetch it."
            )
        for entry, attempt in self._attempts(tag):
            shots = attempt.tiling.repetitions if attempt.tiling else entry.parts[attempt.part].shots
            entry.save_shots(attempt.part, read_bits(result[attempt.pub])[:, :shots])


def _failure(job: RuntimeJobV2) -> str:
    if job.cancelled():
        return f"Job {job.job_id()} was cancelled."
    # The client has no message if the network failed just as it fetched one.
    message = job.error_message() or f"Job {job.job_id()} has failed"
    return " ".join(message.split()).rstrip(".") + "."
