"""Reads a Qiskit circuit into a program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import pi

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_qap.simulator.angles import ZERO, AngleCollector, Sum
from qiskit_qap.simulator.exact.program import (
    TABLES_PER_DIAGONAL,
    ControlledRX,
    Diagonal,
    Flip,
    LoweredCircuit,
    Phase,
    RYLayer,
    Step,
)
from transpile_passes import layers
from transpile_passes.layers import Angle, Pair
from transpile_passes.meaning import flatten

Qubits = Sequence[int]
Params = Sequence[Angle]


def lower(circuit: QuantumCircuit, parameters: Sequence[Parameter]) -> LoweredCircuit:
    """The program of ``circuit``, which takes values in the order of ``parameters``."""
    unknown = set(circuit.parameters).difference(parameters)
    if unknown:
        raise ValueError(f"The circuit's parameter {min(p.name for p in unknown)} gets no value.")
    writer = _Writer(circuit.num_qubits, parameters)
    for name, operation, qubits in flatten(circuit, {*layers.LAYERS, *_GATES}):
        if name in layers.LAYERS:
            for part in layers.parts(operation):
                _part(writer, part, qubits)
        else:
            _GATES[name](writer, qubits, operation.params)
    return writer.finish()


class _Writer:
    """Collects steps, fusing neighbouring RY layers and neighbouring diagonals."""

    def __init__(self, width: int, parameters: Sequence[Parameter]) -> None:
        self._width = width
        self._angles = AngleCollector(parameters)
        self._steps: list[Step] = []
        self._tables: dict[tuple[tuple[Pair, int], ...], int] = {}
        self._open_ry_layer: dict[int, Sum] = defaultdict(tuple)
        self.product = self._angles.product

    def finish(self) -> LoweredCircuit:
        self._close_ry_layer()
        forms = np.full((len(self._tables), self._width, self._width), ZERO, dtype=np.intp)
        for form, entries in zip(forms, self._tables, strict=True):
            for pair, angle in entries:
                form[pair] = angle
        return LoweredCircuit(self._width, self._steps, forms, self._angles.finish())

    def ry(self, qubit: int, angle: Sum) -> None:
        self._open_ry_layer[qubit] += angle

    def rx(self, target: int, angle: Sum, *, zeros: Qubits = (), ones: Qubits = ()) -> None:
        self._close_ry_layer()
        self._steps.append(ControlledRX(target, self._angles.number(angle), tuple(zeros), tuple(ones)))

    def flip(self, target: int, ones: Qubits) -> None:
        self._close_ry_layer()
        self._steps.append(Flip(target, tuple(ones)))

    def phase(self, qubits: Qubits, factor: float, angle: Angle = 1.0) -> None:
        """``exp(i factor angle)`` where all ``qubits`` read 1."""
        self._close_ry_layer()
        self._steps.append(Phase(tuple(qubits), self._angles.number(self.product(-factor, angle))))

    def diagonal(self, factor: Sum, form: dict[Pair, Sum]) -> None:
        """``exp(-i factor sum form[u, v] x_u x_v)``."""
        self._close_ry_layer()
        entries = tuple(((min(pair), max(pair)), self._angles.number(angle)) for pair, angle in form.items())
        terms = ((self._tables.setdefault(entries, len(self._tables)), self._angles.number(factor)),)
        last = self._steps[-1] if self._steps else None
        if isinstance(last, Diagonal) and len(last.terms) < TABLES_PER_DIAGONAL:
            self._steps[-1] = Diagonal(last.terms + terms)
        else:
            self._steps.append(Diagonal(terms))

    def _close_ry_layer(self) -> None:
        if self._open_ry_layer:
            self._steps.append(RYLayer({q: self._angles.number(a) for q, a in self._open_ry_layer.items()}))
            self._open_ry_layer.clear()


def _part(out: _Writer, part: layers.LayerPart, qubits: Qubits) -> None:
    match part:
        case layers.Energy(terms):
            for factor, entries in terms:
                form: dict[Pair, Sum] = defaultdict(tuple)
                for (u, v), entry in entries.items():
                    form[qubits[min(u, v)], qubits[max(u, v)]] += out.product(1 + (u != v), entry)
                out.diagonal(out.product(1, factor), form)
        case layers.Ising(factor, entries):
            # Z_u Z_v / 2 = 2 x_u x_v - x_u - x_v + 1/2, and Z_u / 2 = 1/2 - x_u
            form = defaultdict(tuple)
            for (u, v), entry in entries.items():
                if u != v:
                    form[qubits[min(u, v)], qubits[max(u, v)]] += out.product(2, entry)
                for qubit in {qubits[u], qubits[v]}:
                    form[qubit, qubit] += out.product(-1, entry)
            out.diagonal(out.product(1, factor), form)
        case layers.Tilt(factor, entries):
            for qubit, entry in zip(qubits, entries, strict=True):
                out.ry(qubit, out.product(1, factor, entry))
        case layers.Turns(order, beta, w, h):
            for vertex in order:
                angle = out.product(1, beta) + (out.product(1, w, h[vertex]) if h else ())
                conflicts = layers.conflicts(layers.layer_size(len(qubits)), vertex)
                out.rx(qubits[vertex], angle, zeros=[qubits[u] for u in conflicts])
        case layers.Exchanges(angle, moves):
            for move in moves:
                pivot, *others = (qubits[vertex] for vertex in move)
                for other in others:
                    out.flip(other, [pivot])
                out.rx(pivot, out.product(1, angle), zeros=others[:1], ones=others[1:])
                for other in others:
                    out.flip(other, [pivot])


def _cry(out: _Writer, qubits: Qubits, params: Params) -> None:
    out.phase(qubits[1:], -pi / 2)
    out.rx(qubits[1], out.product(1, params[0]), ones=qubits[:1])
    out.phase(qubits[1:], pi / 2)


def _crz(out: _Writer, qubits: Qubits, params: Params) -> None:
    out.phase(qubits[:1], -0.5, params[0])
    out.phase(qubits, 1, params[0])


def _rzz(out: _Writer, qubits: Qubits, params: Params) -> None:
    out.phase(qubits[:1], 1, params[0])
    out.phase(qubits[1:], 1, params[0])
    out.phase(qubits, -2, params[0])


def _u(out: _Writer, qubits: Qubits, params: Params) -> None:
    out.phase(qubits, 1, params[2])
    out.ry(qubits[0], out.product(1, params[0]))
    out.phase(qubits, 1, params[1])


def _phase_by(angle: float) -> Callable[[_Writer, Qubits, Params], None]:
    return lambda out, qubits, params: out.phase(qubits, angle)


# Every other gate is read through its definition. Diagonal gates whose definitions are not diagonal stand
# here so that they keep a circuit among the partial matchings.
_GATES: dict[str, Callable[[_Writer, Qubits, Params], None]] = {
    **dict.fromkeys(("x", "cx", "ccx"), lambda out, qubits, params: out.flip(qubits[-1], qubits[:-1])),
    "rx": lambda out, qubits, params: out.rx(qubits[0], out.product(1, params[0])),
    "ry": lambda out, qubits, params: out.ry(qubits[0], out.product(1, params[0])),
    "crx": lambda out, qubits, params: out.rx(qubits[1], out.product(1, params[0]), ones=qubits[:1]),
    **dict.fromkeys(("p", "rz", "cp", "cu1"), lambda out, qubits, params: out.phase(qubits, 1, params[0])),
    "cz": _phase_by(pi),
    "cs": _phase_by(pi / 2),
    "csdg": _phase_by(-pi / 2),
    "cry": _cry,
    "crz": _crz,
    "rzz": _rzz,
    "u": _u,
}
