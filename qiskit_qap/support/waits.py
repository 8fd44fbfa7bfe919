"""A word before a long wait."""

import warnings

LONG_WAIT_SECONDS = 60
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


class LongWaitWarning(UserWarning):
    """A call is about to take more than a minute."""


def announce_wait(what: str, seconds: float, faster_way: str) -> None:
    """Warn if ``what`` is expected to take over a minute. Python shows each such message once."""
    if seconds > LONG_WAIT_SECONDS:
        unit, length = next((unit, length) for unit, length in _UNITS if seconds >= 2 * length)
        amount = float(f"{seconds / length:.2g}")
        message = f"{what} will take roughly {amount:,.0f} {unit}. To be faster, {faster_way}."
        warnings.warn(message, LongWaitWarning, stacklevel=3)
