"""The arrays behind point sets, NetworkX graphs, dimod models and Ising operators."""

from __future__ import annotations

import math
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.problems.metrics import MAX_CITIES, euclidean
from qiskit_qap.support import Floats

if TYPE_CHECKING:
    from dimod import BinaryQuadraticModel
    from qiskit.quantum_info import SparsePauliOp

_MOST_PAULI_BYTES = 10**9


def edge_lengths(first: Floats, second: Floats, bandwidth: float | None) -> tuple[Floats, Floats, float]:
    """The distances within each of two point sets, and the bandwidth with which they are compared."""
    lengths, other_lengths = (euclidean(points[:, None], points[None]) for points in (first, second))
    if bandwidth is None:
        bandwidth = lengths.sum() / (5 * len(first) * (len(first) - 1)) if lengths.any() else 1.0
    if not 0 < bandwidth < math.inf:
        raise ValueError(f"bandwidth must be a positive number, not {bandwidth!r}.")
    return lengths, other_lengths, float(bandwidth)


def affinity(lengths: Floats, other_lengths: Floats, bandwidth: float) -> Floats:
    """What two edges score together: 1 if they are equally long, and 1/e if they differ by the bandwidth."""
    return np.exp(-(((other_lengths - lengths) / bandwidth) ** 2))


def edge_affinities(first: Floats, second: Floats, bandwidth: float | None) -> Floats:
    """The K that compares every edge of one point set with every edge of another."""
    items, places = len(first), len(second)
    lengths, other_lengths, bandwidth = edge_lengths(first, second, bandwidth)
    K = affinity(lengths[None, :, None, :], other_lengths[:, None, :, None], bandwidth)
    K[conflicts(places, items)] = 0
    return K.reshape(items * places, items * places)


def graph_matrix(graph: Any, weight: str | None, for_matrices: str, **options: Any) -> Floats:
    """``networkx.to_numpy_array`` with these ``options``, but a missing weight is refused and not read as 1.

    ``for_matrices`` is the call to suggest to someone who passed a matrix.
    """
    import networkx as nx

    if not isinstance(graph, nx.Graph):
        raise ValueError(
            f"Expected a NetworkX graph, not {type(graph).__name__}. For matrices, use {for_matrices}."
        )
    if len(graph) > MAX_CITIES:
        raise ValueError(f"A graph may have {MAX_CITIES:,} nodes at most, but this one has {len(graph):,}.")
    edges = graph.edges(data=True)
    numeric = {key for *_, data in edges for key, value in data.items() if isinstance(value, Number)}
    for start, end, data in edges if weight is not None else ():
        # Under the default name, a graph whose edges hold no numbers is simply unweighted.
        if not isinstance(data.get(weight), Number) and (numeric or weight != "weight" or weight in data):
            raise ValueError(
                f"The edge from {start!r} to {end!r} has no number under {weight!r}. The graph's edges have "
                f"numbers under {sorted(map(str, numeric))}. Give weight= a name that all edges have, or "
                "None to count each edge as 1."
            )
    return nx.to_numpy_array(graph, weight=weight, **options)


class Qubo(NamedTuple):
    """``linear @ x + x @ couplings @ x + offset``. The couplings lie above the diagonal."""

    linear: Floats
    couplings: Floats
    offset: float


def penalised_qubo(costs: Floats, penalty: float | None, *, partial: bool = False) -> Qubo:
    """``costs[place, item, place, item]``, plus a penalty unless the chosen pairs are an assignment."""
    places, items = costs.shape[:2]
    count = places * items
    clashes = conflicts(places, items).reshape(count, count)
    costs = costs.reshape(count, count)
    couplings = np.where(clashes, 0, costs + costs.T)
    if penalty is None:
        # One flip changes the cost by less than this, and some flip always saves a whole penalty.
        penalty = 1.01 * (np.abs(costs.diagonal()) + np.abs(couplings).sum(axis=1)).max() or 1.0
    if not 0 <= penalty < math.inf:
        raise ValueError(f"penalty must be 0 or a positive number, not {penalty!r}.")
    reward = 0 if partial else penalty
    couplings = np.triu(couplings + 2 * penalty * clashes, 1)
    return Qubo(costs.diagonal() - reward, couplings, reward * min(items, places))


def as_bqm(qubo: Qubo, items: int) -> BinaryQuadraticModel:
    """The QUBO over the variables ``(item, place)``."""
    import dimod

    rows, columns = qubo.couplings.nonzero()
    return dimod.BinaryQuadraticModel.from_numpy_vectors(
        qubo.linear,
        (rows, columns, qubo.couplings[rows, columns]),
        qubo.offset,
        dimod.BINARY,
        variable_order=[(pair % items, pair // items) for pair in range(len(qubo.linear))],
    )


def as_ising(qubo: Qubo) -> tuple[SparsePauliOp, float]:
    """The operator and the offset that ``x = (1 - Z) / 2`` gives."""
    from qiskit.quantum_info import PauliList, SparsePauliOp

    linear, couplings, offset = qubo
    weights = couplings / 4
    np.fill_diagonal(weights, -linear / 2 - weights.sum(axis=0) - weights.sum(axis=1))
    offset = float(offset + linear.sum() / 2 + couplings.sum() / 4)
    rows, columns = weights.nonzero()
    if (needed := 2 * len(rows) * len(linear)) > _MOST_PAULI_BYTES:
        raise MemoryError(
            f"{len(rows):,} Pauli terms on {len(linear):,} qubits would take {needed / 1e9:,.1f} GB. "
            "Use to_bqm, which is sparse."
        )
    if not len(rows):
        return SparsePauliOp("I" * len(linear), 0), offset
    z = np.zeros((len(rows), len(linear)), dtype=bool)
    z[np.arange(len(rows)), rows] = z[np.arange(len(rows)), columns] = True
    paulis = PauliList.from_symplectic(z, np.zeros_like(z))
    return SparsePauliOp(paulis, weights[rows, columns], ignore_pauli_phase=True, copy=False), offset


def conflicts(places: int, items: int) -> NDArray[np.bool_]:
    """``[place, item, place, item]``: True where the two pairs share the item or the place, or both."""
    return np.eye(places, dtype=bool)[:, None, :, None] | np.eye(items, dtype=bool)[None, :, None, :]
