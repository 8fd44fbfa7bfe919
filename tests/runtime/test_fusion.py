import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.quantum_info import Statevector, state_fidelity
from qiskit_aer import AerSimulator

from qiskit_qap import MatchingQNN, QapQNN, bit_phase_flip
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime.aer.fusion import fuse
from qiskit_qap.runtime.compilation import unroll
from tests.runtime.circuits import within_shot_error


@pytest.mark.parametrize("seed", range(10))
def test_fusion_keeps_the_state(seed):
    rng, circuit = np.random.default_rng(seed), QuantumCircuit(10)
    circuit.h(range(10))
    for name in rng.choice(["rzz"] * 6 + ["rx", "rz", "x", "cx"], 80):
        angles = rng.normal(size=int(name.startswith("r")))
        getattr(circuit, name)(*angles, *rng.choice(10, 1 + (name in ("rzz", "cx")), replace=False).tolist())
    fused = fuse(circuit)
    fused.save_statevector()
    state = AerSimulator().run(fused).result().get_statevector()
    assert state_fidelity(state, Statevector(circuit)) == pytest.approx(1, abs=1e-10)


def test_a_block_of_the_papers_model_takes_six_diagonals():
    counts = fuse(unroll(QapQNN(blocks=2).bind(random_problems("lawler", 4, 1, seed=0)[0]))).count_ops()
    assert counts == {"diagonal": 12, "mcrx": 32, "x": 32, "unitary": 48}


@pytest.mark.parametrize("model", [QapQNN(blocks=1), MatchingQNN(blocks=2)], ids=repr)
@pytest.mark.parametrize("shots", [None, 4000])
def test_fused_circuits_run_under_the_noise_model(model, shots):
    problems, backend = random_problems("lawler", 4, 2, seed=0), AerSimulator(noise_model=bit_phase_flip(0.1))
    noisy = model.on(backend, shots=shots, seed=0).marginals(problems)
    assert within_shot_error(noisy, 0.1 + 0.8 * model.marginals(problems), shots or 1e10)
