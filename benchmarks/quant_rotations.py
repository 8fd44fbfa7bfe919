"""The default 2D and 3D models on shapes that they have not seen, beside their baselines, and their refusals.

    python benchmarks/quant_rotations.py errors VISION    # 6 trainings for each seed

The folder VISION holds shapes2d/ShapesJSON.zip and modelnet/*.off. The models train on generated shapes
alone. Errors are in degrees, on 1,000 pairs for each seed.
"""

import numpy as np
from quant_parts import MESHES, SHAPES, VARIANTS, run, trained
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from qiskit_qap import quant
from qiskit_qap.quant.datasets import rotation_data
from qiskit_qap.quant.prediction import unchecked_answers
from qiskit_qap.quant.tasks.outlines import along_outline, coordinates

PLANE, SPACE = quant.Registration2D(), quant.Rotation3D()


def rosette(points, order):
    """Copies of half an outline's points around a centre."""
    return coordinates(
        np.outer(np.exp(2j * np.pi * np.arange(order) / order), points[:-1:2] @ [1, 1j]).ravel()
    )


def classical_stages(task, summaries):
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
        bins = quant.Bins([-reach] * 3, [reach] * 3, task.encoding.width)
        step = bins.decode(bins.encode((turns.inv() * best).as_rotvec(degrees=True).clip(-reach, reach)))
        turns = turns * Rotation.from_rotvec(step * axes, degrees=True)
    angles = turns.as_euler("xyz", degrees=True)
    return angles if task == SPACE else angles[:, 2]


def asymmetry(outline, degrees):
    """How far the noise-free outline lies from itself after this turn: RMS, as a share of the radius."""
    dense = along_outline(outline @ [1, 1j], np.linspace(0, 1, 5000))
    dense -= dense.mean()
    gaps = KDTree(coordinates(dense)).query(coordinates(dense * np.exp(1j * np.radians(degrees))))[0]
    return np.sqrt((gaps**2).mean())


def figures(task, test, models):
    pairs, right = list(test.instances), test.answer_sets.swapaxes(0, 1)
    summaries = task.prepare(task.without_strays(pairs))
    answers = {"classical stages": classical_stages(task, summaries), "classical": task.classical(pairs)}
    answers |= {
        model.variant: unchecked_answers(model, summaries, 1, model.solver, 0)[:, 0] for model in models
    }
    missed = {
        name: np.min([task.distances(found, each) for each in right], 0) for name, found in answers.items()
    }
    for name, each in missed.items():
        yield f"{name}, mean", each.mean()
        yield f"{name}, median", np.median(each)
        yield f"{name}, beyond 5 degrees", (each > 5).sum()
    returned, refused = missed["qubo"], []
    try:
        models[0].predict(pairs)
    except quant.AnswerRefused as refusal:
        refused = list(refusal.reasons)
        returned[refused] = 0
    far = np.flatnonzero(returned > 5)
    yield "refused", len(refused)
    yield "returned beyond 5 degrees", len(far)
    yield "worst returned", returned.max()
    if task == PLANE and (gaps := [asymmetry(pairs[index][0], returned[index]) for index in far]):
        yield "their asymmetry, median", np.median(gaps)
        yield "their asymmetry, largest", max(gaps)


def errors(seed, vision):
    models = {}
    for task in PLANE, SPACE:
        data = rotation_data(task, seed=seed)
        models[task] = [trained(data, seed, variant=variant) for variant in VARIANTS]
    rng, meshes = np.random.default_rng(100 + seed), quant.read_shapes(vision / MESHES)
    # The other three quarters served to choose the input and the thresholds of the check.
    outlines = quant.split_shapes(quant.read_shapes(vision / SHAPES), 0.25, seed=100)[1]
    thin = [rng.normal(size=(300, 3)) * sides for sides in ([10, 2, 0.3], [20, 1, 1], [100, 1, 1], [3, 1, 0])]
    rosettes = [rosette(points, rng.integers(2, 9)) for points in list(outlines.values())[:100]]
    for name, task, shapes, options in [
        ("3D meshes", SPACE, meshes, {}),
        ("3D planks, rods and sheets", SPACE, thin, {"vary": True}),
        ("3D meshes, 10% wrong correspondences", SPACE, meshes, {"wrong": 0.1}),
        ("2D outlines, shuffled", PLANE, outlines, {}),
        ("2D symmetric shapes, shuffled", PLANE, rosettes, {}),
        ("2D outlines, resampled, 1% jitter", PLANE, outlines, {"resample": True, "noise": 0.01}),
    ]:
        yield name, dict(figures(task, task.generate(1000, shapes=shapes, **options, seed=rng), models[task]))


if __name__ == "__main__":
    run(__doc__, errors)
