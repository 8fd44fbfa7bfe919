"""Problem types, their normal form, files, seeded generators and exact answers."""

from qiskit_qap.problems.batch import ProblemBatch, Problems, stack
from qiskit_qap.problems.enumeration import all_objectives, brute_force, permutations
from qiskit_qap.problems.files.points import read_points, read_shapes
from qiskit_qap.problems.files.reading import read_problem
from qiskit_qap.problems.files.solution_reading import Solution, read_solution
from qiskit_qap.problems.files.solution_writing import write_solution
from qiskit_qap.problems.generators import FAMILIES, random_problems
from qiskit_qap.problems.normalisation import normalise
from qiskit_qap.problems.opt_mapper import (
    ConvertedProblem,
    from_optimization_problem,
    to_optimization_problem,
)
from qiskit_qap.problems.point_sets import PointsQAP
from qiskit_qap.problems.proposals import (
    DecodesMarginals,
    HasTraits,
    MovesToBackend,
    Proposals,
    Proposer,
    RunsOnBackend,
    SharesJobs,
    Traits,
    Workload,
)
from qiskit_qap.problems.qap import QAP, FlowDistanceQAP
from qiskit_qap.problems.sparse import SparseQAP
from qiskit_qap.problems.tsp import TSP

__all__ = [
    "FAMILIES",
    "QAP",
    "TSP",
    "ConvertedProblem",
    "DecodesMarginals",
    "FlowDistanceQAP",
    "HasTraits",
    "MovesToBackend",
    "PointsQAP",
    "ProblemBatch",
    "Problems",
    "Proposals",
    "Proposer",
    "RunsOnBackend",
    "SharesJobs",
    "Solution",
    "SparseQAP",
    "Traits",
    "Workload",
    "all_objectives",
    "brute_force",
    "from_optimization_problem",
    "normalise",
    "permutations",
    "random_problems",
    "read_points",
    "read_problem",
    "read_shapes",
    "read_solution",
    "stack",
    "to_optimization_problem",
    "write_solution",
]
