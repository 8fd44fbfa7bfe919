"""The trajectory simulator beside Aer, on the same compiled circuit under the same Pauli noise.

``agreement`` compares their shots at n = 3, in about 2 minutes. ``speed`` times a shot at n = 4, which takes
Aer minutes and 1 GB.
"""

import argparse
import time

import numpy as np
from qiskit_aer import AerSimulator

from qiskit_qap import MatchingQNN
from qiskit_qap.problems import brute_force, random_problems
from qiskit_qap.runtime import TrajectoryBackend, decode_matchings, get_backend


def prepare(size):
    model, device = MatchingQNN(blocks=2), get_backend("fake_boston")
    trajectories = TrajectoryBackend(device)
    aer = AerSimulator.from_backend(device, noise_model=trajectories.noise_model())
    executors = [model.on(backend).executor(size) for backend in (aer, trajectories)]
    problems = random_problems("lawler", size, 1, seed=2)
    return executors, problems, (model.encode(problems), model.weights)


def agreement():
    executors, problems, values = prepare(3)
    counts, columns = (1500, 200_000), []
    for executor, count in zip(executors, counts, strict=True):
        bits, agree = executor.ansatz.readout.check_flags(executor.sample(*values, shots=count, seed=0))
        assignments, kept = decode_matchings(bits, values[0][:, :9], flags_agree=agree)
        optimal = kept & (assignments == brute_force(problems)[0]).all(axis=2)
        columns.append(np.array([agree.mean(), kept.mean(), optimal.mean(), *bits[0].mean(axis=0)]))
    aer, trajectories = columns
    errors = np.sqrt(trajectories * (1 - trajectories) * sum(1 / count for count in counts))
    names = ["Flags agree", "Kept", "Optimal", *(f"Vertex {vertex} reads 1" for vertex in range(9))]
    print(f"| Share | Aer, {counts[0]} shots | Trajectories, {counts[1]} shots | Standard errors apart |")
    print("| --- " * 4 + "|")
    for row in zip(names, aer, trajectories, np.abs(aer - trajectories) / errors, strict=True):
        print("| {} | {:.1%} | {:.1%} | {:.1f} |".format(*row))


def speed():
    executors, _, values = prepare(4)
    executors[1].sample(*values, shots=1)
    seconds = []
    for name, executor, shots in zip(("Aer", "Trajectories"), executors, (1, 5000), strict=True):
        wall, cpu = time.perf_counter(), time.process_time()
        executor.sample(*values, shots=shots, seed=0)
        seconds.append((time.perf_counter() - wall) / shots)
        print(f"{name}: {seconds[-1]:.3g} s a shot ({(time.process_time() - cpu) / shots:.3g} s of CPU)")
    print(f"Trajectories are {seconds[0] / seconds[1]:,.0f} times faster.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["agreement", "speed"])
    {"agreement": agreement, "speed": speed}[parser.parse_args().part]()
