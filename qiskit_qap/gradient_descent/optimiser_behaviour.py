"""What an optimiser and its scheduler do, found without touching the module that they train."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.optim.lr_scheduler import ReduceLROnPlateau

from qiskit_qap.gradient_descent.loop import MakeOptimizer, MakeScheduler, TrainingLoop, advance

_TRIAL_STEPS = 5
# These choose how torch computes a step, and not which step it takes.
_IMPLEMENTATION = {"foreach", "fused", "capturable", "differentiable"}
_PLATEAU_SETTINGS = ("mode", "factor", "patience", "threshold", "threshold_mode", "cooldown", "min_lrs")


def optimiser_behaviour(optimizer: MakeOptimizer) -> dict[str, Any]:
    """The optimiser's settings, and how far a few of its steps go down a fixed parabola."""
    start = torch.arange(1.0, 9.0, dtype=torch.float64) / 8
    module = torch.nn.ParameterList([start.clone()])
    TrainingLoop(module, _TRIAL_STEPS, optimizer).run(lambda _: (start * module[0] ** 2).sum())
    group = optimizer(module.parameters()).param_groups[0]
    return {"optimizer": [_settings(group), module[0].detach() - start], "learning_rate": group.get("lr")}


def schedule_behaviour(optimizer: MakeOptimizer, scheduler: MakeScheduler | None, steps: int) -> list[Any]:
    """The rate and the momentum at each step, and the settings of a scheduler that reads the loss."""
    optimiser = optimizer(torch.nn.ParameterList([torch.zeros(1)]).parameters())
    made, rates, momenta = scheduler(optimiser) if scheduler else None, [], []
    group = optimiser.param_groups[0]
    # torch warns of a scheduler that steps before its optimiser has.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        for _ in range(steps):
            rates.append(float(group.get("lr") or 0))
            momenta.append(float(group.get("betas", [group.get("momentum", 0)])[0]))
            advance(made, loss=1.0)
    plateau = isinstance(made, ReduceLROnPlateau) and [getattr(made, name) for name in _PLATEAU_SETTINGS]
    return [np.array(rates), np.array(momenta), plateau]


def _settings(group: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are off are left out, so that a version of torch with one more switch still agrees."""
    plain = {name: value for name, value in group.items() if isinstance(value, int | float | str | tuple)}
    return {name: value for name, value in plain.items() if value and name not in _IMPLEMENTATION}
