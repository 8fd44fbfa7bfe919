"""The rows of ``interfaces.py``."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import interface_inputs as inputs
import interface_work as work
import openpyxl
import trimesh
from qiskit.primitives import StatevectorEstimator
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.gradients import ParamShiftEstimatorGradient
from scipy.optimize import quadratic_assignment

import qiskit_qap as qap
from qiskit_qap import problems, quant
from qiskit_qap.runtime import get_backend


class Case(NamedTuple):
    """``prepare`` takes a size, and returns what is timed.

    A ``peer`` has a name and a ``prepare`` of its own. A ``command`` starts a process.
    """

    name: str
    unit: str
    size: int
    prepare: Callable
    peer: tuple[str, Callable] | None = None
    command: bool = False


def command(name, unit, size, line):
    return Case(f"`qiskit-qap {name}`", unit, size, lambda n: work.command(f"{name} {line(n)}"), command=True)


def mesh(suffix):
    read = work.reading(partial(inputs.mesh_file, suffix), quant.read_points)
    peer = work.reading(partial(inputs.mesh_file, suffix), partial(trimesh.load_mesh, process=False))
    return Case(f"Reading a mesh, {suffix}", "vertices", 5000, read, ("trimesh", peer))


def conversion(name, convert):
    peer = partial(work.converting, qap.QAP.to_bqm)
    return Case(f"`{name}`", "couplings", 10_000, partial(work.converting, convert), ("`to_bqm`", peer))


def alignment(name, task):
    ours, peer = partial(work.quant_aligning, task), partial(work.classical_aligning, task)
    return Case(f"QuAnt's `predict`, {name}", "shapes", 20, ours, ("`task.classical`", peer))


def split_lines(path):
    return [line.split() for line in Path(path).read_text().splitlines()]


def by_openpyxl(path):
    return list(openpyxl.load_workbook(path, read_only=True).active.values)


MATCHING, PLANE, SPACE = quant.GraphMatching(4), quant.Registration2D(), quant.Rotation3D()
TRAJECTORIES = partial(get_backend, "trajectory_boston")

CASES = [
    command("solve", "cities", 30, lambda n: f"{inputs.cities_file(n)} --subproblems 2000 --seed 0"),
    command("train", "steps", 20, lambda n: f"--size 4 --blocks 8 --steps {n} --out {n}.json"),
    Case("`solve`, a tour", "cities", 100, partial(work.search, inputs.tour)),
    Case("`solve`, a layout", "items", 20, partial(work.search, inputs.layout)),
    Case("`solve` on `trajectory_boston`", "sub-problems", 16, work.device_search),
    Case(
        "`solve`, tabu",
        "items",
        10,
        partial(work.solving, "tabu", inputs.layout),
        ("FAQ", partial(work.solving, "faq", inputs.layout)),
    ),
    Case("`solve_many`", "problems", 20, work.many, ("`solve` for each", work.one_by_one)),
    Case("`solve_many` on tiles", "problems", 10, lambda n: work.many(n, backend=TRAJECTORIES())),
    Case("`study` and `summarise`", "problems", 100, work.studying),
    Case("`solve`, two point sets", "points", 60, work.point_matching),
    Case("`solve`, all but 5 items fixed", "items", 20, work.pinned),
    Case(
        "`quadratic_assignment`",
        "items",
        7,
        partial(work.scipy_call, qap.quadratic_assignment),
        ("SciPy's", partial(work.scipy_call, quadratic_assignment)),
    ),
    Case("`model.marginals`, tours", "problems", 100, partial(work.marginals, "tsp")),
    Case(
        "`model.decode`",
        "shots",
        10_000,
        work.decoding,
        ("`get_counts`", lambda shots: work.decoding(shots).args[1].get_counts),
    ),
    Case("`fit`, MatchingQNN", "batch", 16, lambda n: work.fitting(qap.MatchingQNN(blocks=8), 4, n)),
    Case("`QapConnector`", "batch", 16, partial(work.step, qap.QapConnector)),
    Case("`TorchConnector`", "batch", 16, partial(work.step, TorchConnector)),
    Case(
        "`QapLayer`",
        "batch",
        16,
        partial(work.matching_layer, lambda: qap.QapLayer(qap.MatchingQNN.pretrained())),
        ("pygmtools' RRWM", partial(work.matching_layer, work.rrwm)),
    ),
    Case(
        "`QapSampler`",
        "shots",
        10_000,
        partial(work.sampling, lambda: qap.QapSampler()),
        ("Aer", partial(work.sampling, SamplerV2)),
    ),
    Case(
        "`QapEstimator`",
        "rows",
        8,
        partial(work.estimating, lambda: qap.QapEstimator()),
        ("Aer", partial(work.estimating, EstimatorV2)),
    ),
    Case(
        "`QapEstimator`, a first call",
        "layers",
        2,
        partial(work.first_estimate, lambda: qap.QapEstimator()),
        ("Qiskit's reference", partial(work.first_estimate, StatevectorEstimator)),
    ),
    Case(
        "`QapEstimatorGradient`",
        "rows",
        1,
        partial(work.estimator_gradient, lambda: qap.QapEstimatorGradient()),
        (
            "Shifts on Aer",
            partial(work.estimator_gradient, lambda: ParamShiftEstimatorGradient(EstimatorV2())),
        ),
    ),
    Case(
        "`Simulator.statevector`",
        "layers",
        2,
        partial(work.statevector, True),
        ("`Statevector`", partial(work.statevector, False)),
    ),
    Case("A step on Aer with `bit_phase_flip`", "batch", 2, work.backend_step(work.noisy_aer)),
    Case("A step under gate noise, `QapConnector`", "batch", 2, work.backend_step(TRAJECTORIES)),
    Case(
        "A step under gate noise, `TorchConnector`",
        "batch",
        2,
        work.backend_step(TRAJECTORIES, TorchConnector),
    ),
    Case(
        "A Jacobian on 16 noisy qubits",
        "shots",
        100,
        partial(work.noisy_gradient, 16),
        ("One gradient", partial(work.noisy_gradient, 1)),
    ),
    Case("Shots on `trajectory_boston`", "shots", 1000, work.device_shots("trajectory_boston")),
    Case(
        "QapQNN on `trajectory`",
        "shots",
        40,
        work.dense_shots("trajectory"),
        ("Aer", work.dense_shots("aer")),
    ),
    Case("`TrajectoryBackend.run`", "shots", 1000, work.backend_run),
    Case("The pass manager, FakeBoston", "blocks", 1, work.routing),
    conversion("to_ising", lambda problem: problem.to_ising()),
    conversion("to_optimization_problem", lambda problem: problems.to_optimization_problem(problem)),
    Case("Reading cities, .csv", "cities", 300, work.reading(inputs.cities_file)),
    Case("Reading a matrix, .csv", "numbers", 40_000, work.reading(inputs.matrix_file)),
    Case("Reading a layout, .dat", "numbers", 40_000, work.reading(inputs.qaplib_file)),
    Case(
        "Reading a matrix, .xlsx",
        "numbers",
        4000,
        work.reading(inputs.workbook_file),
        ("openpyxl", work.reading(inputs.workbook_file, by_openpyxl)),
    ),
    Case(
        "Reading a matching, .dd",
        "couplings",
        10_000,
        work.reading(inputs.matching_file),
        ("Splitting its lines", work.reading(inputs.matching_file, split_lines)),
    ),
    *map(mesh, (".off", ".obj", ".ply")),
    Case("`plot_solution`, a tour", "cities", 100, partial(work.plotting, inputs.tour)),
    Case("QuAnt's `train`, graphs", "steps", 10, partial(work.quant_training, MATCHING)),
    Case("QuAnt's `train`, 3D", "steps", 10, partial(work.quant_training, SPACE)),
    Case("QuAnt's `predict`, graphs", "graphs", 500, partial(work.quant_predicting, MATCHING)),
    Case(
        "QuAnt's `train`, rosters",
        "fields",
        10,
        lambda n: partial(quant.train, *work.rosters(n), steps=50, progress=False),
    ),
    Case("QuAnt's `predict`, rosters", "rosters", 10, work.completing),
    alignment("2D", PLANE),
    alignment("3D", SPACE),
    Case(
        "QuAnt, the mock annealer",
        "graphs",
        10,
        partial(work.quant_predicting, MATCHING, sampler="mock-qpu", seed=0),
    ),
    Case(
        "`QuboLayer`", "batch", 100, work.qubo_layer, ("Ocean's `ExactSolver`", partial(work.ocean_qubos, 8))
    ),
    Case(
        "`exhaustive_search`, 14 bits",
        "QUBOs",
        4,
        partial(work.exact_qubos, 14),
        ("Ocean's `ExactSolver`", partial(work.ocean_qubos, 14)),
    ),
]
