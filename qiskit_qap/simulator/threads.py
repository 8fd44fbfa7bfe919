"""Runs kernels side by side. They release the GIL, so plain threads do, and nothing clashes with torch's."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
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
    with ThreadPoolExecutor(threads - 1) as pool:
        others = [pool.submit(work, thread) for thread in range(1, threads)]
        work(0)
        for other in others:
            other.result()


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
