"""What a kind of backend supplies: its traits, a compiled circuit, and a Qiskit sampler."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.problems import Traits
from qiskit_qap.runtime.compilation import CompiledCircuit, compile_for, separate_angles
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.limits import Usage, estimate_usage
from qiskit_qap.runtime.options import Options
from qiskit_qap.support import Bits, Floats

if TYPE_CHECKING:
    from qiskit.circuit import QuantumCircuit
    from qiskit.primitives import BaseSamplerV2, SamplerPubResult
    from qiskit.providers import BackendV2
    from qiskit_aer.noise import NoiseModel

    from qiskit_qap.runtime.gradients import Gradient
    from qiskit_qap.simulator.trajectories.rates import DeviceNoise, PauliNoise
    from qiskit_qap.simulator.trajectories.simulation import Trajectories

# In an arbitrary circuit on more qubits, today's error rates leave next to no shot intact.
_DEVICE_QUBITS = 20
#: The most qubits at which a simulator that evolves a dense state for each shot takes minutes, not hours.
SHOT_BY_SHOT_QUBITS = 15
#: The advice on a long wait for our own simulator.
SMALLER_WORK = "use a smaller size, fewer blocks or fewer problems"


@dataclass(frozen=True)
class Runs:
    """Circuits to run: rows of the ansatz's ``values``, or one row under many ``offsets`` to its angles."""

    values: Floats
    offsets: Floats | None = None

    def __len__(self) -> int:
        return len(self.values if self.offsets is None else self.offsets)

    def __getitem__(self, rows: slice) -> Runs:
        if self.offsets is None:
            return Runs(self.values[rows])
        return Runs(self.values, self.offsets[rows])

    def split(self, rows: int) -> list[Runs]:
        """Parts of at most ``rows`` circuits, and at least one."""
        rows = max(rows, 1)
        return [self[start : start + rows] for start in range(0, len(self), rows)]

    def angles(self, compiled: CompiledCircuit) -> Floats:
        """``[circuit, angle]``."""
        angles = compiled.angles(self.values)
        return angles if self.offsets is None else angles + self.offsets


class Driver:
    """One ansatz on one backend. This one serves any provider, and subclasses serve those that we know.

    Attributes:
        compiled: The measured circuit in the backend's gates, with its angles.
        confusion: The readout errors of the measured qubits, as ``[qubit, true bit, bit read]``.
        gate_noise: Whether errors strike before the measurements.
        rounding: The error of :meth:`observe`, or ``None`` if the backend can only sample.
        approximation: Why :attr:`trajectories` does not follow the backend exactly, or ``None`` if it does.
        faster_way: What to do instead of a long wait.
    """

    compiled: CompiledCircuit
    confusion: Floats
    gate_noise = True
    rounding: float | None = None
    approximation: str | None = "a device's errors are known only by their rates"
    faster_way = "take fewer shots or problems"

    def __init__(self, ansatz: Ansatz, backend: Any, options: Options) -> None:
        self.ansatz, self.backend, self.options = ansatz, backend, options
        self._prepare()

    @classmethod
    def serving(cls, backend: Any) -> type[Driver]:
        """This driver, or one that suits this very backend better."""
        return cls

    @staticmethod
    def traits(backend: BackendV2) -> Traits:
        """What can be known without a circuit."""
        return Traits(fast=False, gate_noise=True, qubits=_DEVICE_QUBITS)

    @staticmethod
    def simulated_noise(backend: BackendV2) -> NoiseModel | DeviceNoise | None:
        """The errors that the backend simulates, or ``None`` if it simulates none or is no simulator."""
        return None

    @property
    def circuit(self) -> QuantumCircuit:
        """The circuit that the backend runs."""
        return self.compiled.circuit

    @property
    def is_device(self) -> bool:
        """Whether the backend is or imitates a device, so that its shots take QPU time."""
        return getattr(self.backend, "dt", None) is not None

    @property
    def own_gradient(self) -> Gradient | None:
        """The backend's exact gradient, if it has one."""
        return None

    @property
    def for_averages(self) -> Driver:
        """The driver for shots that only enter marginals or gradients, and so need not be independent."""
        return self

    def sampler(self, rng: np.random.Generator) -> BaseSamplerV2:
        """The sampler for one job."""
        from qiskit.primitives import BackendSamplerV2

        seed = {"seed_simulator": draw_seed(rng)} if hasattr(self.backend.options, "seed_simulator") else {}
        return BackendSamplerV2(backend=self.backend, options=seed)

    def sample(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        """Independent shots, as ``[circuit, shot, bit]``: the readout's qubits, then any flags."""
        pub = (self.compiled.circuit, runs.angles(self.compiled))
        return read_bits(self.sampler(rng).run([pub], shots=shots).result()[0])

    def observe(self, runs: Runs, outcomes: Bits | None, *, misread: bool) -> Floats:
        """The exact marginals or probabilities of ``outcomes``, with the readout errors if ``misread``."""
        raise NotImplementedError

    def seconds(self, circuits: int, shots: int | None) -> float:
        """Roughly how long :meth:`sample` takes, or :meth:`observe` without ``shots``. 0 if unknown."""
        return 0.0

    def usage(self, circuits: int, shots: int) -> Usage:
        """What one request would take on the device that the backend is or imitates."""
        rep_delay = None
        if self.options.twirling or self.options.sampler_options is not None:
            from qiskit_qap.runtime.ibm.settings import sampler_options, shots_taken

            chosen = sampler_options(self.options)
            shots, rep_delay = shots_taken(shots, chosen), chosen.execution.rep_delay
        return estimate_usage(self.circuit, self.backend, circuits=circuits, shots=shots, rep_delay=rep_delay)

    def charge(self, runs: Runs, shots: int, rng: np.random.Generator) -> None:
        """Take a request's estimated QPU time from the backend's budget, or raise ``RunError``."""
        if self.is_device:
            # A child generator tells the seed apart and leaves the shots as they would be without a budget.
            request = hash(
                (runs.angles(self.compiled).tobytes(), len(runs), shots, draw_seed(rng.spawn(1)[0]))
            )
            usage = self.usage(len(runs), shots)
            QpuBudget.of(self.backend).charge_estimate(request, usage, self.options.qpu_seconds)

    def is_stale(self) -> bool:
        """Whether the backend has been changed since this driver was made."""
        return False

    @cached_property
    def trajectories(self) -> Trajectories:
        """Our simulator for the compiled circuit, under the backend's noise as Pauli errors."""
        from qiskit_qap.simulator.trajectories.simulation import Trajectories

        return Trajectories(
            self.compiled.circuit,
            self._pauli_noise(),
            self._angles_at(np.zeros(len(self.ansatz.parameters))).tolist(),
            threads=self.options.threads,
        )

    @cached_property
    def typical_angles(self) -> Floats:
        """One row of angles that are nothing special, to judge what a simulation will cost."""
        return self._angles_at(np.random.default_rng(0).uniform(0.3, 0.9, len(self.ansatz.parameters)))[None]

    def _angles_at(self, values: Floats) -> Floats:
        try:
            return self.compiled.angles(values[None])[0]
        except ValueError:
            # An expression such as 1/w has no value at w = 0. Wrong angles here cost speed at worst.
            return np.zeros(len(self.compiled.angles))

    def _pauli_noise(self) -> PauliNoise:
        from qiskit_qap.simulator.trajectories.rates import DeviceNoise

        return DeviceNoise(self.backend.target)

    def _prepare(self) -> None:
        circuit = compile_for(self.ansatz, self.backend.target, self.options)
        self.compiled, noise = separate_angles(circuit, self.ansatz), self._pauli_noise()
        read = self.compiled.measured[: self.ansatz.readout.width]
        self.confusion = np.array([noise.measurement(qubit)[1] for qubit in read])


def read_bits(result: SamplerPubResult) -> Bits:
    """``[..., shot, classical bit]``, over all registers."""
    registers = sorted(result.data, key=lambda name: name != "meas")
    return np.concatenate([result.data[name].to_bool_array(order="little") for name in registers], axis=-1)


def draw_seed(rng: np.random.Generator) -> int:
    """A simulator's seed. Aer seeds each noisy shot with the next number, so seeds must lie far apart."""
    return int(rng.integers(1 << 62))
