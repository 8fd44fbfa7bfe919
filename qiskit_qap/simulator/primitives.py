"""Qiskit's V2 primitives on the exact simulator."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from uuid import uuid4

import numpy as np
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
        return _run(_sample, coerced, self.circuits, self.seed)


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
        return _run(_estimate, [_coerce(pub, precision) for pub in pubs], self.circuits, self.seed)


class _ExactObservables(ObservablesArray):
    """An array of observables that keeps their small terms."""

    coerce_observable = staticmethod(as_observable)


def _coerce(pub: EstimatorPubLike, precision: float) -> EstimatorPub:
    """Qiskit checks the rest of the PUB, with a stand-in for the observables."""
    if not isinstance(pub, tuple | list) or len(pub) < 2 or isinstance(pub[1], ObservablesArray):
        return EstimatorPub.coerce(pub, precision)
    circuit, given, *rest = pub
    checked = EstimatorPub.coerce((circuit, "I" * getattr(circuit, "num_qubits", 1), *rest), precision)
    observables = _ExactObservables(given)
    if observables.size:
        check_width(observables, circuit.num_qubits)
    return EstimatorPub(circuit, observables, checked.parameter_values, checked.precision, validate=False)


class _FinishedJob(BasePrimitiveJob):
    """The primitives work within ``run``, so that no later edit of a circuit can reach the result."""

    def __init__(self, result: PrimitiveResult[Any]) -> None:
        super().__init__(str(uuid4()))
        self._result = result

    def result(self) -> PrimitiveResult[Any]:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE

    def done(self) -> bool:
        return True

    def running(self) -> bool:
        return False

    in_final_state = done
    cancel = cancelled = running


def _run(work: Any, pubs: list[Any], circuits: PreparedCircuits, seed: Seed) -> _FinishedJob:
    prepared = circuits.prepare([pub.circuit for pub in pubs])
    values = [
        pub.parameter_values.as_array(each.parameters).reshape(
            pub.parameter_values.size, len(each.parameters)
        )
        for pub, each in zip(pubs, prepared, strict=True)
    ]
    rng = np.random.default_rng(np.random.default_rng(seed).integers(1 << 63))
    return _FinishedJob(PrimitiveResult(work(pubs, prepared, values, rng), metadata={"version": 2}))


def _sample(
    pubs: list[SamplerPub], prepared: list[PreparedCircuit], values: list[Floats], rng: np.random.Generator
) -> list[SamplerPubResult]:
    results = []
    for pub, circuit, rows in zip(pubs, prepared, values, strict=True):
        bits = np.empty((0, pub.shots, len(circuit.qubits)), dtype=bool)
        if len(rows):
            bits = circuit.simulator.sample(rows, shots=pub.shots, seed=rng)
        arrays = {}
        for register in pub.circuit.cregs:
            sources = np.array([circuit.measured.get(clbit, -1) for clbit in register], dtype=np.intp)
            read = (bits.take(sources, axis=-1) & (sources >= 0)).reshape(
                *pub.shape, pub.shots, len(register)
            )
            arrays[register.name] = BitArray(
                np.packbits(read, axis=-1, bitorder="little")[..., ::-1].copy(), len(register)
            )
        metadata = {"shots": pub.shots, "circuit_metadata": pub.circuit.metadata}
        results.append(SamplerPubResult(DataBin(**arrays, shape=pub.shape), metadata))
    return results


def _estimate(
    pubs: list[EstimatorPub], prepared: list[PreparedCircuit], values: list[Floats], rng: np.random.Generator
) -> list[PubResult]:
    # EstimatorQNN sends a PUB for each observable. Those with the same states are simulated together.
    alike = defaultdict(list)
    for number, (circuit, rows) in enumerate(zip(prepared, values, strict=True)):
        alike[id(circuit), len(rows), rows.tobytes()].append(number)
    expectations: dict[int, Floats] = {}
    for numbers in alike.values():
        found = _expectations([pubs[k] for k in numbers], prepared[numbers[0]], values[numbers[0]])
        expectations.update(zip(numbers, found, strict=True))
    results = []
    for number, pub in enumerate(pubs):
        stds = np.full(pub.shape, float(pub.precision))
        evs = np.asarray(rng.normal(expectations[number], stds)) if pub.precision else expectations[number]
        metadata = {"target_precision": pub.precision, "circuit_metadata": pub.circuit.metadata}
        results.append(PubResult(DataBin(evs=evs, stds=stds, shape=pub.shape), metadata))
    return results


def _expectations(pubs: list[EstimatorPub], circuit: PreparedCircuit, values: Floats) -> list[Floats]:
    """Each PUB's values in its broadcast shape, from one state for each row of ``values``."""
    if not len(values):
        return [np.empty(pub.shape) for pub in pubs]
    observables: list[Any] = []
    chosen, orders = [], []
    for pub in pubs:
        rows = np.arange(len(values)).reshape(pub.parameter_values.shape)
        numbers = len(observables) + np.arange(pub.observables.size).reshape(pub.observables.shape)
        rows, numbers = np.broadcast_arrays(rows, numbers)
        # Broadcasting pairs each row with equally many observables, so sorted by row they form a table.
        orders.append(np.argsort(rows, axis=None, kind="stable"))
        chosen.append(numbers.ravel()[orders[-1]].reshape(len(values), -1))
        observables += map(circuit.observable, pub.observables.sparse_observables_array().flat)
    found = circuit.simulator.expectations(values, observables, chosen=np.hstack(chosen))
    shares = np.split(found, np.cumsum([each.shape[1] for each in chosen])[:-1], axis=1)
    return [
        share.ravel()[np.argsort(order)].reshape(pub.shape)
        for pub, share, order in zip(pubs, shares, orders, strict=True)
    ]
