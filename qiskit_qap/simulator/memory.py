"""Allocates states, and refuses those that would not fit, for which the system would kill the process."""

from collections.abc import Callable
from decimal import Decimal
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import DTypeLike, NDArray

PAGE = 4096
_ALWAYS_FITS = 1 << 26
_SPARE_PART = 16
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def aligned(shape: tuple[int, ...], dtype: DTypeLike, page_offset: int = 0) -> NDArray[Any]:
    """An empty array that begins so many bytes into a page, so that no vector spans two cache lines."""
    size = prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + PAGE, dtype=np.uint8)
    start = (page_offset - raw.ctypes.data) % PAGE
    return raw[start : start + size].view(dtype).reshape(shape)


def check_fit(size: int, what: str) -> None:
    """Raise ``MemoryError`` unless so many bytes are available."""
    workspaces_that_fit(1, size, 0, available_bytes, what)


def workspaces_that_fit(wanted: int, each: int, shared: int, measure: Callable[[], int], what: str) -> int:
    """How many of ``wanted`` workspaces of ``each`` bytes fit beside ``shared`` bytes. At least one must."""
    if shared + wanted * each <= _ALWAYS_FITS:
        return wanted
    available = measure()
    if shared + each > available:
        raise refusal(what, shared + each, available)
    return min(wanted, (available - shared) // each)


def spare_bytes(wanted: int, measure: Callable[[], int]) -> int:
    """How much of ``wanted`` may go to something that only saves time."""
    return wanted if wanted <= _ALWAYS_FITS else min(wanted, measure() // _SPARE_PART)


def refusal(what: str, needed: int, available: int) -> MemoryError:
    return MemoryError(
        f"Simulating {what} needs {_gibibytes(needed)}, and {_gibibytes(available)} is available."
    )


def available_bytes() -> int:
    available = psutil.virtual_memory().available
    # psutil sees the host, also from inside a container.
    limit = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else "max"
    return available if limit == "max" else min(available, int(limit) - psutil.Process().memory_info().rss)


def _gibibytes(count: int) -> str:
    return f"{Decimal(count) / 2**30:.3g} GiB"
