"""The default 2D and 3D models on shapes that they have not seen, beside their controls, and their refusals.

    python benchmarks/quant_rotations.py VISION_FOLDER WORK_FOLDER    # 18 trainings

VISION_FOLDER holds shapes2d/ShapesJSON.zip and modelnet/*.off. The models train on generated shapes alone,
and are kept in WORK_FOLDER, so a stopped benchmark goes on where it was.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from measuring import show_figures
from quant_accuracy import trained
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from qiskit_qap.quant import (
    AnswerRefused,
    Bins,
    Examples,
    Registration2D,
    Rotation3D,
    read_shapes,
    split_shapes,
)
from qiskit_qap.quant.datasets import registration_data, rotation_data
from qiskit_qap.quant.model import VARIANTS
from qiskit_qap.quant.tasks.outlines import coordinates

PAIRS = 1000
PLANE, SPACE = Registration2D(), Rotation3D()


def test_sets(vision: Path, seed: int) -> Iterator[tuple[str, Registration2D | Rotation3D, Examples]]:
    rng = np.random.default_rng(100 + seed)
    meshes = read_shapes(vision / "modelnet")
    # The other three quarters served to choose the input and the thresholds of the check.
    outlines = split_shapes(read_shapes(vision / "shapes2d/ShapesJSON.zip"), 0.25, seed=100)[1]
    sides = [10, 2, 0.3], [20, 1, 1], [100, 1, 1], [3, 1, 0]
    thin = [rng.normal(size=(300, 3)) * each for each in sides]
    rosettes = [rosette(points, rng.integers(2, 9)) for points in list(outlines.values())[:100]]
    for name, task, options in [
        ("3D meshes", SPACE, {"shapes": meshes}),
        ("3D planks, rods and sheets", SPACE, {"shapes": thin, "vary": True}),
        ("3D meshes, 10% wrong correspondences", SPACE, {"shapes": meshes, "wrong": 0.1}),
        ("2D outlines, shuffled", PLANE, {"shapes": outlines}),
        ("2D symmetric shapes, shuffled", PLANE, {"shapes": rosettes}),
        ("2D outlines, resampled, 1% jitter", PLANE, {"shapes": outlines, "resample": True, "noise": 0.01}),
    ]:
        examples = task.generate(PAIRS, **options, seed=rng)
        yield name, task, Examples(list(examples.instances), examples.answers, several=examples.several)


def rosette(points: np.ndarray, order: int) -> np.ndarray:
    """Copies of half an outline's points around a centre."""
    petal = points[:-1:2] @ [1, 1j]
    return coordinates(np.outer(np.exp(2j * np.pi * np.arange(order) / order), petal).ravel())


def classical_stages(task: Registration2D | Rotation3D, summaries: np.ndarray) -> np.ndarray:
    """The best fit to the network's own input, with each stage's step rounded to that stage's bins."""
    if task == SPACE:
        left, _, right = np.linalg.svd(summaries)
        best, axes = Rotation.from_matrix(left @ right), [1, 1, 1]
    else:
        spectra = np.zeros((len(summaries), 2**15), dtype=np.complex64)
        np.put_along_axis(spectra, summaries[:, 0].real.astype(int), summaries[:, 1], axis=1)
        angles = [np.fft.fft(spectrum).real.argmax() * 360 / len(spectrum) for spectrum in spectra]
        best, axes = Rotation.from_euler("z", np.c_[angles], degrees=True), [0, 0, 1]
    turns = Rotation.identity(len(best))
    for reach in task.reaches:
        bins = Bins([-reach] * 3, [reach] * 3, task.encoding.width)
        step = bins.decode(bins.encode((turns.inv() * best).as_rotvec(degrees=True).clip(-reach, reach)))
        turns = turns * Rotation.from_rotvec(step * axes, degrees=True)
    angles = turns.as_euler("xyz", degrees=True)
    return angles if task == SPACE else angles[:, 2]


def errors(task: Registration2D | Rotation3D, answers: np.ndarray, test: Examples) -> np.ndarray:
    right = test.answers.swapaxes(0, 1) if test.several else [test.answers]
    return np.min([task.distances(answers, each) for each in right], axis=0)


def asymmetry(outline: np.ndarray, degrees: float) -> float:
    """How far the noise-free outline lies from itself after this turn: RMS, as a share of the radius."""
    closed = np.r_[outline, outline[:1]] @ [1, 1j]
    lengths = np.r_[0, np.abs(np.diff(closed)).cumsum()]
    dense = np.interp(np.linspace(0, lengths[-1], 5000), lengths, closed)
    dense -= dense.mean()
    gaps = KDTree(coordinates(dense)).query(coordinates(dense * np.exp(1j * np.radians(degrees))))[0]
    return float(np.sqrt((gaps**2).mean()))


def measure(task: Registration2D | Rotation3D, test: Examples, seed: int, work: Path) -> Iterator[tuple]:
    summaries = task.prepare(task.without_strays(test.instances))
    data = (registration_data if task == PLANE else rotation_data)(seed=seed)
    models = [
        trained(work / f"{task.name}-seed{seed}-{v}.safetensors", data, seed, variant=v) for v in VARIANTS
    ]
    answers = [model.answer(summaries, 1, model.solver, 0)[:, 0] for model in models]
    answers += [classical_stages(task, summaries), task.classical(test.instances)]
    for column, each in zip((*VARIANTS, "classical stages", "classical"), answers, strict=True):
        missed = errors(task, each, test)
        yield from ((f"{column}, mean", missed.mean()), (f"{column}, median", np.median(missed)))
        yield f"{column}, beyond 5 degrees", (missed > 5).sum()
    returned, missed = np.ones(PAIRS, dtype=bool), errors(task, answers[0], test)
    try:
        models[0].predict(test.instances)
    except AnswerRefused as refusal:
        returned[list(refusal.reasons)] = False
    far = np.flatnonzero(returned & (missed > 5))
    yield from (("refused", (~returned).sum()), ("returned beyond 5 degrees", len(far)))
    yield "worst returned", missed[returned].max()
    if task == PLANE and len(far):
        gaps = [asymmetry(test.instances[index][0], missed[index]) for index in far]
        yield from (("their asymmetry, median", np.median(gaps)), ("their asymmetry, largest", max(gaps)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("vision", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    print(f"{PAIRS:,} pairs for each seed, errors in degrees")
    show_figures(
        (name, dict(measure(task, test, seed, options.work)))
        for seed in options.seeds
        for name, task, test in test_sets(options.vision, seed)
    )


if __name__ == "__main__":
    main()
