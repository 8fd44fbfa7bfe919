import pickle

import dimod
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from qiskit_qap.quant import (
    AnswerRefused,
    Bins,
    CustomTask,
    Examples,
    QuAnt,
    Registration2D,
    Rotation3D,
    train,
)
from qiskit_qap.quant.annealing import Annealer, SamplerSolver, mock_qpu


def trained(task):
    model = QuAnt(task, seed=0)
    train(model, task.generate(1000, seed=0), steps=600, batch_size=100, seed=0)
    return model


@pytest.fixture(scope="module")
def plane():
    return trained(Registration2D())


@pytest.fixture(scope="module")
def space():
    return trained(Rotation3D())


def star(tips, degrees=0.0, points=120, shift=0.0):
    t = np.linspace(0, 2 * np.pi, points, endpoint=False) + shift
    z = (1 + 0.4 * np.cos(tips * t)) * np.exp(1j * (t + np.radians(degrees)))
    return np.c_[z.real, z.imag]


def cloud(sides, seed=0):
    return np.random.default_rng(seed).normal(size=(300, 3)) * sides


def degrees_between(answers, rotations):
    return np.degrees((Rotation.from_euler("xyz", answers, degrees=True).inv() * rotations).magnitude())


@pytest.mark.parametrize("tips", [2, 3, 5, 6, 8])
def test_a_star_gets_the_smallest_of_its_right_angles(plane, tips):
    assert plane.predict([(star(tips), star(tips, 10 + 360 / tips))]) == pytest.approx([10], abs=0.2)


def test_several_answers_are_a_stars_symmetries_and_nothing_else(plane):
    lopsided = np.vstack([star(3), [[2, 2]]])
    found = plane.predict([(star(3), star(3, 10)), (lopsided, -lopsided @ [[0, -1], [1, 0]])], answers=4)
    assert found[0, 0] == found[0, 3] == pytest.approx(10, abs=0.2)
    assert sorted(found[0, :3]) == pytest.approx([-110, 10, 130], abs=0.2)
    assert found[1] == pytest.approx([90] * 4, abs=0.2)


def test_the_whole_circle_is_covered_up_to_symmetry(plane):
    test = plane.task.generate(100, symmetric=0.5, seed=1)
    assert test.several and np.ptp(test.answers[:, 0]) > 340
    assert plane.evaluate(test) < 0.1


def test_outlines_may_be_sampled_differently_and_be_large(plane):
    test = plane.task.generate(40, resample=True, noise=0.01, seed=1)
    assert np.median(np.abs(plane.predict(test.instances, check=False) - test.answers)) < 1
    assert plane.predict([(star(5, points=20_000), star(5, -20, 77, 0.3))]) == pytest.approx([-20], abs=1)


def test_given_symmetric_shapes_have_all_their_right_answers():
    examples = Registration2D().generate(5, shapes=[star(4)], seed=0)
    np.testing.assert_allclose(np.diff(np.sort(examples.answers)), 90)


@pytest.mark.parametrize("sides", [[1, 1, 1], [10, 2, 0.3], [20, 1, 1], [1000, 1, 0.1], [3, 1, 0]], ids=str)
def test_planks_rods_and_sheets_at_any_rotation(space, sides):
    special = Rotation.from_euler("xyz", [[12, -6, 15], [0, 0, 0], [180, 0, 0], [30, 90, 0]], degrees=True)
    rotations = Rotation.concatenate([special, Rotation.random(20, rng=0)])
    points = Rotation.random(rng=1).apply(cloud(sides))
    answers = space.predict([(points, 3 * each.apply(points) + 5) for each in rotations])
    assert degrees_between(answers, rotations).max() < 0.3


def test_wrong_correspondences_cost_less_than_they_cost_the_svd(space):
    test = space.task.generate(30, shapes=[cloud([4, 2, 1])], wrong=0.1, seed=1)
    assert space.evaluate(test) < space.task.score(space.task.classical(test.instances), test.answers)


@pytest.mark.parametrize("task", [Registration2D(), Registration2D(staged=False), Rotation3D(staged=False)])
def test_an_untrained_model_is_refused_exactly_where_it_is_wrong(task):
    model, test = QuAnt(task, seed=0), task.generate(100, seed=0)
    unchecked = model.predict(test.instances, check=False)
    errors = task.distances(unchecked, test.answers)
    with pytest.raises(AnswerRefused, match=r"of 100 instances.*does not align") as caught:
        model.predict(test.instances)
    refusal = pickle.loads(pickle.dumps(caught.value))
    assert list(refusal.reasons) == np.flatnonzero(errors > 5).tolist()
    np.testing.assert_array_equal(refusal.answers.compressed(), unchecked[errors <= 5].ravel())


def test_no_classical_fit_rescues_a_sampler_that_answers_at_random(plane, space):
    for model in (plane, space):
        test = model.task.generate(20, seed=0)
        assert model.evaluate(test, sampler=SamplerSolver(dimod.RandomSampler(), reads=1), seed=0) > 45


def test_other_shapes_and_mirror_images_are_refused_and_the_rest_is_kept(plane):
    hook = np.vstack([np.c_[np.zeros(30), np.arange(30)], np.c_[np.arange(1, 15), np.zeros(14)]])
    with pytest.raises(AnswerRefused) as caught:
        plane.predict([(star(5), star(3)), (hook, hook), (hook, hook * [-1, 1])])
    assert "same shape" in caught.value.reasons[0] and "mirror" in caught.value.reasons[2]
    assert caught.value.answers.tolist() == [None, pytest.approx(0, abs=0.2), None]


def outline(seed, count=100):
    rng, t = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, count, endpoint=False)
    waves = sum(rng.uniform(0.05, 0.2) * np.cos(k * t + 7 * rng.random()) for k in (2, 3, 4, 5))
    return (1 + waves) * np.exp(1j * t)


def in_plane(*sets):
    return tuple(np.c_[points.real, points.imag] for points in sets)


@pytest.mark.parametrize(
    ("count", "distance", "strays"),
    [
        (100, 20, [0]),
        (100, 1.8, [0]),
        (100, 5e6, [0] * 30),
        (10, 20, [0]),
        (100, 8, np.arange(15) / 20),
        (100, 4, [0, 3j, -900]),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.003])
def test_strays_that_stay_in_place_do_not_decide_the_angle(plane, count, distance, strays, noise):
    jitter = noise * np.random.default_rng(0).normal(size=2 * count).view(complex)
    shapes = [outline(seed, count) for seed in range(4)]
    pairs = [in_plane(np.r_[z + distance, strays], np.r_[z * 1j + jitter + distance, strays]) for z in shapes]
    assert plane.predict(pairs) == pytest.approx([90] * 4, abs=1.5)
    assert plane.task.classical(pairs) == pytest.approx([90] * 4, abs=1.5)
    with pytest.raises(ValueError, match=r"align at about (89|90|91)"):
        plane.task.check_answer(pairs[0], np.array(0.0))


@pytest.mark.parametrize(
    ("task", "shape"),
    [(Registration2D(staged=False), *in_plane(outline(0))), (Rotation3D(staged=False), cloud([3, 2, 1]))],
)
def test_one_stage_reads_the_same_with_and_without_a_stray(task, shape):
    model, (pair,) = QuAnt(task, seed=0), task.generate(1, shapes=[shape], seed=0).instances
    lost = [np.vstack([points + 50, 0 * points[0]]) for points in pair]
    np.testing.assert_allclose(model.qubos([lost]), model.qubos([pair]), atol=1e-5)


@pytest.mark.parametrize(
    ("sides", "distance", "lost"), [([3, 2, 1], 5e6, 1), ([3, 2, 1], 50, 120), ([1, 0.02, 0.02], 1, 1)]
)
def test_points_lost_at_the_origin_do_not_decide_the_rotation(space, sides, distance, lost):
    twist = Rotation.from_euler("x", [[90]], degrees=True)
    pair = np.array([cloud(sides), twist.apply(cloud(sides)) + cloud(0.001, seed=1)]) + np.r_[0, distance, 0]
    pair[:, :lost] = 0
    assert degrees_between(space.predict([pair]), twist) < 1
    with pytest.raises(ValueError, match="does not align"):
        space.task.check_answer(pair, np.zeros(3))


@pytest.mark.parametrize(("thickness", "noise"), [(0.1, 0), (0.1, 0.003), (0.01, 0), (0.002, 0)])
def test_thin_mirror_images_are_refused_and_thin_copies_are_not(plane, space, thickness, noise):
    z = outline(0).real + 1j * thickness * outline(0).imag
    jitter, sheet = cloud(noise, seed=1), cloud([1, 1, thickness / 10])
    for model, points, mirror in ((plane, *in_plane(z), [1, -1]), (space, sheet, [1, 1, -1])):
        noisy = points + jitter[: len(points), : len(mirror)]
        with pytest.raises(AnswerRefused, match="mirror") as caught:
            model.predict([(points, noisy), (points, noisy * mirror)])
        assert list(caught.value.reasons) == [1]


def test_a_far_stray_does_not_hide_swapped_axes(plane):
    (points,) = in_plane(np.r_[outline(0) + 5e6 + 4e5j, 0])
    with pytest.raises(AnswerRefused, match="mirror"):
        plane.predict([(points, points[:, ::-1])])


def test_a_marker_that_would_round_the_other_points_away_is_refused(plane):
    with pytest.raises(ValueError, match=r"coordinate 1e\+30"):
        plane.predict([in_plane(np.r_[outline(0), 1e30], np.r_[outline(0) * 1j, 1e30])])


def test_a_custom_task_learns_from_the_last_digits_of_map_coordinates():
    offsets = np.random.default_rng(0).random((1000, 1))
    training, test = Examples(5_400_000 + offsets, offsets[:, 0]).split(0.2, seed=0)
    model = QuAnt(CustomTask(1, Bins(0, 1, width=4)), seed=0)
    train(model, training, steps=200, seed=0)
    # Single precision has steps of 0.5 here, which would leave a mean error of 0.09.
    assert model.evaluate(test) < 0.03


def test_small_shapes_at_map_coordinates_lose_no_digit(plane, space):
    for model, origin in ((plane, [500_000, 5_400_000]), (space, [500_000, 5_400_000, 300])):
        test = model.task.generate(5, seed=2)
        moved = [[points / 10 + origin for points in pair] for pair in test.instances]
        assert model.task.distances(model.predict(moved), test.answers).max() < 0.3


def test_masked_points_and_answers_are_refused(plane, space):
    for model in (plane, space):
        test = model.task.generate(2, seed=0)
        source, target = (np.ma.masked_greater(points, 1) for points in test.instances[0])
        answers = np.ma.masked_equal(test.answers, test.answers.max())
        with pytest.raises(ValueError, match="masked entries"):
            model.predict([(source, target)])
        with pytest.raises(ValueError, match="masked entries"):
            model.task.rate(answers, test)
        with pytest.raises(ValueError, match="masked entries"):
            Examples(test.instances, answers)


def test_every_stage_is_announced_and_runs_on_the_mock_qpu(space, capsys):
    annealer, test = Annealer(mock_qpu(), reads=16), space.task.generate(5, seed=0)
    assert space.evaluate(test, sampler=annealer) < 0.3
    assert annealer.calls == space.qpu_calls([5], sampler=annealer) == len(space.task.reaches)
    assert f"make {annealer.calls} QPU calls" in capsys.readouterr().err


def test_the_published_preset_keeps_the_posters_ranges_unless_one_is_given():
    def task(given):
        return QuAnt(given, preset="published").task

    assert (task(Registration2D()).low, task(Registration2D()).high) == (0, 60)
    assert task(Registration2D(-180, 180)).low == -180
    assert (task(Rotation3D()).limits, task(Rotation3D()).encoding.bits) == ((20, 10, 20), 15)


def test_answers_of_the_wrong_shape_are_refused_before_training():
    examples = Rotation3D().generate(4, seed=0)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        train(QuAnt(Rotation3D()), Examples(examples.instances, examples.answers[:, 0]))
