"""4-city tours under FakeBoston's noise on Aer, compiled by this package and by stock Qiskit.

It measures the compiler only: normalisation alone solves this size. Runs in about 3 minutes.
"""

import argparse

import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2

from qiskit_qap import MatchingQNN, fit
from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.problems import all_objectives, permutations, random_problems
from qiskit_qap.runtime import get_backend
from qiskit_qap.simulator.noise_models import device_noise
from transpile_passes.metrics import circuit_metrics
from transpile_passes.stock import transpile_as_stock

SIZE = 3


def trained(problems, **options):
    model = MatchingQNN(blocks=2)
    fit(model, problems, learning_rate=0.08, seed=0, progress=False, **options)
    return model


def with_this_package(models, problems, backend, shots):
    """One compiled circuit serves all problems and weights."""
    executor = models[0].on(backend).executor(SIZE)
    features, weights = models[0].encode(problems), [model.weights for model in models]
    bits = executor.sample(features, weights, shots=shots, seed=0)[..., : SIZE**2]
    return bits, [executor.circuit] if backend else []


def with_stock_qiskit(models, problems, device, shots):
    """Each problem is bound first, which lets the compiler drop its zero couplings."""
    bits, circuits, rng = [], [], np.random.default_rng(0)
    for model, problem in zip(models, problems, strict=True):
        circuits.append(transpile_as_stock(model.bind(problem).measure_all(inplace=False), backend=device))
        noise = device_noise(device.target, active_qubits(circuits[-1]), circuits[-1].count_ops())
        sampler = SamplerV2.from_backend(AerSimulator(noise_model=noise), seed=rng.integers(1 << 62))
        bits.append(sampler.run(circuits[-1:], shots=shots).result()[0].data.meas.to_bool_array("little"))
    return bits, circuits


def describe(problems, bits, circuits):
    """The share of shots that are an optimal permutation as measured: none is discarded or completed."""
    shares = []
    for lengths, shots in zip(all_objectives(problems), bits, strict=True):
        optima = one_hot(permutations(SIZE)[np.isclose(lengths, lengths.min())])
        shares.append((shots[:, None] == optima).all(axis=2).any(axis=1).mean())
    share = f"{np.mean(shares):.0%} ± {np.std(shares, ddof=1) / np.sqrt(len(shares)):.0%}"
    gates = [circuit_metrics(circuit).two_qubit_gates for circuit in circuits]
    return f"{share} ({np.mean(gates):,.0f} CZ)" if gates else share


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=20)
    parser.add_argument("--shots", type=int, default=20)
    arguments = parser.parse_args()
    device, shots = get_backend("fake_boston"), arguments.shots
    problems = random_problems("tsp", SIZE, arguments.problems, seed=2)
    shared = trained(random_problems("tsp", SIZE, 400, seed=0), restarts=4, steps=200)
    weights = {
        "2 blocks, fitted to each tour": [trained([p], validation=[p], steps=150) for p in problems],
        "2 blocks, trained on 400 other tours": [shared] * len(problems),
    }
    print("| Weights | No noise | This package | Stock Qiskit, level 3 |\n| --- | --- | --- | --- |")
    for name, models in weights.items():
        runs = [
            with_this_package(models, problems, None, 4000),
            with_this_package(models, problems, device, shots),
            with_stock_qiskit(models, problems, device, shots),
        ]
        print(f"| {name} | {' | '.join(describe(problems, *run) for run in runs)} |", flush=True)


if __name__ == "__main__":
    main()
