"""What a circuit's qubits say about an assignment."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import factorial, isqrt
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from qiskit_qap.circuits.decoding import decode_matchings, decode_nearest
from qiskit_qap.problems import permutations
from qiskit_qap.support import Bits, Floats, Indices, Seed

if TYPE_CHECKING:
    from qiskit.circuit import QuantumCircuit

#: The n*n marginals in vertex order, or the probability of each of ``permutations(n)``.
Output = Literal["marginals", "permutations"]


@dataclass(frozen=True)
class Readout:
    """Qubit ``a*n + i`` says whether item i goes to place a. Each shot is repaired to a nearest permutation.

    The runtime *observes* the first ``width`` qubits: their marginals, or the probabilities of some bit
    strings. Only the readout knows what those mean, and it may consult each problem's features.
    """

    size: int

    @property
    def width(self) -> int:
        """How many of the first qubits are measured."""
        return self.size**2

    def check_circuit(self, circuit: QuantumCircuit) -> None:
        """Raise unless this readout can be added to ``circuit``."""
        if circuit.num_qubits < self.width:
            raise ValueError(f"Size {self.size} needs {self.width} qubits, not {circuit.num_qubits}.")
        if circuit.num_clbits:
            raise ValueError("A model's circuit must have no classical bits: measurements are added later.")

    def bits(self, assignments: Indices) -> Bits:
        """``[row, qubit]``: the bits that stand for ``assignments[row, item]``."""
        return one_hot(assignments)

    def count(self, output: Output) -> int:
        """How many numbers ``output`` holds."""
        if output not in ("marginals", "permutations"):
            raise ValueError(f"output must be 'marginals' or 'permutations', not {output!r}.")
        return factorial(self.size) if output == "permutations" else self.size**2

    def outcomes(self, output: Output) -> Bits | None:
        """The bit strings that must be observed for ``output``, or ``None`` for the qubits' marginals."""
        self.count(output)
        return self.bits(permutations(self.size)) if output == "permutations" else None

    def outputs(self, observed: Floats, features: Floats, output: Output) -> Floats:
        """``[row, output]``, an affine function of ``observed[row, observation]``."""
        return observed

    def pull_back(self, upstream: Floats, features: Floats, output: Output) -> Floats:
        """The transpose of :meth:`outputs`: from ``[row, k, output]`` to ``[row, k, observation]``."""
        return upstream

    def decode(self, bits: Bits, features: Floats, seed: Seed, *, repair: bool) -> tuple[Indices, Bits]:
        """Assignments ``[row, shot, item]``, and which to keep. The arguments are :meth:`check_flags`'s."""
        vertices, agree = self.check_flags(bits, repair=repair)
        return decode_nearest(vertices, seed=seed), np.ones_like(agree)

    def decode_corrected(
        self, bits: Bits, features: Floats, seed: Seed, errors: Floats, tiles: Indices
    ) -> tuple[Indices, Bits]:
        """As :meth:`decode` with ``repair``, given the ``tiles[row, shot]`` and their readout errors.

        Those are ``[tile, bit, true value, value read]``.

        :meta private:
        """
        return self.decode(bits, features, seed, repair=True)

    def flags_agree(self, bits: Bits) -> Bits | None:
        """``[row, shot]``, false where the flags show an error, or ``None`` if none were measured."""
        return self.check_flags(bits)[1] if bits.shape[2] > self.width else None

    def check_flags(self, bits: Bits, *, repair: bool = False) -> tuple[Bits, Bits]:
        """The vertices of ``bits[row, shot, bit]``, and whether the compiler's flags after them agree.

        Flag i is the parity of item i's vertices, and flag n + a that of place a's. Together they form a code
        of distance 3: a wrong vertex upsets one item and one place, and a wrong flag only itself. With
        ``repair``, a shot that one wrong bit explains is put right and passes.
        """
        n, vertices, flags = isqrt(self.width), bits[..., : self.width], bits[..., self.width :]
        if not flags.size:
            return vertices, np.ones(bits.shape[:2], dtype=np.bool_)
        grid = vertices.reshape(*bits.shape[:2], n, n)
        items = np.logical_xor.reduce(grid, axis=2) ^ flags[..., :n]
        places = np.logical_xor.reduce(grid, axis=3) ^ flags[..., n:]
        agree = (items.sum(axis=2) <= repair) & (places.sum(axis=2) <= repair)
        wrong = places[..., :, None] & items[..., None, :] & agree[..., None, None]
        return (grid ^ wrong).reshape(vertices.shape), agree

    def read(self, shots: Any, qubits: int) -> Bits:
        """``[shot, bit]`` from a ``BitArray`` or counts of a circuit that has ``qubits`` before compiling."""
        from qiskit.primitives import BitArray

        if isinstance(shots, Mapping):
            # Counts put a space between registers, and give their width only through their keys.
            counts = {str(key).replace(" ", ""): count for key, count in shots.items()}
            if len(set(map(len, counts))) != 1 or set("".join(counts)) - {"0", "1"}:
                raise ValueError("The counts' keys must be strings of 0 and 1, all of one length.")
            shots = BitArray.from_counts(counts, len(next(iter(counts))))
        if not isinstance(shots, BitArray) or shots.size != 1:
            raise ValueError("Expected one circuit's counts or BitArray, such as result[0].join_data().")
        bits = shots.to_bool_array(order="little").reshape(-1, shots.num_bits)
        flagged = self.width + 2 * isqrt(self.width)
        if shots.num_bits not in (self.width, qubits, flagged):
            raise ValueError(
                f"Size {self.size} is read from {self.width} bits, or {flagged} with flags, not from "
                f"{shots.num_bits}. Measure the circuit before you compile it."
            )
        return bits[:, : self.width] if shots.num_bits == qubits else bits


class MatchingReadout(Readout):
    """For a circuit that stays within the partial matchings, and whose first features are the field h."""

    def decode(self, bits: Bits, features: Floats, seed: Seed, *, repair: bool) -> tuple[Indices, Bits]:
        vertices, agree = self.check_flags(bits, repair=repair)
        return decode_matchings(vertices, features[:, : self.width], flags_agree=agree)


def one_hot(assignments: Indices) -> Bits:
    """``[..., vertex]`` from ``[..., item]``."""
    places = np.arange(assignments.shape[-1])
    return (assignments[..., None, :] == places[:, None]).reshape(*assignments.shape[:-1], -1)
