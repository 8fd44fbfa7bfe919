"""Sorts a program's gates into layers, each of which the full basis's kernels run in one or a few passes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.grouping import groups
from qiskit_qap.simulator.exact.program import ControlledRX, Diagonal, Flip, LoweredCircuit, Phase, RYLayer
from qiskit_qap.simulator.kernels.records import DIAGONAL, EVOLUTION, FLIP, PERMUTATION, RY, TURN
from qiskit_qap.simulator.kernels.ry_layer import GROUP_QUBITS
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES
from qiskit_qap.support import Indices

# From this many on, a run of X and CX gates is faster as one permutation. That takes room for another state,
# which is spared beyond this width.
_FLIPS_FOR_A_PERMUTATION, _MOST_PERMUTED_QUBITS = 6, 26
# A constant table with up to this many entries for each qubit is faster as single phases.
_SPARSE_ENTRIES = 3


class Gate(NamedTuple):
    """A gate on the kernels' qubits, which acts on the basis states b with ``b & reads == value``.

    A TURN is ``exp(-i factor angle X)``, where X flips the qubits ``flips``. Without any, it is a phase.
    If it reads some of the qubits that it flips, then it also acts on the flipped states.
    """

    kind: int
    flips: int
    reads: int = 0
    value: int = 0
    angle: int = ZERO
    factor: float = 1.0
    content: Any = None


def layers(program: LoweredCircuit, offset: int, width: int) -> Iterator[list[Gate]]:
    """Gates of one kind: RY on a group of qubits, turns that flip the same qubits, or any others.

    The kernels see ``width`` qubits, of which the program's begin at ``offset``.
    """
    gates = _without_flips(_without_rx(_gates(program, offset), program.quarter_turns[0]), program, width)
    for stretch in groups(gates, key=lambda gate: not gate.flips):
        yield from groups(
            stretch, key=lambda gate: (gate.kind, ry_group(gate) if gate.kind == RY else gate.flips)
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
                yield Gate(FLIP, mask(target), mask(*ones, *zeros), mask(*ones))
            case Diagonal(terms) if all(sparse[table] for table, _ in terms):
                for table, angle in terms:
                    for u, v in np.argwhere(program.forms[table]).tolist():
                        pair = mask(*{u, v})
                        yield Gate(TURN, 0, pair, pair, angle, constants[program.forms[table, u, v]])
            case Diagonal():
                yield Gate(DIAGONAL, 0, everything, content=step)
            case _:
                yield Gate(EVOLUTION, everything, angle=step.angle, content=step)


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


def _without_flips(gates: Iterable[Gate], program: LoweredCircuit, width: int) -> Iterator[Gate]:
    """Long runs of X and CX become permutations. Any other flip is RX by a half turn, times i."""

    def is_affine(gate: Gate) -> bool:
        return gate.kind == FLIP and gate.reads.bit_count() <= 1 and width <= _MOST_PERMUTED_QUBITS

    for run in groups(gates, key=is_affine):
        if is_affine(run[0]) and len(run) >= _FLIPS_FOR_A_PERMUTATION:
            yield Gate(PERMUTATION, 2**width - 1, content=(_sources(run[::-1], width), _sources(run, width)))
            continue
        for gate in run:
            if gate.kind == FLIP:
                gate = gate._replace(kind=TURN, angle=program.quarter_turns[0])
                yield gate._replace(flips=0, factor=-1)
            yield gate


def _sources(flips: list[Gate], width: int) -> tuple[Indices, Indices]:
    """Where these flips take the basis states, as the two arrays that ``full_sweeps.permute`` combines."""
    lows = 2 ** max(LANE_BITS, width // 2)
    states = np.append(np.arange(lows), np.arange(0, 2**width, lows))
    for gate in flips:
        states ^= gate.flips * (states & gate.reads == gate.value)
    positions = states + (states & -LANES)
    return positions[:lows] ^ positions[0], positions[lows:]
