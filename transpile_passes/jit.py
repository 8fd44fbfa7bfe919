"""How both packages compile their Numba kernels.

Left alone, Numba gives every function entry points, optimises it and emits its machine code, once for each
constant that it is called with, and then does it all again inside each caller. Here only a function that
Python calls goes that far. The others stay LLVM source until they are linked into one.
"""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.core import caching, registry, types
from numba.core.typing.templates import AbstractTemplate
from numba.extending import lower_builtin

from transpile_passes.jit_compilers import EntryCompiler, InnerCompiler, ScalarEntryCompiler

_PACKAGES = ("qiskit_qap.", "transpile_passes.")
# Enough to solve one small problem. A loop is better served by compiling.
_INTERPRETED_CALLS = 2


def jit(
    *, interpret_up_to: int = 0, widen_loops: bool = True, **options: Any
) -> Callable[[Callable[..., Any]], Any]:
    """``numba.njit`` without the GIL, cached on disk if there is a folder to write to.

    A kernel passes arguments to another by position, and none calls itself.

    Args:
        interpret_up_to: While nothing is cached, the first calls run as plain Python if no array has more
            entries than this. It suits kernels that use no intrinsics and only double precision.
        widen_loops: Whether LLVM may vectorise and unroll loops. That takes long, and gains nothing where
            they are short or full of branches. Turning it off needs ``_nrt=False``.
        options: Numba's. With ``_nrt=False``, for a function that allocates nothing and defines no
            other, compiling is faster.
    """

    def compile_later(function: Callable[..., Any]) -> Any:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return function
        settings = {"nopython": True, "nogil": True, "no_cfunc_wrapper": True, **options}
        pipeline = EntryCompiler if widen_loops else ScalarEntryCompiler
        kernel = _Kernel(function, targetoptions=settings, pipeline_class=pipeline)
        kernel.interpret_up_to = interpret_up_to
        # No folder may be writable. The cache holds pickles, so a shared temporary one would be unsafe.
        with suppress(RuntimeError, OSError):
            kernel.enable_caching()
        return kernel

    return compile_later


class _Kernel(registry.CPUDispatcher):
    interpret_up_to, _interpreted, _saved_before = 0, 0, False

    def enable_caching(self) -> None:
        saved = caching.FunctionCache(self.py_func)
        # Numba would miss a change in another file, and would unpickle an old index, whose classes may be
        # gone, to learn that it is old. The version is all that it checks before that.
        saved._cache_file._version = numba.__version__, _fingerprint(self.py_func.__module__)
        self._cache = saved
        self._saved_before = bool(self.interpret_up_to and saved._cache_file._load_index())

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Numba calls the result with ``arguments`` whenever it has no machine code for their types."""
        small = self.interpret_up_to and max(map(np.size, arguments)) <= self.interpret_up_to
        if small and self._interpreted < _INTERPRETED_CALLS and not self._saved_before:
            self._interpreted += 1
            return np.errstate(all="ignore")(_as_python(self.py_func))
        return super()._compile_for_args(*arguments)  # type: ignore[misc]

    @cached_property
    def _numba_type_(self) -> Any:
        """What this kernel is to the kernels that call it."""
        settings = {**self.targetoptions, "no_cpython_wrapper": True}
        inner: Any = registry.CPUDispatcher(
            self.py_func, targetoptions=settings, pipeline_class=InnerCompiler
        )
        compiled = cache(lambda arguments: inner._compiler.compile(arguments, None))

        class Template(AbstractTemplate):
            key = self

            def generic(self, arguments: Any, keywords: Any) -> Any:
                return None if keywords else compiled(tuple(arguments)).signature

        @lower_builtin(self, types.VarArg(types.Any))
        def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            result = compiled(signature.args)
            context.add_linking_libs([result.library, *result.library._linking_libraries])
            return context.call_internal(builder, result.fndesc, signature, values)

        return types.Function(Template)


def _as_python(function: Any) -> Callable[..., Any]:
    """A kernel's function, which calls the Python functions of other kernels in turn."""
    names = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    plain = {name: _as_python(value.py_func) for name, value in names.items() if isinstance(value, _Kernel)}
    return FunctionType(function.__code__, function.__globals__ | plain)


@cache
def _fingerprint(module: str) -> str:
    """Of a module's source, and that of all our modules from which it takes functions or classes."""
    names = [module]
    for name in names:
        homes = {
            value.__name__ if inspect.ismodule(value) else str(getattr(value, "__module__", ""))
            for value in vars(sys.modules[name]).values()
        }
        names += sorted(home for home in homes if home.startswith(_PACKAGES) and home not in names)
    modules: list[Any] = [sys.modules[name] for name in names]
    return hashlib.sha256(b"".join(each.__loader__.get_data(each.__file__) for each in modules)).hexdigest()
