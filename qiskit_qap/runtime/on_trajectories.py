"""Trajectories for a template, prepared once for all parameter values."""

from __future__ import annotations

import numpy as np

from qiskit_qap.runtime.executor import Template
from qiskit_qap.runtime.options import Options
from qiskit_qap.runtime.readout import symmetric_confusion
from qiskit_qap.runtime.runner import DeviceRunner, Request
from qiskit_qap.simulator.trajectories.backend import TrajectoryBackend
from qiskit_qap.simulator.trajectories.simulation import Trajectories
from qiskit_qap.support import Bits, Floats


class TrajectoryRunner(DeviceRunner):
    """A :class:`TrajectoryBackend`."""

    def __init__(self, template: Template, backend: TrajectoryBackend, options: Options) -> None:
        super().__init__(template, backend, options)
        read = self.program.measured[: template.size**2]
        self.confusion = symmetric_confusion(
            [backend.noise.depolarisation("measure", (q,)) / 2 for q in read]
        )
        self._trajectories = Trajectories(
            self.program.circuit, backend.noise, self._resting(template).tolist()
        )

    def sample(self, request: Request, shots: int, rng: np.random.Generator) -> Bits:
        return self._trajectories.sample(request.angles(self.program), shots, rng)

    def _resting(self, template: Template) -> Floats:
        try:
            return self.program.angles(np.zeros((1, len(template.parameters))))[0]
        except ValueError:
            # An expression such as 1/w has no value at 0. That costs sparsity at worst.
            return np.zeros(len(self.program.angles))
