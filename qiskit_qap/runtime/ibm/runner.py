"""IBM's V2 sampler."""

from __future__ import annotations

import hashlib
import logging
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from filelock import FileLock
from qiskit.exceptions import QiskitError
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_ibm_runtime import IBMBackend, SamplerV2
from qiskit_ibm_runtime.transpiler.passes.basis.fold_rzz_angle import convert_to_rzz_valid_pub
from qiskit_ibm_runtime.utils.utils import is_isa_circuit, is_valid_rzz_pub

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.runtime.executor import Template
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.jobs import Jobs
from qiskit_qap.runtime.ibm.limits import Part, Usage, estimate_usage
from qiskit_qap.runtime.ibm.record import open_entry
from qiskit_qap.runtime.options import Options
from qiskit_qap.runtime.program import Program, lift, unroll
from qiskit_qap.runtime.runner import DeviceRunner, Request, draw_seed, make_pub, read_bits
from qiskit_qap.support import Bits, RunError

logger = logging.getLogger(__name__)

_HOPELESS_FIDELITY = 1e-3


class IBMRunner(DeviceRunner):
    """A real IBM device."""

    def __init__(self, template: Template, backend: IBMBackend, options: Options) -> None:
        super().__init__(template, backend, options)
        self._record = Path(options.job_record).expanduser().resolve()
        self._options = options
        self._logical = lift(unroll(template.circuit), template.parameters)

    def sample(self, request: Request, shots: int, rng: np.random.Generator) -> Bits:
        usage = estimate_usage(self.program.circuit, self.backend, circuits=len(request), shots=shots)
        key, read = self._key(request, shots), partial(read_bits, program=self.program)
        self._record.mkdir(parents=True, exist_ok=True)
        # A second process with the same request waits here, and then finds the jobs of the first.
        with FileLock(self._record / f".{key}.lock"):
            entry = open_entry(self._record, key, draw_seed(rng), self.backend.name, usage.parts)
            jobs = Jobs(self.backend, entry, self._options, read)
            try:
                jobs.resume()
                if entry.unsent():
                    self._announce(usage, len(request), shots)
                    jobs.submit(partial(self._checked_pub, request))
                jobs.wait()
            except QiskitError as error:
                raise RunError(
                    f"The IBM service reported an error: {error.message} The jobs so far are recorded in "
                    f"{self._record}. Run again with the same seed to resume."
                ) from error
            bits = entry.load_shots(self.program.circuit.num_clbits)
            entry.delivered = True
            entry.save()
        return bits

    def _announce(self, usage: Usage, circuits: int, shots: int) -> None:
        logger.info(
            "%s: %d x %d shots in %d job(s), about %.1f s of QPU time, estimated fidelity %.2g. "
            "%.0f s of the budget of %g s are spent.",
            *(self.backend.name, circuits, shots, usage.jobs, usage.qpu_seconds, usage.fidelity),
            *(QpuBudget.of(self.backend).spent, self._options.qpu_seconds),
        )
        if usage.fidelity < _HOPELESS_FIDELITY:
            warnings.warn(
                f"The circuit's estimated fidelity on {self.backend.name} is {usage.fidelity:.1g}, "
                "so its shots will be mostly noise. Use fewer blocks or a smaller size.",
                stacklevel=2,
            )

    def _checked_pub(self, request: Request, part: Part) -> SamplerPub:
        """The client no longer checks a PUB, and the service would do so only after the queue."""
        pub = SamplerPub.coerce(make_pub(self.program, request[part.start : part.stop]), part.shots)
        if "rzz" in self.program.gates:
            pub = convert_to_rzz_valid_pub(SamplerV2(mode=self.backend), pub)
        if fault := is_isa_circuit(pub.circuit, self.backend.target) or is_valid_rzz_pub(pub):
            raise ValueError(f"{self.backend.name} would reject the circuit, so nothing was sent. {fault}")
        return pub

    def _key(self, request: Request, shots: int) -> str:
        """Names a request by its logical circuits, since a new calibration changes the compiled one."""
        # A shifted angle exists only in the compiled circuit.
        program = self._logical if request.offsets is None else self.program
        digest = hashlib.sha256(repr((self.backend.name, shots, self.program.circuit.num_clbits)).encode())
        digest.update(_describe(program).encode())
        digest.update(repr(len(request)).encode() + request.angles(program).astype("<f4").tobytes())
        return digest.hexdigest()[:24]


def _describe(program: Program) -> str:
    return "\n".join(
        f"{instruction.name} {qubits} {' '.join(map(str, instruction.params))}"
        for instruction, qubits in operations(program.circuit)
    )
