"""What decides a run's outputs besides its data: the backend, its noise, the options and the circuit.

Everything here is read from the backend or tried on the built-in simulator, so it takes no QPU time.
"""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.circuits.instructions import operations
from qiskit_qap.runtime.backends import driver_type, traits_of
from qiskit_qap.runtime.compilation import unroll
from qiskit_qap.runtime.executor import Executor
from qiskit_qap.runtime.options import Options
from qiskit_qap.simulator.trajectories.rates import DeviceNoise
from qiskit_qap.support.behaviour import digest

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_aer.noise import NoiseModel

# The other options, such as the threads and the budget, may change when a run resumes.
_DECISIVE_OPTIONS = (
    "shots",
    "gradient",
    "step",
    "directions",
    "correct_readout",
    "flags",
    "optimization_level",
    "initial_layout",
    "dynamical_decoupling",
    "twirling",
)


def backend_behaviour(backend: BackendV2 | None, keywords: dict[str, Any]) -> dict[str, Any]:
    """The backend, its simulated noise and the options. A real device stays the same through calibrations."""
    options = Options.from_keywords(keywords)
    described = {name: getattr(options, name) for name in _DECISIVE_OPTIONS}
    # A default is stored as None, so that it matches the missing entry in a checkpoint from before tiles.
    for name in ("tiles", "tile_gap"):
        described[name] = None if vars(options)[name] == getattr(Options, name) else vars(options)[name]
    described["backend"] = backend and [backend.name, "rzz" in backend.target]
    described["pass_manager or sampler_options"] = described["noise"] = None
    if backend and (options.pass_manager is not None or options.sampler_options):
        from qiskit_qap.runtime.ibm.settings import shot_settings  # IBM's client takes seconds to import.

        described["pass_manager or sampler_options"] = shot_settings(options, backend.target) or None
    if (noise := driver_type(backend).simulated_noise(backend)) is not None:
        described["noise"] = _device_rates(noise) if isinstance(noise, DeviceNoise) else _model_errors(noise)
    return described


def circuit_behaviour(ansatz: Ansatz, backend: BackendV2 | None) -> Any:
    """The circuit's marginals at fixed parameters. Its gates stand in where each one brings noise, and where
    the circuit is too large to simulate."""
    values = np.random.RandomState(0).uniform(0.3, 0.9, len(ansatz.parameters))
    if not traits_of(backend).gate_noise:
        features, weights = np.split(values, [len(ansatz.inputs)])
        with suppress(MemoryError):
            return Executor(ansatz).outputs(features[None], weights).astype(np.float32)
    bound = ansatz.circuit.assign_parameters(dict(zip(ansatz.parameters, values, strict=True)), strict=False)
    gates = list(operations(unroll(bound)))
    angles = [angle for gate, _ in gates for angle in gate.params]
    return [digest([(gate.name, qubits) for gate, qubits in gates]), np.array(angles, dtype=np.float64)]


def _device_rates(noise: DeviceNoise) -> list[Any]:
    sites = [site for name in sorted(noise.target) for site in noise.target[name].values() if site]
    errors, durations = ([getattr(site, name) for site in sites] for name in ("error", "duration"))
    lifetimes = [(qubit.t1, qubit.t2) for qubit in noise.target.qubit_properties or ()]
    return [
        noise.scale,
        noise.idle,
        *(np.array(each, dtype=np.float64) for each in (errors, durations, lifetimes)),
    ]


def _model_errors(model: NoiseModel) -> list[Any]:
    """Where each error strikes and which gates it applies, and all its probabilities and matrices."""
    layout, numbers = [], [np.zeros(1)]
    for error in sorted(model.to_dict()["errors"], key=_site):
        layout.append(_site(error))
        numbers.append(np.ravel(error.get("probabilities", error.get("rates"))))
        for gate in (gate for term in error.get("instructions", ()) for gate in term):
            layout.append(f"{gate['name']} {gate['qubits']}")
            parameters = gate.get("params", [])
            if gate["name"] in ("kraus", "unitary"):
                # Kraus matrices are not unique, and differ between machines. Their superoperator does not.
                numbers.append(np.einsum("kab,kcd", parameters, np.conj(parameters)).ravel())
            else:
                layout += map(str, parameters)
    return [digest(layout), np.concatenate(numbers)]


def _site(error: dict[str, Any]) -> str:
    return f"{error['type']} {error['operations']} {np.ravel(error.get('gate_qubits', ())).tolist()}"
