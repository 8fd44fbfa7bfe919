"""A circuit as the few kinds of step that the kernels run. Angles are numbers in an ``AngleMap``."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.angles import ZERO, AngleMap

TABLES_PER_DIAGONAL = 3


@dataclass(frozen=True)
class RYLayer:
    """RY on several qubits, as qubit -> angle."""

    angles: dict[int, int]


@dataclass(frozen=True)
class ControlledRX:
    """RX on ``target`` where all ``zeros`` read 0 and all ``ones`` read 1."""

    target: int
    angle: int
    zeros: tuple[int, ...] = ()
    ones: tuple[int, ...] = ()


@dataclass(frozen=True)
class Flip:
    """X on ``target`` where all ``ones`` read 1."""

    target: int
    ones: tuple[int, ...]


@dataclass(frozen=True)
class Phase:
    """``exp(-i angle)`` where one or two qubits all read 1."""

    qubits: tuple[int, ...]
    angle: int


@dataclass(frozen=True)
class Diagonal:
    """``exp(-i sum angle * table)``, as (table, angle) pairs."""

    terms: tuple[tuple[int, int], ...]

    def operands(self) -> list[int]:
        """Three tables, then their three angles."""
        padding = ((self.terms[0][0], ZERO),) * (TABLES_PER_DIAGONAL - len(self.terms))
        tables, angles = zip(*self.terms, *padding, strict=True)
        return [*tables, *angles]


Step = RYLayer | ControlledRX | Flip | Phase | Diagonal


@dataclass(frozen=True)
class LoweredCircuit:
    """The steps of a circuit that starts from all zeros, up to a global phase.

    Table t is the function ``sum angle(forms[t, u, v]) x_u x_v`` over u <= v. It is evaluated once for an
    instance, however many blocks use it.
    """

    width: int
    steps: list[Step]
    forms: NDArray[np.intp]
    angles: AngleMap

    def largest_angle(self, operands: NDArray[np.float64]) -> float:
        """A bound on the rotation angles and on the single terms of the phases."""
        bounds = self.angles.bounds(operands)
        tables, factors = self._diagonal_terms
        terms = bounds[self.forms].max(axis=(1, 2))[tables] * bounds[factors]
        return float(terms.max(initial=bounds.max()))

    @cached_property
    def last_parameter_in_tables(self) -> int:
        """Parameters after this position need no derivative of the tables."""
        return self.angles.last_parameter(self.forms)

    @cached_property
    def _diagonal_terms(self) -> NDArray[np.intp]:
        terms = [term for step in self.steps if isinstance(step, Diagonal) for term in step.terms]
        return np.array(terms, dtype=np.intp).reshape(-1, 2).T


def bit_mask(qubits: tuple[int, ...]) -> int:
    return sum(1 << qubit for qubit in qubits)


def schedule(passes: Iterable[tuple[list[int], bool]]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The passes as rows of integers, and the ranges of them that form one sweep.

    Each pass comes with whether it is local, that is, stays within a chunk of rows that fits the cache. A
    sweep is a run of local passes, which finishes one chunk before the next, or else a single pass.
    """
    longest = 1 + 2 * TABLES_PER_DIAGONAL
    rows: list[list[int]] = []
    sweeps: list[list[int]] = []
    sweep_is_local = False
    for operands, local in passes:
        if not (local and sweep_is_local):
            sweeps.append([len(rows), len(rows)])
        sweep_is_local = local
        rows.append(operands + [0] * (longest - len(operands)))
        sweeps[-1][1] += 1
    return np.array(rows, dtype=np.intp).reshape(-1, longest), np.array(sweeps, dtype=np.intp).reshape(-1, 2)
