"""Shots and gradients of a compiled circuit under Pauli noise.

The circuit becomes a timeline, and then a list of Pauli rotations, its *steps*. A trajectory is a choice of
errors, which only reverse some steps and invert some measured bits: those are its *flips*.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from math import ceil, inf, pi
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression, QuantumCircuit

from qiskit_qap.simulator.exact.labels import find
from qiskit_qap.simulator.kernels.vectors import LANES
from qiskit_qap.simulator.memory import available_bytes, workspaces_that_fit
from qiskit_qap.simulator.threads import share_out, thread_count
from qiskit_qap.simulator.trajectories import common_kernels as kernels
from qiskit_qap.simulator.trajectories.common_kernels import Batch, Flips, Singles
from qiskit_qap.simulator.trajectories.dense import BYTES_PER_AMPLITUDE, DenseStates
from qiskit_qap.simulator.trajectories.frame import loose_steps, pull_back
from qiskit_qap.simulator.trajectories.ordering import order_steps
from qiskit_qap.simulator.trajectories.rates import PauliNoise
from qiskit_qap.simulator.trajectories.sparse import SparseStates
from qiskit_qap.simulator.trajectories.timeline import CircuitPart, read_circuit
from qiskit_qap.support import Bits, Floats, Indices

# The most flips or gradients that are held at once.
_NUMBERS_AT_ONCE = 1 << 23
# A thread takes this much work at a time. In between, Python can answer Ctrl-C.
_NANOSECONDS_AT_ONCE = 5e7
# So many bytes are taken without asking how much memory is free.
_ALWAYS_FITS = 1 << 26
# A sparse state's cost is judged from this many trajectories, and no longer than this for each.
_PROBES, _LONGEST_PROBE_NANOSECONDS = 6, 1e9
# For marginals, a dense trajectory that takes longer than _COSTLY_NANOSECONDS may serve several shots, as
# long as the marginals' variance grows by no more than the share _EXTRA_VARIANCE.
_COSTLY_NANOSECONDS, _EXTRA_VARIANCE, _MOST_SHOTS_PER_TRAJECTORY = 1e5, 0.25, 16
# The variance that sharing would add is judged from this many trajectories, with this many shots of each.
_PILOT_TRAJECTORIES, _PILOT_SHOTS = 36, 512
# An adjoint sweep takes this many times as long as the run forward.
_SWEEP = 3.0

_States = SparseStates | DenseStates


class _Engines:
    """The sparse and the dense way to run steps with these axes, which bound copies of a circuit share."""

    def __init__(self, x: bytes, z: bytes, vary: bytes, loose: int) -> None:
        self._vary = np.frombuffer(vary, dtype=np.bool_)
        count = len(self._vary)
        masks = np.frombuffer(z, dtype=np.uint64).tolist()
        self._z, self._read, self._loose = masks[:count], masks[count:], loose
        self._x = np.frombuffer(x, dtype=np.uint64).tolist()[:count]
        self._groups = order_steps(self._x, self._z)
        self.sparse = SparseStates(self._groups, self._z, self._read, for_gradients=False)

    @cached_property
    def sparse_for_gradients(self) -> SparseStates:
        return SparseStates(self._groups, self._z, self._read, for_gradients=True)

    @cached_property
    def dense(self) -> DenseStates:
        return DenseStates(order_steps(self._x, self._z, self._loose), self._z, self._read, self._vary)


_engines_for = lru_cache(maxsize=8)(_Engines)


class Trajectories:
    """A compiled circuit, whose angles are numbers or bare parameters, under Pauli and readout errors.

    Each call takes a sparse state or a dense one, whichever is faster. Both are exact for any circuit.

    Args:
        circuit: In Qiskit's standard gates.
        noise: The errors.
        resting: The parameters' values when the logical circuit's angles are 0. By default 0. They matter
            for the speed alone.
        threads: By default all cores, or ``NUMBA_NUM_THREADS``. The results do not depend on it.
        part: Simulate only this part of the circuit, and its classical bits.

    Attributes:
        confusion: The readout errors, as ``[classical bit, true bit, bit read]``.
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        noise: PauliNoise,
        resting: Sequence[float] | None = None,
        *,
        threads: int | None = None,
        part: CircuitPart | None = None,
    ) -> None:
        timeline, params, clbits = part or read_circuit(circuit, noise)[0]
        self._parameters = circuit.num_parameters
        self._threads = thread_count(threads)
        self._steps, self._sites = pull_back(timeline, *_resolve(params, circuit, resting))
        self._hazards = kernels.hazards_of(self._sites, timeline.channels)
        self._error_chance = float(-np.expm1(-self._hazards.of_sites[-1:].sum()))
        # The first steps are so many rotations, and the others are the measurements.
        self._rotations = len(self._steps.x) - len(clbits)
        self._negated = (self._steps.factor[self._rotations :] < 0).astype(np.uint8)
        vary = self._steps.column[: self._rotations] >= 0
        self._engines = _engines_for(
            self._steps.x.tobytes(), self._steps.z.tobytes(), vary.tobytes(), loose_steps(self._steps)
        )
        self.confusion = timeline.confusion

    def sample(self, angles: Floats, shots: int, rng: np.random.Generator, *, shared: bool = False) -> Bits:
        """``[row, shot, classical bit]`` for ``angles[row, parameter]``.

        Each shot has exactly the noisy circuit's distribution, and they are independent. Only with ``shared``
        may several have the errors of one costly trajectory, which suits nothing but their marginals.
        """
        bits = np.empty((len(angles), shots, len(self.confusion)), dtype=np.bool_)
        states, cost = self._choose(angles, for_gradients=False)
        sharing = self._sharing(states, cost, angles, shots, rng) if shared else 1
        for rows, part in self._chunks(len(angles), shots, max(len(self._steps.x), 8 * states.draws)):
            shape = bits[rows, part].shape
            flips = self._flips(rng.standard_exponential(shape[0] * shape[1]), rng)
            for row in flips.reshape(*shape[:2], -1) if sharing > 1 else ():
                struck = np.flatnonzero(row[:, : self._rotations].any(axis=1))
                row[struck] = row[struck[np.arange(len(struck)) // sharing * sharing]]
            sources, inverted = self._sources(flips, shape[1]), flips[:, self._rotations :]
            drawn = self._draw(states, cost, self._step_angles(angles[rows]), flips, sources, inverted, rng)
            bits[rows, part] = drawn.reshape(shape)
        return bits

    def gradients(
        self, angles: Floats, factors: Floats, weights: Floats, count: int, rng: np.random.Generator
    ) -> Floats:
        """``[row, sum, parameter]``: an unbiased gradient of the means of some sums of terms.

        Args:
            angles: ``[row, parameter]``.
            factors: ``[term, bit, its value]``. A term is a product over the first classical bits, before
                their readout errors.
            weights: ``[row, sum, term]``.
            count: The trajectories with errors for each row. The one without is always added.
            rng: For the errors.
        """
        states, cost = self._choose(angles, for_gradients=True)
        # The weights are scaled to 1, since a sparse state drops amplitudes that are small beside 1.
        sizes = np.abs(weights).max(axis=2, keepdims=True, initial=0) + np.finfo(np.float64).tiny
        steps = np.flatnonzero(self._steps.column >= 0)
        by_step = np.zeros((*weights.shape[:2], len(steps)))
        observable = kernels.observable_of(factors, weights / sizes)
        for rows, shares, batch in self._strata(angles, count, weights.shape[1], rng):
            found = self._sweep(states, cost, batch, observable)[..., steps]
            found = np.where(batch.flips[:, None, steps], -found, found)
            by_row = found.reshape(len(found) // len(shares), len(shares), *found.shape[1:])
            by_step[rows] += np.tensordot(shares, by_row, (0, 1))
        gradients = np.zeros((*weights.shape[:2], self._parameters))
        np.add.at(gradients.T, self._steps.column[steps], (by_step * self._steps.factor[steps]).T)
        return gradients * sizes

    def prefers_forward_mode(self, angles: Floats, sums: int, directions: int) -> bool:
        """Whether :meth:`derivatives_along` beats :meth:`gradients`. A direction costs about one run."""
        if directions + 2 >= _SWEEP * sums:
            return False
        states, _ = self._choose(angles, for_gradients=True)
        return (
            isinstance(states, DenseStates) and not states.batched and 4 * sums << states.rank <= _ALWAYS_FITS
        )

    def derivatives_along(
        self,
        angles: Floats,
        directions: Floats,
        factors: Floats,
        weights: Floats,
        count: int,
        rng: np.random.Generator,
    ) -> Floats:
        """One row of :meth:`gradients` times ``directions[parameter, k]``, for all sums in forward mode."""
        states, steps = self._engines.dense, self._steps
        by_step = (np.pad(directions, ((0, 1), (0, 0)))[steps.column].T * steps.factor)[:, : self._rotations]
        observable, derivatives = kernels.observable_of(factors, weights[None]), []

        def run(batch: Batch, part: slice) -> None:
            for k in batch.chosen[part]:
                signs, inverted = (
                    1.0 - 2 * batch.flips[k, : self._rotations],
                    self._inverted(batch.flips[[k]])[0],
                )
                found[k] = states.derivatives_along(
                    signs * batch.angles[0], signs * by_step, observable, inverted
                )

        for _, shares, batch in self._strata(angles[None], count, 1, rng):
            found = np.empty((len(shares), len(weights), len(by_step)))
            self._share_out(partial(run, batch), len(found), states, states.nanoseconds * (2 + len(by_step)))
            derivatives.append(np.tensordot(shares, found, 1))
        return np.sum(derivatives, axis=0)

    def sampling_seconds(self, angles: Floats, shots: int, *, shared: bool = False) -> float:
        """About how long :meth:`sample` takes on one core."""
        states, cost = self._choose(angles, for_gradients=False)
        hit = self._error_chance * shots
        if shared and self._may_share(states, cost, len(angles), shots):
            hit /= _MOST_SHOTS_PER_TRAJECTORY / 2
        return float(len(angles) * ((1 + hit) * cost + shots * (200 + len(self._steps.x) / 4)) * 1e-9)

    def sweep_seconds(self, angles: Floats) -> float:
        """About how long one trajectory and one sum of :meth:`gradients` take on one core."""
        return (1 + _SWEEP) * self._choose(angles, for_gradients=True)[1] * 1e-9

    def _step_angles(self, angles: Floats) -> Singles:
        """``[row, step]``, less whole turns, which are only a phase and would cost precision."""
        steps, count = self._steps, self._rotations
        values = np.concatenate([angles, np.zeros((len(angles), 1))], axis=1)[:, steps.column[:count]]
        step_angles = steps.offset[:count] + steps.factor[:count] * values
        return (step_angles - 2 * pi * np.rint(step_angles / (2 * pi))).astype(np.float32, order="C")

    def _flips(self, first_errors: Floats, rng: np.random.Generator) -> Flips:
        """``[trajectory, step]``, given the cumulative hazard at which each one's first error strikes."""
        flips = np.zeros((len(first_errors), len(self._steps.x)), np.uint8)
        kernels.draw_flips(self._steps, self._sites, self._hazards, first_errors, rng, flips)
        return flips

    def _strata(
        self, angles: Floats, count: int, sums: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Floats, Batch]]:
        """Stratified trajectories for a mean, in chunks: some rows, each trajectory's share, and the batch.

        A row's trajectory 0 has no errors. The first errors of its other ``count`` lie evenly in the circuit.
        """
        count, hit = count if self._error_chance else 0, self._error_chance
        shares, step_angles = np.array([1 - hit, *[hit / max(count, 1)] * count]), self._step_angles(angles)
        for rows, part in self._chunks(len(angles), count + 1, sums * len(self._steps.x)):
            own, strata = np.arange(len(angles))[rows], np.arange(count + 1)[part]
            fractions = (strata - rng.random((len(own), len(strata)))) / max(count, 1)
            flips = self._flips(np.where(strata, -np.log1p(-hit * fractions.clip(0)), inf).ravel(), rng)
            yield (
                rows,
                shares[part],
                Batch(step_angles, flips, np.arange(len(flips)), own.repeat(len(strata))),
            )

    def _inverted(self, flips: Flips) -> Indices:
        """For each trajectory, a word of the measured bits that its errors invert."""
        flipped = (flips[:, self._rotations :] ^ self._negated)[:, :64].astype(np.intp)
        return (flipped << np.arange(flipped.shape[1])).sum(axis=1)

    def _choose(self, angles: Floats, *, for_gradients: bool) -> tuple[_States, float]:
        """The faster kind of state, and the nanoseconds of a trajectory. It does not depend on a seed."""
        sparse, rng = (
            self._engines.sparse_for_gradients if for_gradients else self._engines.sparse,
            np.random.default_rng(0),
        )
        rows = np.arange(_PROBES)
        step_angles = self._step_angles(angles[rows * len(angles) // _PROBES])
        batch = Batch(step_angles, self._flips(rng.standard_exponential(_PROBES), rng), rows, rows)
        draws = rng.random((_PROBES, sparse.draws))
        # No dense trajectory takes less than a nanosecond for each amplitude.
        cost = sparse.nanoseconds(batch, draws, least := min(2**sparse.rank, _LONGEST_PROBE_NANOSECONDS))
        needed = BYTES_PER_AMPLITUDE * 2**sparse.rank
        if cost < least or (needed > _ALWAYS_FITS and needed > available_bytes()):
            return sparse, cost
        dense = self._engines.dense
        if cost == 2 * least:
            cost = sparse.nanoseconds(batch, draws, dense.nanoseconds)
        return (dense, dense.nanoseconds) if dense.nanoseconds < cost else (sparse, cost)

    def _may_share(self, states: _States, cost: float, rows: int, shots: int) -> bool:
        """Whether trajectories are costly, and so many that a pilot run for :meth:`_sharing` can pay."""
        hit = self._error_chance * shots
        many = hit > 2 * _MOST_SHOTS_PER_TRAJECTORY and rows * hit > 2 * _PILOT_TRAJECTORIES
        return many and cost > _COSTLY_NANOSECONDS and isinstance(states, DenseStates)

    def _sharing(
        self, states: _States, cost: float, angles: Floats, shots: int, rng: np.random.Generator
    ) -> int:
        """How many shots one trajectory with errors may serve.

        With k shots for each, a marginal's variance grows by the factor ``1 + (k - 1) * between / (between +
        within)``, where those are the variances of a bit between trajectories and within one.
        """
        if not self._may_share(states, cost, len(angles), shots):
            return 1
        rows = min(len(angles), _PILOT_TRAJECTORIES // 3)
        each = _PILOT_TRAJECTORIES // rows
        flips = self._flips(-np.log1p(-self._error_chance * rng.random(rows * each)), rng)
        step_angles = self._step_angles(angles[np.arange(rows) * len(angles) // rows])
        sources = np.arange(len(flips)).repeat(_PILOT_SHOTS)
        bits = self._draw(states, cost, step_angles, flips, sources, flips[sources, self._rotations :], rng)
        means = bits.reshape(rows, each, _PILOT_SHOTS, -1).mean(axis=2)
        within = (means * (1 - means)).mean()
        between = max(means.var(axis=1, ddof=1).mean() - within / _PILOT_SHOTS, 1e-12)
        return int(min(1 + _EXTRA_VARIANCE * (between + within) / between, _MOST_SHOTS_PER_TRAJECTORY))

    def _sources(self, flips: Flips, shots: int) -> Indices:
        """For each shot, the one whose final state it is drawn from, if rows have ``shots`` each.

        The shots of a row whose errors reverse the same rotations end in the same state, as all those without
        errors do. Drawing them from one simulation leaves them independent.
        """
        # Of equal rows, `find` gives the last. In reverse order that is the first, so that the commonest
        # errors run first, and a sparse state that must grow for them does so before other work is done.
        packed, last = np.packbits(flips[::-1, : self._rotations], axis=1), len(flips) - 1
        patterns = np.zeros((len(flips), 2 + packed.shape[1] // 8), np.uint64)
        patterns.view(np.uint8)[:, : packed.shape[1]] = packed
        patterns[:, -1] = np.arange(len(flips)) // shots
        return last - find(patterns, patterns)[::-1]

    def _draw(
        self,
        states: _States,
        cost: float,
        step_angles: Singles,
        flips: Flips,
        sources: Indices,
        inverted: Flips,
        rng: np.random.Generator,
    ) -> Bits:
        """``[shot, classical bit]``, from the trajectory ``flips[sources[shot]]`` and ``inverted[shot]``."""
        order = np.argsort(sources, kind="stable")
        starts = np.flatnonzero(np.diff(sources[order], prepend=-1, append=-1))
        chosen = sources[order[starts[:-1]]]
        rows = chosen // (len(flips) // len(step_angles))
        draws, keys = rng.random((len(sources), states.draws)), np.empty(len(sources), dtype=np.uint64)

        def run(part: slice) -> None:
            own = starts[part.start : part.stop + 1]
            states.sample(Batch(step_angles, flips, chosen[part], rows[part]), own, draws, keys)

        self._share_out(run, len(chosen), states, cost)
        keys[order] = keys.copy()
        bits = np.empty(inverted.shape, np.bool_)
        kernels.read_bits(keys, states.read, inverted ^ self._negated, self.confusion, rng, bits)
        return bits

    def _sweep(
        self, states: _States, cost: float, batch: Batch, observable: kernels.BitObservable
    ) -> Singles:
        """``[trajectory, sum, step]``: the gradients over the angles as the errors leave them."""
        gradients = np.zeros((len(batch.chosen), observable.sums, self._rotations), dtype=np.float32)
        inverted = self._inverted(batch.flips)

        def run(part: slice) -> None:
            own = batch._replace(chosen=batch.chosen[part], rows=batch.rows[part])
            states.gradients(own, observable, inverted[part], gradients[part])

        self._share_out(run, len(gradients), states, cost * (1 + _SWEEP * observable.sums))
        return gradients

    def _share_out(self, run: Callable[[slice], None], count: int, states: _States, cost: float) -> None:
        """Call ``run`` in threads, on parts of ``count`` trajectories of ``cost`` nanoseconds each."""
        size = max(ceil(_NANOSECONDS_AT_ONCE / cost), 1)
        size += -size % LANES * (size > LANES)
        parts = [slice(first, first + size) for first in range(0, count, size)]

        # Only a dense state's memory is known here. A sparse one checks it as it grows.
        each = BYTES_PER_AMPLITUDE * 2**states.rank if isinstance(states, DenseStates) else 0
        wanted = max(min(self._threads, len(parts)), 1)
        share_out(
            parts,
            lambda _, part: run(part),
            workspaces_that_fit(wanted, each, 0, available_bytes, "a dense trajectory"),
        )

    @staticmethod
    def _chunks(rows: int, count: int, numbers: int) -> Iterator[tuple[slice, slice]]:
        """Slices of the rows and of their ``count`` trajectories, each of which holds so many ``numbers``."""
        size = max(_NUMBERS_AT_ONCE // max(numbers, 64), 1)
        step = max(size // count, 1)
        for row in range(0, rows, step):
            for first in range(0, count, size):
                yield slice(row, row + step), slice(first, first + size)


def _resolve(
    params: list[Any], circuit: QuantumCircuit, resting: Sequence[float] | None
) -> tuple[Floats, Indices]:
    """Each param's value or resting value, and its parameter's column or -1."""
    columns = np.full(len(params), -1)
    if circuit.num_parameters:
        known = {parameter: column for column, parameter in enumerate(circuit.parameters)}
        for slot, param in enumerate(params):
            if isinstance(param, Parameter):
                columns[slot] = known[param]
                params[slot] = 0.0 if resting is None else resting[known[param]]
            elif isinstance(param, ParameterExpression) and param.parameters:
                raise ValueError(f"The angle {param} must be a number or a bare parameter.")
    values = np.array(params, dtype=np.float64)
    if not np.isfinite(values).all():
        raise ValueError("An angle of the circuit is NaN or infinite.")
    return values, columns
