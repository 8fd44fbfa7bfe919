"""A circuit as the router sees it: gates on two or three qubits, and which of them may change places.

The gates on each qubit fall into consecutive *slots*. Those in one slot commute on that qubit, so a gate may
run as soon as all earlier slots of its qubits are complete.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from qiskit.dagcircuit import DAGCircuit, DAGOpNode

from transpile_passes.synthesis.flags import VERTEX

SWAP_COST = 3
# The kernels keep the gates of a slot as the bits of one signed 64-bit integer.
_SLOT_CAPACITY = 63

# The Pauli that a gate commutes with on each of its qubits.
_AXES = {
    **dict.fromkeys(("z", "s", "sdg", "t", "tdg", "rz", "p"), "z"),
    **dict.fromkeys(("x", "sx", "sxdg", "rx"), "x"),
    **dict.fromkeys(("rzz", "cz", "cp", "crz"), "zz"),
    "cx": "zx",
}
# By gate: the two-qubit gates that it takes, and those that a SWAP of the same pair adds right after it.
_COSTS = {"cx": (1, 1), "cz": (1, 1), "rzz": (2, 1), VERTEX: (7, SWAP_COST)}
_OTHER_COSTS = (2, SWAP_COST)


class RoutingStep(NamedTuple):
    """One gate to route. A step of cost 0 is part of a barrier: it orders its qubits from any distance."""

    qubits: tuple[int, ...]
    slots: tuple[int, ...]
    cost: int
    swap_cost: int


@dataclass
class _Wire:
    axis: str | None = None
    partners: set[int] = field(default_factory=set)
    # The one-qubit instructions before each slot, and last those that follow all slots.
    before: list[list[DAGOpNode]] = field(default_factory=lambda: [[]])


class Outline:
    """The steps of a circuit, without their angles, and the instructions that they stand for."""

    def __init__(self, dag: DAGCircuit, *, native_rzz: bool) -> None:
        self.native_rzz = native_rzz
        self.steps: list[RoutingStep] = []
        self.nodes: list[DAGOpNode | None] = []
        self.qubitless: list[DAGOpNode] = []
        self._wires = [_Wire() for _ in dag.qubits]
        self._costs = {**_COSTS, "rzz": (1, 2)} if native_rzz else _COSTS
        index = {qubit: position for position, qubit in enumerate(dag.qubits)}
        # The order in which gates were added says more about what belongs together than Qiskit's default.
        added = {node: f"{position:09}" for position, node in enumerate(dag.op_nodes())}
        for node in dag.topological_op_nodes(key=lambda node: added.get(node, "")):
            self._add(node, [index[qubit] for qubit in node.qargs])

    def before(self, qubit: int) -> list[list[DAGOpNode]]:
        """The one-qubit instructions before each slot of this qubit, and last those after all slots."""
        return self._wires[qubit].before

    def _add(self, node: DAGOpNode, qubits: Sequence[int]) -> None:
        name = node.name if node.is_standard_gate() or node.name == VERTEX else ""
        axes = _AXES.get(name)
        if not qubits:
            self.qubitless.append(node)
        elif len(qubits) == 1:
            wire = self._wires[qubits[0]]
            wire.before[-1].append(node)
            if axes != wire.axis:
                wire.axis = None
        elif node.is_directive():
            # A barrier becomes free steps: its first qubit waits for each other one, and then releases each.
            for other in qubits[1:]:
                self._add_step(
                    node if other == qubits[-1] else None, (qubits[0], other), None, (0, SWAP_COST)
                )
            for other in qubits[1:]:
                self._add_step(None, (qubits[0], other), None, (0, SWAP_COST))
        else:
            self._add_step(node, qubits, axes, self._costs.get(name, _OTHER_COSTS))

    def _add_step(
        self, node: DAGOpNode | None, qubits: Sequence[int], axes: str | None, costs: tuple[int, int]
    ) -> None:
        slots = []
        for operand, qubit in enumerate(qubits):
            wire, axis, partner = self._wires[qubit], axes and axes[operand], qubits[operand - 1]
            crowded = partner in wire.partners or len(wire.partners) == _SLOT_CAPACITY
            if axis is None or axis != wire.axis or crowded:
                wire.axis, wire.partners = axis, set()
                wire.before.append([])
            wire.partners.add(partner)
            slots.append(len(wire.before) - 2)
        self.steps.append(RoutingStep(tuple(qubits), tuple(slots), *costs))
        self.nodes.append(node)
