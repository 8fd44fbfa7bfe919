"""Reads a Qiskit circuit into a program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from math import pi

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_qap.simulator.angles import ZERO, AngleCollector, Sum
from qiskit_qap.simulator.program import (
    TABLES_PER_DIAGONAL,
    ControlledRX,
    Diagonal,
    Flip,
    Phase,
    Program,
    RYLayer,
    Step,
)
from transpile_passes import layers
from transpile_passes.layers import Angle, Pair
from transpile_passes.meaning import flatten

Qubits = Sequence[int]
Params = Sequence[Angle]


def lower(circuit: QuantumCircuit, parameters: Sequence[Parameter]) -> Program:
    """The program of ``circuit``, which takes values in the order of ``parameters``."""
    unknown = set(circuit.parameters).difference(parameters)
    if unknown:
        raise ValueError(f"The circuit's parameter {min(p.name for p in unknown)} gets no value.")
    writer = _Writer(circuit.num_qubits, parameters)
    for name, operation, qubits in flatten(circuit, {*_LAYERS, *_GATES}):
        if name in _LAYERS:
            n = layers.layer_size(len(qubits))
            layers.check_params(name, n, operation.params)
            _LAYERS[name](writer, n, qubits, operation.params)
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

    def finish(self) -> Program:
        self._close_ry_layer()
        forms = np.full((len(self._tables), self._width, self._width), ZERO, dtype=np.intp)
        for form, entries in zip(forms, self._tables, strict=True):
            for pair, angle in entries:
                form[pair] = angle
        return Program(self._width, self._steps, forms, self._angles.finish())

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

    def count(self, factor: Sum, qubits: Qubits) -> None:
        """``exp(-i factor sum x_q)``."""
        self.diagonal(factor, {(qubit, qubit): self.product(1, 1.0) for qubit in qubits})

    def _close_ry_layer(self) -> None:
        if self._open_ry_layer:
            self._steps.append(RYLayer({q: self._angles.number(a) for q, a in self._open_ry_layer.items()}))
            self._open_ry_layer.clear()


def _encoding(out: _Writer, n: int, qubits: Qubits, params: Params) -> None:
    scale, diagonal, couplings = params[0], params[1 : 1 + n * n], params[1 + n * n :]
    for qubit, entry in zip(qubits, diagonal, strict=True):
        out.ry(qubit, out.product(1, scale, entry))
    # Z_u Z_v / 2 = 2 x_u x_v - x_u - x_v + 1/2
    form: dict[Pair, Sum] = defaultdict(tuple)
    for (u, v), coupling in zip(layers.vertex_pairs(n), couplings, strict=True):
        form[qubits[u], qubits[v]] = out.product(2, coupling)
        for qubit in (qubits[u], qubits[v]):
            form[qubit, qubit] += out.product(-1, coupling)
    out.diagonal(out.product(1, scale), form)


def _constraint(out: _Writer, n: int, qubits: Qubits, params: Params) -> None:
    for vertex, qubit in enumerate(qubits):
        angle = out.product(1, params[0])
        if len(params) > 1:
            angle += out.product(1, params[1], params[2 + vertex])
        out.rx(qubit, angle, zeros=[qubits[u] for u in layers.conflicts(n, vertex)])


def _perceptron(out: _Writer, n: int, qubits: Qubits, params: Params) -> None:
    out.count(out.product(-1, params[0]), qubits)
    for qubit in qubits:
        out.ry(qubit, out.product(1, params[1]))


def _cost(out: _Writer, n: int, qubits: Qubits, params: Params) -> None:
    gamma, eta, mu = (out.product(1, param) for param in params[:3])
    fields = zip(qubits, params[3 : 3 + n * n], strict=True)
    couplings = zip(layers.compatible_pairs(n), params[3 + n * n :], strict=True)
    out.diagonal(gamma, {(qubits[u], qubits[v]): out.product(2, value) for (u, v), value in couplings})
    out.diagonal(eta, {(qubit, qubit): out.product(1, value) for qubit, value in fields})
    out.count(mu, qubits)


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


_LAYERS: dict[str, Callable[[_Writer, int, Qubits, Params], None]] = {
    layers.ENCODING: _encoding,
    layers.CONSTRAINT: _constraint,
    layers.PERCEPTRON: _perceptron,
    layers.COST: _cost,
}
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
