"""CompactQNN's view of a problem: numbered anew by a warm start, and written on the block of n - 1 items."""

from __future__ import annotations

from functools import cache

import numpy as np

from qiskit_qap.circuits.compact_readout import block_side
from qiskit_qap.circuits.decoding import best_assignments
from qiskit_qap.problems import ProblemBatch, normalise
from qiskit_qap.problems.normalisation import normalise_gradient
from qiskit_qap.support import Bits, Floats, Indices
from transpile_passes.layers import compatible_pairs

# Rounding errors must not settle ties, or another machine would decode a job under other numbers.
_GRID = 2.0**-24
# An exchange that loses half a unit of h counts 1/e as much as a free one.
_AFFINITY_DECAY = 2.0
# Couplings whose share of the objective's variance is below this stay faint.
_FAINT = 0.05


@cache
def corner_layout(n: int, corner: int) -> tuple[Bits, Bits]:
    """Which qubits belong to the block's last ``corner`` items and places, and which couplings touch them."""
    m = block_side(n)
    late = np.arange(m) >= m - corner
    qubits = np.outer(late, late).ravel()
    return qubits, qubits[_pairs(m)].sum(axis=1) > 0


def encode_compactly(problems: ProblemBatch, corner: int) -> Floats:
    """``[problem, feature]``, in the order that :class:`CompactQNN` documents."""
    n, m, count = problems.size, block_side(problems.size), len(problems)
    h, W = normalise(problems)
    places, items = warm_start(h.reshape(count, n, n))
    vertices = (places[:, :, None] * n + items[:, None]).reshape(count, -1)
    h = np.take_along_axis(h, vertices, axis=1)

    slopes, offsets = _completion(n)
    own = vertices.argsort(axis=1)
    into_block = _coupling_gain(h, n)[:, None] * (slopes[own].mT @ W)
    quadratic = into_block @ slopes[own]
    # A bit equals its square. Conflicting bits are never both 1, so their couplings can go.
    linear = 2 * (into_block @ offsets[own][..., None])[..., 0] + quadratic.diagonal(axis1=1, axis2=2)
    qubits, couplings = corner_layout(n, corner)
    first, second = _pairs(m)[couplings].T
    block = h.reshape(count, n, n)[:, :m, :m].reshape(count, -1)
    numbers = places.argsort(axis=1), items.argsort(axis=1)
    return np.hstack([h @ slopes, block, linear[:, qubits], quadratic[:, first, second], *numbers])


def compact_gradient(problems: ProblemBatch, upstream: Floats, corner: int) -> Floats:
    """The gradient over K of ``sum(upstream * encode_compactly(problems))``, under the present numbering."""
    n, m, count = problems.size, block_side(problems.size), len(problems)
    h, W = normalise(problems)
    places, items = warm_start(h.reshape(count, n, n))
    own = (places[:, :, None] * n + items[:, None]).reshape(count, -1).argsort(axis=1)
    (slopes, offsets), (qubits, couplings) = _completion(n), corner_layout(n, corner)
    ends = np.cumsum([m * m, m * m, qubits.sum(), couplings.sum()])
    of_f, of_block, of_corner, of_couplings, _ = np.split(upstream, ends, axis=1)

    of_h, of_quadratic = (of_f @ slopes.T).reshape(count, n, n), np.zeros((count, m * m, m * m))
    of_h[:, :m, :m] += of_block.reshape(count, m, m)
    of_quadratic[:, *_pairs(m)[couplings].T] = of_couplings
    of_quadratic[:, qubits, qubits] = of_corner
    of_linear = of_quadratic.diagonal(axis1=1, axis2=2)[..., None]
    of_W = slopes[own] @ (of_quadratic @ slopes[own].mT + 2 * of_linear * offsets[own][:, None])
    gain = _coupling_gain(h, n)
    through_gain = (of_W * W).sum(axis=(1, 2))[:, None] * gain**3 * 4 / n**2 * h
    of_h = np.take_along_axis(of_h.reshape(count, -1), own, axis=1) + through_gain
    return normalise_gradient(problems, of_h, gain[:, None] * of_W)


def warm_start(h: Floats) -> tuple[Indices, Indices]:
    """The places and the items of the best assignment by ``h[problem, place, item]``, pair by pair.

    Pairs that could exchange their places at little loss come last, where the circuit does most. The very
    last has the cheapest exchanges of all, and each one before it the cheapest with those that follow.
    """
    h = np.rint(h / _GRID) * _GRID
    rows, n = np.arange(len(h)), h.shape[1]
    places = best_assignments(h)
    crossed = h[rows[:, None], places]
    own = crossed.diagonal(axis1=1, axis2=2)
    loss = own[:, :, None] + own[:, None] - crossed - crossed.mT
    affinity = np.rint(np.exp(-_AFFINITY_DECAY * loss) / _GRID)

    items, pull = np.empty((len(h), n), dtype=np.intp), np.zeros((len(h), n))
    for position in reversed(range(n)):
        items[:, position] = chosen = (affinity.sum(axis=2) if position == n - 1 else pull).argmax(axis=1)
        pull += affinity[rows, chosen]
        pull[rows, chosen] = -np.inf
    return np.take_along_axis(places, items, axis=1), items


def _coupling_gain(h: Floats, n: int) -> Floats:
    """``[problem, 1]``: brings W to one strength, since a single cost layer has one best angle."""
    share_of_h = 4 / n**2 * (h**2).sum(axis=1, keepdims=True)
    return 1 / np.sqrt(1 - share_of_h + _FAINT)


@cache
def _completion(n: int) -> tuple[Floats, Floats]:
    """``slopes[vertex, qubit]`` and ``offsets[vertex]``, which turn a permutation's block into all its bits.

    The last item's are 1 minus each place's sum, the last place's are 1 minus each item's sum, and their
    common one is the block's sum minus (n - 2).
    """
    lines = np.vstack([np.eye(n - 1, block_side(n)), -np.ones(block_side(n))])
    offsets = np.zeros((n, n))
    offsets[-1] = offsets[:, -1] = 1
    offsets[-1, -1] = 2 - n
    return np.kron(lines, lines).astype(np.float64), offsets.ravel()


@cache
def _pairs(m: int) -> Indices:
    return np.array(compatible_pairs(m), dtype=np.intp).reshape(-1, 2)
