"""All that a model tells the runtime."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import ClassicalRegister, Parameter, QuantumCircuit

from qiskit_qap.circuits.readout import Readout
from qiskit_qap.problems.checks import as_array
from qiskit_qap.support import Floats


@dataclass(frozen=True)
class Ansatz:
    """A parameterised, unmeasured circuit for problems of one size, and how its qubits are read.

    The circuit need not use all its ``inputs`` and ``weights``.

    Attributes:
        circuit: The circuit.
        inputs: The parameters that take a problem's features, in their order.
        weights: The parameters that take the weights, in their order.
        readout: Which qubits are measured, and how their bits become an assignment.
    """

    circuit: QuantumCircuit
    inputs: tuple[Parameter, ...]
    weights: tuple[Parameter, ...]
    readout: Readout

    def __post_init__(self) -> None:
        self.readout.check_circuit(self.circuit)
        if unknown := sorted(each.name for each in set(self.circuit.parameters) - set(self.parameters)):
            raise ValueError(f"The circuit's parameter {unknown[0]} is neither an input nor a weight.")

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        """The inputs, then the weights."""
        return self.inputs + self.weights

    def values(self, features: ArrayLike, weights: ArrayLike) -> Floats:
        """``[row, parameter]``, from ``[row, input]`` and from ``[weight]`` or ``[row, weight]``.

        :meta private:
        """
        x, w = as_array("features", features), as_array("weights", weights)
        inputs, count = len(self.inputs), len(self.weights)
        if x.ndim != 2 or x.shape[1] != inputs or not len(x):
            raise ValueError(f"Expected one or more rows of {inputs} inputs, not the shape {x.shape}.")
        if w.shape not in ((count,), (len(x), count)):
            raise ValueError(f"Expected {count} weights, or so many for each row, not the shape {w.shape}.")
        values = np.empty((len(x), inputs + count))
        values[:, :inputs], values[:, inputs:] = x, w
        if not np.isfinite(values).all():
            raise ValueError("The inputs or the weights hold a NaN or an infinite number.")
        return values


def measured(circuit: QuantumCircuit, readout: Readout) -> QuantumCircuit:
    """A copy that ends by measuring the readout's qubits into the register ``meas``."""
    copy = QuantumCircuit(circuit.num_qubits).compose(circuit)
    copy.add_register(register := ClassicalRegister(readout.width, "meas"))
    copy.measure(range(readout.width), register)
    return copy
