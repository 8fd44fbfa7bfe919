"""``solve`` uses what the protocols declare, whatever class offers it."""

import copy

import numpy as np
import pytest

from qiskit_qap import CompactQNN, MatchingQNN, QapQNN, solve
from qiskit_qap.models import CircuitProposer
from qiskit_qap.problems import (
    DecodesMarginals,
    HasTraits,
    MovesToBackend,
    Proposer,
    RunsOnBackend,
    SharesJobs,
    Traits,
    random_problems,
)
from qiskit_qap.solvers import UniformShots
from qiskit_qap.support import LongWaitWarning

PROBLEM = random_problems("flow-distance", 12, 1, seed=0)[0]


class Metered(UniformShots):
    """Stands for a device that plans a search as two rounds."""

    traits, backend, seconds = Traits(fast=False, paid=True, device=True), "a device", 0.0

    def __init__(self):
        self.batches = []

    def propose(self, problems, *, shots, seed=None):
        self.batches.append(len(problems))
        return super().propose(problems, shots=shots, seed=seed)

    def simulation_time(self, size, problems, shots):
        return self.seconds * problems, "buy a faster one"

    def propose_together(self, batches, *, seed=None):
        return [self.propose(problems, shots=shots, seed=seed) for problems, shots in batches]

    def plan_rounds(self, workload):
        return iter([(200, 2), (100, 1)])


def test_any_proposer_that_shares_jobs_plans_the_rounds_and_gets_controls():
    result = solve(PROBLEM, model=(model := Metered()), seed=0)
    assert model.batches == [200, 100] and result.stopped == "finished"
    assert set(result.controls) == {"mean-field", "hungarian", "uniform"}


def test_any_proposer_on_a_backend_may_warn_of_a_long_wait():
    model = Metered()
    model.seconds = 60
    with pytest.warns(LongWaitWarning, match="10 minutes.*buy a faster one"):
        solve(PROBLEM, model=model, subproblems=10, seed=0)


def test_any_model_that_moves_gets_the_backend_and_the_keywords():
    class Movable(UniformShots):
        def on(self, backend, **options):
            self.given = backend, options
            return Metered()

    solve(PROBLEM, model=(model := Movable()), backend="there", region="north", subproblems=4, seed=0)
    assert model.given == ("there", {"region": "north"})


@pytest.mark.parametrize(
    ("options", "message"),
    [({"decode": "marginals"}, "needs a circuit"), ({"backend": 1}, "cannot be moved")],
)
def test_what_a_proposer_does_not_offer_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        solve(PROBLEM, model=UniformShots(), **options)


def test_circuit_models_and_their_proposers_follow_the_protocols():
    model = MatchingQNN(1)
    for protocol in Proposer, HasTraits, DecodesMarginals:
        assert isinstance(model, protocol) and isinstance(model.on(None), protocol)
    assert isinstance(model, MovesToBackend) and isinstance(model.on(None), RunsOnBackend)
    assert isinstance(model.on(None), SharesJobs) and not isinstance(model, CircuitProposer)


def test_a_shallow_copy_of_a_used_model_runs_its_own_weights():
    model, problems = MatchingQNN(1), random_problems("lawler", 3, 1, seed=0)
    before = model.marginals(problems)
    other = copy.copy(model)
    other.weights = np.zeros(2)
    assert not other.marginals(problems).any()
    np.testing.assert_array_equal(model.marginals(problems), before)


@pytest.mark.parametrize(
    ("traits", "sizes"),
    [
        (Traits(), [8, 8, 4]),
        (Traits(qubits=20, sparse_qubits=20), [4, 5, 4]),
        (Traits(gate_noise=True, qubits=20), [4, 6, 4]),
        (Traits(gate_noise=True, qubits=15, sparse_qubits=15), [3, 4, 3]),
    ],
)
def test_models_derive_their_sizes_from_the_traits(traits, sizes):
    assert [
        model.largest_size(traits) for model in (MatchingQNN(1), CompactQNN(largest=8), QapQNN(1))
    ] == sizes
