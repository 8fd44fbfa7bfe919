"""Training circuit models with torch."""

from qiskit_qap.gradient_descent.loop import Step
from qiskit_qap.learning.connector import QapConnector
from qiskit_qap.learning.estimator_gradient import QapEstimatorGradient
from qiskit_qap.learning.fitting import fit
from qiskit_qap.learning.layer import QapLayer
from qiskit_qap.learning.losses import (
    cvar_loss,
    expected_loss,
    label_free_loss,
    miss_loss,
    optimal_labels,
    permutation_scores,
    sinkhorn,
    supervised_loss,
)
from qiskit_qap.learning.network import QapNetwork
from qiskit_qap.learning.trainer import FitResult, Validation

__all__ = [
    "FitResult",
    "QapConnector",
    "QapEstimatorGradient",
    "QapLayer",
    "QapNetwork",
    "Step",
    "Validation",
    "cvar_loss",
    "expected_loss",
    "fit",
    "label_free_loss",
    "miss_loss",
    "optimal_labels",
    "permutation_scores",
    "sinkhorn",
    "supervised_loss",
]
