import sys
from typing import NamedTuple

import numba
import numpy as np

from qiskit_qap.support.borrowing import borrowed


class Pair(NamedTuple):
    table: np.ndarray
    factor: float


def test_borrowed_arrays_share_their_memory_and_leak_no_reference():
    """This fails if Numba changes how an array names its owner."""

    @numba.njit
    def add_column(pair, out):
        pair, out = borrowed((pair, out))
        out += pair.factor * pair.table[:, 1]

    table, out = np.arange(12.0).reshape(3, 4), np.ones(6)
    arguments = Pair(table[:, ::2], 10.0), out[::2]
    add_column(*arguments)
    references = sys.getrefcount(arguments[0].table), sys.getrefcount(arguments[1])
    add_column(*arguments)
    assert out.tolist() == [41, 1, 121, 1, 201, 1]
    assert references == (sys.getrefcount(arguments[0].table), sys.getrefcount(arguments[1]))
