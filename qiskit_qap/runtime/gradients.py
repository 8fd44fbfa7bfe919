"""The ways to differentiate a circuit's observations, and the choice among them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from math import pi, sqrt
from typing import Protocol

import numpy as np

from qiskit_qap.runtime.angles import Angles
from qiskit_qap.runtime.compilation import CONTROLLED_RX, CompiledCircuit, separate_angles, unroll
from qiskit_qap.runtime.driver import Driver, Runs
from qiskit_qap.runtime.exact import ExactDriver
from qiskit_qap.support import Bits, Floats

#: Runs circuits on the backend, for their qubits' marginals or for the probabilities of some outcomes.
Observe = Callable[[Runs, Bits | None], Floats]

# A step turns the gates by this many radians times the cube root of the noise, which balances bias and noise.
_BALANCE = 4.0

# (shift, coefficient) for f' = sum of coefficient * (f(x + shift) - f(x - shift)).
_TWO_TERMS = ((pi / 2, 0.5),)
# A controlled rotation has the frequencies 1/2 and 1.
_FOUR_TERMS = ((pi / 2, (2 + sqrt(2)) / 8), (3 * pi / 2, -(2 - sqrt(2)) / 8))
_SHIFT_RULES = {
    **dict.fromkeys(("rx", "ry", "rz", "p", "u", "u1", "u2", "u3", "cp", "cu1"), _TWO_TERMS),
    **dict.fromkeys(("rxx", "ryy", "rzz", "rzx"), _TWO_TERMS),
    **dict.fromkeys(("crx", "cry", "crz", CONTROLLED_RX), _FOUR_TERMS),
}


class Gradient(Protocol):
    """One way to differentiate. Parameters before ``start`` are left out."""

    def circuits(self, start: int) -> int:
        """The backend's circuits that one row takes."""

    def gradient_seconds(self, rows: int, sums: int, start: int) -> float:
        """Roughly how long :meth:`gradient` takes beyond those circuits."""
        return 0.0

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        """``[row, k, parameter]``, for each weighting ``upstream[row, k, observation]``."""


def choose_gradient(
    driver: Driver,
    observe: Observe,
    noise: float,
    rng: np.random.Generator,
    outcomes: Bits | None,
    start: int,
) -> Gradient:
    """The method that the options name, or the best one. ``noise`` is an observation's standard error."""
    wanted, differences = driver.options.gradient, Differences(driver, observe, noise, rng)
    if wanted in ("central", "spsa"):
        return differences
    if isinstance(driver, ExactDriver):
        return driver
    if wanted != "shift":
        try:
            return _adjoint(driver, outcomes)
        except (ValueError, MemoryError) as error:
            if wanted:
                raise type(error)(f"gradient='adjoint' cannot serve this circuit. {error}") from error
    shift = ParameterShift(driver.compiled, observe)
    cheaper = shift.covers(start) and shift.circuits(start) <= differences.circuits(start)
    return shift if wanted or cheaper else differences


def _adjoint(driver: Driver, outcomes: Bits | None) -> Gradient:
    """Our simulator under the driver's noise. It raises if there is none that fits."""
    if driver.gate_noise:
        raise ValueError("The backend has errors before its measurements.")
    twin = ExactDriver(driver.ansatz, None, driver.options, driver.confusion)
    twin.check_gradient(outcomes)
    return twin


class Differences(Gradient):
    """Central differences along each parameter, or along random directions (SPSA)."""

    def __init__(self, driver: Driver, observe: Observe, noise: float, rng: np.random.Generator) -> None:
        self._ansatz, self._options, self._observe, self._rng = driver.ansatz, driver.options, observe, rng
        self._turn = _BALANCE * noise ** (1 / 3)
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
        observed = self._observe(Runs(probes.reshape(-1, values.shape[1])), outcomes)
        ahead, behind = observed.reshape(*probes.shape[:3], -1)
        return upstream @ (ahead - behind).mT @ weights

    @cached_property
    def _angles(self) -> Angles:
        return separate_angles(unroll(self._ansatz.circuit), self._ansatz).angles

    def _steps(self, row: Floats, start: int) -> Floats:
        if self._options.step is not None:
            return np.full(len(row) - start, self._options.step)
        # A weight that is shared by many gates, or multiplies large inputs, needs a shorter step.
        slopes = np.abs(self._angles.slopes(row, start))
        speed = np.maximum(np.linalg.norm(slopes, axis=0), 2 * slopes.max(axis=0, initial=0))
        return self._turn / np.maximum(speed, 1 / np.maximum(np.abs(row[start:]), 1.0))


class ParameterShift(Gradient):
    """The shift rule of each gate, joined by the chain rule. It has no bias, with or without noise.

    A shared weight cannot be shifted as a whole, so the cost grows with the gates and not with the weights.
    """

    def __init__(self, compiled: CompiledCircuit, observe: Observe) -> None:
        self._compiled, self._observe = compiled, observe

    def covers(self, start: int) -> bool:
        """Whether every gate that depends on a parameter from ``start`` on has a shift rule."""
        return all(self._compiled.gates[angle] in _SHIFT_RULES for angle in self._varying(start))

    def circuits(self, start: int) -> int:
        return 2 * len(self._terms(start))

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        if not self.circuits(start):
            return np.zeros((*upstream.shape[:2], values.shape[1] - start))
        angles, shifts, coefficients = map(np.array, zip(*self._terms(start), strict=True))
        offsets = np.zeros((len(angles), len(self._compiled.angles)))
        offsets[np.arange(len(angles)), angles] = shifts
        jacobians = []
        for row in values:
            ahead, behind = np.split(
                self._observe(Runs(row[None], np.vstack([offsets, -offsets])), outcomes), 2
            )
            slopes = self._compiled.angles.slopes(row, start)[angles]
            jacobians.append((ahead - behind).T @ (coefficients[:, None] * slopes))
        return upstream @ np.array(jacobians)

    def _varying(self, start: int) -> list[int]:
        return np.flatnonzero(self._compiled.angles.depends[:, start:].any(axis=1)).tolist()

    def _terms(self, start: int) -> list[tuple[int, float, float]]:
        gates = self._compiled.gates
        if not self.covers(start):
            names = ", ".join(sorted(set(gates) - _SHIFT_RULES.keys()))
            raise ValueError(f"There is no shift rule for {names}. Use gradient='central'.")
        return [(angle, *term) for angle in self._varying(start) for term in _SHIFT_RULES[gates[angle]]]
