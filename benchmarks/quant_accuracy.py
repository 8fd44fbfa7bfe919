"""QuAnt's accuracy beside its baselines: the default matchers, or the poster's tables with the published one.

    python benchmarks/quant_accuracy.py default VISION_FOLDER WORK_FOLDER    # 36 trainings
    python benchmarks/quant_accuracy.py poster VISION_FOLDER WORK_FOLDER     # 27 trainings for each seed

VISION_FOLDER holds shapes2d/ShapesJSON.zip, modelnet/*.off and willow/quant_willow_test4.npz. Each finished
run leaves its scores and its model in WORK_FOLDER, so a stopped benchmark goes on where it was.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from qiskit_qap.quant import QuAnt, Rotation3D, train
from qiskit_qap.quant.datasets import TaskData, matching_data, registration_data, rotation_data
from qiskit_qap.quant.model import VARIANTS
from qiskit_qap.support import read_record, write_record

ARCHITECTURES = [(3, 32), (3, 78), (5, 32), (5, 78)]
WILLOW, SHAPES, MESHES = "willow/quant_willow_test4.npz", "shapes2d/ShapesJSON.zip", "modelnet"


@dataclasses.dataclass(frozen=True)
class Experiment:
    """One training set, the architectures trained on it, and a second test set for the same models."""

    name: str
    data: Callable[..., TaskData]
    architectures: list[tuple[int, int]] = dataclasses.field(default_factory=lambda: [(5, 78)])
    second_test: tuple[str, Callable[..., TaskData]] | None = None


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
    yield Experiment("2d", functools.partial(shapes, shuffle=False), ARCHITECTURES, ("shuffled", shapes))
    yield Experiment("3d", narrow_angles, ARCHITECTURES)


def measure(experiment: Experiment, preset: str, seed: int, folder: Path) -> dict[tuple[str, str], float]:
    """The score for each row and column of the table, from the folder or else from a new run."""

    @functools.cache
    def datasets() -> dict[str, TaskData]:
        makers = dict([("", experiment.data), *filter(None, [experiment.second_test])])
        return {test: make(seed=seed) for test, make in makers.items()}

    def run(stem: Path, **options: Any) -> dict[str, float]:
        model = QuAnt(datasets()[""].task, preset=preset, seed=seed, **options)
        train(model, datasets()[""].training, seed=seed)
        model.save(stem.with_suffix(".safetensors"))
        return {test: model.evaluate(data.test) for test, data in datasets().items()}

    prefix, scores = f"{preset}-{experiment.name}-seed{seed}", {}
    baselines = remembered(folder / prefix, lambda _: {t: data.baselines() for t, data in datasets().items()})
    for (layers, width), variant in itertools.product(experiment.architectures, VARIANTS):
        compute = functools.partial(run, layers=layers, width=width, variant=variant)
        for test, score in remembered(folder / f"{prefix}-{layers}x{width}-{variant}", compute).items():
            row = f"{experiment.name} {test} {layers}x{width}"
            scores |= {(row, column): value for column, value in {variant: score, **baselines[test]}.items()}
    return scores


def remembered(stem: Path, compute: Callable[[Path], dict]) -> dict:
    file = stem.with_suffix(".json")
    if not file.exists():
        write_record(file, "quant-scores", 1, {"scores": compute(stem)})
        print(stem.name, "done", file=sys.stderr)
    return read_record(file, "quant-scores", 1)["scores"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=["default", "poster"])
    parser.add_argument("vision", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    suites = {"default": ("default", default_experiments), "poster": ("published", poster_experiments)}
    preset, experiments = suites[options.suite]

    table: dict[tuple[str, str], list[float]] = {}
    for seed, experiment in itertools.product(options.seeds, experiments(options.vision)):
        for cell, score in measure(experiment, preset, seed, options.work).items():
            table.setdefault(cell, []).append(score)
    columns = [*VARIANTS, "constant", "classical"]
    print(f"Mean and standard deviation over the seeds {options.seeds}: accuracy, or error in degrees.\n")
    print("| | " + " | ".join(columns) + " |\n" + "| --- " * (len(columns) + 1) + "|")
    for row in dict.fromkeys(row for row, _ in table):
        cells = (f"{np.mean(table[row, c]):.4f} ± {np.std(table[row, c]):.4f}" for c in columns)
        print(f"| {row} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
