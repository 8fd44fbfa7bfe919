"""Turn a route into gates on physical qubits."""

from __future__ import annotations

from qiskit.circuit import Operation, QuantumCircuit
from qiskit.circuit.library import CXGate, HGate, RZGate, SwapGate
from qiskit.dagcircuit import DAGCircuit, DAGOpNode

from transpile_passes.routing import moves
from transpile_passes.routing.outline import Outline
from transpile_passes.routing.planning import Route
from transpile_passes.synthesis.flags import LINES, append_vertex

_VERTEX_RECIPES = list(LINES.items())


class Replay:
    """Writes the instructions of ``source`` to ``physical`` along a route.

    A one-qubit instruction waits for the next gate that needs it, so final measurements follow all SWAPs.
    """

    def __init__(self, source: DAGCircuit, outline: Outline, route: Route, physical: DAGCircuit) -> None:
        self._outline, self._route, self._physical = outline, route, physical
        self._wires = physical.qubits
        self._index = {qubit: position for position, qubit in enumerate(source.qubits)}
        self._site = list(route.layout)
        self._holder = {site: qubit for qubit, site in enumerate(route.layout)}
        self._written = [0] * source.num_qubits()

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
                self._copy(gate)
        for qubit in range(len(self._written)):
            self._catch_up(qubit, len(self._outline.before(qubit)))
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

    def _swap(self, kind: int, here: int, there: int) -> None:
        if kind == moves.PLAIN:
            self._write(SwapGate(), here, there)
        elif kind == moves.FIRST_ZERO:
            self._two_cx(there, here)
        elif kind == moves.SECOND_ZERO:
            self._two_cx(here, there)
        elif kind != moves.BOTH_ZERO:
            self._gate_then_swap(self._prepare(kind))
        first, second = self._holder[here], self._holder[there]
        self._put(first, there)
        self._put(second, here)

    def _gate_then_swap(self, gate: DAGOpNode) -> None:
        """Each of these gates ends in a CX, which cancels the first of a SWAP's three."""
        control, target = self._sites(gate)
        if gate.name == "rzz":
            self._write(CXGate(), control, target)
            self._write(RZGate(gate.params[0]), target)
        elif gate.name == "cz":
            self._write(HGate(), target)
        self._two_cx(target, control)
        if gate.name == "cz":
            self._write(HGate(), control)

    def _vertex(self, step: int, middle_label: int, order: int) -> None:
        gate: DAGOpNode = self._prepare(step)
        middle = self._route.qubits[middle_label]
        left, right = (qubit for qubit in self._outline.steps[step].qubits if qubit != middle)
        line = (left, middle, right)
        sites = [self._site[qubit] for qubit in line]
        outputs, recipe = _VERTEX_RECIPES[order]
        circuit = QuantumCircuit([self._wires[site] for site in sites])
        append_vertex(circuit, recipe, gate.params[0], range(3))
        for instruction in circuit.data:
            self._physical.apply_operation_back(instruction.operation, instruction.qubits, check=False)
        self._physical.global_phase += circuit.global_phase
        for output, site in zip(outputs, sites, strict=True):
            self._put(line[output], site)

    def _two_cx(self, first: int, second: int) -> None:
        self._write(CXGate(), first, second)
        self._write(CXGate(), second, first)

    def _put(self, qubit: int, site: int) -> None:
        self._site[qubit], self._holder[site] = site, qubit

    def _sites(self, node: DAGOpNode) -> list[int]:
        return [self._site[self._index[qubit]] for qubit in node.qargs]

    def _copy(self, node: DAGOpNode) -> None:
        wires = [self._wires[site] for site in self._sites(node)]
        self._physical.apply_operation_back(node.op, wires, node.cargs, check=False)

    def _write(self, gate: Operation, *sites: int) -> None:
        self._physical.apply_operation_back(gate, [self._wires[site] for site in sites], check=False)
