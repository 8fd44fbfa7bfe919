"""The fixture ``vector_width``, which runs a test for registers of 256 and of 512 bits."""

import inspect
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest

from qiskit_qap.simulator.kernels import vectors

NATIVE_BITS = 512 // vectors.PIECES


def _register_bits():
    return 512 // vectors.PIECES


@pytest.fixture(scope="session")
def _process_of_the_other_width():
    """Numba keeps apart the machine code for different features, so this process shares its cache."""
    features = vectors.target_features().replace("+avx512", "-avx512").replace("+avx10", "-avx10")
    if NATIVE_BITS == 256:
        # The kernels see the first entry and take whole vectors. LLVM obeys the last, and splits them.
        features = f"+avx512f,{features},-avx512f"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("NUMBA_CPU_FEATURES", features)
            assert process.submit(_register_bits).result() != NATIVE_BITS
        yield process


@pytest.fixture(params=[256, 512])
def vector_width(request):
    """The width that the processor lacks runs in another process, so the test's arguments must pickle."""
    return None if request.param == NATIVE_BITS else request.getfixturevalue("_process_of_the_other_width")


def pytest_pyfunc_call(pyfuncitem):
    if process := pyfuncitem.funcargs.get("vector_width"):
        arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters}
        process.submit(pyfuncitem.obj, **arguments).result()
        return True
    return None
