"""The ways to differentiate a circuit's observations, and the choice among them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from itertools import repeat
from math import ceil, pi, sqrt
from typing import Protocol

import numpy as np

from qiskit_qap.runtime.compilation import Angles, CompiledCircuit, separate_angles, unroll
from qiskit_qap.runtime.driver import Driver, Runs
from qiskit_qap.runtime.exact_driver import ExactDriver
from qiskit_qap.support import Bits, Floats
from transpile_passes.synthesis.rotations import AER_MCRX

#: Runs circuits on the backend, for their qubits' marginals or for the probabilities of some outcomes.
#: It returns ``[tile, circuit, observation]``, which sums over the tiles to the whole.
Observe = Callable[[Runs, Bits | None], Floats]

# A step turns the gates by this many radians times the cube root of the noise, which balances bias and noise.
_BALANCE = 4.0
# An observation whose error is below _EXACT counts as exact. The noisy adjoint then sweeps as many
# trajectories as it would for _SHOTS_FOR_EXACT shots.
_EXACT, _SHOTS_FOR_EXACT = 1e-6, 16384
# The noisy adjoint sweeps as many trajectories as fit in this time for each shot, but no fewer than one for
# every 128 shots and no more than one for every 2.
_SWEEP_SECONDS_PER_SHOT, _FEWEST_SWEEPS, _MOST_SWEEPS = 6e-5, 1 / 128, 1 / 2
# A circuit whose noisy adjoint takes longer for one problem is too large to simulate.
_LONGEST_ROW_SECONDS = 20.0

# (shift, coefficient) for f' = sum of coefficient * (f(x + shift) - f(x - shift)).
_TWO_TERMS = ((pi / 2, 0.5),)
# A controlled rotation has the frequencies 1/2 and 1.
_FOUR_TERMS = ((pi / 2, (2 + sqrt(2)) / 8), (3 * pi / 2, -(2 - sqrt(2)) / 8))
_SHIFT_RULES = {
    **dict.fromkeys(("rx", "ry", "rz", "p", "u", "u1", "u2", "u3", "cp", "cu1"), _TWO_TERMS),
    **dict.fromkeys(("rxx", "ryy", "rzz", "rzx"), _TWO_TERMS),
    **dict.fromkeys(("crx", "cry", "crz", AER_MCRX), _FOUR_TERMS),
}


class Gradient(Protocol):
    """One way to differentiate. Parameters before ``start`` are left out."""

    def circuits(self, start: int) -> int:
        """The backend's circuits that one row takes."""
        return 0

    def gradient_seconds(self, rows: int, sums: int, start: int) -> float:
        """Roughly how long :meth:`gradient` takes beyond those circuits."""
        return 0.0

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        """``[row, k, parameter]``, for each weighting ``upstream[row, k, observation]``."""


def choose_gradient(
    tiles: dict[Driver, float],
    observe: Observe,
    noise: float,
    rng: np.random.Generator,
    outcomes: Bits | None,
    start: int,
) -> Gradient:
    """The method that the options name, or the best one.

    ``tiles`` gives each one's share of a row's shots, and ``noise`` is an observation's standard error.
    """
    driver = next(iter(tiles))
    wanted, differences = driver.options.gradient, Differences(driver, observe, noise, rng)
    if wanted in ("central", "spsa"):
        return differences
    if driver.own_gradient is not None:
        return driver.own_gradient
    adjoint = None
    if wanted != "shift":
        try:
            adjoint = Mixture(
                [(share, _adjoint(tile, share, noise, rng, outcomes)) for tile, share in tiles.items()]
            )
        except (ValueError, MemoryError) as error:
            if wanted:
                raise type(error)(f"gradient='adjoint' cannot serve this circuit. {error}") from error
    if adjoint is not None and (wanted or not driver.gate_noise):
        return adjoint
    shift = ParameterShift([tile.compiled for tile in tiles], observe)
    cheaper = shift.covers(start) and shift.circuits(start) <= differences.circuits(start)
    other = shift if wanted or cheaper else differences
    # Differences of exact probabilities have no bias, and an approximate adjoint has.
    if adjoint is None or (driver.approximation and noise < _EXACT):
        return other
    seconds = driver.seconds(other.circuits(start), _shots_for(noise))
    return adjoint if adjoint.gradient_seconds(1, 1, start) < max(seconds, _LONGEST_ROW_SECONDS) else other


def _adjoint(
    driver: Driver, share: float, noise: float, rng: np.random.Generator, outcomes: Bits | None
) -> Gradient:
    """Our simulator under the driver's noise. It raises if there is none that fits."""
    if driver.gate_noise:
        return NoisyAdjoint(driver, _shots_for(noise), share, rng)
    twin = ExactDriver(driver.ansatz, None, driver.options, driver.confusion)
    twin.check_gradient(outcomes)
    return twin


def _shots_for(noise: float) -> int:
    """The shots that give an observation this standard error."""
    return _SHOTS_FOR_EXACT if noise < _EXACT else round(0.25 / noise**2)


class Mixture(Gradient):
    """The adjoint gradient of each tile under its own noise, weighted by its share of the shots."""

    def __init__(self, tiles: list[tuple[float, Gradient]]) -> None:
        self._tiles = tiles

    def gradient_seconds(self, rows: int, sums: int, start: int) -> float:
        return sum(tile.gradient_seconds(rows, sums, start) for _, tile in self._tiles)

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        return np.sum(
            [share * tile.gradient(values, upstream, outcomes, start) for share, tile in self._tiles], axis=0
        )


class ApproximateGradientWarning(UserWarning):
    """The backward pass runs under a Pauli approximation of the backend's noise."""


class NoisyAdjoint(Gradient):
    """The mean of exact adjoint sweeps over trajectories of Pauli errors. More ``shots`` take more.

    A tile takes its ``share`` of the sweeps.
    """

    def __init__(self, driver: Driver, shots: int, share: float, rng: np.random.Generator) -> None:
        self._driver, self._rng = driver, rng
        self._sweep_seconds = driver.trajectories.sweep_seconds(driver.typical_angles)
        per_shot = min(max(_SWEEP_SECONDS_PER_SHOT / self._sweep_seconds, _FEWEST_SWEEPS), _MOST_SWEEPS)
        self._count = ceil(share * max(round(per_shot * shots), 4))

    def gradient_seconds(self, rows: int, sums: int, start: int) -> float:
        sweeps = self._directions(start) / 4 + 1 if self._runs_forward(sums, start) else sums
        return rows * sweeps * (1 + self._count) * self._sweep_seconds

    def _directions(self, start: int) -> int:
        return len(self._driver.ansatz.parameters) - start

    def _runs_forward(self, sums: int, start: int) -> bool:
        """Whether forward mode is faster than the adjoint, as it is for a Jacobian over few parameters."""
        driver = self._driver
        return driver.trajectories.prefers_forward_mode(driver.typical_angles, sums, self._directions(start))

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        driver, angles = self._driver, self._driver.compiled.angles
        if driver.approximation:
            warnings.warn(
                f"The gradient is approximate, since {driver.approximation}. It comes from our simulator "
                "under Pauli errors, and takes no circuits. gradient='shift' asks the backend itself.",
                ApproximateGradientWarning,
                stacklevel=1,
            )
        # An observation is a product over the qubits, of factors[observation, qubit, its true bit].
        qubits = np.arange(len(driver.confusion))
        reads = (
            np.broadcast_to(np.eye(2), driver.confusion.shape)
            if driver.options.correct_readout
            else driver.confusion
        )
        if outcomes is None:
            factors = np.ones((len(qubits), len(qubits), 2))
            factors[qubits, qubits] = reads[:, :, 1]
        else:
            factors = reads[qubits, :, outcomes.astype(np.intp)]
        jacobians = (angles.jacobian(row, start) for row in values)
        if self._runs_forward(upstream.shape[1], start):
            along = partial(driver.trajectories.derivatives_along, count=self._count, rng=self._rng)
            return np.array([*map(along, angles(values), jacobians, repeat(factors), upstream)])
        by_angle = driver.trajectories.gradients(angles(values), factors, upstream, self._count, self._rng)
        return np.array([*map(np.matmul, by_angle, jacobians)])


class Differences(Gradient):
    """Central differences along each parameter, or along random directions (SPSA)."""

    def __init__(self, driver: Driver, observe: Observe, noise: float, rng: np.random.Generator) -> None:
        self._ansatz, self._options, self._observe, self._rng = driver.ansatz, driver.options, observe, rng
        self._turn = _BALANCE * noise ** (1 / 3)
        # Only the parameters that the circuit holds have a gradient.
        held = set(self._ansatz.circuit.parameters)
        self._held = np.array([parameter in held for parameter in self._ansatz.parameters], dtype=np.bool_)

    def circuits(self, start: int) -> int:
        wanted = int(self._held[start:].sum())
        return 2 * (self._options.directions if self._options.gradient == "spsa" and wanted else wanted)

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        if not self.circuits(start):
            return np.zeros((*upstream.shape[:2], values.shape[1] - start))
        rows, held = len(values), self._held[start:]
        steps = np.array([self._steps(row, start) for row in values])[:, None, :]
        if self._options.gradient == "spsa":
            signs = self._rng.choice([-1.0, 1.0], size=(rows, self._options.directions, len(held))) * held
            if self._options.step is None:
                # All parameters move at once, and together they should turn the gates as far as one does.
                steps = steps / sqrt(held.sum())
            weights = signs / (2 * steps * self._options.directions)
        else:
            signs = np.eye(len(held))[held]
            weights = signs / (2 * steps)
        moves = np.pad(signs * steps, ((0, 0), (0, 0), (start, 0)))
        probes = np.stack([values[:, None] + moves, values[:, None] - moves])
        observed = self._observe(Runs(probes.reshape(-1, values.shape[1])), outcomes).sum(axis=0)
        ahead, behind = observed.reshape(*probes.shape[:3], -1)
        return upstream @ (ahead - behind).mT @ weights

    @cached_property
    def _angles(self) -> Angles:
        return separate_angles(unroll(self._ansatz.circuit), self._ansatz).angles

    def _steps(self, row: Floats, start: int) -> Floats:
        if self._options.step is not None:
            return np.full(len(row) - start, self._options.step)
        # A weight that is shared by many gates, or multiplies large inputs, needs a shorter step.
        rates = np.abs(self._angles.jacobian(row, start))
        speed = np.maximum(np.linalg.norm(rates, axis=0), 2 * rates.max(axis=0, initial=0))
        return self._turn / np.maximum(speed, 1 / np.maximum(np.abs(row[start:]), 1.0))


class ParameterShift(Gradient):
    """The shift rule of each gate, joined by the chain rule. It has no bias, with or without noise.

    A shared weight cannot be shifted as a whole, so the cost grows with the gates and not with the weights.
    Each of the ``tiles`` has its own gates, and in each circuit it shifts one of them.
    """

    def __init__(self, tiles: list[CompiledCircuit], observe: Observe) -> None:
        self._tiles, self._observe = tiles, observe

    def covers(self, start: int) -> bool:
        """Whether every gate that depends on a parameter from ``start`` on has a shift rule."""
        return all(tile.gates[at] in _SHIFT_RULES for tile in self._tiles for at in _varying(tile, start))

    def circuits(self, start: int) -> int:
        return 2 * max(len(self._terms(tile, start)) for tile in self._tiles)

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        if not (count := self.circuits(start) // 2):
            return np.zeros((*upstream.shape[:2], values.shape[1] - start))
        offsets = np.zeros((count, len(self._tiles), max(len(tile.angles) for tile in self._tiles)))
        coefficients = np.zeros(offsets.shape)
        for at, tile in enumerate(self._tiles):
            for term, (angle, *rule) in enumerate(self._terms(tile, start)):
                offsets[term, at, angle], coefficients[term, at, angle] = rule
        jacobians = np.zeros((len(values), upstream.shape[2], values.shape[1] - start))
        for row, jacobian in zip(values, jacobians, strict=True):
            ahead, behind = np.split(
                self._observe(Runs(row[None], np.vstack([offsets, -offsets])), outcomes), 2, axis=1
            )
            for at, (tile, change) in enumerate(zip(self._tiles, ahead - behind, strict=True)):
                jacobian += (
                    change.T @ coefficients[:, at, : len(tile.angles)] @ tile.angles.jacobian(row, start)
                )
        return upstream @ jacobians

    def _terms(self, tile: CompiledCircuit, start: int) -> list[tuple[int, float, float]]:
        if not self.covers(start):
            names = ", ".join(sorted(set(tile.gates) - _SHIFT_RULES.keys()))
            raise ValueError(f"There is no shift rule for {names}. Use gradient='central'.")
        return [(angle, *term) for angle in _varying(tile, start) for term in _SHIFT_RULES[tile.gates[angle]]]


def _varying(tile: CompiledCircuit, start: int) -> list[int]:
    return np.flatnonzero(tile.angles.depends[:, start:].any(axis=1)).tolist()
