"""A circuit as the few kinds of step that the kernels run. Angles are numbers in an ``AngleMap``."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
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
    """RX on ``target`` where all ``zeros`` read 0 and all ``ones`` read 1.

    The ``partners`` flip together with the target. A control on one of them holds where the target is 0.
    """

    target: int
    angle: int
    zeros: tuple[int, ...] = ()
    ones: tuple[int, ...] = ()
    partners: tuple[int, ...] = ()


@dataclass(frozen=True)
class Flip:
    """X on ``target`` where all ``ones`` read 1 and all ``zeros`` read 0."""

    target: int
    ones: tuple[int, ...]
    zeros: tuple[int, ...] = ()


@dataclass(frozen=True)
class Phase:
    """``exp(-i angle)`` where all ``ones`` read 1 and all ``zeros`` read 0."""

    ones: tuple[int, ...]
    angle: int
    zeros: tuple[int, ...] = ()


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
    """The steps of a circuit after the state in which only the qubits ``start`` read 1.

    Table t is the function ``sum angle(forms[t, u, v]) x_u x_v`` over u <= v. It is evaluated once for an
    instance, however many blocks use it. The last angle belongs to the global phase, and ``quarter_turns``
    are the numbers of the angles pi/2 and -pi/2.
    """

    width: int
    start: tuple[int, ...]
    steps: list[Step]
    forms: NDArray[np.intp]
    angles: AngleMap
    quarter_turns: tuple[int, int]

    def global_phases(self, angles: NDArray[np.float64]) -> NDArray[np.float64]:
        """What the steps leave out, for ``angles[angle, row]``. A diagonal's phases have the mean 0."""
        tables, factors = self._diagonal_terms
        chances = (1 + np.eye(self.width)) / 4
        means = np.array([np.tensordot(chances, angles[form], 2) for form in self.forms])
        return angles[-1] + (means.reshape(-1, angles.shape[1])[tables] * angles[factors]).sum(axis=0)

    def largest_angle(self, operands: NDArray[np.float64]) -> float:
        """A bound on the rotation angles and on the single terms of the phases."""
        bounds = self.angles.bounds(operands)
        tables, factors = self._diagonal_terms
        terms = bounds[self.forms].max(axis=(1, 2))[tables] * bounds[factors]
        return float(terms.max(initial=bounds[:-1].max()))

    @cached_property
    def last_parameter_in_tables(self) -> int:
        """Parameters after this position need no derivative of the tables."""
        return self.angles.last_parameter(self.forms)

    @cached_property
    def _diagonal_terms(self) -> NDArray[np.intp]:
        terms = [term for step in self.steps if isinstance(step, Diagonal) for term in step.terms]
        return np.array(terms, dtype=np.intp).reshape(-1, 2).T


def without_partners(steps: Iterable[Step]) -> Iterator[Step]:
    """The same steps, where CX gates around a rotation stand in for its partners."""
    ladder: tuple[Flip, ...] = ()
    for step in steps:
        wanted: tuple[Flip, ...] = ()
        if isinstance(step, ControlledRX) and step.partners:
            wanted = tuple(Flip(partner, (step.target,)) for partner in step.partners)
            step = replace(step, partners=())
        if wanted != ladder:
            yield from ladder + wanted
        ladder = wanted
        yield step
    yield from ladder


def without_ry(program: LoweredCircuit) -> Iterator[ControlledRX | Flip | Phase | Diagonal]:
    """The steps, with each RY as an RX between two phases."""
    before, after = program.quarter_turns
    for step in program.steps:
        if not isinstance(step, RYLayer):
            yield step
            continue
        for qubit, angle in step.angles.items():
            yield from (Phase((qubit,), before), ControlledRX(qubit, angle), Phase((qubit,), after))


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


def between(sweeps: NDArray[np.intp], first: int, stop: int) -> NDArray[np.intp]:
    """The sweeps, cut down to this range of passes."""
    cut = sweeps.clip(first, stop)
    return cut[cut[:, 0] < cut[:, 1]]
