"""OpenQASM round trips."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import Parameter, ParameterVector
from qiskit.quantum_info import Operator, Statevector

from qiskit_qap import MatchingQNN, QapQNN
from qiskit_qap.circuits import ConstraintGate, CostGate, ExchangeGate, MCRXGate, PerceptronGate
from qiskit_qap.simulator import Simulator
from tests.oracles import exact_marginals

THETA, PHI = Parameter("theta"), Parameter("phi")


def round_trip(circuit):
    """The loaded circuit and the original, with the same values. The exporter respells vectors' elements."""
    values = np.random.default_rng(0).normal(size=circuit.num_parameters)
    by_name = {
        p.name if p.name.isidentifier() else "_" + p.name.replace("[", "_").replace("]", "_"): value
        for p, value in zip(circuit.parameters, values, strict=True)
    }
    return qasm3.loads(qasm3.dumps(circuit)).assign_parameters(by_name), circuit.assign_parameters(values)


@pytest.mark.parametrize(
    "gate",
    [
        PerceptronGate(2, THETA, PHI),
        PerceptronGate(2, 2 * THETA, THETA - PHI).inverse(),
        PerceptronGate(1, THETA, PHI).control(1, annotated=False),
        PerceptronGate(1, THETA, PHI).repeat(2),
        ConstraintGate(2, Parameter("beta"), w=Parameter("w"), h=ParameterVector("h", 4)),
        ConstraintGate(2, THETA, w=0.5, h=[PHI, 1, 2, 3]),
        ExchangeGate(2, THETA / 3),
        MCRXGate(2 * THETA, 2, ctrl_state=1),
        CostGate(1, THETA, PHI, 0.3, h=[0.7], couplings=[]),
    ],
    ids=lambda gate: gate.name,
)
def test_symbolic_arguments_keep_their_places(gate):
    circuit = QuantumCircuit(gate.num_qubits)
    circuit.append(gate, circuit.qubits)
    loaded, original = round_trip(circuit)
    assert Operator(loaded).equiv(Operator(original))


@pytest.mark.parametrize("model", [MatchingQNN(blocks=2), QapQNN(blocks=1)], ids=repr)
def test_a_template_survives(model):
    loaded, original = round_trip(model.circuit(3))
    assert Statevector(loaded).equiv(Statevector(original))
    np.testing.assert_allclose(Simulator(loaded).marginals([[]])[0], exact_marginals(original), atol=1e-5)


@pytest.mark.parametrize("version", [qasm2, qasm3])
def test_layers_with_different_numbers_and_sizes(version):
    circuit = QuantumCircuit(4)
    for gate in ConstraintGate(2, 0.4), PerceptronGate(2, 1, 2), ConstraintGate(2, 1.1), ConstraintGate(1, 2):
        circuit.append(gate, range(gate.num_qubits))
    load = QuantumCircuit.from_qasm_str if version is qasm2 else qasm3.loads
    loaded = load(version.dumps(circuit))
    assert Operator(loaded).equiv(Operator(circuit))
    np.testing.assert_allclose(Simulator(loaded).marginals([[]])[0], exact_marginals(circuit), atol=1e-5)
