"""A compiled circuit as a list of events: rotations about Paulis, and places where an error may strike.

Every measurement moves to the end. One in mid-circuit copies its bit to a spare wire, and a reset gives its
qubit a new wire. Paulis are numbered as in :mod:`rates`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, lru_cache
from math import pi
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.utils import apply_prefix

from qiskit_qap.simulator.trajectories.rates import PauliNoise, Qubits
from qiskit_qap.support import Bits, Floats, Indices
from transpile_passes.meaning import STANDARD_NAMES, true_name

MAX_WIRES = 64
#: The most qubits that a standard gate acts on.
WIDEST = 4
_NOT_GATES = ("barrier", "delay", "measure", "reset")
# These leave a qubit at 0, where it cannot decay.
_HARMLESS = frozenset({"barrier", "delay", "id", "rz", "reset"})
_QUARTER = pi / 2
# A shorter wait is a rounding error.
_TICK = 1e-13

# The axis, and the angle as an offset plus a factor times one of the gate's params (-1 for none).
_Turn = tuple[str, float, int, float]
# Each up to a global phase. Other gates follow from their definitions.
_TURNS: dict[str, tuple[_Turn, ...]] = {
    **{f"r{axis}": ((axis.upper(), 0.0, 0, 1.0),) for axis in ("x", "y", "z", "xx", "yy", "zz", "zx")},
    "id": (),
    "global_phase": (),
    "u": (("Z", 0.0, 2, 1.0), ("Y", 0.0, 0, 1.0), ("Z", 0.0, 1, 1.0)),
    "x": (("X", pi, -1, 0.0),),
    "sx": (("X", _QUARTER, -1, 0.0),),
    "cz": (("ZI", _QUARTER, -1, 0.0), ("IZ", _QUARTER, -1, 0.0), ("ZZ", -_QUARTER, -1, 0.0)),
    "cx": (("ZI", _QUARTER, -1, 0.0), ("IX", _QUARTER, -1, 0.0), ("ZX", -_QUARTER, -1, 0.0)),
    "ecr": (("ZX", _QUARTER, -1, 0.0), ("XI", pi, -1, 0.0)),
}


class Events(NamedTuple):
    """In time order. One with a ``channel`` of 0 or more is a place for an error, and any other a rotation.

    Attributes:
        wires: ``[event, position]``, padded with -1.
        pauli: The rotation's axis.
        offset: Its angle is this plus ``factor`` times the circuit's param in ``slot``, if that is not -1.
        turns_freely: ``[channel, position]``, true if the errors commute with any RZ on that qubit.
        measured: The wire behind each classical bit, or -1.
    """

    wires: Indices
    pauli: Indices
    channel: Indices
    slot: Indices
    offset: Floats
    factor: Floats
    turns_freely: Bits
    measured: Indices


class Timeline(NamedTuple):
    """The ``events``, each ``[channel, Pauli]``'s chance, and ``confusion[clbit, true bit, bit read]``."""

    events: Events
    channels: Floats
    confusion: Floats


def read_circuit(circuit: QuantumCircuit, noise: PauliNoise) -> tuple[Timeline, list[Any]]:
    """The timeline, which circuits that differ only in their angles share, and the gates' params."""
    index = {bit: position for bits in (circuit.qubits, circuit.clbits) for position, bit in enumerate(bits)}
    locate = index.__getitem__
    shape: list[tuple[str, Qubits, Any]] = []
    params: list[Any] = []
    for instruction in circuit.data:
        name, detail, qubits = instruction.name, instruction.label, instruction.qubits
        if instruction.is_standard_gate() or _goes_by_name(instruction.operation):
            params += instruction.params
        elif name not in _NOT_GATES or true_name(instruction.operation) is None:
            raise ValueError(f"Trajectories cannot run the instruction {name}. Compile the circuit first.")
        elif name == "measure":
            detail = locate(instruction.clbits[0])
        elif name == "delay":
            detail = _delay_seconds(instruction.operation, noise)
        shape.append((name, (locate(qubits[0]),) if len(qubits) == 1 else tuple(map(locate, qubits)), detail))
    figures = noise.figures(entry[:2] for entry in dict.fromkeys(shape))
    return _timeline(tuple(shape), circuit.num_clbits, noise, figures), params


def _goes_by_name(operation: Any) -> bool:
    """Circuits for Aer hold controlled rotations as bare gates, which mean nothing but their names."""
    bare = type(operation) is Gate and operation.definition is None
    return bare and operation.name in STANDARD_NAMES.difference(_NOT_GATES)


def _delay_seconds(delay: Any, noise: PauliNoise) -> float:
    if not isinstance(delay.duration, int | float | np.number):
        raise ValueError(f"A delay's duration must be a number, not {delay.duration}.")
    if delay.unit == "dt":
        return delay.duration * noise.seconds("delay", ())
    return float(apply_prefix(delay.duration, delay.unit))


@lru_cache(maxsize=8)
def _timeline(
    shape: Sequence[tuple[str, Qubits, Any]], clbits: int, noise: PauliNoise, _: Hashable
) -> Timeline:
    last_use = {
        q: at for at, (name, qubits, _) in enumerate(shape) for q in qubits if name not in _NOT_GATES[:2]
    }
    builder, slot = _Builder(noise), 0
    measured, confusion = np.full(clbits, -1), np.tile(np.eye(2), (clbits, 1, 1))
    awake: set[int] = set()
    for at, ((name, qubits, detail), waits) in enumerate(zip(shape, _waits(shape, noise), strict=True)):
        if name == "measure":
            noise.channel(name, None, qubits)
            final = last_use[qubits[0]] == at
            measured[detail] = builder.wire(qubits[0]) if final else builder.copy(qubits[0])
            confusion[detail] = noise.confusion(qubits[0])
        elif name == "reset":
            builder.reset(qubits[0])
            awake.difference_update(qubits)
        elif name not in _NOT_GATES:
            slot += builder.gate(name, [builder.wire(qubit) for qubit in qubits], slot)
        if name not in ("barrier", "measure") and at <= last_use.get(qubits[0] if qubits else -1, -1):
            builder.strike(name, None if name == "delay" else detail, qubits)
        if name not in _HARMLESS:
            awake.update(qubits)
        for qubit, seconds in waits.items():
            if qubit in awake and at < last_use[qubit]:
                builder.wait(qubit, seconds)
    return builder.finish(measured, confusion)


def _waits(shape: Sequence[tuple[str, Qubits, Any]], noise: PauliNoise) -> list[dict[int, float]]:
    """For each instruction, how long its qubits then wait, delays included, if all runs as late as it can."""
    needed_at: dict[int, float] = defaultdict(float)
    seconds, waits = cache(noise.seconds), []
    for name, qubits, detail in reversed(shape):
        end = min((needed_at[qubit] for qubit in qubits), default=0.0)
        start = end - (detail if name == "delay" else seconds(name, qubits))
        idle_from = start if name == "delay" else end
        waits.append(
            {qubit: needed_at[qubit] - idle_from for qubit in qubits if needed_at[qubit] > idle_from + _TICK}
        )
        needed_at.update(dict.fromkeys(qubits, start))
    return waits[::-1]


class _Builder:
    def __init__(self, noise: PauliNoise) -> None:
        self._noise = noise
        self._wires: dict[int, int] = {}
        self._count = 0
        self._events: list[tuple[float, ...]] = []
        self._channels: list[Floats] = []
        self._known: dict[tuple[str, str | None, Qubits], int] = {}

    def wire(self, qubit: int) -> int:
        if qubit not in self._wires:
            self._wires[qubit] = self._new_wire()
        return self._wires[qubit]

    def reset(self, qubit: int) -> None:
        self._wires.pop(qubit, None)

    def copy(self, qubit: int) -> int:
        spare = self._new_wire()
        self.gate("cx", [self.wire(qubit), spare], 0)
        return spare

    def gate(self, name: str, wires: list[int], slot: int) -> int:
        """Add the gate, whose params begin at ``slot``, and return how many it has."""
        turns, params = _turns_of(name)
        padded = wires + [-1] * (WIDEST - len(wires))
        for pauli, offset, param, factor in turns:
            self._events.append((*padded, pauli, -1, slot + param if param >= 0 else -1, offset, factor))
        return params

    def strike(self, name: str, label: str | None, qubits: Qubits) -> None:
        if (key := (name, label, qubits)) not in self._known:
            self._known[key] = self._number(self._noise.channel(*key))
        self._add_site(self._known[key], qubits)

    def wait(self, qubit: int, seconds: float) -> None:
        self._add_site(self._number(self._noise.decay(qubit, seconds)), (qubit,))

    def finish(self, measured: Indices, confusion: Floats) -> Timeline:
        if self._count > MAX_WIRES:
            raise ValueError(
                f"Trajectories run on up to {MAX_WIRES} qubits, not {self._count}. "
                "Each reset and each measurement in mid-circuit counts as one more."
            )
        channels = np.zeros((len(self._channels), max(map(len, self._channels), default=4)))
        for row, chances in zip(channels, self._channels, strict=True):
            row[: len(chances)] = chances
        free = np.ones((len(channels), WIDEST), dtype=np.bool_)
        for position in range(channels.shape[1].bit_length() // 2):
            split = channels.reshape(len(channels), channels.shape[1] // 4 ** (position + 1), 4, 4**position)
            free[:, position] = (np.abs(split[:, :, 1] - split[:, :, 2]) < 1e-14).all(axis=(1, 2))
        table = np.array(self._events, dtype=np.float64).reshape(-1, WIDEST + 5)
        wires, numbers = table[:, :WIDEST].astype(np.intp), table[:, WIDEST:-2].T.astype(np.intp, order="C")
        pauli, channel, slot = numbers
        offset, factor = table[:, -2:].T.copy()
        events = Events(wires, pauli, channel, slot, offset, factor, free, measured)
        return Timeline(events, channels, confusion)

    def _new_wire(self) -> int:
        self._count += 1
        return self._count - 1

    def _number(self, chances: Floats | None) -> int:
        if chances is None or not chances[1:].any():
            return -1
        self._channels.append(chances)
        return len(self._channels) - 1

    def _add_site(self, channel: int, qubits: Qubits) -> None:
        if channel >= 0:
            padding = (-1,) * (WIDEST - len(qubits))
            self._events.append((*map(self.wire, qubits), *padding, 0, channel, -1, 0.0, 0.0))


@cache
def _turns_of(name: str) -> tuple[list[tuple[int, float, int, float]], int]:
    """A standard gate's rotations, with numbered axes, and the number of its params."""
    gate = get_standard_gate_name_mapping()[name]
    count = len(gate.params)
    # The angles in a definition are affine in the gate's params, so a few values give them in full.
    probes = [type(gate)(*row) if count else gate for row in np.eye(count + 1, count, -1).tolist()]
    turns = []
    for (pauli, offset), *moved in zip(*(_unfold(p, range(gate.num_qubits)) for p in probes), strict=True):
        terms = [(param, angle - offset) for param, (_, angle) in enumerate(moved) if angle != offset]
        for order, (param, factor) in enumerate(terms or [(-1, 0.0)]):
            turns.append((pauli, 0.0 if order else offset, param, factor))
    return turns, count


def _unfold(gate: Gate, positions: Sequence[int]) -> Iterator[tuple[int, float]]:
    if gate.name not in _TURNS:
        for inner in gate.definition.data:
            wires = [positions[gate.definition.find_bit(qubit).index] for qubit in inner.qubits]
            yield from _unfold(inner.operation, wires)
    for axis, offset, param, factor in _TURNS.get(gate.name, ()):
        pauli = sum("IXYZ".index(letter) * 4**at for letter, at in zip(axis, positions, strict=True))
        yield pauli, offset + (factor * float(gate.params[param]) if param >= 0 else 0.0)
