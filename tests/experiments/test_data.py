import itertools

import numpy as np
import pytest

from qiskit_qap.experiments import (
    DistortedPoints,
    HousePairs,
    RandomTours,
    WillowPairs,
    affinity_matrix,
    compare,
    read_house,
)
from qiskit_qap.experiments.data import delaunay_edges
from qiskit_qap.problems import all_objectives, brute_force

# Delaunay takes the short diagonal, between the last two points.
KITE = np.array([(0, 0), (1, 0), (0.5, 0.1), (0.5, -0.1)])


def test_affinities_follow_the_papers_formula():
    target = np.random.default_rng(0).random((4, 2))
    K = affinity_matrix(KITE, target, bandwidth=0.4)
    for i, a, j, b in itertools.product(range(4), repeat=4):
        difference = np.inf
        if (i, a) == (j, b):
            difference = np.linalg.norm(KITE[i] - target[a])
        elif i != j and a != b and {i, j} != {0, 1}:
            difference = np.linalg.norm(KITE[i] - KITE[j]) - np.linalg.norm(target[a] - target[b])
        assert K[4 * a + i, 4 * b + j] == pytest.approx(np.exp(-(difference**2) / 0.4**2))


@pytest.mark.parametrize("points", [[(0, 0), (1, 1)], [(0, 0), (1, 1), (2, 2)]])
def test_points_without_a_triangle_are_all_joined(points):
    assert delaunay_edges(np.array(points)).sum() == len(points) * (len(points) - 1)


def test_without_distortion_the_truth_is_the_optimum_and_is_shuffled():
    data = DistortedPoints(training=30, test=2).make(seed=0)
    np.testing.assert_array_equal(brute_force(data.training)[0], data.training_truth)
    assert (len(data.training), len(data.test), len(np.unique(data.training_truth, axis=0))) == (300, 20, 24)


def test_noise_has_the_stated_deviation():
    data = DistortedPoints(noise=0.1, training=50, test=1).make(seed=0)
    vertices = 4 * data.training_truth + np.arange(4)
    affinities = np.take_along_axis(data.training.K.diagonal(axis1=1, axis2=2), vertices, axis=1)
    assert np.mean(-np.log(affinities) * 0.5**2) == pytest.approx(2 * 0.1**2, rel=0.1)


def test_the_test_problems_do_not_depend_on_the_training_ones():
    few, many = (RandomTours(training=count, test=2).make(seed=3) for count in (1, 5))
    np.testing.assert_array_equal(few.test[1].K, many.test[1].K)
    assert not np.array_equal(few.test[0].K, few.training[0].K)


@pytest.mark.parametrize(
    "option", [{"noise": -1}, {"noise": np.nan}, {"scaling": 1}, {"nodes": 1}, {"test": 0}]
)
def test_bad_settings_are_named(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        DistortedPoints(**option)


def test_house_frames_come_in_the_order_of_their_numbers(house):
    frames = read_house(house)
    assert frames.shape == (52, 7, 2)
    np.testing.assert_allclose(frames[:, 0, 0] - frames[0, 0, 0], np.arange(52), atol=1e-9)


def test_a_shifted_house_is_matched_exactly(house):
    data = HousePairs(frames=read_house(house), points=5, pairs=10).make(seed=0)
    np.testing.assert_array_equal(brute_force(data.test)[0], data.test_truth)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("house54", "0 0\n", "lacks the frame house53"),
        ("house2.txt", "0 0\n", "one frame twice"),
        ("house9", "0 0\n", r"house9 has keypoints of the shape \(1, 2\)"),
        ("house9", "0 0\n0 x\n", "house9: Line 2"),
    ],
)
def test_a_faulty_house_is_named(house, name, text, message):
    (house / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        read_house(house)


def test_willow_gives_the_published_accuracy_of_exhaustive_search(data):
    willow = WillowPairs(data / "vision/willow/quant_willow_test4.npz").make()
    assert compare(willow, ["exact"])["exact"].accuracy == pytest.approx(0.97, abs=0.01)


def test_tilting_changes_k_but_no_length():
    data = RandomTours(cities=5, training=1, test=3).make(seed=0)
    tilted = data.tilted().test
    np.testing.assert_allclose(all_objectives(tilted), all_objectives(data.test))
    np.testing.assert_allclose((tilted[0].K - data.test[0].K).diagonal()[::4], [1 / 2, 1 / 6, -1 / 6, -1 / 2])
