"""Backends by name, and what kind a backend is."""

from __future__ import annotations

import sys
from difflib import get_close_matches
from enum import Enum, auto
from functools import cache
from typing import TYPE_CHECKING

from qiskit_qap.support import RunError

if TYPE_CHECKING:
    from qiskit.providers import BackendV2
    from qiskit_aer.noise import NoiseModel


class Kind(Enum):
    """The ways in which a backend is run."""

    AER = auto()
    FAKE = auto()
    IBM = auto()
    TRAJECTORIES = auto()
    OTHER = auto()


_CLASSES = {
    Kind.AER: ("qiskit_aer", "AerSimulator"),
    Kind.FAKE: ("qiskit_ibm_runtime.fake_provider.fake_backend", "FakeBackendV2"),
    Kind.IBM: ("qiskit_ibm_runtime", "IBMBackend"),
    Kind.TRAJECTORIES: ("qiskit_qap.simulator.trajectories.backend", "TrajectoryBackend"),
    Kind.OTHER: ("qiskit.providers", "BackendV2"),
}


def kind_of(backend: object) -> Kind:
    """The kind of ``backend``, found without importing a package that it does not come from."""
    for kind, (module, name) in _CLASSES.items():
        if module in sys.modules and isinstance(backend, getattr(sys.modules[module], name)):
            return kind
    hint = f" Use get_backend({backend!r})." if isinstance(backend, str) else ""
    raise ValueError(f"backend must be None or a Qiskit backend, not {backend!r}.{hint}")


def get_backend(name: str, *, noise_model: NoiseModel | None = None) -> BackendV2:
    """The backend with this name.

    Args:
        name: ``aer``; ``fake_NAME``, a snapshot of an IBM device that Aer simulates with its noise;
            ``trajectory_NAME``, the same snapshot under :class:`TrajectoryBackend`'s faster approximation;
            or ``ibm_NAME``, a real device, reached through the account that Qiskit has saved.
        noise_model: For ``aer`` only. The others bring their own noise.

    >>> get_backend("fake_boston").num_qubits
    156
    """
    family, _, device = name.lower().partition("_")
    if name.lower() == "aer":
        from qiskit_aer import AerSimulator

        return AerSimulator(noise_model=noise_model)
    if family not in ("fake", "trajectory", "ibm") or not device:
        raise ValueError(f"Unknown backend {name!r}. Use aer, fake_NAME, trajectory_NAME or ibm_NAME.")
    if noise_model is not None:
        raise ValueError(f"{name} has its own noise. A noise model needs the backend aer.")
    if family == "ibm":
        return _real_device(name.lower())
    if family == "fake":
        return _fake_device(device)
    from qiskit_qap.simulator.trajectories.backend import TrajectoryBackend

    return TrajectoryBackend(_fake_device(device))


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
    return classes[device]()


def _real_device(name: str) -> BackendV2:
    from qiskit.providers.exceptions import QiskitBackendNotFoundError
    from qiskit_ibm_runtime import QiskitRuntimeService
    from qiskit_ibm_runtime.accounts import AccountNotFoundError

    try:
        return QiskitRuntimeService().backend(name)
    except AccountNotFoundError:
        raise ValueError(
            f"{name} needs an IBM account. Save one with QiskitRuntimeService.save_account(...)."
        ) from None
    except QiskitBackendNotFoundError:
        raise ValueError(f"Your IBM account has no device named {name}.") from None
    except Exception as error:
        # The client may quote the fields of an account that it rejects, so only the type is shown.
        raise RunError(
            f"Could not reach {name} ({type(error).__name__}). "
            "Run QiskitRuntimeService() in Python to check your saved account and the connection."
        ) from None
