"""Aer's ``NoiseModel`` is read through private attributes. These tests fail if Aer changes them."""

import numpy as np
import pytest
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, pauli_error
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from qiskit_qap.simulator import noise_models

FLIP, DECAY = pauli_error([("X", 0.1), ("I", 0.9)]), amplitude_damping_error(0.3)
USUAL, LOCAL = [[0.9, 0.1], [0.2, 0.8]], [[1.0, 0.0], [0.5, 0.5]]


@pytest.fixture
def model():
    model = NoiseModel()
    model.add_all_qubit_quantum_error(FLIP, ["sx", "measure"])
    model.add_quantum_error(DECAY, ["x", "measure"], [2], warnings=False)
    model.add_all_qubit_readout_error(ReadoutError(USUAL))
    model.add_readout_error(ReadoutError(LOCAL), [1], warnings=False)
    return model


def test_aer_keeps_its_errors_in_the_attributes_that_we_read():
    errors = {"_default_quantum_errors", "_local_quantum_errors"}
    errors |= {"_default_readout_error", "_local_readout_errors", "_custom_noise_passes"}
    assert vars(NoiseModel()).keys() == errors | {"_basis_gates", "_noise_instructions", "_noise_qubits"}, (
        "Aer has changed how a NoiseModel holds its errors. Update qiskit_qap/simulator/noise_models.py."
    )


def test_every_error_is_read(model):
    assert list(noise_models.gate_errors(model)) == [("sx", None, FLIP), ("x", (2,), DECAY)]
    assert len(noise_models.contents(model)) == len(model.to_dict()["errors"])
    flipped, decayed = [[0.9, 0.1], [0.1, 0.9]], [[1, 0], [0.3, 0.7]]
    for qubit, expected in enumerate([(flipped, USUAL), (flipped, LOCAL), (decayed, USUAL)]):
        np.testing.assert_allclose(noise_models.measurement_errors(model, qubit)[:2], expected, atol=1e-12)
    assert noise_models.comes_from_a_device(NoiseModel.from_backend(FakeManilaV2()))
    assert not noise_models.comes_from_a_device(model)


def test_trimming_changes_what_aer_is_sent_and_not_the_original(model):
    def sent(each):
        return sorted(
            (e["type"], *e["operations"], str(e.get("gate_qubits"))) for e in each.to_dict()["errors"]
        )

    before = sent(model)
    small = noise_models.trimmed(model, [0, 1], {0: np.array(LOCAL)})
    assert sent(small) == [("qerror", "sx", "None"), ("roerror", "measure", "[(0,)]")]
    assert sent(model) == before
