"""A trajectory backend's shots have Aer's distribution, and are independent."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.primitives import BackendEstimatorV2, BackendSamplerV2
from qiskit.quantum_info import pauli_basis
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    depolarizing_error,
    pauli_error,
)
from scipy.stats import chi2, chi2_contingency

from qiskit_qap.runtime import TrajectoryBackend, get_backend
from qiskit_qap.simulator.trajectories import simulation
from qiskit_qap.simulator.trajectories.dense import DenseStates
from qiskit_qap.simulator.trajectories.simulation import Trajectories
from tests.runtime import circuits

GATES = get_standard_gate_name_mapping()
NAMES = ["h", "sx", "ry", "rz", "id", "cx", "cz", "rzz", "ccx", "delay", "reset", "measure", "measure"]


def model_of(error, name):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(error, name)
    return model


def counts_of(backend, circuit, shots, seed=1):
    counts = backend.run(circuit, shots=shots, seed_simulator=seed).result().get_counts().int_outcomes()
    return np.array([counts.get(word, 0) for word in range(1 << circuit.num_clbits)])


def assert_agrees_with_aer(model, circuit):
    table = np.array(
        [
            counts_of(each, circuit, 6000)
            for each in (TrajectoryBackend(model), AerSimulator(noise_model=model))
        ]
    )
    common = table.sum(axis=0) >= 20
    # The rare outcomes count as one, which is never empty.
    pooled = np.column_stack([table[:, common], 5 + table[:, ~common].sum(axis=1)])
    assert chi2_contingency(pooled).pvalue > 1e-4


def random_error(name, rng):
    if name == "measure" and rng.random() < 0.4:
        return amplitude_damping_error(0.4, rng.random())
    paulis = pauli_basis(GATES[name].num_qubits).to_labels()
    return pauli_error([(paulis[0], 0.8), *zip(rng.choice(paulis[1:], 2), (0.15, 0.05), strict=True)])


def random_model(rng):
    model = NoiseModel()
    for name in dict.fromkeys(NAMES):
        model.add_all_qubit_quantum_error(random_error(name, rng), name)
        qubits = rng.permutation(3)[: GATES[name].num_qubits].tolist()
        model.add_quantum_error(random_error(name, rng), name, qubits, warnings=False)
    model.add_all_qubit_readout_error(ReadoutError([[0.95, 0.05], [0.1, 0.9]]))
    return model


def random_circuit(rng):
    circuit = QuantumCircuit(3, 4)
    circuit.ry(1.0, range(3))
    for name in [*rng.choice(NAMES, 12), "measure", "measure"]:
        gate, qubits = GATES[name].to_mutable(), rng.permutation(3).tolist()
        gate.params = [100] if name == "delay" else rng.normal(0, 2, len(gate.params)).tolist()
        gate.label = "other" if rng.random() < 0.2 else None
        circuit.append(gate, qubits[: gate.num_qubits], [int(rng.integers(4))] * gate.num_clbits)
    return circuit


@pytest.mark.parametrize("seed", range(12))
def test_random_circuits_with_errors_on_any_instruction_agree_with_aer(seed):
    rng = np.random.default_rng(seed)
    assert_agrees_with_aer(random_model(rng), random_circuit(rng))


@pytest.mark.parametrize("compiled", [True, False])
def test_an_error_on_measure_changes_the_qubit(compiled):
    circuit = QuantumCircuit(1, 2)
    if not compiled:
        circuit.append(UnitaryGate(np.eye(2)), [0])
    circuit.measure([0, 0], [0, 1])
    backend = TrajectoryBackend(model_of(pauli_error([("X", 0.2), ("I", 0.8)]), "measure"))
    assert counts_of(backend, circuit, 100_000) / 1e5 == pytest.approx([0.64, 0.04, 0.16, 0.16], abs=0.005)


@pytest.mark.parametrize("name", ["reset", "delay"])
def test_errors_that_are_on_no_gate_leave_every_gate_allowed(name):
    circuit = QuantumCircuit(1, 1)
    circuit.reset(0)
    circuit.delay(10, 0)
    circuit.ry(0.5, 0)
    circuit.measure(0, 0)
    assert_agrees_with_aer(model_of(pauli_error([("X", 0.2), ("I", 0.8)]), name), circuit)


def brickwork(circuit, _=None):
    """Its gates keep the parity of the bits, so the errors alone decide that."""
    rng, width = np.random.default_rng(0), circuit.num_qubits
    for layer in range(6):
        for qubit in range(width):
            circuit.rz(rng.normal(), qubit)
        for qubit in range(layer % 2, width - 1, 2):
            circuit.rxx(1 + rng.random(), qubit, qubit + 1)


@pytest.fixture
def costly(monkeypatch):
    """A backend on which every trajectory counts as costly and dense, as those of 16 qubits do."""
    monkeypatch.setattr(Trajectories, "_choose", lambda self, *_, **__: (self._engines.dense, 1e6))
    return TrajectoryBackend(model_of(depolarizing_error(0.05, 2), "rxx"))


def is_binomial(bits):
    """Whether the parity of ``bits[run, shot, bit]`` varies between runs as in independent shots."""
    odd = (bits.sum(axis=2) % 2).mean(axis=1)
    ratio = odd.var(ddof=1) / (odd.mean() * (1 - odd.mean()) / bits.shape[1])
    return 1e-4 < chi2.cdf(ratio * (len(odd) - 1), len(odd) - 1) < 1 - 1e-4


def test_a_parity_has_the_binomial_variance_through_run(costly):
    brickwork(circuit := QuantumCircuit(9))
    circuit.measure_all()
    results = BackendSamplerV2(backend=costly, options={"seed_simulator": 0}).run([circuit] * 80, shots=256)
    assert is_binomial(np.array([each.data.meas.to_bool_array() for each in results.result()]))


def test_only_marginals_and_gradients_share_trajectories(costly, monkeypatch):
    ansatz = circuits.custom_ansatz(3, 1, lambda circuit, w: (circuit.rz(w[0], 0), brickwork(circuit)))
    values, drawn, sample = np.ones((80, 1)), [], Trajectories.sample
    monkeypatch.setattr(Trajectories, "sample", lambda *a, **k: drawn.append(sample(*a, **k)) or drawn[-1])
    executor = circuits.OnRows(ansatz, costly, shots=256, seed=0, gradient="central", flags=False)
    executor.sample(values, shots=256)
    executor.outputs(values, "permutations")
    executor.outputs(values)
    executor.gradient(values, np.ones((80, 9)))
    strict = TrajectoryBackend(costly.noise_model(), independent_shots=True)
    circuits.OnRows(ansatz, strict, shots=256, seed=0, flags=False).outputs(values)
    assert [is_binomial(bits) for bits in drawn] == [True, True, False, False, True]


def test_shots_with_equal_errors_are_simulated_once(costly, monkeypatch):
    monkeypatch.setattr(simulation, "_NANOSECONDS_AT_ONCE", 1e12)
    simulated, sample = [], DenseStates.sample
    monkeypatch.setattr(DenseStates, "sample", lambda *a: simulated.append(len(a[1].chosen)) or sample(*a))
    circuit = QuantumCircuit(2)
    for angle in (0.3, 0.4, 0.5):
        circuit.rxx(angle, 0, 1)
    counts_of(costly, circuit.measure_all(inplace=False), 5000)
    # Errors can reverse the second rotation, the third, both or neither.
    assert simulated == [4]


def test_an_unknown_run_option_is_refused():
    backend, circuit = get_backend("trajectory_manila"), QuantumCircuit(1)
    with pytest.raises(ValueError, match="Unknown option shot\\."):
        backend.run(circuit.measure_all(inplace=False), shot=5)
    backend.set_options(shots=7)
    assert len(backend.run(circuit.measure_all(inplace=False), memory=True).result().get_memory()) == 7
    estimate = BackendEstimatorV2(backend=backend).run([(circuit, "Z")]).result()[0].data.evs
    assert estimate > 0.9


@pytest.mark.parametrize("name", ["boston", "fractional", "manila"])
def test_every_instruction_of_the_target_runs(name):
    backend, device = get_backend(f"trajectory_{name}"), get_backend(f"fake_{name}")
    assert set(backend.operation_names) == set(device.operation_names) & GATES.keys()
    circuit = QuantumCircuit(backend.num_qubits, 1)
    for each in backend.operation_names:
        operation = backend.target.operation_from_name(each).to_mutable()
        operation.params = [16] * len(operation.params)
        circuit.append(operation, next(iter(backend.target[each])), range(operation.num_clbits))
    assert backend.run(circuit, shots=2).result().success


@pytest.mark.parametrize("name", ["guadalupe", "fractional"])
def test_qiskit_compiles_for_it_as_for_its_device(name):
    brickwork(circuit := QuantumCircuit(4))
    circuit.rzz(-2.0, 0, 1)
    ours, devices = (
        transpile(circuit, get_backend(f"{kind}_{name}"), seed_transpiler=0)
        for kind in ("trajectory", "fake")
    )
    assert ours == devices
