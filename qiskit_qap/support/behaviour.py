"""Tells whether two runs are the same by what their parts do, and never by their code.

A caller tries each part on fixed inputs, such as a loss on a fixed batch, and names the results. Their
:func:`fingerprint` is small enough to store, and :func:`differences` names the parts that have changed since.
A comment, a rename or another machine's rounding changes nothing.
"""

# ruff: noqa: NPY002
# A user's code may draw from NumPy's global generator, which only the legacy functions reach.

from __future__ import annotations

import hashlib
import json
import math
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import isroutine
from logging import Logger
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The relative differences that count as rounding, in double precision and in any lower one.
_DOUBLE_TOLERANCE, _SINGLE_TOLERANCE = 1e-6, 1e-4
# An array is summed in so many blocks. The more there are, the smaller the change to one entry that shows.
_BLOCKS = 32


def fingerprint(value: Any) -> Any:
    """Nested dicts, lists, arrays and plain values in a form for JSON, with a few numbers for each array."""
    if isinstance(value, Mapping):
        return {name: fingerprint(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [fingerprint(each) for each in value]
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return _sketch(array) if array.ndim else fingerprint(array.item())
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def state_of(value: Any, described: Mapping[type, Callable[[Any], Any]]) -> Any:
    """The numbers and the text that an object holds, for a :func:`fingerprint`. Its code is left out.

    They are those that a pickle would keep, so an object's caches do not count. Text is hashed, since it may
    be a secret. ``described`` has a function for each class whose objects are described in another way.
    """
    seen: dict[int, Any] = {}

    def walk(part: Any) -> Any:
        for kind, describe in described.items():
            if isinstance(part, kind):
                return describe(part)
        if isinstance(part, str | bytes | range | complex | PurePath):
            return digest(str(part))
        if isinstance(part, int | float | None):
            return part
        if isinstance(part, Mapping | list | tuple):
            return [*map(walk, part.items() if isinstance(part, Mapping) else part)]
        if id(part) in seen or isroutine(part) or isinstance(part, type | ModuleType | Logger):
            return None
        if hasattr(part, "tolist") and (array := np.array(part.tolist())).dtype != object:
            return array  # From an array or a tensor.
        seen[id(part)] = part
        return walk([type(part).__name__, part.__getstate__()])

    return walk(value)


def differences(earlier: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """The names in the fingerprint ``now`` that ``earlier`` has otherwise. A missing entry is ``None``."""
    return [name for name, value in now.items() if not _agree(earlier.get(name), value)]


def digest(value: Any) -> str:
    """The SHA-256 of plain values. Unlike a fingerprint, it tolerates no rounding."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


@contextmanager
def seeded_globals() -> Iterator[None]:
    """Fix Python's and NumPy's global random numbers while a part is tried, and then put them back."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _sketch(array: NDArray[Any]) -> dict[str, Any]:
    """Whole numbers are hashed. Of others it keeps randomly weighted sums, which rounding hardly moves."""
    if np.iscomplexobj(array):
        array = np.stack([array.real, array.imag])
    if array.dtype.kind != "f" or not array.size:
        return {"shape": list(array.shape), "sha256": digest(array.tolist())}
    # arcsinh keeps huge entries, such as penalties, from hiding a change in the others.
    entries = np.arcsinh(np.nan_to_num(array.astype(np.float64), nan=math.e))
    count = min(_BLOCKS, array.size)
    blocks = np.resize(entries, (count, math.ceil(array.size / count)))
    # RandomState draws the same numbers in every version of NumPy. No weight is near 0.
    weights = np.random.RandomState(0).standard_normal(blocks.shape[1])
    share = _DOUBLE_TOLERANCE if array.dtype == np.float64 else _SINGLE_TOLERANCE
    return {
        "shape": list(array.shape),
        "weighted sums": (blocks @ (weights + np.sign(weights))).tolist(),
        "tolerance": share * float(np.linalg.norm(blocks)) / math.sqrt(count),
    }


def _agree(earlier: Any, now: Any, tolerance: float = 0.0) -> bool:
    if isinstance(earlier, dict) and isinstance(now, dict):
        tolerance = now["tolerance"] if "weighted sums" in now else 0.0
        return all(_agree(earlier.get(name), now.get(name), tolerance) for name in earlier | now)
    if isinstance(earlier, list) and isinstance(now, list):
        return len(earlier) == len(now) and all(
            _agree(*pair, tolerance) for pair in zip(earlier, now, strict=True)
        )
    if isinstance(earlier, float) and isinstance(now, float):
        return math.isclose(earlier, now, rel_tol=_DOUBLE_TOLERANCE, abs_tol=tolerance)
    return bool(earlier == now)
