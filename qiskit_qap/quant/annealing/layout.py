"""A batch of QUBOs as one Ising problem on a chip's tiles, and its reads as states again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import dimod
import numpy as np

from qiskit_qap.quant.annealing.hardware import Chip
from qiskit_qap.quant.annealing.tiling import Tile
from qiskit_qap.quant.arrays import Mask, States
from qiskit_qap.support import Floats

# Keeps a sum of couplings within its limit, in whichever order the solver adds them.
_ROUNDING = 1 + 1e-9


def to_ising(qubos: Floats) -> tuple[Floats, Floats]:
    """``h`` and a symmetric ``J`` with ``x^T A x = const + h s + sum(J[i, j] s[i] s[j], i < j)``."""
    symmetric = (qubos + qubos.transpose(0, 2, 1)) / 2
    return symmetric.sum(axis=2) / 2, symmetric * (1 - np.eye(qubos.shape[1])) / 2


class Layout:
    """Index arrays over the qubits and couplers of all tiles, in the order of the tiles.

    Attributes:
        tiles: The embeddings.
        chains: How many bits of each tile take more than one qubit.
    """

    def __init__(self, tiles: Sequence[Tile], mask: Mask, chip: Chip) -> None:
        self.tiles, self._bits, self._chip = tiles, len(mask), chip
        self._labels: list[Any] = [qubit for tile in tiles for chain in tile for qubit in chain]
        self._lengths = np.array([len(chain) for tile in tiles for chain in tile])
        self._starts = np.concatenate([[0], self._lengths.cumsum()])
        self.chains = (self._lengths > 1).reshape(len(tiles), -1).sum(axis=1)
        self._tile, self._bit = np.divmod(np.arange(len(self._lengths)).repeat(self._lengths), self._bits)

        index = {label: position for position, label in enumerate(self._labels)}
        pairs = sorted(
            (index[p], index[q]) for p in index for q in chip.graph[p] if index.get(q, -1) > index[p]
        )
        first, second = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        used = (self._tile[first] == self._tile[second]) & mask[self._bit[first], self._bit[second]]
        self._first, self._second = first[used], second[used]
        self._terms = self._tile[self._first], self._bit[self._first], self._bit[self._second]
        _, term, parallel = np.unique(self._terms, axis=1, return_inverse=True, return_counts=True)
        self._parallel = parallel[term]

        position = {pair: at for at, pair in enumerate(zip(self._first, self._second, strict=True))}
        members = [
            (group, position[pair])
            for group, (couplers, _) in enumerate(chip.groups)
            for p, q in couplers
            if (pair := tuple(sorted((index.get(p, -1), index.get(q, -1))))) in position
        ]
        self._members = np.array(members, dtype=np.intp).reshape(-1, 2).T
        self._group_ranges = np.array([limits for _, limits in chip.groups]).reshape(-1, 2).T

    def embed(self, qubos: Floats, chain_strength: float) -> dimod.BinaryQuadraticModel:
        """One QUBO on each of the first tiles, each scaled on its own to fill the hardware's ranges."""
        h, J = to_ising(qubos)
        qubits = self._starts[len(qubos) * self._bits]
        couplers = np.searchsorted(self._first, qubits)
        tile, bit = self._tile[:qubits], self._bit[:qubits]
        owner, row, column = (part[:couplers] for part in self._terms)
        # The typical pull of a bit's couplings, which its chain must withstand.
        pull = np.sqrt((J**2).sum(axis=(1, 2)) / self._bits)
        fields = h[tile, bit] / self._lengths[tile * self._bits + bit]
        couplings = np.where(
            row == column, -chain_strength * pull[owner], J[owner, row, column] / self._parallel[:couplers]
        )
        h_range = self._chip.h_range
        j_ranges = np.where(row[:, None] == column[:, None], self._chip.chain_range, self._chip.j_range).T
        # Each tile is divided by its load: how many times over its largest value fills the allowed range.
        load = np.full(len(qubos), np.finfo(float).tiny)
        np.maximum.at(load, tile, _load(fields, h_range))
        np.maximum.at(load, owner, _load(couplings, j_ranges))
        group, coupler = self._members[:, self._members[1] < couplers]
        sums = np.bincount(group, (couplings if self._chip.faithful else np.abs(couplings))[coupler])
        # All couplers of a group meet at one qubit, and so belong to one tile.
        np.maximum.at(load, owner[coupler], _ROUNDING * _load(sums[group], self._group_ranges[:, group]))
        quadratic = (
            self._first[:couplers],
            self._second[:couplers],
            np.clip(couplings / load[owner], *j_ranges),
        )
        return dimod.BinaryQuadraticModel.from_numpy_vectors(
            np.clip(fields / load[tile], *h_range),
            quadratic,
            0,
            dimod.SPIN,
            variable_order=self._labels[:qubits],
        )

    def unembed(self, qubit_reads: States, count: int) -> tuple[States, np.ndarray]:
        """The states ``[tile, read, bit]`` by majority vote, and how many chains broke, ``[tile, read]``."""
        chains = count * self._bits
        starts, lengths = self._starts[:chains], self._lengths[:chains]
        ones = np.add.reduceat(qubit_reads.astype(np.int32), starts, axis=1)
        votes = np.where(2 * ones == lengths, qubit_reads[:, starts], 2 * ones > lengths).astype(np.uint8)
        states = votes.reshape(len(votes), count, self._bits).transpose(1, 0, 2)
        broken = ((ones > 0) & (ones < lengths)).reshape(len(votes), count, self._bits)
        return states, broken.sum(axis=2).T


def _load(values: Floats, limits: Any) -> Floats:
    """How many times over each value fills its range."""
    return np.maximum(values / limits[0], values / limits[1])
