"""Gaps to the published optima of QAPLIB and TSPLIB, for any of solve's methods.

DATA holds the folders qaplib and tsplib. Each has its problem files and an optima.csv with the columns name,
size and published_optimum. Every finished run is added to the record at once, and is not run again. A run
ends as soon as it reaches the published value, since the rest of its budget would not change its gap.

    python benchmarks/libraries.py DATA --record timed.jsonl --time-limit 20 --methods model tabu
    python benchmarks/libraries.py DATA --record counted.jsonl --subproblems 5000 --seeds 5 \\
        --methods model hungarian uniform exact
"""

import argparse
import csv
import json
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

FORMAT = {"format": "qiskit-qap/library-run", "version": 2}
THREAD_VARIABLES = ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS")
# The files on which the search's constants were chosen. All others are held out.
DEVELOPMENT = {
    *("bur26a", "chr20a", "chr22a", "els19", "kra30a", "lipa30a", "nug25", "tai25a", "tai25b"),
    *("sko42", "sko100a", "ste36a", "tai40a", "tai60a"),
    *("bays29", "dantzig42", "eil51", "p43", "ry48p", "gr96", "si175", "tsp225", "pcb442", "gr666"),
}
GROUPS = {
    "qaplib": ("QAPLIB, n = 12-30", "qaplib", range(12, 31)),
    "qaplib-large": ("QAPLIB, n = 31-100", "qaplib", range(31, 101)),
    "tsplib": ("TSPLIB, up to 52 cities", "tsplib", range(53)),
    "tsplib-large": ("TSPLIB, 53 to 1,002 cities", "tsplib", range(53, 1003)),
}
# Its optimum is that of another problem, with a fixed edge.
LEFT_OUT = {"linhp318"}
# Random cities in the unit square. In place of the optimum stands the estimate 0.7124 sqrt(n).
UNIFORM = {"path": None, "optimum": 71.24, "group": None, "size": 10_000}
FIRST_TRY_SECONDS = 0.5


def list_files(data):
    """Each problem's path, optimum and group, by name. A gap needs an optimum other than 0."""
    files = {"uniform10000": UNIFORM}
    for library in ("qaplib", "tsplib"):
        with (data / library / "optima.csv").open(newline="") as table:
            for row in csv.DictReader(table):
                paths = [data / library / (row["name"] + suffix) for suffix in (".dat", ".tsp", ".atsp")]
                groups = [
                    key
                    for key, (_, home, sizes) in GROUPS.items()
                    if home == library and int(row["size"]) in sizes
                ]
                if (optimum := float(row["published_optimum"])) and row["name"] not in LEFT_OUT:
                    files[row["name"]] = {
                        "path": next(filter(Path.exists, paths)),
                        "optimum": optimum,
                        "group": next(iter(groups), None),
                        "size": int(row["size"]),
                    }
    return files


def warm_up(methods):
    """Load and compile everything, so that no file's time pays for it."""
    from qiskit_qap import solve
    from qiskit_qap.problems import random_problems

    for family in ("tsp", "flow-distance"):
        for method in methods:
            if family == "tsp" or method != "fast-tsp":
                solve(random_problems(family, 9, 1, seed=0)[0], method=method, time_limit=0.01)


def run(file, settings):
    import numpy as np

    from qiskit_qap import TSP, read_problem, solve

    def stop_at_the_optimum(progress):
        if progress.objective <= file["optimum"]:
            raise KeyboardInterrupt

    options = {key: value for key, value in settings.items() if key != "name"}
    started = time.monotonic()
    if file["path"]:
        problem = read_problem(file["path"])
    else:
        problem = TSP.from_coordinates(np.random.default_rng(0).random((file["size"], 2)))
    try:
        # fast-tsp reports no progress, so a short run shows whether the long one is needed.
        short = {"time_limit": FIRST_TRY_SECONDS} if settings["method"] == "fast-tsp" and file["path"] else {}
        result = solve(problem, **options | short, callback=stop_at_the_optimum)
        if short and result.objective > file["optimum"]:
            started += result.seconds
            result = solve(problem, **options)
    except ValueError as error:
        return {**FORMAT, "settings": settings, "refused": str(error)}
    return {
        **FORMAT,
        "settings": settings,
        "objective": result.objective,
        "start": result.start_objective,
        "subproblems": result.subproblems,
        "seconds": time.monotonic() - started,
        "peak_megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


def read_runs(record):
    runs = []
    for line in record.read_text().splitlines() if record.exists() else []:
        # A killed run may have left half a line.
        if line.endswith("}") and line.count("{") == line.count("}"):
            runs.append(json.loads(line))
    if any(run.get(key) != value for run in runs for key, value in FORMAT.items()):
        sys.exit(f"{record} is not a record in {FORMAT}.")
    return runs


def run_missing(wanted, files, arguments):
    done = [run["settings"] for run in read_runs(arguments.record)]
    missing = [settings for settings in wanted if settings not in done]
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(arguments.jobs, context, initializer=warm_up, initargs=(arguments.methods,))
    try:
        futures = [pool.submit(run, files[settings["name"]], settings) for settings in missing]
        for count, future in enumerate(as_completed(futures), 1):
            with arguments.record.open("a") as record:
                record.write("\n" + json.dumps(future.result()))
            print(f"\r{count} of {len(missing)} runs", end="", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)
    print(file=sys.stderr)


def mean_gap(gaps, names):
    """The mean over files and seeds, and its standard error from the seeds. A dash if a file was refused."""
    if not all(gaps[name] for name in names):
        return "-"
    mean = statistics.mean(statistics.mean(gaps[name]) for name in names)
    if any(len(gaps[name]) < 2 for name in names):
        return f"{mean:.2f}"
    variance = sum(statistics.variance(gaps[name]) / len(gaps[name]) for name in names)
    return f"{mean:.2f} ± {variance**0.5 / len(names):.2f}"


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(row) + " |")
    print()


def report(runs, files, methods):
    gaps = {method: defaultdict(list) for method in methods}
    for entry in sorted(runs, key=lambda entry: entry["settings"]["seed"]):
        name, method = entry["settings"]["name"], entry["settings"]["method"]
        if "objective" in entry:
            gaps[method][name].append(100 * (entry["objective"] / files[name]["optimum"] - 1))
    names = [name for name in files if any(gaps[method][name] for method in methods)]
    print_table(
        ["Gap in %", *methods], [[name, *(mean_gap(gaps[m], [name]) for m in methods)] for name in names]
    )
    rows = []
    for key, (title, *_) in GROUPS.items():
        members = [name for name in names if files[name]["group"] == key]
        held_out = [name for name in members if name not in DEVELOPMENT]
        for label, chosen in (
            (title, members),
            ("Of those, held out", held_out if held_out != members else []),
        ):
            if chosen:
                rows.append(
                    [label, str(len(chosen)), *(mean_gap(gaps[method], chosen) for method in methods)]
                )
    print_table(["Mean gap in %", "Files", *methods], rows)
    for method in methods:
        if finished := [
            entry for entry in runs if entry["settings"]["method"] == method and "objective" in entry
        ]:
            reached = sum(
                entry["objective"] <= files[entry["settings"]["name"]]["optimum"] for entry in finished
            )
            seconds, memory = ([entry[key] for entry in finished] for key in ("seconds", "peak_megabytes"))
            print(
                f"{method}: the published value in {reached} of {len(finished)} runs, a median of "
                f"{statistics.median(seconds):.3f} s, at most {max(seconds):.1f} s and {max(memory):.0f} MB"
            )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--record", type=Path, required=True, help="the JSON Lines file of finished runs")
    parser.add_argument(
        "--files",
        nargs="+",
        default=["qaplib", "tsplib", "gr120", "a280"],
        help=f"names, or the groups {', '.join(GROUPS)}",
    )
    parser.add_argument("--methods", nargs="+", default=["model"])
    parser.add_argument("--time-limit", type=float, help="seconds for each run")
    parser.add_argument("--subproblems", type=int, help="sub-problems for each run")
    parser.add_argument("--seeds", type=int, default=1, help="run the seeds from 0 to SEEDS - 1")
    parser.add_argument("--chr-seeds", type=int, help="for the chr files, which hold most of the variance")
    parser.add_argument("--subproblem-size", type=int)
    parser.add_argument("--jobs", type=int, default=1, help="single-threaded runs at once")
    arguments = parser.parse_args()

    files = list_files(arguments.data)
    if unknown := set(arguments.files) - set(files) - set(GROUPS):
        parser.error(f"unknown files: {', '.join(sorted(unknown))}")
    budget = {key: getattr(arguments, key) for key in ("time_limit", "subproblems", "subproblem_size")}
    wanted = [
        {"name": name, "method": method, "seed": seed, **budget}
        for method in arguments.methods
        for name, file in files.items()
        if name in arguments.files or file["group"] in arguments.files
        for seed in range((name.startswith("chr") and arguments.chr_seeds) or arguments.seeds)
    ]
    run_missing(wanted, files, arguments)
    report(
        [run for run in read_runs(arguments.record) if run["settings"] in wanted], files, arguments.methods
    )


if __name__ == "__main__":
    main()
