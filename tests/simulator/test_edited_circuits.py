"""A primitive keeps its circuits, and must notice every edit."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import AnnotatedOperation, Gate, InverseModifier, Parameter
from qiskit.circuit.library import (
    DiagonalGate,
    HamiltonianGate,
    Initialize,
    MCXGate,
    PauliEvolutionGate,
    PermutationGate,
    RGate,
    RXGate,
    RYGate,
    StatePreparation,
    UnitaryGate,
    efficient_su2,
)
from qiskit.quantum_info import (
    SparseObservable,
    Statevector,
    random_clifford,
    random_hermitian,
    random_pauli_list,
    random_statevector,
    random_unitary,
)

from qiskit_qap import QapEstimator, QapEstimatorGradient
from qiskit_qap.circuits import ConstraintGate

pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")

PAULIS = list(random_pauli_list(4, 20, seed=0, phase=False))


class Defined(Gate):
    def __init__(self, angle):
        super().__init__("defined", 1, [angle])

    def _define(self):
        self.definition = QuantumCircuit(1)
        self.definition.ry(self.params[0], 0)


class Held(Gate):
    """A gate that gets its matrix from an object of any kind."""

    def __init__(self, holder):
        super().__init__("held", 2, [])
        self.holder, self.itself = holder, holder.get("cycle") and self

    def __array__(self, dtype=None, copy=None):
        return self.holder["matrix"]


def unitary(k):
    return random_unitary(4, seed=k).data.copy()


def nested(angle, phase=0.0):
    inner, outer = QuantumCircuit(1, global_phase=phase), QuantumCircuit(1)
    inner.ry(angle, 0)
    outer.append(inner.to_gate(), [0])
    return outer.to_gate().control(1, annotated=True)


def innermost(gate):
    return gate.base_op.definition.data[0].operation.definition


def assign(target, source):
    target[:] = source


def new_params(gate, edited):
    gate.params = edited.params


# How to build a gate before and after, and how to turn the first into the second in place.
EDITS = {
    "modifier": (
        lambda k: RYGate(1.0).control(2, ctrl_state=3 * k, annotated=True),
        lambda gate, _: setattr(gate.modifiers[0], "ctrl_state", 3),
    ),
    "annotated base": (lambda k: RYGate(1.0 + k).control(2, annotated=True), new_params),
    "control state": (lambda k: MCXGate(3, ctrl_state=1 + k), lambda gate, _: setattr(gate, "ctrl_state", 2)),
    "nested gate": (lambda k: nested(1.0 + k), lambda gate, _: innermost(gate).ry(1.0, 0)),
    "nested phase": (lambda k: nested(1.0, k), lambda gate, _: setattr(innermost(gate), "global_phase", 1)),
    "matrix": (lambda k: UnitaryGate(unitary(k)), lambda gate, _: assign(gate.params[0], unitary(1))),
    "inverted matrix": (
        lambda k: AnnotatedOperation(UnitaryGate(unitary(k)), InverseModifier()),
        lambda gate, _: assign(gate.base_op.params[0], unitary(1)),
    ),
    "hamiltonian": (
        lambda k: HamiltonianGate(random_hermitian(4, seed=k).data, 1.0),
        lambda gate, edited: assign(gate.params[0], edited.params[0]),
    ),
    "evolution": (
        lambda k: PauliEvolutionGate(SparseObservable("X1") * (1 + k), 0.4),
        lambda gate, _: assign(gate.operator.coeffs, [2]),
    ),
    "clifford": (
        lambda k: random_clifford(2, seed=k),
        lambda gate, edited: assign(gate.tableau, edited.tableau),
    ),
    "permutation": (
        lambda k: PermutationGate(np.roll([0, 1, 2], k)),
        lambda gate, edited: assign(gate.params[0], edited.params[0]),
    ),
    "diagonal": (lambda k: DiagonalGate([1, 1j ** (1 + k)]), new_params),
    "state": (lambda k: StatePreparation(random_statevector(4, seed=k)), new_params),
    "initialize": (lambda k: Initialize(random_statevector(4, seed=k).data), new_params),
    "layer": (lambda k: ConstraintGate(2, 1.0 + k), new_params),
    "own class": (lambda k: Defined(1.0 + k), new_params),
    "own attribute": (
        lambda k: Held({"matrix": unitary(k)}),
        lambda gate, edited: gate.holder.update(edited.holder),
    ),
    "cycle": (
        lambda k: Held({"matrix": unitary(k), "cycle": True}),
        lambda gate, edited: gate.holder.update(edited.holder),
    ),
}


def around(gate):
    circuit = QuantumCircuit(4)
    if not isinstance(gate, Initialize):
        circuit.compose(efficient_su2(4, reps=1).assign_parameters(np.arange(16.0)), inplace=True)
    circuit.append(gate, range(gate.num_qubits))
    return circuit


def assert_exact(estimator, circuit, same):
    expected = [Statevector(same).expectation_value(pauli).real for pauli in PAULIS]
    np.testing.assert_allclose(estimator.run([(circuit, PAULIS)]).result()[0].data.evs, expected, atol=1e-9)
    return np.array(expected)


@pytest.mark.parametrize("kind", EDITS)
def test_a_gate_that_was_edited_in_place_is_read_again(kind):
    (build, edit), estimator = EDITS[kind], QapEstimator()
    circuit = around(build(0))
    before = assert_exact(estimator, circuit, around(build(0)))
    if kind not in ("own attribute", "cycle"):
        assert estimator.circuits.prepare([circuit]) == estimator.circuits.prepare([circuit])
    edit(circuit.data[-1].operation, build(1))
    assert np.abs(assert_exact(estimator, circuit, around(build(1))) - before).max() > 0.01


@pytest.mark.parametrize("gate", [RYGate(1.0), RGate(1.0, 0.5)], ids=repr)
def test_a_standard_gate_has_the_params_with_which_qiskit_runs_it(gate):
    circuit, estimator = around(gate), QapEstimator()
    assert_exact(estimator, circuit, circuit)
    circuit.data[-1].operation.params[0] = 2.0
    for each in (estimator, QapEstimator()):
        assert_exact(each, circuit, circuit)


def test_an_edit_after_run_does_not_reach_the_job():
    circuit = QuantumCircuit(1)
    circuit.ry(Parameter("a"), 0)
    jobs = (
        QapEstimator().run([(circuit, "Z", [1.0])]),
        QapEstimatorGradient().run(circuit, PAULIS[0][0], [[1.0]]),
    )
    assert all(job.done() and job.in_final_state() and not job.cancelled() for job in jobs)
    circuit.x(0)
    assert jobs[0].result()[0].data.evs == pytest.approx(np.cos(1))


@pytest.mark.parametrize(
    "edited",
    [
        {"operation": RYGate(np.nextafter(1.0, 2))},
        {"operation": RXGate(1.0)},
        {"qubits": QuantumCircuit(4).qubits[1:2]},
    ],
    ids=["angle", "gate", "qubit"],
)
def test_the_least_edit_of_a_standard_gate_is_noticed(edited):
    circuit, circuits = around(RYGate(1.0)), QapEstimator().circuits
    before = circuits.prepare([circuit])
    circuit.data[-1] = circuit.data[-1].replace(**edited)
    assert circuits.prepare([circuit]) != before
