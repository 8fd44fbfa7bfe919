"""One sweep of Metropolis's method over exchanges of two items.

It raises the normalised objective ``f(x) = h @ x + x @ W @ x``, where x marks a permutation's vertices
``place * n + item``. An exchange drops the vertices c and d and takes a and b. W is symmetric, and zero
between vertices that share an item or a place, so f changes by

    h[a] + h[b] - h[c] - h[d] + 2 (W[a, b] + W[c, d])
    + 2 * sum over v in x of (W[a, v] + W[b, v] - W[c, v] - W[d, v]).
"""

from qiskit_qap.support import Floats, Indices
from qiskit_qap.support.jit import jit


@jit()
def sweep(h: Floats, W: Floats, orders: Indices, allowances: Floats, assignments: Indices) -> None:
    """Try each pair of items once, and exchange them in ``assignments`` unless f falls by the allowance.

    ``orders[problem, shot]`` lists the items in the order in which they take their turns, and
    ``allowances[problem, shot]`` has an entry for each pair.
    """
    problems, shots, n = assignments.shape
    for k in range(problems):
        for shot in range(shots):
            places, order, pair = assignments[k, shot], orders[k, shot], 0
            for turn in range(n):
                for later in range(turn + 1, n):
                    i, j = order[turn], order[later]
                    a, b, c, d = places[j] * n + i, places[i] * n + j, places[i] * n + i, places[j] * n + j
                    coupled = W[k, a, b] + W[k, c, d]
                    for item in range(n):
                        v = places[item] * n + item
                        coupled += W[k, a, v] + W[k, b, v] - W[k, c, v] - W[k, d, v]
                    if h[k, a] + h[k, b] - h[k, c] - h[k, d] + 2 * coupled > -allowances[k, shot, pair]:
                        places[i], places[j] = places[j], places[i]
                    pair += 1
