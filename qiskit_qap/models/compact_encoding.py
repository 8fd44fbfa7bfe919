"""CompactQNN's view of a problem: numbered anew by a warm start, and written on the block of n - 1 items."""

from __future__ import annotations

from functools import cache

import numpy as np

from qiskit_qap.circuits.compact_readout import block_side, renumbered_vertices
from qiskit_qap.circuits.decoding import best_assignments
from qiskit_qap.models.matching_qnn import coupled_vertices
from qiskit_qap.problems import ProblemBatch, normalise
from qiskit_qap.problems.normalisation import normalise_gradient
from qiskit_qap.support import Bits, Floats, Indices

# The warm start rounds its scores to multiples of this. If rounding errors could settle a tie, another
# machine might number a problem otherwise, and so misread the shots of a job.
_GRID = 2.0**-24
# Two pairs whose exchange of places loses L of h have the affinity exp(-2 L).
_AFFINITY_DECAY = 2.0
# Added to W's share of the objective's variance before W is scaled up, so that a negligible W stays small.
_SMALLEST_VARIANCE_SHARE = 0.05


@cache
def corner_layout(n: int, corner: int) -> tuple[Bits, Bits]:
    """Which qubits belong to the block's last ``corner`` items and places, and which couplings touch them."""
    m = block_side(n)
    late = np.arange(m) >= m - corner
    qubits = np.outer(late, late).ravel()
    return qubits, np.logical_or(*qubits[coupled_vertices(m)])


def encode_compactly(problems: ProblemBatch, corner: int) -> Floats:
    """``[problem, feature]``, in the order that :class:`CompactQNN` documents.

    A permutation's bits are x = S y + o, for the bits y of its block. So h's objective has the coefficients
    f = h S, and W's is y (S^T W S) y + 2 (S^T W o) y plus a constant.
    """
    n, m, count = problems.size, block_side(problems.size), len(problems)
    h, W, places, items, vertices = _numbered_anew(problems)
    h, new_numbers = np.take_along_axis(h, vertices, axis=1), vertices.argsort(axis=1)
    S, offsets = _completion(n)
    into_block = _coupling_gain(h, n)[:, None] * (S[new_numbers].mT @ W)
    quadratic = into_block @ S[new_numbers]
    # A bit equals its square. Conflicting bits are never both 1, so their couplings can go.
    linear = 2 * (into_block @ offsets[new_numbers][..., None])[..., 0] + quadratic.diagonal(axis1=1, axis2=2)
    qubits, couplings = corner_layout(n, corner)
    first, second = coupled_vertices(m)[:, couplings]
    block = h.reshape(count, n, n)[:, :m, :m].reshape(count, -1)
    numbers = places.argsort(axis=1), items.argsort(axis=1)
    return np.hstack([h @ S, block, linear[:, qubits], quadratic[:, first, second], *numbers])


def compact_gradient(problems: ProblemBatch, upstream: Floats, corner: int) -> Floats:
    """The gradient over K of ``sum(upstream * encode_compactly(problems))``, under the present numbering."""
    n, m, count = problems.size, block_side(problems.size), len(problems)
    h, W, _, _, vertices = _numbered_anew(problems)
    new_numbers = vertices.argsort(axis=1)
    (S, offsets), (qubits, couplings) = _completion(n), corner_layout(n, corner)
    ends = np.cumsum([m * m, m * m, qubits.sum(), couplings.sum()])
    f_gradient, block_gradient, corner_gradient, coupling_gradient, _ = np.split(upstream, ends, axis=1)

    h_gradient, quadratic_gradient = (f_gradient @ S.T).reshape(count, n, n), np.zeros((count, m * m, m * m))
    h_gradient[:, :m, :m] += block_gradient.reshape(count, m, m)
    quadratic_gradient[:, *coupled_vertices(m)[:, couplings]] = coupling_gradient
    quadratic_gradient[:, qubits, qubits] = corner_gradient
    linear_gradient = quadratic_gradient.diagonal(axis1=1, axis2=2)[..., None]
    W_gradient = S[new_numbers] @ (
        quadratic_gradient @ S[new_numbers].mT + 2 * linear_gradient * offsets[new_numbers][:, None]
    )
    gain = _coupling_gain(h, n)
    through_gain = (W_gradient * W).sum(axis=(1, 2))[:, None] * gain**3 * 4 / n**2 * h
    h_gradient = np.take_along_axis(h_gradient.reshape(count, -1), new_numbers, axis=1) + through_gain
    return normalise_gradient(problems, h_gradient, gain[:, None] * W_gradient)


def _numbered_anew(problems: ProblemBatch) -> tuple[Floats, Floats, Indices, Indices, Indices]:
    """The normalised h and W, and the problem's own place, item and vertex for each new number.

    In the new numbering, the identity is the best assignment by h.
    Pairs that could exchange their places at little loss come last, where the circuit does most. The very
    last has the cheapest exchanges of all, and each one before it the cheapest with those that follow.
    """
    h, W = normalise(problems)
    rows, n = np.arange(len(h)), problems.size
    scores = np.rint(h.reshape(-1, n, n) / _GRID) * _GRID
    places = best_assignments(scores)
    crossed = scores[rows[:, None], places]
    own = crossed.diagonal(axis1=1, axis2=2)
    loss = own[:, :, None] + own[:, None] - crossed - crossed.mT
    affinity = np.rint(np.exp(-_AFFINITY_DECAY * loss) / _GRID)

    items, affinity_to_later = np.empty((len(h), n), dtype=np.intp), np.zeros((len(h), n))
    for position in reversed(range(n)):
        items[:, position] = chosen = (
            affinity.sum(axis=2) if position == n - 1 else affinity_to_later
        ).argmax(axis=1)
        affinity_to_later += affinity[rows, chosen]
        affinity_to_later[rows, chosen] = -np.inf
    places = np.take_along_axis(places, items, axis=1)
    return h, W, places, items, renumbered_vertices(places, items)


def _coupling_gain(h: Floats, n: int) -> Floats:
    """``[problem, 1]``: the factor that gives each W the same strength, so that one gamma suits them all."""
    share_of_h = 4 / n**2 * (h**2).sum(axis=1, keepdims=True)
    return 1 / np.sqrt(1 - share_of_h + _SMALLEST_VARIANCE_SHARE)


@cache
def _completion(n: int) -> tuple[Floats, Floats]:
    """The matrix S ``[vertex, qubit]`` and the offsets o that give a permutation's bits as S y + o.

    Here y is the block. The last item's bit at a place is 1 minus the block's sum over that place, and the
    last place's bit for an item likewise. The last item's bit at the last place is the sum of y minus n - 2.
    """
    lines = np.vstack([np.eye(n - 1, block_side(n)), -np.ones(block_side(n))])
    offsets = np.zeros((n, n))
    offsets[-1] = offsets[:, -1] = 1
    offsets[-1, -1] = 2 - n
    return np.kron(lines, lines).astype(np.float64), offsets.ravel()
