from functools import partial

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

from qiskit_qap import QAP, TSP, MatchingQNN, QapConnector, QapNetwork, QapQNN, fit
from qiskit_qap.learning import (
    cvar_loss,
    optimal_labels,
    permutation_scores,
    supervised_loss,
)
from qiskit_qap.problems import brute_force, random_problems
from qiskit_qap.solvers import assess
from qiskit_qap.support import RunError

PROBLEMS = random_problems("lawler", 3, 12, seed=0)
QUIET = {"seed": 0, "progress": False}


@pytest.mark.parametrize("loss", ["expected", "cvar", "label-free", partial(cvar_loss, alpha=0.9)])
def test_one_problem_is_tuned(loss):
    model, problem = MatchingQNN(blocks=3), random_problems("lawler", 4, 1, seed=1)
    before = assess(problem, model.propose(problem, shots=2000, seed=0)).optimal
    result = fit(model, problem, validation=0, loss=loss, steps=60, **QUIET)
    assert result.best == result.history[-1]
    assert assess(problem, model.propose(problem, shots=2000, seed=0)).optimal > 3 * before


def test_own_loss_optimiser_and_scheduler_take_the_steps_of_a_plain_torch_loop():
    def loss(probabilities, scores):
        return -(probabilities * scores).sum(dim=1).mean()

    optimizer = partial(torch.optim.SGD, lr=0.1, momentum=0.5)
    scheduler = partial(lr_scheduler.StepLR, step_size=2, gamma=0.5)
    model = MatchingQNN(blocks=2)
    connector = QapConnector(QapNetwork(model, 3, output="permutations")).double()
    decay = scheduler(sgd := optimizer(connector.parameters()))
    for _ in range(5):
        sgd.zero_grad()
        outputs = connector(torch.tensor(model.encode(PROBLEMS)))
        loss(outputs, torch.tensor(permutation_scores(PROBLEMS))).backward()
        sgd.step()
        decay.step()
    fit(model, PROBLEMS, validation=0, loss=loss, optimizer=optimizer, scheduler=scheduler, steps=5, **QUIET)
    np.testing.assert_allclose(model.weights, connector.weight.detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("optimizer", "scheduler"),
    [
        (partial(torch.optim.LBFGS, max_iter=2, lr=0.1), None),
        (torch.optim.RMSprop, lambda optimiser: lr_scheduler.OneCycleLR(optimiser, 0.02, 15)),
        (torch.optim.NAdam, partial(lr_scheduler.ReduceLROnPlateau, patience=0, factor=0.7)),
        (torch.optim.Adagrad, partial(lr_scheduler.MultiStepLR, milestones=[3, 12])),
    ],
)
def test_any_optimiser_resumes_to_the_same_weights(tmp_path, optimizer, scheduler):
    options = {"optimizer": optimizer, "scheduler": scheduler, "steps": 15, "batch_size": 4, **QUIET}
    unbroken = fit(MatchingQNN(blocks=2), PROBLEMS, validation=0, **options)
    assert unbroken.best.loss < unbroken.history[0].loss

    def interrupt(validation):
        if validation.step == 10:
            raise KeyboardInterrupt

    options |= {"validation": 0, "checkpoint": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        fit(MatchingQNN(blocks=2), PROBLEMS, callback=interrupt, **options)
    np.testing.assert_array_equal(fit(MatchingQNN(blocks=2), PROBLEMS, **options).weights, unbroken.weights)
    with pytest.raises(ValueError, match="differs in: optimizer"):
        fit(MatchingQNN(blocks=2), PROBLEMS, **{**options, "optimizer": torch.optim.SGD})


def test_a_callable_on_marginals_gets_the_optima():
    seen = []

    def loss(marginals, labels):
        seen.append(labels.tolist())
        return supervised_loss(marginals, labels)

    fit(QapQNN(blocks=1), PROBLEMS, validation=0, loss=loss, output="marginals", steps=1, **QUIET)
    assert seen[0] == brute_force(PROBLEMS)[0].tolist()


def test_labels_may_be_matrices_and_idle_items_do_not_count():
    rng = np.random.default_rng(0)
    problems = [QAP(rng.random((8, 8)), items=2) for _ in range(4)]
    labels = [rng.permutation(4) for _ in problems]
    forms = ([label[:2] for label in labels], [np.eye(4)[label[:2]] for label in labels], labels)
    results = [fit(MatchingQNN(1), problems, each, validation=0, steps=2, **QUIET) for each in forms]
    assert results[0].history == results[1].history == results[2].history


def test_accuracy_counts_neither_idle_items_nor_the_order_of_missing_places():
    tall, wide = QAP(np.eye(8), items=4), QAP(np.eye(8), items=2)
    assert assess(tall, [[[3, 0, 2, 1]]], [[-1, 0, -1, 1]]).accuracy == 1
    assert assess(tall, [[[0, 3, 2, 1]]], [[-1, 0, -1, 1]]).accuracy == 0.5
    assert assess(wide, [[[3, 0, 2, 1]]], [[3, 0, 1, 2]]).accuracy == 1


@pytest.mark.parametrize("loss", ["supervised", "label-free", "expected", "cvar"])
def test_closed_roads_give_finite_losses_and_allowed_targets(loss):
    tours = []
    for problem in random_problems("tsp", 4, 8, seed=0):
        distances, (a, b) = problem.distances.copy(), problem.tour(brute_force(problem)[0][0])[:2]
        distances[a, b] = distances[b, a] = np.inf
        tours.append(TSP(distances))
    result = fit(MatchingQNN(2), tours, validation=0, loss=loss, steps=2, **QUIET)
    assert np.isfinite([result.best.loss, result.best.error or 0]).all()
    assert assess(tours, optimal_labels(tours)[:, None]).gap == pytest.approx(0)


def test_a_loss_that_is_not_finite_ends_the_run():
    with pytest.raises(RunError, match="diverged"):
        fit(MatchingQNN(1), PROBLEMS, loss=lambda outputs, _: (-outputs).log().sum(), **QUIET)


def test_every_step_is_recorded_and_survives_a_resume(tmp_path):
    problems, seen = random_problems("tsp", 3, 8, seed=0), []

    def train(**options):
        model = MatchingQNN(blocks=2)
        descent = {"optimizer": torch.optim.SGD, "learning_rate": 0.1, "validation": 0, "progress": False}
        return fit(model, problems, seed=0, **descent, **options)

    one = train(steps=1)
    # A step of plain gradient descent is the rate times the gradient.
    assert one.steps[0].gradient_norm == pytest.approx(
        np.linalg.norm(one.weights - MatchingQNN(blocks=2).weights) / 0.1
    )
    assert one.steps[0].loss == pytest.approx(one.history[0].loss)

    def stop_after_a_restart(step):
        seen.append(step)
        if len(seen) == 3:
            raise KeyboardInterrupt

    options = {"steps": 3, "restarts": 2, "checkpoint": tmp_path / "run", "on_step": stop_after_a_restart}
    with pytest.raises(KeyboardInterrupt):
        train(**options)
    assert train(**options).steps == seen == train(steps=3, restarts=2).steps
    assert [(step.restart, step.step) for step in seen] == [(r, s) for r in (0, 1) for s in (1, 2, 3)]
