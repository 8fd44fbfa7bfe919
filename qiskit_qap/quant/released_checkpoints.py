"""QuAnt's checkpoints from earlier releases, which hold hashes of the data and of the starting weights."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.gradient_descent.checkpoint import Checkpoint
from qiskit_qap.quant.model import QuAnt
from qiskit_qap.quant.model_files import CHECKPOINT, FilePath, checksum, read_tensors
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.support import holds_tensors


def load(path: FilePath | None) -> Checkpoint | None:
    """The checkpoint at ``path``, if there is one. It may be of any release."""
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


def check(
    state: Checkpoint, path: FilePath | None, model: QuAnt, recipe: Recipe, seed: int, data: list[NDArray]
) -> None:
    """Raise unless an outdated checkpoint is this run's."""
    stored, weights = state.settings.get("data or settings"), checksum("", model.state_dict())
    # Those releases rounded a network's inputs to single precision, but not what a staged task prepares.
    rounded = [array.astype(np.float32) if array.dtype == np.float64 else array for array in data]
    now = stored if stored == _hash(model, recipe, rounded) else _hash(model, recipe, data)
    state.check(path, {"seed": seed, "data or settings": now, "starting weights": weights})


def _hash(model: QuAnt, recipe: Recipe, data: list[NDArray]) -> str:
    hashed = hashlib.sha256(json.dumps([model.settings, repr(recipe)]).encode())
    for array in (model.mask.numpy(), *data):
        hashed.update(array.tobytes())
    return hashed.hexdigest()
