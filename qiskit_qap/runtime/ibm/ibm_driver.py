"""IBM's V2 sampler."""

from __future__ import annotations

import hashlib
import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.exceptions import QiskitError
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit_ibm_runtime import IBMBackend, IBMInputValueError
from qiskit_ibm_runtime.utils import validate_isa_circuits, validate_rzz_pubs

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.problems import Traits
from qiskit_qap.runtime.compilation import CompiledCircuit, separate_angles, unroll
from qiskit_qap.runtime.driver import Driver, Runs, draw_seed
from qiskit_qap.runtime.ibm.budget import QpuBudget
from qiskit_qap.runtime.ibm.jobs import Jobs, Unsent
from qiskit_qap.runtime.ibm.pricing import Request, jobs_for, share_jobs
from qiskit_qap.runtime.ibm.record import load_entries, open_entry
from qiskit_qap.runtime.ibm.released_searches import released_subproblems
from qiskit_qap.runtime.ibm.settings import shot_settings
from qiskit_qap.runtime.tiling import Shots, Tiling
from qiskit_qap.support import Floats, RunError
from qiskit_qap.support.behaviour import digest
from qiskit_qap.support.tasks import refuse_on_a_worker

logger = logging.getLogger(__name__)

# Below this estimated fidelity, a run warns before it submits.
_HOPELESS_FIDELITY = 1e-3
# Requests whose angles agree to so many decimals are the same request.
_KEY_DECIMALS = 7


class IBMDriver(Driver):
    """A real IBM device."""

    fills_chip = True

    @staticmethod
    def traits(backend: IBMBackend) -> Traits:
        return replace(Driver.traits(backend), paid=True)

    def sample_together(self, requests: Sequence[tuple[Any, Runs]], rng: np.random.Generator) -> list[Shots]:
        keys = [request.driver._key(runs, request.tiling.shots) for request, runs in requests]
        self._record.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            # A second process with the same request waits here, and then finds the jobs of the first.
            for key in sorted({*keys}):
                stack.enter_context(FileLock(self._record / f".{key}.lock"))
            paid = [request.with_all_paid_shots() for request, _ in requests]
            entries = [
                open_entry(
                    self._record, key, draw_seed(rng), self.backend.name, request.parts(), self._settings
                )
                for key, request in zip(keys, paid, strict=True)
            ]
            jobs = Jobs(self.backend, entries, self.options, self.sampler_options)
            with _as_run_error(
                f"The jobs so far are recorded in {self._record}. Run again with the same seed to resume."
            ):
                jobs.resume()
                unsent = [
                    Unsent(
                        entry,
                        index,
                        request.part(part.stop - part.start, part.shots),
                        runs[part.start : part.stop],
                    )
                    for entry, request, (_, runs) in zip(entries, paid, requests, strict=True)
                    for index, part in entry.unsent()
                ]
                if unsent:
                    self._announce([each.request for each in unsent])
                    jobs.submit(unsent, _checked_pub)
                jobs.wait()
            taken = [
                entry.load_shots(request.tiling.shots, request.driver.measured)
                for entry, (request, _) in zip(entries, requests, strict=True)
            ]
            for entry in entries:
                entry.delivered = True
                entry.save()
        return taken

    def charge(self, requests: Sequence[tuple[Request, Runs]], rng: np.random.Generator) -> None:
        """A real device's jobs are charged as they are sent, and then as the service reports them."""

    def dry_run(self, tiling: Tiling) -> float:
        jobs, rng = Jobs(self.backend, [], self.options, self.sampler_options), np.random.default_rng(0)
        seconds = 0.0
        with _as_run_error("IBM may not offer dry runs on this plan."):
            for job in jobs_for([Request(self, tiling)]):
                values = [rng.random((pub.tiling.rows, len(self.ansatz.parameters))) for pub in job]
                seconds += jobs.dry_run([*map(_checked_pub, job, map(Runs, values))])
        return seconds

    def plan_record(self, search: str) -> Path:
        return self._record / f"plan-{digest([self.backend.name, self._settings, search])[:24]}.json"

    def released_subproblems(
        self, first_round: Callable[[int], Runs], shots: int, subproblems: int | None, rounds: int | None
    ) -> int | None:
        """With how many sub-problems a search repeats the jobs of an earlier release, if it does."""
        entries = [
            entry
            for entry in load_entries(self._record, self._settings)
            if entry.backend == self.backend.name and entry.parts[0].shots == shots
        ]
        return released_subproblems(
            entries,
            lambda count: self._key(first_round(count), shots),
            subproblems,
            rounds,
            self.options.qpu_seconds,
        )

    def _prepare(self) -> None:
        refuse_on_a_worker()
        # The settings are read before compiling, since a pass manager's passes keep notes of their last run.
        self._settings = shot_settings(self.options, self.backend.target)
        super()._prepare()
        twirling = self.sampler_options.twirling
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

    def _announce(self, pubs: Sequence[Request]) -> None:
        budget, jobs = QpuBudget.of(self.backend), share_jobs(pubs)
        fidelity = min(pub.driver.load(1).fidelity for pub in pubs)
        logger.info(
            "%s: %d circuits in %d job(s), about %d s of QPU time, estimated fidelity %.2g. "
            "%.0f s of the budget of %g s are spent.",
            *(self.backend.name, sum(pub.tiling.rows for pub in pubs), len(jobs), sum(budget.prices(jobs))),
            *(fidelity, budget.spent, self.options.qpu_seconds),
        )
        if fidelity < _HOPELESS_FIDELITY:
            warnings.warn(
                f"The circuit's estimated fidelity on {self.backend.name} is {fidelity:.1g}, "
                "so its shots will be mostly noise. Use fewer blocks or a smaller size.",
                stacklevel=2,
            )

    def _key(self, runs: Runs, shots: int) -> str:
        """Names a request by its logical circuits, since a new calibration changes the compiled one."""
        key = hashlib.sha256(repr((self.backend.name, shots, self.compiled.circuit.num_clbits)).encode())
        # A shifted angle exists only in the compiled circuits.
        circuits = (
            [self._logical]
            if runs.offsets is None
            else [tile.compiled for tile in self.tiles(runs.offsets.shape[1])]
        )
        unrounded = key.copy()
        for tile, compiled in enumerate(circuits):
            circuit, angles = f"{_describe(compiled)}{len(runs)}".encode(), runs.angles(compiled, tile)
            # An angle of 0 comes out as 1e-17 or -1e-17, depending on the machine's linear algebra library.
            # Rounding keeps the sign, and adding 0.0 then turns -0.0 into 0.0, whose bytes differ.
            key.update(circuit + (angles.round(_KEY_DECIMALS) + 0.0).astype("<f4").tobytes())
            unrounded.update(circuit + angles.astype("<f4").tobytes())
        # Jobs from before version 3 of the record are filed under the unrounded angles.
        earlier = unrounded.hexdigest()[:24]
        return earlier if any(self._record.glob(f"{earlier}-*")) else key.hexdigest()[:24]


@contextmanager
def _as_run_error(advice: str) -> Iterator[None]:
    try:
        yield
    except QiskitError as error:
        raise RunError(f"The IBM service reported an error: {error.message} {advice}") from error


def _checked_pub(request: Request, runs: Runs) -> SamplerPub:
    """The client no longer checks a PUB, and the service would do so only after the queue."""
    backend = request.driver.backend
    pub = SamplerPub.coerce(_fold_rzz(*request.driver.pub(runs, request.tiling)), request.tiling.repetitions)
    try:
        validate_isa_circuits([pub.circuit], backend.target)
        validate_rzz_pubs([pub])
    except IBMInputValueError as error:
        raise ValueError(
            f"{backend.name} would reject the circuit, so nothing was sent. {error.message}"
        ) from None
    return pub


def _fold_rzz(
    circuit: QuantumCircuit, angles: Floats
) -> tuple[QuantumCircuit, dict[tuple[Parameter, ...], Floats]]:
    """The same circuits with each varying RZZ angle in [0, pi/2], as the device demands.

    RZZ(k pi + r) is RZZ(r) after Z^k on both qubits, and an X before and after turns the sign of r. The
    client's own conversion writes parameter expressions, which the service has refused.
    """
    columns, folded = dict(zip(circuit.parameters, angles.T, strict=True)), circuit.copy_empty_like()
    for instruction in circuit.data:
        if instruction.name != "rzz" or not instruction.is_parameterized():
            folded.append(instruction, copy=False)
            continue
        (angle,), qubits = instruction.params, instruction.qubits
        turns, flip = Parameter(f"{angle} turns"), Parameter(f"{angle} flip")
        whole = np.round(columns[angle] / np.pi)
        rest = columns[angle] - np.pi * whole
        columns |= {
            angle: np.minimum(abs(rest), np.pi / 2),
            turns: np.pi * (whole % 2),
            flip: np.pi * (rest < 0),
        }
        folded.rz(turns, qubits)
        folded.rx(flip, qubits[0])
        folded.append(instruction, copy=False)
        folded.rx(flip, qubits[0])
    return folded, {tuple(columns): np.reshape([*columns.values()], (-1, len(angles))).T}


def _describe(compiled: CompiledCircuit) -> str:
    return "\n".join(
        f"{instruction.name} {qubits} {' '.join(map(str, instruction.params))}"
        for instruction, qubits in operations(compiled.circuit)
    )
