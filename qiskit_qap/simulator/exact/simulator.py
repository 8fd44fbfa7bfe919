"""The exact simulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_qap.simulator import memory
from qiskit_qap.simulator.exact.basis import Basis, Plan, Workspace
from qiskit_qap.simulator.exact.discovery import TooManyStatesError
from qiskit_qap.simulator.exact.full_basis import FullBasis
from qiskit_qap.simulator.exact.gradients import Gradients
from qiskit_qap.simulator.exact.lowering import lower
from qiskit_qap.simulator.exact.matchings import MatchingBasis, stays_among_matchings
from qiskit_qap.simulator.exact.observables import COPIES_FOR_OBSERVABLES, Observables
from qiskit_qap.simulator.exact.program import ControlledRX, Evolution, LoweredCircuit, RYLayer
from qiskit_qap.simulator.exact.reachable_basis import ReachableBasis
from qiskit_qap.simulator.exact.runner import DTYPES, Precision, Runner
from qiskit_qap.simulator.threads import thread_count
from qiskit_qap.support import Bits, Floats, Indices, Seed, check_count

# A step takes this long for each amplitude, and three times as long once the state outgrows the cache.
_SECONDS_PER_UPDATE, _CACHED_AMPLITUDES = 7e-11, 1 << 18
# A listed state costs several times as much as one of the full basis.
_FULL_STATES_PER_LISTED = 4
# Beyond this many qubits, each table of phases takes half a gigabyte or more.
_MOST_TABULATED_QUBITS = 26


class Simulator:
    """Runs a circuit exactly, for a batch of parameter values, with adjoint gradients.

    The circuit is read once, here. It may mix the layer gates with any other unitary gate, and use parameter
    expressions. Only the basis states that it can reach are followed, if those are few.

    Args:
        circuit: An unmeasured circuit.
        parameters: The order of the values in a row. The default is ``circuit.parameters``.
        precision: By default single, unless the angles are so large that they need double.
        threads: By default all cores, or ``NUMBA_NUM_THREADS``.
        device: ``"cpu"`` or ``"cuda"``.

    Raises:
        ValueError: If an instruction is not unitary, or a parameter gets no value.
        MemoryError: If the states that the circuit reaches are too many to list.

    >>> from qiskit import QuantumCircuit
    >>> from qiskit.circuit import Parameter
    >>> from qiskit_qap.circuits import ConstraintGate
    >>> circuit = QuantumCircuit(4)
    >>> _ = circuit.append(ConstraintGate(2, Parameter("beta")), range(4))
    >>> Simulator(circuit).marginals([[np.pi]]).round(5)
    array([[1., 0., 0., 1.]])
    """

    def __init__(
        self,
        circuit: QuantumCircuit,
        parameters: Sequence[Parameter] | None = None,
        *,
        precision: Precision | None = None,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        if device not in ("cpu", "cuda"):
            raise ValueError(f"device must be 'cpu' or 'cuda', not {device!r}.")
        if precision not in (None, *DTYPES):
            raise ValueError(f"precision must be 'single' or 'double', not {precision!r}.")
        parameters = list(circuit.parameters if parameters is None else parameters)
        self._parameter_count = len(parameters)
        threads = thread_count(threads)
        self._basis = basis_for(circuit, parameters, device)
        self._program = self._basis.program
        self._observables = Observables(self._basis)
        self._runner = Runner(self._basis, precision, threads)
        self._gradients = Gradients(self._runner)
        self._located: tuple[Bits, Indices] | None = None

    @property
    def basis(self) -> str:
        """``"matchings"``, ``"reachable"`` or ``"full"``."""
        return self._basis.name

    @property
    def amplitudes(self) -> int:
        """The size of one state."""
        return min(self._basis.size, 2**self._program.width)

    @property
    def seconds(self) -> float:
        """Roughly how long one row takes on one core."""
        pace = _SECONDS_PER_UPDATE * (1 if self.amplitudes <= _CACHED_AMPLITUDES else 3)
        return pace * min(self._basis.updates, 1e300)

    def states(self) -> Bits:
        """List the basis states that are followed. All others have the amplitude 0.

        Returns:
            ``[state, qubit]``.

        Raises:
            MemoryError: If the list would not fit.
        """
        self._fit_results(self.amplitudes * (16 + self._program.width), "the list of all states")
        return self._basis.bits(np.arange(self.amplitudes))

    def check_memory(self, *, gradient: bool = False) -> None:
        """Check now that a single row fits.

        Args:
            gradient: Whether it is to be differentiated too.

        Raises:
            MemoryError: If it does not.
        """
        self._runner.check_memory(gradient=gradient)

    def marginals(self, values: ArrayLike) -> Floats:
        """Compute each qubit's probability of reading 1.

        Args:
            values: ``[row, parameter]``.

        Returns:
            ``[row, qubit]``.

        Raises:
            ValueError: If the values have another shape.
            MemoryError: If a state does not fit.
        """
        operands = self._operands(values)
        plan, marginals = self._runner.plan(operands), np.empty((operands.shape[1], self._program.width))
        return self._runner.forward(
            operands, plan, lambda workspace, _: workspace.marginals(), marginals
        ).clip(max=1)

    def statevector(self, values: ArrayLike) -> NDArray[np.complex128]:
        """Compute the amplitudes of :meth:`states`, with the global phase of Qiskit's.

        Args:
            values: ``[row, parameter]``.

        Returns:
            ``[row, state]``.

        Raises:
            ValueError: If the values have another shape.
            MemoryError: If the states do not fit.
        """
        operands = self._operands(values)
        amplitudes = self._read_states(operands, np.complex128, lambda states: states)
        phases = self._program.global_phases(self._program.angles.evaluate(operands))
        amplitudes *= np.exp(1j * phases)[:, None]
        return amplitudes

    def expectations(
        self, values: ArrayLike, observables: Sequence[Any], *, chosen: ArrayLike | None = None
    ) -> Floats:
        """Compute exact expectation values.

        Args:
            values: ``[row, parameter]``.
            observables: Each a ``SparsePauliOp``, a ``SparseObservable``, a ``Pauli`` or its label.
            chosen: ``[row, k]``, if each row needs only these observables.

        Returns:
            ``[row, observable]``, or ``[row, k]``.

        Raises:
            ValueError: If an observable is not Hermitian, or has another width than the circuit.
        """
        operands = self._operands(values)
        plan = self._runner.plan(operands, copies=COPIES_FOR_OBSERVABLES)
        sums = self._observables.prepare(observables)
        wanted = np.zeros((operands.shape[1], 1), dtype=np.intp) + (
            np.arange(len(sums)) if chosen is None else np.asarray(chosen)
        )

        def read(workspace: Workspace, rows: slice) -> list[list[float]]:
            own = wanted[rows].tolist()
            needed = set(chain(*own))
            found = dict(zip(needed, workspace.expectations([sums[k] for k in needed]), strict=True))
            return [[found[k][instance] for k in numbers] for instance, numbers in enumerate(own)]

        return self._runner.forward(operands, plan, read, np.empty(wanted.shape))

    def probabilities(self, values: ArrayLike, outcomes: ArrayLike | None = None) -> Floats:
        """Compute the probability of some outcomes of the first qubits.

        Args:
            values: ``[row, parameter]``.
            outcomes: ``[outcome, qubit]``. By default all of :meth:`states`.

        Returns:
            ``[row, outcome]``.

        Raises:
            ValueError: If the values or the outcomes have another shape.
            MemoryError: If a state does not fit.
        """
        operands = self._operands(values)
        if outcomes is None:
            return self._read_states(operands, np.float64, lambda states: states.real**2 + states.imag**2)
        plan, located = self._runner.plan(operands), self._locate(outcomes)
        out = np.empty((operands.shape[1], len(located)))
        return self._runner.forward(
            operands, plan, lambda workspace, _: workspace.probabilities(located), out
        )

    def sample(self, values: ArrayLike, *, shots: int, seed: Seed = None) -> Bits:
        """Measure all qubits.

        Args:
            values: ``[row, parameter]``.
            shots: Independent measurements for each row.
            seed: For the shots.

        Returns:
            ``[row, shot, qubit]``, with qubit 0 first.

        Raises:
            ValueError: If the values have another shape.
            MemoryError: If a state or the shots do not fit.
        """
        operands = self._operands(values)
        rng, shape = np.random.default_rng(seed), (operands.shape[1], check_count("shots", shots))
        self._fit_results(prod(shape) * (32 + 2 * self._program.width), f"{prod(shape):,} shots")
        plan, thresholds = self._runner.plan(operands), np.sort(rng.random(shape), axis=1)
        drawn = np.empty(shape, dtype=np.intp)
        self._runner.forward(operands, plan, lambda workspace, rows: workspace.draw(thresholds[rows]), drawn)
        return self._basis.bits(rng.permuted(drawn, axis=1))

    def gradient(
        self,
        values: ArrayLike,
        upstream: ArrayLike,
        *,
        outcomes: ArrayLike | None = None,
        observables: Sequence[Any] | None = None,
        start: int = 0,
    ) -> Floats:
        """Differentiate a weighted sum of outputs, in one adjoint sweep.

        Many sums of few parameters are differentiated in forward mode instead, where that is faster.

        From its second call on, it starts from the final states of the call before, if that had the same
        values. Up to 128 MiB of them are kept.

        Args:
            values: ``[row, parameter]``.
            upstream: ``[row, output]``, or ``[row, k, output]`` for k sums that share a row's forward pass.
                They weigh the first qubits' marginals, or else one of these:
            outcomes: Distinct bit strings, as for :meth:`probabilities`.
            observables: As for :meth:`expectations`.
            start: Leave out the parameters before this position, which can save work.

        Returns:
            ``[row, parameter]`` or ``[row, k, parameter]``, from ``start`` on.

        Raises:
            ValueError: If a shape does not fit, or both outcomes and observables are given.
            MemoryError: If a state and its adjoint do not fit.
        """
        values = self._check(values)
        if outcomes is not None and observables is not None:
            raise ValueError("Give outcomes or observables, not both.")
        if not 0 <= start <= self._parameter_count:
            raise ValueError(f"start must be from 0 to {self._parameter_count}, not {start}.")
        if outcomes is not None or observables is not None:
            # Outcomes and observables need the list of basis states, so that must fit.
            self.check_memory()
        sums = None if observables is None else self._observables.prepare(observables)
        located = None if outcomes is None else self._locate(outcomes)
        weights = np.asarray(upstream, dtype=np.float64)
        listed = sums if located is None else located
        outputs = range(self._program.width + 1) if listed is None else [len(listed)]
        shape = weights.shape
        if len(shape) not in (2, 3) or shape[0] != len(values) or shape[-1] not in outputs or 0 in shape[:-1]:
            raise ValueError(f"upstream must have shape ({len(values)}, {outputs[-1]}), not {shape}.")
        weights = weights.reshape(len(values), prod(shape[1:-1]), shape[-1])
        found = self._gradients.of_sums(values, weights, located, sums, start)
        return found if len(shape) == 3 else found[:, 0]

    def _read_states(self, operands: Floats, dtype: Any, convert: Callable[[Any], Any]) -> NDArray[Any]:
        plan, shape = self._runner.plan(operands, copies=2), (operands.shape[1], self.amplitudes)
        self._fit_results(shape[0] * shape[1] * np.dtype(dtype).itemsize, f"{shape[0]:,} whole states")

        def read(workspace: Workspace, _: slice) -> NDArray[Any]:
            return convert(workspace.states()[:, : shape[1]])

        return self._runner.forward(operands, plan, read, np.empty(shape, dtype=dtype))

    def _fit_results(self, size: int, what: str) -> None:
        memory.check_fit(size, f"{what} of {self._program.width} qubits")

    def _operands(self, values: ArrayLike) -> Floats:
        return self._program.angles.operands(self._check(values))

    def _check(self, values: ArrayLike) -> Floats:
        array = np.asarray(values, dtype=np.float64)
        if array.ndim != 2 or not len(array) or array.shape[1] != self._parameter_count:
            raise ValueError(f"values must have shape (rows, {self._parameter_count}), not {array.shape}.")
        return array

    def _locate(self, outcomes: ArrayLike) -> Indices:
        bits = np.asarray(outcomes, dtype=bool)
        if bits.ndim != 2 or bits.shape[1] > self._program.width:
            raise ValueError(f"outcomes must have shape (count, {self._program.width}), not {bits.shape}.")
        # Training asks for the same outcomes in every step, so the last ones' positions are kept.
        if (last := self._located) is None or not np.array_equal(last[0], bits):
            last = self._located = bits.copy(), self._basis.locate(bits)
        return last[1]


def basis_for(circuit: QuantumCircuit, parameters: Sequence[Parameter], device: str) -> Basis:
    """The smallest basis on which the device can run the circuit."""
    basis = _choose_basis(lower(circuit, parameters), search=device == "cpu")
    if basis.name == "full" and circuit.num_qubits > _MOST_TABULATED_QUBITS:
        basis = FullBasis(lower(circuit, parameters, tabulate=False))
    if device == "cpu":
        return basis
    from qiskit_qap.simulator.exact.gpu_basis import GpuBasis

    return GpuBasis(basis)


def _choose_basis(program: LoweredCircuit, *, search: bool) -> Basis:
    if stays_among_matchings(program):
        return MatchingBasis(program)
    turned: set[int] = set()
    for step in program.steps:
        if isinstance(step, RYLayer):
            turned.update(step.angles)
        elif isinstance(step, ControlledRX) and not (step.ones or step.zeros or step.partners):
            turned.add(step.target)
        elif isinstance(step, Evolution):
            turned.update(qubits[0] for letters, qubits, _ in step.terms if letters in ("X", "Y"))
    most = 2**program.width // _FULL_STATES_PER_LISTED
    # A qubit that is rotated without controls usually doubles the states, so many of them rule out a search.
    if not search or 2 ** len(turned) > most:
        return FullBasis(program)
    try:
        return ReachableBasis(program, most)
    except TooManyStatesError as excess:
        full = FullBasis(program)
        if (
            excess.count <= most
            and full.workspace_bytes(Plan(1, np.float32, False, False)) > excess.needed_bytes
        ):
            what = f"the {excess.count:,} or more states that these {program.width} qubits reach"
            raise memory.refusal(what, excess.needed_bytes, excess.available_bytes) from None
        return full
