"""Sorts a program's gates into layers, each of which the full basis's kernels run in one or a few passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from qiskit.synthesis import synth_cnot_count_full_pmh

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.grouping import groups
from qiskit_qap.simulator.exact.program import ControlledRX, Diagonal, Flip, LoweredCircuit, Phase, RYLayer
from qiskit_qap.simulator.kernels.records import DIAGONAL, EVOLUTION, FLIP, RY, TURN
from qiskit_qap.simulator.kernels.ry_layer import GROUP_QUBITS
from qiskit_qap.simulator.kernels.vectors import LANE_BITS

# A constant table with up to this many entries for each qubit is faster as single phases.
_SPARSE_ENTRIES = 3


class Gate(NamedTuple):
    """A gate on the kernels' qubits, which acts on the basis states b with ``b & reads == value``.

    A TURN is ``exp(-i factor angle X)``, where X flips the qubits ``flips``. Without any, it is a phase.
    A FLIP is that X itself. If either reads some of the qubits that it flips, then it also acts on the
    flipped states.
    """

    kind: int
    flips: int
    reads: int = 0
    value: int = 0
    angle: int = ZERO
    factor: float = 1.0
    content: Any = None


def layers(program: LoweredCircuit, offset: int) -> Iterator[list[Gate]]:
    """Gates of one kind: RY on a group of qubits, turns or flips of the same qubits, or any others.

    The program's qubits begin at ``offset`` among those that the kernels see.
    """
    gates = _with_fewer_flips(_with_swaps(_gates(program, offset)), offset + program.width)
    # A pass costs the same for one RY as for three, so they wait until no other gate can go ahead of them.
    for stretch in groups(_without_rx(gates, program.quarter_turns[0]), key=lambda gate: gate.kind == RY):
        for part in groups(stretch, key=lambda gate: not gate.flips):
            yield from groups(
                part, key=lambda gate: (gate.kind, ry_group(gate) if gate.kind == RY else gate.flips)
            )


def ry_group(gate: Gate) -> int:
    """The lowest qubit of the adjacent ones that share an RY pass with this gate's."""
    qubit = gate.flips.bit_length() - 1
    return 0 if qubit < LANE_BITS else qubit - (qubit - LANE_BITS) % GROUP_QUBITS


def _gates(program: LoweredCircuit, offset: int) -> Iterator[Gate]:
    def mask(*qubits: int) -> int:
        return sum(1 << offset + qubit for qubit in qubits)

    everything, constants = mask(*range(program.width)), program.angles.constants
    sparse = [
        np.count_nonzero(form) <= _SPARSE_ENTRIES * program.width and program.angles.last_parameter(form) < 0
        for form in program.forms
    ]
    for step in program.steps:
        match step:
            case RYLayer(angles):
                yield from (Gate(RY, mask(qubit), angle=angle, factor=0.5) for qubit, angle in angles.items())
            case Phase(ones, angle, zeros):
                yield Gate(TURN, 0, mask(*ones, *zeros), mask(*ones), angle)
            case ControlledRX(target, angle, zeros, ones, partners):
                read = mask(*ones, *zeros, *[target] * bool(set(partners) & {*ones, *zeros}))
                yield Gate(TURN, mask(target, *partners), read, mask(*ones), angle, 0.5)
            case Flip(target, ones, zeros):
                yield Gate(FLIP, mask(target), mask(*ones, *zeros), mask(*ones), program.quarter_turns[0])
            case Diagonal(terms) if all(sparse[table] for table, _ in terms):
                for table, angle in terms:
                    for u, v in np.argwhere(program.forms[table]).tolist():
                        pair = mask(*{u, v})
                        yield Gate(TURN, 0, pair, pair, angle, constants[program.forms[table, u, v]])
            case Diagonal():
                yield Gate(DIAGONAL, 0, everything, content=step)
            case _:
                yield Gate(EVOLUTION, everything, angle=step.angle, content=step)


def _with_fewer_flips(gates: Iterable[Gate], width: int) -> Iterator[Gate]:
    """A run of CX gates is a linear map of the bits, for which elimination may find a shorter run."""

    def is_cx(gate: Gate) -> bool:
        return gate.kind == FLIP and gate.reads.bit_count() == gate.value.bit_count() == 1

    for run in groups(gates, key=is_cx):
        if is_cx(run[0]) and len(run) > width:
            linear_map = np.eye(width, dtype=bool)
            for gate in run:
                linear_map[gate.flips.bit_length() - 1] ^= linear_map[gate.reads.bit_length() - 1]
            pairs = (qubits for _, qubits in operations(synth_cnot_count_full_pmh(linear_map, 1)))
            others = [run[0]._replace(flips=1 << to, reads=1 << by, value=1 << by) for by, to in pairs]
            run = min(run, others, key=len)
        yield from run


def _with_swaps(gates: Iterable[Gate]) -> list[Gate]:
    """Three CX gates back and forth exchange two qubits, which takes one pass."""
    joined: list[Gate] = []
    for gate in gates:
        back = gate._replace(flips=gate.value, reads=gate.flips, value=gate.flips)
        if gate.kind == FLIP and gate.reads == gate.value and joined[-2:] == [gate, back]:
            joined[-2:] = [gate._replace(flips=gate.flips | gate.reads, reads=gate.flips | gate.reads)]
        else:
            joined.append(gate)
    return joined


def _without_rx(gates: Iterable[Gate], quarter_turn: int) -> Iterator[Gate]:
    """RX on one qubit is an RY between two phases. The second waits, since the next RX would undo it."""

    def phases(qubits: int, sign: int) -> Iterator[Gate]:
        while bit := qubits & -qubits:
            yield Gate(TURN, 0, bit, bit, quarter_turn, sign)
            qubits ^= bit

    waiting = 0
    for gate in gates:
        is_rx = gate.kind == TURN and gate.flips.bit_count() == 1 and not gate.reads
        changed = gate.flips & (~waiting if is_rx else waiting)
        yield from phases(changed, -1 if is_rx else 1)
        waiting ^= changed
        yield gate._replace(kind=RY) if is_rx else gate
    yield from phases(waiting, 1)
