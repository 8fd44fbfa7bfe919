"""QuAnt's accuracy beside its baselines: the default matchers, or the poster's tables with the published one.

    python benchmarks/quant_accuracy.py default VISION_FOLDER WORK_FOLDER    # 36 trainings
    python benchmarks/quant_accuracy.py poster VISION_FOLDER WORK_FOLDER     # 27 trainings for each seed

VISION_FOLDER holds shapes2d/ShapesJSON.zip, modelnet/*.off and willow/quant_willow_test4.npz. Each finished
run leaves its model in WORK_FOLDER, so a stopped benchmark goes on where it was.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from measuring import show_figures

from qiskit_qap.quant import QuAnt, Rotation3D, load, train
from qiskit_qap.quant.datasets import TaskData, matching_data, registration_data, rotation_data
from qiskit_qap.quant.model import VARIANTS

ARCHITECTURES = [(3, 32), (3, 78), (5, 32), (5, 78)]
WILLOW, SHAPES, MESHES = "willow/quant_willow_test4.npz", "shapes2d/ShapesJSON.zip", "modelnet"


@dataclasses.dataclass(frozen=True)
class Experiment:
    """One training set, the architectures trained on it, and other test sets for the same models."""

    name: str
    data: Callable[..., TaskData]
    architectures: list[tuple[int, int]] = dataclasses.field(default_factory=lambda: [(5, 78)])
    other_tests: dict[str, Callable[..., TaskData]] = dataclasses.field(default_factory=dict)


def default_experiments(vision: Path) -> Iterator[Experiment]:
    partial = functools.partial
    yield Experiment("randgraph-4", partial(matching_data, k=4, noise=0))
    yield Experiment("randgraph-5", partial(matching_data, k=5, noise=0))
    yield Experiment("randgraph-4-noisy", partial(matching_data, k=4, noise=0.2))
    yield Experiment("willow", partial(matching_data, vision / WILLOW))


def poster_experiments(vision: Path) -> Iterator[Experiment]:
    def narrow_angles(seed: int) -> TaskData:
        """A sixth of the binned range, at which a constant guess is as good as on the poster's data."""
        poster = Rotation3D(published=True)
        narrow = Rotation3D(np.divide(poster.limits, 6))
        data = rotation_data(vision / MESHES, task=narrow, published=True, seed=seed)
        return dataclasses.replace(data, task=poster)

    shapes = functools.partial(registration_data, vision / SHAPES, published=True)
    yield Experiment("willow", functools.partial(matching_data, vision / WILLOW, published=True))
    yield Experiment("2d", functools.partial(shapes, shuffle=False), ARCHITECTURES, {"shuffled": shapes})
    yield Experiment("3d", narrow_angles, ARCHITECTURES)


def measure(experiment: Experiment, preset: str, seed: int, folder: Path) -> Iterator[tuple[str, dict]]:
    """The scores for each row of the table."""
    datasets = {
        test: make(seed=seed) for test, make in {"": experiment.data, **experiment.other_tests}.items()
    }
    for (layers, width), variant in itertools.product(experiment.architectures, VARIANTS):
        file = folder / f"{preset}-{experiment.name}-seed{seed}-{layers}x{width}-{variant}.safetensors"
        model = trained(file, datasets[""], seed, preset=preset, layers=layers, width=width, variant=variant)
        for test, data in datasets.items():
            yield f"{experiment.name} {test} {layers}x{width}", {variant: model.evaluate(data.test)}
    for test, data in datasets.items():
        classical = data.task.rate(data.task.classical(data.test.instances), data.test)
        yield f"{experiment.name} {test}", {"constant": data.constant_score(), "classical": classical}


def trained(file: Path, data: TaskData, seed: int, **options: Any) -> QuAnt:
    """The model in the file, which is first trained if there is none."""
    if not file.exists():
        model = QuAnt(data.task, **options, seed=seed)
        train(model, data.training, seed=seed)
        model.save(file)
    return load(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["default", "poster"])
    parser.add_argument("vision", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    suites = {"default": ("default", default_experiments), "poster": ("published", poster_experiments)}
    preset, experiments = suites[options.suite]

    runs = itertools.product(options.seeds, experiments(options.vision))
    show_figures(row for seed, each in runs for row in measure(each, preset, seed, options.work))


if __name__ == "__main__":
    main()
