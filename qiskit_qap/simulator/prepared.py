"""A primitive's circuits, read once and kept for as long as they stay the same."""

from __future__ import annotations

from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.circuit.library import PauliEvolutionGate
from qiskit.quantum_info import SparseObservable, SparsePauliOp

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.simulator.exact.simulator import Simulator
from transpile_passes.meaning import evolved_operator, is_homemade, true_name

_KEPT_CIRCUITS = 8


class PreparedCircuit:
    """A circuit without its final measurements and its idle qubits, of which a compiled one has many.

    Attributes:
        simulator: Runs what is left, for values in the order of ``parameters``.
        qubits: The circuit's qubit behind each of the simulator's.
        measured: From a classical bit to the position in ``qubits`` of the one that it reads.
    """

    def __init__(self, circuit: QuantumCircuit, options: dict[str, Any]) -> None:
        gates, read, ended = [], {}, set()
        for instruction, qubits in operations(circuit):
            if instruction.name == "measure" and true_name(instruction.operation):
                read[instruction.clbits[0]] = qubits[0]
                ended.add(qubits[0])
            elif instruction.name == "delay" and true_name(instruction.operation):
                continue
            elif instruction.clbits or not ended.isdisjoint(qubits):
                raise ValueError(
                    f"Cannot run the instruction '{instruction.name}': it follows a measurement or uses "
                    "classical bits. Only measurements at the end of a circuit are simulated."
                )
            else:
                gates.append(instruction)
        used = {qubit for instruction in gates for qubit in instruction.qubits}
        self.qubits = [k for k, qubit in enumerate(circuit.qubits) if qubit in used] or [0]
        position = {qubit: k for k, qubit in enumerate(self.qubits)}
        self.measured = {clbit: position[qubit] for clbit, qubit in read.items() if qubit in position}
        self.is_measured, self.parameters = bool(read), list(circuit.parameters)
        active = QuantumCircuit.from_instructions(gates, qubits=[circuit.qubits[k] for k in self.qubits])
        self.simulator = Simulator(active, self.parameters, **options)

    def observable(self, observable: SparseObservable | SparsePauliOp) -> SparsePauliOp:
        """The observable on the simulator's qubits. An idle qubit is 0, so Z gives 1 there, and X and Y 0."""
        if self.is_measured:
            raise ValueError(
                "An estimator's circuit must have no measurements. Use remove_final_measurements."
            )
        sparse = isinstance(observable, SparseObservable)
        operator = SparsePauliOp.from_sparse_observable(observable) if sparse else SparsePauliOp(observable)
        if operator.num_qubits == len(self.qubits):
            return operator
        paulis = operator.paulis
        kept = paulis.from_symplectic(paulis.z[:, self.qubits], paulis.x[:, self.qubits])
        return SparsePauliOp(kept, operator.coeffs * ~np.delete(paulis.x, self.qubits, axis=1).any(axis=1))


class PreparedCircuits:
    """The last few circuits, since a variational loop sends the same one again and again."""

    def __init__(self, **options: Any) -> None:
        Simulator(QuantumCircuit(1), **options)
        self._options = options
        self._kept: dict[int, tuple[list[Any], PreparedCircuit]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": {}}

    def prepare(self, circuits: list[QuantumCircuit]) -> list[PreparedCircuit]:
        """One for each circuit. The same circuit gets the same object."""
        prepared = {key: self._prepare(circuit) for key, circuit in {id(c): c for c in circuits}.items()}
        return [prepared[id(circuit)] for circuit in circuits]

    def _prepare(self, circuit: QuantumCircuit) -> PreparedCircuit:
        content, kept = _content(circuit), self._kept.pop(id(circuit), None)
        if kept is None or kept[0] != content:
            kept = content, PreparedCircuit(circuit, self._options)
        self._kept = dict([*self._kept.items(), (id(circuit), kept)][-_KEPT_CIRCUITS:])
        return kept[1]


def _content(circuit: QuantumCircuit) -> list[Any]:
    """What a change in place would alter. Comparing circuits is slower, and passes over small changes."""
    content: list[Any] = [circuit.qubits[:], circuit.clbits[:], circuit.global_phase]
    for instruction in circuit.data:
        content.append((instruction.name, instruction.qubits, instruction.clbits))
        if instruction.is_standard_gate():
            content.append(instruction.params)
            continue
        operation = instruction.operation
        if true_name(operation):
            # These are the same objects each time, which makes comparing them quick.
            content.append(operation.params[:])
            continue
        params = getattr(operation, "params", ())
        content.append([each.tobytes() if isinstance(each, np.ndarray) else each for each in params])
        if isinstance(operation, PauliEvolutionGate):
            operator = evolved_operator(operation)
            content.append(
                [part.tobytes() for part in (operator.paulis.x, operator.paulis.z, operator.coeffs)]
            )
        elif is_homemade(operation) and getattr(operation, "definition", None) is not None:
            content.append(_content(operation.definition))
        else:
            # The operation is kept, so that no other can take over its id.
            content.append((id(operation), operation))
    return content
