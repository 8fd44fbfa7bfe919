"""Trajectories on a vector of all the basis states that the rotations can reach.

The coordinates put the bits that are flipped first lowest, so the state grows as the circuit goes on.
:mod:`dense_kernels` defines blocks, groups, tables and places.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from operator import xor
from typing import Any

import numpy as np

from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES
from qiskit_qap.simulator.trajectories import dense_kernels as kernels
from qiskit_qap.simulator.trajectories.common_kernels import Batch, BitObservable, Singles, vectors
from qiskit_qap.simulator.trajectories.frame import Masks
from qiskit_qap.simulator.trajectories.ordering import DIAGONAL, RotationGroup, Span, members
from qiskit_qap.support import Bits, Floats, Indices

# A state of up to this many bits is too little work for a kernel, so the lanes hold as many trajectories.
_MOST_BATCHED_BITS = 10
# A block's table has at most this many bits, and stays in the first-level cache.
_TABLE_BITS = 7
#: For the state, its adjoint and a copy, and for the bits that each basis state is read as.
BYTES_PER_AMPLITUDE = 40


@dataclass
class _Block:
    """A block while it is being gathered.

    Attributes:
        x: The bits that it may flip.
        rows: The size of the state after it.
        span: The row bits of its rotations' Z parts.
        groups: Each group's kind, and the step and the Z part of each of its rotations.
    """

    x: int = 0
    rows: int = 1
    span: Span = field(default_factory=Span)
    groups: list[tuple[int, list[tuple[int, int]]]] = field(default_factory=list)


class DenseStates:
    """Runs the rotations in ``groups``, whose Z parts are ``z[step]``, and measures the Z parts ``read``.

    Gradients are found only for the steps that ``vary``.

    Attributes:
        rank: The state has ``2**rank`` amplitudes.
        read: The measurements' Z parts, in the state's coordinates.
        batched: Whether the lanes of a vector hold as many trajectories.
        draws: How many uniform random numbers a shot takes.
    """

    draws = 1

    def __init__(
        self, groups: Sequence[RotationGroup], z: Sequence[int], read: Sequence[int], vary: Bits
    ) -> None:
        span = Span()
        x = [span.add(group.x) for group in groups]
        self.rank, self._vary = len(span), vary
        self.batched = self.rank <= _MOST_BATCHED_BITS
        self._lane_bits = 0 if self.batched else LANE_BITS
        self.read = span.all_overlaps(read)
        self._groups: list[tuple[Any, ...]] = []
        self._rotations: list[tuple[int, int, int]] = []
        self._block_of_step = np.full(len(vary), len(vary))
        blocks = self._blocks(groups, x, span.all_overlaps(z).tolist())
        self._plan = kernels.DensePlan(
            np.array([self._add(number, block) for number, block in enumerate(blocks)], kernels.OPERATION),
            np.array(self._groups, kernels.OPERATION),
            np.array(self._rotations, kernels.ROTATION),
            self.batched,
        )
        # A diagonal step at the very end is in no block, and counts as past the last.
        self._block_of_step = self._block_of_step.clip(max=len(self._plan.blocks))

    @cached_property
    def nanoseconds(self) -> float:
        """About what a trajectory takes."""
        blocks, groups = self._plan.blocks, self._plan.groups
        rows = blocks["rows"][blocks["stop"] - blocks["first"] > 1].sum() + groups["rows"].sum()
        vector_work = 1.4 * rows + 8 * groups["places"].sum()
        return float(vector_work / (LANES if self.batched else 1) + 2**self.rank + len(self._vary))

    def sample(self, batch: Batch, starts: Indices, draws: Floats, keys: Masks) -> None:
        """Fill ``keys`` with each shot's basis state. Trajectory t has the shots from ``starts[t]`` on."""
        if self.batched:
            order, first_errors = np.arange(0, len(batch.chosen), LANES), np.zeros_like(batch.chosen)
        else:
            flips = batch.flips[batch.chosen, : len(self._vary)]
            first_errors = np.where(flips, self._block_of_step, len(self._plan.blocks)).min(axis=1)
            order = np.lexsort((first_errors, batch.rows))
        arrays = self._space(), self._state(), np.empty(1 << self.rank)
        kernels.sample(self._plan, batch, order, first_errors, starts, draws, *arrays, keys)

    def gradients(
        self, batch: Batch, observable: BitObservable, inverted: Indices, gradients: Singles
    ) -> None:
        """Fill ``gradients[trajectory, sum, step]``. ``inverted`` masks each trajectory's flipped bits."""
        arrays = self._space(), self._space(), self._state()
        kernels.find_gradients(self._plan, batch, observable, self._words, inverted, *arrays, gradients)

    def derivatives_along(
        self, angles: Floats, directions: Floats, observable: BitObservable, inverted: int
    ) -> Singles:
        """``[sum, k]``: the derivatives of one trajectory at ``angles[step]`` along ``directions[k, step]``.

        The blocks that a direction moves give the state's tangent, which then runs on alone. The derivative
        of a sum O is ``2 Re <final state| O |final tangent>``. The state must not be batched.
        """
        plan, space, tangents, end = self._plan, self._space(), self._space(), len(self._plan.blocks)
        before, final = self._state(), self._state()
        values = np.empty((observable.sums, len(self._words)), np.float32)
        kernels.list_values(observable, self._words ^ inverted, values)
        space.half_angles[:] = angles[:, None] / 2
        before[0, 0] = final[0, 0] = 1
        kernels.evolve(plan, 0, end, space, final)
        moved = [(self._block_of_step[each != 0], k) for k, each in enumerate(directions) if each.any()]
        changes, reached = np.zeros((len(directions), len(self._words)), np.float32), 0
        for first, stop, k in sorted((blocks.min(), min(blocks.max() + 1, end), k) for blocks, k in moved):
            kernels.evolve(plan, reached, reached := first, space, before)
            # The direction is scaled to 1, since the kernels drop what is small beside 1.
            size = 2 * abs(directions[k]).max()
            space.state[:], tangents.half_angles[:] = before, directions[k, :, None] / size
            kernels.evolve_with_tangent(plan, first, stop, space, tangents)
            kernels.evolve(plan, stop, end, space, tangents.state)
            tangents.state[:] *= final
            changes[k] = size * (tangents.state[::2] + tangents.state[1::2]).ravel()
        return values @ changes.T

    @cached_property
    def _words(self) -> Indices:
        """The measured bits of each basis state."""
        words = np.zeros(1, dtype=np.uint64)
        for bit in range(self.rank):
            word = sum((int(mask) >> bit & 1) << clbit for clbit, mask in enumerate(self.read[:64]))
            words = np.concatenate([words, words ^ np.uint64(word)])
        return words.view(np.intp)

    def _state(self) -> Singles:
        return vectors(2 << self.rank - self._lane_bits)

    def _space(self) -> kernels.DenseSpace:
        tables = [
            vectors(4 * each["places"].max(initial=1)) for each in (self._plan.blocks, self._plan.groups)
        ]
        return kernels.DenseSpace._make([self._state(), *tables, vectors(len(self._vary))])

    def _blocks(
        self, groups: Sequence[RotationGroup], x: Sequence[int], z: Sequence[int]
    ) -> Iterator[_Block]:
        """Gather groups into a block for as long as they flip the same bits and its table stays small."""
        block, reached = _Block(), 0
        limit = min(_TABLE_BITS, self.rank - self._lane_bits - 2)
        for index, group in enumerate(groups):
            # A diagonal group may share the block of the next group, if that flips bits.
            flipped = x[index] or x[index + 1]
            reached |= flipped
            whole = [(step, z[step] & (1 << reached.bit_length()) - 1) for step in members(group.steps)]
            for part in [whole] if group.x else [[rotation] for rotation in whole]:
                masks = [mask >> self._lane_bits for _, mask in part]
                if flipped != block.x or not block.span.extend(masks, limit):
                    if block.groups:
                        yield block
                    block = _Block(flipped)
                    block.span.extend(masks, self.rank)
                if group.kind == DIAGONAL and block.groups and block.groups[-1][0] == DIAGONAL:
                    block.groups[-1][1].extend(part)
                else:
                    block.groups.append((group.kind, part))
                block.rows = 1 << max(reached.bit_length() - self._lane_bits, 0)
        if block.groups:
            yield block

    def _add(self, number: int, block: _Block) -> tuple[Any, ...]:
        """Add the block's groups and rotations to the plan, and return its own operation."""
        first, lanes, alone = len(self._groups), (1 << self._lane_bits) - 1, len(block.groups) == 1
        x_row, x_lane = block.x >> self._lane_bits, block.x & lanes
        # A group that is alone in its block acts on the state. Any other acts on the block's table, as on a
        # state whose lowest bit tells B from A.
        rows, x = (block.rows, x_row) if alone else (2 << len(block.span), 2 * block.span.overlaps(x_row) + 1)
        for kind, part in block.groups:
            span, start = Span(), len(self._rotations)
            for step, z in part:
                z_row = z >> self._lane_bits
                self._rotations.append(
                    (step, span.add(z_row if alone else 2 * block.span.add(z_row)), z & lanes)
                )
                self._block_of_step[step] = number
            flips, varies = (
                (0, 0) if kind == DIAGONAL else (x, x_lane),
                any(self._vary[step] for step, _ in part),
            )
            self._groups.append(_operation(rows, *flips, span, start, len(self._rotations), kind, varies))
        return _operation(
            block.rows, x_row, x_lane, Span() if alone else block.span, first, len(self._groups)
        )


def _operation(
    rows: int, x_row: int, x_lane: int, span: Span, first: int, stop: int, kind: int = 0, varies: bool = False
) -> tuple[Any, ...]:
    """A record of ``OPERATION``, whose places are the overlaps of a row with the basis of ``span``."""
    # A diagonal operation has B = 0, so it may take its rows in pairs too, which is faster.
    x_row = x_row or int(rows > 1 and not x_lane)
    pivot = 1 << x_row.bit_length() >> 1
    changes = [
        *accumulate(
            (span.overlaps(1 << bit) for bit in range(rows.bit_length() - 1) if 1 << bit != pivot), xor
        )
    ]
    changes += [0] * (kernels.ROW_BITS - len(changes))
    return (
        rows,
        x_row,
        x_lane,
        span.overlaps(x_row),
        pivot,
        1 << len(span),
        first,
        stop,
        kind,
        varies,
        changes,
    )
