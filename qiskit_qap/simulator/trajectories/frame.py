"""A Clifford circuit, kept as the Paulis that each qubit's X and Z become when pulled back to its start."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Pauli(NamedTuple):
    """``i**power * X**x * Z**z``, where ``x`` and ``z`` are bit masks over the qubits."""

    x: int = 0
    z: int = 0
    power: int = 0

    def times(self, other: Pauli, *, power: int = 0) -> Pauli:
        """The product ``i**power * self * other``."""
        power += self.power + other.power + 2 * (self.z & other.x).bit_count()
        return Pauli(self.x ^ other.x, self.z ^ other.z, power % 4)

    def commutes(self, other: Pauli) -> bool:
        return ((self.x & other.z) ^ (self.z & other.x)).bit_count() % 2 == 0


class Frame:
    """The Clifford gates so far, on the given physical qubits."""

    def __init__(self, qubits: Sequence[int]) -> None:
        self._images = {
            qubit: {"X": Pauli(x=1 << bit), "Z": Pauli(z=1 << bit)} for bit, qubit in enumerate(qubits)
        }

    def pull_back(self, letters: str, qubits: Sequence[int]) -> Pauli:
        """The Pauli at the start of the circuit that equals ``letters`` on ``qubits`` now."""
        product = Pauli()
        for letter, qubit in zip(letters, qubits, strict=True):
            images = self._images[qubit]
            if letter == "Y":
                product = product.times(images["X"]).times(images["Z"], power=1)
            elif letter != "I":
                product = product.times(images[letter])
        return product

    def turn(self, letters: str, qubits: Sequence[int], quarters: int) -> None:
        """Append a rotation by ``quarters`` times pi/2 about ``letters`` on ``qubits``."""
        axis = self.pull_back(letters, qubits)
        for letter, qubit in zip(letters, qubits, strict=True):
            images = self._images[qubit]
            for generator in images:
                if letter not in ("I", generator):
                    for _ in range(quarters % 4):
                        images[generator] = axis.times(images[generator], power=1)
