"""How both packages compile their Numba kernels."""

from collections.abc import Callable
from typing import Any

import numba


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` without the GIL, cached on disk if there is a folder to write to."""

    def compile_later(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:
            # No folder is writable. The cache holds pickles, so a shared temporary one would be unsafe.
            return numba.njit(nogil=True, **options)(function)

    return compile_later
