"""The steps and validations of ``fit``: what it feeds to the training loop, and which weights it keeps."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from operator import attrgetter
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from qiskit_qap.circuits.decoding import decode_marginals
from qiskit_qap.circuits.readout import Output
from qiskit_qap.gradient_descent.loop import Diverged, Step, TrainingLoop
from qiskit_qap.gradient_descent.processes import Processes
from qiskit_qap.learning.connector import network_outputs
from qiskit_qap.learning.examples import EncodedProblems, batches
from qiskit_qap.learning.network import QapNetwork
from qiskit_qap.models import CircuitModel

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

#: From a batch's outputs and its targets to their mean loss.
Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]

_VALIDATIONS_PER_RESTART = 10
# These numbers join the seed, so that the batches and the two kinds of shots each have a stream of their own.
_BATCHES, _STEP_SHOTS, _VALIDATION_SHOTS = 1, 2, 3


@dataclass(frozen=True)
class Validation:
    """One look at the validation problems.

    Attributes:
        restart: Counted from 0.
        step: The steps taken in that restart.
        loss: The mean loss on the validation problems, or with ``validation=0`` on some training problems.
        error: Under the supervised loss, how wrong the decoded answers are: with your own labels the
            share of wrong items, and else the mean distance from the optimum, as a share of its magnitude
            or of the objective's range if that is larger.
        training_loss: The mean loss of the batches since the look before, or ``None`` at step 0.
    """

    restart: int
    step: int
    loss: float
    error: float | None
    training_loss: float | None


def best_of(history: list[Validation], *, last: bool = False) -> Validation:
    """Each restart's lowest loss or its ``last`` look, and of those the lowest error.

    The supervised loss cannot rank restarts: on tours, its deepest minima learn which direction the labels
    list and decode several times worse.
    """
    restarts = (looks for _, looks in groupby(history, key=attrgetter("restart")))
    finalists = [[*looks][-1] if last else min(looks, key=attrgetter("loss")) for looks in restarts]
    return min(finalists, key=lambda validation: (validation.error or 0.0, validation.loss))


@dataclass(frozen=True)
class FitResult:
    """What ``fit`` returns.

    Attributes:
        weights: Those that validated best, which the model now has.
        best: The validation at which they were found.
        history: All validations. The first is of the weights that the model came with.
        circuits: The circuits of the whole run.
        shots: Their shots, or 0 for exact probabilities.
        steps: The loss and the gradient's norm of every step. ``pandas.DataFrame(steps)`` is their table.
    """

    weights: NDArray[np.float64]
    best: Validation
    history: list[Validation]
    circuits: int
    shots: int
    steps: list[Step] = field(default_factory=list, repr=False)


@dataclass
class Trainer:
    """Feeds a loop whose module holds the circuit's weights. Under ``torchrun``, processes share every batch.

    The notes of the loop's state hold the ``history``, and for each restart its ``starts`` and its best
    weights, the ``finalists``. They also name the ``gradient`` and the ``tiles``, whose defaults differ
    between releases.

    Attributes:
        options: For the executors, as the user gave them.
        keeps_last: Whether a restart ends with its last weights instead of those that validated best. That is
            for validation on a few training problems, which cannot choose among the steps.
    """

    loop: TrainingLoop
    model: CircuitModel
    backend: BackendV2 | None
    options: dict[str, Any]
    output: Output
    loss: Loss
    training: list[EncodedProblems]
    validation: list[EncodedProblems]
    batch_size: int
    seed: int
    keeps_last: bool
    callback: Callable[[Validation], None] | None

    def __post_init__(self) -> None:
        self._processes, self._rng = Processes(), np.random.default_rng()
        self.sizes = sorted({each.size for each in self.training + self.validation})
        options: dict[str, Any] = {
            # A run that began on one tile stays there, so that its jobs and its noise stay the same.
            "tiles": self._notes.get("tiles", 1),
            **self.options,
            "gradient": self._notes.get("gradient"),
            "output": self.output,
        }
        self._networks = {
            n: QapNetwork(self.model, n, self.backend, seed=self._rng, **options) for n in self.sizes
        }
        (self._weights,) = self.loop.module.parameters()
        if self._processes.count > 1:
            self._weights.register_hook(lambda gradient: self._processes.add_up(gradient.clone()))

    @property
    def _notes(self) -> dict[str, Any]:
        return self.loop.state.notes

    @property
    def history(self) -> list[Validation]:
        return [Validation(**look) for look in self._notes["history"]]

    @property
    def best(self) -> Validation:
        return best_of(self.history, last=self.keeps_last)

    def cost(self) -> tuple[int, int, float]:
        """The circuits and shots of the whole run, and roughly the seconds that a simulator needs."""
        restarts, total = range(self.loop.restarts), np.zeros(3)
        looks = len(restarts) * sum(map(self._validates_after, range(self.loop.steps + 1)))
        calls = Counter((each.size, len(each), True) for r in restarts for each, _ in self.batches(r, 0))
        calls.update({(group.size, len(group), False): looks for group in self.validation})
        for (n, rows, gradient), count in calls.items():
            call: dict[str, Any] = {"gradient": gradient, "output": self.output}
            executor = self._networks[n].executor
            total += count * np.array(
                [*np.multiply(rows, executor.cost(**call)), executor.seconds(rows, **call)]
            )
        return int(total[0]), int(total[1]), total[2]

    @property
    def faster_way(self) -> str:
        """What to do instead of a long wait."""
        return f"take fewer steps, or {next(iter(self._networks.values())).executor.faster_way}"

    def batches(self, restart: int, first: int) -> Iterator[tuple[EncodedProblems, list[int]]]:
        """The batches of a restart from the step ``first`` on, each with the seed of its shots."""
        seed = [self.seed, _BATCHES, restart]
        numbered = enumerate(batches(self.training, self.batch_size, seed))
        return ((batch, [_STEP_SHOTS, restart, k]) for k, batch in islice(numbered, first, self.loop.steps))

    def batch_loss(self, seeded: tuple[EncodedProblems, list[int]]) -> torch.Tensor:
        """The mean loss of one of :meth:`batches`. Its gradient is this process's share of the whole."""
        batch, seed = seeded
        self._reseed(seed)
        mine = batch[self._processes.share]
        loss = self.mean_loss(self._outputs(mine), mine) if len(mine) else self._weights.sum()
        share = loss * (len(mine) / len(batch))
        return share - share.detach() + self._processes.add_up(share.detach().clone())

    @torch.no_grad()
    def begin(self, restart: int) -> None:
        """Give the module a restart's first weights."""
        self._weights[:] = self._weights.new_tensor(self._notes["starts"][restart])

    @torch.no_grad()
    def observe(self, restart: int, step: int) -> None:
        """Begin a restart, and validate where that is due and not yet done."""
        if step == 0:
            self.begin(restart)
        if not self._validates_after(step):
            return
        earlier = [look for look in self.history if look.restart == restart]
        if earlier and earlier[-1].step >= step:
            return
        self._reseed([_VALIDATION_SHOTS, restart, step])
        training_loss = fmean(self.loop.state.losses[earlier[-1].step - step :]) if earlier else None
        look = Validation(restart, step, *self._validate(), training_loss)
        if not math.isfinite(look.loss):
            raise Diverged(len(self.loop.state.losses))
        if self.keeps_last or all(look.loss < each.loss for each in earlier):
            self._notes["finalists"][restart:] = [self._weights.tolist()]
        self._notes["history"].append(dict(vars(look)))
        self.loop.save()
        if self.callback:
            with torch.enable_grad():
                self.callback(look)

    def _validates_after(self, step: int) -> bool:
        steps = self.loop.steps
        return step % max(10, math.ceil(steps / _VALIDATIONS_PER_RESTART)) == 0 or step == steps

    def _validate(self) -> tuple[float, float | None]:
        """The mean loss and, where the outputs are marginals, the mean error of their decoding."""
        sums, decodes = torch.zeros(2, dtype=torch.float64), self.output == "marginals"
        for mine in filter(len, (group[self._processes.share] for group in self.validation)):
            outputs = self._outputs(mine)
            sums[0] += len(mine) * self.mean_loss(outputs, mine)
            sums[1] += mine.errors(decode_marginals(outputs.numpy())).sum() if decodes else 0
        loss, error = (self._processes.add_up(sums) / sum(map(len, self.validation))).tolist()
        return loss, error if decodes else None

    def mean_loss(self, outputs: torch.Tensor, problems: EncodedProblems) -> torch.Tensor:
        """What the loss makes of a batch's outputs, if that is one differentiable number."""
        loss = self.loss(outputs, torch.tensor(problems.wanted))
        if not torch.is_tensor(loss) or loss.numel() != 1 or loss.requires_grad < outputs.requires_grad:
            raise ValueError(
                "A loss must return one number, the batch's mean, computed by torch from the outputs."
            )
        return loss.reshape(())

    def _reseed(self, seed: list[int]) -> None:
        """Fix the next shots, so that a resumed run draws what an unbroken one would."""
        self._rng.bit_generator.state = np.random.PCG64([self.seed, *seed, self._processes.rank]).state

    def _outputs(self, problems: EncodedProblems) -> torch.Tensor:
        return network_outputs(self._networks[problems.size], torch.tensor(problems.features), self._weights)
