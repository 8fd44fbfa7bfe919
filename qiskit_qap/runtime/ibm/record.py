"""The job record: a folder for each request, with its jobs and the shots of those that have finished."""

from __future__ import annotations

import base64
import uuid
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qiskit_qap.runtime.ibm.limits import Part
from qiskit_qap.runtime.tiling import Shots, Tiling
from qiskit_qap.support import Bits, check_count, naming_damage, read_record, write_record

# IBM's service may refuse a job's tag that is longer than this.
TAG_LENGTH = 24

_JOBS_VERSION = 3
_SHOTS_VERSION = 2
_PLAN_VERSION = 1
_STATES = ("submitting", "submitted", "done", "failed")


@dataclass
class Attempt:
    """One job. Its tag is stored before it is sent, so it can be found even if its id never was.

    Attributes:
        part: The index of the request's part that it runs.
        seconds: The QPU time that it may have taken at most, and once ``reported`` the time that it took.
        reported: Whether the service has given its final usage. Version 1 does not say, so it is read again.
        estimate: The seconds that the job was expected to take, or 0 before version 3.
        pub: The index of its PUB, in a job that other requests may share.
        tiling: How the part ran on the chip. Before version 3 there is none, and it ran on one tile.
    """

    part: int
    seconds: float
    tag: str = field(default_factory=lambda: f"qiskit-qap-{uuid.uuid4().hex}"[:TAG_LENGTH])
    job_id: str | None = None
    state: Literal["submitting", "submitted", "done", "failed"] = "submitting"
    reported: bool = False
    estimate: int = 0
    pub: int = 0
    tiling: Tiling | None = None


@dataclass
class Entry:
    """One request and its jobs.

    Attributes:
        seeds: Those of the calls that it serves. The same seed gets the same shots, as on a simulator.
        delivered: Whether a call has returned its shots. Until then, it serves a call with any seed.
        settings: The options that change the shots, or ``None`` for version 1, which does not give them.
    """

    folder: Path
    backend: str
    parts: list[Part]
    seeds: list[int] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    delivered: bool = False
    settings: dict[str, Any] | None = None

    def serves(self, settings: dict[str, Any]) -> bool:
        """Whether its shots were taken as a run with these settings would take them."""
        if settings.get("tiles") == 1 and any(attempt.tiling is None for attempt in self.attempts):
            # A job from before version 3 ran on one tile, though its settings do not say so.
            settings = {name: value for name, value in settings.items() if name != "tiles"}
        if self.settings is not None:
            return self.settings == settings
        # A record of version 1 holds shots without decoupling, from a release that had only these choices.
        return settings.keys() <= {"dynamical_decoupling.enable", "optimization_level", "fractional_gates"}

    def save(self) -> None:
        fields = {name: value for name, value in asdict(self).items() if name != "folder"}
        write_record(self.folder / "jobs.json", "jobs", _JOBS_VERSION, fields)

    def is_from_earlier_release(self) -> bool:
        """Whether its file has an earlier version, which it loses as soon as a run uses the entry."""
        return bool(read_record(self.folder / "jobs.json", "jobs", _JOBS_VERSION)["version"] < 3)

    def unsent(self) -> list[tuple[int, Part]]:
        """The parts that need a job: those that had none, or only failed ones."""
        covered = {attempt.part for attempt in self.attempts if attempt.state != "failed"}
        return [(index, part) for index, part in enumerate(self.parts) if index not in covered]

    def has_shots(self, part: int) -> bool:
        return self._shots_file(part).exists()

    def save_shots(self, part: int, bits: Bits) -> None:
        packed = base64.b64encode(np.packbits(bits).tobytes()).decode()
        write_record(self._shots_file(part), "shots", _SHOTS_VERSION, {"shape": bits.shape, "bits": packed})

    def load_shots(self, shots: int, qubits: tuple[int, ...]) -> Shots:
        """The shots of the whole request. A job from before version 3 counts as ``shots`` on ``qubits``."""
        by_start: dict[int, list[Shots]] = {}
        tilings = {attempt.part: attempt.tiling for attempt in self.attempts if attempt.state != "failed"}
        for index, part in enumerate(self.parts):
            rows = part.stop - part.start
            tiling = tilings[index] or Tiling(rows, min(shots, part.shots), part.shots, (qubits,))
            shape = (tiling.circuits, tiling.repetitions, len(tiling.qubits) * len(qubits))
            record = read_record(self._shots_file(index), "shots", _SHOTS_VERSION)
            with naming_damage(self._shots_file(index)):
                if tuple(record["shape"]) != shape:
                    raise ValueError(f"its shape is {record['shape']}, and that of its job {list(shape)}")
                packed = np.frombuffer(base64.b64decode(record["bits"], validate=True), dtype=np.uint8)
                bits = np.unpackbits(packed)[: np.prod(shape)].reshape(shape)
            by_start.setdefault(part.start, []).append(tiling.unpack(bits.astype(np.bool_)))
        return Shots.join([Shots.join(shares, axis=1) for shares in by_start.values()], axis=0)

    def _shots_file(self, part: int) -> Path:
        return self.folder / f"shots-{part}.json"


def open_entry(
    record: Path, key: str, seed: int, backend: str, parts: Sequence[Part], settings: dict[str, Any]
) -> Entry:
    """The entry that already serves this request, or a new one that is not stored yet."""
    entries = load_entries(record, settings, key)
    for entry in entries:
        if seed in entry.seeds:
            return entry
    fresh = Entry(record / f"{key}-{uuid.uuid4().hex[:8]}", backend, list(parts), settings=settings)
    entry = next((entry for entry in entries if not entry.delivered), fresh)
    entry.seeds.append(seed)
    return entry


def load_entries(record: Path, settings: dict[str, Any], key: str = "*") -> list[Entry]:
    """The entries whose shots were taken with these settings: all of them, or those of one request."""
    entries = map(_load, sorted(record.glob(f"{key}-*/jobs.json")))
    return [entry for entry in entries if entry.serves(settings)]


def load_plan(path: Path) -> list[tuple[int, int, float]]:
    """A search's rounds so far: the sub-problems of each, the rounds then left, and the budget."""
    if not path.exists():
        return []
    record = read_record(path, "search-plan", _PLAN_VERSION)
    with naming_damage(path):
        return [
            (check_count("a round's size", width), check_count("the rounds left", left), float(seconds))
            for width, left, seconds in record["rounds"]
        ]


def save_plan(path: Path, rounds: Sequence[tuple[int, int, float]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_record(path, "search-plan", _PLAN_VERSION, {"rounds": rounds})


def _load(path: Path) -> Entry:
    """The checks are strict, since a field that was misread could make a run pay for a job again."""
    record = read_record(path, "jobs", _JOBS_VERSION)
    with naming_damage(path):
        _check_types(record, backend=str, seeds=list, delivered=bool)
        parts = [Part(*part) for part in record["parts"]]
        attempts = [_read_attempt(stored, parts) for stored in record["attempts"]]
        _check_counts(*record["seeds"], *(count for part in parts for count in part[:3]))
        times = [part.seconds for part in parts] + [attempt.seconds for attempt in attempts]
        if not all(0 <= seconds < inf for seconds in times):
            raise ValueError("a job's QPU time is not a number of seconds")
    backend, seeds, delivered = record["backend"], record["seeds"], record["delivered"]
    return Entry(path.parent, backend, parts, seeds, attempts, delivered, record.get("settings"))


def _read_attempt(stored: dict[str, Any], parts: Sequence[Part]) -> Attempt:
    _check_types({"reported": False, **stored}, tag=str, job_id=str | None, state=str, reported=bool)
    attempt = Attempt(**stored)
    _check_counts(attempt.part, attempt.estimate, attempt.pub)
    if attempt.state not in _STATES or attempt.part >= len(parts):
        raise ValueError("a job has an unknown state or part")
    if attempt.tiling:
        attempt.tiling = tiling = Tiling(**stored["tiling"])
        _check_counts(tiling.rows, tiling.shots, *chain(*tiling.qubits))
        check_count("a tiling's repetitions", tiling.repetitions * len(tiling.qubits))
        start, stop, shots, _ = parts[attempt.part]
        if (tiling.rows, tiling.shots) != (stop - start, shots):
            raise ValueError("a job's tiling is not that of its part")
    return attempt


def _check_types(fields: dict[str, Any], **types: Any) -> None:
    for name, kind in types.items():
        if not isinstance(fields[name], kind):
            raise ValueError(f"{name} cannot be {fields[name]!r}")


def _check_counts(*counts: int) -> None:
    for count in counts:
        check_count("a seed, a count or an index", count, minimum=0)
