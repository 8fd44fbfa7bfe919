"""Any ``dimod.Sampler`` as a solver."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import dimod
import numpy as np
from dwave.samplers import SimulatedAnnealingSampler
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.csgraph import connected_components

from qiskit_qap.quant.annealing.hardware import check_call, nested, submissions
from qiskit_qap.quant.arrays import Mask, States, as_finite, as_qubos
from qiskit_qap.quant.solver import (
    DEFAULT_READS,
    EXACT_BITS,
    SamplerError,
    Solver,
    as_sample_set,
    lowest_distinct,
)
from qiskit_qap.support import Floats, Seed, check_count

# Ocean derives a schedule from the weakest coefficient, and then spends most sweeps frozen. Small QUBOs are
# scaled to about 1, so a fixed short schedule does as well.
SHORT_SCHEDULE = {"num_sweeps": 64, "beta_range": (0.3, 30.0)}
# The first and last inverse temperature for a large QUBO, times the largest energy of two set bits.
_FIRST_BETA, _LAST_BETA = 2, 100


def to_bqm(qubo: ArrayLike) -> dimod.BinaryQuadraticModel:
    """Hand a QUBO to dimod.

    Args:
        qubo: The matrix A.

    Returns:
        The model with the energy ``x^T A x`` on the variables ``0 .. bits - 1``, without zero couplings.

    Raises:
        ValueError: If A is not square, or not finite.

    Example:
        >>> float(to_bqm([[1, 2], [3, -1]]).energy([1, 1]))
        5.0
    """
    return _side_by_side(as_qubos(as_finite("The QUBO", qubo)[None]))


def _side_by_side(qubos: Floats) -> dimod.BinaryQuadraticModel:
    """One model of all the QUBOs, in which bit j of QUBO k is the variable ``k * bits + j``."""
    bits = qubos.shape[1]
    couplings = np.triu(qubos + qubos.transpose(0, 2, 1), 1)
    index, row, column = np.nonzero(couplings)
    quadratic = index * bits + row, index * bits + column, couplings[index, row, column]
    linear = qubos.diagonal(axis1=1, axis2=2).flatten()
    return dimod.BinaryQuadraticModel.from_numpy_vectors(linear, quadratic, 0, dimod.BINARY)


class CallReads(NamedTuple):
    """What one call read: ``states[qubo, read, bit]``, and further figures ``[qubo, read]``."""

    qubos: Floats
    states: States
    vectors: dict[str, NDArray]


class SamplerSolver(Solver):
    """Gives a sampler one QUBO at a time. Simulated annealing gets the whole batch at once.

    Args:
        sampler: Any ``dimod.Sampler``.
        reads: Its ``num_reads``, if it has that parameter.
        parameters: Further arguments of its ``sample`` method.
        name: What reports call it. The default is its class name.

    Attributes:
        calls: How many problems the sampler has been sent. Each spin-reversal transform is one.
        sampleset: The ``SampleSet`` of the latest call, just as the sampler gave it.
    """

    def __init__(
        self,
        sampler: dimod.Sampler,
        *,
        reads: int = DEFAULT_READS,
        parameters: Mapping[str, Any] | None = None,
        name: str | None = None,
    ) -> None:
        self.sampler, self.name = sampler, name or type(sampler).__name__
        self.reads, self.parameters = check_count("reads", reads), dict(parameters or {})
        self.calls = 0
        self.sampleset: Any = None

    def solve(
        self, qubos: ArrayLike, *, count: int = 1, mask: Mask | None = None, seed: Seed = None
    ) -> States:
        check_count("count", count)
        calls = self._calls(as_qubos(qubos), mask, np.random.default_rng(seed))
        return np.concatenate([lowest_distinct(call.qubos, call.states, count) for call in calls])

    def sample(
        self, qubos: ArrayLike, *, mask: Mask | None = None, seed: Seed = None
    ) -> list[dimod.SampleSet]:
        sets = []
        for call in self._calls(as_qubos(qubos), mask, np.random.default_rng(seed)):
            shared = {"num_occurrences": self.sampleset.record.num_occurrences, "info": self.sampleset.info}
            for index, (qubo, reads) in enumerate(zip(call.qubos, call.states, strict=True)):
                own = {name: values[index] for name, values in call.vectors.items()}
                sets.append(as_sample_set(qubo, reads, **shared, **own))
        return sets

    def qpu_calls(self, mask: Mask, batches: Iterable[int]) -> int:
        if any((each.properties or {}).get("category") in ("qpu", "hybrid") for each in nested(self.sampler)):
            return sum(batches) * self._submissions(mask, 1)
        return 0

    def _submissions(self, mask: Mask, qubos: int) -> int:
        return submissions(self.sampler, self.parameters, qubos * connected_components(mask)[0])

    def _calls(self, qubos: Floats, mask: Mask | None, rng: np.random.Generator) -> Iterator[CallReads]:
        # Independent QUBOs anneal side by side just as they do alone, for far less overhead.
        together = type(self.sampler) is SimulatedAnnealingSampler
        for group in [qubos] if together else qubos[:, None]:
            reads = self._sample(_side_by_side(_unit_scaled(group) if together else group), rng)
            self.calls += self._submissions(np.abs(group).sum(axis=0) > 0, 1)
            yield CallReads(group, reads.reshape(len(reads), len(group), -1).transpose(1, 0, 2), {})

    def _sample(self, bqm: dimod.BinaryQuadraticModel, rng: np.random.Generator, **offered: Any) -> States:
        """The reads as bits in the order of the variables. ``offered`` go to a sampler that has them."""
        offered |= {"num_reads": self.reads, "seed": int(rng.integers(2**31))}
        arguments = {key: value for key, value in offered.items() if key in (self.sampler.parameters or {})}
        check_call(self.sampler, bqm.num_variables, arguments | self.parameters)
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*'auto_scale'")  # Ocean's mock never scales, and says so.
                self.sampleset = samples = self.sampler.sample(bqm, **arguments | self.parameters)
                record = samples.record  # A remote sampler's failure shows only when its result is read.
        except Exception as error:
            raise SamplerError(
                f"The sampler ({self.name}) failed with {type(error).__name__}: {error}"
            ) from error
        position = {variable: column for column, variable in enumerate(samples.variables)}
        if not len(record) or not all(variable in position for variable in bqm.variables):
            raise SamplerError(f"The sampler ({self.name}) returned no complete sample.")
        reads = record.sample[:, [position[variable] for variable in bqm.variables]]
        return (reads > 0).astype(np.uint8)


class SimulatedAnnealing(SamplerSolver):
    """Ocean's simulated annealing, on a schedule that follows the QUBOs' size and their couplings."""

    def _calls(self, qubos: Floats, mask: Mask | None, rng: np.random.Generator) -> Iterator[CallReads]:
        self.parameters = SHORT_SCHEDULE
        if (bits := qubos.shape[1]) > EXACT_BITS:
            # The couplings set the barriers. The diagonal may be far larger, since it holds their sums.
            scaled = _unit_scaled(qubos)
            barrier = np.abs(np.triu(scaled + scaled.mT, 1)).max(axis=(1, 2)).mean() or 1
            # Two last sweeps only descend, which settles the bits whose coefficients are tiny.
            betas = np.r_[np.geomspace(_FIRST_BETA / barrier, _LAST_BETA / barrier, bits), 1e9, 1e9]
            self.parameters = {"beta_schedule_type": "custom", "beta_schedule": betas}
        return super()._calls(qubos, mask, rng)


def _unit_scaled(qubos: Floats) -> Floats:
    """One temperature schedule serves the whole batch, so its QUBOs need one scale."""
    largest = np.abs(qubos).max(axis=(1, 2), keepdims=True)
    return qubos / np.where(largest > 0, largest, 1)
