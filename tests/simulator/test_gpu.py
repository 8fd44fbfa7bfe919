"""The GPU kernels against the CPU's: on a GPU where there is one, and under Numba's interpreter anywhere."""

import os
import pickle
import subprocess
import sys
from itertools import product
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import torch
from numba import config, cuda
from qiskit import QuantumCircuit
from qiskit.circuit.library import XXPlusYYGate

from qiskit_qap import MatchingQNN, QapQNN
from qiskit_qap.learning import QapConnector, QapNetwork, connector
from qiskit_qap.simulator import Simulator
from tests.simulator.circuits import matching_layers, paper_layers, random_values

needs_cuda = pytest.mark.skipif(
    not cuda.is_available(), reason="no GPU: these run under the interpreter instead"
)


def with_standard_gates():
    circuit = paper_layers(2, 5, [4, 0, 3, 1])
    circuit.cry(circuit.parameters[0] * circuit.parameters[-1], 4, 2)
    circuit.ccx(2, 1, 0)
    circuit.h(2)
    circuit.append(XXPlusYYGate(0.3, 0.2), [0, 3])
    circuit.ccz(0, 1, 2, ctrl_state=1)
    circuit.cx(3, 4, ctrl_state=0)
    return circuit


def from_a_matching():
    circuit = QuantumCircuit(9)
    circuit.x([1, 3])
    return circuit.compose(matching_layers(3, diagonal_gates=True))


@pytest.fixture
def small_tiles(monkeypatch):
    sizes = {"_MOST_INSTANCES": 2, "_TILE_QUBITS": 4, "_LOWEST_QUBITS": 1, "_MATCHINGS_IN_A_TILE": 7}
    if config.ENABLE_CUDASIM:
        # The interpreter starts a Python thread for each GPU thread, and they spin while they wait.
        sizes |= {"_THREADS": 2, "_MOST_BLOCKS": 2, "kernels._ADDERS": 1}
        sys.setswitchinterval(1e-5)
    for name, size in sizes.items():
        monkeypatch.setattr(f"qiskit_qap.simulator.exact.gpu_basis.{name}", size)


@pytest.fixture
def one_interpreted_thread(small_tiles, monkeypatch):
    """The interpreter's barriers take a hundred times as long as the work, so only short tests have them."""
    if config.ENABLE_CUDASIM:
        block_thread = "numba.cuda.simulator.kernel.BlockThread"
        monkeypatch.setattr("qiskit_qap.simulator.exact.gpu_basis._THREADS", 1)
        monkeypatch.setattr(f"{block_thread}.syncthreads", lambda thread: None)
        monkeypatch.setattr(f"{block_thread}.start", lambda thread: (Thread.start(thread), thread.join()))


@needs_cuda
@pytest.mark.parametrize("build", [with_standard_gates, from_a_matching])
def test_gpu_agrees_with_cpu(build, one_interpreted_thread):
    circuit, rng = build(), np.random.default_rng(0)
    gpu, cpu = Simulator(circuit, device="cuda"), Simulator(circuit)
    values, width = random_values(circuit, 3), circuit.num_qubits
    outcomes = np.array(list(product([False, True], repeat=width)))
    of_marginals, of_outcomes = rng.normal(size=(3, width)), rng.normal(size=(3, len(outcomes)))
    for call in (
        lambda simulator: simulator.marginals(values),
        lambda simulator: simulator.probabilities(values, outcomes),
        lambda simulator: simulator.statevector(values),
        lambda simulator: simulator.gradient(
            values, of_marginals[:, :1], observables=["Y".rjust(width, "Z")]
        ),
        lambda simulator: simulator.sample(values, shots=20, seed=1),
        lambda simulator: simulator.gradient(values, of_marginals),
        lambda simulator: simulator.gradient(values[:2], np.tile(of_marginals[:2], (2, 1, 1))),
        lambda simulator: simulator.gradient(
            values, of_outcomes, outcomes=outcomes, start=values.shape[1] - 8
        ),
    ):
        np.testing.assert_allclose(call(gpu), call(cpu), atol=1e-4)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(gpu)).marginals(values[:1]), gpu.marginals(values[:1])
    )


@needs_cuda
@pytest.mark.parametrize(
    ("model", "output", "rows", "inputs"),
    [(QapQNN(blocks=1), "marginals", 2, True), (MatchingQNN(blocks=1), "permutations", 3, False)],
)
def test_gpu_takes_tensors_where_they_are(model, output, rows, inputs, small_tiles, monkeypatch):
    def step(network, device):
        features = torch.tensor(
            np.random.default_rng(0).normal(size=(rows, network.num_inputs)), device=device
        )
        module = QapConnector(network).to(device)
        outputs = module(features.requires_grad_(inputs))
        loss, wanted = (outputs**2).sum(), [module.weight, features][: 1 + inputs]
        twice = [torch.autograd.grad(loss, wanted, retain_graph=True) for _ in range(2)]
        return [tensor.cpu() for tensor in (outputs, *twice[0], *twice[1])]

    expected = step(QapNetwork(model, 2, output=output), "cpu")
    network = QapNetwork(model, 2, output=output, device="cuda")
    monkeypatch.setattr(connector, "_is_on_gpu", lambda tensor: True)
    monkeypatch.setattr(connector, "_on_host", None)
    found = step(network, "cpu" if config.ENABLE_CUDASIM else "cuda")
    torch.testing.assert_close(found, expected, atol=1e-5, rtol=0)


@needs_cuda
def test_gpu_takes_few_launches():
    for model, n, most in ((QapQNN(blocks=6), 4, 20), (MatchingQNN(blocks=16), 6, 1)):
        assert len(Simulator(model.circuit(n), device="cuda")._basis.launches) <= most


def test_kernels_under_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", __file__, "-k", "agrees or takes"]
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    run = subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert run.returncode == 0 and "SKIPPED" not in run.stdout, run.stdout


def test_missing_gpu_is_named(monkeypatch):
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        Simulator(QuantumCircuit(1), device="cuda")
