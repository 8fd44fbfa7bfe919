"""Timing and peak memory of one forward pass plus gradient, each in a process of its own."""

import multiprocessing
import os
import resource
import statistics
import sys
import time
import timeit
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np

from qiskit_qap.problems import random_problems

_SECONDS_OF_REPEATS, _LEAST_REPEATS = 1.5, 3
# A run this long is timed once, without a warm-up.
_LONG_RUN = 20.0


@dataclass(frozen=True)
class Measurement:
    """``seconds`` is the median for an instance, and ``megabytes`` the whole process's peak."""

    seconds: float
    megabytes: float
    value: float
    gradient: np.ndarray


def measure(prepare, model, n, batch, *, expected=None):
    """Given the ``expected`` measurement, refuse to time an engine whose numbers differ."""
    for library in ("OMP", "OPENBLAS", "QULACS", "RAYON"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_measure, prepare, model, n, batch, expected).result()


def _measure(prepare, model, n, batch, expected):
    upstream = np.random.default_rng(0).normal(size=n * n)
    run, instances = prepare(model, random_problems("matching", n, batch, seed=0), upstream)
    start = time.perf_counter()
    value, gradient = run()
    first = time.perf_counter() - start
    if expected is not None:
        np.testing.assert_allclose(value, expected.value, atol=2e-3)
        np.testing.assert_allclose(gradient, expected.gradient, atol=2e-3 * np.abs(gradient).max())
    seconds = first if first > _LONG_RUN else _median_time(run)
    # macOS counts the peak in bytes, and Linux in units of 1,024.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measurement(seconds / instances, peak / 1e6, value, gradient)


def _median_time(run):
    times = []
    while sum(times) < _SECONDS_OF_REPEATS or len(times) < _LEAST_REPEATS:
        times.append(timeit.timeit(run, number=1))
    return statistics.median(times)


def show_time(seconds):
    factor, unit = next(each for each in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if seconds * each[0] >= 1)
    return f"{seconds * factor:.3g} {unit}"


def show_row(*cells, heading=False):
    """Print a row of a Markdown table, or begin a new table."""
    row = f"| {' | '.join(map(str, cells))} |"
    print(f"\n{row}\n{'| --- ' * len(cells)}|" if heading else row, flush=True)


def show_figures(rows):
    """From pairs of a name and its figures for one seed, print each figure's mean, deviation and values."""
    table = defaultdict(lambda: defaultdict(list))
    for name, figures in rows:
        for figure, value in figures.items():
            table[name][figure].append(value)
    for name, figures in table.items():
        print(f"\n{name}")
        for figure, values in figures.items():
            print(f"  {figure}: {np.mean(values):.4g} ± {np.std(values):.2g}  {np.round(values, 4).tolist()}")
