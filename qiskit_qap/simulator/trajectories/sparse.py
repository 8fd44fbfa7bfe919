"""Trajectories on a list of the occupied basis states.

For shots, the coordinates put the bits that are turned last lowest. Once no later rotation changes a bit, a
shot measures it, which shrinks the state. For a sweep back, the bits that are turned first are lowest, and
the adjoint drops what the state cannot have reached yet.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from qiskit_qap.simulator.kernels.vectors import (
    LANES,
)
from qiskit_qap.simulator.memory import available_bytes
from qiskit_qap.simulator.trajectories import sparse_kernels as kernels
from qiskit_qap.simulator.trajectories.lanes import (
    Masks,
    Singles,
    vectors,
)
from qiskit_qap.simulator.trajectories.ordering import RotationGroup, Span, members
from qiskit_qap.simulator.trajectories.shots import Batch, Observable
from qiskit_qap.support import Floats, Indices

_FIRST_CAPACITY = 1 << 11
_BYTES_PER_ENTRY, _NANOSECONDS_PER_ENTRY = 96, 2.7


class SparseStates:
    """The rotations in ``groups``, with the Z parts ``z``, and measurements of the Z parts ``read``.

    It serves :meth:`slopes` if it ``sweeps``, and otherwise :meth:`sample`.
    """

    def __init__(
        self, groups: Sequence[RotationGroup], z: Sequence[int], read: Sequence[int], *, sweeps: bool
    ) -> None:
        span, x, live, order = Span(), [], [], 1 if sweeps else -1
        for group in groups[::order]:
            live.append(len(span))
            x.append(span.add(group.x))
        steps = [step for group in groups for step in members(group.steps)]
        self.rank = self.draws = len(span)
        self.read, self._sweeps = span.all_overlaps(read), sweeps
        self._plan = kernels.SparsePlan(
            x=np.array(x[::order], dtype=np.uint64),
            kind=np.array([group.kind for group in groups], dtype=np.intp),
            live=np.array(live[::order], dtype=np.intp),
            starts=np.cumsum([0, *(group.steps.bit_count() for group in groups)], dtype=np.intp),
            step=np.array(steps, dtype=np.intp),
            z=span.all_overlaps(z)[steps],
        )

    def sample(self, batch: Batch, starts: Indices, draws: Floats, keys: Masks) -> None:
        """Fill ``keys`` with each shot's basis state. Trajectory t has the shots from ``starts[t]``."""
        capacity = _FIRST_CAPACITY
        # The same errors and draws again, since new ones would favour small states.
        while not kernels.sample(self._plan, batch, starts, draws, self._state(capacity, batch), keys):
            capacity *= 8

    def slopes(self, batch: Batch, observable: Observable, inverted: Indices, slopes: Singles) -> None:
        """Fill ``slopes[trajectory, sum, step]``. ``inverted`` masks each trajectory's flipped bits."""
        capacity = _FIRST_CAPACITY
        while not kernels.find_slopes(
            self._plan, batch, observable, self.read, inverted, self._state(capacity, batch), slopes
        ):
            capacity *= 8

    def nanoseconds(self, batch: Batch, draws: Floats, limit: float) -> float:
        """About what a trajectory takes. Past ``limit`` it may give up, and return twice that."""
        capacity, work, groups = _FIRST_CAPACITY, np.zeros(1), len(self._plan.x)
        while not kernels.probe(self._plan, batch, draws, self._sweeps, self._state(capacity, batch), work):
            # A state that has outgrown half of its room is unlikely to shrink soon.
            if capacity * groups / 4 > limit or 8 * capacity * _BYTES_PER_ENTRY > available_bytes():
                return 2 * limit
            capacity *= 8
        return (
            100 + 20 * groups + 2 * len(self._plan.z) + _NANOSECONDS_PER_ENTRY * work[0] / len(batch.chosen)
        )

    @staticmethod
    def _state(capacity: int, batch: Batch) -> kernels.SparseSpace:
        if capacity > _FIRST_CAPACITY and capacity * _BYTES_PER_ENTRY > available_bytes():
            raise MemoryError(
                f"A trajectory outgrew {capacity // 16:,} amplitudes: the state is not sparse, "
                "and too large to hold in full."
            )
        rows = 2 * capacity // LANES
        return kernels.SparseSpace(
            keys=np.zeros(capacity, np.uint64),
            amplitudes=vectors(rows),
            adjoint=vectors(rows),
            turns=vectors(-(-batch.angles.shape[1] // LANES)),
            sines=vectors(rows),
            active=np.empty(capacity, np.intp),
            partners=np.empty(capacity, np.intp),
            table=np.empty(2 * capacity, np.intp),
            running=np.empty(capacity),
        )
