"""What a kind of backend supplies: its traits, a compiled circuit, and a Qiskit sampler."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil, inf
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.problems import Traits
from qiskit_qap.runtime.compilation import CompiledCircuit, compile_for, separate_angles
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.limits import USUAL_REP_DELAY, Load, circuit_load
from qiskit_qap.runtime.ibm.pricing import Request, jobs_for
from qiskit_qap.runtime.options import Options
from qiskit_qap.runtime.tiling import Shots, Tiling
from qiskit_qap.support import Bits, Floats, Indices

if TYPE_CHECKING:
    from qiskit.circuit import QuantumCircuit
    from qiskit.primitives import SamplerPubResult
    from qiskit.providers import BackendV2
    from qiskit_aer.noise import NoiseModel
    from qiskit_ibm_runtime.options_models import SamplerOptions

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
    """Circuits to run: rows of the ansatz's ``values``, or one row under many ``offsets`` to its angles.

    Those are ``[circuit, tile, angle]``, since each tile has angles of its own.
    """

    values: Floats
    offsets: Floats | None = None

    def __len__(self) -> int:
        return len(self.values if self.offsets is None else self.offsets)

    def __getitem__(self, rows: slice | Indices) -> Runs:
        if self.offsets is None:
            return Runs(self.values[rows])
        return Runs(self.values, self.offsets[rows])

    def on(self, tile: int, tiling: Tiling) -> Runs:
        """What one tile runs."""
        own = self[tiling.rows_on(tile)]
        return own if own.offsets is None else Runs(own.values, own.offsets[:, tile, None])

    def angles(self, compiled: CompiledCircuit, tile: int = 0) -> Floats:
        """``[circuit, angle]``."""
        angles = compiled.angles(self.values)
        return angles if self.offsets is None else angles + self.offsets[:, tile, : angles.shape[1]]


class Driver:
    """One ansatz on one backend. This one serves any provider, and subclasses serve those that we know.

    A driver holds one copy of the circuit. On a device it is the first of its :meth:`tiles`, and the others
    are drivers too, each of which is given its ``circuit``.

    Attributes:
        compiled: The measured circuit in the backend's gates, with its angles.
        confusion: The readout errors of the measured qubits, as ``[qubit, true bit, bit read]``.
        gate_noise: Whether errors strike before the measurements.
        rounding: The error of :meth:`observe`, or ``None`` if the backend can only sample.
        approximation: Why :attr:`trajectories` does not follow the backend exactly, or ``None`` if it does.
        faster_way: What to do instead of a long wait.
        fills_chip: Whether a wider circuit is known to cost no more, so that tiles are the default.
        seconds_for_a_tile: By default, a request takes a tile for each so many seconds of its shots.
    """

    compiled: CompiledCircuit
    confusion: Floats
    gate_noise = True
    rounding: float | None = None
    approximation: str | None = "a device's errors are known only by their rates"
    faster_way = "take fewer shots or problems"
    fills_chip = False
    # A job is billed in whole seconds, after about 1.7 s of overhead. Shots that take no longer than this fit
    # into the rest of that second, so more tiles would save nothing.
    seconds_for_a_tile = 0.27

    def __init__(
        self, ansatz: Ansatz, backend: Any, options: Options, circuit: QuantumCircuit | None = None
    ) -> None:
        self.ansatz, self.backend, self.options, self._placed = ansatz, backend, options, circuit
        # The tiles after this one, as far as they were needed. The list ends in None once no more fit.
        self._later_tiles: list[Driver | None] = []
        self._tiled_circuits: dict[int, QuantumCircuit] = {}
        self._loads: dict[int, Load] = {}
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
    def measured(self) -> tuple[int, ...]:
        """The backend's qubit behind each classical bit."""
        return self.compiled.measured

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

    def tiles(self, most: int | None = None) -> list[Driver]:
        """So many tiles, or as many as the options and the chip allow. They are routed when first needed."""
        later, wanted = self._later_tiles, most or inf
        if None not in later and 1 + len(later) < wanted:
            later += self._further_tiles(wanted)
            if 1 + len(later) < wanted:
                later.append(None)
        return [self, *filter(None, later)][:most]

    def tiles_for(self, shots: float) -> int:
        """How many tiles a request of so many shots in all takes."""
        if self.options.tiles != "auto":
            return len(self.tiles())
        delay = getattr(self.backend, "default_rep_delay", None) or USUAL_REP_DELAY
        return len(self.tiles(ceil(shots * delay / self.seconds_for_a_tile)))

    def tiling(
        self,
        rows: int,
        shots: int,
        *,
        tiles: int | None = None,
        even: bool = False,
        repetitions: int | None = None,
    ) -> Tiling:
        """How to run a request on at most so many ``tiles``. If ``even``, all rows meet the same noise."""
        qubits = tuple(tile.measured for tile in self.tiles(tiles or self.tiles_for(rows * shots)))
        return Tiling.plan(rows, shots, qubits, even=even, repetitions=repetitions)

    def tiled_circuit(self, tiles: int) -> QuantumCircuit:
        """The first so many tiles as one circuit."""
        from qiskit_qap.runtime.tiles import side_by_side

        if tiles not in self._tiled_circuits:
            self._tiled_circuits[tiles] = side_by_side([tile.circuit for tile in self.tiles(tiles)])
        return self._tiled_circuits[tiles]

    def pub(self, runs: Runs, tiling: Tiling) -> tuple[QuantumCircuit, Floats]:
        """The circuit of all tiles, and its angles as ``[circuit, angle]``."""
        tiles = self.tiles(len(tiling.qubits))
        angles = [runs.on(at, tiling).angles(tile.compiled) for at, tile in enumerate(tiles)]
        return self.tiled_circuit(len(tiles)), np.hstack(angles)

    def sample_tiles(self, runs: Runs, tiling: Tiling, rng: np.random.Generator) -> Shots:
        """Independent shots of a request."""
        from qiskit.primitives import BackendSamplerV2

        seed = {"seed_simulator": draw_seed(rng)} if hasattr(self.backend.options, "seed_simulator") else {}
        sampler = BackendSamplerV2(backend=self.backend, options=seed)
        job = sampler.run([self.pub(runs, tiling)], shots=tiling.repetitions)
        return tiling.unpack(read_bits(job.result()[0]))

    def readout_errors(self, qubits: Sequence[int]) -> Floats:
        """``[qubit, true bit, bit read]`` for any of the backend's qubits."""
        noise = self._pauli_noise()
        return np.array([np.matmul(*noise.measurement(qubit)) for qubit in qubits])

    def observe(self, runs: Runs, outcomes: Bits | None, *, misread: bool) -> Floats:
        """The exact marginals or probabilities of ``outcomes``, with the readout errors if ``misread``."""
        raise NotImplementedError

    def seconds(self, circuits: int, shots: int | None) -> float:
        """Roughly how long the shots take, or :meth:`observe` without ``shots``. 0 if unknown."""
        return 0.0

    def sample_together(
        self, requests: Sequence[tuple[Request, Runs]], rng: np.random.Generator
    ) -> list[Shots]:
        """The shots of several circuits' requests to this backend. On a real device they share jobs."""
        return [driver.sample_tiles(runs, tiling, rng) for (driver, tiling), runs in requests]

    @cached_property
    def sampler_options(self) -> SamplerOptions:
        """Those with which IBM's sampler would run the circuit."""
        from qiskit_qap.runtime.ibm.settings import sampler_options

        return sampler_options(self.options)

    def randomisations(self, shots: int) -> tuple[int, int]:
        """The twirled copies of a circuit that a device would run for ``shots``, and the shots of each."""
        from qiskit_qap.runtime.ibm.settings import randomisations

        return randomisations(shots, self.sampler_options)

    def load(self, tiles: int) -> Load:
        """What the circuit of so many tiles takes on the device that the backend is or imitates."""
        if tiles not in self._loads:
            self._loads[tiles] = circuit_load(self.tiled_circuit(tiles), self.backend, self.sampler_options)
        return self._loads[tiles]

    def charge(self, requests: Sequence[tuple[Request, Runs]], rng: np.random.Generator) -> None:
        """Take the requests' estimated QPU time from the backend's budget, or raise ``RunError``."""
        if self.is_device:
            asked = [(runs.angles(driver.compiled).tobytes(), tiling) for (driver, tiling), runs in requests]
            # A child generator tells the seed apart and leaves the shots as they would be without a budget.
            key, jobs = hash((*asked, draw_seed(rng.spawn(1)[0]))), jobs_for([each for each, _ in requests])
            QpuBudget.of(self.backend).charge_estimate(key, jobs, self.options.qpu_seconds)

    def dry_run(self, tiling: Tiling) -> float:
        """The QPU time that the provider itself expects for a request."""
        raise ValueError("Only a real IBM device offers a dry run.")

    def plan_record(self, search: str) -> Path | None:
        """The file for the plan of the search with this identity, if the backend's jobs are recorded."""
        return None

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

    def _further_tiles(self, most: float) -> list[Driver]:
        wanted = self.fills_chip or self.options.tiles != "auto"
        if not (wanted and self.is_device and self.backend.coupling_map):
            return []
        from qiskit_qap.runtime.tiles import further_tiles

        placed = [tile.circuit for tile in (self, *filter(None, self._later_tiles))]
        circuits = further_tiles(self.ansatz, self.backend.target, self.options, placed, most)
        return [type(self)(self.ansatz, self.backend, self.options, circuit) for circuit in circuits]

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
        circuit = self._placed or compile_for(self.ansatz, self.backend.target, self.options)
        self.compiled = separate_angles(circuit, self.ansatz)
        self.confusion = self.readout_errors(self.measured[: self.ansatz.readout.width])


class SimulatorDriver(Driver):
    """A simulator that we know. Tiles do not interact there, so each is simulated alone."""

    fills_chip = True

    def sample(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        """Independent shots of this tile alone, as ``[circuit, shot, bit]``."""
        raise NotImplementedError

    def sample_tiles(self, runs: Runs, tiling: Tiling, rng: np.random.Generator) -> Shots:
        tiles: list[Any] = self.tiles(len(tiling.qubits))
        bits = [tile.sample(runs.on(at, tiling), tiling.repetitions, rng) for at, tile in enumerate(tiles)]
        return tiling.unpack(np.dstack(bits) if len(bits) > 1 else bits[0])


def read_bits(result: SamplerPubResult) -> Bits:
    """``[..., shot, classical bit]``, over all registers."""
    registers = sorted(result.data, key=lambda name: name != "meas")
    return np.concatenate([result.data[name].to_bool_array(order="little") for name in registers], axis=-1)


def draw_seed(rng: np.random.Generator) -> int:
    """A simulator's seed. Aer seeds each noisy shot with the next number, so seeds must lie far apart."""
    return int(rng.integers(1 << 62))
