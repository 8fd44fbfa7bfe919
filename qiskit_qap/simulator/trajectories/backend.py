"""The trajectory simulator as a Qiskit backend."""

from __future__ import annotations

import uuid
from collections import Counter
from collections.abc import Sequence
from math import inf
from typing import TYPE_CHECKING, Any

import numpy as np
from qiskit.circuit import QuantumCircuit
from qiskit.providers import BackendV2, JobStatus, JobV1, Options
from qiskit.result import Result
from qiskit.transpiler import Target

from qiskit_qap.simulator.trajectories.rates import PauliNoise
from qiskit_qap.simulator.trajectories.simulation import Trajectories
from qiskit_qap.support import check_count

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel


class TrajectoryBackend(BackendV2):
    """An approximation of a device's noise model that reaches sizes which Aer cannot.

    Each gate is followed by depolarising noise of its reported error, and each bit is misread at its reported
    rate. Every shot draws its own errors and evolves a sparse state. Amplitude damping, crosstalk, leakage
    and coherent errors are left out.

    Args:
        device: A fake or real device. Only its calibration data is read, and no job is sent.
        scale: A factor on all error rates.
        idle: Also let waiting qubits decay, by the Pauli twirl of their T1 and T2. Aer's model does not.

    >>> from qiskit_qap.runtime import get_backend
    >>> TrajectoryBackend(get_backend("fake_boston")).name
    'trajectory_boston'
    """

    def __init__(self, device: BackendV2, *, scale: float = 1.0, idle: bool = False) -> None:
        if not 0 <= scale < inf:
            raise ValueError(f"scale must be 0 or more, not {scale!r}.")
        if not isinstance(device, BackendV2) or device.coupling_map is None:
            raise ValueError(f"TrajectoryBackend needs a device with calibration data, not {device!r}.")
        super().__init__(
            name=f"trajectory_{device.name.removeprefix('fake_').removeprefix('ibm_')}",
            description=f"A Pauli-error approximation of {device.name}",
        )
        self.noise = PauliNoise(device.target, scale, idle)
        self.default_rep_delay: float | None = getattr(device, "default_rep_delay", None)

    @property
    def target(self) -> Target:
        return self.noise.target

    @property
    def max_circuits(self) -> None:
        return None

    @classmethod
    def _default_options(cls) -> Options:
        return Options(shots=1024, seed_simulator=None)

    def noise_model(self) -> NoiseModel:
        """The same gate and readout errors for Aer, to check one simulator against the other."""
        from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

        if self.noise.idle:
            raise ValueError("A noise model cannot hold the errors of waiting qubits. Use idle=False.")
        model = NoiseModel(basis_gates=list(self.target.operation_names))
        for name, sites in self.target.items():
            for qubits in filter(None, sites):
                mixed = self.noise.depolarisation(name, qubits)
                if name == "measure":
                    model.add_readout_error(ReadoutError((1 - mixed) * np.eye(2) + mixed / 2), qubits)
                elif mixed and not name.startswith("measure"):
                    model.add_quantum_error(depolarizing_error(mixed, len(qubits)), name, qubits)
        return model

    def run(self, run_input: QuantumCircuit | Sequence[QuantumCircuit], **options: Any) -> JobV1:
        """Sample compiled, bound circuits. The options are ``shots`` and ``seed_simulator``."""
        circuits = [run_input] if isinstance(run_input, QuantumCircuit) else run_input
        shots = check_count("shots", options.get("shots", self.options.shots))
        rng = np.random.default_rng(options.get("seed_simulator", self.options.seed_simulator))
        results = [self._experiment(circuit, shots, rng) for circuit in circuits]
        fields = {"backend_name": self.name, "backend_version": "1", "job_id": str(uuid.uuid4())}
        return _FinishedJob(self, Result.from_dict({**fields, "success": True, "results": results}))

    def _experiment(self, circuit: QuantumCircuit, shots: int, rng: np.random.Generator) -> dict[str, Any]:
        if circuit.num_parameters:
            raise ValueError(f"The circuit {circuit.name} has unbound parameters.")
        bits = Trajectories(circuit, self.noise).sample(np.empty((1, 0)), shots, rng)[0]
        memory = [
            hex(int.from_bytes(word, "little")) for word in np.packbits(bits, axis=1, bitorder="little")
        ]
        header = {
            "name": circuit.name,
            "memory_slots": circuit.num_clbits,
            "creg_sizes": [[register.name, register.size] for register in circuit.cregs],
            "metadata": circuit.metadata,
        }
        data = {"counts": dict(Counter(memory)), "memory": memory}
        return {"shots": shots, "success": True, "header": header, "data": data}


class _FinishedJob(JobV1):
    def __init__(self, backend: BackendV2, result: Result) -> None:
        super().__init__(backend, result.job_id)
        self._result = result

    def submit(self) -> None:
        """The job ran when it was made."""

    def result(self) -> Result:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE
