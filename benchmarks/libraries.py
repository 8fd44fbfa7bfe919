"""Gaps to the published optima of QAPLIB and TSPLIB, for any of solve's methods.

DATA holds the folders qaplib and tsplib. Each has its problem files and an optima.csv with the columns name,
size and published_optimum. A run ends as soon as it reaches the published value, since the rest of its budget
would not change its gap.

    python benchmarks/libraries.py DATA --time-limit 20 --methods model tabu
    python benchmarks/libraries.py DATA --subproblems 500 --seeds 5 --tuned-controls
"""

import argparse
import os
from pathlib import Path

# The libraries read these as they load.
os.environ.update({f"{library}_NUM_THREADS": "1" for library in ("NUMBA", "OMP", "OPENBLAS", "RAYON")})

import numpy as np
import pandas as pd
from quality import CONTROLS, show

from qiskit_qap import TSP, read_problem, solve
from qiskit_qap.experiments import study, summarise
from qiskit_qap.solvers import ExactSolutions

# The files on which the search's constants were chosen. All others are held out.
DEVELOPMENT = {
    *("bur26a", "chr20a", "chr22a", "els19", "kra30a", "lipa30a", "nug25", "tai25a", "tai25b"),
    *("sko42", "sko100a", "ste36a", "tai40a", "tai60a"),
    *("bays29", "dantzig42", "eil51", "p43", "ry48p", "gr96", "si175", "tsp225", "pcb442", "gr666"),
}
GROUPS = {
    "qaplib": range(12, 31),
    "qaplib-large": range(31, 101),
    "tsplib": range(53),
    "tsplib-large": range(53, 1003),
}


def list_files(data):
    """Each problem's path, optimum, group and size, by name."""
    files = {}
    for group, sizes in GROUPS.items():
        folder = data / group.removesuffix("-large")
        for row in pd.read_csv(folder / "optima.csv").itertuples():
            # A gap needs an optimum other than 0, and that of linhp318 is for a tour with a fixed edge.
            if row.size in sizes and row.published_optimum and row.name != "linhp318":
                (path,) = (
                    each for each in folder.glob(f"{row.name}.*") if each.suffix in (".dat", ".tsp", ".atsp")
                )
                files[row.name] = {
                    "path": path,
                    "optimum": row.published_optimum,
                    "group": group,
                    "size": row.size,
                }
    return files


class Recorder(ExactSolutions):
    """A perfect model that keeps the sub-problems that it gets."""

    def __init__(self):
        self.problems = []

    def propose(self, problems, **options):
        self.problems += problems
        return super().propose(problems, **options)


def tuned_controls(paths):
    """The controls at their best for 600 of the sub-problems that the search poses for these files."""
    recorder = Recorder()
    for path in paths:
        solve(read_problem(path), model=recorder, subproblems=500, seed=0)
    subproblems = recorder.problems[:: len(recorder.problems) // 600]
    return {label: control.tuned(subproblems) for label, control in CONTROLS.items()}


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--files", choices=[*GROUPS, "uniform10000"], default="qaplib")
    parser.add_argument("--methods", nargs="+", default=["model"], help="the differences are from the first")
    parser.add_argument(
        "--tuned-controls", action="store_true", help="add them, tuned on the development files"
    )
    parser.add_argument("--time-limit", type=float, help="seconds for each run")
    parser.add_argument("--subproblems", type=int, default=4000, help="for each run without a time limit")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--record", help="a folder from which the study resumes")
    arguments = parser.parse_args()

    files = {
        name: file for name, file in list_files(arguments.data).items() if file["group"] == arguments.files
    }
    methods = {name: name for name in arguments.methods}
    if arguments.tuned_controls:
        methods |= tuned_controls(file["path"] for name, file in files.items() if name in DEVELOPMENT)
        print(methods)
    problems = {name: file["path"] for name, file in files.items()}
    optima = [file["optimum"] for file in files.values()]
    if arguments.files == "uniform10000":
        # Random cities in the unit square. In place of the optimum stands the estimate 0.7124 sqrt(n).
        problems, optima = (
            {"uniform": TSP.from_coordinates(np.random.default_rng(0).random((10_000, 2)))},
            [71.24],
        )
    rows = study(
        problems,
        methods,
        grid={"time_limit": [arguments.time_limit]} if arguments.time_limit else None,
        seeds=arguments.seeds,
        subproblems=arguments.subproblems,
        optima=optima,
        until_optimum=True,
        record=arguments.record,
    )
    print(rows.pivot_table("gap", "problem", "method", sort=False).to_string(float_format="{:.2%}".format))
    # The gaps of the chr files are ten times the others, and would hold most of the variance.
    rows = rows.assign(held_out=~rows.problem.isin(DEVELOPMENT), chr=rows.problem.str.startswith("chr"))
    show(summarise(rows, arguments.methods[0], by=["held_out", "chr"]), "gap", "gap_diff", digits=2)
    print(rows.groupby("method").agg({"gap": "mean", "solved": "sum", "seconds": "median"}))


if __name__ == "__main__":
    main()
