"""Every feature through every interface, on one thread: a small input, and one ten times as large.

Each stands beside a peer, or beside the earlier version in ``--baseline``. It takes about five minutes,
once both versions have compiled their kernels in a first run. Progress goes to standard error.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import psutil
from measuring import show_time

ROOT = Path(__file__).parents[1]
SECONDS_OF_REPEATS = 0.15
PEAK_UNIT = 1 if sys.platform == "darwin" else 1024
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS", "NUMBA_NUM_THREADS")


def processor_time():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def fastest(run, clock, least):
    """Of at least so many calls, since a fork's first garbage collection copies all its pages."""
    times = []
    while len(times) < least or sum(times) < SECONDS_OF_REPEATS:
        result = None  # Two at once would double the peak memory.
        start = clock()
        result = run()
        times.append(clock() - start)
    return min(times), result


def measure(case, prepare, role, clock):
    """Print both times, and the peak memory: a command's own, or what the large input adds to the process."""
    small, large = case.size, 10 * case.size
    run = prepare(small)
    if not case.command:
        run()
    short, _ = fastest(run, clock, least=1 if case.command else 2)
    run, before = prepare(large), psutil.Process().memory_info().rss
    long, result = fastest(run, clock, least=1 if case.command or short > SECONDS_OF_REPEATS else 2)
    added = max(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * PEAK_UNIT - before, 0)
    peak = int(result) * PEAK_UNIT if case.command else added
    print(json.dumps([case.name, f"{case.unit}: {small:,}", role, (short, long), peak / 1e6]), flush=True)


def work(options):
    """Measure each case in a fork, so that the libraries load once and no case sees another's memory."""
    from interface_cases import CASES
    from interface_work import warm_up

    warnings.simplefilter("ignore")
    warm_up()
    clock = processor_time if options.processor_time else time.perf_counter
    for case in CASES:
        if options.only and not any(word in case.name for word in options.only):
            continue
        if options.role == "ours":
            runs = [("ours", case.prepare), *([case.peer] if case.peer else [])]
        else:
            runs = [] if case.peer else [(options.role, case.prepare)]
        for role, prepare in runs:
            fork = multiprocessing.get_context("fork").Process(
                target=measure, args=(case, prepare, role, clock)
            )
            start = time.perf_counter()
            fork.start()
            fork.join()
            outcome = "failed" if fork.exitcode else f"{time.perf_counter() - start:.1f} s"
            print(f"{case.name} ({role}): {outcome}", file=sys.stderr)


def results_of(package, role):
    with tempfile.TemporaryDirectory() as folder:
        places = {"PYTHONPATH": str(package.resolve()), "QISKIT_QAP_CACHE": folder}
        environment = os.environ | dict.fromkeys(THREADS, "1") | places
        worker = [sys.executable, Path(__file__).resolve(), *sys.argv[1:], "--role", role]
        lines = subprocess.check_output(worker, cwd=folder, env=environment, text=True).splitlines()
    return [json.loads(line) for line in lines]


def cells(seconds, megabytes):
    return f"{show_time(seconds[0])} | {show_time(seconds[1])} | {megabytes:,.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="a checkout of an earlier version")
    parser.add_argument("--only", nargs="+", metavar="WORD", help="the rows whose names hold one of these")
    parser.add_argument("--processor-time", action="store_true", help="steadier on a busy machine")
    parser.add_argument("--role", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.role:
        return work(options)
    results = results_of(ROOT, "ours") + (results_of(options.baseline, "Earlier") if options.baseline else [])
    beside = {name: f"{role} | {cells(*rest)}" for name, _, role, *rest in results if role != "ours"}
    print(
        "| Work | Small input | Small | Tenfold | MB | Beside | Small | Tenfold | MB |\n" + "| --- " * 9 + "|"
    )
    for name, size, role, *rest in results:
        if role == "ours":
            print(f"| {name} | {size} | {cells(*rest)} | {beside.get(name, ' | | |')} |")


if __name__ == "__main__":
    main()
