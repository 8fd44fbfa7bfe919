"""One training step of the paper's model under noise: n = 4, 6 blocks, batch 16, 1,024 shots, one thread.

Beside it stands a step by central differences on Aer. That would take minutes to days, so its time is scaled
up from one circuit, and under gate noise from a few of that circuit's shots.
"""

import statistics

# This import limits the libraries to one thread, so it comes first.
from trajectories import BATCH, PAPER_NOISE, SHOTS, timed

# isort: split
import torch
from measuring import show_row
from qiskit_aer import AerSimulator
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap import QapConnector, QapNetwork, QapQNN, bit_phase_flip
from qiskit_qap.learning import optimal_labels, supervised_loss
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import Executor, TrajectoryBackend

SIZE, MODEL = 4, QapQNN(blocks=6)
PROBLEMS = random_problems("matching", SIZE, BATCH, seed=0)
FEATURES, LABELS = MODEL.encode(PROBLEMS), optimal_labels(PROBLEMS)


def our_step(backend, connect, *front):
    network = QapNetwork(MODEL, SIZE, backend, shots=SHOTS, seed=0)
    pipeline = torch.nn.Sequential(*front, connect(network, MODEL.weights))
    optimiser = torch.optim.Adam(pipeline.parameters(), lr=0.05)

    def step():
        optimiser.zero_grad()
        supervised_loss(pipeline(torch.tensor(FEATURES).float()), LABELS).backward()
        optimiser.step()

    return f"{statistics.median(timed(step) for _ in range(3)):.1f} s"


def step_by_differences(noise, shots, *, inputs=False):
    executor = Executor(MODEL.ansatz(SIZE), AerSimulator(noise_model=noise), shots=shots, gradient="central")
    seconds = min(timed(executor.outputs, FEATURES[:1], MODEL.weights) for _ in range(2))
    return f"{seconds * SHOTS / shots * BATCH * executor.cost(gradient=True, inputs=inputs)[0]:,.0f} s"


if __name__ == "__main__":
    aer, ours = AerSimulator(noise_model=(noise := bit_phase_flip(0.02))), TrajectoryBackend(PAPER_NOISE)
    layer = torch.nn.Linear(*[FEATURES.shape[1]] * 2)
    show_row("Backend and connector", "One step", "Differences on Aer", heading=True)
    show_row("Aer, readout noise", our_step(aer, TorchConnector), step_by_differences(noise, SHOTS))
    show_row(
        "After a layer", our_step(aer, TorchConnector, layer), step_by_differences(noise, SHOTS, inputs=True)
    )
    show_row("Gate noise, `QapConnector`", our_step(ours, QapConnector), step_by_differences(PAPER_NOISE, 4))
    show_row("Gate noise, `TorchConnector`", our_step(ours, TorchConnector), "")
