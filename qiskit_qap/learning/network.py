"""A circuit model as a network of qiskit-machine-learning."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from qiskit_machine_learning.neural_networks import NeuralNetwork

from qiskit_qap.circuits.readout import Output
from qiskit_qap.learning.autograd import NO_SECOND_DERIVATIVE, never_compiled
from qiskit_qap.models import CircuitModel
from qiskit_qap.runtime import Executor
from qiskit_qap.runtime.backends import HeldBackend
from qiskit_qap.support import Floats, Seed

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

    from qiskit_qap.learning.on_gpu import TensorSimulator


class QapNetwork(NeuralNetwork):
    """A model's circuit for size n, as a ``NeuralNetwork``. Its inputs are ``model.encode(problems)``.

    It can be pickled, and so saved with ``torch.save``. A real device is stored by its name alone.

    Args:
        model: The circuit model.
        n: The problem size.
        backend: ``None`` for the built-in exact simulator, or a Qiskit backend.
        output: ``"marginals"`` gives the probability that each vertex reads 1, in vertex order.
            ``"permutations"`` gives the probability of each of ``permutations(n)``. No shot is discarded.
        input_gradients: Whether ``backward`` differentiates the inputs too. By default it does where that
            takes no circuits, and under a connector exactly if a layer in front needs it.
        seed: For the shots.
        options: For the :class:`qiskit_qap.runtime.Executor`, such as ``shots`` and ``gradient``.

    Raises:
        ValueError: If the circuit does not fit the backend, or an option is unknown.
    """

    _input_gradients: Any

    def __init__(
        self,
        model: CircuitModel,
        n: int,
        backend: BackendV2 | None = None,
        *,
        output: Output = "marginals",
        input_gradients: bool | None = None,
        seed: Seed = None,
        **options: Any,
    ) -> None:
        ansatz = model.ansatz(n)
        # The output is flat, since TorchConnector gets the input gradient of a 2-D one wrong.
        outputs = ansatz.readout.count(output)
        super().__init__(len(ansatz.inputs), len(ansatz.weights), sparse=False, output_shape=outputs)
        self.model, self.output, self._input_gradients = model, output, input_gradients
        self._size, self._backend = n, HeldBackend(backend, options)
        self.executor = Executor(ansatz, backend, seed=seed, **options)
        self._rng = self.executor.rng

    @cached_property
    def executor(self) -> Executor:
        """What runs the circuit. A network that was unpickled compiles it on first use."""
        ansatz, held = self.model.ansatz(self._size), self._backend
        return Executor(ansatz, held.get(), seed=self._rng, **held.options)

    @property
    def input_gradients(self) -> bool:
        if self._input_gradients is not None:
            return self._input_gradients
        if (needed := _connector_needs_input_gradient()) is not None:
            return needed
        return self.executor.cost(gradient=True, inputs=True, output=self.output)[0] == 1

    @input_gradients.setter
    def input_gradients(self, input_gradients: bool) -> None:
        self._input_gradients = input_gradients

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("executor", "_on_gpu")}

    forward = never_compiled(NeuralNetwork.forward)

    @never_compiled
    def backward(self, input_data: Any, weights: Any) -> tuple[Any, Any]:
        """Compute the Jacobians, as any ``NeuralNetwork`` does.

        Args:
            input_data: ``[problem, feature]``.
            weights: ``[weight]``.

        Returns:
            ``[problem, output, feature]``, or ``None`` without ``input_gradients``, and ``[problem, output,
            weight]``.

        Raises:
            ValueError: If a ``TorchConnector`` needs the input gradient of a batch with more than two axes,
                which it would get wrong.
            NotImplementedError: If a ``TorchConnector`` is differentiated with ``create_graph=True``, since
                its second derivative would be 0.
        """
        needed = _connector_needs_input_gradient()
        if needed is not None and torch.is_grad_enabled():
            raise NotImplementedError(NO_SECOND_DERIVATIVE)
        if np.ndim(input_data) > 2 and needed and self.input_gradients:
            raise ValueError(
                "TorchConnector computes a wrong input gradient for a batch with more than two axes. "
                "Use QapConnector, or flatten the batch to [problem, feature]."
            )
        return super().backward(input_data, weights)

    def weighted_gradient(
        self, input_data: Floats, weights: Floats, upstream: Floats, *, inputs: bool
    ) -> tuple[Floats | None, Floats]:
        """The gradient of ``sum(upstream * outputs)`` for each row, over the inputs and over the weights.

        :meta private:
        """
        gradient = self.executor.gradient(input_data, weights, upstream, self.output, inputs=inputs)
        of_inputs, of_weights = np.split(gradient, [gradient.shape[-1] - self.num_weights], axis=-1)
        return of_inputs if of_inputs.size else None, of_weights

    def on_gpu(self, device: torch.device) -> TensorSimulator | None:
        """What runs the circuit on tensors of this CUDA device, or ``None`` if they must visit the host.

        :meta private:
        """
        if self.executor.options.device != "cuda":
            return None
        if device not in self._on_gpu:
            from qiskit_qap.learning.on_gpu import tensor_simulator

            self._on_gpu[device] = tensor_simulator(self.executor, self.output, device)
        return self._on_gpu[device]

    @cached_property
    def _on_gpu(self) -> dict[torch.device, TensorSimulator | None]:
        return {}

    def _forward(self, input_data: Floats | None, weights: Floats | None) -> Floats:
        return self.executor.outputs(*self._arguments(input_data, weights), self.output)

    def _backward(self, input_data: Floats | None, weights: Floats | None) -> tuple[Floats | None, Floats]:
        features, weights = self._arguments(input_data, weights)
        each_output = np.tile(np.eye(self.output_shape[0]), (len(features), 1, 1))
        return self.weighted_gradient(features, weights, each_output, inputs=self.input_gradients)

    def _arguments(self, input_data: Floats | None, weights: Floats | None) -> tuple[Floats, Floats]:
        features = np.empty((1, 0)) if input_data is None else input_data
        return features, self.model.weights if weights is None else weights


def _connector_needs_input_gradient() -> bool | None:
    """What autograd asks of the running backward step, or ``None`` outside of one.

    ``TorchConnector`` does not pass this on. Guessing would either leave a layer in front untrained, or
    spend a device's circuits on a gradient that nobody reads. Torch has no public way to ask, so this is our
    one use of its internals, which ``test_torch_tells_which_gradients_a_backward_step_needs`` watches.
    """
    needs = getattr(torch._C._current_autograd_node(), "needs_input_grad", None)
    return None if needs is None else needs[0]
