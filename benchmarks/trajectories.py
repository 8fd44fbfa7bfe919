"""The trajectory simulator's speed and accuracy. Times are processor times on one thread.

``speed`` times shots, ``variance`` measures what few dense trajectories cost in accuracy, and ``decay`` what
waits and pulses cost.
"""

import argparse
import os
import time

os.environ["NUMBA_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
from measuring import show_row, show_time
from qiskit_aer import AerSimulator

from qiskit_qap import CompactQNN, MatchingQNN, QapQNN, bit_phase_flip
from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.problems import brute_force, random_problems
from qiskit_qap.runtime import (
    Executor,
    TrajectoryBackend,
    get_backend,
)

SHOTS, BATCH = 1024, 16
PAPER_NOISE = bit_phase_flip(1e-4, at="gates")


def timed(work, *arguments, **options):
    start = time.process_time()
    work(*arguments, **options)
    return time.process_time() - start


def batch(model, n, count, family="lawler"):
    """Features, weights, and the upstream gradient of the weight that marginals put on the optimum."""
    problems = random_problems(family, n, count, seed=1)
    return model.encode(problems), model.weights, one_hot(brute_force(problems)[0]) - 1 / n


def circuits():
    boston, paper = get_backend("trajectory_boston"), TrajectoryBackend(PAPER_NOISE)
    for n in (4, 5, 6):
        yield f"CompactQNN, n = {n}", CompactQNN.pretrained(), n, boston
    yield "MatchingQNN, 2 blocks, n = 4", MatchingQNN(blocks=2), 4, boston
    for n in (3, 4):
        yield f"QapQNN, 6 blocks, n = {n}", QapQNN(blocks=6), n, paper


def speed():
    show_row(
        "Circuit",
        "Qubits",
        "A shot, in rows of 16",
        "1,024 shots",
        "Their marginals",
        "The shots by `run`",
        "A shot on Aer",
        heading=True,
    )
    for name, model, n, backend in circuits():
        executor = Executor(model.ansatz(n), backend, seed=0, tiles=1)
        features, weights, _ = batch(model, n, 4 if isinstance(model, QapQNN) and n == 4 else 256)
        angles = executor._driver.compiled.angles(executor.ansatz.values(features[:4], weights))
        first, *bound = map(executor.circuit.assign_parameters, angles)
        executor.sample(features[:1], weights, shots=16)
        backend.run(first, shots=1)
        each = timed(executor.sample, features, weights, shots=16) / (16 * len(features))
        private = timed(executor.sample, features[1:4], weights, shots=SHOTS) / len(bound)
        averaged = timed(executor.outputs, features[1:4], weights, shots=SHOTS) / len(bound)
        public = timed(backend.run, bound, shots=SHOTS, seed_simulator=0) / len(bound)
        width = len(active_qubits(first))
        show_row(
            name,
            width,
            *map(show_time, (each, private, averaged, public)),
            shot_on_aer(model, n, backend) if width <= 16 else "",
        )


def shot_on_aer(model, n, backend):
    noise, on_a_chip = backend.noise_model(), backend.coupling_map is not None
    simulator = (
        AerSimulator.from_backend(get_backend("fake_boston"), noise_model=noise)
        if on_a_chip
        else AerSimulator(noise_model=noise)
    )
    executor, shots = Executor(model.ansatz(n), simulator, seed=0), 128 if n == 3 else 32 if on_a_chip else 4
    return show_time(timed(executor.sample, *batch(model, n, 1)[:2], shots=shots) / shots)


def variance():
    model, backend, repeats = QapQNN(blocks=6), TrajectoryBackend(PAPER_NOISE), 12
    features, weights, upstream = batch(model, 4, BATCH, "matching")
    executor = Executor(model.ansatz(4), backend, shots=SHOTS, seed=0)
    outputs = np.array([executor.outputs(features[:8], weights) for _ in range(repeats)])
    independent = outputs.mean(axis=0) * (1 - outputs.mean(axis=0)) / SHOTS
    ratio = outputs.var(axis=0, ddof=1).sum() / independent.sum()
    print(f"The marginals' variance is {ratio:.2f} times that of independent shots.")
    found = np.array([executor.gradient(features, weights, upstream).sum(axis=0) for _ in range(repeats)])
    size, ideal = (
        np.linalg.norm(found.mean(axis=0)),
        Executor(model.ansatz(4)).gradient(features, weights, upstream),
    )
    print(f"The gradient's relative error is {np.sqrt(found.var(axis=0, ddof=1).sum()) / size:.1%}.")
    print(f"The noiseless one is {np.linalg.norm(ideal.sum(axis=0) - found.mean(axis=0)) / size:.0%} away.")


def decay():
    model, device = CompactQNN.pretrained(), get_backend("fake_boston")
    settings = [(False, False), (True, False), (True, "XX"), (True, "XY4")]
    show_row("n", "`idle=False`", "Default", '`"XX"`', '`"XY4"`', heading=True)
    for n in (4, 5, 6):
        shares = []
        for idle, pulses in settings:
            executor = Executor(
                model.ansatz(n), TrajectoryBackend(device, idle=idle), dynamical_decoupling=pulses, tiles=1
            )
            bits = executor.sample(*batch(model, n, 100)[:2], shots=1000, seed=0)
            shares.append(model.readout(n).check_flags(bits)[1].mean())
        show_row(n, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (speed, variance, decay)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
