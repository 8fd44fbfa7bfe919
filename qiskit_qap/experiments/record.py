"""The folder in which a study keeps its rows. Each task has a file of its own, so no run needs a lock."""

from __future__ import annotations

import hashlib
import json
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

import qiskit_qap
import transpile_passes
from qiskit_qap.support import check_writable, read_record, write_atomically
from qiskit_qap.support.behaviour import differences, digest

_KIND, _VERSION = "study-record", 1
_LIBRARIES = ("numba", "numpy", "pygmtools", "qiskit", "qiskit-aer", "scipy", "torch")


def _installation() -> str:
    folders = [Path(package.__path__[0]) for package in (qiskit_qap, transpile_passes)]
    files = [file for folder in folders for kind in ("*.py", "*.json") for file in sorted(folder.rglob(kind))]
    versions = [each.version for name in _LIBRARIES for each in distributions(name=name)]
    return digest([hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest(), versions])[:16]


#: This package's files and its libraries' versions, since an upgrade may change what no rehearsal reaches.
INSTALLATION = _installation()


class Record:
    """Rows by their task and by the behaviour of their method. Those of a changed method stay on file.

    Attributes:
        checkpoints: The folder for the study's trainings.
        outdated: For how many tasks :meth:`find` has met only rows of another behaviour.
    """

    def __init__(self, folder: Any) -> None:
        self._folder, self.outdated = Path(folder).resolve(), 0
        self.checkpoints = self._folder / f"training-{INSTALLATION}"
        check_writable(self._folder / "any.json")

    def find(self, task: dict[str, Any], behaviour: dict[str, Any]) -> dict[str, Any] | None:
        """The columns that a method with this behaviour gave for the task, if there are any."""
        paths = sorted((self._folder / digest(task)[:16]).glob("[!.]*.json"))
        for path in paths:
            stored = read_record(path, _KIND, _VERSION)
            columns = stored["columns"] if isinstance(stored.get("columns"), dict) else {}
            if len({len(each) for each in columns.values() if isinstance(each, list)}) != 1:
                raise ValueError(f"{path} is damaged. Delete it, and its rows are measured again.")
            if not differences(stored, {"installation": INSTALLATION, "behaviour": behaviour}):
                return columns
        self.outdated += bool(paths)
        return None

    def add(self, task: dict[str, Any], behaviour: dict[str, Any], result: dict[str, Any]) -> None:
        """Keep a task's columns, whole or not at all."""
        columns = {name: np.asarray(values).tolist() for name, values in result.items()}
        method = {"installation": INSTALLATION, "behaviour": behaviour}
        header = {"format": f"qiskit-qap/{_KIND}", "version": _VERSION}
        # Unlike our other files, this one holds NaN and Infinity, and is too long to indent.
        content = json.dumps(header | task | {"columns": columns} | method)
        write_atomically(self._folder / digest(task)[:16] / f"{digest(method)[:16]}.json", content.encode())
