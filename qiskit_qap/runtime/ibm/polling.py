"""Asking the service again, at growing intervals."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import TypeVar

from qiskit.exceptions import QiskitError

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 10.0
# The client itself retries for only a few seconds.
_OUTAGE_SECONDS = 15 * 60.0
_NO_ANSWER = -1

Answer = TypeVar("Answer")


def polls(deadline: float) -> Iterator[None]:
    """Yield at once, and then after growing pauses, for the last time at the monotonic time ``deadline``."""
    pause = _FIRST_PAUSE_SECONDS
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        yield


def patiently(
    question: Callable[[], Answer], deadline: float, may_pass: Callable[[QiskitError], bool] | None = None
) -> Answer:
    """The service's answer, through any fault that ``may_pass``.

    By default those are all faults of the network, which suits only a call that is free to repeat.
    """
    for _ in polls(min(deadline, time.monotonic() + _OUTAGE_SECONDS)):
        try:
            return question()
        except QiskitError as error:
            if not (may_pass or _may_pass)(error):
                raise
            logger.info("The service did not answer, and is asked again: %s", error.message)
            fault = error
    raise fault


def http_status(error: BaseException | None) -> int | None:
    """The status of the failed request behind ``error``, which the client may have wrapped in another."""
    while error is not None and not hasattr(error, "status_code"):
        error = error.__context__
    return getattr(error, "status_code", None)


def is_rate_limit(error: QiskitError) -> bool:
    """Whether the service refused a request because too many came before it."""
    return http_status(error) == HTTPStatus.TOO_MANY_REQUESTS


def _may_pass(error: QiskitError) -> bool:
    status = http_status(error)
    return status is not None and (
        status in (_NO_ANSWER, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
        or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    )
