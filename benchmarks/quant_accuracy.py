"""QuAnt's accuracy on the tasks of its publication, beside its two baselines and a classical method.

    python benchmarks/quant_accuracy.py default VISION      # the default matchers: 12 trainings for each seed
    python benchmarks/quant_accuracy.py published VISION    # the published preset: 27 trainings for each seed
    python benchmarks/quant_accuracy.py transfer            # a matcher on other kinds of problem

The folder VISION holds shapes2d/ShapesJSON.zip, modelnet/*.off and willow/quant_willow_test4.npz.
"""

from dataclasses import replace
from itertools import product

import numpy as np
from quant_parts import MESHES, SHAPES, VARIANTS, WILLOW, run, trained

from qiskit_qap.problems import all_objectives, random_problems, stack
from qiskit_qap.quant import Registration2D, Rotation3D
from qiskit_qap.quant.datasets import matching_data, rotation_data


def scores(name, data, seed, preset="default", depths=(5,), widths=(78,), shuffled=None):
    """Each network's score on the test set, and on the ``shuffled`` one if there is one."""
    for layers, width, variant in product(depths, widths, VARIANTS):
        model = trained(data, seed, preset=preset, layers=layers, width=width, variant=variant)
        yield f"{name}, {layers} layers of {width}", {variant: model.evaluate(data.test)}
        if shuffled:
            yield f"{name}, {layers} layers of {width}, shuffled", {variant: model.evaluate(shuffled)}
    classical = data.task.rate(data.task.classical(data.test.instances), data.test)
    yield name, {"constant": data.constant_score(), "classical": classical}


def default(seed, vision):
    for k, noise in (4, 0), (5, 0), (4, 0.2):
        yield from scores(f"k = {k}, noise {noise}", matching_data(k=k, noise=noise, seed=seed), seed)
    yield from scores("Willow", matching_data(vision / WILLOW, seed=seed), seed)


def published(seed, vision):
    settings = seed, "published", (3, 5), (32, 78)
    yield from scores("Willow", matching_data(vision / WILLOW, published=True, seed=seed), seed, "published")
    ordered, shuffled = (
        rotation_data(Registration2D(published=True), vision / SHAPES, shuffle=shuffle, seed=seed)
        for shuffle in (False, True)
    )
    yield from scores("2D", ordered, *settings, shuffled.test)
    # The angles span a sixth of the binned range. A constant guess is then as good as on the authors' data.
    task = Rotation3D(published=True)
    narrow = rotation_data(replace(task, limits=np.divide(task.limits, 6)), vision / MESHES, seed=seed)
    yield from scores("3D", replace(narrow, task=task), *settings)


def transfer(seed):
    """The matcher trained on noisy random graphs, on 500 problems of size 4 from each family."""
    model = trained(matching_data(seed=seed), seed)
    for family in "matching", "flow-distance", "tsp", "lawler":
        problems = stack(random_problems(family, 4, 500, seed=0))
        found = problems.objectives(model.propose(problems, shots=1).assignments)
        values = problems.signs[:, None] * np.hstack([found, all_objectives(problems)])
        optimal = 100 * np.isclose(values, values.max(axis=1, keepdims=True))
        yield family, {"optimal": optimal[:, 0].mean(), "a random permutation": optimal[:, 1:].mean()}


if __name__ == "__main__":
    run(__doc__, default, published, transfer)
