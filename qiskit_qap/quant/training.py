"""QuAnt's training: its batches, the loss of each, and its validation."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import count
from typing import Any, TypeGuard

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from qiskit_qap.gradient_descent.checkpoint import Checkpoint
from qiskit_qap.gradient_descent.loop import Diverged, TrainingLoop, cosine_decay, load_weights, seeded_torch
from qiskit_qap.quant import checkpoints, losses
from qiskit_qap.quant.arrays import States
from qiskit_qap.quant.encodings import OneHot
from qiskit_qap.quant.model import QuAnt
from qiskit_qap.quant.model_files import FilePath
from qiskit_qap.quant.networks import SharedCouplings
from qiskit_qap.quant.prediction import qubo_counts, unchecked_answers
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.quant.solver import EXACT_BITS, SamplerLike, Solver
from qiskit_qap.quant.tasks import Examples, Task
from qiskit_qap.quant.tasks.base import Inputs
from qiskit_qap.quant.tasks.stages import RotationTask
from qiskit_qap.support import Floats, Seed

_WARM_UP_SHARE = 0.03
_VALIDATIONS = 10
# After this share of the steps, weak shared couplings are dropped, and the others grow without a penalty.
_PRUNING_SHARE = 0.6
# How many states beyond the right ones the solver finds, where several are right.
_RIVALS = 8
# These numbers join the seed, so that the inputs' statistics and the epochs have streams of their own.
_STATISTICS, _EPOCH = range(2)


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
    progress: bool | None = None,
    seed: Seed = None,
) -> Floats:
    """Train ``model`` in place. Settings that are left out come from ``model.task.recipe``.

    Args:
        model: A new model, or a trained one to refine.
        examples: The training set. Where it has several right answers, the QUBO learns to hold them all.
        validation: Further examples, or the share of ``examples`` to hold out. They are rated ten times, the
            model ends with the weights that did best, and ``model.validations`` lists the steps and scores.
        sampler: What minimises the QUBOs, instead of the model's own. QPU calls are announced first.
            With more than 24 bits, or couplings that scale, no sampler takes part unless this names one.
        steps: The number of batches.
        epochs: The number of passes over the examples, instead of ``steps``.
        batch_size: The examples in a step.
        learning_rate: Adam's learning rate.
        checkpoint: A file that is written every few seconds, and when the sampler fails. If it exists, the
            run goes on from there, and ends with the weights that it would have reached undisturbed. It
            takes the interrupted model itself, or one with the same starting weights.
        callback: Called after each step with the steps done, the total and the loss.
        progress: Whether to show it on standard error. By default, a run that takes a while shows it.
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
    examples, held_out = split_validation(examples, validation)
    if examples.several and task.published:
        raise ValueError("The published preset learns one answer. Sets of answers need the default preset.")
    inputs, labels = task.prepare(examples.instances), _labels(task, examples)
    total, size = recipe.schedule(len(inputs))
    pruning = math.ceil(total * _PRUNING_SHARE) if model.couplings == "shared" else 0
    state = checkpoints.load(checkpoint) or Checkpoint()
    run_seed = int(np.random.default_rng(seed).integers(2**63))
    run_seed = state.settings.get("seed", run_seed) if seed is None else run_seed
    validator = _Validator(model, solver, held_out, total, pruning) if held_out else None
    # The default preset's shorter memory of the gradients keeps its high rate stable.
    betas = (0.9, 0.999 if task.published else 0.98)
    adam = partial(torch.optim.Adam, lr=recipe.learning_rate, betas=betas, fused=True)
    decay = None if task.published else cosine_decay(total, warm_up=_WARM_UP_SHARE)
    loop = TrainingLoop(model, total, adam, decay, state=state, path=checkpoint)
    batches = partial(_batches, task, inputs, examples, size, run_seed)
    if checkpoint is not None:
        validated = validator.behaviour() if validator else None
        checkpoints.claim(checkpoint, loop, model, recipe, run_seed, [inputs, labels], validated, batches(0))
    resumed = len(state.losses)
    if model.standardises and not (resumed or task.published or model.steps):
        rng = np.random.default_rng([run_seed, _STATISTICS, 0])
        _standardise(model, task.augment(inputs, examples.answers, rng)[0])

    # The published loss and that on sets need the lowest states. For a small QUBO, they cost little anyway.
    needs_states = task.published or examples.several or len(model.mask) <= EXACT_BITS
    solves = sampler is not None or (needs_states and not model.scalable)
    step_solver = solver if solves and model.variant != "pure" else None
    if model.scalable:
        truth = torch.from_numpy(labels.reshape(len(inputs), -1, len(model.mask))[:, 0] > 0)

    def loss(batch: tuple[Tensor, States]) -> Tensor:
        value = _loss(model, recipe, step_solver, *batch, len(inputs), run_seed, len(state.losses))
        model.steps += 1
        return value

    def between_steps(restart: int, step: int) -> None:
        if isinstance(model.scalable, SharedCouplings):
            # Fine tuning keeps to the couplings that there are, and so to their embedding.
            if step == 0 and not solves:
                model.scalable.regrow()
            if step == pruning:
                model.scalable.prune(truth)
        # The one-hot penalties must follow the weights wherever QUBOs are solved.
        if model.scalable and step in ({0, *_validation_steps(total)} if solves or validator else {total}):
            model.scalable.calibrate(model.standardised(torch.from_numpy(inputs)), truth, size)
        if validator:
            validator.rate(state, step, run_seed)
        if callback and step > resumed:
            callback(step, total, state.losses[-1])

    solver.announce(model.coupled, qubos_ahead(model, total, size * solves, held_out, state), "Training")
    with _one_thread() if model.backbone is None else nullcontext(), checkpoints.saved_on_failure(loop):
        model.train()
        loop.run(loss, lambda restart, first: batches(first), between_steps, progress=progress)
    if validator:
        loop.save()
        load_weights(model, state.notes["best weights"])
    model.validations = list(map(tuple, state.notes.get("validations", ())))
    return np.array(state.losses)


def split_validation(examples: Examples, validation: Examples | float) -> tuple[Examples, Examples | None]:
    """The examples to train on, and those to validate on if any."""
    if isinstance(validation, Examples):
        return examples, validation
    return examples.split(validation, seed=0) if validation else (examples, None)


def qubos_ahead(
    model: QuAnt, total: int, size: int, validation: Examples | None, state: Checkpoint | None
) -> list[int]:
    """The batches of QUBOs that are left of a run of ``total`` steps, each of which solves ``size``."""
    state = state or Checkpoint()
    counts = [size] * (total - len(state.losses)) if size else []
    if validation:
        left = len(_validation_steps(total)) - len(state.notes.get("validations", []))
        counts += qubo_counts(model, len(validation), _answers_sought(model.task, validation)) * left
    return counts


def _validation_steps(total: int) -> set[int]:
    return {math.ceil(total * part / _VALIDATIONS) for part in range(1, _VALIDATIONS + 1)}


def _answers_sought(task: Task, examples: Examples) -> int:
    """How many answers a validation asks for. A QUBO learns to hold all, and stages to reach one."""
    return examples.answers.shape[1] if examples.several and not _is_staged(task) else 1


def _is_staged(task: Task) -> TypeGuard[RotationTask]:
    return isinstance(task, RotationTask) and task.staged


class _Validator:
    """Rates the model on the validation examples, and keeps the best weights in the run's state."""

    def __init__(self, model: QuAnt, solver: Solver, examples: Examples, total: int, first: int) -> None:
        """Weights from before the step ``first`` are rated, but make way for the later ones."""
        self._model, self._solver, self._examples, self._first = model, solver, examples, first
        self._steps, self._count = _validation_steps(total), _answers_sought(model.task, examples)
        self._arrays = [model.task.prepare(examples.instances), _labels(model.task, examples)]

    def behaviour(self) -> list[Any]:
        """The examples, and the task's score for answers that are off by one example."""
        task, examples = self._model.task, self._examples
        shifted = np.roll(examples.answers, 1, axis=0)
        return [*self._arrays, task.metric, task.rate(shifted, examples, several=examples.several)]

    def rate(self, state: Checkpoint, step: int, seed: int) -> None:
        """Rate the model if that is due at this step."""
        model, history = self._model, state.notes.setdefault("validations", [])
        if step not in self._steps or step in dict(history):
            return
        found = unchecked_answers(model, self._arrays[0], self._count, self._solver, seed)
        several = self._count > 1
        score = model.task.rate(found if several else found[:, 0], self._examples, several=several)
        sign = 1 if model.task.metric == "accuracy" else -1
        if all(sign * score >= sign * earlier for at, earlier in history if at >= self._first):
            state.notes["best weights"] = {name: each.clone() for name, each in model.state_dict().items()}
        history.append([step, score])


def _labels(task: Task, examples: Examples) -> NDArray:
    """The checked answers, as codes. A staged task makes new codes in each epoch, so it keeps the answers."""
    if _is_staged(task):
        return task.checked(examples.answers, examples.several)
    return _codes(task, examples.answers, examples.several)


def _codes(task: Task, answers: NDArray, several: bool) -> States:
    if not several:
        return task.encoding.encode(answers)
    return task.encoding.encode(answers.reshape(-1, *answers.shape[2:])).reshape(*answers.shape[:2], -1)


def _standardise(model: QuAnt, inputs: Inputs) -> None:
    spread = inputs.std(axis=0, dtype=np.float64)
    constant = spread <= 1e-6 * np.abs(inputs).max(axis=0)
    model.centre.copy_(torch.from_numpy(inputs.mean(axis=0, dtype=np.float64)))
    model.spread.copy_(torch.from_numpy(np.where(constant, 1, spread)))


def _batches(
    task: Task, inputs: NDArray, examples: Examples, size: int, seed: int, step: int
) -> Iterator[tuple[Tensor, States]]:
    """Endless batches, from ``step`` on."""
    per_epoch, answers = len(inputs) // size, examples.answers
    for epoch in count(step // per_epoch):
        rng = np.random.default_rng([seed, _EPOCH, epoch])
        varied, labels = (inputs, answers) if task.published else task.augment(inputs, answers, rng)
        truth = _codes(task, labels, examples.several and not _is_staged(task))
        order = rng.permutation(len(inputs))
        for rows in order[: per_epoch * size].reshape(per_epoch, size)[max(step - epoch * per_epoch, 0) :]:
            yield torch.from_numpy(varied[rows]), truth[rows]


def _loss(
    model: QuAnt,
    recipe: Recipe,
    solver: Solver | None,
    inputs: Tensor,
    truth: States,
    examples: int,
    seed: int,
    done: int,
) -> Tensor:
    """The loss of a batch, from a training set of so many ``examples``, after ``done`` steps."""
    # Hidden fields are drawn at random, as a backbone's dropout is, and a resumed run must draw the same.
    with seeded_torch(seed + done) if model.scalable or model.backbone is not None else nullcontext():
        if model.scalable:
            # The right answers of a set take turns.
            truth = truth if truth.ndim == 2 else truth[:, done % truth.shape[1]].copy()
            likelihood = model.scalable.loss(model.standardised(inputs), truth, examples)
            if solver is None:
                return likelihood
        output, layers = model.with_layer_outputs(inputs)
    values = output.detach().numpy()
    if not math.isfinite(values.sum()):
        raise Diverged(done + 1)
    wanted = 2 if truth.ndim == 2 else truth.shape[1] + _RIVALS
    found = solver.solve(values, count=wanted, mask=model.coupled, seed=seed + done) if solver else None
    if model.scalable and found is not None:
        return likelihood + recipe.margin_weight * losses.margin_loss(output, truth, found, 1.0)
    if model.task.published:
        return _published_loss(output, truth, found, recipe) + recipe.mlp_weight * losses.mlp_loss(layers)
    # An MLP that writes the whole QUBO learns the one-hot rule itself, from flips of single bits.
    code = model.task.encoding
    return _default_loss(output, truth, found, recipe, 1 if isinstance(code, OneHot) else code.field)


def _published_loss(output: Tensor, truth: States, found: States | None, recipe: Recipe) -> Tensor:
    if found is None:
        return losses.pure_loss(output, truth)
    uniqueness = losses.uniqueness_loss(output, truth, losses.second_lowest(output, found))
    return losses.accuracy_loss(output, truth, found[:, 0]) + recipe.uniqueness_weight * uniqueness


def _default_loss(output: Tensor, truth: States, found: States | None, recipe: Recipe, field: int) -> Tensor:
    if truth.ndim == 3 and found is not None:
        return losses.set_loss(output, truth, found, recipe.sharpness)
    if output.ndim == 2:
        # Bits that are chosen one by one would mix the answers of a set, so Pure learns its smallest code.
        first = truth if truth.ndim == 2 else np.array([min(codes) for codes in truth.tolist()])
        return losses.pure_loss(output, first, recipe.sharpness)
    margin = 0 if found is None else losses.margin_loss(output, truth, found, recipe.sharpness)
    return losses.softmax_loss(output, truth, field, recipe.sharpness) + recipe.margin_weight * margin


@contextmanager
def _one_thread() -> Iterator[None]:
    """Run torch on one thread: on the MLP's small matrices, more are slower and change the rounding."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
