import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.random import random_circuit
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import QubitProperties
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator

from qiskit_qap import MatchingQNN
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import TrajectoryBackend, get_backend
from qiskit_qap.simulator.trajectories import simulation
from tests.runtime import circuits
from transpile_passes.metrics import circuit_metrics


def shares(backend, circuit, shots):
    counts = backend.run(circuit, shots=shots, seed_simulator=1).result().get_counts().int_outcomes()
    return np.array([counts.get(word, 0) for word in range(1 << circuit.num_clbits)]) / shots


@pytest.mark.parametrize(
    "gates",
    [["rz", "sx", "x", "cz"], ["rz", "sx", "x", "ecr"], ["rz", "sx", "cx"], ["rz", "rx", "ry", "rzz"]],
)
def test_any_circuit_is_exact_without_noise(gates):
    device = GenericBackendV2(4, basis_gates=gates, coupling_map=CouplingMap.from_line(4), seed=0)
    circuit = random_circuit(4, 5, max_operands=2, seed=4)
    expected = Statevector(circuit).probabilities()
    circuit.measure_all()
    compiled = transpile(circuit, device, seed_transpiler=0)
    assert circuits.within_shot_error(
        shares(TrajectoryBackend(device, scale=0), compiled, 8000), expected, 8000
    )


@pytest.mark.parametrize("model", [circuits.paper_ansatz, circuits.matching_ansatz])
def test_noisy_shots_follow_aers_density_matrix(model):
    device, ansatz = get_backend("fake_guadalupe"), model(2)
    values, _outcomes = circuits.random_values(ansatz, rows=1), circuits.all_outcomes(2)
    backend = TrajectoryBackend(device, scale=1.5)
    aer = AerSimulator.from_backend(device, noise_model=backend.noise_model(), method="density_matrix")
    expected = circuits.OnRows(ansatz, aer).outputs(values, "distribution")
    outputs = circuits.OnRows(ansatz, backend, shots=50_000, seed=0).outputs(values, "distribution")
    assert circuits.within_shot_error(outputs, expected, 50_000)
    assert not circuits.within_shot_error(outputs, circuits.distribution(ansatz, values[0]), 50_000)


def test_a_waiting_qubit_decays_by_its_t1_and_t2():
    device = GenericBackendV2(2, basis_gates=["rz", "sx", "x", "cz"], seed=0)
    for name in ("rz", "sx", "x", "cz", "measure"):
        for properties in device.target[name].values():
            properties.error, properties.duration = 0.0, 0.0
    t1, t2, wait = 3e-5, 2e-5, 1e-5
    device.target.qubit_properties = [QubitProperties(t1=t1, t2=t2)] * 2
    device.target["x"][(1,)].duration = wait

    def ones(tilt, idle):
        # Qubit 0 waits between two CZ gates while qubit 1 is flipped.
        circuit = QuantumCircuit(2, 1)
        (circuit.sx if tilt else circuit.x)(0)
        circuit.cz(0, 1)
        circuit.x(1)
        circuit.cz(0, 1)
        (circuit.sx if tilt else circuit.x)(0)
        circuit.measure(0, 0)
        return shares(TrajectoryBackend(device, idle=idle), circuit, 20_000)[1]

    assert ones(tilt=False, idle=False) == ones(tilt=True, idle=False) == 0
    assert ones(tilt=False, idle=True) == pytest.approx((1 - np.exp(-wait / t1)) / 2, abs=0.01)
    assert ones(tilt=True, idle=True) == pytest.approx((1 - np.exp(-wait / t2)) / 2, abs=0.01)


def test_flags_and_conflicts_discard_noisy_shots_at_a_size_beyond_aer():
    model, problems = MatchingQNN(blocks=2), random_problems("flow-distance", 4, 1, seed=0)
    device = get_backend("fake_boston")
    proposer = model.on(TrajectoryBackend(device))
    _, agree = model.readout(4).check_flags(proposer.propose(problems, shots=500, seed=0).bits)
    fidelity = circuit_metrics(proposer.executor(4).circuit, device).fidelity
    assert 0.7 * fidelity < agree.mean() < 0.8
    hopeless = model.on(TrajectoryBackend(device, scale=1000)).propose(
        random_problems("tsp", 3, 1, seed=0), shots=8, seed=0
    )
    assert not hopeless.kept.any()


def test_it_is_a_backend_for_qiskits_own_sampler():
    backend = TrajectoryBackend(get_backend("fake_manila"), scale=0)
    circuit = QuantumCircuit(3)
    circuit.rx(Parameter("a"), 2)
    circuit.measure_all()
    result = (
        BackendSamplerV2(backend=backend)
        .run([(transpile(circuit, backend), [[0], [np.pi]])], shots=5)
        .result()
    )
    assert [result[0].data.meas.get_counts(row) for row in range(2)] == [{"000": 5}, {"100": 5}]


@pytest.mark.parametrize("blocks", [2, 3])
def test_a_compiled_matching_circuit_stays_sparse(monkeypatch, blocks):
    # That leaves room for 1,024 of the 2**24 amplitudes. There are 209 partial matchings.
    monkeypatch.setattr(simulation, "available_bytes", lambda: 0)
    ansatz = circuits.matching_ansatz(4, blocks)
    values, backend = circuits.random_values(ansatz), TrajectoryBackend(get_backend("fake_boston"), scale=0)
    shots = circuits.OnRows(ansatz, backend).sample(values, shots=2000, seed=0)
    exact = circuits.OnRows(ansatz).outputs(values)
    assert shots.flags_agree.all() and circuits.within_shot_error(shots.bits.mean(axis=1), exact, 2000)


def test_a_state_that_outgrows_memory_is_refused(monkeypatch):
    monkeypatch.setattr(simulation, "available_bytes", lambda: 100_000)
    ansatz = circuits.paper_ansatz(4)
    executor = circuits.OnRows(ansatz, TrajectoryBackend(get_backend("fake_guadalupe"), scale=0))
    with pytest.raises(MemoryError, match="not sparse"):
        executor.outputs(circuits.random_values(ansatz))


def test_what_it_cannot_run_is_named():
    backend = TrajectoryBackend(get_backend("fake_manila"))
    for build, message in [
        (lambda circuit: circuit.h(0), "instruction h"),
        (lambda circuit: circuit.cx(0, 4), "Compile the circuit first"),
        (lambda circuit: circuit.rz(Parameter("a"), 0), "unbound"),
    ]:
        circuit = QuantumCircuit(5)
        build(circuit)
        with pytest.raises(ValueError, match=message):
            backend.run(circuit)
    with pytest.raises(ValueError, match="calibration"):
        TrajectoryBackend(AerSimulator())
