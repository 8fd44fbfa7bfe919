"""CompactQNN under a device's noise, beside the controls without a circuit. Every shot counts.

Each circuit runs on the single best patch of its chip. A table takes a few minutes at most.

    python benchmarks/device_noise.py sources|families|aer|tours
"""

import sys
from functools import cache

import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from quality import TRAINING, TUNED_CONTROLS, draw, show, test_problems
from scipy.stats import sem

from qiskit_qap import CompactQNN, MatchingQNN, fit
from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.experiments import study, summarise
from qiskit_qap.problems import Proposals, random_problems
from qiskit_qap.runtime import TrajectoryBackend, get_backend
from qiskit_qap.simulator.noise_models import device_noise
from qiskit_qap.solvers import assess
from transpile_passes.metrics import circuit_metrics
from transpile_passes.stock import transpile_as_stock

MODEL, BOSTON, SIZES = CompactQNN.pretrained(), get_backend("fake_boston"), [4, 5, 6]


class Uncoupled(CompactQNN):
    """The same circuit with 0 for every feature from W. Its RZZ gates vanish, and their noise too."""

    def __init__(self):
        super().__init__()
        build = self._build

        def without_couplings(n, x, w):
            from_h = 2 * (n - 1) ** 2
            return build(n, [*x[:from_h], *[0.0] * (len(x) - from_h)], w)

        self._build = without_couplings


@cache
def uncoupled(n):
    model = Uncoupled()
    model.weights = MODEL.weights
    fit(model, draw("mixed", n, TRAINING, 6000), validation=0, batch_size=64, seed=0, progress=False)
    return model


def noisy(model=MODEL, device=BOSTON, **options):
    return model.on(TrajectoryBackend(device, **options), tiles=1)


def sources():
    """The circuit beside its controls and ablations."""
    shallow = MatchingQNN.pretrained(shallow=True)
    methods = {
        **TUNED_CONTROLS,
        "CompactQNN": noisy(),
        "Without noise": MODEL,
        "Without couplings": lambda n: noisy(uncoupled(n)),
        "Without couplings or noise": uncoupled,
        "200 times the noise": {"model": noisy(scale=200), "shots": 16},
        "Uniform": "uniform",
        "MatchingQNN, 4 blocks": lambda n: {"model": noisy(shallow), "shots": 16} if n == 4 else None,
    }
    rows = study(test_problems, methods, grid={"n": SIZES}, shots=128)
    show(summarise(rows, "Mean field"), "chance_1", "chance_16", "chance_16_diff")
    for model, n in [(shallow, 4), *((each, size) for size in SIZES for each in (MODEL, uncoupled(size)))]:
        cost = circuit_metrics(noisy(model).executor(n).circuit, BOSTON)
        print(f"{type(model).__name__}, n = {n}: {cost.two_qubit_gates:,} CZ, {cost.duration * 1e6:.0f} µs")


def families():
    """Two devices, for the mixed problems and three more families."""
    methods = TUNED_CONTROLS | {"FakeBoston": noisy(), "FakeMiami": noisy(device=get_backend("fake_miami"))}
    grid = {"family": ["mixed", "matching", "asymmetric-tsp", "sparse-flow"], "n": SIZES}
    rows = study(test_problems, methods, grid=grid, shots=128)
    show(summarise(rows, "Mean field"), "chance_16", "chance_16_diff")


def aer():
    """A check of the trajectories, without and with idle decay, against Aer's model of the device."""
    problems = draw("mixed", 4, count=120)
    for model, shots in (MODEL.on(BOSTON, tiles=1), 16), (noisy(idle=False), 1024), (noisy(), 1024):
        proposals = model.propose(problems, shots=shots, seed=0)
        print(model.name, "flags agree:", proposals.flags_agree.mean(), assess(problems, proposals))


def tours():
    """What the compiler gains on Aer: the share of raw shots, none repaired, that are an optimal tour."""
    model, problems = MatchingQNN(blocks=2), random_problems("tsp", 3, 20, seed=2)
    training = random_problems("tsp", 3, 400, seed=0)
    fit(model, training, learning_rate=0.08, restarts=4, steps=200, seed=0, progress=False)

    def rate(label, bits, *gates):
        grids = np.array(bits)[..., :9].reshape(len(problems), -1, 3, 3)
        valid = ((grids.sum(axis=2) == 1) & (grids.sum(axis=3) == 1)).all(axis=2)
        shares = [
            assess(problem, Proposals(grid.argmax(axis=1)[None], kept[None])).optimal
            for problem, grid, kept in zip(problems, grids, valid, strict=True)
        ]
        print(f"{label}: {np.mean(shares):.0%} ± {sem(shares):.0%}", *gates)

    rate("No noise", model.propose(problems, shots=4000, seed=0).bits)
    ours = model.on(BOSTON, tiles=1)
    gates = ours.executor(3).circuit.count_ops()["cz"]
    rate("This package", ours.propose(problems, shots=20, seed=0).bits, gates, "CZ")
    bits, counts, rng = [], [], np.random.default_rng(0)
    for problem in problems:
        # Each problem is bound first, which lets Qiskit drop its zero couplings.
        circuit = transpile_as_stock(model.bind(problem).measure_all(inplace=False), backend=BOSTON)
        noise = device_noise(BOSTON.target, active_qubits(circuit), circuit.count_ops())
        sampler = SamplerV2.from_backend(AerSimulator(noise_model=noise), seed=rng.integers(1 << 62))
        bits.append(sampler.run([circuit], shots=20).result()[0].data.meas.to_bool_array("little"))
        counts.append(circuit.count_ops()["cz"])
    rate("Stock Qiskit", bits, np.mean(counts), "CZ")


if __name__ == "__main__":
    {"sources": sources, "families": families, "aer": aer, "tours": tours}[sys.argv[1]]()
