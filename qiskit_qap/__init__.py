"""Quantum neural networks that learn to solve quadratic assignment problems."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qiskit_qap.learning import QapConnector, QapEstimatorGradient, QapLayer, QapNetwork, fit
    from qiskit_qap.loading import load_model
    from qiskit_qap.models import CircuitModel, CompactQNN, MatchingQNN, QapQNN
    from qiskit_qap.problems import QAP, TSP, read_problem
    from qiskit_qap.runtime import bit_phase_flip
    from qiskit_qap.simulator import QapEstimator, QapSampler
    from qiskit_qap.solvers import solve, solve_many
    from qiskit_qap.solvers.scipy_call import quadratic_assignment
    from transpile_passes.preset import generate_qap_pass_manager

# Loaded on first use: torch alone takes seconds to import, and solving does not need it.
_HOMES = {
    "QAP": "qiskit_qap.problems",
    "TSP": "qiskit_qap.problems",
    "read_problem": "qiskit_qap.problems",
    "CircuitModel": "qiskit_qap.models",
    "CompactQNN": "qiskit_qap.models",
    "MatchingQNN": "qiskit_qap.models",
    "QapQNN": "qiskit_qap.models",
    "QapConnector": "qiskit_qap.learning",
    "QapLayer": "qiskit_qap.learning",
    "QapNetwork": "qiskit_qap.learning",
    "fit": "qiskit_qap.learning",
    "bit_phase_flip": "qiskit_qap.runtime",
    "QapEstimator": "qiskit_qap.simulator",
    "QapEstimatorGradient": "qiskit_qap.learning",
    "QapSampler": "qiskit_qap.simulator",
    "solve": "qiskit_qap.solvers",
    "solve_many": "qiskit_qap.solvers",
    "quadratic_assignment": "qiskit_qap.solvers.scipy_call",
    "load_model": "qiskit_qap.loading",
    "generate_qap_pass_manager": "transpile_passes.preset",
}
__all__ = [
    "QAP",
    "TSP",
    "CircuitModel",
    "CompactQNN",
    "MatchingQNN",
    "QapConnector",
    "QapEstimator",
    "QapEstimatorGradient",
    "QapLayer",
    "QapNetwork",
    "QapQNN",
    "QapSampler",
    "bit_phase_flip",
    "fit",
    "generate_qap_pass_manager",
    "load_model",
    "quadratic_assignment",
    "read_problem",
    "solve",
    "solve_many",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
