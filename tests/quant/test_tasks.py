import itertools

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from qiskit_qap.problems import QAP, brute_force
from qiskit_qap.quant import Examples, GraphMatching, Registration2D, Rotation3D

CLOUD = np.random.default_rng(0).normal(size=(60, 3)) * [3, 2, 1]


def turned(points, degrees):
    return points @ Rotation.from_euler("z", degrees, degrees=True).as_matrix()[:2, :2].T


@pytest.mark.parametrize("k", [3, 4, 5])
def test_without_noise_the_label_is_the_one_matching_of_zero_cost(k):
    examples = GraphMatching(k).generate(5, noise=0, seed=k)
    for problem, answer in zip(examples.instances, examples.answers, strict=True):
        free = [p for p in itertools.permutations(range(k)) if problem.objective(p) == 0]
        assert free == [tuple(answer)]


@pytest.mark.parametrize("task", [GraphMatching(4), Registration2D(), Rotation3D()])
def test_generators_follow_their_seed(task):
    first, again, other = (task.inputs(task.generate(4, seed=seed).instances) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_renumbering_keeps_each_label_optimal_and_matches_the_augmented_inputs():
    task = GraphMatching(4)
    examples = task.label(task.generate(30, seed=0).instances)
    renumbered = task.renumber(examples, 30, seed=1)
    assert (renumbered.answers != examples.answers).any()
    np.testing.assert_array_equal(brute_force(renumbered.instances)[0], renumbered.answers)
    inputs, answers = task.augment(
        task.inputs(examples.instances), examples.answers, np.random.default_rng(1)
    )
    np.testing.assert_array_equal(answers, renumbered.answers)
    np.testing.assert_allclose(inputs, task.inputs(renumbered.instances), atol=1e-6)


def test_keypoint_problems_pair_only_images_of_one_object():
    rng = np.random.default_rng(0)
    duck, car = rng.random((2, 10, 2))
    images = {"duck_1.mat": duck, "duck_2.mat": 3 * turned(duck, 80), "car_1.mat": car, "car_2a.mat": car + 5}
    task = GraphMatching(4)
    examples = task.generate_from_keypoints(40, images, seed=0)
    np.testing.assert_array_equal(task.classical(examples.instances), examples.answers)
    with pytest.raises(ValueError, match="two images of one object"):
        task.generate_from_keypoints(1, {"duck_1": duck, "car_1": car})


def test_the_2d_input_ignores_order_position_scale_pose_and_a_repeated_point():
    task, source = Registration2D(), CLOUD[:, :2]
    target = np.random.default_rng(0).permutation(turned(source, 25))
    closed = np.vstack([source, source[:1]])
    inputs = task.inputs([(source, turned(source, 25)), (turned(closed, 70), 9 * turned(target, 70) + 4)])
    np.testing.assert_allclose(inputs[0], inputs[1], atol=1e-5)
    np.testing.assert_allclose(
        np.angle(inputs[0, :7] + 1j * inputs[0, 13:20], deg=True), 25 * np.arange(1, 8), atol=1e-3
    )


def test_2d_examples_are_shuffled_and_turned_by_their_answer():
    examples = Registration2D().generate(3, seed=0)
    for (source, target), angle in zip(examples.instances, examples.answers, strict=True):
        assert not np.allclose(turned(source, angle), target)
        np.testing.assert_allclose(np.sort(turned(source, angle), axis=0), np.sort(target, axis=0), atol=1e-9)


def test_icp_and_the_error_in_two_dimensions():
    task, source = Registration2D(), CLOUD[:, :2]
    assert task.classical([(source, turned(source, 36)[::-1])]) == pytest.approx([36], abs=0.01)
    assert task.score(np.array([1.0, 10.0]), np.array([359.0, 14.0])) == pytest.approx(3)


def test_3d_examples_follow_scipys_convention_and_svd_recovers_them():
    task = Rotation3D()
    examples = task.generate(5, shapes=[CLOUD], vary=True, seed=0)
    for (source, target), angles in zip(examples.instances, examples.answers, strict=True):
        np.testing.assert_allclose(Rotation.from_euler("xyz", angles, degrees=True).apply(source), target)
    np.testing.assert_allclose(task.classical(examples.instances), examples.answers)
    assert task.score(np.array([[0.0, 7.0, 0.0]]), np.array([[0.0, 2.0, 0.0]])) == pytest.approx(5)


def test_the_share_of_wrong_correspondences_is_exact():
    examples = Rotation3D().generate(1, shapes=[CLOUD], wrong=0.1, seed=0)
    source, target = examples.instances[0]
    right = Rotation.from_euler("xyz", examples.answers[0], degrees=True).apply(source)
    assert (~np.isclose(right, target).all(axis=1)).sum() == 6


def test_an_angle_outside_the_range_is_refused_unless_symmetry_brings_it_back():
    task, source = Registration2D(0, 60), CLOUD[:, :2]
    for angle in (0, 3, 59.9):
        task.check_answerable((source, turned(source, angle) + 0.05 * CLOUD[::-1, 1:]))
    for angle in (-15, 100):
        with pytest.raises(ValueError, match=f"about {angle} degrees"):
            task.check_answerable((source, turned(source, angle)))
    with pytest.raises(ValueError, match="same shape"):
        task.check_answerable((source * [1, 0.01], source))
    symmetric = np.vstack([source, -source])
    task.check_answerable((symmetric, turned(symmetric, 185)))


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        ((CLOUD, Rotation.from_euler("y", 40, degrees=True).apply(CLOUD)), r"about \[0, 40, 0\]"),
        ((CLOUD, CLOUD[::-1]), "row by row"),
        ((CLOUD, CLOUD * [1, 1, -1]), "mirror image"),
        ((CLOUD * [1, 0.01, 0.01], CLOUD * [1, 0.01, 0.01] + 0.02 * CLOUD[::-1]), "only to about"),
        ((CLOUD, CLOUD[:10]), "60 and 10 points"),
        ((CLOUD * [1, 0, 0],) * 2, "one line"),
        ((CLOUD, np.empty((0, 3))), "target is empty"),
        ((np.full((5, 3), 0.1), CLOUD[:5]), "coincide"),
        ((CLOUD[:, :2], CLOUD[:, :2]), "3 coordinates"),
        ((CLOUD, CLOUD * np.nan), "NaN"),
        (CLOUD, "pair of point sets"),
    ],
)
def test_clouds_without_an_answer_are_refused(pair, cause):
    with pytest.raises(ValueError, match=cause):
        Rotation3D((20, 10, 20)).check_answerable(pair)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: GraphMatching(33), "at most 32"),
        (lambda: GraphMatching(4).inputs([QAP(np.eye(9))]), "4 nodes, not 3"),
        (lambda: GraphMatching(3).inputs(QAP(np.eye(9))), "in brackets"),
        (lambda: GraphMatching(4).generate(1, noise=-1), "noise"),
        (lambda: Registration2D(10, 10), "must rise"),
        (lambda: Registration2D().generate(1, shapes=[]), "at least one shape"),
        (lambda: Rotation3D((10, 100, 10)), "limits"),
        (lambda: Rotation3D().generate(1, wrong=1), "share"),
        (lambda: Examples([1, 2], [1]), "2 instances and 1 answers"),
    ],
)
def test_bad_settings_are_refused(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_split_keeps_generated_pairs_with_their_answers_and_makes_them_on_demand():
    task = Rotation3D()
    for part in task.generate(12, seed=0).split(0.25, seed=0):
        assert not isinstance(part.instances, list)
        assert task.rate(task.classical(part.instances), part) < 1e-6
