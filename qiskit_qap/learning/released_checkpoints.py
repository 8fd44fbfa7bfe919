"""Checkpoints of ``fit`` from earlier releases, which hold names and hashes instead of behaviour."""

from __future__ import annotations

import hashlib
import math
import re
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from qiskit_qap.gradient_descent.checkpoint import Checkpoint, FilePath, refusal
from qiskit_qap.learning.trainer import Trainer
from qiskit_qap.runtime import traits_of

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

# Rounding grows from step to step, so a replay takes only the first steps, and fewer on a slow backend.
_REPLAYED_STEPS, _SLOW_STEPS, _TOLERANCE = 20, 3, 1e-3


def load(path: FilePath | None) -> Checkpoint | None:
    """The checkpoint at ``path``, if there is one. It may be of any release."""
    return Checkpoint.load(path, _from_version_1)


def check(run: Trainer, path: FilePath, settings: dict[str, Any]) -> None:
    """Raise unless the loop's outdated state is this run's, as far as its hashes and its losses can tell."""
    state, model, options = run.loop.state, run.model, run.options
    exact = not (options.get("shots") or traits_of(run.backend).gate_noise)
    problems = hashlib.sha256()
    for group in run.training + run.validation:
        for array in (group.features, group.targets):
            problems.update((np.round(array, 4) + 0.0).tobytes())
    now = settings | {
        "model": [model.family, model.options, len(model.weights), model.circuit(run.sizes[0]).count_ops()],
        "problems": problems.hexdigest(),
        **{name: options.get(name) for name in ("shots", "gradient")},
        **(_backend_hashes(run.backend, options) if run.backend else {"backend": None}),
    }
    now["scheduler"] = None if now["scheduler"] == "cosine" else now["scheduler"] or "constant"
    for name in ("loss", "optimizer", "scheduler"):
        if callable(now[name]):
            # A callable was stored as a list that begins with its repr. Where a replay follows, any will do.
            stored, shown = str(state.settings.get(name)), re.sub(r" at 0x\w+", "", repr(now[name]))
            now[name] = stored if stored.startswith("[" if exact else f"[{shown}") else shown
    if "noise" not in state.settings:  # Version 1 has only the likeliest errors, under "backend".
        now.pop("noise", None)
    state.check(path, now)
    if exact and not _replays(run):
        raise refusal(path, ["loss, optimizer, scheduler, circuit or noise"])


def _replays(run: Trainer) -> bool:
    """Whether the first steps, taken again, have the losses that are stored."""
    steps = min(run.loop.steps, _SLOW_STEPS if run.loop.costly else _REPLAYED_STEPS)
    stored = np.array(run.loop.state.losses[:steps])
    if not np.isfinite(stored).any():
        return True
    again = replace(run.loop, steps=len(stored), restarts=1, state=Checkpoint(), path=None, on_step=None)
    run.begin(0)
    again.run(run.batch_loss, run.batches)
    return np.nanmax(abs(stored - again.state.losses)) <= _TOLERANCE * np.nanmax(abs(stored))


def _backend_hashes(backend: BackendV2, options: dict[str, Any]) -> dict[str, Any]:
    on_aer = getattr(backend.options, "noise_model", None)
    model = backend.noise_model() if hasattr(backend, "noise_model") else on_aer
    errors = model.to_dict()["errors"] if model else []
    likeliest = {round(float(np.max(error["probabilities"])), 9) for error in errors if on_aer}
    sites = sorted(
        repr((each["operations"], each.get("gate_qubits"), np.round(each["probabilities"], 9).tolist()))
        for each in errors
    )
    text = repr([sites, bool(options.get("correct_readout"))])
    return {"backend": [backend.name, *sorted(likeliest)], "noise": hashlib.sha256(text.encode()).hexdigest()}


def _from_version_1(run: dict[str, Any]) -> Checkpoint:
    """Version 1 kept only the losses since its last validation, so NaN stands for the earlier ones."""
    settings, recent, step = run["settings"], run["recent_losses"], run["step"]
    mean, square = torch.tensor(run["moments"], dtype=torch.float64)
    notes = {name: run[name] for name in ("starts", "finalists", "history")}
    # Such a run took central differences on a backend by default, and encoded large penalties unsoftened.
    notes["gradient"] = settings["gradient"] or ("central" if settings["backend"] else None)
    notes["softened"] = False
    return Checkpoint(
        {**settings, "starting weights": run["starts"][0]},
        losses=[math.nan] * (run["restart"] * settings["steps"] + step - len(recent)) + recent,
        weights={"weights": torch.tensor(run["weights"], dtype=torch.float64)},
        moments={0: {"step": torch.tensor(float(step)), "exp_avg": mean, "exp_avg_sq": square}},
        notes=notes,
        outdated=True,
    )
