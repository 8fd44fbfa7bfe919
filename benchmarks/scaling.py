"""How the simulator scales with size, depth, batch and threads. It takes two minutes."""

import timeit
from functools import partial

import numpy as np
from measuring import measure, show_row, show_time
from peers import ours

from qiskit_qap import MatchingQNN, QapQNN
from qiskit_qap.problems import random_problems
from qiskit_qap.simulator.threads import share_out


def on_one_thread(model, n, batch):
    measured = measure(ours, model, n, batch)
    show_row(model, n, batch, show_time(measured.seconds * batch), f"{measured.megabytes:,.0f} MB")


def on_two_threads(model, n, batch, repeats):
    """The control is two unrelated calls at once. The timings take turns, so a slow spell hits all alike."""
    problems = random_problems("matching", n, batch, seed=0)
    one, other, two = (ours(model, problems, np.ones(n * n), threads=count)[0] for count in (1, 1, 2))
    separate = partial(share_out, (one, other), lambda _, run: run(), 2)
    times = [[timeit.timeit(run, number=1) for run in (one, two, separate)] for _ in range(1 + repeats)]
    single, shared, both = np.median(times[1:], axis=0)
    show_row(model, n, batch, f"{single / shared:.2f}", f"{2 * single / both:.2f}")


def main():
    show_row("Model", "n", "Batch", "Time for the batch", "Peak memory", heading=True)
    for n, blocks, batch in (6, 16, 1), (7, 16, 1), (8, 16, 1), (6, 16, 32), (6, 160, 32), (6, 16, 320):
        on_one_thread(MatchingQNN(blocks), n, batch)
    for n, blocks, batch in (4, 6, 16), (4, 60, 16), (4, 6, 160), (5, 6, 1):
        on_one_thread(QapQNN(blocks), n, batch)
    show_row("Model", "n", "Batch", "Speed-up of two threads", "Of two separate calls", heading=True)
    for case in (4, 16, 80), (4, 160, 10), (5, 1, 2):
        on_two_threads(QapQNN(6), *case)
    for case in (6, 32, 60), (6, 320, 8):
        on_two_threads(MatchingQNN(16), *case)


if __name__ == "__main__":
    main()
