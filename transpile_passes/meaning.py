"""What an instruction really is.

Anyone may give a gate any name, so only our own layers go by theirs. A definition may also be a mere
approximation, or be missing. The meaning here is the one that ``Statevector`` gives to an instruction.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Sequence
from copy import copy

import numpy as np
from qiskit.circuit import (
    AnnotatedOperation,
    Barrier,
    CircuitInstruction,
    ControlledGate,
    ControlModifier,
    Delay,
    Gate,
    Instruction,
    InverseModifier,
    Measure,
    Operation,
    QuantumCircuit,
    Reset,
)
from qiskit.circuit.library import (
    GlobalPhaseGate,
    PauliEvolutionGate,
    PermutationGate,
    UnitaryGate,
    get_standard_gate_name_mapping,
)
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Clifford, Operator, SparseObservable, SparsePauliOp
from qiskit.synthesis import synth_permutation_basic
from qiskit.transpiler.passes import HighLevelSynthesis
from scipy.sparse import SparseEfficiencyWarning

from transpile_passes import layers
from transpile_passes.definitions import define_layer

STANDARD_NAMES = frozenset(get_standard_gate_name_mapping()) | {"barrier"}

_NOT_GATES = {"barrier": Barrier, "delay": Delay, "measure": Measure, "reset": Reset}
_WITHOUT_EFFECT = frozenset({"barrier", "delay", "id", "global_phase"})
# The widest operation that is synthesised from its matrix, which then takes some 30,000 CX gates.
_MATRIX_QUBITS = 8
# A product of k projectors is 2^k Paulis. So many for each term are cheap, and so many in all still fit.
_FEW_PAULIS, _MOST_PAULIS = 16, 1 << 16


def true_name(operation: Operation) -> str | None:
    """The name of a layer or of one of Qiskit's standard instructions, and ``None`` for anything else.

    >>> true_name(GlobalPhaseGate(1.0)), true_name(Gate("global_phase", 0, [1.0]))
    ('global_phase', None)
    """
    name = operation.name
    if name in layers.LAYERS or isinstance(operation, _NOT_GATES.get(name, ())):
        return name
    instruction = CircuitInstruction(operation)
    return instruction.name if instruction.is_standard_gate() else None


def is_homemade(operation: Operation) -> bool:
    """Whether the class says nothing of what the operation does, unlike those of Qiskit's library."""
    kind = getattr(operation, "base_class", type(operation))
    return kind in (Gate, Instruction, ControlledGate) or not kind.__module__.startswith("qiskit.")


def controlled_base(operation: Operation) -> Operation | None:
    """The gate that follows the controls, if the operation is nothing but that gate under controls."""
    if not isinstance(operation, ControlledGate) or not operation.base_class.__module__.startswith("qiskit."):
        return None
    # If the widths do not add up, the gate acts on several targets or has ancillas.
    base = operation.base_gate
    return base if base and operation.num_ctrl_qubits + base.num_qubits == operation.num_qubits else None


def flatten(
    circuit: QuantumCircuit, keep: Collection[str], qubits: Sequence[int] | None = None
) -> Iterator[tuple[str, Operation, list[int]]]:
    """Break a circuit down exactly, until each operation has one of the true names in ``keep``.

    Args:
        circuit: Any circuit.
        keep: Names of layers and standard instructions, with ``u`` and ``cx`` among them. Barriers, delays,
            ``id`` and ``global_phase`` are dropped unless they are listed.
        qubits: The numbers of the circuit's qubits, if not 0, 1, 2 and so on.

    Yields:
        The true name, the operation and its qubits.

    Raises:
        ValueError: If an instruction cannot be broken down. The message names it.
    """
    outer = dict(zip(circuit.qubits, range(circuit.num_qubits) if qubits is None else qubits, strict=True))
    if "global_phase" in keep and circuit.global_phase != 0:
        yield "global_phase", GlobalPhaseGate(circuit.global_phase), []
    for instruction in circuit.data:
        operation, wires = instruction.operation, [outer[qubit] for qubit in instruction.qubits]
        name = instruction.name if instruction.is_standard_gate() else true_name(operation)
        if name is not None and name in keep:
            yield name, operation, wires
        elif name not in _WITHOUT_EFFECT:
            yield from flatten(exact_definition(operation), keep, wires)


def exact_definition(operation: Operation) -> QuantumCircuit:
    """A circuit of simpler operations that does exactly the same, global phase included.

    Raises:
        ValueError: If there is none. The message names the operation and the cause.
    """
    if operation.name in layers.LAYERS:
        return define_layer(operation)
    if isinstance(operation, AnnotatedOperation):
        return _annotated_definition(operation)
    if isinstance(operation, PauliEvolutionGate):
        return _evolution_definition(operation)
    if isinstance(operation, Clifford):
        return operation.to_circuit()
    if isinstance(operation, PermutationGate):
        return synth_permutation_basic(operation.pattern)
    if type(operation) is UnitaryGate:
        return UnitaryGate(operation.to_matrix(), check_input=False).definition
    try:
        # A gate keeps the definition that it first gave, which a later edit of its params would leave stale.
        definition = getattr(copy(operation), "definition", None)
    except (QiskitError, TypeError) as error:
        raise _refusal(operation, f"Qiskit cannot define it ({error})") from error
    if definition is not None:
        return definition
    if not isinstance(operation, Gate):
        raise _refusal(operation, "it is not a unitary gate")
    return _from_matrix(operation, "it has no definition")


def _annotated_definition(operation: AnnotatedOperation) -> QuantumCircuit:
    # Qiskit's synthesis goes by names and may approximate. So the base is first broken down exactly into
    # standard gates and layers.
    circuit = QuantumCircuit(operation.base_op.num_qubits)
    for name, gate, qubits in flatten(as_circuit(operation.base_op), {*STANDARD_NAMES, *layers.LAYERS}):
        if name == "global_phase":
            circuit.global_phase += gate.params[0]
        elif name not in _WITHOUT_EFFECT:
            circuit.append(gate, qubits)
    for modifier in operation.modifiers:
        if isinstance(modifier, InverseModifier):
            circuit = circuit.inverse()
        elif isinstance(modifier, ControlModifier):
            controlled = as_circuit(AnnotatedOperation(circuit.to_gate(), modifier))
            circuit = HighLevelSynthesis(qubits_initially_zero=False)(controlled)
        elif float(modifier.power).is_integer():
            once = circuit if modifier.power > 0 else circuit.inverse()
            circuit = QuantumCircuit(once.qubits)
            for _ in range(abs(int(modifier.power))):
                circuit.compose(once, inplace=True)
        else:
            return _from_matrix(operation, "its power is a fraction")
    return circuit


def has_few_paulis(observable: SparseObservable, beyond: int = 0) -> bool:
    """Whether multiplying out its projectors gives only a few Paulis for each term, and ``beyond`` more."""
    before = np.append(0, np.cumsum(observable.bit_terms[:] > SparseObservable.BitTerm.Y))
    projectors = np.diff(before[observable.boundaries[:]])
    return bool(np.exp2(projectors.clip(max=64)).sum() <= _FEW_PAULIS * observable.num_terms + beyond)


def evolved_operator(gate: PauliEvolutionGate) -> SparsePauliOp | None:
    """The gate's whole Hamiltonian as a sum of Paulis, or ``None`` if it is a sum of commuting projectors.

    Raises:
        ValueError: If its projectors make too many Paulis, and may not commute.
    """
    parts = gate.operator if isinstance(gate.operator, list) else [gate.operator]
    if all(isinstance(part, SparsePauliOp) for part in parts):
        return SparsePauliOp.sum(parts)
    whole = sum(map(SparseObservable, parts), SparseObservable.zero(gate.num_qubits))
    if not has_few_paulis(whole):
        # Terms commute if each qubit meets only one of X, Y and Z. A letter's low bits say which it is.
        qubits = whole.indices[:].tolist()
        if len(set(zip(qubits, whole.bit_terms[:] & 3, strict=True))) == len(set(qubits)):
            return None
        if not has_few_paulis(whole, _MOST_PAULIS):
            raise _refusal(gate, "its terms may not commute, and their projectors make too many Paulis")
    return SparsePauliOp.from_sparse_observable(whole)


def _evolution_definition(gate: PauliEvolutionGate) -> QuantumCircuit:
    """The exact evolution. Qiskit's definition is a product of terms, which is exact only if they commute."""
    operator = evolved_operator(gate)
    if operator is not None:
        paulis = operator.paulis
        if paulis.x.any() and len(paulis.commutes_with_all(paulis)) < len(paulis):
            return _from_matrix(gate, "its terms do not commute")
    return PauliEvolutionGate(gate.operator, gate.time).definition


def _from_matrix(operation: Operation, cause: str) -> QuantumCircuit:
    if operation.num_qubits > _MATRIX_QUBITS:
        raise _refusal(operation, f"{cause}, and a matrix serves only up to {_MATRIX_QUBITS} qubits")
    if as_circuit(operation).num_parameters:
        raise _refusal(operation, f"{cause}, and its parameters leave it without a matrix")
    try:
        with warnings.catch_warnings(action="ignore", category=SparseEfficiencyWarning):
            return UnitaryGate(Operator(operation)).definition
    except QiskitError as error:
        raise _refusal(operation, cause) from error


def as_circuit(operation: Operation) -> QuantumCircuit:
    """A circuit of this one operation."""
    circuit = QuantumCircuit(operation.num_qubits, operation.num_clbits)
    circuit.append(operation, circuit.qubits, circuit.clbits, copy=False)
    return circuit


def _refusal(operation: Operation, cause: str) -> ValueError:
    return ValueError(f"Cannot run the instruction '{operation.name}': {cause}.")
