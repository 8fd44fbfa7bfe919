"""The time of one training step on noisy Aer, through the stock TorchConnector. Runs in about 30 s."""

import time

import torch
from qiskit_aer import AerSimulator
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap import QapNetwork, QapQNN, bit_phase_flip
from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.problems import brute_force, random_problems

SIZE, BLOCKS, BATCH, STEPS = 3, 6, 16, 3


def main():
    model = QapQNN(blocks=BLOCKS)
    problems = random_problems("lawler", SIZE, BATCH, seed=0)
    features = torch.tensor(model.encode(problems))
    labels = torch.tensor(one_hot(brute_force(problems)[0]), dtype=torch.float32)
    for shots in (None, 1024):
        backend = AerSimulator(noise_model=bit_phase_flip(0.02))
        network = QapNetwork(model, SIZE, backend, shots=shots, seed=0)
        connector = TorchConnector(network, model.weights)
        optimiser = torch.optim.Adam(connector.parameters(), lr=0.05)
        circuits = BATCH * network.executor.cost(gradient=True)[0]
        for step in range(1, STEPS + 1):
            wall, cpu = time.perf_counter(), time.process_time()
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy(connector(features), labels).backward()
            optimiser.step()
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            print(f"shots={shots}, step {step}: {circuits} circuits in {wall:.2f} s ({cpu:.2f} s of CPU)")


if __name__ == "__main__":
    main()
