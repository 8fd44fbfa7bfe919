"""The file of an experiment: every measurement so far, and the summaries of the finished runs."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from qiskit_qap.support import read_record, write_record
from qiskit_qap.support.behaviour import differences, digest

_FORMAT = ("experiment", 3)

#: The data, the method, the limit on the test problems, the seed, and the name of the method's rehearsal.
Key = tuple[str, str, int | None, int, str | None]


@dataclass(frozen=True)
class Measurement:
    """One method on one seed's data, with the figures of :class:`Quality`."""

    data: str
    method: str
    tests: int | None
    seed: int
    code: str | None
    problems: int
    objective: float | None
    gap: float | None
    accuracy: float | None

    def __post_init__(self) -> None:
        figures = (self.problems, self.objective, self.gap or 0, self.accuracy or 0)
        if not all(isinstance(figure, int | float) for figure in figures):
            raise TypeError("A figure is not a number.")

    @property
    def key(self) -> Key:
        return self.data, self.method, self.tests, self.seed, self.code


class Store:
    """Measurements by what they measured. Those of other seeds, settings or code stay in the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        record = read_record(path, *_FORMAT) if path.exists() else {"measurements": []}
        try:
            # Version 1 did not record the code.
            measurements = (
                Measurement(**(each | {"code": each.get("code")})) for each in record["measurements"]
            )
            self._measurements = {measurement.key: measurement for measurement in measurements}
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is damaged: its measurements are incomplete. Move it away.") from error
        self._rehearsals = record.get("rehearsals", {})
        self._summary = record.get("summary")
        self._earlier_summaries = record.get("earlier_summaries", [])

    def __contains__(self, key: Key) -> bool:
        return key in self._measurements

    def __getitem__(self, key: Key) -> Measurement:
        return self._measurements[key]

    def name_of(self, rehearsal: dict[str, Any]) -> str:
        """The name of the stored rehearsal that agrees with this one, or else a new name for it."""
        agreeing = (name for name, earlier in self._rehearsals.items() if not differences(earlier, rehearsal))
        name = next(agreeing, digest(rehearsal)[:12])
        self._rehearsals.setdefault(name, rehearsal)
        return name

    def is_outdated(self, key: Key) -> bool:
        """Whether only other code has measured this."""
        return key not in self and any(other[:-1] == key[:-1] for other in self._measurements)

    def add(self, measurement: Measurement) -> None:
        """Keep one more, on disk too."""
        self._measurements[measurement.key] = measurement
        self._save()

    def finish(self, summary: dict[str, Any]) -> None:
        """Keep the summary of a finished run."""
        if self._summary not in (None, summary, *self._earlier_summaries):
            self._earlier_summaries.append(self._summary)
        self._summary = summary
        self._save()

    def _save(self) -> None:
        summaries = {"summary": self._summary, "earlier_summaries": self._earlier_summaries}
        measurements = [asdict(measurement) for measurement in self._measurements.values()]
        write_record(
            self.path, *_FORMAT, {**summaries, "measurements": measurements, "rehearsals": self._rehearsals}
        )
