"""Proposers without a circuit. They show how much of a result is the circuit's, and how much the search's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qiskit_qap.problems import QAP, Proposals, all_objectives, permutations, stack
from qiskit_qap.problems.projection import project
from qiskit_qap.support import Seed

# The sizes that the pretrained model takes on the simulator, so that both decompose the same problems.
_SIZES = range(1, 9)


class UniformShots:
    """Permutations drawn without a look at the problem."""

    name = "uniform shots (no circuit)"
    sizes = _SIZES

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """Draw uniform permutations.

        Args:
            problems: Problems of one size.
            shots: For each problem.
            seed: For the draws.

        Returns:
            The permutations, all kept.
        """
        batch = stack(problems)
        return Proposals.all_kept(
            np.random.default_rng(seed).random((len(batch), shots, batch.size)).argsort()
        )


@dataclass(frozen=True)
class NoisyHungarian:
    """Linear assignment on the normalised h plus Gumbel noise. It sees what the circuit sees, except W.

    Attributes:
        temperature: The scale of the noise. On the development files, 0.15 to 0.3 do equally well.
    """

    temperature: float = 0.2
    name = "noisy Hungarians (no circuit)"
    sizes = _SIZES

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """Find the best linear assignment under each draw of noise.

        Args:
            problems: Problems of one size.
            shots: The draws for each problem.
            seed: For the noise.

        Returns:
            The permutations, all kept.
        """
        from qiskit_qap.circuits.decoding import best_assignments

        batch = stack(problems)
        count, n = len(batch), batch.size
        noise = self.temperature * np.random.default_rng(seed).gumbel(size=(count, shots, n, n))
        return Proposals.all_kept(
            best_assignments(project(batch)[0].reshape(count, 1, n, n) + noise.swapaxes(2, 3))
        )


class ExactSolutions:
    """The best permutations, by brute force: what a perfect model would propose."""

    name = "exact sub-solutions (no circuit)"
    sizes = _SIZES

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """Rank all permutations.

        Args:
            problems: Problems of one size.
            shots: How many of the best to give for each problem.
            seed: Ignored.

        Returns:
            The permutations, best first.
        """
        batch = stack(problems)
        ranking = np.argsort(-batch.signs[:, None] * all_objectives(batch), kind="stable")
        return Proposals.all_kept(permutations(batch.size)[ranking[:, :shots]])
