"""Ansatzes that are not ours, through QapEstimator and QapEstimatorGradient, beside other simulators.

All use double precision and one thread, take turns, and must agree before they are timed. It needs
the bench extra. It takes two minutes, and `--qubits 24` takes a minute for each circuit.
"""

import argparse
import os
import time
from functools import partial
from itertools import product

os.environ["OMP_NUM_THREADS"] = "1"

import networkx as nx
import numpy as np
import pennylane as qml
import scaluq
from measuring import show_row, show_time
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import efficient_su2, real_amplitudes
from qiskit.quantum_info import SparsePauliOp

from qiskit_qap import QapEstimator, QapEstimatorGradient

SECONDS_OF_A_TURN, LONG_RUN = 0.02, 1.0
# Beyond this width scaluq is slower than lightning.qubit.
MOST_SCALUQ_QUBITS = 16
GATES = {"h": qml.H, "x": qml.X, "cx": qml.CNOT, "rx": qml.RX, "ry": qml.RY, "rz": qml.RZ, "crx": qml.CRX}
GATES |= {"cz": qml.CZ, "rxx": qml.IsingXX, "ryy": qml.IsingYY, "rzz": qml.IsingZZ}


def from_gates(width, gates):
    """Each rotation gets an angle of its own."""
    circuit = QuantumCircuit(width)
    for number, (name, *qubits) in enumerate(gates):
        getattr(circuit, name)(*[Parameter(f"t{number:04}")] * ("r" in name), *qubits)
    return circuit


def on_each(name, width):
    return [(name, qubit) for qubit in range(width)]


def qaoa(width):
    cost = [("rzz", *edge) for edge in nx.random_regular_graph(3, width, seed=0).edges]
    return from_gates(width, on_each("h", width) + 4 * (cost + on_each("rx", width)))


def heisenberg(width):
    step = [(name, q, q + 1) for q in range(width - 1) for name in ("rxx", "ryy", "rzz")]
    return from_gates(width, [("x", qubit) for qubit in range(0, width, 2)] + 3 * step)


def entangling_layers(width):
    """PennyLane's StronglyEntanglingLayers: layer k joins each qubit to the k-th next."""
    turns = on_each("rz", width) + on_each("ry", width) + on_each("rz", width)
    rings = ([("cx", q, (q + k) % width) for q in range(width)] for k in (1, 2, 3))
    return from_gates(width, [gate for ring in rings for gate in turns + ring])


def controlled_rings(width):
    """Circuit 19 of Sim, Johnson and Aspuru-Guzik (2019), three times."""
    ring = [("crx", q, (q + 1) % width) for q in reversed(range(width))]
    return from_gates(width, 3 * (on_each("rx", width) + on_each("rz", width) + ring))


def brickwork(width, turns, joining):
    """Twelve layers of rotations, each followed by gates on the even pairs of neighbours or the odd ones."""
    layers = (
        on_each(turns[k % 2], width) + [(joining, q, q + 1) for q in range(k % 2, width - 1, 2)]
        for k in range(12)
    )
    return from_gates(width, [gate for layer in layers for gate in layer])


def basic_entangler(width):
    """PennyLane's BasicEntanglerLayers, four times."""
    return from_gates(width, 4 * (on_each("rx", width) + [("cx", q, (q + 1) % width) for q in range(width)]))


def pauli_ladders(width):
    """Twenty rotations about XXZZ on random qubits, each written out as H, CX and RZ gates."""
    rng, gates = np.random.default_rng(0), on_each("ry", width)
    for _ in range(20):
        a, b, c, d = sorted(rng.choice(width, 4, replace=False).tolist())
        ladder = [("h", a), ("h", b), ("cx", a, b), ("cx", b, c), ("cx", c, d)]
        gates += [*ladder, ("rz", d), *ladder[::-1]]
    return from_gates(width, gates)


CIRCUITS = {
    "efficient_su2": lambda width: efficient_su2(width, reps=4),
    "real_amplitudes": lambda width: real_amplitudes(width, reps=4, entanglement="circular"),
    "QAOA": qaoa,
    "Heisenberg": heisenberg,
    "Strongly entangling": entangling_layers,
    "CRX rings": controlled_rings,
    "CX brickwork": partial(brickwork, turns=("rx", "ry"), joining="cx"),
    "Pauli ladders": pauli_ladders,
    # These two were chosen after the simulator had been tuned.
    "CZ brickwork": partial(brickwork, turns=("ry", "ry"), joining="cz"),
    "Basic entangler": basic_entangler,
}


def ising_chain(width, field):
    terms = [("ZZ", [q, q + 1], 1.0) for q in range(width - 1)]
    return terms + [("X", [q], 0.5) for q in range(width)] * field


def ours(circuit, terms, values):
    observable = SparsePauliOp.from_sparse_list(terms, circuit.num_qubits)
    estimator = QapEstimator(threads=1)
    gradient = QapEstimatorGradient(estimator)
    return (
        lambda: estimator.run([(circuit, observable, values)]).result()[0].data.evs,
        lambda: gradient.run([circuit], [observable], [values]).result().gradients[0],
    )


def wires(circuit, instruction):
    return [circuit.find_bit(qubit).index for qubit in instruction.qubits]


def lightning(circuit, terms, values):
    """Straight to the device, with a tape whose building is not timed."""
    operations = [
        GATES[each.name](*each.params, wires(circuit, each))
        for each in circuit.assign_parameters(values).data
    ]
    order = [list(circuit.parameters).index(param) for each in circuit.data for param in each.params]
    words = (
        qml.pauli.PauliWord(dict(zip(qubits, name, strict=True))).operation() for name, qubits, _ in terms
    )
    observable = qml.Hamiltonian([factor for *_, factor in terms], list(words))
    tape = qml.tape.QuantumScript(operations, [qml.expval(observable)], trainable_params=range(len(order)))
    device = qml.device("lightning.qubit", wires=circuit.num_qubits)
    config = qml.devices.ExecutionConfig(gradient_method="adjoint")
    return (
        lambda: device.execute([tape])[0],
        lambda: np.bincount(order, device.compute_derivatives([tape], config)[0]),
    )


def scaluq_value(circuit, terms, values):
    """Only its value can beat lightning.qubit's: its gradient takes longer."""

    def pauli(letters, qubits, factor=1.0):
        return scaluq.PauliOperator(" ".join(map("{} {}".format, letters.upper(), qubits)), factor)

    gates, bound = scaluq.Circuit(), circuit.assign_parameters(values)
    for each in bound.data:
        qubits = wires(circuit, each)
        if each.name == "crx":
            gates.add_gate(scaluq.gate.RX(qubits[1], *each.params, controls=qubits[:1]))
        elif each.params and len(qubits) == 2:
            gates.add_gate(scaluq.gate.PauliRotation(pauli(each.name[1:], qubits), *each.params))
        else:
            gates.add_gate(getattr(scaluq.gate, each.name.upper())(*qubits, *each.params))
    observable = scaluq.Operator([pauli(*term) for term in terms])

    def value():
        gates.update_quantum_state(state := scaluq.StateVector(circuit.num_qubits), {})
        return observable.get_expectation_value(state).real

    return value


def torch_layers(width, batch=8):
    """A step of efficient_su2 after RY by the inputs, with Z on two qubits for its outputs."""
    import torch
    from qiskit_machine_learning.connectors import TorchConnector
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    circuit, ansatz, rng = (
        from_gates(width, on_each("ry", width)),
        efficient_su2(width, reps=4),
        np.random.default_rng(0),
    )
    inputs, weights = torch.tensor(rng.normal(size=(batch, width))), rng.normal(size=ansatz.num_parameters)
    network = EstimatorQNN(
        circuit=circuit.compose(ansatz),
        observables=[SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], width) for qubit in (0, 1)],
        input_params=circuit.parameters,
        weight_params=ansatz.parameters,
        estimator=(estimator := QapEstimator(threads=1)),
        gradient=QapEstimatorGradient(estimator),
        default_precision=0,
    )
    gates = [(GATES[each.name], each.params, wires(ansatz, each)) for each in ansatz.data]

    @qml.qnode(qml.device("lightning.qubit", wires=width), diff_method="adjoint", device_vjp=True)
    def node(inputs, weights):
        qml.AngleEmbedding(inputs, range(width), rotation="Y")
        for gate, params, qubits in gates:
            gate(*(weights[param.index] for param in params), qubits)
        return qml.expval(qml.Z(0)), qml.expval(qml.Z(1))

    def step(layer):
        return torch.autograd.grad(layer(inputs).square().sum(), list(layer.parameters()))[0].numpy()

    peer = qml.qnn.TorchLayer(node, {"weights": len(weights)}, {"weights": torch.tensor(weights).float()})
    return partial(step, TorchConnector(network, weights)), partial(step, peer)


def race(runs, seconds, tolerance=1e-8):
    """Our median time in a loop, and each peer's. They take turns, so a busy machine slows all alike."""
    times, results = [[] for _ in runs], {}
    while not all(times) or sum(map(sum, times)) < seconds:
        for run, own in zip(runs, times, strict=True):
            end = time.perf_counter() + SECONDS_OF_A_TURN
            while (start := time.perf_counter()) < end:
                is_first, results[run] = run not in results, run()
                taken = time.perf_counter() - start
                # A first call warms up. A peer prepares nothing in it, so a long one of its own counts.
                if is_first and (run is runs[0] or taken < LONG_RUN):
                    end = time.perf_counter() + SECONDS_OF_A_TURN
                else:
                    own.append(taken)
    for result in results.values():
        np.testing.assert_allclose(result, results[runs[0]], atol=tolerance)
    own, *peers = map(np.median, times)
    return show_time(own), *(f"{show_time(peer)} ({peer / own:.1f} times)" for peer in peers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", type=int, nargs="*", default=[12, 16, 20])
    parser.add_argument("--circuits", nargs="*", default=list(CIRCUITS), choices=list(CIRCUITS))
    parser.add_argument(
        "--torch", type=int, nargs="*", default=[8, 12, 16], help="the qubits of the torch layers"
    )
    parser.add_argument("--seconds", type=float, default=0.4, help="the least time for each cell")
    arguments = parser.parse_args()
    show_row(
        "Qubits", "Circuit", "Value", "lightning.qubit", "scaluq", "Gradient", "lightning.qubit", heading=True
    )
    for width, name in product(arguments.qubits, arguments.circuits):
        circuit, terms = CIRCUITS[name](width), ising_chain(width, field=name != "QAOA")
        values = np.random.default_rng(0).uniform(-np.pi, np.pi, circuit.num_parameters)
        value, gradient = zip(ours(circuit, terms, values), lightning(circuit, terms, values), strict=True)
        third = [scaluq_value(circuit, terms, values)] if width <= MOST_SCALUQ_QUBITS else []
        cells = *race([*value, *third], arguments.seconds), *[""] * (not third)
        show_row(width, name, *cells, *race(gradient, arguments.seconds))
    show_row("Qubits", "EstimatorQNN under TorchConnector", "PennyLane's TorchLayer", heading=True)
    for width in arguments.torch:
        show_row(width, *race(torch_layers(width), arguments.seconds, tolerance=1e-5))


if __name__ == "__main__":
    main()
