"""The adjoint gradient for ``EstimatorQNN``."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.quantum_info import SparseObservable
from qiskit_machine_learning.gradients import BaseEstimatorGradient, EstimatorGradientResult

from qiskit_qap.simulator.exact.observables import as_observable
from qiskit_qap.simulator.primitives import QapEstimator
from qiskit_qap.support import Floats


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

    def run(self, circuits: Any, observables: Any, *arguments: Any, **options: Any) -> Any:
        """As the base class's, but the job has ended on return, so that no later edit can reach it.

        :meta private:
        """
        # The base class would take a single SparseObservable for a list of its terms.
        listed = [observables] if isinstance(observables, SparseObservable) else observables
        job = super().run(circuits, listed, *arguments, **options)
        with suppress(Exception):  # The caller's own ``result`` raises it.
            job.result()
        return job

    def _run(
        self,
        circuits: Sequence[QuantumCircuit],
        observables: Sequence[Any],
        parameter_values: Any,
        parameters: Sequence[Sequence[Parameter]],
        **options: Any,
    ) -> EstimatorGradientResult:
        prepared, alike = self._estimator.circuits.prepare(list(circuits)), defaultdict(list)
        gradients: dict[int, Floats] = {}
        for number, (circuit, observable) in enumerate(zip(prepared, observables, strict=True)):
            alike[circuit, id(observable), id(parameters[number])].append(number)
        for (circuit, _, _), numbers in alike.items():
            position = {parameter: k for k, parameter in enumerate(circuit.parameters)}
            wanted = np.array([position[parameter] for parameter in parameters[numbers[0]]], dtype=np.intp)
            start = int(wanted.min(initial=len(position)))
            found = circuit.simulator.gradient(
                [parameter_values[number] for number in numbers],
                np.ones((len(numbers), 1)),
                observables=[circuit.observable(as_observable(observables[numbers[0]]))],
                start=start,
            )
            gradients.update(zip(numbers, found[:, wanted - start], strict=True))
        metadata = [{"parameters": each} for each in parameters]
        return EstimatorGradientResult([gradients[k] for k in range(len(prepared))], metadata, options)
