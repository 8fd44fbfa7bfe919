"""The proof that construction D needs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from qiskit.circuit import Operation, Qubit
from qiskit.circuit.library import DiagonalGate
from qiskit.dagcircuit import DAGCircuit
from qiskit.transpiler import AnalysisPass

from transpile_passes import layers
from transpile_passes.meaning import controlled_base, is_homemade, true_name

MATCHINGS = "qap_partial_matchings"

_DIAGONAL = frozenset({"id", "z", "s", "sdg", "t", "tdg", "rz", "p", "u1", "rzz"})
_KEEPS_BITS = _DIAGONAL | {"barrier", "delay", "measure"}


@dataclass(frozen=True)
class MatchingQubits:
    """The qubits of a constraint layer, in vertex order, whose state is always among the partial matchings.

    Attributes:
        qubits: One for each vertex.
        measured: Whether each is measured after the last constraint layer.
    """

    qubits: tuple[Qubit, ...]
    measured: bool


class ProvePartialMatchings(AnalysisPass):
    """Find the constraint layers whose qubits never leave the partial matchings.

    That holds if the qubits start at zero, and if nothing but constraint layers on the same qubits in the
    same order can change their bits. The result is a list of :class:`MatchingQubits`, in
    ``property_set["qap_partial_matchings"]``.
    """

    def __init__(self, *, qubits_initially_zero: bool = True) -> None:
        super().__init__()
        self._starts_at_zero = qubits_initially_zero

    def run(self, dag: DAGCircuit) -> None:
        groups = dict.fromkeys(node.qargs for node in dag.named_nodes(layers.CONSTRAINT))
        self.property_set[MATCHINGS] = [
            MatchingQubits(qubits, all(_ends_measured(dag, qubit) for qubit in qubits))
            for qubits in sorted(groups, key=lambda qubits: dag.find_bit(qubits[0]).index)
            if self._starts_at_zero and _stays_inside(dag, qubits)
        ]


def _stays_inside(dag: DAGCircuit, qubits: tuple[Qubit, ...]) -> bool:
    nodes = {node for qubit in qubits for node in dag.nodes_on_wire(qubit, only_ops=True)}
    others = (node for node in nodes if node.name != layers.CONSTRAINT or node.qargs != qubits)
    return not any(node.qargs[position] in qubits for node in others for position in _may_flip(node.op))


def _may_flip(operation: Operation) -> Collection[int]:
    """The positions of the qubits whose bits the operation can change."""
    name = true_name(operation)
    if name in _KEEPS_BITS or type(operation) is DiagonalGate:
        return ()
    if name in layers.LAYERS and layers.is_diagonal(operation):
        return ()
    if (base := controlled_base(operation)) is not None:
        return [operation.num_ctrl_qubits + position for position in _may_flip(base)]
    if name is None and is_homemade(operation) and (definition := getattr(operation, "definition", None)):
        return {
            definition.find_bit(inner.qubits[position]).index
            for inner in definition.data
            for position in _may_flip(inner.operation)
        }
    return range(operation.num_qubits)


def _ends_measured(dag: DAGCircuit, qubit: Qubit) -> bool:
    names = [true_name(node.op) for node in dag.nodes_on_wire(qubit, only_ops=True)]
    return "measure" in names[len(names) - names[::-1].index(layers.CONSTRAINT) :]
