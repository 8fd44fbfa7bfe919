"""Proposers without a circuit. They show how much of a result is the circuit's, and how much the search's."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from qiskit_qap.problems import QAP, Problems, Proposals, all_objectives, normalise, permutations, stack
from qiskit_qap.problems.projection import project
from qiskit_qap.solvers.quality import find_optima, score
from qiskit_qap.support import Floats, Indices, Seed, check_count

# The sizes that the pretrained model takes on the simulator, so that both decompose the same problems.
_SIZES = range(1, 9)
# The share of its noise that the mean field keeps, so that draws with the same first step can still differ.
_NOISE_IN_THE_SECOND_STEP = 0.3
# Tuning draws more shots than it rates, which steadies its estimate.
_EXTRA_TRIAL_SHOTS = 16
_TEMPERATURES = (0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 1.0, 2.0)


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
class TunableControl:
    """A control with settings, which a fair comparison tunes, just as it trains a circuit."""

    sizes = _SIZES
    # The values that `tuned` tries for each setting.
    _choices: ClassVar[Mapping[str, Sequence[float]]] = {"temperature": _TEMPERATURES}

    def tuned(self, problems: Problems, *, shots: int = 16, seed: Seed = 0) -> Self:
        """Find the settings, on a grid, with the best chance of an optimum.

        Args:
            problems: Validation problems of one size, like those of the test but not the same.
            shots: How many shots should hold an optimum. Fewer favour a colder control.
            seed: For the trial shots. All settings get the same random numbers.

        Returns:
            A copy with those settings. A number of sweeps stays as it is.

        Raises:
            ValueError: If the problems differ in size, or are too large for brute force.

        >>> from qiskit_qap.problems import random_problems
        >>> NoisyHungarian().tuned(random_problems("tsp", 4, 100, seed=0), shots=1)
        NoisyHungarian(temperature=0.0)
        """
        batch, draws = stack(problems), check_count("shots", shots) + _EXTRA_TRIAL_SHOTS
        optima, common_seed = find_optima(batch), np.random.default_rng(seed).integers(2**63)

        def miss(control: Any) -> float:
            proposals = control.propose(batch, shots=draws, seed=common_seed)
            optimal = score(batch, proposals, None, optima)["optimal_shots"]
            # The chance that `shots` of the draws, taken one after another, all miss.
            return np.nansum(np.prod(1 - optimal[:, None] / (draws - np.arange(shots)), axis=1))

        settings = (dict(zip(self._choices, each, strict=True)) for each in product(*self._choices.values()))
        return min((replace(self, **each) for each in settings), key=miss)


@dataclass(frozen=True)
class NoisyHungarian(TunableControl):
    """Linear assignment on the normalised h plus Gumbel noise. It sees what the circuit sees, except W.

    Attributes:
        temperature: The scale of the noise. In searches on QAPLIB, 0.15 to 0.3 do equally well.
    """

    temperature: float = 0.2
    name = "noisy Hungarians (no circuit)"

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """Find the best linear assignment under each draw of noise.

        Args:
            problems: Problems of one size.
            shots: The draws for each problem.
            seed: For the noise.

        Returns:
            The permutations, all kept.
        """
        h = project(stack(problems))[0]
        return Proposals.all_kept(_best_for(h[:, None] + _noise(h, shots, self.temperature, seed)))


@dataclass(frozen=True)
class MeanField(TunableControl):
    """One step of mean-field theory from a noisy Hungarian draw. It sees h and W, as a circuit does.

    It draws a permutation x as :class:`NoisyHungarian` does, with the noise G. Then it solves a second linear
    assignment on ``h + 2 * coupling * W @ x + 0.3 * G``. Like a circuit, it never evaluates an objective.

    Attributes:
        temperature: The scale of the noise.
        coupling: The weight of the field that x exerts. Both defaults were tuned on validation problems.
    """

    temperature: float = 0.4
    coupling: float = 0.8
    name = "mean field (no circuit)"
    _choices: ClassVar = {"temperature": _TEMPERATURES, "coupling": (0.3, 0.6, 0.8, 1.0, 1.5)}

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """Draw permutations, and move each to the best one in its own field.

        Args:
            problems: Problems of one size.
            shots: The draws for each problem.
            seed: For all random numbers.

        Returns:
            The permutations, all kept.
        """
        from qiskit_qap.circuits.readout import one_hot

        h, W = normalise(problems)
        noise = _noise(h, shots, self.temperature, seed)
        field = 2 * self.coupling * one_hot(_best_for(h[:, None] + noise)) @ W
        return Proposals.all_kept(_best_for(h[:, None] + field + _NOISE_IN_THE_SECOND_STEP * noise))


@dataclass(frozen=True)
class Metropolis(TunableControl):
    """Exchanges of two items, from a noisy Hungarian draw. It sees h and W, and so what each exchange gains.

    A sweep tries each pair of items once, in a random order. A shot is the last state, and not the best.

    Attributes:
        temperature: The scale of the noise in the first draw.
        sweeps: How many sweeps follow it.
        sweep_temperature: An exchange that loses d of the normalised objective is made with the chance
            ``exp(-d / sweep_temperature)``. For one sweep, 0 did best on validation problems.
    """

    temperature: float = 0.4
    sweeps: int = 1
    sweep_temperature: float = 0.0
    name = "Metropolis sweeps (no circuit)"
    _choices: ClassVar = {"temperature": _TEMPERATURES, "sweep_temperature": (0.0, 0.1)}

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """Draw permutations, and improve each by exchanges.

        Args:
            problems: Problems of one size.
            shots: The draws for each problem.
            seed: For all random numbers.

        Returns:
            The permutations, all kept.
        """
        from qiskit_qap.solvers.metropolis_kernel import sweep

        (h, W), rng = normalise(problems), np.random.default_rng(seed)
        assignments = _best_for(h[:, None] + _noise(h, shots, self.temperature, rng))
        pairs = math.comb(assignments.shape[2], 2)
        for _ in range(check_count("sweeps", self.sweeps, minimum=0)):
            allowances = rng.exponential(self.sweep_temperature, (len(h), shots, pairs))
            sweep(h, W, rng.random(assignments.shape).argsort(), allowances, assignments)
        return Proposals.all_kept(assignments)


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


def _noise(h: Floats, shots: int, temperature: float, seed: Seed) -> Floats:
    """Gumbel noise ``[problem, shot, vertex]``."""
    n = math.isqrt(h.shape[1])
    by_item = np.random.default_rng(seed).gumbel(size=(len(h), check_count("shots", shots), n, n))
    return temperature * by_item.swapaxes(2, 3).reshape(len(h), shots, -1)


def _best_for(scores: Floats) -> Indices:
    """The permutations with the highest sums of ``scores[problem, shot, vertex]``."""
    from qiskit_qap.circuits.decoding import best_assignments

    n = math.isqrt(scores.shape[2])
    return best_assignments(scores.reshape(*scores.shape[:2], n, n))
