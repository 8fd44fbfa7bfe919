"""Files that are written whole or not at all, and that carry their format and its version."""

from __future__ import annotations

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now, rather than after long work, if :func:`write_atomically` could not write ``path``."""
    given = Path(path)
    if given.is_dir():
        raise ValueError(f"{path} is a folder. Name a file to write.")
    if given.exists() and not given.is_file():
        raise ValueError(f"{path} is a pipe, a device or a socket. Name a regular file to write.")
    if given.exists() and not os.access(given, os.W_OK):
        raise ValueError(f"Cannot write {path}: the file is read-only.")
    folder = next(parent for parent in given.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise ValueError(f"Cannot write {path}: {folder} is not a folder that you may write to.")


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Replace the file at ``path`` in one step, so that a crash leaves the old one whole. Its mode stays."""
    check_writable(path)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        # Whoever opens the draft of a private file, even while it is empty, could read it later.
        draft.touch(0o600 if target.exists() else 0o666, exist_ok=False)
        with draft.open("wb") as file:
            if target.exists():
                _copy_permissions(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(source: Path, target: Path) -> None:
    if os.name == "posix":
        with suppress(PermissionError):  # A member may keep the group, but only root the owner.
            os.chown(target, -1, source.stat().st_gid)
            os.chown(target, source.stat().st_uid, -1)
    shutil.copymode(source, target)


@contextmanager
def exclusively(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold ``path`` against other runs, or raise ``ValueError`` if one holds it. A crash releases it."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    marker = target.with_name(f".{target.name}.lock")
    lock = FileLock(marker, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise ValueError(f"Another run is writing {path}. Wait for it, or write elsewhere.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            marker.unlink()
        lock.release()


def write_record(path: str | os.PathLike[str], kind: str, version: int, fields: Mapping[str, Any]) -> None:
    """Store ``fields`` as JSON, under the format name ``qiskit-qap/<kind>``."""
    record = {"format": f"qiskit-qap/{kind}", "version": version, **fields}
    write_atomically(path, json.dumps(record, indent=1, allow_nan=False).encode() + b"\n")


def read_record(path: str | os.PathLike[str], kind: str, version: int) -> dict[str, Any]:
    """Read what :func:`write_record` stored, in format version ``version`` or older."""
    try:
        record = json.loads(Path(path).read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged or is not a {kind} file: {error}") from error
    check_format(path, record, kind, version)
    return record


@contextmanager
def naming_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Blame the file for a field that is missing or wrong, while a record from it is interpreted."""
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing or unknown." if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged: {cause}") from error


def holds_tensors(path: str | os.PathLike[str]) -> bool:
    """A safetensors file starts with its header's length in 8 bytes, and JSON has no run of zero bytes."""
    with Path(path).open("rb") as file:
        return file.read(8).endswith(bytes(4))


def check_format(path: str | os.PathLike[str], header: Any, kind: str, version: int) -> None:
    """Raise unless ``header`` names this kind of file, in a version that this release reads."""
    if not isinstance(header, Mapping) or header.get("format") != f"qiskit-qap/{kind}":
        raise ValueError(f"{path} is not a qiskit-qap {kind} file.")
    found = header.get("version")
    if not isinstance(found, int) or found < 1:
        raise ValueError(f"{path} is damaged: it has no format version.")
    if found > version:
        raise ValueError(
            f"{path} has format version {found}, and this release reads up to {version}. Upgrade qiskit-qap."
        )
