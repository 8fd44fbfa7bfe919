"""Qiskit's V2 primitives on the exact simulator."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, partial
from math import prod
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray
from qiskit.circuit import QuantumCircuit
from qiskit.primitives import (
    BaseEstimatorV2,
    BasePrimitiveJob,
    BaseSamplerV2,
    BitArray,
    DataBin,
    EstimatorPubLike,
    ObservablesArray,
    PrimitiveResult,
    PubResult,
    SamplerPubLike,
    SamplerPubResult,
)
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.primitives.containers.sampler_pub import SamplerPub
from qiskit.providers import JobStatus

from qiskit_qap.simulator.exact.observables import as_observable, check_width
from qiskit_qap.simulator.prepared import PreparedCircuit, PreparedCircuits
from qiskit_qap.support import Floats, Seed, check_count


class QapSampler(BaseSamplerV2):
    """A sampler for any unitary circuit with final measurements, in place of ``StatevectorSampler``.

    It follows only the basis states that the circuit can reach, so constrained circuits may be very wide.

    Args:
        default_shots: For a PUB that gives none, if ``run`` gives none either.
        seed: A number makes each job repeatable. Within a job, all rows and PUBs get independent shots.
        threads: As for :class:`Simulator`.
        device: Likewise.

    >>> from qiskit import QuantumCircuit
    >>> from qiskit_qap.circuits import ExchangeGate
    >>> circuit = QuantumCircuit(4)
    >>> _ = circuit.x([0, 3])
    >>> _ = circuit.append(ExchangeGate(2, np.pi), circuit.qubits)
    >>> circuit.measure_all()
    >>> QapSampler(seed=0).run([circuit], shots=10).result()[0].data.meas.get_counts()
    {'0110': 10}
    """

    def __init__(
        self, *, default_shots: int = 1024, seed: Seed = None, threads: int | None = None, device: str = "cpu"
    ) -> None:
        self.default_shots, self.seed = check_count("default_shots", default_shots), seed
        self.circuits = PreparedCircuits(threads=threads, device=device)

    def run(
        self, pubs: Iterable[SamplerPubLike], *, shots: int | None = None
    ) -> BasePrimitiveJob[PrimitiveResult[SamplerPubResult], JobStatus]:
        """Sample each PUB.

        Args:
            pubs: Circuits, each with any parameter values and shots.
            shots: For the PUBs that give none.

        Returns:
            A finished job, whose results have a ``BitArray`` for each classical register.

        Raises:
            ValueError: If a circuit has an instruction that is neither unitary nor a final measurement.
            MemoryError: If a circuit reaches too many states.
        """
        coerced = [SamplerPub.coerce(pub, self.default_shots if shots is None else shots) for pub in pubs]
        if not all(pub.circuit.cregs for pub in coerced):
            warnings.warn("A circuit has no classical register, so its result is empty.", stacklevel=2)
        prepared, rng = self.circuits.prepare([pub.circuit for pub in coerced]), _generator(self.seed)
        return _job([_sample(pub, each, rng) for pub, each in zip(coerced, prepared, strict=True)])


class QapEstimator(BaseEstimatorV2):
    """An exact estimator for any unitary circuit and observable, in place of ``StatevectorEstimator``.

    It follows only the basis states that the circuit can reach, in double precision. That also holds for
    the projectors of a ``SparseObservable``, however wide they are.

    Args:
        default_precision: The standard deviation of Gaussian noise on each value. By default there is none.
        seed: For that noise. A number makes each job repeatable.
        threads: As for :class:`Simulator`.
        device: Likewise.

    >>> from qiskit import QuantumCircuit
    >>> from qiskit.circuit import Parameter
    >>> circuit = QuantumCircuit(1)
    >>> _ = circuit.ry(Parameter("a"), 0)
    >>> QapEstimator().run([(circuit, [["Z"], ["X"]], [[0.0], [1.0]])]).result()[0].data.evs.round(2)
    array([[1.  , 0.54],
           [0.  , 0.84]])
    """

    def __init__(
        self,
        *,
        default_precision: float = 0.0,
        seed: Seed = None,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.default_precision, self.seed = default_precision, seed
        self.circuits = PreparedCircuits(precision="double", threads=threads, device=device)

    def run(
        self, pubs: Iterable[EstimatorPubLike], *, precision: float | None = None
    ) -> BasePrimitiveJob[PrimitiveResult[PubResult], JobStatus]:
        """Estimate each PUB.

        Args:
            pubs: Circuits, each with its observables, and any parameter values and precision.
            precision: For the PUBs that give none.

        Returns:
            A finished job, whose results have ``evs``, and in ``stds`` the precision.

        Raises:
            ValueError: If an instruction is not unitary, or an observable is not Hermitian.
            MemoryError: If a circuit reaches too many states.
        """
        precision = self.default_precision if precision is None else precision
        coerced = [_coerce(pub, precision) for pub in pubs]
        # EstimatorQNN sends a PUB for each observable. Those with the same states are simulated together.
        alike = defaultdict(list)
        for number, circuit in enumerate(self.circuits.prepare([pub.circuit for pub in coerced])):
            values = coerced[number].values
            alike[circuit, values.shape, values.tobytes()].append(number)
        found: dict[int, Floats] = {}
        for (circuit, *_), numbers in alike.items():
            found.update(zip(numbers, _expectations([coerced[k] for k in numbers], circuit), strict=True))
        results, rng = [], cache(partial(_generator, self.seed))
        for number, pub in enumerate(coerced):
            stds = np.full(found[number].shape, float(pub.precision))
            evs = np.asarray(rng().normal(found[number], stds)) if pub.precision else found[number]
            metadata = {"target_precision": pub.precision, "circuit_metadata": pub.circuit.metadata}
            results.append(PubResult(DataBin(evs=evs, stds=stds, shape=stds.shape), metadata))
        return _job(results)


class _ExactObservables(ObservablesArray):
    """An array of observables that keeps their small terms."""

    coerce_observable = staticmethod(as_observable)


class _Pub(NamedTuple):
    """An estimator's PUB as plain arrays. The last axis of ``values`` follows ``circuit.parameters``."""

    circuit: QuantumCircuit
    observables: NDArray[np.object_]
    values: Floats
    precision: float


def _coerce(pub: EstimatorPubLike, precision: float) -> _Pub:
    if isinstance(pub, tuple | list) and len(pub) > 1:
        circuit, given, *rest = pub
        observables = given if isinstance(given, ObservablesArray) else _ExactObservables(given)
        match circuit, rest, precision:
            # Qiskit's own checks go through the parameters' names, which takes longer than a small circuit.
            case QuantumCircuit(), [np.ndarray() | list() as values], float() | int() if (
                precision >= 0 and np.shape(values)[-1:] == (circuit.num_parameters,)
            ):
                return _checked(circuit, observables, np.asarray(values, dtype=float), precision)
        pub = EstimatorPub.coerce((circuit, "I" * getattr(circuit, "num_qubits", 1), *rest), precision)
    else:
        pub = EstimatorPub.coerce(pub, precision)
        observables = pub.observables
    return _checked(
        pub.circuit, observables, pub.parameter_values.as_array(pub.circuit.parameters), pub.precision
    )


def _checked(
    circuit: QuantumCircuit, observables: ObservablesArray, values: Floats, precision: float
) -> _Pub:
    if observables.size:
        check_width(observables, circuit.num_qubits)
    return _Pub(circuit, observables.sparse_observables_array(), values, precision)


class FinishedJob(BasePrimitiveJob):
    """The primitives work within ``run``, so that no later edit of a circuit can reach the result."""

    def __init__(self, result: Any) -> None:
        super().__init__(str(uuid4()))
        self._result = result

    def result(self) -> Any:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE

    def done(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    in_final_state = done
    cancel = cancelled = running


def _job(results: list[Any]) -> FinishedJob:
    return FinishedJob(PrimitiveResult(results, metadata={"version": 2}))


def _generator(seed: Seed) -> np.random.Generator:
    return np.random.default_rng(np.random.default_rng(seed).integers(1 << 63))


def _rows(values: Floats) -> Floats:
    return values.reshape(prod(values.shape[:-1]), values.shape[-1])


def _sample(pub: SamplerPub, circuit: PreparedCircuit, rng: np.random.Generator) -> SamplerPubResult:
    rows = _rows(pub.parameter_values.as_array(circuit.parameters))
    bits = np.empty((0, pub.shots, len(circuit.qubits)), dtype=bool)
    if len(rows):
        bits = circuit.simulator.sample(rows, shots=pub.shots, seed=rng)
    arrays = {}
    for register in pub.circuit.cregs:
        sources = np.array([circuit.measured.get(clbit, -1) for clbit in register], dtype=np.intp)
        read = (bits.take(sources, axis=-1) & (sources >= 0)).reshape(*pub.shape, pub.shots, len(register))
        arrays[register.name] = BitArray(
            np.packbits(read, axis=-1, bitorder="little")[..., ::-1].copy(), len(register)
        )
    metadata = {"shots": pub.shots, "circuit_metadata": pub.circuit.metadata}
    return SamplerPubResult(DataBin(**arrays, shape=pub.shape), metadata)


def _expectations(pubs: list[_Pub], circuit: PreparedCircuit) -> list[Floats]:
    """Each PUB's values in its broadcast shape, from one state for each row of the values that they share."""
    values, observables, keys = _rows(pubs[0].values), list[Any](), []
    count = sum(pub.observables.size for pub in pubs)
    rows = np.arange(len(values)).reshape(pubs[0].values.shape[:-1])
    for pub in pubs:
        numbers = len(observables) + np.arange(pub.observables.size).reshape(pub.observables.shape)
        # An entry of the result is known by its row and its observable's number, which form one key.
        keys.append(rows * count + numbers)
        observables += map(circuit.observable, pub.observables.flat)
    listed = np.sort(np.concatenate(keys, axis=None))
    found = np.empty(0)
    if len(listed):
        # Broadcasting pairs each row with equally many observables, so sorted by row they form a table.
        found = circuit.simulator.expectations(
            values, observables, chosen=listed.reshape(len(values), -1) % count
        )
    return [np.asarray(found.take(listed.searchsorted(each))) for each in keys]
