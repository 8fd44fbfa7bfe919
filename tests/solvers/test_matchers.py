import json
import sys

import numpy as np
import pytest
import torch

from qiskit_qap import QAP, solve
from qiskit_qap.problems import ProblemBatch, all_objectives, brute_force, random_problems, stack
from qiskit_qap.problems.normalisation import as_affinities
from qiskit_qap.solvers.ngm import NeuralMatcher
from qiskit_qap.solvers.quality import assess

pygmtools = pytest.importorskip("pygmtools")

METHODS = ["rrwm", "ipfp", "sm", "ngm"]


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    monkeypatch.setattr(pygmtools.utils, "download", lambda *_: pytest.fail("pygmtools tried a download"))


@pytest.mark.parametrize("family", ["tsp", "flow-distance", "matching", "lawler"])
def test_affinities_rank_the_permutations_as_the_problem_does(family):
    batch = stack(random_problems(family, 4, 1, seed=0))
    K = as_affinities(batch)
    merits = all_objectives(ProblemBatch(K, [1]))[0]
    assert np.corrcoef(merits, batch.signs[0] * all_objectives(batch)[0])[0, 1] == pytest.approx(1)
    assert K.min() >= 0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sense", ["max", "min"])
def test_recovers_a_shuffled_point_set(method, sense):
    points, partners = np.random.default_rng(0).random((6, 2)), [2, 0, 5, 1, 3, 4]
    K = QAP.from_points(points[partners], points, bandwidth=0.03).K
    assert solve(QAP(K if sense == "max" else -K, sense), method=method).assignment.tolist() == partners


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("problem", [QAP([[2.0]]), QAP(np.zeros((9, 9))), QAP(np.eye(6), items=2)], ids=repr)
def test_degenerate_problems_get_an_assignment(method, problem):
    result = solve(problem, method=method)
    assert (result.objective, result.circuits) == (brute_force(problem)[1][0], 0)


def test_ngm_agrees_with_pygmtools_own_forward_pass():
    matcher, K = NeuralMatcher.pretrained(), as_affinities(stack(random_problems("matching", 4, 3, seed=0)))
    theirs = pygmtools.ngm(
        torch.tensor(K).float(), n1max=4, n2max=4, network=matcher.network, backend="pytorch"
    )
    np.testing.assert_allclose(matcher.scores(K, 4), theirs.detach(), atol=1e-4)


def test_ngm_learns_and_keeps_its_weights(tmp_path):
    training, test = (stack(random_problems("matching", 4, 200, seed=seed)) for seed in (0, 1))
    matcher = NeuralMatcher(seed=0)
    matcher.fit([(training, brute_force(training)[0])], steps=60, seed=0)
    assert assess(test, matcher.propose(test)).optimal > 0.4
    matcher.save(tmp_path / "ngm.json")
    K = as_affinities(test)
    np.testing.assert_array_equal(
        NeuralMatcher.load(tmp_path / "ngm.json").scores(K, 4), matcher.scores(K, 4)
    )


def test_ngm_names_a_damaged_file(tmp_path):
    path = tmp_path / "ngm.json"
    path.write_text(json.dumps({"format": "qiskit-qap/ngm", "version": 1, "weights": {"a": [1]}}))
    with pytest.raises(ValueError, match=r"ngm\.json is damaged"):
        NeuralMatcher.load(path)


@pytest.mark.parametrize("method", ["rrwm", "ngm"])
def test_a_missing_extra_is_named(method, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygmtools", None)
    with pytest.raises(ValueError, match=r"\.\[baselines\]"):
        solve(QAP(np.eye(4)), method=method)
