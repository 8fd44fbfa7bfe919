"""The standard training and test sets of each task, from a user's files or from its generator."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from qiskit_qap.problems import read_shapes
from qiskit_qap.problems.files.arrays import read_matchings
from qiskit_qap.problems.files.source import Source
from qiskit_qap.quant.arrays import as_finite
from qiskit_qap.quant.labellings import read_labellings
from qiskit_qap.quant.model_files import FilePath
from qiskit_qap.quant.tasks import Examples, GraphMatching, Registration2D, Rotation3D, Task
from qiskit_qap.quant.tasks.point_pairs import as_points
from qiskit_qap.support import Floats, Seed
from qiskit_qap.support.holding_out import split_indices

TEST_EXAMPLES = 2000
# Fewer are tested where each needs simulated annealing, which takes a good part of a second.
_ANNEALED_TESTS = 50
# One split for all seeds, so that no run's test shapes are another run's training shapes.
_SPLIT_SEED = 100
_TEST_SHARE = 0.25
_WILLOW_TEST_SHARE = 1 / 3
# The published recipes count epochs, so the size of their training set fixes the length of the training.
_PUBLISHED_GRAPHS = 5640
_PUBLISHED_PAIRS = 8000
# Stages draw new angles in each epoch, so they need few pairs.
_STAGED_PAIRS = 4000
# Shapes are copies if their points differ by at most this share of the radius.
_SAME_SHAPE = 1e-3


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
        guess = self.task.constant_guess(self.training.answer_sets[:, 0])
        return self.task.rate(np.broadcast_to(guess, (len(self.test), *np.shape(guess))), self.test)


def matching_data(
    data: FilePath | None = None,
    *,
    k: int | None = None,
    noise: float | None = None,
    symmetric: bool = False,
    count: int | None = None,
    published: bool = False,
    seed: Seed = None,
    **reading: Any,
) -> TaskData:
    """Random graphs, a Willow ``.npz`` file of labelled problems, or problems made from files of keypoints.

    Args:
        data: The file, or a folder or zip file of keypoints. None means random graphs.
        k: The number of nodes. The default is the file's, or 4.
        noise: The random graphs' noise. The default is 0.2, or on symmetric graphs 0.05.
        symmetric: Make random graphs with two right matchings.
        count: The number of training examples to make.
        published: Size the training set for the published preset.
        seed: For the examples. The split of the files is fixed.
        **reading: For :func:`read_shapes`, such as ``encoding``.
    """
    rngs = np.random.default_rng(seed).spawn(2)
    if data is not None and (symmetric or noise is not None):
        raise ValueError("Only random graphs are made symmetric or get noise, not data from files.")
    count = _PUBLISHED_GRAPHS if published and count is None else count
    if data is not None and (file := _labelled_file(Path(data))):
        return _willow_data(file, k, count, rngs[0])
    task = GraphMatching(4 if k is None else k, symmetric=symmetric)
    # Larger graphs get fewer examples, so that their cost matrices fit into memory.
    count = count or min(60_000, 20_000_000 // task.k**4)
    counts = count, _ANNEALED_TESTS if task.one_hot else TEST_EXAMPLES
    if data is None:
        noise = task.usual_noise if noise is None else noise
        training, test = (
            task.generate(n, noise=noise, seed=rng) for n, rng in zip(counts, rngs, strict=True)
        )
        source = f"{'symmetric ' * symmetric}random graphs of {task.k} nodes with noise {noise:g}"
    else:
        images, source = _split(data, None, "keypoint sets", reading)
        training, test = (
            task.generate_from_keypoints(n, part, seed=rng)
            for n, part, rng in zip(counts, images, rngs, strict=True)
        )
    return TaskData(task, training, test, source)


def rotation_data(
    task: Registration2D | Rotation3D,
    data: FilePath | None = None,
    *,
    count: int | None = None,
    seed: Seed = None,
    reading: Mapping[str, Any] | None = None,
    **options: Any,
) -> TaskData:
    """Rotated copies of the shapes in ``data``, or of random ones.

    In 3D, the training shapes are stretched and posed at random. The test shapes stay as they are.

    Args:
        task: Its ``generate`` makes the pairs.
        data: A folder or zip file of shapes.
        count: The number of training examples.
        seed: For the examples. The split of the files is fixed.
        reading: For :func:`read_shapes`, such as ``encoding``.
        **options: For ``task.generate``, such as ``noise``.
    """
    in_3d, (training_rng, test_rng) = isinstance(task, Rotation3D), np.random.default_rng(seed).spawn(2)
    made = (None, None), "random boxes" if in_3d else "random outlines"
    shapes, source = made if data is None else _split(data, 3 if in_3d else 2, "shapes", reading or {})
    usual = (
        _STAGED_PAIRS if task.staged else _PUBLISHED_PAIRS if task.published else 50_000 if in_3d else 20_000
    )
    varied = options | {"vary": True} if in_3d else options
    training = task.generate(count or usual, shapes=shapes[0], **varied, seed=training_rng)
    return TaskData(
        task, training, task.generate(TEST_EXAMPLES, shapes=shapes[1], **options, seed=test_rng), source
    )


def completion_data(data: FilePath | None, *, encoding: str = "utf-8", seed: Seed = None) -> TaskData:
    """The labellings in a table, each with a random half of its fields known."""
    if data is None:
        raise ValueError("Completion learns from a table of complete labellings. Name it with --data.")
    task, rows = read_labellings(data, encoding=encoding)
    share = min(_TEST_SHARE, _ANNEALED_TESTS / len(rows))
    return TaskData(task, *task.examples(rows, seed=seed).split(share, seed=_SPLIT_SEED), str(data))


def read_willow(path: FilePath) -> Examples:
    """Read examples for ``GraphMatching``, in the layout of QuAnt's Willow benchmark.

    Args:
        path: A .npz file. ``W[problem, k*k, k*k]`` holds costs to minimise, in which "i matches a" has the
            index ``k*i + a``. ``perm[problem, i]`` is the true partner of node i.

    Returns:
        The problems, reordered to this package's index ``a*k + i``, with their answers.

    Raises:
        ValueError: The file is damaged, or holds other arrays.
    """
    source = Source(Path(path))
    with source.blamed():
        return Examples(*read_matchings(source))


def split_shapes(
    shapes: Mapping[str, ArrayLike], test_share: float, *, seed: Seed = None
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Divide shapes at random. Copies of a shape are dropped, so that none is on both sides.

    Args:
        shapes: Points by name, as from :func:`read_shapes`.
        test_share: The share to hold out.
        seed: For the choice.

    Returns:
        The training shapes and the test shapes.

    Raises:
        ValueError: If fewer than two shapes differ, or the share is not between 0 and 1.
    """
    distinct = _without_copies(
        {name: as_finite(f"The shape {name}", points) for name, points in shapes.items()}
    )
    if len(distinct) < 2:
        raise ValueError(f"Training and testing need at least two different shapes, not {len(distinct)}.")
    training, test = split_indices(len(distinct), test_share, seed)
    return dict(distinct[index] for index in training), dict(distinct[index] for index in test)


def _without_copies(shapes: Mapping[str, Floats]) -> list[tuple[str, Floats]]:
    """A copy may have another position, unit or rounding. Eight of its points serve as a fingerprint."""
    fingerprints = np.zeros((len(shapes), 8, 3))
    for row, (name, points) in zip(fingerprints, shapes.items(), strict=True):
        scaled = as_points(f"The shape {name}", points, 3 if points.shape[1:] == (3,) else 2)
        row[:, : scaled.shape[1]] = scaled[np.linspace(0, len(scaled) - 1, 8).astype(int)]
    copies = {later for _, later in KDTree(fingerprints.reshape(-1, 24)).query_pairs(_SAME_SHAPE, p=np.inf)}
    return [shape for index, shape in enumerate(shapes.items()) if index not in copies]


def _labelled_file(path: Path) -> Path | None:
    """The ``.npz`` file that ``path`` is, or that lies directly in it."""
    files = [file for file in (path.iterdir() if path.is_dir() else [path]) if file.suffix.lower() == ".npz"]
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
    return TaskData(task, task.renumber(training, count, seed=rng) if count else training, test, source)


def _split(data: FilePath, dimensions: int | None, noun: str, reading: Mapping[str, Any]) -> tuple[Any, str]:
    """The training shapes and the test shapes in ``data``, and words for them."""
    shapes = {name: p for name, p in read_shapes(data, **reading).items() if dimensions in (None, p.shape[1])}
    if not shapes:
        raise ValueError(f"{data} holds no {dimensions}D shapes, which this task needs.")
    training, test = split_shapes(shapes, _TEST_SHARE, seed=_SPLIT_SEED)
    return (training, test), f"{len(training):,} training and {len(test):,} test {noun} from {data}"
