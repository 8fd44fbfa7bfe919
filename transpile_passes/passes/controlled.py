"""Cheaper synthesis for anyone's multi-controlled rotations."""

from __future__ import annotations

from qiskit.circuit import AnnotatedOperation, ControlModifier, InverseModifier, Operation, QuantumCircuit
from qiskit.circuit.library import HGate, SGate
from qiskit.dagcircuit import DAGOpNode

from transpile_passes.layers import Angle
from transpile_passes.meaning import as_circuit, controlled_base, true_name
from transpile_passes.passes.substitution import SubstitutionPass
from transpile_passes.synthesis.rotations import MCRXGate

# The gate F for which each rotation is F RX F^-1.
_FRAMES = {"rx": None, "ry": SGate(), "rz": HGate()}


class CollectControlledRotations(SubstitutionPass):
    """Rewrite each controlled RX, RY or RZ around an :class:`~qiskit_qap.circuits.MCRXGate`.

    It finds controlled gates and annotated operations, with open controls too. It cannot find the result of
    ``QuantumCircuit.mcrx``, which is decomposed at once.

    Args:
        min_controls: Leave gates with fewer controls as they are.
    """

    def __init__(self, *, min_controls: int = 2) -> None:
        super().__init__()
        self._min_controls = min_controls

    def _replacement(self, node: DAGOpNode) -> QuantumCircuit | None:
        controls = target = node.num_qubits - 1
        if controls < self._min_controls or not (rotation := read_rotation(node.op)):
            return None
        axis, angle, state = rotation
        circuit = as_circuit(MCRXGate(angle, controls, ctrl_state=state))
        if frame := _FRAMES[axis]:
            circuit.compose(frame.inverse(), [target], front=True, inplace=True)
            circuit.append(frame, [target])
        return circuit


def read_rotation(operation: Operation) -> tuple[str, Angle, int] | None:
    """The name, angle and control state of a rotation with any number of controls, or else ``None``."""
    if (base := controlled_base(operation)) is not None:
        modifiers = [ControlModifier(operation.num_ctrl_qubits, operation.ctrl_state)]
    elif isinstance(operation, AnnotatedOperation):
        base, modifiers = operation.base_op, operation.modifiers
    else:
        name = true_name(operation)
        return (name, operation.params[0], 0) if name in _FRAMES else None
    if (rotation := read_rotation(base)) is None:
        return None
    axis, angle, state = rotation
    for modifier in modifiers:
        if isinstance(modifier, ControlModifier):
            state = state << modifier.num_ctrl_qubits | modifier.ctrl_state
        elif isinstance(modifier, InverseModifier):
            angle = -angle
        elif float(modifier.power).is_integer():
            angle = angle * modifier.power
        else:
            return None
    return axis, angle, state
