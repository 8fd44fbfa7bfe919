"""Runs a basis's program on a CUDA device. One launch takes a run of gates, tile by tile."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from qiskit_qap.simulator.angles import ZERO
from qiskit_qap.simulator.exact.basis import Basis, Plan, Workspace
from qiskit_qap.simulator.exact.grouping import subsets, tiles
from qiskit_qap.simulator.exact.labels import Labels
from qiskit_qap.simulator.exact.matchings import MatchingBasis
from qiskit_qap.simulator.exact.program import (
    ControlledRX,
    Diagonal,
    Flip,
    Phase,
    RYLayer,
    Step,
    bit_mask,
    without_partners,
)
from qiskit_qap.simulator.kernels import cuda as kernels
from qiskit_qap.simulator.kernels.records import DIAGONAL, FLIP, PHASE, RX, RY, Pass, as_records
from qiskit_qap.support import Bits, Floats, Indices

_THREADS = kernels.THREADS
_MOST_BLOCKS = 1024
# Small states are batched up to this many amplitudes, to fill the device.
_AMPLITUDES_AT_ONCE = 1 << 24
_MOST_INSTANCES = 1 << 15
_MASK_BITS = 64
# A tile of the full basis spans this many qubits. The lowest are always among them, so that loads coalesce.
_TILE_QUBITS, _LOWEST_QUBITS = 12, 4
_MATCHINGS_IN_A_TILE = 1 << 14


class _Launch(NamedTuple):
    """The first arguments of ``kernels.sweep``."""

    passes: Any
    starts: Any
    offsets: Any
    bounds: Any
    pairs: Any
    masks: Any


class GpuBasis(Basis):
    """Another basis's states, in the device's memory."""

    def __init__(self, host: Basis) -> None:
        if not cuda.is_available():
            raise ValueError(
                "device='cuda' needs an NVIDIA GPU, and qiskit-qap installed with its cuda extra."
            )
        if host.program.width > _MASK_BITS:
            raise ValueError(f"A GPU runs at most {_MASK_BITS} qubits, not {host.program.width}.")
        if host.program.evolutions:
            raise ValueError(
                "On a GPU, the terms of a PauliEvolutionGate that do not commute may join at most 8 qubits."
            )
        self.host = host
        self.name, self.size, self.program = host.name, host.size, host.program
        self.shared_bytes, self.scratch_numbers = host.shared_bytes, 1

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy makes its own arrays on the device."""
        return GpuBasis, (self.host,)

    def instances_at_once(self, batch: int) -> int:
        return max(1, min(batch, _MOST_INSTANCES, _AMPLITUDES_AT_ONCE // self.size))

    def split(self, threads: int, groups: int, plan: Plan) -> tuple[int, int]:
        return 1, 1

    def allocate_states(self, count: int, plan: Plan) -> Any:
        return cuda.device_array((count, plan.instances, self.size, 2), plan.dtype)

    def available_bytes(self) -> int:
        return int(min(cuda.current_context().get_memory_info().free, super().available_bytes()))

    def workspace(self, plan: Plan, threads: int) -> GpuWorkspace:
        return GpuWorkspace(self, plan)

    def bits(self, indices: Indices) -> Bits:
        return self.host.bits(indices)

    def locate(self, outcomes: Bits) -> Indices:
        return self.host.locate(outcomes)

    @property
    def labels(self) -> Labels:  # type: ignore[override]
        return self.host.labels

    @cached_property
    def masks(self) -> Any:
        """Each row's bits. On the full basis it is empty, since the row's number holds them."""
        return _integers(self.labels.view(np.int64).ravel() if isinstance(self.host, MatchingBasis) else [])

    @cached_property
    def table_terms(self) -> list[Any]:
        entries = ([(u, v, form[u, v]) for u, v in np.argwhere(form != ZERO)] for form in self.program.forms)
        return [_terms(form) for form in entries]

    @cached_property
    def qubit_terms(self) -> Any:
        return _terms([(qubit, qubit, qubit) for qubit in range(self.program.width)])

    @cached_property
    def launches(self) -> list[tuple[int, _Launch]]:
        """Each launch, after its number of tiles."""
        if not isinstance(self.host, MatchingBasis):
            return list(self._full_launches())
        schedule = self.host.schedule_in_chunks(_MATCHINGS_IN_A_TILE)
        tiling = (
            *map(_integers, (schedule.chunks, [], schedule.bounds)),
            cuda.to_device(schedule.rows),
            self.masks,
        )
        # On the matchings, the host has one pass for each step.
        runs = (as_records(_passes(self.program.steps[a:b])) for a, b in schedule.sweeps)
        return [(len(schedule.chunks) - 1, _Launch(cuda.to_device(run), *tiling)) for run in runs]

    def _full_launches(self) -> Iterator[tuple[int, _Launch]]:
        """A launch takes passes for as long as their targets fit into one tile."""
        everything = 2**self.program.width - 1
        lowest, items = everything % 2**_LOWEST_QUBITS, map(_Item, _passes(self.program.steps))
        tilings: dict[int, tuple[Any, ...]] = {}
        no_lists = _integers([[]]), cuda.device_array(0, np.uint32), self.masks
        for tile, run in tiles(items, everything, lowest, _TILE_QUBITS):
            if tile not in tilings:
                tilings[tile] = _integers(subsets(everything ^ tile)), _integers(subsets(tile)), *no_lists
            passes = as_records(
                item.step._replace(tile_bit=(tile & item.needs - 1).bit_count()) for item in run
            )
            yield 1 << (everything ^ tile).bit_count(), _Launch(cuda.to_device(passes), *tilings[tile])


class _Item:
    """A pass as :func:`tiles` takes it."""

    def __init__(self, step: Pass) -> None:
        self.step, self.reads = step, -1 if step.kind == DIAGONAL else step.mask
        self.flips = self.needs = 1 << step.target + 1 >> 1


def _passes(steps: list[Step]) -> Iterator[Pass]:
    for step in without_partners(steps):
        match step:
            case RYLayer(angles):
                yield from (Pass(RY, (angle,), target=qubit) for qubit, angle in angles.items())
            case Diagonal(terms):
                yield from (Diagonal((term,)).as_pass() for term in terms)
            case Phase(ones, angle, zeros):
                yield Pass(PHASE, (angle,), mask=bit_mask(ones + zeros), value=bit_mask(ones))
            case ControlledRX(target, angle, zeros, ones):
                yield Pass(RX, (angle,), target=target, mask=bit_mask(ones + zeros), value=bit_mask(ones))
            case Flip(target, ones, zeros):
                yield Pass(FLIP, target=target, mask=bit_mask(ones + zeros), value=bit_mask(ones))


def _integers(numbers: Any) -> Any:
    return cuda.to_device(np.ascontiguousarray(numbers, dtype=np.int64))


def _records(rows: Any, *fields: str) -> Any:
    """Rows of integers on the device, with a name for each column."""
    return cuda.to_device(np.array(rows, dtype=np.int64).ravel().view([(name, np.int64) for name in fields]))


def _terms(entries: Iterable[tuple[int, int, int]]) -> Any:
    return _records([(bit_mask({int(u), int(v)}), angle) for u, v, angle in entries], "mask", "angle")


def list_outcomes(located: Indices) -> Any:
    """Each basis state of :meth:`Basis.locate` with its outcome, on the device."""
    return _records(np.column_stack([located[located >= 0], np.nonzero(located >= 0)[0]]), "row", "outcome")


class GpuWorkspace(Workspace):
    """The methods that end in ``on_device`` take arrays ``[instance, ...]`` there, and copy nothing back.

    Angles and weights have the plan's type. Sums are in double precision, and start from zeros.
    """

    def __init__(self, basis: GpuBasis, plan: Plan) -> None:
        self._basis, self._dtype = basis, plan.dtype
        self._masks = basis.masks
        shape, tables = (plan.instances, basis.size), len(basis.program.forms)
        self._state = cuda.device_array((*shape, 2), plan.dtype)
        self._no_adjoint = cuda.device_array((0, 0, 2), plan.dtype)
        self._no_gradients = cuda.device_array((0, 0), np.float64)
        self._adjoint = cuda.device_array((*shape, 2), plan.dtype) if plan.adjoint else self._no_adjoint
        self._scratch = cuda.device_array(shape, plan.dtype)
        self._tables = cuda.device_array((tables, *shape), plan.dtype)
        self._table_gradients = cuda.device_array((tables * plan.table_gradients, *shape), plan.dtype)

    def prepare(self, angles: Floats) -> None:
        self.prepare_on_device(self._upload(angles.T))

    def prepare_on_device(self, angles: Any) -> None:
        self._angles, self._count = angles, angles.shape[0]
        for table, terms in enumerate(self._basis.table_terms):
            self._launch(kernels.fill_table, terms, self._masks, angles, self._tables[table])

    def evolve(self) -> None:
        self._launch(kernels.start, self._basis.host.start, self._state)
        self._sweep(self._no_adjoint, self._no_gradients, order=1)

    def save(self, row: Any) -> None:
        row.copy_to_device(self._state)

    def restore(self, row: Any) -> None:
        self._state.copy_to_device(row)

    def marginals(self) -> Floats:
        self.read_on_device(None, sums := self._zeros(self._basis.program.width))
        return sums.copy_to_host()

    def probabilities(self, located: Indices) -> Floats:
        self.read_on_device(list_outcomes(located), sums := self._zeros(len(located)))
        return sums.copy_to_host()

    def read_on_device(self, outcomes: Any, sums: Any) -> None:
        """The probabilities from :func:`list_outcomes`, or for ``None`` all marginals."""
        if outcomes is None:
            self._launch(kernels.square, self._state, self._scratch)
            self._launch(kernels.unfill_table, self._basis.qubit_terms, self._masks, self._scratch, sums)
        else:
            self._launch(kernels.read_outcomes, outcomes, self._state, sums)

    def observe_marginals(self, weights: Floats) -> None:
        unread = self._basis.program.width - weights.shape[1]
        self.observe_on_device(None, self._upload(np.pad(weights, ((0, 0), (0, unread)))))

    def observe_outcomes(self, located: Indices, weights: Floats) -> None:
        self.observe_on_device(list_outcomes(located), self._upload(weights))

    def observe_on_device(self, outcomes: Any, weights: Any) -> None:
        """Start the adjoint for a weighted sum of what :meth:`read_on_device` gives."""
        if outcomes is None:
            self._launch(kernels.fill_table, self._basis.qubit_terms, self._masks, weights, self._scratch)
            self._launch(kernels.scale, self._scratch, self._state, self._adjoint)
        else:
            self._launch(kernels.start, -1, self._adjoint)
            self._launch(kernels.observe_outcomes, outcomes, weights, self._state, self._adjoint)

    def observe_images(self, images: NDArray[Any]) -> None:
        self._adjoint[: self._count].copy_to_device(images.view(self._dtype).reshape(*images.shape, 2))

    def unwind(self) -> Floats:
        self.unwind_on_device(gradients := self._zeros(self._angles.shape[1]))
        return gradients.copy_to_host().T

    def unwind_on_device(self, gradients: Any) -> None:
        varying = list(enumerate(self._basis.table_terms[: self._table_gradients.shape[0]]))
        for table, terms in varying:
            # Filling a table from no terms sets it to 0.
            self._launch(
                kernels.fill_table, terms[:0], self._masks, self._angles, self._table_gradients[table]
            )
        self._sweep(self._adjoint, gradients, order=-1)
        for table, terms in varying:
            self._launch(kernels.unfill_table, terms, self._masks, self._table_gradients[table], gradients)

    def amplitudes(self) -> NDArray[Any]:
        return self._state.copy_to_host()[: self._count, :, None]

    def _upload(self, numbers: Floats) -> Any:
        return cuda.to_device(np.ascontiguousarray(numbers, dtype=self._dtype))

    def _zeros(self, columns: int) -> Any:
        return cuda.to_device(np.zeros((self._count, columns)))

    def _sweep(self, adjoint: Any, gradients: Any, order: int) -> None:
        arrays = self._angles, self._tables, self._state, adjoint, self._table_gradients, gradients
        for blocks, launch in self._basis.launches[::order]:
            self._launch(kernels.sweep, *launch, *arrays, blocks=blocks)

    def _launch(self, kernel: Any, *arguments: Any, blocks: int | None = None) -> None:
        blocks = blocks or min(_MOST_BLOCKS, -(-self._basis.size // _THREADS))
        with warnings.catch_warnings():
            # A small batch of small states cannot fill the device, and there is nothing to do about it.
            warnings.filterwarnings("ignore", ".*under-utilization")
            configured = kernel[(blocks, self._count), (_THREADS, 1)]
        configured(*arguments)
