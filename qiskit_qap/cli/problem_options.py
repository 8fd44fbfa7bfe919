"""The argument and the options that name a problem file."""

from pathlib import Path
from typing import Annotated, Literal

import typer

_PANEL = "Problem"

ProblemArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="The problem: a table of cities, distances or flows (.csv, .tsv, .xlsx, .ods), or a QAPLIB, "
        "TSPLIB, .dd, .npy or .npz file. It may be gzipped.",
        show_default=False,
    ),
]
DistancesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        rich_help_panel=_PANEL,
        help="A second file, with the places' distances or points. The first then holds the flows.",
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
