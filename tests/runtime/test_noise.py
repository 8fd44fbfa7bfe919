import numpy as np
import pytest
from qiskit.circuit.library import HGate
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    coherent_unitary_error,
    depolarizing_error,
    pauli_error,
)
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.runtime import bit_phase_flip, depolarising, get_backend
from qiskit_qap.simulator import noise_models
from tests.runtime import circuits

FLIP = pauli_error([("Y", 0.2), ("I", 0.8)])
NO_VALUES = np.zeros((1, 0))


def model_of(error, instructions, qubits=None):
    model = NoiseModel()
    if isinstance(error, ReadoutError) and qubits:
        model.add_readout_error(error, qubits)
    elif qubits:
        model.add_quantum_error(error, instructions, qubits)
    else:
        model.add_all_qubit_quantum_error(error, instructions)
    return model


def on_aer(build, model, **options):
    ansatz = circuits.custom_ansatz(2, 0, lambda circuit, w: build(circuit))
    return circuits.OnRows(ansatz, AerSimulator(noise_model=model), seed=0, **options)


@pytest.mark.parametrize("model", [circuits.paper_ansatz, circuits.matching_ansatz])
@pytest.mark.parametrize("shots", [None, 20_000])
def test_a_bit_phase_flip_mixes_each_marginal(model, shots):
    ansatz, p = model(3, blocks=2), 0.1
    values = circuits.random_values(ansatz)
    executor = circuits.OnRows(ansatz, AerSimulator(noise_model=bit_phase_flip(p)), shots=shots, seed=0)
    expected = p + (1 - 2 * p) * circuits.marginals(ansatz, values)
    assert circuits.within_shot_error(executor.outputs(values), expected, shots or 1e16)


@pytest.mark.parametrize("shots", [None, 5000])
@pytest.mark.parametrize(
    ("build", "model", "expected"),
    [
        (lambda c: None, bit_phase_flip(0.2), [0.2] * 4),
        (lambda c: None, model_of(FLIP, "measure"), [0.2] * 4),
        (lambda c: c.x([0, 2]), model_of(amplitude_damping_error(0.3), "measure"), [0.7, 0, 0.7, 0]),
        (lambda c: c.x(1), model_of(ReadoutError([[0.9, 0.1], [0.3, 0.7]]), "", [1]), [0, 0.7, 0, 0]),
        (lambda c: c.id(0), model_of(FLIP, "id"), [0.2, 0, 0, 0]),
        (lambda c: c.x(3), bit_phase_flip(0.2, at="gates"), [0, 0, 0, 0.8]),
        (lambda c: c.x(3), depolarising(0, one_qubit=0.4), [0, 0, 0, 0.8]),
        (lambda c: (c.x(0), c.cx(0, 1)), depolarising(0.4, one_qubit=0), [0.8, 0.8, 0, 0]),
        (lambda c: (c.x(0), c.cx(0, 1)), model_of(depolarizing_error(0.4, 2), "cz"), [0.8, 0.8, 0, 0]),
        (
            lambda c: (c.x(0), c.cx(0, 1)),
            model_of(depolarizing_error(0.4, 2), "cx", [0, 1]),
            [0.8, 0.8, 0, 0],
        ),
        (lambda c: (c.x(0), c.reset(0)), model_of(FLIP, "reset"), [0.2, 0, 0, 0]),
    ],
)
def test_each_kind_of_error_takes_effect(build, model, expected, shots):
    outputs = on_aer(build, model, shots=shots).outputs(NO_VALUES)
    assert circuits.within_shot_error(outputs, np.array([expected]), shots or 1e12)


def test_a_coherent_error_on_measure_takes_effect():
    model = model_of(coherent_unitary_error(HGate().to_matrix()), "measure", [0])
    assert not on_aer(lambda circuit: circuit.h(0), model).outputs(NO_VALUES).any()


def test_a_pauli_error_on_measure_runs_as_a_readout_error_and_the_model_is_untouched(monkeypatch):
    model, sent, run = model_of(FLIP, "measure"), [], AerSimulator.run
    monkeypatch.setattr(AerSimulator, "run", lambda *a, **k: sent.append(k["noise_model"]) or run(*a, **k))
    on_aer(lambda circuit: circuit.h(0), model, shots=10).outputs(NO_VALUES)
    assert {error["type"] for error in sent[0].to_dict()["errors"]} == {"roerror"}
    assert {error["type"] for error in bit_phase_flip(0.2).to_dict()["errors"]} == {"roerror"}
    assert [error["type"] for error in model.to_dict()["errors"]] == ["qerror"]


def test_a_model_that_is_set_or_edited_later_takes_effect():
    backend = AerSimulator()
    executor = circuits.OnRows(circuits.custom_ansatz(2, 0, lambda circuit, w: circuit.x(0)), backend)
    backend.set_options(noise_model=bit_phase_flip(0.2))
    np.testing.assert_allclose(executor.outputs(NO_VALUES), [[0.8, 0.2, 0.2, 0.2]])
    backend.options.noise_model.add_all_qubit_quantum_error(pauli_error([("X", 1.0)]), "x")
    np.testing.assert_allclose(executor.outputs(NO_VALUES), [[0.2] * 4])


def test_a_model_set_on_a_fake_device_replaces_its_own():
    device = FakeManilaV2()
    device.set_options(noise_model=bit_phase_flip(0.2))
    executor = circuits.OnRows(circuits.custom_ansatz(2, 0, lambda circuit, w: circuit.x(0)), device)
    np.testing.assert_allclose(executor.outputs(NO_VALUES), [[0.8, 0.2, 0.2, 0.2]])


@pytest.mark.parametrize("gate", ["cx", "cz", "ecr", "rzz"])
def test_the_constraint_layer_does_not_escape_two_qubit_noise(gate):
    ansatz = circuits.paper_ansatz(2)
    executor = circuits.OnRows(ansatz, AerSimulator(noise_model=model_of(depolarizing_error(1, 2), gate)))
    values = np.zeros((1, len(ansatz.parameters)))
    assert {op.name for op in executor.circuit.data if len(op.qubits) > 1} - {"barrier"} == {gate}
    np.testing.assert_allclose(executor.outputs(values), 0.5, atol=1e-9)


@pytest.mark.parametrize(("gate", "qubits"), [("crx", 2), ("cp", 2), ("ry", 1), ("u3", 1), ("h", 1)])
def test_an_unusual_noisy_gate_is_used_and_keeps_its_angle(gate, qubits):
    def build(circuit, w):
        circuit.h([0, 2])
        circuit.crx(w[0], 0, 1)
        circuit.cp(w[1], 0, 2)
        circuit.h(2)

    ansatz, values = circuits.custom_ansatz(2, 2, build), np.array([[np.pi, 2.0]])
    backend = AerSimulator(noise_model=model_of(depolarizing_error(1e-6, qubits), gate))
    executor = circuits.OnRows(ansatz, backend, seed=0)
    assert gate in executor.circuit.count_ops()
    assert circuits.within_shot_error(executor.outputs(values), circuits.marginals(ansatz, values), 1024)


def test_a_device_model_without_its_coupling_map_is_routed_onto_its_couplers():
    device, ansatz = get_backend("fake_manila"), circuits.paper_ansatz(2)
    values = circuits.random_values(ansatz, rows=1)
    bare = circuits.OnRows(ansatz, AerSimulator(noise_model=NoiseModel.from_backend(device)))
    pairs = {
        tuple(bare.circuit.find_bit(q).index for q in op.qubits) for op in bare.circuit.get_instructions("cx")
    }
    assert pairs <= set(device.coupling_map.get_edges())
    ideal = circuits.marginals(ansatz, values)
    damage = np.abs(circuits.OnRows(ansatz, device).outputs(values) - ideal).mean()
    assert 0.5 * damage < np.abs(bare.outputs(values) - ideal).mean() < 2 * damage


def test_the_model_of_too_small_a_device_is_refused():
    backend = AerSimulator(noise_model=NoiseModel.from_backend(get_backend("fake_manila")))
    with pytest.raises(ValueError, match="joins 5 qubits, and the circuit has 9"):
        circuits.OnRows(circuits.paper_ansatz(3), backend)


def test_a_fake_device_has_aers_own_noise_but_builds_it_only_where_it_is_used(monkeypatch):
    device, ansatz = get_backend("fake_guadalupe"), circuits.paper_ansatz(2)
    values = circuits.random_values(ansatz, rows=1)
    expected = circuits.OnRows(ansatz, AerSimulator.from_backend(device)).outputs(values)
    built, device_noise = [], noise_models.device_noise
    monkeypatch.setattr(noise_models, "device_noise", lambda *a: built.append(device_noise(*a)) or built[-1])
    executor = circuits.OnRows(ansatz, device)
    for _ in range(2):
        np.testing.assert_allclose(executor.outputs(values), expected, atol=1e-9)
    (model,) = built
    noisy = {qubit for _, qubits, _ in noise_models.gate_errors(model) for qubit in qubits}
    assert noisy == set(active_qubits(executor.circuit))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (model_of(FLIP, "id"), "errors on id would have no effect"),
        (model_of(FLIP, "my_label"), "my_label, which compilation removes"),
        (model_of(depolarizing_error(0.1, 2), "cx", [7, 8]), "errors on cx would have no effect"),
        (model_of(FLIP, "measure", [9]), "no effect"),
        (model_of(ReadoutError(np.full((4, 4), 0.25)), "", [0, 1]), "joint readout error"),
    ],
)
def test_a_model_that_would_do_nothing_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        circuits.OnRows(circuits.paper_ansatz(2), AerSimulator(noise_model=model))


@pytest.mark.parametrize("shots", [300, 4500])
def test_neighbouring_seeds_and_rows_share_no_noisy_shots(shots):
    ansatz = circuits.custom_ansatz(2, 1, lambda circuit, w: circuit.rx(w[0], range(4)))
    backend = AerSimulator(method="statevector", noise_model=bit_phase_flip(0.3, at="gates"))
    executor = circuits.OnRows(ansatz, backend)
    runs = [executor.sample(np.ones((2, 1)), shots=shots, seed=seed).bits for seed in (1, 2)]
    words = np.packbits(np.concatenate(runs), axis=2)[..., 0]
    # Aer's overlapping streams show as the same run of shots at another position.
    windows = [{row[start : start + 30].tobytes() for start in range(shots - 30)} for row in words]
    assert len(set.union(*windows)) == sum(map(len, windows))


@pytest.mark.parametrize("shots", [None, 40_000])
def test_readout_errors_are_corrected_only_on_request(shots):
    ansatz = circuits.matching_ansatz(2)
    values = circuits.random_values(ansatz, rows=1)
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[0.95, 0.05], [0.2, 0.8]]))
    raw, corrected = (
        circuits.OnRows(ansatz, AerSimulator(noise_model=model), shots=shots, seed=0, correct_readout=correct)
        for correct in (False, True)
    )
    marginals, distribution = circuits.marginals(ansatz, values), circuits.distribution(ansatz, values[0])
    confusion = np.array([[0.95, 0.05], [0.2, 0.8]])
    misread = distribution @ np.kron(np.kron(confusion, confusion), np.kron(confusion, confusion))
    tolerance = 0.015 if shots else 1e-12
    np.testing.assert_allclose(raw.outputs(values), 0.05 + 0.75 * marginals, atol=tolerance)
    np.testing.assert_allclose(raw.outputs(values, "distribution")[0], misread, atol=tolerance)
    np.testing.assert_allclose(corrected.outputs(values), marginals, atol=tolerance)
    np.testing.assert_allclose(corrected.outputs(values, "distribution")[0], distribution, atol=tolerance)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bit_phase_flip(1.5), "between 0 and 1"),
        (lambda: bit_phase_flip(float("nan")), "between 0 and 1"),
        (lambda: bit_phase_flip(0.1, at="start"), "'readout' or 'gates'"),
        (lambda: depolarising(-0.1), "between 0 and 1"),
        (lambda: on_aer(lambda c: None, bit_phase_flip(0.5), correct_readout=True), "cannot be corrected"),
    ],
)
def test_bad_noise_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
