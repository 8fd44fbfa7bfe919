"""Rewrite layers as small gates, with flags where the proof allows them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal

from qiskit.circuit import ClassicalRegister, Measure, QuantumCircuit, QuantumRegister, Qubit
from qiskit.dagcircuit import DAGCircuit, DAGOpNode
from qiskit.transpiler import TransformationPass, TranspilerError

from transpile_passes import layers
from transpile_passes.definitions import define_layer
from transpile_passes.passes.analysis import MATCHINGS, MatchingQubits
from transpile_passes.passes.mapping import unused_name
from transpile_passes.synthesis import flags
from transpile_passes.synthesis.constraint import synthesise_constraint, useful_ancillas

FLAG_BITS = "flags"
KEPT_FLAGS = "qap_kept_flags"

VertexForm = Literal["triangle", "line", "whole"]
_RECIPES = {"triangle": flags.TRIANGLE, "line": flags.LINES[0, 1, 2], "whole": None}

# The gates of one layer, and the qubits that follow the layer's own in them.
_Expansion = tuple[QuantumCircuit, list[Qubit]]


class LowerLayers(TransformationPass):
    """Expand the layers, with :term:`flag synthesis` on the qubits that :class:`ProvePartialMatchings` found.

    Added qubits follow the circuit's own: first 2n :term:`flags <flag>` for each set of qubits, then any
    work qubits. A constraint layer that gets neither stays whole, for the synthesis plugin. The flags that
    are not cleared are listed in ``property_set["qap_kept_flags"]``.

    Args:
        max_qubits: The width up to which the circuit may grow, or ``None`` for no limit.
        work_qubits: Whether constraint layers without flags get work qubits, for
            :term:`one-ancilla synthesis` and :term:`shared-ancilla synthesis`.
        vertex: How flag synthesis writes a vertex: 6 CZ on a ``"triangle"`` of qubits, 7 on a ``"line"``, or
            one ``"whole"`` gate that only :class:`QapLayout` can expand.
    """

    def __init__(
        self, *, max_qubits: int | None = None, work_qubits: bool = False, vertex: VertexForm = "triangle"
    ) -> None:
        super().__init__()
        self._max_qubits, self._work_qubits, self._recipe = max_qubits, work_qubits, _RECIPES[vertex]

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        nodes = list(dag.topological_op_nodes())
        constraints = [node for node in nodes if node.name in layers.CONSTRAINTS]
        self.property_set[KEPT_FLAGS] = []
        expansions: dict[DAGOpNode, _Expansion] = {}
        for matching in self.property_set[MATCHINGS] or ():
            expansions.update(self._with_flags(dag, matching, constraints))
        expansions.update(
            self._with_work_qubits(dag, [node for node in constraints if node not in expansions])
        )
        for node in nodes:
            if node.name in layers.LAYERS and node.name not in layers.CONSTRAINTS:
                expansions[node] = define_layer(node), []
        if not expansions:
            return dag
        lowered = dag.copy_empty_like()
        for node in nodes:
            if node in expansions:
                circuit, added = expansions[node]
                _append_in_order(lowered, circuit, [*node.qargs, *added])
            else:
                lowered.apply_operation_back(node.op, node.qargs, node.cargs, check=False)
        return lowered

    def _with_flags(
        self, dag: DAGCircuit, matching: MatchingQubits, constraints: Sequence[DAGOpNode]
    ) -> Iterator[tuple[DAGOpNode, _Expansion]]:
        n = layers.layer_size(len(matching.qubits))
        # At n = 1 the layer is a single RX, which flags cannot make cheaper.
        if n == 1 or self._addable(dag, 2 * n) < 2 * n:
            return
        added = self._add_qubits(dag, 2 * n, "qap_flag")
        if matching.measured:
            self.property_set[KEPT_FLAGS] += added
        nodes = [node for node in constraints if node.qargs == matching.qubits]
        for node in nodes:
            start = matching.start if node is nodes[0] else None
            circuit = flags.layer(n, layers.constrained_rx(node), self._recipe, start)
            if node is nodes[-1] and not matching.measured:
                flags.clear(circuit, n)
            yield node, (circuit, added)

    def _with_work_qubits(
        self, dag: DAGCircuit, constraints: Sequence[DAGOpNode]
    ) -> Iterator[tuple[DAGOpNode, _Expansion]]:
        sizes = [layers.layer_size(node.num_qubits) for node in constraints]
        count = self._addable(dag, max(map(useful_ancillas, sizes), default=0))
        if self._work_qubits and count:
            added = self._add_qubits(dag, count, "qap_work")
            for node, n in zip(constraints, sizes, strict=True):
                yield node, (synthesise_constraint(n, layers.constrained_rx(node), ancillas=count), added)

    def _addable(self, dag: DAGCircuit, wanted: int) -> int:
        """How many of the ``wanted`` qubits may still be added."""
        return (
            wanted if self._max_qubits is None else max(min(wanted, self._max_qubits - dag.num_qubits()), 0)
        )

    def _add_qubits(self, dag: DAGCircuit, count: int, name: str) -> list[Qubit]:
        register = QuantumRegister(count, unused_name(dag, name))
        # `num_input_qubits` is left as it is, so the final layout counts the added qubits as ancillas.
        if (indices := self.property_set["original_qubit_indices"]) is not None:
            indices.update({qubit: dag.num_qubits() + offset for offset, qubit in enumerate(register)})
        dag.add_qreg(register)
        return list(register)


def _append_in_order(dag: DAGCircuit, circuit: QuantumCircuit, qubits: Sequence[Qubit]) -> None:
    """Append the gates one by one. Their order is a hint to the router, and ``compose`` would sort them."""
    wires = dict(zip(circuit.qubits, qubits, strict=False))
    for gate in circuit.data:
        # A coupling that is zero would cost SWAPs and change nothing.
        if gate.name != "rzz" or not flags.vanishes(gate.params[0]):
            dag.apply_operation_back(gate.operation, [wires[qubit] for qubit in gate.qubits], check=False)
    dag.global_phase += circuit.global_phase


class MeasureFlags(TransformationPass):
    """Measure the flags that :class:`LowerLayers` kept, if any, into a new register named ``flags``."""

    def run(self, dag: DAGCircuit) -> DAGCircuit:
        if qubits := self.property_set[KEPT_FLAGS]:
            if unused_name(dag, FLAG_BITS) != FLAG_BITS:
                raise TranspilerError(f"measure_flags adds a register named {FLAG_BITS}, and there is one.")
            register = ClassicalRegister(len(qubits), FLAG_BITS)
            dag.add_creg(register)
            for qubit, bit in zip(qubits, register, strict=True):
                dag.apply_operation_back(Measure(), (qubit,), (bit,))
        return dag
