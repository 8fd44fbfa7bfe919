"""The default model, whose state never leaves the partial matchings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import isqrt
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_qap.circuits import ConstraintGate, CostGate
from qiskit_qap.circuits.readout import MatchingReadout
from qiskit_qap.models.circuit_model import CircuitModel
from qiskit_qap.problems import ProblemBatch, Traits
from qiskit_qap.problems.normalisation import normalise_gradient
from qiskit_qap.problems.projection import coupling_positions, project
from qiskit_qap.support import Floats, Indices, Seed, check_count
from transpile_passes.layers import Angle, compatible_pairs

# A block's weights are the cost layer's gamma, eta and mu, then the constraint layer's beta and w.
_COST_WEIGHTS, _BLOCK_WEIGHTS = 3, 5
# Beyond size 4, today's gate errors leave next to no shot intact. Beyond 8, the partial matchings are too
# many to simulate quickly.
_LARGEST_WITH_GATE_NOISE, _LARGEST = 4, 8


class MatchingQNN(CircuitModel):
    r"""The default model, whose state stays among the partial matchings. Its weights serve every size.

    With M for the :class:`~qiskit_qap.circuits.ConstraintGate` and C for the
    :class:`~qiskit_qap.circuits.CostGate`, L blocks prepare

    .. math::

        M(\beta_L, w_L) C(\gamma_L, \eta_L, \mu_L) \cdots
        C(\gamma_2, \eta_2, \mu_2) M(\beta_1, w_1) |0\rangle

    Qubit ``a*n + i`` is item i at place a. The features are the problem's :term:`normal form`: h, then W on
    the :func:`~transpile_passes.layers.compatible_pairs`. The weights are the first block's beta and w, then
    each later block's gamma, eta, mu, beta and w. A first cost layer would only meet the all-zero state.

    Args:
        blocks: How many. The untrained weights follow an anneal over them.

    Raises:
        ValueError: If that is no positive whole number.

    >>> len(MatchingQNN(blocks=16).weights)
    77
    """

    family = "matching-qnn"
    is_universal = True
    default_loss = "label-free"
    readout = MatchingReadout

    def __init__(self, blocks: int = 16) -> None:
        self.blocks = check_count("blocks", blocks)
        super().__init__(_build, encode_normalised, _schedule(blocks), encode_gradient=normalised_gradient)

    @classmethod
    def pretrained(cls, *, shallow: bool = False) -> MatchingQNN:
        """Load the shipped weights.

        Args:
            shallow: Four blocks for a slow simulator, instead of the deep model for the built-in one.

        Returns:
            A new model.
        """
        return cls._shipped("shallow" if shallow else "simulator")

    @property
    def options(self) -> dict[str, Any]:
        return {"blocks": self.blocks}

    def random_weights(self, seed: Seed = None) -> Floats:
        # The fewer the blocks, the further the best weights lie from the anneal's, so the wider the draw.
        return np.random.default_rng(seed).normal(_schedule(self.blocks), min(0.5, 2 / self.blocks))

    def largest_size(self, traits: Traits) -> int:
        return min(isqrt(traits.sparse_qubits), _LARGEST_WITH_GATE_NOISE if traits.gate_noise else _LARGEST)


def anneal_fractions(blocks: int) -> Floats:
    """How far an anneal has come, between 0 and 1, at the middle of each of its blocks."""
    return (np.arange(blocks) + 0.5) / blocks


def _schedule(blocks: int) -> Floats:
    """The untrained weights: an anneal from the empty matching to the best complete one."""
    x = anneal_fractions(blocks)
    beta = np.sqrt(np.sin(np.pi * x)) * (1 - x / 2)
    return np.column_stack([-x / 2, -x / 2, 1.2 - 2.4 * x, beta, np.zeros(blocks)]).ravel()[_COST_WEIGHTS:]


def _build(n: int, x: Sequence[Angle], w: Sequence[Angle]) -> QuantumCircuit:
    circuit = QuantumCircuit(n * n, name="MatchingQNN")
    h, couplings = x[: n * n], x[n * n :]
    for beta in range(0, len(w), _BLOCK_WEIGHTS):
        if beta:
            cost = CostGate(n, *w[beta - _COST_WEIGHTS : beta], h=h, couplings=couplings)
            circuit.append(cost, circuit.qubits, copy=False)
        circuit.append(ConstraintGate(n, w[beta], w=w[beta + 1], h=h), circuit.qubits, copy=False)
    return circuit


def encode_normalised(problems: ProblemBatch) -> Floats:
    """The normalised h, then W on the pairs that do not conflict."""
    h, entries = project(problems)
    return np.hstack([h, entries.take(_coupling_columns(problems.size), axis=1)])


def normalised_gradient(problems: ProblemBatch, upstream: Floats) -> Floats:
    """The gradient over K of ``sum(upstream * encode_normalised(problems))``."""
    vertices, W_gradient = problems.size**2, np.zeros(problems.K.shape)
    W_gradient[:, *coupled_vertices(problems.size)] = upstream[:, vertices:]
    return normalise_gradient(problems, upstream[:, :vertices], W_gradient)


@cache
def coupled_vertices(n: int) -> Indices:
    """``[2, pair]``: the first and the second vertex of each pair that a cost layer couples."""
    return np.array(compatible_pairs(n), dtype=np.intp).reshape(-1, 2).T


@cache
def _coupling_columns(n: int) -> Indices:
    """Where a cost layer's couplings lie among the entries that ``project`` returns."""
    return coupling_positions(n)[*coupled_vertices(n)]
