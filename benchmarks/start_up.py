"""Whole processes of ``qiskit-qap solve``: with empty caches, and then again. It takes two minutes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
DESKS, RING = ROOT / "examples/four_desks.dat", ROOT / "tests/solvers/cases/ring40.csv"


def cases(folder):
    layout, grid = folder / "layout.dat", np.argwhere(np.ones((4, 5)))
    flows = np.triu(np.random.default_rng(0).integers(10, size=(20, 20)), 1)
    distances = np.abs(grid[:, None] - grid).sum(axis=2)
    np.savetxt(layout, np.vstack([flows + flows.T, distances]), fmt="%d", header="20", comments="")
    return {
        "4 items": [DESKS],
        "40 cities": [RING],
        "A layout of 20 items": [layout],
        "4 items on `trajectory_boston`": [DESKS, "--backend", "trajectory_boston"],
        "4 items on `fake_boston`, 16 shots": [DESKS, "--backend", "fake_boston", "--shots", "16"],
    }


def first_and_second(arguments):
    command = [
        sys.executable,
        "-c",
        "from qiskit_qap.cli import main; main()",
        "solve",
        *arguments,
        "--seed=0",
    ]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache, "QISKIT_QAP_CACHE": cache}
        for _ in range(2):
            start = time.perf_counter()
            subprocess.run(command, cwd=ROOT, env=environment, check=True, capture_output=True)
            yield f"{time.perf_counter() - start:.1f} s"


def main():
    print("| Problem | First run | Later runs |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for name, arguments in cases(Path(folder)).items():
            print(f"| {name} | {' | '.join(first_and_second(arguments))} |", flush=True)


if __name__ == "__main__":
    main()
