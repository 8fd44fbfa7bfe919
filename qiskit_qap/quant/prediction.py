"""From a model's QUBOs to ranked answers, and the refusal of those that fail the checks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from qiskit_qap.problems.files.sheet import listed
from qiskit_qap.quant.arrays import at_ranks, without_dropped
from qiskit_qap.quant.encodings import Bins, OneHot
from qiskit_qap.quant.networks import SharedCouplings
from qiskit_qap.quant.solver import LOW_STATES, Solver, lowest_distinct
from qiskit_qap.quant.tasks import Completion
from qiskit_qap.quant.tasks.base import Inputs, Instances, Task
from qiskit_qap.support import Floats, Seed, check_count

if TYPE_CHECKING:
    from qiskit_qap.quant.model import QuAnt

# So many QUBOs are solved at a time, or fewer if their matrices would have more entries.
_BATCH, _BATCH_ENTRIES = 1024, 2**22


class AnswerRefused(ValueError):
    """Some instances have no answer that passes the task's check. The others' answers are kept.

    Attributes:
        reasons: Why each was refused, by its index.
        answers: What ``predict`` would have returned, with the refused rows masked.
    """

    def __init__(self, reasons: dict[int, str], answers: np.ma.MaskedArray) -> None:
        super().__init__(reasons, answers)
        self.reasons, self.answers = reasons, answers

    def __str__(self) -> str:
        index, reason = min(self.reasons.items())
        if len(self.answers) == 1:
            return reason
        return f"Refused {len(self.reasons):,} of {len(self.answers):,} instances. At index {index}: {reason}"


def predict(
    model: QuAnt, instances: Instances, answers: int | None, solver: Solver, check: bool, seed: Seed
) -> NDArray:
    """See :meth:`QuAnt.predict`. An instance that cannot be answered is refused before any QUBO is solved."""
    task, count = model.task, 1 if answers is None else check_count("answers", answers)
    instances = task.without_strays(instances)
    prepared = task.prepare(instances)
    # Why each instance is refused, or an empty text.
    reasons = dict.fromkeys(range(len(prepared)), "")
    if check and type(task).check_answerable is not Task.check_answerable:
        reasons = {index: _objection(task.check_answerable, instances[index]) for index in reasons}
    if rows := [index for index, reason in reasons.items() if not reason]:
        solver.announce(model.coupled, qubo_counts(model, len(rows), count), "Prediction")
        found = unchecked_answers(model, prepared[rows], count, solver, seed)
    else:
        found = np.asarray(task.encoding.decode(np.zeros((1, task.encoding.bits), dtype=np.uint8)))[:0, None]
    if rows and check and (check_answer := _answer_check(model)):
        # Repeats of the first answer only stand in for missing ones, and need no check of their own.
        dropped = (found == found[:, :1]).reshape(*found.shape[:2], -1).all(axis=2)
        dropped[:, 0] = False
        for ranked, failed, index in zip(found, dropped, rows, strict=True):
            objections = list(map(partial(_objection, check_answer, instances[index]), ranked[~failed]))
            failed[~failed] = list(map(bool, objections))
            reasons[index] = objections[0] if all(objections) else ""
        found = without_dropped(found, dropped)
    found = at_ranks(found, 0 if answers is None else np.arange(count))
    if refused := {index: reason for index, reason in reasons.items() if reason}:
        kept = np.ma.masked_all((len(instances), *found.shape[1:]), found.dtype)
        kept[rows] = found
        kept[list(refused)] = np.ma.masked
        raise AnswerRefused(refused, kept)
    return found


def unchecked_answers(model: QuAnt, prepared: NDArray, count: int, solver: Solver, seed: Seed) -> NDArray:
    """The answers ``[row, rank, ...]`` to the rows of ``task.prepare``. No QPU call is announced."""
    lowest = partial(_lowest_answers, model, solver, np.random.default_rng(seed))
    return np.concatenate([model.task.answer(batch, lowest, count) for batch in _batches(model, prepared)])


def qubo_counts(model: QuAnt, instances: int, answers: int = 1) -> list[int]:
    """The sizes of the batches of QUBOs that a prediction for so many instances solves."""
    batches = _batches(model, range(instances))
    return [count for batch in batches for count in model.task.qubo_counts(len(batch), answers)]


@torch.no_grad()
def network_outputs(model: QuAnt, inputs: Inputs) -> Floats:
    """What the network writes in evaluation mode. The model's own mode stays as it is."""
    training = model.training
    try:
        return model.eval()(torch.from_numpy(inputs)).double().numpy()
    finally:
        model.train(training)


def _batches(model: QuAnt, rows: Any) -> list[Any]:
    size = min(_BATCH, _BATCH_ENTRIES // model.mask.numel() + 1)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _lowest_answers(model: QuAnt, solver: Solver, seed: Seed, inputs: Inputs, count: int) -> NDArray:
    """``[row, count, ...]``: the solver's low states projected onto valid codes, and ranked by energy."""
    code, outputs = model.task.encoding, network_outputs(model, inputs)
    if model.variant == "pure":
        # A one-hot field takes the value with the highest output.
        states: NDArray = outputs if isinstance(code, OneHot) else (outputs > 0).astype(np.uint8)
        return np.asarray(code.decode(states))[:, None].repeat(count, axis=1)
    # Every state of bins is valid, and the published method projects only the lowest state.
    spare = 1 if isinstance(code, Bins) or (model.task.published and count == 1) else LOW_STATES
    states = solver.solve(outputs, count=min(count * spare, 2**code.bits), mask=model.coupled, seed=seed)
    valid = code.encode(code.decode(states.reshape(-1, code.bits))).reshape(states.shape)
    answers = np.asarray(code.decode(lowest_distinct(outputs, valid, count).reshape(-1, code.bits)))
    return answers.reshape(-1, count, *answers.shape[1:])


def _answer_check(model: QuAnt) -> Callable[[Any, NDArray], None] | None:
    """What raises for an answer that can be seen to be wrong, if anything can."""
    task, network = model.task, model.scalable
    if not (
        isinstance(task, Completion) and isinstance(network, SharedCouplings) and model.variant == "qubo"
    ):
        return None if type(task).check_answer is Task.check_answer else task.check_answer

    def check_learned_rules(instance: Any, answer: NDArray) -> None:
        if broken := network.broken_fields(task.encoding.encode([answer])):
            names = [task.headings[each] if task.headings else each for each in broken]
            raise ValueError(
                "No sample keeps the learned rules. The best one breaks them at the "
                f"{listed('field', names)}. The known fields may allow no completion, the sampler may need "
                "more reads, or the model more examples."
            )
        task.check_answer(instance, answer)

    return check_learned_rules


def _objection(check: Callable[..., None], *arguments: Any) -> str:
    try:
        check(*arguments)
    except ValueError as error:
        return str(error) or "The task's check failed."
    return ""
