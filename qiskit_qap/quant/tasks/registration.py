"""2D point-set registration: the angle between two point sets without known correspondences."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from qiskit_qap.quant.arrays import as_finite
from qiskit_qap.quant.encodings import Bins
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.quant.tasks import outlines
from qiskit_qap.quant.tasks.base import Examples, Generated, Instances
from qiskit_qap.quant.tasks.outlines import Plane, WeightedOutline, coordinates, distinct
from qiskit_qap.quant.tasks.point_pairs import Shapes, as_pair, as_shapes, check_correspondence, check_noise
from qiskit_qap.quant.tasks.stages import TOLERANCE, RotationTask
from qiskit_qap.support import Floats, Seed, check_count

# The stages read the moments of the orders 1 to 12, and that of the clearest higher order.
_ORDERS = 12
_UNSTAGED_ORDERS = 6
# A moment this small is mostly noise, so its phase is damped.
_MOMENT_FLOOR = 1e-2
# The published basis: five weights times the identity, the quarter turn and their negatives.
_BASIS = np.outer([0.5, 0.2, 0.1, 0.1, 0.05], [1, 1j, -1, -1j]).ravel()
# The orders of symmetry from which generated shapes draw theirs.
_SYMMETRIES = (2, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7, 8, 9, 10, 11, 12)

# Misfits are root mean square distances, as shares of the radius.
_ROUNDING, _EXACT_FIT, _CLOSE_FIT, _NO_FIT = 2e-5, 1e-3, 0.03, 0.1
# The points are mirror images if mirroring one set shrinks the misfit to this share.
_MIRRORED = 0.6
# Under noise, the fits of a symmetric shape differ by up to this factor.
_AS_GOOD = 1.25
# A misfit between _CLOSE_FIT and _NO_FIT passes if it is at most this share of the points' spacing, or of the
# misfit at a random angle.
_SHARE_OF_SPACING, _SHARE_OF_TYPICAL = 0.5, 0.3


class _Pair(tuple[WeightedOutline, WeightedOutline]):
    """The outlines of a source and a target. Their best fits are found once, for all checks."""

    @cached_property
    def fits(self) -> tuple[Floats, Floats, float]:
        return outlines.best_fits(*self)


@dataclass(frozen=True)
class Registration2D(RotationTask):
    """Find the anticlockwise angle, in degrees, that turns one 2D point set into another.

    An instance is a pair ``(source, target)`` of arrays ``[point, 2]``. Their order, number, spacing,
    position and scale may differ. The network reads how the phases of complex moments have moved, and on a
    symmetric shape it learns the right angle that is nearest to the middle of the range. The published preset
    reads the 21 x 21 Gram matrix of the target and 20 transforms of the source, which pairs the points by row
    and so works only on points in corresponding order.

    Args:
        low: The smallest angle that the model can answer. The default is -180, or without stages 0.
        high: The largest. The default is 180, or without stages 60.
        staged: Whether finer QUBOs follow the first.
    """

    name = "registration-2d"
    _axes, _width, _finer_reaches, _range_fields = slice(2, 3), 5, (30.0, 5.0, 1.0), ("low", "high")

    low: Any = None
    high: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        whole = self.staged and self.low is None and self.high is None
        for name, default in zip(self._range_fields, (-180, 180) if whole else (0, 60), strict=True):
            given = getattr(self, name)
            vars(self)[name] = float(default if given is None else given)
        if not self.low < self.high <= self.low + 360:
            raise ValueError(f"The angles must rise and span at most 360 degrees: {self.low} to {self.high}.")

    @property
    def encoding(self) -> Bins:
        return self._stage_encoding if self.staged else Bins(self.low, self.high, 9, gray=not self.published)

    @property
    def input_size(self) -> int:
        if self.staged:
            return 3 * (_ORDERS + 1) + 1
        return (len(_BASIS) + 1) ** 2 if self.published else 2 * _UNSTAGED_ORDERS

    @property
    def recipe(self) -> Recipe:
        if self.published:
            return Recipe(learning_rate=1e-6, batch_size=32, epochs=20)
        return Recipe(batch_size=256, steps=4000) if self.staged else Recipe()

    def features(self, instances: Instances) -> Any:
        if self.staged:
            return super().features(instances)
        return [_gram_matrix(each) if self.published else _moment_phases(each) for each in instances]

    def classical(self, instances: Instances) -> Floats:
        """Iterative closest points from several starts. Of equally good angles, the nearest to the middle.

        Args:
            instances: Pairs of point sets.

        Returns:
            ``[instance]``, in degrees.
        """
        answers = []
        for instance in instances:
            angles, misfits, _ = _without_strays(instance).fits
            offsets = _wrapped(angles[misfits <= misfits.min() + _EXACT_FIT / 10] - self._middle)
            answers.append(self._middle + offsets[np.abs(offsets).argmin()])
        return np.array(answers)

    def check_answerable(self, instance: object) -> None:
        """Check an instance before it is answered.

        Args:
            instance: A pair of point sets.

        Raises:
            ValueError: If they align only outside the range of angles.
        """
        if self.published:
            check_correspondence(*as_pair(instance, 2, corresponding=True))
        if self._reach >= 180:
            return
        pair = _without_strays(instance)
        angles, best = _right_angles(pair)
        if np.abs(_wrapped(angles - self._middle)).min() > self._reach + 0.5:
            # A shape of high symmetry has more right angles than were tried.
            inside, misfits = outlines.icp(*pair, np.linspace(self.low, self.high, 9))
            if not (_as_good(misfits, best) & (np.abs(inside - self._middle) <= self._reach + 0.5)).any():
                raise ValueError(
                    f"The point sets align at about {_wrapped(angles[0]):.0f} degrees, but the model knows "
                    f"only {self.low:g} to {self.high:g}. Train it on a wider range."
                )

    def check_answer(self, instance: Any, answer: NDArray) -> None:
        """Check an answer before it is returned.

        Args:
            instance: A pair of point sets.
            answer: The model's angle.

        Raises:
            ValueError: Unless it is within 5 degrees of an angle that fits about as well as the best.
        """
        pair = _without_strays(instance)
        (nearby,), (misfit,) = outlines.icp(*pair, np.array([answer]))
        # The best angle is itself uncertain by about a degree for each percent of misfit.
        near = abs(nearby - answer) <= TOLERANCE - min(2, 100 * misfit)
        if near and misfit < _ROUNDING:
            return
        angles, best = _right_angles(pair)
        if not (near and _as_good(misfit, best)):
            raise ValueError(
                f"The model's answer of {answer:.1f} degrees does not align the point sets. They align at "
                f"about {_wrapped(angles[0]):.0f} degrees."
            )

    def generate(
        self,
        count: int,
        *,
        shapes: Shapes | None = None,
        noise: float = 0.0,
        shuffle: bool = True,
        symmetric: float = 0.0,
        resample: bool = False,
        seed: Seed = None,
    ) -> Examples:
        """Pairs of a randomly posed shape and a turned copy.

        Args:
            count: The number of pairs.
            shapes: Point sets to draw from. Without them, each pair has a random outline of its own.
            noise: The standard deviation of the jitter on the copy, as a share of the shape's radius.
            shuffle: Put the copy's points in random order.
            symmetric: The share of pairs that get a random outline of 2- to 12-fold symmetry instead.
            resample: Give the copy new points along the outline. The shapes' points must be in its order.
            seed: For all random choices.

        Returns:
            The examples. With stages and any symmetric shape, each has the set of its right answers.

        Raises:
            ValueError: If a setting or a shape is invalid.
        """
        if not 0 <= symmetric <= 1 or (symmetric and not self.staged):
            raise ValueError(f"symmetric must be from 0 to 1, and 0 without stages, not {symmetric!r}.")
        rng = np.random.default_rng(seed)
        given = [] if shapes is None else as_shapes(shapes, 2)
        forms = [points @ np.array([1, 1j]) if resample else distinct(points) for points in given]
        angles = rng.uniform(self.low, self.high, check_count("count", count))
        turns = np.exp(1j * np.radians(angles))
        check_noise(noise)
        # For each pair: its order of symmetry, whether its outline is random, and else which shape it shows.
        orders, made, chosen = np.ones(count, dtype=int), np.full(count, not given), None
        if given and self.staged:
            chosen = rng.integers(len(given), size=count)
            orders = np.array(list(map(outlines.symmetry_order, given)))[chosen]
        if symmetric:
            replaced = rng.random(count) < symmetric
            orders[replaced], made[replaced] = rng.choice(_SYMMETRIES, replaced.sum()), True

        def make(index: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
            if made[index]:
                outline = outlines.random_outline(rng, orders[index])
            else:
                outline = forms[rng.integers(len(forms)) if chosen is None else chosen[index]]
            source = outline * np.exp(2j * np.pi * rng.random())
            copy = outlines.resampled(source, rng) if resample else source
            target = coordinates((rng.permutation(copy) if shuffle else copy) * turns[index])
            return coordinates(source), target + noise * rng.standard_normal(target.shape)

        if orders.max() == 1:
            return Examples(Generated(count, make, rng), angles)
        sets = angles[:, None] + np.arange(orders.max()) % orders[:, None] * 360 / orders[:, None]
        sets = (sets - self.low) % 360 + self.low
        sets = np.where(sets <= self.high, sets, angles[:, None])
        return Examples(Generated(count, make, rng), sets, several=True)

    @property
    def _middle(self) -> float:
        return (self.low + self.high) / 2

    @property
    def _reach(self) -> float:
        return (self.high - self.low) / 2

    def _rotations(self, answers: NDArray) -> Rotation:
        return self._about_axes(as_finite("The angles", answers).reshape(-1, 1))

    def _answers(self, rotations: Rotation) -> Floats:
        angles = self._middle + _wrapped(rotations.as_rotvec(degrees=True)[:, 2] - self._middle)
        return angles.clip(self.low, self.high)

    def _without_strays(self, instance: Any) -> _Pair:
        return _without_strays(instance)

    def _summary(self, instance: Any) -> Plane:
        """The orders that are read, and how their moments have turned."""
        turned = outlines.turned_moments(*_outlines(instance))
        # A shape without a lower moment has a symmetry of the lowest order that is about as clear as any.
        higher = np.abs(turned[_ORDERS:])
        columns = np.r_[:_ORDERS, _ORDERS + (higher >= 0.8 * higher.max()).argmax()]
        return np.array([columns + 1, turned[columns]])

    def _rest_of_rotation(self, summaries: NDArray, turns: Rotation, reach: float | Floats) -> list[Floats]:
        """Each order's phase on the circle, and the turn that it stands for in units of the reach."""
        orders = summaries[:, 0]
        turned = summaries[:, 1] * np.exp(-1j * orders * turns.as_rotvec()[:, 2:])
        turned /= np.abs(turned).max(axis=1, keepdims=True) + 1e-3
        shares = np.clip(np.angle(turned, deg=True) / (orders.real * reach), -2, 2)
        return [turned.real, turned.imag, np.abs(turned) * shares]

    def _hard_pair(self, rng: np.random.Generator) -> tuple[Any, NDArray]:
        order = int(rng.choice(np.r_[_SYMMETRIES, rng.integers(13, 41)])) if rng.random() < 0.9 else 1
        source = outlines.random_outline(rng, order)
        if order <= 2 and rng.random() < 0.4:
            source.imag *= 10 ** rng.uniform(-2, 0)
        # Shapes that are only nearly symmetric are the hardest, and teach the network to heed faint orders.
        if order > 1 and rng.random() < 0.8:
            phases = np.outer(np.arange(len(source)) / len(source), np.r_[-4:0, 2:6]) + rng.random(8)
            source = source + np.exp(2j * np.pi * phases) @ rng.random(8) * 10 ** rng.uniform(-3, -1.5)
            order = 1
        target = source
        if rng.random() < 0.8:
            target = outlines.resampled(source, rng) if rng.random() < 0.7 else source
            target = target + 10 ** rng.uniform(-3, -1.5) * rng.standard_normal(2 * len(target)).view(complex)
        return (coordinates(source), coordinates(target)), np.arange(40) % order * 360 / order


def _wrapped(degrees: Any) -> Any:
    return (degrees + 180) % 360 - 180


def _outlines(instance: Any) -> _Pair:
    return instance if isinstance(instance, _Pair) else _Pair(map(WeightedOutline.of, as_pair(instance, 2)))


def _without_strays(instance: Any) -> _Pair:
    """The outlines without their lonely points, unless those fit as well as the rest."""
    source, target = pair = _outlines(instance)
    if pair is instance or not (source.lonely.any() or target.lonely.any()) or _are_congruent(*pair):
        return pair
    (first, shrinkage), (second, other_shrinkage) = source.without_lonely(), target.without_lonely()
    # A far stray makes every misfit look small, so this one is measured against the size of the rest.
    misfit = (pair.fits[1].min() + _ROUNDING / 10) * max(shrinkage, other_shrinkage)
    clearly_better = (misfit - _EXACT_FIT) / _AS_GOOD
    if misfit >= _NO_FIT or any(
        outlines.fits_below(each, second, clearly_better) for each in (first, first.mirrored())
    ):
        return _Pair((first, second))
    return pair


def _are_congruent(source: WeightedOutline, target: WeightedOutline) -> bool:
    """A quick test for exact copies. It fails beside a stray so far away that it would hide a mirroring."""
    first, second = np.sort(abs(source.points)), np.sort(abs(target.points))
    is_copy = first.shape == second.shape and abs(first - second).max() < 1e-9
    return is_copy and source.points[~source.lonely].std() > 0.3


def _as_good(misfits: Any, best: float) -> Any:
    return misfits <= _AS_GOOD * best + _EXACT_FIT


def _right_angles(pair: _Pair) -> tuple[Floats, float]:
    """The angles that fit about as well as the best, which comes first, and its misfit."""
    (source, target), (angles, misfits, typical) = pair, pair.fits
    best = misfits.min()
    if outlines.fits_below(source.mirrored(), target, _MIRRORED * best - _ROUNDING):
        raise ValueError("No rotation aligns the point sets: one is a mirror image of the other.")
    spacing = max(source.spacing, target.spacing)
    if best > np.clip(max(_SHARE_OF_SPACING * spacing, _SHARE_OF_TYPICAL * typical), _CLOSE_FIT, _NO_FIT):
        raise ValueError("No rotation aligns the point sets. They must show the same shape.")
    return angles[misfits.argsort()[: _as_good(misfits, best).sum()]], best


def _moment_phases(instance: object) -> Floats:
    """The input of a model with one stage: how the phase of each moment has moved."""
    source, target = (_plain_moments(distinct(points)) for points in as_pair(instance, 2))
    product = target * source.conj()
    return (product / (np.abs(product) + _MOMENT_FLOOR**2)).view(np.float64)


def _plain_moments(points: Plane) -> Plane:
    radii = np.abs(points)
    directions = points / np.where(radii > 0, radii, 1)
    return radii**2 @ np.vander(directions, _UNSTAGED_ORDERS + 1, increasing=True)[:, 1:] / len(points)


def _gram_matrix(instance: object) -> Floats:
    """The input of the published preset: the inner products of the target and 20 maps of the source."""
    source, target = as_pair(instance, 2, corresponding=True)
    rows = np.vstack([target @ [1, 1j], -np.outer(_BASIS, source @ [1, 1j])]).view(np.float64)
    return rows @ rows.T
