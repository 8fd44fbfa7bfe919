"""Graphs with two right matchings: how often each method finds both.

    python benchmarks/quant_symmetric.py both    # 5 trainings for each seed

Each seed trains as ``quant train --task graph-matching --symmetric`` does, and tests on its 2,000 new graphs.
"""

from functools import partial

import numpy as np
import torch
from quant_parts import run, trained

from qiskit_qap.gradient_descent.loop import TrainingLoop, cosine_decay
from qiskit_qap.quant import Permutation, as_solver
from qiskit_qap.quant.annealing import mock_qpu
from qiskit_qap.quant.datasets import matching_data
from qiskit_qap.quant.networks import MLP

CODE = Permutation(4)
NETWORKS = {
    "QuAnt": {},
    "QuAnt, chimera mask": {"mask": "chimera"},
    "Diag": {"variant": "diag"},
    "Pure": {"variant": "pure"},
}


def codes(answers):
    """The bits ``[graph, answer, bit]`` of two answers for each graph."""
    return CODE.encode(answers.reshape(-1, 4)).reshape(-1, 2, 8)


def two_heads(data, seed):
    """The same MLP, data and schedule with two sets of bits. The loss takes the cheaper way to pair them."""
    task, recipe, rng = data.task, data.task.recipe, np.random.default_rng(seed)
    inputs = task.inputs(data.training.instances)
    centre, spread, parts = inputs.mean(), inputs.std(), len(inputs) // recipe.batch_size
    torch.manual_seed(seed)
    network = MLP(task.input_size, 16, layers=5, width=78)

    def logits(rows):
        return network(torch.from_numpy((rows - centre) / spread))[-1].view(-1, 2, 8)

    def batches(restart, first):
        while True:
            varied, answers = task.augment(inputs, data.training.answers, rng)
            yield from zip(np.array_split(varied, parts), np.array_split(codes(answers), parts), strict=True)

    def loss(batch):
        signs = torch.from_numpy(batch[1]).float() * 2 - 1
        pairings = torch.stack([signs, signs.flip(1)])
        return torch.nn.functional.softplus(-pairings * logits(batch[0])).sum((2, 3)).min(0).values.mean()

    adam = partial(torch.optim.Adam, lr=recipe.learning_rate, betas=(0.9, 0.98), fused=True)
    TrainingLoop(network, recipe.steps, adam, cosine_decay(recipe.steps, warm_up=0.03)).run(loss, batches)
    return (logits(task.inputs(data.test.instances)) > 0).numpy()


def both(seed):
    data = matching_data(symmetric=True, seed=seed)
    problems, right = data.test.instances, codes(data.test.answers)

    def rated(answers, states=None):
        """From a method's two valid answers, and its two lowest states if those are others."""
        states = codes(answers) if states is None else states
        return {
            "both, as states": 100 * (states[:, :, None] == right[:, None]).all(3).any(1).all(1).mean(),
            "both, as answers": 100 * data.task.rate(answers, data.test, several=True),
            "the first is right": 100 * data.task.rate(answers[:, 0], data.test),
        }

    for name, options in NETWORKS.items():
        model = trained(data, seed, **options)
        states = None if name == "Pure" else model.solver.solve(model.qubos(problems), count=2)
        yield name, rated(model.predict(problems, answers=2), states)
        for solver in map(as_solver, ("simulated", mock_qpu(seed=seed)) if name == "QuAnt" else ()):
            sets = model.sample(problems, sampler=solver, seed=seed)
            lowest = np.array(
                [np.resize(each.aggregate().truncate(2).record.sample, (2, 8)) for each in sets]
            )
            yield solver.name, rated(model.predict(problems, answers=2, sampler=solver, seed=seed), lowest)
            reads = [
                each.record.num_occurrences @ (each.record.sample[:, None] == truth).all(2)
                for each, truth in zip(sets, right, strict=True)
            ]
            rarer, commoner = np.sort(reads).mean(0)
            yield solver.name, {"reads of the rarer answer": rarer, "reads of the commoner": commoner}
    heads = two_heads(data, seed)
    yield "Two heads", rated(CODE.decode(heads.reshape(-1, 8)).reshape(-1, 2, 4), heads)
    yield "Brute force", rated(data.task.best_matchings(problems, 2))


if __name__ == "__main__":
    run(__doc__, both)
