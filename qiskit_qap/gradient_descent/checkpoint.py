"""The state from which an interrupted training goes on."""

from __future__ import annotations

import base64
import os
from collections import ChainMap
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from qiskit_qap.support import naming_damage, read_record, write_record
from qiskit_qap.support.behaviour import differences, digest, fingerprint

FilePath = str | os.PathLike[str]

_FORMAT = ("training-checkpoint", 3)
_SERIES = ("losses", "gradient_norms")


def refusal(path: FilePath | None, parts: list[str]) -> ValueError:
    """The error for a checkpoint whose run differs in these parts."""
    return ValueError(
        f"{path} is the checkpoint of another run. It differs in: {', '.join(parts)}. "
        "Repeat that run to finish it, or delete the file to start afresh."
    )


@dataclass
class Checkpoint:
    """A run between two steps. It holds no random state: random numbers derive from the seed and the step.

    Attributes:
        settings: The fingerprint of all that a resumed run must share with the first.
        losses: Of each step so far, through all restarts.
        weights: The module's ``state_dict``.
        moments: The optimiser's state for each parameter.
        notes: What else the caller keeps, as plain values.
        gradient_norms: Of each step so far. They are NaN for the steps of a file that did not keep them.
        outdated: Whether it is from a file before version 3, whose settings are names and hashes.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    losses: list[float] = field(default_factory=list)
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    moments: dict[int, dict[str, Any]] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    gradient_norms: list[float] = field(default_factory=list)
    outdated: bool = False

    def save(self, path: FilePath) -> None:
        """Replace the file at ``path``."""
        series = {name: torch.tensor(vars(self)[name], dtype=torch.float64) for name in _SERIES}
        run = _pack({**vars(self), **series, "moments": list(self.moments.items())})
        write_record(path, *_FORMAT, {"sha256": digest(run), "run": run})

    @classmethod
    def load(
        cls, path: FilePath | None, upgrade: Callable[[dict[str, Any]], Checkpoint] | None = None
    ) -> Checkpoint | None:
        """The checkpoint at ``path``, if there is one. ``upgrade`` reads the run of a file of version 1."""
        if path is None or not Path(path).exists():
            return None
        record = read_record(path, *_FORMAT)
        with naming_damage(path):
            if record["version"] == 1:
                return upgrade(record["run"]) if upgrade else cls(record["run"]["settings"], outdated=True)
            if record["sha256"] != digest(record["run"]):
                raise ValueError("its contents do not match their checksum")
        run = _unpack(record["run"])
        run |= {name: run[name].tolist() for name in _SERIES if name in run}
        run.update(moments=dict(run["moments"]), outdated=record["version"] < 3)
        return cls(**run)

    def claim(self, path: FilePath | None, *behaviours: dict[str, Any]) -> None:
        """Make this the state of the run that behaves so, or raise if it is another run's.

        A new state takes any run, and so does an outdated one, which its caller has checked by other means.
        Parts that depend on others come in a later dict, so that a refusal names a cause and not its effects.
        """
        if self.outdated or not self.settings:
            self.settings = fingerprint(dict(ChainMap(*behaviours)))
            self.outdated = False
        else:
            for behaviour in behaviours:
                self.check(path, behaviour)

    def check(self, path: FilePath | None, settings: dict[str, Any]) -> None:
        """Raise unless the run had these settings."""
        if changed := differences(self.settings, fingerprint(settings)):
            raise refusal(path, changed)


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
