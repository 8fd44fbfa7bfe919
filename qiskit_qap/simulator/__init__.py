"""Exact simulation of whole layers, with adjoint gradients."""

from qiskit_qap.simulator.exact.matchings import count_matchings
from qiskit_qap.simulator.exact.runner import Precision
from qiskit_qap.simulator.exact.simulator import Simulator
from qiskit_qap.simulator.primitives import QapEstimator, QapSampler

__all__ = ["Precision", "QapEstimator", "QapSampler", "Simulator", "count_matchings"]
