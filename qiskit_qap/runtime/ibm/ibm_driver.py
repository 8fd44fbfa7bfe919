"""IBM's V2 sampler."""

from __future__ import annotations

import hashlib
import logging
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock
from qiskit.exceptions import QiskitError
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_ibm_runtime import IBMBackend, IBMInputValueError, SamplerV2
from qiskit_ibm_runtime.transpiler.passes.basis.fold_rzz_angle import convert_to_rzz_valid_pub
from qiskit_ibm_runtime.utils import validate_isa_circuits, validate_rzz_pubs

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.problems import Traits
from qiskit_qap.runtime.compilation import CompiledCircuit, separate_angles, unroll
from qiskit_qap.runtime.driver import Driver, Runs, draw_seed
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.jobs import Jobs
from qiskit_qap.runtime.ibm.limits import Part, Usage
from qiskit_qap.runtime.ibm.record import open_entry
from qiskit_qap.runtime.ibm.settings import sampler_options, shot_settings
from qiskit_qap.runtime.tiling import Tiling
from qiskit_qap.support import Bits, RunError
from qiskit_qap.support.tasks import refuse_on_a_worker

logger = logging.getLogger(__name__)

# Below this estimated fidelity, a run warns before it submits.
_HOPELESS_FIDELITY = 1e-3


class IBMDriver(Driver):
    """A real IBM device."""

    @staticmethod
    def traits(backend: IBMBackend) -> Traits:
        return replace(Driver.traits(backend), paid=True)

    def sample(self, runs: Runs, shots: int, rng: np.random.Generator) -> Bits:
        usage = self.usage(len(runs), shots)
        key = self._key(runs, shots)
        self._record.mkdir(parents=True, exist_ok=True)
        # A second process with the same request waits here, and then finds the jobs of the first.
        with FileLock(self._record / f".{key}.lock"):
            entry = open_entry(
                self._record, key, draw_seed(rng), self.backend.name, usage.parts, self._settings
            )
            jobs = Jobs(self.backend, entry, self.options, self._sampler_options)
            try:
                jobs.resume()
                if entry.unsent():
                    self._announce(usage, len(runs), shots)
                    jobs.submit(partial(self._checked_pub, runs))
                jobs.wait()
            except QiskitError as error:
                raise RunError(
                    f"The IBM service reported an error: {error.message} The jobs so far are recorded in "
                    f"{self._record}. Run again with the same seed to resume."
                ) from error
            bits = entry.load_shots(self.compiled.circuit.num_clbits)
            entry.delivered = True
            entry.save()
        return bits[:, :shots]

    def charge(self, runs: Runs, tiling: Tiling, rng: np.random.Generator) -> None:
        """A real device's jobs are charged as they are sent, and then as the service reports them."""

    def _prepare(self) -> None:
        refuse_on_a_worker()
        self._sampler_options = sampler_options(self.options)
        # The settings are read before compiling, since a pass manager's passes keep notes of their last run.
        self._settings = shot_settings(self.options, self.backend.target)
        super()._prepare()
        twirling = self._sampler_options.twirling
        if (
            twirling.enable_gates
            and twirling.group != "local_pauli"
            and "rzz" in self.compiled.circuit.count_ops()
        ):
            raise ValueError(
                "Fractional gates are no Cliffords, so only the twirling group local_pauli can twirl them. "
                "Choose it in sampler_options, or twirl only the measurements."
            )
        self._record = Path(self.options.job_record).expanduser().resolve()
        self._logical = separate_angles(unroll(self.ansatz.circuit), self.ansatz)

    def _announce(self, usage: Usage, circuits: int, shots: int) -> None:
        logger.info(
            "%s: %d x %d shots in %d job(s), about %.1f s of QPU time, estimated fidelity %.2g. "
            "%.0f s of the budget of %g s are spent.",
            *(self.backend.name, circuits, shots, usage.jobs, usage.qpu_seconds, usage.fidelity),
            *(QpuBudget.of(self.backend).spent, self.options.qpu_seconds),
        )
        if usage.fidelity < _HOPELESS_FIDELITY:
            warnings.warn(
                f"The circuit's estimated fidelity on {self.backend.name} is {usage.fidelity:.1g}, "
                "so its shots will be mostly noise. Use fewer blocks or a smaller size.",
                stacklevel=2,
            )

    def _checked_pub(self, runs: Runs, part: Part) -> SamplerPub:
        """The client no longer checks a PUB, and the service would do so only after the queue."""
        pub = SamplerPub.coerce(
            (self.compiled.circuit, runs[part.start : part.stop].angles(self.compiled)), part.shots
        )
        if "rzz" in self.compiled.gates:
            pub = convert_to_rzz_valid_pub(SamplerV2(mode=self.backend), pub)
        try:
            validate_isa_circuits([pub.circuit], self.backend.target)
            validate_rzz_pubs([pub])
        except IBMInputValueError as error:
            raise ValueError(
                f"{self.backend.name} would reject the circuit, so nothing was sent. {error.message}"
            ) from None
        return pub

    def _key(self, runs: Runs, shots: int) -> str:
        """Names a request by its logical circuits, since a new calibration changes the compiled one."""
        # A shifted angle exists only in the compiled circuit.
        compiled = self._logical if runs.offsets is None else self.compiled
        digest = hashlib.sha256(repr((self.backend.name, shots, self.compiled.circuit.num_clbits)).encode())
        digest.update(_describe(compiled).encode())
        digest.update(repr(len(runs)).encode() + runs.angles(compiled).astype("<f4").tobytes())
        return digest.hexdigest()[:24]


def _describe(compiled: CompiledCircuit) -> str:
    return "\n".join(
        f"{instruction.name} {qubits} {' '.join(map(str, instruction.params))}"
        for instruction, qubits in operations(compiled.circuit)
    )
