"""Keeps Ctrl-C out of the short steps that cannot survive it."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def ctrl_c_postponed() -> Iterator[None]:
    """A Ctrl-C inside this block takes effect at its end."""
    # Only the main thread runs signal handlers, and only a handler in Python raises an exception.
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    received: list[int] = []
    signal.signal(signal.SIGINT, lambda number, frame: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if received:
            handler(signal.SIGINT, None)
