"""A primitive's circuits, read once and kept for as long as they stay the same."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from qiskit.circuit import CircuitInstruction, Operation, ParameterExpression, QuantumCircuit
from qiskit.quantum_info import SparseObservable

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.simulator.exact.observables import term_of_letters
from qiskit_qap.simulator.exact.simulator import Simulator
from transpile_passes.layers import LAYERS
from transpile_passes.meaning import true_name

# <0|letter|0> by the number of a BitTerm: Z is 1, X 2, Y 3, then 1, -, l from 5 on, and 0, +, r from 9 on.
_ON_ZERO = np.array([1, 1, 0, 0, 0, 0, 0.5, 0.5, 0, 1, 0.5, 0.5])
_KEPT_CIRCUITS = 8
_PLAIN = frozenset({type(None), bool, int, float, complex, str})


class PreparedCircuit:
    """A circuit without its final measurements and its idle qubits, of which a compiled one has many.

    Attributes:
        simulator: Runs what is left, for values in the order of ``parameters``.
        qubits: The circuit's qubit behind each of the simulator's.
        measured: From a classical bit to the position in ``qubits`` of the one that it reads.
    """

    def __init__(self, circuit: QuantumCircuit, options: dict[str, Any]) -> None:
        gates, read, used, ended = [], {}, set[int](), set()
        for instruction, qubits in operations(circuit):
            name = instruction.name in ("measure", "delay", "reset") and true_name(instruction.operation)
            if name == "measure":
                read[instruction.clbits[0]] = qubits[0]
                ended.add(qubits[0])
            elif name == "delay" or (name == "reset" and qubits[0] not in used):
                continue
            elif instruction.clbits or not ended.isdisjoint(qubits):
                raise ValueError(
                    f"Cannot run the instruction '{instruction.name}': it follows a measurement or uses "
                    "classical bits. Only measurements at the end of a circuit are simulated."
                )
            else:
                gates.append(instruction)
                used.update(qubits)
        if not circuit.num_qubits:
            raise ValueError("The circuit has no qubits.")
        self.qubits = sorted(used) or [0]
        position = {qubit: k for k, qubit in enumerate(self.qubits)}
        self.measured = {clbit: position[qubit] for clbit, qubit in read.items() if qubit in position}
        self.is_measured, self.parameters = bool(read), list(circuit.parameters)
        if (len(gates), len(used)) != (len(circuit), circuit.num_qubits):
            circuit = QuantumCircuit.from_instructions(gates, qubits=[circuit.qubits[k] for k in self.qubits])
        self.simulator = Simulator(circuit, self.parameters, **options)

    def observable(self, observable: SparseObservable) -> SparseObservable:
        """The observable on the simulator's qubits. A letter on an idle qubit becomes a factor."""
        if self.is_measured:
            raise ValueError(
                "An estimator's circuit must have no measurements. Use remove_final_measurements."
            )
        if observable.num_qubits == len(self.qubits):
            return observable
        coeffs, letters, qubits = observable.coeffs[:], observable.bit_terms[:], observable.indices[:]
        active = np.isin(qubits, self.qubits)
        np.multiply.at(coeffs, term_of_letters(observable), np.where(active, 1, _ON_ZERO[letters]))
        positions = np.searchsorted(self.qubits, qubits[active])
        boundaries = np.append(0, active.cumsum())[observable.boundaries[:]]
        return SparseObservable.from_raw_parts(
            len(self.qubits), coeffs, letters[active], positions, boundaries
        )


class PreparedCircuits:
    """The last few circuits, since a variational loop sends the same one again and again."""

    def __init__(self, **options: Any) -> None:
        Simulator(QuantumCircuit(1), **options)  # Refuses bad options now, and not at the first run.
        self._options = options
        self._kept: dict[int, tuple[Any, PreparedCircuit]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_kept": {}}

    def prepare(self, circuits: list[QuantumCircuit]) -> list[PreparedCircuit]:
        """One for each circuit. The same circuit gets the same object."""
        prepared = {key: self._prepare(circuit) for key, circuit in {id(c): c for c in circuits}.items()}
        return [prepared[id(circuit)] for circuit in circuits]

    def _prepare(self, circuit: QuantumCircuit) -> PreparedCircuit:
        content, kept = _snapshot(circuit, {}), self._kept.pop(id(circuit), None)
        if kept is None or kept[0] != content:
            kept = content, PreparedCircuit(circuit, self._options)
        self._kept = dict([*self._kept.items(), (id(circuit), kept)][-_KEPT_CIRCUITS:])
        return kept[1]


def _snapshot(value: Any, seen: dict[int, Any]) -> Any:
    """All that a circuit or a part of it holds. It equals an earlier snapshot only if nothing has changed.

    Comparing the circuits themselves would be slower, and would pass over small changes. ``seen`` holds the
    objects met so far by their ids, with their snapshots, since gates share objects and may form cycles.
    """
    if isinstance(value, (list, tuple)):
        return [each if type(each) in _PLAIN else _snapshot(each, seen) for each in value]
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, (ParameterExpression, np.generic, SparseObservable)):
        return copy(value)
    if isinstance(value, QuantumCircuit):
        instructions = [each if each.is_standard_gate() else _content(each, seen) for each in value.data]
        return value.qubits[:], value.clbits[:], value.global_phase, instructions
    if id(value) not in seen:
        # Nothing tells whether a function or an unknown object still does the same, so it counts as changed.
        seen[id(value)] = value, object()
        known = str(type(value).__module__).startswith("qiskit.") or isinstance(value, Operation)
        if known and hasattr(value, "__dict__"):
            seen[id(value)] = value, (type(value), _snapshot([*vars(value).values()], seen))
    return seen[id(value)][1]


def _content(instruction: CircuitInstruction, seen: dict[int, Any]) -> list[Any]:
    """Qiskit compares only standard gates exactly. A layer is fully described by its name and params."""
    operation = instruction.operation
    held = operation.params[:] if operation.name in LAYERS else _snapshot(operation, seen)
    return [instruction.name, instruction.qubits, instruction.clbits, held]
