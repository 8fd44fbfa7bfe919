import copy
import io

import numpy as np
import pytest
import torch
from qiskit_aer import AerSimulator
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap import MatchingQNN, QapConnector, QapNetwork, QapQNN, bit_phase_flip
from qiskit_qap.learning import optimal_labels, supervised_loss
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import get_backend
from qiskit_qap.runtime.aer.aer_driver import AerDriver
from tests.models.ansatz import custom_model
from tests.oracles import central_differences, exact_marginals
from tests.runtime.stand_in import TOKEN, Client, connect, make_service

MODELS = [(QapQNN(blocks=2), 3), (QapQNN(blocks=2, m=2), 2), (MatchingQNN(blocks=3), 3), (custom_model(), 3)]


@pytest.mark.parametrize("connector_type", [TorchConnector, QapConnector])
@pytest.mark.parametrize("output", ["marginals", "permutations"])
@pytest.mark.parametrize(("model", "n"), MODELS, ids=repr)
def test_gradients_equal_finite_differences(connector_type, output, model, n):
    # A batch of n rows is where the stock connector goes wrong with a 2-D output.
    features, weights = model.encode(random_problems("lawler", n, n, seed=0)), model.random_weights(0)
    connector = connector_type(QapNetwork(model, n, output=output), weights)
    x = torch.tensor(features, requires_grad=True)
    outputs = connector(x)
    upstream = np.random.default_rng(0).normal(size=outputs.shape)
    (outputs * torch.tensor(upstream)).sum().backward()

    exact = QapNetwork(model, n, output=output, precision="double")
    of_weights = central_differences(lambda w: np.sum(exact.forward(features, w) * upstream), weights)
    of_inputs = central_differences(lambda x: np.sum(exact.forward(x, weights) * upstream), features)
    np.testing.assert_allclose(connector.weight.grad, of_weights, atol=1e-4)
    np.testing.assert_allclose(x.grad, of_inputs, atol=1e-4)


def test_outputs_are_in_vertex_order():
    model, problems = QapQNN(blocks=1), random_problems("lawler", 3, 1, seed=0)
    connector = QapConnector(QapNetwork(model, 3))
    x = torch.tensor(model.encode(problems))
    np.testing.assert_allclose(connector(x)[0].detach(), exact_marginals(model.bind(problems[0])), atol=1e-5)
    assert (connector(x[0]).shape, connector(x.expand(2, 4, -1)).shape) == ((9,), (2, 4, 9))
    assert (connector(x).dtype, connector.double()(x).dtype) == (torch.float32, torch.float64)


@pytest.mark.parametrize("connector_type", [TorchConnector, QapConnector])
def test_nan_input_is_refused(connector_type):
    network = QapNetwork(QapQNN(blocks=1), 2)
    with pytest.raises(ValueError, match="NaN"):
        connector_type(network)(torch.full((1, network.num_inputs), torch.nan))


@pytest.mark.parametrize("connector_type", [TorchConnector, QapConnector])
def test_a_layer_in_front_gets_its_gradient_on_a_backend(connector_type):
    model = QapQNN(blocks=1)
    gradients = []
    for backend in (None, AerSimulator()):
        x = torch.tensor(model.encode(random_problems("lawler", 2, 1, seed=0)), requires_grad=True)
        connector_type(QapNetwork(model, 2, backend), model.weights)(x)[0, 1].backward()
        gradients.append(x.grad)
    assert gradients[0].abs().max() > 0.1
    np.testing.assert_allclose(*gradients, atol=1e-4)


def test_stock_connector_on_noisy_aer_lowers_the_held_out_loss():
    model, problems = MatchingQNN(blocks=1), random_problems("tsp", 3, 40, seed=0)
    x, labels = torch.tensor(model.encode(problems)), optimal_labels(problems)
    network = QapNetwork(model, 3, AerSimulator(noise_model=bit_phase_flip(0.02)), shots=1024, seed=0)
    connector = TorchConnector(network, model.weights)
    optimiser = torch.optim.Adam(connector.parameters(), lr=0.2)
    before = supervised_loss(connector(x[20:]), labels[20:]).item()
    for rows in np.split(np.arange(20), 5):
        optimiser.zero_grad()
        supervised_loss(connector(x[rows]), labels[rows]).backward()
        optimiser.step()
    assert supervised_loss(connector(x[20:]), labels[20:]).item() < before - 0.3
    model.weights = connector.weight
    assert model.weights[1] > 0.3


@pytest.mark.parametrize("shape", [(2, 4), (4, 2), (2, 2, 2)])
def test_a_batch_with_more_axes_gets_the_right_gradient_or_a_refusal(shape):
    model = QapQNN(blocks=1)
    rows = torch.tensor(model.encode(random_problems("lawler", 2, 8, seed=0)))

    def gradients(connector_type, shape, *, inputs):
        connector, x = (
            connector_type(QapNetwork(model, 2), model.weights),
            rows.clone().requires_grad_(inputs),
        )
        connector(x.reshape(*shape, -1)).pow(2).sum().backward()
        return connector.weight.grad, x.grad

    flat = gradients(TorchConnector, (8,), inputs=True)
    torch.testing.assert_close(gradients(QapConnector, shape, inputs=True), flat, atol=1e-5, rtol=0)
    torch.testing.assert_close(gradients(TorchConnector, shape, inputs=False)[0], flat[0])
    with pytest.raises(ValueError, match="QapConnector"):
        gradients(TorchConnector, shape, inputs=True)


@pytest.mark.parametrize(("layer_in_front", "circuits"), [(False, 2 * 4), (True, 2 * 14)])
def test_the_stock_connector_spends_circuits_on_the_inputs_only_if_needed(
    monkeypatch, layer_in_front, circuits
):
    model, ran, sample = QapQNN(blocks=1), [], AerDriver.sample
    monkeypatch.setattr(AerDriver, "sample", lambda *a: ran.append(len(a[1])) or sample(*a))
    connector = TorchConnector(QapNetwork(model, 2, AerSimulator(), shots=10, gradient="central"))
    connector(torch.ones(1, 10, requires_grad=layer_in_front)).sum().backward()
    assert ran == [1, circuits]


def saved(connector):
    torch.save(connector, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("connector_type", [TorchConnector, QapConnector])
@pytest.mark.parametrize("model", [QapQNN(blocks=1), MatchingQNN(blocks=2)], ids=repr)
@pytest.mark.parametrize("backend", [None, "aer", "fake_manila", "trajectory_manila"])
def test_a_saved_connector_goes_on_with_the_same_shots(connector_type, model, backend):
    noise = bit_phase_flip(0.1) if backend == "aer" else None
    network = QapNetwork(model, 2, backend and get_backend(backend, noise_model=noise), shots=20, seed=0)
    connector, x = (
        connector_type(network),
        torch.tensor(model.encode(random_problems("lawler", 2, 2, seed=0))),
    )
    connector(x)
    loaded = torch.load(io.BytesIO(saved(connector)), weights_only=False)
    assert torch.equal(loaded(x), connector(x))


def test_a_device_is_saved_by_name_without_the_token(tmp_path, monkeypatch):
    client = Client(tmp_path / "service")
    device, x = connect(client), torch.ones(1, 10)
    connector = QapConnector(QapNetwork(QapQNN(blocks=1), 2, device, shots=5, job_record=tmp_path, seed=0))
    content = saved(connector)
    assert TOKEN.encode() not in content
    assert copy.deepcopy(connector).neural_network.executor.backend is device
    monkeypatch.setattr("qiskit_ibm_runtime.QiskitRuntimeService", lambda: make_service(client))
    assert torch.equal(torch.load(io.BytesIO(content), weights_only=False)(x), connector(x))
    assert len(client.jobs) == 1
