import numpy as np
import pytest
import safetensors
import safetensors.torch
import torch

from qiskit_qap import load_model
from qiskit_qap.quant import Bins, CustomTask, GraphMatching, QuAnt, Registration2D, Rotation3D, load, train


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "model.safetensors"
    QuAnt(Rotation3D(), layers=3, width=32, seed=0).save(path)
    return path


def rewrite(path, **changes):
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    path.write_bytes(safetensors.torch.save(safetensors.torch.load(path.read_bytes()), metadata | changes))


@pytest.mark.parametrize(
    ("task", "options"),
    [
        (GraphMatching(5), {"mask": "pegasus"}),
        (GraphMatching(4), {"preset": "published", "layers": 3}),
        (Registration2D(np.int64(-30), 30), {"variant": "pure"}),
        (GraphMatching(3, symmetric=True), {}),
        (Rotation3D(staged=False), {}),
        (Rotation3D([5, 6, 7]), {"variant": "diag", "width": 32}),
    ],
)
def test_a_model_comes_back_with_the_same_task_and_answers(tmp_path, task, options):
    model, examples = QuAnt(task, seed=0, **options), task.generate(8, seed=0)
    train(model, examples, steps=2, seed=0)
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.task == model.task
    assert all(map(torch.equal, loaded.state_dict().values(), model.state_dict().values()))
    np.testing.assert_array_equal(
        *(each.predict(examples.instances, check=False) for each in (loaded, model))
    )


def test_a_custom_task_is_stored_unless_it_holds_code(tmp_path):
    plain, coded = (CustomTask(2, Bins([0, 0], [1, 2], 3), to_input=to_input) for to_input in (None, sorted))
    QuAnt(plain).save(tmp_path / "plain")
    assert load(tmp_path / "plain").task == plain
    QuAnt(coded).save(tmp_path / "coded")
    with pytest.raises(ValueError, match="task="):
        load(tmp_path / "coded")
    assert load_model(tmp_path / "coded", task=coded).task == coded
    with pytest.raises(ValueError, match="another task"):
        load(tmp_path / "coded", task=plain)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(b""), "damaged or is not"),
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged or is not"),
        (lambda path: path.write_bytes(b"PK\x03\x04 some zip file"), "damaged or is not"),
        (lambda path: path.write_bytes(path.read_bytes()[:-999] + bytes(999)), "checksum"),
        (
            lambda path: safetensors.torch.save_file({"w": torch.ones(1)}, path),
            "not a qiskit-qap quant-model",
        ),
        (lambda path: rewrite(path, format="qiskit-qap/quant-checkpoint"), "not a qiskit-qap quant-model"),
        (lambda path: rewrite(path, version="4"), "version 4.*Upgrade"),
        (lambda path: rewrite(path, version="one"), "no format version"),
        (lambda path: rewrite(path, settings="{}"), "checksum"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_named_as_such(saved, damage, cause):
    damage(saved)
    with pytest.raises(ValueError, match=cause):
        load(saved)


def test_a_missing_file_is_an_os_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent")
