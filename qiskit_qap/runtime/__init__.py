"""Running a model's circuit on the built-in simulator, on Aer or on an IBM device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qiskit_qap.circuits.decoding import decode_marginals, decode_matchings, decode_nearest
from qiskit_qap.runtime.backends import get_backend, traits_of
from qiskit_qap.runtime.executor import Executor
from qiskit_qap.runtime.gradients import ApproximateGradientWarning
from qiskit_qap.runtime.ibm.limits import estimate_usage
from qiskit_qap.runtime.noise import bit_phase_flip, depolarising

if TYPE_CHECKING:
    from qiskit_qap.simulator.trajectories.backend import TrajectoryBackend

__all__ = [
    "ApproximateGradientWarning",
    "Executor",
    "TrajectoryBackend",
    "bit_phase_flip",
    "decode_marginals",
    "decode_matchings",
    "decode_nearest",
    "depolarising",
    "estimate_usage",
    "get_backend",
    "traits_of",
]


def __getattr__(name: str) -> Any:
    if name != "TrajectoryBackend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("qiskit_qap.simulator.trajectories.backend").TrajectoryBackend
