"""Opens a model file of any family."""

from __future__ import annotations

import os
from typing import Any

from qiskit_qap.models.files import load_circuit_model
from qiskit_qap.support import holds_tensors


def load_model(path: str | os.PathLike[str], **code: Any) -> Any:
    """Open a model file of any family.

    Args:
        path: What a model's ``save`` or a training command wrote.
        **code: Files hold no code. For a ``CircuitModel`` of your own pass its ``build=`` and ``encode=``,
            and for a QuAnt task of your own pass ``task=``.

    Returns:
        The :class:`~qiskit_qap.models.CircuitModel` or :class:`~qiskit_qap.quant.QuAnt`.

    Raises:
        ValueError: If the file is no model, is damaged, or needs code that was not given.
        OSError: If it cannot be read.
    """
    if holds_tensors(path):
        from qiskit_qap.quant import load

        return load(path, **code)
    return load_circuit_model(path, **code)
