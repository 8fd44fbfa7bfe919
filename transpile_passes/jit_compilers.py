"""Numba's compiler without the work that our kernels do not need, for which a first run would wait."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from numba.core import codegen, compiler, config, targetconfig, types
from numba.core.typed_passes import NopythonRewrites
from numba.core.untyped_passes import InlineClosureLikes

from transpile_passes.garbage import collector_paused

# They serve array expressions, comprehensions and inner functions.
_PASSES_FOR_ALLOCATING = (NopythonRewrites, InlineClosureLikes)
_typed_calls: dict[Any, Any] = {}


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        [pipeline] = super().define_pipelines()
        if not self.state.flags.nrt:
            pipeline.passes = [each for each in pipeline.passes if each[0] not in _PASSES_FOR_ALLOCATING]
            pipeline.finalize()
        return [pipeline]


class EntryCompiler(_Compiler):
    """For a kernel that Python calls."""

    widen_loops = True

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        _announce()
        if not self.state.flags.nrt:
            self.state.library = _PlainMachineCode(self.state.targetctx.codegen(), function.__qualname__)
            self.state.library.widen_loops = self.widen_loops
            self.state.library.enable_object_caching()
        with collector_paused(), _calls_typed_once():
            return super().compile_extra(function)

    # CPython maps and unmaps memory for each call that crosses the end of a block of frames, which may be
    # millions. One huge frame gets a block with room for all that follow.
    compile_extra.__code__ = compile_extra.__code__.replace(co_stacksize=1 << 16)


class ScalarEntryCompiler(EntryCompiler):
    """For one whose loops are neither vectorised nor unrolled."""

    widen_loops = False


class InnerCompiler(_Compiler):
    """For one that a kernel calls."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.flags.no_compile = True
        # Counts of references must be pruned before they are inlined, or they keep loops from vectorising.
        library = _OptimisedSource if self.state.flags.nrt else _PlainSource
        self.state.library = library(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _PlainMachineCode(codegen.JITCodeLibrary):
    """Optimised once. Numba's two earlier rounds are there to prune counts of references."""

    widen_loops: bool

    def add_ir_module(self, module: Any) -> None:
        # Unpacking Python's arguments takes more code than most kernels, and no time to speak of.
        for function in module.functions:
            if function.blocks and module.name == "wrapper":
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        settings: Any = config
        tuning = llvm.create_pipeline_tuning_options(speed_level=settings.OPT)
        tuning.loop_vectorization = self.widen_loops and settings.LOOP_VECTORIZE
        tuning.loop_unrolling, tuning.slp_vectorization = self.widen_loops, settings.SLP_VECTORIZE
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


class _OptimisedSource(codegen.JITCodeLibrary):
    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PlainSource(_PlainMachineCode):
    def finalize(self) -> None:
        """Its caller links it and all that it calls, each once, and optimises them."""
        self._finalized = True


@contextmanager
def _calls_typed_once() -> Iterator[None]:
    """Numba tries all overloads of an operator several times wherever it stands. We hold Numba's lock."""
    functions: Any = types.Function
    search = functions.get_call_type

    def remember(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        # An overload is compiled with these options of its caller.
        flags = targetconfig.ConfigStack().top()
        options = flags.nrt, flags.error_model, frozenset(flags.fastmath.flags if flags.fastmath else ())
        key = function, tuple(arguments), tuple(dict(keywords).items()), options
        if key not in _typed_calls:
            signature = search(function, context, arguments, keywords)
            _typed_calls[key] = signature, function.get_impl_key(signature)
        signature, function._impl_keys[signature.args] = _typed_calls[key]
        return signature

    functions.get_call_type = remember
    try:
        yield
    finally:
        functions.get_call_type = search


@cache
def _announce() -> None:
    logging.getLogger("qiskit_qap").warning("Compiling for this processor. Later runs reuse the result.")
