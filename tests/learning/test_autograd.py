"""Second derivatives and ``torch.compile``, around everything that works outside torch."""

import pytest
import torch
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap import MatchingQNN, QapConnector, QapLayer, QapNetwork, QapQNN
from qiskit_qap.learning import sinkhorn, supervised_loss
from qiskit_qap.learning.network import _connector_needs_input_gradient

FUNCTIONS = {
    "layer": lambda: (QapLayer(MatchingQNN(blocks=2)), (4, 4)),
    "connector": lambda: (QapConnector(QapNetwork(QapQNN(blocks=1), 2)), (2, 10)),
    "stock connector": lambda: (TorchConnector(QapNetwork(QapQNN(blocks=1), 2), [0.5] * 4), (2, 10)),
    "sinkhorn": lambda: (sinkhorn, (3, 3)),
    "loss": lambda: (lambda marginals: supervised_loss(marginals, [[1, 0]]), (1, 4)),
}


def example(name):
    function, shape = FUNCTIONS[name]()
    return function, torch.rand(shape, generator=torch.Generator().manual_seed(0)).requires_grad_()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_second_derivative_is_refused(name):
    function, x = example(name)
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.functional.hessian(lambda x: function(x).flatten()[0] + x.square().sum(), x)


def test_a_gradient_with_a_graph_is_refused_only_once_it_is_differentiated():
    layer, K = example("layer")
    (gradient,) = torch.autograd.grad(layer(K)[0, 0], layer.weight, create_graph=True)
    torch.testing.assert_close(gradient, torch.autograd.grad(layer(K)[0, 0], layer.weight)[0])
    with pytest.raises(NotImplementedError, match="no second derivative"):
        gradient.square().sum().backward()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_compiled_training_step_gives_the_same_values_and_gradients(name):
    function, x = example(name)

    def step(x):
        outputs = function(x.square()).sin()
        return outputs, torch.autograd.grad(outputs.flatten()[0], x)[0]

    torch.compiler.reset()
    torch.testing.assert_close(torch.compile(step, backend="aot_eager")(x), step(x))
    torch.testing.assert_close(torch.compile(function, backend="eager")(x), function(x))


@pytest.mark.parametrize("needed", [False, True])
def test_torch_tells_which_gradients_a_backward_step_needs(needed):
    """If this fails, torch has changed the private call in ``_connector_needs_input_gradient``."""
    seen = []

    class Probe(torch.autograd.Function):
        @staticmethod
        def forward(ctx, features, weights):
            return features + weights

        @staticmethod
        def backward(ctx, upstream):
            seen.append(_connector_needs_input_gradient())
            return upstream, upstream

    Probe.apply(torch.ones((), requires_grad=needed), torch.ones((), requires_grad=True)).backward()
    assert seen == [needed] and _connector_needs_input_gradient() is None
