"""Runs a basis's program on a CUDA device, one launch for each gate."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.basis import Basis, Plan, Workspace
from qiskit_qap.simulator.exact.labels import Labels
from qiskit_qap.simulator.exact.matchings import MatchingBasis, listing
from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Flip,
    Phase,
    RYLayer,
    Step,
    bit_mask,
    without_partners,
)
from qiskit_qap.simulator.kernels import cuda as kernels
from qiskit_qap.support import Bits, Floats, Indices

_THREADS = 128
_MOST_BLOCKS = 1024
# Small states are batched up to this many amplitudes, to fill the device.
_AMPLITUDES_AT_ONCE = 1 << 24
_MOST_INSTANCES = 1 << 15
_MASK_BITS = 64


class GpuBasis(Basis):
    """Another basis's states, in the device's memory."""

    def __init__(self, host: Basis) -> None:
        if not cuda.is_available():
            raise ValueError(
                "device='cuda' needs an NVIDIA GPU, and qiskit-qap installed with its cuda extra."
            )
        if host.program.width > _MASK_BITS:
            raise ValueError(f"A GPU runs at most {_MASK_BITS} qubits, not {host.program.width}.")
        self._host = host
        self.name, self.size, self.program = host.name, host.size, host.program
        self.steps = list(without_partners(host.program.steps))

    def instances_at_once(self, batch: int) -> int:
        return max(1, min(batch, _MOST_INSTANCES, _AMPLITUDES_AT_ONCE // self.size))

    def split(self, threads: int, groups: int, plan: Plan) -> tuple[int, int]:
        return 1, 1

    def allocate_states(self, count: int, plan: Plan) -> Any:
        return cuda.device_array((count, plan.instances, self.size), np.result_type(plan.dtype, np.complex64))

    def available_bytes(self) -> int:
        return int(min(cuda.current_context().get_memory_info().free, super().available_bytes()))

    def shared_bytes(self) -> int:
        return self._host.shared_bytes()

    def workspace_bytes(self, plan: Plan) -> int:
        return super().workspace_bytes(plan) + self.size * plan.instances * np.dtype(plan.dtype).itemsize

    def workspace(self, plan: Plan, threads: int) -> Workspace:
        return _GpuWorkspace(self, plan)

    def bits(self, indices: Indices) -> Bits:
        return self._host.bits(indices)

    def locate(self, outcomes: Bits) -> Indices:
        return self._host.locate(outcomes)

    @property
    def labels(self) -> Labels:
        return self._host.labels

    @cached_property
    def pairs_and_masks(self) -> tuple[Any, Any]:
        if not isinstance(self._host, MatchingBasis):
            return cuda.device_array((0, 0, 2), np.uint32), cuda.device_array(0, np.int64)
        masks = self.labels.view(np.int64)[:, 0]
        return cuda.to_device(listing(self._host.n).pairs), cuda.to_device(masks)

    @cached_property
    def table_terms(self) -> list[Any]:
        entries = ([(u, v, form[u, v]) for u, v in np.argwhere(form != ZERO)] for form in self.program.forms)
        return [_terms(form) for form in entries]

    @cached_property
    def qubit_terms(self) -> Any:
        return _terms([(qubit, qubit, qubit) for qubit in range(self.program.width)])


def _signed_mask(qubits: tuple[int, ...]) -> np.int64:
    return np.uint64(bit_mask(qubits)).astype(np.int64)


def _terms(entries: list[tuple[int, int, int]]) -> Any:
    terms = [(_signed_mask(tuple({int(u), int(v)})), number) for u, v, number in entries]
    return cuda.to_device(np.array(terms, dtype=np.int64).reshape(-1, 2))


class _GpuWorkspace(Workspace):
    def __init__(self, basis: GpuBasis, plan: Plan) -> None:
        self._basis, self._dtype = basis, plan.dtype
        self._pairs, self._masks = basis.pairs_and_masks
        shape, amplitude = (plan.instances, basis.size), np.result_type(plan.dtype, np.complex64)
        self._state = cuda.device_array(shape, amplitude)
        self._no_adjoint = cuda.device_array((0, 0), amplitude)
        self._adjoint = cuda.device_array(shape, amplitude) if plan.adjoint else self._no_adjoint
        self._scratch = cuda.device_array(shape, plan.dtype)
        tables = len(basis.program.forms)
        self._tables = cuda.device_array((tables, *shape), plan.dtype)
        self._table_slopes = cuda.device_array((tables * plan.table_slopes, *shape), plan.dtype)

    def prepare(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._grid = (min(_MOST_BLOCKS, -(-self._basis.size // _THREADS)), self._count), (_THREADS, 1)
        self._angles = cuda.to_device(np.ascontiguousarray(angles.T))
        for table, terms in enumerate(self._basis.table_terms):
            kernels.fill_table[self._grid](terms, self._masks, self._angles, self._tables[table])
        self._slopes = cuda.to_device(np.zeros(self._angles.shape))

    def evolve(self) -> None:
        kernels.start[self._grid](self._basis.start, self._state)
        for step in self._basis.steps:
            self._launch(step, self._no_adjoint)

    def save(self, row: Any) -> None:
        row.copy_to_device(self._state)

    def restore(self, row: Any) -> None:
        self._state.copy_to_device(row)

    def marginals(self) -> Floats:
        sums = cuda.to_device(np.zeros((self._count, self._basis.program.width)))
        kernels.square[self._grid](self._state, self._scratch)
        kernels.unfill_table[self._grid](self._basis.qubit_terms, self._masks, self._scratch, sums)
        return sums.copy_to_host()

    def observe_marginals(self, weights: Floats) -> None:
        padded = np.zeros((self._count, self._basis.program.width))
        padded[:, : weights.shape[1]] = weights
        kernels.fill_table[self._grid](
            self._basis.qubit_terms, self._masks, cuda.to_device(padded), self._scratch
        )
        kernels.scale[self._grid](self._scratch, self._state, self._adjoint)

    def observe_outcomes(self, located: Indices, weights: Floats) -> None:
        diagonal = np.zeros(self._scratch.shape, dtype=self._dtype)
        diagonal[: self._count, located[located >= 0]] = weights[:, np.nonzero(located >= 0)[0]]
        self._scratch.copy_to_device(diagonal)
        kernels.scale[self._grid](self._scratch, self._state, self._adjoint)

    def observe_images(self, images: NDArray[Any]) -> None:
        self._adjoint[: self._count].copy_to_device(images)

    def unwind(self) -> Floats:
        self._slopes = cuda.to_device(np.zeros(self._angles.shape))
        kernels.clear[self._grid](self._table_slopes)
        for step in reversed(self._basis.steps):
            self._launch(step, self._adjoint)
        for table, terms in enumerate(self._basis.table_terms[: self._table_slopes.shape[0]]):
            kernels.unfill_table[self._grid](terms, self._masks, self._table_slopes[table], self._slopes)
        return self._slopes.copy_to_host().T

    def amplitudes(self) -> NDArray[Any]:
        return self._state.copy_to_host()[: self._count].view(self._dtype).reshape(self._count, -1, 1, 2)

    def _launch(self, step: Step, adjoint: Any) -> None:
        """The parts of one step commute, so both directions take them in the same order."""
        arrays = self._angles, self._state, adjoint, self._slopes

        def rotate(axis: int, target: int, angle: int, ones: tuple[int, ...], zeros: tuple[int, ...]) -> None:
            controls = _signed_mask(ones + zeros), _signed_mask(ones)
            kernels.rotate[self._grid](axis, target, *controls, angle, self._pairs, *arrays)

        def shift_phase(table: int, angle: int, ones: tuple[int, ...], zeros: tuple[int, ...]) -> None:
            tables = self._masks, self._tables, self._table_slopes
            kernels.shift_phase[self._grid](
                table, _signed_mask(ones + zeros), _signed_mask(ones), angle, *tables, *arrays
            )

        if isinstance(step, RYLayer):
            for qubit, angle in step.angles.items():
                rotate(kernels.AXIS_Y, qubit, angle, (), ())
        elif isinstance(step, ControlledRX):
            rotate(kernels.AXIS_X, step.target, step.angle, step.ones, step.zeros)
        elif isinstance(step, Flip):
            rotate(kernels.FLIP, step.target, ZERO, step.ones, step.zeros)
        elif isinstance(step, Phase):
            shift_phase(-1, step.angle, step.ones, step.zeros)
        else:
            for table, angle in step.terms:
                shift_phase(table, angle, (), ())
