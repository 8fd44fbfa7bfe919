"""Trajectories on a list of the occupied basis states.

For shots, the coordinates put the bits that are flipped last lowest. Once no later rotation changes a bit, a
shot measures it, which shrinks the state. For gradients, the bits that are flipped first are lowest, and the
adjoint drops the basis states that the state cannot have reached yet.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from qiskit_qap.simulator.kernels.vectors import LANES
from qiskit_qap.simulator.memory import available_bytes
from qiskit_qap.simulator.trajectories import sparse_kernels as kernels
from qiskit_qap.simulator.trajectories.common_kernels import Batch, BitObservable, Singles, vectors
from qiskit_qap.simulator.trajectories.frame import Masks
from qiskit_qap.simulator.trajectories.ordering import RotationGroup, Span, members
from qiskit_qap.support import Floats, Indices

# The basis states for which a list has room at first. One that outgrows it starts anew with more.
_FIRST_CAPACITY = 1 << 11
_BYTES_PER_ENTRY, _NANOSECONDS_PER_ENTRY = 96, 2.7


class SparseStates:
    """Runs the rotations in ``groups``, whose Z parts are ``z[step]``, and measures the Z parts ``read``.

    Its coordinates suit either :meth:`gradients` or :meth:`sample`, as ``for_gradients`` says.

    Attributes:
        rank: The number of bits in a basis state.
        read: The measurements' Z parts, in the state's coordinates.
        draws: How many uniform random numbers a shot takes: one for each bit that it may measure early, and
            one at the end.
    """

    def __init__(
        self, groups: Sequence[RotationGroup], z: Sequence[int], read: Sequence[int], *, for_gradients: bool
    ) -> None:
        span, x, live, order = Span(), [], [], 1 if for_gradients else -1
        for group in groups[::order]:
            live.append(len(span))
            x.append(span.add(group.x))
        steps = [step for group in groups for step in members(group.steps)]
        self.rank, self.draws = len(span), 1 if for_gradients else len(span) + 1
        self.read = span.all_overlaps(read)
        self._plan = kernels.SparsePlan(
            x=np.array(x[::order], dtype=np.uint64),
            kind=np.array([group.kind for group in groups], dtype=np.intp),
            live=np.array(live[::order], dtype=np.intp),
            starts=np.cumsum([0, *(group.steps.bit_count() for group in groups)], dtype=np.intp),
            step=np.array(steps, dtype=np.intp),
            z=span.all_overlaps(z)[steps],
        )

    def sample(self, batch: Batch, starts: Indices, draws: Floats, keys: Masks) -> None:
        """Fill ``keys`` with each shot's basis state. Trajectory t has the shots from ``starts[t]`` on."""
        capacity = _FIRST_CAPACITY
        # Each new try has the same errors and draws, since new ones would favour small states.
        while kernels.sample(self._plan, batch, starts, draws, _space(capacity, batch), keys) < 0:
            capacity *= 8

    def gradients(
        self, batch: Batch, observable: BitObservable, inverted: Indices, gradients: Singles
    ) -> None:
        """Fill ``gradients[trajectory, sum, step]``. ``inverted`` masks each trajectory's flipped bits."""
        capacity = _FIRST_CAPACITY
        while not kernels.find_gradients(
            self._plan, batch, observable, self.read, inverted, _space(capacity, batch), gradients
        ):
            capacity *= 8

    def nanoseconds(self, batch: Batch, draws: Floats, limit: float) -> float:
        """About what a trajectory takes, from one shot of each. Past ``limit`` it may return twice that."""
        capacity, groups = _FIRST_CAPACITY, len(self._plan.x)
        starts, keys = np.arange(len(draws) + 1), np.empty(len(draws), np.uint64)
        while (work := kernels.sample(self._plan, batch, starts, draws, _space(capacity, batch), keys)) < 0:
            # A state that has outgrown half of its room is unlikely to shrink soon.
            if capacity * groups / 4 > limit or 8 * capacity * _BYTES_PER_ENTRY > available_bytes():
                return 2 * limit
            capacity *= 8
        return 100 + 20 * groups + 2 * len(self._plan.z) + _NANOSECONDS_PER_ENTRY * work / len(draws)


def _space(capacity: int, batch: Batch) -> kernels.SparseSpace:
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
        half_angles=vectors(-(-batch.angles.shape[1] // LANES)),
        sines=vectors(rows),
        active=np.empty(capacity, np.intp),
        partners=np.empty(capacity, np.intp),
        table=np.empty(2 * capacity, np.intp),
        running=np.empty(capacity),
    )
