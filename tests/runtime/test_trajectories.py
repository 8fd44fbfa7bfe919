import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import XGate
from qiskit.circuit.random import random_circuit
from qiskit.primitives import BackendSamplerV2
from qiskit.providers import QubitProperties
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Statevector
from qiskit.transpiler import CouplingMap, PassManager
from qiskit.transpiler.passes import ALAPScheduleAnalysis, PadDynamicalDecoupling
from qiskit_aer import AerSimulator

from qiskit_qap import MatchingQNN
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import TrajectoryBackend, depolarising, get_backend
from qiskit_qap.simulator.trajectories import simulation, sparse
from qiskit_qap.simulator.trajectories.rates import DeviceNoise
from qiskit_qap.simulator.trajectories.simulation import Trajectories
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
    values = circuits.random_values(ansatz, rows=1)
    backend = TrajectoryBackend(device, scale=1.5, idle=False)
    aer = AerSimulator.from_backend(device, noise_model=backend.noise_model(), method="density_matrix")
    expected = circuits.OnRows(ansatz, aer).outputs(values, "distribution")
    outputs = circuits.OnRows(ansatz, backend, shots=50_000, seed=0).outputs(values, "distribution")
    assert circuits.within_shot_error(outputs, expected, 50_000)
    assert not circuits.within_shot_error(outputs, circuits.distribution(ansatz, values[0]), 50_000)


T1, T2, WAIT = 3e-5, 2e-5, 1e-5


def slow_device(x_error=0.0):
    """Without errors but for decay and those of X on qubit 0. Only X on qubit 1 takes noticeable time."""
    device = GenericBackendV2(2, basis_gates=["rz", "sx", "x", "cz"], seed=0)
    for name in ("rz", "sx", "x", "cz", "measure"):
        for properties in device.target[name].values():
            properties.error, properties.duration = 0.0, 0.0
    device.target.dt, device.target.qubit_properties = 1e-9, [QubitProperties(t1=T1, t2=T2)] * 2
    device.target["x"][(1,)].duration = WAIT
    device.target["x"][(0,)].duration, device.target["x"][(0,)].error = 2e-9, x_error
    return device


def waiting_circuit(angle, wait):
    """Qubit 0 is tilted, waits, and is tilted back."""
    circuit = QuantumCircuit(2, 1)
    for _ in range(round(angle / (np.pi / 2))):
        circuit.sx(0)
    wait(circuit)
    for _ in range(4 - round(angle / (np.pi / 2))):
        circuit.sx(0)
    circuit.measure(0, 0)
    return circuit


def while_the_other_flips(circuit):
    circuit.barrier()
    circuit.x(1)
    circuit.barrier()


@pytest.mark.parametrize(
    "wait", [while_the_other_flips, lambda c: c.delay(10, 0, unit="us"), lambda c: c.delay(10_000, 0)]
)
@pytest.mark.parametrize(("angle", "time"), [(np.pi, T1), (np.pi / 2, T2)])
def test_a_waiting_qubit_decays_by_its_t1_and_t2(wait, angle, time):
    circuit = waiting_circuit(angle, wait)
    assert shares(TrajectoryBackend(slow_device(), idle=False), circuit, 2000)[1] == 0
    decayed = shares(TrajectoryBackend(slow_device()), circuit, 20_000)[1]
    assert decayed == pytest.approx((1 - np.exp(-WAIT / time)) / 2, abs=0.01)


def test_an_edited_calibration_applies_to_the_next_run():
    backend, circuit = TrajectoryBackend(slow_device(), idle=False), waiting_circuit(0, lambda c: c.x(0))
    assert shares(backend, circuit, 1000)[1] == 1
    backend.target["x"][(0,)].error = 0.5
    assert shares(backend, circuit, 1000)[1] == pytest.approx(0.5, abs=0.07)


def test_a_qubit_that_is_still_0_waits_for_free():
    circuit = waiting_circuit(0, lambda c: c.delay(10, 0, unit="us"))
    assert shares(TrajectoryBackend(slow_device()), circuit, 2000)[1] == 0


def test_decoupling_pulses_cost_their_errors_and_undo_no_decay():
    device = slow_device(x_error=0.05)
    circuit = waiting_circuit(np.pi / 2, while_the_other_flips)
    padding = PadDynamicalDecoupling(target=device.target, dd_sequence=[XGate()] * 2, qubits=[0])
    scheduled = PassManager([ALAPScheduleAnalysis(target=device.target), padding]).run(circuit)
    assert scheduled.count_ops()["x"] == 3 and scheduled.count_ops()["delay"] >= 3
    expected = (1 - 0.9**2 * np.exp(-WAIT / T2)) / 2
    assert shares(TrajectoryBackend(device), scheduled, 40_000)[1] == pytest.approx(expected, abs=0.008)
    pulsed = Trajectories(circuit, DeviceNoise(device.target, pulses=2))
    bits = pulsed.sample(np.empty((1, 0)), 40_000, np.random.default_rng(0))
    assert bits.mean() == pytest.approx(expected, abs=0.008)


def test_decay_is_the_default_and_decoupling_an_option():
    device, ansatz = get_backend("fake_guadalupe"), circuits.matching_ansatz(2)
    values = circuits.random_values(ansatz, rows=1)
    busy, waiting, pulsed = (
        circuits.OnRows(ansatz, backend, **options).sample(values, shots=50_000, seed=0).flags_agree.mean()
        for backend, options in [
            (TrajectoryBackend(device, idle=False), {}),
            (get_backend("trajectory_guadalupe"), {}),
            (TrajectoryBackend(device, idle=False), {"dynamical_decoupling": "XY4"}),
        ]
    )
    assert waiting < busy - 0.05 and pulsed < busy - 0.01
    assert "cx" in get_backend("trajectory_guadalupe").noise_model().noise_instructions


def test_flags_and_conflicts_discard_noisy_shots_at_a_size_beyond_aer():
    model, problems = MatchingQNN(blocks=2), random_problems("flow-distance", 4, 1, seed=0)
    device = get_backend("fake_boston")
    proposer = model.on(TrajectoryBackend(device, idle=False))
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


def leave_no_memory(monkeypatch):
    monkeypatch.setattr(simulation, "BYTES_PER_AMPLITUDE", 1 << 30)
    for module in (simulation, sparse):
        monkeypatch.setattr(module, "available_bytes", lambda: 0)


@pytest.mark.parametrize("blocks", [2, 3])
def test_a_compiled_matching_circuit_stays_sparse(monkeypatch, blocks):
    # That leaves room for 1,024 of the 2**24 amplitudes. There are 209 partial matchings.
    leave_no_memory(monkeypatch)
    ansatz = circuits.matching_ansatz(4, blocks)
    values, backend = circuits.random_values(ansatz), TrajectoryBackend(get_backend("fake_boston"), scale=0)
    shots = circuits.OnRows(ansatz, backend).sample(values, shots=2000, seed=0)
    exact = circuits.OnRows(ansatz).outputs(values)
    assert shots.flags_agree.all() and circuits.within_shot_error(shots.bits.mean(axis=1), exact, 2000)


def test_a_state_that_outgrows_memory_is_refused(monkeypatch):
    leave_no_memory(monkeypatch)
    ansatz = circuits.paper_ansatz(4)
    executor = circuits.OnRows(ansatz, TrajectoryBackend(depolarising(1e-4)), shots=4)
    with pytest.raises(MemoryError, match="not sparse"):
        executor.outputs(circuits.random_values(ansatz))


def test_what_it_cannot_run_is_named():
    backend = TrajectoryBackend(get_backend("fake_manila"))
    for build, message in [
        (lambda circuit: circuit.h(0), "no h on"),
        (lambda circuit: circuit.initialize("1", 0), "instruction initialize"),
        (lambda circuit: circuit.rz(np.nan, 0), "NaN"),
        (lambda circuit: circuit.cx(0, 4), "Compile the circuit first"),
        (lambda circuit: circuit.rz(Parameter("a"), 0), "unbound"),
    ]:
        circuit = QuantumCircuit(5)
        build(circuit)
        with pytest.raises(ValueError, match=message):
            backend.run(circuit)
    with pytest.raises(ValueError, match="calibration"):
        TrajectoryBackend(AerSimulator())


def test_unconnected_parts_may_fill_a_chip():
    device = GenericBackendV2(90, ["ry", "cx"], coupling_map=CouplingMap.from_line(90), seed=0)
    circuit, angles = QuantumCircuit(90), np.linspace(0, np.pi, 45)
    for pair, angle in enumerate(angles):
        circuit.ry(angle, 2 * pair)
        circuit.cx(2 * pair, 2 * pair + 1)
    circuit.measure_all()
    result = BackendSamplerV2(backend=TrajectoryBackend(device, scale=0), options={"seed_simulator": 0})
    bits = result.run([circuit], shots=2000).result()[0].data.meas.to_bool_array(order="little")
    assert (bits[:, ::2] == bits[:, 1::2]).all()
    assert circuits.within_shot_error(bits[:, ::2].mean(axis=0), np.sin(angles / 2) ** 2, 2000)


def test_a_barrier_makes_one_part_wait_for_another():
    device = GenericBackendV2(2, ["x", "cx"], seed=0, noise_info=False)
    device.target.qubit_properties = [QubitProperties(t1=T1, t2=T2)] * 2
    circuit = QuantumCircuit(2, 1)
    circuit.x(0)
    circuit.barrier()
    circuit.delay(WAIT, 1, unit="s")
    circuit.measure(0, 0)
    expected = (1 + np.exp(-WAIT / T1)) / 2
    assert circuits.within_shot_error(shares(TrajectoryBackend(device), circuit, 8000)[1], expected, 8000)
