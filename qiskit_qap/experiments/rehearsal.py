"""Tells whether a stored result is still that of its method, by a short rehearsal of the method."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import qiskit_qap
import transpile_passes
from qiskit_qap.experiments.data import Dataset
from qiskit_qap.experiments.trial import Method, Trial
from qiskit_qap.models import CircuitModel
from qiskit_qap.problems import stack
from qiskit_qap.support.behaviour import digest, fingerprint

_LIBRARIES = ("numba", "numpy", "pygmtools", "qiskit", "qiskit-aer", "scipy", "torch")
# A rehearsal cuts these settings of a method down to 2.
_EFFORTS = ("steps", "refining_steps", "restarts", "candidates", "subproblems")
_TRAINING_PROBLEMS = 12


def short_hash(content: bytes) -> str:
    """A short name for some content."""
    return hashlib.sha256(content).hexdigest()[:12]


def _installation() -> str:
    folders = [Path(package.__path__[0]) for package in (qiskit_qap, transpile_passes)]
    files = [file for folder in folders for kind in ("*.py", "*.json") for file in sorted(folder.rglob(kind))]
    versions = [each.version for name in _LIBRARIES for each in distributions(name=name)]
    return digest([short_hash(b"".join(map(Path.read_bytes, files))), versions])


#: This package's files and its libraries' versions, since an upgrade may change what no rehearsal reaches.
INSTALLATION = _installation()


class _TrainedWeights(list[Any]):
    """Stands in for the folder of models: it trains each one, and keeps its weights."""

    def get(self, name: str, train: Callable[[], CircuitModel]) -> CircuitModel:
        model = train()
        self.append(model.weights)
        return model


def rehearse(method: Method, data: Dataset) -> dict[str, Any]:
    """The fingerprint of a few test problems, the weights after a brief training, and the answers."""
    truth, models = data.training_truth, _TrainedWeights()
    few = replace(
        data,
        training=data.training[:_TRAINING_PROBLEMS],
        training_truth=None if truth is None else truth[:_TRAINING_PROBLEMS],
    )
    answers = _shortened(method).answer(Trial(few, 0, models=models))  # type: ignore[arg-type]
    problems = [stack(data.test).K, data.test_truth]
    return fingerprint(
        {"installation": INSTALLATION, "problems": problems, "weights": models, "answers": answers}
    )


def _shortened(value: Any, name: str = "") -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        settings = (field.name for field in fields(value) if field.init)
        return replace(value, **{each: _shortened(getattr(value, each), each) for each in settings})
    return min(value, 2) if name in _EFFORTS and isinstance(value, int) else value
