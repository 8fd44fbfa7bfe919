"""Runs kernels side by side. They release the GIL, so plain threads do, and nothing clashes with torch's."""

import os
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numba

from qiskit_qap.support import check_count
from qiskit_qap.support.interrupts import ctrl_c_postponed

Task = TypeVar("Task")


def thread_count(wanted: int | None) -> int:
    """What a user asked for, or else all cores or ``NUMBA_NUM_THREADS``."""
    cores: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return cores if wanted is None else check_count("threads", wanted)


def share_out(tasks: Iterable[Task], work: Callable[[int, Task], None], threads: int) -> None:
    """Call ``work(thread, task)`` for each task, in whichever of the threads is free first."""
    if threads == 1:
        for task in tasks:
            work(0, task)
        return
    listed = list(tasks)
    pending = iter(listed)

    def take_tasks(thread: int) -> None:
        try:
            for task in pending:
                work(thread, task)
        finally:
            # After an error or Ctrl-C, the other threads find nothing left to do.
            listed.clear()

    others: list[Future[None]] = []
    try:
        # Ctrl-C inside the pool can leave a lock held or a thread unlisted, and Python then never exits.
        with ctrl_c_postponed():
            others = [_pool(os.getpid()).submit(take_tasks, thread) for thread in range(1, threads)]
        take_tasks(0)
    finally:
        with ctrl_c_postponed():
            listed.clear()  # Ctrl-C may have come before this thread took a task.
            # Asking for a thread's error waits until it has ended.
            errors = [other.exception() for other in others]
    for error in filter(None, errors):
        raise error


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """The threads of this process, kept because a search wants them every millisecond.

    A forked process inherits no threads, so it gets a pool of its own. The pool has no limit, so work that
    shares out more work cannot deadlock. It starts a thread only when none is idle.
    """
    return ThreadPoolExecutor(sys.maxsize)
