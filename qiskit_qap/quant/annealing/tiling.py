"""Disjoint copies of one QUBO's graph on a chip.

One embedding is found in a small flawless lattice and then shifted across the chip. Copies that touch a
missing qubit, a missing coupler or an earlier copy are skipped.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import minorminer
import networkx as nx
import numpy as np
from minorminer.subgraph import find_subgraph

from qiskit_qap.quant.annealing.lattices import TOPOLOGIES, lattices, shifts
from qiskit_qap.quant.arrays import Mask

#: For each bit, the qubits of its chain.
Tile = list[list[Any]]

_SEARCH_SECONDS = 10
_ATTEMPTS = 4


def find_tiles(mask: Mask, chip: nx.Graph) -> list[Tile]:
    """As many disjoint embeddings of ``mask`` as the shifts give, and at least one."""
    source = nx.from_numpy_array(np.triu(mask, 1), edge_attr=None)
    tiles = _shifted(source, chip) if source.number_of_edges() else _uncoupled(len(source), list(chip))
    tiles = tiles or _without_chains(source, chip) or _with_chains(source, chip, attempts=1)
    if not tiles:
        raise ValueError(
            f"A QUBO of {len(source)} bits and {source.number_of_edges()} couplings does not fit on the "
            f"sampler's working qubits. Use fewer bits, a sparser mask or a larger chip."
        )
    return tiles


def given_tiles(embeddings: Iterable[Mapping[Any, Any]], mask: Mask, chip: nx.Graph) -> list[Tile]:
    """A user's embeddings, whose variables stand for the bits in sorted order."""
    source = nx.from_numpy_array(np.triu(mask, 1), edge_attr=None)
    tiles = [[list(chains[variable]) for variable in sorted(chains)[: len(mask)]] for chains in embeddings]
    if not all(len(tile) == len(mask) and _is_intact(tile, source, chip) for tile in tiles):
        raise ValueError(
            f"The composite's embeddings do not hold a QUBO of {len(source)} bits with these "
            f"{source.number_of_edges()} couplings. Pass the QPU itself, and the tiles are found for you."
        )
    return tiles


def _uncoupled(bits: int, qubits: list[Any]) -> list[Tile]:
    starts = range(0, len(qubits) - bits + 1, bits)
    return [[[qubit] for qubit in qubits[start : start + bits]] for start in starts]


def _shifted(source: nx.Graph, chip: nx.Graph) -> list[Tile]:
    tiles, free = [], set(chip)
    for lattice, pattern in _patterns(source, chip):
        for shift in shifts(lattice, chip):
            tile = [[shift(qubit) for qubit in chain] for chain in pattern]
            qubits = {qubit for chain in tile for qubit in chain}
            if qubits <= free and _is_intact(tile, source, chip):
                tiles.append(tile)
                free -= qubits
    return tiles


def _patterns(source: nx.Graph, chip: nx.Graph) -> Iterator[tuple[nx.Graph, Tile]]:
    """Embeddings in small lattices, without chains if possible."""
    family = chip.graph.get("family")
    # Our lattices have the cells of D-Wave's real chips, which Ocean counts as 12 for Pegasus and else as 4.
    if family not in TOPOLOGIES or chip.graph["tile"] not in (4, 12):
        return

    def fitting(topology: str) -> Iterator[nx.Graph]:
        return itertools.takewhile(lambda graph: len(graph) <= len(chip), lattices(topology, len(source)))

    # Chimera cells lie in all three topologies, and in more positions than their own smallest lattices.
    for topology in dict.fromkeys(["chimera", family]):
        for lattice in itertools.islice(fitting(topology), 2):
            for pattern in _without_chains(source, lattice):
                yield lattice, pattern
                return
    for lattice in fitting(family):
        roomy = lattice.number_of_edges() >= 3 * source.number_of_edges()
        if roomy and (patterns := _with_chains(source, lattice, attempts=_ATTEMPTS)):
            # Where a missing qubit spoils one pattern, another may still fit.
            yield from ((lattice, pattern) for pattern in patterns)
            return


def _without_chains(source: nx.Graph, target: nx.Graph) -> list[Tile]:
    """One embedding with a single qubit for each bit, or none."""
    found = find_subgraph(source, target, timeout=_SEARCH_SECONDS, seed=0)
    return [[[found[bit]] for bit in source]] if found else []


def _with_chains(source: nx.Graph, target: nx.Graph, *, attempts: int) -> list[Tile]:
    """minorminer's embeddings from so many attempts, those with the fewest qubits first."""
    if len(source) > len(target) or source.number_of_edges() > target.number_of_edges():
        return []
    found = (
        minorminer.find_embedding(source, target, random_seed=seed, timeout=_SEARCH_SECONDS, tries=2)
        for seed in range(attempts)
    )
    tiles = [[chains[bit] for bit in source] for chains in found if chains]
    return sorted(tiles, key=lambda tile: sum(map(len, tile)))


def _is_intact(tile: Tile, source: nx.Graph, chip: nx.Graph) -> bool:
    """Whether working couplers hold each chain together and carry each coupling."""
    return all(len(chain) == 1 or nx.is_connected(chip.subgraph(chain)) for chain in tile) and all(
        any(chip.has_edge(p, q) for p in tile[i] for q in tile[j]) for i, j in source.edges
    )
