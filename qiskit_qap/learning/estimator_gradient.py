"""The adjoint gradient for ``EstimatorQNN``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import SparseObservable
from qiskit.quantum_info.operators.base_operator import BaseOperator
from qiskit_machine_learning.gradients import BaseEstimatorGradient, EstimatorGradientResult

from qiskit_qap.simulator.exact.observables import as_observable, check_width
from qiskit_qap.simulator.prepared import PreparedCircuit
from qiskit_qap.simulator.primitives import FinishedJob, QapEstimator
from qiskit_qap.support import Floats, Indices


class QapEstimatorGradient(BaseEstimatorGradient):
    """Exact gradients of expectation values, from one adjoint sweep each.

    The default parameter shift takes two circuits for each gate, and first breaks the layers down into gates
    that need the full basis.

    Args:
        estimator: Whose threads, device and prepared circuits to use. By default a new one.

    Raises:
        ValueError: If it is another kind of estimator.
    """

    def __init__(self, estimator: QapEstimator | None = None) -> None:
        if not isinstance(estimator, QapEstimator | None):
            raise ValueError(f"estimator must be a QapEstimator, not {estimator!r}.")
        super().__init__(estimator or QapEstimator())

    def run(
        self, circuits: Any, observables: Any, parameter_values: Any, parameters: Any = None, **options: Any
    ) -> Any:
        """As the base class's, but the job has ended on return, so that no later edit can reach it.

        The base class's own thread and checks would take longer than the gradient of a small circuit.

        :meta private:
        """
        circuits = [circuits] if isinstance(circuits, QuantumCircuit) else list(circuits)
        if isinstance(observables, BaseOperator | SparseObservable):
            observables = [observables]
        parameters = [None] * len(circuits) if parameters is None else parameters
        for name, given in (
            ("observables", observables),
            ("sets of values", parameter_values),
            ("lists of parameters", parameters),
        ):
            if len(given) != len(circuits):
                raise ValueError(f"There are {len(circuits)} circuits, but {len(given)} {name}.")
        return FinishedJob(self._run(circuits, observables, parameter_values, parameters, **options))

    def _run(
        self,
        circuits: Sequence[QuantumCircuit],
        observables: Sequence[Any],
        parameter_values: Any,
        parameters: Sequence[Sequence[Parameter] | None],
        **options: Any,
    ) -> EstimatorGradientResult:
        prepared, alike = self._estimator.circuits.prepare(list(circuits)), defaultdict(list)
        gradients: dict[int, Floats] = {}
        for number, (circuit, observable) in enumerate(zip(prepared, observables, strict=True)):
            alike[circuit, id(observable), id(parameters[number])].append(number)
        for (circuit, _, _), numbers in alike.items():
            first = numbers[0]
            observable, wanted = as_observable(observables[first]), _positions(circuit, parameters[first])
            check_width(observable, circuits[first].num_qubits)
            start = int(wanted.min(initial=len(circuit.parameters)))
            found = circuit.simulator.gradient(
                [parameter_values[number] for number in numbers],
                np.ones((len(numbers), 1)),
                observables=[circuit.observable(observable)],
                start=start,
            )
            gradients.update(zip(numbers, found[:, wanted - start], strict=True))
        metadata = [
            {"parameters": circuit.parameters if own is None else own}
            for circuit, own in zip(circuits, parameters, strict=True)
        ]
        return EstimatorGradientResult([gradients[k] for k in range(len(prepared))], metadata, options)


def _positions(circuit: PreparedCircuit, parameters: Sequence[Parameter] | None) -> Indices:
    """Where these parameters stand among the circuit's. ``None`` means all of them."""
    if not circuit.parameters:
        raise ValueError("A circuit has no parameters.")
    if parameters is None:
        return np.arange(len(circuit.parameters))
    position = {parameter: k for k, parameter in enumerate(circuit.parameters)}
    try:
        return np.array([position[parameter] for parameter in parameters], dtype=np.intp)
    except KeyError as missing:
        raise ValueError(f"The circuit has no parameter {missing.args[0]}.") from None
