"""A PauliEvolutionGate whose terms do not commute, on more qubits than a matrix serves."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import PauliEvolutionGate, QAOAAnsatz
from qiskit.quantum_info import SparsePauliOp, Statevector
from scipy.linalg import expm
from scipy.sparse.linalg import expm_multiply

from qiskit_qap import QapEstimator, QapEstimatorGradient
from qiskit_qap.simulator import Simulator
from tests.oracles import central_differences


def ring(width):
    terms = [(pair, [k, (k + 1) % width], 0.5) for k in range(width) for pair in ("XX", "YY")]
    return SparsePauliOp.from_sparse_list(terms, width)


def on(width, letters, *qubits):
    return SparsePauliOp.from_sparse_list([(letters, qubits, 1)], width)


def evolved(operator, time, state):
    return expm_multiply(-1j * time * operator.to_matrix(sparse=True), np.asarray(state))


def test_an_xy_ring_on_the_nine_qubits_of_an_assignment():
    circuit = QuantumCircuit(9)
    circuit.x([0, 4, 8])
    circuit.append(PauliEvolutionGate(ring(9), 0.6), range(9))
    state = Statevector(evolved(ring(9), 0.6, Statevector.from_int(0b100010001, 512)))
    found = QapEstimator().run([(circuit, on(9, "Z", 4))]).result()[0].data.evs
    assert found == pytest.approx(state.expectation_value(on(9, "Z", 4)).real, abs=1e-13)
    assert Simulator(circuit).amplitudes == 84


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::scipy.sparse.SparseEfficiencyWarning")
def test_qaoa_with_an_xy_mixer_has_exact_values_and_gradients():
    cost, start = on(9, "ZZ", 0, 5) + 0.4 * on(9, "ZZ", 2, 3) - on(9, "Z", 7), QuantumCircuit(9)
    start.x([0, 4])
    ansatz, values = QAOAAnsatz(cost, 2, start, ring(9)), np.array([0.7, -1.9, 0.3, 1.1])

    def energy(angles):
        state = Statevector(start)
        for beta, gamma in angles.reshape(2, 2).T:
            state = evolved(ring(9), beta, evolved(cost, gamma, state))
        return Statevector(state).expectation_value(cost).real

    assert QapEstimator().run([(ansatz, cost, values)]).result()[0].data.evs == pytest.approx(energy(values))
    gradient = QapEstimatorGradient().run([ansatz], [cost], [values]).result().gradients[0]
    np.testing.assert_allclose(gradient, central_differences(energy, values), atol=1e-6)


@pytest.mark.parametrize(("width", "basis"), [(10, "full"), (12, "full"), (12, "reachable")])
def test_a_controlled_evolution_between_other_gates(width, basis):
    w, last = ParameterVector("w", 3), width - 1
    hamiltonian = (
        ring(last) + 0.3 * on(last, "XZY", 1, 2, 6) - 0.3 * on(last, "YZX", 1, 2, 6) + on(last, "Z", 3)
    )
    before, after = QuantumCircuit(width), QuantumCircuit(width)
    before.x([1, 5])
    before.ry(w[0], range(width) if basis == "full" else last)
    after.cx(0, 1)
    after.ry(w[2], range(width) if basis == "full" else 4)
    circuit = before.copy()
    circuit.append(PauliEvolutionGate(hamiltonian, w[1]).control(1, annotated=True), [last, *range(last)])
    circuit.compose(after, inplace=True)
    observable, controlled = (
        on(width, "Z", 1) + on(width, "X", 4),
        SparsePauliOp(["I", "Z"], [0.5, -0.5]) ^ hamiltonian,
    )

    def energy(at):
        state = evolved(controlled, at[1], Statevector(before.assign_parameters(at[:1])))
        return Statevector(state).evolve(after.assign_parameters(at[2:])).expectation_value(observable).real

    values = np.array([[0.4, 0.0, 1.0], [1.3, -2.5, 0.6]])
    expected = central_differences(energy, values[1])
    for precision, tolerance in (("double", 1e-12), ("single", 1e-4)):
        simulator = Simulator(circuit, precision=precision)
        assert simulator.basis == basis
        found = simulator.expectations(values, [observable])[:, 0]
        np.testing.assert_allclose(found, [*map(energy, values)], atol=tolerance)
        gradients = simulator.gradient(values, np.ones((2, 1)), observables=[observable])
        np.testing.assert_allclose(gradients[1], expected, atol=max(tolerance, 1e-6))


def test_one_item_hops_along_a_ring_of_seventy_places():
    circuit = QuantumCircuit(70)
    circuit.x(0)
    circuit.append(PauliEvolutionGate(ring(70), ParameterVector("t", 1)[0]), range(70))
    hops, simulator = np.roll(np.eye(70), 1, axis=0), Simulator(circuit, precision="double")
    expected = np.abs(expm(-20j * (hops + hops.T))[0]) ** 2
    np.testing.assert_allclose(simulator.marginals([[20]])[0], expected, atol=1e-12)
    with pytest.raises(ValueError, match="exceeds 100,000"):
        simulator.marginals([[1e9]])
