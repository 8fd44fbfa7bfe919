import subprocess
import sys

import pytest
import torch

from qiskit_qap.gradient_descent.adam import EagerAdam
from qiskit_qap.gradient_descent.loop import TrainingLoop, cosine_decay


@pytest.mark.parametrize("options", [{}, {"fused": True, "betas": (0.8, 0.99)}])
def test_the_default_optimiser_takes_the_steps_of_torchs_adam(options):
    def train(kind):
        module = torch.nn.ParameterList([torch.linspace(-1, 2, 5)])
        loop = TrainingLoop(module, 20, lambda weights: kind(weights, lr=0.1, **options), cosine_decay(20))
        loop.run(lambda step: (module[0] * step).sin().sum())
        return module[0].tolist(), loop.state.losses

    assert train(EagerAdam) == train(torch.optim.Adam)


def test_training_does_not_load_torchs_compiler(tmp_path):
    code = (
        "import sys, torch; from qiskit_qap.gradient_descent import adam, loop; net = torch.nn.Linear(1, 1); "
        "run = loop.TrainingLoop(net, 2, adam.EagerAdam, loop.cosine_decay(2), path='run.checkpoint'); "
        "run.run(lambda step: net.bias.sum()); print(len(run.state.losses), 'torch._dynamo' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True) == "2 False\n"
