"""The full basis of 2^width states, which runs any program."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.simulator.exact.basis import Basis, CpuWorkspace, Plan, Workspace, overlaps_at
from qiskit_qap.simulator.exact.full_passes import Passes
from qiskit_qap.simulator.exact.labels import Labels, unpack
from qiskit_qap.simulator.exact.layering import layers
from qiskit_qap.simulator.exact.observables import Observable
from qiskit_qap.simulator.exact.program import Diagonal, LoweredCircuit, bit_mask
from qiskit_qap.simulator.kernels import full_sweeps, full_tables
from qiskit_qap.simulator.kernels.records import DIAGONAL, Backward
from qiskit_qap.simulator.kernels.ry_layer import GROUP_QUBITS
from qiskit_qap.simulator.kernels.vectors import LANE_BITS, LANES
from qiskit_qap.simulator.memory import aligned, check_fit
from qiskit_qap.simulator.threads import share_out
from qiskit_qap.support import Bits, Floats, Indices

# Up to this width one state is too little work for a call, so the lanes hold 16 instances.
_NARROW = 10
# A state gets another thread for each time that it has this many amplitudes, which also saves memory.
_AMPLITUDES_PER_THREAD = 1 << 20
# Up to this width, reading a diagonal's phase factors back is faster than computing them again.
_MOST_QUBITS_FOR_FACTORS = 20
# A located basis state takes this much for its position and for the arrays that add up its probability.
_BYTES_PER_LOCATED = 48
_ALL_LANES = np.ones((LANES, 1))


class FullBasis(Basis):
    """A narrow program leaves the first ``offset`` of the kernels' ``width`` qubits to its instances."""

    name = "full"

    def __init__(self, program: LoweredCircuit) -> None:
        self.program = program
        self.offset = LANE_BITS if program.width <= _NARROW else 0
        self.width = self.offset + max(program.width, GROUP_QUBITS)
        self.size = 2 ** (self.width - self.offset)
        self.start = bit_mask(program.start)
        self._layers = list(layers(program, self.offset))
        self.repeated = self._repeated() if self.width <= _MOST_QUBITS_FOR_FACTORS else None
        self.scratch_numbers = 2 * bool(self.repeated)

    @cached_property
    def passes(self) -> Passes:
        return Passes(
            self.program, self._layers, self.width, self.repeated, self.offset > 0, self.usually_single
        )

    @cached_property
    def forms(self) -> Indices:
        padding = (self.offset, self.width - self.offset - self.program.width)
        return np.pad(self.program.forms, ((0, 0), padding, padding))

    @cached_property
    def evolutions(self) -> dict[Any, Observable]:
        return {terms: self.observable(each) for terms, each in self.program.evolutions.items()}

    def _repeated(self) -> Diagonal | None:
        """A diagonal that comes again and again, as where each block encodes the same data."""
        steps = (gate.content for layer in self._layers for gate in layer if gate.kind == DIAGONAL)
        last_parameter = self.program.angles.last_parameter
        counts = Counter(step for step in steps if last_parameter([angle for _, angle in step.terms]) < 0)
        return next((step for step, count in counts.most_common(1) if count > 2), None)

    def instances_at_once(self, batch: int) -> int:
        return 2**self.offset

    def split(self, threads: int, groups: int, plan: Plan) -> tuple[int, int]:
        within_state = min(threads, self.size // _AMPLITUDES_PER_THREAD)
        return (1, within_state) if within_state > 1 else super().split(threads, groups, plan)

    def workspace(self, plan: Plan, threads: int) -> Workspace:
        return FullWorkspace(self, plan, threads)

    def bits(self, indices: Indices) -> Bits:
        return unpack(indices[..., None], self.program.width)

    def locate(self, outcomes: Bits) -> Indices:
        read = outcomes.shape[1]
        check_fit(
            _BYTES_PER_LOCATED * len(outcomes) << self.program.width - read, "the states of these outcomes"
        )
        return (outcomes @ (1 << np.arange(read)))[:, None] + np.arange(0, 2**self.program.width, 2**read)

    @property
    def labels(self) -> Labels:  # type: ignore[override]
        return np.arange(self.size, dtype=np.uint64)[:, None]


class FullWorkspace(CpuWorkspace):
    def __init__(self, basis: FullBasis, plan: Plan, threads: int) -> None:
        rows = 2**basis.width // LANES
        super().__init__(basis, plan, rows, (LANES,))
        self._basis, self._passes = basis, basis.passes
        self._first_parameter, self._threads = plan.first_parameter, threads

        def allocate(count: int) -> NDArray[Any]:
            return aligned((count, LANES), plan.dtype)

        self._angles, cosines, sines = (allocate(self._passes.slots) for _ in range(3))
        factors, scales = (
            allocate(2 * rows * bool(basis.repeated)),
            allocate(2 * len(self._passes.records) + 1),
        )
        self._numbers = full_sweeps.Numbers(self._angles, self.tables, factors, cosines, sines, scales)
        self._start_row, self._start_lane = divmod(basis.start << basis.offset, LANES)
        self._qubits = slice(basis.offset, basis.offset + basis.program.width)

    def prepare(self, angles: Floats) -> None:
        self._count = angles.shape[1]
        self._lanes = slice(self._count if self._basis.offset else LANES)
        self._spread(angles, self._angles)
        share_out(self._passes.read_tables, self._fill_table, self._threads)
        full_sweeps.fill_turns(self._passes.records, self._numbers)

    def evolve(self) -> None:
        self.restart()
        self._run(self._passes.forward, ())

    def restart(self) -> None:
        self._clear(self.state)
        lanes = slice(self._start_lane, self._start_lane + self._count)
        self.state[2 * self._start_row, lanes] = self._numbers.scales[-1, lanes]

    def run(self, passes: Any, state: NDArray[Any], backs: Sequence[Backward] = ()) -> None:
        """Run passes of the kernels. Each thread has its own regions and sums, whatever their timing."""

        def run_share(sweep: Any, _: int, share: int) -> None:
            place = self._start_row, share, self._threads
            full_sweeps.run(sweep, self._numbers, place, state, backs[share] if backs else None)

        # Threads must all finish a sweep before any starts the next.
        for sweep in (
            np.split(passes, np.flatnonzero(np.diff(passes["sweep"])) + 1) if self._threads > 1 else [passes]
        ):
            share_out(range(self._threads), partial(run_share, sweep), self._threads)

    def feed_tangent(self, passes: Any, rates: Floats) -> None:
        """Run these passes. The adjoint's array gets the tangent for angles that move at ``rates``."""
        self._clear(self.adjoint)
        self._spread(rates, spread := np.empty_like(self._angles))
        full_sweeps.feed_tangent(
            passes, self._numbers, (self._start_row, 0, 1), spread, self.state, self.adjoint
        )

    def marginals(self) -> Floats:
        return self.overlaps(self.state, self.state, None)

    def overlaps(self, left: NDArray[Any], right: NDArray[Any], located: Indices | None) -> Floats:
        """``Re <left|P|right>`` for the projector P of each outcome, or for ``None`` of each qubit's 1."""
        if located is not None:
            return overlaps_at(self.by_instance(left), self.by_instance(right), located)
        by_lane = np.zeros((self._basis.width, LANES))
        full_tables.fill_marginals(left, right, by_lane)
        return self._gather(by_lane[self._qubits]).T

    def observe_marginals(self, weights: Floats) -> None:
        by_lane = np.zeros((self._basis.width, LANES))
        by_lane[self._qubits][: weights.shape[1], self._lanes] = weights.T
        full_tables.observe(by_lane, self.state, self.adjoint)

    def expectations(self, observables: list[Observable]) -> list[Floats]:
        if self._basis.offset or not all(each.fits_vectors for each in observables):
            return super().expectations(observables)
        return [each.apply_to_vectors(self.state, np.zeros(1), self.state[:0]) for each in observables]

    def observe(self, observables: list[Observable], weights: Floats) -> None:
        if self._basis.offset or not all(each.fits_vectors for each in observables):
            return super().observe(observables, weights)
        self._clear(self.adjoint)
        for k in weights[0].nonzero()[0]:
            observables[k].apply_to_vectors(self.state, weights[:, k], self.adjoint)

    def unwind(self) -> Floats:
        gradients = np.zeros((self._threads, *self._angles.shape))
        self.table_gradients.fill(0)
        self._run(self._passes.backward(self._first_parameter), gradients)
        total = reduce(np.add, gradients)
        for table in self._passes.read_tables if len(self.table_gradients) else ():
            full_tables.unfill_table(self._basis.forms[table], self.each_table_gradient[table], total)
        full_sweeps.collect(self._passes.terms, self._numbers.scales, total)
        return self._gather(total[: self._basis.program.angles.count])

    def by_instance(self, array: NDArray[Any]) -> NDArray[Any]:
        instances = 2**self._basis.offset
        return array.reshape(-1, 2, instances, LANES // instances).transpose(2, 0, 3, 1)[: self._count]

    def _gather(self, by_lane: Floats) -> Floats:
        return by_lane[:, self._lanes] if self._basis.offset else by_lane @ _ALL_LANES

    def _spread(self, angles: Floats, out: NDArray[Any]) -> None:
        """Fill ``out`` with ``angles[angle, instance]``, and then with the slots that they add up to."""
        # An earlier batch's angles in idle lanes would decide where RY passes apply their cosines, and so
        # change the rounding of the lanes in use.
        out.fill(0)
        out[: len(angles), self._lanes] = angles
        full_sweeps.spread(self._passes.terms, out)

    def _clear(self, state: NDArray[Any]) -> None:
        share_out(
            state.reshape(1 << self._threads.bit_length() - 1, -1),
            lambda _, part: part.fill(0),
            self._threads,
        )

    def _fill_table(self, _: int, table: int) -> None:
        full_tables.fill_table(self._basis.forms[table], self._angles, self.each_table[table])

    def _run(self, stages: list[Any], gradients: Any) -> None:
        """Run the stages forward, or with each thread's ``gradients`` backward."""
        backs = [Backward(self.adjoint, self.table_gradients, own) for own in gradients]
        for stage in stages:
            if not isinstance(stage, int):
                self.run(stage, self.state, backs)
                continue
            gate, lanes = self._passes.gates[stage], slice(self._count)
            hamiltonian = self._basis.evolutions[gate.content.terms]
            found = self.run_evolution(hamiltonian, self._angles[gate.angle, lanes], bool(backs))
            if backs:
                gradients[0, gate.angle, lanes] += found * self._numbers.scales[2 * stage + 1, lanes]
