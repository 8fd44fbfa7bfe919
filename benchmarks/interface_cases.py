"""The rows of ``interfaces.py``. Each prepares an input of a given size, untimed, and returns what is timed.

Names that an earlier version lacks are looked up late, so that its other rows still run.
"""

import itertools
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import openpyxl
import pygmtools
import torch
import trimesh
from qiskit import transpile
from qiskit.circuit.library import qaoa_ansatz
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.primitives import EstimatorV2, SamplerV2
from qiskit_machine_learning.connectors import TorchConnector

import qiskit_qap as qap
from qiskit_qap import quant
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import get_backend


class Case(NamedTuple):
    """A ``peer`` replaces the earlier version. A ``command`` starts a process, and needs no warm-up."""

    name: str
    unit: str
    sizes: tuple[int, int]
    prepare: Callable
    peer: tuple[str, Callable] | None = None
    command: bool = False


# Prints a command's peak memory. A direct child would count that of this large process as its own.
LAUNCHER = """
import resource, subprocess, sys
run = subprocess.run(sys.argv[1:], capture_output=True, text=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(run.stderr if run.returncode else 0)
"""
RNG, SEEDS = np.random.default_rng(20), itertools.count()


def problems(n, count=1, kind="matching"):
    return random_problems(kind, n, count, seed=20)


def cities_file(cities):
    np.savetxt("cities.csv", 1000 * RNG.random((cities, 2)), "%.3f", ",", header="x,y", comments="")
    return "cities.csv"


def tsplib_file(cities):
    rows = "".join(f"{k} {x} {y}\n" for k, (x, y) in enumerate(RNG.integers(10**4, size=(cities, 2)), 1))
    head = f"NAME: t\nTYPE: TSP\nDIMENSION: {cities}\nEDGE_WEIGHT_TYPE: EUC_2D\nNODE_COORD_SECTION\n"
    Path("cities.tsp").write_text(f"{head}{rows}EOF\n")
    return "cities.tsp"


def square(numbers):
    n = round(numbers**0.5)
    return RNG.integers(1, 1000, (n, n)) * (1 - np.eye(n, dtype=int))


def qaplib_file(numbers):
    matrices = np.vstack([square(numbers / 2), square(numbers / 2)])
    np.savetxt("layout.dat", matrices, "%d", header=str(matrices.shape[1]), comments="")
    return "layout.dat"


def matrix_file(numbers):
    np.savetxt("roads.csv", square(numbers), "%d", ",")
    return "roads.csv"


def workbook_file(numbers):
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in square(numbers).tolist():
        sheet.append(row)
    book.save("roads.xlsx")
    return "roads.xlsx"


def mesh_file(vertices):
    faces = RNG.integers(vertices, size=(2 * vertices, 3))
    trimesh.Trimesh(RNG.random((vertices, 3)), faces, process=False).export("mesh.off")
    return "mesh.off"


def model_file(blocks):
    qap.MatchingQNN(blocks=blocks).save(f"blocks{blocks}.json")
    return f"blocks{blocks}.json"


def reading(write, read=qap.read_problem):
    return lambda size: partial(read, write(size))


def command(line):
    program = [sys.executable, "-c", "from qiskit_qap.cli import main; main()", *line.split()]
    return partial(subprocess.check_output, [sys.executable, "-S", "-c", LAUNCHER, *program])


def evaluate_command(cities):
    stops = "\n".join(map(str, RNG.permutation(cities) + 1))
    Path("answer.tour").write_text(f"TYPE: TOUR\nDIMENSION: {cities}\nTOUR_SECTION\n{stops}\n-1\nEOF\n")
    return command(f"evaluate {tsplib_file(cities)} answer.tour")


def search(problem):
    return partial(qap.solve, problem, subproblems=2000, seed=0)


def fitting(model, n, batch):
    examples = problems(n, 200)
    return partial(qap.fit, model, examples, steps=40, batch_size=batch, seed=0, progress=False)


def step(connect, batch, model=None, **backend):
    """Forward and backward, on 9 qubits."""
    model = model or qap.QapQNN(blocks=4)
    layer, features = connect(qap.QapNetwork(model, 3, **backend)), model.encode(problems(3, batch))
    return lambda: layer(torch.tensor(features)).square().sum().backward()


def backend_step(make_backend):
    model = qap.MatchingQNN(blocks=1)
    return lambda batch: step(qap.QapConnector, batch, model, backend=make_backend(), shots=256)


def noisy_aer():
    return AerSimulator(noise_model=qap.bit_phase_flip(0.01))


def matching_layer(make_layer, batch):
    layer, K = make_layer(), torch.rand(batch, 25, 25, requires_grad=True)
    return lambda: layer(K).square().sum().backward()


def rrwm():
    return partial(pygmtools.rrwm, n1max=5, n2max=5, backend="pytorch")


def qaoa():
    operator, _ = problems(3, kind="flow-distance")[0].to_ising()
    return qaoa_ansatz(operator, reps=2), operator


def sampling(make_sampler, shots):
    sampler, pub = make_sampler(), (qaoa()[0].measure_all(inplace=False), RNG.random(4))
    return lambda: sampler.run([pub], shots=shots).result()


def estimating(make_estimator, rows):
    estimator, pub = make_estimator(), (*qaoa(), RNG.random((rows, 4)))
    return lambda: estimator.run([pub]).result()


def shots_on(make_backend, model, n, shots):
    network = qap.QapNetwork(model, n, backend=make_backend(), shots=shots)
    return partial(network.forward, model.encode(problems(n)), model.weights)


def device_shots(name):
    return partial(shots_on, partial(get_backend, name), qap.MatchingQNN(blocks=2), 3)


def dense_shots(name):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.005, 2), "cx")
    return partial(shots_on, partial(get_backend, name, noise_model=noise), qap.QapQNN(blocks=2), 3)


def routing(blocks):
    backend, circuit = get_backend("fake_boston"), qap.MatchingQNN(blocks=blocks).circuit(3)
    # Each seed has its own route, so none comes from a cache.
    return lambda: qap.generate_qap_pass_manager(backend, seed_transpiler=next(SEEDS)).run(circuit)


def transpiling(blocks):
    circuit = qap.MatchingQNN(blocks=blocks).bind(problems(4)[0])
    return partial(transpile, circuit, basis_gates=["rz", "sx", "cz"], seed_transpiler=0)


def quant_training(steps):
    task = quant.GraphMatching(4)
    return partial(quant.train, quant.QuAnt(task, seed=0), task.generate(1000, seed=0), steps=steps, seed=0)


def quant_predicting(count, **options):
    task = quant.GraphMatching(4)
    return partial(quant.QuAnt(task, seed=0).predict, task.generate(count, seed=0).instances, **options)


def warm_up():
    """Load what many rows share."""
    get_backend("fake_boston")
    qap.fit(qap.MatchingQNN(blocks=1), problems(3, 20), steps=1, progress=False)


def commands():
    lines = {
        "solve": ("cities", 30, lambda n: f"solve {cities_file(n)} --subproblems 2000 --seed 0"),
        "train": ("steps", 20, lambda n: f"train --size 4 --blocks 8 --steps {n} --out {next(SEEDS)}.json"),
        "compile": (
            "blocks",
            1,
            lambda n: f"compile {qaplib_file(18)} --model {model_file(n)} --backend fake_boston",
        ),
        "quant train": (
            "steps",
            20,
            lambda n: f"quant train --task graph-matching --steps {n} --out {next(SEEDS)}.safetensors",
        ),
    }
    for name, (unit, size, line) in lines.items():
        yield Case(
            f"`qiskit-qap {name}`", unit, (size, 10 * size), lambda n, f=line: command(f(n)), command=True
        )
    yield Case("`qiskit-qap evaluate`", "cities", (300, 3000), evaluate_command, command=True)


def tenfold(name, unit, size, prepare, peer=None):
    return Case(name, unit, (size, 10 * size), prepare, peer)


CASES = [
    *commands(),
    tenfold("`solve`, a tour", "cities", 100, lambda n: search(qap.TSP.from_coordinates(RNG.random((n, 2))))),
    tenfold("`solve`, a layout", "items", 20, lambda n: search(problems(n, kind="flow-distance")[0])),
    tenfold("`solve`, one circuit", "shots", 20_000, lambda n: partial(qap.solve, problems(6)[0], shots=n)),
    tenfold(
        "`model.marginals`",
        "problems",
        100,
        lambda n: partial(qap.MatchingQNN.pretrained().marginals, problems(4, n)),
    ),
    tenfold("`fit`, MatchingQNN", "batch", 16, lambda n: fitting(qap.MatchingQNN(blocks=8), 4, n)),
    tenfold("`fit`, QapQNN", "blocks", 3, lambda n: fitting(qap.QapQNN(blocks=n), 3, 16)),
    tenfold("`QapConnector`", "batch", 16, partial(step, qap.QapConnector)),
    tenfold("`TorchConnector`", "batch", 16, partial(step, TorchConnector)),
    tenfold(
        "`QapLayer`",
        "batch",
        16,
        partial(matching_layer, lambda: qap.QapLayer(qap.MatchingQNN.pretrained())),
        ("pygmtools' RRWM", partial(matching_layer, rrwm)),
    ),
    tenfold(
        "`QapSampler`",
        "shots",
        10_000,
        partial(sampling, lambda: qap.QapSampler()),
        ("Aer", partial(sampling, SamplerV2)),
    ),
    tenfold(
        "`QapEstimator`",
        "rows",
        8,
        partial(estimating, lambda: qap.QapEstimator()),
        ("Aer", partial(estimating, EstimatorV2)),
    ),
    tenfold("A step on Aer", "batch", 2, backend_step(AerSimulator)),
    tenfold("A step on Aer with `bit_phase_flip`", "batch", 2, backend_step(noisy_aer)),
    tenfold(
        "Shots on `GenericBackendV2`",
        "shots",
        8,
        partial(shots_on, partial(GenericBackendV2, 9, seed=0), qap.MatchingQNN(blocks=2), 3),
    ),
    tenfold("Shots on `fake_boston`", "shots", 4, device_shots("fake_boston")),
    tenfold("Shots on `trajectory_boston`", "shots", 1000, device_shots("trajectory_boston")),
    tenfold("QapQNN on `trajectory`", "shots", 40, dense_shots("trajectory"), ("Aer", dense_shots("aer"))),
    tenfold("The pass manager, FakeBoston", "blocks", 1, routing),
    tenfold("Plain `transpile`", "blocks", 3, transpiling),
    tenfold("Reading cities, .csv", "cities", 300, reading(cities_file)),
    tenfold("Reading cities, .tsp", "cities", 300, reading(tsplib_file)),
    tenfold("Reading a matrix, .csv", "numbers", 40_000, reading(matrix_file)),
    tenfold("Reading a layout, .dat", "numbers", 40_000, reading(qaplib_file)),
    tenfold(
        "Reading a matrix, .xlsx",
        "numbers",
        4000,
        reading(workbook_file),
        (
            "openpyxl",
            reading(workbook_file, lambda path: list(openpyxl.load_workbook(path, True).active.values)),
        ),
    ),
    tenfold("Reading points, .csv", "points", 10_000, reading(cities_file, quant.read_points)),
    tenfold("Reading a mesh, .off", "vertices", 5000, reading(mesh_file, quant.read_points)),
    tenfold("QuAnt, `train`", "steps", 10, quant_training),
    tenfold("QuAnt, `predict`", "graphs", 500, quant_predicting),
    tenfold(
        "QuAnt, simulated annealing", "graphs", 5, partial(quant_predicting, sampler="simulated", seed=0)
    ),
]
