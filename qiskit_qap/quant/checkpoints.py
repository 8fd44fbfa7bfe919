"""Which checkpoint belongs to a run of QuAnt's training, whichever release wrote it."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray

from qiskit_qap.gradient_descent.checkpoint import Checkpoint
from qiskit_qap.gradient_descent.loop import Diverged, TrainingLoop, seeded_torch
from qiskit_qap.gradient_descent.optimiser_behaviour import optimiser_behaviour, schedule_behaviour
from qiskit_qap.quant.model import QuAnt
from qiskit_qap.quant.model_files import CHECKPOINT, FilePath, checksum, read_tensors
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.quant.solver import SamplerError
from qiskit_qap.support import holds_tensors
from qiskit_qap.support.behaviour import seeded_globals

# Each model's last run. An interrupted model no longer has its starting weights, but may go on with that run.
_LAST_RUN: WeakKeyDictionary[QuAnt, dict[str, Any]] = WeakKeyDictionary()


def load(path: FilePath | None) -> Checkpoint | None:
    """The checkpoint at ``path``, if there is one. That of the first release is a safetensors file."""
    if path is None or not Path(path).exists() or not holds_tensors(path):
        return Checkpoint.load(path)
    old, tensors = read_tensors(path, CHECKPOINT)
    settings = {"data or settings": old["identity"], "starting weights": old["start"], "seed": old["key"]}
    state = Checkpoint(settings, tensors.pop("losses").tolist(), outdated=True)
    for name, tensor in tensors.items():
        match name.split("/"):
            case ["model", weight]:
                state.weights[weight] = tensor
            case ["adam", index, moment]:
                state.moments.setdefault(int(index), {})[moment] = tensor
    return state


def claim(
    path: FilePath,
    loop: TrainingLoop,
    model: QuAnt,
    recipe: Recipe,
    seed: int,
    examples: list[NDArray],
    validation: list[Any] | None,
    batches: Iterator[Any],
) -> None:
    """Raise if the loop's state is another run's. No QUBO is solved for that, and the sampler may change.

    Args:
        path: The checkpoint.
        loop: The run, with the state that was read from there.
        model: Its model.
        recipe: Its settings.
        seed: Its seed.
        examples: The prepared inputs and their labels.
        validation: The same two arrays for the validation, then what tells one metric from another.
        batches: The run's batches. The first shows what the augmentation does.
    """
    state = loop.state
    # A run whose sampler failed in the first step has nothing to lose. A checkpoint of `fit` has "problems".
    if not state.losses and "problems" not in state.settings:
        state.settings, state.outdated = {}, False
    interrupted, outdated = _LAST_RUN.get(model) == state.settings, state.outdated
    if outdated:
        _check_hashes(state, path, model, recipe, seed, examples + (validation or [])[:2])
    settings = {
        "seed": seed,
        "model": [model.settings, model.mask, model.task.encoding.field],
        **asdict(recipe),
        # Inputs with a large offset, such as map coordinates, show a change only once that is taken out.
        "examples": [*examples, examples[0] - examples[0][0]],
        "validation": validation,
    }
    with seeded_torch(0), seeded_globals():
        effects = {
            **optimiser_behaviour(loop.optimizer),
            "scheduler": schedule_behaviour(loop.optimizer, loop.scheduler, loop.steps),
            "augmentation": next(batches),
        }
        if not interrupted:
            settings["starting weights"] = list(model.state_dict().values())
            effects["network"] = _network_behaviour(model)
    state.claim(path, settings, effects)
    _LAST_RUN[model] = state.settings
    if outdated:
        state.save(path)


@contextmanager
def saved_on_failure(loop: TrainingLoop) -> Iterator[None]:
    """Save the run when the sampler fails, which it does before its step has changed any weight.

    An interrupt can come in the middle of an update, so then the last checkpoint stays.
    """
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
            # A diverged run's checkpoint could only diverge again, and would block a run at a lower rate.
            Path(loop.path).unlink(missing_ok=True)
        raise


@torch.no_grad()
def _network_behaviour(model: QuAnt) -> list[Any]:
    """The outputs for a fixed batch, and which weights learn."""
    inputs = torch.from_numpy(np.random.RandomState(0).standard_normal((8, model.task.input_size)))
    # A layer such as batch normalisation updates its buffers, so it gets copies of them.
    buffers = {name: each.clone() for name, each in model.named_buffers()}
    outputs = torch.func.functional_call(model.train(), buffers, inputs.to(model.centre.dtype))
    return [outputs, [each.requires_grad for each in model.parameters()]]


def _check_hashes(
    state: Checkpoint, path: FilePath, model: QuAnt, recipe: Recipe, seed: int, data: list[NDArray]
) -> None:
    """Raise unless a checkpoint of an earlier release is this run's. It holds only hashes of the run."""

    def hashed(arrays: list[NDArray]) -> str:
        digest = hashlib.sha256(json.dumps([model.settings, repr(recipe)]).encode())
        for array in (model.mask.numpy(), *arrays):
            digest.update(array.tobytes())
        return digest.hexdigest()

    # Those releases rounded a network's inputs to single precision, but not what a staged task prepares.
    rounded = hashed([array.astype(np.float32) if array.dtype == np.float64 else array for array in data])
    now = rounded if rounded == state.settings.get("data or settings") else hashed(data)
    weights = checksum("", model.state_dict())
    state.check(path, {"seed": seed, "data or settings": now, "starting weights": weights})
