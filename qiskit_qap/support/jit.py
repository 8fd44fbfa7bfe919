"""How all kernels are compiled: by ``numba.njit``, with a cache on disk whose failures cost only time."""

from __future__ import annotations

import hashlib
import inspect
import logging
import re
import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numba
from numba.core import event
from numba.extending import overload

from qiskit_qap.support.interrupts import ctrl_c_postponed

_OUR_PACKAGES = ("qiskit_qap.", "transpile_passes.")
_LOG = logging.getLogger("qiskit_qap")


def jit(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` with these options, without the GIL, and cached wherever a folder can be written.

    The result can be called by other kernels, and by Python with positional arguments.
    """
    settings: Any = {"nogil": True, **options}

    def make_kernel(function: Callable[..., Any]) -> Any:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        dispatcher: Any = None

        @wraps(function)
        def kernel(*arguments: Any) -> Any:
            nonlocal dispatcher
            dispatcher = dispatcher or _dispatcher(function, settings)
            try:
                return _call(dispatcher, arguments)
            except Exception:
                if tuple(map(numba.typeof, arguments)) in dispatcher.signatures:
                    raise
            # There is no machine code, so nothing has run. A damaged cache can raise any kind of error.
            dispatcher = _dispatcher(function, settings, empty_cache=True)
            return _call(dispatcher, arguments)

        # Numba runs Python code to take in a random generator, and crashes if Ctrl-C interrupts that code.
        if "Generator" in str(function.__annotations__):
            kernel = ctrl_c_postponed()(kernel)

        # Another kernel that calls this one has its code linked in, and caches it as part of its own.
        overload(kernel, jit_options=settings, strict=False)(lambda *arguments, **keywords: function)
        return kernel

    return make_kernel


def _dispatcher(function: Callable[..., Any], options: dict[str, Any], *, empty_cache: bool = False) -> Any:
    # Numba names a cache after the function, and notices only changes to the function's own file. With the
    # digest in the name, an upgrade that changes a helper in another file cannot be served the old code.
    function.__qualname__ = f"{function.__name__}_{source_digest(function.__module__)}"
    try:
        dispatcher = numba.njit(cache=True, **options)(function)
        if empty_cache:
            dispatcher.recompile()
    except (RuntimeError, OSError):
        # No folder is writable. The cache holds pickles, so a shared temporary folder would be unsafe.
        return numba.njit(**options)(function)
    return dispatcher


def _call(dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
    try:
        return dispatcher(*arguments)
    except OSError:
        # Numba saves new machine code before it first runs it, and keeps it even if the disk is full.
        return dispatcher(*arguments)


@cache
def source_digest(module: str) -> str:
    """A digest of the module's source, and of all our modules that it imports, directly or not."""
    names, digest = [module], hashlib.sha256()
    for name in names:
        source = inspect.getsource(sys.modules[name])
        digest.update(source.encode())
        imported = re.findall(r"^from (\S+) import", source, re.MULTILINE)
        imported += [each.__name__ for each in vars(sys.modules[name]).values() if inspect.ismodule(each)]
        # Kernels take only type aliases from the package `support`, so what that imports does not count.
        ours = {each for each in imported if each.startswith(_OUR_PACKAGES)} - {"qiskit_qap.support"}
        names += sorted(ours.difference(names))
    return digest.hexdigest()[:12]


class _CompilingNotice(event.Listener):
    """Says once why the first run is slow. Numba reports no compilation for code from the cache."""

    given = False

    def on_start(self, event: Any) -> None:
        if not self.given and str(event.data["dispatcher"].py_func.__module__).startswith(_OUR_PACKAGES):
            self.given = True
            _LOG.warning("Compiling for this processor. Later runs reuse the result.")

    def on_end(self, event: Any) -> None:
        """There is nothing to say at the end."""


event.register("numba:compile", _CompilingNotice())
