"""What a job may hold, and how much QPU time it takes. The figures are from IBM's documentation."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from math import ceil
from typing import TYPE_CHECKING, NamedTuple

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.runtime.options import Options
from qiskit_qap.support import check_count
from transpile_passes.metrics import circuit_metrics

if TYPE_CHECKING:
    from qiskit.circuit import QuantumCircuit
    from qiskit.providers import BackendV2
    from qiskit_ibm_runtime.options_models import SamplerOptions

MAX_EXECUTIONS = 10_000_000
MAX_SECONDS = 3 * 3600
MAX_TWO_QUBIT_GATES = 5_000_000
MAX_INSTRUCTIONS_PER_QUBIT = 26_800_000
# Our own bound on the upload: 32 MB of angles.
MAX_ANGLES = 4_000_000
# A job that meets its time limit is cancelled, so the limit gives its shots this much of their estimate.
MARGIN = 1.25
USUAL_REP_DELAY = 250e-6

_JOB_OVERHEAD_SECONDS = 2.0
_RESET_SECONDS = 9e-6
_CONTROL_INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_OTHER_GATE_INSTRUCTIONS = 5
_INITIALISATION_INSTRUCTIONS = 50
# Twirling puts three RZ and two SX on a qubit before each layer. Decoupling fills each wait with its pulses.
_TWIRL_INSTRUCTIONS = 7
_DECOUPLING_INSTRUCTIONS = {"XX": 7, "XpXm": 9, "XY4": 19}


class Part(NamedTuple):
    """One job's share of a request: ``shots`` shots of the circuits from ``start`` up to ``stop``."""

    start: int
    stop: int
    shots: int
    seconds: float


@dataclass(frozen=True)
class Usage:
    """What a request would take on a device.

    Attributes:
        parts: One for each job.
        fidelity: That of one circuit, from its gates, its measurements and its waiting qubits.
    """

    parts: tuple[Part, ...]
    fidelity: float

    @property
    def jobs(self) -> int:
        """How many jobs it is split into."""
        return len(self.parts)

    @property
    def qpu_seconds(self) -> float:
        """The QPU time of them all, in whole seconds for each."""
        return sum(part.seconds for part in self.parts)


class Load(NamedTuple):
    """What one circuit takes as it will run, twirled and decoupled.

    Attributes:
        seconds: For each shot.
        share: Of a job's limits on gates and control instructions, for each randomisation.
        angles: Its parameters.
        fidelity: As in :class:`Usage`.
    """

    seconds: float
    share: float
    angles: int
    fidelity: float

    def share_of_job(self, circuits: int, shots: int, randomisations: int = 1) -> float:
        """The largest share of any of a job's limits that so many circuits take."""
        return circuits * max(
            shots / MAX_EXECUTIONS,
            shots * self.seconds / (MAX_SECONDS / MARGIN - _JOB_OVERHEAD_SECONDS),
            randomisations * self.share,
            self.angles / MAX_ANGLES,
        )


def circuit_load(circuit: QuantumCircuit, backend: BackendV2, chosen: SamplerOptions) -> Load:
    """The load of a compiled circuit under the sampler's options.

    Raises:
        ValueError: If the device does not offer the chosen delay between shots.
    """
    delay = chosen.execution.rep_delay
    least, most = getattr(backend, "rep_delay_range", None) or (0, float("inf"))
    if delay is None:
        delay = getattr(backend, "default_rep_delay", None) or USUAL_REP_DELAY
    # The client converts the range from microseconds, which leaves a rounding error.
    elif not round(least, 12) <= delay <= round(most, 12):
        raise ValueError(f"rep_delay is {delay:g} s, and {backend.name} takes {least:g} to {most:g} s.")
    metrics = circuit_metrics(circuit, backend)
    instructions = _busiest_qubit(circuit, chosen, metrics.two_qubit_depth + 1)
    return Load(
        delay + _RESET_SECONDS + (metrics.duration or 0.0),
        max(metrics.two_qubit_gates / MAX_TWO_QUBIT_GATES, instructions / MAX_INSTRUCTIONS_PER_QUBIT),
        circuit.num_parameters,
        1.0 if metrics.fidelity is None else metrics.fidelity,
    )


def billed_seconds(shot_seconds: float) -> int:
    """What IBM bills for a job whose shots take so long."""
    return ceil(_JOB_OVERHEAD_SECONDS + shot_seconds)


def split_request(
    rows: int, shots: int, share: Callable[[int, int], float], seconds: Callable[[int, int], float]
) -> list[Part]:
    """Parts that each fit a job, given the ``share`` of a job and the ``seconds`` of any rows and shots."""
    if share(rows, shots) <= 1:
        return [Part(0, rows, shots, billed_seconds(seconds(rows, shots)))]
    if share(1, 1) > 1:
        raise ValueError("The circuit has too many gates for one of IBM's jobs.")
    most_shots = largest(shots, lambda count: share(1, count) <= 1)
    most_rows = largest(rows, lambda count: share(count, most_shots) <= 1)
    parts = []
    for start in range(0, rows, most_rows):
        stop = min(start + most_rows, rows)
        for taken in range(0, shots, most_shots):
            count = min(most_shots, shots - taken)
            parts.append(Part(start, stop, count, billed_seconds(seconds(stop - start, count))))
    return parts


def largest(most: int, fits: Callable[[int], bool]) -> int:
    """The largest number up to ``most`` that fits, or 0, if all smaller ones fit too."""
    return most if fits(most) else bisect_right(range(1, most), False, key=lambda count: not fits(count))


def estimate_usage(
    circuit: QuantumCircuit,
    backend: BackendV2,
    *,
    circuits: int = 1,
    shots: int,
    rep_delay: float | None = None,
) -> Usage:
    """Estimate what a compiled circuit would take on a device. Nothing is submitted.

    A job takes 2 s, plus for each shot the device's delay between shots, a reset and the circuit's duration.
    That is rounded up to whole seconds.

    Args:
        circuit: Compiled for the device.
        backend: A real or a fake device.
        circuits: The rows of parameter values.
        shots: For each row.
        rep_delay: Replaces the device's delay, in seconds.

    Returns:
        The jobs, the QPU time and the fidelity.

    Raises:
        ValueError: If a single circuit is beyond the limits of a job, or the device lacks that delay.
    """
    from qiskit_qap.runtime.ibm.settings import sampler_options

    chosen = sampler_options(Options(sampler_options={"execution": {"rep_delay": rep_delay}}))
    load = circuit_load(circuit, backend, chosen)
    counts = check_count("circuits", circuits), check_count("shots", shots)
    parts = split_request(*counts, load.share_of_job, lambda rows, count: rows * count * load.seconds)
    return Usage(tuple(parts), load.fidelity)


def _busiest_qubit(circuit: QuantumCircuit, chosen: SamplerOptions, layers: int) -> int:
    """An upper bound on any qubit's control instructions, once the client has twirled and decoupled it."""
    decoupling = chosen.dynamical_decoupling
    twirled = chosen.twirling.enable_gates or chosen.twirling.enable_measure
    wait = _DECOUPLING_INSTRUCTIONS[decoupling.sequence_type] if decoupling.enable else 0
    load: Counter[int] = Counter()
    for instruction, qubits in operations(circuit):
        own = _CONTROL_INSTRUCTIONS.get(instruction.name, _OTHER_GATE_INSTRUCTIONS)
        # A qubit waits only where it meets another, and at its start and its end.
        load.update(dict.fromkeys(qubits, own + wait * (len(qubits) > 1)))
    twirls = layers * (_TWIRL_INSTRUCTIONS + wait) if twirled else 0
    return _INITIALISATION_INSTRUCTIONS + 2 * wait + twirls + max(load.values(), default=0)
