"""Studies that compare methods, and the experiments of :term:`the paper` with their data."""

from qiskit_qap.experiments.catalogue import EXPERIMENTS
from qiskit_qap.experiments.comparison import compare
from qiskit_qap.experiments.data import Dataset, DistortedPoints, RandomTours, affinity_matrix
from qiskit_qap.experiments.keypoints import HousePairs, WillowPairs, read_house
from qiskit_qap.experiments.report import Cell, Report, run_experiment
from qiskit_qap.experiments.studies import study
from qiskit_qap.experiments.summaries import summarise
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
    "study",
    "summarise",
]
