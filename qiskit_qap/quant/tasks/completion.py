"""Completion: from a partial labelling to a whole one that keeps the rules of the examples."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qiskit_qap.quant.arrays import as_finite
from qiskit_qap.quant.encodings import OneHot
from qiskit_qap.quant.recipes import Recipe
from qiskit_qap.quant.tasks.base import Examples, Inputs, Instances, Lowest, Task
from qiskit_qap.support import Seed

# Further answers, for the case that the lowest breaks a rule.
_SPARE_ANSWERS = 7


@dataclass(frozen=True)
class Completion(Task):
    """Learn the rules of labellings, such as rosters or Latin squares, and complete partial ones.

    A labelling gives each field a value from 0 to ``values - 1``. An instance has -1 where a field is
    unknown. Known fields are fixed in the QUBO, and never changed. ``predict`` refuses an instance for which
    no sample keeps the learned rules.

    Args:
        fields: The length of a labelling.
        values: How many values a field can take.
        labels: What the values are called in a table.
        headings: What the fields are called there.

    Raises:
        ValueError: If there is no field, there are fewer than two values, or the names do not fit.

    Example:
        >>> Completion(fields=81, values=9).encoding.bits
        729
    """

    name = "completion"
    fields: int
    values: int
    labels: Sequence[str] = field(default=(), kw_only=True)
    headings: Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        vars(self).update(vars(self.encoding), labels=tuple(self.labels), headings=tuple(self.headings))
        if len(self.labels) not in (0, self.values) or len(self.headings) not in (0, self.fields):
            raise ValueError(f"Expected {self.values} labels and {self.fields} headings, or none.")

    @property
    def encoding(self) -> OneHot:
        return OneHot(self.fields, self.values)

    @property
    def input_size(self) -> int:
        return self.encoding.bits

    @property
    def recipe(self) -> Recipe:
        return Recipe(steps=1000)

    def features(self, instances: Instances) -> NDArray[np.bool_]:
        partial = as_finite("The instances", instances)
        if partial.shape[1:] != (self.fields,) or not np.isin(partial, range(-1, self.values)).all():
            raise ValueError(
                f"Expected a batch of instances with {self.fields} fields each, which hold a whole number "
                f"from 0 to {self.values - 1}, or -1 if they are unknown."
            )
        return partial[:, :, None] == np.arange(self.values)

    def examples(self, complete: ArrayLike, *, known: int | None = None, seed: Seed = None) -> Examples:
        """Make examples by hiding random fields of complete labellings.

        Args:
            complete: ``[labelling, field]``.
            known: How many fields of each stay known. The default is half of them.
            seed: For the choice.

        Returns:
            The partial labellings, with the complete ones as their answers.

        Raises:
            ValueError: If a labelling has another length, or an invalid value.
        """
        answers = self.encoding.decode(self.encoding.encode(complete))
        ranks = np.random.default_rng(seed).random(answers.shape).argsort()
        return Examples(
            np.where(ranks < (self.fields // 2 if known is None else known), answers, -1), answers
        )

    def augment(self, inputs: NDArray, answers: NDArray, rng: np.random.Generator) -> tuple[Inputs, NDArray]:
        """Let the examples exchange which of their fields are known.

        :meta private:
        """
        known = rng.permutation(self._partial(inputs) >= 0)
        return self.inputs(np.where(known, answers.reshape(len(inputs), -1, self.fields)[:, 0], -1)), answers

    def answer(self, prepared: NDArray, lowest: Lowest, count: int) -> NDArray:
        partial = self._partial(prepared)[:, None]
        return np.where(partial < 0, lowest(prepared, count + _SPARE_ANSWERS), partial)

    def _partial(self, inputs: NDArray) -> NDArray[np.intp]:
        """The partial labellings that the one-hot ``inputs`` encode."""
        return (inputs.reshape(-1, self.fields, self.values) @ np.arange(1, self.values + 1) - 1).astype(int)
