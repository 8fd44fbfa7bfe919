"""The built-in simulator, which takes arrays directly: a sampler's containers would outlast its work."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.problems import Traits
from qiskit_qap.runtime.confusion import misreading_chances, mix_marginals
from qiskit_qap.runtime.driver import SMALLER_WORK, Runs, SimulatorDriver
from qiskit_qap.runtime.options import Options
from qiskit_qap.simulator import Simulator
from qiskit_qap.support import Bits, Floats

# The most entries, 256 MiB of them, in the table of each basis state's chance to be read as each outcome.
_MOST_MISREADINGS = 1 << 25
# An adjoint sweep undoes the circuit on two states.
_PASSES_IN_A_SWEEP = 2


class ExactDriver(SimulatorDriver):
    """Exact observations and their adjoint gradient, under the readout errors ``confusion`` if given."""

    gate_noise = False
    # The rounding error of a probability in single precision.
    rounding = 1e-7
    faster_way = SMALLER_WORK

    def __init__(
        self, ansatz: Ansatz, backend: Any, options: Options, confusion: Floats | None = None
    ) -> None:
        self._width = ansatz.readout.width
        self.confusion = np.tile(np.eye(2), (self._width, 1, 1)) if confusion is None else confusion
        self._misreads = bool((self.confusion != np.eye(2)).any())
        self._misreadings: dict[bytes, tuple[Bits, Floats]] = {}
        super().__init__(ansatz, backend, options)

    @staticmethod
    def traits(backend: Any) -> Traits:
        return Traits()

    @property
    def circuit(self) -> QuantumCircuit:
        return self.ansatz.circuit

    @property
    def measured(self) -> tuple[int, ...]:
        return tuple(range(self._width))

    @property
    def own_gradient(self) -> ExactDriver:
        return self

    def readout_errors(self, qubits: Sequence[int]) -> Floats:
        return self.confusion[list(qubits)]

    def sample(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        bits = self._simulator.sample(runs.values, shots=shots, seed=rng)[..., : self._width]
        if self._misreads:
            bits ^= rng.random(bits.shape) < np.where(bits, self.confusion[:, 1, 0], self.confusion[:, 0, 1])
        return bits

    def observe(self, runs: Runs, outcomes: Bits | None, *, misread: bool) -> Floats:
        misread &= self._misreads
        if outcomes is None:
            marginals = self._simulator.marginals(runs.values)[:, : self._width]
            return mix_marginals(marginals, self.confusion if misread else None)
        if not misread:
            return self._simulator.probabilities(runs.values, outcomes)
        states, chances = self._misread_as(outcomes)
        return self._simulator.probabilities(runs.values, states) @ chances

    def seconds(self, circuits: int, shots: int | None) -> float:
        return circuits * self._simulator.seconds

    def circuits(self, start: int) -> int:
        """The adjoint gradient runs no circuits on a backend."""
        return 0

    def gradient_seconds(self, rows: int, sums: int, start: int) -> float:
        return self.seconds(rows * (1 + _PASSES_IN_A_SWEEP * sums), None)

    def check_gradient(self, outcomes: Bits | None) -> None:
        """Raise ``MemoryError`` unless :meth:`gradient` fits."""
        self._simulator.check_memory(gradient=True)
        if outcomes is not None and self._misreads and not self.options.correct_readout:
            self._misread_as(outcomes)

    def gradient(self, values: Floats, upstream: Floats, outcomes: Bits | None, start: int) -> Floats:
        """``[row, k, parameter]`` from ``start`` on, for each weighting ``upstream[row, k, observation]``."""
        if self._misreads and not self.options.correct_readout:
            if outcomes is None:
                upstream = upstream * (self.confusion[:, 1, 1] - self.confusion[:, 0, 1])
            else:
                outcomes, chances = self._misread_as(outcomes)
                upstream = upstream @ chances.T
        return self._simulator.gradient(values, upstream, outcomes=outcomes, start=start)

    def _prepare(self) -> None:
        ansatz, options = self.ansatz, self.options
        self._simulator = Simulator(
            ansatz.circuit,
            ansatz.parameters,
            precision=options.precision,
            threads=options.threads,
            device=options.device,
        )
        self._simulator.check_memory()

    def _misread_as(self, outcomes: Bits) -> tuple[Bits, Floats]:
        """What the measured qubits can hold, and the chance ``[state, outcome]`` of reading each outcome."""
        if (key := outcomes.tobytes()) not in self._misreadings:
            if self._simulator.amplitudes * max(len(outcomes), self._width) > _MOST_MISREADINGS:
                raise MemoryError(
                    f"{self._simulator.amplitudes:,} states are too many to follow each one's misreadings."
                )
            states = self._simulator.states()
            states = states if states.shape[1] == self._width else np.unique(states[:, : self._width], axis=0)
            self._misreadings[key] = states, misreading_chances(states, outcomes, self.confusion)
        return self._misreadings[key]
