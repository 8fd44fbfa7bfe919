"""Point sets in the plane, as complex numbers: their moments, their best fits, and random ones.

The kernels minimise over the angle t the misfit of two sets A and B, whose points z have the weights w:

    misfit(t)^2 = (sum over A of w * d(z e^(it), B)^2 + sum over B of w * d(z e^(-it), A)^2) / 2

Here d(z, B) is the distance from z to the nearest of the edges that join neighbouring points of B. All
lengths are shares of a set's root mean square radius.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter
from scipy.spatial import KDTree

from qiskit_qap.support import Bits, Floats
from qiskit_qap.support.jit import jit

Plane = NDArray[np.complex128]

HIGHEST_ORDER = 64
# The orders' indices with two more at each end, for a moving mean over five.
_REFLECTED_ORDERS = np.pad(np.arange(HIGHEST_ORDER), 2, mode="reflect")

_MOST_POINTS_IN_PAIRS = 1000
_NEIGHBOURS = 12
_POINTS_AT_ONCE = 4096
# The width of the Gaussian that measures how crowded a point is, and the grid that serves large sets.
_BANDWIDTH = 0.15
_CELL, _GRID_REACH = 0.03, 8.0
# The radii of the soft rings in which moments are summed.
_RINGS = np.linspace(0.3, 1.8, 6)
_RING_WIDTH = 0.35
_LONGEST_EDGE = 0.5
# The angles that are tried coarsely, and how many of the best of them start an exact fit.
_SWEEP = np.arange(0.0, 360.0, 4.0)
_STARTS = 8
# The most that the misfit can fall between an angle of the sweep and the best angle near it.
_SWEEP_ERROR = 0.04
# A point may be a stray if it has less than one neighbour, and this share of the median point's crowding.
_LONELY = 1 / 3
# It may also be one if it lies so many times further from the median point than three quarters of the points.
_FAR = 3


def distinct(points: Floats) -> Plane:
    """Each point once, sorted. So neither the order nor an outline's repeated first point can matter."""
    plane: Plane = np.unique(points @ np.array([1, 1j]))
    plane -= plane.sum() / len(plane)
    return plane / math.sqrt(np.vdot(plane, plane).real / len(plane))


def coordinates(points: Plane) -> Floats:
    """Complex points as ``[..., 2]``."""
    return points[..., None].view(np.float64)


@dataclass(frozen=True)
class WeightedOutline:
    """Points with weights that even out their density, centred and scaled under those weights.

    Attributes:
        lonely: Which points lie apart from the rest.
    """

    points: Plane
    weights: Floats
    lonely: Bits

    @classmethod
    def of(cls, points: Floats) -> WeightedOutline:
        """From ``[point, 2]``."""
        plane = distinct(points)
        measure = _crowding if len(plane) <= _MOST_POINTS_IN_PAIRS else _crowding_on_a_grid
        crowding = measure(coordinates(plane))
        neighbours = crowding(np.ones(len(plane)))
        weights = 1 / neighbours
        reach = abs(plane - complex(_quantile(plane.real, 0.5), _quantile(plane.imag, 0.5)))
        lonely = neighbours < min(2, _LONELY * _quantile(neighbours, 0.5))
        lonely |= reach > _FAR * _quantile(reach, 0.75)
        for _ in range(7):
            weights /= crowding(weights)
        weights /= weights.sum()
        plane = plane - weights @ plane
        radius = math.sqrt(weights @ np.abs(plane) ** 2)
        return cls(plane / radius, weights, lonely)

    def __array__(self, dtype: object = None, copy: object = None) -> Floats:
        return coordinates(self.points)

    def without_lonely(self) -> tuple[WeightedOutline, float]:
        """The outline of the other points, and how many times smaller it is."""
        outline, shrinkage = self, 1.0
        # Beside a far stray all other points seem close together, so near ones show only in a later round.
        while outline.lonely.any() and len(outline.points) > 0.75 * len(self.points):
            kept = outline.points[~outline.lonely]
            outline, shrinkage = WeightedOutline.of(coordinates(kept)), shrinkage / kept.std()
        return outline, shrinkage

    def mirrored(self) -> WeightedOutline:
        """The mirror image in the x axis. Its moments and edges are mirrored too, and not found again."""
        image = replace(self, points=self.points.conj())
        signs = np.array([[1], [-1], [1], [-1]], dtype=np.float32)
        vars(image).update(moments=self.moments.conj(), edges=self.edges * signs)
        return image

    @cached_property
    def moments(self) -> Plane:
        """``[ring, order]``. Turning a shape by t turns its moments of order p by p t."""
        radii = np.abs(self.points)
        rings = np.exp(-(((np.minimum(radii, _RINGS[-1]) - _RINGS[:, None]) / _RING_WIDTH) ** 2))
        directions, rings = self.points / np.where(radii > 0, radii, 1), rings * (radii * self.weights)
        parts = (slice(start, start + _POINTS_AT_ONCE) for start in range(0, len(radii), _POINTS_AT_ONCE))
        return np.sum(
            [rings[:, part] @ np.vander(directions[part], HIGHEST_ORDER + 1, True)[:, 1:] for part in parts],
            axis=0,
        )

    @cached_property
    def edges(self) -> NDArray[np.float32]:
        """From each point to its nearest neighbour, and to the nearest on its other side: x, y, dx, dy."""
        xy = coordinates(self.points)
        neighbours = KDTree(xy).query(xy, min(_NEIGHBOURS + 1, len(xy)))[1][:, 1:]
        steps = self.points[neighbours] - self.points[:, None]
        nearest, behind = steps[:, 0], (steps * steps[:, :1].conj()).real < 0
        opposite = steps[np.arange(len(steps)), behind.argmax(axis=1)] * behind.any(axis=1)
        starts, spans = np.tile(self.points, 2), np.concatenate([nearest, opposite])
        spans[len(steps) :][np.abs(opposite) > _LONGEST_EDGE] = 0
        return np.array([starts.real, starts.imag, spans.real, spans.imag], dtype=np.float32)

    @property
    def spacing(self) -> float:
        """The mean length of the edges."""
        return float(np.hypot(*self.edges[2:]).mean())


def _quantile(values: NDArray, share: float) -> float:
    """``np.quantile`` without its interpolation, and ten times as fast on an outline."""
    return np.sort(values)[int(share * len(values))]


def _crowding(xy: Floats) -> Callable[[Floats], Floats]:
    """From weights to their sum around each point, under a Gaussian."""
    squares = (xy**2).sum(axis=1)
    return np.exp(np.maximum((xy @ xy.T - (squares[:, None] + squares) / 2) / _BANDWIDTH**2, -40)).dot


def _crowding_on_a_grid(xy: Floats) -> Callable[[Floats], Floats]:
    """:func:`_crowding` in linear time. Each point is shared among the four corners of a grid's cell."""
    cells = xy.clip(-_GRID_REACH, _GRID_REACH) / _CELL
    whole, part = np.divmod(cells - cells.min(axis=0), 1)
    shape, corners = whole.max(axis=0).astype(int) + 2, np.indices((2, 2)).reshape(2, 4).T
    index = (whole[:, None].astype(int) + corners) @ [shape[1], 1]
    shares = np.where(corners, part[:, None], 1 - part[:, None]).prod(axis=2)

    def crowding(weights: Floats) -> Floats:
        grid = np.bincount(index.ravel(), (shares * weights[:, None]).ravel(), shape.prod()).reshape(shape)
        blurred = gaussian_filter(grid, _BANDWIDTH / _CELL, mode="constant")
        return (blurred.ravel()[index] * shares).sum(axis=1)

    return crowding


def turned_moments(source: WeightedOutline, target: WeightedOutline) -> Plane:
    """For each order, how its phase has moved, with a length from 0 for mere noise to 1 for a clear signal.

    The noise is what no turn of an order explains. So the faintest asymmetry counts in full in an exact copy.
    """
    product = (target.moments * source.moments.conj()).sum(axis=0)
    unexplained = (np.abs(source.moments) ** 2 + np.abs(target.moments) ** 2).sum(axis=0) - 2 * abs(product)
    noise = np.convolve(unexplained.clip(0)[_REFLECTED_ORDERS], np.full(5, 0.2), mode="valid")
    strength = np.abs(product) / (noise + 1e-12)
    return np.exp(1j * np.angle(product)) * np.minimum(np.log1p(strength) / 8, 1)


def icp(
    source: WeightedOutline, target: WeightedOutline, starts: Floats, goal: float = math.inf
) -> tuple[Floats, Floats]:
    """Iterative closest points from each start: the angles in degrees, and the distances that are left.

    A start is given up once its misfit falls too slowly to get below ``goal``.
    """
    angles, misfits = _minimise_misfit(*_sides(source, target, 200), np.radians(starts), 30, goal)
    return np.degrees(angles), misfits


def best_fits(
    source: WeightedOutline, target: WeightedOutline, goal: float = math.inf
) -> tuple[Floats, Floats, float]:
    """:func:`icp` from the best of 90 angles and from the moments' angle, and a random angle's misfit."""
    misfits = _minimise_misfit(*_sides(source, target, 32), np.radians(_SWEEP), 1, goal)[1]
    dips = np.flatnonzero((misfits <= np.roll(misfits, 1)) & (misfits <= np.roll(misfits, -1)))
    dips = dips[misfits[dips] < 1.5 * min(misfits.min(), goal) + _SWEEP_ERROR]
    agreement = np.fft.fft(np.r_[0, turned_moments(source, target)], 1440).real
    starts = np.r_[_SWEEP[dips[misfits[dips].argsort()[:_STARTS]]], agreement.argmax() / 4]
    return *icp(source, target, starts, goal), float(misfits.mean())


def fits_below(source: WeightedOutline, target: WeightedOutline, goal: float) -> bool:
    """Whether some angle leaves a misfit below ``goal``. That is quicker to tell than the best misfit."""
    return goal > 0 and best_fits(source, target, goal)[1].min() < goal


def _sides(
    source: WeightedOutline, target: WeightedOutline, most: int
) -> list[tuple[Plane, Floats, NDArray[np.float32]]]:
    """Each side's points, at most so many, with their weights and the other side's edges."""
    sides = []
    for one, other in ((source, target), (target, source)):
        every = math.ceil(len(one.points) / most)
        weights = one.weights[::every]
        sides.append((one.points[::every].copy(), weights / weights.sum(), other.edges))
    return sides


@jit()
def _minimise_misfit(
    source_side: tuple, target_side: tuple, starts: Floats, rounds: int, goal: float
) -> tuple[Floats, Floats]:
    """Gauss-Newton steps on the distances from each side's points to the other's edges, while they fall."""
    angles, misfits = starts.copy(), np.full(len(starts), np.inf)
    for index, angle in enumerate(starts):
        for left in range(rounds, 0, -1):
            first = _mean_square_distance(*source_side, np.exp(1j * angle))
            second = _mean_square_distance(*target_side, np.exp(-1j * angle))
            misfit = math.sqrt((first[0] + second[0]) / 2)
            if misfit >= misfits[index]:
                break
            is_hopeless = misfit - left * (misfits[index] - misfit) > goal
            angles[index], misfits[index] = angle, misfit
            step = (second[1] - first[1]) / (first[2] + second[2] + 1e-12)
            if is_hopeless or abs(step) < 1e-5:
                break
            angle += min(max(step, -0.2), 0.2)
    return angles, misfits


@jit(fastmath=True, error_model="numpy")
def _mean_square_distance(
    points: Plane, weights: Floats, edges: NDArray[np.float32], turn: complex
) -> tuple[float, ...]:
    """The mean square distance from the turned points to the edges, and half its gradient and curvature."""
    x, y, dx, dy = edges[0], edges[1], edges[2], edges[3]
    inverse = np.float32(1) / (dx * dx + dy * dy + np.float32(1e-20))
    across, up, squares = np.empty_like(x), np.empty_like(x), np.empty_like(x)
    # Floats that are not negative sort like their bits, and the minimum of integers is vectorised.
    bits = squares.view(np.int32)
    value = gradient = curvature = 0.0
    for index in range(len(points)):
        point = points[index] * turn
        px, py = np.float32(point.real), np.float32(point.imag)
        for edge in range(len(x)):
            u, v = px - x[edge], py - y[edge]
            along = min(max((u * dx[edge] + v * dy[edge]) * inverse[edge], np.float32(0)), np.float32(1))
            u, v = u - along * dx[edge], v - along * dy[edge]
            across[edge], up[edge], squares[edge] = u, v, u * u + v * v
        least = np.int64(2**63 - 1)
        for edge in range(len(x)):
            least = min(least, np.int64(bits[edge]) << 32 | edge)
        near = least & 0xFFFFFFFF
        torque = point.real * up[near] - point.imag * across[near]
        value += weights[index] * squares[near]
        gradient += weights[index] * torque
        curvature += weights[index] * torque**2 / (squares[near] + 1e-20)
    return value, gradient, curvature


def random_outline(rng: np.random.Generator, symmetry: int = 1) -> Plane:
    """A closed curve of that order of symmetry, whose Fourier coefficients differ widely in strength."""
    waves = np.r_[-8:-1, 1:8] if symmetry == 1 else np.r_[-3:0, 1:4]
    spectrum = np.zeros(100 if symmetry == 1 else symmetry * max(120 // symmetry, 8), dtype=np.complex128)
    strengths = 10 ** rng.uniform(-2, 0, len(waves)) / np.sqrt(np.abs(1 + waves * symmetry))
    spectrum[1 + waves * symmetry] = strengths * np.exp(2j * np.pi * rng.random(len(waves)))
    spectrum[1] = 1
    return np.fft.ifft(spectrum) * len(spectrum) / np.linalg.norm(spectrum)


def resampled(outline: Plane, rng: np.random.Generator) -> Plane:
    """70 to 200 new points on the closed polygon, up to four times as dense on one side as on the other."""
    count = rng.integers(70, 201)
    shares = (np.arange(count) + rng.random(count)) / count
    shares += rng.uniform(0, 0.6) * np.sin(2 * np.pi * (shares + rng.random())) / (2 * np.pi)
    return along_outline(outline, shares % 1)


def along_outline(outline: Plane, shares: Floats) -> Plane:
    """The points at these shares of the way around the closed polygon."""
    closed = np.r_[outline, outline[0]]
    lengths = np.r_[0, np.abs(np.diff(closed)).cumsum()]
    return np.interp(shares * lengths[-1], lengths, closed)


def symmetry_order(points: Floats) -> int:
    """How many turns map the points onto themselves, up to rounding."""
    plane = distinct(points)
    even = WeightedOutline(plane, np.full(len(plane), 1 / len(plane)), np.zeros(len(plane), bool))
    strengths = np.abs(even.moments).max(axis=0)
    return max(math.gcd(*(np.flatnonzero(strengths > 1e-5) + 1).tolist()), 1)
