"""Circuits for the constraint layer that are exact on every state.

The layer is an RX on each vertex in turn, controlled on the other cells of its row and its column in the n by
n grid of vertices being 0. Clean ancillas make those gates cheaper, and Aer runs them natively.
"""

from __future__ import annotations

from collections.abc import Sequence

from qiskit.circuit import QuantumCircuit

from transpile_passes import layers
from transpile_passes.layers import ConstrainedRX
from transpile_passes.synthesis.rotations import append_aer_mcrx, append_and, append_mcrx

_Stack = list[tuple[int, list[int]]]


def useful_ancillas(n: int) -> int:
    """The number of clean ancillas beyond which a layer of size n gets no cheaper."""
    return 0 if n < 3 else 1 + (n + 1) * (n - 3)


def synthesise_constraint(n: int, rotations: ConstrainedRX, *, ancillas: int = 0) -> QuantumCircuit:
    """The layer on n*n qubits, followed by at most ``ancillas`` more that start and end at zero.

    The first ancilla shortens each gate, which is one-ancilla synthesis. Each further n - 3 let the gates of
    one more line, a row or a column, share the ANDs of their controls, which is shared-ancilla synthesis.
    """
    ancillas = min(ancillas, useful_ancillas(n))
    shared = max(ancillas - 1, 0) // (n - 3) if n > 3 else 0
    work = n * n if ancillas else None
    circuit = QuantumCircuit(n * n + min(ancillas, 1) + shared * (n - 3))
    # The places are visited one after the other, so they all use the first pool. Each item needs its own.
    pools = [range(start, start + n - 3) for start in range(n * n + 1, circuit.num_qubits, max(n - 3, 1))]
    pools += [range(0)] * (n + 1 - shared)

    # X commutes with RX. So flipping all vertices once, before and after, turns the controls on 0 into
    # controls on 1.
    circuit.x(range(n * n))
    # The order is ascending, or descending in an inverse layer. Either way it finishes one place at a time.
    order, angles = rotations.order, rotations.angles()
    items = [_Line(circuit, order[item::n], pools[1 + item]) for item in range(n)]
    for place in range(n):
        places = _Line(circuit, order[place * n : place * n + n], pools[0])
        for item in range(n):
            turn = place * n + item
            controls = [*items[item].others(), *places.others()]
            append_mcrx(circuit, angles[turn], controls, order[turn], work)
            places.advance()
            items[item].advance()
    circuit.x(range(n * n))
    return circuit


class _Line:
    """Walks along a row or a column, and names qubits whose AND is that of all cells but the current one.

    With n - 3 ancillas those are just two. The cells ahead and the cells behind each form a stack of running
    ANDs, and one stack hands its ancillas to the other. An entry of a stack is a cell, and the qubits whose
    AND is that of this cell and all below it.
    """

    def __init__(self, circuit: QuantumCircuit, cells: Sequence[int], ancillas: Sequence[int]) -> None:
        self._circuit, self._free, self._current = circuit, list(ancillas), cells[0]
        self._ahead: _Stack = [(-1, [])]
        self._behind: _Stack = [(-1, [])]
        for cell in reversed(cells[1:]):
            self._push(self._ahead, cell)

    def others(self) -> list[int]:
        return self._behind[-1][1] + self._ahead[-1][1]

    def advance(self) -> None:
        """Go to the next cell. After the last, return all ancillas to zero."""
        if len(self._ahead) > 1:
            done, self._current = self._current, self._pop(self._ahead)
            self._push(self._behind, done)
        else:
            for _ in self._behind[1:]:
                self._pop(self._behind)

    def _push(self, stack: _Stack, cell: int) -> None:
        qubits = [*stack[-1][1], cell]
        if len(qubits) == 2 and self._free:
            append_and(self._circuit, qubits[0], cell, ancilla := self._free.pop())
            qubits = [ancilla]
        stack.append((cell, qubits))

    def _pop(self, stack: _Stack) -> int:
        cell, qubits = stack.pop()
        if cell not in qubits:
            append_and(self._circuit, stack[-1][1][0], cell, qubits[0])
            self._free += qubits
        return cell


def aer_constraint(n: int, rotations: ConstrainedRX) -> QuantumCircuit:
    """The layer as one native Aer gate for each vertex, for n > 1. That gate knows only controls on 1."""
    circuit = QuantumCircuit(n * n)
    circuit.x(circuit.qubits)
    for vertex, angle in zip(rotations.order, rotations.angles(), strict=True):
        append_aer_mcrx(circuit, angle, layers.conflicts(n, vertex), vertex)
    circuit.x(circuit.qubits)
    return circuit
