"""What the default search reaches on a simulated device for its QPU time, beside the controls.

It takes the QAPLIB files of 12 to 20 items, but for chr and esc: one by one, and all in one solve_many. Then
it solves 200 small problems in one solve_many. DATA is as for libraries.py.

    python benchmarks/device_search.py DATA --seeds 2
"""

import argparse
from pathlib import Path

import numpy as np
from libraries import list_files
from measuring import show_row
from scipy.stats import sem

from qiskit_qap import CompactQNN, read_problem, solve, solve_many
from qiskit_qap.problems import brute_force, random_problems
from qiskit_qap.runtime import get_backend


def show(label, runs, optima):
    """One row for ``runs[seed][problem]``: the bill of a run, and mean gaps in % with standard errors."""
    bill = np.mean([sum(result.qpu_seconds for result in run) for run in runs])
    objectives = np.array([[[result.objective, *result.controls.values()] for result in run] for run in runs])
    gaps = 100 * abs(objectives.T / np.c_[optima] - 1)
    show_row(label, round(bill), *(f"{each.mean():.2f} ± {sem(each, axis=None):.2f}" for each in gaps))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--backend", default="trajectory_boston")
    parser.add_argument("--qpu-seconds", type=float, default=160, help="for all files together")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()

    files = [
        file
        for name, file in list_files(arguments.data).items()
        if file["group"] == "qaplib" and file["size"] <= 20 and not name.startswith(("chr", "esc"))
    ]
    problems, optima = [read_problem(file["path"]) for file in files], [file["optimum"] for file in files]
    small, seeds = random_problems("lawler", 4, 200, seed=0), range(arguments.seeds)
    # Without qpu_seconds, each call on a simulated device plans for the default of 60 s.
    model = CompactQNN.pretrained().on(get_backend(arguments.backend))
    show_row("Work", "QPU seconds", "Circuit", "Mean field", "Hungarian", "Uniform", heading=True)
    runs = [solve_many(small, model=model, seed=seed) for seed in seeds]
    show("200 problems of size 4", runs, [brute_force(problem)[1][0] for problem in small])
    runs = [[solve(problem, model=model, seed=seed) for problem in problems] for seed in seeds]
    show(f"{len(files)} files, one by one", runs, optima)
    print(f"Each took {sorted({result.qpu_seconds for result in runs[0]})} s.")
    # The budget belongs to the backend object, so each run gets a new one.
    runs = [
        solve_many(
            problems, backend=get_backend(arguments.backend), qpu_seconds=arguments.qpu_seconds, seed=seed
        )
        for seed in seeds
    ]
    show(f"{len(files)} files together", runs, optima)
    print(f"{sum(result.subproblems for result in runs[0]):,} sub-problems in {runs[0][0].rounds} rounds")


if __name__ == "__main__":
    main()
