"""A model from its file."""

from torch import nn

from qiskit_qap.quant.model import QuAnt
from qiskit_qap.quant.model_files import MODEL, FilePath, describe, read_tensors, rebuild_task
from qiskit_qap.quant.solver import SamplerLike
from qiskit_qap.quant.tasks import Task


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
        own = "its author's own backbone. Use load(path, backbone=...)"
        raise ValueError(f"{path} has {own if backbone is None else 'no backbone'}.")
    # Files before version 3 do not name their couplings.
    settings.setdefault("couplings", "instance")
    model = QuAnt(task, **settings, backbone=backbone, mask=tensors["mask"].numpy(), sampler=sampler, seed=0)
    if describe(model.task) != stored or model.centre.shape != tensors["centre"].shape:
        raise ValueError(mismatch)
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise ValueError(f"{path} was trained with another backbone. {error}") from error
    return model
