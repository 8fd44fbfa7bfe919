"""What a job may hold, and how much QPU time it takes. The figures are from IBM's documentation."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.support import check_count
from transpile_passes.metrics import circuit_metrics

if TYPE_CHECKING:
    from qiskit.circuit import QuantumCircuit
    from qiskit.providers import BackendV2

MAX_EXECUTIONS = 10_000_000
MAX_SECONDS = 3 * 3600
MAX_TWO_QUBIT_GATES = 5_000_000
MAX_INSTRUCTIONS_PER_QUBIT = 26_800_000
# Our own bound on the upload: 32 MB of angles.
MAX_ANGLES = 4_000_000
# The estimate is rough, and a job that meets its time limit is cancelled.
MARGIN = 1.25

_JOB_OVERHEAD_SECONDS = 2.0
_DEFAULT_REP_DELAY = 250e-6
_CONTROL_INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17}
_OTHER_GATE_INSTRUCTIONS = 5
_INITIALISATION_INSTRUCTIONS = 50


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
        """The QPU time of them all."""
        return sum(part.seconds for part in self.parts)


def estimate_usage(
    circuit: QuantumCircuit,
    backend: BackendV2,
    *,
    circuits: int = 1,
    shots: int,
    rep_delay: float | None = None,
) -> Usage:
    """Estimate what a compiled circuit would take on a device. Nothing is submitted.

    A job takes 2 s, plus the device's delay between shots and the circuit's duration for each shot.

    Args:
        circuit: Compiled for the device.
        backend: A real or a fake device.
        circuits: The rows of parameter values.
        shots: For each row.
        rep_delay: Replaces the device's delay, in seconds.

    Returns:
        The jobs, the QPU time and the fidelity.

    Raises:
        ValueError: If a single circuit is beyond the limits of a job.
    """
    circuits, shots = check_count("circuits", circuits), check_count("shots", shots)
    metrics = circuit_metrics(circuit, backend)
    delay = getattr(backend, "default_rep_delay", None) or _DEFAULT_REP_DELAY
    per_shot = (delay if rep_delay is None else rep_delay) + (metrics.duration or 0.0)
    executions = min(MAX_EXECUTIONS, int((MAX_SECONDS / MARGIN - _JOB_OVERHEAD_SECONDS) / per_shot))
    rows = min(
        max(executions // shots, min(executions, 1)),
        MAX_TWO_QUBIT_GATES // max(metrics.two_qubit_gates, 1),
        MAX_INSTRUCTIONS_PER_QUBIT // _busiest_qubit(circuit),
        MAX_ANGLES // max(circuit.num_parameters, 1),
    )
    if rows < 1:
        raise ValueError(f"A circuit of {circuit.size():,} gates is too large for a job on {backend.name}.")
    parts = []
    for start in range(0, circuits, rows):
        stop = min(start + rows, circuits)
        for taken in range(0, shots, executions):
            share = min(executions, shots - taken)
            parts.append(Part(start, stop, share, _JOB_OVERHEAD_SECONDS + (stop - start) * share * per_shot))
    return Usage(tuple(parts), 1.0 if metrics.fidelity is None else metrics.fidelity)


def _busiest_qubit(circuit: QuantumCircuit) -> int:
    load: Counter[int] = Counter()
    for instruction, qubits in operations(circuit):
        load.update(
            dict.fromkeys(qubits, _CONTROL_INSTRUCTIONS.get(instruction.name, _OTHER_GATE_INSTRUCTIONS))
        )
    return _INITIALISATION_INSTRUCTIONS + max(load.values(), default=0)
