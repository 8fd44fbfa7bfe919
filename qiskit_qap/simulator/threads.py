"""Runs kernels side by side. They release the GIL, so plain threads do, and nothing clashes with torch's."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

import numba

from qiskit_qap.support import check_count

Task = TypeVar("Task")


def thread_count(wanted: int | None) -> int:
    """What a user asked for, or else all cores or ``NUMBA_NUM_THREADS``."""
    cores: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    return cores if wanted is None else check_count("threads", wanted)


def run_together(work: Callable[[int], None], threads: int) -> None:
    """Call ``work(0)`` to ``work(threads - 1)`` at the same time."""
    if threads == 1:
        work(0)
        return
    others = [_pool(os.getpid()).submit(work, thread) for thread in range(1, threads)]
    try:
        work(0)
    finally:
        wait(others)
    for other in others:
        other.result()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Kept, since a search calls for threads every millisecond. A forked process inherits none of them.

    It starts one only when none is idle, and has no limit, so that work which asks for more cannot deadlock.
    """
    return ThreadPoolExecutor(sys.maxsize)


def share_out(tasks: Iterable[Task], work: Callable[[int, Iterator[Task]], None], threads: int) -> None:
    """Call ``work`` in each thread, with its number and the tasks that no other has taken yet."""
    listed = list(tasks)
    pending = iter(listed)

    def run(thread: int) -> None:
        try:
            work(thread, pending)
        finally:
            # After an error or Ctrl-C, the other threads find nothing left to do.
            listed.clear()

    run_together(run, threads)
