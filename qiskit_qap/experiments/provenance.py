"""Fingerprints of code, so that a result is reused only by the code that made it."""

from __future__ import annotations

import hashlib
import inspect
import sys
import sysconfig
from dataclasses import is_dataclass
from importlib.metadata import distributions
from pathlib import Path
from types import CodeType
from typing import Any

import qiskit_qap
import transpile_passes

_OURS = (qiskit_qap, transpile_passes)
_LIBRARIES = ("numba", "numpy", "pygmtools", "qiskit", "qiskit-aer", "scipy", "torch")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def fingerprint(content: bytes) -> str:
    """A short name for some content."""
    return hashlib.sha256(content).hexdigest()[:12]


def _installation() -> str:
    """Our sources and shipped weights, and the versions of the libraries that compute."""
    folders = [Path(package.__path__[0]) for package in _OURS]
    files = [file for folder in folders for kind in ("*.py", "*.json") for file in sorted(folder.rglob(kind))]
    versions = [each.version for name in _LIBRARIES for each in distributions(name=name)]
    return fingerprint(b"".join(file.read_bytes() for file in files) + repr(versions).encode())


# Read on import: a file that is edited later is not the code that runs.
_INSTALLATION = _installation()


def code_fingerprint(*values: Any) -> str:
    """Names the installation, and the loaded code that ``values`` can reach.

    The files alone would miss a method that was defined, reloaded or replaced in a running notebook.
    """
    lines, seen, waiting = [_INSTALLATION], {}, list[Any]([values])
    while waiting:
        if isinstance(value := waiting.pop(), str | int | float | None):
            lines.append(repr(value))
        elif isinstance(value, frozenset):
            lines += sorted(map(repr, value))
        elif id(value) not in seen:
            seen[id(value)] = value
            waiting += reversed(_parts(value))
    return fingerprint("\n".join(lines).encode())


def _parts(value: Any) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if isinstance(value, CodeType):
        return [value.co_code.hex(), *value.co_names, *value.co_consts]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, type):
        members = [member for name, member in vars(value).items() if name[:2] != "__" or callable(member)]
        return [] if _is_library(value) else [*value.__bases__, *members]
    if wrapped := getattr(value, "__dict__", {}).get("__wrapped__") or getattr(value, "__func__", None):
        return [wrapped]
    if inspect.isfunction(value) and not _is_library(value):
        used = [value.__globals__.get(name) for name in _names(value.__code__)]
        return [value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).values(), *used]
    return [
        type(value),
        *(vars(value).values() if is_dataclass(value) and hasattr(value, "__dict__") else ()),
    ]


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]


def _is_library(value: Any) -> bool:
    package = str(value.__module__).partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    ours = package == "__main__" or package in (each.__name__ for each in _OURS)
    return not ours and (package in sys.stdlib_module_names or file.startswith(_INSTALLED))
