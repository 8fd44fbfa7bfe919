"""Model files: safetensors, with a format name, a version, settings and a checksum."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from qiskit_qap.quant.encodings import Bins, BitString, OneHot, Permutation
from qiskit_qap.quant.tasks import Completion, CustomTask, GraphMatching, Registration2D, Rotation3D, Task
from qiskit_qap.support import check_format, write_atomically

FilePath = str | os.PathLike[str]

MODEL, CHECKPOINT = "quant-model", "quant-checkpoint"
_VERSIONS = {MODEL: 3, CHECKPOINT: 1}
# A task's switches that files of earlier versions lack. They are written only when on, because the
# checkpoints of earlier releases hold a hash of the description without them.
_SWITCHES = ("staged", "symmetric", "one_hot")

_STORABLE = (
    GraphMatching,
    Registration2D,
    Rotation3D,
    Completion,
    CustomTask,
    Bins,
    BitString,
    OneHot,
    Permutation,
)


def write_tensors(path: FilePath, settings: Mapping[str, Any], tensors: dict[str, Tensor]) -> None:
    """Store ``tensors`` and ``settings`` atomically, as a model file."""
    text = json.dumps(settings)
    header = {"format": f"qiskit-qap/{MODEL}", "version": str(_VERSIONS[MODEL])}
    metadata = {**header, "settings": text, "sha256": checksum(text, tensors)}
    write_atomically(path, safetensors.torch.save(tensors, metadata))


def read_tensors(path: FilePath, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """The settings and tensors that :func:`write_tensors` stored."""
    Path(path).open("rb").close()  # Python's errors for a missing file or a folder name the path.
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            version = metadata.get("version", "")
            header = {**metadata, "version": int(version) if version.isdecimal() else None}
            check_format(path, header, kind, _VERSIONS[kind])
            tensors = {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is damaged or is not a qiskit-qap {kind} file: {error}") from error
    if metadata.get("sha256") != checksum(metadata.get("settings", ""), tensors):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum.")
    return json.loads(metadata["settings"]), tensors


def describe(value: Any) -> Any:
    """A task or an encoding as JSON. A user's own code cannot be stored, so it leaves only a marker."""
    if type(value) in _STORABLE:
        fields = {field.name: describe(getattr(value, field.name)) for field in dataclasses.fields(value)}
        fields = {name: each for name, each in fields.items() if each or name not in _SWITCHES}
        return {"type": type(value).__name__, **fields}
    if isinstance(value, tuple):
        return list(value)
    return value if isinstance(value, int | float | None) else {"type": "user code"}


def rebuild_task(path: FilePath, description: Any) -> Task:
    """The inverse of :func:`describe`."""
    types: dict[str, Any] = {kind.__name__: kind for kind in _STORABLE}

    def rebuild(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        if value["type"] not in types:
            raise ValueError(f"The task of {path} uses its author's own code. Use load(path, task=...).")
        kind = types[value["type"]]
        off = {field.name: False for field in dataclasses.fields(kind) if field.name in _SWITCHES}
        return kind(**off | {key: rebuild(each) for key, each in value.items() if key != "type"})

    return rebuild(description)


def checksum(settings: str, tensors: Mapping[str, Tensor]) -> str:
    """A SHA-256 of ``settings`` and of the tensors' names, types, shapes and values."""
    digest = hashlib.sha256(settings.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
        digest.update(tensor.numpy().tobytes())
    return digest.hexdigest()
