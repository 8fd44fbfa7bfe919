"""What a study costs beside a plain loop, and what it gains from a second worker. It takes two minutes.

Set NUMBA_NUM_THREADS=1 and OMP_NUM_THREADS=1. An argument, "rows" or "workers", runs just that half.
"""

import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

from qiskit_qap import MatchingQNN, fit
from qiskit_qap.experiments import study
from qiskit_qap.problems import brute_force, random_problems, stack
from qiskit_qap.solvers import UniformShots


def timed(label, call, *arguments, **options):
    started = time.perf_counter()
    call(*arguments, **options)
    print(f"{label}: {time.perf_counter() - started:.2f} s", flush=True)


def plain_loop(problems):
    optima = brute_force(problems)[1]
    for seed in range(10):
        objectives = problems.objectives(UniformShots().propose(problems, shots=16, seed=seed).assignments)
        yield from (
            {"seed": seed, "problem": k, "gap": gap}
            for k, gap in enumerate(objectives.min(axis=1) / optima - 1)
        )


def make_model(seed):
    fit(model := MatchingQNN(), random_problems("tsp", 5, 200, seed=0), steps=100, seed=seed, progress=False)
    return model


def rows():
    for count in (10, 1_000, 10_000):
        problems = stack(random_problems("flow-distance", 5, count, seed=0))
        timed(f"{10 * count:,} rows, a plain loop", list, plain_loop(problems))
        with tempfile.TemporaryDirectory() as folder:
            for label, record in (("a study", None), ("with a record", folder), ("resumed", folder)):
                timed(label, study, problems, ["uniform"], seeds=10, record=record, progress=False)


def workers():
    problems, methods = (
        random_problems("tsp", 5, 1000, seed=1),
        {"circuit": make_model, "control": "mean-field"},
    )
    timed("The first run, which loads the kernels", study, problems, methods, progress=False)
    timed("No executor", study, problems, methods, seeds=8, progress=False)
    for count in (1, 2):
        with ProcessPoolExecutor(count) as pool:
            timed(f"{count} workers", study, problems, methods, seeds=8, executor=pool, progress=False)


if __name__ == "__main__":
    for name in sys.argv[1:] or ["rows", "workers"]:
        {"rows": rows, "workers": workers}[name]()
