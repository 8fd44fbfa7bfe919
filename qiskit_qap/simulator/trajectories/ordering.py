"""An order of Pauli rotations that suits both kinds of state, and coordinates that keep a state small.

The rotations of one constraint gate share their X part and, applied together, cancel on most basis states.
A compiled circuit interleaves them with those of other gates, and each one alone would double a sparse state.
Sets of steps are the bits of Python integers here.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import xor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# How many runs back a group looks for one with its X part.
_LOOK_BACK = 128

#: The kinds of rotation: its X part is 0, or overlaps its Z part in an odd or an even number of bits. It
#: gives ``new[b] = A * old[b] + B * old[b ^ x]``, and the kind's number says which of Re A, Im A, Re B and
#: Im B, counted from 0, holds its sine.
DIAGONAL, ODD, EVEN = 1, 2, 3


@dataclass
class RotationGroup:
    """Rotations that commute, and share their X part ``x`` and their ``kind``.

    Attributes:
        steps: A mask of the rotations' steps.
        clashes: A mask of the steps that do not commute with one of them.
    """

    x: int
    kind: int
    steps: int
    clashes: int


class _Run(NamedTuple):
    """Groups with one X part that follow one another, with only diagonal steps between them.

    Attributes:
        needs: A mask of the steps that must come before one of the groups.
        releases: A mask of their own steps, and of the diagonal ones that must come after one of them.
    """

    groups: list[RotationGroup]
    needs: int
    releases: int


class Span:
    """The linear span over GF(2) of some bit masks. Its basis is the independent ones, in their order."""

    def __init__(self) -> None:
        self.basis: list[int] = []
        self._reduced: list[tuple[int, int]] = []

    def __len__(self) -> int:
        return len(self.basis)

    def add(self, mask: int) -> int:
        """The coordinates of ``mask``, which extends the basis if it must."""
        rest, coordinates = mask, 0
        for vector, combination in self._reduced:
            if rest ^ vector < rest:
                rest, coordinates = rest ^ vector, coordinates ^ combination
        if not rest:
            return coordinates
        self._reduced.append((rest, coordinates | 1 << len(self)))
        self.basis.append(mask)
        return 1 << len(self) - 1

    def extend(self, masks: Sequence[int], limit: int) -> bool:
        """Add all ``masks`` if the basis then stays within ``limit``, or else none."""
        size = len(self)
        for mask in masks:
            self.add(mask)
        if len(self) > limit:
            del self.basis[size:], self._reduced[size:]
            return False
        return True

    def overlaps(self, mask: int) -> int:
        """A bit for each basis vector that has an odd overlap with ``mask``."""
        return sum(((mask & vector).bit_count() & 1) << bit for bit, vector in enumerate(self.basis))

    def all_overlaps(self, masks: Sequence[int]) -> NDArray[np.uint64]:
        """:meth:`overlaps` for many masks."""
        odd = np.bitwise_count(np.array(masks, np.uint64)[:, None] & np.array(self.basis, np.uint64)) & 1
        return odd @ (np.uint64(1) << np.arange(len(self), dtype=np.uint64))


def members(mask: int) -> Iterator[int]:
    """The positions of the ones in ``mask``, in ascending order."""
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def order_steps(x: Sequence[int], z: Sequence[int], loose: int = 0) -> list[RotationGroup]:
    """Groups that act as the rotations with these X and Z parts do.

    A diagonal rotation comes as late as it can. One at the very end is left out, since no shot can see it.
    The ``loose`` steps are no pieces of a controlled gate. They are kept apart from those pieces, whose
    product then leaves most basis states alone.
    """
    with_x: dict[int, int] = defaultdict(int)
    with_z: dict[int, int] = defaultdict(int)
    for step, masks in enumerate(zip(x, z, strict=True)):
        for mask, having in zip(masks, (with_x, with_z), strict=True):
            for bit in members(mask):
                having[bit] |= 1 << step
    singles = []
    for step, (own_x, own_z) in enumerate(zip(x, z, strict=True)):
        clashes = [*(with_z[bit] for bit in members(own_x)), *(with_x[bit] for bit in members(own_z))]
        kind = DIAGONAL if not own_x else ODD if (own_x & own_z).bit_count() & 1 else EVEN
        singles.append(RotationGroup(own_x, kind, 1 << step, reduce(xor, clashes, 0)))
    return list(_defer_diagonals(_gather(singles), loose))


def _gather(pending: list[RotationGroup]) -> list[RotationGroup]:
    """Join each rotation with the later ones of its X part that do not have to wait for it."""
    alike: dict[tuple[int, int], int] = defaultdict(int)
    for group in pending:
        alike[group.x, group.kind] |= group.steps
    gathered: list[RotationGroup] = []
    pending.reverse()
    while pending:
        group = pending.pop()
        candidates = alike[group.x, group.kind] = alike[group.x, group.kind] & ~group.steps
        blocked, passed, joined_at = group.clashes, [], 0
        while group.x and pending and candidates & ~blocked:
            other = pending.pop()
            waits = bool(other.steps & blocked)
            if waits or other.steps & candidates:
                blocked |= other.clashes | other.steps
            if waits or not other.steps & candidates:
                passed.append((other, waits))
                continue
            group.steps, group.clashes = group.steps | other.steps, group.clashes | other.clashes
            candidates = alike[group.x, group.kind] = candidates & ~other.steps
            joined_at = len(passed)
        earlier = [other for other, waits in passed[:joined_at] if not waits]
        pending += reversed([other for at, (other, waits) in enumerate(passed) if waits or at >= joined_at])
        if earlier:
            pending += [group, *reversed(earlier)]
        else:
            gathered.append(group)
    return gathered


def _defer_diagonals(groups: Sequence[RotationGroup], loose: int) -> Iterator[RotationGroup]:
    """Put before each group just the diagonal steps that it needs, and keep to one X part while possible."""
    diagonal = sum(group.steps for group in groups if not group.x)
    runs: list[_Run] = []
    seen = 0
    waits_for = {}
    for group in groups:
        waits_for[group.steps.bit_length() - 1] = needs = group.clashes & seen
        seen |= group.steps
        if group.x:
            _join(runs, _Run([group], needs, group.steps | group.clashes & diagonal & ~seen))
    todo = seen
    for run in runs:
        for group in run.groups:
            steps = waits_for[group.steps.bit_length() - 1] & todo
            if steps & loose and (steps & ~loose).bit_count() > 2:
                ready = sum(
                    1 << step for step in members(todo & loose & diagonal) if not waits_for[step] & todo
                )
                yield RotationGroup(0, DIAGONAL, ready, 0)
                todo, steps = todo & ~ready, steps & ~ready
            if steps:
                yield RotationGroup(0, DIAGONAL, steps, 0)
            yield group
            todo &= ~(steps | group.steps)


def _join(runs: list[_Run], new: _Run) -> None:
    """Add ``new`` to the last run with its X part, unless another run must come between them."""
    for at in reversed(range(len(runs))[-_LOOK_BACK:]):
        if (run := runs[at]).groups[0].x == new.groups[0].x:
            free, waiting, blocked = [], [], 0
            for other in runs[at + 1 :]:
                if other.needs & (run.releases | blocked):
                    waiting.append(other)
                    blocked |= other.releases
                else:
                    free.append(other)
            if new.needs & blocked:
                break
            runs[at:] = (
                *free,
                _Run(run.groups + new.groups, run.needs | new.needs, run.releases | new.releases),
                *waiting,
            )
            return
    runs.append(new)
