import itertools

import numpy as np
import pytest
import torch

from qiskit_qap.quant import (
    Bins,
    CustomTask,
    Examples,
    GraphMatching,
    QuAnt,
    exhaustive_search,
    losses,
    train,
)
from qiskit_qap.quant.annealing import Annealer, mock_qpu

TASK = GraphMatching(4, symmetric=True)
TEST = TASK.generate(100, seed=1)


@pytest.fixture(scope="module")
def model():
    model = QuAnt(TASK, seed=0)
    train(model, TASK.generate(5000, seed=0), steps=600, seed=0)
    return model


@pytest.mark.parametrize("k", [2, 3, 4, 5])
def test_without_noise_exactly_the_two_labels_cost_nothing(k):
    examples = GraphMatching(k, symmetric=True).generate(10, noise=0, seed=k)
    renumbered = GraphMatching(k).renumber(examples, 10, seed=0)
    for problem, answers in zip(renumbered.instances, renumbered.answers, strict=True):
        free = [list(p) for p in itertools.permutations(range(k)) if problem.objective(p) == 0]
        assert free == sorted(answers.tolist())


def test_the_two_lowest_states_are_the_two_answers(model):
    states = exhaustive_search(model.qubos(TEST.instances), count=2)[0]
    codes = TASK.encoding.encode(TEST.answers.reshape(-1, 4)).reshape(-1, 2, 8)
    assert (
        np.mean([sorted(a) == sorted(b) for a, b in zip(states.tolist(), codes.tolist(), strict=True)]) > 0.9
    )


@pytest.mark.parametrize("sampler", ["exact", "simulated"])
def test_a_sampler_finds_both_answers(model, sampler):
    assert (
        model.evaluate(TEST, sampler=sampler, seed=0)
        >= model.evaluate(TEST, answers=2, sampler=sampler)
        > 0.9
    )


def test_answers_are_all_permutations_by_rising_energy_and_then_the_first_again(model):
    found, qubo = model.predict(TEST.instances[:1], answers=26)[0], model.qubos(TEST.instances[:1])[0]
    every = list(itertools.permutations(range(4)))
    order = np.argsort([x @ qubo @ x for x in TASK.encoding.encode(every)])
    np.testing.assert_array_equal(found, np.array(every)[[*order, order[0], order[0]]])
    with pytest.raises(ValueError, match="answers"):
        model.predict(TEST.instances[:1], answers=0)


def test_a_sample_set_has_the_qubos_energies_and_the_samplers_counts(model):
    annealer, problems = Annealer(mock_qpu("chimera"), reads=20), TEST.instances[:2]
    for sampler, reads in (("exact", 16), ("simulated", 100), (annealer, 20)):
        for problem, samples in zip(problems, model.sample(problems, sampler=sampler, seed=0), strict=True):
            np.testing.assert_allclose(
                model.to_bqm(problem).energies(samples), samples.record.energy, atol=1e-6
            )
            assert samples.record.num_occurrences.sum() == reads
    assert samples.info["problem_id"] == annealer.sampleset.info["problem_id"]
    assert "chain_break_fraction" in samples.data_vectors


def test_sets_of_any_length_train_a_task_of_ones_own():
    """The square roots of 0 and of 9."""
    examples = Examples([[0.0], [9.0]], [[0], [-3, 3]], several=True)
    model = QuAnt(CustomTask(1, Bins(-4.5, 3.5, 3)), layers=3, width=32, seed=0)
    train(model, examples, steps=100, seed=0)
    found = model.predict(examples.instances, answers=2)
    assert (found[0, 0], sorted(found[1])) == (0, [-3, 3])
    with pytest.raises(ValueError, match="several=True"):
        train(model, Examples(examples.instances, examples.answers))
    with pytest.raises(ValueError, match="at least one right answer"):
        Examples([[0.0]], [[]], several=True)


def test_the_set_loss_is_the_cross_entropy_over_all_states_if_the_solver_lists_them():
    qubos = np.random.default_rng(0).normal(size=(1, 3, 3))
    states, energies = exhaustive_search(qubos, count=8)
    expected = -torch.log_softmax(torch.from_numpy(-2 * energies[0]), 0)[[1, 5]].mean()
    loss = losses.set_loss(torch.from_numpy(qubos), states[:, [1, 5, 1]], states, 2.0)
    assert loss.item() == pytest.approx(expected.item())
