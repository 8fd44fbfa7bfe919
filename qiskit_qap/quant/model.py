"""The model: a network that writes QUBOs, and what a user can ask of it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence, Sized
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from qiskit_qap.gradient_descent.loop import seeded_torch
from qiskit_qap.problems import QAP, Proposals, Traits, stack
from qiskit_qap.quant import prediction
from qiskit_qap.quant.arrays import Mask
from qiskit_qap.quant.encodings import BitString, OneHot
from qiskit_qap.quant.masks import as_mask
from qiskit_qap.quant.model_files import FilePath, describe, write_tensors
from qiskit_qap.quant.networks import MLP, PairCouplings, ScalableNetwork, SharedCouplings
from qiskit_qap.quant.solver import EXACT_BITS, ExhaustiveSearch, SamplerLike, Solver, as_solver
from qiskit_qap.quant.tasks import Completion, Examples, GraphMatching, Task
from qiskit_qap.quant.tasks.base import Instances
from qiskit_qap.quant.tasks.matching import MAX_NODES
from qiskit_qap.support import Floats, Seed, check_count

if TYPE_CHECKING:
    import dimod

PRESETS = ("default", "published")
VARIANTS = ("qubo", "diag", "pure")

#: For each kind of couplings, the default layers and width of the MLPs.
_USUAL_SIZES = {"instance": (5, 78), "shared": (2, 78), "pairs": (2, 16)}
#: A QUBO reaches its solver as a dense matrix, which at this size takes 134 MB.
MAX_BITS = 4096


class QuAnt(nn.Module):
    """A network that turns an instance into a QUBO, the matrix A.

    Training makes the state with the lowest ``x^T A x`` the code of the answer. For small tasks, an MLP
    writes all of ``A = sin(mask * (B + B^T))``, where B is its output. Larger ones have couplings that scale.

    Row and column j of A belong to bit j of the task's :class:`Encoding`. The network's inputs are the task's
    :meth:`~Task.features`, and its weights are those of a torch module.

    Args:
        task: What to learn.
        preset: ``"default"``, or ``"published"`` for the input, encoding, losses and schedule with
            which :term:`QuAnt` was published.
        variant: ``"qubo"``, or a baseline: ``"diag"`` has no couplings, and ``"pure"`` outputs the bits
            themselves and needs no solver.
        couplings: ``"instance"`` if the MLP writes them all for each instance. ``"shared"`` if they are plain
            weights and an instance sets only the diagonal, which is the default for :class:`OneHot` codes and
            for a :class:`BitString` of more than 24 bits. ``"pairs"`` if a small MLP writes each from one
            affinity, as it does for one-hot graph matching.
        layers: The MLP's linear layers: by default 5, or 2 with couplings that scale.
        width: Their width: by default 78, or 16 for pairs. The authors use 32 and 78.
        backbone: A torch module to use instead of the MLP. It maps the standardised inputs
            ``[batch, task.input_size]`` to B, as ``bits * bits`` numbers each, or for Pure ``bits``.
        mask: A name that :func:`hardware_mask` knows, or a boolean matrix. The default is the recipe's.
        sampler: What minimises the QUBOs, unless a call names another: see :func:`as_solver`.
        seed: For the first weights.

    Raises:
        ValueError: If the task, the backbone or the mask does not fit, or a name is unknown.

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
        couplings: str | None = None,
        layers: int | None = None,
        width: int | None = None,
        backbone: nn.Module | None = None,
        mask: str | ArrayLike | None = None,
        sampler: SamplerLike = "auto",
        seed: Seed = None,
    ) -> None:
        super().__init__()
        if not isinstance(task, Task):
            raise ValueError(f"task must be a Task, such as GraphMatching(4), not {task!r}.")
        self.preset, self.variant = _choice("preset", preset, PRESETS), _choice("variant", variant, VARIANTS)
        self.task = task.for_preset(preset == "published")
        self.couplings = _couplings(self.task, couplings, self.task.published or backbone is not None)
        usual_layers, usual_width = _USUAL_SIZES[self.couplings]
        self.layers = layers = check_count("layers", usual_layers if layers is None else layers)
        self.width = width = check_count("width", usual_width if width is None else width)
        bits, inputs = self.task.encoding.bits, self.task.input_size
        if bits > MAX_BITS:
            raise ValueError(f"A QUBO may have {MAX_BITS:,} bits at most, but this task needs {bits:,}.")
        self.solver = as_solver(sampler, bits=self.most_bits)
        allowed = as_mask(self.task.recipe.mask if mask is None else mask, bits, self.task.encoding.field)
        self.register_buffer("mask", torch.from_numpy(allowed if variant == "qubo" else np.eye(bits) > 0))
        if self.couplings == "pairs" and not allowed.all():
            raise ValueError("One-hot graph matching takes no mask, since its model serves every size.")
        #: Whether training measures the inputs' centre and spread. Affinities and known fields need none.
        self.standardises = self.couplings != "pairs" and not isinstance(task, Completion)
        self.register_buffer("centre", torch.zeros(inputs if self.standardises else 1))
        self.register_buffer("spread", torch.ones_like(self.centre))
        self.register_buffer("steps", torch.tensor(0))
        self.backbone, self._written = backbone, bits if variant == "pure" else bits**2
        #: The steps at which the last training was validated, with the task's metric at each.
        self.validations: list[tuple[int, float]] = []
        self.scalable: ScalableNetwork | None = None
        if backbone is not None:
            if not isinstance(backbone, nn.Module):
                raise ValueError(f"backbone must be a torch module, not {backbone!r}.")
            return
        with seeded_torch(int(np.random.default_rng(seed).integers(2**63))):
            if self.couplings == "instance":
                self.mlp = MLP(inputs, self._written, layers=layers, width=width)
            elif self.couplings == "pairs":
                self.scalable = PairCouplings(task.encoding, variant == "qubo", layers=layers, width=width)
            else:
                # Without couplings, known fields can reach the others only as the inputs of a network.
                inputs = 0 if isinstance(task, Completion) and variant == "qubo" else inputs
                self.scalable = SharedCouplings(
                    task.encoding, self.mask.numpy(), inputs, layers=layers, width=width
                )

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A model that an earlier release stored with torch.save writes its whole QUBO.
        earlier = {"couplings": "instance", "scalable": None, "standardises": True}
        super().__setstate__(state if "couplings" in state else state | earlier)

    def forward(self, inputs: Tensor) -> Tensor:
        """Run the network, with gradients.

        Args:
            inputs: ``task.inputs(instances)``, as a tensor.

        Returns:
            The QUBOs ``[batch, bits, bits]``, or for the variant pure the signed bits ``[batch, bits]``.
        """
        return self.with_layer_outputs(inputs)[0]

    def with_layer_outputs(self, inputs: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Run the network, and keep what the MLP loss needs.

        Args:
            inputs: As for :meth:`forward`.

        Returns:
            What that returns, and the output of every layer.

        Raises:
            ValueError: If the backbone's output has another shape.
        """
        standard = self.standardised(inputs)
        if self.scalable and self.variant == "pure":
            return -self.scalable.costs(standard, standard.new_zeros(len(inputs), self._written)), []
        if self.scalable:
            return self.scalable(standard, self.task.encoding), []
        *hidden, last = self.mlp(standard) if self.backbone is None else [self.backbone(standard)]
        if last.shape[:1] != inputs.shape[:1] or last[0].numel() != self._written:
            raise ValueError(
                f"The backbone must give {self._written} numbers for each of {len(inputs)} instances, "
                f"not the shape {tuple(last.shape)}."
            )
        last = last.reshape(len(last), -1)
        if self.variant != "pure":
            last = last.view(-1, *self.mask.shape)
            last = self.mask * (last + last.mT)
        output = last.sin()
        return output, [*hidden, output]

    def standardised(self, inputs: Tensor) -> Tensor:
        """The inputs as the network reads them.

        :meta private:
        """
        return ((inputs - self.centre) / self.spread).to(self.centre.dtype)

    @property
    def coupled(self) -> Mask:
        """``[bits, bits]``: the entries of its QUBOs that may differ from 0, which an annealer must embed."""
        mask, encoding = self.mask.numpy(), self.task.encoding
        if isinstance(self.scalable, SharedCouplings):
            mask = self.scalable.matrix(self.scalable.kept).numpy() | np.eye(len(mask), dtype=bool)
        return mask | encoding.rivals if self.scalable and isinstance(encoding, OneHot) else mask

    def qubos(self, instances: Instances) -> Floats:
        """Write each instance's matrix A. With stages, it is that of the first.

        Args:
            instances: A batch of what the task takes.

        Returns:
            ``[instance, bits, bits]``.

        Raises:
            ValueError: For the variant pure, which writes none.
        """
        if self.variant == "pure":
            raise ValueError("The variant pure writes no QUBO. It outputs the bits themselves.")
        model = self._sized(instances)
        return prediction.network_outputs(model, model.task.inputs(self.task.without_strays(instances)))

    def to_bqm(self, instance: Any) -> dimod.BinaryQuadraticModel:
        """Write one instance's QUBO for any Ocean tool.

        Args:
            instance: What the task takes.

        Returns:
            A model over the bits, whose states ``task.encoding.decode`` reads.

        Raises:
            ValueError: For the variant pure, which writes none.
        """
        from qiskit_qap.quant.annealing import to_bqm

        return to_bqm(self.qubos([instance])[0])

    def sample(
        self, instances: Instances, *, sampler: SamplerLike | None = None, seed: Seed = None
    ) -> list[dimod.SampleSet]:
        """What the sampler reads from each of :meth:`qubos`.

        Args:
            instances: A batch of what the task takes.
            sampler: What samples the QUBOs, instead of the model's own. QPU calls are announced first.
            seed: For a sampler that takes one.

        Returns:
            For each instance a ``SampleSet`` over the QUBO's bits, with its energies, each read's count and
            the sampler's ``info``. Exhaustive search gives the 16 lowest states once each.

        Raises:
            SamplerError: If the sampler fails.
        """
        solver, qubos, mask = self.solver_for(sampler), self.qubos(instances), self._sized(instances).coupled
        solver.announce(mask, [len(qubos)], "Sampling")
        return solver.sample(qubos, mask=mask, seed=seed)

    def predict(
        self,
        instances: Instances,
        *,
        answers: int | None = None,
        sampler: SamplerLike | None = None,
        check: bool = True,
        seed: Seed = None,
    ) -> NDArray:
        """A valid answer for each instance, or several.

        The solver's lowest states are projected onto valid codes, which are ranked by their energy. For one
        answer, the published preset projects only the lowest state.

        Args:
            instances: A batch of what the task takes.
            answers: How many distinct answers to give for each instance, the lowest first. The first stands
                in for any that were not found or that fail the check.
            sampler: What minimises the QUBOs, instead of the model's own. QPU calls are announced first.
            check: Refuse an instance whose points the answer does not align, that lies outside the range, or
                for which no sample keeps the learned rules of a :class:`Completion`.
            seed: For a sampler that takes one.

        Returns:
            ``[instance, ...]``, or with ``answers`` ``[instance, answer, ...]``.

        Raises:
            AnswerRefused: If the check fails for any instance. It holds the other answers.
            SamplerError: If the sampler fails.
        """
        return prediction.predict(
            self._sized(instances), instances, answers, self.solver_for(sampler), check, seed
        )

    def evaluate(
        self,
        examples: Examples,
        *,
        answers: int | None = None,
        sampler: SamplerLike | None = None,
        seed: Seed = None,
    ) -> float:
        """Score the model's unchecked answers. Where several are right, any of them will do.

        Args:
            examples: The instances, with their true answers.
            answers: If given, all right answers must be among so many of the model's.
            sampler: What minimises the QUBOs, instead of the model's own.
            seed: For a sampler that takes one.

        Returns:
            The task's metric, which is an accuracy as a fraction, or a mean error.

        Raises:
            SamplerError: If the sampler fails.
        """
        found = self.predict(examples.instances, answers=answers, sampler=sampler, check=False, seed=seed)
        return self.task.rate(found, examples, several=answers is not None)

    def save(self, path: FilePath) -> None:
        """Write the model for :func:`load`. The sampler is not stored.

        Args:
            path: The safetensors file.

        Raises:
            OSError: If it cannot be written.
        """
        # A backbone's tensors may be views, or shared between layers.
        tensors = {
            name: each.clone(memory_format=torch.contiguous_format)
            for name, each in self.state_dict().items()
        }
        write_tensors(path, self.settings, tensors)

    @property
    def settings(self) -> dict[str, Any]:
        """All that defines the model, apart from its tensors."""
        settings = {name: getattr(self, name) for name in ("preset", "variant", "layers", "width")}
        if self.scalable:
            settings["couplings"] = self.couplings
        if self.backbone is not None:
            settings["backbone"] = describe(self.backbone)
        return {**settings, "task": describe(self.task)}

    @property
    def name(self) -> str:
        """What ``solve`` reports as its method."""
        solver = "" if self.variant == "pure" else f" ({self.solver.name})"
        return ("QuAnt" if self.variant == "qubo" else f"QuAnt {self.variant.title()}") + solver

    @property
    def sizes(self) -> range:
        """The problem sizes that a matcher takes. Unless it is one-hot, smaller ones are padded to its k."""
        return range(1, (MAX_NODES if self._matching.one_hot else self._matching.k) + 1)

    @property
    def traits(self) -> Traits:
        """On a QPU, ``solve`` keeps to its small budget for devices."""
        paid = bool(self.qpu_calls([1]))
        return Traits(fast=not (paid or self.scalable), paid=paid)

    def propose(self, problems: Sequence[QAP], *, shots: int, seed: Seed = None) -> Proposals:
        """Answer assignment problems by their QUBOs' minima, as ``solve`` asks of a model.

        Args:
            problems: Problems of one size, up to the task's k.
            shots: Ignored.
            seed: For a sampler that takes one.

        Returns:
            One assignment for each problem.

        Raises:
            ValueError: If the task is not graph matching, or the problems are too large.
        """
        batch = stack(problems)
        task = GraphMatching(max(batch.size, 2)) if self._matching.one_hot else self._matching
        places = self.predict(task.pad(batch), check=False, seed=seed)[:, None, : batch.size]
        # Ranking the places keeps the answer valid even if an item went to the padding.
        return Proposals.all_kept(places.argsort().argsort())

    @property
    def most_bits(self) -> int:
        """The size of the largest QUBO that the model can write, which its solver must take.

        :meta private:
        """
        return MAX_NODES**2 if self.couplings == "pairs" else self.task.encoding.bits

    def solver_for(self, sampler: SamplerLike | None) -> Solver:
        """The solver for ``sampler``, or without one the model's own. The variant pure calls no sampler.

        :meta private:
        """
        solver = self.solver if sampler is None else as_solver(sampler, bits=self.most_bits)
        return ExhaustiveSearch() if self.variant == "pure" else solver

    def qpu_calls(
        self, batches: Iterable[int], *, answers: int = 1, sampler: SamplerLike | None = None
    ) -> int:
        """Count the calls to a QPU, real or mock, that predictions would take.

        Args:
            batches: The number of instances in each prediction.
            answers: The answers for each instance.
            sampler: Instead of the model's own.

        Returns:
            The calls, which are 0 for any other sampler.
        """
        counts = [count for size in batches for count in prediction.qubo_counts(self, size, answers)]
        return self.solver_for(sampler).qpu_calls(self.coupled, counts)

    @property
    def _matching(self) -> GraphMatching:
        if not isinstance(self.task, GraphMatching):
            raise ValueError(f"A model for the task {self.task.name} cannot solve assignment problems.")
        return self.task

    def _sized(self, instances: Instances) -> QuAnt:
        """This model, or for matchings of another size one that writes their QUBOs with the same network."""
        # Anything but a list of problems is left to the task, which names the fault.
        listed_problems = self.couplings == "pairs" and isinstance(instances, Sized)
        if not listed_problems or (size := stack(instances[:1]).size) == self._matching.k:
            return self
        model = QuAnt(replace(self._matching, k=size), variant=self.variant, sampler="exact")
        model.scalable = self.scalable
        return model


def _couplings(task: Task, asked: str | None, whole_network: bool) -> str:
    """The couplings that were asked for, or the task's usual ones. A ``whole_network`` writes all of A."""
    code = task.encoding
    if isinstance(task, Completion | GraphMatching) and isinstance(code, OneHot):
        fitting = ["shared" if isinstance(task, Completion) else "pairs"]
    elif isinstance(code, OneHot) or (isinstance(code, BitString) and code.bits > EXACT_BITS):
        fitting = ["shared", "instance"]
    else:
        fitting = ["instance", "shared"]
    if not whole_network:
        return _choice("couplings", asked or fitting[0], fitting)
    if "instance" not in fitting or asked not in (None, "instance"):
        raise ValueError("Couplings that scale take neither a backbone nor the published preset.")
    return "instance"


def _choice(name: str, value: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise ValueError(f"Unknown {name} {value!r}. Choose from {', '.join(choices)}.")
    return value
