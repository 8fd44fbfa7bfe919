from collections import OrderedDict

import dimod
import numpy as np
import pytest
import torch

from qiskit_qap.gradient_descent.checkpoint import Checkpoint
from qiskit_qap.quant import (
    Bins,
    BitString,
    CustomTask,
    Examples,
    GraphMatching,
    QuAnt,
    Registration2D,
    Rotation3D,
    SamplerError,
    train,
)
from qiskit_qap.quant.annealing import Annealer, SamplerSolver, mock_qpu
from qiskit_qap.support import RunError

TASK = GraphMatching(3)
EXAMPLES = TASK.generate(20, seed=0)
SHORT = {"steps": 12, "batch_size": 4, "seed": 1}


def small_model(**options):
    return QuAnt(TASK, layers=3, width=32, seed=0, **options)


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


class Flaky(dimod.RandomSampler):
    """Its samples depend on its seed alone, and it goes offline after some calls."""

    def __init__(self, calls):
        super().__init__()
        self.parameters, self.calls = {"num_reads": [], "seed": []}, calls

    def sample(self, bqm, **parameters):
        self.calls -= 1
        if self.calls < 0:
            raise ConnectionError("solver offline")
        return super().sample(bqm, **parameters)


@pytest.mark.parametrize(
    ("task", "limit"), [(Registration2D(staged=False), 1), (Rotation3D(staged=False), 4)]
)
def test_one_stage_learns_far_beyond_a_constant_guess(task, limit):
    model, test = QuAnt(task, seed=0), task.generate(100, seed=1)
    train(model, task.generate(2000, seed=0), steps=500, batch_size=64, seed=0)
    assert (
        model.evaluate(test) < limit < task.score(0 * test.answers + test.answers.mean(0), test.answers) / 3
    )


@pytest.mark.parametrize("variant", ["qubo", "diag", "pure"])
@pytest.mark.parametrize("preset", ["default", "published"])
def test_every_variant_learns_under_both_presets(preset, variant):
    model = small_model(preset=preset, variant=variant)
    train(model, TASK.generate(1000, noise=0, seed=0), steps=200, batch_size=64, learning_rate=3e-3, seed=0)
    assert model.evaluate(TASK.generate(100, noise=0, seed=1)) > 0.7  # A guess gets 1/6.


def test_a_custom_task_needs_only_an_input_and_an_encoding():
    numbers = np.random.default_rng(0).uniform(-1, 1, (1200, 3))
    training, test = Examples(numbers, numbers > 0).split(0.2, seed=0)
    model = QuAnt(CustomTask(3, BitString(3)), layers=3, width=32, seed=0)
    train(model, training, steps=150, seed=0)
    assert model.evaluate(test) > 0.9


def test_a_constant_input_is_harmless():
    inputs = np.c_[np.linspace(0, 1, 64), np.full(64, 0.1)]
    model = QuAnt(CustomTask(2, Bins(0, 1, 3)), layers=3, width=32, seed=0)
    train(model, Examples(inputs, inputs[:, 0]), steps=150, seed=0)
    assert model.evaluate(Examples(np.add(inputs, [0, 1e-6]), inputs[:, 0])) < 0.06


def test_epochs_count_whole_batches_and_the_callback_sees_every_step():
    seen = []
    losses = train(small_model(), EXAMPLES, epochs=2, batch_size=6, callback=lambda *step: seen.append(step))
    assert seen == [(index + 1, 6, loss) for index, loss in enumerate(losses)]


@pytest.mark.parametrize("preset", ["default", "published"])
def test_a_failing_sampler_leaves_a_checkpoint_that_resumes_to_the_same_weights(tmp_path, preset):
    undisturbed, path = small_model(preset=preset), tmp_path / "run.checkpoint"
    losses = train(undisturbed, EXAMPLES, sampler=Flaky(48), **SHORT)
    with pytest.raises(SamplerError, match=r"(?s)solver offline.*first 7 steps are saved"):
        train(small_model(preset=preset), EXAMPLES, sampler=Flaky(30), checkpoint=path, **SHORT)
    resumed, sampler = small_model(preset=preset), Flaky(20)
    np.testing.assert_array_equal(train(resumed, EXAMPLES, sampler=sampler, checkpoint=path, **SHORT), losses)
    assert same_weights(resumed, undisturbed)
    assert sampler.calls == 0


@pytest.mark.parametrize("stop", [1, 5, 12])
def test_a_run_stopped_in_the_middle_of_an_update_resumes_to_the_same_weights(tmp_path, monkeypatch, stop):
    undisturbed, model, path = small_model(), small_model(), tmp_path / "run.checkpoint"
    train(undisturbed, EXAMPLES, **SHORT)
    step = torch.optim.Adam.step

    def interrupted(optimiser, closure):
        loss = step(optimiser, closure)
        if model.steps == stop:
            raise KeyboardInterrupt
        return loss

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("qiskit_qap.gradient_descent.loop.SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(torch.optim.Adam, "step", interrupted)
        train(model, EXAMPLES, checkpoint=path, **SHORT)
    assert (len(Checkpoint.load(path).losses) if path.exists() else 0) == stop - 1
    model = small_model()
    train(model, EXAMPLES, checkpoint=path, **SHORT)
    assert same_weights(model, undisturbed)


@pytest.mark.parametrize("change", [{"seed": 2}, {"steps": 13}, {"examples": TASK.generate(20, seed=1)}])
def test_the_checkpoint_of_another_run_is_refused_and_kept(tmp_path, change):
    path = tmp_path / "run.checkpoint"
    train(small_model(), EXAMPLES, checkpoint=path, **SHORT)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"differs in: (seed|steps|examples)\."):
        train(small_model(), **{"examples": EXAMPLES, **SHORT, **change}, checkpoint=path)
    assert path.read_bytes() == before


def test_a_checkpoint_takes_the_interrupted_model_but_none_with_other_starting_weights(tmp_path):
    undisturbed, model, path = small_model(), small_model(), tmp_path / "run.checkpoint"
    train(undisturbed, EXAMPLES, sampler=Flaky(48), **SHORT)
    for _ in range(2):
        with pytest.raises(SamplerError):
            train(model, EXAMPLES, sampler=Flaky(10), checkpoint=path, **SHORT)
    with pytest.raises(ValueError, match="differs in: starting weights"):
        train(QuAnt(TASK, layers=3, width=32, seed=5), EXAMPLES, checkpoint=path, **SHORT)
    fresh = small_model()
    train(fresh, EXAMPLES, sampler=Flaky(32), checkpoint=path, **SHORT)
    assert same_weights(fresh, undisturbed)


def test_a_backbone_is_judged_by_what_it_does_and_is_not_disturbed(tmp_path):
    def run(path, activation=torch.nn.Tanh, dropout=0.1, name="layer"):
        torch.manual_seed(0)
        bits = TASK.encoding.bits
        layers = [torch.nn.Linear(TASK.input_size, bits**2), torch.nn.BatchNorm1d(bits**2)]
        layers += [activation(), torch.nn.Dropout(dropout)]
        backbone = torch.nn.Sequential(OrderedDict((f"{name}{k}", each) for k, each in enumerate(layers)))
        train(model := QuAnt(TASK, backbone=backbone), EXAMPLES, validation=0.2, checkpoint=path, **SHORT)
        return model

    plain, path = run(None), tmp_path / "run"
    assert same_weights(run(path), plain) and same_weights(run(path, name="renamed"), plain)
    for change in ({"activation": torch.nn.ReLU}, {"dropout": 0.3}):
        with pytest.raises(ValueError, match="differs in: network"):
            run(path, **change)


def test_rounded_examples_resume_and_another_augmentation_does_not(tmp_path, monkeypatch):
    numbers = np.random.default_rng(0).uniform(-1, 1, (20, 3))

    def run(inputs):
        model = QuAnt(CustomTask(3, BitString(3)), seed=0)
        return train(model, Examples(inputs, numbers > 0), checkpoint=tmp_path / "run", **SHORT).tolist()

    assert run(numbers) == run(numbers * (1 + 2e-7))
    with pytest.raises(ValueError, match="differs in: examples"):
        run(numbers + 0.01)
    monkeypatch.setattr(CustomTask, "augment", lambda self, inputs, answers, rng: (2 * inputs, answers))
    with pytest.raises(ValueError, match="differs in: augmentation"):
        run(numbers)


def test_divergence_is_reported_and_leaves_no_checkpoint(tmp_path):
    with pytest.raises(RunError, match="diverged"):
        train(small_model(), EXAMPLES, learning_rate=1e30, checkpoint=tmp_path / "run", **SHORT)
    assert not list(tmp_path.iterdir())


def test_training_through_the_mock_qpu_lowers_the_loss_in_the_announced_calls(capsys):
    task, annealer = GraphMatching(4), Annealer(mock_qpu("chimera"), reads=4)
    model = QuAnt(task, mask="chimera", sampler=annealer, seed=0)
    announced = []
    losses = train(
        model,
        task.generate(2000, seed=0),
        steps=50,
        batch_size=141,
        callback=lambda *_: announced.append(capsys.readouterr().err),
        seed=0,
    )
    assert announced[0] == "Training will make 50 QPU calls (mock QPU, chimera).\n"
    assert annealer.calls == 50
    assert losses[-5:].mean() < 0.6 * losses[:5].mean()


def test_dimods_exact_solver_trains_just_as_exhaustive_search_does():
    solver = SamplerSolver(dimod.ExactSolver())
    model, exact = small_model(preset="published"), small_model(preset="published")
    losses = train(model, EXAMPLES, sampler=solver, **SHORT)
    np.testing.assert_allclose(losses, train(exact, EXAMPLES, **SHORT), rtol=1e-5)
    assert solver.calls == 48


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"steps": 1, "epochs": 1}, "not both"),
        ({"learning_rate": 0}, "rate"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_bad_settings_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        train(small_model(), EXAMPLES, **options)
