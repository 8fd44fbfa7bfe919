"""Makes sure that a checkpoint of ``fit`` serves only the run that wrote it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from qiskit_qap.gradient_descent.checkpoint import FilePath
from qiskit_qap.gradient_descent.loop import seeded_torch
from qiskit_qap.gradient_descent.optimiser_behaviour import optimiser_behaviour, schedule_behaviour
from qiskit_qap.learning import released_checkpoints
from qiskit_qap.learning.examples import EncodedProblems
from qiskit_qap.learning.trainer import Trainer
from qiskit_qap.runtime.conditions import backend_behaviour, circuit_behaviour
from qiskit_qap.support.behaviour import seeded_globals

# The loss is tried on outputs that are nearly even, as at the start of a training, and on ever sharper ones.
_SHARPNESSES = (0.3, 2.0, 8.0)


def claim_checkpoint(
    run: Trainer, path: FilePath | None, weights: list[float], choices: dict[str, Any]
) -> None:
    """Raise if the loop's state is another run's, and else record in it how this run behaves.

    Args:
        run: The run, before its first step.
        path: The checkpoint.
        weights: The model's.
        choices: The loss, the optimiser, the scheduler and the rate as ``fit`` got them. Earlier releases
            stored their names.
    """
    loop, model, groups = run.loop, run.model, run.training + run.validation
    # An interrupted run leaves its best weights in the model, which may then go on with that run.
    interrupted = weights in loop.state.notes.get("finalists", ())
    settings = {
        "seed": run.seed,
        "steps": loop.steps,
        "batch_size": run.batch_size,
        "restarts": loop.restarts,
        "validation": 0 if run.keeps_last else None,
        "starting weights": loop.state.notes["starts"][0] if interrupted else weights,
    }
    if path and loop.state.outdated:
        released_checkpoints.check(run, path, settings | choices)
    with seeded_torch(0), seeded_globals():
        settings |= optimiser_behaviour(loop.optimizer) | backend_behaviour(run.backend, run.options)
        data = {
            "problems": [[group.wanted, group.gaps] for group in groups],
            "encoded features": [group.features for group in groups],
        }
        effects = {
            "circuit": [circuit_behaviour(model.ansatz(n), run.backend) for n in run.sizes],
            "loss": [[*_loss_behaviour(run, group[: run.batch_size])] for group in run.training],
            "scheduler": schedule_behaviour(loop.optimizer, loop.scheduler, loop.steps),
        }
    loop.state.claim(
        path, settings | {"model": [model.family, model.options], "output": run.output}, data, effects
    )


def _loss_behaviour(run: Trainer, batch: EncodedProblems) -> Iterator[Any]:
    """The loss and its gradient for the batch's targets and for fixed outputs, which take no circuit."""
    shape = len(batch), run.model.readout(batch.size).count(run.output)
    logits = torch.from_numpy(np.random.RandomState(0).standard_normal(shape))
    for sharp in (sharpness * logits for sharpness in _SHARPNESSES):
        # Some shots are no permutation, so the probabilities of all permutations sum to less than 1.
        outputs = sharp.sigmoid() if run.output == "marginals" else 0.9 * sharp.softmax(dim=1)
        value = run.mean_loss(outputs.requires_grad_().clone(), batch)
        yield [value.detach()[None], *torch.autograd.grad(value, outputs, allow_unused=True)]
