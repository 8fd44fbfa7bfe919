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

from qiskit_qap.circuits.instructions import operations
from qiskit_qap.simulator.prepared import PreparedCircuit
from qiskit_qap.simulator.trajectories.rates import DeviceNoise, ModelNoise, PauliNoise, restricted_target
from qiskit_qap.simulator.trajectories.simulation import Trajectories
from qiskit_qap.simulator.trajectories.timeline import MAX_WIRES, read_circuit
from qiskit_qap.support import Bits, announce_wait, check_count
from transpile_passes.meaning import STANDARD_NAMES

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

_NO_ANGLES = np.empty((1, 0))


class TrajectoryBackend(BackendV2):
    """Simulates Pauli errors and readout errors at sizes and speeds that Aer does not reach.

    A noise model is followed exactly. A device is approximated: each gate is followed by depolarising noise
    of its reported error, waiting qubits decay, and each bit is misread at its reported rate. Crosstalk,
    leakage and coherent errors are left out. Parts of a circuit that no gate joins are simulated apart, so a
    circuit of :term:`tiles <tile>` may fill the chip.

    Args:
        device: A fake or real device, of which only the calibration is read, or Aer's ``NoiseModel``.
        scale: A factor on all of a device's error rates.
        idle: Whether a device's waiting qubits decay, by the Pauli twirl of their T1 and T2. By default they
            do. In Aer's model they do not.
        independent_shots: Shots and counts are always independent. This makes the shots behind a model's
            marginals so too. By default up to 16 of those share the errors of one large dense trajectory, as
            long as that adds at most about a quarter to the marginals' variance.

    Raises:
        ValueError: If the device has no calibration, or the model has errors of another kind.

    >>> from qiskit_qap.runtime import bit_phase_flip, get_backend
    >>> TrajectoryBackend(get_backend("fake_boston")).name
    'trajectory_boston'
    >>> sorted(TrajectoryBackend(bit_phase_flip(1e-4, at="gates")).operation_names)
    ['cz', 'delay', 'measure', 'reset', 'rz', 'sx', 'x']
    """

    def __init__(
        self,
        device: BackendV2 | NoiseModel,
        *,
        scale: float = 1.0,
        idle: bool | None = None,
        independent_shots: bool = False,
    ) -> None:
        if not 0 <= scale < inf:
            raise ValueError(f"scale must be 0 or more, not {scale!r}.")
        self.independent_shots = bool(independent_shots)
        self.default_rep_delay: float | None = getattr(device, "default_rep_delay", None)
        self.rep_delay_range: list[float] | None = getattr(device, "rep_delay_range", None)
        self._model: NoiseModel | None = None
        self._noise: PauliNoise
        if isinstance(device, BackendV2) and device.coupling_map is not None:
            name = f"trajectory_{device.name.removeprefix('fake_').removeprefix('ibm_')}"
            super().__init__(name=name, description=f"A Pauli-error approximation of {device.name}")
            # A device may also list control flow and instructions of its own, which trajectories cannot run.
            self._target = restricted_target(device.target, STANDARD_NAMES)
            self._noise = DeviceNoise(self._target, scale, idle is None or idle)
            return
        from qiskit_aer.noise import NoiseModel

        if not isinstance(device, NoiseModel):
            raise ValueError(
                f"TrajectoryBackend needs a device with calibration data or a NoiseModel, not {device!r}."
            )
        if scale != 1 or idle:
            raise ValueError(
                "scale and idle are for a device. A noise model gives its own rates, and no times."
            )
        super().__init__(name="trajectory", description="Trajectories under a noise model")
        self._model = device
        self._contents: list[Any] = []
        self._follow_model()

    @property
    def noise(self) -> PauliNoise:
        """The errors. It is a new object once the noise model has been edited.

        :meta private:
        """
        self._follow_model()
        return self._noise

    @property
    def target(self) -> Target:
        self._follow_model()
        return self._target

    @property
    def max_circuits(self) -> None:
        return None

    @classmethod
    def _default_options(cls) -> Options:
        return Options(shots=1024, seed_simulator=None)

    def noise_model(self) -> NoiseModel:
        """Give the gate and readout errors to Aer. The decay of waiting qubits is not among them.

        Returns:
            A new model for a device, or else the one that was passed in.
        """
        from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

        if not isinstance(noise := self._noise, DeviceNoise):
            return self._model
        model = NoiseModel(basis_gates=list(self.target.operation_names))
        for name, sites in self.target.items():
            for qubits in filter(None, sites):
                mixed = noise.depolarisation(name, qubits)
                if name == "measure":
                    model.add_readout_error(ReadoutError(noise.measurement(qubits[0])[1]), qubits)
                elif mixed and not name.startswith("measure"):
                    model.add_quantum_error(depolarizing_error(mixed, len(qubits)), name, qubits)
        return model

    def run(self, run_input: QuantumCircuit | Sequence[QuantumCircuit], **options: Any) -> JobV1:
        """Sample bound circuits.

        Args:
            run_input: Compiled for this backend, and scheduled if you like. Under readout errors alone, any
                unitary gates will do.
            options: ``shots`` and ``seed_simulator``. ``memory`` is taken too, and is always on.

        Returns:
            A finished job, with the counts and the memory of independent shots.

        Raises:
            ValueError: If a circuit has an instruction that the backend lacks, or an option is unknown.
            MemoryError: If a state is too large.
        """
        if unknown := sorted(options.keys() - {*self.options, "memory"}):
            raise ValueError(
                f"Unknown option {', '.join(unknown)}. The options are shots and seed_simulator."
            )
        circuits = [run_input] if isinstance(run_input, QuantumCircuit) else run_input
        options = {**self.options, **options}
        shots, rng = check_count("shots", options["shots"]), np.random.default_rng(options["seed_simulator"])
        results = [
            self._experiment(circuit, shots, rng, 0 if at else len(circuits))
            for at, circuit in enumerate(circuits)
        ]
        fields = {"backend_name": self.name, "backend_version": "1", "job_id": str(uuid.uuid4())}
        return _FinishedJob(self, Result.from_dict({**fields, "success": True, "results": results}))

    def _follow_model(self) -> None:
        """Read the noise model, unless it is as it was when it was last read."""
        if (model := self._model) is None:
            return
        from qiskit_qap.simulator.noise_models import contents, instructions_for, replaced

        if not replaced(contents(model), self._contents):
            return
        names = instructions_for(model)
        noise = ModelNoise(model, names)
        if noise.objections:
            raise ValueError(
                f"TrajectoryBackend takes Pauli errors and readout errors, but this model "
                f"{noise.objections[0]}. Run it on AerSimulator, or give TrajectoryBackend the device itself."
            )
        self._noise, self._contents = noise, contents(model)
        self._target = Target.from_configuration(names, num_qubits=MAX_WIRES)

    def _experiment(
        self, circuit: QuantumCircuit, shots: int, rng: np.random.Generator, waiting: int
    ) -> dict[str, Any]:
        """One circuit's result. It first warns if ``waiting`` circuits like this one would take long."""
        if circuit.num_parameters:
            raise ValueError(f"The circuit {circuit.name} has unbound parameters.")
        noise = self.noise
        ideal_gates = isinstance(noise, ModelNoise) and not noise.strikes_gates
        if ideal_gates and not STANDARD_NAMES.issuperset(circuit.count_ops()):
            bits = _sample_exactly(circuit, noise, shots, rng)
        else:
            parts = read_circuit(circuit, noise, apart=True)
            simulations = [Trajectories(circuit, noise, part=part) for part in parts]
            if waiting:
                seconds = waiting * sum(each.sampling_seconds(_NO_ANGLES, shots) for each in simulations)
                announce_wait("Running these circuits", seconds, "take fewer shots or circuits")
            bits = np.zeros((shots, circuit.num_clbits), dtype=np.bool_)
            for part, trajectories in zip(parts, simulations, strict=True):
                bits[:, part.clbits] = trajectories.sample(_NO_ANGLES, shots, rng)[0]
        places = range(circuit.num_clbits)
        worths = np.array([1 << place for place in places], dtype=np.uint64 if len(places) <= 64 else object)
        memory = list(map(hex, (bits @ worths).tolist()))
        header = {
            "name": circuit.name,
            "memory_slots": circuit.num_clbits,
            "creg_sizes": [[register.name, register.size] for register in circuit.cregs],
            "metadata": circuit.metadata,
        }
        data = {"counts": dict(Counter(memory)), "memory": memory}
        return {"shots": shots, "success": True, "header": header, "data": data}


def _sample_exactly(circuit: QuantumCircuit, noise: PauliNoise, shots: int, rng: np.random.Generator) -> Bits:
    """Under readout errors alone a circuit needs no compiling, and its layers stay whole."""
    prepared = PreparedCircuit(circuit, {})
    held = np.zeros((shots, circuit.num_qubits), dtype=np.uint8)
    held[:, prepared.qubits] = prepared.simulator.sample(_NO_ANGLES, shots=shots, seed=rng)[0]
    bits = np.zeros((shots, circuit.num_clbits), dtype=np.bool_)
    for instruction, qubits in operations(circuit):
        if instruction.name == "measure":
            qubit, (flips, misreads) = held[:, qubits[0]], noise.measurement(qubits[0])
            qubit[:] = rng.random(shots) < flips[qubit, 1]
            bits[:, circuit.find_bit(instruction.clbits[0]).index] = rng.random(shots) < misreads[qubit, 1]
    return bits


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
