"""A ``TorchConnector`` that passes the upstream gradient to the network."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap.learning.autograd import never_compiled, with_gradient
from qiskit_qap.learning.network import QapNetwork


class QapConnector(TorchConnector):
    """A ``TorchConnector`` whose backward pass is one adjoint sweep, not the whole Jacobian.

    It starts from the model's weights, and its outputs have the type of its weights. To keep what it has
    learned, assign ``model.weights = connector.weight``. On a network with ``device="cuda"``, CUDA
    tensors stay on the GPU.

    Args:
        neural_network: The network.
        initial_weights: To start from, instead of the model's.
    """

    neural_network: QapNetwork

    def __init__(self, neural_network: QapNetwork, initial_weights: ArrayLike | None = None) -> None:
        weights = neural_network.model.weights if initial_weights is None else initial_weights
        super().__init__(neural_network, torch.as_tensor(weights).detach().cpu().numpy())

    @never_compiled
    def forward(self, input_data: torch.Tensor | None = None) -> torch.Tensor:
        features = torch.zeros(0) if input_data is None else torch.as_tensor(input_data)
        return network_outputs(self.neural_network, features, self.weight)


def network_outputs(network: QapNetwork, features: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """``[..., output]`` for ``features[..., input]``, with gradients to them and to the ``weights``.

    The weights are shared, as ``[weight]``, or each row's own, as ``[row, weight]``.
    """
    if features.shape[-1:] != (network.num_inputs,):
        raise ValueError(f"The network takes {network.num_inputs} inputs, not {tuple(features.shape)}.")
    rows = features.shape[:-1].numel()
    # Weights of a wrong shape take the host's path, where the executor says what is wrong.
    fits = rows and weights.shape in ((network.num_weights,), (rows, network.num_weights))
    simulator = network.on_gpu(weights.device) if fits and _is_on_gpu(weights) else None
    if simulator is None:
        return _on_host(network, features, weights)
    inputs = features.to(weights.device, torch.float64).reshape(rows, network.num_inputs)
    values = torch.cat([inputs, weights.expand(rows, -1)], dim=1)
    start = 0 if inputs.requires_grad else network.num_inputs
    observed = simulator(values, start if values.requires_grad else None)
    return observed[:, : network.output_shape[0]].to(weights).reshape(*features.shape[:-1], -1)


def _is_on_gpu(tensor: torch.Tensor) -> bool:
    return tensor.is_cuda


def _on_host(network: QapNetwork, features: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    arguments = _rows(features), weights.numpy(force=True)

    def pullback(upstream: torch.Tensor) -> tuple[Any, Any]:
        of_inputs, of_weights = network.weighted_gradient(
            *arguments, _rows(upstream), inputs=features.requires_grad
        )
        return of_weights if weights.ndim > 1 else of_weights.sum(axis=0), of_inputs

    outputs = network.executor.outputs(*arguments, network.output).reshape(*features.shape[:-1], -1)
    return with_gradient(outputs, pullback, weights, features)


def _rows(tensor: torch.Tensor) -> np.ndarray:
    return tensor.numpy(force=True).astype(np.float64).reshape(tensor.shape[:-1].numel(), tensor.shape[-1])
