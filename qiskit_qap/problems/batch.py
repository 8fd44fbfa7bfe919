"""Many problems of one size, held as arrays."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import isqrt
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from qiskit_qap.problems.checks import as_array
from qiskit_qap.problems.penalties import layouts_may_need_treating, may_need_treating
from qiskit_qap.problems.qap import QAP, FlowDistanceQAP
from qiskit_qap.problems.sparse import SparseQAP
from qiskit_qap.support import Bits, Floats, Indices


class ProblemBatch(Sequence[QAP]):
    """A sequence of problems that makes no ``QAP`` until one is asked for. :func:`stack` builds one.

    The entries are neither copied nor checked, since the decomposition makes a batch in each round. The
    arguments and ``size`` are its attributes.

    Args:
        K: ``[problem, n*n, n*n]``, as models see it: :func:`stack` softens forbidden entries and penalties.
        signs: ``[problem]``, +1 to maximise and -1 to minimise.
        true_K: K without softening, from which objectives come. By default K itself.

    Raises:
        ValueError: If K and the signs have other shapes.
    """

    def __init__(self, K: ArrayLike, signs: ArrayLike, true_K: Floats | None = None) -> None:
        self.K: Floats = as_array("K", K).astype(np.float64, copy=False)
        self.true_K = self.K if true_K is None else true_K
        self.signs: Floats = as_array("signs", signs).astype(np.float64)
        self.size = isqrt(self.K.shape[-1]) if self.K.ndim else 0
        if self.signs.ndim != 1 or self.K.shape != (len(self.signs), self.size**2, self.size**2):
            raise ValueError(
                f"K and signs must have the shapes (batch, n*n, n*n) and (batch,), "
                f"not {self.K.shape} and {self.signs.shape}."
            )

    def __len__(self) -> int:
        return len(self.K)

    @overload
    def __getitem__(self, index: int) -> QAP: ...

    @overload
    def __getitem__(self, index: slice | np.ndarray | list[int]) -> ProblemBatch: ...

    def __getitem__(self, index: int | slice | np.ndarray | list[int]) -> QAP | ProblemBatch:
        if isinstance(index, int | np.integer):
            return QAP(self.true_K[index], "max" if self.signs[index] > 0 else "min")
        return ProblemBatch(
            self.K[index], self.signs[index], None if self.true_K is self.K else self.true_K[index]
        )

    def __repr__(self) -> str:
        return f"ProblemBatch(count={len(self)}, size={self.size})"

    def objectives(self, assignments: ArrayLike) -> Floats:
        """Score k permutations for each problem.

        Args:
            assignments: ``[problem, k, item]``. That they are permutations is not checked.

        Returns:
            ``[problem, k]``.

        Raises:
            ValueError: If the shape is another.
        """
        n = self.size
        vertices: Indices = as_array("assignments", assignments) * n + np.arange(n)
        if vertices.ndim != 3 or len(vertices) != len(self):
            raise ValueError(f"Expected assignments of shape ({len(self)}, k, {n}), not {vertices.shape}.")
        rows = (np.arange(len(self))[:, None, None] * n**2 + vertices) * n**2
        return self.true_K.take(rows[..., :, None] + vertices[..., None, :]).sum(axis=(2, 3))


Problems = QAP | Iterable[QAP]


def stack(problems: Problems) -> ProblemBatch:
    """Hold problems as arrays.

    Args:
        problems: One problem, or several of one size.

    Returns:
        Their batch. A batch is returned as it is.

    Raises:
        ValueError: If there is none, one is no ``QAP``, or their sizes differ.
    """
    if isinstance(problems, ProblemBatch):
        return problems
    listed = list(problems) if isinstance(problems, Iterable) else [problems]
    if not listed:
        raise ValueError("Expected at least one problem, but got none.")
    for problem in listed:
        if not isinstance(problem, QAP):
            raise ValueError(f"Expected QAP objects, not {type(problem).__name__}. Wrap a matrix as QAP(K).")
    sizes = sorted({problem.size for problem in listed})
    if len(sizes) > 1:
        raise ValueError(f"The problems of a batch must have one size, but these have the sizes {sizes}.")
    # A circuit sees the same of a K, whether that is held as lists or whole.
    listed = [QAP(each.K, each.sense) if isinstance(each, SparseQAP) else each for each in listed]
    K = true_K = np.stack([problem.K for problem in listed])
    signs = np.array([problem.sign for problem in listed], dtype=np.float64)
    for position in np.flatnonzero(_may_soften(listed, true_K, signs)):
        if (softened := listed[position].softened()) is not listed[position]:
            K = K.copy() if K is true_K else K
            K[position] = softened.K
    return ProblemBatch(K, signs, true_K)


def _may_soften(problems: list[QAP], K: Floats, signs: Floats) -> Bits:
    """Which problems may hold a penalty. A look at the whole batch is far quicker than one at each."""
    layouts = [each for each in problems if type(each) is FlowDistanceQAP and each.items == each.places]
    if len(layouts) == len(problems):
        flows, distances = np.array([(layout.flow, layout.distance) for layout in layouts]).swapaxes(0, 1)
        return layouts_may_need_treating(K, signs, flows, distances)
    # A tour's or a layout's penalties show in its own matrices, not in K.
    suspects = np.array([type(problem) is not QAP for problem in problems])
    return suspects if suspects.all() else suspects | may_need_treating(K, signs)
