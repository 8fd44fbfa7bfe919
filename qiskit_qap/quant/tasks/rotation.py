"""3D rotation estimation from two point clouds whose points correspond row by row."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from qiskit_qap.quant.arrays import as_finite
from qiskit_qap.quant.encodings import Bins
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.quant.tasks.base import Examples, Generated, Instances
from qiskit_qap.quant.tasks.point_pairs import Shapes, as_pair, as_shapes, check_correspondence, check_noise
from qiskit_qap.quant.tasks.stages import TOLERANCE, RotationTask
from qiskit_qap.support import Floats, Seed, check_count

_RANDOM_CLOUD_POINTS = 2048
_ALL_ROTATIONS, _PUBLISHED_LIMITS = (180.0, 90.0, 180.0), (20.0, 10.0, 20.0)
# A row is judged by its inner products with so many other rows.
_ANCHORS = 16
# A variance below this share of the whole is rounding, and no extent.
_FLAT = 1e-10
# The best fit is taken to lie within this many of its standard errors from the truth.
_STANDARD_ERRORS = 3
# A stray lies so many times further out than three quarters of the points.
_STRAY_DISTANCE = 4
# The search for strays needs at least so many points, and measures the cloud on at most so many.
_FEWEST, _SAMPLE = 10, 100


class _Bulk(tuple[Floats, Floats]):
    """Two normalised clouds from which the strays have been dropped."""


@dataclass(frozen=True)
class Rotation3D(RotationTask):
    """Find the rotation that turns one 3D point cloud into another.

    An instance is a pair ``(source, target)`` of arrays ``[point, 3]``, whose position and scale may differ.
    The network reads their 3 x 3 cross-covariance, which with stages is whitened and discounts wrong
    correspondences. An answer is three angles in degrees, about the fixed axes x, y and z in that order, as
    in ``Rotation.from_euler("xyz", answer, degrees=True)``. A stage's QUBO encodes a rotation vector.

    Args:
        limits: How far each angle reaches on either side of 0. The default is every rotation, or without
            stages 20, 10 and 20.
        staged: Whether finer QUBOs follow the first.
    """

    name = "rotation-3d"
    _axes, _width, _finer_reaches, _range_fields = slice(0, 3), 4, (45.0, 11.0, 2.8, 0.7), ("limits",)

    limits: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        default = _ALL_ROTATIONS if self.staged else _PUBLISHED_LIMITS
        limits = as_finite("limits", default if self.limits is None else self.limits)
        if limits.shape != (3,) or (limits <= 0).any() or (limits > _ALL_ROTATIONS).any():
            raise ValueError(f"limits must be three positive angles up to 180, 90 and 180: {self.limits}.")
        object.__setattr__(self, "limits", tuple(limits.tolist()))

    @property
    def encoding(self) -> Bins:
        if self.staged:
            return self._stage_encoding
        return Bins([-limit for limit in self.limits], self.limits, width=5, gray=not self.published)

    @property
    def input_size(self) -> int:
        return 10 if self.staged else 9

    @property
    def recipe(self) -> Recipe:
        if self.published:
            return Recipe(learning_rate=1e-4, batch_size=32, epochs=20, mlp_weight=1e-2)
        return Recipe(mask="fields", learning_rate=6e-3, batch_size=256, steps=4000 if self.staged else 8000)

    def features(self, instances: Instances) -> Floats:
        if self.staged:
            return super().features(instances)
        covariances = _cross_covariances(instances)
        if self.published:
            return covariances
        # Wrong correspondences shrink the matrix. Its antisymmetric part is small, but holds the rotation.
        covariances /= np.maximum(np.linalg.norm(covariances, axis=(1, 2), keepdims=True), 1e-12)
        return np.triu(covariances + covariances.mT) + np.tril(covariances - covariances.mT)

    def classical(self, instances: Instances) -> Floats:
        """The least-squares rotation, from a singular value decomposition.

        Args:
            instances: Pairs of point clouds.

        Returns:
            ``[instance, 3]``, in degrees.
        """
        return self._angles(_nearest_rotation(_cross_covariances(instances))[0])

    def check_answerable(self, instance: object) -> None:
        """Check an instance before it is answered.

        Args:
            instance: A pair of point clouds.

        Raises:
            ValueError: If they fix no rotation, or align at one that the model cannot answer.
        """
        best = _best_fit(instance)[0]
        if self.limits == _ALL_ROTATIONS:
            return
        if (abs(angles := self._angles(best)) > np.add(self.limits, 2)).any():
            raise ValueError(
                f"The clouds align at about {_rounded(angles)} degrees, but the model "
                f"knows only {list(self.limits)} either way. Train it on a wider range."
            )

    def check_answer(self, instance: Any, answer: NDArray) -> None:
        """Check an answer before it is returned.

        Args:
            instance: A pair of point clouds.
            answer: The model's angles.

        Raises:
            ValueError: Unless it is within 5 degrees of the best fit, less that fit's own uncertainty.
        """
        best, uncertainty = _best_fit(instance)
        # The trace of a rotation by the angle t is 1 + 2 cos t.
        least_trace = 1 + 2 * np.cos(np.radians(TOLERANCE - uncertainty))
        if np.vdot(self._rotations(answer).as_matrix(), best) < least_trace:
            raise ValueError(
                f"The model's answer of {_rounded(answer)} degrees does not align the clouds. They align at "
                f"about {_rounded(self._angles(best))} degrees."
            )

    def generate(
        self,
        count: int,
        *,
        shapes: Shapes | None = None,
        wrong: float = 0.0,
        noise: float = 0.0,
        vary: bool = False,
        seed: Seed = None,
    ) -> Examples:
        """Pairs of a cloud and a rotated copy.

        Args:
            count: The number of pairs.
            shapes: Clouds to draw from. Without them, each pair has a random box of points of its own.
            wrong: The share of the copy's points that swap places, which makes wrong correspondences.
            noise: The standard deviation of the jitter on the copy, as a share of the cloud's radius.
            vary: Stretch and pose each shape at random first, so that a few shapes train for all.
            seed: For all random choices.

        Returns:
            The examples. Over all rotations they are uniform, and otherwise uniform in each angle.

        Raises:
            ValueError: If a setting or a shape is invalid.
        """
        if not 0 <= wrong < 1:
            raise ValueError(f"wrong must be a share of at least 0 and below 1, not {wrong!r}.")
        check_noise(noise)
        rng = np.random.default_rng(seed)
        clouds = [rng.uniform(-1, 1, (_RANDOM_CLOUD_POINTS, 3))] if shapes is None else as_shapes(shapes, 3)
        angles = rng.uniform(-1, 1, (check_count("count", count), 3)) * self.limits
        if self.staged and self.limits == _ALL_ROTATIONS:
            angles = self._answers(Rotation.random(count, rng=rng))
        matrices = self._rotations(angles).as_matrix()
        forms = np.tile(np.eye(3), (count, 1, 1))
        if shapes is None:  # Up to 55 times as long as wide, or without stages 5 times, like furniture.
            forms = _random_forms(count, 2.0 if self.staged else 0.8, rng)
        elif vary:
            forms = _random_forms(count, 0.7, rng)

        def make(index: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
            source = clouds[rng.integers(len(clouds))] @ forms[index]
            return source, _spoiled(source @ matrices[index].T, wrong, noise, rng)

        return Examples(Generated(count, make, rng), angles)

    @property
    def _reach(self) -> float:
        return min(180.0, sum(self.limits))

    def _rotations(self, answers: NDArray) -> Rotation:
        return Rotation.from_euler(
            "xyz", as_finite("The angles", answers).reshape(-1, 3).copy(), degrees=True
        )

    def _answers(self, rotations: Rotation) -> Floats:
        # In gimbal lock the angles are not unique, but they still give the right rotation.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            return rotations.as_euler("xyz", degrees=True)

    def _angles(self, matrices: Floats) -> Floats:
        return self._answers(Rotation.from_matrix(matrices))

    def _without_strays(self, instance: Any) -> _Bulk:
        return _bulk(instance)

    def _summary(self, instance: Any) -> Floats:
        return _whitened_cross_covariance(*as_pair(instance, 3, corresponding=True))

    def _rest_of_rotation(self, summaries: NDArray, turns: Rotation, reach: float | Floats) -> list[Floats]:
        """The symmetric part of the cross-covariance, and its antisymmetric part in units of the reach."""
        rest, (rows, columns) = turns.as_matrix().mT @ summaries, np.triu_indices(3)
        twist = (rest - rest.mT)[:, [2, 0, 1], [1, 2, 0]] / np.minimum(np.radians(reach), 1)
        return [(rest + rest.mT)[:, rows, columns], twist.clip(-4, 4)]

    def _hard_pair(self, rng: np.random.Generator) -> tuple[Any, NDArray]:
        sides = np.array([1, 10 ** rng.uniform(-2, 0), 0])
        sides[2] = sides[1] * 10 ** rng.uniform(-2, 0) * (rng.random() < 0.8)
        cloud = rng.standard_normal((rng.integers(20, 200), 3)) * sides
        cloud = cloud @ np.linalg.qr(rng.standard_normal((3, 3)))[0]
        wrong, noise = rng.uniform(0, 0.3) * (rng.random() < 0.3), sides[1] * 10 ** rng.uniform(-4, -0.5)
        source = _spoiled(cloud.copy(), 0, noise * (rng.random() < 0.5), rng)
        return (source, _spoiled(cloud, wrong, noise, rng)), np.zeros(3)


def _spoiled(points: Floats, wrong: float, noise: float, rng: np.random.Generator) -> Floats:
    """Exchange the share ``wrong`` of the rows in place, and add Gaussian noise."""
    if wrong:
        rows = rng.choice(len(points), round(wrong * len(points)), replace=False)
        points[rows] = points[np.roll(rows, 1)]
    return points + noise * rng.standard_normal(points.shape) if noise else points


def _bulk(instance: object) -> _Bulk:
    """The clouds without the rows that lie far from the centre of most points, or far from their long axis.

    Such a row has so much leverage that it alone could decide the rotation, or the twist of a thin cloud.
    """
    if isinstance(instance, _Bulk):
        return instance
    pair = as_pair(instance, 3, corresponding=True)
    rows = np.hstack(pair)
    sample = rows[:: math.ceil(len(rows) / _SAMPLE)]
    # Lost points are often all stored at one place, which counts once. The product gives each row one key.
    most = sample = sample[np.unique(sample @ np.sqrt([2, 3, 5, 7, 11, 13]), return_index=True)[1]]
    if len(sample) < _FEWEST:
        return _Bulk(pair)
    for _ in range(2):
        centre = most.mean(axis=0)
        axis = np.linalg.eigh((most - centre).T @ (most - centre))[1][:, -1]
        squares = _square_distances(sample - centre, axis)
        usual = np.sort(squares)[:, [3 * len(sample) // 4]]
        most = sample[(squares <= usual).all(axis=0)]
    limits = _STRAY_DISTANCE**2 * (usual + _FLAT * usual[0])
    kept = (_square_distances(rows - centre, axis) <= limits).all(axis=0)
    return _Bulk(pair if kept.all() else as_pair([cloud[kept] for cloud in pair], 3))


def _square_distances(points: Floats, axis: Floats) -> Floats:
    """``[2, point]``: from the origin, and from the line through it along the unit vector ``axis``."""
    squares = np.einsum("pd,pd->p", points, points)
    return np.array([squares, squares - (points @ axis) ** 2])


def _trusted(source: Floats, target: Floats) -> tuple[Floats, Floats]:
    """Both clouds side by side ``[6, row]``, centred under weights for the rows, and those weights.

    A rotation keeps the inner products between points. So a wrong row shows before any rotation is known.
    """
    both = np.vstack([source.T, target.T])
    anchors = both[:, :: math.ceil(len(source) / _ANCHORS)].T * [1, 1, 1, -1, -1, -1]
    changes = (anchors @ both) ** 2
    deviations = changes[changes.sum(axis=1).argsort()[: (len(changes) + 1) // 2]].sum(axis=0)
    usual = np.partition(deviations, len(deviations) // 2)[len(deviations) // 2]
    weights = 1 / (1 + (deviations / (8 * usual + _FLAT)) ** 2)
    weights /= weights.sum()
    return both - (both @ weights)[:, None], weights


def _whitened_cross_covariance(source: Floats, target: Floats) -> Floats:
    """The cross-covariance after both clouds are made round, so that a thin side counts like a long one."""
    both, weights = _trusted(source, target)
    joint = both * weights @ both.T
    variances, axes = np.linalg.eigh([joint[:3, :3], joint[3:, 3:]])
    whiten = axes / np.sqrt(variances.clip(0) + _FLAT)[:, None] @ axes.mT
    matrix = whiten[1] @ joint[3:, :3] @ whiten[0]
    # The cofactors turn as the matrix does, and supply the direction that a flat cloud lacks.
    after, before = matrix[[1, 2, 0]], matrix[[2, 0, 1]]
    matrix = matrix + after[:, [1, 2, 0]] * before[:, [2, 0, 1]] - after[:, [2, 0, 1]] * before[:, [1, 2, 0]]
    return matrix * math.sqrt(3 / (np.vdot(matrix, matrix) + _FLAT))


def _best_fit(instance: object) -> tuple[Floats, float]:
    """The least-squares rotation matrix over the trusted rows, and how many degrees the truth may be off."""
    source, target = _bulk(instance)
    check_correspondence(source, target)
    both, weights = _trusted(source, target)
    joint = both * weights @ both.T
    if min(np.linalg.eigvalsh([joint[:3, :3], joint[3:, 3:]])[:, 1]) < 10 * _FLAT:
        raise ValueError("The points lie on one line, which leaves the rotation about it open.")
    best, weakest = _nearest_rotation(joint[3:, :3])
    turned, scale = best @ both[:3], math.sqrt(joint[3:, 3:].trace() / joint[:3, :3].trace())
    gaps = both[3:] - scale * turned
    misfit = weights @ (gaps**2).sum(axis=0)
    # Mirroring would save this much of the misfit. On a flat cloud noise saves a little too, by chance.
    saving = -4 * scale * weakest
    by_chance = 10 * np.linalg.norm(weights) * (misfit - saving) + _FLAT
    if saving > min(by_chance, misfit / 2 + 0.01):
        raise ValueError("No rotation aligns the clouds: one is a mirror image of the other.")
    # Each row's residual exerts a torque on the fit. The inverse Hessian turns it into the angle by which
    # that row shifts the fit, and the root sum of squares of those angles is the fit's standard error.
    torques, agreement = np.cross(turned, gaps, axis=0) * weights, joint[3:, :3] @ best.T
    shifts = np.linalg.inv((agreement.trace() + _FLAT / 10) * np.eye(3) - agreement) @ torques
    uncertainty = _STANDARD_ERRORS * math.degrees(np.linalg.norm(shifts))
    if uncertainty > TOLERANCE:
        raise ValueError(
            f"The clouds fix the rotation only to about {min(uncertainty, 180):.0f} degrees. They are too "
            "thin or too few for their noise and their wrong correspondences."
        )
    return best, uncertainty


def _nearest_rotation(matrices: Floats) -> tuple[Floats, Floats]:
    """The rotation matrices, and the smallest singular values, negated where a mirroring is nearer."""
    left, strengths, right = np.linalg.svd(matrices)
    signs = np.linalg.det(left @ right)
    left[..., 2] *= signs[..., None]
    return left @ right, signs * strengths[..., 2]


def _rounded(angles: NDArray) -> list[int]:
    return angles.round().astype(int).tolist()


def _cross_covariances(instances: Instances) -> Floats:
    pairs = (as_pair(instance, 3, corresponding=True) for instance in instances)
    return np.array([target.T @ source / len(source) for source, target in pairs])


def _random_forms(count: int, log_stretch: float, rng: np.random.Generator) -> Floats:
    """Linear maps that stretch along the axes, roughly keeping the size, and then turn in any direction."""
    stretches = np.exp(rng.uniform(-log_stretch, log_stretch, (count, 3, 1)))
    stretches /= np.sqrt((stretches**2).mean(axis=1, keepdims=True))
    return stretches * Rotation.random(count, rng=rng).as_matrix()
