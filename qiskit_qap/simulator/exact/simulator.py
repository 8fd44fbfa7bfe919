"""The exact simulator."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numba
import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import Parameter, QuantumCircuit

from qiskit_qap.simulator.exact.basis import Basis, Plan, Workspace
from qiskit_qap.simulator.exact.full import FullBasis
from qiskit_qap.simulator.exact.lowering import lower
from qiskit_qap.simulator.exact.matchings import MatchingBasis, stays_among_matchings
from qiskit_qap.simulator.memory import workspaces_that_fit
from qiskit_qap.simulator.threads import run_together
from qiskit_qap.support import Bits, Floats, Seed, check_count

Precision = Literal["single", "double"]

_CORES: int = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
_DTYPES: dict[str, type[np.floating[Any]]] = {"single": np.float32, "double": np.float64}
# Single precision holds a larger angle too coarsely for marginals within 1e-5.
_LARGEST_SINGLE_ANGLE = 64.0
# A step takes this long for each amplitude, and three times as long once the state outgrows the cache.
_SECONDS_PER_UPDATE, _CACHED_AMPLITUDES = 7e-11, 1 << 18


class Simulator:
    """Runs a circuit exactly, for a batch of parameter values, with adjoint gradients.

    The circuit is read once, here. It may mix the layer gates with any other unitary gate, and use parameter
    expressions. A circuit of constraint layers and diagonal gates runs on the partial matchings alone.

    Args:
        circuit: An unmeasured circuit.
        parameters: The order of the values in a row. The default is ``circuit.parameters``.
        precision: By default single, unless the angles are so large that they need double.
        threads: By default all cores, or ``NUMBA_NUM_THREADS``.
        device: ``"cpu"`` or ``"cuda"``.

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
        if precision not in (None, *_DTYPES):
            raise ValueError(f"precision must be 'single' or 'double', not {precision!r}.")
        parameters = list(circuit.parameters if parameters is None else parameters)
        self._parameter_count = len(parameters)
        self._precision = precision
        self._threads = _CORES if threads is None else check_count("threads", threads)
        self._program = lower(circuit, parameters)
        basis = MatchingBasis if stays_among_matchings(self._program) else FullBasis
        self._basis: Basis = basis(self._program)
        if device == "cuda":
            from qiskit_qap.simulator.exact.gpu import GpuBasis

            self._basis = GpuBasis(self._basis)

    @property
    def basis(self) -> str:
        """``"matchings"`` or ``"full"``."""
        return self._basis.name

    @property
    def amplitudes(self) -> int:
        """The size of one state."""
        return self._basis.size

    @property
    def seconds(self) -> float:
        """Roughly how long one row takes on one core."""
        pace = _SECONDS_PER_UPDATE * (1 if self.amplitudes <= _CACHED_AMPLITUDES else 3)
        return pace * self.amplitudes * len(self._program.steps)

    def states(self) -> Bits:
        """``[state, qubit]``: the basis states that the circuit can reach."""
        return self._basis.bits(np.arange(self.amplitudes))

    def check_memory(self, *, gradient: bool = False) -> None:
        """Raise ``MemoryError`` now if a single row, with its ``gradient``, would not fit."""
        self._fit(
            Plan(self._basis.instances_at_once(1), _DTYPES[self._precision or "single"], gradient, gradient),
            1,
        )

    def marginals(self, values: ArrayLike) -> Floats:
        """``[row, qubit]``: the probability of reading 1, for ``values[row, parameter]``."""
        operands = self._program.angles.operands(self._check(values))
        marginals = np.empty((operands.shape[1], self._program.width))

        def read(workspace: Workspace, rows: slice) -> None:
            marginals[rows] = workspace.marginals()

        self._run(operands, self._plan(operands), read)
        return marginals.clip(max=1)

    def probabilities(self, values: ArrayLike, outcomes: ArrayLike) -> Floats:
        """``[row, outcome]``: the probability that the first qubits read ``outcomes[outcome, qubit]``."""
        operands = self._program.angles.operands(self._check(values))
        plan = self._plan(operands)
        located = self._basis.locate(self._check_outcomes(outcomes))
        probabilities = np.empty((operands.shape[1], len(located)))

        def read(workspace: Workspace, rows: slice) -> None:
            probabilities[rows] = workspace.probabilities(located)

        self._run(operands, plan, read)
        return probabilities

    def sample(self, values: ArrayLike, *, shots: int, seed: Seed = None) -> Bits:
        """``[row, shot, qubit]``: independent measurements of all qubits."""
        operands = self._program.angles.operands(self._check(values))
        rng = np.random.default_rng(seed)
        thresholds = np.sort(rng.random((operands.shape[1], check_count("shots", shots))), axis=1)
        drawn = np.empty(thresholds.shape, dtype=np.intp)

        def read(workspace: Workspace, rows: slice) -> None:
            drawn[rows] = workspace.draw(thresholds[rows])

        self._run(operands, self._plan(operands), read)
        return self._basis.bits(rng.permuted(drawn, axis=1))

    def gradient(
        self, values: ArrayLike, upstream: ArrayLike, *, outcomes: ArrayLike | None = None, start: int = 0
    ) -> Floats:
        """``[row, parameter]``: the gradient of a weighted sum of outputs, from one adjoint sweep.

        Args:
            values: ``[row, parameter]``.
            upstream: ``[row, output]``, the weights of the first qubits' marginals, or of ``outcomes``.
            outcomes: Distinct bit strings, as for :meth:`probabilities`.
            start: Leave out the parameters before this position, which can save work.
        """
        values, angles = self._check(values), self._program.angles
        operands = angles.operands(values)
        plan = self._plan(operands, adjoint=True, start=start)
        located = None if outcomes is None else self._basis.locate(self._check_outcomes(outcomes))
        weights = np.asarray(upstream, dtype=np.float64)
        outputs = range(self._program.width + 1) if located is None else [len(located)]
        if weights.ndim != 2 or len(weights) != len(values) or weights.shape[1] not in outputs:
            raise ValueError(f"upstream must have shape ({len(values)}, {outputs[-1]}), not {weights.shape}.")
        slopes = np.empty(operands.shape)

        def differentiate(workspace: Workspace, rows: slice) -> None:
            if located is None:
                workspace.observe_marginals(weights[rows])
            else:
                workspace.observe_outcomes(located, weights[rows])
            slopes[:, rows] = angles.operand_slopes(operands[:, rows], workspace.unwind())

        self._run(operands, plan, differentiate)
        return angles.parameter_slopes(values, slopes)[:, start:]

    def _check(self, values: ArrayLike) -> Floats:
        array = np.asarray(values, dtype=np.float64)
        if array.ndim != 2 or not len(array) or array.shape[1] != self._parameter_count:
            raise ValueError(f"values must have shape (rows, {self._parameter_count}), not {array.shape}.")
        return array

    def _check_outcomes(self, outcomes: ArrayLike) -> Bits:
        bits = np.asarray(outcomes, dtype=bool)
        if bits.ndim != 2 or bits.shape[1] > self._program.width:
            raise ValueError(f"outcomes must have shape (count, {self._program.width}), not {bits.shape}.")
        return bits

    def _plan(self, operands: Floats, *, adjoint: bool = False, start: int = 0) -> Plan:
        large = self._precision is None and self._program.largest_angle(operands) > _LARGEST_SINGLE_ANGLE
        plan = Plan(
            instances=self._basis.instances_at_once(operands.shape[1]),
            dtype=_DTYPES[self._precision or ("double" if large else "single")],
            adjoint=adjoint,
            table_slopes=adjoint and start <= self._program.last_parameter_in_tables,
        )
        self._fit(plan, 1)
        return plan

    def _fit(self, plan: Plan, workspaces: int) -> int:
        basis, what = self._basis, f"{self._program.width} qubits on the {self.basis} basis"
        each, shared = basis.workspace_bytes(plan), basis.shared_bytes()
        return workspaces_that_fit(workspaces, each, shared, basis.available_bytes, what)

    def _run(self, operands: Floats, plan: Plan, visit: Callable[[Workspace, slice], None]) -> None:
        """Evolve all rows, a few at a time, and let ``visit`` read each group's final state."""
        batch = operands.shape[1]
        groups = [slice(first, first + plan.instances) for first in range(0, batch, plan.instances)]
        workers, within_state = self._basis.split(self._threads, len(groups), plan)
        workers = self._fit(plan, workers)
        workspaces = [self._basis.workspace(plan, within_state) for _ in range(workers)]
        pending = iter(groups)

        def work(worker: int) -> None:
            try:
                for rows in pending:
                    workspaces[worker].evolve(self._program.angles.evaluate(operands[:, rows]))
                    visit(workspaces[worker], rows)
            finally:
                # After an error or Ctrl-C, the other threads find nothing left to do.
                groups.clear()

        run_together(work, workers)
