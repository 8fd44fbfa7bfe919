"""Projectors and small terms, against dense matrices."""

from functools import reduce

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, XXPlusYYGate, efficient_su2
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp, Statevector, random_unitary
from scipy.linalg import expm

from qiskit_qap import QapEstimator, QapEstimatorGradient
from qiskit_qap.simulator import Simulator
from tests.oracles import central_differences

LETTERS = {letter: Pauli(letter).to_matrix() for letter in "IXYZ"} | {
    letter: Statevector.from_label(letter).to_operator().data for letter in "01+-rl"
}


def matrix(terms):
    return sum(factor * reduce(np.kron, [LETTERS[letter] for letter in label]) for label, factor in terms)


def estimate(*pub):
    return QapEstimator().run([pub]).result()[0].data.evs


def hopping(width, qubits):
    circuit = QuantumCircuit(width)
    circuit.x(qubits[0])
    for k, angle in enumerate(ParameterVector("a", len(qubits) - 1)):
        circuit.append(XXPlusYYGate(angle, 0.3 * k), qubits[k : k + 2])
    return circuit


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("alphabet", ["IIIIXYZ01+-rl", "XYZ0+-rl", "+-rl+-rlX", "IZ000001"])
@pytest.mark.parametrize(
    "circuit", [efficient_su2(7, reps=1), hopping(7, range(7)), hopping(7, [5, 0, 2, 3])]
)
def test_all_letters_give_the_values_and_gradients_of_their_matrices(circuit, alphabet, seed):
    rng = np.random.default_rng(seed)
    terms = [("".join(rng.choice(list(alphabet), 7)), rng.normal()) for _ in range(20)]
    observable, values = SparseObservable.from_list(terms), rng.normal(size=(2, circuit.num_parameters))
    dense = matrix(terms)

    def exact(row):
        state = Statevector(circuit.assign_parameters(row)).data
        return (state.conj() @ dense @ state).real

    expected = [exact(row) for row in values]
    np.testing.assert_allclose(estimate(circuit, observable, values), expected, atol=1e-12)
    np.testing.assert_allclose(
        Simulator(circuit).expectations(values, [observable])[:, 0], expected, atol=1e-5
    )
    gradient = QapEstimatorGradient().run(circuit, observable, values[:1]).result().gradients[0]
    along = central_differences(lambda step: exact(values[0] + step * values[1]), np.zeros(1))
    np.testing.assert_allclose(gradient @ values[1], along[0], atol=1e-6)


def test_one_assignment_of_five_items_has_its_probability():
    circuit = QuantumCircuit(25)
    circuit.x([12, 18, 24])
    circuit.ry(1.0, 0)
    circuit.cx(0, [6, 1, 5])
    circuit.x([1, 5])
    label = "".join("1" if k % 6 == 0 else "0" for k in range(25))
    for form in (label, SparseObservable(label), {label: 1}):
        assert estimate(circuit, form) == pytest.approx(np.sin(0.5) ** 2, rel=1e-12)


def test_projectors_on_130_qubits_cost_what_the_two_states_cost():
    circuit = QuantumCircuit(130)
    circuit.ry(angle := Parameter("a"), 0)
    circuit.cx(0, range(1, 130))
    observables = [
        SparseObservable(label) for label in ("1" * 130, "+" * 130, "r" * 130, "X" * 65 + "-" * 65)
    ]
    scales = np.array([1, 2.0**130, 2.0**130, 2.0**65])
    sine, cosine = np.sin(0.7), np.cos(0.7)
    found = estimate(circuit, observables, {angle: 0.7})
    np.testing.assert_allclose(found * scales, [np.sin(0.35) ** 2, 1 + sine, 1 - sine, -sine])
    gradients = QapEstimatorGradient().run([circuit] * 4, observables, [[0.7]] * 4).result().gradients
    np.testing.assert_allclose(np.ravel(gradients) * scales, [sine / 2, cosine, -cosine, -cosine])


@pytest.mark.parametrize("scale", [1e-9, 1e-30])
def test_no_small_term_is_dropped(scale):
    circuit, terms = QuantumCircuit(3), [("IIZ", 30 * scale), ("ZZI", 5 * scale)]
    circuit.ry(Parameter("a"), 0)
    forms = [SparsePauliOp.from_list(terms), SparseObservable.from_list(terms), dict(terms)]
    forms.append({Pauli("-" + label): -factor for label, factor in terms})
    np.testing.assert_allclose(estimate(circuit, forms, [1.0]), scale * (30 * np.cos(1) + 5))
    gradient = QapEstimatorGradient().run(circuit, forms[0], [[1.0]]).result().gradients[0]
    np.testing.assert_allclose(gradient, -30 * scale * np.sin(1))


def test_a_weak_interaction_in_a_matrix_gate_is_kept():
    local = np.kron(random_unitary(2, seed=1), random_unitary(2, seed=2))
    circuit = QuantumCircuit(2)
    circuit.unitary(local @ expm(1e-5j * matrix([("XX", 1), ("YZ", 0.5)])), [0, 1])
    found = Simulator(circuit, precision="double").statevector([[]])[0]
    np.testing.assert_allclose(found, Statevector(circuit).data, atol=1e-13)


def test_an_observable_of_zero_has_the_value_zero():
    forms = [SparseObservable.zero(2), SparsePauliOp("ZZ", 0), {"ZZ": 0}]
    np.testing.assert_array_equal(estimate(QuantumCircuit(2), forms), 0)


def test_a_paulis_label_may_have_a_sign():
    np.testing.assert_allclose(Simulator(QuantumCircuit(2)).expectations([[]], ["-ZZ", "-Z"]), [[-1, 0.5]])


@pytest.mark.parametrize(
    ("observable", "message"),
    [
        ("ZZZ", "has 3 qubits"),
        ("Z", "has 1 qubits"),
        (SparsePauliOp("ZZ", 1e-20j), "Hermitian"),
        (SparsePauliOp("ZZ", np.nan), "finite"),
    ],
)
def test_a_bad_observable_is_named(observable, message):
    with pytest.raises(ValueError, match=message):
        estimate(QuantumCircuit(2), observable)


@pytest.mark.parametrize(
    "terms", [[("1+0Z1r1", 0.7), ("0-1Z0l1", 0.4)], [("1+0Z111", 0.7), ("000X011", 0.4)]]
)
def test_the_evolution_under_projectors_is_that_of_their_matrix(terms):
    circuit = efficient_su2(7, reps=1).assign_parameters(np.arange(28.0))
    expected = expm(-0.9j * matrix(terms)) @ Statevector(circuit).data
    circuit.append(PauliEvolutionGate(SparseObservable.from_list(terms), 0.9), range(7))
    np.testing.assert_allclose(
        Simulator(circuit, precision="double").statevector([[]])[0], expected, atol=1e-9
    )


def test_the_evolution_under_wide_projectors_runs_or_is_refused():
    circuit = QuantumCircuit(40)
    circuit.h(0)
    circuit.cx(0, range(1, 40))
    circuit.append(PauliEvolutionGate(SparseObservable("1" * 40), Parameter("t")), range(40))
    assert estimate(circuit, "X" * 40, [0.6]) == pytest.approx(np.cos(0.6))
    circuit.append(PauliEvolutionGate(SparseObservable("1" * 40) + SparseObservable("+" * 40)), range(40))
    with pytest.raises(ValueError, match="too many Paulis"):
        estimate(circuit, "X" * 40, [0.6])
