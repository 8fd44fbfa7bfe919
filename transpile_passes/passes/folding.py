"""Bring RZZ angles into the range that IBM's devices calibrate."""

from __future__ import annotations

from math import pi

from qiskit.circuit import QuantumCircuit
from qiskit.converters import circuit_to_dag
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import TransformationPass
from qiskit.transpiler.passes.utils.control_flow import trivial_recurse


class FoldRzzAngles(TransformationPass):
    """Rewrite each RZZ with a numeric angle outside [0, pi/2], with the help of RZ and X gates."""

    @trivial_recurse
    def run(self, dag: DAGCircuit) -> DAGCircuit:
        for node in dag.named_nodes("rzz"):
            is_numeric = node.is_standard_gate() and not node.is_parameterized()
            if is_numeric and not 0 <= (angle := float(node.params[0])) <= pi / 2:
                dag.substitute_node_with_dag(node, circuit_to_dag(_folded(angle)))
        return dag


def _folded(angle: float) -> QuantumCircuit:
    # RZZ(pi) is i RZ(pi) RZ(pi), and X on either side turns the angle round.
    half_turns = round(angle / pi)
    rest = angle - half_turns * pi
    circuit = QuantumCircuit(2, global_phase=half_turns * pi / 2)
    if half_turns:
        circuit.rz(half_turns * pi, [0, 1])
    if rest < 0:
        circuit.x(0)
    circuit.rzz(min(abs(rest), pi / 2), 0, 1)
    if rest < 0:
        circuit.x(0)
    return circuit
