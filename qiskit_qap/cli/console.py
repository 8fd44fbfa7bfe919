"""Results go to standard output, and all else to standard error."""

import json
from collections.abc import Mapping
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from qiskit_qap.support import printable


class _EscapingConsole(Console):
    """Every string passes through here, so no file name or other text of a user can steer the terminal."""

    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(printable(text), **options)


# Without markup and emoji codes, a user's text is printed as it is.
stdout = _EscapingConsole(markup=False, emoji=False, highlight=False)
stderr = _EscapingConsole(stderr=True, markup=False, emoji=False, highlight=False)

# Each flag has an empty metavar, since Typer would otherwise show <bool> after it on the help page.
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.", metavar="")]
SeedOption = Annotated[int, typer.Option(min=0, metavar="N", help="The seed of all random numbers.")]


def print_json(fields: Mapping[str, Any]) -> None:
    """Print one JSON object. NumPy arrays and numbers become lists and plain numbers."""
    print(json.dumps(fields, default=lambda array: array.tolist(), allow_nan=False))


def print_error(error: Exception) -> None:
    """Print the cause without a traceback."""
    named_file = isinstance(error, OSError) and error.filename is not None
    cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and named_file else error
    stderr.print(f"Error: {cause}", soft_wrap=True)
