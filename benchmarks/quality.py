"""What the studies of answer quality share: seeded problems, tuned controls, and their tables."""

from functools import partial

import numpy as np
from measuring import show_row

from qiskit_qap.problems import random_problems, stack
from qiskit_qap.solvers import MeanField, Metropolis, NoisyHungarian

MIXED = ("tsp", "flow-distance", "lawler")
CONTROLS = {"Hungarian": NoisyHungarian(), "Mean field": MeanField(), "Metropolis": Metropolis()}
# Nothing is chosen on the problems of the test seed.
TRAINING, VALIDATION, TEST = 1, 2, 2027


def draw(family, n, seed=TEST, count=600):
    """Problems of one family, or of the three "mixed" ones in equal parts."""
    names, rng = MIXED if family == "mixed" else [family], np.random.default_rng(seed)
    return stack([each for name in names for each in random_problems(name, n, count // len(names), seed=rng)])


def test_problems(n, family="mixed"):
    return draw(family, n)


def tuned(control, n, family="mixed", shots=16):
    """The control at its best for the validation problems of a point of the grid."""
    return control.tuned(draw(family, n, VALIDATION, 600 if family == "mixed" else 200), shots=shots)


TUNED_CONTROLS = {label: partial(tuned, control) for label, control in CONTROLS.items()}


def show(summary, *columns, digits=1):
    """Print columns of a summary as a Markdown table, in % and with their standard errors."""
    show_row(*summary.index.names, *columns, heading=True)
    for labels, row in summary.iterrows():
        # A single problem with a single seed has no standard error.
        pairs = (100 * row.reindex([name, f"{name}_se"]).dropna() for name in columns)
        cells = (" ± ".join(f"{value:.{digits}f}" for value in pair) for pair in pairs)
        show_row(*np.atleast_1d(labels), *cells)
