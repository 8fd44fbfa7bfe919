"""A search's progress, for its callback and for the bar."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qiskit_qap.problems.files.text import format_number
from qiskit_qap.solvers.result import Progress
from qiskit_qap.training.progress import progress_bar

Listener = Callable[[Progress], None]


@contextmanager
def reporting(callback: Listener | None, *, show: bool) -> Iterator[Listener]:
    """A function that passes progress on to ``callback``, and shows it if asked to."""
    with progress_bar(show) as update:

        def report(progress: Progress) -> None:
            if show:
                update(progress.fraction, f"Best so far: {format_number(progress.objective)}")
            if callback:
                callback(progress)

        yield report
