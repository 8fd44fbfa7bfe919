"""The default solve on a simulated device, beside both controls in the same search.

It takes the QAPLIB files of 12 to 20 items, but for chr and esc. DATA is as for libraries.py.

    python benchmarks/device_search.py DATA --seeds 2
"""

import argparse
import statistics
from collections import defaultdict
from pathlib import Path

from libraries import list_files, mean_gap, print_table

from qiskit_qap import read_problem, solve
from qiskit_qap.runtime import get_backend


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--backend", default="trajectory_boston")
    parser.add_argument("--qpu-seconds", type=float, default=60)
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    files = {
        name: file
        for name, file in list_files(arguments.data).items()
        if file["group"] == "qaplib" and file["size"] <= 20 and not name.startswith(("chr", "esc"))
    }
    gaps, qpu_seconds = defaultdict(lambda: defaultdict(list)), []
    for name, file in files.items():
        for seed in range(arguments.seeds):
            # The budget belongs to the backend object, so each search gets a new one.
            device = {"backend": get_backend(arguments.backend), "qpu_seconds": arguments.qpu_seconds}
            result = solve(read_problem(file["path"]), seed=seed, **device)
            qpu_seconds.append(result.qpu_seconds)
            objectives = {"circuit": result.objective, **result.controls, "start": result.start_objective}
            for column, objective in objectives.items():
                gaps[column][name].append(100 * (objective / file["optimum"] - 1))
    rows = [(name, [name]) for name in files] + [(f"All {len(files)}", list(files))]
    print_table(
        ["Gap in %", *gaps],
        [[label, *(mean_gap(column, names) for column in gaps.values())] for label, names in rows],
    )
    print(f"{result.method}: {result.subproblems:,} sub-problems in {result.rounds} rounds")
    print(f"Estimated QPU time: {statistics.mean(qpu_seconds):.1f} s, at most {max(qpu_seconds):.1f} s")


if __name__ == "__main__":
    main()
