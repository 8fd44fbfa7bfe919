"""The lowest states of small QUBOs, found exactly: every state is either scored or bounded.

A state x is split into its low bits t, the tail, and its high bits h, the head. Its energy is then

    x^T A x = t^T A t + h^T A h + sum over the set bits b of h of cross[b, t],

where ``cross[b, t]`` adds up the couplings between the bit b and the set bits of t. One row holds the first
and the last term for all tails. Flipping a bit of the head changes that row by one vector addition, so the
heads are visited in Gray order. A head's floor is a lower bound on its row, and lets most rows be skipped.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qiskit_qap.quant.arrays import States, as_qubos, to_digits
from qiskit_qap.support import Floats, check_count
from qiskit_qap.support.jit import jit

#: Each further bit doubles the time, and 30 bits take about a second for each QUBO.
MAX_BITS = 30


def exhaustive_search(qubos: ArrayLike, *, count: int = 1) -> tuple[States, Floats]:
    """The ``count`` states with the lowest ``x^T A x``, for each matrix A of a batch.

    Args:
        qubos: ``[batch, bits, bits]``. The matrices need not be symmetric.
        count: How many states to return, at most ``2**bits``.

    Returns:
        The states ``[batch, count, bits]`` and their energies ``[batch, count]``, lowest first.

    Raises:
        ValueError: If the matrices have another shape, or too many bits.

    Example:
        >>> states, energies = exhaustive_search([[[-1, 3], [0, -2]]], count=2)
        >>> states.tolist(), energies.tolist()
        ([[[0, 1], [1, 0]]], [[-2.0, -1.0]])
    """
    matrices = np.ascontiguousarray(as_qubos(qubos))
    bits = matrices.shape[1]
    if bits > MAX_BITS:
        raise ValueError(f"Exhaustive search takes up to {MAX_BITS} bits, not {bits}. Use a sampler.")
    count = min(check_count("count", count), 2**bits)
    codes = np.zeros((len(matrices), count), dtype=np.int64)
    lowest = np.full((len(matrices), count), np.inf)
    _search(matrices, codes, lowest)
    return to_digits(codes, bits)[..., ::-1], lowest


@jit()
def _search(qubos: Floats, codes: NDArray[np.int64], lowest: Floats) -> None:
    """Write each QUBO's lowest states into its row of ``codes``, and their energies into ``lowest``."""
    bits = qubos.shape[1]
    tail_bits = min(bits, max(5, bits // 2))
    head_bits = bits - tail_bits
    row, heads = np.empty(1 << tail_bits), np.empty(1 << head_bits)
    cross, floors = np.empty((head_bits, len(row))), np.empty(len(heads))
    for index in range(len(qubos)):
        qubo = qubos[index]
        _list_energies(qubo, 0, tail_bits, row)
        _list_energies(qubo, tail_bits, head_bits, heads)
        floors[0] = row.min()
        for bit in range(head_bits):
            _list_couplings(qubo, tail_bits + bit, 0, tail_bits, 0.0, cross[bit])
            least = np.minimum(
                qubo[tail_bits + bit, :tail_bits] + qubo[:tail_bits, tail_bits + bit], 0.0
            ).sum()
            for head in range(1 << bit):
                floors[head | 1 << bit] = floors[head] + least
        _scan(row, heads, cross, floors, codes[index], lowest[index])


@jit()
def _scan(
    row: Floats, heads: Floats, cross: Floats, floors: Floats, codes: NDArray[np.int64], best: Floats
) -> None:
    """Visit the heads in Gray order from the most promising, and pass over those whose floor is too high."""
    first, head_in_row = int((heads + floors).argmin()), 0
    for step in range(len(heads)):
        head = first ^ step ^ step >> 1
        limit = best[-1] - heads[head]
        if floors[head] >= limit:
            continue
        for bit in range(len(cross)):
            if (head ^ head_in_row) >> bit & 1:
                sign = 1.0 if head >> bit & 1 else -1.0
                for tail in range(len(row)):
                    row[tail] += sign * cross[bit, tail]
        head_in_row, hits = head, 0
        for tail in range(len(row)):  # Free of branches, so that it is vectorised.
            hits += row[tail] < limit
        if hits:
            _keep_lowest(row, heads[head], head * len(row), codes, best)


@jit()
def _list_energies(qubo: Floats, first: int, width: int, out: Floats) -> None:
    """The energies of all states of the ``width`` bits from ``first``, with the other bits at 0."""
    out[0] = 0.0
    for bit in range(width):
        half = 1 << bit
        upper = out[half : 2 * half]
        _list_couplings(qubo, first + bit, first, bit, qubo[first + bit, first + bit], upper)
        for state in range(half):
            upper[state] += out[state]


@jit()
def _list_couplings(qubo: Floats, bit: int, first: int, width: int, start: float, out: Floats) -> None:
    """``start`` plus the couplings of ``bit`` to each state of the ``width`` bits from ``first``."""
    out[0] = start
    for other in range(width):
        half, coupling = 1 << other, qubo[bit, first + other] + qubo[first + other, bit]
        upper = out[half : 2 * half]
        for state in range(half):
            upper[state] = out[state] + coupling


@jit()
def _keep_lowest(row: Floats, offset: float, prefix: int, codes: NDArray[np.int64], best: Floats) -> None:
    """Insert the states of ``row`` that belong in the sorted list ``best``."""
    worst = best[-1]
    for tail in range(len(row)):
        energy = row[tail] + offset
        if energy < worst:
            place = len(best) - 1
            while place > 0 and best[place - 1] > energy:
                best[place], codes[place] = best[place - 1], codes[place - 1]
                place -= 1
            best[place], codes[place] = energy, prefix | tail
            worst = best[-1]
