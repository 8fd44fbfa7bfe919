"""The network that writes QUBOs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor, nn

from qiskit_qap.gradient_descent.loop import seeded_torch
from qiskit_qap.problems import QAP, Proposals, Traits, stack
from qiskit_qap.problems.files.sheet import listed
from qiskit_qap.quant.arrays import Mask, ranks
from qiskit_qap.quant.encodings import BitString, OneHot
from qiskit_qap.quant.masks import as_mask
from qiskit_qap.quant.model_files import MODEL, FilePath, describe, read_tensors, rebuild_task, write_tensors
from qiskit_qap.quant.networks import MLP, PairCouplings, ScalableNetwork, SharedCouplings
from qiskit_qap.quant.ranking import checked_answers, lowest_answers
from qiskit_qap.quant.solver import DEFAULT_READS, EXACT_BITS, ExhaustiveSearch, Solver
from qiskit_qap.quant.tasks import Completion, Examples, GraphMatching, Task
from qiskit_qap.quant.tasks.base import Inputs, Instances
from qiskit_qap.quant.tasks.matching import MAX_NODES
from qiskit_qap.support import Floats, Seed, check_count

if TYPE_CHECKING:
    import dimod

SamplerLike: TypeAlias = "str | Solver | dimod.Sampler"

PRESETS = ("default", "published")
VARIANTS = ("qubo", "diag", "pure")

#: Who writes the couplings, with the default layers and width of the MLPs.
COUPLINGS = {"instance": (5, 78), "shared": (2, 78), "pairs": (2, 16)}
#: A QUBO reaches its solver as a dense matrix, which at this size takes 134 MB.
MAX_BITS = 4096

# A prediction solves so many QUBOs at a time, or fewer if their matrices would have more entries.
_PREDICTION_BATCH, _PREDICTION_ENTRIES = 1024, 2**22


class QuAnt(nn.Module):
    """A network that turns an instance into a QUBO, the matrix A.

    Training makes the state with the lowest ``x^T A x`` the code of the answer. For small tasks, an MLP
    writes all of ``A = sin(mask * (B + B^T))``, where B is its output. Larger ones have couplings that scale.

    Row and column j of A belong to bit j of the task's :class:`Encoding`. The network's inputs are the task's
    :meth:`~Task.features`, and its weights are those of a torch module.

    Args:
        task: What to learn.
        preset: ``"default"``, or ``"published"`` for the input, encoding, losses and schedule of
            :term:`the poster`.
        variant: ``"qubo"``, or a baseline: ``"diag"`` has no couplings, and ``"pure"`` outputs the bits
            themselves and needs no solver.
        couplings: ``"instance"`` if the MLP writes them all for each instance. ``"shared"`` if they are plain
            weights and an instance sets only the diagonal, which is the default for :class:`OneHot` codes and
            for a :class:`BitString` of more than 24 bits. ``"pairs"`` if a small MLP writes each from one
            affinity, as it does for one-hot graph matching.
        layers: The MLP's linear layers: by default 5, or 2 with couplings that scale.
        width: Their width: by default 78, or 16 for pairs. The poster uses 32 and 78.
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
        usual_layers, usual_width = COUPLINGS[self.couplings]
        self.layers = layers = check_count("layers", usual_layers if layers is None else layers)
        self.width = width = check_count("width", usual_width if width is None else width)
        bits, inputs = self.task.encoding.bits, self.task.input_size
        if bits > MAX_BITS:
            raise ValueError(f"A QUBO may have {MAX_BITS:,} bits at most, but this task needs {bits:,}.")
        self.solver = as_solver(sampler, bits=bits)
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
        return model._outputs(model.task.inputs(self.task.without_strays(instances)))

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
        solver, qubos = self.solver_for(sampler), self.qubos(instances)
        model = self._sized(instances)
        model.announce(solver, [len(qubos)], "Sampling")
        return solver.sample(qubos, mask=model.coupled, seed=seed)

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
        if (model := self._sized(instances)) is not self:
            return model.predict(instances, answers=answers, sampler=sampler, check=check, seed=seed)
        solver, count = self.solver_for(sampler), 1 if answers is None else check_count("answers", answers)
        instances = self.task.without_strays(instances)
        prepared, columns = self.task.prepare(instances), 0 if answers is None else np.arange(count)

        def find(rows: list[int]) -> NDArray:
            self.announce(solver, self.qubo_counts(len(rows), count), "Prediction")
            return self.answer(prepared[rows], count, solver, seed)

        if check:
            return checked_answers(self.task, instances, find, columns, self._answer_check)
        return ranks(find(list(range(len(prepared)))), columns)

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

    def answer(self, prepared: NDArray, count: int, solver: Solver, seed: Seed) -> NDArray:
        """The unchecked and unannounced answers ``[row, answer, ...]`` to the rows of ``task.prepare``.

        :meta private:
        """
        lowest = partial(self._lowest, solver, np.random.default_rng(seed))
        batches = np.split(prepared, self._batch_starts(len(prepared))[1:])
        return np.concatenate([self.task.answer(batch, lowest, count) for batch in batches])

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
        """Answer assignment problems by their QUBOs' minima, as a :term:`proposer`.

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
        return Proposals(places.argsort().argsort(), np.ones((len(batch), 1), dtype=bool))

    def solver_for(self, sampler: SamplerLike | None) -> Solver:
        """The solver for ``sampler``, or without one the model's own.

        :meta private:
        """
        return self.solver if sampler is None else as_solver(sampler, bits=len(self.mask))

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
        counts = [count for size in batches for count in self.qubo_counts(size, answers)]
        return self.calls_for(self.solver_for(sampler), counts)

    def qubo_counts(self, instances: int, answers: int = 1) -> list[int]:
        """The sizes of the batches of QUBOs that a prediction solves.

        :meta private:
        """
        sizes = np.diff([*self._batch_starts(instances), instances]).tolist()
        return [count for size in sizes for count in self.task.qubo_counts(size, answers)]

    def calls_for(self, solver: Solver, qubo_counts: Sequence[int]) -> int:
        """How many QPU calls batches of so many of this model's QUBOs take.

        :meta private:
        """
        return solver.qpu_calls(self.coupled, qubo_counts) if qubo_counts and self.variant != "pure" else 0

    def announce(self, solver: Solver, qubo_counts: Sequence[int], activity: str) -> None:
        """State on standard error how many QPU calls lie ahead, if any.

        :meta private:
        """
        if calls := self.calls_for(solver, qubo_counts):
            noun = "call" if calls == 1 else "calls"
            print(f"{activity} will make {calls:,} QPU {noun} ({solver.name}).", file=sys.stderr)

    @property
    def _matching(self) -> GraphMatching:
        if not isinstance(self.task, GraphMatching):
            raise ValueError(f"A model for the task {self.task.name} cannot solve assignment problems.")
        return self.task

    def _batch_starts(self, instances: int) -> range:
        return range(0, instances, min(_PREDICTION_BATCH, _PREDICTION_ENTRIES // self.mask.numel() + 1))

    def _sized(self, instances: Instances) -> QuAnt:
        """This model, or for matchings of another size one of that size with the same network."""
        # Anything but a list of problems is left to the task, which names the fault.
        listed_problems = self.couplings == "pairs" and isinstance(instances, Sized)
        if not listed_problems or (size := stack(instances[:1]).size) == self._matching.k:
            return self
        model = QuAnt(replace(self._matching, k=size), variant=self.variant, sampler=self.solver)
        model.scalable = self.scalable
        return model

    @property
    def _answer_check(self) -> Callable[[Any, NDArray], None] | None:
        """What raises for an answer that can be seen to be wrong, if anything can."""
        task, network = self.task, self.scalable
        if not (
            isinstance(task, Completion) and isinstance(network, SharedCouplings) and self.variant == "qubo"
        ):
            return None if type(task).check_answer is Task.check_answer else task.check_answer

        def check(instance: Any, answer: NDArray) -> None:
            if broken := network.broken_fields(task.encoding.encode([answer])):
                names = [task.headings[each] if task.headings else each for each in broken]
                raise ValueError(
                    "No sample keeps the learned rules. The best one breaks them at the "
                    f"{listed('field', names)}. The known fields may allow no completion, the sampler may "
                    "need more reads, or the model more examples."
                )
            task.check_answer(instance, answer)

        return check

    def _outputs(self, inputs: Inputs) -> Floats:
        training = self.training
        try:
            with torch.no_grad():
                return self.eval()(torch.from_numpy(inputs)).double().numpy()
        finally:
            self.train(training)

    def _lowest(self, solver: Solver, rng: np.random.Generator, inputs: Inputs, count: int) -> NDArray:
        encoding, outputs = self.task.encoding, self._outputs(inputs)
        if self.variant == "pure":
            # A one-hot field takes the value with the highest output.
            states: NDArray = outputs if isinstance(encoding, OneHot) else (outputs > 0).astype(np.uint8)
            return np.asarray(encoding.decode(states))[:, None].repeat(count, axis=1)
        return lowest_answers(self.task, outputs, count, solver, self.coupled, rng)


def load(
    path: FilePath,
    *,
    task: Task | None = None,
    backbone: nn.Module | None = None,
    sampler: SamplerLike = "auto",
) -> QuAnt:
    """Read a model that ``QuAnt.save`` wrote.

    Args:
        path: The file.
        task: Needed only if the task has code of the user's own, since a file holds no code.
        backbone: Likewise a module of the form that the model was made with. It gets the stored weights.
        sampler: What minimises the model's QUBOs: see :func:`as_solver`.

    Returns:
        The model.

    Raises:
        ValueError: If the file is damaged or newer, or ``task`` or ``backbone`` is missing or another.
    """
    settings, tensors = read_tensors(path, MODEL)
    stored = settings.pop("task")
    task = rebuild_task(path, stored) if task is None else task
    mismatch = f"{path} was trained for another task than {task}."
    if task.encoding.bits != len(tensors["mask"]):
        raise ValueError(mismatch)
    if bool(settings.pop("backbone", None)) != (backbone is not None):
        wanted = (
            "has its author's own backbone. Use load(path, backbone=...)"
            if backbone is None
            else "has no backbone"
        )
        raise ValueError(f"{path} {wanted}.")
    settings.setdefault("couplings", "instance")
    model = QuAnt(task, **settings, backbone=backbone, mask=tensors["mask"].numpy(), sampler=sampler, seed=0)
    if describe(model.task) != stored or model.centre.shape != tensors["centre"].shape:
        raise ValueError(mismatch)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise ValueError(f"{path} was trained with another backbone. {error}") from error
    return model


def as_solver(sampler: SamplerLike, *, reads: int = DEFAULT_READS, bits: int = 0) -> Solver:
    """Choose what minimises QUBOs.

    Args:
        sampler: ``"auto"``, ``"exact"``, ``"simulated"``, ``"mock-qpu"``, ``"qpu"``, a :class:`Solver` or any
            ``dimod.Sampler``. One with a hardware graph, such as ``DWaveSampler()``, gets many QUBOs tiled
            into each call.
        reads: The samples that a sampler draws for each QUBO.
        bits: The size of the QUBOs. ``"auto"`` is exhaustive search up to 24 bits, and simulated annealing
            beyond.

    Returns:
        The solver.

    Raises:
        ValueError: If the name is unknown, or ``"qpu"`` finds no credentials.
        RunError: If the QPU cannot be reached.
    """
    if isinstance(sampler, Solver):
        return sampler
    if sampler == "auto":
        sampler = "exact" if bits <= EXACT_BITS else "simulated"
    if sampler == "exact":
        return ExhaustiveSearch()
    from qiskit_qap.quant.annealing import wrap_sampler  # Ocean takes a second to import.

    return wrap_sampler(sampler, reads, bits)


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
