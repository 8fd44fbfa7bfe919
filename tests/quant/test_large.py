"""Couplings that scale: completion, long bit strings and one-hot matching."""

import itertools
import json
import pickle

import dimod
import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

from qiskit_qap import QAP, solve
from qiskit_qap.gradient_descent import loop
from qiskit_qap.quant import (
    AnswerRefused,
    Bins,
    BitString,
    Completion,
    CustomTask,
    Examples,
    GraphMatching,
    OneHot,
    QuAnt,
    as_solver,
    exhaustive_search,
    load,
    losses,
    networks,
    train,
)
from qiskit_qap.quant.annealing import Annealer, SamplerSolver, mock_qpu
from qiskit_qap.quant.model_files import checksum

ROWS = np.array(list(itertools.permutations(range(4))))
_QUADRUPLES = ROWS[np.indices([24] * 4).reshape(4, -1).T].astype(np.int8)
#: All 576 Latin squares of order 4.
SQUARES = _QUADRUPLES[(np.sort(_QUADRUPLES, axis=1) == np.c_[:4]).all(axis=(1, 2))].reshape(-1, 16)
LATIN = Completion(16, 4)
TRAINING, TEST = LATIN.examples(SQUARES, known=5, seed=0).split(0.04, seed=0)
PARTIAL = np.array(TEST.instances)


def are_latin(answers):
    return (answers[:, None] == SQUARES).all(axis=2).any(axis=1)


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def fitted(task, examples, steps, **options):
    model = QuAnt(task, seed=0, **options)
    train(model, examples, steps=steps, seed=0)
    return model


def turned_points(count, size, seed):
    rng = np.random.default_rng(seed)
    answers, problems = rng.random((count, size)).argsort(), []
    for answer in answers:
        points = rng.random((size, 2))
        copy = points[answer.argsort()] @ [[0.6, 0.8], [-0.8, 0.6]] + rng.normal(0, 0.02, points.shape)
        problems.append(QAP.from_points(points, copy))
    return Examples(problems, answers)


@pytest.fixture(scope="module")
def latin():
    return fitted(LATIN, TRAINING, 300)


@pytest.fixture(scope="module")
def large_matcher():
    return fitted(GraphMatching(9), turned_points(64, 9, 0), 120)


def test_one_hot_codes_come_back_and_any_bits_are_read():
    code = OneHot(3, 20)
    assert code.decode(code.encode([[19, 0, 7]])).tolist() == [[19, 0, 7]]
    assert OneHot(2, 3).decode(np.array([[0, 1, 1, 0, 0, 0]])).tolist() == [[1, 0]]
    assert GraphMatching(2, one_hot=True).encoding.decode(np.array([[1, 1, 1, 0]])).tolist() == [[1, 0]]


def test_the_learned_couplings_are_the_rules(latin):
    rows, columns = np.divmod(np.arange(16), 4)
    in_line = (rows[:, None] == rows) | (columns[:, None] == columns)
    rules = np.kron(in_line, np.eye(4)) + np.kron(np.eye(16), np.ones((4, 4))) > 0
    np.testing.assert_array_equal(latin.coupled, rules)
    np.testing.assert_array_equal(np.sign(latin.qubos([[-1] * 16])[0]), rules - 2 * np.eye(64))


def test_unseen_squares_are_completed_by_the_default_sampler(latin):
    answers = latin.predict(PARTIAL, seed=0)
    assert latin.solver.name == "simulated annealing"
    assert are_latin(answers).all()
    np.testing.assert_array_equal(answers[PARTIAL >= 0], PARTIAL[PARTIAL >= 0])


def test_a_single_instance_is_annealed_on_the_same_scale_as_a_batch():
    qubo = np.random.default_rng(0).normal(size=(1, 26, 26))
    for scale in (1e-4, 1e4):
        found = as_solver("simulated").solve(scale * qubo, seed=0)
        np.testing.assert_array_equal(found, exhaustive_search(qubo)[0])


def test_known_fields_survive_any_sampler_and_are_uncoupled(latin):
    answers = latin.predict(PARTIAL, sampler=dimod.RandomSampler(), check=False, seed=0)
    np.testing.assert_array_equal(answers[PARTIAL >= 0], PARTIAL[PARTIAL >= 0])
    known = (PARTIAL[0] >= 0).repeat(4)
    assert np.count_nonzero(latin.qubos(PARTIAL[:1])[0, known]) == known.sum()


def test_fixing_fields_keeps_the_differences_in_energy(latin):
    free, fixed = latin.qubos([[-1] * 16, PARTIAL[0]])
    others = np.where(PARTIAL[0] < 0, np.random.default_rng(0).integers(4, size=(9, 16)), PARTIAL[0])
    differences = [x @ (free - fixed) @ x for x in LATIN.encoding.encode(others)]
    assert np.ptp(differences) < 1e-3


@pytest.mark.parametrize("hints", [{0: 1, 3: 1}, {0: 0, 1: 1, 2: 2, 7: 3}])
def test_an_instance_without_a_completion_is_refused_and_the_others_are_kept(latin, hints):
    impossible = [hints.get(field, -1) for field in range(16)]
    with pytest.raises(AnswerRefused, match="No sample keeps the learned rules") as refusal:
        latin.predict([PARTIAL[0], impossible], seed=0)
    assert list(refusal.value.reasons) == [1]
    assert are_latin(refusal.value.answers.data[:1]).all()


def test_few_examples_lead_to_refusals_and_not_to_wrong_answers():
    model = fitted(LATIN, Examples(TRAINING.instances[:40], TRAINING.answers[:40]), 300)
    try:
        answers = model.predict(PARTIAL, seed=0)
    except AnswerRefused as refusal:
        answers = np.ma.compress_rows(refusal.answers)
    assert are_latin(answers).all()


def test_a_rule_that_counts_is_learned_and_checked_although_it_forbids_no_pair():
    task, rng = Completion(8, 4), np.random.default_rng(0)
    model = fitted(task, task.examples(rng.random((1000, 8)).argsort() // 2, seed=0), 300)
    assert sorted(model.predict([[0, 0, 1] + [-1] * 5], seed=0)[0]) == [0, 0, 1, 1, 2, 2, 3, 3]
    with pytest.raises(AnswerRefused):
        model.predict([[0, 0, 0] + [-1] * 5], seed=0)


def test_the_exact_minimum_of_a_small_completion_is_a_valid_code():
    task = Completion(4, 4)
    model = fitted(task, task.examples(ROWS.repeat(10, axis=0), seed=0), 200)
    lowest = exhaustive_search(model.qubos([[2, -1, -1, 0]]), count=2)[0][0]
    assert sorted(lowest.tolist()) == sorted(task.encoding.encode([[2, 1, 3, 0], [2, 3, 1, 0]]).tolist())
    assert model.solver.name == "exhaustive search"


@pytest.mark.parametrize("variant", ["diag", "pure"])
def test_the_controls_read_the_known_fields(variant):
    task = Completion(2, 4)
    model = fitted(task, task.examples(np.arange(200)[:, None] % 4 * [1, 1], seed=0), 100, variant=variant)
    assert model.predict([[2, -1], [-1, 3]]).tolist() == [[2, 2], [3, 3]]


def test_the_one_hot_loss_is_the_cross_entropy_of_each_field_given_the_others(latin):
    qubo, square = latin.qubos([[-1] * 16])[0], SQUARES[0]
    expected = 0
    for field in range(16):
        variants = np.where(np.arange(16) == field, np.c_[:4], square)
        energies = torch.tensor([x @ qubo @ x for x in LATIN.encoding.encode(variants)])
        expected -= (-0.1 * energies).log_softmax(0)[square[field]]
    truth = LATIN.encoding.encode([square])
    states = torch.from_numpy(truth).float()
    loss = losses.softmax_loss(latin.scalable.costs(states, states), truth, 4, 0.1, one_hot=True)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)


def test_sparse_couplings_learn_as_they_do_in_a_dense_matrix(monkeypatch):
    mask, models = np.eye(64, k=4), []
    for share in (0, 1):
        monkeypatch.setattr(networks, "_SPARSE", share)
        models.append(fitted(LATIN, TRAINING, 3, mask=mask))
    assert len(models[0].scalable.weights) == 60
    np.testing.assert_allclose(*(each.qubos(PARTIAL[:1]) for each in models), atol=1e-4)


def test_a_stored_model_gives_the_same_qubos_and_refusals(latin, large_matcher, tmp_path):
    for model, instances in (latin, PARTIAL[:2]), (large_matcher, turned_points(1, 5, 0).instances):
        model.save(tmp_path / "model")
        loaded = load(tmp_path / "model")
        assert (loaded.task, loaded.solver.name) == (model.task, "simulated annealing")
        assert same_weights(loaded, model)
        np.testing.assert_array_equal(loaded.qubos(instances), model.qubos(instances))


def test_a_long_bit_string_from_a_file_of_version_2_keeps_its_network(tmp_path):
    model, path = QuAnt(CustomTask(3, BitString(40)), couplings="instance", seed=0), tmp_path / "model"
    settings = {"preset": "default", "variant": "qubo", "layers": 5, "width": 78}
    code = {"type": "BitString", "length": 40}
    text = json.dumps(
        {
            **settings,
            "task": {"type": "CustomTask", "published": False, "size": 3, "code": code, "to_input": None},
        }
    )
    header = {"format": "qiskit-qap/quant-model", "version": "2", "settings": text}
    safetensors.torch.save_file(
        model.state_dict(), path, header | {"sha256": checksum(text, model.state_dict())}
    )
    np.testing.assert_array_equal(load(path).qubos([[1, 2, 3]]), model.qubos([[1, 2, 3]]))


def test_a_small_one_hot_matcher_answers_problems_beyond_exhaustive_search():
    answer = QuAnt(GraphMatching(4, one_hot=True), seed=0).predict(turned_points(1, 7, 0).instances, seed=0)
    assert sorted(answer[0]) == list(range(7))


def test_pickled_models_work_with_and_without_the_attributes_of_this_release(latin):
    earlier, problems = QuAnt(GraphMatching(3), seed=0), turned_points(2, 3, 0).instances
    expected = earlier.qubos(problems)
    del earlier.couplings, earlier.scalable, earlier.standardises, earlier.task.__dict__["one_hot"]
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(earlier)).qubos(problems), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(latin)).qubos(PARTIAL), latin.qubos(PARTIAL))


@pytest.mark.parametrize("stop", [5, 6, 7])
def test_a_run_resumes_to_the_same_weights_around_the_pruning(tmp_path, monkeypatch, stop):
    def interrupt(step, total, loss):
        if step == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
    options = {"steps": 10, "checkpoint": tmp_path / "run", "seed": 0}
    with pytest.raises(KeyboardInterrupt):
        train(QuAnt(LATIN), TRAINING, callback=interrupt, **options)
    resumed = QuAnt(LATIN)
    train(resumed, TRAINING, **options)
    assert same_weights(resumed, fitted(LATIN, TRAINING, 10))


def test_validation_never_ends_with_the_weak_couplings_still_there():
    model = QuAnt(LATIN, sampler=as_solver("simulated", reads=2))
    train(model, TRAINING, validation=TEST, steps=40, seed=0)
    assert len(model.validations) == 10
    assert model.coupled.mean() < 0.7


@pytest.mark.parametrize("code", [BitString(30), Bins([0] * 5, [1] * 5, 6), OneHot(3, 2)], ids=str)
def test_a_sampler_takes_part_only_when_train_names_it(code):
    solver = SamplerSolver(dimod.RandomSampler(), reads=2)
    model = QuAnt(CustomTask(1, code), sampler=solver, seed=0)
    examples = Examples(np.c_[:4], code.decode(np.eye(4, code.bits, dtype=np.uint8)))
    train(model, examples, steps=2)
    assert solver.calls == 0
    train(model, examples, steps=2, sampler=solver)
    assert solver.calls >= 8


def test_fine_tuning_on_a_chip_keeps_the_couplings_and_the_squares_are_completed_there(latin, tmp_path):
    latin.save(tmp_path / "model")
    model, annealer = load(tmp_path / "model"), Annealer(mock_qpu("zephyr", sweeps=640), reads=30)
    train(model, TRAINING, sampler=annealer, steps=2, batch_size=2, learning_rate=1e-3, seed=0)
    assert annealer.calls == 2
    assert not same_weights(model, latin)
    np.testing.assert_array_equal(model.coupled, latin.coupled)
    assert are_latin(model.predict(PARTIAL[:3], sampler=annealer)).all()


def test_shared_couplings_denoise_a_signal_better_than_its_threshold():
    rng = np.random.default_rng(0)
    bits = (rng.random((2100, 30)) < np.r_[0.5, [0.1] * 29]).cumsum(axis=1) % 2
    seen = rng.normal(bits, 0.6)
    model = fitted(CustomTask(30, BitString(30)), Examples(seen[:2000], bits[:2000]), 600)
    assert (model.qubos(seen[:1])[0].diagonal(1) < 0).all()
    assert np.mean(model.predict(seen[2000:], seed=0) == bits[2000:]) > 0.87  # A threshold gets 80%.


@pytest.mark.parametrize("couplings", ["shared", "instance"])
def test_a_custom_task_learns_one_hot_fields(couplings):
    numbers = np.random.default_rng(0).normal(size=(600, 2, 3))
    training, test = Examples(numbers, numbers.argmax(axis=2)).split(0.2, seed=0)
    assert fitted(CustomTask(6, OneHot(2, 3)), training, 200, couplings=couplings).evaluate(test) > 0.8


@pytest.mark.parametrize("size", [6, 9, 12])
def test_one_matcher_serves_several_sizes(large_matcher, size):
    test = turned_points(6, size, 1)
    answers = large_matcher.predict(test.instances, seed=0)
    assert np.mean(answers == test.answers) > 0.9
    assert large_matcher.to_bqm(test.instances[0]).num_variables == size**2
    assert sorted(solve(test.instances[0], model=large_matcher, seed=0).assignment) == list(range(size))


def test_a_matcher_does_not_depend_on_the_sense_or_the_units(large_matcher):
    problem = turned_points(1, 5, 1).instances[0]
    np.testing.assert_allclose(*large_matcher.qubos([problem, QAP(-1e6 * problem.K, "min")]), atol=1e-3)
    assert list(solve(QAP([[1.0]]), model=large_matcher).assignment) == [0]


def test_only_a_training_that_takes_a_while_shows_its_progress(capsys, monkeypatch):
    monkeypatch.setattr("qiskit_qap.support.progress._SECONDS_BETWEEN_LINES", 1e9)
    fitted(LATIN, TRAINING, 2)
    assert not capsys.readouterr().err
    monkeypatch.setattr("qiskit_qap.support.progress._SECONDS_BETWEEN_LINES", 0)
    fitted(LATIN, TRAINING, 2)
    assert "Step 1 of 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Completion(4, 1), "values"),
        (lambda: Completion(2, 2, labels=["on"]), "labels"),
        (lambda: QuAnt(Completion(10**6, 9)), "4,096 bits at most"),
        (lambda: QuAnt(LATIN, preset="published"), "published preset"),
        (lambda: QuAnt(LATIN, couplings="instance"), "Choose from shared"),
        (lambda: QuAnt(GraphMatching(9), backbone=torch.nn.Identity()), "backbone"),
        (lambda: QuAnt(GraphMatching(9), mask="chimera"), "no mask"),
        (lambda: QuAnt(LATIN).predict([[4] * 16]), "from 0 to 3, or -1"),
        (lambda: QuAnt(LATIN).predict([0] * 16), "a batch"),
        (lambda: QuAnt(GraphMatching(9)).predict(QAP(np.eye(4))), "in brackets"),
        (lambda: train(QuAnt(LATIN), Examples(PARTIAL, PARTIAL)), "whole numbers from 0 to 3"),
        (lambda: GraphMatching(9).encoding.encode([[0] * 9]), "permutation"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
