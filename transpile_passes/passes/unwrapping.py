"""Open the boxes that would mislead later passes: those that hide a layer, and those with a borrowed name."""

from __future__ import annotations

import re

from qiskit.circuit import AnnotatedOperation, ControlledGate, ControlModifier, Operation
from qiskit.converters import circuit_to_dag
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import TransformationPass
from qiskit.transpiler.passes.utils.control_flow import trivial_recurse

from transpile_passes import layers
from transpile_passes.meaning import STANDARD_NAMES, exact_definition, is_homemade, true_name
from transpile_passes.passes.controlled import read_rotation
from transpile_passes.synthesis.rotations import MCRX, MCRXGate

# Besides the standard ones, Qiskit's passes and Aer act on these names.
_LIBRARY_NAMES = re.compile(
    "annotated|box|clifford|cu2|diagonal|(Full|Half|Modular)Adder|initialize|IntComp|linear_function|mc.*|"
    "multiplexer|Multiplier|pauli.*|PauliEvolution|permutation|qft|store|unitary|WeightedSum|"
    "if_else|switch_case|(for|while|break|continue)_loop"
)


class UnwrapLayers(TransformationPass):
    """Inline each subcircuit that holds a layer or a multi-controlled rotation, for later passes to see.

    It also inlines each gate that only borrows the name of one of Qiskit's, whose passes go by name.
    """

    @trivial_recurse
    def run(self, dag: DAGCircuit) -> DAGCircuit:
        for node in dag.op_nodes(include_directives=False):
            if not node.is_standard_gate() and _misleads(node.op):
                dag.substitute_node_with_dag(node, self.run(circuit_to_dag(exact_definition(node.op))))
        return dag


def _misleads(operation: Operation) -> bool:
    name = operation.name
    if true_name(operation) or name == MCRX or isinstance(operation, MCRXGate):
        return False
    if isinstance(operation, AnnotatedOperation):
        # Under a control a layer is no longer one.
        controlled = any(isinstance(modifier, ControlModifier) for modifier in operation.modifiers)
        base = operation.base_op
        return _misleads(base) or (base.name in layers.LAYERS and not controlled)
    if name not in STANDARD_NAMES and not is_homemade(operation):
        return False
    definition = getattr(operation, "definition", None)
    if name in STANDARD_NAMES or _LIBRARY_NAMES.fullmatch(name):
        # With neither a definition nor a matrix, its name is all that it means.
        return definition is not None or hasattr(operation, "__array__")
    return not (isinstance(operation, ControlledGate) and read_rotation(operation)) and any(
        inner.name in layers.LAYERS
        or (len(inner.qubits) > 2 and read_rotation(inner.operation) is not None)
        or (not inner.is_standard_gate() and _misleads(inner.operation))
        for inner in definition or ()
    )
