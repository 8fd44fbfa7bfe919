"""Noise as Pauli channels and readout errors, from a device's calibration or from Aer's ``NoiseModel``.

A channel is the probability of each Pauli. A Pauli's number has one base-4 digit for each qubit, the first
qubit's lowest, and the digits 0 to 3 stand for I, X, Y and Z.
"""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from math import exp, inf, pi
from typing import TYPE_CHECKING

import numpy as np
from qiskit.quantum_info import Chi
from qiskit.transpiler import Target

from qiskit_qap.support import Floats

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel, QuantumError

Qubits = tuple[int, ...]

# What a target says besides its instructions.
_TARGET_FIELDS = (
    "num_qubits",
    "dt",
    "granularity",
    "min_length",
    "pulse_alignment",
    "acquire_alignment",
    "qubit_properties",
    "concurrent_measurements",
)


@dataclass(frozen=True, eq=False)
class DeviceNoise:
    """The errors that ``target`` reports, times ``scale``, and relaxation of waiting qubits if ``idle``.

    A wait that is long enough holds the decoupling ``pulses``, each with the time and error of an X gate.
    """

    target: Target
    scale: float = 1.0
    idle: bool = True
    pulses: int = 0

    def depolarisation(self, name: str, qubits: Qubits) -> float:
        """The chance that an instruction leaves its qubits fully mixed: for ``measure``, a random bit."""
        dimension = 2 ** len(qubits)
        return min(self.scale * error_rate(self.target, name, qubits) * dimension / (dimension - 1), 1.0)

    def channel(self, name: str, label: str | None, qubits: Qubits) -> Floats | None:
        """The errors after an instruction. It raises ``ValueError`` if the backend could not run it."""
        if name != "delay" and not self.target.instruction_supported(name, qubits):
            raise ValueError(f"The device has no {name} on the qubits {qubits}. Compile the circuit first.")
        if name == "measure" or not (mixed := self.depolarisation(name, qubits)):
            return None
        chances = np.full(4 ** len(qubits), mixed / 4 ** len(qubits))
        chances[0] += 1 - mixed
        return chances

    def measurement(self, qubit: int) -> tuple[Floats, Floats]:
        """How a measurement flips the qubit, as ``[bit before, bit after]``, and then how it misreads it."""
        mixed = self.depolarisation("measure", (qubit,))
        return np.eye(2), (1 - mixed) * np.eye(2) + mixed / 2

    def figures(self, instructions: Iterable[tuple[str, Qubits]]) -> Hashable:
        """The calibration of these instructions, by which a cache notices that it has been edited."""
        times = tuple((each.t1, each.t2) for each in self.target.qubit_properties or () if each)
        return times, tuple((error_rate(self.target, *each), self.seconds(*each)) for each in instructions)

    def seconds(self, name: str, qubits: Qubits) -> float:
        """How long an instruction takes. For ``delay``, that is one unit of ``dt``."""
        if name == "delay":
            return self.target.dt or 0.0
        properties = self.target[name].get(qubits) if name in self.target else None
        return (properties and properties.duration) or 0.0

    def decay(self, qubit: int, seconds: float) -> Floats | None:
        """The errors on a waiting qubit. They shrink Z as T1 does, and X and Y as T2 does."""
        known = self.target.qubit_properties[qubit] if self.idle and self.target.qubit_properties else None
        t1, t2 = (getattr(known, name, None) or inf for name in ("t1", "t2"))
        pulsed, kept = self.pulses * self.seconds("x", (qubit,)), 1.0
        if self.pulses and pulsed <= seconds:
            # Decoupling pulses are Paulis, so they commute with the twirled decay and undo none of it.
            seconds, kept = seconds - pulsed, (1 - self.depolarisation("x", (qubit,))) ** self.pulses
        along, across = (kept * exp(-self.scale * seconds / time) for time in (t1, min(t2, 2 * t1)))
        return np.array([1 + along + 2 * across, 1 - along, 1 - along, max(1 + along - 2 * across, 0)]) / 4


class ModelNoise:
    """A snapshot of a ``NoiseModel``. An error that is no Pauli channel counts as its Pauli twirl.

    Its methods are those of :class:`DeviceNoise`. A model has no times, so its qubits never wait.

    Attributes:
        objections: What the model has that this does not describe in full.
        strikes_gates: Whether it has errors besides those of its measurements.
    """

    def __init__(self, model: NoiseModel, gates: Sequence[str] | None = None) -> None:
        """With ``gates``, other gates are refused where they would escape the errors."""
        from qiskit_qap.simulator import noise_models

        self._model, self._gates = model, gates
        self._channels: dict[tuple[str, Qubits | None], Floats] = {}
        self.objections: list[str] = []
        for name, where, error in noise_models.gate_errors(model):
            self._channels[name, where], exact = _twirl(error)
            if not exact:
                self.objections.append(f"has an error on {name} that is no mixture of Pauli errors")
        self.objections += noise_models.objections_besides_gates(model)
        self.strikes_gates = bool(self._channels)
        # Holds False if a one-qubit gate has errors, and True if a wider gate has.
        self._joins_qubits = {
            len(chances) > 4
            for (name, _), chances in self._channels.items()
            if name not in ("reset", "delay")
        }

    def channel(self, name: str, label: str | None, qubits: Qubits) -> Floats | None:
        # As in Aer, a label is looked up in place of the name, and an error on these very qubits replaces
        # the one for all qubits.
        found = self._channels.get((label or name, qubits), self._channels.get((label or name, None)))
        foreign = self._gates is not None and name not in self._gates
        if found is None and foreign and (len(qubits) > 1) in self._joins_qubits:
            raise ValueError(f"{name} would escape the noise model's errors. Compile the circuit first.")
        return found

    def measurement(self, qubit: int) -> tuple[Floats, Floats]:
        from qiskit_qap.simulator.noise_models import measurement_errors

        return measurement_errors(self._model, qubit)[:2]

    def figures(self, instructions: Iterable[tuple[str, Qubits]]) -> None:
        return None

    def seconds(self, name: str, qubits: Qubits) -> float:
        return 0.0

    def decay(self, qubit: int, seconds: float) -> None:
        return None


#: What a trajectory needs to know of a backend.
PauliNoise = DeviceNoise | ModelNoise


def _twirl(error: QuantumError) -> tuple[Floats, bool]:
    """The nearest Pauli channel, and whether the error is that channel."""
    chi = Chi(error.to_quantumchannel()).data / 2**error.num_qubits
    chances = chi.diagonal().real
    exact = np.abs(chi - np.diag(chances)).max() < 1e-12
    return np.where(chances > 1e-15, chances, 0.0), bool(exact)


def restricted_target(
    target: Target, names: Collection[str], qubits: Sequence[int] = (), *, renumber: bool = False
) -> Target:
    """The instructions of ``target`` that have these names, and act on these qubits if any are given.

    With ``renumber``, the result has no other qubits, and counts these from 0.
    """
    fields = {name: getattr(target, name) for name in _TARGET_FIELDS}
    numbers = {qubit: position if renumber else qubit for position, qubit in enumerate(qubits)}
    if renumber:
        lifetimes = target.qubit_properties and [target.qubit_properties[qubit] for qubit in qubits]
        fields.update(num_qubits=len(qubits), qubit_properties=lifetimes, concurrent_measurements=None)
    part = Target(**fields)
    for name, sites in target.items():
        if name in names:
            kept = sites
            if qubits and None not in sites:
                kept = {tuple(map(numbers.get, at)): sites[at] for at in sites if numbers.keys() >= set(at)}
            # A target does not tell a gate's angle bounds. Those of RZZ on IBM's devices are documented.
            bounds = [(0, pi / 2)] if name == "rzz" and target.gate_has_angle_bounds(name) else None
            part.add_instruction(target.operation_from_name(name), kept, name=name, angle_bounds=bounds)
    return part


def error_rate(target: Target, name: str, qubits: Qubits) -> float:
    """The reported error of an instruction, or 0 if there is none."""
    properties = target[name].get(qubits) if name in target else None
    return (properties.error if properties else None) or 0.0
