"""What a second thread gains, beside what the machine's second core gains on unrelated work.

The three timings take turns, so that a slow spell of the machine hits them alike. It takes a minute.
"""

import timeit
from functools import partial

import numpy as np
from measuring import show_time
from peers import ours

from qiskit_qap import MatchingQNN, QapQNN
from qiskit_qap.problems import random_problems
from qiskit_qap.simulator.threads import run_together


def row(model, n, batch, repeats):
    problems = random_problems("matching", n, batch, seed=0)
    one, other, two = (ours(model, problems, np.ones(n * n), threads=count)[0] for count in (1, 1, 2))
    separate = partial(run_together, lambda thread: (one, other)[thread](), 2)
    times = [[timeit.timeit(run, number=1) for run in (one, two, separate)] for _ in range(1 + repeats)]
    single, shared, both = np.median(times[1:], axis=0)
    ratios = f"{single / shared:.2f} | {2 * single / both:.2f}"
    print(f"| {model} | {n} | {batch} | {show_time(single)} | {ratios} |", flush=True)


def main():
    print(
        "| Model | n | Batch | One thread | Speed-up of two | Of two separate calls |\n" + "| --- " * 6 + "|"
    )
    row(QapQNN(blocks=6), 4, 16, 80)
    row(QapQNN(blocks=6), 4, 160, 10)
    row(MatchingQNN(blocks=16), 6, 32, 60)
    row(MatchingQNN(blocks=16), 6, 320, 8)
    row(QapQNN(blocks=6), 5, 1, 2)


if __name__ == "__main__":
    main()
