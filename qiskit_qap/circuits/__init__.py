"""The layer gates from which models are built.

A layer acts on n*n qubits, one for each :term:`vertex`. In the formulas, :math:`x_v` is the bit of qubit v.
Every angle, field and coupling may be a number or a parameter expression.
"""

from qiskit_qap.circuits.gates import (
    ConstraintGate,
    CostGate,
    EncodingGate,
    ExchangeGate,
    LayerGate,
    PerceptronGate,
)
from transpile_passes.layers import Energy, Layer, add_layer
from transpile_passes.synthesis.rotations import MCRXGate

__all__ = [
    "ConstraintGate",
    "CostGate",
    "EncodingGate",
    "Energy",
    "ExchangeGate",
    "Layer",
    "LayerGate",
    "MCRXGate",
    "PerceptronGate",
    "add_layer",
]
