"""Trajectories under a noise model, and the adjoint under gate noise, against Aer's density matrix."""

import warnings

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit_aer import AerSimulator
from qiskit_aer.noise import (
    NoiseModel,
    ReadoutError,
    amplitude_damping_error,
    coherent_unitary_error,
    depolarizing_error,
    pauli_error,
)
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap import QapConnector, QapNetwork, QapQNN, generate_qap_pass_manager
from qiskit_qap.circuits import ConstraintGate
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import TrajectoryBackend, bit_phase_flip, depolarising, get_backend, gradients
from qiskit_qap.runtime.gradients import ApproximateGradientWarning
from qiskit_qap.simulator.trajectories.simulation import Trajectories
from tests.runtime import circuits
from tests.runtime.test_gradients import relative_error

HADAMARD = np.array([[1, 1], [1, -1]]) / np.sqrt(2)


def model_of(error, names):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(error, names)
    return model


def lopsided():
    """Errors that differ by qubit and by direction, on gates that are not a device's."""
    model = model_of(pauli_error([("XI", 0.01), ("ZY", 0.005), ("II", 0.985)]), "cx")
    model.add_all_qubit_quantum_error(pauli_error([("Z", 0.004), ("I", 0.996)]), "u")
    model.add_quantum_error(pauli_error([("X", 0.02), ("I", 0.98)]), "u", [1])
    model.add_all_qubit_readout_error(ReadoutError([[0.98, 0.02], [0.15, 0.85]]))
    model.add_readout_error(ReadoutError([[0.8, 0.2], [0.0, 1.0]]), [2])
    return model


def by_density_matrix(ansatz, model, **options):
    return circuits.OnRows(ansatz, AerSimulator(noise_model=model), gradient="central", **options)


@pytest.mark.parametrize(
    ("ansatz", "model", "output", "corrected"),
    [
        (circuits.paper_ansatz(2), bit_phase_flip(0.004, at="gates"), "marginals", False),
        (circuits.paper_ansatz(2), lopsided(), "distribution", False),
        (circuits.paper_ansatz(2), lopsided(), "marginals", True),
        (circuits.matching_ansatz(2), depolarising(0.01), "distribution", False),
    ],
)
def test_outputs_and_gradients_are_the_density_matrixs(ansatz, model, output, corrected):
    values, shots, repeats = circuits.random_values(ansatz, rows=1), 1000, 100
    oracle = by_density_matrix(ansatz, model, correct_readout=corrected, flags=False)
    options = {"correct_readout": corrected, "flags": False, "shots": shots, "seed": 0}
    ours, ideal = circuits.OnRows(ansatz, TrajectoryBackend(model), **options), circuits.OnRows(ansatz)
    assert ours.cost(gradient=True, inputs=True) == (1, shots)
    for find in (
        lambda on, rows: on.outputs(rows, output),
        lambda on, rows: on.jacobian(rows, output, inputs=True),
    ):
        estimates, expected = find(ours, values.repeat(repeats, axis=0)), find(oracle, values)[0]
        allowed = 5 * estimates.std(axis=0) / np.sqrt(repeats) + 1e-5
        assert (np.abs(estimates.mean(axis=0) - expected) < allowed).all()
        assert (np.abs(find(ideal, values)[0] - expected) > 4 * allowed).any()


def test_on_aer_it_is_the_default_under_pauli_noise_and_says_nothing():
    ansatz, model = circuits.paper_ansatz(2), model_of(depolarizing_error(0.03, 2), "cp")
    values, backend = circuits.random_values(ansatz, rows=1), AerSimulator(noise_model=model)
    executor = circuits.OnRows(ansatz, backend, seed=0)
    with warnings.catch_warnings(action="error"):
        gradients_found = executor.jacobian(values)
    assert executor.cost(gradient=True)[0] == 1
    assert relative_error(gradients_found, by_density_matrix(ansatz, model).jacobian(values)) < 0.03


def test_under_other_noise_it_is_approximate_and_says_so():
    ansatz, model = circuits.paper_ansatz(2), model_of(amplitude_damping_error(0.004), ["sx", "x"])
    values, backend = circuits.random_values(ansatz, rows=1), AerSimulator(noise_model=model)
    exact = circuits.OnRows(ansatz, backend)
    assert exact.cost(gradient=True)[0] > 1
    with pytest.warns(ApproximateGradientWarning, match="no mixture of Pauli errors"):
        gradients_found = circuits.OnRows(ansatz, backend, shots=20_000, seed=0).jacobian(values)
    expected = exact.jacobian(values)
    assert relative_error(gradients_found, expected) < 0.5 * relative_error(
        circuits.jacobian(ansatz, values), expected
    )


def test_a_circuit_too_large_to_simulate_gets_differences_unless_the_adjoint_was_asked_for(monkeypatch):
    monkeypatch.setattr(gradients, "_LONGEST_ROW_SECONDS", 0)
    ansatz, backend = circuits.paper_ansatz(2), get_backend("fake_guadalupe")
    monkeypatch.setattr("qiskit_qap.runtime.aer.aer_driver.AerDriver.seconds", lambda *_: 0)
    assert circuits.OnRows(ansatz, backend, shots=10).cost(gradient=True)[0] == 9
    assert circuits.OnRows(ansatz, backend, shots=10, gradient="adjoint").cost(gradient=True)[0] == 1


def test_both_connectors_give_the_same_gradient():
    model, backend = QapQNN(blocks=2), TrajectoryBackend(bit_phase_flip(0.002, at="gates"))
    features, found = model.encode(random_problems("lawler", 2, 3, seed=0)), []
    for kind in (TorchConnector, QapConnector):
        connector = kind(QapNetwork(model, 2, backend, seed=0), model.weights)
        inputs = torch.tensor(features, dtype=torch.float32, requires_grad=True)
        (connector(inputs) * torch.arange(4)).sum().backward()
        found.append(np.concatenate([connector.weight.grad, inputs.grad.ravel()]))
    assert np.abs(found[0]).min() > 0 and relative_error(*found) < 1e-4


def test_a_wide_jacobian_is_carried_forward_and_gives_the_same_gradient(monkeypatch):
    model, backend = QapQNN(blocks=2), TrajectoryBackend(bit_phase_flip(2e-4, at="gates"))
    features, upstream = model.encode(random_problems("lawler", 4, 1, seed=0)), np.arange(16.0)[None]
    swept, carried = (QapNetwork(model, 4, backend, shots=64, seed=0, input_gradients=False) for _ in "ab")
    expected = swept.weighted_gradient(features, model.weights, upstream, inputs=False)[1]
    monkeypatch.delattr(Trajectories, "gradients")
    np.testing.assert_allclose(
        upstream @ carried.backward(features, model.weights)[1][0], expected, atol=1e-4
    )


def test_readout_noise_alone_is_exact_and_an_edit_applies_from_the_next_call():
    ansatz, model = circuits.paper_ansatz(2), bit_phase_flip(0.1)
    values, executor = circuits.random_values(ansatz), circuits.OnRows(ansatz, TrajectoryBackend(model))
    assert executor.outputs(values) == pytest.approx(0.1 + 0.8 * circuits.marginals(ansatz, values), abs=1e-5)
    assert executor.jacobian(values) == pytest.approx(0.8 * circuits.jacobian(ansatz, values), abs=1e-4)
    model.add_all_qubit_quantum_error(depolarizing_error(1.0, 1), "sx")
    assert executor.outputs(values) == pytest.approx(np.full((2, 4), 0.5), abs=0.08)


def test_run_follows_aer_in_labels_local_errors_and_errors_on_measure():
    model = lopsided()
    model.add_all_qubit_quantum_error(amplitude_damping_error(0.2), "measure")
    backend, circuit = TrajectoryBackend(model), QuantumCircuit(3)
    for _ in range(10):
        circuit.u(0.4, 0.3, 0.2, range(3))
        circuit.cx([0, 2], [1, 1])
    circuit.cx(0, 2, label="quiet")
    circuit.measure_all()
    ours, aers = (
        each.run(circuit, shots=40_000, seed_simulator=0).result().get_counts()
        for each in (backend, AerSimulator(noise_model=model, method="density_matrix"))
    )
    assert ours.keys() == aers.keys()
    assert all(abs(ours[key] - aers[key]) < 4.5 * np.sqrt(2 * aers[key]) for key in aers)
    circuit.h(0)
    with pytest.raises(ValueError, match="h would escape"):
        backend.run(circuit)
    assert backend.run(transpile(circuit, backend)).result().success


def test_other_noise_is_refused_with_the_reason():
    joint = NoiseModel()
    joint.add_readout_error(ReadoutError(np.eye(4)[::-1]), [0, 1])
    for model, reason in [
        (model_of(amplitude_damping_error(1e-6), "sx"), "on sx that is no mixture of Pauli errors"),
        (model_of(coherent_unitary_error(HADAMARD), "measure"), "coherent error on measure"),
        (model_of(depolarizing_error(0.1, 1), "my_label"), "my_label, which compilation removes"),
        (joint, "joint readout error"),
    ]:
        with pytest.raises(ValueError, match=reason):
            TrajectoryBackend(model)
    with pytest.raises(ValueError, match="for a device"):
        TrajectoryBackend(depolarising(0.01), scale=2)
    with pytest.raises(ValueError, match="needs a noise model"):
        get_backend("trajectory")
    assert get_backend("trajectory", noise_model=depolarising(0.01)).name == "trajectory"


def test_under_readout_noise_alone_run_takes_uncompiled_layers():
    model = NoiseModel()
    model.add_all_qubit_readout_error(ReadoutError([[0.9, 0.1], [0.3, 0.7]]))
    circuit = QuantumCircuit(5)
    circuit.append(ConstraintGate(2, np.pi), range(1, 5))
    result = (
        TrajectoryBackend(model)
        .run(circuit.measure_all(inplace=False), shots=4000, seed_simulator=0)
        .result()
    )
    ones = np.array([list(word[::-1]) for word in result.get_memory()]).astype(int).mean(axis=0)
    assert circuits.within_shot_error(ones, np.array([0.1, 0.7, 0.1, 0.1, 0.7]), 4000)


def test_a_bound_circuit_with_large_angles_is_as_simple_as_its_template():
    ansatz, backend = circuits.paper_ansatz(3), TrajectoryBackend(bit_phase_flip(1e-4, at="gates"))
    compiled = generate_qap_pass_manager(backend, flags=False).run(ansatz.circuit.measure_all(inplace=False))
    bound = compiled.assign_parameters(np.random.default_rng(0).normal(0, 2, compiled.num_parameters))
    # One flip for each qubit, and none.
    assert len(set(Trajectories(bound, backend.noise)._steps.x)) == bound.num_qubits + 1
