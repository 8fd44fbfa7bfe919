"""Inline the gates that would mislead later passes: those that hide a layer, or have a borrowed name."""

from __future__ import annotations

import re

from qiskit.circuit import AnnotatedOperation, ControlledGate, ControlModifier, Operation, QuantumCircuit
from qiskit.dagcircuit import DAGOpNode

from transpile_passes import layers
from transpile_passes.meaning import STANDARD_NAMES, exact_definition, is_homemade, true_name
from transpile_passes.passes.controlled import read_rotation
from transpile_passes.passes.substitution import SubstitutionPass
from transpile_passes.synthesis.rotations import MCRX, MCRXGate

# The names by which Qiskit's passes and Aer recognise a gate, besides those of the standard gates.
_LIBRARY_NAMES = re.compile(
    "annotated|box|clifford|cu2|diagonal|(Full|Half|Modular)Adder|initialize|IntComp|linear_function|mc.*|"
    "multiplexer|Multiplier|pauli.*|PauliEvolution|permutation|qft|store|unitary|WeightedSum|"
    "if_else|switch_case|(for|while|break|continue)_loop"
)


class UnwrapLayers(SubstitutionPass):
    """Inline each subcircuit that holds a layer or a multi-controlled rotation, for later passes to see.

    It also inlines each gate that only borrows the name of one of Qiskit's, whose passes go by name.
    """

    def _replacement(self, node: DAGOpNode) -> QuantumCircuit | None:
        if node.is_standard_gate() or not _misleads(node.op):
            return None
        return self._rewritten(exact_definition(node.op))


def _misleads(operation: Operation) -> bool:
    """Whether an operation hides a layer or a multi-controlled rotation, or borrows one of Qiskit's names."""
    name = operation.name
    if true_name(operation) or name == MCRX or isinstance(operation, MCRXGate):
        return False
    if isinstance(operation, AnnotatedOperation):
        # A controlled layer has none of the fast paths of a layer, so inlining it would gain nothing.
        controlled = any(isinstance(modifier, ControlModifier) for modifier in operation.modifiers)
        base = operation.base_op
        return _misleads(base) or (base.name in layers.LAYERS and not controlled)
    if name not in STANDARD_NAMES and not is_homemade(operation):
        return False
    definition = getattr(operation, "definition", None)
    if name in STANDARD_NAMES or _LIBRARY_NAMES.fullmatch(name):
        # A gate with neither a definition nor a matrix can only mean what its name says, so it stays.
        return definition is not None or hasattr(operation, "__array__")
    return not (isinstance(operation, ControlledGate) and read_rotation(operation)) and any(
        inner.name in layers.LAYERS
        or (len(inner.qubits) > 2 and read_rotation(inner.operation) is not None)
        or (not inner.is_standard_gate() and _misleads(inner.operation))
        for inner in definition or ()
    )
