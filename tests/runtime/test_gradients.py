import numpy as np
import pytest
from qiskit_aer import AerSimulator

from qiskit_qap.runtime import bit_phase_flip, depolarising, gradients
from qiskit_qap.runtime.aer.aer_driver import AerDriver
from tests.runtime import circuits
from tests.runtime.test_executors import BACKENDS, mixed_ansatz

ANSATZES = [circuits.paper_ansatz(2, blocks=2), circuits.matching_ansatz(2), mixed_ansatz()]


def relative_error(estimate, exact):
    return np.linalg.norm(estimate - exact) / np.linalg.norm(exact)


@pytest.mark.parametrize("ansatz", ANSATZES)
@pytest.mark.parametrize(
    ("backend", "gradient"),
    [("simulator", None), ("aer", None), ("aer", "central"), ("aer", "shift"), ("line", "shift")],
)
def test_shared_weights_and_controlled_rotations_get_the_exact_gradient(ansatz, backend, gradient):
    values = circuits.random_values(ansatz, rows=1)
    executor = circuits.OnRows(ansatz, BACKENDS[backend](), gradient=gradient)
    exact = circuits.jacobian(ansatz, values, inputs=True)
    np.testing.assert_allclose(executor.jacobian(values, inputs=True), exact, atol=5e-6)
    upstream = np.random.default_rng(0).normal(size=(1, 4))
    of_weights = (upstream @ exact[0])[:, len(ansatz.inputs) :]
    np.testing.assert_allclose(executor.gradient(values, upstream), of_weights, atol=1e-5)


@pytest.mark.parametrize("backend", ["simulator", "aer"])
def test_outcomes_have_their_own_gradient(backend):
    ansatz = circuits.matching_ansatz(2)
    values, outcomes = circuits.random_values(ansatz), circuits.all_outcomes(2)
    slopes = circuits.OnRows(ansatz, BACKENDS[backend]()).jacobian(values, "distribution")
    np.testing.assert_allclose(outcomes.T @ slopes, circuits.jacobian(ansatz, values), atol=5e-6)


def test_the_shift_rule_is_exact_under_gate_noise():
    ansatz = circuits.paper_ansatz(2)
    values, backend = circuits.random_values(ansatz, rows=1), AerSimulator(noise_model=depolarising(0.02))
    shifted, central = (circuits.OnRows(ansatz, backend, gradient=name) for name in ("shift", "central"))
    slopes = shifted.jacobian(values)
    np.testing.assert_allclose(slopes, central.jacobian(values), atol=1e-6)
    assert relative_error(slopes, circuits.jacobian(ansatz, values)) > 0.1


@pytest.mark.parametrize(("gradient", "tolerance"), [("central", 0.15), ("shift", 0.1)])
def test_sampled_gradients_agree_with_the_exact_one(gradient, tolerance):
    ansatz = circuits.paper_ansatz(2, blocks=2)
    values, backend = circuits.random_values(ansatz, rows=1), AerSimulator(noise_model=bit_phase_flip(0.05))
    slopes = circuits.OnRows(ansatz, backend, shots=4096, seed=0, gradient=gradient).jacobian(values)
    assert relative_error(slopes, 0.9 * circuits.jacobian(ansatz, values)) < tolerance


def test_spsa_stays_small_under_shot_noise_and_averages_to_the_gradient():
    ansatz = circuits.paper_ansatz(2)
    values = circuits.random_values(ansatz, rows=1)
    exact = circuits.jacobian(ansatz, values)
    executor = circuits.OnRows(ansatz, AerSimulator(), shots=256, seed=0, gradient="spsa")
    estimates = executor.jacobian(np.repeat(values, 60, axis=0))
    assert np.abs(estimates).max() < 2
    assert relative_error(estimates.mean(axis=0), exact[0]) < 0.3


def test_steps_adapt_to_the_scale_of_the_inputs():
    ansatz = circuits.paper_ansatz(2)
    values = circuits.random_values(ansatz, rows=1)
    exact = circuits.jacobian(ansatz, values)[..., 0]
    values[:, : len(ansatz.inputs)] *= 500
    values[:, len(ansatz.inputs)] /= 500
    slopes = circuits.OnRows(ansatz, shots=20_000, seed=0, gradient="central").jacobian(values)[..., 0]
    assert relative_error(slopes, 500 * exact) < 0.2


def test_without_the_adjoint_the_default_shifts_where_that_costs_no_more(monkeypatch):
    monkeypatch.setattr(gradients, "_LONGEST_ROW_SECONDS", 0)
    monkeypatch.setattr(AerDriver, "seconds", lambda *_: 0)
    ansatz = circuits.custom_ansatz(2, 2, lambda c, w: [c.reset(3), c.ry(w[0], 0), c.ry(w[1], 1)])
    slopes = circuits.OnRows(ansatz, AerSimulator(), shots=500, seed=0).jacobian([[np.pi / 2] * 2])
    # The shifted circuits have certain outcomes, where a difference would show noise and bias.
    assert slopes[0, 0, 0] == slopes[0, 1, 1] == pytest.approx(0.5, abs=1e-9)


@pytest.mark.parametrize(
    ("gradient", "inputs", "expected"),
    [
        (None, True, 1),
        ("central", False, 1 + 2 * 4),
        ("central", True, 1 + 2 * 14),
        ("spsa", False, 1 + 2 * 4),
        ("shift", False, 53),
    ],
)
def test_the_stated_cost_is_what_runs(monkeypatch, gradient, inputs, expected):
    ran, sample = [], AerDriver.sample

    def counting(self, request, shots, rng):
        ran.append(len(request) * shots)
        return sample(self, request, shots, rng)

    monkeypatch.setattr(AerDriver, "sample", counting)
    ansatz = circuits.paper_ansatz(2)
    values = circuits.random_values(ansatz, rows=3)
    executor = circuits.OnRows(ansatz, AerSimulator(), shots=10, gradient=gradient)
    executor.outputs(values)
    executor.jacobian(values, inputs=inputs)
    assert executor.cost(gradient=True, inputs=inputs) == (expected, 10 * expected)
    assert sum(ran) == 3 * 10 * expected
