"""From a network's outputs to ranked answers, and the refusal of those that fail the task's checks."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qiskit_qap.quant.arrays import Mask, ranks
from qiskit_qap.quant.encodings import Bins
from qiskit_qap.quant.solver import LOW_STATES, Solver, lowest_distinct
from qiskit_qap.quant.tasks.base import Instances, Task, first_distinct
from qiskit_qap.support import Floats, Seed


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


def lowest_answers(task: Task, qubos: Floats, count: int, solver: Solver, mask: Mask, seed: Seed) -> NDArray:
    """``[qubo, count, ...]``: the solver's low states projected onto valid codes, ranked by energy."""
    encoding = task.encoding
    all_valid_or_published = isinstance(encoding, Bins) or (task.published and count == 1)
    wanted = min(count if all_valid_or_published else count * LOW_STATES, 2**encoding.bits)
    states = solver.solve(qubos, count=wanted, mask=mask, seed=seed)
    valid = encoding.encode(encoding.decode(states.reshape(-1, encoding.bits))).reshape(states.shape)
    answers = np.asarray(encoding.decode(lowest_distinct(qubos, valid, count).reshape(-1, encoding.bits)))
    return answers.reshape(len(qubos), count, *answers.shape[1:])


def checked_answers(
    task: Task,
    instances: Instances,
    find: Callable[[list[int]], NDArray],
    columns: int | NDArray,
    check: Callable[[Any, NDArray], None] | None,
) -> NDArray:
    """The answers that pass the task's checks.

    Args:
        task: Its ``check_answerable`` runs before any QUBO is solved.
        instances: All that were asked for.
        find: From the indices of some of them to their ranked answers ``[row, answer, ...]``.
        columns: Which ranks to return.
        check: Raises a ``ValueError`` for an instance and a wrong answer.

    Returns:
        Those ranks, after the answers that fail have made way.

    Raises:
        AnswerRefused: If any instance is left without an answer.
    """
    reasons = dict.fromkeys(range(len(instances)), "")
    if type(task).check_answerable is not Task.check_answerable:
        reasons = {index: _objection(task.check_answerable, instances[index]) for index in reasons}
    rows = [index for index, reason in reasons.items() if not reason]
    blank = np.asarray(task.encoding.decode(np.zeros((1, task.encoding.bits), dtype=np.uint8)))
    found = find(rows) if rows else blank[:0, None]
    if rows and check:
        # Repeats of the first answer only stand in for missing ones, and need no check of their own.
        dropped = (found == found[:, :1]).reshape(*found.shape[:2], -1).all(axis=2)
        dropped[:, 0] = False
        for answers, failed, index in zip(found, dropped, rows, strict=True):
            instance = instances[index]
            objections = [_objection(check, instance, answer) for answer in answers[~failed]]
            failed[~failed] = list(map(bool, objections))
            reasons[index] = objections[0] if all(objections) else ""
        found = first_distinct(found, dropped)
    found = ranks(found, columns)
    if refused := {index: reason for index, reason in reasons.items() if reason}:
        kept = np.ma.masked_all((len(instances), *found.shape[1:]), found.dtype)
        kept[rows] = found
        kept[list(refused)] = np.ma.masked
        raise AnswerRefused(refused, kept)
    return found


def _objection(check: Callable[..., None], *arguments: Any) -> str:
    try:
        check(*arguments)
    except ValueError as error:
        return str(error) or "The task's check failed."
    return ""
