"""The main features through each interface, on one thread: a small input, and one ten times as large.

A row stands beside a peer where there is one. Give words to run only the rows whose names hold one of them.
It takes about two minutes once the kernels are compiled, and needs a system with ``fork``.
"""

import contextlib
import multiprocessing
import os
import resource
import sys
import tempfile
import time
import warnings

import psutil
from measuring import show_time

SECONDS_OF_REPEATS = 0.15
PEAK_UNIT = 1 if sys.platform == "darwin" else 1024
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "NUMBA_NUM_THREADS")


def fastest(run, least):
    """The shortest time of at least so many calls, and the last call's result."""
    times = []
    while len(times) < least or sum(times) < SECONDS_OF_REPEATS:
        result = None  # Two results at once would double the peak memory.
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def measure(case, prepare):
    """Print both times, and the peak memory: a command's own, or what the large input adds to the process."""
    short, _ = fastest(prepare(case.size), least=2 if case.command else 3)
    run, before = prepare(10 * case.size), psutil.Process().memory_info().rss
    long, result = fastest(run, least=1 if case.command or short > SECONDS_OF_REPEATS else 2)
    added = max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * PEAK_UNIT - before, 0)
    peak = int(result) * PEAK_UNIT if case.command else added
    print(f"{show_time(short)} | {show_time(long)} | {peak / 1e6:,.0f} |", end="", flush=True)


def measure_in_a_fork(label, case, prepare):
    """With forks, the libraries load once, and no case sees another's memory."""
    print(f" {label} | ", end="", flush=True)
    fork = multiprocessing.get_context("fork").Process(target=measure, args=(case, prepare))
    fork.start()
    fork.join()


def main():
    # The libraries read these as they load.
    os.environ |= dict.fromkeys(THREADS, "1")
    from interface_cases import CASES
    from interface_work import warm_up

    warnings.simplefilter("ignore")
    warm_up()
    print(
        "| Work | Small input | Small | Tenfold | MB | Peer | Small | Tenfold | MB |\n" + "| --- " * 9 + "|"
    )
    for case in CASES:
        if any(word in case.name for word in sys.argv[1:] or [""]):
            print(f"| {case.name} |", end="")
            measure_in_a_fork(f"{case.unit}: {case.size:,}", case, case.prepare)
            if case.peer:
                name, prepare = case.peer
                measure_in_a_fork(name, case, prepare)
            print()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.environ["QISKIT_QAP_CACHE"] = folder
        main()
