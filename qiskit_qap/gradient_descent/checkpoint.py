"""The state from which an interrupted training goes on."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from qiskit_qap.support import read_record, write_record

FilePath = str | os.PathLike[str]

_FORMAT = ("training-checkpoint", 2)


@dataclass
class Checkpoint:
    """A run between two steps. It holds no random state: random numbers derive from the seed and the step.

    Attributes:
        settings: All that a resumed run must share with the first.
        losses: Of each step so far, through all restarts.
        weights: The module's ``state_dict``.
        moments: The optimiser's state for each parameter.
        notes: What else the caller keeps, as plain values.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    moments: dict[int, dict[str, Any]] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)

    def save(self, path: FilePath) -> None:
        """Replace the file at ``path``."""
        losses = torch.tensor(self.losses, dtype=torch.float64)
        run = _pack({**vars(self), "losses": losses, "moments": list(self.moments.items())})
        write_record(path, *_FORMAT, {"sha256": _checksum(run), "run": run})

    @classmethod
    def load(
        cls, path: FilePath | None, upgrade: Callable[[dict[str, Any]], Checkpoint] | None = None
    ) -> Checkpoint | None:
        """The checkpoint at ``path``, if there is one. ``upgrade`` reads the run of a file of version 1."""
        if path is None or not Path(path).exists():
            return None
        record = read_record(path, *_FORMAT)
        try:
            if record["version"] == 1:
                return upgrade(record["run"]) if upgrade else cls(record["run"]["settings"])
            if record["sha256"] != _checksum(record["run"]):
                raise ValueError("its contents do not match their checksum")
        except (KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        run = _unpack(record["run"])
        return cls(**{**run, "losses": run["losses"].tolist(), "moments": dict(run["moments"])})

    def check(self, path: FilePath | None, settings: dict[str, Any]) -> None:
        """Raise unless this is the run of these settings."""
        if changed := [name for name, value in settings.items() if self.settings.get(name) != value]:
            raise ValueError(
                f"{path} is from a run with other starting weights, data, settings or seed. It differs in: "
                f"{', '.join(changed)}. Repeat that run to finish it, or delete the file to start afresh."
            )


def _checksum(run: Any) -> str:
    return hashlib.sha256(json.dumps(run).encode()).hexdigest()


def _pack(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return {"safetensors": base64.b64encode(safetensors.torch.save({"": value.contiguous()})).decode()}
    if isinstance(value, dict):
        return {key: _pack(each) for key, each in value.items()}
    return [_pack(each) for each in value] if isinstance(value, list | tuple) else value


def _unpack(value: Any) -> Any:
    if isinstance(value, dict) and "safetensors" in value:
        return safetensors.torch.load(base64.b64decode(value["safetensors"]))[""].clone()
    if isinstance(value, dict):
        return {key: _unpack(each) for key, each in value.items()}
    return [_unpack(each) for each in value] if isinstance(value, list) else value
