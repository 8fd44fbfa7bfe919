"""An order of Pauli rotations and measurements that keeps the state sparse.

The rotations of one constraint gate share their X part and, applied together, cancel on most basis states.
A compiled circuit interleaves them with those of other gates, and each one alone would double the state.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from qiskit_qap.simulator.trajectories.frame import Pauli


@dataclass
class _Group:
    steps: list[int]
    axes: list[Pauli]
    measures: bool

    @property
    def x(self) -> int:
        return self.axes[0].x

    def commutes(self, other: _Group) -> bool:
        return all(own.commutes(axis) for own in self.axes for axis in other.axes)


def group_steps(axes: Sequence[Pauli], measures: Sequence[bool]) -> list[list[int]]:
    """The steps' indices in an equivalent order, as single measurements and as rotations that share ``x``."""
    groups = [_Group([step], [axis], measures[step]) for step, axis in enumerate(axes)]
    count = len(groups) + 1
    while len(groups) < count:
        count = len(groups)
        for _ in ("backwards", "forwards"):
            groups = _merge(groups, lambda group: group.x != 0)[::-1]
    # Only now, since a large diagonal group would stand in the way of the others.
    groups = _merge(groups, lambda group: group.x == 0)
    return [group.steps for group in _measure_early(groups)]


def _merge(groups: Sequence[_Group], movable: Callable[[_Group], bool]) -> list[_Group]:
    merged: list[_Group] = []
    for group in groups:
        reach = _reach(merged, group) if movable(group) and not group.measures else len(merged)
        partner = next((other for other in merged[reach:] if other.x == group.x and not other.measures), None)
        if partner is None:
            merged.append(group)
        else:
            partner.steps += group.steps
            partner.axes += group.axes
    return merged


def _measure_early(groups: Sequence[_Group]) -> list[_Group]:
    """Each collapse shrinks the state for the rotations after it."""
    ordered: list[_Group] = []
    for group in groups:
        ordered.insert(_reach(ordered, group) if group.measures else len(ordered), group)
    return ordered


def _reach(earlier: Sequence[_Group], group: _Group) -> int:
    """The first position to which ``group`` can move from the end of ``earlier``."""
    position = len(earlier)
    while position and group.commutes(earlier[position - 1]):
        position -= 1
    return position
