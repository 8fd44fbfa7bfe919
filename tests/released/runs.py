"""The runs behind the files in this folder, in calls that the releases which wrote them take."""

import numpy as np
import torch
from qiskit.transpiler import generate_preset_pass_manager
from qiskit_aer import AerSimulator

from qiskit_qap import (
    QAP,
    TSP,
    MatchingQNN,
    QapNetwork,
    QapQNN,
    bit_phase_flip,
    fit,
    generate_qap_pass_manager,
)
from qiskit_qap.quant import GraphMatching, QuAnt, Registration2D, Rotation3D, train
from qiskit_qap.runtime import TrajectoryBackend, get_backend

CITIES = [(0, 0), (4, 3), (8, 0), (0, 3), (8, 3)]
QUANT_TASKS = {"matching": GraphMatching(3), "2d": Registration2D(), "3d": Rotation3D()}
FITS = ("simulator", "label-free", "aer")
FITS_WITH_OPTIONS = ("callables", "classes", "gate-noise", "trajectory", "trajectory-device")


def problems(n, count):
    """Whole numbers, which are the same on every machine."""
    return [QAP(K) for K in np.random.default_rng(0).integers(-3, 4, (count, n * n, n * n))]


def tour():
    return TSP.from_coordinates(CITIES, names=list("ABCDÉ"))


def fit_model(name, **options):
    model = MatchingQNN(blocks=2) if name == "label-free" else QapQNN(blocks=1, input_scale=0.25)
    backend = AerSimulator(noise_model=bit_phase_flip(0.02)) if name == "aer" else None
    settings = {"steps": 20, "batch_size": 2, "restarts": 2, "seed": 0, "progress": False}
    return fit(model, problems(2, 10), backend=backend, **settings, **options)


def train_quant(**options):
    task = QUANT_TASKS["matching"]
    model = QuAnt(task, layers=3, width=32, seed=0)
    return train(model, task.generate(20, seed=0), steps=12, batch_size=4, seed=1, **options)


def run_on_device(backend, record, **options):
    """Two requests, for a circuit with every layer."""
    outputs = []
    for model in (MatchingQNN(blocks=2), QapQNN(blocks=1)):
        network = QapNetwork(model, 2, backend, shots=20, seed=0, job_record=record, **options)
        features = np.arange(2 * network.num_inputs).reshape(2, -1) / 8
        outputs.append(network.forward(features, np.arange(network.num_weights) / 4).tolist())
    return outputs


def own_loss(probabilities, scores):
    return -(probabilities * scores).sum(dim=1).mean()


def fit_options(name):
    """Further arguments of ``fit``, which fc064c5 did not have."""
    if name == "callables":
        return {
            "loss": own_loss,
            "optimizer": lambda parameters: torch.optim.SGD(parameters, lr=0.1, momentum=0.9),
            "scheduler": lambda optimiser: torch.optim.lr_scheduler.StepLR(optimiser, 4, gamma=0.5),
        }
    if name == "classes":
        return {"loss": "expected", "optimizer": torch.optim.RMSprop, "scheduler": None, "validation": 0}
    if name == "trajectory-device":
        return {"backend": get_backend("trajectory_manila")}
    noise = bit_phase_flip(0.01, at="gates")
    backend = AerSimulator(noise_model=noise) if name == "gate-noise" else TrajectoryBackend(noise)
    return {"backend": backend, "gradient": "central" if name == "gate-noise" else None}


def fit_with(name, **options):
    settings = {"steps": 12, "batch_size": 2, "seed": 0, "progress": False}
    return fit(MatchingQNN(blocks=1), problems(2, 10), **settings | fit_options(name) | options)


def train_staged(**options):
    task = QUANT_TASKS["2d"]
    model = QuAnt(task, layers=2, width=8, seed=0)
    return train(model, task.generate(20, seed=0), validation=0.2, steps=12, batch_size=4, seed=1, **options)


def run_with_controls(backend, record):
    """One request under each of several choices that change its shots."""
    choices = [
        {"dynamical_decoupling": "XY4", "initial_layout": [3, 2, 1, 0]},
        {"pass_manager": generate_preset_pass_manager(1, backend, initial_layout=[0, 1, 2, 3])},
        {"pass_manager": generate_qap_pass_manager(backend)},
    ]
    proposers = (MatchingQNN(blocks=1).on(backend, shots=20, seed=0, job_record=record, **c) for c in choices)
    return [proposer.marginals(problems(2, 1)).tolist() for proposer in proposers]


def module_input(name):
    """What a stored layer or connector is called with."""
    if "layer" in name:
        return torch.tensor(np.array([problem.K for problem in problems(2, 2)]))
    return torch.tensor(MatchingQNN(blocks=2).encode(problems(2, 2)))
