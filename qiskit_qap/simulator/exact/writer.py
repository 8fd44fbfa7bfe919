"""Collects the steps of a circuit, and fuses neighbours."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from math import cos, pi, sin
from typing import NamedTuple

import numpy as np
from qiskit.circuit import Parameter
from qiskit.quantum_info import SparsePauliOp

from qiskit_qap.simulator.angles import ZERO, AngleCollector, Sum, constant, scaled, simplified, value_of
from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Diagonal,
    Evolution,
    Flip,
    LoweredCircuit,
    Phase,
    RYLayer,
    Step,
)
from qiskit_qap.simulator.kernels.records import TABLES_PER_DIAGONAL
from qiskit_qap.simulator.memory import check_fit
from transpile_passes.layers import Angle, Pair

Qubits = Sequence[int]
# The qubits that must read 1, and those that must read 0.
_Pattern = tuple[tuple[int, ...], tuple[int, ...]]

#: Pauli rotations are taken apart by the bits under their Z and Y factors, so there must be few of those.
MOST_SIGN_QUBITS = 6
# A run of phases becomes one table from this many on. Each table takes memory, so there are only a few.
_PHASES_FOR_A_TABLE, _MOST_TABLES = 8, 6
# A table's form is a dense matrix over all qubits. Each entry takes this much, with its working copies.
_BYTES_PER_FORM_ENTRY = 32
_TABLE_DIGITS = 13
_ROUNDING = 1e-15


class _Form(NamedTuple):
    """A quadratic form of the bits. It keeps its ``source`` alive, whose objects' ids are in its key."""

    sums: dict[Pair, Sum]
    numbered: tuple[tuple[Pair, int], ...]
    source: Mapping[Pair, Angle]


class StepWriter:
    """Writes steps for a circuit that starts from all zeros. Each acts where ``ones`` and ``zeros`` read so.

    Steps that may yet be fused stay open: phases, then a layer of RY, then more phases; or Pauli rotations.
    """

    def __init__(self, width: int, parameters: Sequence[Parameter], *, tabulate: bool) -> None:
        self._width, self._tabulates = width, tabulate
        self._angles = AngleCollector(parameters)
        self.product = self._angles.product
        self._steps: list[Step] = []
        self._start: set[int] = set()
        self._moved: set[int] = set()
        self._global_phase: list[tuple[int, int, float]] = []
        self._tables: dict[tuple[tuple[Pair, int], ...], int] = {}
        self._forms: dict[Hashable, _Form] = {}
        self._ones: tuple[int, ...] = ()
        self._zeros: tuple[int, ...] = ()
        self._before: dict[_Pattern, Sum] = defaultdict(tuple)
        self._ry_layer: dict[int, Sum] = defaultdict(tuple)
        self._after: dict[_Pattern, Sum] = defaultdict(tuple)
        self._paulis: dict[tuple[frozenset[int], int], dict[frozenset[int], Sum]] = {}

    def finish(self) -> LoweredCircuit:
        self._close()
        check_fit(
            _BYTES_PER_FORM_ENTRY * len(self._tables) * self._width**2, f"phases on {self._width} qubits"
        )
        forms = np.full((len(self._tables), self._width, self._width), ZERO, dtype=np.intp)
        for form, entries in zip(forms, self._tables, strict=True):
            for pair, angle in entries:
                form[pair] = angle
        quarter_turns = self._angles.number(constant(pi / 2)), self._angles.number(constant(-pi / 2))
        angles = self._angles.finish(simplified(tuple(self._global_phase)))
        start = tuple(sorted(self._start))
        return LoweredCircuit(self._width, start, self._steps, forms, angles, quarter_turns)

    def untouched(self, qubits: Qubits) -> bool:
        """Whether these qubits are still all 0."""
        return self._moved.isdisjoint(qubits)

    @contextmanager
    def controlled(self, ones: Qubits, zeros: Qubits) -> Iterator[None]:
        """Put all steps within under these controls."""
        self._close_paulis()
        outer = self._ones, self._zeros
        self._ones, self._zeros = (*self._ones, *ones), (*self._zeros, *zeros)
        yield
        self._close_paulis()
        self._ones, self._zeros = outer

    def phase(self, angle: Sum, ones: Qubits = (), zeros: Qubits = ()) -> None:
        """Multiply by ``exp(i angle)``."""
        ones, zeros = (*self._ones, *ones), (*self._zeros, *zeros)
        if not angle or not self._moved.issuperset(ones):
            return
        if ones or zeros:
            self._close_paulis()
        if not (ones or zeros) or self._is_classical():
            self._global_phase += angle if self._starts_with(ones, zeros) else ()
            return
        phases = self._before if self._ry_layer.keys().isdisjoint(ones + zeros) else self._after
        phases[tuple(sorted(ones)), tuple(sorted(zeros))] += angle

    def flip(self, target: int, ones: Qubits = (), zeros: Qubits = ()) -> None:
        """X on ``target``."""
        self._close_paulis()
        ones, zeros, alone = (*self._ones, *ones), (*self._zeros, *zeros), ((target,), ())
        if (
            self._steps[-1:] == [Flip(target, ones[:1])] == [Flip(target, ones, zeros)]
            and ones
            and not self._ry_layer
            and list(self._before) == [alone]
        ):
            # Between two equal CX gates a phase acts on x_c xor x_t, which is x_c + x_t - 2 x_c x_t.
            self._steps.pop()
            self._before[ones, ()] = self._before[alone]
            self._before[tuple(sorted((*ones, target))), ()] = scaled(self._before[alone], -2)
            return
        self._close()
        self._moved.add(target)
        if self._steps:
            self._steps.append(Flip(target, ones, zeros))
        elif self._starts_with(ones, zeros):
            self._start ^= {target}

    def rx(
        self, target: int, angle: Sum, ones: Qubits = (), zeros: Qubits = (), partners: Qubits = ()
    ) -> None:
        """RX between a state in which ``target`` reads 0, and the one with it and ``partners`` flipped."""
        if not angle:
            return
        if _is_half_turn(angle):
            # A half turn moves all of the amplitude, so as a flip and a phase it reaches no new state.
            for partner in partners:
                self.flip(partner, [target])
            self.flip(target, ones, zeros)
            self.phase(constant(-pi / 2 * round(sin((value_of(angle) or 0) / 2))), ones, zeros)
            for partner in partners:
                self.flip(partner, [target])
            return
        self._close()
        self._moved.update((target, *partners))
        controls = (*self._zeros, *zeros), (*self._ones, *ones)
        self._steps.append(ControlledRX(target, self._angles.number(angle), *controls, tuple(partners)))

    def ry(
        self, target: int, angle: Sum, ones: Qubits = (), zeros: Qubits = (), partners: Qubits = ()
    ) -> None:
        """RY between the two states that :meth:`rx` joins."""
        if not angle:
            return
        if ones or zeros or partners or self._ones or self._zeros or _is_half_turn(angle):
            self.phase(constant(-pi / 2), [target])
            self.rx(target, angle, ones, zeros, partners)
            self.phase(constant(pi / 2), [target])
            return
        self._close_paulis()
        if any(target in ones or target in zeros for ones, zeros in self._after):
            self._close_ry_layer()
        self._moved.add(target)
        self._ry_layer[target] += angle

    def pauli(self, angle: Sum, x: Qubits, z: Qubits) -> None:
        """``exp(-i angle P / 2)``, where P has X on ``x``, Z on ``z``, and Y on the qubits in both.

        Neighbours that flip the same qubits are added up. So RXX and RYY together leave 00 and 11 alone.
        """
        flipped, signs = frozenset(x), frozenset(z)
        if not flipped:
            self._z_rotation(angle, z)
            return
        key = flipped, len(flipped & signs) % 2
        for other, terms in self._paulis.items():
            if other == key:
                clash = len(signs.union(*terms)) > MOST_SIGN_QUBITS
            else:
                clash = not other[0].union(*terms).isdisjoint(flipped | signs)
            if clash:
                self._close_paulis()
                break
        self._moved.update(flipped)
        self._paulis.setdefault(key, defaultdict(tuple))[signs] += angle

    def evolution(self, time: Sum, hamiltonian: SparsePauliOp, qubits: Qubits) -> None:
        """``exp(-i time hamiltonian)``, whether or not its terms commute."""
        self._close()
        self._moved.update(qubits)
        tests, controls = "1" * len(self._ones) + "0" * len(self._zeros), self._ones + self._zeros
        terms = tuple(
            (tests + letters, (*controls, *(qubits[k] for k in own)), factor.real)
            for letters, own, factor in hamiltonian.to_sparse_list()
        )
        self._steps.append(Evolution(terms, self._angles.number(time)))

    def form(self, entries: Mapping[Pair, Angle], qubits: Qubits, *, field: int, spill: int) -> _Form:
        """The sum of each entry times ``2 x_u x_v + spill (x_u + x_v)``, or ``field x_u`` where u is v."""
        # Hashing parameters is slow, and a model's blocks share the very objects, so those go by their ids.
        values = tuple(entries.values())
        are_numbers = all(isinstance(value, float) for value in values)
        key = (
            tuple(entries),
            are_numbers,
            values if are_numbers else tuple(map(id, values)),
            tuple(qubits),
            field,
            spill,
        )
        if key not in self._forms:
            sums: dict[Pair, Sum] = defaultdict(tuple)
            for (u, v), entry in entries.items():
                low, high = sorted((qubits[u], qubits[v]))
                sums[low, high] += self.product(field if u == v else 2, entry)
                for qubit in (low, high) if spill and u != v else ():
                    sums[qubit, qubit] += self.product(spill, entry)
            self._forms[key] = _Form(sums, self._entries(sums), entries)
        return self._forms[key]

    def diagonal(self, factor: Sum, form: _Form) -> None:
        """``exp(-i factor (form - its mean))``, where the factor holds no product of parameters."""
        if self._ones or self._zeros:
            for (u, v), entry in form.sums.items():
                angle = tuple((a, b, first * second) for a, _, first in factor for b, _, second in entry)
                self.phase(scaled(angle, -1), list({u, v}))
                self.phase(scaled(angle, 0.5 if u == v else 0.25))
            return
        self._close()
        if factor:
            self._add_table_term(form.numbered, factor)

    def _z_rotation(self, angle: Sum, qubits: Qubits) -> None:
        if len(qubits) > 2:
            for qubit in qubits[1:]:
                self.flip(qubits[0], [qubit])
            self._z_rotation(angle, qubits[:1])
            for qubit in qubits[1:]:
                self.flip(qubits[0], [qubit])
            return
        self.phase(scaled(angle, -0.5))
        for qubit in qubits:
            self.phase(angle, [qubit])
        if len(qubits) == 2:
            self.phase(scaled(angle, -2), qubits)

    def _is_classical(self) -> bool:
        return not (self._steps or self._ry_layer or self._paulis)

    def _starts_with(self, ones: Qubits, zeros: Qubits) -> bool:
        return self._start.issuperset(ones) and self._start.isdisjoint(zeros)

    def _close(self) -> None:
        self._close_paulis()
        while self._before or self._ry_layer:
            self._close_ry_layer()

    def _close_ry_layer(self) -> None:
        self._write_phases(self._before)
        if self._ry_layer:
            self._steps.append(RYLayer({q: self._angles.number(a) for q, a in self._ry_layer.items()}))
            self._ry_layer.clear()
        self._before, self._after = self._after, defaultdict(tuple)

    def _close_paulis(self) -> None:
        if not self._paulis:
            return
        groups, self._paulis = self._paulis, {}
        for (flipped, has_y), terms in groups.items():
            target, *partners = sorted(flipped)
            deciding = sorted(frozenset().union(*terms) - {target})
            for bits in product((False, True), repeat=len(deciding)):
                ones = [qubit for qubit, bit in zip(deciding, bits, strict=True) if bit]
                angle: Sum = ()
                for signs, term in terms.items():
                    angle += scaled(term, (-1) ** (len(signs & flipped) // 2 + len(signs.intersection(ones))))
                zeros = [qubit for qubit in deciding if qubit not in ones]
                (self.ry if has_y else self.rx)(target, simplified(angle), ones, zeros, partners)

    def _write_phases(self, phases: Mapping[_Pattern, Sum]) -> None:
        left = {pattern: simplified(angle) for pattern, angle in phases.items()}
        forms: dict[Pair, dict[Pair, float]] = defaultdict(dict)
        for (ones, zeros), angle in left.items():
            for a, b, factor in angle if len(ones) <= 2 and not zeros else ():
                forms[a, b][ones[0], ones[-1]] = factor
        tabled = {operands for operands, form in forms.items() if self._tabulate(operands, form)}
        for (ones, zeros), angle in left.items():
            if len(ones) <= 2 and not zeros:
                angle = tuple(term for term in angle if term[:2] not in tabled)
            if angle:
                self._steps.append(Phase(ones, self._angles.number(scaled(angle, -1)), zeros))

    def _tabulate(self, operands: Pair, form: Mapping[Pair, float]) -> bool:
        """Write phases that share a factor as a table, which other layers with another factor can reuse."""
        if not self._tabulates or len(form) < _PHASES_FOR_A_TABLE:
            return False
        scale = max(form.values(), key=abs)
        shape = {pair: round(form[pair] / scale, _TABLE_DIGITS) for pair in sorted(form)}
        entries = self._entries({pair: constant(value) for pair, value in shape.items()})
        if entries not in self._tables and len(self._tables) >= _MOST_TABLES:
            return False
        self._add_table_term(entries, ((*operands, -scale),))
        mean = sum(value * (0.5 if u == v else 0.25) for (u, v), value in shape.items())
        self._global_phase.append((*operands, scale * mean))
        return True

    def _entries(self, form: Mapping[Pair, Sum]) -> tuple[tuple[Pair, int], ...]:
        return tuple((pair, self._angles.number(angle)) for pair, angle in form.items())

    def _add_table_term(self, entries: tuple[tuple[Pair, int], ...], factor: Sum) -> None:
        terms = ((self._tables.setdefault(entries, len(self._tables)), self._angles.number(factor)),)
        last = self._steps[-1] if self._steps else None
        if isinstance(last, Diagonal) and len(last.terms) < TABLES_PER_DIAGONAL:
            self._steps[-1] = Diagonal(last.terms + terms)
        else:
            self._steps.append(Diagonal(terms))


def _is_half_turn(angle: Sum) -> bool:
    value = value_of(angle)
    return value is not None and abs(value) < 4 * pi and abs(cos(value / 2)) < _ROUNDING
