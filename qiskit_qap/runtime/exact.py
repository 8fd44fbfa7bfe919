"""The built-in simulator, which takes arrays directly: a sampler's containers would outlast its work."""

from __future__ import annotations

from typing import Any

import numpy as np

from qiskit_qap.problems import Traits
from qiskit_qap.runtime.confusion import symmetric_confusion
from qiskit_qap.runtime.driver import Driver, Runs
from qiskit_qap.simulator import Simulator
from qiskit_qap.support import Bits, Floats


class ExactDriver(Driver):
    """Exact observations, and their gradient by an adjoint sweep."""

    gate_noise = False
    # In single precision.
    rounding = 1e-7

    @staticmethod
    def traits(backend: Any) -> Traits:
        return Traits()

    def sample(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        return self.simulator.sample(runs.values, shots=shots, seed=rng)[..., : self._width]

    def observe(self, runs: Runs, outcomes: Bits | None, *, misread: bool) -> Floats:
        if outcomes is None:
            return self.simulator.marginals(runs.values)[:, : self._width]
        return self.simulator.probabilities(runs.values, outcomes)

    def circuits(self, start: int) -> int:
        """A gradient takes none."""
        return 0

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        """``[row, k, parameter]`` from ``start`` on, for each weighting ``upstream[row, k, observation]``."""
        rows, sums, observations = upstream.shape
        slopes = self.simulator.gradient(
            np.repeat(values, sums, axis=0),
            upstream.reshape(-1, observations),
            outcomes=outcomes,
            start=start,
        )
        return slopes.reshape(rows, sums, values.shape[1] - start)

    def _prepare(self) -> None:
        options, self._width = self.options, self.ansatz.readout.width
        self.confusion = symmetric_confusion(np.zeros(self._width))
        self.simulator = Simulator(
            self.ansatz.circuit,
            self.ansatz.parameters,
            precision=options.precision,
            threads=options.threads,
            device=options.device,
        )
