"""Each layer's definition against its formula, built here from matrices."""

from functools import reduce
from itertools import permutations

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import RXGate, RYGate, RZGate
from qiskit.quantum_info import Operator, Statevector, random_statevector

from qiskit_qap.circuits import (
    ConstraintGate,
    CostGate,
    EncodingGate,
    ExchangeGate,
    Layer,
    LayerGate,
    PerceptronGate,
    add_layer,
)
from qiskit_qap.simulator import Simulator
from tests.oracles import exact_marginals

N = 3
BITS = np.arange(2 ** (N * N))[:, None] >> np.arange(N * N) & 1
PLACE, ITEM = np.divmod(np.arange(N * N), N)
CONFLICT = (PLACE[:, None] == PLACE) ^ (ITEM[:, None] == ITEM)
START = random_statevector(len(BITS), seed=0)


def on_each_qubit(matrices):
    return reduce(np.kron, matrices[::-1])


def symmetric(rng):
    matrix = rng.normal(size=(N * N, N * N))
    return matrix + matrix.T


def test_encoding_is_ry_then_rzz():
    K, upper = symmetric(np.random.default_rng(0)), np.triu_indices(N * N, 1)
    gate = EncodingGate(N, [*K.diagonal(), *K[upper]], scale=0.7)
    spins = 1 - 2 * BITS
    phases = np.exp(-0.35j * np.einsum("su,uv,sv->s", spins, np.triu(K, 1), spins))
    rotation = on_each_qubit([RYGate(0.7 * entry).to_matrix() for entry in K.diagonal()])
    np.testing.assert_allclose(START.evolve(gate).data, phases * (rotation @ START.data), atol=1e-12)


def test_constraint_rotates_each_vertex_whose_conflicts_are_all_zero():
    h = np.random.default_rng(1).normal(size=N * N)
    expected = START.data.copy()
    for vertex in range(N * N):
        low = np.flatnonzero(~BITS[:, CONFLICT[vertex]].any(axis=1) & (BITS[:, vertex] == 0))
        pair = np.stack([low, low + 2**vertex])
        expected[pair] = RXGate(0.4 + 0.9 * h[vertex]).to_matrix() @ expected[pair]
    np.testing.assert_allclose(START.evolve(ConstraintGate(N, 0.4, w=0.9, h=h)).data, expected, atol=1e-10)


def test_perceptron_is_rz_then_ry():
    expected = on_each_qubit([RYGate(0.8).to_matrix() @ RZGate(0.3).to_matrix()] * 4)
    np.testing.assert_allclose(Operator(PerceptronGate(2, 0.3, 0.8)).data, expected, atol=1e-12)


def test_cost_is_the_phase_of_the_objective():
    rng = np.random.default_rng(2)
    compatible = ~CONFLICT & ~np.eye(N * N, dtype=bool)
    h, W = rng.normal(size=N * N), symmetric(rng) * compatible
    gate = CostGate(N, 0.3, -0.6, 1.1, h=h, couplings=W[np.triu(compatible)])
    energy = 0.3 * np.einsum("su,uv,sv->s", BITS, W, BITS) - 0.6 * BITS @ h + 1.1 * BITS.sum(axis=1)
    assert START.evolve(gate).equiv(Statevector(np.exp(-1j * energy) * START.data))


def test_binding_reaches_the_definition():
    beta, circuit = Parameter("beta"), QuantumCircuit(4)
    circuit.append(ConstraintGate(2, beta), range(4))
    assert circuit.decompose().parameters[:] == [beta]
    assert Operator(circuit.assign_parameters([0.5])).equiv(ConstraintGate(2, 0.5))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ConstraintGate(0, 0.1), "positive integer"),
        (lambda: ConstraintGate(2, np.nan), "NaN"),
        (lambda: ConstraintGate(2, 0.1, w=0.2), "both w and h"),
        (lambda: ConstraintGate(2, 0.1, w=0.2, h=[1.0]), "takes 1 or 6 params, not 3"),
        (lambda: EncodingGate(2, [1.0]), "takes 11 params, not 2"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_exchange_mixes_the_permutations_by_exchanging_neighbouring_places():
    orders = list(permutations(range(N)))
    rows = [sum(1 << place * N + item for place, item in enumerate(order)) for order in orders]
    expected = START.data[rows]
    for a, b in (0, 1), (1, 2), (2, 0):
        swapped = [tuple(order[{a: b, b: a}.get(place, place)] for place in range(N)) for order in orders]
        expected = np.cos(0.4) * expected - 1j * np.sin(0.4) * expected[[orders.index(s) for s in swapped]]
    np.testing.assert_allclose(START.evolve(ExchangeGate(N, 0.8)).data[rows], expected, atol=1e-12)


@pytest.mark.parametrize(
    "gate",
    [
        EncodingGate(2, range(10), scale=0.3),
        ConstraintGate(2, 0.4, w=0.9, h=[1, 2, 3, 4]),
        PerceptronGate(2, 0.3, 0.8),
        CostGate(2, 0.3, -0.6, 1.1, h=[1, 2, 3, 4], couplings=[5, 6]),
        ExchangeGate(2, 0.8),
    ],
    ids=lambda gate: gate.name,
)
def test_an_inverse_is_a_layer_that_undoes_it(gate):
    inverse = gate.inverse()
    assert isinstance(inverse, LayerGate)
    assert Operator(inverse) == Operator(gate).adjoint()
    assert Operator(inverse.inverse()) == Operator(gate)
    circuit = QuantumCircuit(4)
    circuit.ry(0.7, range(4))
    circuit.append(inverse, range(4))
    circuit.rx(0.5, range(4))
    np.testing.assert_allclose(Simulator(circuit).marginals([[]])[0], exact_marginals(circuit), atol=1e-5)


@pytest.mark.parametrize("name", ["chain", "qap_cost", "qap_chain_dg"])
def test_a_new_layer_cannot_take_a_name_that_means_something_else(name):
    with pytest.raises(ValueError, match="needs a new name"):
        add_layer(Layer(name, "Chain", 1, lambda n: [1], lambda n, params: []))
