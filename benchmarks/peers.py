"""Our simulator and its peers, each prepared to give one weighted sum of marginals and its gradient.

Preparing is never timed. That favours the peers, which need a new circuit for each instance and weights.
"""

import copy

import numpy as np

from qiskit_qap.simulator import Simulator
from transpile_passes import layers


def ours(model, problems, upstream, threads=1):
    ansatz, features = model.ansatz(problems[0].size), model.encode(problems)
    simulator = Simulator(ansatz.circuit, ansatz.parameters, threads=threads)
    values = np.hstack([features, np.tile(model.weights, (len(features), 1))])
    weights = np.tile(upstream, (len(values), 1))

    # As in training: a forward pass, and then a backward pass.
    def run():
        value = simulator.marginals(values) @ upstream
        return value[0], simulator.gradient(values, weights, start=features.shape[1])[0]

    return run, len(problems)


def qap_connector(model, problems, upstream):
    from qiskit_qap.learning import QapConnector, QapNetwork

    network = QapNetwork(model, problems[0].size, threads=1)
    return _torch_step(QapConnector(network), model.encode(problems), upstream)


def torch_connector(model, problems, upstream):
    from qiskit_machine_learning.connectors import TorchConnector

    from qiskit_qap.learning import QapNetwork

    network = QapNetwork(model, problems[0].size, threads=1)
    return _torch_step(TorchConnector(network, model.weights), model.encode(problems), upstream)


def _torch_step(module, features, upstream):
    import torch

    features, upstream = torch.tensor(features).float(), torch.tensor(upstream).float()

    def step(rows):
        values = module(rows) @ upstream
        return values[0].item(), torch.autograd.grad(values.sum(), module.weight)[0].numpy()

    # Torch adds up the batch's gradients, and the check is on the first one.
    others = step(features[1:])[1]

    def run():
        value, gradient = step(features)
        return value, gradient - others

    return run, len(features)


def lightning(model, problems, upstream):
    import pennylane as qml

    gates, angles, jacobian = flatten(model, problems[0])
    plain = {"ry": qml.RY, "rz": qml.RZ, "rzz": qml.IsingZZ}
    operations = [
        plain[name](angle, qubits)
        if name in plain
        else qml.ctrl(qml.RX(angle, qubits[0]), qubits[1:], control_values=[0] * (len(qubits) - 1))
        for (name, qubits), angle in zip(gates, angles, strict=True)
    ]
    observable = qml.Hamiltonian(-upstream / 2, [qml.Z(qubit) for qubit in range(len(upstream))])
    trainable = np.flatnonzero(jacobian.any(axis=1))
    tape = qml.tape.QuantumScript(operations, [qml.expval(observable)], trainable_params=trainable.tolist())
    device = qml.device("lightning.qubit", wires=len(upstream), c_dtype=np.complex64)
    config = qml.devices.ExecutionConfig(gradient_method="adjoint")

    # Straight to the device, past the QNode's overhead.
    def run():
        (value,), (derivatives,) = device.execute_and_compute_derivatives([tape], config)
        return value + upstream.sum() / 2, np.array(derivatives) @ jacobian[trainable]

    return run, 1


def qulacs(model, problems, upstream):
    from qulacs import Observable, ParametricQuantumCircuit, QuantumState, gate

    gates, angles, jacobian = flatten(model, problems[0])
    circuit, rows = ParametricQuantumCircuit(len(upstream)), []

    def rotate(paulis, qubits, angle, row):
        # Qulacs turns the other way.
        if not row.any():
            single = {(2,): gate.RY, (3,): gate.RZ}.get(paulis)
            circuit.add_gate(
                single(*qubits, -angle) if single else gate.PauliRotation(qubits, paulis, -angle)
            )
            return
        if len(qubits) == 1:
            getattr(circuit, f"add_parametric_R{'XYZ'[paulis[0] - 1]}_gate")(*qubits, -angle)
        else:
            circuit.add_parametric_multi_Pauli_rotation_gate(qubits, paulis, -angle)
        rows.append(-row)

    for (name, qubits), angle, row in zip(gates, angles, jacobian, strict=True):
        if name != "mcrx":
            rotate({"ry": (2,), "rz": (3,), "rzz": (3, 3)}[name], qubits, angle, row)
            continue
        # Its gradient knows no controlled rotation. Two half turns around native controlled Zs are cheapest.
        controlled_z = gate.to_matrix_gate(gate.Z(qubits[0]))
        for control in qubits[1:]:
            controlled_z.add_control_qubit(control, 0)
        for half in (0.5, -0.5):
            rotate((1,), qubits[:1], half * angle, half * row)
            circuit.add_gate(controlled_z)
    observable, state = Observable(len(upstream)), QuantumState(len(upstream))
    for qubit, weight in enumerate(upstream):
        observable.add_operator(-weight / 2, f"Z {qubit}")
    rows = np.array(rows)

    def run():
        state.set_zero_state()
        circuit.update_quantum_state(state)
        value = observable.get_expectation_value(state).real + upstream.sum() / 2
        return value, np.array(circuit.backprop(observable)) @ rows

    return run, 1


def mindquantum(model, problems, upstream):
    import mindquantum as mq

    gates, angles, jacobian = flatten(model, problems[0])
    # Its controls wait for a 1. With all bits inverted that costs no gate, and RY and RZ turn the other way.
    circuit = mq.Circuit([mq.X.on(qubit) for qubit in range(len(upstream))])
    kinds = {"ry": (mq.RY, -1), "rz": (mq.RZ, -1), "rzz": (mq.Rzz, 1), "mcrx": (mq.RX, 1)}
    for (name, qubits), angle, row in zip(gates, angles, jacobian, strict=True):
        gate, sign = kinds[name]
        changes = {f"w{k}": sign * row[k] for k in np.flatnonzero(row)}
        turn = gate(mq.ParameterResolver(changes, sign * angle) if changes else sign * angle)
        circuit += turn.on(qubits[0], qubits[1:]) if name == "mcrx" else turn.on(qubits)
    terms = (mq.QubitOperator(f"Z{qubit}", weight / 2) for qubit, weight in enumerate(upstream))
    observable = mq.Hamiltonian(sum(terms, mq.QubitOperator()), dtype=mq.complex64)
    simulator = mq.Simulator("mqvector", len(upstream), dtype=mq.complex64)
    differentiate = simulator.get_expectation_with_grad(observable, circuit, parallel_worker=1)
    order = [int(name[1:]) for name in circuit.params_name]

    def run():
        value, derivatives = differentiate(np.zeros(len(order)))
        gradient = np.zeros(len(model.weights))
        gradient[order] = derivatives.real.ravel()
        return value.real.item() + upstream.sum() / 2, gradient

    return run, 1


def flatten(model, problem):
    """The gates of a built-in model with m = 1, their angles, and each angle's gradient."""

    def listed(weights):
        twin = copy.copy(model)
        twin.weights = weights
        return list(_gates(twin.bind(problem), problem.size))

    gates, angles = zip(*listed(model.weights), strict=True)
    # The angles are linear in the weights.
    moved = [[angle for _, angle in listed(model.weights + unit)] for unit in np.eye(len(model.weights))]
    return gates, angles, (np.array(moved) - angles).T


def _gates(circuit, n):
    for instruction in circuit.data:
        if instruction.name == layers.CONSTRAINT:
            for vertex, angle in enumerate(layers.constrained_rx(instruction.operation).angles()):
                yield ("mcrx", [vertex, *layers.conflicts(n, vertex)]), angle
        elif instruction.name in layers.LAYERS:
            yield from _gates(instruction.operation.definition, n)
        else:
            qubits = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
            yield (instruction.name, qubits), float(instruction.params[0])
