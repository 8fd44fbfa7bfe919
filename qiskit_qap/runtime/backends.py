"""Backends by name, and the driver and traits of each."""

from __future__ import annotations

import sys
from copy import deepcopy
from dataclasses import replace
from difflib import get_close_matches
from functools import cache, partial
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from qiskit_qap import runtime
from qiskit_qap.problems import Traits
from qiskit_qap.runtime.driver import Driver
from qiskit_qap.runtime.exact_driver import ExactDriver
from qiskit_qap.support import RunError

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_aer.noise import NoiseModel


# The class of a backend, and its driver. Both are named, since Aer and IBM's client take seconds to import.
_DRIVERS = (
    ("qiskit_aer.AerSimulator", "aer.aer_driver.AerDriver"),
    ("qiskit_ibm_runtime.fake_provider.fake_backend.FakeBackendV2", "aer.aer_driver.AerDriver"),
    ("qiskit_ibm_runtime.IBMBackend", "ibm.ibm_driver.IBMDriver"),
    ("qiskit_qap.simulator.trajectories.backend.TrajectoryBackend", "trajectory_driver.TrajectoryDriver"),
    ("qiskit.providers.BackendV2", "driver.Driver"),
)


def driver_type(backend: BackendV2 | None) -> type[Driver]:
    """What runs circuits on ``backend``. Nothing else asks what kind of backend it is."""
    if backend is None:
        return ExactDriver
    for kind, driver in _DRIVERS:
        module, _, name = kind.rpartition(".")
        if module in sys.modules and isinstance(backend, getattr(sys.modules[module], name)):
            return resolve_name(f"qiskit_qap.runtime.{driver}").serving(backend)
    hint = f" Use get_backend({backend!r})." if isinstance(backend, str) else ""
    raise ValueError(f"backend must be None or a Qiskit backend, not {backend!r}.{hint}")


def traits_of(backend: BackendV2 | None) -> Traits:
    """What a backend is good for.

    Args:
        backend: ``None`` for the built-in simulator, or a Qiskit backend.

    Returns:
        Its traits. Their sizes are advice, and an executor takes any circuit that fits.

    Raises:
        ValueError: If it is no backend.

    >>> traits_of(None).qubits, traits_of(get_backend("fake_manila")).qubits
    (25, 5)
    """
    traits = driver_type(backend).traits(backend)
    width = getattr(backend, "num_qubits", None) or sys.maxsize
    return replace(
        traits,
        qubits=min(traits.qubits, width),
        sparse_qubits=min(traits.sparse_qubits, width),
        device=getattr(backend, "dt", None) is not None,
    )


def get_backend(
    name: str, *, noise_model: NoiseModel | None = None, fractional_gates: bool = False
) -> BackendV2:
    """The backend with this name.

    Args:
        name: ``aer``; ``fake_NAME``, a snapshot of an IBM device that Aer simulates with its noise;
            ``trajectory_NAME``, the same snapshot under :class:`TrajectoryBackend`'s faster approximation;
            or ``ibm_NAME``, a real device, reached through the account that Qiskit has saved.
        noise_model: For ``aer``, or for ``trajectory`` without a NAME. The others bring their own noise.
        fractional_gates: Use the device's RX and RZZ gates of any angle. Of the snapshots, only
            ``fractional`` has them.

    Returns:
        A new backend object, with a budget of QPU time of its own.

    Raises:
        ValueError: If there is no such backend, or it has no fractional gates.
        RunError: If IBM cannot be reached.

    >>> get_backend("fake_boston").num_qubits
    156
    """
    backend = _named_backend(name.lower(), noise_model, fractional_gates)
    if fractional_gates and (backend.coupling_map is None or "rzz" not in backend.target):
        raise ValueError(f"{name} has no fractional gates. Of the snapshots, only fake_fractional has.")
    return backend


class HeldBackend:
    """A backend and its options, inside something that gets copied and pickled.

    A copy shares them, and with them a device's connection and budget. A pickle keeps only how to find a real
    device again, since the backend object holds the account's token.
    """

    def __init__(self, backend: BackendV2 | None, options: dict[str, Any]) -> None:
        self._backend, self.options = backend, options

    def get(self) -> BackendV2 | None:
        if isinstance(self._backend, partial):
            self._backend = self._backend()
        return self._backend

    def __getstate__(self) -> dict[str, Any]:
        backend = self._backend
        if backend is None or isinstance(backend, partial) or not traits_of(backend).paid:
            return vars(self)
        finder = partial(get_backend, backend.name, fractional_gates="rzz" in backend.target)
        return vars(self) | {"_backend": finder}

    def __deepcopy__(self, memo: dict[int, Any]) -> HeldBackend:
        return self


def _named_backend(name: str, noise_model: NoiseModel | None, fractional_gates: bool) -> BackendV2:
    family, _, device = name.partition("_")
    if name == "aer":
        from qiskit_aer import AerSimulator

        return AerSimulator(noise_model=noise_model)
    if name == "trajectory":
        if noise_model is None:
            raise ValueError("The backend trajectory needs a noise model. For a device, use trajectory_NAME.")
        return runtime.TrajectoryBackend(noise_model)
    if family not in ("fake", "trajectory", "ibm") or not device:
        raise ValueError(f"Unknown backend {name!r}. Use aer, fake_NAME, trajectory_NAME or ibm_NAME.")
    if noise_model is not None:
        raise ValueError(f"{name} has its own noise. A noise model needs the backend aer or trajectory.")
    if family == "ibm":
        return _real_device(name, fractional_gates)
    # Each call gives a backend of its own, so that none shares its budget, its options or its calibration.
    snapshot = deepcopy(_fake_device(device))
    return snapshot if family == "fake" else runtime.TrajectoryBackend(snapshot)


@cache
def _fake_device(device: str) -> BackendV2:
    from qiskit_ibm_runtime import fake_provider

    classes = {
        kind.backend_name.removeprefix("fake_"): kind
        for kind in vars(fake_provider).values()
        if isinstance(getattr(kind, "backend_name", None), str)
    }
    if device not in classes:
        similar = get_close_matches(device, classes) or ["boston", "miami"]
        raise ValueError(f"There is no snapshot of a device {device!r}. Try {' or '.join(similar)}.")
    snapshot = classes[device]()
    # The calibration is read on first use. That is slower than copying it, so it is read once.
    _ = snapshot.target
    return snapshot


def _real_device(name: str, fractional_gates: bool) -> BackendV2:
    from qiskit.providers.exceptions import QiskitBackendNotFoundError
    from qiskit_ibm_runtime import IBMInputValueError, QiskitRuntimeService
    from qiskit_ibm_runtime.accounts import AccountNotFoundError

    try:
        return QiskitRuntimeService().backend(name, use_fractional_gates=fractional_gates)
    except AccountNotFoundError:
        raise ValueError(
            f"{name} needs an IBM account. Save one with QiskitRuntimeService.save_account(...)."
        ) from None
    except QiskitBackendNotFoundError:
        raise ValueError(f"Your IBM account has no device named {name}.") from None
    except Exception as error:
        if isinstance(error, IBMInputValueError) and "fractional" in error.message:
            raise ValueError(f"{name} has no fractional gates.") from None
        # The client may quote the fields of an account that it rejects, so only the type is shown.
        raise RunError(
            f"Could not reach {name} ({type(error).__name__}). "
            "Run QiskitRuntimeService() in Python to check your saved account and the connection."
        ) from None
