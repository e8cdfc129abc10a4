"""Makes other people's text safe to print."""

import re
from typing import TextIO

# Control codes but for tab and line feed, the marks that reorder text, and halves of surrogate pairs.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def inert(text: str) -> str:
    """What a terminal would obey becomes a visible escape. JSON stays JSON, of the same value."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def show(text: str, file: TextIO | None = None) -> None:
    print(inert(text), file=file, flush=True)
