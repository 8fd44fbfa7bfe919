"""Aer's V2 sampler, and its exact probabilities."""

from __future__ import annotations

from operator import is_
from typing import Any

import numpy as np
from qiskit.providers import BackendV2
from qiskit_aer import AerError, AerSimulator
from qiskit_aer.library import SaveProbabilities
from qiskit_aer.noise import NoiseModel
from qiskit_aer.primitives import SamplerV2

from qiskit_qap.circuits.instructions import active_qubits
from qiskit_qap.runtime.aer.compilation import check_noise_acts, compile_for_aer
from qiskit_qap.runtime.executor import Template
from qiskit_qap.runtime.options import Options
from qiskit_qap.runtime.program import compile_for, lift
from qiskit_qap.runtime.readout import average_distributions
from qiskit_qap.runtime.runner import Request, Runner, draw_seed, make_pub, read_bits
from qiskit_qap.simulator import noise_models
from qiskit_qap.simulator.memory import available_bytes
from qiskit_qap.support import Bits, Floats, RunError

# Up to here a density matrix costs about as much as the default number of noisy shots.
_DENSITY_MATRIX_QUBITS = 10
# Aer returns each shot as text, and copies the circuit for each row. These bound the memory of one job.
_SHOTS_PER_JOB = 1 << 18
_NUMBERS_PER_JOB = 1 << 23
_GATES_PER_JOB = 1 << 17
# Aer seeds the rows of a job this far apart, and the noisy shots of a row one apart.
_SEED_SPACING = 2113


class AerRunner(Runner):
    """An ``AerSimulator``, or a fake IBM device on Aer."""

    def __init__(self, template: Template, backend: BackendV2, options: Options) -> None:
        self._template, self._backend, self._options = template, backend, options
        self._settings = self._read_settings()
        if isinstance(backend, AerSimulator):
            self._simulator, circuit = backend, compile_for_aer(template, backend, options)
        else:
            self._simulator, circuit = AerSimulator(), compile_for(template, backend.target, options)
        self.program = lift(circuit, template.parameters)
        self._qubits = active_qubits(circuit)
        if (model := backend.options.noise_model) is not None:
            check_noise_acts(model, circuit)
        elif isinstance(backend, AerSimulator):
            model = NoiseModel()
        else:
            model = noise_models.device_noise(backend.target, self._qubits, circuit.count_ops())
        self._prepare_noise(model)
        self._check_memory()

    def refreshed(self) -> Runner:
        now = self._read_settings()
        if len(now) == len(self._settings) and all(map(is_, now, self._settings)):
            return self
        return AerRunner(self._template, self._backend, self._options)

    def sample(self, request: Request, shots: int, rng: np.random.Generator) -> Bits:
        overlapping = self._shot_by_shot and shots > _SEED_SPACING
        parts = self._split(request, 1 if overlapping else _SHOTS_PER_JOB // shots)
        return np.concatenate([self._sample(part, shots, draw_seed(rng)) for part in parts])

    def expectations(self, request: Request, outcomes: Bits | None, *, misread: bool) -> Floats:
        confusion = self.confusion if misread else None
        parts = self._split(request, _NUMBERS_PER_JOB >> len(self.confusion))
        return np.concatenate(
            [average_distributions(self._distributions(part), outcomes, confusion) for part in parts]
        )

    def _read_settings(self) -> list[Any]:
        options = self._backend.options
        return [options.method, options.precision, *noise_models.contents(options.noise_model)]

    def _prepare_noise(self, model: NoiseModel) -> None:
        program, vertices = self.program, self._template.size**2
        matrices, complete = zip(
            *(noise_models.confusion_of(model, q) for q in program.measured), strict=True
        )
        readout = dict(zip(program.measured, matrices, strict=True)) if all(complete) else None
        self.confusion = np.array(matrices[:vertices])
        self._noise = noise_models.trimmed(model, self._qubits, readout)
        self._shot_by_shot = (
            noise_models.has_gate_noise(model) or "reset" in program.circuit.count_ops() or readout is None
        )
        if readout is None and self._options.correct_readout:
            raise ValueError("The noise model's error on measure is coherent, so it cannot be corrected.")
        if readout is not None and (not self._shot_by_shot or self._suits_a_density_matrix()):
            self._prepare_exact()

    def _suits_a_density_matrix(self) -> bool:
        if self._simulator.options.method == "density_matrix":
            return True
        known = {*AerSimulator(method="density_matrix").configuration().basis_gates, "measure", "barrier"}
        return (
            len(self._qubits) <= _DENSITY_MATRIX_QUBITS and known >= self.program.circuit.count_ops().keys()
        )

    def _prepare_exact(self) -> None:
        options, vertices = self._simulator.options, len(self.confusion)
        self.rounding = 1e-7 if options.precision == "single" else 1e-14
        self._exact_method = "density_matrix" if self._shot_by_shot else options.method
        self._saving = self.program.circuit.copy_empty_like()
        for instruction in self.program.circuit.data:
            if instruction.name != "measure":
                self._saving.append(instruction, copy=False)
        self._saving.append(SaveProbabilities(vertices), self.program.measured[:vertices])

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

    def _split(self, request: Request, rows: int) -> list[Request]:
        # Aer runs a circuit without parameters once, however many rows it is given.
        limit = _GATES_PER_JOB // len(self.program.circuit.data) if len(self.program.angles) else 1
        return request.split(min(rows, limit))

    def _sample(self, request: Request, shots: int, seed: int) -> Bits:
        run_options = {"noise_model": self._noise}
        sampler = SamplerV2.from_backend(self._simulator, seed=seed, options={"run_options": run_options})
        try:
            result = sampler.run([make_pub(self.program, request)], shots=shots).result()
        except AerError as error:
            raise RunError(f"Aer could not run the circuit: {error.message}") from error
        return read_bits(result[0], self.program)

    def _distributions(self, request: Request) -> Floats:
        binds = dict(zip(self._saving.parameters, request.angles(self.program).T, strict=True))
        result = self._simulator.run(
            self._saving, [binds], shots=1, noise_model=self._noise, method=self._exact_method
        ).result()
        if not result.success:
            raise RunError(f"Aer could not run the circuit: {result.status}")
        return np.array([experiment.data.probabilities for experiment in result.results], dtype=np.float64)
