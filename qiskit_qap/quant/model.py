"""The network that writes QUBOs."""

from __future__ import annotations

import dataclasses
import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from qiskit_qap.problems import QAP, Proposals, Traits, stack
from qiskit_qap.quant.arrays import Mask, States, energies
from qiskit_qap.quant.encodings import Encoding
from qiskit_qap.quant.masks import hardware_mask
from qiskit_qap.quant.solver import DEFAULT_READS, ExhaustiveSearch, Solver
from qiskit_qap.quant.storage import MODEL, FilePath, describe, read_tensors, rebuild_task, write_tensors
from qiskit_qap.quant.tasks import Examples, GraphMatching, Task
from qiskit_qap.quant.tasks.base import Inputs, Instances
from qiskit_qap.support import Floats, Seed, check_count

if TYPE_CHECKING:
    import dimod

SamplerLike: TypeAlias = "str | Solver | dimod.Sampler"

PRESETS = ("default", "published")
VARIANTS = ("qubo", "diag", "pure")

_PREDICTION_BATCH = 1024
_DECODED_STATES = 16


class MLP(nn.Module):
    """Linear layers with ReLU between them. From five layers on, the third reads the input again."""

    def __init__(self, inputs: int, outputs: int, *, layers: int, width: int) -> None:
        super().__init__()
        self.skip = 2 if layers >= 5 else None
        sizes = itertools.pairwise([inputs, *[width] * (layers - 1), outputs])
        self.layers = nn.ModuleList(
            nn.Linear(before + (inputs if index == self.skip else 0), after)
            for index, (before, after) in enumerate(sizes)
        )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        """The output of every layer. The last has no activation."""
        outputs = [inputs]
        for index, layer in enumerate(self.layers):
            output = layer(torch.cat([outputs[-1], inputs], dim=1) if index == self.skip else outputs[-1])
            outputs.append(output.relu() if index < len(self.layers) - 1 else output)
        return outputs[1:]


class QuAnt(nn.Module):
    """An MLP that turns an instance into the QUBO ``A = sin(mask * (B + B^T))``, where B is its output.

    Training makes the state with the lowest ``x^T A x`` the code of the answer.

    Args:
        task: What to learn.
        preset: ``"default"``, or ``"published"`` for the poster's input, encoding, losses and schedule.
        variant: ``"qubo"``, or a baseline: ``"diag"`` has no couplings, and ``"pure"`` outputs the bits
            themselves and needs no solver.
        layers: The linear layers. The poster uses 3 and 5.
        width: Their width. The poster uses 32 and 78.
        mask: A name that :func:`hardware_mask` knows, or a boolean matrix. The default is the recipe's.
        sampler: What minimises the QUBOs, unless a call names another: see :func:`as_solver`.
        seed: For the first weights.

    Example:
        >>> task = GraphMatching(4)
        >>> QuAnt(task, seed=0).qubos(task.generate(10, seed=0).instances).shape
        (10, 8, 8)
    """

    mask: Tensor
    centre: Tensor
    spread: Tensor
    steps: Tensor

    def __init__(
        self,
        task: Task,
        *,
        preset: str = "default",
        variant: str = "qubo",
        layers: int = 5,
        width: int = 78,
        mask: str | ArrayLike | None = None,
        sampler: SamplerLike = "exact",
        seed: Seed = None,
    ) -> None:
        super().__init__()
        if not isinstance(task, Task):
            raise ValueError(f"task must be a Task, such as GraphMatching(4), not {task!r}.")
        self.preset, self.variant = _choice("preset", preset, PRESETS), _choice("variant", variant, VARIANTS)
        self.layers, self.width = check_count("layers", layers), check_count("width", width)
        self.task = dataclasses.replace(task, published=preset == "published")
        self.solver = as_solver(sampler)
        bits, inputs = self.task.encoding.bits, self.task.input_size
        allowed = _as_mask(self.task.recipe.mask if mask is None else mask, self.task.encoding)
        self.register_buffer("mask", torch.from_numpy(allowed if variant == "qubo" else np.eye(bits) > 0))
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))
        self.register_buffer("steps", torch.tensor(0))
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(np.random.default_rng(seed).integers(2**63)))
            self.mlp = MLP(inputs, bits if variant == "pure" else bits**2, layers=layers, width=width)

    def forward(self, inputs: Tensor) -> Tensor:
        """From ``task.inputs(...)`` to QUBOs ``[batch, bits, bits]``, or for Pure to signed bits."""
        return self.with_layer_outputs(inputs)[0]

    def with_layer_outputs(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """What :meth:`forward` returns, and the output of every layer for the MLP loss."""
        *hidden, last = self.mlp((inputs - self.centre) / self.spread)
        if self.variant != "pure":
            last = last.view(-1, *self.mask.shape)
            last = self.mask * (last + last.mT)
        output = last.sin()
        return output, [*hidden, output]

    def qubos(self, instances: Instances) -> Floats:
        """The matrix A of each instance."""
        if self.variant == "pure":
            raise ValueError("The variant pure writes no QUBO. It outputs the bits themselves.")
        return self._outputs(self.task.inputs(instances))

    def to_bqm(self, instance: Any) -> dimod.BinaryQuadraticModel:
        """One instance's QUBO, for any Ocean tool. ``task.encoding.decode`` reads its states."""
        from qiskit_qap.quant.annealing import to_bqm

        return to_bqm(self.qubos([instance])[0])

    def predict(
        self,
        instances: Instances,
        *,
        sampler: SamplerLike | None = None,
        check: bool = True,
        seed: Seed = None,
    ) -> NDArray:
        """A valid answer for each instance.

        The solver's lowest states are projected onto valid codes, and the one with the lowest energy wins.
        The published preset projects only the lowest state.

        Args:
            instances: A batch of what the task takes.
            sampler: What minimises the QUBOs, instead of the model's own. QPU calls are announced first.
            check: Refuse an instance whose answer clearly lies outside the encoding's range.
            seed: For a sampler that takes one.
        """
        solver, rng = self.solver_for(sampler), np.random.default_rng(seed)
        inputs = self.task.inputs(instances)
        for index in range(len(inputs) if check else 0):
            self.task.check_answerable(instances[index])
        self.announce(solver, prediction_batches(len(inputs)), "Prediction")
        batches = np.split(inputs, range(_PREDICTION_BATCH, len(inputs), _PREDICTION_BATCH))
        return np.concatenate([self._answers(self._outputs(batch), solver, rng) for batch in batches])

    def evaluate(self, examples: Examples, *, sampler: SamplerLike | None = None, seed: Seed = None) -> float:
        """The task's metric on ``examples``: an accuracy as a fraction, or a mean error."""
        predicted = self.predict(examples.instances, sampler=sampler, check=False, seed=seed)
        if predicted.shape != examples.answers.shape:
            raise ValueError(
                f"Expected answers of the shape {predicted.shape}, not {examples.answers.shape}."
            )
        return self.task.score(predicted, examples.answers)

    def save(self, path: FilePath) -> None:
        """Write the model as a safetensors file, which :func:`load` reads. The sampler is not stored."""
        write_tensors(path, self.settings, self.state_dict())

    @property
    def settings(self) -> dict[str, Any]:
        """All that defines the model, apart from its tensors."""
        settings = {name: getattr(self, name) for name in ("preset", "variant", "layers", "width")}
        return {**settings, "task": describe(self.task)}

    @property
    def name(self) -> str:
        """What ``solve`` reports as its method."""
        solver = "" if self.variant == "pure" else f" ({self.solver.name})"
        return ("QuAnt" if self.variant == "qubo" else f"QuAnt {self.variant.title()}") + solver

    @property
    def sizes(self) -> range:
        """The problem sizes that a matcher takes. Smaller problems are padded to its k."""
        return range(1, self._matching.k + 1)

    @property
    def traits(self) -> Traits:
        """On a QPU, ``solve`` keeps to its small budget for devices."""
        paid = bool(self.qpu_calls([1]))
        return Traits(fast=not paid, paid=paid)

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """One assignment for each problem, whatever ``shots`` allows: that of its QUBO's minimum."""
        batch = stack(problems)
        places = self.predict(self._matching.pad(batch), check=False, seed=seed)[:, None, : batch.size]
        # Ranking the places keeps the answer valid even if an item went to the padding.
        return Proposals(places.argsort().argsort(), np.ones((len(batch), 1), dtype=bool))

    def solver_for(self, sampler: SamplerLike | None) -> Solver:
        """The solver for ``sampler``, or without one the model's own."""
        return self.solver if sampler is None else as_solver(sampler)

    def qpu_calls(self, batches: Iterable[int], *, sampler: SamplerLike | None = None) -> int:
        """How many calls to a QPU, real or mock, batches of these sizes take."""
        return 0 if self.variant == "pure" else self.solver_for(sampler).qpu_calls(self.mask.numpy(), batches)

    def announce(self, solver: Solver, batches: Iterable[int], activity: str) -> None:
        """State on standard error how many QPU calls lie ahead, if any."""
        if calls := self.qpu_calls(batches, sampler=solver):
            noun = "call" if calls == 1 else "calls"
            print(f"{activity} will make {calls:,} QPU {noun} ({solver.name}).", file=sys.stderr)

    @property
    def _matching(self) -> GraphMatching:
        if not isinstance(self.task, GraphMatching):
            raise ValueError(f"A model for the task {self.task.name} cannot solve assignment problems.")
        return self.task

    def _outputs(self, inputs: Inputs) -> Floats:
        with torch.no_grad():
            return self(torch.from_numpy(inputs).to(self.centre.dtype)).double().numpy()

    def _answers(self, outputs: Floats, solver: Solver, rng: np.random.Generator) -> NDArray:
        encoding = self.task.encoding
        if self.variant == "pure":
            return encoding.decode((outputs > 0).astype(np.uint8))
        count = 1 if self.task.published else _DECODED_STATES
        states: States = solver.solve(outputs, count=count, mask=self.mask.numpy(), seed=rng)
        answers = encoding.decode(states.reshape(-1, encoding.bits))
        best = energies(outputs, encoding.encode(answers).reshape(states.shape)).argmin(axis=1)
        return np.asarray(answers)[np.arange(len(states)) * count + best]


def load(path: FilePath, *, task: Task | None = None, sampler: SamplerLike = "exact") -> QuAnt:
    """Read a model that ``QuAnt.save`` wrote.

    Args:
        path: The file.
        task: Needed only if the task has code of the user's own, since a file holds no code.
        sampler: What minimises the model's QUBOs: see :func:`as_solver`.
    """
    settings, tensors = read_tensors(path, MODEL)
    stored = settings.pop("task")
    task = rebuild_task(path, stored) if task is None else task
    mismatch = f"{path} was trained for another task than {task}."
    if task.encoding.bits != len(tensors["mask"]):
        raise ValueError(mismatch)
    model = QuAnt(task, **settings, mask=tensors["mask"].numpy(), sampler=sampler, seed=0)
    if describe(model.task) != stored or model.centre.shape != tensors["centre"].shape:
        raise ValueError(mismatch)
    model.load_state_dict(tensors)
    return model


def as_solver(sampler: SamplerLike, *, reads: int = DEFAULT_READS) -> Solver:
    """The solver for ``"exact"``, ``"simulated"``, ``"mock-qpu"``, ``"qpu"`` or any ``dimod.Sampler``.

    A sampler with a hardware graph, such as ``DWaveSampler()``, gets many QUBOs tiled into each call.
    ``reads`` is the number of samples that a sampler draws for each QUBO.
    """
    if isinstance(sampler, Solver):
        return sampler
    if isinstance(sampler, str) and sampler == "exact":
        return ExhaustiveSearch()
    from qiskit_qap.quant.annealing import wrap_sampler  # Ocean takes a second to import.

    return wrap_sampler(sampler, reads)


def prediction_batches(instances: int) -> list[int]:
    """The sizes of the batches in which :meth:`QuAnt.predict` solves this many instances."""
    return [min(_PREDICTION_BATCH, instances - start) for start in range(0, instances, _PREDICTION_BATCH)]


def _choice(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"Unknown {name} {value!r}. Choose from {', '.join(choices)}.")
    return value


def _as_mask(mask: str | ArrayLike, encoding: Encoding) -> Mask:
    bits = encoding.bits
    if isinstance(mask, str):
        return hardware_mask(mask, bits, field=encoding.field)
    allowed = np.asarray(mask, dtype=bool)
    if allowed.shape != (bits, bits):
        raise ValueError(f"The mask must have the shape ({bits}, {bits}), not {allowed.shape}.")
    return allowed | allowed.T | np.eye(bits, dtype=bool)
