"""The backend runs forward, and our simulator backward."""

import numpy as np
import pytest
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, ReadoutError

from qiskit_qap.runtime import bit_phase_flip, exact_driver
from tests.runtime import circuits
from tests.runtime.test_executors import mixed_ansatz

ANSATZES = [circuits.paper_ansatz(2, blocks=2), circuits.matching_ansatz(2), mixed_ansatz()]
CONFUSION = np.array(
    [[[1 - up, up], [down, 1 - down]] for up, down in [(0.05, 0.2), (0, 0.3), (0.1, 0), (0, 0)]]
)


def misreading():
    model = NoiseModel()
    for qubit, matrix in enumerate(CONFUSION[:3]):
        model.add_readout_error(ReadoutError(matrix), [qubit])
    return AerSimulator(noise_model=model)


def slopes_of_distribution(ansatz, row):
    moves = 1e-5 * np.eye(len(row))
    ahead, behind = ([circuits.distribution(ansatz, row + sign * move) for move in moves] for sign in (1, -1))
    return (np.array(ahead) - behind).T / 2e-5


@pytest.mark.parametrize("ansatz", ANSATZES)
@pytest.mark.parametrize("corrected", [False, True])
def test_under_readout_errors_it_is_the_default_and_exact_whatever_the_shots(ansatz, corrected):
    values = circuits.random_values(ansatz, rows=1)
    executor = circuits.OnRows(ansatz, misreading(), shots=1, correct_readout=corrected)
    channel = np.eye(16) if corrected else np.kron(np.kron(*CONFUSION[:1:-1]), np.kron(*CONFUSION[1::-1]))
    expected = channel.T @ slopes_of_distribution(ansatz, values[0])
    np.testing.assert_allclose(executor.jacobian(values, "distribution", inputs=True)[0], expected, atol=1e-5)
    of_marginals = circuits.all_outcomes(2).T @ expected
    np.testing.assert_allclose(executor.jacobian(values, inputs=True)[0], of_marginals, atol=1e-5)
    assert executor.cost(gradient=True, inputs=True) == (1, 1)


def test_it_follows_a_noise_model_that_is_set_later():
    ansatz, backend = ANSATZES[0], AerSimulator()
    values, executor = circuits.random_values(ansatz), circuits.OnRows(ansatz, backend)
    ideal = executor.jacobian(values)
    backend.set_options(noise_model=bit_phase_flip(0.2))
    np.testing.assert_allclose(executor.jacobian(values), 0.6 * ideal, atol=1e-6)


def test_a_circuit_beyond_our_simulator_falls_back_on_circuits_unless_it_was_asked_for(monkeypatch):
    ansatz, backend = ANSATZES[0], AerSimulator(noise_model=bit_phase_flip(0.1))
    values = circuits.random_values(ansatz, rows=1)
    expected = circuits.OnRows(ansatz, backend).jacobian(values, "distribution")
    monkeypatch.setattr(exact_driver, "_MOST_MISREADINGS", 10)
    executor = circuits.OnRows(ansatz, backend)
    assert executor.cost(gradient=True, output="distribution")[0] == 1 + 2 * len(ansatz.weights)
    np.testing.assert_allclose(executor.jacobian(values, "distribution"), expected, atol=1e-5)
    with pytest.raises(MemoryError, match="gradient='adjoint' cannot serve"):
        circuits.OnRows(ansatz, backend, gradient="adjoint").jacobian(values, "distribution")


def test_a_reset_gets_a_true_gradient():
    def build(circuit, w):
        circuit.ry(w[0], 0)
        circuit.cx(0, 1)
        circuit.reset(0)

    slopes = circuits.OnRows(circuits.custom_ansatz(2, 1, build), AerSimulator()).jacobian([[1.0]])
    np.testing.assert_allclose(slopes[0, :, 0], [0, np.sin(1) / 2, 0, 0], atol=1e-6)
