"""Makes other people's text safe to print."""

import re
from typing import TextIO

# This matches control codes except tab and line feed, the marks that reorder text, and lone surrogates.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Escape the characters that a terminal would obey. JSON stays valid, and keeps its value."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def show(text: str, file: TextIO | None = None) -> None:
    print(escape_controls(text), file=file, flush=True)
