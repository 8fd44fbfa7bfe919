"""Graphs with two right matchings: how often each method finds both.

    python benchmarks/quant_symmetric.py    # 15 trainings

Each seed trains as ``quant train --task graph-matching --symmetric`` does, and tests on its 2,000 new graphs.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from measuring import show_figures

from qiskit_qap.gradient_descent.loop import TrainingLoop, cosine_decay
from qiskit_qap.quant import QuAnt, as_solver, train
from qiskit_qap.quant.annealing import mock_qpu
from qiskit_qap.quant.datasets import TaskData, matching_data
from qiskit_qap.quant.networks import MLP

READS = 100


def codes(data: TaskData, answers: np.ndarray) -> np.ndarray:
    return data.task.encoding.encode(answers.reshape(-1, 4)).reshape(len(answers), -1, 8)


def hits(states: np.ndarray, right: np.ndarray) -> np.ndarray:
    """``[graph, state, right answer]``."""
    return (states[:, :, None] == right[:, None]).all(axis=3)


def two_heads(data: TaskData, seed: int) -> np.ndarray:
    """The same MLP, data and schedule with two sets of bits. The loss takes the cheaper way to pair them."""
    task, recipe, rng = data.task, data.task.recipe, np.random.default_rng(seed)
    inputs = task.inputs(data.training.instances)
    centre, spread = inputs.mean(), inputs.std()
    torch.manual_seed(seed)
    network = MLP(task.input_size, 16, layers=5, width=78)

    def logits(rows: np.ndarray) -> torch.Tensor:
        return network(torch.from_numpy((rows - centre) / spread))[-1].view(-1, 2, 8)

    def batches(restart: int, first: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        while True:
            varied, answers = task.augment(inputs, data.training.answers, rng)
            parts = len(inputs) // recipe.batch_size
            yield from zip(
                *(np.array_split(each, parts) for each in (varied, codes(data, answers))), strict=True
            )

    def loss(batch: tuple[np.ndarray, np.ndarray]) -> torch.Tensor:
        output, signs = logits(batch[0]), torch.from_numpy(batch[1]).float() * 2 - 1
        pairings = torch.stack([signs, signs.flip(1)])
        return torch.nn.functional.softplus(-pairings * output).sum(dim=(2, 3)).min(dim=0).values.mean()

    adam = partial(torch.optim.Adam, lr=recipe.learning_rate, betas=(0.9, 0.98), fused=True)
    TrainingLoop(network, recipe.steps, adam, cosine_decay(recipe.steps, warm_up=0.03)).run(loss, batches)
    return (logits(task.inputs(data.test.instances)) > 0).numpy().astype(np.uint8)


def measure(seed: int) -> Iterator[tuple[str, np.ndarray, np.ndarray, dict]]:
    """For each method its two raw states, its two valid answers, and the share of reads that are right."""
    data = matching_data(symmetric=True, seed=seed)
    task, problems, right = data.task, data.test.instances, codes(data, data.test.answers)
    networks = {"QuAnt": {}, "QuAnt, chimera mask": {"mask": "chimera"}}
    for name, options in (networks | {"Diag": {"variant": "diag"}, "Pure": {"variant": "pure"}}).items():
        model = QuAnt(task, **options, seed=seed)
        train(model, data.training, seed=seed)
        answers = codes(data, model.predict(problems, answers=2))
        states = answers if name == "Pure" else model.solver.solve(model.qubos(problems), count=2)
        yield name, hits(states, right), hits(answers, right), {}
        for sampler in ("simulated", mock_qpu(seed=seed)) if name == "QuAnt" else ():
            solver = as_solver(sampler, reads=READS)
            sets = model.sample(problems, sampler=solver, seed=seed)
            lowest = np.array(
                [np.resize(each.aggregate().truncate(2).record.sample, (2, 8)) for each in sets]
            )
            shares = [
                each.record.num_occurrences @ hits(each.record.sample[None], truth[None])[0] / READS
                for each, truth in zip(sets, right, strict=True)
            ]
            answers = codes(data, model.predict(problems, answers=2, sampler=solver, seed=seed))
            yield (
                f"QuAnt, {solver.name}",
                hits(lowest, right),
                hits(answers, right),
                dict(zip(("reads, rarer", "reads, commoner"), np.sort(shares).T, strict=True)),
            )
    heads = two_heads(data, seed)
    projected = codes(data, task.encoding.decode(heads.reshape(-1, 8)).reshape(-1, 2, 4))
    yield "Two heads", hits(heads, right), hits(projected, right), {}
    best = hits(codes(data, task.best_matchings(problems, 2)), right)
    yield "Brute force", best, best, {}


def figures(seed: int) -> Iterator[tuple[str, dict]]:
    for name, raw, valid, shares in measure(seed):
        both = {"both, raw": raw.any(axis=1).all(axis=1), "both, projected": valid.any(axis=1).all(axis=1)}
        found = {**both, "the first is right": valid[:, 0].any(axis=1), **shares}
        yield name, {figure: 100 * np.mean(each) for figure, each in found.items()}


if __name__ == "__main__":
    show_figures(row for seed in range(3) for row in figures(seed))
