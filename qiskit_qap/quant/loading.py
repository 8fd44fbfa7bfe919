"""From a model file back to the model."""

from __future__ import annotations

from qiskit_qap.quant.model import QuAnt, SamplerLike
from qiskit_qap.quant.storage import MODEL, FilePath, describe, read_tensors, rebuild_task
from qiskit_qap.quant.tasks import Task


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
