"""4-city tours under FakeBoston's noise on Aer, compiled by this package and by stock Qiskit.

It measures the compiler only: normalisation alone solves this size. It takes about two minutes.
"""

import numpy as np
from qiskit_aer import AerSimulator
from qiskit_aer.primitives import SamplerV2
from quality import show

from qiskit_qap import MatchingQNN, fit
from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.experiments import study, summarise
from qiskit_qap.problems import Proposals, random_problems
from qiskit_qap.runtime import get_backend
from qiskit_qap.simulator.noise_models import device_noise
from transpile_passes.stock import transpile_as_stock

MODEL, DEVICE, TOURS, SHOTS = MatchingQNN(blocks=2), get_backend("fake_boston"), 20, 20


class RawShots:
    """A method whose shots count only if they are a permutation as measured. None is repaired."""

    def __init__(self, measure):
        self.measure = measure

    def answer(self, trial):
        grids = np.array(self.measure(trial.data.test))[..., :9].reshape(TOURS, -1, 3, 3)
        return Proposals(
            grids.argmax(axis=2), ((grids.sum(axis=2) == 1) & (grids.sum(axis=3) == 1)).all(axis=2)
        )


def with_this_package(backend, shots=SHOTS):
    """One compiled circuit serves all problems."""
    return RawShots(lambda problems: MODEL.on(backend, tiles=1).propose(problems, shots=shots, seed=0).bits)


def with_stock_qiskit(problems):
    """Each problem is bound first, which lets the compiler drop its zero couplings."""
    circuits = [
        transpile_as_stock(MODEL.bind(each).measure_all(inplace=False), backend=DEVICE) for each in problems
    ]
    print("CZ gates with stock Qiskit:", np.mean([each.count_ops()["cz"] for each in circuits]))
    bits, rng = [], np.random.default_rng(0)
    for circuit in circuits:
        noise = device_noise(DEVICE.target, active_qubits(circuit), circuit.count_ops())
        sampler = SamplerV2.from_backend(AerSimulator(noise_model=noise), seed=rng.integers(1 << 62))
        bits.append(sampler.run([circuit], shots=SHOTS).result()[0].data.meas.to_bool_array("little"))
    return bits


if __name__ == "__main__":
    fit(
        MODEL,
        random_problems("tsp", 3, 400, seed=0),
        learning_rate=0.08,
        restarts=4,
        steps=200,
        seed=0,
        progress=False,
    )
    print("CZ gates with this package:", MODEL.on(DEVICE).executor(3).circuit.count_ops()["cz"])
    methods = {
        "No noise": with_this_package(None, 4000),
        "This package": with_this_package(DEVICE),
        "Stock Qiskit": RawShots(with_stock_qiskit),
    }
    show(summarise(study(random_problems("tsp", 3, TOURS, seed=2), methods)), "chance_1")
