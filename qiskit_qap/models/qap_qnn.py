"""The model of Ye, Yan and Yan (ICML 2023)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_qap.circuits import ConstraintGate, EncodingGate, PerceptronGate
from qiskit_qap.models.circuit_model import CircuitModel
from qiskit_qap.problems import ProblemBatch, Traits, normalise
from qiskit_qap.problems.normalisation import normalise_gradient
from qiskit_qap.support import Floats, Seed, check_count
from transpile_passes.layers import Angle

# At 25 qubits one circuit takes a second, too long for the inner loop of a search.
_QUBITS_FOR_SOLVING = 20
_DEFAULTS = {"repeat_encoding": True, "constraint": True, "input_scale": 1.0, "normalise": False}


class QapQNN(CircuitModel):
    r"""The QAP-QNN of :term:`the paper`: blocks of encoding, constraint and perceptron layers, then pooling.

    With E for the :class:`~qiskit_qap.circuits.EncodingGate`, M for the
    :class:`~qiskit_qap.circuits.ConstraintGate` and P for the :class:`~qiskit_qap.circuits.PerceptronGate`,
    L blocks at m = 1 prepare

    .. math::

        \prod_v R_Y(\alpha) P(\phi_L, \theta_L) M(\beta_L) E \cdots
        P(\phi_1, \theta_1) M(\beta_1) E |0\rangle

    The features are the diagonal of K, then the entries u < v of its symmetric part, row by row.

    Qubit ``k*n*n + v`` is the k-th of :term:`vertex` v, and those with equal k form a slice. Slice k encodes
    ``(k + 1) * K``. The perceptron ends with a CX from each slice to the next. Pooling is an RY on every
    slice, then a controlled RY from each slice to the one before, so that slice 0 is read.

    Each block's weights are its m betas, then an RZ and an RY angle for each slice. The 2m - 1 angles of
    the pooling come last.

    Args:
        blocks: How many blocks.
        m: The qubits for each vertex.
        repeat_encoding: False encodes K in the first block only.
        constraint: False leaves out the constraint layers.
        input_scale: A factor on K.
        normalise: Encode the normalised problem, which the paper does not.
        size: The one problem size that the model takes. Training sets it.
        seed: For the starting weights.

    Raises:
        ValueError: If a count is not positive, or ``input_scale`` is 0 or not finite.

    >>> model = QapQNN(blocks=6, m=2)
    >>> len(model.weights), model.circuit(3).num_qubits
    (39, 18)
    """

    family = "qap-qnn"

    def __init__(
        self,
        blocks: int = 6,
        m: int = 1,
        *,
        repeat_encoding: bool = True,
        constraint: bool = True,
        input_scale: float = 1.0,
        normalise: bool = False,
        size: int | None = None,
        seed: Seed = 0,
    ) -> None:
        if not math.isfinite(input_scale) or not input_scale:
            raise ValueError(f"input_scale must be a finite number other than 0, not {input_scale!r}.")
        self.blocks, self.m = check_count("blocks", blocks), check_count("m", m)
        self.repeat_encoding, self.constraint = bool(repeat_encoding), bool(constraint)
        self.input_scale, self.normalise = float(input_scale), bool(normalise)
        super().__init__(
            self._build_circuit,
            self._encode_matrix,
            self.random_weights(seed),
            size=size,
            encode_gradient=self._matrix_gradient,
        )

    def __repr__(self) -> str:
        changed = (
            f", {name}={value!r}"
            for name, value in self.options.items()
            if _DEFAULTS.get(name, value) != value
        )
        return f"QapQNN(blocks={self.blocks}, m={self.m}{''.join(changed)})"

    @property
    def options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("blocks", "m", *_DEFAULTS)}

    def random_weights(self, seed: Seed = None) -> Floats:
        # The betas are small, since training from a strong constraint layer stalls.
        block = [0.1] * (self.m * self.constraint) + [1.0] * (2 * self.m)
        return np.random.default_rng(seed).normal(0, block * self.blocks + [1.0] * (2 * self.m - 1))

    def largest_size(self, traits: Traits) -> int:
        return math.isqrt(min(traits.qubits, _QUBITS_FOR_SOLVING) // self.m)

    def _encode_matrix(self, problems: ProblemBatch) -> Floats:
        if self.normalise:
            diagonal, K = normalise(problems)
        else:
            diagonal, K = problems.K.diagonal(axis1=1, axis2=2), problems.K
        u, v = np.triu_indices(problems.size**2, 1)
        return self.input_scale * np.hstack([diagonal, (K[:, u, v] + K[:, v, u]) / 2])

    def _matrix_gradient(self, problems: ProblemBatch, upstream: Floats) -> Floats:
        vertices, gradient = problems.size**2, np.zeros(problems.K.shape)
        (u, v), scaled = np.triu_indices(vertices, 1), self.input_scale * upstream
        gradient[:, u, v] = gradient[:, v, u] = scaled[:, vertices:] / 2
        if self.normalise:
            return normalise_gradient(problems, scaled[:, :vertices], gradient)
        gradient[:, range(vertices), range(vertices)] = scaled[:, :vertices]
        return gradient

    def _build_circuit(self, n: int, x: Sequence[Angle], w: Sequence[Angle]) -> QuantumCircuit:
        circuit = QuantumCircuit(n * n * self.m, name="QapQNN")
        slices = [circuit.qubits[k * n * n : (k + 1) * n * n] for k in range(self.m)]
        weights = iter(w)
        for block in range(self.blocks):
            if self.repeat_encoding or block == 0:
                for k, qubits in enumerate(slices):
                    circuit.append(EncodingGate(n, x, scale=k + 1.0), qubits, copy=False)
            for qubits in slices if self.constraint else ():
                circuit.append(ConstraintGate(n, next(weights)), qubits, copy=False)
            for qubits in slices:
                circuit.append(PerceptronGate(n, next(weights), next(weights)), qubits, copy=False)
            for controls, targets in pairwise(slices):
                circuit.cx(controls, targets)
        for qubits in slices:
            circuit.ry(next(weights), qubits)
        for controls, targets in pairwise(reversed(slices)):
            circuit.cry(next(weights), controls, targets)
        return circuit
