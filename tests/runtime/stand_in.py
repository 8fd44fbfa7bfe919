"""A stand-in for IBM's service, at the level of the client's HTTP wrapper.

``QiskitRuntimeService``, ``IBMBackend``, ``Batch``, ``SamplerV2`` and ``RuntimeJobV2`` are the real classes.
The jobs live in a folder, so that they outlive a killed process as real ones do.
"""

import json
import math
import os
import signal
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel, QuantumProgramResultModel
from qiskit.circuit import Parameter, ParameterExpression
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

from qiskit_qap.runtime.ibm import budget, jobs, pacing, polling

TOKEN = "stand-in-secret-token"
NAME = "ibm_standin"
MOCK = "mock_standin"
_INSTANCE = "crn:stand-in"
_STATES = {
    "done": {"status": "Completed"},
    "queued": {"status": "Queued"},
    "failed": {"status": "Failed", "reason": "Control electronics fault", "reason_code": 9999},
    "invalid": {"status": "Failed", "reason": "The job did not pass validation", "reason_code": 1500},
    "cancelled": {"status": "Cancelled"},
    "too long": {"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305},
}

# IBM's limits on one job, and the control instructions that each operation takes on a qubit.
LIMITS = {"executions": 10**7, "two-qubit gates": 5 * 10**6, "instructions": 26_800_000}
_INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17, "barrier": 0}
_JOBS_A_MINUTE = 5


class Clock:
    """Time that passes only while the package sleeps."""

    def __init__(self, monkeypatch):
        self.now = 0.0
        for module in budget, jobs, pacing, polling:
            monkeypatch.setattr(module, "time", self)

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


class Client:
    """Answers the calls of ``RuntimeClient``. ``fates`` names what happens to each next job.

    A job is billed its ``overhead`` and its shots, in whole seconds, or else the fixed ``seconds``. One that
    would pass its time limit is ended there, and one beyond IBM's limits fails.

    The usage is pending for the first ``late`` times that it is asked for, or with a ``clock`` for so many
    seconds. Meanwhile the share ``partial`` of it is shown. With a clock, five jobs a minute are accepted.
    Unless it is to ``simulate``, the bits are random.
    """

    _instance = _INSTANCE

    def __init__(
        self,
        folder,
        fates=(),
        *,
        device=FakeGuadalupeV2,
        overhead=1.7,
        seconds=None,
        late=0,
        partial=None,
        clock=None,
        simulate=True,
        avoid_qubits=(),
    ):
        self.folder, self.fates = Path(folder), list(fates)
        self.folder.mkdir(exist_ok=True)
        self.overhead, self.seconds, self.late, self.partial = overhead, seconds, late, partial
        self.batches, self.open_batches, self.refusals = [], set(), 0
        self._asked, self._clock, self._accepted = Counter(), clock, []
        self._device, self._avoid_qubits, self._simulate = device, avoid_qubits, simulate

    @property
    def jobs(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("job-*.json"))]

    @property
    def charge(self):
        return sum(job["bill"] for job in self.jobs if job["backend"] == NAME)

    def set_fate(self, job_id, fate):
        self._write({**self.job_get(job_id), "state": _STATES[fate]})

    def program(self, job):
        model = ParamsModel.model_validate(job["params"])
        return QUANTUM_PROGRAM_PARAMS_CONVERTERS[model.schema_version].decoder(model)[0]

    def list_backends(self, include_mocks=False):
        return [{"name": NAME}, *[{"name": MOCK, "class": "mock"}] * include_mocks]

    def backend_configuration(self, backend_name, **_):
        return {**self._snapshot(self._device.conf_filename), "backend_name": backend_name}

    def backend_properties(self, backend_name, **_):
        properties = self._snapshot(self._device.props_filename)
        for gate in properties["gates"]:
            if set(gate["qubits"]) & set(self._avoid_qubits):
                for entry in gate["parameters"]:
                    entry["value"] = 0.5 if entry["name"] == "gate_error" else entry["value"]
        return properties

    def backend_status(self, backend_name):
        status = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return {"backend_name": NAME, "backend_version": "1.0.0", **status}

    def cloud_usage(self):
        return {}

    def create_session(self, backend=None, instance=None, max_time=None, mode=None):
        self.batches.append(mode)
        self.open_batches.add(f"batch-{len(self.batches)}")
        return {"id": f"batch-{len(self.batches)}"}

    def close_session(self, session_id):
        self.open_batches.remove(session_id)

    def program_run(self, program_id, backend_name, params, session_id, job_tags, max_execution_time, **_):
        fate = self.fates.pop(0) if self.fates else "done"
        if fate == "refused":
            raise RequestsApiError("Service unavailable", 503)
        now = self._clock.now if self._clock else 0.0
        if fate == "too many" or sum(now - then < 60 for then in self._accepted) >= _JOBS_A_MINUTE:
            self.refusals += 1
            self.fates[:0] = [] if fate == "too many" else [fate]
            raise RequestsApiError("Too many requests", 429)
        if max(map(len, job_tags or [""])) > 24:
            raise RequestsApiError("A tag is too long", 400)
        job = {
            "id": f"job-{len(self.jobs):03}",
            "backend": backend_name,
            "program": {"id": program_id},
            "params": params,
            "session_id": session_id,
            "tags": job_tags,
            "max_execution_time": max_execution_time,
            "sent": now,
        }
        work = self.work(job)
        bill = math.ceil(self.overhead + work["seconds"]) if self.seconds is None else self.seconds
        if work["expressions"] or any(work[name] > most for name, most in LIMITS.items()):
            state, bill = "invalid", 0
        else:
            state = "too long" if fate == "too long" or bill > (max_execution_time or bill) else fate
        job["bill"] = min(bill, max_execution_time or bill)
        job["state"] = _STATES.get(state, _STATES["done"])
        self._write(job)
        self._accepted += [now] if self._clock else []
        if fate == "accepted, then too many":
            raise RequestsApiError("Too many requests", 429)
        if fate == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if fate == "reply lost":
            raise RequestsApiError("Connection reset", -1)
        if fate == "interrupted":
            raise KeyboardInterrupt
        return job

    def job_get(self, job_id, exclude_params=True):
        if not (self.folder / f"{job_id}.json").exists():
            raise RequestsApiError("Not found", 404)
        return json.loads((self.folder / f"{job_id}.json").read_text())

    def jobs_get(self, job_tags, **_):
        found = [job for job in self.jobs if set(job_tags or ()) <= set(job["tags"])]
        return {"jobs": found, "count": len(found)}

    def job_metadata(self, job_id):
        job = self.job_get(job_id)
        self._asked[job_id] += 1
        # The jobs that releases left behind have no bill.
        bill = job.get("bill", 3)
        if self._clock.now < job["sent"] + self.late if self._clock else self._asked[job_id] <= self.late:
            so_far = self.partial and math.floor(self.partial * bill)
            return {"usage": {"status": "pending", "qpu_charge_time_seconds": so_far}}
        return {"usage": {"status": "completed", "qpu_charge_time_seconds": bill}}

    def job_results(self, job_id):
        job = self.job_get(job_id)
        if job["state"] != _STATES["done"]:
            return ""
        program, rng = self.program(job), np.random.default_rng(int(job_id.removeprefix("job-")))
        sampler = SamplerV2(seed=10**9 * int(job_id.removeprefix("job-")))
        sent = job["params"]["quantum_program"]
        return QuantumProgramResultModel(
            data=[
                {"results": self._run(item, program.shots, sampler, rng), "metadata": {}}
                for item in program.items
            ],
            metadata={"chunk_timing": []},
            passthrough_data=sent["passthrough_data"],
            semantic_role=sent["semantic_role"],
        ).model_dump_json()

    def work(self, job):
        """What the job's circuits add up to, as they were sent: twirled and decoupled."""
        program, configuration = self.program(job), self._snapshot(self._device.conf_filename)
        properties = self._snapshot(self._device.props_filename)
        nanoseconds = {
            (gate["gate"], *gate["qubits"]): entry["value"]
            for gate in properties["gates"]
            for entry in gate["parameters"]
            if entry["name"] == "gate_length"
        }
        for qubit, entries in enumerate(properties["qubits"]):
            nanoseconds["measure", qubit] = next(e["value"] for e in entries if e["name"] == "readout_length")
        delay = job["params"]["options"]["rep_delay"]
        delay = 1e-6 * configuration.get("default_rep_delay", 250) if delay is None else delay
        work, instructions = Counter(), Counter()
        for item in program.items:
            circuits, ends = math.prod(item.shape), Counter()
            for gate in item.circuit.data:
                qubits = [item.circuit.find_bit(qubit).index for qubit in gate.qubits]
                own = gate.params[0] * configuration["dt"] if gate.name == "delay" else 0
                end = max(ends[qubit] for qubit in qubits) + nanoseconds.get((gate.name, *qubits), own)
                for qubit in qubits:
                    ends[qubit] = end
                    instructions[qubit] += circuits * _INSTRUCTIONS.get(gate.name, 5)
                work["two-qubit gates"] += circuits * (len(qubits) == 2 and gate.name != "barrier")
                work["expressions"] += sum(
                    isinstance(angle, ParameterExpression) and not isinstance(angle, Parameter)
                    for angle in gate.params
                )
            instructions.update(dict.fromkeys(ends, 50 * circuits))
            work["executions"] += circuits * program.shots
            work["seconds"] += circuits * program.shots * (delay + 9e-6 + 1e-9 * max(ends.values()))
        work["instructions"] = max(instructions.values())
        return work

    def _run(self, item, shots, sampler, rng):
        if hasattr(item, "samplex"):
            item.samplex.finalize()
            fields = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, rng)
        else:
            fields = {"parameter_values": item.circuit_arguments}
        pub = (item.circuit, fields.pop("parameter_values"))
        if self._simulate:
            for name, bits in sampler.run([pub], shots=shots).result()[0].data.items():
                fields[name] = bits.to_bool_array(order="little")
        else:
            for register in item.circuit.cregs:
                fields[register.name] = rng.random((*item.shape, shots, register.size)) < 0.3
        return {
            name: CompressedTensorModel.from_numpy(np.asarray(bits, bool)) for name, bits in fields.items()
        }

    def _write(self, job):
        (self.folder / f"{job['id']}.json").write_text(json.dumps(job))

    def _snapshot(self, filename):
        return json.loads((Path(self._device.dirname) / filename).read_text())


def make_service(client):
    """A real service object around ``client``. Its constructor, which would log in, is not run."""
    service = object.__new__(QiskitRuntimeService)
    vars(service).update(
        _account=SimpleNamespace(instance=_INSTANCE, token=TOKEN),
        _channel="ibm_quantum_platform",
        _active_api_client=client,
        _api_clients={_INSTANCE: client},
        _all_instances=[{"crn": _INSTANCE}],
        _default_instance=True,
        _instance_auto=True,
        _saved_instances=[],
        _backend_configs={},
        _backend_instance_groups=[],
        _backends_info_per_instance={},
    )
    return service


def connect(client, **options):
    return make_service(client).backend(NAME, **options)
