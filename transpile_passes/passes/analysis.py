"""The proof that a state stays among the partial matchings, which flag synthesis needs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from itertools import takewhile

from qiskit.circuit import Operation, Qubit
from qiskit.circuit.library import DiagonalGate
from qiskit.dagcircuit import DAGCircuit, DAGOpNode
from qiskit.transpiler import AnalysisPass

from transpile_passes import layers
from transpile_passes.meaning import as_circuit, controlled_base, flatten, is_homemade, true_name

MATCHINGS = "qap_partial_matchings"

# The standard instructions that change no qubit's bit.
_KEEPS_BITS = {"id", "z", "s", "sdg", "t", "tdg", "rz", "p", "u1", "rzz", "barrier", "delay", "measure"}
# The layers that change bits, but take a partial matching only to others.
_MIXERS = (*layers.CONSTRAINTS, layers.EXCHANGE, layers.inverse_name(layers.EXCHANGE))


@dataclass(frozen=True)
class MatchingQubits:
    """The qubits of a constraint layer, in vertex order, whose state is always among the partial matchings.

    Attributes:
        qubits: One for each vertex.
        start: The vertices that are 1 before the first layer.
        measured: Whether each is measured after the last constraint layer.
    """

    qubits: tuple[Qubit, ...]
    start: frozenset[int]
    measured: bool


class ProvePartialMatchings(AnalysisPass):
    """Find the constraint layers whose qubits never leave the partial matchings.

    That holds if the qubits start at zero or in a partial matching that X gates prepare, and if from then on
    nothing but constraint and exchange layers, on the same qubits in the same order, can change their bits.
    The result, which :term:`flag synthesis` needs, is in ``property_set["qap_partial_matchings"]``.

    Args:
        qubits_initially_zero: If false, nothing can be proved.
    """

    def __init__(self, *, qubits_initially_zero: bool = True) -> None:
        super().__init__()
        self._starts_at_zero = qubits_initially_zero

    def run(self, dag: DAGCircuit) -> None:
        groups = dict.fromkeys(node.qargs for node in dag.named_nodes(*layers.CONSTRAINTS))
        self.property_set[MATCHINGS] = [
            MatchingQubits(qubits, start, all(_ends_measured(dag, qubit) for qubit in qubits))
            for qubits in sorted(groups, key=lambda qubits: dag.find_bit(qubits[0]).index)
            if self._starts_at_zero and (start := _start(dag, qubits)) is not None
        ]


def _start(dag: DAGCircuit, qubits: tuple[Qubit, ...]) -> frozenset[int] | None:
    """The partial matching that the first mixer meets, or ``None`` if the state may be anything else."""
    vertices = {qubit: vertex for vertex, qubit in enumerate(qubits)}
    ones: set[Qubit] = set()
    mixed = False
    for node in dag.topological_op_nodes():
        if node.name in _MIXERS and node.qargs == qubits:
            mixed = True
        elif not vertices.keys().isdisjoint(node.qargs):
            flips = any(node.qargs[position] in vertices for position in _may_flip(node.op))
            if flips and (mixed or not _follow_bits(node, ones)):
                return None
    n = layers.layer_size(len(qubits))
    start = frozenset(vertices[qubit] for qubit in ones if qubit in vertices)
    return start if all(start.isdisjoint(layers.conflicts(n, vertex)) for vertex in start) else None


def _follow_bits(node: DAGOpNode, ones: set[Qubit]) -> bool:
    """Update the set of qubits that are 1 by an instruction. Return False if it may make a superposition."""
    try:
        for name, _, positions in flatten(as_circuit(node.op), {*_KEEPS_BITS, "x", "y", "reset", "u", "cx"}):
            if name in ("x", "y"):
                ones ^= {node.qargs[positions[0]]}
            elif name == "reset":
                ones.discard(node.qargs[positions[0]])
            elif name not in _KEEPS_BITS:
                return False
    except ValueError:
        return False
    return True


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
    nodes = reversed(list(dag.nodes_on_wire(qubit, only_ops=True)))
    last = takewhile(lambda node: node.name not in layers.CONSTRAINTS, nodes)
    return any(true_name(node.op) == "measure" for node in last)
