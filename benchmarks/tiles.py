"""What tiles save in QPU time and cost in quality, and whether each gives what it gives alone."""

from itertools import product

import numpy as np
from measuring import show_row
from qiskit_ibm_runtime.utils import validate_isa_circuits
from quality import test_problems
from scipy.special import comb
from scipy.stats import sem

from qiskit_qap import CompactQNN
from qiskit_qap.problems import brute_force
from qiskit_qap.runtime import get_backend

SHOTS, COMPARED_SHOTS = 1024, 20_000


def largest_deviation(executor, features, weights):
    """In standard errors, between a bit's mean in the full-width circuit and in its tile alone."""
    count, backend = len(executor.tiles), executor.backend
    wide = executor.tiled_circuit(features.repeat(count, axis=0), weights)
    validate_isa_circuits([wide], backend.target)
    memory = backend.run(wide, shots=COMPARED_SHOTS, seed_simulator=0).result().get_memory()
    together = (np.array([[*shot.replace(" ", "")] for shot in memory])[:, ::-1] == "1").mean(axis=0)
    taken = executor.sample_tiles(features, weights, shots=count * COMPARED_SHOTS, seed=1)
    alone = np.concatenate([taken.bits[taken.tiles == tile].mean(axis=0) for tile in range(count)])
    errors = np.sqrt(2 * alone * (1 - alone) / COMPARED_SHOTS)
    return f"{(abs(together - alone) / errors).max():.1f} in {len(alone)} bits"


def chance_in_16_shots(problems, proposals):
    """For each problem, an unbiased estimate of the chance that 16 shots hold an optimum."""
    misses = abs(problems.objectives(proposals.assignments) - brute_force(problems)[1][:, None]) > 1e-9
    return 100 * (1 - comb(misses.sum(axis=1), 16) / comb(SHOTS, 16))


model = CompactQNN.pretrained()
show_row(
    "Device",
    "n",
    "Tiles",
    "QPU seconds",
    "Optimum in 16 shots, %",
    "Change",
    "Largest deviation",
    heading=True,
)
for name, n in product(("Boston", "Miami"), (4, 5, 6)):
    problems, backend = test_problems(n), get_backend(f"trajectory_{name}")
    one, tiled = model.on(backend, tiles=1), model.on(backend)
    runs = [each.propose(problems, shots=SHOTS, seed=0) for each in (one, tiled)]
    chances = np.array([chance_in_16_shots(problems, run) for run in runs])
    change = chances[1] - chances[0]
    show_row(
        f"Fake{name}",
        n,
        len(runs[1].tile_qubits),
        " → ".join(f"{run.qpu_seconds:,.0f}" for run in runs),
        " → ".join(f"{chance:.1f}" for chance in chances.mean(axis=1)),
        f"{change.mean():+.1f} ± {sem(change):.1f}",
        largest_deviation(tiled.executor(n), model.encode(problems)[-1:], model.weights),
    )
