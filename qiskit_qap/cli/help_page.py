"""Commands whose help page shows no value after a flag. Typer would print ``<bool>`` there."""

from typing import Any

from typer.core import TyperCommand, TyperGroup


class _BareFlags:
    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            if getattr(parameter, "is_flag", False):
                parameter.metavar = ""
        return parameters


class Command(_BareFlags, TyperCommand):
    pass


class CommandGroup(_BareFlags, TyperGroup):
    pass
