"""The kernels' cache, through a small kernel that calls a helper and reads a constant from other files."""

import importlib
import logging
import sys

import numba
import numpy as np
import pytest
from numba.core import event

from qiskit_qap.support import jit

KERNEL = """
from typing import NamedTuple
from qiskit_qap.support.jit import jit
from ours_helper import helper
from ours_constant import FACTOR

class {box}(NamedTuple):
    value: int

@jit()
def kernel(box, calls):
    calls[0] += 1
    return FACTOR * helper(12 // box.value)
"""
HELPER = "from qiskit_qap.support.jit import jit\n@jit()\ndef helper(x):\n    return x + {step}\n"
MODULES = ("ours_kernel", "ours_helper", "ours_constant")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Calls the kernel as a new process would, and gives its result and whether it was compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(jit, "_OUR_PACKAGES", ("ours_",))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    def forget():
        jit.source_digest.cache_clear()
        importlib.invalidate_caches()
        for module in MODULES:
            sys.modules.pop(module, None)

    def write_and_call(value=12, box="Box", step=1, factor=1):
        sources = KERNEL.format(box=box), HELPER.format(step=step), f"FACTOR = {factor}\n"
        for module, source in zip(MODULES, sources, strict=True):
            path = tmp_path / f"{module}.py"
            if not path.exists() or path.read_text() != source:
                path.write_text(source)
        forget()
        module, calls = importlib.import_module("ours_kernel"), np.zeros(1)
        try:
            with event.install_recorder("numba:compile") as compilations:
                result = module.kernel(getattr(module, box)(value), calls)
        finally:
            assert calls[0] == 1
        return result, bool(compilations.buffer)

    yield write_and_call
    forget()


def test_the_cache_serves_until_a_helper_or_a_constant_in_another_file_changes(run):
    assert [run(), run()] == [(2, True), (2, False)]
    assert run(step=10) == (11, True)
    assert run(factor=300) == (600, True)
    assert run(box="Renamed") == (2, True)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: data[::-1],
    ],
    ids=["empty", "cut short", "zeros", "scrambled"],
)
def test_a_damaged_cache_is_written_again(run, tmp_path, suffix, damage):
    run()
    [file] = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(2, True), (2, False)]


@pytest.mark.posix
@pytest.mark.parametrize("damaged", [False, True])
def test_a_full_disk_costs_only_time(run, tmp_path, damaged):
    import resource

    run()
    for file in tmp_path.rglob("*.nbi"):
        file.write_bytes(b"") if damaged else file.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8, limits[1]))
    try:
        logging.disable()
        results = [run(), run()]
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        logging.disable(logging.NOTSET)
    assert results == [(2, True), (2, True)]


def test_a_kernels_own_error_reaches_the_caller_and_does_not_run_it_twice(run):
    with pytest.raises(ZeroDivisionError):
        run(value=0)


def test_only_our_kernels_say_that_they_compile_and_only_once(run, caplog):
    with event.install_listener("numba:compile", jit._CompilingNotice()):
        numba.njit(lambda: 1)()
        assert not caplog.messages
        run()
        assert "Compiling" in caplog.text
        caplog.clear()
        run(step=20)
    assert not caplog.messages
