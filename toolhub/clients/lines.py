"""The framing of MCP on standard input and output: one message to a line."""

import os
from collections.abc import Callable

MAX_LINE_BYTES = 64 * 2**20
READ_BYTES = 2**16
TOO_LONG = f"The message is larger than {MAX_LINE_BYTES // 2**20} MiB. Send less at a time."


def claim_standard_output() -> int:
    """A descriptor for the protocol alone. Whatever else is printed from now on goes to standard error."""
    descriptor = os.dup(1)
    os.dup2(2, 1)
    return descriptor


class Lines:
    """Cuts chunks into lines. `hear` gets each that is not blank, or None for one that is too long."""

    def __init__(self, hear: Callable[[bytes | None], None], limit: int = MAX_LINE_BYTES) -> None:
        self._hear = hear
        self._limit = limit
        self._begun = bytearray()

    def feed(self, chunk: bytes) -> None:
        """An empty chunk is the end of the input."""
        *lines, rest = (chunk or b"\n").split(b"\n")
        for line in lines:
            if self._begun:
                line, self._begun = bytes(self._begun + line), bytearray()
            if len(line) > self._limit:
                self._hear(None)
            # Windows' shells put a byte order mark before what they pipe.
            elif line := line.removeprefix(b"\xef\xbb\xbf").strip():
                self._hear(line)
        if len(self._begun) <= self._limit:
            self._begun += rest
