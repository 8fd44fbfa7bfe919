"""Trajectories for an ansatz, prepared once for all parameter values."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from qiskit_qap.problems import Traits
from qiskit_qap.runtime.confusion import symmetric_confusion
from qiskit_qap.runtime.driver import SHOT_BY_SHOT_QUBITS, Driver, Runs
from qiskit_qap.simulator.trajectories.backend import TrajectoryBackend
from qiskit_qap.simulator.trajectories.simulation import Trajectories
from qiskit_qap.support import Bits, Floats


class TrajectoryDriver(Driver):
    """A :class:`TrajectoryBackend`."""

    @staticmethod
    def traits(backend: TrajectoryBackend) -> Traits:
        return replace(Driver.traits(backend), qubits=SHOT_BY_SHOT_QUBITS)

    def sample(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        return self._trajectories.sample(runs.angles(self.compiled), shots, rng)

    def _prepare(self) -> None:
        super()._prepare()
        noise, read = self.backend.noise, self.compiled.measured[: self.ansatz.readout.width]
        self.confusion = symmetric_confusion(noise.depolarisation("measure", (q,)) / 2 for q in read)
        self._trajectories = Trajectories(self.compiled.circuit, noise, self._resting().tolist())

    def _resting(self) -> Floats:
        try:
            return self.compiled.angles(np.zeros((1, len(self.ansatz.parameters))))[0]
        except ValueError:
            # An expression such as 1/w has no value at 0. That costs sparsity at worst.
            return np.zeros(len(self.compiled.angles))
