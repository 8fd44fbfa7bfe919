"""QuAnt's training: its batches, its losses, and which checkpoint belongs to a run."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, TypeGuard
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qiskit_qap.gradient_descent.checkpoint import Checkpoint
from qiskit_qap.gradient_descent.loop import Diverged, TrainingLoop, cosine_decay, seeded_torch
from qiskit_qap.quant import losses
from qiskit_qap.quant.arrays import States
from qiskit_qap.quant.model import QuAnt, SamplerLike
from qiskit_qap.quant.model_files import CHECKPOINT, FilePath, checksum, read_tensors
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.quant.solver import SamplerError, Solver
from qiskit_qap.quant.tasks import Examples, Task
from qiskit_qap.quant.tasks.base import Inputs
from qiskit_qap.quant.tasks.stages import TurnTask
from qiskit_qap.support import Floats, Seed, holds_tensors

_WARM_UP_SHARE = 0.03
_VALIDATIONS = 10
# How many states beyond the right ones the solver finds, where several are right.
_RIVALS = 8
# Independent streams of random numbers.
_STATISTICS, _EPOCH = range(2)
# An interrupted model no longer has its starting weights, but may still go on with its own run.
_LAST_RUN: WeakKeyDictionary[QuAnt, dict[str, Any]] = WeakKeyDictionary()


def train(
    model: QuAnt,
    examples: Examples,
    *,
    validation: Examples | float = 0,
    sampler: SamplerLike | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    checkpoint: FilePath | None = None,
    callback: Callable[[int, int, float], None] | None = None,
    progress: bool = False,
    seed: Seed = None,
) -> Floats:
    """Train ``model`` in place. Settings that are left out come from ``model.task.recipe``.

    Args:
        model: A new model, or a trained one to refine.
        examples: The training set. Where it has several right answers, the QUBO learns to hold them all.
        validation: Further examples, or the share of ``examples`` to hold out. They are rated ten times, the
            model ends with the weights that did best, and ``model.validations`` lists the steps and scores.
        sampler: What minimises the QUBOs, instead of the model's own. QPU calls are announced first.
        steps: The number of batches.
        epochs: The number of passes over the examples, instead of ``steps``.
        batch_size: The examples in a step.
        learning_rate: Adam's learning rate.
        checkpoint: A file that is written every few seconds, and when the sampler fails. If it exists, the
            run goes on from there, and ends with the weights that it would have reached undisturbed. It
            takes the interrupted model itself, or one with the same starting weights.
        callback: Called after each step with the steps done, the total and the loss.
        progress: Whether to show a bar on standard error.
        seed: For the order of the examples, their augmentation and the sampler.

    Returns:
        The loss of each step.

    Raises:
        ValueError: If a setting or an example is invalid, or the checkpoint is another run's.
        RunError: If the sampler fails or the training diverges.
    """
    recipe = model.task.recipe.override(
        steps=steps, epochs=epochs, batch_size=batch_size, learning_rate=learning_rate
    )
    task, solver = model.task, model.solver_for(sampler)
    examples, held_out = hold_out(examples, validation)
    if examples.several and task.published:
        raise ValueError("The published preset learns one answer. Sets of answers need the default preset.")
    inputs = task.prepare(examples.instances)
    total, size = recipe.schedule(len(inputs))
    judge = _Judge(model, solver, held_out, total) if held_out else None
    state = _resume(checkpoint, model, recipe, [inputs, _labels(task, examples)], judge, seed)
    key, resumed, published = state.settings["seed"], len(state.losses), task.published
    if not (resumed or published or model.steps):
        _standardise(model, task.augment(inputs, examples.answers, _stream(key, _STATISTICS))[0])
    betas = (0.9, 0.999 if published else 0.98)  # A short memory keeps the high rate stable.
    adam = partial(torch.optim.Adam, lr=recipe.learning_rate, betas=betas, fused=True)
    decay = None if published else cosine_decay(total, warm_up=_WARM_UP_SHARE)
    loop = TrainingLoop(model, total, adam, decay, state=state, path=checkpoint)

    def report(restart: int, step: int) -> None:
        if judge:
            judge.look(state, step)
        if callback and step > resumed:
            callback(step, total, state.losses[-1])

    model.announce(solver, qubos_ahead(model, total, size, held_out, state), "Training")
    with _one_thread() if model.backbone is None else nullcontext(), _saved_on_failure(loop):
        model.train()
        loop.run(
            lambda batch: _loss(model, recipe, solver, batch[0], batch[1], key, len(state.losses)),
            lambda restart, first: _batches(task, inputs, examples, size, key, first),
            report,
            progress=progress,
        )
    if judge:
        loop.save()
        model.load_state_dict(state.notes["best weights"])
    model.validations = [tuple(each) for each in state.notes["validations"]] if judge else []
    return np.array(state.losses)


def hold_out(examples: Examples, validation: Examples | float) -> tuple[Examples, Examples | None]:
    """The examples to train on, and those to validate on if any."""
    if isinstance(validation, Examples):
        return examples, validation
    return examples.split(validation, seed=0) if validation else (examples, None)


def qubos_ahead(
    model: QuAnt, total: int, size: int, validation: Examples | None, state: Checkpoint | None
) -> list[int]:
    """The sizes of the batches of QUBOs that are left of a run of ``total`` steps on batches of ``size``."""
    state = state or Checkpoint()
    counts = [size] * (total - len(state.losses))
    if validation:
        looks = len(_validation_steps(total)) - len(state.notes.get("validations", []))
        counts += model.qubo_counts(len(validation), _answers_sought(model.task, validation)) * looks
    return counts


def _validation_steps(total: int) -> set[int]:
    return {math.ceil(total * look / _VALIDATIONS) for look in range(1, _VALIDATIONS + 1)}


def _answers_sought(task: Task, examples: Examples) -> int:
    """A QUBO learns to hold all right answers, and stages learn to reach one."""
    return examples.answers.shape[1] if examples.several and not _is_staged(task) else 1


def _is_staged(task: Task) -> TypeGuard[TurnTask]:
    return isinstance(task, TurnTask) and task.staged


class _Judge:
    """Rates the model on the validation examples, and keeps the best weights in the run's state."""

    def __init__(self, model: QuAnt, solver: Solver, examples: Examples, total: int) -> None:
        self._model, self._solver, self._examples = model, solver, examples
        self._steps, self._count = _validation_steps(total), _answers_sought(model.task, examples)
        self.arrays = [model.task.prepare(examples.instances), _labels(model.task, examples)]

    def look(self, state: Checkpoint, step: int) -> None:
        model, history = self._model, state.notes.setdefault("validations", [])
        if step not in self._steps or step in dict(history):
            return
        found = model.answer(self.arrays[0], self._count, self._solver, state.settings["seed"])
        several = self._count > 1
        score = model.task.rate(found if several else found[:, 0], self._examples, several=several)
        sign = 1 if model.task.metric == "accuracy" else -1
        if all(sign * score >= sign * earlier for _, earlier in history):
            state.notes["best weights"] = {name: each.clone() for name, each in model.state_dict().items()}
        history.append([step, score])


def read_checkpoint(path: FilePath | None) -> Checkpoint | None:
    """The checkpoint at ``path``, if there is one. A ``quant-checkpoint`` file of version 1 is upgraded."""
    if path is None or not Path(path).exists() or not holds_tensors(path):
        return Checkpoint.load(path)
    old, tensors = read_tensors(path, CHECKPOINT)
    settings = {"data or settings": old["identity"], "starting weights": old["start"], "seed": old["key"]}
    state = Checkpoint(settings, tensors.pop("losses").tolist())
    for name, tensor in tensors.items():
        match name.split("/"):
            case ["model", weight]:
                state.weights[weight] = tensor
            case ["adam", index, moment]:
                state.moments.setdefault(int(index), {})[moment] = tensor
    return state


def _resume(
    path: FilePath | None, model: QuAnt, recipe: Recipe, data: list[NDArray], judge: _Judge | None, seed: Seed
) -> Checkpoint:
    """The state in the file, if it has taken a step, or else that of a new run."""
    settings: dict[str, Any] = {"seed": int(np.random.default_rng(seed).integers(2**63))}
    if path is None:
        return Checkpoint(settings)
    digest = hashlib.sha256(json.dumps([model.settings, repr(recipe)]).encode())
    for array in (model.mask.numpy(), *data, *(judge.arrays if judge else ())):
        digest.update(array.tobytes())
    settings |= {"data or settings": digest.hexdigest(), "starting weights": checksum("", model.state_dict())}
    state = read_checkpoint(path)
    if state is None or (not state.losses and state.settings.keys() == settings.keys()):
        state = Checkpoint(settings)
    waived = {"seed": seed is None, "starting weights": _LAST_RUN.get(model) == state.settings}
    state.check(path, {name: value for name, value in settings.items() if not waived.get(name)})
    _LAST_RUN[model] = state.settings
    return state


def _labels(task: Task, examples: Examples) -> NDArray:
    """The checked answers: their codes, unless stages make the codes."""
    if _is_staged(task):
        return task.checked(examples.answers, examples.several)
    return _codes(task, examples.answers, examples.several)


def _codes(task: Task, answers: NDArray, several: bool) -> States:
    if not several:
        return task.encoding.encode(answers)
    return task.encoding.encode(answers.reshape(-1, *answers.shape[2:])).reshape(*answers.shape[:2], -1)


def _stream(key: int, purpose: int, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([key, purpose, index])


def _standardise(model: QuAnt, inputs: Inputs) -> None:
    spread = inputs.std(axis=0, dtype=np.float64)
    constant = spread <= 1e-6 * np.abs(inputs).max(axis=0)
    model.centre.copy_(torch.from_numpy(inputs.mean(axis=0, dtype=np.float64)))
    model.spread.copy_(torch.from_numpy(np.where(constant, 1, spread)))


def _batches(
    task: Task, inputs: NDArray, examples: Examples, size: int, key: int, step: int
) -> Iterator[tuple[Tensor, States]]:
    """Endless batches, from ``step`` on."""
    per_epoch, answers = len(inputs) // size, examples.answers
    for epoch in count(step // per_epoch):
        rng = _stream(key, _EPOCH, epoch)
        varied, labels = (inputs, answers) if task.published else task.augment(inputs, answers, rng)
        truth = _codes(task, labels, examples.several and not _is_staged(task))
        order = rng.permutation(len(inputs))
        for rows in order[: per_epoch * size].reshape(per_epoch, size)[max(step - epoch * per_epoch, 0) :]:
            yield torch.from_numpy(varied[rows]), truth[rows]


def _loss(
    model: QuAnt, recipe: Recipe, solver: Solver, inputs: Tensor, truth: States, key: int, done: int
) -> Tensor:
    # A backbone may draw random numbers, as dropout does, and a resumed run must draw the same.
    with nullcontext() if model.backbone is None else seeded_torch(key + done):
        output, layer_outputs = model.with_layer_outputs(inputs.to(model.centre.dtype))
    values = output.detach().numpy()
    if not math.isfinite(values.sum()):
        raise Diverged(done + 1)
    found = None
    if model.variant != "pure":
        wanted = 2 if truth.ndim == 2 else truth.shape[1] + _RIVALS
        found = solver.solve(values, count=wanted, mask=model.mask.numpy(), seed=key + done)
    model.steps += 1
    if model.task.published:
        return _published_loss(output, truth, found, recipe) + recipe.mlp_weight * losses.mlp_loss(
            layer_outputs
        )
    return _default_loss(output, truth, found, recipe, model.task.encoding.field)


def _published_loss(output: Tensor, truth: States, found: States | None, recipe: Recipe) -> Tensor:
    if found is None:
        return losses.pure_loss(output, truth)
    uniqueness = losses.uniqueness_loss(output, truth, losses.second_lowest(output, found))
    return losses.accuracy_loss(output, truth, found[:, 0]) + recipe.uniqueness_weight * uniqueness


def _default_loss(output: Tensor, truth: States, found: States | None, recipe: Recipe, field: int) -> Tensor:
    if truth.ndim == 3 and found is not None:
        return losses.set_loss(output, truth, found, recipe.sharpness)
    if found is None:
        # Bits that are chosen one by one would mix the answers of a set, so Pure learns its smallest code.
        first = truth if truth.ndim == 2 else np.array([min(codes) for codes in truth.tolist()])
        return losses.pure_loss(output, first, recipe.sharpness)
    margin = losses.margin_loss(output, truth, found, recipe.sharpness)
    return losses.softmax_loss(output, truth, field, recipe.sharpness) + recipe.margin_weight * margin


@contextmanager
def _one_thread() -> Iterator[None]:
    """The matrices are so small that more threads only wait for each other, and would change the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _saved_on_failure(loop: TrainingLoop) -> Iterator[None]:
    """A sampler fails before its step changes anything, so the state is whole. An interrupt's may not be."""
    try:
        yield
    except SamplerError as error:
        if loop.path is None:
            raise
        loop.save()
        raise SamplerError(
            f"{error}\nThe first {len(loop.state.losses):,} steps are saved in {loop.path}. "
            "Repeat the run to go on."
        ) from error
    except Diverged:
        if loop.path:
            # It could only diverge again, and would block a run at a lower rate.
            Path(loop.path).unlink(missing_ok=True)
        raise
