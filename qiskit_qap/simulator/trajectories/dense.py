"""Trajectories on all the basis states that the rotations can reach.

The coordinates put the bits that are turned first lowest, so the state grows as the circuit goes on.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from operator import xor

import numpy as np

from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES
from qiskit_qap.simulator.trajectories import dense_kernels as kernels
from qiskit_qap.simulator.trajectories.lanes import Masks, Singles, vectors
from qiskit_qap.simulator.trajectories.ordering import DIAGONAL, RotationGroup, Span, members
from qiskit_qap.simulator.trajectories.shots import Batch, Observable
from qiskit_qap.support import Bits, Floats, Indices

# Up to this many bits one state is too little work for a call, so the lanes hold 16 trajectories.
_NARROW = 10
# A block's table has at most this many bits, and stays in the first-level cache.
_TABLE_BITS = 7
#: The state, its adjoint and a copy, and the bits that each basis state is read as.
BYTES_PER_AMPLITUDE = 40

# A rotation's step, and its Z part.
_Member = tuple[int, int]


@dataclass
class _Block:
    """``span`` holds the row bits of the members' Z parts. ``rows`` is the size of the state so far."""

    x: int = 0
    rows: int = 1
    span: Span = field(default_factory=Span)
    groups: list[tuple[int, list[_Member]]] = field(default_factory=list)


class DenseStates:
    """As ``SparseStates``. Slopes are needed only for the steps that ``vary``."""

    draws = 0

    def __init__(
        self, groups: Sequence[RotationGroup], z: Sequence[int], read: Sequence[int], vary: Bits
    ) -> None:
        span = Span()
        x = [span.add(group.x) for group in groups]
        self.rank, self._vary = len(span), vary
        self._lane_bits = 0 if self.rank <= _NARROW else LANE_BITS
        self._rows = 1 << self.rank - self._lane_bits
        self.read = span.all_overlaps(read)
        self._groups: list[list[int]] = []
        self._members: list[tuple[int, int, int, bool]] = []
        blocks = [self._add(block) for block in self._blocks(groups, x, span.all_overlaps(z).tolist())]
        width = kernels.STRIDES + max(self.rank, _TABLE_BITS + 1) + 1
        of_blocks, of_groups = (
            np.array([row + [0] * (width - len(row)) for row in rows], dtype=np.intp).reshape(-1, width)
            for rows in (blocks, self._groups)
        )
        rotations = np.array(self._members, dtype=np.intp).reshape(-1, 4)
        self._plan = kernels.DensePlan(of_blocks, of_groups, rotations, not self._lane_bits)

    @cached_property
    def nanoseconds(self) -> float:
        """About what a trajectory takes."""
        blocks, groups = self._plan.blocks, self._plan.groups
        rows = blocks[blocks[:, kernels.KIND] != kernels.DIRECT, kernels.ROWS].sum()
        vector_work = 1.4 * (rows + groups[:, kernels.ROWS].sum()) + 8 * groups[:, kernels.PLACES].sum()
        shared = vector_work / (LANES if self._plan.narrow else 1)
        return float(shared + 2**self.rank + len(self._vary))

    def sample(self, batch: Batch, starts: Indices, draws: Floats, keys: Masks) -> None:
        if self._plan.narrow:
            visits = np.arange(0, len(batch.chosen), LANES)[:, None] * [1, 0]
        else:
            flips, never = batch.flips[batch.chosen, : len(self._vary)], len(self._plan.blocks)
            struck = np.where(flips, self._block_of_step, never).min(axis=1)
            order = np.lexsort((struck, batch.rows))
            visits = np.stack([order, struck[order]], axis=1)
        space = self._space()
        arrays = space, vectors(len(space.state)), np.empty(1 << self.rank)
        kernels.sample(self._plan, batch, visits, starts, draws, *arrays, keys)

    def slopes(self, batch: Batch, observable: Observable, inverted: Indices, slopes: Singles) -> None:
        space = self._space()
        arrays = space, self._space(), vectors(len(space.state))
        kernels.find_slopes(self._plan, batch, observable, self._words, inverted, *arrays, slopes)

    @property
    def is_wide(self) -> bool:
        return not self._plan.narrow

    def carry(self, batch: Batch, speeds: Floats, observable: Observable, inverted: int) -> Singles:
        """``[sum, k]``: the slopes of one wide trajectory while its angles move at ``speeds[k, step]``.

        The blocks that move give the state's own derivative, which then runs on alone.
        """
        plan, space, change, end = self._plan, self._space(), self._space(), len(self._plan.blocks)
        intact, final = vectors(len(space.state)), vectors(len(space.state))
        spare = vectors(max(len(space.state), len(space.block)))
        values = np.empty((observable.shape[1], len(self._words)), np.float32)
        kernels.list_values(observable, self._words ^ inverted, values)
        intact[0, 0] = final[0, 0] = 1
        kernels.advance(plan, batch, 0, end, space, final)
        moving = [(self._block_of_step[speed != 0], k) for k, speed in enumerate(speeds) if speed.any()]
        slopes, reached = np.zeros((len(values), len(speeds)), np.float32), 0
        for first, stop, k in sorted((blocks.min(), min(blocks.max() + 1, end), k) for blocks, k in moving):
            kernels.advance(plan, batch, reached, reached := first, space, intact)
            space.state[:] = intact
            moves = batch._replace(angles=speeds[k : k + 1].astype(np.float32))
            kernels.differentiate(plan, moves, first, stop, space, change, spare)
            kernels.advance(plan, batch, stop, end, space, change.state)
            products = change.state * final
            slopes[:, k] = 2 * values @ (products[::2] + products[1::2]).ravel()
        return slopes

    @cached_property
    def _block_of_step(self) -> Indices:
        plan = self._plan
        ends = plan.groups[plan.blocks[:, kernels.STOP] - 1, kernels.STOP]
        blocks = np.full(len(self._vary), len(ends))
        blocks[plan.members[:, 0]] = np.searchsorted(ends, np.arange(len(plan.members)), side="right")
        return blocks

    @cached_property
    def _words(self) -> Indices:
        """The measured bits of each basis state."""
        words = np.zeros(1, dtype=np.uint64)
        for bit in range(self.rank):
            word = sum((int(mask) >> bit & 1) << clbit for clbit, mask in enumerate(self.read[:64]))
            words = np.concatenate([words, words ^ np.uint64(word)])
        return words.view(np.intp)

    def _space(self) -> kernels.DenseSpace:
        plan = self._plan
        places = (table[:, kernels.PLACES].max(initial=1) for table in (plan.blocks, plan.groups))
        block, group = (vectors(4 * count) for count in places)
        return kernels.DenseSpace(vectors(2 * self._rows), block, group, vectors(len(self._vary)))

    def _blocks(
        self, groups: Sequence[RotationGroup], x: Sequence[int], z: Sequence[int]
    ) -> Iterator[_Block]:
        block, reached = _Block(), 0
        limit = min(_TABLE_BITS, self.rank - self._lane_bits - 2)
        for index, group in enumerate(groups):
            # A diagonal group is there for the next one, and may share its block.
            flipped = x[index] or x[index + 1]
            reached |= flipped
            whole = [(step, z[step] & (1 << reached.bit_length()) - 1) for step in members(group.steps)]
            for part in [whole] if group.x else [[member] for member in whole]:
                masks = [mask >> self._lane_bits for _, mask in part]
                if block.x not in (0, flipped) or not block.span.extend(masks, limit):
                    if block.groups:
                        yield block
                    block = _Block()
                    block.span.extend(masks, self.rank)
                if group.kind == DIAGONAL and block.groups and block.groups[-1][0] == DIAGONAL:
                    block.groups[-1][1].extend(part)
                else:
                    block.groups.append((group.kind, part))
                block.x, block.rows = block.x | x[index], 1 << max(reached.bit_length() - self._lane_bits, 0)
        if block.groups:
            yield block

    def _add(self, block: _Block) -> list[int]:
        """Add the block's groups and members, and return its own operation."""
        first, lanes, direct = len(self._groups), (1 << self._lane_bits) - 1, len(block.groups) == 1
        x_row, x_lane = block.x >> self._lane_bits, block.x & lanes
        # As a state, the table has a lowest bit that tells B from A.
        rows, x = (
            (block.rows, x_row) if direct else (2 << len(block.span), 2 * block.span.overlaps(x_row) + 1)
        )
        for kind, part in block.groups:
            span, start = Span(), len(self._members)
            varies = any(self._vary[step] for step, _ in part)
            for step, z in part:
                z_row = z >> self._lane_bits
                place = span.add(z_row if direct else 2 * block.span.add(z_row))
                self._members.append((step, place, z & lanes, varies))
            flips = (0, 0) if kind == DIAGONAL else (x, x_lane)
            self._groups.append(_operation(rows, *flips, span, start, len(self._members), kind))
        kind = kernels.DIRECT if direct else 0
        span = Span() if direct else block.span
        return _operation(block.rows, x_row, x_lane, span, first, len(self._groups), kind)


def _operation(rows: int, x_row: int, x_lane: int, span: Span, first: int, stop: int, kind: int) -> list[int]:
    pivot = 1 << x_row.bit_length() >> 1
    moves = [0] * (rows.bit_length() - 1)
    for position, vector in enumerate(span.basis):
        for bit in members(vector):
            moves[bit] |= 1 << position
    strides = accumulate((move for bit, move in enumerate(moves) if 1 << bit != pivot), xor)
    return [rows, x_row, x_lane, span.overlaps(x_row), pivot, 1 << len(span), first, stop, kind, *strides]
