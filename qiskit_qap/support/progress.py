"""Progress on standard error: a bar in a terminal or a notebook, and a line now and then in a log."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

_SECONDS_BETWEEN_LINES = 3


@contextmanager
def progress_bar(show: bool | None) -> Iterator[Callable[[float, str], None]]:
    """A function that takes the share of the work that is done, and a description.

    With ``show=None``, a log gets its first line only once the work has taken a few seconds.
    """
    if show is False:
        yield lambda fraction, text: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # In a notebook, rich can draw a bar only with ipywidgets. Without them it takes the notebook for a
    # terminal, since the kernel sets FORCE_COLOR.
    console = Console(
        stderr=True, highlight=False, markup=False, force_jupyter=None if find_spec("ipywidgets") else False
    )
    if console.is_jupyter or console.file.isatty():
        with Progress(console=console, transient=True, refresh_per_second=4, redirect_stdout=False) as bar:
            task = bar.add_task("Starting", total=None)
            yield lambda fraction, text: bar.update(task, total=1, completed=fraction, description=text)
        return
    started = time.monotonic()
    due = started if show else started + _SECONDS_BETWEEN_LINES

    def log(fraction: float, text: str) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + max(_SECONDS_BETWEEN_LINES, (now - started) / 10)
            console.print(f"{fraction:4.0%}  {text}", soft_wrap=True)

    yield log
