"""Our layout and routing as passes. Each leaves a circuit that it cannot handle as it is, for Sabre."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from qiskit.circuit import QuantumRegister
from qiskit.dagcircuit import DAGCircuit, DAGOpNode
from qiskit.transpiler import CouplingMap, Layout, Target, TransformationPass

from transpile_passes.routing.device import Device
from transpile_passes.routing.outline import Outline
from transpile_passes.synthesis.flags import VERTEX

if TYPE_CHECKING:
    from transpile_passes.routing.planning import Route

ROUTED = "qap_routed"

InitialLayout: TypeAlias = Layout | Sequence[int] | None


def is_static(dag: DAGCircuit) -> bool:
    """Whether only the qubits order the instructions: no control flow, and no bit is used twice."""
    bits = [bit for node in dag.op_nodes() for bit in node.cargs]
    is_dynamic = dag.control_flow_op_nodes() or dag.num_vars or dag.num_stretches
    return not is_dynamic and len(set(bits)) == len(bits)


def read_layout(layout: InitialLayout, dag: DAGCircuit, count: int) -> tuple[int, ...] | None:
    """The physical qubits that a user's layout gives to the first ``count`` qubits.

    The tuple is empty if there is no layout. ``None`` means that the layout does not place each of them once.
    """
    if layout is None:
        return ()
    if isinstance(layout, Layout):
        known = layout.get_virtual_bits()
        layout = [known[qubit] for qubit in dag.qubits[:count] if qubit in known]
    return tuple(map(int, layout)) if len(set(layout)) == len(layout) == count else None


class _Mapping(TransformationPass):
    """What the layout pass and the routing pass share: planning a route, and writing the routed circuit."""

    def __init__(
        self,
        device: Target | CouplingMap,
        *,
        seed: int = 0,
        optimization_level: int = 2,
        qubits_initially_zero: bool = True,
    ) -> None:
        super().__init__()
        self._device = Device.read(device)
        self._search = (qubits_initially_zero, optimization_level, seed)

    def _plan(self, dag: DAGCircuit, fixed: tuple[int, ...]) -> tuple[Outline, Route] | None:
        device = self._device
        if device is None or not is_static(dag) or not _fits(dag, device, fixed):
            return None
        from transpile_passes.routing.planning import plan_route

        outline = Outline(dag, native_rzz=device.native_rzz)
        return outline, plan_route(tuple(outline.steps), device, fixed, *self._search)

    def _route(self, dag: DAGCircuit, outline: Outline, route: Route, physical: DAGCircuit) -> DAGCircuit:
        from transpile_passes.routing.replay import Replay

        ends = Replay(dag, outline, route, physical).run()
        wires = physical.qubits
        moved = Layout({wires[start]: end for start, end in zip(route.layout, ends, strict=True)})
        earlier = self.property_set["final_layout"]
        self.property_set["final_layout"] = moved if earlier is None else earlier.compose(moved, wires)
        self.property_set[ROUTED] = True
        return physical


def _fits(dag: DAGCircuit, device: Device, fixed: tuple[int, ...]) -> bool:
    """Whether there are gates to route, of kinds that we know, on qubits that working couplers can join."""
    gates: list[DAGOpNode] = [node for node in dag.op_nodes(include_directives=False) if node.num_qubits > 1]
    if any(node.num_qubits > 2 and node.name != VERTEX for node in gates):
        return False
    active = {dag.find_bit(qubit).index for qubit in {qubit for node in gates for qubit in node.qargs}}
    anchors = [fixed[qubit] for qubit in active if qubit < len(fixed)]
    island = device.island(anchors)
    on_device = dag.num_qubits() <= device.size and all(0 <= qubit < device.size for qubit in fixed)
    has_room = len(island.difference(fixed)) >= len(active) - len(anchors)
    return bool(gates and island and (anchors or not fixed)) and on_device and has_room


class QapLayout(_Mapping):
    """Choose the physical qubits and, like ``SabreLayout``, route the circuit in the same search.

    Args:
        device: The target or coupling map.
        initial_layout: Where the input circuit's qubits must start. Flags and work qubits go near them.
        skip_routing: Only set ``property_set["layout"]``.
        **search: ``seed``, ``optimization_level`` and ``qubits_initially_zero``, as for :class:`QapSwap`.
    """

    def __init__(
        self,
        device: Target | CouplingMap,
        *,
        initial_layout: InitialLayout = None,
        skip_routing: bool = False,
        **search: Any,
    ) -> None:
        super().__init__(device, **search)
        self._initial_layout, self._skip_routing = initial_layout, skip_routing

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        inputs = self.property_set["num_input_qubits"] or dag.num_qubits()
        fixed = read_layout(self._initial_layout, dag, inputs)
        if fixed is None or (plan := self._plan(dag, fixed)) is None:
            return dag
        outline, route = plan
        registers, qubits = list(dag.qregs.values()), list(dag.qubits)
        if not self._skip_routing and (spare := len(route.layout) - len(qubits)):
            registers.append(QuantumRegister(spare, unused_name(dag, "ancilla")))
            qubits += registers[-1]
        layout = Layout(dict(zip(qubits, route.layout, strict=False)))
        for register in registers:
            layout.add_register(register)
        self.property_set["layout"] = layout
        if self._skip_routing:
            return dag
        self.property_set["original_qubit_indices"] = {qubit: index for index, qubit in enumerate(qubits)}
        physical = dag.copy_empty_like()
        physical.remove_qubits(*physical.qubits)
        physical.add_qreg(QuantumRegister(len(qubits), "q"))
        return self._route(dag, outline, route, physical)


class QapSwap(_Mapping):
    """Route a circuit that is already on physical qubits.

    Args:
        device: The target or coupling map.
        seed: For the search.
        optimization_level: From 0 to 3. Higher levels search more widely.
        qubits_initially_zero: Whether a SWAP may rely on an untouched qubit being zero.
    """

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        is_physical = self._device is not None and dag.num_qubits() == self._device.size
        plan = self._plan(dag, tuple(range(dag.num_qubits()))) if is_physical else None
        return dag if plan is None else self._route(dag, *plan, dag.copy_empty_like())


def unused_name(dag: DAGCircuit, name: str) -> str:
    """``name``, lengthened until no register has it."""
    while name in dag.qregs or name in dag.cregs:
        name += "_"
    return name
