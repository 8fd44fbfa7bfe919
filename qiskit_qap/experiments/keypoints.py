"""Real keypoints to match: the CMU house sequence and the Willow objects. Their files are not shipped."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from qiskit_qap.experiments.data import Dataset
from qiskit_qap.problems import QAP, read_points, stack
from qiskit_qap.quant.datasets import read_willow
from qiskit_qap.support import Floats, Seed, check_count


def read_house(folder: str | os.PathLike[str]) -> Floats:
    """Read the keypoints of the CMU house sequence.

    Args:
        folder: It holds the files ``house1``, ``house2`` and so on, with rows of x and y.

    Returns:
        ``[frame, keypoint, axis]``.

    Raises:
        ValueError: If a frame is missing, is there twice, or has another number of keypoints.
        OSError: If a file cannot be read.
    """
    paths: dict[int, Path] = {}
    for path in sorted(Path(folder).iterdir()):
        match = re.fullmatch(r"house(\d+)(\.txt|\.csv)?", path.name, re.IGNORECASE)
        if match and (first := paths.setdefault(int(match[1]), path)) != path:
            raise ValueError(f"{folder} holds one frame twice, as {first.name} and {path.name}.")
    if missing := sorted(set(range(1, max(paths, default=1) + 1)) - set(paths)):
        raise ValueError(f"{folder} lacks the frame house{missing[0]}.")
    frames = {path: read_points(path) for _, path in sorted(paths.items())}
    shape = frames[paths[1]].shape
    for path, points in frames.items():
        if points.shape != shape:
            raise ValueError(
                f"{path} has keypoints of the shape {points.shape}, but the first frame {shape}."
            )
    return np.stack(list(frames.values()))


@dataclass(frozen=True, kw_only=True, eq=False)
class HousePairs:
    """A random choice of keypoints in two frames, shuffled, and compared by ``QAP.from_points``.

    Attributes:
        frames: What :func:`read_house` returns.
        points: The keypoints in a problem.
        separation: How many frames lie between the two, at least. The house turns as they go by.
        pairs: The problems.

    Raises:
        ValueError: If there are too few keypoints or frames.
    """

    frames: Floats = field(repr=False)
    points: int
    separation: int = 50
    pairs: int = 200

    def __post_init__(self) -> None:
        frames, keypoints, _ = self.frames.shape
        if check_count("points", self.points, minimum=2) > keypoints:
            raise ValueError(f"The frames have {keypoints} keypoints, too few for problems of {self.points}.")
        if check_count("separation", self.separation) >= frames:
            raise ValueError(f"There are {frames} frames, too few for a separation of {self.separation}.")

    def make(self, seed: Seed = None) -> Dataset:
        """Draw the data.

        Args:
            seed: For the frames, the keypoints and their order.

        Returns:
            Test problems only, with their true matchings.
        """
        rng = np.random.default_rng(seed)
        frame_pairs = np.column_stack(np.triu_indices(len(self.frames), self.separation))
        problems, truth = [], []
        for first, second in rng.choice(frame_pairs, check_count("pairs", self.pairs)):
            chosen = rng.choice(self.frames.shape[1], self.points, replace=False)
            partners = rng.permutation(self.points)
            problems.append(
                QAP.from_points(self.frames[first, chosen[partners]], self.frames[second, chosen])
            )
            truth.append(partners)
        return Dataset([], stack(problems), test_truth=np.array(truth))


class WillowPairs:
    """Labelled matchings of the Willow objects' keypoints.

    Args:
        path: A file that :func:`qiskit_qap.quant.read_willow` reads.

    Raises:
        ValueError: If the file is of another kind, or damaged.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        examples = read_willow(path)
        self._problems, self._truth = stack(examples.instances), examples.answers

    def make(self, seed: Seed = None) -> Dataset:
        """Give the data.

        Args:
            seed: Ignored.

        Returns:
            Test problems only, with their true matchings.
        """
        return Dataset([], self._problems, test_truth=self._truth)
