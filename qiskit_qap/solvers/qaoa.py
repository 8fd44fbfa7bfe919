"""The two QAOA baselines, beside the others. They are circuit models."""

from qiskit_qap.models import ConstrainedQAOA, PenalisedQAOA

__all__ = ["ConstrainedQAOA", "PenalisedQAOA"]
