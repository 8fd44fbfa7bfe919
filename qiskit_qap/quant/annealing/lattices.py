"""D-Wave's three topologies: small pieces of them, and where such a piece fits in a whole chip."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import dwave.graphs as graphs
import networkx as nx
import numpy as np

from qiskit_qap.quant.arrays import Mask

#: For each topology: its graph of a given size, its smallest size, and the shifts of a piece within a chip.
TOPOLOGIES: dict[str, tuple[Callable, int, Callable]] = {
    "chimera": (graphs.chimera_graph, 1, graphs.chimera_sublattice_mappings),
    "pegasus": (graphs.pegasus_graph, 2, graphs.pegasus_sublattice_mappings),
    "zephyr": (graphs.zephyr_graph, 1, graphs.zephyr_sublattice_mappings),
}


def lattices(topology: str, qubits: int) -> Iterator[nx.Graph]:
    """Ever larger flawless graphs of a topology, from the first with at least ``qubits`` qubits."""
    build, smallest, _ = TOPOLOGIES[topology]
    return (graph for graph in map(build, itertools.count(smallest)) if len(graph) >= qubits)


def shifts(lattice: nx.Graph, chip: nx.Graph) -> Iterator[Callable]:
    """Each way to lay ``lattice`` on ``chip``, as a map of qubits. Missing qubits are not considered."""
    return TOPOLOGIES[chip.graph["family"]][2](lattice, chip)


def native_couplings(topology: str, bits: int) -> Mask:
    """The couplers among ``bits`` qubits of a topology."""
    if topology == "chimera":
        lattice = next(lattices(topology, max(bits, 32)))
        return nx.to_numpy_array(lattice, sorted(lattice)[:bits], dtype=bool)
    lattice = next(lattices(topology, 2 * bits))
    adjacency = nx.to_numpy_array(lattice, sorted(lattice), dtype=np.int64)
    pieces = (_grow(adjacency, start, bits) for start in range(len(adjacency)))
    return max((adjacency[np.ix_(piece, piece)] for piece in pieces), key=np.sum).astype(bool)


def _grow(adjacency: np.ndarray, start: int, size: int) -> list[int]:
    """Keep adding the qubit with the most couplers to those already chosen."""
    piece = [start]
    while len(piece) < size:
        links = adjacency[piece].sum(axis=0)
        links[piece] = -1
        piece.append(int(links.argmax()))
    return piece
