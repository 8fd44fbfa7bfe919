"""QuAnt's solvers, compared. Each part takes under a minute on one core.

    python benchmarks/quant_solvers.py speed                       # exhaustive search against dimod
    python benchmarks/quant_solvers.py batch                       # 141 QUBOs on the mock QPU
    python benchmarks/quant_solvers.py training                    # a short training through each solver
    python benchmarks/quant_solvers.py rotation WORK_FOLDER        # the 3D model on each solver
    python benchmarks/quant_solvers.py transfer WORK_FOLDER        # the matcher on other kinds of QAP

WORK_FOLDER holds the models that quant_accuracy.py and quant_rotations.py left there.
"""

from __future__ import annotations

import argparse
import itertools
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path

import dimod
import numpy as np
from measuring import show_row

from qiskit_qap.problems import all_objectives, random_problems, stack
from qiskit_qap.quant import (
    GraphMatching,
    QuAnt,
    as_solver,
    exhaustive_search,
    hardware_mask,
    load,
    train,
)
from qiskit_qap.quant.annealing import Annealer, mock_qpu, to_bqm
from qiskit_qap.quant.arrays import energies

Rows = Iterator[tuple[object, ...]]

BATCH = 141
SEEDS = range(3)
SAMPLERS = ("exact", "simulated", "mock-qpu")


def random_qubos(count: int, mask: np.ndarray, seed: int) -> np.ndarray:
    halves = np.random.default_rng(seed).uniform(-0.5, 0.5, (count, *mask.shape))
    return mask * (halves + halves.mT)


def speed() -> Rows:
    """CPU time for 32 dense QUBOs. dimod gets its models ready-made, and must give the same two lowest."""
    yield "Bits", "Exhaustive search (ms)", "dimod.ExactSolver (ms)", "Ratio", "Same states"
    for bits in (8, 15):
        qubos = random_qubos(32, hardware_mask("dense", bits), 0)
        models = [to_bqm(qubo) for qubo in qubos]

        def with_dimod(models: list = models) -> np.ndarray:
            records = (dimod.ExactSolver().sample(model).record for model in models)
            return np.array([record.sample[record.energy.argpartition([0, 1])[:2]] for record in records])

        def with_ours(qubos: np.ndarray = qubos) -> np.ndarray:
            return exhaustive_search(qubos, count=2)[0]

        same = np.array_equal(with_ours(), with_dimod())
        ours, theirs = (
            min(timeit.repeat(run, timer=time.process_time, number=1)) for run in (with_ours, with_dimod)
        )
        yield bits, f"{ours * 1e3:.3f}", f"{theirs * 1e3:.1f}", f"{theirs / ours:,.0f}", same


def batch() -> Rows:
    """Random QUBOs, 100 reads each, on whole chips and on chips that lack 3% of their qubits."""
    yield "Mock chip", "Missing", "Mask", "Qubits a tile", "Tiles", "Calls", "At the minimum", "Broken chains"
    for topology, share in itertools.product(("chimera", "pegasus", "zephyr"), (0, 0.03)):
        qubits = mock_qpu(topology).nodelist
        missing = np.random.default_rng(0).choice(qubits, round(share * len(qubits)), replace=False)
        chip = mock_qpu(topology, missing=missing.tolist())
        for name, bits in (("chimera", 8), ("dense", 8), ("dense", 15)):
            annealer, mask = Annealer(chip), hardware_mask(name, bits)
            qubos = random_qubos(BATCH, mask, 0)
            solved = np.isclose(
                energies(qubos, annealer.solve(qubos, mask=mask)), exhaustive_search(qubos)[1]
            )
            tiles = annealer.layout(mask).tiles
            broken = f"{annealer.broken_chains / annealer.chains:.2%}" if annealer.chains else "no chains"
            counts = sum(map(len, tiles[0])), len(tiles), annealer.calls
            yield (
                topology,
                len(missing),
                f"{name}, {bits} bits",
                *counts,
                f"{solved.sum()} of {BATCH}",
                broken,
            )


def training() -> Rows:
    """100 steps of 141 noisy graphs under the Chimera mask, with 16 reads. The test is exact."""
    yield "Solver in training", "First 5 steps' loss", "Last 5 steps' loss", "Accuracy before", "After"
    task = GraphMatching(4)
    examples, test = task.generate(100 * BATCH, seed=0), task.generate(2000, seed=1)
    for sampler in SAMPLERS:
        model, solver = QuAnt(task, mask="chimera", seed=0), as_solver(sampler, reads=16)
        before = model.evaluate(test)
        losses = train(model, examples, sampler=solver, steps=100, batch_size=BATCH, seed=0)
        after = model.evaluate(test)
        yield (
            solver.name,
            f"{losses[:5].mean():.2f}",
            f"{losses[-5:].mean():.2f}",
            f"{before:.1%}",
            f"{after:.1%}",
        )


def rotation(work: Path) -> Rows:
    """The three default 3D models, each on 100 new boxes, with 20 reads."""
    yield "Solver", "Error (degrees)", "Answers equal to the exact ones"
    solvers, errors, equal = [as_solver(sampler, reads=20) for sampler in SAMPLERS], [], []
    for seed in SEEDS:
        model = load(work / f"rotation-3d-seed{seed}-qubo.safetensors")
        test = model.task.generate(100, seed=100 + seed)
        answers = [model.predict(test.instances, sampler=each, check=False, seed=seed) for each in solvers]
        errors.append([model.task.score(each, test.answers) for each in answers])
        equal.append([(each == answers[0]).all(axis=1).mean() for each in answers])
    for solver, error, share in zip(solvers, np.transpose(errors), np.mean(equal, axis=0), strict=True):
        yield solver.name, f"{error.mean():.3f} ± {error.std():.3f}", f"{share:.1%}"


def transfer(work: Path) -> Rows:
    """The three matchers trained on noisy random graphs, each on 500 problems of size 4."""
    yield "Family", "Optimal", "A random permutation"
    models = [load(work / f"default-randgraph-4-noisy-seed{seed}-5x78-qubo.safetensors") for seed in SEEDS]
    for family in ("matching", "flow-distance", "tsp", "lawler"):
        problems = stack(random_problems(family, 4, 500, seed=0))
        values = problems.signs[:, None] * all_objectives(problems)
        best = values.max(axis=1, keepdims=True)
        found = [problems.objectives(model.propose(problems, shots=1).assignments) for model in models]
        optimal = np.isclose(problems.signs[:, None] * np.hstack(found), best).mean()
        yield family, f"{optimal:.0%}", f"{np.isclose(values, best).mean():.0%}"


def main() -> None:
    parts: dict[str, Callable[..., Rows]] = {
        part.__name__: part for part in (speed, batch, training, rotation, transfer)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("folders", type=Path, nargs="*")
    options = parser.parse_args()
    for index, row in enumerate(parts[options.part](*options.folders)):
        show_row(*row, heading=not index)


if __name__ == "__main__":
    main()
