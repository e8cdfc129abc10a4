"""The framing of MCP on standard input and output: one message on each line."""

import os
from collections.abc import Callable

MAX_LINE_BYTES = 64 * 2**20
READ_BYTES = 2**16
TOO_LONG = f"The message is larger than {MAX_LINE_BYTES // 2**20} MiB. Send less at a time."


def claim_standard_output() -> int:
    """Return a descriptor for the protocol alone. Anything else that is printed from now on goes to standard error."""
    descriptor = os.dup(1)
    os.dup2(2, 1)
    return descriptor


class LineSplitter:
    """Splits chunks into lines. The callback gets each line that is not blank, or None for one that is too long."""

    def __init__(self, on_line: Callable[[bytes | None], None], limit: int = MAX_LINE_BYTES) -> None:
        self._on_line = on_line
        self._limit = limit
        self._parts: list[bytes] = []
        self._size = 0

    def feed(self, chunk: bytes) -> None:
        """An empty chunk is the end of the input."""
        chunk, start = chunk or b"\n", 0
        # `find` is many times quicker than `split` over a long line.
        while (end := chunk.find(b"\n", start)) >= 0:
            self._keep(chunk[start:end])
            line, too_long = b"".join(self._parts), self._size > self._limit
            self._parts, self._size, start = [], 0, end + 1
            if too_long:
                self._on_line(None)
            elif line and not line.isspace():
                # Windows' shells put a byte order mark before what they pipe.
                self._on_line(line.removeprefix(b"\xef\xbb\xbf"))
        self._keep(chunk[start:])

    def _keep(self, part: bytes) -> None:
        self._size += len(part)
        if part and self._size <= self._limit:
            self._parts.append(part)
