"""Exact simulation of whole layers, with adjoint gradients."""

from qiskit_qap.simulator.exact.matchings import count_matchings
from qiskit_qap.simulator.exact.simulator import Precision, Simulator

__all__ = ["Precision", "Simulator", "count_matchings"]
