"""A circuit as the few kinds of step that the kernels run. Angles are numbers in an ``AngleMap``."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qiskit.quantum_info import SparseObservable

from qiskit_qap.simulator.angles import AngleMap
from qiskit_qap.simulator.kernels.records import DIAGONAL, Pass
from qiskit_qap.support import Bits, Indices


class RYLayer(NamedTuple):
    """RY on several qubits, as qubit -> angle."""

    angles: dict[int, int]


class ControlledRX(NamedTuple):
    """RX on ``target`` where all ``zeros`` read 0 and all ``ones`` read 1.

    The ``partners`` flip together with the target. A control on one of them holds where the target is 0.
    """

    target: int
    angle: int
    zeros: tuple[int, ...] = ()
    ones: tuple[int, ...] = ()
    partners: tuple[int, ...] = ()


class Flip(NamedTuple):
    """X on ``target`` where all ``ones`` read 1 and all ``zeros`` read 0."""

    target: int
    ones: tuple[int, ...]
    zeros: tuple[int, ...] = ()


class Phase(NamedTuple):
    """``exp(-i angle)`` where all ``ones`` read 1 and all ``zeros`` read 0."""

    ones: tuple[int, ...]
    angle: int
    zeros: tuple[int, ...] = ()


class Diagonal(NamedTuple):
    """``exp(-i sum angle * table)``, as (table, angle) pairs."""

    terms: tuple[tuple[int, int], ...]

    def as_pass(self, kind: int = DIAGONAL, reached: int = 0) -> Pass:
        tables, angles = zip(*self.terms, strict=True)
        return Pass(kind, angles, tables, reached=reached)


class Evolution(NamedTuple):
    """``exp(-i angle H)``, where each term of H is its letters, their qubits and its coefficient."""

    terms: tuple[tuple[str, tuple[int, ...], float], ...]
    angle: int


Step = RYLayer | ControlledRX | Flip | Phase | Diagonal | Evolution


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
        # The mean of x_u x_v is 1/4, and twice that where u is v.
        means = np.array([angles[form].sum(axis=(0, 1)) + angles[form].trace() for form in self.forms]) / 4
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
    def evolutions(self) -> dict[Any, SparseObservable]:
        """The Hamiltonian of each :class:`Evolution`, by its terms."""
        terms = {step.terms for step in self.steps if isinstance(step, Evolution)}
        return {each: SparseObservable.from_sparse_list(each, self.width) for each in terms}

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
            step = step._replace(partners=())
        if wanted != ladder:
            yield from ladder + wanted
        ladder = wanted
        yield step
    yield from ladder


def without_ry(program: LoweredCircuit) -> Iterator[ControlledRX | Flip | Phase | Diagonal | Evolution]:
    """The steps, with each RY as an RX between two phases."""
    before, after = program.quarter_turns
    for step in program.steps:
        if not isinstance(step, RYLayer):
            yield step
            continue
        for qubit, angle in step.angles.items():
            yield from (Phase((qubit,), before), ControlledRX(qubit, angle), Phase((qubit,), after))


def bit_mask(qubits: Iterable[int]) -> int:
    """The signed 64-bit integer in which these bits are 1."""
    return sum(-(1 << 63) if qubit == 63 else 1 << qubit for qubit in qubits)


def join_local(local: Bits) -> Indices:
    """Ranges ``[first, stop]`` over all positions: each run of ``local`` ones, and each other one alone.

    A pass is local if it stays within a chunk of rows that fits the cache, and its ranges are the sweeps.
    """
    cuts = np.flatnonzero(~(np.append(False, local) & np.append(local, False)))
    return np.column_stack([cuts[:-1], cuts[1:]])
