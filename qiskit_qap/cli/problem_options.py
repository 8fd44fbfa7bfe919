"""The argument and the options that name a problem file."""

from pathlib import Path
from typing import Annotated, Literal

import typer

_PANEL = "Problem"

ProblemArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="QAPLIB, TSPLIB, .dd, a table (.csv, .tsv, .xlsx, .ods), .npy or .npz, also as .gz.",
        show_default=False,
    ),
]
DistancesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        rich_help_panel=_PANEL,
        help="The places' distances or points. FILE then holds the flows.",
    ),
]
SenseOption = Annotated[
    Literal["max", "min"] | None,
    typer.Option(
        rich_help_panel=_PANEL, help="Maximise or minimise. It marks a lone matrix without names as K."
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
        help="A table's columns under other headings, or by number. The roles are x, y, z, latitude, "
        "longitude, name, from, to, distance and flow.",
    ),
]
EncodingOption = Annotated[
    str, typer.Option(metavar="NAME", rich_help_panel=_PANEL, help="A text file's encoding, such as cp1252.")
]
NegativeOption = Annotated[
    Literal["forbidden", "number"] | None,
    typer.Option(rich_help_panel=_PANEL, help="What a negative distance means."),
]
