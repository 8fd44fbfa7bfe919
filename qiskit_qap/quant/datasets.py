"""The standard training and test sets of each task, from a user's files or from its generator."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qiskit_qap.problems import read_shapes
from qiskit_qap.quant.labelled_files import read_willow, split_shapes
from qiskit_qap.quant.labellings import read_labellings
from qiskit_qap.quant.tasks import Examples, GraphMatching, Registration2D, Rotation3D, Task
from qiskit_qap.support import Floats, Seed

DataPath = str | os.PathLike[str] | None

TEST_EXAMPLES = 2000
# Where each test example takes a good part of a second.
_ANNEALED_TESTS = 50
# One split for all seeds, so that no run's test shapes are another run's training shapes.
_SPLIT_SEED = 100
_TEST_SHARE = 0.25
_WILLOW_TEST_SHARE = 1 / 3
# The poster's recipes count epochs, so the size of their training set fixes the length of the training.
_PUBLISHED_GRAPHS = 5640
_PUBLISHED_PAIRS = 8000
# Stages draw new angles in each epoch, so they need few pairs.
_STAGED_PAIRS = 4000


@dataclass(frozen=True)
class TaskData:
    """A task with examples to train on, and test examples that share no graph or shape with them.

    Attributes:
        source: Where the examples come from, in words.
    """

    task: Task
    training: Examples
    test: Examples
    source: str

    def constant_score(self) -> float:
        """The task's metric on the test set for the one answer that suits the training set best."""
        answers = self.training.answers
        guess = self.task.constant_guess(answers[:, 0] if self.training.several else answers)
        return self.task.rate(np.broadcast_to(guess, (len(self.test), *np.shape(guess))), self.test)


def matching_data(
    data: DataPath = None,
    *,
    k: int | None = None,
    noise: float | None = None,
    symmetric: bool = False,
    count: int | None = None,
    published: bool = False,
    seed: Seed = None,
    **reading: Any,
) -> TaskData:
    """RandGraph, a Willow ``.npz`` file of labelled problems, or problems made from files of keypoints.

    Args:
        data: The file, or a folder or zip file of keypoints. None means RandGraph.
        k: The number of nodes. The default is the file's, or 4.
        noise: RandGraph's noise. The default is 0.2, or on symmetric graphs 0.05.
        symmetric: Make random graphs with two right matchings.
        count: The number of training examples to make.
        published: Size the training set for the published preset.
        seed: For the examples. The split of the files is fixed.
        **reading: For :func:`read_shapes`, such as ``encoding``.
    """
    rngs = np.random.default_rng(seed).spawn(2)
    if data is not None and noise is not None:
        raise ValueError("Noise is added only to random graphs, not to data from files.")
    if data is not None and symmetric:
        raise ValueError("Only random graphs are made symmetric, not data from files.")
    count = _PUBLISHED_GRAPHS if published and count is None else count
    if data is not None and (file := _labelled_file(Path(data))):
        return _willow_data(file, k, count, rngs[0])
    task = GraphMatching(4 if k is None else k, symmetric=symmetric)
    counts = (
        min(60_000, 20_000_000 // task.k**4) if count is None else count,
        _ANNEALED_TESTS if task.one_hot else TEST_EXAMPLES,
    )
    if data is None:
        noise = task.usual_noise if noise is None else noise
        sets = [task.generate(n, noise=noise, seed=rng) for n, rng in zip(counts, rngs, strict=True)]
        kind = "symmetric random" if symmetric else "random"
        return TaskData(task, sets[0], sets[1], f"{kind} graphs of {task.k} nodes with noise {noise:g}")
    images, source = _split(data, None, "keypoint sets", reading)
    training = task.generate_from_keypoints(counts[0], images[0], seed=rngs[0])
    return TaskData(task, training, task.generate_from_keypoints(counts[1], images[1], seed=rngs[1]), source)


def registration_data(
    data: DataPath = None,
    *,
    task: Registration2D | None = None,
    noise: float = 0.0,
    shuffle: bool = True,
    symmetric: float = 0.0,
    resample: bool = False,
    count: int | None = None,
    published: bool = False,
    seed: Seed = None,
    **reading: Any,
) -> TaskData:
    """Turned copies of the 2D shapes in ``data``, or of random outlines. See ``Registration2D.generate``."""
    task, rngs = (task or Registration2D()).for_preset(published), np.random.default_rng(seed).spawn(2)
    shapes, source = ((None, None), "random outlines") if data is None else _split(data, 2, "shapes", reading)
    counts = _pairs(task, 20_000) if count is None else count, TEST_EXAMPLES
    training, test = (
        task.generate(
            n, shapes=part, noise=noise, shuffle=shuffle, symmetric=symmetric, resample=resample, seed=rng
        )
        for n, part, rng in zip(counts, shapes, rngs, strict=True)
    )
    return TaskData(task, training, test, source)


def rotation_data(
    data: DataPath = None,
    *,
    task: Rotation3D | None = None,
    wrong: float = 0.0,
    noise: float = 0.0,
    count: int | None = None,
    published: bool = False,
    seed: Seed = None,
    **reading: Any,
) -> TaskData:
    """Rotated copies of the 3D shapes in ``data``, or of random boxes. See ``Rotation3D.generate``.

    The training shapes are stretched and posed at random. The test shapes stay as their files have them.
    """
    task, rngs = (task or Rotation3D()).for_preset(published), np.random.default_rng(seed).spawn(2)
    shapes, source = ((None, None), "random boxes") if data is None else _split(data, 3, "shapes", reading)
    counts = _pairs(task, 50_000) if count is None else count, TEST_EXAMPLES
    training, test = (
        task.generate(n, shapes=part, wrong=wrong, noise=noise, vary=vary, seed=rng)
        for n, part, vary, rng in zip(counts, shapes, (True, False), rngs, strict=True)
    )
    return TaskData(task, training, test, source)


def completion_data(data: DataPath, *, encoding: str = "utf-8", seed: Seed = None) -> TaskData:
    """The labellings in a table, each with a random half of its fields known."""
    if data is None:
        raise ValueError("Completion learns from a table of complete labellings. Name it with --data.")
    task, rows = read_labellings(data, encoding=encoding)
    share = min(_TEST_SHARE, _ANNEALED_TESTS / len(rows))
    return TaskData(task, *task.examples(rows, seed=seed).split(share, seed=_SPLIT_SEED), str(data))


def _pairs(task: Registration2D | Rotation3D, unstaged: int) -> int:
    return _STAGED_PAIRS if task.staged else _PUBLISHED_PAIRS if task.published else unstaged


def _labelled_file(path: Path) -> Path | None:
    """The ``.npz`` file that ``path`` is, or that lies directly in it."""
    files = [
        file
        for file in (sorted(path.iterdir()) if path.is_dir() else [path])
        if file.suffix.lower() == ".npz"
    ]
    if len(files) > 1:
        raise ValueError(f"{path} holds {len(files)} .npz files. Name the one to train on.")
    return files[0] if files else None


def _willow_data(file: Path, k: int | None, count: int | None, rng: np.random.Generator) -> TaskData:
    examples = read_willow(file)
    task = GraphMatching(examples.answers.shape[1])
    if k not in (None, task.k):
        raise ValueError(f"{file} holds graphs of {task.k} nodes, not {k}.")
    training, test = examples.split(_WILLOW_TEST_SHARE, seed=_SPLIT_SEED)
    source = f"{file.name}, split at random into {len(training):,} and {len(test):,} problems"
    return TaskData(
        task, training if count is None else task.renumber(training, count, seed=rng), test, source
    )


def _split(
    data: str | os.PathLike[str], dimensions: int | None, noun: str, reading: dict[str, Any]
) -> tuple[tuple[dict[str, Floats], dict[str, Floats]], str]:
    shapes = {name: p for name, p in read_shapes(data, **reading).items() if dimensions in (None, p.shape[1])}
    if not shapes:
        raise ValueError(f"{data} holds no {dimensions}D shapes, which this task needs.")
    training, test = split_shapes(shapes, _TEST_SHARE, seed=_SPLIT_SEED)
    return (training, test), f"{len(training):,} training and {len(test):,} test {noun} from {data}"
