"""Routes on disk. A file that cannot be read or written only costs a new search."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from qiskit_qap.support.jit import source_digest

_HEADER = {"format": "qiskit-qap/route", "version": 1}
# Each new calibration of a device brings new routes, so only the latest are kept.
_KEPT = 256


def remembered(question: object, search: Callable[[], Any]) -> Any:
    """The stored answer to this question's ``repr``, or else that of ``search``, which must suit JSON."""
    # A route means something only to the code that found it.
    key = _digest(source_digest(search.__module__) + repr(question))
    folder = Path(os.environ.get("QISKIT_QAP_CACHE") or user_cache_path("qiskit-qap")) / "routes"
    file = folder / f"{key[:32]}.json"
    with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
        record = json.loads(file.read_bytes())
        if record == _record(key, record["route"]):
            return record["route"]
    route = search()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(_record(key, route), separators=(",", ":")))
        for old in sorted(folder.glob("?" * 32 + ".json"), key=lambda path: path.stat().st_mtime)[:-_KEPT]:
            old.unlink()
    return route


def _record(key: str, route: Any) -> dict[str, Any]:
    # A wrong route would give a wrong circuit, so the checksum ties it to its question.
    return {**_HEADER, "checksum": _digest(key + json.dumps(route)), "route": route}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
