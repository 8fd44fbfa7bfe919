"""The argument and the options that name a problem file, and the line that says what was read from it."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from qiskit_qap.cli.console import stderr

_PANEL = "Problem"

PROBLEM_HELP = (
    "The problem: a table of cities, distances or flows (.csv, .tsv, .xlsx, .ods), or a QAPLIB, "
    "TSPLIB, .dd, .npy or .npz file. It may be gzipped."
)
ProblemArgument = Annotated[Path, typer.Argument(metavar="FILE", help=PROBLEM_HELP, show_default=False)]
DistancesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        rich_help_panel=_PANEL,
        help="A second file, with the places' distances or points. The first then holds the flows.",
    ),
]
MatchOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        rich_help_panel=_PANEL,
        help="A second file of points. Those of the first are matched to them, however the two are turned.",
    ),
]
BandwidthOption = Annotated[
    float | None,
    typer.Option(
        metavar="LENGTH",
        rich_help_panel=_PANEL,
        help="By how much two matched distances may differ. The default is a fifth of the mean distance.",
    ),
]
SenseOption = Annotated[
    Literal["max", "min"] | None,
    typer.Option(
        rich_help_panel=_PANEL,
        help="Read a single matrix without names as the pairwise scores K, to maximise or minimise.",
    ),
]
DecimalOption = Annotated[
    Literal[".", ","] | None,
    typer.Option(rich_help_panel=_PANEL, help="A table's decimal mark, where its numbers leave that open."),
]
ColumnsOption = Annotated[
    str | None,
    typer.Option(
        metavar="ROLE=HEADING,...",
        rich_help_panel=_PANEL,
        help="Which column holds what, by heading or number, as in x=East,y=North. The roles are x, y, z, "
        "latitude, longitude, name, from, to, distance and flow.",
    ),
]
EncodingOption = Annotated[
    str, typer.Option(metavar="NAME", rich_help_panel=_PANEL, help="A text file's encoding, such as cp1252.")
]
NegativeOption = Annotated[
    Literal["forbidden", "number"] | None,
    typer.Option(rich_help_panel=_PANEL, help="Whether a negative distance marks a closed road, or counts."),
]


class _TableReports(logging.Handler):
    """A folder may hold thousands of tables. After the first three, only new readings are printed."""

    def __init__(self) -> None:
        super().__init__()
        self.readings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        reading = record.getMessage().partition(" from the columns ")[2]
        if len(self.readings) < 3 or reading not in self.readings:
            self.readings.append(reading)
            stderr.print(record.getMessage(), soft_wrap=True)


def show_table_reports() -> None:
    """Print on standard error what the readers take from each table."""
    logger = logging.getLogger("qiskit_qap.problems")
    logger.setLevel(logging.INFO)
    logger.handlers = [_TableReports()]
