"""Turn a route into gates on physical qubits."""

from __future__ import annotations

from qiskit.circuit import Operation, QuantumCircuit
from qiskit.circuit.library import CZGate, HGate, RZGate
from qiskit.dagcircuit import DAGCircuit, DAGOpNode

from transpile_passes.routing import moves
from transpile_passes.routing.outline import Outline
from transpile_passes.routing.planning import Route
from transpile_passes.synthesis.flags import LINES, append_vertex

_VERTEX_RECIPES = list(LINES.items())


class Replay:
    """Writes the instructions of ``source`` to ``physical`` along a route.

    A one-qubit instruction waits for the next gate that needs it, so final measurements follow all SWAPs.
    The one-qubit gates that end a step wait too: a SWAP then needs none before its first CZ.
    """

    def __init__(self, source: DAGCircuit, outline: Outline, route: Route, physical: DAGCircuit) -> None:
        self._outline, self._route, self._physical = outline, route, physical
        self._wires = physical.qubits
        self._index = {qubit: position for position, qubit in enumerate(source.qubits)}
        self._site = list(route.layout)
        self._holder = {site: qubit for qubit, site in enumerate(route.layout)}
        self._written = [0] * source.num_qubits()
        # By site: one-qubit gates that are not written yet. They move with the qubit.
        self._pending: list[list[Operation]] = [[] for _ in self._wires]

    def run(self) -> list[int]:
        """Write everything, and return the final physical qubit of each qubit."""
        couplers = self._route.couplers
        for node in self._outline.qubitless:
            self._copy(node)
        merged = {step for step, move in self._route.log if 0 <= move < len(couplers)}
        for step, move in self._route.log:
            if move >= len(couplers):
                self._vertex(step, *divmod(move - len(couplers), len(LINES)))
            elif move != moves.NO_MOVE:
                self._swap(step, *couplers[move])
            elif step not in merged and (gate := self._prepare(step)) is not None:
                self._gate(gate)
        for qubit in range(len(self._written)):
            self._catch_up(qubit, len(self._outline.before(qubit)))
        self._flush(*range(len(self._wires)))
        return self._site

    def _prepare(self, step: int) -> DAGOpNode | None:
        """Write the one-qubit instructions that this step waits for, and return its own."""
        qubits, slots, _, _ = self._outline.steps[step]
        for qubit, slot in zip(qubits, slots, strict=True):
            self._catch_up(qubit, slot + 1)
        return self._outline.nodes[step]

    def _catch_up(self, qubit: int, slots: int) -> None:
        for nodes in self._outline.before(qubit)[self._written[qubit] : slots]:
            for node in nodes:
                self._copy(node)
        self._written[qubit] = slots

    def _gate(self, gate: DAGOpNode) -> None:
        name = gate.name if gate.is_standard_gate() else None
        if name == "cx":
            self._cx(*self._sites(gate))
        elif name == "rzz" and not self._outline.native_rzz:
            control, target = self._operands(gate)
            self._cx(control, target)
            self._pending[target].append(RZGate(gate.params[0]))
            self._cx(control, target)
        else:
            self._copy(gate)

    def _swap(self, kind: int, here: int, there: int) -> None:
        if kind >= 0:
            self._gate_then_swap(self._prepare(kind))
        elif kind == moves.PLAIN:
            carried = self._take(here), self._take(there)
            for _ in range(3):
                self._cz(here, there)
                self._pending[here], self._pending[there] = [HGate()], [HGate()]
            self._pending[there] += carried[0]
            self._pending[here] += carried[1]
        elif kind == moves.BOTH_ZERO:
            self._flush(here, there)
        else:
            source, zero = (there, here) if kind == moves.FIRST_ZERO else (here, there)
            gates = self._take(source)
            self._two_cx(source, zero)
            self._pending[zero] += gates
        first, second = self._holder[here], self._holder[there]
        self._put(first, there)
        self._put(second, here)

    def _gate_then_swap(self, gate: DAGOpNode) -> None:
        """Each of these gates ends in a CX, which cancels the first of a SWAP's three."""
        control, target = self._operands(gate)
        if gate.name == "rzz":
            self._cx(control, target)
            self._pending[target].append(RZGate(gate.params[0]))
        elif gate.name == "cz":
            self._pending[target].append(HGate())
        self._two_cx(target, control)
        if gate.name == "cz":
            self._pending[control].append(HGate())

    def _operands(self, gate: DAGOpNode) -> list[int]:
        """Control and target. Where either will do, the target is one whose pending H cancels its own."""
        sites = self._sites(gate)
        if gate.name == "rzz":
            sites.sort(key=lambda site: sum(each.name == "h" for each in self._pending[site]) % 2)
        return sites

    def _vertex(self, step: int, middle_label: int, order: int) -> None:
        gate: DAGOpNode = self._prepare(step)
        middle = self._route.qubits[middle_label]
        left, right = (qubit for qubit in self._outline.steps[step].qubits if qubit != middle)
        line = (left, middle, right)
        sites = [self._site[qubit] for qubit in line]
        outputs, recipe = _VERTEX_RECIPES[order]
        circuit = QuantumCircuit(3)
        append_vertex(circuit, recipe, gate.params[0], range(3))
        for instruction in circuit.data:
            operands = [sites[circuit.find_bit(qubit).index] for qubit in instruction.qubits]
            if len(operands) == 2:
                self._cz(*operands)
            else:
                self._pending[operands[0]].append(instruction.operation)
        self._physical.global_phase += circuit.global_phase
        for output, site in zip(outputs, sites, strict=True):
            self._put(line[output], site)

    def _two_cx(self, first: int, second: int) -> None:
        self._cx(first, second)
        self._cx(second, first)

    def _cx(self, control: int, target: int) -> None:
        self._pending[target].append(HGate())
        self._cz(control, target)
        self._pending[target].append(HGate())

    def _cz(self, here: int, there: int) -> None:
        self._flush(here, there)
        self._physical.apply_operation_back(CZGate(), (self._wires[here], self._wires[there]), check=False)

    def _put(self, qubit: int, site: int) -> None:
        self._site[qubit], self._holder[site] = site, qubit

    def _sites(self, node: DAGOpNode) -> list[int]:
        return [self._site[self._index[qubit]] for qubit in node.qargs]

    def _copy(self, node: DAGOpNode) -> None:
        sites = self._sites(node)
        self._flush(*sites)
        self._physical.apply_operation_back(
            node.op, [self._wires[site] for site in sites], node.cargs, check=False
        )

    def _take(self, site: int) -> list[Operation]:
        gates, self._pending[site] = self._pending[site], []
        return gates

    def _flush(self, *sites: int) -> None:
        for site in sites:
            for gate in self._take(site):
                self._physical.apply_operation_back(gate, (self._wires[site],), check=False)
