"""The runs behind the files in this folder, in calls that every release takes."""

import numpy as np
from qiskit_aer import AerSimulator

from qiskit_qap import QAP, TSP, MatchingQNN, QapNetwork, QapQNN, bit_phase_flip, fit
from qiskit_qap.quant import GraphMatching, QuAnt, Registration2D, Rotation3D, train

CITIES = [(0, 0), (4, 3), (8, 0), (0, 3), (8, 3)]
QUANT_TASKS = {"matching": GraphMatching(3), "2d": Registration2D(), "3d": Rotation3D()}
FITS = ("simulator", "label-free", "aer")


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
