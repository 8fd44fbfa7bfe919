import gc
import importlib
import os
import sys

import numba
import numpy as np
import pytest

from qiskit_qap.circuits import decoding_kernels
from transpile_passes import jit, jit_compilers

KERNEL = """
from typing import NamedTuple
import numba
from transpile_passes.jit import jit
from ours_helper import helper

class {name}(NamedTuple):
    value: int

@{decorator}
def kernel(box):
    return {body}
"""
HELPER = "from transpile_passes.jit import jit\n@jit()\ndef helper(x):\n    return x + {step}\n"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Writes a kernel and its helper, and imports them as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(jit, "_PACKAGES", ("ours_",))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        jit._fingerprint.cache_clear()
        importlib.invalidate_caches()
        for module in ("ours_kernel", "ours_helper"):
            sys.modules.pop(module, None)

    def write(name="Box", decorator="jit()", body="helper(box.value)", step=1):
        (tmp_path / "ours_kernel.py").write_text(KERNEL.format(name=name, decorator=decorator, body=body))
        # Older releases of Numba go by the file's time.
        os.utime(tmp_path / "ours_kernel.py", (0, 0))
        (tmp_path / "ours_helper.py").write_text(HELPER.format(step=step))
        forget()
        module = importlib.import_module("ours_kernel")
        return module.kernel, getattr(module, name)(1)

    yield write
    forget()


@pytest.mark.parametrize("earlier", ["numba.njit(cache=True)", "jit()"])
def test_a_cache_that_names_a_class_which_is_gone_is_ignored(install, earlier):
    kernel, box = install("OldName", earlier, body="box.value")
    assert kernel(box) == 1
    kernel, box = install("NewName", "jit(interpret_up_to=0)")
    assert kernel(box) == 2


def test_the_cache_serves_until_a_helper_in_another_file_changes(install):
    for step, hits in ((1, 0), (1, 1), (10, 0)):
        kernel, box = install(step=step)
        assert kernel(box) == 1 + step
        assert sum(kernel.stats.cache_hits.values()) == hits
    assert gc.isenabled()


def test_small_first_calls_compile_nothing_and_a_loop_says_once_that_it_does(install, caplog):
    jit_compilers._announce.cache_clear()
    kernel, box = install(decorator="jit(interpret_up_to=1)")
    assert [kernel(box), kernel(box)] == [2, 2]
    assert not kernel.signatures
    assert not caplog.messages
    assert [kernel(box), kernel(type(box)(0.5))] == [2, 1.5]
    assert len(kernel.signatures) == 2
    assert [message.split()[0] for message in caplog.messages] == ["Compiling"]


def test_an_overload_keeps_each_callers_options_and_numba_is_left_as_it_was():
    def root(x): ...

    @numba.extending.overload(root)
    def implement(x):
        return lambda x: x**0.5 / x

    search = numba.types.Function.get_call_type
    for _ in range(2):
        assert np.isnan(jit.jit(error_model="numpy")(lambda x: root(x))(0.0))
        with pytest.raises(ZeroDivisionError):
            jit.jit(error_model="python")(lambda x: root(x))(0.0)
    with pytest.raises(numba.TypingError):
        jit.jit()(lambda x: x[0])(1.0)
    assert numba.types.Function.get_call_type is search


def both_ways(kernel, *arguments):
    """The arguments after a run as Python, and after a compiled one."""
    plain = [each.copy() if isinstance(each, np.ndarray) else each for each in arguments]
    jit._as_python(kernel.py_func)(*plain)
    kernel.compile(tuple(map(kernel.typeof_pyval, arguments)))(*arguments)
    return plain, arguments


@pytest.mark.parametrize("n", [2, 3, 5])
def test_interpreted_kernels_give_what_compiled_ones_do(n):
    rng = np.random.default_rng(n)
    bits, scores = rng.random((3, 50, n * n)) < 1 / n**2, rng.normal(size=(3, n * n))
    outputs, room = (np.empty((3, 50, n), np.intp), np.ones((3, 50), bool)), decoding_kernels.work_space(n)
    plain, compiled = both_ways(decoding_kernels.complete_matchings, bits, scores, 0, *outputs, *room)
    np.testing.assert_equal(plain[3:5], list(compiled[3:5]))
