"""A compiled circuit as a list of events: rotations about Paulis, and places where an error may strike.

Every measurement moves to the end. One in mid-circuit copies its bit to a spare wire, and a reset gives its
qubit a new wire. A wire that is never measured is thereby traced out. Paulis are numbered as in :mod:`rates`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from math import pi
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from scipy.cluster.hierarchy import DisjointSet

from qiskit_qap.simulator.trajectories.rates import PauliNoise, Qubits
from qiskit_qap.support import Bits, Floats, Indices
from transpile_passes.meaning import STANDARD_NAMES, true_name
from transpile_passes.metrics import delay_seconds

MAX_WIRES = 64
#: The most qubits that a standard gate acts on.
WIDEST = 4
_NOT_GATES = ("barrier", "delay", "measure", "reset")
# These instructions leave a qubit at 0, where it cannot decay.
_HARMLESS = frozenset({"barrier", "delay", "id", "rz", "reset"})
_QUARTER = pi / 2
# A wait of fewer seconds than this is a rounding error.
_TICK = 1e-13

# A rotation: its axis, and its angle as an offset plus a factor times one of the gate's params (-1 for none).
_Rotation = tuple[str, float, int, float]
# Gates as rotations, each up to a global phase. Other gates follow from their definitions.
_ROTATIONS: dict[str, tuple[_Rotation, ...]] = {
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


#: A rotation, or a place where an error may strike.
EVENT = np.dtype(
    [
        # The wires that it acts on, padded with -1.
        ("wires", np.intp, WIDEST),
        # The errors that may strike here, or -1 for a rotation.
        ("channel", np.intp),
        # A rotation's axis. Its angle is offset + factor * (the circuit's param in slot, unless that is -1).
        ("pauli", np.intp),
        ("offset", float),
        ("slot", np.intp),
        ("factor", float),
    ]
)


class Timeline(NamedTuple):
    """A circuit and its noise.

    Attributes:
        events: Records of ``EVENT``, in time order.
        channels: ``[channel, Pauli]``: the chance of each error.
        commutes_with_rz: ``[channel, position]``, true if the channel commutes with any RZ on that qubit.
        measured: The wire behind each classical bit, or -1.
        confusion: The readout errors, as ``[classical bit, true bit, bit read]``.
    """

    events: NDArray[np.void]
    channels: Floats
    commutes_with_rz: Bits
    measured: Indices
    confusion: Floats


class CircuitPart(NamedTuple):
    """Some qubits of a circuit that no gate joins to the others, or else all of them.

    Attributes:
        timeline: Circuits that differ only in their angles share it.
        params: Those of all the circuit's gates.
        clbits: The circuit's classical bit for each of the timeline's.
    """

    timeline: Timeline
    params: list[Any]
    clbits: list[int]


def read_circuit(circuit: QuantumCircuit, noise: PauliNoise, *, apart: bool = False) -> list[CircuitPart]:
    """The circuit as one part, or with ``apart`` as its unconnected parts, which keep its one schedule."""
    index = {bit: position for bits in (circuit.qubits, circuit.clbits) for position, bit in enumerate(bits)}
    locate = index.__getitem__
    # Each instruction's name, its qubits, and a detail: a gate's label, a measurement's bit, a delay's time.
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
            detail = delay_seconds(instruction.operation, noise.seconds("delay", ()))
        shape.append((name, (locate(qubits[0]),) if len(qubits) == 1 else tuple(map(locate, qubits)), detail))
    figures = noise.figures(entry[:2] for entry in dict.fromkeys(shape))
    parts = _timelines(tuple(shape), circuit.num_clbits, noise, figures, apart)
    return [CircuitPart(timeline, params, clbits) for timeline, clbits in parts]


def _goes_by_name(operation: Any) -> bool:
    """Circuits for Aer hold controlled rotations as bare gates, which mean nothing but their names."""
    bare = type(operation) is Gate and operation.definition is None
    return bare and operation.name in STANDARD_NAMES.difference(_NOT_GATES)


@lru_cache(maxsize=8)
def _timelines(
    shape: Sequence[tuple[str, Qubits, Any]], clbits: int, noise: PauliNoise, figures: Hashable, apart: bool
) -> list[tuple[Timeline, list[int]]]:
    """Each part's timeline and classical bits. The noise's ``figures`` are only a part of the cache's key."""
    last_use = {
        q: at for at, (name, qubits, _) in enumerate(shape) for q in qubits if name not in _NOT_GATES[:2]
    }
    part_of = _unconnected_parts(shape) if apart else {}
    builders, slot = [_Builder(noise) for _ in range(1 + max(part_of.values(), default=0))], 0
    owners = np.zeros(clbits, dtype=np.intp)
    measured, confusion = np.full(clbits, -1), np.tile(np.eye(2), (clbits, 1, 1))
    # The qubits that may have left the state 0, and so decay while they wait.
    awake: set[int] = set()
    for at, ((name, qubits, detail), waits) in enumerate(zip(shape, _waits(shape, noise), strict=True)):
        builder = builders[part := part_of.get(qubits[0], 0) if qubits else 0]
        if name == "measure":
            owners[detail] = part
            noise.channel(name, None, qubits)
            flips, misreads = noise.measurement(qubits[0])
            if last_use[qubits[0]] == at:
                # Nothing sees the qubit again, so an error that flips it is as good as a readout error.
                measured[detail], confusion[detail] = builder.wire(qubits[0]), flips @ misreads
            else:
                measured[detail], confusion[detail] = builder.measure(qubits[0], flips), misreads
        elif name == "reset":
            builder.reset(qubits[0])
            awake.difference_update(qubits)
        elif name not in _NOT_GATES:
            slot += builder.gate(name, [builder.wire(qubit) for qubit in qubits], slot)
        if name not in ("barrier", "measure") and at <= last_use.get(qubits[0] if qubits else -1, -1):
            builder.strike(name, None if name in _NOT_GATES else detail, qubits)
        if name not in _HARMLESS:
            awake.update(qubits)
        for qubit, seconds in waits.items():
            if qubit in awake and at < last_use[qubit]:
                builders[part_of.get(qubit, 0)].add_errors(noise.decay(qubit, seconds), (qubit,))
    owned = [np.flatnonzero(owners == part).tolist() for part in range(len(builders))]
    return [
        (each.finish(measured[own], confusion[own]), own) for each, own in zip(builders, owned, strict=True)
    ]


def _unconnected_parts(shape: Sequence[tuple[str, Qubits, Any]]) -> dict[int, int]:
    """The part of each qubit that something other than a barrier acts on."""
    sites = {qubits for name, qubits, _ in shape if name != "barrier"}
    joined = DisjointSet(sorted(set().union(*sites)))
    for first, second in (pair for qubits in sites for pair in pairwise(qubits)):
        joined.merge(first, second)
    return {qubit: part for part, qubits in enumerate(sorted(joined.subsets(), key=min)) for qubit in qubits}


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
    """Collects the events, and keeps track of the wire that holds each qubit."""

    def __init__(self, noise: PauliNoise) -> None:
        self._noise = noise
        self._wires: dict[int, int] = {}
        self._count = 0
        self._events: list[tuple[Any, ...]] = []
        self._channels: list[Floats] = []
        self._known: dict[tuple[str, str | None, Qubits], int] = {}

    def wire(self, qubit: int) -> int:
        if qubit not in self._wires:
            self._wires[qubit] = self._new_wire()
        return self._wires[qubit]

    def reset(self, qubit: int) -> None:
        self._wires.pop(qubit, None)

    def measure(self, qubit: int, flips: Floats) -> int:
        """Change the qubit by ``flips[bit before, bit after]``, copy it to a spare wire, and return that."""
        if abs((chance := flips[0, 1]) - flips[1, 0]) < 1e-12:
            self.add_errors(np.array([1 - chance, chance / 2, chance / 2, 0]), (qubit,))
        else:
            # No Pauli error flips 0 and 1 at different rates. So the qubit moves to a new wire, which an RY
            # sets to 1 with the chance that the old wire's bit calls for.
            old, self._wires[qubit] = self.wire(qubit), self._new_wire()
            if_0, if_1 = np.arcsin(np.sqrt(flips[:, 1]))
            for axis, angle in (("IY", if_0 + if_1), ("ZY", if_0 - if_1)):
                self._add([old, self._wires[qubit]], -1, _number_of(axis, range(2)), angle)
        spare = self._new_wire()
        self.gate("cx", [self.wire(qubit), spare], 0)
        return spare

    def gate(self, name: str, wires: list[int], slot: int) -> int:
        """Add the gate, whose params begin at ``slot``, and return how many it has."""
        rotations, params = _rotations_of(name)
        for pauli, offset, param, factor in rotations:
            self._add(wires, -1, pauli, offset, slot + param if param >= 0 else -1, factor)
        return params

    def strike(self, name: str, label: str | None, qubits: Qubits) -> None:
        """Add the errors that follow an instruction. Equal instructions share one channel."""
        if (key := (name, label, qubits)) not in self._known:
            self._known[key] = self.add_errors(self._noise.channel(*key), qubits)
        elif self._known[key] >= 0:
            self._add([*map(self.wire, qubits)], self._known[key])

    def add_errors(self, chances: Floats | None, qubits: Qubits) -> int:
        """Add a place for errors with these chances, and return its channel, or -1 if none can strike."""
        if chances is None or not chances[1:].any():
            return -1
        self._channels.append(chances)
        self._add([*map(self.wire, qubits)], channel := len(self._channels) - 1)
        return channel

    def finish(self, measured: Indices, confusion: Floats) -> Timeline:
        if self._count > MAX_WIRES:
            raise ValueError(
                f"Trajectories run on up to {MAX_WIRES} qubits that gates join, not {self._count}. "
                "Each reset and each measurement in mid-circuit counts as one more."
            )
        channels = np.zeros((len(self._channels), max(map(len, self._channels), default=4)))
        for row, chances in zip(channels, self._channels, strict=True):
            row[: len(chances)] = chances
        commutes = np.ones((len(channels), WIDEST), dtype=np.bool_)
        for position in range(channels.shape[1].bit_length() // 2):
            # RZ turns X into Y, so it commutes with a channel in which the two are equally likely.
            split = channels.reshape(len(channels), channels.shape[1] // 4 ** (position + 1), 4, 4**position)
            commutes[:, position] = (np.abs(split[:, :, 1] - split[:, :, 2]) < 1e-14).all(axis=(1, 2))
        return Timeline(np.array(self._events, EVENT), channels, commutes, measured, confusion)

    def _new_wire(self) -> int:
        self._count += 1
        return self._count - 1

    def _add(
        self,
        wires: list[int],
        channel: int,
        pauli: int = 0,
        offset: float = 0,
        slot: int = -1,
        factor: float = 0,
    ) -> None:
        self._events.append((wires + [-1] * (WIDEST - len(wires)), channel, pauli, offset, slot, factor))


@cache
def _rotations_of(name: str) -> tuple[list[tuple[int, float, int, float]], int]:
    """A standard gate's rotations, with numbered axes, and the number of its params."""
    gate = get_standard_gate_name_mapping()[name]
    count = len(gate.params)
    # The angles in a definition are affine in the gate's params, so a few values give them in full.
    probes = [type(gate)(*row) if count else gate for row in np.eye(count + 1, count, -1).tolist()]
    rotations = []
    for (pauli, offset), *moved in zip(*(_unfold(p, range(gate.num_qubits)) for p in probes), strict=True):
        terms = [(param, angle - offset) for param, (_, angle) in enumerate(moved) if angle != offset]
        for order, (param, factor) in enumerate(terms or [(-1, 0.0)]):
            rotations.append((pauli, 0.0 if order else offset, param, factor))
    return rotations, count


def _unfold(gate: Gate, positions: Sequence[int]) -> Iterator[tuple[int, float]]:
    """The axis and the angle of each rotation of a bound gate, whose qubits are at ``positions``."""
    if gate.name not in _ROTATIONS:
        for inner in gate.definition.data:
            wires = [positions[gate.definition.find_bit(qubit).index] for qubit in inner.qubits]
            yield from _unfold(inner.operation, wires)
    for axis, offset, param, factor in _ROTATIONS.get(gate.name, ()):
        yield (
            _number_of(axis, positions),
            offset + (factor * float(gate.params[param]) if param >= 0 else 0.0),
        )


def _number_of(letters: str, positions: Sequence[int]) -> int:
    return sum("IXYZ".index(letter) * 4**at for letter, at in zip(letters, positions, strict=True))
