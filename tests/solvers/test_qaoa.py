import itertools
from functools import reduce

import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from scipy.linalg import expm

from qiskit_qap import solve
from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.problems import brute_force, normalise, permutations, random_problems, stack
from qiskit_qap.solvers.qaoa import ConstrainedQAOA, PenalisedQAOA
from qiskit_qap.solvers.qaoa.tuning import encode, simulator
from qiskit_qap.solvers.quality import assess


def lawler(n, count=1):
    return stack(random_problems("lawler", n, count, seed=n))


def energies(batch, bits):
    h, W = normalise(batch)
    return bits @ h[0] + np.einsum("su,uv,sv->s", bits, W[0], bits)


def probabilities(qaoa, batch, angles):
    return Statevector(qaoa.build(batch.size, encode(batch)[0].tolist(), angles)).probabilities()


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


def test_constrained_tuning_follows_the_whole_circuit_at_16_qubits():
    qaoa, batch, rng = ConstrainedQAOA(layers=2), lawler(4), np.random.default_rng(0)
    angles, rewards, bits = rng.normal(size=(1, 4)), rng.random((1, 24)), one_hot(permutations(4))
    value, gradient = qaoa._reward(4, encode(batch), energies(batch, bits * 1)[None], rewards)(angles)
    values, circuit = np.hstack([encode(batch), angles]), simulator(qaoa, 4)
    assert circuit.probabilities(values, bits).sum() == pytest.approx(1, abs=1e-4)
    assert value == pytest.approx((rewards * circuit.probabilities(values, bits)).sum(), abs=1e-4)
    np.testing.assert_allclose(gradient, circuit.gradient(values, rewards, outcomes=bits)[:, -4:], atol=1e-4)


@pytest.mark.parametrize(("kind", "least"), [(PenalisedQAOA, 0.35), (ConstrainedQAOA, 0.7)])
def test_tuning_raises_the_chance_of_the_optimum(kind, least):
    batch = lawler(3, 6)
    tuned, ramp = (assess(batch, kind(steps=s).propose(batch, shots=200, seed=0)).optimal for s in (50, 1))
    assert tuned > max(least, ramp)


def test_a_bound_circuit_has_the_tuned_angles():
    qaoa, batch, bits = ConstrainedQAOA(layers=3), lawler(3), one_hot(permutations(3))
    chances = Statevector(qaoa.bind(batch[0], seed=0)).probabilities()[bits @ (1 << np.arange(9))]
    values = np.hstack([encode(batch), qaoa.tune(batch, seed=0)])
    np.testing.assert_allclose(chances, simulator(qaoa, 3).probabilities(values, bits)[0], atol=1e-4)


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
