"""In :term:`QuAnt`, a network writes a QUBO whose minimum encodes the answer.

The Ocean side, which is imported only when a sampler is used, is :mod:`qiskit_qap.quant.annealing`.
"""

from qiskit_qap.problems import read_points, read_shapes
from qiskit_qap.quant.datasets import read_willow, split_shapes
from qiskit_qap.quant.encodings import Bins, BitString, Encoding, OneHot, Permutation
from qiskit_qap.quant.exhaustive import exhaustive_search
from qiskit_qap.quant.labellings import read_labellings
from qiskit_qap.quant.layer import QuboLayer
from qiskit_qap.quant.loading import load
from qiskit_qap.quant.masks import hardware_mask
from qiskit_qap.quant.model import QuAnt
from qiskit_qap.quant.prediction import AnswerRefused
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.quant.solver import ExhaustiveSearch, SamplerError, Solver, as_solver
from qiskit_qap.quant.tasks import (
    Completion,
    CustomTask,
    Examples,
    GraphMatching,
    Registration2D,
    Rotation3D,
    Task,
)
from qiskit_qap.quant.training import train

__all__ = [
    "AnswerRefused",
    "Bins",
    "BitString",
    "Completion",
    "CustomTask",
    "Encoding",
    "Examples",
    "ExhaustiveSearch",
    "GraphMatching",
    "OneHot",
    "Permutation",
    "QuAnt",
    "QuboLayer",
    "Recipe",
    "Registration2D",
    "Rotation3D",
    "SamplerError",
    "Solver",
    "Task",
    "as_solver",
    "exhaustive_search",
    "hardware_mask",
    "load",
    "read_labellings",
    "read_points",
    "read_shapes",
    "read_willow",
    "split_shapes",
    "train",
]
