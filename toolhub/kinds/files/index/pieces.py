"""Cuts a text into pieces of whole lines, so that a search reads only those that may match."""

import os
import sys
from collections.abc import Iterable, Iterator

import stringzilla  # type: ignore[import-not-found]

#: Smaller pieces rule out more, and make a larger index.
PIECE_BYTES = 32_000
_LONG_LINE_BYTES = 1_000_000

#: A piece is its offset, its greatest length, and the number of its first line.
Piece = tuple[int, int, int]
#: This stands for a whole file as one piece.
WHOLE: list[Piece] = [(0, sys.maxsize, 1)]


class Cutter:
    """Cuts a file's text into stretches. One that does not end in a line break continues in the next."""

    def __init__(self, fd: int, size: int) -> None:
        self._fd = fd
        self._size = size
        self._pieces: list[Piece] | None = []

    def stretches(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        offset, line = 0, 1
        for stretch in _cut(blocks):
            end = offset + len(stretch)
            ends_a_line = end == self._size or stretch.endswith(b"\n")
            if self._pieces is not None and ends_a_line and os.pread(self._fd, len(stretch), offset) == stretch:
                self._pieces.append((offset, len(stretch), line))
            else:
                self._pieces = None
            offset, line = end, line + stringzilla.count(stretch, b"\n")
            yield stretch
        if offset != self._size:
            self._pieces = None

    @property
    def pieces(self) -> list[Piece] | None:
        """Return the pieces, or None unless the file's bytes are its text.

        Any other file can be read only from its start.
        """
        return WHOLE if self._pieces is not None and len(self._pieces) < 2 else self._pieces


def fingerprint(status: os.stat_result) -> int:
    """Return a value by which a search checks that the file it opened is still the one that was indexed."""
    return status.st_ctime_ns ^ status.st_ino


def _cut(blocks: Iterable[bytes]) -> Iterator[bytes]:
    held = b""
    for block in blocks:
        held += block
        while end := held.find(b"\n", PIECE_BYTES) + 1:
            yield held[:end]
            held = held[end:]
        if len(held) > _LONG_LINE_BYTES:
            yield held
            held = b""
    if held:
        yield held
