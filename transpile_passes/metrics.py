"""What a compiled circuit costs on its device."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from math import exp, inf
from numbers import Real
from typing import Any

from qiskit.circuit import Delay, QuantumCircuit
from qiskit.providers import BackendV2
from qiskit.transpiler import InstructionProperties, Target
from qiskit.utils import apply_prefix


@dataclass(frozen=True)
class CircuitMetrics:
    """The size of a compiled circuit, and what the device's calibration predicts for it.

    Attributes:
        qubits: The qubits that a gate or a measurement touches.
        two_qubit_gates: Their number.
        depth: The longest chain of instructions, barriers aside.
        two_qubit_depth: The longest chain of two-qubit gates.
        duration: Seconds for one shot, or ``None`` if the device gives no durations.
        two_qubit_error: The sum of the two-qubit gates' error rates, or ``None`` if the device gives none.
        fidelity: The product of all gate and readout fidelities, and of the chance that no waiting qubit
            decays, or ``None`` likewise. Gates run as late as possible, and a qubit waits from its first on.
    """

    qubits: int
    two_qubit_gates: int
    depth: int
    two_qubit_depth: int
    duration: float | None
    two_qubit_error: float | None
    fidelity: float | None


def circuit_metrics(circuit: QuantumCircuit, device: BackendV2 | Target | None = None) -> CircuitMetrics:
    """Measure a circuit that was compiled for ``device``. Without a device, only the counts are filled in.

    Args:
        circuit: In the device's gates, on its qubits.
        device: Its calibration gives the duration and the errors.

    Returns:
        The counts and the predictions.

    >>> circuit = QuantumCircuit(3)
    >>> _ = circuit.cx(0, 1)
    >>> metrics = circuit_metrics(circuit)
    >>> metrics.qubits, metrics.two_qubit_gates, metrics.fidelity
    (2, 1, None)
    """
    return CircuitMetrics(
        depth=circuit.depth(),
        two_qubit_depth=circuit.depth(lambda gate: len(gate.qubits) == 2 and not gate.is_directive()),
        **metrics_without_depths(circuit, device.target if isinstance(device, BackendV2) else device),
    )


def metrics_without_depths(circuit: QuantumCircuit, target: Target | None) -> dict[str, Any]:
    """The other fields of :class:`CircuitMetrics`, which take a third of the time.

    :meta private:
    """
    index = {qubit: position for position, qubit in enumerate(circuit.qubits)}
    # Gates run as late as possible, so times count back from the circuit's end. A qubit waits only between
    # the instructions that use it.
    clocks = [0.0] * circuit.num_qubits
    needed_at: dict[int, float] = {}
    waits: dict[int, float] = defaultdict(float)
    two_qubit_gates, two_qubit_error, fidelity, calibrated = 0, 0.0, 1.0, False
    for instruction in reversed(circuit.data):
        qubits = tuple(index[qubit] for qubit in instruction.qubits)
        end, duration = max((clocks[qubit] for qubit in qubits), default=0.0), 0.0
        if instruction.name == "delay":
            duration = delay_seconds(instruction.operation, target and target.dt)
        elif not instruction.is_directive():
            properties = _properties(target, instruction.name, qubits)
            duration, error = properties.duration or 0.0, properties.error or 0.0
            calibrated |= properties.error is not None
            fidelity *= 1 - error
            for qubit in qubits:
                waits[qubit] += end - needed_at.get(qubit, end)
                needed_at[qubit] = end + duration
            if len(qubits) == 2:
                two_qubit_gates += 1
                two_qubit_error += error
        for qubit in qubits:
            clocks[qubit] = end + duration
    if target is not None:
        fidelity *= exp(-sum(seconds * decay_rate(target, qubit) for qubit, seconds in waits.items()))
    return {
        "qubits": len(needed_at),
        "two_qubit_gates": two_qubit_gates,
        "duration": max(clocks, default=0.0) or None,
        "two_qubit_error": two_qubit_error if calibrated else None,
        "fidelity": fidelity if calibrated else None,
    }


def decay_rate(target: Target, qubit: int) -> float:
    """The rate of Pauli errors that stand for a waiting qubit's relaxation and dephasing.

    Args:
        target: The device.
        qubit: Its index.

    Returns:
        Errors for each second, or 0 if the device gives neither T1 nor T2.
    """
    known = (target.qubit_properties or [])[qubit : qubit + 1] or [None]
    t1, t2 = (getattr(known[0], name, None) or inf for name in ("t1", "t2"))
    return float(1 / (4 * t1) + 1 / (2 * min(t2, 2 * t1)))


_UNKNOWN = InstructionProperties()


def _properties(target: Target | None, name: str, qubits: tuple[int, ...]) -> InstructionProperties:
    if target is None or name not in target:
        return _UNKNOWN
    return target[name].get(qubits) or _UNKNOWN


def delay_seconds(delay: Delay, dt: float | None) -> float:
    """How long a delay takes, on a device whose unit of time is ``dt`` seconds if that is known."""
    if not isinstance(delay.duration, Real):
        raise ValueError(f"A delay's duration must be a number, not {delay.duration}.")
    duration = float(delay.duration)
    return duration * (dt or 0.0) if delay.unit == "dt" else apply_prefix(duration, delay.unit)
