"""How an answer is written as bits, and how any bits are read as a valid answer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment

from qiskit_qap.problems.conversions import conflicts
from qiskit_qap.quant.arrays import Mask, States, as_finite, from_digits, to_digits
from qiskit_qap.support import Floats, check_count

#: The most bits in a field. The default loss lists all values of a field, so each bit doubles its cost.
MAX_FIELD = 12


class Encoding(ABC):
    """A code for answers. Both directions work on batches."""

    @property
    @abstractmethod
    def bits(self) -> int:
        """The length of a code, which is the size of the QUBO."""

    @property
    def field(self) -> int:
        """How many bits in a row spell one part of the answer: a divisor of ``bits``.

        It is at most 12, unless the code is one-hot.
        """
        return 1

    @abstractmethod
    def encode(self, answers: ArrayLike) -> States:
        """Write answers as bits.

        Args:
            answers: ``[batch, ...]``.

        Returns:
            Their codes, ``[batch, bits]``.

        Raises:
            ValueError: If an answer has no code.
        """

    @abstractmethod
    def decode(self, states: States) -> NDArray:
        """Read any bits as answers.

        Args:
            states: ``[batch, bits]``.

        Returns:
            The valid answer nearest to each row.
        """


@dataclass(frozen=True)
class BitString(Encoding):
    """The answer is itself a row of zeros and ones.

    Args:
        length: How many.

    Raises:
        ValueError: If that is not positive.
    """

    length: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "length", check_count("length", self.length))

    @property
    def bits(self) -> int:
        return self.length

    def encode(self, answers: ArrayLike) -> States:
        rows = as_answers(answers, (self.length,))
        if not np.isin(rows, (0, 1)).all():
            raise ValueError("The answers must consist of zeros and ones.")
        return rows.astype(np.uint8)

    def decode(self, states: States) -> States:
        return states


@dataclass(frozen=True)
class Permutation(Encoding):
    """Each item's place as a binary number, most significant bit first.

    An invalid code is read as the permutation that differs from it in the fewest bits.

    Args:
        size: The number of items.

    Raises:
        ValueError: If it is below 2.

    Example:
        >>> Permutation(3).encode([[2, 0, 1]]).tolist()
        [[1, 0, 0, 0, 0, 1]]
        >>> Permutation(3).decode(np.array([[1, 1, 0, 0, 0, 1]])).tolist()
        [[2, 0, 1]]
    """

    size: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "size", check_count("size", self.size, minimum=2))

    @property
    def bits(self) -> int:
        return self.size * self.field

    @property
    def field(self) -> int:
        return (self.size - 1).bit_length()

    def encode(self, answers: ArrayLike) -> States:
        places = as_answers(answers, (self.size,))
        if not self._valid(places).all():
            raise ValueError(f"Each answer must be a permutation of 0 to {self.size - 1}.")
        return to_digits(places.astype(np.int64), self.field).reshape(len(places), self.bits)

    def decode(self, states: States) -> NDArray[np.int64]:
        places = from_digits(states.reshape(len(states), self.size, -1))
        if (invalid := ~self._valid(places)).any():
            places[invalid] = [_nearest_permutation(*row) for row in places[invalid].tolist()]
        return places

    def _valid(self, places: NDArray) -> NDArray[np.bool_]:
        return (np.sort(places) == np.arange(self.size)).all(axis=1)


# The cache pays because a solver's low states are mostly invalid codes, and the same ones keep coming.
@lru_cache(maxsize=2**15)
def _nearest_permutation(*places: int) -> list[int]:
    flips = np.bitwise_count(np.array(places)[:, None] ^ np.arange(len(places)))
    return linear_sum_assignment(flips)[1].tolist()


@dataclass(frozen=True)
class Bins(Encoding):
    """One number, or several in a row, each as the index of one of ``2**width`` equal bins.

    Every code is valid, and stands for the centre of its bin.

    Args:
        low: The lower end of the range, or one for each number.
        high: The upper end, likewise.
        width: The bits for each number.
        gray: Use the Gray code, in which neighbouring bins differ in one bit.

    Raises:
        ValueError: If a range is empty, or the width is not between 1 and 12.

    Example:
        >>> bins = Bins(0, 8, width=3)
        >>> bins.encode([3.9, 4.1]).tolist()
        [[0, 1, 0], [1, 1, 0]]
        >>> bins.decode(bins.encode([3.9, 4.1])).tolist()
        [3.5, 4.5]
    """

    low: float | Sequence[float]
    high: float | Sequence[float]
    width: int
    gray: bool = True

    def __post_init__(self) -> None:
        low, high = as_finite("low", self.low), as_finite("high", self.high)
        if low.ndim > 1 or low.shape != high.shape or not low.size or not (low < high).all():
            raise ValueError(f"Each low must have a high above it, unlike {self.low} and {self.high}.")
        for name, ends in ("low", low), ("high", high):
            vars(self)[name] = tuple(ends.tolist()) if ends.ndim else float(ends)
        vars(self).update(width=check_count("width", self.width), gray=bool(self.gray))
        if self.width > MAX_FIELD:
            raise ValueError(f"width must be at most {MAX_FIELD} bits, not {self.width}.")

    @property
    def bits(self) -> int:
        return self.width * np.size(self.low)

    @property
    def field(self) -> int:
        return self.width

    def encode(self, answers: ArrayLike) -> States:
        values = as_answers(answers, np.shape(self.low))
        if (values < self.low).any() or (values > self.high).any():
            raise ValueError(f"The answers must lie between {self.low} and {self.high}.")
        index = np.minimum((values - self.low) // self._step, 2**self.width - 1).astype(np.int64)
        code = index ^ index >> 1 if self.gray else index
        return to_digits(code, self.width).reshape(len(values), self.bits)

    def decode(self, states: States) -> Floats:
        digits = states.reshape(len(states), *np.shape(self.low), self.width)
        index = from_digits(np.bitwise_xor.accumulate(digits, axis=-1) if self.gray else digits)
        return np.add(self.low, (index + 0.5) * self._step)

    @property
    def _step(self) -> Floats:
        return np.subtract(self.high, self.low) / 2**self.width


@dataclass(frozen=True)
class OneHot(Encoding):
    """A row of fields, each with one bit for every value that it can take.

    Bit ``field * values + value`` says that the field has the value. Of a field's bits the first that is set
    counts, and a field with none has the value 0.

    Args:
        fields: The length of an answer.
        values: Each field holds a whole number from 0 to ``values - 1``.

    Raises:
        ValueError: If there is no field, or fewer than two values.

    Example:
        >>> OneHot(2, 3).encode([[2, 0]]).tolist()
        [[0, 0, 1, 1, 0, 0]]
    """

    fields: int
    values: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", check_count("fields", self.fields))
        object.__setattr__(self, "values", check_count("values", self.values, minimum=2))

    @property
    def bits(self) -> int:
        return self.fields * self.values

    @property
    def field(self) -> int:
        return self.values

    @property
    def rivals(self) -> Mask:
        """``[bits, bits]``: the pairs of bits that no valid code sets together."""
        return np.kron(np.eye(self.fields, dtype=bool), ~np.eye(self.values, dtype=bool))

    def encode(self, answers: ArrayLike) -> States:
        codes = as_answers(answers, (self.fields,))[:, :, None] == np.arange(self.values)
        if not codes.any(axis=2).all():
            raise ValueError(f"The answers must consist of whole numbers from 0 to {self.values - 1}.")
        return codes.reshape(-1, self.bits).astype(np.uint8)

    def decode(self, states: NDArray) -> NDArray[np.intp]:
        return states.reshape(-1, self.fields, self.values).argmax(axis=2)


class OneHotPermutation(OneHot):
    """One-hot fields that all differ. Any bits are read as the permutation that has the most of them."""

    @property
    def rivals(self) -> Mask:
        # Two bits are rivals if they share either their item or their place.
        return conflicts(self.fields, self.fields).reshape(self.bits, -1) ^ np.eye(self.bits, dtype=bool)

    def encode(self, answers: ArrayLike) -> States:
        Permutation(self.fields).encode(answers)  # Raises for an answer that is no permutation.
        return super().encode(answers)

    def decode(self, states: NDArray) -> NDArray[np.intp]:
        grids = states.reshape(-1, self.fields, self.values)
        return np.array([linear_sum_assignment(grid, maximize=True)[1] for grid in grids])


def as_answers(answers: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """``answers`` as a batch of finite arrays of this shape."""
    array = as_finite("The answers", answers)
    if array.ndim == 0 or array.shape[1:] != shape:
        hint = " Sets of answers need Examples(..., several=True)." if array.ndim == len(shape) + 2 else ""
        raise ValueError(
            f"Expected a batch of answers, each of shape {shape}, not the shape {array.shape}.{hint}"
        )
    return array
