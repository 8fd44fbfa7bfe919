"""The default model, whose state never leaves the partial matchings."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_qap.circuits import ConstraintGate, CostGate
from qiskit_qap.circuits.readout import MatchingReadout
from qiskit_qap.models.circuit_model import CircuitModel
from qiskit_qap.problems import ProblemBatch, Traits
from qiskit_qap.problems.normalisation import normalise_gradient
from qiskit_qap.problems.projection import coupling_positions, project
from qiskit_qap.support import Floats, Seed, check_count
from transpile_passes.layers import Angle, compatible_pairs

_COST_WEIGHTS, _BLOCK_WEIGHTS = 3, 5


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
        # With fewer blocks, the schedule is a poorer guide.
        return np.random.default_rng(seed).normal(_schedule(self.blocks), min(0.5, 2 / self.blocks))

    def largest_size(self, traits: Traits) -> int:
        return traits.matching_size


def _schedule(blocks: int) -> Floats:
    """An anneal from the empty matching to the best whole one."""
    x = (np.arange(blocks) + 0.5) / blocks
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
    wanted = coupling_positions(problems.size).take(_compatible_entries(problems.size))
    return np.hstack([h, entries.take(wanted, axis=1)])


def normalised_gradient(problems: ProblemBatch, upstream: Floats) -> Floats:
    """The gradient over K of ``sum(upstream * encode_normalised(problems))``."""
    vertices, of_W = problems.size**2, np.zeros(problems.K.shape)
    of_W.reshape(len(of_W), -1)[:, _compatible_entries(problems.size)] = upstream[:, vertices:]
    return normalise_gradient(problems, upstream[:, :vertices], of_W)


@cache
def _compatible_entries(n: int) -> np.ndarray:
    return np.array([u * n * n + v for u, v in compatible_pairs(n)], dtype=np.intp)
