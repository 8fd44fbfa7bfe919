"""The settings of a network and of its training."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from qiskit_qap.quant.arrays import check_positive
from qiskit_qap.support import check_count


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How a task is trained. ``task.recipe`` holds the values for its preset.

    Attributes:
        mask: The couplings that the QUBO may use, as :func:`hardware_mask` names them.
        learning_rate: Adam's. The default preset warms up to it, then lets it fall along a cosine.
        batch_size: Examples in a step.
        steps: The length of the training, unless ``epochs`` is set.
        epochs: The length in passes over the examples.
        sharpness: The default loss is a softmax over ``-sharpness * energy``.
        margin_weight: The weight of the default loss's margin to the solver's best wrong state.
        uniqueness_weight: The weight of the published uniqueness loss.
        mlp_weight: The weight of the published MLP loss.

    Raises:
        ValueError: If a count or the learning rate is not positive.
    """

    mask: str = "dense"
    learning_rate: float = 5e-3
    batch_size: int = 128
    steps: int = 3000
    epochs: int | None = None
    sharpness: float = 3.0
    margin_weight: float = 0.1
    uniqueness_weight: float = 1e-3
    mlp_weight: float = 1e-3

    def __post_init__(self) -> None:
        check_count("batch_size", self.batch_size)
        check_count("steps", self.steps)
        if self.epochs is not None:
            check_count("epochs", self.epochs)
        check_positive("learning_rate", self.learning_rate)

    def override(self, **settings: Any) -> Recipe:
        """A copy with those of ``settings`` that are not None.

        :meta private:
        """
        given = {name: value for name, value in settings.items() if value is not None}
        if "steps" in given:
            if "epochs" in given:
                raise ValueError("Give either steps or epochs, not both.")
            given["epochs"] = None
        return replace(self, **given)

    def schedule(self, examples: int) -> tuple[int, int]:
        """The number of steps and the size of their batches. An epoch leaves out an unfilled last batch.

        :meta private:
        """
        size = min(self.batch_size, examples)
        return self.steps if self.epochs is None else self.epochs * (examples // size), size
