"""The experiments of :term:`the paper`: their data, a runner that resumes, and comparisons of your own."""

from qiskit_qap.experiments.catalogue import EXPERIMENTS
from qiskit_qap.experiments.comparison import compare
from qiskit_qap.experiments.data import Dataset, DistortedPoints, RandomTours, affinity_matrix
from qiskit_qap.experiments.keypoints import HousePairs, WillowPairs, read_house
from qiskit_qap.experiments.runner import run_experiment
from qiskit_qap.experiments.table import Cell, Report
from qiskit_qap.experiments.trial import Trial

__all__ = [
    "EXPERIMENTS",
    "Cell",
    "Dataset",
    "DistortedPoints",
    "HousePairs",
    "RandomTours",
    "Report",
    "Trial",
    "WillowPairs",
    "affinity_matrix",
    "compare",
    "read_house",
    "run_experiment",
]
