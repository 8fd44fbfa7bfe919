import numpy as np
import pytest
import torch
from qiskit_aer import AerSimulator
from qiskit_machine_learning.connectors import TorchConnector

from qiskit_qap import QapConnector, QapNetwork, QapQNN, bit_phase_flip
from qiskit_qap.problems import random_problems

# As an error, the warning shows that it comes before the work.
pytestmark = pytest.mark.filterwarnings("error::qiskit_qap.support.LongWaitWarning")

MODEL = QapQNN(blocks=1)
PROBLEMS = random_problems("matching", 4, 16, seed=0)


@pytest.mark.parametrize("connector_type", [TorchConnector, QapConnector])
def test_gate_noise_on_aer_names_the_trajectories(connector_type):
    network = QapNetwork(MODEL, 4, AerSimulator(noise_model=bit_phase_flip(1e-4, at="gates")))
    with pytest.raises(UserWarning, match=r"roughly \d+ (minutes|hours)\. .*TrajectoryBackend"):
        connector_type(network)(torch.tensor(MODEL.encode(PROBLEMS)))


@pytest.mark.parametrize("gradient", ["central", "shift"])
def test_a_gradient_from_circuits_names_the_adjoint(gradient):
    network = QapNetwork(MODEL, 4, AerSimulator(), gradient=gradient, input_gradients=True)
    with pytest.raises(UserWarning, match="gradient='adjoint'"):
        network.backward(np.tile(MODEL.encode(PROBLEMS), (4, 1)), MODEL.weights)


def test_a_large_jacobian_names_our_connector():
    model = QapQNN()
    with pytest.raises(UserWarning, match="QapConnector"):
        QapNetwork(model, 5).backward(model.encode(random_problems("matching", 5, 8, seed=0)), model.weights)


def test_a_short_call_says_nothing():
    assert MODEL.on(AerSimulator()).propose(PROBLEMS[:1], shots=10).kept.all()
