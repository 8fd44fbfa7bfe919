"""Walking over a circuit's instructions."""

from collections.abc import Iterator
from typing import Any

from qiskit.circuit import QuantumCircuit


def operations(circuit: QuantumCircuit) -> Iterator[tuple[Any, tuple[int, ...]]]:
    """Each instruction but the barriers, with the indices of its qubits."""
    index = {qubit: position for position, qubit in enumerate(circuit.qubits)}
    for instruction in circuit.data:
        if instruction.name != "barrier" or not instruction.is_directive():
            yield instruction, tuple(index[qubit] for qubit in instruction.qubits)


def active_qubits(circuit: QuantumCircuit) -> list[int]:
    """The qubits that the circuit acts on."""
    return sorted({qubit for _, qubits in operations(circuit) for qubit in qubits})
