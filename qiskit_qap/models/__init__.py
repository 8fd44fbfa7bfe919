"""Circuit models: a user's own ansatz, the paper's QAP-QNN, MatchingQNN, CompactQNN and two kinds of QAOA."""

from qiskit_qap.models.circuit_model import CircuitModel
from qiskit_qap.models.compact_qnn import CompactQNN
from qiskit_qap.models.files import load_circuit_model
from qiskit_qap.models.matching_qnn import MatchingQNN
from qiskit_qap.models.proposer import CircuitProposer
from qiskit_qap.models.qaoa import ConstrainedQAOA, PenalisedQAOA, TunedQAOA
from qiskit_qap.models.qap_qnn import QapQNN

__all__ = [
    "CircuitModel",
    "CircuitProposer",
    "CompactQNN",
    "ConstrainedQAOA",
    "MatchingQNN",
    "PenalisedQAOA",
    "QapQNN",
    "TunedQAOA",
    "load_circuit_model",
]
