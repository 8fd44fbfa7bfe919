"""The base of the passes that replace single instructions."""

from __future__ import annotations

from abc import abstractmethod

from qiskit.circuit import QuantumCircuit
from qiskit.converters import circuit_to_dag, dag_to_circuit
from qiskit.dagcircuit import DAGCircuit, DAGOpNode
from qiskit.transpiler import TransformationPass


class SubstitutionPass(TransformationPass):
    """Replace each instruction by the circuit that ``_replacement`` gives, within control flow too."""

    @abstractmethod
    def _replacement(self, node: DAGOpNode) -> QuantumCircuit | None:
        """A circuit on the instruction's qubits, or ``None`` to keep the instruction."""

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        for node in dag.op_nodes(include_directives=False):
            if node.is_control_flow():
                dag.substitute_node(node, node.op.replace_blocks([*map(self._rewritten, node.op.blocks)]))
            elif (circuit := self._replacement(node)) is not None:
                dag.substitute_node_with_dag(node, circuit_to_dag(circuit))
        return dag

    def _rewritten(self, circuit: QuantumCircuit) -> QuantumCircuit:
        return dag_to_circuit(self.run(circuit_to_dag(circuit)))
