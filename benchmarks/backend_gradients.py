"""How far each gradient on noisy Aer is from the exact one, and what it costs. Runs in a few minutes."""

import warnings

import numpy as np
from measuring import show_row
from qiskit.circuit.library import RXGate, RZZGate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, amplitude_damping_error, coherent_unitary_error
from trajectories import BATCH, SHOTS, batch

from qiskit_qap import MatchingQNN, QapQNN, bit_phase_flip
from qiskit_qap.runtime import (
    ApproximateGradientWarning,
    Executor,
    TrajectoryBackend,
    depolarising,
    get_backend,
)

READOUT_ERROR = 0.02


def relative_error(executor, values, exact):
    errors = [np.linalg.norm(executor.gradient(*values).sum(axis=0) - exact) for _ in range(3)]
    return np.mean(errors) / np.linalg.norm(exact)


def under_readout_errors():
    model, backend = MatchingQNN(blocks=3), AerSimulator(noise_model=bit_phase_flip(READOUT_ERROR))
    ansatz, values = model.ansatz(3), batch(model, 3, BATCH)
    exact = (1 - 2 * READOUT_ERROR) * Executor(ansatz, precision="double").gradient(*values).sum(axis=0)
    show_row("Gradient", "Circuits for a problem", "Exact probabilities", "1,024 shots", heading=True)
    for method in ("adjoint", "central", "shift", "spsa"):
        executors = [
            Executor(ansatz, backend, shots=shots, gradient=method, seed=0) for shots in (None, SHOTS)
        ]
        errors = (f"{relative_error(each, values, exact):.2g}" for each in executors)
        show_row(method, executors[0].cost(gradient=True)[0], *errors)


def gate_noises():
    """A name, the true noise, and the backend whose noise the adjoint knows, if that is another."""
    yield "`depolarising(0.01)`", AerSimulator(noise_model=depolarising(0.01)), None
    damping = NoiseModel(basis_gates=["rz", "sx", "x", "cz"])
    damping.add_all_qubit_quantum_error(error := amplitude_damping_error(0.003), ["sx", "x"])
    damping.add_all_qubit_quantum_error(error.tensor(error), "cz")
    yield "Amplitude damping, 0.003 a gate", AerSimulator(noise_model=damping), None
    yield "FakeBoston", (device := get_backend("fake_boston")), None
    drifted = TrajectoryBackend(device, scale=2).noise_model()
    for gate, name in ((RXGate(0.005), "sx"), (RZZGate(0.02), "cz")):
        for qubits in device.target[name]:
            drifted.add_quantum_error(coherent_unitary_error(gate.to_matrix()), name, qubits, warnings=False)
    backend = AerSimulator.from_backend(device, noise_model=drifted)
    yield "A device unlike its calibration", backend, TrajectoryBackend(device)


def under_gate_errors():
    warnings.simplefilter("ignore", ApproximateGradientWarning)
    model = QapQNN(blocks=3)
    ansatz, values = model.ansatz(2), batch(model, 2, BATCH)
    show_row(
        "Noise", "Noiseless", '`"adjoint"`', '`"central"`', "The same with as many shots in all", heading=True
    )
    for name, backend, believed in gate_noises():
        exact = Executor(ansatz, backend, gradient="central").gradient(*values).sum(axis=0)
        adjoint = Executor(ansatz, believed or backend, gradient="adjoint", shots=SHOTS, seed=0, tiles=1)
        central = Executor(ansatz, backend, gradient="central", shots=SHOTS, seed=0)
        few = SHOTS // central.cost(gradient=True)[0]
        frugal = Executor(ansatz, backend, gradient="central", shots=few, seed=0)
        executors = Executor(ansatz), adjoint, central, frugal
        show_row(name, *(f"{relative_error(each, values, exact):.1%}" for each in executors))


if __name__ == "__main__":
    under_readout_errors()
    under_gate_errors()
