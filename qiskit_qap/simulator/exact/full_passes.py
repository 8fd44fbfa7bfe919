"""A program as passes of the full basis's kernels, in an order that suits the caches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from math import pi
from typing import Any, NamedTuple

import numpy as np

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.grouping import groups, subsets, tiles, union
from qiskit_qap.simulator.exact.layering import Gate, ry_group
from qiskit_qap.simulator.exact.program import Diagonal, LoweredCircuit, join_local
from qiskit_qap.simulator.kernels.records import (
    DIAGONAL,
    EVOLUTION,
    FLIP,
    REPEATED,
    RY,
    RY_ON_LANES,
    RY_ON_ROWS,
    TERM,
    TURN,
    Pass,
    as_records,
)
from qiskit_qap.simulator.kernels.ry_layer import GROUP_QUBITS
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES, Array

# With its adjoint, a region of this many qubits stays in the second-level cache, and a block in the first.
# Both hold the lowest qubits. In single precision, each number is one higher.
_REGION_QUBITS, _BLOCK_QUBITS, _LOWEST_QUBITS = 14, 10, 7
# A pass has an angle for each value of its selectors. More would make too many sines for each row.
_MOST_SELECTORS, _ROW_BITS_PER_SELECTOR = 6, 2
_ROWS = -LANES


class _Planned(NamedTuple):
    """A pass before it has its place.

    Attributes:
        gates: What it does.
        record: Its record so far.
        flips: The qubits that it changes.
        reads: The qubits that it tests.
        needs: The qubits that its tile must span.
        slots: For each of its slots, the gates whose angles add up in it.
    """

    gates: list[Gate]
    record: Pass
    flips: int
    reads: int
    needs: int
    slots: Sequence[list[Gate]]


class Passes:
    """The passes for the ``layers`` of a program, where the kernels see ``width`` qubits.

    The lanes are instances if it is ``batched``, and the blocks suit ``single`` precision or else double.

    Attributes:
        records: All passes, in their order.
        forward: The same as stages.
        gates: The first gate of each pass.
        terms: What adds up to each slot. The slots are numbered after the program's angles.
        read_tables: The tables that some pass reads.
        uses: Two rows, which pair the passes with the angles on which they depend.
    """

    def __init__(
        self,
        program: LoweredCircuit,
        layers: list[list[Gate]],
        width: int,
        repeated: Diagonal | None,
        batched: bool,
        single: bool,
    ) -> None:
        self._angles, self._width, self._repeated, self._batched = program.angles, width, repeated, batched
        self._backward: dict[int, list[Any]] = {}
        records, terms, uses, self.gates = list[Pass](), [], [], []
        self.slots, real = program.angles.count, True
        passes = (each for layer in layers for each in self._passes(layer))
        for number, (gates, record, *_, slots) in enumerate(_in_sweeps(passes, width, single)):
            first = self.slots
            for slot in slots:
                terms += [(number, self.slots, g.angle, g.reads % LANES, g.value, g.factor) for g in slot]
                self.slots += 1
            uses += [(number, gate.angle) for gate in gates]
            if record.kind in (DIAGONAL, REPEATED):
                uses += [(number, a) for a in {*record.angles, *program.forms[list(record.tables)].flat}]
            real = real and all(map(self._is_real, gates))
            records.append(
                record._replace(listing=number, first_slot=first, stop_slot=self.slots, imaginary=not real)
            )
            self.gates.append(gates[0])
        self.records, self.terms = as_records(records), np.array(terms, dtype=TERM)
        self.forward = _stages(self.records)
        self.uses = np.array(uses, dtype=np.intp).reshape(-1, 2).T
        kinds = self.records["kind"]
        self.read_tables = np.unique(self.records["tables"][np.isin(kinds, (DIAGONAL, REPEATED))])

    def backward(self, first_parameter: int) -> list[Any]:
        """The stages for the gradient from this parameter on: last to first, and down to its first use."""
        if first_parameter not in self._backward:
            passes = self.records.copy()
            dependence = self._angles.dependence(first_parameter)[passes["angles"][:, :GROUP_QUBITS]]
            passes["summed"] = (np.ptp(dependence, axis=1) == 0) & (passes["angles"][:, 0] != ZERO)
            first = self._angles.spans(self.uses, first_parameter)[1].min(initial=len(passes))
            self._backward[first_parameter] = _stages(passes[first:][::-1].copy())
        return self._backward[first_parameter]

    def _is_real(self, gate: Gate) -> bool:
        """Whether it is RY, a flip, or a phase of 1 or -1."""
        if gate.kind == TURN and not gate.flips and self._angles.last_parameter([gate.angle]) < 0:
            return gate.factor * self._angles.constants[gate.angle] % pi == 0
        return gate.kind in (RY, FLIP)

    def _passes(self, layer: list[Gate]) -> Iterator[_Planned]:
        kind = layer[0].kind
        if kind == RY:
            yield self._ry_pass(layer)
        elif kind in (TURN, FLIP):
            yield from self._turn_passes(layer)
        elif kind == DIAGONAL:
            for gate in layer:
                yield _planned(
                    [gate], gate.content.as_pass(REPEATED if gate.content == self._repeated else kind)
                )
        else:
            yield from (_planned([gate], Pass(kind)) for gate in layer)

    def _ry_pass(self, gates: list[Gate]) -> _Planned:
        lowest = ry_group(gates[0]) and min(ry_group(gates[0]), self._width - GROUP_QUBITS)
        bits = [1 << lowest + k for k in range(GROUP_QUBITS if lowest else LANE_BITS)]
        slots = [[gate for gate in gates if gate.flips == bit] for bit in bits]
        if lowest:
            angles = tuple(slot[0].angle for slot in slots) if set(map(len, slots)) == {1} else ()
            return _planned(
                gates, Pass(RY_ON_ROWS, angles, target=lowest, batched=self._batched), slots
            )._replace(needs=sum(bits))
        # A lane's angle has the sign of its row in the matrix of RY.
        signed = [
            [g._replace(reads=g.flips, value=g.flips * one, factor=one - 0.5) for g in slot for one in (0, 1)]
            for slot in slots
        ]
        return _planned(gates, Pass(RY_ON_LANES), signed)

    def _turn_passes(self, layer: list[Gate]) -> Iterator[_Planned]:
        """Turns that flip the same qubits commute, so a pass takes the sum of their angles."""
        read = union(gate.reads for gate in layer)
        alike = {
            (gate.flips, gate.angle, gate.factor, gate.reads.bit_count(), gate.value.bit_count())
            for gate in layer
        }
        if (
            alike == {(0, layer[0].angle, layer[0].factor, 1, 1)}
            and len(layer) == read.bit_count() > LANE_BITS
        ):
            # The same phase on each of some qubits depends only on how many of them read 1.
            rows = list(accumulate((gate.reads for gate in layer if gate.reads >= LANES), initial=0))
            record = Pass(TURN, selectors=read >> LANE_BITS, counted=1)
            yield _planned(layer, record, [_meeting(layer, row) for row in rows])
            return
        most = min(_MOST_SELECTORS, max(2, (self._width - LANE_BITS) // _ROW_BITS_PER_SELECTOR))
        # Gates on many qubits choose the selectors, and those on few fill up the passes.
        layer = sorted(layer, key=lambda gate: (-(gate.reads & _ROWS).bit_count(), gate.reads))
        for gates in groups(layer, needs=lambda gate: gate.reads & _ROWS, most=most):
            joint = _turn_pass(gates)
            separate = sum(0.5 ** (g.reads & _ROWS | _pivot(g)).bit_count() for g in gates)
            if len(gates) == 1 or 0.5 ** joint.record.mask.bit_count() < 2 * separate:
                yield joint
            else:
                yield from (_turn_pass([gate]) for gate in gates)


def _in_sweeps(passes: Iterable[_Planned], width: int, single: bool) -> Iterator[_Planned]:
    """The passes in an order that suits both caches, with their sweep, region and block in their records."""
    live = lowest = 2 ** min(width, _LOWEST_QUBITS + single) - 1
    for sweep, (region, in_region) in enumerate(tiles(passes, 2**width - 1, lowest, _REGION_QUBITS + single)):
        live |= union(each.needs for each in in_region)
        place = {"sweep": sweep, "live": live >> LANE_BITS, "region": (region & live) >> LANE_BITS}
        for block, in_block in tiles(in_region, region & live, lowest, _BLOCK_QUBITS + single):
            for each in in_block:
                yield each._replace(record=each.record._replace(block=block >> LANE_BITS, **place))


def _stages(passes: Array) -> list[Any]:
    """Each run of passes that the kernels take, and between them the number of each evolution."""
    runs = (passes[first:stop] for first, stop in join_local(passes["kind"] != EVOLUTION))
    return [run if run["kind"][0] != EVOLUTION else run["listing"].item() for run in runs]


def _planned(gates: list[Gate], record: Pass, slots: Sequence[list[Gate]] = ()) -> _Planned:
    flips = union(gate.flips for gate in gates)
    return _Planned(gates, record, flips, union(gate.reads for gate in gates), flips, slots)


def _pivot(gate: Gate) -> int:
    """The row bit that is 0 in the rows from which a turn finds its pairs. A turn within rows has none."""
    return 1 << gate.flips.bit_length() >> 1 & _ROWS


def _turn_pass(gates: list[Gate]) -> _Planned:
    flips, pivot = gates[0].flips, _pivot(gates[0])
    terms = [
        gate._replace(reads=gate.reads | pivot, value=value)
        for gate in gates
        for value in {gate.value, gate.value ^ flips & gate.reads}
        if not value & pivot
    ]
    read, value = union(term.reads for term in terms) & _ROWS, terms[0].value
    selectors = read & union(~term.reads | term.value ^ value for term in terms)
    mask = read & ~selectors
    record = Pass(
        gates[0].kind,
        flips=flips,
        mask=mask >> LANE_BITS,
        value=(value & mask) >> LANE_BITS,
        selectors=selectors >> LANE_BITS,
    )
    return _planned(gates, record, [_meeting(terms, value & mask | row) for row in subsets(selectors)])


def _meeting(gates: list[Gate], state: int) -> list[Gate]:
    """The gates whose controls this basis state's row meets."""
    return [gate for gate in gates if not (state ^ gate.value) & gate.reads & _ROWS]
