"""Bit strings of any width, packed into 64-bit words, and looking them up."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.kernels import label_search as kernels
from qiskit_qap.support import Bits, Indices

Labels = NDArray[np.uint64]


def words_for(width: int) -> int:
    return max(1, -(-width // 64))


def label_of(qubits: Iterable[int], words: int) -> Labels:
    """The bit string in which these qubits read 1."""
    return np.frombuffer(bytearray(sum(1 << qubit for qubit in qubits).to_bytes(8 * words, "little")), "<u8")


def pack(bits: Bits, words: int) -> Labels:
    """``[row, word]`` from ``[row, qubit]``."""
    packed = np.zeros((len(bits), 8 * words), dtype=np.uint8)
    packed[:, : -(-bits.shape[1] // 8)] = np.packbits(bits, axis=1, bitorder="little")
    return packed.view("<u8")


def unpack(labels: Labels | Indices, width: int) -> Bits:
    """``[..., qubit]`` from ``[..., word]``."""
    return np.unpackbits(labels.view(np.uint8), axis=-1, count=width, bitorder="little").view(bool)


def find(labels: Labels, wanted: Labels) -> Indices:
    """The last row of ``labels`` that equals each of ``wanted``, or -1."""
    return kernels.find(kernels.index(labels), labels, wanted)


def members_of(labels: Labels, width: int) -> NDArray[Any]:
    """For each row, how many qubits read 1, and then those qubits."""
    most = int(np.bitwise_count(labels).sum(axis=1).max())
    members = np.zeros((len(labels), 1 + most), dtype=np.min_scalar_type(width))
    kernels.list_members(labels, members)
    return members


class GrowingLabels:
    """A list of bit strings that is searched by a few of its qubits, flipped and extended."""

    def __init__(self, width: int, ones: Iterable[int]) -> None:
        self.words, self.count = words_for(width), 0
        self._labels = np.zeros((0, self.words), dtype=np.uint64)
        self._columns = np.zeros((width, 0), dtype=np.uint64)
        self.extend(label_of(ones, self.words)[None])

    @property
    def labels(self) -> Labels:
        return self._labels[: self.count]

    def take(self, rows: NDArray[np.uint32]) -> Labels:
        return self._labels.take(rows, axis=0)

    def select(self, ones: Iterable[int], zeros: Iterable[int]) -> NDArray[np.uint32]:
        """The rows that read 1 on ``ones`` and 0 on ``zeros``."""
        return kernels.select(
            self._columns, self.count, np.fromiter(ones, np.intp), np.fromiter(zeros, np.intp)
        )

    def flip(self, qubit: int, ones: Iterable[int], zeros: Iterable[int]) -> None:
        kernels.flip(self._labels, self._columns, self.select(ones, zeros), qubit)

    def extend(self, labels: Labels) -> None:
        start, self.count = self.count, self.count + len(labels)
        if self.count > len(self._labels):
            more = (self.count * 3 // 2 - len(self._labels)) // 64 + 1
            self._labels = np.pad(self._labels, ((0, 64 * more), (0, 0)))
            self._columns = np.pad(self._columns, ((0, 0), (0, more)))
        self._labels[start : self.count] = labels
        kernels.transpose(self._labels, self._columns, start, self.count)
