"""A simulated device keeps to a budget that the user gives, as a real one does."""

import numpy as np
import pytest
from qiskit_aer import AerSimulator

from qiskit_qap import CompactQNN, MatchingQNN
from qiskit_qap.problems import random_problems
from qiskit_qap.runtime import get_backend
from qiskit_qap.support import RunError
from tests.runtime import circuits
from tests.runtime.stand_in import Client, connect

MODEL, PROBLEMS = MatchingQNN(blocks=1), random_problems("lawler", 2, 2, seed=0)
SIMULATED = ["trajectory_guadalupe", "fake_guadalupe"]


def requests_granted(backend, **options):
    for seed in range(6):
        try:
            MODEL.on(backend, **options).propose(PROBLEMS, shots=8, seed=seed)
        except RunError:
            return seed
    return 6


def test_a_request_beyond_the_budget_is_refused():
    proposer = CompactQNN.pretrained().on(get_backend("trajectory_guadalupe"), qpu_seconds=5)
    with pytest.raises(RunError, match="budget of 5 s"):
        proposer.propose(random_problems("lawler", 3, 200, seed=0), shots=256, seed=0)


@pytest.mark.parametrize("name", SIMULATED)
def test_calls_draw_on_one_budget_as_on_a_real_device(name, tmp_path):
    real = connect(Client(tmp_path / "service", seconds=3))
    assert requests_granted(real, qpu_seconds=9, job_record=tmp_path / "jobs") == 3
    backend = get_backend(name)
    assert requests_granted(backend, qpu_seconds=9) == 3
    # The first three are repeated, which is free.
    assert requests_granted(backend, qpu_seconds=12) == 4
    assert requests_granted(get_backend(name), qpu_seconds=6) == 2


@pytest.mark.parametrize("name", SIMULATED)
def test_outputs_and_gradients_from_circuits_count(name):
    ansatz = circuits.paper_ansatz(2)
    values = circuits.random_values(ansatz, rows=1)
    executor = circuits.OnRows(ansatz, get_backend(name), qpu_seconds=4, gradient="central", tiles=1)
    with pytest.raises(RunError, match="budget of 4 s"):
        executor.jacobian(values)
    executor.outputs(values)
    with pytest.raises(RunError, match="budget of 4 s"):
        executor.outputs(values)


def test_there_is_no_budget_by_default_nor_without_a_device_and_one_changes_no_shot():
    many = random_problems("lawler", 2, 300, seed=0)
    free, bounded = (
        MODEL.on(get_backend("trajectory_guadalupe"), **options).propose(many, shots=1000, seed=0)
        for options in ({}, {"qpu_seconds": 200})
    )
    assert free.qpu_seconds > 60 and np.array_equal(free.bits, bounded.bits)
    assert requests_granted(AerSimulator(), qpu_seconds=0) == 6


def test_the_samplers_options_are_checked_and_priced():
    def seconds(**options):
        return MODEL.on(get_backend("trajectory_guadalupe"), tiles=1, **options).executor(2).usage(2, 10_000)

    assert seconds(sampler_options={"execution": {"rep_delay": 5e-4}}) == seconds() + 5
    with pytest.raises(ValueError, match=r"takes 0 to 0\.0005 s"):
        seconds(sampler_options={"execution": {"rep_delay": 6e-4}})
    with pytest.raises(ValueError, match="rep_dealy"):
        seconds(sampler_options={"execution": {"rep_dealy": 5e-4}})
