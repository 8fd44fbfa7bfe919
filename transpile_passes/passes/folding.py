"""Bring RZZ angles into the range that IBM's devices calibrate."""

from __future__ import annotations

from math import pi

from qiskit.circuit import QuantumCircuit
from qiskit.dagcircuit import DAGOpNode

from transpile_passes.passes.substitution import SubstitutionPass


class FoldRzzAngles(SubstitutionPass):
    """Rewrite each RZZ with a numeric angle outside [0, pi/2], with the help of RZ and X gates."""

    def _replacement(self, node: DAGOpNode) -> QuantumCircuit | None:
        is_numeric_rzz = node.name == "rzz" and node.is_standard_gate() and not node.is_parameterized()
        if not is_numeric_rzz or 0 <= (angle := float(node.params[0])) <= pi / 2:
            return None
        # RZZ(pi) equals i RZ(pi) RZ(pi), so whole half turns need no two-qubit gate.
        half_turns = round(angle / pi)
        rest = angle - half_turns * pi
        circuit = QuantumCircuit(2, global_phase=half_turns * pi / 2)
        if half_turns:
            circuit.rz(half_turns * pi, [0, 1])
        # An X on one qubit, before and after the RZZ, changes the sign of its angle.
        if rest < 0:
            circuit.x(0)
        circuit.rzz(min(abs(rest), pi / 2), 0, 1)
        if rest < 0:
            circuit.x(0)
        return circuit
