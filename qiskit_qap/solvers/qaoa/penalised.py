"""The QAOA of Farhi, Goldstone and Gutmann, with the constraints as a penalty."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from qiskit.circuit import QuantumCircuit

from qiskit_qap.circuits import CostGate, EncodingGate
from qiskit_qap.circuits.readout import one_hot
from qiskit_qap.problems import permutations
from qiskit_qap.solvers.qaoa.tuning import Reward, TunedQAOA, simulator
from qiskit_qap.support import Floats
from transpile_passes.layers import Angle, conflicts, vertex_pairs


@dataclass(frozen=True, kw_only=True)
class PenalisedQAOA(TunedQAOA):
    r"""Each layer applies :math:`e^{-i (\gamma E - \lambda C)}`, then :math:`R_Y(\beta)` on every qubit.

    C sums ``(1 - ones)^2`` over the items and the places. Each layer tunes its own lambda, so no penalty
    weight has to be guessed. Y takes the usual role of X, in the first state too, which changes no shot.

    >>> from qiskit_qap import QAP
    >>> circuit = PenalisedQAOA(layers=2).bind(QAP(np.diag([1.0, 5.0, 4.0, 2.0])), seed=0)
    >>> circuit.num_qubits, circuit.count_ops()["qap_cost"]
    (4, 2)
    """

    label = "QAOA"

    def build(self, n: int, features: Sequence[Angle], angles: Sequence[Angle]) -> QuantumCircuit:
        circuit = QuantumCircuit(n * n, name=self.label)
        h, couplings = features[: n * n], features[n * n :]
        clashes = [0.0] * (n * n) + [float(v in conflicts(n, u)) for u, v in vertex_pairs(n)]
        circuit.rx(-np.pi / 2, circuit.qubits)
        for first in range(0, len(angles), 3):
            gamma, penalty, beta = angles[first : first + 3]
            # The RZZ gates also turn each qubit by its 2n - 2 conflicts, where C has only 2.
            circuit.append(EncodingGate(n, clashes, scale=-penalty), circuit.qubits)
            cost = CostGate(n, gamma, gamma, (4 - 2 * n) * penalty, h=h, couplings=couplings)
            circuit.append(cost, circuit.qubits)
            circuit.ry(beta, circuit.qubits)
        return circuit

    def _ramp(self) -> Floats:
        x = (np.arange(self.layers) + 0.5) / self.layers
        return np.column_stack([0.6 * x, 0.5 * x, 1 - x]).ravel()

    def _reward(self, n: int, features: Floats, energies: Floats, rewards: Floats) -> Reward:
        machine, outcomes = simulator(self, n), one_hot(permutations(n))

        def reward(angles: Floats) -> tuple[Floats, Floats]:
            values = np.hstack([features, angles])
            gradient = machine.gradient(values, rewards, outcomes=outcomes, start=features.shape[1])
            return (rewards * machine.probabilities(values, outcomes)).sum(axis=1), gradient

        return reward
