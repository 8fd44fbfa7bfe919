"""The constraint layer on any state: constructions A, B and C, and Aer's native gate."""

from __future__ import annotations

from collections.abc import Sequence

from qiskit.circuit import QuantumCircuit

from transpile_passes import layers
from transpile_passes.layers import Turns
from transpile_passes.synthesis.rotations import append_aer_mcrx, append_and, append_mcrx


def useful_ancillas(n: int) -> int:
    """The number of clean ancillas beyond which a layer of size n gets no cheaper."""
    return 0 if n < 3 else 1 + (n + 1) * (n - 3)


def synthesise_constraint(n: int, turns: Turns, *, ancillas: int = 0) -> QuantumCircuit:
    """The layer on n*n qubits, followed by at most ``ancillas`` more that start and end at zero.

    The first ancilla shortens each gate (B). Each further n - 3 let the gates of one more line, a row or a
    column, share the ANDs of their controls (C).
    """
    ancillas = min(ancillas, useful_ancillas(n))
    shared = max(ancillas - 1, 0) // (n - 3) if n > 3 else 0
    work = n * n if ancillas else None
    circuit = QuantumCircuit(n * n + min(ancillas, 1) + shared * (n - 3))
    # The ancillas of a line pass on to the next place, so the first share serves all places.
    pools = [range(start, start + n - 3) for start in range(n * n + 1, circuit.num_qubits, max(n - 3, 1))]
    pools += [range(0)] * (n + 1 - shared)

    # X commutes with the RX on the same qubit, so flipping all vertices once closes every control.
    circuit.x(range(n * n))
    # Backwards too, the order runs through whole lines.
    order, angles = turns.order, turns.angles()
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
    ANDs, and one stack hands its ancillas to the other.
    """

    def __init__(self, circuit: QuantumCircuit, cells: Sequence[int], ancillas: Sequence[int]) -> None:
        self._circuit = circuit
        self._free = list(ancillas)
        self._current = cells[0]
        self._ahead: list[tuple[int, int | None]] = []
        self._behind: list[tuple[int, int | None]] = []
        for cell in reversed(cells[1:]):
            self._push(self._ahead, cell)

    def others(self) -> list[int]:
        return [*self._summary(self._behind), *self._summary(self._ahead)]

    def advance(self) -> None:
        if self._ahead:
            done, self._current = self._current, self._pop(self._ahead)
            self._push(self._behind, done)
        else:
            while self._behind:
                self._pop(self._behind)

    @staticmethod
    def _summary(stack: list[tuple[int, int | None]]) -> list[int]:
        qubits: list[int] = []
        for cell, ancilla in stack:
            qubits = [*qubits, cell] if ancilla is None else [ancilla]
        return qubits

    def _push(self, stack: list[tuple[int, int | None]], cell: int) -> None:
        below = self._summary(stack)
        ancilla = self._free.pop() if len(below) == 1 and self._free else None
        if ancilla is not None:
            append_and(self._circuit, below[0], cell, ancilla)
        stack.append((cell, ancilla))

    def _pop(self, stack: list[tuple[int, int | None]]) -> int:
        cell, ancilla = stack.pop()
        if ancilla is not None:
            append_and(self._circuit, self._summary(stack)[0], cell, ancilla)
            self._free.append(ancilla)
        return cell


def aer_constraint(n: int, turns: Turns) -> QuantumCircuit:
    """The layer as one native Aer gate for each vertex, for n > 1. That gate ignores open controls."""
    circuit = QuantumCircuit(n * n)
    circuit.x(circuit.qubits)
    for vertex, angle in zip(turns.order, turns.angles(), strict=True):
        append_aer_mcrx(circuit, angle, layers.conflicts(n, vertex), vertex)
    circuit.x(circuit.qubits)
    return circuit
