"""A device's error figures as rates of independent Pauli errors.

An error with rate r strikes a Poisson number of times. It shrinks each Pauli that it anticommutes with by
``exp(-2 r)``, so any depolarising or twirled relaxation channel is exactly a product of such errors.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from math import inf, log

from qiskit.circuit import QuantumCircuit
from qiskit.transpiler import Target

from qiskit_qap.circuits.instructions import operations

Qubits = tuple[int, ...]
Rates = list[tuple[str, float]]


@dataclass(frozen=True)
class PauliNoise:
    """The errors that ``target`` reports, times ``scale``, and relaxation of waiting qubits if ``idle``."""

    target: Target
    scale: float = 1.0
    idle: bool = False

    def depolarisation(self, name: str, qubits: Qubits) -> float:
        """The chance that an instruction leaves its qubits fully mixed: for ``measure``, a random bit."""
        dimension = 2 ** len(qubits)
        return min(self.scale * error_rate(self.target, name, qubits) * dimension / (dimension - 1), 1.0)

    def of_instruction(self, name: str, qubits: Qubits) -> Rates:
        """The errors after a gate, or before a measurement."""
        mixed = self.depolarisation(name, qubits)
        rate = -log(max(1 - mixed, 1e-12)) / 4 ** len(qubits)
        paulis = ["".join(letters) for letters in product("IXYZ", repeat=len(qubits))][1:]
        return [(pauli, rate) for pauli in paulis] if mixed else []

    def of_wait(self, qubit: int, seconds: float) -> Rates:
        """The errors on a qubit that waits."""
        known = self.target.qubit_properties[qubit] if self.target.qubit_properties else None
        t1, t2 = (getattr(known, name, None) or inf for name in ("t1", "t2"))
        flip = self.scale * seconds / (4 * t1)
        return [("X", flip), ("Y", flip), ("Z", max(self.scale * seconds / (2 * t2) - flip, 0.0))]

    def waits(self, circuit: QuantumCircuit) -> list[dict[int, float]]:
        """For each operation, the seconds that its qubits wait afterwards if all runs as late as possible."""
        needed_at: dict[int, float] = defaultdict(float)
        waits = []
        for instruction, qubits in reversed(list(operations(circuit))):
            end = min(needed_at[qubit] for qubit in qubits)
            waits.append({qubit: needed_at[qubit] - end for qubit in qubits if needed_at[qubit] > end})
            properties = self.target[instruction.name].get(qubits)
            needed_at.update(dict.fromkeys(qubits, end - ((properties and properties.duration) or 0.0)))
        return waits[::-1] if self.idle else [{} for _ in waits]


def error_rate(target: Target, name: str, qubits: tuple[int, ...]) -> float:
    """The reported error of an instruction, or 0 if there is none."""
    properties = target[name].get(qubits) if name in target else None
    return (properties.error if properties else None) or 0.0
