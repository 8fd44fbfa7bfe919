"""A study with training, a lambda and a search."""

import os
import signal
from pathlib import Path

import qiskit_qap
from qiskit_qap import MatchingQNN
from qiskit_qap.experiments import study
from qiskit_qap.problems import random_problems
from qiskit_qap.solvers import UniformShots


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_after_five_parts(progress_line):
    if progress_line.startswith("Measured part 5 "):
        die()


def run(marker=None, progress=False, trains=True, **options):
    """With a ``marker``, the first process that measures the control writes that file and is killed."""

    def make_model(seed, blocks):
        model = MatchingQNN(blocks=blocks)
        if trains:
            qiskit_qap.fit(model, random_problems("tsp", 4, 20, seed=1), steps=3, seed=seed, progress=False)
        return model

    class Control(UniformShots):
        def propose(self, problems, *, shots, seed=None):
            if marker and not Path(marker).exists():
                Path(marker).touch()
                die()
            return super().propose(problems, shots=shots, seed=seed)

    problems = random_problems("tsp", 4, 300, seed=0) + random_problems("flow-distance", 11, 1, seed=0)
    methods = {"circuit": make_model, "control": lambda: Control(), "field": "mean-field"}
    return study(
        problems, methods, grid={"blocks": [1, 2]}, seeds=2, subproblems=20, progress=progress, **options
    )
