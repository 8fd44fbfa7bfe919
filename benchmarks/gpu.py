"""Checks the GPU kernels, and times a training step on them beside a plain torch simulator and one CPU core.

It needs the cuda extra. With NUMBA_ENABLE_CUDASIM=1 it runs one tiny case on Numba's interpreter, whose times
mean nothing.
"""

import sys
import timeit
from itertools import groupby

import numpy as np
import torch
from measuring import show_row, show_time
from numba import config, cuda
from peers import flatten

from qiskit_qap import MatchingQNN, QapQNN
from qiskit_qap.learning import QapConnector, QapNetwork
from qiskit_qap.problems import random_problems
from qiskit_qap.simulator.exact import gpu_basis

DEVICE = "cpu" if config.ENABLE_CUDASIM else "cuda"
# Autograd stores the state after each gate, which rules out more.
MOST_PLAIN_QUBITS, MOST_PLAIN_BATCH = 16, 16


class PlainSimulator(torch.nn.Module):
    """A dense state in single precision under autograd. Each run of diagonal gates is one product."""

    def __init__(self, model, problems):
        super().__init__()
        gates, angles, jacobians = zip(*(flatten(model, problem) for problem in problems), strict=True)
        assert all(each == gates[0] for each in gates), "The problems must share one list of gates."
        self.weight = torch.nn.Parameter(torch.tensor(model.weights).float())
        self.jacobians = torch.tensor(np.array(jacobians), device=DEVICE).float()
        self.offsets = torch.tensor(angles - np.array(jacobians) @ model.weights, device=DEVICE).float()
        width = problems[0].size ** 2
        self.bits = (torch.arange(2**width) >> torch.arange(width)[:, None] & 1).float().to(DEVICE)
        signs, self.steps = 1 - 2 * self.bits, []
        for diagonal, run in groupby(enumerate(gates[0]), lambda gate: gate[1][0] in ("rz", "rzz")):
            numbers, members = zip(*run, strict=True)
            if diagonal:
                table = torch.stack([signs[qubits].prod(dim=0) for _, qubits in members])
                self.steps.append((slice(numbers[0], numbers[-1] + 1), None, table))
                continue
            for number, (name, (target, *controls)) in zip(numbers, members, strict=True):
                factors = -signs[target] if name == "ry" else -1j * (1 - self.bits[controls]).prod(dim=0)
                self.steps.append((slice(number, number + 1), target, factors))

    def forward(self, features):
        halves = (self.offsets + self.jacobians @ self.weight) / 2
        state = torch.zeros(len(halves), self.bits.shape[1], dtype=torch.complex64, device=DEVICE)
        state[:, 0] = 1
        for gates, target, factors in self.steps:
            half = halves[:, gates]
            if target is None:
                state = state * torch.exp(-1j * (half @ factors))
            else:
                flipped = state.view(len(state), -1, 2, 1 << target).flip(2).view_as(state)
                state = state * torch.where(factors != 0, half.cos(), 1) + half.sin() * factors * flipped
        return (state.real**2 + state.imag**2) @ self.bits.T


def training_step(module, features, device):
    module, features = module.to(device), torch.tensor(features, device=device).float()
    upstream = torch.linspace(-1, 2, module(features).shape[1], device=device)

    def step():
        outputs = module(features)
        (gradient,) = torch.autograd.grad((outputs @ upstream).mean(), module.weight)
        # Reading them waits for the device.
        return outputs.numpy(force=True), gradient.numpy(force=True)

    return step


def row(model, n, batch):
    problems = random_problems("matching", n, batch, seed=0)
    features = model.encode(problems)
    on_cpu = training_step(QapConnector(QapNetwork(model, n, threads=1)), features, "cpu")
    steps = [on_cpu, training_step(QapConnector(QapNetwork(model, n, device="cuda")), features, DEVICE)]
    if isinstance(model, QapQNN) and n * n <= MOST_PLAIN_QUBITS and batch <= MOST_PLAIN_BATCH:
        steps.append(training_step(PlainSimulator(model, problems), features, DEVICE))
    (outputs, gradient), cells = on_cpu(), []
    for step in steps:
        found = step()
        np.testing.assert_allclose(found[0], outputs, atol=1e-3)
        np.testing.assert_allclose(found[1], gradient, atol=2e-3 * np.abs(gradient).max())
        cells.append(show_time(np.median(timeit.repeat(step, number=1, repeat=1 if DEVICE == "cpu" else 5))))
    show_row(model, n, batch, *cells)


def main():
    if not cuda.is_available() or (DEVICE == "cuda" and not torch.cuda.is_available()):
        sys.exit("This needs an NVIDIA GPU, the cuda extra, and a torch that was built for CUDA.")
    print("Numba's interpreter" if DEVICE == "cpu" else torch.cuda.get_device_name())
    show_row("Model", "n", "Batch", "One CPU core", "GPU", "Plain torch on the GPU", heading=True)
    if DEVICE == "cpu":
        # Each thread of the device is one of Python here.
        gpu_basis._THREADS = 2
        row(QapQNN(blocks=2), 2, 2)
        return
    for n, batch in ((3, 16), (4, 16), (4, 256), (5, 1)):
        row(QapQNN(blocks=6), n, batch)
    for n, batch in ((4, 16), (6, 256), (7, 16), (8, 1)):
        row(MatchingQNN(blocks=16), n, batch)


if __name__ == "__main__":
    main()
