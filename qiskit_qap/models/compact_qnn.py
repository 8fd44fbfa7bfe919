"""The model for noisy devices, which runs a problem of size n on (n-1)^2 qubits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import accumulate, pairwise
from math import isqrt
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_qap.circuits import ConstraintGate, CostGate
from qiskit_qap.circuits.compact_readout import CompactReadout, block_side
from qiskit_qap.models.circuit_model import CircuitModel
from qiskit_qap.models.compact_encoding import compact_gradient, corner_layout, encode_compactly
from qiskit_qap.problems import Traits
from qiskit_qap.support import Floats, Seed, check_count
from transpile_passes.layers import Angle

# Training lists all n! permutations, which are too many beyond this size.
_LARGEST = 8
# Beyond this size, today's gate errors leave next to no shot intact.
_LARGEST_WITH_GATE_NOISE = 6


class CompactQNN(CircuitModel):
    r"""A shallow circuit for noisy devices, on (n-1)^2 qubits. Every shot decodes to an assignment.

    A warm start numbers the items and places so that the Hungarian method's answer on the normalised h is the
    identity, with the least certain pairs last. The last pair gets no qubits, since the others fix it. The
    first block is a constraint layer on all qubits. Each later one is a cost layer, then a constraint layer
    that turns only the ``corner`` of the last items and places. So it needs only the couplings that touch it.

    With M for the :class:`~qiskit_qap.circuits.ConstraintGate` by the angles :math:`\theta_v`, and C for the
    :class:`~qiskit_qap.circuits.CostGate` with the fields :math:`\phi_v` and :math:`\gamma` times W's
    objective, L blocks prepare

    .. math:: M(\theta^L) C(\gamma^L, \phi^L) \cdots C(\gamma^2, \phi^2) M(\theta^1) |0\rangle

    Qubit ``a*(n-1) + i`` is item i at place a in the new numbering, so read shots with ``decode``.

    The features are f, the coefficients of h's objective on the qubits; h itself on the qubits; the
    coefficients of W's objective on the corner's qubits and on their couplings, scaled to one strength; and
    the new numbers of the places and of the items. The circuit uses all but those numbers.

    Each size has weights of its own, the smallest first. An angle or a field of qubit v has three, as
    ``a + b f_v + c h_v``. A size lists the first block's angles, then for each later block gamma, the
    corner's fields and its angles.

    Args:
        blocks: The constraint layers.
        corner: How many items, and places, the later blocks turn. With ``largest - 1`` they turn all.
        largest: The largest size that it has weights for, from 2 to 8.

    Raises:
        ValueError: If an argument is out of range.

    >>> CompactQNN.pretrained().circuit(5).num_qubits
    16
    """

    family = "compact-qnn"
    default_loss = "miss"
    readout = CompactReadout

    def __init__(self, blocks: int = 2, *, corner: int = 3, largest: int = 6) -> None:
        self.blocks, self.corner = check_count("blocks", blocks), check_count("corner", corner)
        self.largest = check_count("largest", largest, minimum=2)
        if largest > _LARGEST:
            raise ValueError(f"largest must be at most {_LARGEST}, not {largest}.")
        starts = [_starting_weights(n, self.blocks, self.corner) for n in range(2, largest + 1)]
        sections = [slice(*ends) for ends in pairwise(accumulate(map(len, starts), initial=0))]
        build = partial(_build, corner=self.corner, sections=sections)
        encode, gradient = (
            partial(each, corner=self.corner) for each in (encode_compactly, compact_gradient)
        )
        super().__init__(build, encode, np.concatenate(starts), encode_gradient=gradient)

    @classmethod
    def pretrained(cls) -> CompactQNN:
        """The shipped model, which ``solve`` uses on every backend with gate noise.

        Returns:
            A new model with weights for the sizes up to 6.
        """
        return cls._shipped("compact")

    @property
    def options(self) -> dict[str, Any]:
        return {"blocks": self.blocks, "corner": self.corner, "largest": self.largest}

    def random_weights(self, seed: Seed = None) -> Floats:
        return np.random.default_rng(seed).normal(CompactQNN(**self.options).weights, 0.2)

    def largest_size(self, traits: Traits) -> int:
        if traits.gate_noise:
            # With the flags that help to repair a shot, size n takes n*n - 1 qubits.
            return min(isqrt(traits.sparse_qubits + 1), _LARGEST_WITH_GATE_NOISE, self.largest)
        return min(isqrt(traits.sparse_qubits) + 1, self.largest)

    def _check_size(self, n: int) -> None:
        super()._check_size(n)
        if n > self.largest:
            raise ValueError(
                f"This model has weights for sizes up to {self.largest}, not {n}. solve cuts a larger "
                f"problem into pieces, and CompactQNN(largest=...) can be trained for sizes up to {_LARGEST}."
            )


def _starting_weights(n: int, blocks: int, corner: int) -> Floats:
    """Roughly what training finds: the first block draws by h, and the others lean towards the objective."""
    qubits = corner_layout(n, corner)[0]
    weights = [np.tile([1.2, 0.2, 1.0], len(qubits))]
    for block in range(1, blocks):
        field, angle = [1.4 / block**2, -0.75, 0.0], [1.0 / block**0.5, 0.0, 0.0]
        weights += [np.array([-0.5]), np.tile(field, qubits.sum()), np.tile(angle, qubits.sum())]
    return np.concatenate(weights)


def _build(
    n: int, x: Sequence[Angle], w: Sequence[Angle], *, corner: int, sections: Sequence[slice]
) -> QuantumCircuit:
    m, (turned, coupled) = block_side(n), corner_layout(n, corner)
    features, w = iter(x[2 * m * m :]), w[sections[m - 1]]
    # Whatever lies outside the corner gets the number 0, for which the compiler emits no gate.
    linear = [next(features) if wanted else 0.0 for wanted in turned]
    couplings = [next(features) if wanted else 0.0 for wanted in coupled]
    weights = iter(w)

    def learned(qubits: Iterable[bool]) -> list[Angle]:
        """``a + b f_v + c h_v`` with the next three weights for each qubit v that is marked, or else 0."""
        return [
            next(weights) + next(weights) * x[v] + next(weights) * x[m * m + v] if wanted else 0.0
            for v, wanted in enumerate(qubits)
        ]

    circuit = QuantumCircuit(m * m, name="CompactQNN")
    circuit.append(ConstraintGate(m, 0.0, w=1.0, h=learned([True] * (m * m))), circuit.qubits, copy=False)
    for gamma in weights:
        terms = zip(learned(turned), linear, turned, strict=True)
        fields = [field + gamma * own if wanted else 0.0 for field, own, wanted in terms]
        circuit.append(
            CostGate(m, gamma, 1.0, 0.0, h=fields, couplings=couplings), circuit.qubits, copy=False
        )
        circuit.append(ConstraintGate(m, 0.0, w=1.0, h=learned(turned)), circuit.qubits, copy=False)
    return circuit
