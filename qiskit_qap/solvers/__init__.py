"""``solve``, the decomposition of large problems, the controls without a circuit, and classical baselines."""

from qiskit_qap.solvers.controls import (
    ExactSolutions,
    MeanField,
    Metropolis,
    NoisyHungarian,
    TunableControl,
    UniformShots,
)
from qiskit_qap.solvers.methods import METHODS
from qiskit_qap.solvers.quality import Quality, assess
from qiskit_qap.solvers.result import Progress, Result, WorkDone
from qiskit_qap.solvers.solving import solve, solve_many

__all__ = [
    "METHODS",
    "ExactSolutions",
    "MeanField",
    "Metropolis",
    "NoisyHungarian",
    "Progress",
    "Quality",
    "Result",
    "TunableControl",
    "UniformShots",
    "WorkDone",
    "assess",
    "solve",
    "solve_many",
]
