"""A model is a way to build a circuit, a way to encode problems, and weights."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from qiskit.circuit import ParameterVector, QuantumCircuit

from qiskit_qap.circuits.ansatz import Ansatz
from qiskit_qap.circuits.readout import Readout
from qiskit_qap.models.proposer import CircuitProposer
from qiskit_qap.problems import QAP, ProblemBatch, Problems, Proposals, Traits, random_problems, stack
from qiskit_qap.problems.checks import as_array
from qiskit_qap.runtime import Executor
from qiskit_qap.support import Floats, Seed, check_count, read_record, write_record
from transpile_passes.layers import Angle

if TYPE_CHECKING:
    from qiskit.primitives import BitArray
    from qiskit.providers import BackendV2

FORMAT = ("model", 1)
# A circuit of unknown structure may need all 2^(n*n) amplitudes, and at n = 5 it then takes a second.
_LARGEST_DENSE_SIZE = 4

Build = Callable[[int, Sequence[Angle], Sequence[Angle]], QuantumCircuit]
Encode = Callable[[ProblemBatch], ArrayLike]
EncodeGradient = Callable[[ProblemBatch, Floats], Floats]


class CircuitModel:
    """An ansatz of your own, which trains, compiles and solves as the built-in models do.

    A model serves as a :term:`proposer` on the built-in simulator. :meth:`on` gives one for a backend.

    Args:
        build: ``build(n, x, w)`` returns an unmeasured circuit on at least n*n qubits. Qubit ``a*n + i``
            tells whether item i goes to place a. The features ``x`` and the weights ``w`` are sequences of
            parameters or of numbers.
        encode: ``encode(problems)`` returns the features ``[problem, feature]``. It gets a sequence of
            problems of one size, whose ``.K`` holds all their matrices.
        weights: The starting weights.
        size: The one problem size that the model takes. By default it takes any until it is trained.
        encode_gradient: ``encode_gradient(problems, upstream)`` returns the gradient over their K of
            ``sum(upstream * features)``, for ``QapLayer``. By default central differences give it.

    Attributes:
        sense: That of the problems that it was trained on. One of the other sense is encoded as -K.

    >>> from qiskit_qap.circuits import ConstraintGate
    >>> def build(n, x, w):
    ...     circuit = QuantumCircuit(n * n)
    ...     circuit.append(ConstraintGate(n, w[0], w=w[1], h=x), circuit.qubits)
    ...     return circuit
    >>> model = CircuitModel(build, lambda problems: [p.K.diagonal() for p in problems], [0.0, np.pi])
    >>> model.marginals([QAP(np.diag([0, 1, 1, 0]))]).round(3).tolist()
    [[[0.0, 1.0], [1.0, 0.0]]]
    """

    #: The name in model files and on the command line.
    family = "custom"
    #: Whether one set of weights serves every size and both senses, whatever it was trained on.
    is_universal = False
    #: What ``fit`` minimises when it gets no labels.
    default_loss: Literal["supervised", "label-free", "miss"] = "supervised"
    #: How its qubits are read, given the size.
    readout: Callable[[int], Readout] = Readout
    #: A model itself runs on the built-in simulator.
    backend: BackendV2 | None = None
    #: Those of the built-in simulator.
    traits = Traits()

    def __init__(
        self,
        build: Build,
        encode: Encode,
        weights: ArrayLike,
        *,
        size: int | None = None,
        encode_gradient: EncodeGradient | None = None,
    ) -> None:
        self._build, self._encode, self._encode_gradient = build, encode, encode_gradient
        self._weights = np.zeros(np.size(weights))
        self.weights = weights
        self.size = None if size is None else check_count("size", size)
        self.sense: str | None = None
        self._ansatzes: dict[int, Ansatz] = {}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.options.items())})"

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = vars(self) | {"_ansatzes": {}}
        state.pop("_on_simulator", None)
        return state

    @cached_property
    def _on_simulator(self) -> CircuitProposer:
        return CircuitProposer(self, None)

    @property
    def name(self) -> str:
        """What a result reports as its method."""
        return self._on_simulator.name

    @property
    def sizes(self) -> range:
        """The problem sizes that ``solve`` may give it on the built-in simulator."""
        return self._on_simulator.sizes

    def executor(self, n: int) -> Executor:
        """As :meth:`CircuitProposer.executor`, on the built-in simulator.

        Args:
            n: The problem size.

        Returns:
            What runs the model's circuit.
        """
        return self._on_simulator.executor(n)

    def marginals(self, problems: Problems) -> Floats:
        """Find the exact :term:`marginals` on the built-in simulator.

        Args:
            problems: Problems of one size.

        Returns:
            ``[problem, item, place]``.
        """
        return self._on_simulator.marginals(problems)

    def propose(self, problems: Problems, *, shots: int, seed: Seed = None) -> Proposals:
        """Measure each problem's circuit on the built-in simulator, and decode the shots.

        Args:
            problems: Problems of one size.
            shots: For each problem.
            seed: For the shots, and for ties in their repair.

        Returns:
            An assignment for each shot, and whether it is kept.
        """
        return self._on_simulator.propose(problems, shots=shots, seed=seed)

    def decode_marginals(
        self, problems: Problems, *, shots: int | None = None, seed: Seed = None
    ) -> Proposals:
        """As :meth:`CircuitProposer.decode_marginals`, on the built-in simulator.

        Args:
            problems: Problems of one size.
            shots: Estimate the marginals from so many. By default they are exact.
            seed: For the shots.

        Returns:
            One assignment for each problem.
        """
        return self._on_simulator.decode_marginals(problems, shots=shots, seed=seed)

    @property
    def weights(self) -> Floats:
        """A flat array. Assign to it to replace the weights, for instance by a connector's."""
        return self._weights

    @weights.setter
    def weights(self, weights: ArrayLike) -> None:
        detached = weights.detach().cpu().numpy() if hasattr(weights, "detach") else weights
        array = np.array(as_array("weights", detached), dtype=np.float64)
        if array.shape != self._weights.shape:
            raise ValueError(f"The model has {len(self._weights)} weights, but got the shape {array.shape}.")
        if not np.isfinite(array).all():
            raise ValueError("A weight is NaN or infinite.")
        self._weights = array

    @property
    def options(self) -> dict[str, Any]:
        """The constructor's arguments that a model file keeps."""
        return {}

    def random_weights(self, seed: Seed = None) -> Floats:
        """Draw the weights at which a restart of training begins. A built-in model draws near its untrained
        ones, and any other near its present ones.

        Args:
            seed: For the draw.

        Returns:
            ``[weight]``.
        """
        return self.weights + np.random.default_rng(seed).normal(0, 0.5, len(self.weights))

    def weights_for(self, problems: Problems, seed: Seed = None) -> Floats:
        """Choose the weights with which the model answers.

        Args:
            problems: Problems of one size.
            seed: For a model that tunes its weights for each problem.

        Returns:
            Its own weights, or ``[problem, weight]`` if it tunes.
        """
        return self.weights

    def encode(self, problems: Problems) -> Floats:
        """Turn problems into the circuit's inputs.

        Args:
            problems: Problems of one size.

        Returns:
            ``[problem, feature]``.

        Raises:
            ValueError: If the model does not take this size, or your ``encode`` returns another shape.
        """
        batch = self._in_own_sense(stack(problems))
        features = np.asarray(self._encode(batch), dtype=np.float64)
        if features.ndim != 2 or len(features) != len(batch):
            raise ValueError(f"encode must return the shape ({len(batch)}, features), not {features.shape}.")
        return features

    def encode_gradient(self, problems: Problems, upstream: Floats) -> Floats:
        """The gradient over K of ``sum(upstream * encode(problems))``.

        Args:
            problems: Problems of one size.
            upstream: ``[problem, feature]``.

        Returns:
            ``[problem, n*n, n*n]``. It is 0 at forbidden entries and at softened penalties.
        """
        batch = stack(problems)
        # A subclass that overrides `encode` no longer computes what the given gradient belongs to.
        if self._encode_gradient is None or type(self).encode is not CircuitModel.encode:
            gradient = _central_differences(self.encode, batch, upstream)
        else:
            own = self._in_own_sense(batch)
            gradient = self._encode_gradient(own, upstream) * (own.signs * batch.signs)[:, None, None]
        return gradient * np.isclose(batch.K, batch.true_K, rtol=1e-12, atol=0)

    def ansatz(self, n: int) -> Ansatz:
        """Describe the circuit for an :class:`~qiskit_qap.runtime.Executor`.

        Args:
            n: The problem size.

        Returns:
            The circuit with its inputs and weights, in their order. It is shared, so do not change it.

        Raises:
            ValueError: If the model does not take this size.
        """
        self._check_size(check_count("n", n))
        if n not in self._ansatzes:
            features = self.encode(random_problems("matching", n, 1, seed=0)).shape[1]
            x, w = tuple(ParameterVector("x", features)), tuple(ParameterVector("w", len(self.weights)))
            self._ansatzes[n] = Ansatz(self._checked_circuit(n, x, w), x, w, self.readout(n))
        return self._ansatzes[n]

    def circuit(self, n: int) -> QuantumCircuit:
        """Build the parameterised circuit.

        Args:
            n: The problem size.

        Returns:
            An unmeasured circuit. Its parameters are the weights ``w[k]`` and the features ``x[k]``, in that
            order, as far as it uses them.

        Raises:
            ValueError: If the model does not take this size.
        """
        return self.ansatz(n).circuit.copy()

    def bind(self, problem: QAP, *, seed: Seed = None) -> QuantumCircuit:
        """Build the circuit for one problem.

        Args:
            problem: Of a size that the model takes.
            seed: For a model that tunes its weights for each problem.

        Returns:
            An unmeasured circuit with numbers for all its parameters. :meth:`decode` reads its shots.

        Raises:
            ValueError: If the model does not take this size.
        """
        features, weights = self.encode([problem])[0], self.weights_for(problem, seed).ravel()
        # Building anew is far quicker than assigning thousands of parameters.
        return self._checked_circuit(problem.size, features.tolist(), weights.tolist())

    def on(self, backend: BackendV2 | None, **options: Any) -> CircuitProposer:
        """Put the model on a backend.

        Args:
            backend: A Qiskit backend, or ``None`` for the built-in simulator.
            **options: The :class:`~qiskit_qap.runtime.options.Options`, and a ``seed``.

        Returns:
            A :term:`proposer` that follows the model's weights.
        """
        return CircuitProposer(self, backend, **options)

    def decode(self, problem: QAP, bits: BitArray | Mapping[str, int], *, seed: Seed = None) -> Proposals:
        """Assignments from a job that you ran yourself, on the measured circuit ``model.bind(problem)``.

        Args:
            problem: The problem that was bound.
            bits: Its counts or its ``BitArray``. Any flags come after the qubits, as the compiler adds them.
            seed: For ties in the repair of a shot.

        Returns:
            The proposals for one problem, with a row for each shot.

        Raises:
            ValueError: If the bits are not those of this model's circuit for the problem's size.
        """
        ansatz, features = self.ansatz(problem.size), self.encode([problem])
        shots = ansatz.readout.read(bits, ansatz.circuit.num_qubits)[None]
        decoded = ansatz.readout.decode(shots, features, seed, repair=False)
        return Proposals(*decoded, 1, shots.shape[1], shots, flags_agree=ansatz.readout.flags_agree(shots))

    def largest_size(self, traits: Traits) -> int:
        """Advise ``solve`` on the size of its sub-problems.

        Args:
            traits: Those of the backend.

        Returns:
            The largest size that is worth running there.
        """
        return min(math.isqrt(traits.qubits), _LARGEST_DENSE_SIZE)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file. It holds no code, so ``load_model`` needs an ansatz of your own again.

        Args:
            path: The JSON file, which is written whole or not at all.

        Raises:
            OSError: If it cannot be written.
        """
        fields = {"family": self.family, "options": self.options, "size": self.size, "sense": self.sense}
        write_record(path, *FORMAT, {**fields, "weights": self.weights.tolist()})

    @classmethod
    def _shipped(cls, name: str) -> Self:
        record = read_record(Path(__file__).parent / "pretrained" / f"{name}.json", *FORMAT)
        model = cls(**record["options"])
        model.weights = record["weights"]
        return model

    @property
    def circuits_per_problem(self) -> int:
        """The circuits that it takes to answer one problem, those of any tuning included."""
        return 1

    def name_on(self, backend: str) -> str:
        """What a result reports as its method, given the backend's name.

        :meta private:
        """
        return f"{self!r} on {backend}"

    def _in_own_sense(self, batch: ProblemBatch) -> ProblemBatch:
        """The batch, with K negated for each problem of the other sense than the model was trained on."""
        self._check_size(batch.size)
        sign = 1.0 if self.sense == "max" else -1.0
        if self.sense and np.any(batch.signs != sign):
            return ProblemBatch(batch.K * (batch.signs * sign)[:, None, None], np.full(len(batch), sign))
        return batch

    def _check_size(self, n: int) -> None:
        if self.size not in (None, n):
            raise ValueError(
                f"This model is for problems of size {self.size}, not {n}. Train one for size {n}, "
                f"or set model.size = None to try these weights anyway."
            )

    def _checked_circuit(self, n: int, x: Sequence[Angle], w: Sequence[Angle]) -> QuantumCircuit:
        circuit = self._build(n, x, w)
        if not isinstance(circuit, QuantumCircuit):
            raise ValueError(f"build must return a QuantumCircuit, not {type(circuit).__name__}.")
        self.readout(n).check_circuit(circuit)
        return circuit


def _central_differences(
    encode: Callable[[ProblemBatch], Floats], batch: ProblemBatch, upstream: Floats
) -> Floats:
    """The gradient over K of ``sum(upstream * encode(batch))``. Each call of ``encode`` probes a row of K."""
    gradient, side = np.empty(batch.K.shape), batch.K.shape[1]
    for problem, row in np.ndindex(len(batch), side):
        step = 1e-6 * (np.abs(batch.K[problem]).max() or 1)
        probes = np.tile(batch.K[problem], (2 * side, 1, 1))
        probes[:, row] += step * np.vstack([np.eye(side), -np.eye(side)])
        ahead, behind = np.split(encode(ProblemBatch(probes, np.full(2 * side, batch.signs[problem]))), 2)
        gradient[problem, row] = (ahead - behind) @ upstream[problem] / (2 * step)
    return gradient
