import itertools
from functools import partial, reduce

import numpy as np
import pytest
import torch
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from scipy.linalg import expm

from qiskit_qap import bit_phase_flip, fit, load_model, solve
from qiskit_qap.problems import brute_force, normalise, random_problems, stack
from qiskit_qap.solvers.qaoa import ConstrainedQAOA, PenalisedQAOA
from qiskit_qap.solvers.quality import assess


def lawler(n, count=1):
    return stack(random_problems("lawler", n, count, seed=n))


def energies(batch, bits):
    h, W = normalise(batch)
    return bits @ h[0] + np.einsum("su,uv,sv->s", bits, W[0], bits)


def probabilities(qaoa, batch, angles):
    return Statevector(qaoa.build(batch.size, qaoa.encode(batch)[0].tolist(), angles)).probabilities()


@pytest.mark.parametrize("n", [2, 3])
def test_penalised_circuit_gives_the_shots_of_textbook_qaoa(n):
    batch, angles = lawler(n), [0.3, 0.7, 0.9, -0.4, 0.2, 0.5]
    bits = np.arange(2 ** (n * n))[:, None] >> np.arange(n * n) & 1
    grids = bits.reshape(-1, n, n)
    penalty = sum(((1 - grids.sum(axis)) ** 2).sum(axis=1) for axis in (1, 2))
    state = np.full(len(bits), len(bits) ** -0.5)
    for gamma, weight, beta in np.reshape(angles, (2, 3)):
        mixer = reduce(np.kron, [expm(-0.5j * beta * np.array([[0, 1], [1, 0]]))] * n**2)
        state = mixer @ (np.exp(-1j * (gamma * energies(batch, bits) - weight * penalty)) * state)
    np.testing.assert_allclose(probabilities(PenalisedQAOA(), batch, angles), abs(state) ** 2, atol=1e-10)


@pytest.mark.parametrize(("n", "ring"), [(2, [(0, 1)]), (3, [(0, 1), (1, 2), (2, 0)])])
def test_constrained_circuit_mixes_the_permutations_and_nothing_else(n, ring):
    batch, (gamma, beta) = lawler(n), (0.8, 0.6)
    orders = list(itertools.permutations(range(n)))
    bits = np.array([np.eye(n, dtype=int)[list(order)].T.ravel() for order in orders])
    state = np.exp(-1j * gamma * energies(batch, bits)) / len(orders) ** 0.5
    for a, b in ring:
        swapped = [orders.index(tuple({a: b, b: a}.get(place, place) for place in order)) for order in orders]
        state = expm(-0.5j * beta * np.eye(len(orders))[swapped]) @ state
    found = probabilities(ConstrainedQAOA(), batch, [gamma, beta])[bits @ (1 << np.arange(n * n))]
    np.testing.assert_allclose(found, abs(state) ** 2, atol=1e-10)


@pytest.mark.parametrize("kind", [PenalisedQAOA, ConstrainedQAOA])
def test_tuning_takes_the_steps_of_fit(kind):
    problems, adam = lawler(3, 2), partial(torch.optim.Adam, lr=0.08, betas=(0.8, 0.99))
    tuned = kind(layers=2, steps=30, starts=1).tune(problems)
    for problem, angles in zip(problems, tuned, strict=True):
        result = fit(kind(layers=2), [problem], validation=0, steps=30, optimizer=adam, progress=False)
        np.testing.assert_allclose(angles, result.weights, atol=0.02)


@pytest.mark.parametrize("kind", [PenalisedQAOA, ConstrainedQAOA])
def test_a_fitted_model_keeps_its_angles_in_a_file_and_on_a_backend(kind, tmp_path):
    model, batch = kind(layers=2), lawler(3)
    fit(model, batch, validation=0, loss="expected", steps=10, progress=False)
    model.save(tmp_path / "qaoa.json")
    loaded = load_model(tmp_path / "qaoa.json")
    state = Statevector(model.build(3, model.encode(batch)[0].tolist(), model.weights.tolist()))
    exact = np.reshape([state.probabilities([qubit])[1] for qubit in range(9)], (3, 3)).T
    noisy = loaded.on(AerSimulator(noise_model=bit_phase_flip(0.1)))
    np.testing.assert_allclose(noisy.marginals(batch)[0], 0.1 + 0.8 * exact, atol=1e-5)
    assert noisy.propose(batch, shots=4).circuits == 1


@pytest.mark.parametrize("method", ["qaoa", "c-qaoa"])
def test_solve_takes_the_tuned_shots_from_a_backend(method):
    problem = lawler(3)[0]
    result = solve(problem, method=method, backend=AerSimulator(), shots=64, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
    assert "on aer_simulator, tuned on the exact simulator" in result.method


def test_constrained_shots_are_permutations_at_25_qubits():
    bits = ConstrainedQAOA(steps=2, starts=1).propose(lawler(5), shots=50, seed=0).bits.reshape(50, 5, 5)
    assert (bits.sum(axis=1) == 1).all() and (bits.sum(axis=2) == 1).all()


@pytest.mark.parametrize(("kind", "least"), [(PenalisedQAOA, 0.35), (ConstrainedQAOA, 0.7)])
def test_tuning_raises_the_chance_of_the_optimum(kind, least):
    batch = lawler(3, 6)
    tuned, ramp = (assess(batch, kind(steps=s).propose(batch, shots=200, seed=0)).optimal for s in (50, 1))
    assert tuned > max(least, ramp)


def test_a_bound_circuit_has_the_tuned_angles():
    qaoa, batch = ConstrainedQAOA(layers=3), lawler(3)
    expected = probabilities(qaoa, batch, qaoa.tune(batch, seed=1)[0].tolist())
    np.testing.assert_allclose(Statevector(qaoa.bind(batch[0], seed=1)).probabilities(), expected, atol=1e-9)


@pytest.mark.parametrize("method", ["qaoa", "c-qaoa"])
@pytest.mark.parametrize("n", [1, 3])
def test_solve_counts_the_tuning(method, n):
    problem = lawler(n)[0]
    result = solve(problem, method=method, shots=64, seed=0)
    assert result.objective == pytest.approx(brute_force(problem)[1][0])
    assert (result.circuits, result.shots) == ({"qaoa": 101, "c-qaoa": 401}[method], 64)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="sizes up to 4, not 5"):
        PenalisedQAOA().propose(lawler(5), shots=1)
    with pytest.raises(ValueError, match="layers"):
        ConstrainedQAOA(layers=0)
