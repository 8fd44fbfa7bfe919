import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from qiskit_qap.quant import GraphMatching, QuAnt, Registration2D, Rotation3D, datasets, load, train
from qiskit_qap.quant.annealing import mock_qpu

QUICK = ("--instances", 300, "--steps", 10, "--batch-size", 20)


@pytest.fixture(autouse=True)
def small_and_offline(monkeypatch):
    monkeypatch.setattr(datasets, "TEST_EXAMPLES", 50)
    monkeypatch.setattr("dwave.cloud.config.load_config", dict)
    monkeypatch.setattr("dwave.system.DWaveSampler", lambda: pytest.fail("A test must not connect."))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for task in (GraphMatching(4), Registration2D(0, 60), Rotation3D()):
        model = QuAnt(task, seed=0)
        train(model, task.generate(1000, seed=0), steps=400, batch_size=64, seed=0)
        model.save(folder / task.name)
    return folder


@pytest.fixture
def qpu(monkeypatch):
    """What --sampler qpu connects to: a mock."""
    chip = mock_qpu("chimera")
    monkeypatch.setattr("dwave.cloud.config.load_config", lambda: {"token": "not-a-real-token"})
    monkeypatch.setattr("dwave.system.DWaveSampler", lambda: chip)
    return chip


def train_command(task, out, *options):
    return "quant", "train", "--task", task, "--out", out, *options


def save_pair(folder, source, target):
    np.savetxt(folder / "source.csv", source, delimiter=",")
    np.savetxt(folder / "target.txt", target)
    return folder / "source.csv", folder / "target.txt"


def test_graph_matching_defaults_to_four_noisy_nodes_and_reports_its_accuracy(cli, tmp_path):
    run = cli(*train_command("graph-matching", tmp_path / "m", "--instances", 3000, "--steps", 250, "--json"))
    figures = json.loads(run.out)
    assert figures["data"] == "random graphs of 4 nodes with noise 0.2"
    assert figures["baselines"]["constant"] < 0.2 < 0.75 < figures["accuracy"] <= 1
    assert load(tmp_path / "m").steps == 250
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


@pytest.mark.parametrize(("task", "dimensions"), [("registration-2d", 2), ("rotation-3d", 3)])
def test_the_point_tasks_train_on_a_folder_and_report_degrees(cli, tmp_path, task, dimensions):
    for index, points in enumerate(np.random.default_rng(0).random((4, 30, dimensions))):
        np.savetxt(tmp_path / f"{index}.txt", points)
    command = train_command(task, tmp_path / "m.safetensors", "--data", tmp_path, *QUICK)
    figures = json.loads(cli(*command, "--json").out)
    assert figures["data"].startswith("3 training and 1 test")
    assert f"{figures['error_degrees']:.2f} degrees" in cli(*command).out


def test_symmetric_graphs_report_and_list_both_answers(cli, tmp_path):
    options = "--symmetric", "--instances", 3000, "--steps", 400, "--validation", 0.02, "--json"
    figures = json.loads(cli(*train_command("graph-matching", tmp_path / "m", *options)).out)
    assert figures["data"] == "symmetric random graphs of 4 nodes with noise 0.05"
    assert min(figures["both_answers"], figures["baselines"]["classical_both_answers"]) > 0.8
    assert len(figures["validations"]) == 10
    example = GraphMatching(4, symmetric=True).generate(1, noise=0, seed=0)
    np.save(tmp_path / "K.npy", example.instances.K[0])
    run = cli(
        "quant", "predict", tmp_path / "m", tmp_path / "K.npy", "--sense", "min", "--answers", 2, "--json"
    )
    listed = sorted((each["assignment"], each["objective"]) for each in json.loads(run.out)["answers"])
    assert listed == [(answer, 0) for answer in sorted(example.answers[0].tolist())]


@pytest.mark.parametrize("task", ["registration-2d", "rotation-3d"])
def test_a_run_that_began_with_one_stage_goes_on_with_one(cli, tmp_path, monkeypatch, task):
    with monkeypatch.context() as patch:
        patch.setattr(QuAnt, "save", lambda *_: (_ for _ in ()).throw(OSError("disk full")))
        assert cli(*train_command(task, tmp_path / "m", *QUICK, "--one-stage")).code
    assert "Resumed" in cli(*train_command(task, tmp_path / "m", *QUICK)).err
    assert load(tmp_path / "m").task in (
        Registration2D(0, 60, staged=False),
        Rotation3D((20, 10, 20), staged=False),
    )


def test_the_mock_qpu_is_labelled_and_its_calls_are_stated_first(cli, tmp_path):
    options = "--sampler", "mock-qpu", "--topology", "chimera", "--json"
    run = cli(*train_command("graph-matching", tmp_path / "m", *QUICK, *options))
    figures = json.loads(run.out)
    assert run.err.startswith(f"This run will make {figures['qpu_calls']} QPU calls")
    assert figures["sampler"] == "mock QPU, chimera"
    assert 0 <= figures["broken_chains"] < figures["chains"]


def test_without_credentials_qpu_says_how_to_get_them(cli, tmp_path):
    run = cli(*train_command("graph-matching", tmp_path / "m", "--sampler", "qpu"))
    assert run.code == 2
    assert "dwave config create" in run.err


def test_a_long_run_on_a_qpu_needs_a_raised_limit(cli, tmp_path, qpu, monkeypatch):
    monkeypatch.setattr(qpu, "sample", lambda *_, **__: pytest.fail("The QPU must not be called."))
    run = cli(
        *train_command(
            "graph-matching", tmp_path / "m", "--instances", 200, "--mask", "chimera", "--sampler", "qpu"
        )
    )
    assert run.code == 2
    assert "--max-qpu-calls 2001" in run.err


@pytest.mark.parametrize("working_calls", [6, 10])
def test_the_same_command_resumes_after_a_qpu_failure(cli, tmp_path, qpu, monkeypatch, working_calls):
    options = *QUICK, "--mask", "chimera", "--sampler", "qpu"
    assert cli(*train_command("graph-matching", tmp_path / "undisturbed", *options)).code == 0
    sample, budget = qpu.sample, [None] * working_calls
    with monkeypatch.context() as patch:
        patch.setattr(qpu, "sample", lambda *args, **kwargs: budget.pop() or sample(*args, **kwargs))
        assert cli(*train_command("graph-matching", tmp_path / "m", *options)).code == 1
    run = cli(*train_command("graph-matching", tmp_path / "m", *options))
    assert f"make {11 - working_calls} QPU call" in run.err
    first, second = (load(tmp_path / name).state_dict() for name in ("m", "undisturbed"))
    assert all(first[name].equal(second[name]) for name in first)
    assert not (tmp_path / "m.checkpoint").exists()


@pytest.mark.parametrize(
    ("task", "options", "cause"),
    [
        ("rotation-3d", ["--k", 5], "--k is for --task graph-matching"),
        ("rotation-3d", ["--symmetric"], "graph-matching or registration-2d only"),
        ("graph-matching", ["--symmetric", "--preset", "published"], "learns one answer"),
        ("graph-matching", ["--validation", 1], "between 0 and 1"),
        ("rotation-3d", ["--data", "absent"], "No such file"),
        ("rotation-3d", ["--data", "broken.off"], "truncated"),
        ("rotation-3d", ["--data", "flat.txt"], "no 3D shapes"),
        ("registration-2d", ["--data", "flat.txt"], "two different shapes"),
        ("registration-2d", ["--data", "empty.json"], "point set is empty"),
        ("graph-matching", ["--noise", -1], "noise"),
        ("graph-matching", ["--topology", "zephyr"], "mock-qpu only"),
        ("graph-matching", ["--out", "."], "folder"),
        ("registration-2d", ["--data", "flat.txt", "--out", "flat.txt"], "input"),
    ],
)
def test_a_mistake_in_training_exits_with_its_cause(cli, tmp_path, monkeypatch, task, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "broken.off").write_text("OFF\n3 1 0\n0 0 0\n")
    (tmp_path / "flat.txt").write_text("0 0\n1 2\n")
    (tmp_path / "empty.json").write_text('{"points": []}')
    run = cli(*train_command(task, "m", *QUICK, *options))
    assert (run.code, run.out) == (2, "")
    assert cause in run.err
    assert not list(tmp_path.glob("m*"))


def test_predict_finds_a_2d_angle_and_refuses_one_out_of_range(cli, models, tmp_path):
    examples = Registration2D(20, 21).generate(1, seed=1)
    source, target = examples.instances[0]
    run = cli("quant", "predict", models / "registration-2d", *save_pair(tmp_path, source, target), "--json")
    assert json.loads(run.out)["angle_degrees"] == pytest.approx(examples.answers[0], abs=2)
    run = cli("quant", "predict", models / "registration-2d", *save_pair(tmp_path, target, source))
    assert run.code == 2
    assert "knows only 0 to 60" in run.err


@pytest.mark.parametrize("sampler", ["exact", "simulated"])
def test_predict_finds_a_3d_rotation(cli, models, tmp_path, sampler):
    source = np.random.default_rng(0).random((200, 3)) * [3, 2, 2]
    rotation = Rotation.from_euler("xyz", [12, -5, 8], degrees=True)
    files = save_pair(tmp_path, source, rotation.apply(source))
    answer = json.loads(
        cli("quant", "predict", models / "rotation-3d", *files, "--sampler", sampler, "--json").out
    )
    assert answer["angles_degrees"] == pytest.approx([12, -5, 8], abs=4)
    assert answer["classical"] == pytest.approx([12, -5, 8])
    np.testing.assert_allclose(answer["matrix"], rotation.as_matrix(), atol=0.1)


def test_predict_matches_a_problem_file_a_willow_file_and_keypoints(cli, models, tmp_path):
    predict = "quant", "predict", models / "graph-matching"
    examples = GraphMatching(4).generate(20, noise=0, seed=7)
    np.save(tmp_path / "K.npy", examples.instances.K[0])
    answer = json.loads(cli(*predict, tmp_path / "K.npy", "--sense", "min", "--json").out)
    assert (answer["assignment"], answer["objective"]) == (examples.answers[0].tolist(), 0)

    W = examples.instances.K.reshape(20, 4, 4, 4, 4).transpose(0, 2, 1, 4, 3).reshape(20, 16, 16)
    np.savez(tmp_path / "willow.npz", W=W, perm=examples.answers)
    assert json.loads(cli(*predict, tmp_path / "willow.npz", "--json").out)["accuracy"] >= 0.9

    points, order = np.random.default_rng(0).random((6, 2)), [3, 0, 5, 1, 2, 4]
    answer = json.loads(cli(*predict, *save_pair(tmp_path, points[order], 50 * points), "--json").out)
    assert answer["assignment"] == order


def test_predict_gives_a_tour_and_bounds_its_qpu_calls_on_a_large_problem(cli, models, tmp_path, qpu):
    np.save(tmp_path / "cities.npy", np.random.default_rng(0).random((9, 2)))
    options = "--sampler", "qpu", "--reads", 4, "--max-qpu-calls", 5, "--json"
    run = cli("quant", "predict", models / "graph-matching", tmp_path / "cities.npy", *options)
    answer = json.loads(run.out)
    assert sorted(answer["tour"]) == list(range(9))
    assert run.err.startswith("The problem is solved in 5 parts")
    assert 1 <= answer["qpu_calls"] <= 5


def test_predict_names_a_missing_point_file_and_a_foreign_model(cli, models, tmp_path):
    files = save_pair(tmp_path, np.eye(3), np.empty((0, 3)))
    for arguments, cause in [
        ((models / "rotation-3d", files[0]), "takes two point files"),
        ((models / "rotation-3d", *files), "target.txt: The file is empty"),
        ((files[0], *files), "is not a qiskit-qap quant-model file"),
    ]:
        run = cli("quant", "predict", *arguments)
        assert run.code == 2
        assert cause in run.err


@pytest.mark.parametrize(
    ("options", "task"),
    [
        (("registration-2d", "--angles", -10, 50), Registration2D(-10, 50, staged=False)),
        (("rotation-3d", "--limits", 30, 20, 10), Rotation3D((30, 20, 10), staged=False)),
    ],
)
def test_the_range_of_a_rotation_reaches_the_model(cli, tmp_path, options, task):
    short = "--one-stage", "--instances", 20, "--steps", 2, "--out", tmp_path / "model"
    assert cli("quant", "train", "--task", *options, *short).code == 0
    assert load(tmp_path / "model").task == task
