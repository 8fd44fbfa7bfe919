"""The drivers for a :class:`TrajectoryBackend`, which prepare an ansatz once for all parameter values."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from qiskit_qap.circuits.ansatz import Ansatz, measured
from qiskit_qap.problems import Traits
from qiskit_qap.runtime.compilation import compile_for, separate_angles
from qiskit_qap.runtime.driver import SHOT_BY_SHOT_QUBITS, Driver, Runs, SimulatorDriver
from qiskit_qap.runtime.exact_driver import ExactDriver
from qiskit_qap.runtime.options import Options
from qiskit_qap.simulator.trajectories.backend import TrajectoryBackend
from qiskit_qap.simulator.trajectories.rates import DeviceNoise, PauliNoise
from qiskit_qap.support import Bits

# The pulses in each wait, for each value of the option `dynamical_decoupling`.
_PULSES = {None: 0, False: 0, True: 2, "XX": 2, "XpXm": 2, "XY4": 4}


class TrajectoryDriver(SimulatorDriver):
    """Trajectories under a device's errors or a noise model's."""

    approximation = None
    _shares_trajectories = False

    @classmethod
    def serving(cls, backend: TrajectoryBackend) -> type[Driver]:
        noise = backend.noise
        return cls if isinstance(noise, DeviceNoise) or noise.strikes_gates else ReadoutDriver

    @staticmethod
    def traits(backend: TrajectoryBackend) -> Traits:
        return replace(Driver.traits(backend), qubits=SHOT_BY_SHOT_QUBITS)

    @staticmethod
    def simulated_noise(backend: TrajectoryBackend) -> Any:
        return backend.noise if isinstance(backend.noise, DeviceNoise) else backend.noise_model()

    @cached_property
    def for_averages(self) -> Driver:
        twin = copy(self)
        twin._shares_trajectories, twin._seconds = not self.backend.independent_shots, {}
        return twin

    def tiles(self, most: int | None = None) -> list[Driver]:
        first, *later = super().tiles(most)
        return [first, *(tile.for_averages if self._shares_trajectories else tile for tile in later)]

    def sample(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        return self.trajectories.sample(
            runs.angles(self.compiled), shots, rng, shared=self._shares_trajectories
        )

    def seconds(self, circuits: int, shots: int | None) -> float:
        if not (circuits and shots):
            return 0.0
        if shots not in self._seconds:
            self._seconds[shots] = self.trajectories.sampling_seconds(
                self.typical_angles, shots, shared=self._shares_trajectories
            )
        return circuits * self._seconds[shots]

    def is_stale(self) -> bool:
        return self.backend.noise is not self._noise

    def _pauli_noise(self) -> PauliNoise:
        if isinstance(self._noise, DeviceNoise):
            return replace(self._noise, pulses=_PULSES[self.options.dynamical_decoupling])
        return self._noise

    def _prepare(self) -> None:
        self._noise = self.backend.noise
        self._seconds: dict[int, float] = {}
        if isinstance(self._noise, DeviceNoise):
            circuit = self._placed or compile_for(self.ansatz, self.backend.target, self.options)
        else:
            from qiskit_aer import AerSimulator

            from qiskit_qap.runtime.aer.noise_placement import check_noise_acts, compile_for_aer

            # Compiling as for Aer makes the two simulators agree under the same noise model.
            model = self.backend.noise_model()
            circuit = compile_for_aer(self.ansatz, AerSimulator(noise_model=model), self.options)
            check_noise_acts(model, circuit)
        self.compiled = separate_angles(circuit, self.ansatz)
        self.confusion = self.trajectories.confusion[: self.ansatz.readout.width]


class ReadoutDriver(ExactDriver):
    """A noise model with readout errors alone, which needs no trajectories."""

    simulated_noise = staticmethod(TrajectoryDriver.simulated_noise)

    def __init__(self, ansatz: Ansatz, backend: TrajectoryBackend, options: Options) -> None:
        from qiskit_qap.runtime.aer.noise_placement import check_noise_acts

        check_noise_acts(backend.noise_model(), measured(ansatz.circuit, ansatz.readout))
        self._noise = backend.noise
        confusion = np.array(
            [np.matmul(*self._noise.measurement(qubit)) for qubit in range(ansatz.readout.width)]
        )
        super().__init__(ansatz, backend, options, confusion)

    def is_stale(self) -> bool:
        return self.backend.noise is not self._noise
