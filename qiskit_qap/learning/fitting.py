"""``fit``: a circuit model's training, with validations and restarts."""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from qiskit_qap.learning.examples import Loss, digest, hold_out, list_problems, make_examples
from qiskit_qap.learning.fit_run import FitResult, FitRun, Validation, best_of, upgrade_checkpoint
from qiskit_qap.learning.losses import label_free_loss, supervised_loss
from qiskit_qap.learning.network import QapNetwork
from qiskit_qap.models import CircuitModel
from qiskit_qap.problems import QAP
from qiskit_qap.support import Seed, check_count
from qiskit_qap.training.checkpoint import Checkpoint
from qiskit_qap.training.loop import TrainingLoop, cosine_decay
from qiskit_qap.training.processes import Processes

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

# What each loss reads, its function, and its learning rate.
_LOSSES: dict[str, tuple[Any, Callable[..., torch.Tensor], float]] = {
    "supervised": ("marginals", supervised_loss, 0.1),
    "label-free": ("permutations", label_free_loss, 0.04),
}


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
    output, function, rate = _LOSSES[loss]
    rate = rate if learning_rate is None else learning_rate
    if not 0 < rate < math.inf:
        raise ValueError(f"learning_rate must be a positive number, not {rate!r}.")
    counts = {"steps": steps, "batch_size": batch_size, "restarts": restarts}
    settings: dict[str, Any] = {name: check_count(name, value) for name, value in counts.items()}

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
    gates = dict(model.circuit(min(sizes)).count_ops())
    settings |= {
        "model": [model.family, model.options, len(weights), gates],
        "starting weights": weights,
        "problems": digest(training + held_out),
        "backend": _describe(backend) if backend is not None and checkpoint else None,
        **{name: options.get(name) for name in ("shots", "gradient")},
        **{"loss": loss, "learning_rate": float(rate), "seed": run_seed},
    }
    if state is None:
        starts = [weights, *(model.random_weights(rng).tolist() for _ in range(restarts - 1))]
        notes = {"starts": starts, "history": [], "finalists": [], "gradient": options.get("gradient")}
        state = processes.agree(Checkpoint(settings, notes=notes))
    elif weights in state.notes.get("finalists", ()):  # An interrupted run left them in the model.
        del settings["starting weights"]
    state.check(checkpoint, settings)

    options["gradient"], leads = state.notes["gradient"], processes.rank == 0
    module, path = (
        torch.nn.ParameterDict({"weights": torch.tensor(model.weights)}),
        checkpoint if leads else None,
    )
    adam, costly = partial(torch.optim.Adam, lr=rate, fused=True), backend is not None
    loop = TrainingLoop(module, steps, adam, cosine_decay(steps), restarts, state, path, costly)
    network = partial(QapNetwork, model, backend=backend, output=output, **options)
    run = FitRun(loop, network, function, training, held_out, callback)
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


def _choose_loss(model: CircuitModel, loss: Loss | None, labels: Sequence[ArrayLike] | None) -> Loss:
    if loss not in (None, *_LOSSES):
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
