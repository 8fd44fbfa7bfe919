"""``fit``: a circuit model's training, with validations and restarts."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import torch

from qiskit_qap.circuits.readout import Output
from qiskit_qap.gradient_descent.checkpoint import Checkpoint
from qiskit_qap.gradient_descent.loop import MakeOptimizer, MakeScheduler, Step, TrainingLoop, cosine_decay
from qiskit_qap.gradient_descent.processes import Processes
from qiskit_qap.learning import released_checkpoints
from qiskit_qap.learning.examples import Labels, hold_out, list_problems, make_examples
from qiskit_qap.learning.losses import cvar_loss, expected_loss, label_free_loss, miss_loss, supervised_loss
from qiskit_qap.learning.resuming import claim_checkpoint
from qiskit_qap.learning.trainer import FitResult, Loss, Trainer, Validation
from qiskit_qap.models import CircuitModel
from qiskit_qap.problems import QAP
from qiskit_qap.runtime import traits_of
from qiskit_qap.support import Seed, announce_wait, check_count
from qiskit_qap.support.tasks import CHECKPOINT_FOLDER

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

_LOSSES: dict[str, Loss] = {
    "supervised": supervised_loss,
    "label-free": label_free_loss,
    "expected": expected_loss,
    "cvar": cvar_loss,
    "miss": miss_loss,
}
# The miss loss counts more shots under gate noise, where the probabilities already include the shots that
# errors spoil, and leave out those that a decoder would repair.
_SHOTS_UNDER_GATE_NOISE = 32
_LEARNING_RATES = {"marginals": 0.1, "permutations": 0.04}
# With validation=0, so many batches of each size show how the training goes.
_WATCHED_BATCHES = 4


def fit(
    model: CircuitModel,
    problems: Iterable[QAP],
    labels: Labels | None = None,
    *,
    loss: str | Loss | None = None,
    output: Output | None = None,
    validation: float | Iterable[QAP] = 0.1,
    validation_labels: Labels | None = None,
    steps: int = 400,
    batch_size: int = 16,
    learning_rate: float | None = None,
    optimizer: MakeOptimizer | None = None,
    scheduler: MakeScheduler | Literal["cosine"] | None = "cosine",
    restarts: int = 1,
    backend: BackendV2 | None = None,
    seed: Seed = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    callback: Callable[[Validation], None] | None = None,
    on_step: Callable[[Step], None] | None = None,
    **options: Any,
) -> FitResult:
    """Train ``model`` in place, and keep the weights that validate best.

    After an error or Ctrl-C, too, the model has the best weights so far. Under ``torchrun`` the processes
    share each batch.

    Args:
        model: A circuit model.
        problems: Training problems, which may differ in size.
        labels: The right assignment for each problem. It may be a permutation matrix. By default the optimum.
        loss: ``"supervised"`` is the paper's, and the default with labels. ``"label-free"`` rewards the
            probability of good permutations, and is MatchingQNN's default. ``"expected"`` is the expected
            objective, and ``"cvar"`` that of the best quarter of the shots. ``"miss"``, CompactQNN's default,
            is the chance that ten shots hold no optimum. A callable gets a batch's outputs and targets as
            tensors, and returns their mean loss.
        output: What a callable loss reads. ``"permutations"``, the default without labels, are ``[problem,
            n!]`` probabilities, and its targets are :func:`permutation_scores`. ``"marginals"`` are
            ``[problem, vertex]``, and its targets are the optima. Given labels are always the targets.
        validation: The share of ``problems`` to hold out, or other problems. With 0, all are trained on, and
            each restart keeps its last weights.
        validation_labels: The labels of those other problems.
        steps: The batches of each restart.
        batch_size: The problems in a batch.
        learning_rate: By default 0.1 for a loss on marginals, and 0.04 for one on permutations.
        optimizer: A class of ``torch.optim``, or a function from the parameters to an optimiser, which keeps
            its own rate unless ``learning_rate`` is given. By default Adam.
        scheduler: A function from the optimiser to a scheduler, which steps after each batch. ``"cosine"``
            decays to 0, and ``None`` keeps the rate.
        restarts: How many runs. The first begins at the model's weights, the others at random ones.
        backend: ``None`` for the built-in simulator, or a Qiskit backend.
        seed: For the split, the batches, the restarts and the shots.
        checkpoint: A file that keeps the run's state. If it exists, the run resumes from it, unless the data,
            the circuit, the loss, the optimiser, the schedule or the noise behave otherwise than they did.
        progress: State the number of circuits first, then show a bar, on standard error.
        callback: Called with each validation.
        on_step: Called with each step's loss and gradient norm.
        options: For the :class:`qiskit_qap.runtime.Executor`, such as ``shots`` and ``gradient``.

    Returns:
        The weights, the validations, the steps and the cost.

    Raises:
        ValueError: If an argument is wrong, or the checkpoint is another run's.
        RunError: If the backend fails or the training diverges.

    >>> from qiskit_qap import MatchingQNN
    >>> from qiskit_qap.problems import random_problems
    >>> problems = random_problems("tsp", 4, 100, seed=0)
    >>> result = fit(MatchingQNN(blocks=4), problems, steps=30, seed=0, progress=False)
    >>> result.best.loss < result.history[0].loss
    True
    """
    loss = ("supervised" if labels is not None else model.default_loss) if loss is None else loss
    function, output = _choose_loss(loss, output, labels)
    if loss == "miss" and traits_of(backend).gate_noise:
        function = partial(miss_loss, shots=_SHOTS_UNDER_GATE_NOISE)
    rate = _LEARNING_RATES[output] if learning_rate is None else learning_rate
    if not 0 < rate < math.inf:
        raise ValueError(f"learning_rate must be a positive number, not {rate!r}.")
    make_optimizer = _choose_optimizer(optimizer, rate, given=learning_rate is not None)
    if not (callable(scheduler) or scheduler in ("cosine", None)):
        raise ValueError("scheduler must be 'cosine', None, or a function from the optimiser to a scheduler.")
    steps, batch_size, restarts = map(
        check_count, ("steps", "batch_size", "restarts"), (steps, batch_size, restarts)
    )

    processes, rng = Processes(), np.random.default_rng(seed)
    state = processes.agree(released_checkpoints.load(checkpoint)) or Checkpoint()
    resumed_seed = state.settings.get("seed") if seed is None else None
    run_seed = processes.agree(resumed_seed or int(rng.integers(2**53)))
    problems = list_problems(problems)
    if model.sense is None and not model.is_universal:
        model.sense = problems[0].sense
    encode = partial(make_examples, model, output=output, softened=state.notes.get("softened", True))
    training, keeps_last = encode(problems, labels), False
    if isinstance(validation, Iterable):
        if (labels is None) != (validation_labels is None):
            raise ValueError("Give labels for both the training and the validation problems, or for neither.")
        held_out = encode(validation, validation_labels)
    elif validation_labels is not None:
        raise ValueError("validation_labels belong to a list of validation problems, not to a share.")
    elif validation == 0:
        held_out, keeps_last = [group[: _WATCHED_BATCHES * batch_size] for group in training], True
    else:
        training, held_out = hold_out(training, validation, run_seed)

    weights, leads = processes.agree(model.weights.tolist()), processes.rank == 0
    if not state.settings:
        starts = [weights, *(model.random_weights(rng).tolist() for _ in range(restarts - 1))]
        defaults = {"gradient": options.get("gradient"), "tiles": "auto"}
        state.notes = processes.agree({"starts": starts, "history": [], "finalists": [], **defaults})
    module = torch.nn.ParameterDict({"weights": torch.tensor(model.weights)})
    decay = cosine_decay(steps) if isinstance(scheduler, str) else scheduler
    path, costly = checkpoint if leads else None, not traits_of(backend).fast
    loop = TrainingLoop(module, steps, make_optimizer, decay, restarts, state, path, costly, on_step=on_step)
    run = Trainer(
        loop,
        model,
        backend,
        options,
        output,
        function,
        training,
        held_out,
        batch_size,
        run_seed,
        keeps_last,
        callback,
    )
    if checkpoint is not None or CHECKPOINT_FOLDER.get():
        choices = {"loss": loss, "optimizer": optimizer, "scheduler": scheduler, "learning_rate": rate}
        claim_checkpoint(run, checkpoint, weights, choices)
        loop.resume_in_study()
        state = loop.state
    circuits, shots, seconds = run.cost()
    if progress and leads:
        precision = f"{shots:,} shots" if shots else "exact probabilities"
        print(f"Training takes {circuits:,} circuits, with {precision}.", file=sys.stderr)
    if leads:
        announce_wait("Training", seconds * (1 - len(state.losses) / (steps * restarts)), run.faster_way)
    try:
        loop.run(run.batch_loss, run.batches, run.observe, progress=progress and leads)
    finally:
        if run.history:
            model.weights = state.notes["finalists"][run.best.restart]
            if len(run.sizes) == 1 and not model.is_universal:
                model.size = run.sizes[0]
    taken = [*map(loop.step, range(len(state.losses)))]
    return FitResult(model.weights.copy(), run.best, run.history, circuits, shots, taken)


def _choose_loss(loss: str | Loss, output: Output | None, labels: Labels | None) -> tuple[Loss, Output]:
    function = _LOSSES.get(loss) if isinstance(loss, str) else loss
    if not callable(function):
        raise ValueError(f"loss must be {', '.join(map(repr, _LOSSES))} or a callable, not {loss!r}.")
    if output not in (None, *_LEARNING_RATES):
        raise ValueError(f"output must be 'marginals' or 'permutations', not {output!r}.")
    plain = getattr(function, "func", function)
    if plain not in _LOSSES.values():
        return function, output or ("permutations" if labels is None else "marginals")
    reads: Output = "marginals" if plain is supervised_loss else "permutations"
    if output not in (None, reads):
        raise ValueError(f"This loss reads the {reads}. Leave out output=.")
    if labels is not None and plain is not supervised_loss:
        raise ValueError("This loss would ignore the labels. Leave them out, or the loss.")
    return function, reads


def _choose_optimizer(optimizer: Any, rate: float, *, given: bool) -> MakeOptimizer:
    if optimizer is None:
        return partial(torch.optim.Adam, lr=rate, fused=True)
    if not callable(optimizer):
        raise ValueError(
            "optimizer must be a class, such as torch.optim.SGD, or a function from the parameters to an "
            "optimiser: each restart makes its own."
        )

    def make(parameters: Iterable[torch.nn.Parameter]) -> torch.optim.Optimizer:
        made = optimizer(parameters)
        for group in made.param_groups if given or isinstance(optimizer, type) else ():
            group["lr"] = rate
        return made

    return make
