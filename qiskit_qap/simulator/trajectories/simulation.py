"""Shots and gradients of a compiled circuit under Pauli noise."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from math import ceil, inf, pi
from typing import Any

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression, QuantumCircuit

from qiskit_qap.simulator.kernels.vectors import LANES
from qiskit_qap.simulator.memory import available_bytes, workspaces_that_fit
from qiskit_qap.simulator.threads import share_out, thread_count
from qiskit_qap.simulator.trajectories import shots as kernels
from qiskit_qap.simulator.trajectories.dense import BYTES_PER_AMPLITUDE, DenseStates
from qiskit_qap.simulator.trajectories.frame import pull_back
from qiskit_qap.simulator.trajectories.lanes import Singles
from qiskit_qap.simulator.trajectories.ordering import order_steps
from qiskit_qap.simulator.trajectories.rates import PauliNoise
from qiskit_qap.simulator.trajectories.shots import Batch, Flips
from qiskit_qap.simulator.trajectories.sparse import SparseStates
from qiskit_qap.simulator.trajectories.timeline import read_circuit
from qiskit_qap.support import Bits, Floats, Indices

# The flips or slopes that are held at once.
_NUMBERS_AT_ONCE = 1 << 23
# A thread takes this much work at a time. In between, Python can answer Ctrl-C.
_NANOSECONDS_AT_ONCE = 2e7
_ALWAYS_FITS = 1 << 26
_PROBES, _LONGEST_PROBE_NANOSECONDS = 6, 1e9
# A dense trajectory that takes longer may serve several shots, if the bits' variance grows by no more than
# this share. That is judged from a few trajectories that are drawn for the purpose.
_COSTLY_NANOSECONDS, _EXTRA_VARIANCE, _MOST_SHOTS_PER_TRAJECTORY = 1e5, 0.25, 16
_PILOT_TRAJECTORIES, _PILOT_SHOTS = 36, 512
# A sweep back takes this many times as long as the run forward.
_SWEEP = 3.0

_States = SparseStates | DenseStates


class _Arrangement:
    """All that depends on the steps' axes alone, which bound copies of one circuit share."""

    def __init__(self, x: bytes, z: bytes, vary: bytes) -> None:
        self._vary = np.frombuffer(vary, dtype=np.bool_)
        count = len(self._vary)
        masks = np.frombuffer(z, dtype=np.uint64).tolist()
        self._z, self._read = masks[:count], masks[count:]
        self._groups = order_steps(np.frombuffer(x, dtype=np.uint64).tolist()[:count], self._z)
        self.sparse = SparseStates(self._groups, self._z, self._read, sweeps=False)

    @cached_property
    def sparse_sweeps(self) -> SparseStates:
        return SparseStates(self._groups, self._z, self._read, sweeps=True)

    @cached_property
    def dense(self) -> DenseStates:
        return DenseStates(self._groups, self._z, self._read, self._vary)


_layout = lru_cache(maxsize=8)(_Arrangement)


class Trajectories:
    """A compiled circuit, whose angles are numbers or bare parameters, under Pauli and readout errors.

    Each call takes a sparse state or a dense one, whichever is faster. Both are exact for any circuit.

    Args:
        circuit: In Qiskit's standard gates.
        noise: The errors.
        resting: The parameters' values when the logical circuit's angles are 0. By default 0. They matter
            for the speed alone.
        threads: By default all cores, or ``NUMBA_NUM_THREADS``. The results do not depend on it.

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
    ) -> None:
        timeline, params = read_circuit(circuit, noise)
        self._parameters = circuit.num_parameters
        self._threads = thread_count(threads)
        self._steps, self._sites = pull_back(timeline.events, *_resolve(params, circuit, resting))
        self._hazards = kernels.hazards_of(self._sites, timeline.channels)
        self._hazard = float(self._hazards.of_sites[-1:].sum())
        self._count = len(self._steps.x) - circuit.num_clbits
        self._negated = (self._steps.factor[self._count :] < 0).astype(np.uint8)
        vary = self._steps.column[: self._count] >= 0
        self._layout = _layout(self._steps.x.tobytes(), self._steps.z.tobytes(), vary.tobytes())
        self.confusion = timeline.confusion

    def sample(self, angles: Floats, shots: int, rng: np.random.Generator, *, shared: bool = False) -> Bits:
        """``[row, shot, classical bit]`` for ``angles[row, parameter]``.

        Each shot has exactly the noisy circuit's distribution, also if it shares a trajectory.
        """
        bits = np.empty((len(angles), shots, len(self.confusion)), dtype=np.bool_)
        states, cost = self._choose(angles, sweeps=False)
        sharing = self._sharing(states, cost, angles, shots, rng) if shared else 1
        for rows, part in self._chunks(len(angles), shots, max(len(self._steps.x), 8 * states.draws)):
            shape = bits[rows, part].shape
            flips = self._flips(rng.standard_exponential(shape[0] * shape[1]), rng)
            leaders = self._leaders(flips, shape[0], sharing)
            drawn = self._draw(states, cost, self._turns(angles[rows]), flips, leaders, rng).reshape(shape)
            bits[rows, part] = drawn[:, rng.permutation(shape[1])] if sharing > 1 else drawn
        return bits

    def slopes(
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
        states, cost = self._choose(angles, sweeps=True)
        # Sparse states drop what is negligible beside 1.
        sizes = np.abs(weights).max(axis=2, keepdims=True, initial=0) + np.finfo(np.float64).tiny
        steps = np.flatnonzero(self._steps.column >= 0)
        by_step = np.zeros((*weights.shape[:2], len(steps)))
        observable = kernels.observable_of(factors, weights / sizes)
        for rows, shares, batch in self._strata(angles, count, weights.shape[1], rng):
            found = self._sweep(states, cost, batch, observable)[..., steps]
            found = np.where(batch.flips[:, None, steps], -found, found)
            by_row = found.reshape(len(found) // len(shares), len(shares), *found.shape[1:])
            by_step[rows] += np.tensordot(shares, by_row, (0, 1))
        slopes = np.zeros((*weights.shape[:2], self._parameters))
        np.add.at(slopes.T, self._steps.column[steps], (by_step * self._steps.factor[steps]).T)
        return slopes * sizes

    def favours_carrying(self, angles: Floats, sums: int, directions: int) -> bool:
        """Whether :meth:`slopes_along` beats :meth:`slopes`. A direction takes about one run forward."""
        if directions + 2 >= _SWEEP * sums:
            return False
        states, _ = self._choose(angles, sweeps=True)
        return isinstance(states, DenseStates) and states.is_wide and 4 * sums << states.rank <= _ALWAYS_FITS

    def slopes_along(
        self,
        angles: Floats,
        directions: Floats,
        factors: Floats,
        weights: Floats,
        count: int,
        rng: np.random.Generator,
    ) -> Floats:
        """One row of :meth:`slopes` times ``directions[parameter, k]``, for all sums at once."""
        states, steps = self._layout.dense, self._steps
        speeds = (np.pad(directions, ((0, 1), (0, 0)))[steps.column].T * steps.factor)[:, : self._count]
        observable, slopes = kernels.observable_of(factors, weights[None]), []

        def run(batch: Batch, found: Floats, part: slice) -> None:
            for k, inverted in zip(batch.chosen[part], self._inverted(batch.flips[part]), strict=True):
                own = batch._replace(chosen=batch.chosen[k:], rows=batch.rows[k:])
                found[k] = states.carry(own, speeds, observable, inverted)

        for _, shares, batch in self._strata(angles[None], count, 1, rng):
            found = np.empty((len(shares), len(weights), len(speeds)))
            self._share_out(
                partial(run, batch, found), len(found), states, states.nanoseconds * (2 + len(speeds))
            )
            slopes.append(np.tensordot(shares, found, 1))
        return np.sum(slopes, axis=0)

    def sampling_seconds(self, angles: Floats, shots: int, *, shared: bool = False) -> float:
        """About how long :meth:`sample` takes on one core."""
        states, cost = self._choose(angles, sweeps=False)
        hit = -np.expm1(-self._hazard) * shots
        if shared and self._may_share(states, cost, len(angles), shots):
            hit /= _MOST_SHOTS_PER_TRAJECTORY / 2
        return float(len(angles) * ((1 + hit) * cost + shots * (200 + len(self._steps.x) / 4)) * 1e-9)

    def sweep_seconds(self, angles: Floats) -> float:
        """Likewise for one trajectory and one sum of :meth:`slopes`."""
        return (1 + _SWEEP) * self._choose(angles, sweeps=True)[1] * 1e-9

    def _turns(self, angles: Floats) -> Singles:
        """``[row, step]``. A whole turn changes only the global phase."""
        steps, count = self._steps, self._count
        values = np.concatenate([angles, np.zeros((len(angles), 1))], axis=1)[:, steps.column[:count]]
        turns = steps.offset[:count] + steps.factor[:count] * values
        return (turns - 2 * pi * np.rint(turns / (2 * pi))).astype(np.float32, order="C")

    def _flips(self, clocks: Floats, rng: np.random.Generator) -> Flips:
        flips = np.zeros((len(clocks), len(self._steps.x)), np.uint8)
        kernels.draw_flips(self._steps, self._sites, self._hazards, clocks, rng, flips)
        return flips

    def _strata(
        self, angles: Floats, count: int, sums: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Floats, Batch]]:
        """Some rows, the shares of some trajectories in each one's mean, and those, row by row."""
        count, hit = count if self._hazard else 0, -np.expm1(-self._hazard)
        shares, turns = np.array([1 - hit, *[hit / max(count, 1)] * count]), self._turns(angles)
        for rows, part in self._chunks(len(angles), count + 1, sums * len(self._steps.x)):
            # The first errors lie evenly over the circuit. Trajectory 0 has none.
            own, strata = np.arange(len(angles))[rows], np.arange(count + 1)[part]
            fractions = (strata - rng.random((len(own), len(strata)))) / max(count, 1)
            flips = self._flips(np.where(strata, -np.log1p(-hit * fractions.clip(0)), inf).ravel(), rng)
            yield rows, shares[part], Batch(turns, flips, np.arange(len(flips)), own.repeat(len(strata)))

    def _inverted(self, flips: Flips) -> Indices:
        """For each trajectory, a word of the measured bits that its errors invert."""
        flipped = (flips[:, self._count :] ^ self._negated)[:, :64].astype(np.intp)
        return (flipped << np.arange(flipped.shape[1])).sum(axis=1)

    def _choose(self, angles: Floats, *, sweeps: bool) -> tuple[_States, float]:
        """The faster kind of state, and the nanoseconds of a trajectory. It does not depend on a seed."""
        sparse, rng = self._layout.sparse_sweeps if sweeps else self._layout.sparse, np.random.default_rng(0)
        rows = np.arange(_PROBES)
        turns = self._turns(angles[rows * len(angles) // _PROBES])
        batch = Batch(turns, self._flips(rng.standard_exponential(_PROBES), rng), rows, rows)
        draws = rng.random((_PROBES, sparse.draws + 1))
        # No dense trajectory takes less than a nanosecond for each amplitude.
        cost = sparse.nanoseconds(batch, draws, least := min(2**sparse.rank, _LONGEST_PROBE_NANOSECONDS))
        needed = BYTES_PER_AMPLITUDE * 2**sparse.rank
        if cost < least or (needed > _ALWAYS_FITS and needed > available_bytes()):
            return sparse, cost
        dense = self._layout.dense
        if cost == 2 * least:
            cost = sparse.nanoseconds(batch, draws, dense.nanoseconds)
        return (dense, dense.nanoseconds) if dense.nanoseconds < cost else (sparse, cost)

    def _may_share(self, states: _States, cost: float, rows: int, shots: int) -> bool:
        hit = -np.expm1(-self._hazard) * shots
        many = hit > 2 * _MOST_SHOTS_PER_TRAJECTORY and rows * hit > 2 * _PILOT_TRAJECTORIES
        return isinstance(states, DenseStates) and cost > _COSTLY_NANOSECONDS and bool(many)

    def _sharing(
        self, states: _States, cost: float, angles: Floats, shots: int, rng: np.random.Generator
    ) -> int:
        """How many shots one trajectory with errors may serve."""
        if not self._may_share(states, cost, len(angles), shots):
            return 1
        rows = min(len(angles), _PILOT_TRAJECTORIES // 3)
        each = _PILOT_TRAJECTORIES // rows
        flips = self._flips(-np.log1p(np.expm1(-self._hazard) * rng.random(rows * each)), rng)
        turns = self._turns(angles[np.arange(rows) * len(angles) // rows])
        leaders = np.arange(len(flips)).repeat(_PILOT_SHOTS)
        bits = self._draw(states, cost, turns, flips, leaders, rng, own_flips=False)
        means = bits.reshape(rows, each, _PILOT_SHOTS, -1).mean(axis=2)
        within = (means * (1 - means)).mean()
        between = max(means.var(axis=1, ddof=1).mean() - within / _PILOT_SHOTS, 1e-12)
        return int(min(1 + _EXTRA_VARIANCE * (between + within) / between, _MOST_SHOTS_PER_TRAJECTORY))

    def _leaders(self, flips: Flips, rows: int, sharing: int) -> Indices:
        """For each shot, the one whose state it is drawn from. A row's shots without errors share theirs."""
        hit = flips[:, : self._count].any(axis=1).reshape(rows, -1)
        leaders = np.arange(len(flips)).reshape(hit.shape)
        for row, row_hit in zip(leaders, hit, strict=True) if sharing > 1 else ():
            own = row[row_hit]
            row[row_hit] = own[np.arange(len(own)) // sharing * sharing]
            flips[own] = flips[row[row_hit]]
        return np.where(hit, leaders, np.take_along_axis(leaders, hit.argmin(axis=1)[:, None], 1)).ravel()

    def _draw(
        self,
        states: _States,
        cost: float,
        turns: Singles,
        flips: Flips,
        leaders: Indices,
        rng: np.random.Generator,
        *,
        own_flips: bool = True,
    ) -> Bits:
        order = np.argsort(leaders, kind="stable")
        starts = np.flatnonzero(np.diff(leaders[order], prepend=-1, append=-1))
        chosen = leaders[order[starts[:-1]]]
        rows = chosen // (len(flips) // len(turns))
        draws, keys = rng.random((len(leaders), states.draws + 1)), np.empty(len(leaders), dtype=np.uint64)

        def run(part: slice) -> None:
            own = starts[part.start : part.stop + 1]
            states.sample(Batch(turns, flips, chosen[part], rows[part]), own, draws, keys)

        self._share_out(run, len(chosen), states, cost)
        keys[order] = keys.copy()
        inverted = flips[slice(None) if own_flips else leaders, self._count :] ^ self._negated
        bits = np.empty(inverted.shape, np.bool_)
        kernels.read_bits(keys, states.read, inverted, self.confusion, rng, bits)
        return bits

    def _sweep(self, states: _States, cost: float, batch: Batch, observable: kernels.Observable) -> Singles:
        """``[trajectory, sum, step]``, by the angles as the errors leave them."""
        slopes = np.zeros((len(batch.chosen), observable.shape[1], self._count), dtype=np.float32)
        inverted = self._inverted(batch.flips)

        def run(part: slice) -> None:
            own = batch._replace(chosen=batch.chosen[part], rows=batch.rows[part])
            states.slopes(own, observable, inverted[part], slopes[part])

        self._share_out(run, len(slopes), states, cost * (1 + _SWEEP * observable.shape[1]))
        return slopes

    def _share_out(self, run: Callable[[slice], None], count: int, states: _States, cost: float) -> None:
        size = max(ceil(_NANOSECONDS_AT_ONCE / cost), 1)
        size += -size % LANES * (size > LANES)
        parts = [slice(first, first + size) for first in range(0, count, size)]

        def work(thread: int, pending: Iterator[slice]) -> None:
            for part in pending:
                run(part)

        # Sparse states check the memory as they grow.
        each = BYTES_PER_AMPLITUDE * 2**states.rank if isinstance(states, DenseStates) else 0
        wanted = max(min(self._threads, len(parts)), 1)
        share_out(parts, work, workspaces_that_fit(wanted, each, 0, available_bytes, "a dense trajectory"))

    @staticmethod
    def _chunks(rows: int, count: int, numbers: int) -> Iterator[tuple[slice, slice]]:
        """Rows, and parts of their ``count`` trajectories that each take ``numbers``."""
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
