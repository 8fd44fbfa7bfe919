"""What every backend must get right."""

import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from qiskit import qpy
from qiskit.circuit import Gate, Parameter, QuantumCircuit
from qiskit.circuit.library import RYGate
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.transpiler import CouplingMap
from qiskit_aer import AerSimulator

from qiskit_qap import MatchingQNN, QapQNN
from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.circuits.readout import Readout
from qiskit_qap.runtime import (
    TrajectoryBackend,
    bit_phase_flip,
    depolarising,
    get_backend,
)
from qiskit_qap.support import RunError
from tests.runtime import circuits

pytestmark = pytest.mark.filterwarnings("ignore:.*has no QubitProperties")

MODELS = [circuits.paper_ansatz, circuits.matching_ansatz]
BACKENDS = {
    "simulator": lambda: None,
    "aer": AerSimulator,
    "density matrix": lambda: AerSimulator(method="density_matrix"),
    "matrix product state": lambda: AerSimulator(method="matrix_product_state"),
    "line": lambda: AerSimulator(coupling_map=CouplingMap.from_line(8)),
    "other provider": lambda: GenericBackendV2(8, coupling_map=CouplingMap.from_ring(8), noise_info=False),
    "trajectories": lambda: TrajectoryBackend(get_backend("fake_guadalupe"), scale=0),
}


def mixed_ansatz():
    def build(circuit, w):
        circuit.h(4)
        circuit.ry(w[0].sin() * w[1], 0)
        circuit.cry(2 * w[1], 4, 1)
        circuit.u(w[0], w[2], 0.3, 2)
        circuit.rxx(w[2] ** 2, 2, 3)
        circuit.append(RYGate(0.9).control(2, ctrl_state=1, annotated=True), [0, 1, 3])
        circuit.cp(w[0] - w[2], 0, 2)
        circuit.barrier()
        circuit.h(2)

    return circuits.custom_ansatz(2, 4, build, extra_qubits=1)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("ansatz", [*(model(2) for model in MODELS), mixed_ansatz()])
def test_outputs_and_shots_follow_the_statevector(backend, ansatz):
    values = circuits.random_values(ansatz)
    executor = circuits.OnRows(ansatz, BACKENDS[backend](), seed=0)
    shots = executor.cost(gradient=False)[1]
    assert shots == (1024 if backend in ("other provider", "trajectories") else 0)
    exact = circuits.marginals(ansatz, values)
    distributions = np.array([circuits.distribution(ansatz, row) for row in values])
    assert circuits.within_shot_error(executor.outputs(values), exact, shots or 1e11)
    assert circuits.within_shot_error(executor.outputs(values, "distribution"), distributions, shots or 1e11)
    measured = executor.sample(values, shots=500)
    assert measured.flags_agree.all() and circuits.within_shot_error(measured.bits.mean(axis=1), exact, 500)


@pytest.mark.parametrize("model", MODELS)
def test_a_routed_noiseless_device_gives_the_exact_marginals(model):
    ansatz = model(3, blocks=2)
    values = circuits.random_values(ansatz)
    device = AerSimulator.from_backend(get_backend("fake_guadalupe"), noise_model=None)
    executor = circuits.OnRows(ansatz, device, seed=0, flags=True)
    assert executor.circuit.layout is not None and set(executor.circuit.count_ops()) >= {"cx", "sx"}
    np.testing.assert_allclose(executor.outputs(values), circuits.marginals(ansatz, values), atol=1e-7)
    measured = executor.sample(values, shots=2000)
    assert measured.flags_agree.all()
    assert circuits.within_shot_error(measured.bits.mean(axis=1), circuits.marginals(ansatz, values), 2000)


def test_a_controlled_gate_keeps_its_run_time_angle():
    def build(circuit, w):
        circuit.x(0)
        circuit.crx(w[0], 0, 1)

    executor = circuits.OnRows(circuits.custom_ansatz(2, 1, build), AerSimulator())
    np.testing.assert_allclose(executor.outputs([[np.pi], [0]]), [[1, 1, 0, 0], [1, 0, 0, 0]], atol=1e-12)
    assert executor.sample([[np.pi]], shots=20).bits[..., 1].all()


def test_the_constraint_layer_uses_aers_own_gate_with_open_controls():
    ansatz = circuits.matching_ansatz(2, blocks=1)
    executor = circuits.OnRows(ansatz, AerSimulator())
    assert executor.circuit.count_ops()["mcrx"] == 4
    values = np.zeros((1, len(ansatz.parameters)))
    values[0, -2] = np.pi
    np.testing.assert_allclose(executor.outputs(values), [[1, 0, 0, 1]], atol=1e-12)


@pytest.mark.parametrize("backend", ["aer", "line", "trajectories"])
def test_layers_and_multi_controlled_gates_keep_their_parameters_through_qpy(backend):
    ansatz = circuits.paper_ansatz(2)
    ansatz.circuit.mcrx(ansatz.weights[1], [0, 1], 2)
    buffer = io.BytesIO()
    qpy.dump(ansatz.circuit, buffer)
    buffer.seek(0)
    loaded = replace(ansatz, circuit=qpy.load(buffer)[0])
    values = circuits.random_values(ansatz)
    outputs = circuits.OnRows(loaded, BACKENDS[backend](), shots=4000, seed=0).outputs(values)
    assert circuits.within_shot_error(outputs, circuits.marginals(ansatz, values), 4000)


def test_our_exact_simulator_runs_the_circuit_as_it_is():
    ansatz = circuits.paper_ansatz(2)
    for backend in (None, TrajectoryBackend(bit_phase_flip(0.1))):
        assert circuits.OnRows(ansatz, backend).circuit == ansatz.circuit


def test_aers_own_seed_is_honoured():
    ansatz = circuits.paper_ansatz(2)
    executors = [circuits.OnRows(ansatz, AerSimulator(seed_simulator=5), shots=100) for _ in range(2)]
    np.testing.assert_array_equal(*(each.outputs(circuits.random_values(ansatz)) for each in executors))


@pytest.mark.parametrize("backend", ["simulator", "aer", "trajectories"])
def test_values_are_bound_by_position_and_not_by_sorted_name(backend):
    parameters = [Parameter(name) for name in ("z", "w10", "w2", "a b")]
    circuit = QuantumCircuit(4)
    for qubit, parameter in enumerate(parameters):
        circuit.rx(parameter, qubit)
    ansatz = Ansatz(circuit, tuple(parameters[:1]), tuple(parameters[1:]), Readout(2))
    outputs = circuits.OnRows(ansatz, BACKENDS[backend](), shots=8).outputs(np.pi * np.eye(4))
    np.testing.assert_array_equal(outputs, np.eye(4))


@pytest.mark.parametrize("backend", ["simulator", "aer", "other provider", "trajectories"])
def test_a_seed_repeats_the_shots_and_a_second_call_does_not(backend):
    ansatz = circuits.paper_ansatz(2)
    values = circuits.random_values(ansatz)
    first, second = (circuits.OnRows(ansatz, BACKENDS[backend](), shots=100, seed=3) for _ in range(2))
    outputs = first.outputs(values)
    np.testing.assert_array_equal(second.outputs(values), outputs)
    assert not np.array_equal(first.outputs(values), outputs)
    np.testing.assert_array_equal(*(each.sample(values, shots=9, seed=1).bits for each in (first, second)))


@pytest.mark.parametrize("backend", ["aer", "other provider", "trajectories"])
@pytest.mark.parametrize("shots", [None, 5])
def test_a_circuit_without_parameters_still_gives_every_row(backend, shots):
    ansatz = circuits.custom_ansatz(2, 1, lambda circuit, w: circuit.x(2))
    executor = circuits.OnRows(ansatz, BACKENDS[backend](), shots=shots)
    np.testing.assert_allclose(executor.outputs(np.zeros((3, 1))), [[0, 0, 1, 0]] * 3, atol=1e-12)
    np.testing.assert_array_equal(executor.jacobian(np.zeros((3, 1))), np.zeros((3, 4, 1)))


def test_the_built_in_simulator_imports_neither_aer_nor_the_ibm_runtime():
    script = (
        "import sys; from qiskit_qap import MatchingQNN; from qiskit_qap.problems import random_problems;"
        "MatchingQNN(blocks=2).on(None).propose(random_problems('tsp', 3, 1, seed=0), shots=4);"
        "print([name for name in ('qiskit_aer', 'qiskit_ibm_runtime', 'torch') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"


def test_the_useful_size_depends_on_the_backend_and_the_model():
    def sizes(backend):
        return tuple(model.on(backend).sizes[-1] for model in (MatchingQNN(1), QapQNN(1), QapQNN(1, m=2)))

    assert sizes(None) == (8, 4, 3)
    assert sizes(AerSimulator(noise_model=bit_phase_flip(0.1))) == (4, 4, 3)
    assert (
        sizes(AerSimulator(noise_model=depolarising(0.01))) == sizes(get_backend("fake_boston")) == (3, 3, 2)
    )
    assert sizes(get_backend("trajectory_boston")) == (4, 3, 2)
    assert sizes(get_backend("fake_manila")) == (2, 2, 1)


def test_a_state_too_large_for_aer_is_refused_with_its_size():
    with pytest.raises(MemoryError, match="GiB for the 49 qubits"):
        circuits.OnRows(circuits.matching_ansatz(7, blocks=1), AerSimulator())


def test_a_failure_inside_aer_is_a_run_error():
    ansatz = circuits.paper_ansatz(2)
    executor = circuits.OnRows(ansatz, AerSimulator(method="stabilizer"), shots=4)
    with pytest.raises(RunError, match="Aer could not run"):
        executor.outputs(circuits.random_values(ansatz))


@pytest.mark.parametrize(
    ("backend", "options", "message"),
    [
        ("aer", {}, r"get_backend\('aer'\)"),
        (None, {"shots": 0}, "shots"),
        (None, {"shot": 10}, "Unknown option shot"),
        (None, {"gradient": "exact"}, "shift, central, spsa"),
        (None, {"step": 0.0}, "step"),
        (None, {"qpu_seconds": float("nan")}, "qpu_seconds"),
        (GenericBackendV2(3), {}, "4 qubits, and the backend has 3"),
    ],
)
def test_bad_options_are_named(backend, options, message):
    with pytest.raises(ValueError, match=message):
        circuits.OnRows(circuits.paper_ansatz(2), backend, **options)


@pytest.mark.parametrize("backend", ["simulator", "aer"])
def test_bad_values_are_named(backend):
    executor = circuits.OnRows(mixed_ansatz(), BACKENDS[backend]())
    with pytest.raises(ValueError, match="4 weights"):
        executor.outputs(np.zeros((1, 3)))
    with pytest.raises(ValueError, match="NaN"):
        executor.sample([[0, np.nan, 0, 0]], shots=1)


def test_a_gate_without_a_definition_is_named():
    ansatz = circuits.custom_ansatz(2, 1, lambda circuit, w: circuit.append(Gate("mystery", 1, []), [0]))
    with pytest.raises(ValueError, match="mystery"):
        circuits.OnRows(ansatz, AerSimulator())
