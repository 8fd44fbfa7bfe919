"""The one training loop: any torch optimiser on any loss, with restarts, checkpoints and progress."""

from __future__ import annotations

import math
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, ReduceLROnPlateau

from qiskit_qap.gradient_descent.checkpoint import Checkpoint, FilePath
from qiskit_qap.support import RunError, check_writable
from qiskit_qap.support.behaviour import digest
from qiskit_qap.support.progress import progress_bar
from qiskit_qap.support.tasks import CHECKPOINT_FOLDER

MakeOptimizer = Callable[[Iterable[torch.nn.Parameter]], Optimizer]
MakeScheduler = Callable[[Optimizer], LRScheduler]

SECONDS_BETWEEN_SAVES = 2.0


class Diverged(RunError):
    """The loss or the weights are no longer finite."""

    def __init__(self, step: int) -> None:
        super().__init__(f"The training diverged at step {step}. Lower the learning rate, or check the loss.")


@dataclass(frozen=True)
class Step:
    """One step of a training.

    Attributes:
        restart: Counted from 0.
        step: Counted from 1 in each restart.
        loss: That of the step's batch, before the step.
        gradient_norm: The Euclidean norm of that loss's gradient over the weights.
    """

    restart: int
    step: int
    loss: float
    gradient_norm: float


def cosine_decay(steps: int, *, warm_up: float = 0.0) -> MakeScheduler:
    """From the optimiser's rate down to 0, after a linear rise over the share ``warm_up`` of the steps."""

    def share(step: int) -> float:
        return min(1, (step + 1) / (warm_up * steps or 1)) * (1 + math.cos(math.pi * step / steps)) / 2

    return lambda optimiser: LambdaLR(optimiser, share)


@contextmanager
def seeded_torch(seed: int) -> Iterator[None]:
    """Fix torch's random numbers within the block, and leave the caller's as they were."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def load_weights(module: torch.nn.Module, weights: dict[str, torch.Tensor]) -> None:
    """Load a ``state_dict``. If layers have been renamed since, its tensors are taken in their order."""
    names = module.state_dict().keys()
    module.load_state_dict(
        weights if names == weights.keys() else dict(zip(names, weights.values(), strict=True))
    )


@dataclass
class TrainingLoop:
    """Trains a module in place, from the step that ``state`` has reached.

    Attributes:
        steps: Of each restart.
        optimizer: Makes each restart's optimiser from the parameters.
        scheduler: Makes its scheduler, or is ``None`` for a constant rate.
        path: Where the state is saved every few seconds, if anywhere.
        costly: Whether steps are slow or paid for, so that each one is saved.
        largest_gradient: The norm to which a longer gradient is cut.
        on_step: Called after each step.
    """

    module: torch.nn.Module
    steps: int
    optimizer: MakeOptimizer
    scheduler: MakeScheduler | None = None
    restarts: int = 1
    state: Checkpoint = field(default_factory=Checkpoint)
    path: FilePath | None = None
    costly: bool = False
    largest_gradient: float | None = None
    on_step: Callable[[Step], None] | None = None

    def step(self, number: int) -> Step:
        """The step with this number, counted from 0 through all restarts."""
        restart, step = divmod(number, self.steps)
        return Step(restart, step + 1, self.state.losses[number], self.state.gradient_norms[number])

    def resume_in_study(self) -> None:
        """In a study with a record, take the checkpoint of the run that behaves as the state's settings say.

        So a study trains no model twice, and a changed training gets a file of its own.
        """
        if self.path is None and (folder := CHECKPOINT_FOLDER.get()):
            self.path = folder / f"{digest([self.state.settings, self.state.notes])[:16]}.checkpoint"
            self.state = Checkpoint.load(self.path) or self.state

    def run(
        self,
        loss: Callable[[Any], torch.Tensor],
        batches: Callable[[int, int], Iterable[Any]] = lambda restart, first: count(first),
        observe: Callable[[int, int], None] = lambda restart, step: None,
        *,
        progress: bool | None = False,
    ) -> None:
        """Take the steps that are left.

        Args:
            loss: From a batch to the number to minimise.
            batches: Those of a restart, from a given step on. By default a batch is its step's number.
            observe: Gets the restart and its steps so far: where a restart begins or resumes, and after each
                step. At step 0 it may set the module's weights.
            progress: Whether to show a bar on standard error. ``None`` keeps a short run out of a log.

        Raises:
            Diverged: If a loss is not finite.
        """
        losses, total = self.state.losses, self.restarts * self.steps
        self.state.gradient_norms += [math.nan] * (len(losses) - len(self.state.gradient_norms))
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES
        if self.path is not None:
            check_writable(self.path)
        if losses:
            load_weights(self.module, self.state.weights)
            if progress:
                print(f"Resumed from the checkpoint after step {len(losses):,}.", file=sys.stderr)
        with progress_bar(progress) as show:
            for restart in range(max(len(losses) - 1, 0) // self.steps, self.restarts):
                first = len(losses) - restart * self.steps
                scheduler = self._begin(losses[restart * self.steps :])
                observe(restart, first)
                for step, batch in enumerate(islice(batches(restart, first), self.steps - first), first + 1):
                    losses.append(self._step(loss, batch))
                    advance(scheduler, losses[-1])
                    if self.costly or step == self.steps or time.monotonic() >= self._due:
                        self.save()
                    show(len(losses) / total, f"Step {len(losses):,} of {total:,}: loss {losses[-1]:.4f}")
                    if self.on_step:
                        self.on_step(self.step(len(losses) - 1))
                    observe(restart, step)

    def save(self) -> None:
        """Write the state, which is whole between two steps and while a loss is computed."""
        if self.path is not None:
            self.state.weights = self.module.state_dict()
            self.state.moments = self._optimiser.state_dict()["state"]
            self.state.save(self.path)
        self._due = time.monotonic() + SECONDS_BETWEEN_SAVES

    def _begin(self, losses: list[float]) -> LRScheduler | None:
        """Set up the optimiser and the scheduler of a restart that has had these losses."""
        self._optimiser = self.optimizer(self.module.parameters())
        scheduler = self.scheduler(self._optimiser) if self.scheduler else None
        if losses:
            # A scheduler may hold code, which a checkpoint cannot store, so its steps are replayed.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                for loss in losses:
                    advance(scheduler, loss)
            # The optimiser's own load_state_dict would change the precision of some optimisers' counters.
            parameters = [each for group in self._optimiser.param_groups for each in group["params"]]
            self._optimiser.state.update({parameters[k]: each for k, each in self.state.moments.items()})
        return scheduler

    def _step(self, loss: Callable[[Any], torch.Tensor], batch: Any) -> float:
        def evaluate() -> Any:
            self._optimiser.zero_grad()
            value = loss(batch)
            if not math.isfinite(value.item()):
                raise Diverged(len(self.state.losses) + 1)
            value.backward()
            # L-BFGS evaluates several times in a step, and reports the first loss.
            if len(norms := self.state.gradient_norms) == len(self.state.losses):
                gradients = (each.grad for each in self.module.parameters() if each.grad is not None)
                norms.append(math.hypot(*map(torch.linalg.vector_norm, gradients)))
            if self.largest_gradient:
                torch.nn.utils.clip_grad_norm_(self.module.parameters(), self.largest_gradient)
            return value.detach()

        return float(self._optimiser.step(evaluate))


def advance(scheduler: LRScheduler | None, loss: float) -> None:
    """Step a scheduler after a batch that had this loss."""
    if isinstance(scheduler, ReduceLROnPlateau):
        scheduler.step(loss)
    elif scheduler:
        scheduler.step()
