"""The types, the check and the error that public functions share."""

from numbers import Integral

import numpy as np
from numpy.typing import NDArray

Seed = int | np.random.Generator | None
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Bits = NDArray[np.bool_]


class RunError(RuntimeError):
    """A valid run gave no result, for a cause that the message names: a failed job, a spent budget."""


def check_count(name: str, value: int, *, minimum: int = 1) -> int:
    """``value`` as an int, if it is a whole number of at least ``minimum``."""
    if not isinstance(value, Integral) or value < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")
    return int(value)
