"""Affinities learned through QapLayer on the CMU house, beside fixed ones, RRWM and a control.

Usage: python benchmarks/learned_affinities.py HOUSE_FOLDER

Each edge has its length, and random features that only distract. Two edges score
exp(-sum of w * difference^2), and training learns the weights w. The circuit's own weights stay as shipped.
"""

import argparse
import time
from functools import partial

import numpy as np
import pygmtools
import torch
from measuring import show_row

from qiskit_qap import MatchingQNN, QapLayer
from qiskit_qap.experiments import read_house
from qiskit_qap.gradient_descent.loop import TrainingLoop, cosine_decay
from qiskit_qap.learning import sinkhorn, supervised_loss

POINTS, DISTRACTORS, SEPARATION = 6, 7, 25
STEPS, BATCH, TEST_PAIRS, SEEDS = 100, 16, 500, 3
# Tried in turn on validation pairs, for each method: the weight that all features share, and Adam's rate.
COMMON_WEIGHTS, RATES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0), (0.1, 0.3)


def pairs(frames, count, rng):
    """Squared differences ``[pair, vertex, vertex, feature]``, and the true matchings."""
    choices = np.column_stack(np.triu_indices(len(frames), SEPARATION))
    features, truth = [], []
    for first, second in rng.choice(choices, count):
        chosen, partners = rng.choice(frames.shape[1], POINTS, replace=False), rng.permutation(POINTS)
        items, places = edges(frames[first, chosen[partners]], rng), edges(frames[second, chosen], rng)
        features.append((places[:, None, :, None] - items[None, :, None]).reshape(POINTS**2, POINTS**2, -1))
        truth.append(partners)
    return torch.tensor(np.array(features) ** 2, dtype=torch.float32), np.array(truth)


def edges(points, rng):
    """``[point, point, feature]``. All features have the same spread."""
    lengths = np.linalg.norm(points[:, None] - points, axis=2)
    noise = rng.normal(size=(POINTS, POINTS, DISTRACTORS))
    spread = lengths[~np.eye(POINTS, dtype=bool)].std()
    return np.dstack([lengths / spread, (noise + noise.swapaxes(0, 1)) / np.sqrt(2)])


def affinities(differences, weights):
    apart = 1 - torch.eye(POINTS)
    # RRWM divides by zero if all affinities vanish.
    return (torch.exp(-differences @ weights) + 1e-9) * torch.kron(apart, apart)


def rrwm(K):
    return pygmtools.rrwm(K, n1max=POINTS, n2max=POINTS, backend="pytorch")


def summed(K):
    """Each pair's affinities added up, which needs no solver."""
    return sinkhorn(K.sum(dim=2).reshape(-1, POINTS, POINTS).mT)


@torch.no_grad()
def accuracy(solver, weights, data):
    found = pygmtools.hungarian(solver(affinities(data[0], weights)), backend="pytorch").argmax(dim=2)
    return float((found.numpy() == data[1]).mean())


def learn(solver, start, rate, data):
    module = torch.nn.ParameterList([start.log()])

    def loss(step):
        rows = slice(step * BATCH, (step + 1) * BATCH)
        return supervised_loss(solver(affinities(data[0][rows], module[0].exp())), data[1][rows])

    TrainingLoop(module, STEPS, partial(torch.optim.Adam, lr=rate), cosine_decay(STEPS)).run(loss)
    return module[0].detach().exp()


def measure(solver, training, validation, test):
    def best(candidates):
        return max(candidates, key=lambda weights: accuracy(solver, weights, validation))

    fixed = best(weight * torch.ones(1 + DISTRACTORS) for weight in COMMON_WEIGHTS)
    started = time.process_time()
    trained = [learn(solver, fixed, rate, training) for rate in RATES]
    milliseconds = 1e3 * (time.process_time() - started) / (STEPS * len(RATES))
    known = best(weight * torch.eye(1 + DISTRACTORS)[0] for weight in COMMON_WEIGHTS)
    return [*(100 * accuracy(solver, each, test) for each in (fixed, best(trained), known)), milliseconds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("house", help="the folder of the files house1 to house111")
    frames = read_house(parser.parse_args().house)
    torch.set_num_threads(1)
    layer = QapLayer(MatchingQNN.pretrained(), threads=1).requires_grad_(False)
    solvers = {"QapLayer": layer, "RRWM": rrwm, "Control: summed affinities": summed}
    results = {name: [] for name in solvers}
    for seed in range(SEEDS):
        rng, (early, late) = np.random.default_rng(seed), np.array_split(frames, 2)
        data = pairs(early, STEPS * BATCH, rng), pairs(early, 100, rng), pairs(late, TEST_PAIRS, rng)
        for name, solver in solvers.items():
            results[name].append(measure(solver, *data))
    show_row("Solver", "Fixed", "Learned", "Lengths alone", "ms of CPU a step", heading=True)
    for name, rows in results.items():
        *means, milliseconds = np.mean(rows, axis=0)
        cells = (
            f"{mean:.1f} ± {sd:.1f}" for mean, sd in zip(means, np.std(rows, axis=0, ddof=1), strict=False)
        )
        show_row(name, *cells, f"{milliseconds:.0f}")


if __name__ == "__main__":
    main()
