"""The GPU kernels against the CPU's: on a GPU where there is one, and under Numba's interpreter anywhere."""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from numba import config, cuda
from qiskit import QuantumCircuit
from qiskit.circuit.library import XXPlusYYGate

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


@needs_cuda
@pytest.mark.parametrize("build", [with_standard_gates, from_a_matching])
def test_gpu_agrees_with_cpu(build, monkeypatch):
    if config.ENABLE_CUDASIM:
        # The interpreter starts a Python thread for each GPU thread.
        monkeypatch.setattr("qiskit_qap.simulator.exact.gpu._THREADS", 2)
        monkeypatch.setattr("qiskit_qap.simulator.exact.gpu._MOST_BLOCKS", 2)
    monkeypatch.setattr("qiskit_qap.simulator.exact.gpu._MOST_INSTANCES", 2)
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
        lambda simulator: simulator.gradient(
            values, of_outcomes, outcomes=outcomes, start=values.shape[1] - 8
        ),
    ):
        np.testing.assert_allclose(call(gpu), call(cpu), atol=1e-4)


def test_gpu_kernels_under_the_interpreter():
    command = [sys.executable, "-m", "pytest", "-q", f"{__file__}::test_gpu_agrees_with_cpu"]
    environment = {**os.environ, "NUMBA_ENABLE_CUDASIM": "1"}
    run = subprocess.run(
        command, env=environment, cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert run.returncode == 0 and "SKIPPED" not in run.stdout, run.stdout


def test_missing_gpu_is_named(monkeypatch):
    monkeypatch.setattr(cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="needs an NVIDIA GPU"):
        Simulator(QuantumCircuit(1), device="cuda")
