import time
from functools import partial

import numpy as np
import pytest

from qiskit_qap import QAP, MatchingQNN, QapQNN, solve
from qiskit_qap.experiments import Dataset, DistortedPoints, RandomTours, compare, study
from qiskit_qap.experiments.methods import DiagonalOnly, FlippedReadout, Sampled, Trained
from qiskit_qap.experiments.training import OnTourLength, Supervised
from qiskit_qap.problems import Proposals, random_problems
from qiskit_qap.solvers import METHODS, NoisyHungarian, UniformShots, assess
from qiskit_qap.solvers.methods import proposer_of
from qiskit_qap.solvers.qaoa import ConstrainedQAOA
from qiskit_qap.support import RunError

# Keeping the places scores 3, and exchanging them 9.
PAIR = Dataset([], [QAP(np.diag([1.0, 5.0, 4.0, 2.0]))], test_truth=np.array([[1, 0]]))


class FixedShots:
    name, sizes = "fixed", range(2, 3)

    def __init__(self, kept):
        self.kept = np.array([kept], dtype=bool)

    def propose(self, problems, *, shots, seed):
        return Proposals(np.array([[[0, 1], [0, 1], [0, 1], [1, 0]]]), self.kept)


@pytest.mark.parametrize(
    ("take", "kept", "objective"),
    [
        ("best", [1, 1, 1, 1], 9),
        ("best", [1, 1, 1, 0], 3),
        ("commonest", [1, 1, 1, 1], 3),
        ("commonest", [0, 0, 0, 1], 9),
        ("each", [1, 1, 1, 1], 4.5),
        ("each", [0, 0, 1, 1], 6),
    ],
)
def test_shots_are_scored_as_stated(take, kept, objective):
    (result,) = compare(PAIR, [Sampled(FixedShots(kept), 4, take)]).values()
    expected = (objective, 1 - objective / 9, (objective - 3) / 6)
    assert (result.objective, result.gap, result.accuracy) == pytest.approx(expected)


def test_a_placeholder_is_never_scored():
    with pytest.raises(RunError, match="discarded"):
        compare(PAIR, [FixedShots([0, 0, 0, 0])])


def test_compare_takes_names_models_and_methods():
    scores = compare(PAIR, ["exact", MatchingQNN.pretrained(), DiagonalOnly(), "exact"])
    assert [each.accuracy for each in scores.values()] == [1, 1, 1, 1]
    with pytest.raises(ValueError, match="Unknown method"):
        compare(PAIR, ["magic"])


@pytest.mark.parametrize(
    ("name", "proposer", "cities"),
    [
        ("uniform", UniformShots(), 6),
        ("hungarian", NoisyHungarian(), 6),
        ("model", MatchingQNN.pretrained(), 6),
        ("c-qaoa", ConstrainedQAOA(), 4),
        ("uniform", UniformShots(), 12),
    ],
)
def test_a_name_gets_the_shots_of_its_proposer(name, proposer, cities):
    data = RandomTours(cities=cities, training=1, test=10).make(seed=0)
    named, given = compare(data, [name, proposer], shots=1, subproblems=20).values()
    assert named.objective == given.objective
    assert compare(data, [name], shots=64, subproblems=20)[name].objective <= named.objective


@pytest.mark.parametrize("name", [name for name in METHODS if not proposer_of(name, None)])
def test_every_other_method_gets_the_shots_or_takes_none(name, monkeypatch):
    problem, seen = random_problems("tsp", 3, 1, seed=0), []

    def spy(problem, **options):
        seen.append(options.get("shots"))
        return solve(problem, method="exact")

    monkeypatch.setattr("qiskit_qap.experiments.entrants.solve", spy)
    compare(problem, [name], shots=3)
    if seen != [3]:
        with pytest.raises(ValueError, match="does not take the option shots"):
            solve(problem[0], method=name, shots=3)


def test_one_uniform_shot_has_the_mean_gap_of_all_tours():
    data = RandomTours(cities=6, training=1, test=200).make(seed=0)
    assert compare(data, ["uniform"], shots=1)["uniform"].gap == pytest.approx(0.35, abs=0.04)


def test_if_one_method_needs_a_search_all_get_the_same():
    class Small(UniformShots):
        name, sizes = "small", range(1, 4)

    scores = compare(random_problems("lawler", 6, 3, seed=0), ["uniform", Small()], shots=2, subproblems=30)
    assert scores["uniform"].objective == scores["small"].objective


def test_compare_takes_a_plain_list_of_any_sizes():
    problems = random_problems("tsp", 3, 3, seed=0) + random_problems("tsp", 99, 1, seed=0)
    lengths = [solve(problem, method="nearest-insertion").objective for problem in problems]
    (result,) = compare(iter(problems), ["nearest-insertion"]).values()
    assert (result.objective, result.gap) == (pytest.approx(np.mean(lengths)), 0)
    assert compare(problems[:3], ["exact"])["exact"].gap == pytest.approx(0)
    with pytest.raises(ValueError, match="non-empty"):
        compare([], ["exact"])


def test_compare_refuses_an_answer_that_is_no_permutation():
    class Greedy:
        def answer(self, trial):
            return np.array([[[0, 0]]])

    with pytest.raises(ValueError, match="permutations"):
        compare(PAIR, [Greedy()])


@pytest.mark.parametrize("name", ["rrwm", "sm"])
def test_a_batch_gets_the_answers_of_solve(name):
    pytest.importorskip("pygmtools")
    data = DistortedPoints(noise=0.1, training=1, test=1).make(seed=0)
    singly = [solve(problem, method=name).assignment for problem in data.test]
    objectives = [problem.objective(each) for problem, each in zip(data.test, singly, strict=True)]
    np.testing.assert_allclose(study(data, [name], progress=False).objective, objectives)


@pytest.mark.parametrize(
    "recipe", [Supervised(steps=150, restarts=2), OnTourLength(candidates=2, steps=150, refining_steps=10)]
)
def test_training_beats_a_random_tour_by_far(recipe):
    data = RandomTours(training=400, test=100).make(seed=0)
    assert compare(data, {"model": Trained(recipe)})["model"].gap < 0.04  # A random tour has 10%.


def test_training_under_inverted_readout_learns_to_undo_it():
    data = DistortedPoints(nodes=2, noise=0.02, training=20, test=4).make(seed=0)
    method = Trained(
        Supervised(steps=40, model=partial(QapQNN, 2), readout_error=1.0),
        partial(FlippedReadout, 1.0, 256, False),
    )
    assert compare(data, {"model": method})["model"].accuracy > 0.9


def test_a_figure_means_the_same_in_assess_and_in_compare():
    shots = FixedShots([1, 1, 1, 1])
    quality = assess(PAIR.test, shots.propose(PAIR.test, shots=4, seed=0), PAIR.test_truth)
    assert (quality.optimal, quality.solved) == (0.25, 1)
    assert compare(PAIR, [shots], shots=4)["fixed"] == quality


@pytest.mark.parametrize("on_aer", [True, False])
def test_readout_errors_reach_the_answers(on_aer):
    data = DistortedPoints(nodes=2, noise=0.02, training=20, test=4).make(seed=0)
    methods = [
        Trained(Supervised(steps=40, model=partial(QapQNN, 2)), partial(FlippedReadout, error, 256, on_aer))
        for error in (0.0, 1.0)
    ]
    clean, inverted = (each.accuracy for each in compare(data, methods).values())
    assert clean > 0.9 > 0.1 > inverted


def test_the_seconds_on_a_backend_leave_out_the_controls(monkeypatch):
    class OnABackend(UniformShots):
        backend = "any"

        def simulation_time(self, size, problems, shots):
            return 0.0, ""

    hours, clock, control = [], time.monotonic, METHODS["hungarian"]
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 3600 * len(hours))
    monkeypatch.setitem(METHODS, "hungarian", lambda call: hours.append(1) or control(call))
    rows = study(random_problems("tsp", 9, 1, seed=0), [OnABackend()], subproblems=4, progress=False)
    assert hours == [1] and rows.seconds.item() < 3600
