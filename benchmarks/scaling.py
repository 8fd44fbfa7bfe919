"""How the simulator scales with size, depth and batch, and how near it is to the machine's limits.

It takes a minute.
"""

import timeit

import numpy as np
from measuring import measure, show_time
from numba import njit
from peers import ours

from qiskit_qap import MatchingQNN, QapQNN
from qiskit_qap.simulator.exact.full import FullBasis
from qiskit_qap.simulator.exact.lowering import lower
from qiskit_qap.simulator.exact.program import Diagonal, RYLayer
from qiskit_qap.simulator.kernels import full
from qiskit_qap.simulator.kernels.vectors import LANES, load, store

# Textbook counts for one amplitude and one RY or diagonal:
# 6 in the forward pass, 12 to undo two states, 4 for the slope.
FLOPS = 6 + 12 + 4


def row(model, n, batch, base=None):
    measured = measure(ours, model, n, batch)
    seconds = measured.seconds * batch
    ratio = f"{seconds / base:.2f}" if base else ""
    cells = (model, n, batch, show_time(seconds), f"{measured.megabytes:,.0f} MB", ratio)
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    return seconds


@njit
def multiply_add(array, repeats):
    """Twelve independent chains, which keep every arithmetic unit busy."""
    a, b, c, d = load(array, 0), load(array, 1), load(array, 2), load(array, 3)
    e, f, g, h = load(array, 4), load(array, 5), load(array, 6), load(array, 7)
    i, j, k, m, x = load(array, 8), load(array, 9), load(array, 10), load(array, 11), load(array, 12)
    for _ in range(repeats):
        a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
        g, h, i, j, k, m = g * x + x, h * x + x, i * x + x, j * x + x, k * x + x, m * x + x
    store(array, 0, a + b + c + d + e + f + g + h + i + j + k + m)


def fastest(work):
    return min(timeit.repeat(work, number=1, repeat=5))


def limits(n, seconds):
    """The shares of one core's peak arithmetic, and of its memory traffic, that the paper's model reaches."""
    ansatz = QapQNN().ansatz(n)
    basis = FullBasis(lower(ansatz.circuit, ansatz.parameters))
    steps = basis.program.steps
    gates = sum(len(s.angles) if isinstance(s, RYLayer) else isinstance(s, Diagonal) for s in steps)
    flops = FLOPS * gates * basis.size / seconds
    registers, repeats = np.full((13, LANES), 0.5, dtype=np.float32), 10**7
    peak = 2 * 12 * LANES * repeats / fastest(lambda: multiply_add(registers, repeats))
    state = np.ones(2 * basis.size, dtype=np.float32)
    one_pass = fastest(lambda: np.negative(state, out=state))
    passes, sweeps = basis.passes.schedule
    whole = sum(
        np.isin(
            passes[a:b, 0], (full.RY_ON_LANES, full.RY_ON_ROWS, full.DIAGONAL, full.RZ_LAYER, full.REPEATED)
        ).any()
        for a, b in sweeps
    )
    # The forward pass sweeps one state, and the backward pass two.
    traffic = 3 * whole * one_pass
    print(
        f"n = {n}: {flops / 1e9:.0f} of {peak / 1e9:.0f} GFLOP/s ({flops / peak:.0%}); "
        f"reading and writing the states alone would take {traffic / seconds:.0%} of the time."
    )


def main():
    print("| Model | n | Batch | Time for the batch | Peak memory | Ratio |\n" + "| --- " * 6 + "|")
    for n, batch in ((6, 1), (7, 1), (8, 1)):
        row(MatchingQNN(blocks=16), n, batch)
    matching = row(MatchingQNN(blocks=16), 6, 32)
    row(MatchingQNN(blocks=160), 6, 32, base=matching)
    row(MatchingQNN(blocks=16), 6, 320, base=matching)
    paper = row(QapQNN(blocks=6), 4, 16)
    row(QapQNN(blocks=60), 4, 16, base=paper)
    row(QapQNN(blocks=6), 4, 160, base=paper)
    large = row(QapQNN(blocks=6), 5, 1)
    limits(4, paper / 16)
    limits(5, large)


if __name__ == "__main__":
    main()
