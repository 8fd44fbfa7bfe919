import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import DensityMatrix, Statevector, SuperOp
from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error, pauli_error

from qiskit_qap.simulator.trajectories import dense, simulation
from qiskit_qap.simulator.trajectories.rates import ModelNoise
from qiskit_qap.simulator.trajectories.simulation import Trajectories
from tests.runtime.circuits import within_shot_error

GATES = {
    name: gate
    for name, gate in get_standard_gate_name_mapping().items()
    if name not in ("measure", "reset", "delay", "global_phase")
}
ERRORS = {
    "sx": pauli_error([("Y", 0.05), ("Z", 0.01), ("I", 0.94)]),
    "ry": pauli_error([("X", 0.04), ("I", 0.96)]),
    "cz": depolarizing_error(0.05, 2),
    # No product of independent errors gives this one.
    "cx": pauli_error([("XI", 0.05), ("ZY", 0.03), ("II", 0.92)]),
}
CONFUSION = np.array([[0.97, 0.03], [0.12, 0.88]])


@pytest.fixture(params=["sparse", "batched", "dense"])
def kind(request, monkeypatch):
    """Forces one kind of state, with blocks also for few qubits."""

    def choose(self, angles, *, for_gradients):
        engines = self._engines
        sparse = engines.sparse_for_gradients if for_gradients else engines.sparse
        return sparse if request.param == "sparse" else engines.dense, 1e3

    monkeypatch.setattr(Trajectories, "_choose", choose)
    monkeypatch.setattr(dense, "_MOST_BATCHED_BITS", 64 if request.param == "batched" else 4)
    simulation._engines_for.cache_clear()
    yield
    simulation._engines_for.cache_clear()


def noise(errors=ERRORS, confusion=CONFUSION):
    model = NoiseModel()
    for name, error in errors.items():
        model.add_all_qubit_quantum_error(error, name)
    model.add_all_qubit_readout_error(ReadoutError(confusion))
    return ModelNoise(model)


def random_gates(names, width, count, seed):
    rng, circuit = np.random.default_rng(seed), QuantumCircuit(width)
    for name in rng.choice(names, count):
        gate = GATES[name]
        params = [
            rng.choice([Parameter(f"p{len(circuit.data):03}{k}"), rng.normal(), np.pi / 4 * rng.integers(8)])
            for k in range(len(gate.params))
        ]
        circuit.append(
            type(gate)(*params) if params else gate, rng.permutation(width)[: gate.num_qubits].tolist()
        )
    return circuit, rng.normal(0, 2, (2, circuit.num_parameters))


def noisy_distribution(circuit, row, errors=ERRORS):
    state = DensityMatrix.from_label("0" * circuit.num_qubits)
    for instruction in circuit.assign_parameters(row).data:
        qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
        state = state.evolve(instruction.operation, qubits)
        if instruction.name in errors:
            state = state.evolve(SuperOp(errors[instruction.name]), qubits)
    return state.probabilities()


def shares(bits):
    return np.bincount(bits @ (1 << np.arange(bits.shape[1])), minlength=1 << bits.shape[1]) / len(bits)


def random_terms(width, seed):
    """The factors and weights of two sums, and their values on each basis state."""
    rng = np.random.default_rng(seed)
    factors, weights = rng.uniform(0.2, 1.5, (19, width, 2)), rng.normal(size=(2, 2, 19))
    bits = np.arange(1 << width)[:, None] >> np.arange(width) & 1
    return factors, weights, weights @ factors[:, np.arange(width), bits].prod(axis=2)


@pytest.mark.parametrize("seed", range(3))
def test_without_errors_shots_and_gradients_of_any_gates_are_the_statevectors(kind, seed):
    circuit, angles = random_gates(sorted(GATES), 9, 60, seed)
    resting = np.pi / 2 * np.random.default_rng(seed).integers(4, size=circuit.num_parameters)
    trajectories = Trajectories(circuit.measure_all(inplace=False), noise({}, np.eye(2)), resting)
    rng, (factors, weights, values) = np.random.default_rng(0), random_terms(9, seed)
    bits, gradients = (
        trajectories.sample(angles, 20_000, rng),
        trajectories.gradients(angles, factors, weights, 4, rng),
    )
    direction = rng.normal(size=circuit.num_parameters)
    for row in range(2):
        at, ahead, behind = (
            Statevector(circuit.assign_parameters(angles[row] + step * direction)).probabilities()
            for step in (0, 1e-6, -1e-6)
        )
        assert within_shot_error(shares(bits[row]), at, 20_000, sigmas=5)
        assert gradients[row] @ direction == pytest.approx(values[row] @ (ahead - behind) / 2e-6, abs=1e-4)


def test_noisy_shots_and_gradients_are_the_density_matrixs(kind):
    circuit, angles = random_gates(["sx", "ry", "rz", "rz", "x", "cz", "cx", "rzz"], 5, 50, seed=5)
    trajectories = Trajectories(circuit.measure_all(inplace=False), noise())
    rng, (factors, weights, values) = np.random.default_rng(0), random_terms(5, 0)
    misread = np.ones((1, 1))
    for _ in range(5):
        misread = np.kron(misread, CONFUSION)
    bits = trajectories.sample(angles, 50_000, rng)[1]
    assert within_shot_error(shares(bits), noisy_distribution(circuit, angles[1]) @ misread, 50_000)
    assert not within_shot_error(shares(bits), noisy_distribution(circuit, angles[1], {}) @ misread, 50_000)
    direction = rng.normal(size=circuit.num_parameters)
    # Few trajectories for each estimate, so that a bias of the strata would show.
    copies = np.ones(3000, dtype=int)
    estimates = trajectories.gradients(angles[copies], factors, weights[copies], 3, rng) @ direction
    error = estimates.std(axis=0) / np.sqrt(len(copies))
    for errors, agrees in ((ERRORS, True), ({}, False)):
        ahead, behind = (
            noisy_distribution(circuit, angles[1] + s * direction, errors) for s in (1e-6, -1e-6)
        )
        expected = values[1] @ (ahead - behind) / 2e-6
        assert (np.abs(estimates.mean(axis=0) - expected) < 4 * error).all() == agrees


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["dense"], indirect=True)
def test_forward_mode_gives_the_adjoints_gradients(kind, seed):
    circuit, angles = random_gates(["sx", "ry", "rz", "x", "cz", "cx", "rzz", "crx"], 8, 80, seed)
    trajectories = Trajectories(circuit.measure_all(inplace=False), noise())
    rng, (factors, weights, _), count = np.random.default_rng(0), random_terms(8, seed), angles.shape[1]
    some = np.eye(count)[:, rng.permutation(count)[:6]]
    directions = np.column_stack([some, np.zeros(count), 50 * rng.normal(size=count)])
    back = (
        trajectories.gradients(angles[:1], factors, weights[:1], 5, np.random.default_rng(1))[0] @ directions
    )
    forward = trajectories.derivatives_along(
        angles[0], directions, factors, weights[0], 5, np.random.default_rng(1)
    )
    assert np.abs(back[:, :6]).max() > 0.01
    assert (np.abs(forward - back) <= 3e-6 * np.abs(directions).sum(axis=0)).all()


def test_resets_and_measurements_in_mid_circuit(kind):
    circuit = QuantumCircuit(5, 5)
    circuit.ry(0.7, range(5))
    circuit.cx(0, 1)
    circuit.measure(0, 0)
    circuit.h(0)
    circuit.measure(0, 1)
    circuit.reset(0)
    circuit.measure(0, 2)
    circuit.measure(1, 4)
    bits = Trajectories(circuit, noise({}, np.eye(2))).sample(
        np.empty((1, 0)), 20_000, np.random.default_rng(0)
    )[0]
    one = np.sin(0.35) ** 2
    assert within_shot_error(bits.mean(axis=0), np.array([one, 0.5, 0, 0, 2 * one * (1 - one)]), 20_000)


def test_a_certain_error_always_strikes():
    circuit = QuantumCircuit(1, 1)
    circuit.id(0)
    circuit.measure(0, 0)
    certain = noise({"id": pauli_error([("X", 1.0)])}, np.eye(2))
    assert Trajectories(circuit, certain).sample(np.empty((1, 0)), 500, np.random.default_rng(0)).all()


def test_all_64_qubits_run_and_one_more_is_refused():
    def chain(width):
        circuit = QuantumCircuit(width)
        circuit.ry(0.6, range(width))
        circuit.cx(range(width - 1), range(1, width))
        return Trajectories(circuit.measure_all(inplace=False), noise({}, np.eye(2)))

    bits = chain(64).sample(np.empty((1, 0)), 2000, np.random.default_rng(0))[0]
    assert within_shot_error((bits[:, 1:] ^ bits[:, :-1]).mean(axis=0), np.sin(0.3) ** 2, 2000)
    with pytest.raises(ValueError, match="up to 64 qubits"):
        chain(65)


@pytest.mark.parametrize(("angle", "shared"), [(1.4, True), (0.05, False)])
def test_shots_share_a_trajectory_only_where_that_adds_little_variance(monkeypatch, angle, shared):
    # Near the equator a flip hardly changes a qubit's odds. Near a pole it decides the bit.
    monkeypatch.setattr(Trajectories, "_choose", lambda self, *_, **__: (self._engines.dense, 1e6))
    circuit = QuantumCircuit(4)
    circuit.ry(angle / 2, range(4))
    circuit.id(range(4))
    circuit.ry(angle / 2, range(4))
    errors = {"id": pauli_error([("Y", 0.3), ("I", 0.7)]), "ry": pauli_error([("Y", 0.01), ("I", 0.99)])}
    circuit.id(range(4))
    circuit.ry(1e-3, range(4))
    trajectories = Trajectories(circuit.measure_all(inplace=False), noise(errors, np.eye(2)))
    rng, angles = np.random.default_rng(0), np.empty((600, 0))
    assert (trajectories._sharing(trajectories._engines.dense, 1e6, angles, 256, rng) > 4) == shared
    bits = trajectories.sample(angles, 256, rng, shared=True)
    expected = noisy_distribution(circuit, [], errors)
    assert within_shot_error(shares(bits.reshape(-1, 4)), expected, 600 * 256 / 2)
    marginals = bits.mean(axis=1)
    assert marginals.var(axis=0).mean() < 1.4 * (marginals.mean() * (1 - marginals.mean())) / 256


def test_the_threads_do_not_change_the_shots(monkeypatch):
    monkeypatch.setattr(simulation, "_NANOSECONDS_AT_ONCE", 1e5)
    circuit, angles = random_gates(["sx", "ry", "rz", "cz", "cx"], 6, 60, seed=1)
    one, three = (
        Trajectories(circuit.measure_all(inplace=False), noise(), threads=threads).sample(
            angles, 2000, np.random.default_rng(0)
        )
        for threads in (1, 3)
    )
    assert np.array_equal(one, three)
