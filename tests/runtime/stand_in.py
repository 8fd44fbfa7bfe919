"""A stand-in for IBM's service, at the level of the client's HTTP wrapper.

``QiskitRuntimeService``, ``IBMBackend``, ``Batch``, ``SamplerV2`` and ``RuntimeJobV2`` are the real classes.
The jobs live in a folder, so that they outlive a killed process as real ones do.
"""

import json
import os
import signal
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import ParamsModel, QuantumProgramResultModel
from qiskit_aer.primitives import SamplerV2
from qiskit_ibm_runtime import QiskitRuntimeService
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeGuadalupeV2
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

TOKEN = "stand-in-secret-token"
NAME = "ibm_standin"
_INSTANCE = "crn:stand-in"
_STATES = {
    "done": {"status": "Completed"},
    "queued": {"status": "Queued"},
    "failed": {"status": "Failed", "reason": "Control electronics fault", "reason_code": 9999},
    "cancelled": {"status": "Cancelled"},
    "too long": {"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305},
}


class Client:
    """Answers the calls of ``RuntimeClient``. ``fates`` names what happens to each next job.

    Each job costs ``seconds``, up to its time limit. Its usage is pending for the first ``late`` times that
    it is asked for, or for ever if ``seconds`` is ``None``.
    """

    _instance = _INSTANCE

    def __init__(self, folder, fates=(), *, device=FakeGuadalupeV2, seconds=3, late=0, avoid_qubits=()):
        self.folder, self.fates, self.seconds = Path(folder), list(fates), seconds
        self.folder.mkdir(exist_ok=True)
        self.batches, self.open_batches = [], set()
        self.late, self._asked = late, Counter()
        self._device, self._avoid_qubits = device, avoid_qubits

    @property
    def jobs(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("job-*.json"))]

    @property
    def charge(self):
        return sum(min(self.seconds, job["max_execution_time"]) for job in self.jobs)

    def set_fate(self, job_id, fate):
        self._write({**self.job_get(job_id), "state": _STATES[fate]})

    def program(self, job):
        model = ParamsModel.model_validate(job["params"])
        return QUANTUM_PROGRAM_PARAMS_CONVERTERS[model.schema_version].decoder(model)[0]

    def list_backends(self, include_mocks=False):
        return [{"name": NAME}]

    def backend_configuration(self, backend_name, **_):
        return {**self._snapshot(self._device.conf_filename), "backend_name": NAME}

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
        if max(map(len, job_tags)) > 24:
            raise RequestsApiError("A tag is too long", 400)
        job = {
            "id": f"job-{len(self.jobs):03}",
            "backend": backend_name,
            "program": {"id": program_id},
            "params": params,
            "session_id": session_id,
            "tags": job_tags,
            "max_execution_time": max_execution_time,
            "state": _STATES.get(fate, _STATES["done"]),
        }
        self._write(job)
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
        self._asked[job_id] += 1
        if self.seconds is None or self._asked[job_id] <= self.late:
            return {"usage": {"status": "pending"}}
        seconds = min(self.seconds, self.job_get(job_id)["max_execution_time"])
        return {"usage": {"status": "completed", "qpu_charge_time_seconds": seconds}}

    def job_results(self, job_id):
        job = self.job_get(job_id)
        if job["state"] != _STATES["done"]:
            return ""
        program = self.program(job)
        (item,) = program.items
        sampler = SamplerV2(seed=10**9 * int(job_id.removeprefix("job-")))
        if hasattr(item, "samplex"):
            item.samplex.finalize()
            fields = broadcast_sample(
                item.samplex, item.samplex_arguments, item.shape, np.random.default_rng(0)
            )
        else:
            fields = {"parameter_values": item.circuit_arguments}
        pub = (item.circuit, fields.pop("parameter_values"))
        for name, bits in sampler.run([pub], shots=program.shots).result()[0].data.items():
            fields[name] = bits.to_bool_array(order="little")
        results = {
            name: CompressedTensorModel.from_numpy(np.asarray(bits, dtype=bool))
            for name, bits in fields.items()
        }
        sent = job["params"]["quantum_program"]
        return QuantumProgramResultModel(
            data=[{"results": results, "metadata": {}}],
            metadata={"chunk_timing": []},
            passthrough_data=sent["passthrough_data"],
            semantic_role=sent["semantic_role"],
        ).model_dump_json()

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
