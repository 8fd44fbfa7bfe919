"""QuAnt's solvers, compared. Each part takes about a minute on one core.

python benchmarks/quant_solvers.py speed --seeds 0       # exhaustive search against dimod
python benchmarks/quant_solvers.py batch --seeds 0       # 141 QUBOs on the mock QPU
python benchmarks/quant_solvers.py training --seeds 0    # a short training through each solver
python benchmarks/quant_solvers.py rotation              # the 3D model on each solver
"""

import itertools
import time
import timeit
from functools import partial

import dimod
import numpy as np
from quant_parts import run, trained

from qiskit_qap import quant
from qiskit_qap.quant.annealing import Annealer, mock_qpu, to_bqm
from qiskit_qap.quant.arrays import energies
from qiskit_qap.quant.datasets import rotation_data

BATCH = 141
SAMPLERS = "exact", "simulated", "mock-qpu"


def random_qubos(count, mask, seed):
    halves = np.random.default_rng(seed).uniform(-0.5, 0.5, (count, *mask.shape))
    return mask * (halves + halves.mT)


def with_dimod(models):
    records = (dimod.ExactSolver().sample(model).record for model in models)
    return [record.sample[record.energy.argpartition([0, 1])[:2]] for record in records]


def speed(seed):
    """CPU time for the two lowest states of 32 dense QUBOs. dimod gets its models ready-made."""
    for bits in 8, 15:
        qubos = random_qubos(32, np.ones((bits, bits)), seed)
        ours = partial(quant.exhaustive_search, qubos, count=2)
        theirs = partial(with_dimod, list(map(to_bqm, qubos)))
        np.testing.assert_array_equal(ours()[0], theirs())
        for name, solve in ("exhaustive search, ms", ours), ("dimod.ExactSolver, ms", theirs):
            yield f"{bits} bits", {name: 1e3 * min(timeit.repeat(solve, timer=time.process_time, number=1))}


def batch(seed):
    """Random QUBOs, 100 reads each, on whole chips and on chips that lack 3% of their qubits."""
    for topology, share in itertools.product(("chimera", "pegasus", "zephyr"), (0, 0.03)):
        qubits = mock_qpu(topology).nodelist
        missing = np.random.default_rng(seed).choice(qubits, round(share * len(qubits)), replace=False)
        chip = mock_qpu(topology, missing=missing.tolist())
        for name, bits in ("chimera", 8), ("dense", 8), ("dense", 15):
            annealer, mask = Annealer(chip), quant.hardware_mask(name, bits)
            qubos, tiles = random_qubos(BATCH, mask, seed), annealer.layout(mask).tiles
            found = energies(qubos, annealer.solve(qubos, mask=mask))
            figures = {
                "qubits in a tile": sum(map(len, tiles[0])),
                "tiles": len(tiles),
                "calls": annealer.calls,
                "at the minimum": np.isclose(found, quant.exhaustive_search(qubos)[1]).sum(),
                "broken chains, %": 100 * annealer.broken_chains / max(annealer.chains, 1),
            }
            yield f"{topology} without {share:.0%}, {name} mask of {bits} bits", figures


def training(seed):
    """100 steps of 141 noisy graphs under the Chimera mask, with 16 reads. The test is exact."""
    task = quant.GraphMatching(4)
    examples, test = task.generate(100 * BATCH, seed=seed), task.generate(2000, seed=seed + 1)
    for sampler in SAMPLERS:
        model, solver = quant.QuAnt(task, mask="chimera", seed=seed), quant.as_solver(sampler, reads=16)
        yield sampler, {"accuracy before": model.evaluate(test)}
        losses = quant.train(model, examples, sampler=solver, steps=100, batch_size=BATCH, seed=seed)
        yield sampler, {"first losses": losses[:5].mean(), "last losses": losses[-5:].mean()}
        yield sampler, {"accuracy after": model.evaluate(test)}


def rotation(seed):
    """The default 3D model on 100 new boxes, with 20 reads."""
    model = trained(rotation_data(quant.Rotation3D(), seed=seed), seed)
    test = model.task.generate(100, seed=100 + seed)
    exact = model.predict(test.instances, check=False)
    for sampler in SAMPLERS:
        found = model.predict(
            test.instances, sampler=quant.as_solver(sampler, reads=20), check=False, seed=seed
        )
        equal = (found == exact).all(axis=1).mean()
        yield sampler, {"error in degrees": model.task.rate(found, test), "equal to the exact answer": equal}


if __name__ == "__main__":
    run(__doc__, speed, batch, training, rotation)
