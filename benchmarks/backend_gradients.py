"""How far each gradient on noisy Aer is from the exact one, and what it costs. Runs in about 2 minutes."""

import numpy as np
from qiskit_aer import AerSimulator

from qiskit_qap import MatchingQNN, QapNetwork, bit_phase_flip
from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.problems import brute_force, random_problems

SIZE, BATCH, NOISE, REPEATS = 3, 16, 0.02, 3


def main():
    model = MatchingQNN(blocks=3)
    problems = random_problems("lawler", SIZE, BATCH, seed=1)
    features = model.encode(problems)
    # The loss is the weight that the marginals put on the optimal vertices, beyond a uniform share.
    upstream = one_hot(brute_force(problems)[0]) - 1 / SIZE

    def gradient(network):
        return network.weighted_gradient(features, model.weights, upstream, inputs=False)[1].sum(axis=0)

    exact = (1 - 2 * NOISE) * gradient(QapNetwork(model, SIZE, precision="double"))
    backend = AerSimulator(noise_model=bit_phase_flip(NOISE))
    print("| Gradient | Shots | Circuits for a problem | Relative error |\n| --- | --- | --- | --- |")
    for method in ("adjoint", "central", "shift", "spsa"):
        for shots in (None, 1024):
            network = QapNetwork(model, SIZE, backend, shots=shots, gradient=method, seed=0)
            repeats = REPEATS if shots or method == "spsa" else 1
            errors = [np.linalg.norm(gradient(network) - exact) for _ in range(repeats)]
            circuits = network.executor.cost(gradient=True)[0]
            print(f"| {method} | {shots} | {circuits} | {np.mean(errors) / np.linalg.norm(exact):.2g} |")


if __name__ == "__main__":
    main()
