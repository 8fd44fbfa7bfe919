"""What a training run has reached."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from qiskit_qap.training.checkpoint import Checkpoint


@dataclass(frozen=True)
class Validation:
    """One look at the validation problems.

    Attributes:
        restart: Counted from 0.
        step: The steps taken in that restart.
        loss: The mean loss on the validation problems.
        error: Under the supervised loss, how wrong the decoded answers are: with your own labels the
            share of wrong items, and else the mean distance from the optimum, as a share of its magnitude
            or of the objective's range if that is larger.
        training_loss: The mean loss of the batches since the look before, or ``None`` at step 0.
    """

    restart: int
    step: int
    loss: float
    error: float | None
    training_loss: float | None


def best_of(history: list[Validation]) -> Validation:
    """Each restart's lowest loss, and of those the lowest error.

    The supervised loss cannot rank restarts: on tours, its deepest minima learn which direction the labels
    list and decode several times worse.
    """
    restarts = (looks for _, looks in groupby(history, key=attrgetter("restart")))
    finalists = [min(looks, key=attrgetter("loss")) for looks in restarts]
    return min(finalists, key=lambda validation: (validation.error or 0.0, validation.loss))


@dataclass(frozen=True)
class FitResult:
    """What ``fit`` returns.

    Attributes:
        weights: Those that validated best, which the model now has.
        best: The validation at which they were found.
        history: All validations. The first is of the weights that the model came with.
        circuits: The circuits of the whole run.
        shots: Their shots, or 0 for exact probabilities.
    """

    weights: NDArray[np.float64]
    best: Validation
    history: list[Validation]
    circuits: int
    shots: int


def upgrade_checkpoint(run: dict[str, Any]) -> Checkpoint:
    """The run of a checkpoint of version 1, which kept only the losses since its last validation."""
    settings, recent, step = run["settings"], run["recent_losses"], run["step"]
    mean, square = torch.tensor(run["moments"], dtype=torch.float64)
    notes = {name: run[name] for name in ("starts", "finalists")}
    notes["history"] = [vars(Validation(**look)) for look in run["history"]]
    # The default on a backend was not yet the adjoint gradient.
    notes["gradient"] = settings["gradient"] or ("central" if settings["backend"] else None)
    return Checkpoint(
        {**settings, "starting weights": run["starts"][0]},
        losses=[math.nan] * (run["restart"] * settings["steps"] + step - len(recent)) + recent,
        weights={"weights": torch.tensor(run["weights"], dtype=torch.float64)},
        moments={0: {"step": torch.tensor(float(step)), "exp_avg": mean, "exp_avg_sq": square}},
        notes=notes,
    )
