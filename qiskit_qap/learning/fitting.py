"""``fit``: a circuit model's training, with validations and restarts."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from qiskit_qap.learning.examples import (
    EncodedProblems,
    Loss,
    batches,
    digest,
    hold_out,
    list_problems,
    make_examples,
)
from qiskit_qap.learning.history import FitResult, Validation, best_of, upgrade_checkpoint
from qiskit_qap.learning.objective import LOSSES, Objective
from qiskit_qap.models import CircuitModel
from qiskit_qap.problems import QAP
from qiskit_qap.support import Seed, check_count
from qiskit_qap.training.checkpoint import Checkpoint
from qiskit_qap.training.loop import TrainingLoop, cosine_decay
from qiskit_qap.training.processes import Processes

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

_LEARNING_RATES = {"supervised": 0.1, "label-free": 0.04}
_VALIDATIONS_PER_RESTART = 10
# Keeps the shots' random numbers apart from the batches'.
_BATCHES, _STEP_SHOTS, _VALIDATION_SHOTS = 1, 2, 3


def fit(
    model: CircuitModel,
    problems: Iterable[QAP],
    labels: Sequence[ArrayLike] | None = None,
    *,
    loss: Loss | None = None,
    validation: float | Iterable[QAP] = 0.1,
    validation_labels: Sequence[ArrayLike] | None = None,
    steps: int = 400,
    batch_size: int = 16,
    learning_rate: float | None = None,
    restarts: int = 1,
    backend: BackendV2 | None = None,
    seed: Seed = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    callback: Callable[[Validation], None] | None = None,
    **options: Any,
) -> FitResult:
    """Train ``model`` in place with Adam and a cosine decay, and keep the weights that validate best.

    After an error or Ctrl-C, too, the model has the best weights so far. Under ``torchrun`` the processes
    share each batch.

    Args:
        model: A circuit model.
        problems: Training problems, which may differ in size.
        labels: The right assignment for each problem. By default the optimum.
        loss: ``"supervised"`` is the paper's, and the default with labels. ``"label-free"`` rewards the
            probability of good permutations, and is MatchingQNN's default.
        validation: The share of ``problems`` to hold out, or other problems.
        validation_labels: The labels of those other problems.
        steps: The batches of each restart.
        batch_size: The problems in a batch.
        learning_rate: By default 0.1 for the supervised loss and 0.04 for the label-free one.
        restarts: How many runs. The first begins at the model's weights, the others at random ones.
        backend: ``None`` for the built-in simulator, or a Qiskit backend.
        seed: For the split, the batches, the restarts and the shots.
        checkpoint: A file that keeps the run's state. If it exists, the run resumes from it.
        progress: State the number of circuits first, then show a bar, on standard error.
        callback: Called with each validation.
        options: For the :class:`qiskit_qap.runtime.Executor`, such as ``shots`` and ``gradient``.

    >>> from qiskit_qap import MatchingQNN
    >>> from qiskit_qap.problems import random_problems
    >>> problems = random_problems("tsp", 4, 100, seed=0)
    >>> result = fit(MatchingQNN(blocks=4), problems, steps=30, seed=0, progress=False)
    >>> result.best.loss < result.history[0].loss
    True
    """
    loss = _choose_loss(model, loss, labels)
    rate = _LEARNING_RATES[loss] if learning_rate is None else learning_rate
    if not 0 < rate < math.inf:
        raise ValueError(f"learning_rate must be a positive number, not {rate!r}.")
    counts = {"steps": steps, "batch_size": batch_size, "restarts": restarts}
    counts = {name: check_count(name, value) for name, value in counts.items()}

    processes, rng = Processes(), np.random.default_rng(seed)
    state = processes.agree(Checkpoint.load(checkpoint, upgrade_checkpoint))
    resumed_seed = state.settings.get("seed") if state and seed is None else None
    run_seed = processes.agree(resumed_seed or int(rng.integers(2**53)))
    problems = list_problems(problems)
    if model.sense is None and not model.is_universal:
        model.sense = problems[0].sense
    training = make_examples(model, problems, labels, loss)
    if not isinstance(validation, Iterable):
        training, held_out = hold_out(training, validation, run_seed)
    elif (labels is None) == (validation_labels is None):
        held_out = make_examples(model, validation, validation_labels, loss)
    else:
        raise ValueError("Give labels for both the training and the validation problems, or for neither.")

    sizes = {group.size for group in training + held_out}
    weights = processes.agree(model.weights.tolist())
    settings = {
        "model": [
            model.family,
            model.options,
            len(model.weights),
            dict(model.circuit(min(sizes)).count_ops()),
        ],
        "problems": digest(training + held_out),
        "backend": _describe(backend) if backend is not None and checkpoint else None,
        **{name: options.get(name) for name in ("shots", "gradient")},
        **{
            "loss": loss,
            "learning_rate": float(rate),
            "seed": run_seed,
            "starting weights": weights,
            **counts,
        },
    }
    if state is None:
        starts = [weights, *(model.random_weights(rng).tolist() for _ in range(restarts - 1))]
        notes = {"starts": starts, "history": [], "finalists": [], "gradient": options.get("gradient")}
        state = processes.agree(Checkpoint(settings, notes=notes))
    elif weights in state.notes.get("finalists", ()):  # An interrupted run left them in the model.
        del settings["starting weights"]
    state.check(checkpoint, settings)

    options["gradient"] = state.notes["gradient"]
    objective, leads = Objective(model, sizes, loss, processes, backend, options), processes.rank == 0
    adam, path = partial(torch.optim.Adam, lr=rate, fused=True), checkpoint if leads else None
    loop = TrainingLoop(
        objective, steps, adam, cosine_decay(steps), restarts, state, path, backend is not None
    )
    run = _Fitting(loop, objective, training, held_out, callback)
    circuits, shots = run.cost()
    if progress and leads:
        precision = f"{shots:,} shots" if shots else "exact probabilities"
        print(f"Training takes {circuits:,} circuits, with {precision}.", file=sys.stderr)
    try:
        loop.run(run.loss, run.batches, run.observe, progress=progress and leads)
    finally:
        if run.history:
            model.weights = state.notes["finalists"][best_of(run.history).restart]
            model.size = min(sizes) if len(sizes) == 1 and not model.is_universal else model.size
    return FitResult(model.weights.copy(), best_of(run.history), run.history, circuits, shots)


@dataclass
class _Fitting:
    """What ``fit`` gives the loop. Its notes hold each restart's first weights and its best ones."""

    loop: TrainingLoop
    objective: Objective
    training: list[EncodedProblems]
    validation: list[EncodedProblems]
    callback: Callable[[Validation], None] | None

    def __post_init__(self) -> None:
        self._seed, self._notes = self.loop.state.settings["seed"], self.loop.state.notes

    @property
    def history(self) -> list[Validation]:
        return [Validation(**look) for look in self._notes["history"]]

    def cost(self) -> list[int]:
        """The circuits and shots of the whole run."""
        looks = self.loop.restarts * sum(map(self._validates_after, range(self.loop.steps + 1)))
        total = sum(looks * self.objective.cost(group, gradient=False) for group in self.validation)
        for restart in range(self.loop.restarts):
            total += sum(self.objective.cost(batch, gradient=True) for batch, _ in self.batches(restart, 0))
        return np.asarray(total).tolist()

    def batches(self, restart: int, first: int) -> Iterator[tuple[EncodedProblems, list[int]]]:
        """Each with the seed of its shots."""
        endless = batches(
            self.training, self.loop.state.settings["batch_size"], [self._seed, _BATCHES, restart]
        )
        for step, batch in islice(enumerate(endless), first, self.loop.steps):
            yield batch, [self._seed, _STEP_SHOTS, restart, step]

    def loss(self, seeded: tuple[EncodedProblems, list[int]]) -> torch.Tensor:
        self.objective.reseed(seeded[1])
        return self.objective(seeded[0])

    def observe(self, restart: int, step: int) -> None:
        if step == 0:
            self.objective.weights.data[:] = torch.tensor(self._notes["starts"][restart], dtype=torch.float64)
        if self._validates_after(step) and all(
            (restart, step) > (e.restart, e.step) for e in self.history[-1:]
        ):
            self._validate(restart, step)

    def _validates_after(self, step: int) -> bool:
        steps = self.loop.steps
        return step % max(10, math.ceil(steps / _VALIDATIONS_PER_RESTART)) == 0 or step == steps

    def _validate(self, restart: int, step: int) -> None:
        self.objective.reseed([self._seed, _VALIDATION_SHOTS, restart, step])
        loss, error = self.objective.validate(self.validation)
        earlier = [look for look in self.history if look.restart == restart]
        if all(loss < look.loss for look in earlier):
            self._notes["finalists"][restart:] = [self.objective.weights.tolist()]
        training_loss = fmean(self.loop.state.losses[earlier[-1].step - step :]) if earlier else None
        look = Validation(restart, step, loss, error, training_loss)
        self._notes["history"].append(dict(vars(look)))
        self.loop.save()
        if self.callback:
            self.callback(look)


def _choose_loss(model: CircuitModel, loss: Loss | None, labels: Sequence[ArrayLike] | None) -> Loss:
    if loss not in (None, *LOSSES):
        raise ValueError(f"loss must be 'supervised' or 'label-free', not {loss!r}.")
    if labels is None:
        return loss or model.default_loss
    if loss == "label-free":
        raise ValueError("The label-free loss would ignore the labels. Leave them out, or the loss.")
    return "supervised"


def _describe(backend: BackendV2) -> list[Any]:
    """Enough to tell the runs of a noise sweep apart."""
    noise = getattr(backend.options, "noise_model", None)
    errors = noise.to_dict()["errors"] if noise else []
    return [backend.name, *sorted({round(float(np.max(error["probabilities"])), 9) for error in errors})]
