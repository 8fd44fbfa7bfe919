"""A model's loss on examples of any size, on one backend."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from qiskit_qap.learning.connector import _Sweep
from qiskit_qap.learning.examples import EncodedProblems, Loss
from qiskit_qap.learning.losses import label_free_loss, supervised_loss
from qiskit_qap.learning.network import Output, QapNetwork
from qiskit_qap.models import CircuitModel
from qiskit_qap.runtime import decode_marginals
from qiskit_qap.training.processes import Processes

if TYPE_CHECKING:
    from qiskit.providers import BackendV2

LOSSES: dict[Loss, tuple[Output, Any]] = {
    "supervised": ("marginals", supervised_loss),
    "label-free": ("permutations", label_free_loss),
}


class Objective(torch.nn.Module):
    """The model's weights and their mean loss, whose work the processes share."""

    def __init__(
        self,
        model: CircuitModel,
        sizes: Iterable[int],
        loss: Loss,
        processes: Processes,
        backend: BackendV2 | None,
        options: dict[str, Any],
    ) -> None:
        super().__init__()
        self.weights = torch.nn.Parameter(torch.tensor(model.weights))
        self.weights.register_hook(lambda gradient: processes.add_up(gradient.clone()))
        output, self._loss = LOSSES[loss]
        self._decodes = output == "marginals"
        self._processes = processes
        self._rng = np.random.default_rng()
        self._networks = {
            n: QapNetwork(model, n, backend, output=output, seed=self._rng, **options) for n in sizes
        }

    def reseed(self, seed: Sequence[int]) -> None:
        """Fix the next shots, so that a resumed run draws what an unbroken one would."""
        self._rng.bit_generator.state = np.random.PCG64([*seed, self._processes.rank]).state

    def cost(self, examples: EncodedProblems, *, gradient: bool) -> np.ndarray:
        """The circuits and the shots that these examples take."""
        executor = self._networks[examples.size].executor
        return len(examples) * np.array(executor.cost(gradient=gradient))

    @torch.no_grad()
    def validate(self, groups: list[EncodedProblems]) -> tuple[float, float | None]:
        """The mean loss and, where the outputs are marginals, the mean error of their decoding."""
        sums = torch.zeros(2, dtype=torch.float64)
        for mine in (group[self._processes.share] for group in groups):
            if len(mine):
                outputs = self._outputs(mine)
                sums[0] += len(mine) * self._loss(outputs, mine.targets)
                sums[1] += mine.errors(decode_marginals(outputs.numpy())).sum() if self._decodes else 0
        loss, error = (self._processes.add_up(sums) / sum(map(len, groups))).tolist()
        return loss, error if self._decodes else None

    def forward(self, batch: EncodedProblems) -> torch.Tensor:
        mine = batch[self._processes.share]
        loss = self._loss(self._outputs(mine), mine.targets) if len(mine) else self.weights.sum()
        share = loss * (len(mine) / len(batch))
        return share - share.detach() + self._processes.add_up(share.detach().clone())

    def _outputs(self, examples: EncodedProblems) -> torch.Tensor:
        return _Sweep.apply(torch.from_numpy(examples.features), self.weights, self._networks[examples.size])
