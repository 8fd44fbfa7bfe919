"""Seeing one request's jobs through, so that no result is lost and nothing is sent twice."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from functools import partial
from http import HTTPStatus
from math import inf

from qiskit.exceptions import QiskitError
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_ibm_runtime import Batch, IBMBackend, RuntimeJobV2, Session
from qiskit_ibm_runtime.exceptions import RuntimeJobNotFound
from qiskit_ibm_runtime.executor_sampler import SamplerV2
from qiskit_ibm_runtime.options_models import SamplerOptions

from qiskit_qap.runtime.driver import read_bits
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.limits import Part
from qiskit_qap.runtime.ibm.polling import http_status, patiently, polls
from qiskit_qap.runtime.ibm.record import TAG_LENGTH, Attempt, Entry
from qiskit_qap.runtime.options import Options
from qiskit_qap.support import RunError

logger = logging.getLogger(__name__)

# Two threads must not both be granted what is left of a budget.
_SUBMITTING = threading.Lock()


class Jobs:
    """The jobs of one entry of the record. Each change of state is stored before the next step."""

    def __init__(self, backend: IBMBackend, entry: Entry, options: Options, chosen: SamplerOptions) -> None:
        self._backend, self._entry, self._options, self._chosen = backend, entry, options, chosen
        self._budget = QpuBudget.of(backend)
        self._deadline = time.monotonic() + (options.timeout or inf)
        self._open: dict[str, RuntimeJobV2] = {}

    def resume(self) -> None:
        """Find the jobs that an earlier run left open, and store those that have ended since."""
        for attempt in self._entry.attempts:
            self._budget.count(attempt)
        for attempt in self._entry.attempts:
            if attempt.state == "submitting":
                self._find_by_tag(attempt)
            elif attempt.state == "done" and self._entry.has_shots(attempt.part):
                logger.info("Reusing the shots of job %s from %s.", attempt.job_id, self._entry.folder)
            elif attempt.state != "failed":
                self._find_by_id(attempt)
            if attempt.job_id and not attempt.reported and attempt.tag not in self._open:
                # Stored shots serve without the service, and the job then counts as it is recorded.
                with suppress(QiskitError):
                    self._budget.settle(attempt, self._backend.service.job(attempt.job_id))
        for failure in self._collect():
            logger.info("%s It will be replaced.", failure)

    def submit(self, make_pub: Callable[[Part], SamplerPub]) -> None:
        """Send a job for each part that has none, in one batch, if the budget covers them all."""
        unsent = self._entry.unsent()
        if not unsent:
            return
        parts = [self._entry.parts[part] for part in unsent]
        with _SUBMITTING:
            estimates = [part.seconds for part in parts]
            limits = self._budget.time_limits(estimates, self._options.qpu_seconds, self._deadline)
            pubs = [make_pub(part) for part in parts]
            with self._mode() as mode:
                for part, pub, limit in zip(unsent, pubs, limits, strict=True):
                    self._send(mode, pub, Attempt(part, min(limit, self._chosen.max_execution_time or limit)))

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
                f"{' '.join(failures)} The results so far are in {self._entry.folder}. Run again with "
                "the same seed to resume: only a job that failed or was cancelled is replaced."
            )

    def _mode(self) -> AbstractContextManager[Session]:
        """The session or batch that the caller has open, which stays open, or else a batch of our own."""
        try:
            session = SamplerV2().mode
        except ValueError:
            # A sampler without a mode raises unless a session or a batch is open.
            return closing(Batch(self._backend))
        if session.backend() != self._backend.name:
            raise ValueError(
                f"The open {type(session).__name__} is on {session.backend()}, and the circuit is for "
                f"{self._backend.name}, so nothing was sent."
            )
        return nullcontext(session)

    def _collect(self) -> list[str]:
        """Store the outcome of each open job that has ended, and describe those that failed."""
        failures = []
        for attempt in self._entry.attempts:
            job = self._open.get(attempt.tag)
            if job is None or not patiently(job.in_final_state, self._deadline):
                continue
            if job.done():
                self._store(attempt, job)
            elif job.cancelled():
                failures.append(f"Job {attempt.job_id} was cancelled.")
            else:
                # The client has no message if the network failed just as it fetched one.
                message = job.error_message() or f"Job {attempt.job_id} has failed"
                failures.append(" ".join(message.split()).rstrip(".") + ".")
            self._budget.settle(attempt, job)
            attempt.state = "done" if job.done() else "failed"
            self._entry.save()
            del self._open[attempt.tag]
        return failures

    def _send(self, mode: Session, pub: SamplerPub, attempt: Attempt) -> None:
        self._entry.attempts.append(attempt)
        self._entry.save()
        self._budget.count(attempt)
        options = self._chosen.model_copy(deep=True)
        options.max_execution_time = int(attempt.seconds)
        options.environment.job_tags = [*options.environment.job_tags, attempt.tag]
        self._adopt(attempt, SamplerV2(mode=mode, options=options).run([pub]))
        logger.info("Submitted job %s, recorded in %s.", attempt.job_id, self._entry.folder)

    def _adopt(self, attempt: Attempt, job: RuntimeJobV2) -> None:
        attempt.job_id, attempt.state = job.job_id(), "submitted"
        self._open[attempt.tag] = job
        self._entry.save()

    def _find_by_tag(self, attempt: Attempt) -> None:
        if found := patiently(partial(self._tagged_anywhere, attempt.tag), self._deadline):
            self._adopt(attempt, found[0])
            logger.info("Resuming job %s.", attempt.job_id)
        else:
            attempt.state, attempt.seconds, attempt.reported = "failed", 0.0, True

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
                f"{self._entry.folder} to run its circuits again."
            ) from None
        self._adopt(attempt, job)
        logger.info("Resuming job %s.", attempt.job_id)

    def _store(self, attempt: Attempt, job: RuntimeJobV2) -> None:
        result = patiently(job.result, self._deadline)
        if not result:
            raise RunError(
                f"Job {attempt.job_id} is done, but the service sent no result. Run again to fetch it."
            )
        shots = self._entry.parts[attempt.part].shots
        self._entry.save_shots(attempt.part, read_bits(result[0])[:, :shots])
