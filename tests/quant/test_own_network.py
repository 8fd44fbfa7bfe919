import itertools

import numpy as np
import pytest
import torch
from torch import nn

from qiskit_qap import load_model
from qiskit_qap.quant import CustomTask, Examples, Permutation, QuAnt, QuboLayer, train

NUMBERS = np.random.default_rng(0).random((600, 3))
SORTING, EXAMPLES = CustomTask(3, Permutation(3)), Examples(NUMBERS, NUMBERS.argsort())


def backbone(outputs=36):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        layers = nn.Linear(3, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Dropout(0.1), nn.Linear(32, outputs)
        return nn.Sequential(*layers)


def test_the_layer_gives_the_minimum_and_the_gradient_of_the_boltzmann_mean():
    rng = np.random.default_rng(0)
    qubos, upstream = (
        torch.tensor(rng.normal(size=(2, 5, 4, 4)), requires_grad=True),
        torch.tensor(rng.random(4)),
    )
    states = torch.tensor(list(itertools.product((0.0, 1.0), repeat=4)), dtype=torch.float64)
    energies = torch.einsum("si,abij,sj->abs", states, qubos, states)
    bits = QuboLayer(4, sharpness=0.7)(qubos)
    assert torch.equal(bits, states[energies.argmin(dim=2)])
    expected = torch.autograd.grad(((-0.7 * energies).softmax(dim=2) @ states @ upstream).sum(), qubos)
    torch.testing.assert_close(torch.autograd.grad((bits @ upstream).sum(), qubos), expected)


def test_a_network_learns_through_the_solved_bits():
    network = nn.Sequential(backbone()[::2], QuboLayer(6))
    inputs, codes = (
        torch.tensor(NUMBERS - 0.5).float(),
        torch.tensor(SORTING.encoding.encode(EXAMPLES.answers)),
    )
    optimiser = torch.optim.Adam(network.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        nn.functional.mse_loss(network(inputs), codes.float()).backward()
        optimiser.step()
    assert (network(inputs) == codes).all(dim=1).float().mean() > 0.8  # A guess gets 1/6.


def test_the_layer_keeps_to_its_mask_and_names_a_wrong_shape():
    layer = QuboLayer(2, mask="diagonal", sampler="simulated", seed=0)
    assert layer(torch.tensor([[-1.0, 9.0], [9.0, -1.0]])).tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"not \(3, 5\)"):
        layer(torch.zeros(3, 5))


def test_a_backbone_trains_predicts_without_dropout_and_is_stored(tmp_path):
    model = QuAnt(SORTING, backbone=backbone())
    train(model, EXAMPLES, steps=150, seed=0)
    assert model.evaluate(EXAMPLES) > 0.9
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model", backbone=backbone())
    np.testing.assert_array_equal(loaded.qubos(NUMBERS[:1]), model.qubos(NUMBERS[:1]))
    for given, cause in ((None, "backbone="), (backbone(9), "another backbone")):
        with pytest.raises(ValueError, match=cause):
            load_model(tmp_path / "model", backbone=given)
    with pytest.raises(ValueError, match="must give 36 numbers"):
        QuAnt(SORTING, backbone=backbone(9)).predict(NUMBERS)


def test_validation_keeps_the_best_weights_also_across_an_interruption(tmp_path, monkeypatch):
    # Labels that contradict the training set make the validation worse as the training goes on.
    contrary = Examples(NUMBERS[:200], EXAMPLES.answers[:200, [1, 0, 2]])
    options = {"validation": contrary, "steps": 30, "seed": 0}
    whole, resumed = (QuAnt(SORTING, backbone=backbone()) for _ in range(2))
    train(whole, EXAMPLES, **options)
    steps, scores = zip(*whole.validations, strict=True)
    assert steps == tuple(range(3, 31, 3))
    assert whole.evaluate(contrary) == max(scores) > scores[-1]

    monkeypatch.setattr("qiskit_qap.gradient_descent.loop.SECONDS_BETWEEN_SAVES", 0)
    options["checkpoint"] = tmp_path / "run"
    with pytest.raises(ZeroDivisionError):
        train(QuAnt(SORTING, backbone=backbone()), EXAMPLES, callback=lambda at, *_: 1 / (at - 12), **options)
    train(resumed, EXAMPLES, **options)
    assert resumed.validations == whole.validations
    assert all(map(torch.equal, resumed.state_dict().values(), whole.state_dict().values()))
