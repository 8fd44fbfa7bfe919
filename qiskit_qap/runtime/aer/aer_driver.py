"""Aer's V2 sampler, and its exact probabilities."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2
from qiskit_aer import AerError, AerSimulator
from qiskit_aer.library import SaveProbabilities
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2

from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.problems import Traits
from qiskit_qap.runtime.aer.fusion import fuse
from qiskit_qap.runtime.aer.noise_placement import check_noise_acts, compile_for_aer
from qiskit_qap.runtime.compilation import compile_for, separate_angles
from qiskit_qap.runtime.confusion import average_distributions
from qiskit_qap.runtime.driver import SHOT_BY_SHOT_QUBITS, Runs, SimulatorDriver, draw_seed, read_bits
from qiskit_qap.runtime.tiling import Tiling
from qiskit_qap.simulator import noise_models
from qiskit_qap.simulator.memory import available_bytes
from qiskit_qap.simulator.trajectories.rates import DeviceNoise, ModelNoise
from qiskit_qap.support import Bits, Floats, RunError

# The most qubits at which one circuit still takes seconds, not minutes.
_QUBITS = 20
# Up to this many qubits, a density matrix costs about as much as the default number of noisy shots.
_DENSITY_MATRIX_QUBITS = 10
# Bounds on the memory of one job, since Aer returns each shot as text and copies the circuit for each row.
_SHOTS_PER_JOB = 1 << 18
_NUMBERS_PER_JOB = 1 << 23
_GATES_PER_JOB = 1 << 17
# Aer seeds the rows of a job this far apart, and the noisy shots of a row one apart.
_SEED_SPACING = 2113
# From this many qubits on, merging a circuit's gates for each row saves Aer more time than it takes.
_FUSED_QUBITS = 12
# Aer's pace on one core, from which long waits are foreseen. It binds each gate once, applies it once for
# each evolution of the state at a fixed cost and a cost for each amplitude, and then writes each shot.
_SECONDS_TO_BIND, _SECONDS_PER_STEP, _SECONDS_PER_AMPLITUDE, _SECONDS_PER_SHOT = 2e-6, 1e-6, 1.1e-9, 2e-6


class AerDriver(SimulatorDriver):
    """An ``AerSimulator``, or a fake IBM device on Aer."""

    faster_way = "use TrajectoryBackend with the same device or noise model"
    # Aer needs about half a second to build each tile's noise model. With tiles only for requests this large,
    # that is little beside the simulation, and a job's price is at most so much above the device's.
    seconds_for_a_tile = 4.0

    @staticmethod
    def traits(backend: BackendV2) -> Traits:
        if isinstance(backend, AerSimulator) and not noise_models.has_gate_noise(backend.options.noise_model):
            return Traits(fast=False, qubits=_QUBITS, sparse_qubits=_QUBITS)
        return Traits(
            fast=False, gate_noise=True, qubits=SHOT_BY_SHOT_QUBITS, sparse_qubits=SHOT_BY_SHOT_QUBITS
        )

    @staticmethod
    def simulated_noise(backend: BackendV2) -> NoiseModel | DeviceNoise | None:
        model = backend.options.noise_model
        return (
            model if model is not None or isinstance(backend, AerSimulator) else DeviceNoise(backend.target)
        )

    def readout_errors(self, qubits: Sequence[int]) -> Floats:
        return np.array([noise_models.measurement_errors(self._model, qubit).confusion for qubit in qubits])

    def tiling(self, rows: int, shots: int, **choices: Any) -> Tiling:
        # A density matrix serves any number of shots, so splitting a row would only repeat the work.
        if self._picks_a_density_matrix(shots) and not choices.get("even"):
            choices["repetitions"] = choices.get("repetitions") or shots
        return super().tiling(rows, shots, **choices)

    def sample(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        overlapping = self.gate_noise and shots > _SEED_SPACING
        parts = self._split(runs, 1 if overlapping else _SHOTS_PER_JOB // shots)
        try:
            return np.concatenate([self._sample_job(part, shots, rng) for part in parts])
        except AerError as error:
            raise RunError(f"Aer could not run the circuit: {error.message}") from error

    def observe(self, runs: Runs, outcomes: Bits | None, *, misread: bool) -> Floats:
        confusion = self.confusion if misread else None
        parts = self._split(runs, _NUMBERS_PER_JOB >> len(self.confusion))
        return np.concatenate(
            [average_distributions(self._distributions(part), outcomes, confusion) for part in parts]
        )

    def seconds(self, circuits: int, shots: int | None) -> float:
        width = len(self._qubits)
        as_matrix = self.gate_noise and (shots is None or self._picks_a_density_matrix(shots))
        amplitudes = 2 * 4.0**width if as_matrix else 2.0**width
        evolutions = shots if shots and self.gate_noise and not as_matrix else 1
        gates = len(self.compiled.circuit.data)
        evolving = gates * evolutions * (_SECONDS_PER_AMPLITUDE * amplitudes + _SECONDS_PER_STEP)
        return circuits * (evolving + gates * _SECONDS_TO_BIND + (shots or 0) * _SECONDS_PER_SHOT)

    def is_stale(self) -> bool:
        return noise_models.replaced(self._read_settings(), self._settings)

    def _prepare(self) -> None:
        ansatz, backend = self.ansatz, self.backend
        self._settings = self._read_settings()
        if isinstance(backend, AerSimulator):
            self._simulator = backend
            circuit = self._placed or compile_for_aer(ansatz, backend, self.options)
        else:
            self._simulator = AerSimulator()
            circuit = self._placed or compile_for(ansatz, backend.target, self.options)
        self.compiled = separate_angles(circuit, ansatz)
        self._qubits = active_qubits(circuit)
        if (model := backend.options.noise_model) is not None:
            if not self._placed:
                check_noise_acts(model, circuit)
        elif isinstance(backend, AerSimulator):
            model = NoiseModel()
        else:
            model = noise_models.device_noise(backend.target, self._qubits, circuit.count_ops())
        self._prepare_noise(model)
        self._check_memory()
        on_a_state = self._simulator.options.method in (None, "automatic", "statevector")
        self._fuses = on_a_state and not self.gate_noise and len(self._qubits) >= _FUSED_QUBITS
        self._run_options = {"noise_model": self._noise} | ({"fusion_enable": False} if self._fuses else {})

    def _pauli_noise(self) -> ModelNoise:
        noise = ModelNoise(self._noise)
        self.approximation = f"the noise model {noise.objections[0]}" if noise.objections else None
        return noise

    def _read_settings(self) -> list[Any]:
        options = self.backend.options
        return [options.method, options.precision, *noise_models.contents(options.noise_model)]

    def _prepare_noise(self, model: NoiseModel) -> None:
        self._model, compiled = model, self.compiled
        errors = {qubit: noise_models.measurement_errors(model, qubit) for qubit in compiled.measured}
        coherent = any(each.coherent for each in errors.values())
        # Aer can draw all shots from one state under readout errors, but not under errors on `measure`.
        readout = None if coherent else {qubit: each.confusion for qubit, each in errors.items()}
        self.confusion = self.readout_errors(compiled.measured[: self.ansatz.readout.width])
        self._noise = noise_models.trimmed(model, self._qubits, readout)
        self.gate_noise = (
            noise_models.has_gate_noise(model) or "reset" in compiled.circuit.count_ops() or coherent
        )
        if coherent and self.options.correct_readout:
            raise ValueError("The noise model's error on measure is coherent, so it cannot be corrected.")
        if not coherent and (not self.gate_noise or self._suits_a_density_matrix()):
            self._prepare_exact()

    def _suits_a_density_matrix(self) -> bool:
        if self._simulator.options.method == "density_matrix":
            return True
        known = {*AerSimulator(method="density_matrix").configuration().basis_gates, "measure", "barrier"}
        return (
            len(self._qubits) <= _DENSITY_MATRIX_QUBITS and known >= self.compiled.circuit.count_ops().keys()
        )

    def _picks_a_density_matrix(self, shots: int) -> bool:
        method = self._simulator.options.method
        return method == "density_matrix" or (method != "statevector" and shots > 2 ** len(self._qubits))

    def _prepare_exact(self) -> None:
        options, vertices = self._simulator.options, len(self.confusion)
        self.rounding = 1e-7 if options.precision == "single" else 1e-14
        self._exact_method = "density_matrix" if self.gate_noise else options.method
        self._saving = self.compiled.circuit.copy_empty_like()
        for instruction in self.compiled.circuit.data:
            if instruction.name != "measure":
                self._saving.append(instruction, copy=False)
        self._saving.append(SaveProbabilities(vertices), self.compiled.measured[:vertices])

    def _check_memory(self) -> None:
        options, width = self._simulator.options, len(self._qubits)
        if options.method not in (None, "automatic", "statevector", "density_matrix"):
            return
        amplitudes = 2.0 ** (2 * width if options.method == "density_matrix" else width)
        needed = amplitudes * (8 if options.precision == "single" else 16)
        if needed > available_bytes():
            raise MemoryError(
                f"Aer would need {needed / 2**30:,.0f} GiB for the {width} qubits of this circuit. "
                "Use a smaller size, the built-in simulator, or TrajectoryBackend for device noise."
            )

    def _split(self, runs: Runs, rows: int) -> list[Runs]:
        # Aer runs a circuit without parameters once, however many rows it is given.
        limit = _GATES_PER_JOB // len(self.compiled.circuit.data) if len(self.compiled.angles) else 1
        step = max(min(rows, limit), 1)
        return [runs[start : start + step] for start in range(0, len(runs), step)]

    def _fused(self, circuit: QuantumCircuit, runs: Runs) -> list[QuantumCircuit]:
        return [fuse(circuit.assign_parameters(angles)) for angles in runs.angles(self.compiled)]

    def _sample_job(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        options, circuit = {"run_options": self._run_options}, self.compiled.circuit
        sampler = SamplerV2.from_backend(self._simulator, seed=draw_seed(rng), options=options)
        pubs = self._fused(circuit, runs) if self._fuses else [(circuit, runs.angles(self.compiled))]
        results = sampler.run(pubs, shots=shots).result()
        return np.reshape([*map(read_bits, results)], (len(runs), shots, -1))

    def _distributions(self, runs: Runs) -> Floats:
        circuits, binds = [self._saving], None
        if self._fuses:
            circuits = self._fused(self._saving, runs)
        else:
            binds = [dict(zip(self._saving.parameters, runs.angles(self.compiled).T, strict=True))]
        result = self._simulator.run(
            circuits, binds, shots=1, method=self._exact_method, **self._run_options
        ).result()
        if not result.success:
            raise RunError(f"Aer could not run the circuit: {result.status}")
        return np.array([experiment.data.probabilities for experiment in result.results], dtype=np.float64)
