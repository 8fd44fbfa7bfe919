"""Users' text, made safe to show."""

import re

# Control characters, the marks that reorder the text around them, and the raw bytes of a file name.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """``text`` with its control characters spelled out as escapes."""
    return _CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text)
